use std::panic::{AssertUnwindSafe, catch_unwind};
use std::time::{Duration, Instant};

use bytes::Bytes;

use crate::network::ConnectionId;

/// How a request ended, on its way back to the Processor.
pub(super) struct Answer {
    pub(super) channel: ConnectionId,
    /// The request's number on its connection.
    pub(super) sequence: u64,
    pub(super) action: Action,
    pub(super) throttle: Duration,
    pub(super) receipt: Receipt,
}

pub(super) enum Action {
    Send(Vec<Bytes>),
    NoResponse,
    Close,
}

/// What is left of a request while its response is being written.
pub(super) struct Receipt {
    pub(super) received_at: Instant,
    pub(super) handled_from: Instant,
    pub(super) answered_at: Instant,
    pub(super) when_written: Option<Box<dyn FnOnce(bool) + Send>>,
}

impl Receipt {
    pub(super) fn report(&mut self, is_written: bool) {
        if let Some(report) = self.when_written.take()
            && catch_unwind(AssertUnwindSafe(|| report(is_written))).is_err()
        {
            log::error!("a when_written callback panicked");
        }
    }
}

impl Drop for Receipt {
    fn drop(&mut self) {
        self.report(false);
    }
}
