//! The default metadata updater: finds a node to ask, and goes back to the bootstrap servers when none answers.

use std::time::Instant;

use fastrand::Rng;

use super::NetworkClient;
use crate::client::connection::Connection;
use crate::client::{
    ClientResponse, ConnectionErrorKind, Destination, Lane, MetadataUpdater, RequestId, Sendable, Ticket,
};
use crate::common::{after, earliest};
use crate::protocol::ErrorCode;
use crate::protocol::messages::MetadataResponse;

pub(super) struct Updater {
    in_flight: Option<RequestId>,
    /// Since when an update has been due without one succeeding.
    trying_since: Option<Instant>,
    /// A broker said so.
    pub(super) rebootstrap_required: bool,
    /// Where the search for a node starts. It is drawn ahead, so that `next_deadline` foresees what `poll` does.
    start: usize,
}

impl Updater {
    pub(super) fn new(rng: &mut Rng) -> Self {
        Self { in_flight: None, trying_since: None, rebootstrap_required: false, start: rng.u32(..) as usize }
    }

    pub(super) fn is_waiting(&self) -> bool {
        self.in_flight.is_some()
    }

    /// Whether this ending is that of the updater's own request.
    pub(super) fn claims(&mut self, id: RequestId) -> bool {
        self.in_flight.take_if(|own| *own == id).is_some()
    }
}

enum Step {
    Send(Destination),
    Connect(Destination),
    ReturnToBootstrap,
}

impl NetworkClient {
    pub(super) fn can_rebootstrap(&self) -> bool {
        self.config.rebootstrap && self.config.metadata_updater == MetadataUpdater::Default
    }

    /// What can be done for an update that is due. `None` means waiting for a socket or another timer.
    fn next_step(&self, now: Instant) -> Option<Step> {
        let nodes = self.metadata.cluster().nodes();
        match self.connections.least_loaded(nodes, self.updater.start, now) {
            Some(node) if self.connections.can_send((node.id(), Lane::DEFAULT), now) => {
                Some(Step::Send(node.into()))
            }
            Some(node) => {
                self.connections.can_connect(node, Lane::DEFAULT, now).then(|| Step::Connect(node.into()))
            }
            None => {
                let is_cut_off = !nodes.iter().any(|node| self.connections.has_ready_lane(node.id()));
                (is_cut_off && self.can_rebootstrap() && !self.metadata.is_on_bootstrap())
                    .then_some(Step::ReturnToBootstrap)
            }
        }
    }

    pub(super) fn updater_deadline(&self) -> Option<Instant> {
        let now = self.polled_at();
        let update = self.metadata.due_at().filter(|&due| due > now || self.next_step(now).is_some());
        earliest([update, self.rebootstrap_deadline()])
    }

    fn rebootstrap_deadline(&self) -> Option<Instant> {
        let since = self.updater.trying_since.filter(|_| self.can_rebootstrap())?;
        Some(after(since, self.config.rebootstrap_trigger))
    }

    pub(super) fn advance_metadata(&mut self, now: Instant) {
        if !self.metadata.is_due(now) {
            return;
        }
        self.updater.trying_since.get_or_insert(now);
        match self.next_step(now) {
            None => return,
            Some(Step::Connect(to)) => self.start_connecting(&to, now),
            Some(Step::Send(to)) => {
                let request = self.metadata.at(now).begin_update().into_client_request();
                self.updater.in_flight = Some(self.upcoming_request_id());
                self.submit(to, request.outgoing, now);
                // Other requests were held back for this one, and can go now.
                self.has_news = true;
            }
            Some(Step::ReturnToBootstrap) => {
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
        self.failures.retain(|&key, _| self.connections.get(key).is_some());
        self.recorder.retain_nodes(|node| {
            cluster.node(node).is_some() || self.connections.lanes(node).next().is_some()
        });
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
