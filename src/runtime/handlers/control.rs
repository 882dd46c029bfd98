//! How `close`, on any clone of a handle, lets the handlers finish first.

use std::sync::Mutex;
use std::time::{Duration, Instant};

use crate::common::{after, lock};
use crate::consumer::Consumer;
use crate::runtime::reader::Reader;

#[derive(Default)]
pub(in crate::runtime) struct Control(Mutex<State>);

#[derive(Default)]
struct State {
    is_running: bool,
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
        !std::mem::replace(&mut lock(&self.0).is_running, true)
    }

    pub(super) fn end(&self) {
        lock(&self.0).is_running = false;
    }

    pub(super) fn requested_stop(&self) -> Option<Stop> {
        lock(&self.0).stop
    }

    /// Waits until any handlers have finished or had their time, and returns what is left of `timeout`.
    pub(in crate::runtime) async fn stop(&self, reader: &Reader<Consumer>, timeout: Duration) -> Duration {
        let now = reader.with(|consumer| consumer.now());
        let stop = Stop { cancel_at: after(now, timeout / 4 * 3), close_by: after(now, timeout) };
        {
            let state = &mut *lock(&self.0);
            if !state.is_running {
                return timeout;
            }
            state.stop = Some(state.stop.map_or(stop, |earlier| earlier.min(stop)));
        }
        reader.wake_readers();
        reader
            .until(|consumer| {
                consumer.poll_at(stop.cancel_at);
                stop.cancel_at <= consumer.now() || !lock(&self.0).is_running
            })
            .await;
        stop.close_by.saturating_duration_since(reader.with(|consumer| consumer.now()))
    }
}
