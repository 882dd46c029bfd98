//! The assignors that have no memory.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::{Assignor, GroupMember, MemberAssignment};
use crate::client::Cluster;
use crate::common::TopicPartition;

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
        let order = in_order(members);
        let mut assignments = vec![MemberAssignment::default(); members.len()];
        for (topic, &count) in topics {
            let takers = Vec::from_iter(order.iter().filter(|&&place| members[place].wants(topic)));
            let name = Arc::<str>::from(topic.as_str());
            let mut indexes = 0..count;
            let count = count.max(0) as usize;
            for (rank, &&place) in takers.iter().enumerate() {
                let run =
                    indexes.by_ref().take(count / takers.len() + usize::from(rank < count % takers.len()));
                assignments[place].partitions.extend(run.map(|index| TopicPartition::sharing(&name, index)));
            }
        }
        assignments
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
        let order = in_order(members);
        let mut assignments = vec![MemberAssignment::default(); members.len()];
        let mut turns = order.iter().cycle();
        for (topic, &count) in
            topics.iter().filter(|(topic, _)| members.iter().any(|member| member.wants(topic)))
        {
            let name = Arc::<str>::from(topic.as_str());
            let takers = turns.by_ref().filter(|&&place| members[place].wants(topic));
            for (index, &place) in (0..count).zip(takers) {
                assignments[place].partitions.push(TopicPartition::sharing(&name, index));
            }
        }
        assignments
    }
}
