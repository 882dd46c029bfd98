//! The subscription, and what the metadata of the topics in use means for the partitions.

use std::collections::BTreeSet;

use super::assignment::Assignment;
use super::position::Origins;
use super::{ConsumerConfig, Event, OffsetReset};
use crate::client::{Checkup, Metadata, MetadataError, Network};
use crate::common::{TopicPartition, Uuid};
use crate::group::{Events, Notice, OperationError, Subscription, TopicTracker};
use crate::protocol::ErrorCode;

pub(super) struct Topics {
    subscription: Subscription,
    /// How often the application has changed the subscription.
    subscriptions: u64,
    tracker: TopicTracker,
    /// The request whose response replaces topic ids that were cached before their partitions were assigned.
    confirming: Option<u64>,
    /// How many replacements of the cluster have been dealt with.
    replacements: u64,
    /// The error of a subscribed topic whose partitions the metadata does not list, so that none can be assigned.
    unassignable: Option<OperationError>,
    exclude_internal: Option<bool>,
    tracks_origins: bool,
}

impl Topics {
    pub(super) fn new(config: &ConsumerConfig) -> Self {
        Self {
            subscription: Subscription::None,
            subscriptions: 0,
            tracker: TopicTracker::default(),
            confirming: None,
            replacements: 0,
            unassignable: None,
            exclude_internal: config.exclude_internal_topics,
            tracks_origins: config.offset_reset == OffsetReset::Latest,
        }
    }

    pub(super) fn subscription(&self) -> &Subscription {
        &self.subscription
    }

    pub(super) fn subscribe(&mut self, subscription: Subscription) {
        self.subscription = subscription;
        self.subscriptions += 1;
    }

    /// It changes with each call to `subscribe`.
    pub(super) fn version(&self) -> u64 {
        self.subscriptions
    }

    pub(super) fn unassignable(&self) -> Option<&OperationError> {
        self.unassignable.as_ref()
    }

    pub(super) fn check(&self, checkup: &mut Checkup<'_>) {
        self.tracker.check(checkup);
    }

    /// Has the metadata of the topics in use fetched. `others` are those that the group's leader and the queries need.
    pub(super) fn track<'a>(
        &mut self,
        others: impl Iterator<Item = &'a str>,
        origins: &mut Origins,
        assignment: &Assignment,
        metadata: &mut Metadata,
    ) {
        let mut wanted =
            BTreeSet::<&str>::from_iter(assignment.partitions().keys().map(TopicPartition::topic));
        for name in others {
            wanted.insert(name);
        }
        if let Subscription::Topics(topics) = &self.subscription {
            wanted.extend(topics.iter().map(String::as_str));
        }
        self.tracker.track(&wanted, matches!(self.subscription, Subscription::Pattern { .. }), metadata);

        let mut new =
            assignment.partitions().iter().filter(|(_, state)| state.source().topic_id == Uuid::ZERO);
        let has_cached_id =
            |name: &str| metadata.cluster().topic(name).is_some_and(|it| it.id().known().is_some());
        if new.any(|(partition, _)| has_cached_id(partition.topic())) {
            metadata.request_update();
            self.confirming = Some(metadata.covering_request());
        }
        if self.tracks_origins {
            origins.track(&self.subscription, assignment.partitions().keys(), metadata);
        }
    }

    /// Whether the cluster's id has changed since the last call.
    pub(super) fn take_new_cluster(&mut self, network: &Network) -> bool {
        let replacements = network.cluster().replacements();
        std::mem::replace(&mut self.replacements, replacements) != replacements
    }

    /// Whether an update has come since the last call.
    pub(super) fn take_update(&mut self, network: &Network, events: &mut Events<Event>) -> bool {
        self.tracker.take_update(network, events)
    }

    /// An error that keeps all metadata from coming.
    pub(super) fn take_failure(
        &mut self,
        network: &mut Network,
        events: &mut Events<Event>,
    ) -> Option<MetadataError> {
        self.tracker.take_failure(network.metadata_mut(), events)
    }

    /// Applies what the metadata says now to the pattern and to every partition.
    pub(super) fn follow(
        &mut self,
        origins: &mut Origins,
        assignment: &mut Assignment,
        metadata: &mut Metadata,
        events: &mut Events<Event>,
    ) {
        if self.tracker.has_listing(metadata) {
            self.subscription.match_topics(metadata.cluster(), self.exclude_internal);
        }
        self.unassignable = self.find_unassignable(assignment, metadata);
        origins.observe(&self.subscription, assignment, metadata);
        let mut recreated = BTreeSet::new();
        for partition in assignment.list() {
            let is_recreated = assignment.follow(&partition, metadata, self.confirming.is_none());
            if is_recreated && recreated.insert(partition.topic.clone()) {
                events.notice(Notice::TopicRecreated(partition.topic().to_owned()));
            }
        }
        self.confirming.take_if(|&mut request| metadata.has_settled(request));
    }

    /// A missing topic and an error that lasts have events of their own, and assigned partitions report their own stalls.
    fn find_unassignable(&self, assignment: &Assignment, metadata: &Metadata) -> Option<OperationError> {
        self.subscription.topics()?.iter().find_map(|name| {
            let code = metadata.cluster().topic(name)?.error()?;
            let is_silent = code.is_retriable() && code != ErrorCode::UNKNOWN_TOPIC_OR_PARTITION;
            let is_assigned = || assignment.partitions().keys().any(|partition| partition.topic() == name);
            let problem = || format!("topic {name} has no partitions to assign");
            (is_silent && !is_assigned()).then(|| OperationError::broker(code, None, Some(&problem())))
        })
    }
}
