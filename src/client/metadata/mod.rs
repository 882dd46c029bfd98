//! The client's picture of the cluster, which topics it cares about, and when to ask again.

mod cluster;
mod dissent;
mod interest;
mod merge;
mod schedule;

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::time::Instant;

use fastrand::Rng;
use thiserror::Error;

pub use self::cluster::{Cluster, PartitionMetadata, TopicMetadata};
pub(super) use self::dissent::MAX_WITNESSES;
use self::dissent::{Dissent, Source};
use self::interest::Interest;
use self::schedule::UpdateSchedule;
use super::{ClientConfig, ConnectionError, Node, RequestError};
use crate::common::{MAX_TOPIC_NAME, NodeId, TOPIC_NAME_RULE};
use crate::protocol::ErrorCode;
use crate::protocol::messages::{LeaderIdAndEpoch, MetadataRequest, MetadataResponse, NodeEndpoint};

/// What stops metadata from arriving, where asking again will not help.
#[derive(Clone, Debug, Error)]
#[non_exhaustive]
pub enum MetadataError {
    /// Every known broker has refused the login. This is one of the refusals.
    #[error(transparent)]
    Authentication(ConnectionError),
    /// These topics' names are illegal.
    #[error("invalid topic names {0:?}; {TOPIC_NAME_RULE}")]
    InvalidTopics(Vec<String>),
    /// We may not describe these topics.
    #[error("not authorized to use topics {0:?}; check the cluster's ACLs")]
    UnauthorizedTopics(Vec<String>),
    /// The request cannot be made, as when the broker is too old.
    #[error("cannot ask for metadata: {0}")]
    Request(RequestError),
}

/// A client's [`Cluster`], and the controls for keeping it fresh.
pub struct Metadata {
    cluster: Cluster,
    bootstrap: Vec<Node>,
    /// The brokers that were known before the return to the bootstrap servers. Empty once an update has come.
    former_brokers: Vec<Node>,
    interest: Interest,
    schedule: UpdateSchedule,
    version: u64,
    /// The only topics that updates have changed since the last `take_updated_topics`. `None` if anything may have changed.
    updated_topics: Option<BTreeSet<String>>,
    /// Part of the last answer was not believed.
    is_contested: bool,
    /// That part includes a topic's id.
    doubts_topic_id: bool,
    error: Option<MetadataError>,
    /// Topics that are invalid or forbidden, until the caller has been told or that is no longer so.
    refused_topics: BTreeMap<String, ErrorCode>,
    /// Set by the client whenever it lends this out, since nothing here reads a clock.
    now: Instant,
}

impl Metadata {
    pub(super) fn new(config: &ClientConfig, bootstrap: Vec<Node>, now: Instant, rng: Rng) -> Self {
        let mut cluster = Cluster::default();
        cluster.set_nodes(bootstrap.clone());
        let schedule = UpdateSchedule::new(config, now, rng);
        Self {
            cluster,
            bootstrap,
            former_brokers: Vec::new(),
            interest: Interest::new(config),
            schedule,
            version: 0,
            updated_topics: None,
            is_contested: false,
            doubts_topic_id: false,
            error: None,
            refused_topics: BTreeMap::new(),
            now,
        }
    }

    /// What is known now.
    pub fn cluster(&self) -> &Cluster {
        &self.cluster
    }

    /// How many updates have been applied. Compare two readings to tell whether one has come.
    pub fn version(&self) -> u64 {
        self.version
    }

    /// Keeps track of a topic from now on, or marks it as still in use. A new one is fetched without delay.
    pub fn add_topic(&mut self, name: &str) {
        if name.len() > MAX_TOPIC_NAME {
            // A far longer name could not be encoded, and would stop the updates of every topic.
            self.refused_topics.insert(name.to_owned(), ErrorCode::INVALID_TOPIC_EXCEPTION);
        } else if self.interest.add(name, self.now) {
            self.schedule.skip_wait(self.now);
        }
    }

    /// Stops keeping track of a topic.
    pub fn remove_topic(&mut self, name: &str) {
        self.interest.remove(name);
        self.refused_topics.remove(name);
        if !self.interest.wants(name) {
            self.cluster.remove_topic(name);
        }
    }

    /// Whether to keep track of every topic in the cluster, as matching a pattern needs.
    pub fn set_all_topics(&mut self, all: bool) {
        if self.interest.set_all(all) {
            self.schedule.request();
            self.schedule.skip_wait(self.now);
        }
    }

