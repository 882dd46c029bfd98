//! A consumer needs its default lanes only now and then, so it closes those that go unused.
//!
//! One connection that can answer for metadata always stays. A routine refresh thus needs no login, which might fail where
//! the connections that are open go on working.

use std::time::Instant;

use super::NetworkClient;
use crate::client::connection::Connection;
use crate::client::node::Key;
use crate::client::{Destination, Lane};

impl NetworkClient {
    /// The spare connection that is the first to count as unused, and when.
    pub(super) fn next_retirement(&self) -> Option<(Instant, Key)> {
        if !self.config.retires_spare_connections {
            return None;
        }
        let for_metadata = self.connections.iter().filter(|connection| {
            connection.session().is_some() && connection.destination.lane != Lane::FETCH
        });
        for_metadata.clone().nth(1)?;
        // A bootstrap server's connection is never asked again, so it must not be the one that stays.
        let is_bootstrap = |connection: &Connection| connection.destination.node.id().known().is_none();
        let has_two_brokers = for_metadata.clone().filter(|it| !is_bootstrap(it)).nth(1).is_some();
        for_metadata
            .filter(|it| it.destination.lane == Lane::DEFAULT && (has_two_brokers || is_bootstrap(it)))
            .filter_map(|connection| Some((connection.unused_at()?, connection.destination.key())))
            .min()
    }

    pub(super) fn retire_spare_connections(&mut self, now: Instant) {
        while let Some((_, key)) = self.next_retirement().filter(|&(at, _)| at <= now)
            && let Some(connection) = self.connections.get_mut(key)
            && let Some(channel) = connection.channel()
        {
            log::debug!("closing an unused connection to {}", connection.destination.node);
            self.selector.close(channel);
            connection.on_retired(now);
            self.connections.unbind(Some(channel));
            self.recorder.count(key.0, |counters| {
                counters.connections_closed += 1;
                counters.connections_retired += 1;
            });
        }
    }

    /// The coordinator's connection, if a request for metadata could go on it and wait behind nothing.
    pub(super) fn idle_coordinator(&self, now: Instant) -> Option<Destination> {
        let is_idle = |connection: &&Connection| {
            connection.destination.lane == Lane::COORDINATOR
                && connection.in_flight_count() == 0
                && self.connections.can_send(connection.destination.key(), now)
        };
        let connection = self.connections.iter().find(is_idle)?;
        self.config.retires_spare_connections.then(|| connection.destination.clone())
    }
}
