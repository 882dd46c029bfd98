//! The default metadata updater: finds a node to ask, and goes back to the bootstrap servers when none answers.

use std::time::Instant;

use fastrand::Rng;

use super::NetworkClient;
use crate::client::connection::Connection;
use crate::client::node::Key;
use crate::client::{
    ClientResponse, ConnectionErrorKind, Destination, Lane, MetadataUpdater, RequestId, Sendable, Ticket,
};
use crate::common::{NodeId, after, earliest};
use crate::protocol::ErrorCode;
use crate::protocol::messages::MetadataResponse;

pub(super) struct Updater {
    in_flight: Option<RequestId>,
    /// Since when an update has been due without one succeeding.
    trying_since: Option<Instant>,
    /// The node whose connection the due update is waiting for.
    awaited: Option<NodeId>,
    /// A broker said so.
    pub(super) rebootstrap_required: bool,
    /// Where the search for a node starts. It is drawn ahead, so that `next_deadline` foresees what `poll` does.
    start: usize,
}

impl Updater {
    pub(super) fn new(rng: &mut Rng) -> Self {
        Self {
            in_flight: None,
            trying_since: None,
            awaited: None,
            rebootstrap_required: false,
            start: rng.u32(..) as usize,
        }
    }

    pub(super) fn is_waiting(&self) -> bool {
        self.in_flight.is_some()
    }

    pub(super) fn awaits(&self, (node, lane): Key) -> bool {
        self.awaited == Some(node) && lane == Lane::DEFAULT
    }

    /// Whether this ending is that of the updater's own request.
    pub(super) fn claims(&mut self, id: RequestId) -> bool {
        self.in_flight.take_if(|own| *own == id).is_some()
    }
}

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

    /// What an update that is due needs next.
    fn next_step(&self, now: Instant) -> Step {
        let nodes = self.metadata.cluster().nodes();
        let can_go_back = || self.can_rebootstrap() && !self.metadata.is_on_bootstrap();
        match self.connections.least_loaded(nodes, self.updater.start, now) {
            Some(node) if self.connections.can_send((node.id(), Lane::DEFAULT), now) => {
                Step::Send(node.into())
            }
            Some(node) if self.connections.can_connect(node, Lane::DEFAULT, now) => {
                Step::Connect(node.into())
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
        earliest([
            self.metadata.due_at().filter(|&due| due > now || can_advance()),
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
            Step::Send(to) => {
                let request = self.metadata.at(now).begin_update().into_client_request();
                self.updater.in_flight = Some(self.next_request);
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

    pub(super) fn on_metadata(&mut self, ending: ClientResponse, now: Instant) {
        let version = ending.version().unwrap_or_default();
        match Ticket::<MetadataResponse>::new(ending.id()).redeem(ending) {
            Ok(response) if self.metadata.at(now).on_response(&response, version) => {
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
        let (cluster, connections) = (self.metadata.cluster(), &self.connections);
        self.failures.retain(|&key, _| connections.get(key).is_some());
        self.recorder
            .retain_nodes(|node| cluster.node(node).is_some() || connections.lanes(node).next().is_some());
    }

    pub(super) fn handle_rebootstrap(&mut self, now: Instant) {
        let is_required = std::mem::take(&mut self.updater.rebootstrap_required) && self.can_rebootstrap();
        if is_required || self.rebootstrap_deadline().is_some_and(|deadline| deadline <= now) {
            let why = if is_required { "a broker asked for it" } else { "metadata updates keep failing" };
            log::warn!("closing every connection and going back to the bootstrap servers, since {why}");
            while let Some((key, _)) = self.connections.find_after(None, Connection::stage) {
                self.fail(key, ConnectionErrorKind::Rebootstrap, now);
            }
            self.metadata.return_to_bootstrap();
            self.updater.trying_since = Some(now);
        }
    }
}
