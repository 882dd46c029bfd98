use std::collections::BTreeMap;

use super::dissent::Dissent;
use crate::client::Node;
use crate::common::{NodeId, Uuid};
use crate::protocol::ErrorCode;

/// The brokers, and where the partitions of the topics in use live.
#[derive(Clone, Debug, Default)]
pub struct Cluster {
    pub(super) id: Option<String>,
    replacements: u64,
    pub(super) controller: Option<NodeId>,
    /// In order of id.
    pub(super) nodes: Vec<Node>,
    pub(super) topics: BTreeMap<String, TopicMetadata>,
    pub(super) names: BTreeMap<Uuid, String>,
}

impl Cluster {
    /// The cluster's id, once a broker has given it.
    pub fn id(&self) -> Option<&str> {
        self.id.as_deref()
    }

    /// The brokers in order of id, or the bootstrap servers until one of them has answered.
    pub fn nodes(&self) -> &[Node] {
        &self.nodes
    }

    /// The broker with this id.
    pub fn node(&self, id: NodeId) -> Option<&Node> {
        self.nodes.binary_search_by_key(&id, Node::id).ok().map(|index| &self.nodes[index])
    }

    /// The broker that takes requests for the controller.
    pub fn controller(&self) -> Option<&Node> {
        self.node(self.controller?)
    }

    /// Every known topic, in order of name.
    pub fn topics(&self) -> impl Iterator<Item = &TopicMetadata> {
        self.topics.values()
    }

    /// The topic with this name.
    pub fn topic(&self, name: &str) -> Option<&TopicMetadata> {
        self.topics.get(name)
    }

    /// The topic with this id.
    pub fn topic_by_id(&self, id: Uuid) -> Option<&TopicMetadata> {
        self.topic(self.names.get(&id)?)
    }

    /// The broker that leads a partition, if it has a leader whose address we know.
    pub fn leader(&self, topic: &str, partition: i32) -> Option<&Node> {
        self.node(self.topic(topic)?.partition(partition)?.leader?)
    }

    /// How often the cluster's id has changed.
    pub(crate) fn replacements(&self) -> u64 {
        self.replacements
    }

    /// Forgets all that was known, since another cluster has taken this one's place.
    pub(super) fn on_replaced(&mut self) {
        *self = Self { replacements: self.replacements + 1, ..Self::default() };
    }

    pub(super) fn set_nodes(&mut self, mut nodes: Vec<Node>) {
        nodes.sort_by_key(Node::id);
        nodes.dedup_by_key(|node| node.id());
        self.nodes = nodes;
    }

    pub(super) fn remove_topic(&mut self, name: &str) {
        if let Some(topic) = self.topics.remove(name) {
            self.names.remove(&topic.id);
        }
    }
}

/// One topic.
#[derive(Clone, Debug, Default)]
pub struct TopicMetadata {
    pub(super) name: String,
    pub(super) id: Uuid,
    pub(super) is_internal: bool,
    pub(super) error: ErrorCode,
    pub(super) partitions: Vec<PartitionMetadata>,
    /// Answers in a row that listed fewer partitions than we know.
    pub(super) short_answers: u8,
    /// The id that it had before it was created again.
    pub(super) former_id: Uuid,
    /// The answers that have given it another id than it has here.
    pub(super) dissent: Dissent,
}

impl TopicMetadata {
    /// Its name.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// Its id, or [`Uuid::ZERO`] if the cluster gives none. A topic that is created again gets a new one.
    pub fn id(&self) -> Uuid {
        self.id
    }

    /// Whether Kafka keeps it for itself, like `__consumer_offsets`.
    pub fn is_internal(&self) -> bool {
        self.is_internal
    }

    /// Why the last answer had no partitions for it, such as `UNKNOWN_TOPIC_OR_PARTITION`.
    pub fn error(&self) -> Option<ErrorCode> {
        self.error.into_result().err()
    }

    /// Its partitions, each at its own index. There are none while it has an [`error`](Self::error).
    pub fn partitions(&self) -> &[PartitionMetadata] {
        if self.error.is_error() { &[] } else { &self.partitions }
    }

    /// One of its partitions.
    pub fn partition(&self, index: i32) -> Option<&PartitionMetadata> {
        self.partitions().get(usize::try_from(index).ok()?)
    }
}

/// One partition.
#[doc(alias = "PartitionInfo")]
#[derive(Clone, Debug, Default)]
pub struct PartitionMetadata {
    pub(super) index: i32,
    pub(super) error: ErrorCode,
    pub(super) leader: Option<NodeId>,
    pub(super) leader_epoch: Option<i32>,
    pub(super) replicas: Vec<NodeId>,
    pub(super) in_sync_replicas: Vec<NodeId>,
    pub(super) offline_replicas: Vec<NodeId>,
    /// The answers whose epoch was below ours.
    pub(super) dissent: Dissent,
}

impl PartitionMetadata {
    /// Its number within its topic.
    pub fn index(&self) -> i32 {
        self.index
    }

    /// What the broker found wrong with it, such as `LEADER_NOT_AVAILABLE`.
    pub fn error(&self) -> Option<ErrorCode> {
        self.error.into_result().err()
    }

    /// Its leader, if it has one.
    pub fn leader(&self) -> Option<NodeId> {
        self.leader
    }

    /// The highest leader epoch seen. It outlasts a spell with no leader.
    pub fn leader_epoch(&self) -> Option<i32> {
        self.leader_epoch
    }

    /// The brokers that should hold it.
    pub fn replicas(&self) -> &[NodeId] {
        &self.replicas
    }

    /// The replicas that have caught up.
    pub fn in_sync_replicas(&self) -> &[NodeId] {
        &self.in_sync_replicas
    }

    /// The replicas that are down.
    pub fn offline_replicas(&self) -> &[NodeId] {
        &self.offline_replicas
    }
}
