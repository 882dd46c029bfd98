//! Keeps the metadata of the topics in use coming, and follows what it says.

use std::collections::{BTreeMap, BTreeSet};

use super::assignment::{Binding, Phase};
use super::context::Context;
use super::stored::Stored;
use super::subscription::Subscription;
use super::{ConsumerError, Notice, OffsetReset, TopicPartition};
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
    /// The request whose answer settles the doubtful topic ids.
    confirming: Option<u64>,
    has_reported: bool,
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
        for (partition, state) in
            cx.assignment.partitions.iter_mut().filter(|(_, state)| state.topic_id == Uuid::ZERO)
        {
            if metadata.cluster().topic(partition.topic()).is_some_and(|topic| topic.id().known().is_some()) {
                metadata.request_update();
                state.binding = Binding::Doubtful;
                self.confirming = Some(metadata.covering_request());
            }
        }
        if cx.config.offset_reset == OffsetReset::Latest {
            cx.origins.track(&cx.subscription, cx.assignment.partitions.keys(), metadata);
        }
        self.follow(cx);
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
        cx.origins.observe(&cx.subscription, &cx.assignment, cx.client.metadata());
        let mut recreated = BTreeSet::new();
        for partition in cx.assignment.list() {
            if follow_partition(&partition, cx) && recreated.insert(partition.topic.clone()) {
                cx.notice(Notice::TopicRecreated(partition.topic().to_owned()));
            }
        }
        if self.confirming.take_if(|&mut request| cx.client.metadata().has_applied(request)).is_some() {
            cx.assignment.partitions.values_mut().for_each(|state| state.binding.confirm());
        }
    }
}

/// Takes up what the metadata says of one partition, and says whether its topic was created again.
pub(super) fn follow_partition(partition: &TopicPartition, cx: &mut Context) -> bool {
    let cluster = cx.client.metadata().cluster();
    let Some(state) = cx.assignment.partitions.get_mut(partition) else { return false };
    let topic = cluster.topic(partition.topic());
    let known = topic.and_then(|topic| topic.partition(partition.partition));
    state.leader = known.and_then(PartitionMetadata::leader).filter(|&leader| cluster.node(leader).is_some());
    state.leader_epoch = known.and_then(PartitionMetadata::leader_epoch);
    let is_up = |node: NodeId| {
        cluster.node(node).is_some() && known.is_some_and(|known| !known.offline_replicas().contains(&node))
    };
    state.replica.take_if(|&mut (node, _)| !is_up(node));

    let id = topic.and_then(|topic| topic.id().known()).unwrap_or(state.topic_id);
    if matches!(state.binding, Binding::ById | Binding::Superseded) {
        let binding = if id == state.topic_id { Binding::ById } else { Binding::Superseded };
        let is_news = std::mem::replace(&mut state.binding, binding) != binding;
        if binding == Binding::Superseded {
            state.leader = None;
            state.leader_epoch = None;
            let phase = state.phase;
            if is_news && phase != Phase::Stopped {
                cx.assignment.restart(partition, phase);
            }
            return is_news;
        }
        cx.assignment.needs_positions |= is_news;
    }
    let old_id = std::mem::replace(&mut state.topic_id, id);
    let is_recreated = old_id.known().is_some_and(|old| old != id) && state.binding == Binding::ByName;
    let leader = state.leader.map(|leader| (leader, state.leader_epoch));
    let is_first_leader = leader.is_some() && state.last_leader.is_none();
    let has_new_leader = leader.is_some() && std::mem::replace(&mut state.last_leader, leader) != leader;
    if has_new_leader {
        state.replica = None;
    }
    // Under `Latest`, a start is not chosen until the topic has been seen.
    cx.assignment.needs_positions |= matches!(state.phase, Phase::New | Phase::Lacking) && !state.is_asked;
    let epoch = state.position.and_then(|position| position.epoch);
    // The committed offset was asked for by name, before it was sure which topic has that name.
    let has_looked_up = match state.phase {
        _ if state.was_sought || state.is_being_revoked || state.first_read.is_some() => false,
        Phase::New => state.is_asked,
        _ => state.position.is_some() || state.binding == Binding::Doubtful,
    };
    if is_recreated {
        // What is still being worked on belongs to the old topic, and must not decide the new one's commits.
        state.progress = state.progress.renewed();
        state.stored = Stored::default();
        state.end = None;
        state.first_read = None;
        // An old broker takes commits by name, so the group may have an offset of the old topic under the new one.
        state.must_store_reset = true;
        cx.assignment.restart(partition, Phase::Lacking);
    } else if old_id != id && has_looked_up {
        state.position = None;
        state.stored = Stored::default();
        cx.assignment.restart(partition, Phase::New);
    } else if has_new_leader && matches!(state.phase, Phase::Fetching | Phase::Validating) {
        cx.assignment.restart(partition, Phase::Validating);
        // The position came before any metadata did, and may show that this metadata is out of date.
        if is_first_leader {
            raise_epoch(partition, epoch, cx);
        }
    }
    cx.assignment.needs_fetch = true;
    is_recreated
}

/// An epoch that the metadata has yet to reach shows that its leader is out of date.
pub(super) fn raise_epoch(partition: &TopicPartition, epoch: Option<i32>, cx: &mut Context) {
    let metadata = cx.client.metadata_mut();
    if epoch.is_some_and(|epoch| metadata.raise_leader_epoch(partition.topic(), partition.partition, epoch)) {
        follow_partition(partition, cx);
    }
}
