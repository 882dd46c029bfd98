//! Takes what a broker says into the cache, without letting a lagging broker undo newer knowledge.

use std::collections::BTreeSet;

use super::{Cluster, PartitionMetadata, TopicMetadata};
use crate::client::Node;
use crate::common::Uuid;
use crate::protocol::ErrorCode;
use crate::protocol::messages::{
    LeaderIdAndEpoch, MetadataResponse, MetadataResponsePartition, MetadataResponseTopic, NodeEndpoint,
};

/// Earlier brokers could report a stale epoch during a reassignment.
const FIRST_VERSION_WITH_RELIABLE_EPOCHS: i16 = 9;
/// After this many answers in a row that look stale, the next is believed. An unclean election can really
/// lower an epoch, and a cluster with no topic ids can really re-create a topic smaller.
const MAX_STALE_ANSWERS: u8 = 5;

#[derive(Default)]
pub(super) struct Changes {
    pub(super) has_newer_leader: bool,
    /// Something in the answer calls for another.
    pub(super) is_stale: bool,
}

impl Cluster {
    /// What one response says, if it is usable.
    pub(crate) fn of(response: &MetadataResponse, version: i16) -> Option<Self> {
        let mut cluster = Self::default();
        cluster.merge(response, version, |_| true).map(|_| cluster)
    }

    /// `None`, and no change, if the response is unusable.
    pub(super) fn merge(
        &mut self,
        response: &MetadataResponse,
        version: i16,
        is_wanted: impl Fn(&str) -> bool,
    ) -> Option<Changes> {
        let nodes = response
            .brokers
            .iter()
            .filter_map(|b| Node::advertised(b.node_id, &b.host, b.port, b.rack.as_deref()));
        let nodes = Vec::from_iter(nodes);
        if nodes.is_empty() || response.error_code.is_error() {
            return None;
        }
        if let (Some(old), Some(new)) = (&self.id, &response.cluster_id)
            && old != new
        {
            log::warn!("the cluster's id changed from {old:?} to {new:?}, so its topics are learned afresh");
            *self = Self::default();
        }
        self.id = response.cluster_id.clone().or_else(|| self.id.take());
        self.controller = response.controller_id.known();
        self.set_nodes(nodes);

        let mut changes = Changes::default();
        for answer in &response.topics {
            if let Some(name) = answer.name.as_deref().filter(|name| is_wanted(name)) {
                self.topic_for(name, answer.topic_id).merge(answer, version, &mut changes);
            }
        }
        Some(changes)
    }

    /// The cached topic, emptied if `id` shows that it was created again.
    fn topic_for(&mut self, name: &str, id: Uuid) -> &mut TopicMetadata {
        let topic = self.topics.entry(name.to_owned()).or_default();
        if id.known().is_some() && id != topic.id {
            if topic.id.known().is_some() {
                log::info!("topic {name:?} was created again: its id changed from {} to {id}", topic.id);
                self.names.remove(&topic.id);
                *topic = TopicMetadata::default();
            }
            topic.id = id;
            self.names.insert(id, name.to_owned());
        }
        name.clone_into(&mut topic.name);
        topic
    }

    pub(super) fn keep_only_topics_in(&mut self, response: &MetadataResponse) {
        let listed = BTreeSet::from_iter(response.topics.iter().filter_map(|topic| topic.name.as_deref()));
        self.topics.retain(|name, _| listed.contains(name.as_str()));
        self.names.retain(|_, name| listed.contains(name.as_str()));
    }

    pub(super) fn apply_leader_hint(
        &mut self,
        topic: &str,
        partition: i32,
        hint: &LeaderIdAndEpoch,
        endpoints: &[NodeEndpoint],
    ) -> bool {
        let endpoint = endpoints.iter().find(|endpoint| endpoint.node_id == hint.leader_id);
        let node = endpoint.and_then(|e| Node::advertised(e.node_id, &e.host, e.port, e.rack.as_deref()));
        let node = node.or_else(|| self.node(hint.leader_id.known()?).cloned());
        let cached = self
            .topics
            .get_mut(topic)
            .and_then(|topic| topic.partitions.get_mut(usize::try_from(partition).ok()?));
        let (Some(node), Some(cached)) = (node, cached) else { return false };
        if hint.leader_epoch <= cached.leader_epoch.unwrap_or(-1) {
            return false;
        }
        (cached.leader, cached.leader_epoch) = (Some(node.id()), Some(hint.leader_epoch));
        (cached.error, cached.older_answers) = (ErrorCode::NONE, 0);
        match self.nodes.binary_search_by_key(&node.id(), Node::id) {
            Ok(index) => self.nodes[index] = node,
            Err(index) => self.nodes.insert(index, node),
        }
        true
    }
}

impl TopicMetadata {
    fn merge(&mut self, answer: &MetadataResponseTopic, version: i16, changes: &mut Changes) {
        self.error = answer.error_code;
        changes.is_stale |= self.error.needs_metadata_refresh();
        if self.error.is_error() {
            return;
        }
        self.is_internal = answer.is_internal;

        // The count follows the entries and not their numbers, so a wild number allocates nothing.
        let count = answer.partitions.len();
        let is_short = count < self.partitions.len();
        self.short_answers = if is_short { self.short_answers.saturating_add(1) } else { 0 };
        if is_short && (self.id.known().is_some() || self.short_answers <= MAX_STALE_ANSWERS) {
            changes.is_stale = true;
        } else {
            self.partitions.truncate(count);
            let added = self.partitions.len() as i32..count as i32;
            self.partitions
                .extend(added.map(|index| PartitionMetadata { index, ..PartitionMetadata::default() }));
        }

        for entry in &answer.partitions {
            match usize::try_from(entry.partition_index).ok().and_then(|index| self.partitions.get_mut(index))
            {
                Some(partition) => partition.merge(entry, version, changes),
                None => changes.is_stale = true,
            }
        }
    }
}

impl PartitionMetadata {
    fn merge(&mut self, entry: &MetadataResponsePartition, version: i16, changes: &mut Changes) {
        let has_epochs = version >= FIRST_VERSION_WITH_RELIABLE_EPOCHS;
        let epoch = Some(entry.leader_epoch).filter(|&epoch| has_epochs && epoch >= 0);
        if epoch.is_some() && epoch < self.leader_epoch && self.older_answers < MAX_STALE_ANSWERS {
            self.older_answers += 1;
            changes.is_stale = true;
            return;
        }
        let leader = entry.leader_id.known();
        changes.has_newer_leader |=
            if has_epochs { epoch > self.leader_epoch } else { leader != self.leader };
        changes.is_stale |= entry.error_code.needs_metadata_refresh();
        *self = Self {
            index: self.index,
            error: entry.error_code,
            leader,
            leader_epoch: epoch.or(self.leader_epoch).filter(|_| has_epochs),
            replicas: entry.replica_nodes.clone(),
            in_sync_replicas: entry.isr_nodes.clone(),
            offline_replicas: entry.offline_replicas.clone(),
            older_answers: 0,
        };
    }
}
