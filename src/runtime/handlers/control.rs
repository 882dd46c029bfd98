//! How `close`, on any clone of a handle, lets the handlers or the records of a stream finish first.

use std::sync::Mutex;
use std::time::{Duration, Instant};

use crate::common::{after, lock};
use crate::consumer::Consumer;
use crate::runtime::reader::Reader;
use crate::runtime::source::REVOCATION_TIMEOUT;

#[derive(Default)]
pub(in crate::runtime) struct Control(Mutex<State>);

#[derive(Default)]
struct State {
    is_running: bool,
    has_had_stream: bool,
    /// The application has had the consumer since the handlers last looked at its pauses and its partitions.
    was_lent: bool,
    stop: Option<Stop>,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Stop {
    /// The rest of the time is for the last commit, and for leaving the group.
    pub(super) cancel_at: Instant,
    pub(super) close_by: Instant,
}

impl Control {
    /// Returns false if handlers are running already.
    pub(super) fn begin(&self) -> bool {
        let state = &mut *lock(&self.0);
        state.was_lent = true;
        !std::mem::replace(&mut state.is_running, true)
    }

    pub(in crate::runtime) fn on_stream(&self) {
        lock(&self.0).has_had_stream = true;
    }

    /// Returns whether there are handlers to wake.
    pub(in crate::runtime) fn on_lent(&self) -> bool {
        let state = &mut *lock(&self.0);
        state.was_lent = true;
        state.is_running
    }

    pub(super) fn take_lent(&self) -> bool {
        std::mem::take(&mut lock(&self.0).was_lent)
    }

    pub(in crate::runtime) fn is_stopping(&self) -> bool {
        self.requested_stop().is_some()
    }

    pub(super) fn end(&self) {
        lock(&self.0).is_running = false;
    }

    pub(super) fn requested_stop(&self) -> Option<Stop> {
        lock(&self.0).stop
    }

    /// Waits until any handlers, or the records of a stream, have finished or had their time, and returns what is left of `timeout`.
    pub(in crate::runtime) async fn stop(&self, reader: &Reader<Consumer>, timeout: Duration) -> Duration {
        let now = reader.with(|consumer| consumer.now());
        let stop = Stop { cancel_at: after(now, timeout / 4 * 3), close_by: after(now, timeout) };
        let has_handlers = {
            let state = &mut *lock(&self.0);
            if !state.is_running && !state.has_had_stream {
                return timeout;
            }
            state.stop = Some(state.stop.map_or(stop, |earlier| earlier.min(stop)));
            state.is_running
        };
        let wait_until =
            if has_handlers { stop.cancel_at } else { stop.cancel_at.min(after(now, REVOCATION_TIMEOUT)) };
        reader.wake_readers();
        reader
            .until(|consumer| {
                consumer.poll_at(wait_until);
                let is_busy = if has_handlers { lock(&self.0).is_running } else { consumer.awaits_records() };
                wait_until <= consumer.now() || !is_busy
            })
            .await;
        stop.close_by.saturating_duration_since(reader.with(|consumer| consumer.now()))
    }
}
