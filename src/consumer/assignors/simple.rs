//! The assignors that have no memory.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::{Assignor, GroupMember, MemberAssignment};
use crate::client::Cluster;
use crate::common::{Sliced, Slicer, TopicPartition};

/// `range`: each topic is cut into consecutive runs, one for each member. So partition n of topics of the same
/// size goes to one member, which suits joins.
#[derive(Clone, Copy, Debug, Default)]
pub struct Range;

/// `roundrobin`: all partitions are dealt out in turn.
#[derive(Clone, Copy, Debug, Default)]
pub struct RoundRobin;

/// The members' places, in an order that a static member's restart does not change.
fn in_order(members: &[GroupMember]) -> Vec<usize> {
    let mut places = Vec::from_iter(0..members.len());
    places.sort_by_key(|&place| {
        (members[place].instance_id.is_none(), &members[place].instance_id, &members[place].member_id)
    });
    places
}

impl Assignor for Range {
    fn name(&self) -> &str {
        "range"
    }

    fn assign(
        &self,
        members: &[GroupMember],
        topics: &BTreeMap<String, i32>,
        _: &Cluster,
    ) -> Vec<MemberAssignment> {
        Sliced::new(by_range(members, topics)).finish()
    }

    fn assign_in_slices<'a>(
        &self,
        members: &'a [GroupMember],
        topics: &'a BTreeMap<String, i32>,
    ) -> Option<Sliced<'a, Vec<MemberAssignment>>> {
        Some(Sliced::new(by_range(members, topics)))
    }
}

impl Assignor for RoundRobin {
    fn name(&self) -> &str {
        "roundrobin"
    }

    fn assign(
        &self,
        members: &[GroupMember],
        topics: &BTreeMap<String, i32>,
        _: &Cluster,
    ) -> Vec<MemberAssignment> {
        Sliced::new(in_turn(members, topics)).finish()
    }

    fn assign_in_slices<'a>(
        &self,
        members: &'a [GroupMember],
        topics: &'a BTreeMap<String, i32>,
    ) -> Option<Sliced<'a, Vec<MemberAssignment>>> {
        Some(Sliced::new(in_turn(members, topics)))
    }
}

async fn by_range(members: &[GroupMember], topics: &BTreeMap<String, i32>) -> Vec<MemberAssignment> {
    let mut slicer = Slicer::default();
    let order = in_order(members);
    let mut assignments = vec![MemberAssignment::default(); members.len()];
    for (topic, &count) in topics {
        let takers = takers_of(topic, &order, members, &mut slicer).await;
        let name = Arc::<str>::from(topic.as_str());
        let mut indexes = 0..count;
        let count = count.max(0) as usize;
        for (rank, &turn) in takers.iter().enumerate() {
            let length = count / takers.len() + usize::from(rank < count % takers.len());
            let run = indexes.by_ref().take(length);
            assignments[order[turn]]
                .partitions
                .extend(run.map(|index| TopicPartition::sharing(&name, index)));
            slicer.spend(length).await;
        }
    }
    assignments
}

async fn in_turn(members: &[GroupMember], topics: &BTreeMap<String, i32>) -> Vec<MemberAssignment> {
    let mut slicer = Slicer::default();
    let order = in_order(members);
    let mut assignments = vec![MemberAssignment::default(); members.len()];
    let mut next_turn = 0;
    for (topic, &count) in topics {
        let takers = takers_of(topic, &order, members, &mut slicer).await;
        let name = Arc::<str>::from(topic.as_str());
        let first = takers.partition_point(|&turn| turn < next_turn);
        for (index, &turn) in (0..count).zip(takers.iter().cycle().skip(first)) {
            assignments[order[turn]].partitions.push(TopicPartition::sharing(&name, index));
            next_turn = turn + 1;
            slicer.spend(1).await;
        }
    }
    assignments
}

/// The turns in `order` of the members that want the topic.
async fn takers_of(topic: &str, order: &[usize], members: &[GroupMember], slicer: &mut Slicer) -> Vec<usize> {
    let mut takers = Vec::new();
    for (turn, &place) in order.iter().enumerate() {
        if members[place].wants(topic) {
            takers.push(turn);
        }
        slicer.spend(1).await;
    }
    takers
}
