use std::time::Duration;

use crate::common::NodeId;
use crate::protocol::{ApiKey, ErrorCode};

/// Something that goes wrong with a request. ApiVersions is never affected.
#[derive(Clone, Debug)]
#[must_use]
pub struct Fault {
    api: ApiKey,
    effect: Effect,
    node: Option<NodeId>,
    times: usize,
}

/// What a [`Fault`] does.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Effect {
    /// Nothing is applied, and each topic or partition in the response has this code. Where Kafka gives
    /// the code for a whole group or fetch session, so does this.
    Error(ErrorCode),
    /// The request is applied, and its response comes this much later.
    Delay(Duration),
    /// The request is applied, and the connection closes in place of a response.
    DropResponse,
    /// The request is applied and answered with this throttle, and the connection is not read meanwhile.
    Throttle(Duration),
}

impl Fault {
    /// Hits the next request of this API, on any broker.
    pub fn new(api: ApiKey, effect: Effect) -> Self {
        Self { api, effect, node: None, times: 1 }
    }

    /// Hits only this broker's requests.
    pub fn on_node(self, node: NodeId) -> Self {
        Self { node: Some(node), ..self }
    }

    /// Hits this many requests.
    pub fn times(self, times: usize) -> Self {
        Self { times, ..self }
    }
}

#[derive(Default)]
pub(super) struct Faults(Vec<Fault>);

impl Faults {
    pub(super) fn add(&mut self, fault: Fault) {
        self.0.push(fault);
    }

    pub(super) fn clear(&mut self) {
        self.0.clear();
    }

    pub(super) fn take(&mut self, api: ApiKey, node: NodeId) -> Option<Effect> {
        self.0.retain(|fault| fault.times > 0);
        let fault =
            self.0.iter_mut().find(|fault| fault.api == api && fault.node.is_none_or(|only| only == node))?;
        fault.times -= 1;
        Some(fault.effect)
    }
}
