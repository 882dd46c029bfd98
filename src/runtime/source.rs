//! A [`Consumer`] as the source of a `Reader`.

use std::time::Duration;

use super::reader::Source;
use crate::common::OperationId;
use crate::consumer::{Consumer, Event};

/// How long a revocation waits by default for the records that are being handled. With the last commit, it fits in the
/// 30 s that an orchestrator usually allows for a stop.
pub(super) const REVOCATION_TIMEOUT: Duration = Duration::from_secs(20);

impl Source for Consumer {
    type Event = Event;

    fn next_event(&mut self) -> Option<Event> {
        self.next_event_amid_polls()
    }

    fn has_queued_event(&self) -> bool {
        self.has_queued_event()
    }

    fn take_result(&mut self, is_wanted: impl Fn(OperationId) -> bool) -> Option<(OperationId, Event)> {
        self.take_result(is_wanted)
    }

    fn close_unattended(&mut self, timeout: Duration) {
        self.close_unattended(timeout);
    }

    fn is_closed(&self) -> bool {
        self.is_closed()
    }
}
