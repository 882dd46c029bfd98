//! Keeps the metadata of the topics in use coming, and follows what it says.

use std::collections::{BTreeMap, BTreeSet};

use super::assignment::{Binding, Phase};
use super::context::Context;
use super::stored::Stored;
use super::subscription::Subscription;
use super::{ConsumerError, Notice, OffsetReset, OperationError, TopicPartition};
use crate::client::{MetadataError, PartitionMetadata, TopicMetadata};
use crate::common::{NodeId, Uuid};
use crate::protocol::ErrorCode;

#[derive(Default)]
pub(super) struct Topics {
    /// Each topic that the client is asked to fetch, with the error that was last reported for it.
    tracked: BTreeMap<String, Option<ErrorCode>>,
    version: u64,
    /// The request whose answer will be the first to list every topic, while a pattern is subscribed to.
    listing: Option<u64>,
    /// The request whose answer replaces topic ids that were cached before their partitions were assigned.
    confirming: Option<u64>,
    has_reported: bool,
    /// How many replacements of the cluster have been dealt with.
    replacements: u64,
}

impl Topics {
    /// `others` are the topics that the group's leader and queries need.
    pub(super) fn track<'a>(&mut self, others: impl Iterator<Item = &'a str>, cx: &mut Context) {
        let mut wanted = BTreeSet::from_iter(others.map(str::to_owned));
        if let Subscription::Topics(topics) = &cx.subscription {
            wanted.extend(topics.iter().cloned());
        }
        for partition in cx.assignment.partitions.keys() {
            if !wanted.contains(partition.topic()) {
                wanted.insert(partition.topic().to_owned());
            }
        }
        let (metadata, has_pattern) =
            (cx.client.metadata_mut(), matches!(cx.subscription, Subscription::Pattern { .. }));
        metadata.set_all_topics(has_pattern);
        self.listing = has_pattern.then(|| self.listing.unwrap_or_else(|| metadata.covering_request()));
        self.tracked
            .extract_if(.., |name, _| !wanted.contains(name))
            .for_each(|(name, _)| metadata.remove_topic(&name));
        for name in wanted {
            metadata.add_topic(&name);
            self.tracked.entry(name).or_default();
        }
        let mut new = cx.assignment.partitions.iter().filter(|(_, state)| state.topic_id == Uuid::ZERO);
        let has_cached_id =
            |name: &str| metadata.cluster().topic(name).is_some_and(|it| it.id().known().is_some());
        if new.any(|(partition, _)| has_cached_id(partition.topic())) {
            metadata.request_update();
            self.confirming = Some(metadata.covering_request());
        }
        if cx.config.offset_reset == OffsetReset::Latest {
            cx.origins.track(&cx.subscription, cx.assignment.partitions.keys(), metadata);
        }
        self.follow(cx);
    }

    /// Whether the cluster's id has changed since the last call.
    pub(super) fn take_new_cluster(&mut self, cx: &Context) -> bool {
        let replacements = cx.client.metadata().cluster().replacements();
        std::mem::replace(&mut self.replacements, replacements) != replacements
    }

    /// Gives an error that keeps metadata from coming, each time that there is one.
    pub(super) fn advance(&mut self, cx: &mut Context) -> Option<MetadataError> {
        if std::mem::replace(&mut self.version, cx.client.metadata().version()) != self.version {
            self.has_reported = false;
            self.report_errors(cx);
            self.follow(cx);
        }
        while cx.client.metadata().has_error() {
            // The errors of single topics are in the cluster's picture too.
            if let error @ (MetadataError::Authentication(_) | MetadataError::Request(_)) =
                cx.client.metadata_mut().take_error()?
            {
                if !std::mem::replace(&mut self.has_reported, true) {
                    cx.report(ConsumerError::Metadata(error.clone()));
                }
                return Some(error);
            }
        }
        None
    }

    fn report_errors(&mut self, cx: &mut Context) {
        let has_listing = self.listing.is_some_and(|request| cx.client.metadata().has_applied(request));
        for (name, reported) in &mut self.tracked {
            let unlisted = has_listing.then_some(ErrorCode::UNKNOWN_TOPIC_OR_PARTITION);
            let error = cx.client.metadata().cluster().topic(name).map_or(unlisted, TopicMetadata::error);
            match error.filter(|_| std::mem::replace(reported, error) != error) {
                Some(ErrorCode::UNKNOWN_TOPIC_OR_PARTITION) => cx.notice(Notice::TopicMissing(name.clone())),
                Some(code) if !code.is_retriable() => {
                    cx.report(ConsumerError::Topic { topic: name.clone(), cause: code.into() })
                }
                _ => *reported = error,
            }
        }
    }

    fn follow(&mut self, cx: &mut Context) {
        if self.listing.is_some_and(|request| cx.client.metadata().has_applied(request)) {
            cx.subscription.match_topics(cx.client.metadata().cluster(), cx.config.exclude_internal_topics);
        }
        cx.unassignable = unassignable(cx);
        cx.origins.observe(&cx.subscription, &cx.assignment, cx.client.metadata());
        if self.confirming.is_none() {
            // No lookup could tell whether the application's own offset is meant for a later topic.
            for state in cx.assignment.partitions.values_mut().filter(|state| state.was_sought) {
                state.binding.confirm();
            }
        }
        let mut recreated = BTreeSet::new();
        for partition in cx.assignment.list() {
            if follow_partition(&partition, cx) && recreated.insert(partition.topic.clone()) {
                cx.notice(Notice::TopicRecreated(partition.topic().to_owned()));
            }
        }
        self.confirming.take_if(|&mut request| cx.client.metadata().has_settled(request));
    }
}