    /// Asks for an update, which is sent once the backoff allows.
    pub fn request_update(&mut self) {
        self.schedule.request();
    }

    /// Whether an update has been asked for, or is due by age, and has not yet come.
    pub fn is_update_pending(&self) -> bool {
        self.schedule.is_pending(self.interest.has_new(), self.now)
    }

    /// Takes an error that updates have run into. There may be one of each kind.
    pub fn take_error(&mut self) -> Option<MetadataError> {
        let mut take_topics = |wanted: ErrorCode| {
            let names = self.refused_topics.extract_if(.., |_, code| *code == wanted).map(|(name, _)| name);
            Some(Vec::from_iter(names)).filter(|names| !names.is_empty())
        };
        (self.error.take())
            .or_else(|| take_topics(ErrorCode::INVALID_TOPIC_EXCEPTION).map(MetadataError::InvalidTopics))
            .or_else(|| {
                take_topics(ErrorCode::TOPIC_AUTHORIZATION_FAILED).map(MetadataError::UnauthorizedTopics)
            })
    }

    /// Takes an error that keeps all metadata from coming. Errors of single topics are dropped, since the [`Cluster`] has them too.
    pub(crate) fn take_failure(&mut self) -> Option<MetadataError> {
        self.refused_topics.clear();
        self.error.take()
    }

    /// The topics that updates have changed since the last call, or `None` if the brokers or any topic may have changed.
    pub(crate) fn take_updated_topics(&mut self) -> Option<BTreeSet<String>> {
        self.updated_topics.replace(BTreeSet::new())
    }

    /// Takes up the leader that a Produce or Fetch response named, and says whether it was news.
    ///
    /// It counts only if its epoch is higher than the cached one and its address is known. Either way, an
    /// update is requested.
    pub fn apply_leader_hint(
        &mut self,
        topic: &str,
        partition: i32,
        leader: &LeaderIdAndEpoch,
        endpoints: &[NodeEndpoint],
    ) -> bool {
        self.request_update();
        self.cluster.apply_leader_hint(topic, partition, leader, endpoints)
    }

    /// Takes note of a leader epoch seen elsewhere, and says whether it is higher than the cached one. If so,
    /// the partition has no leader until an update catches up.
    pub(crate) fn raise_leader_epoch(&mut self, topic: &str, partition: i32, epoch: i32) -> bool {
        let cached = self
            .cluster
            .topics
            .get_mut(topic)
            .and_then(|topic| topic.partitions.get_mut(usize::try_from(partition).ok()?));
        let Some(cached) = cached.filter(|cached| cached.leader_epoch.is_some_and(|known| known < epoch))
        else {
            return false;
        };
        cached.leader = None;
        cached.leader_epoch = Some(epoch);
        cached.dissent = Dissent::default();
        self.request_update();
        true
    }

    /// Replaces the brokers, for the [manual](super::MetadataUpdater::Manual) updater.
    pub fn set_nodes(&mut self, nodes: Vec<Node>) {
        self.cluster.set_nodes(nodes);
        self.updated_topics = None;
        self.version += 1;
    }

    /// Merges a response that the caller fetched in `version`, for the [manual](super::MetadataUpdater::Manual)
    /// updater. Says whether it was usable, which takes at least one broker and no top-level error.
    pub fn apply(&mut self, response: &MetadataResponse, version: i16) -> bool {
        let applied = self.cluster.merge(response, version, Source::Caller, |_| true).is_some();
        self.updated_topics = None;
        self.version += u64::from(applied);
        applied
    }

    /// The number of the first request that will cover all that has been asked for so far.
    pub(crate) fn covering_request(&self) -> u64 {
        self.schedule.covering_request(self.interest.has_new())
    }

    pub(crate) fn has_applied(&self, request: u64) -> bool {
        self.schedule.last_applied >= request
    }

    /// Whether `request` has been answered, and no second opinion on the answer is awaited.
    pub(crate) fn has_settled(&self, request: u64) -> bool {
        self.has_applied(request) && !self.is_contested
    }

    /// Asks for an update that does not wait out the backoff, and gives the number of its request.
    pub(crate) fn request_update_at_once(&mut self) -> u64 {
        self.schedule.request();
        self.schedule.skip_wait(self.now);
        self.covering_request()
    }

    /// Whether `request` has been answered, and no second opinion on a topic's id is awaited.
    pub(crate) fn has_confirmed_ids(&self, request: u64) -> bool {
        self.has_applied(request) && !self.doubts_topic_id
    }

