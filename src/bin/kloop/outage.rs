//! Notices a connection that stays down, which a client would retry in silence.

use std::time::{Duration, Instant};

use kloop::client::{ConnectionError, NetworkClient};

use crate::settings::PATIENCE;

const LOOK_INTERVAL: Duration = Duration::from_secs(1);

#[derive(Default)]
pub(crate) struct Outage {
    next_look: Option<Instant>,
    since: Option<Instant>,
    is_told: bool,
}

impl Outage {
    /// When to wake for the next look, while something is down.
    pub(crate) fn deadline(&self) -> Option<Instant> {
        self.next_look.filter(|_| !self.is_told)
    }

    /// Gives a problem once, when there has been one for the tool's whole patience.
    pub(crate) fn review(&mut self, client: &NetworkClient) -> Option<ConnectionError> {
        let now = Instant::now();
        if self.next_look.is_some_and(|at| now < at) {
            return None;
        }
        let Some(problem) = client.connection_problems().into_iter().next() else {
            *self = Self::default();
            return None;
        };
        self.next_look = Some(now + LOOK_INTERVAL);
        let has_lasted = now >= *self.since.get_or_insert(now) + PATIENCE;
        (has_lasted && !std::mem::replace(&mut self.is_told, true)).then_some(problem)
    }
}
