//! The default metadata updater: finds a node to ask, and goes back to the bootstrap servers when none answers.

use std::time::Instant;

use super::NetworkClient;
use super::updater::InFlight;
use crate::client::connection::{Connection, SILENCE};
use crate::client::metadata::MAX_WITNESSES;
use crate::client::{
    ClientResponse, ConnectionError, ConnectionErrorKind, Destination, Lane, MetadataUpdater, Node, Sendable,
    Ticket,
};
use crate::common::{NodeId, after, earliest};
use crate::protocol::ErrorCode;
use crate::protocol::messages::MetadataResponse;

enum Step {
    Send(Destination),
    Connect(Destination),
    AwaitSetup(NodeId),
    /// Until a backoff or a throttle ends, or a connection has room.
    AwaitAnyNode,
    ReturnToBootstrap,
}

impl NetworkClient {
    pub(super) fn can_rebootstrap(&self) -> bool {
        self.config.rebootstrap && self.config.metadata_updater == MetadataUpdater::Default
    }

    /// The node that could answer a Metadata request soonest.
    ///
    /// The brokers of before a rebootstrap stand in while no bootstrap server can be tried. Otherwise one moment in which
    /// all were backing off would leave the client waiting for ever on a bootstrap server that is down.
    fn node_to_ask(&self, avoided: &[NodeId], now: Instant) -> Option<&Node> {
        let best_of = |nodes| self.connections.least_loaded_except(nodes, avoided, self.updater.start, now);
        let is_responsive = |node: &&Node| !self.is_silent(node.id());
        let known = best_of(self.metadata.cluster().nodes());
        let former = || best_of(self.metadata.former_brokers()).filter(is_responsive);
        known.filter(is_responsive).or_else(former).or(known)
    }

    /// What an update that is due needs next.
    fn next_step(&self, now: Instant) -> Step {
        let nodes = self.metadata.cluster().nodes();
        let can_go_back = || self.can_rebootstrap() && !self.metadata.is_on_bootstrap();
        match self.node_to_ask(&[], now) {
            Some(node) if self.connections.can_send((node.id(), Lane::DEFAULT), now) => {
                Step::Send(node.into())
            }
            Some(node) if self.connections.can_connect(node, Lane::DEFAULT, now) => {
                self.idle_coordinator(now).map_or_else(|| Step::Connect(node.into()), Step::Send)
            }
            Some(node) => Step::AwaitSetup(node.id()),
            None if can_go_back() && !nodes.iter().any(|node| self.connections.has_ready_lane(node.id())) => {
                Step::ReturnToBootstrap
            }
            None => Step::AwaitAnyNode,
        }
    }

    pub(super) fn updater_deadline(&self) -> Option<Instant> {
        let now = self.polled_at();
        let can_advance = || !matches!(self.next_step(now), Step::AwaitSetup(_) | Step::AwaitAnyNode);
        // Once the broker that is being connected to counts as silent, the next is tried.
        let candidates = self.metadata.cluster().nodes().len() + self.metadata.former_brokers().len();
        let awaited = self.updater.awaited.filter(|_| candidates > 1);
        let awaited = awaited.and_then(|node| self.connections.get((node, Lane::DEFAULT)));
        earliest([
            self.metadata.due_at().filter(|&due| due > now || can_advance()),
            awaited.and_then(Connection::silent_at).filter(|&at| at > now),
            self.updater.in_flight.as_ref().map(|request| request.review_at),
            self.rebootstrap_deadline(),
        ])
    }

    fn rebootstrap_deadline(&self) -> Option<Instant> {
        let since = self.updater.trying_since.filter(|_| self.can_rebootstrap())?;
        Some(after(since, self.config.rebootstrap_trigger))
    }

    pub(super) fn advance_metadata(&mut self, now: Instant) {
        self.updater.awaited = None;
        if !self.metadata.at(now).is_update_pending() {
            self.updater.trying_since = None;
        }
        if !self.metadata.is_due(now) {
            return;
        }
        self.updater.trying_since.get_or_insert(now);
        match self.next_step(now) {
            Step::AwaitAnyNode => return,
            Step::AwaitSetup(node) => {
                self.updater.awaited = Some(node);
                return;
            }
            Step::Connect(to) => {
                self.updater.awaited = Some(to.node.id());
                self.start_connecting(&to, now);
            }
            Step::Send(usual) => {
                let to = self.second_opinion(now).unwrap_or(usual);
                let request = self.metadata.at(now).begin_update().into_client_request();
                let review_at = after(now, self.updater.patience);
                self.updater.in_flight = Some(InFlight { id: self.next_request, to: to.key(), review_at });
                self.submit(to, request.outgoing, now);
                // Other requests were held back for this one, and can go now.
                self.has_news = true;
            }
            Step::ReturnToBootstrap => {
                log::info!("no known broker can be reached; going back to the bootstrap servers");
                self.metadata.return_to_bootstrap();
            }
        }
        self.updater.start = self.rng.u32(..) as usize;
    }

