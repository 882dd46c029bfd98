//! What every request has, whichever part serves it: the broker that it reached, the fault that hits it, and its response.

use std::collections::BTreeMap;
use std::net::IpAddr;
use std::time::{Duration, Instant};

use sha2::{Digest, Sha256};

use super::Effect;
use crate::common::{NodeId, after};
use crate::protocol::{ErrorCode, Response};
use crate::server::{ConnectionInfo, Responder};

/// The circumstances of one request.
#[derive(Clone, Copy)]
pub(super) struct Context {
    pub(super) node: NodeId,
    pub(super) version: i16,
    pub(super) effect: Option<Effect>,
    pub(super) requester: Requester,
}

/// Who has sent a request.
#[derive(Clone, Copy)]
pub(super) struct Requester {
    /// `None` for a client that has not logged in.
    pub(super) principal: Option<Principal>,
    pub(super) host: IpAddr,
}

/// A digest stands for the name, so that a context can be copied.
#[derive(Clone, Copy, PartialEq)]
pub(super) struct Principal([u8; 32]);

impl Principal {
    /// A name with no type is a user's.
    pub(super) fn named(name: &str) -> Self {
        Self(Sha256::digest(name.strip_prefix("User:").unwrap_or(name)).into())
    }
}

impl Requester {
    pub(super) fn of(connection: &ConnectionInfo) -> Self {
        Self { principal: connection.principal.as_deref().map(Principal::named), host: connection.peer.ip() }
    }
}

impl Context {
    /// The error that a fault puts in place of doing anything.
    pub(super) fn injected(self) -> Result<(), ErrorCode> {
        if let Some(Effect::Error(code)) = self.effect { code.into_result() } else { Ok(()) }
    }

    pub(super) fn throttle_ms(self) -> i32 {
        if let Some(Effect::Throttle(time)) = self.effect {
            time.as_millis().try_into().unwrap_or(i32::MAX)
        } else {
            0
        }
    }

    /// The responder, unless a fault closes the connection.
    pub(super) fn apply_to(self, responder: Responder) -> Option<Responder> {
        (self.effect != Some(Effect::DropResponse))
            .then(|| responder.throttle(Duration::from_millis(self.throttle_ms() as u64)))
    }
}

/// Sends responses, and keeps those that a fault delays.
#[derive(Default)]
pub(super) struct Responses {
    delayed: BTreeMap<Instant, Vec<Box<dyn FnOnce() + Send>>>,
}

impl Responses {
    pub(super) fn send(
        &mut self,
        response: impl Response,
        context: Context,
        responder: Responder,
        now: Instant,
    ) {
        let Some(responder) = context.apply_to(responder) else { return };
        if let Some(Effect::Delay(delay)) = context.effect {
            self.delayed
                .entry(after(now, delay))
                .or_default()
                .push(Box::new(move || responder.send(&response)));
        } else {
            responder.send(&response);
        }
    }

    pub(super) fn send_due(&mut self, now: Instant) {
        for (_, due) in self.delayed.extract_if(..=now, |_, _| true) {
            for send in due {
                send();
            }
        }
    }

    pub(super) fn next_deadline(&self) -> Option<Instant> {
        self.delayed.keys().next().copied()
    }
}

/// A code and its explanation.
pub(super) type Refusal = (ErrorCode, Option<String>);

pub(super) fn require(holds: bool, otherwise: ErrorCode) -> Result<(), ErrorCode> {
    if holds { Ok(()) } else { Err(otherwise) }
}

/// The code of a result, which is `NONE` for a success.
pub(super) fn code_of<T>(result: &Result<T, ErrorCode>) -> ErrorCode {
    result.as_ref().err().copied().unwrap_or_default()
}

/// The first item with each key. One whose key is repeated comes with the error that Kafka gives it.
pub(super) fn once_each<T, K: Ord>(
    items: impl Iterator<Item = T> + Clone,
    key: impl Fn(&T) -> K,
) -> impl Iterator<Item = (T, Result<(), ErrorCode>)> {
    let mut mentions = BTreeMap::new();
    for item in items.clone() {
        *mentions.entry(key(&item)).or_insert(0) += 1;
    }
    items.filter_map(move |item| {
        let is_single = mentions.remove(&key(&item))? == 1;
        Some((item, if is_single { Ok(()) } else { Err(ErrorCode::INVALID_REQUEST) }))
    })
}
