//! Takes what a broker says into the cache, without letting a lagging broker undo newer knowledge.

use super::dissent::{Dissent, MAX_STALE_ANSWERS, Source};
use super::{Cluster, PartitionMetadata, TopicMetadata};
use crate::client::Node;
use crate::common::{Uuid, set_of};
use crate::protocol::ErrorCode;
use crate::protocol::messages::{
    LeaderIdAndEpoch, MetadataResponse, MetadataResponsePartition, MetadataResponseTopic, NodeEndpoint,
};

/// Earlier brokers could report a stale epoch during a reassignment.
const FIRST_VERSION_WITH_RELIABLE_EPOCHS: i16 = 9;

#[derive(Default)]
pub(super) struct Changes {
    pub(super) has_newer_leader: bool,
    /// The brokers, or the cluster's id, are not what they were.
    pub(super) has_new_brokers: bool,
    /// Something in the answer calls for another.
    pub(super) is_stale: bool,
    /// Part of the answer was not believed, so the next should come from another broker.
    pub(super) is_contested: bool,
    /// That part includes a topic's id.
    pub(super) doubts_topic_id: bool,
}

/// What all the entries of one response share.
struct Answer {
    version: i16,
    source: Source,
    cluster_size: usize,
    changes: Changes,
}

impl Answer {
    /// For an entry that contradicts the cache. Says whether to take it all the same.
    fn overrules(&mut self, dissent: &mut Dissent, test: fn(&mut Dissent, Source, usize) -> bool) -> bool {
        let is_believed = test(dissent, self.source, self.cluster_size);
        self.changes.is_stale |= !is_believed;
        self.changes.is_contested |= !is_believed;
        is_believed
    }
}

impl Cluster {
    /// What one response says, if it is usable.
    pub(crate) fn of(response: &MetadataResponse, version: i16) -> Option<Self> {
        let mut cluster = Self::default();
        cluster.merge(response, version, Source::Caller, |_| true).map(|_| cluster)
    }

    /// `None`, and no change, if the response is unusable.
    pub(super) fn merge(
        &mut self,
        response: &MetadataResponse,
        version: i16,
        source: Source,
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
        let cluster_id = response.cluster_id.as_ref().filter(|id| !id.is_empty());
        if let (Some(old), Some(new)) = (&self.id, cluster_id)
            && old != new
        {
            log::warn!("the cluster's id changed from {old:?} to {new:?}, so its topics are learned afresh");
            self.on_replaced();
        }
        self.id = cluster_id.cloned().or_else(|| self.id.take());
        self.controller = response.controller_id.known();
        let previous_nodes = std::mem::take(&mut self.nodes);
        self.set_nodes(nodes);

        let changes = Changes { has_new_brokers: self.nodes != previous_nodes, ..Changes::default() };
        let mut answer = Answer { version, source, cluster_size: self.nodes.len(), changes };
        for entry in &response.topics {
            if let Some(name) = entry.name.as_deref().filter(|name| is_wanted(name))
                && let Some(topic) = self.topic_for(name, entry.topic_id, &mut answer)
            {
                topic.merge(entry, &mut answer);
            }
        }
        Some(answer.changes)
    }

    /// The cached topic, emptied if `id` shows that it was created again. `None` if `id` is not believed.
    fn topic_for(&mut self, name: &str, id: Uuid, answer: &mut Answer) -> Option<&mut TopicMetadata> {
        let topic = self.topics.entry(name.to_owned()).or_default();
        let is_believed = match id.known() {
            Some(id) if id == topic.former_id => answer.overrules(&mut topic.dissent, Dissent::prevails),
            // No confirmation is needed for a topic that was last seen to be missing.
            Some(id) if id != topic.id && topic.id.known().is_some() && !topic.error.is_error() => {
                answer.overrules(&mut topic.dissent, Dissent::is_confirmed)
            }
            _ => true,
        };
        if !is_believed {
            answer.changes.doubts_topic_id = true;
            return None;
        }
        topic.dissent = Dissent::default();
        if id.known().is_some() && id != topic.id {
            if topic.id.known().is_some() {
                log::info!("topic {name:?} was created again: its id changed from {} to {id}", topic.id);
                self.names.remove(&topic.id);
                *topic = TopicMetadata { former_id: topic.id, ..TopicMetadata::default() };
            }
            topic.id = id;
            self.names.insert(id, name.to_owned());
        }
        name.clone_into(&mut topic.name);
        Some(topic)
    }

    pub(super) fn keep_only_topics_in(&mut self, response: &MetadataResponse) {
        let listed = set_of(response.topics.iter().filter_map(|topic| topic.name.as_deref()));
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
        cached.leader = Some(node.id());
        cached.leader_epoch = Some(hint.leader_epoch);
        cached.error = ErrorCode::NONE;
        cached.dissent = Dissent::default();
        match self.nodes.binary_search_by_key(&node.id(), Node::id) {
            Ok(index) => self.nodes[index] = node,
            Err(index) => self.nodes.insert(index, node),
        }
        true
    }
}

impl TopicMetadata {
    fn merge(&mut self, topic: &MetadataResponseTopic, answer: &mut Answer) {
        self.error = topic.error_code;
        answer.changes.is_stale |= self.error.needs_metadata_refresh();
        if self.error.is_error() {
            return;
        }
        self.is_internal = topic.is_internal;

        // The count follows the entries and not their numbers, so a wild number allocates nothing.
        let count = topic.partitions.len();
        let is_short = count < self.partitions.len();
        self.short_answers = if is_short { self.short_answers.saturating_add(1) } else { 0 };
        // A cluster with no topic ids can really create a topic again with fewer partitions.
        if is_short && (self.id.known().is_some() || self.short_answers <= MAX_STALE_ANSWERS) {
            answer.changes.is_stale = true;
            answer.changes.is_contested = true;
        } else {
            self.partitions.truncate(count);
            let added = self.partitions.len() as i32..count as i32;
            self.partitions
                .extend(added.map(|index| PartitionMetadata { index, ..PartitionMetadata::default() }));
        }

        for entry in &topic.partitions {
            match usize::try_from(entry.partition_index).ok().and_then(|index| self.partitions.get_mut(index))
            {
                Some(partition) => partition.merge(entry, answer),
                None => answer.changes.is_stale = true,
            }
        }
    }
}

impl PartitionMetadata {
    fn merge(&mut self, entry: &MetadataResponsePartition, answer: &mut Answer) {
        let has_epochs = answer.version >= FIRST_VERSION_WITH_RELIABLE_EPOCHS;
        let epoch = Some(entry.leader_epoch).filter(|&epoch| has_epochs && epoch >= 0);
        if epoch.is_some()
            && epoch < self.leader_epoch
            && !answer.overrules(&mut self.dissent, Dissent::prevails)
        {
            return;
        }
        let leader = entry.leader_id.known();
        answer.changes.has_newer_leader |=
            if has_epochs { epoch > self.leader_epoch } else { leader != self.leader };
        answer.changes.is_stale |= entry.error_code.needs_metadata_refresh();
        *self = Self {
            index: self.index,
            error: entry.error_code,
            leader,
            leader_epoch: epoch.or(self.leader_epoch).filter(|_| has_epochs),
            replicas: entry.replica_nodes.clone(),
            in_sync_replicas: entry.isr_nodes.clone(),
            offline_replicas: entry.offline_replicas.clone(),
            dissent: Dissent::default(),
        };
    }
}