/// A missing topic and an error that lasts have events of their own, and assigned partitions report their own stalls.
fn unassignable(cx: &Context) -> Option<OperationError> {
    let cluster = cx.client.metadata().cluster();
    cx.subscription.topics()?.iter().find_map(|name| {
        let code = cluster.topic(name)?.error()?;
        let is_silent = code.is_retriable() && code != ErrorCode::UNKNOWN_TOPIC_OR_PARTITION;
        let is_assigned = || cx.assignment.partitions.keys().any(|partition| partition.topic() == name);
        (is_silent && !is_assigned()).then(|| {
            OperationError::broker(code, None, Some(&format!("topic {name} has no partitions to assign")))
        })
    })
}

/// Takes up what the metadata says of one partition, and says whether its topic was created again.
pub(super) fn follow_partition(partition: &TopicPartition, cx: &mut Context) -> bool {
    let is_recreated = follow_topic_id(partition, cx);
    follow_leader(partition, cx);
    is_recreated
}

fn follow_topic_id(partition: &TopicPartition, cx: &mut Context) -> bool {
    let topic = cx.client.metadata().cluster().topic(partition.topic());
    let Some(state) = cx.assignment.partitions.get_mut(partition) else { return false };
    let id = topic.and_then(|topic| topic.id().known()).unwrap_or(state.topic_id);
    // A partition may have been waiting for its topic to be seen.
    cx.assignment.needs_positions |=
        !state.is_asked && !matches!(state.phase, Phase::Fetching | Phase::Stopped);
    match (state.binding, id == state.topic_id) {
        (Binding::Superseded, true) => state.binding = Binding::ById,
        (Binding::Superseded, false) | (_, true) => {}
        (Binding::ById, false) => {
            state.binding = Binding::Superseded;
            let phase = state.phase;
            cx.assignment.restart(partition, phase);
            return true;
        }
        (Binding::ByName, false) if state.topic_id.known().is_some() => {
            start_in_new_log(partition, id, cx);
            return true;
        }
        (Binding::ByName | Binding::Doubtful, false) => {
            let had_id = std::mem::replace(&mut state.topic_id, id).known().is_some();
            let has_looked_up = match state.phase {
                _ if state.was_sought || state.is_being_revoked || state.first_read.is_some() => false,
                Phase::New => state.is_asked,
                _ => had_id || state.position.is_some(),
            };
            // The committed offset was asked for by name, before it was sure which topic has that name.
            if has_looked_up {
                state.position = None;
                state.stored = Stored::default();
                cx.assignment.restart(partition, Phase::New);
            }
        }
    }
    false
}

/// Starts every partition anew, since offsets of the old cluster mean nothing in the new one, even if it has no topic ids.
pub(super) fn on_new_cluster(cx: &mut Context) {
    cx.notice(Notice::ClusterReplaced);
    cx.origins.on_new_cluster();
    for partition in cx.assignment.list() {
        start_in_new_log(&partition, Uuid::ZERO, cx);
    }
}

fn start_in_new_log(partition: &TopicPartition, topic_id: Uuid, cx: &mut Context) {
    let Some(state) = cx.assignment.partitions.get_mut(partition) else { return };
    state.topic_id = topic_id;
    // What is still being worked on belongs to the old topic, and must not decide the new one's commits.
    state.progress = state.progress.renewed();
    state.stored = Stored::default();
    state.end = None;
    state.first_read = None;
    // An old broker takes commits by name, so the group may have an offset of the old topic under the new one.
    state.must_store_reset = true;
    cx.assignment.restart(partition, Phase::Lacking);
}

fn follow_leader(partition: &TopicPartition, cx: &mut Context) {
    let cluster = cx.client.metadata().cluster();
    let Some(state) = cx.assignment.partitions.get_mut(partition) else { return };
    let topic = cluster.topic(partition.topic()).filter(|_| state.binding != Binding::Superseded);
    let known = topic.and_then(|topic| topic.partition(partition.partition));
    state.leader = known.and_then(PartitionMetadata::leader).filter(|&leader| cluster.node(leader).is_some());
    state.leader_epoch = known.and_then(PartitionMetadata::leader_epoch);
    let is_up = |node: NodeId| {
        cluster.node(node).is_some() && known.is_some_and(|known| !known.offline_replicas().contains(&node))
    };
    state.replica.take_if(|&mut (node, _)| !is_up(node));
    cx.assignment.needs_fetch = true;

    let Some(leader) = state.leader.map(|leader| (leader, state.leader_epoch)) else { return };
    let last_leader = state.last_leader.replace(leader);
    if last_leader == Some(leader) {
        return;
    }
    state.replica = None;
    if matches!(state.phase, Phase::Fetching | Phase::Validating) {
        let epoch = state.position.and_then(|position| position.epoch);
        cx.assignment.restart(partition, Phase::Validating);
        // The position came before any metadata did, and may show that this metadata is out of date.
        if last_leader.is_none() {
            raise_epoch(partition, epoch, cx);
        }
    }
}

/// An epoch that the metadata has yet to reach shows that its leader is out of date.
pub(super) fn raise_epoch(partition: &TopicPartition, epoch: Option<i32>, cx: &mut Context) {
    let metadata = cx.client.metadata_mut();
    if epoch.is_some_and(|epoch| metadata.raise_leader_epoch(partition.topic(), partition.partition, epoch)) {
        follow_partition(partition, cx);
    }
}