    /// Another broker than those that answered last, if they may be lagging. If none is connected, one will be next time.
    fn second_opinion(&mut self, now: Instant) -> Option<Destination> {
        // Where our login is being refused, one more connection would only be one more refusal.
        let is_refused = |connection: &Connection| {
            connection.error.as_ref().is_some_and(ConnectionError::is_authentication)
        };
        if !self.metadata.wants_second_opinion() || self.connections.iter().any(is_refused) {
            return None;
        }
        let nodes = self.metadata.cluster().nodes();
        // A cluster of two has no third broker to turn to.
        let avoided = self.updater.last_asked.len().min(nodes.len().saturating_sub(1));
        let (_, avoided) = self.updater.last_asked.split_at(self.updater.last_asked.len() - avoided);
        let other = self.connections.least_loaded_except(nodes, avoided, self.updater.start, now)?;
        let to = Destination::from(other);
        if self.connections.can_connect(&to.node, to.lane, now) {
            self.start_connecting(&to, now);
        }
        (self.connections.can_send(to.key(), now) && !self.connections.is_silent(to.key())).then_some(to)
    }

    /// Gives up on a request to a broker that has gone silent, if another could answer it.
    pub(super) fn handle_overdue_metadata(&mut self, now: Instant) {
        // A slow token provider is not the broker's fault, and every other connection would wait for it too.
        if let Some(connection) =
            self.updater.awaited.and_then(|node| self.connections.get_mut((node, Lane::DEFAULT)))
            && connection.channel().is_some_and(|channel| self.selector.awaits_credentials(channel))
        {
            connection.on_sign_of_life(now);
        }
        let Some(request) = self.updater.in_flight.as_mut().filter(|request| request.review_at <= now) else {
            return;
        };
        request.review_at = after(now, SILENCE / 2);
        let id = request.id;
        let key @ (asked, _) = request.to;
        let other = self.node_to_ask(&[asked], now);
        if self.connections.is_silent(key) && other.is_some_and(|other| !self.is_silent(other.id())) {
            log::debug!("node {asked} has not answered for metadata, so another is asked");
            self.updater.abandoned.push(id);
            self.updater.in_flight = None;
            // The patience grows, so that a cluster which is merely slow gets to answer in the end.
            self.updater.patience = self.updater.patience.saturating_mul(2);
            self.metadata.at(now).on_request_abandoned();
        }
    }

    pub(super) fn on_metadata(&mut self, result: ClientResponse, now: Instant) {
        let version = result.version().unwrap_or_default();
        let key @ (from, _) = result.destination.key();
        let replacements = self.metadata.cluster().replacements();
        match Ticket::<MetadataResponse>::new(result.id()).redeem(result) {
            Ok(response) if self.metadata.at(now).on_response(&response, version, from) => {
                if self.metadata.cluster().replacements() != replacements {
                    self.updater.new_cluster_on = Some(key);
                }
                self.updater.patience = SILENCE;
                self.updater.last_asked.rotate_left(1);
                self.updater.last_asked[MAX_WITNESSES - 2] = from;
                self.updater.trying_since = None;
                self.forget_departed_nodes(now);
            }
            Ok(response) => {
                log::debug!(
                    "a metadata response has {} brokers and {}",
                    response.brokers.len(),
                    response.error_code
                );
                self.updater.rebootstrap_required |= response.error_code == ErrorCode::REBOOTSTRAP_REQUIRED;
            }
            Err(error) => self.metadata.at(now).on_request_failed(error),
        }
    }

    /// Keeps the tables from growing in a cluster whose brokers come and go.
    fn forget_departed_nodes(&mut self, now: Instant) {
        let cluster = self.metadata.cluster();
        self.connections.forget(|(node, _), retry_at| retry_at <= now && cluster.node(node).is_none());
        self.drop_traces_of_forgotten_connections();
    }

    pub(super) fn drop_traces_of_forgotten_connections(&mut self) {
        let cluster = self.metadata.cluster();
        let connections = &self.connections;
        self.failures.retain(|&key, _| connections.get(key).is_some());
        self.recorder
            .retain_nodes(|node| cluster.node(node).is_some() || connections.lanes(node).next().is_some());
    }

    /// Closes the connections that may still lead to the cluster that has been replaced.
    pub(super) fn handle_new_cluster(&mut self, now: Instant) {
        let Some(witness) = self.updater.new_cluster_on.take() else { return };
        // That answer may have been about a few new topics only.
        self.metadata.request_update();
        self.close_connections(Some(witness), &ConnectionErrorKind::ClusterReplaced, now);
    }

    pub(super) fn handle_rebootstrap(&mut self, now: Instant) {
        let is_required = std::mem::take(&mut self.updater.rebootstrap_required) && self.can_rebootstrap();
        if is_required || self.rebootstrap_deadline().is_some_and(|deadline| deadline <= now) {
            let why = if is_required { "a broker asked for it" } else { "metadata updates keep failing" };
            log::warn!("closing every connection and going back to the bootstrap servers, since {why}");
            self.close_connections(None, &ConnectionErrorKind::Rebootstrap, now);
            self.metadata.return_to_bootstrap();
            if is_required {
                // They would only ask for it again.
                self.metadata.forget_former_brokers();
            }
            self.updater.trying_since = Some(now);
        }
    }
}
