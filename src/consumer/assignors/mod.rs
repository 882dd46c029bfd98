//! How the leader of a classic group shares out its partitions.

mod balance;
mod simple;
mod sticky;

use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;

use bytes::Bytes;

pub use self::simple::{Range, RoundRobin};
pub use self::sticky::{CooperativeSticky, Sticky};
use crate::client::Cluster;
use crate::common::{Sliced, Slicer, TopicPartition, by_topic};
use crate::protocol::messages::TopicNamePartitions;

/// Shares out a classic group's partitions. Every member offers its assignors, and one member runs the one that
/// they all have. That happens inside its `poll`, so one of your own should be quick. The built-in ones keep to the work budget.
#[doc(alias = "ConsumerPartitionAssignor")]
pub trait Assignor: Send + Sync {
    /// The name by which members agree on it.
    fn name(&self) -> &str;

    /// Whether members may keep their partitions while the group rebalances. The leader then holds back, for one
    /// round, each partition that the assignor takes from its owner.
    fn is_cooperative(&self) -> bool {
        false
    }

    /// What this member sends along for the leader's assignor.
    fn user_data(&self, last: &LastAssignment) -> Option<Bytes> {
        let _ = last;
        None
    }

    /// An assignment for each of `members`, in their order. `topics` has the partition count of each topic that
    /// exists and that some member wants. `cluster` has their replicas, and the racks of those.
    fn assign(
        &self,
        members: &[GroupMember],
        topics: &BTreeMap<String, i32>,
        cluster: &Cluster,
    ) -> Vec<MemberAssignment>;

    /// A built-in assignor's `assign`, in a form that the leader can spread over several polls.
    #[doc(hidden)]
    fn assign_in_slices<'a>(
        &self,
        members: &'a [GroupMember],
        topics: &'a BTreeMap<String, i32>,
    ) -> Option<Sliced<'a, Vec<MemberAssignment>>> {
        let _ = (members, topics);
        None
    }
}

impl<A: Assignor + ?Sized> Assignor for Box<A> {
    fn name(&self) -> &str {
        (**self).name()
    }

    fn is_cooperative(&self) -> bool {
        (**self).is_cooperative()
    }

    fn user_data(&self, last: &LastAssignment) -> Option<Bytes> {
        (**self).user_data(last)
    }

    fn assign(
        &self,
        members: &[GroupMember],
        topics: &BTreeMap<String, i32>,
        cluster: &Cluster,
    ) -> Vec<MemberAssignment> {
        (**self).assign(members, topics, cluster)
    }

    fn assign_in_slices<'a>(
        &self,
        members: &'a [GroupMember],
        topics: &'a BTreeMap<String, i32>,
    ) -> Option<Sliced<'a, Vec<MemberAssignment>>> {
        (**self).assign_in_slices(members, topics)
    }
}

impl fmt::Debug for dyn Assignor {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())
    }
}

/// One member, as it has described itself.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct GroupMember {
    /// The id that the coordinator gave it.
    pub member_id: String,
    /// Its own id, if it is static.
    pub instance_id: Option<String>,
    /// Its rack.
    pub rack: Option<String>,
    /// The topics that it wants, in order.
    pub topics: Vec<String>,
    /// The partitions that it still has. Only a cooperative member has any.
    pub owned: Vec<TopicPartition>,
    /// The generation in which it has them.
    pub generation: Option<i32>,
    /// What its assignor's [`user_data`](Assignor::user_data) gave.
    pub user_data: Option<Bytes>,
}

impl GroupMember {
    /// A member that has nothing yet, as a test of an assignor needs.
    pub fn new(member_id: impl Into<String>, topics: impl IntoIterator<Item = impl AsRef<str>>) -> Self {
        let mut topics = Vec::from_iter(topics.into_iter().map(|topic| topic.as_ref().to_owned()));
        topics.sort_unstable();
        Self { member_id: member_id.into(), topics, ..Self::default() }
    }

    /// Whether it subscribes to this topic.
    pub fn wants(&self, topic: &str) -> bool {
        self.topics.binary_search_by(|own| own.as_str().cmp(topic)).is_ok()
    }
}

/// What one member is given. A list of partitions converts to it.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct MemberAssignment {
    /// Its partitions.
    pub partitions: Vec<TopicPartition>,
    /// Anything for the member's assignor to see in [`LastAssignment`].
    pub user_data: Option<Bytes>,
}

impl From<Vec<TopicPartition>> for MemberAssignment {
    fn from(partitions: Vec<TopicPartition>) -> Self {
        Self { partitions, user_data: None }
    }
}

/// What this member was last given, though it may have given that up since.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct LastAssignment {
    /// The assignment, which is empty before the first.
    pub assignment: MemberAssignment,
    /// Its generation.
    pub generation: Option<i32>,
}

/// What a member says that it has, and in which generation.
pub(super) type Claim<'a> = (&'a [TopicPartition], Option<i32>);

/// Who rightly has each partition that any member claims: the one with the highest generation, or nobody on a tie.
#[derive(Default)]
pub(super) struct Owners<'a>(BTreeMap<&'a TopicPartition, (Option<i32>, Option<usize>)>);

impl<'a> Owners<'a> {
    /// Takes the claim of each member in turn.
    pub(super) async fn of(claims: Vec<Claim<'a>>, slicer: &mut Slicer) -> Self {
        let mut best = BTreeMap::new();
        for (member, (partitions, generation)) in claims.into_iter().enumerate() {
            for partition in partitions {
                let (highest, owner) = best.entry(partition).or_insert((generation, Some(member)));
                if generation > *highest {
                    *highest = generation;
                    *owner = Some(member);
                } else if generation == *highest && *owner != Some(member) {
                    *owner = None;
                }
                slicer.spend(1).await;
            }
        }
        Self(best)
    }

    /// The member's place.
    pub(super) fn owner(&self, partition: &TopicPartition) -> Option<usize> {
        self.0.get(partition)?.1
    }

    /// Whether nobody claims the partition, or this member owns it.
    pub(super) fn is_free_for(&self, partition: &TopicPartition, member: usize) -> bool {
        self.0.get(partition).is_none_or(|&(_, owner)| owner == Some(member))
    }
}

pub(super) fn to_wire<'a>(
    partitions: impl IntoIterator<Item = &'a TopicPartition>,
) -> Vec<TopicNamePartitions> {
    let mut sorted = Vec::from_iter(partitions);
    sorted.sort_unstable();
    let topics = by_topic(sorted.into_iter().map(|partition| (partition, partition.partition)));
    topics
        .into_iter()
        .map(|(name, partitions)| TopicNamePartitions::default().topic(name).partitions(partitions))
        .collect()
}

pub(super) fn from_wire(topics: Vec<TopicNamePartitions>) -> Vec<TopicPartition> {
    let expand = |topic: TopicNamePartitions| {
        let name = Arc::<str>::from(topic.topic);
        topic
            .partitions
            .into_iter()
            .filter(|&index| index >= 0)
            .map(move |index| TopicPartition::sharing(&name, index))
    };
    topics.into_iter().flat_map(expand).collect()
}