    pub(crate) fn has_error(&self) -> bool {
        self.error.is_some() || !self.refused_topics.is_empty()
    }

    pub(super) fn at(&mut self, now: Instant) -> &mut Self {
        self.now = now;
        self
    }

    /// When the next request should go out. `None` while one is in flight.
    pub(super) fn due_at(&self) -> Option<Instant> {
        self.schedule.due_at(self.interest.has_new())
    }

    pub(super) fn is_due(&self, now: Instant) -> bool {
        self.due_at().is_some_and(|due| due <= now)
    }

    pub(super) fn begin_update(&mut self) -> MetadataRequest {
        let is_full = self.schedule.begin(self.now);
        self.interest.next_request(is_full, self.now)
    }

    /// Says whether the response was usable.
    pub(super) fn on_response(&mut self, response: &MetadataResponse, version: i16, from: NodeId) -> bool {
        let is_wanted = |name: &str| self.interest.wants(name);
        let Some(changes) = self.cluster.merge(response, version, Source::Broker(from), is_wanted) else {
            self.schedule.on_failure(self.now);
            return false;
        };
        if self.schedule.is_full_in_flight() {
            self.cluster.keep_only_topics_in(response);
        }
        if self.schedule.is_full_in_flight() || changes.has_new_brokers {
            self.updated_topics = None;
        } else if let Some(updated) = &mut self.updated_topics {
            updated.extend(
                response
                    .topics
                    .iter()
                    .filter_map(|topic| topic.name.clone())
                    .filter(|name| self.interest.wants(name)),
            );
        }
        self.schedule.on_success(changes.has_newer_leader, self.now);
        self.is_contested = changes.is_contested;
        self.doubts_topic_id = changes.doubts_topic_id;
        if changes.is_stale {
            self.schedule.request();
        }
        self.version += 1;
        self.error = None;
        self.former_brokers.clear();
        for topic in &response.topics {
            let Some(name) = topic.name.as_ref().filter(|name| self.interest.names(name)) else { continue };
            match topic.error_code {
                code @ (ErrorCode::INVALID_TOPIC_EXCEPTION | ErrorCode::TOPIC_AUTHORIZATION_FAILED) => {
                    self.refused_topics.insert(name.clone(), code)
                }
                _ => self.refused_topics.remove(name),
            };
        }
        true
    }

    /// Whether the broker that answered last may be lagging, so that another should be asked.
    pub(super) fn wants_second_opinion(&self) -> bool {
        self.is_contested || self.schedule.is_fruitless()
    }

    /// The request in flight is taking too long, and its answer will be ignored.
    pub(super) fn on_request_abandoned(&mut self) {
        self.schedule.on_failure(self.now);
    }

    pub(super) fn on_request_failed(&mut self, error: RequestError) {
        self.schedule.on_failure(self.now);
        if !error.is_retriable() {
            self.error = Some(MetadataError::Request(error));
        }
    }

    /// For every disconnect that the caller did not ask for. `was_awaited` if an update was to go there.
    pub(super) fn on_disconnect(&mut self, was_awaited: bool) {
        // Backing off lets other requests by meanwhile.
        if was_awaited && self.is_due(self.now) {
            self.schedule.on_failure(self.now);
        }
        self.schedule.request();
    }

    pub(super) fn on_login_refused(&mut self, error: ConnectionError) {
        self.error = Some(MetadataError::Authentication(error));
    }

    /// No more updates are sent.
    pub(super) fn stop_updating(&mut self) {
        self.schedule.is_automatic = false;
    }

    pub(super) fn is_on_bootstrap(&self) -> bool {
        self.cluster.nodes().iter().all(|node| node.id().known().is_none())
    }

    pub(super) fn former_brokers(&self) -> &[Node] {
        &self.former_brokers
    }

    pub(super) fn forget_former_brokers(&mut self) {
        self.former_brokers.clear();
    }

    /// Topics stay, so that their epochs still guard against a lagging broker.
    pub(super) fn return_to_bootstrap(&mut self) {
        if !self.is_on_bootstrap() {
            self.former_brokers = self.cluster.nodes().to_vec();
        }
        self.cluster.set_nodes(self.bootstrap.clone());
        self.updated_topics = None;
        self.schedule.request();
    }
}

impl fmt::Debug for Metadata {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Metadata")
            .field("version", &self.version)
            .field("cluster", &self.cluster)
            .finish_non_exhaustive()
    }
}
