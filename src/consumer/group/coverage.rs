//! Checks that a classic group still reads everything, after a static member has taken its old place back.
//!
//! The coordinator gives such a member its old assignment with no rebalance, even if it now subscribes to more topics
//! or a topic has grown. Only DescribeGroups shows whether some partition has no owner.

use std::collections::{BTreeMap, BTreeSet};

use super::link::Link;
use crate::client::{Cluster, RequestFuture};
use crate::consumer::TopicPartition;
use crate::consumer::assignors::from_wire;
use crate::consumer::context::{Context, Retry};
use crate::protocol::messages::{
    ConsumerProtocolAssignment, DescribeGroupsRequest, DescribeGroupsResponse, DescribedClassicGroup,
};

#[derive(Default)]
pub(super) struct Coverage {
    /// The metadata's version when the topics were last counted.
    counted_at: Option<u64>,
    counts: BTreeMap<String, i32>,
    /// The group is known to have an owner for each partition in `counts`.
    is_checked: bool,
    in_flight: Option<RequestFuture<DescribeGroupsResponse>>,
    retry: Retry,
}

impl Coverage {
    /// Says whether the group must rebalance, since a partition of these topics may have no owner.
    pub(super) fn has_gap(
        &mut self,
        topics: [&BTreeSet<String>; 2],
        link: &mut Link,
        cx: &mut Context,
    ) -> bool {
        // The check is repeated as topics grow, since an old broker does not tell a leader that returns that it leads.
        let version = cx.client.metadata().version();
        if self.counted_at.replace(version) != Some(version) {
            let counts = partition_counts(topics.into_iter().flatten(), cx.client.metadata().cluster());
            self.is_checked &= counts == self.counts;
            self.counts = counts;
        }
        if let Some(ending) =
            self.in_flight.take_if(|future| future.is_done()).and_then(|mut future| future.take())
        {
            let code = |response: &DescribeGroupsResponse| {
                response.groups.first().map(|group| group.error_code).unwrap_or_default()
            };
            match link.review(ending, code, cx) {
                Ok(response) => {
                    self.is_checked = true;
                    return !response.groups.first().is_some_and(|group| self.is_covered_by(group));
                }
                Err((error, _)) if error.is_retriable() => self.retry = cx.backed_off(self.retry),
                // A rebalance that was not needed costs less than a partition that nobody reads.
                Err(_) => return true,
            }
        }
        if !self.is_checked
            && self.in_flight.is_none()
            && cx.may_try(self.retry)
            && let Some(coordinator) = link.find(cx)
        {
            let request = DescribeGroupsRequest::default().groups(vec![link.group_id.clone()]);
            self.in_flight = Some(cx.send(coordinator, request));
        }
        false
    }

    /// A group that is rebalancing lists no assignments, and the member has to join that rebalance in any case.
    fn is_covered_by(&self, group: &DescribedClassicGroup) -> bool {
        let members = group.members.iter();
        let assignments =
            members.flat_map(|member| ConsumerProtocolAssignment::from_bytes(&member.member_assignment));
        let owned =
            BTreeSet::from_iter(assignments.flat_map(|assignment| from_wire(assignment.assigned_partitions)));
        self.counts.iter().all(|(topic, &count)| {
            let all = TopicPartition::new(topic, 0)..TopicPartition::new(topic, count);
            owned.range(all).count() == count as usize
        })
    }
}

/// How many partitions each of these topics has, if it is known to have any.
pub(super) fn partition_counts<'a>(
    topics: impl Iterator<Item = &'a String>,
    cluster: &Cluster,
) -> BTreeMap<String, i32> {
    let count = |name: &String| Some((name.clone(), cluster.topic(name)?.partitions().len() as i32));
    topics.filter_map(count).filter(|&(_, count)| count > 0).collect()
}
