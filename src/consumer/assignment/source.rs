//! Which topic a partition's name stands for, and which broker it is read from.

use std::time::Instant;

use crate::client::{Cluster, PartitionMetadata};
use crate::common::{NodeId, Uuid};

/// What it means for a partition if the metadata gives its topic another id.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(super) enum Binding {
    /// No leader has confirmed the id yet, so it may be out of date. The committed offset is looked up again.
    #[default]
    Doubtful,
    /// The topic was created again, and the partition starts anew in it.
    ByName,
    /// A KIP-848 group assigns by id, so the partition of the new topic may be another member's.
    ById,
    /// That has happened. The partition is neither read nor committed, and the group is about to take it back.
    Superseded,
}

#[derive(Clone, Copy, Default, PartialEq)]
pub(crate) struct Source {
    /// Zero until the metadata gives one.
    pub(crate) topic_id: Uuid,
    pub(super) binding: Binding,
    pub(crate) leader: Option<NodeId>,
    pub(crate) leader_epoch: Option<i32>,
    /// The last leader and its epoch. They outlast a spell with no leader.
    last_leader: Option<(NodeId, Option<i32>)>,
    /// The follower that the leader has said to fetch from (KIP-392), and until when.
    pub(crate) read_replica: Option<(NodeId, Instant)>,
}

#[derive(PartialEq)]
pub(super) enum LeaderChange {
    None,
    First,
    Another,
}

impl Source {
    pub(super) fn follow_leader(
        &mut self,
        known: Option<&PartitionMetadata>,
        cluster: &Cluster,
    ) -> LeaderChange {
        let known = known.filter(|_| self.binding != Binding::Superseded);
        self.leader =
            known.and_then(PartitionMetadata::leader).filter(|&leader| cluster.node(leader).is_some());
        self.leader_epoch = known.and_then(PartitionMetadata::leader_epoch);
        let is_up = |node: NodeId| {
            cluster.node(node).is_some()
                && known.is_some_and(|known| !known.offline_replicas().contains(&node))
        };
        self.read_replica.take_if(|&mut (node, _)| !is_up(node));

        let Some(leader) = self.leader.map(|leader| (leader, self.leader_epoch)) else {
            return LeaderChange::None;
        };
        let previous = self.last_leader.replace(leader);
        if previous == Some(leader) {
            return LeaderChange::None;
        }
        self.read_replica = None;
        if previous.is_none() { LeaderChange::First } else { LeaderChange::Another }
    }
}
