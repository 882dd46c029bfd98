//! Checks that a classic group still reads everything, after a static member has taken its old place back.
//!
//! The coordinator gives such a member its old assignment with no rebalance, even if it now subscribes to more topics
//! or a topic has grown. Only DescribeGroups shows whether some partition has no owner.

use std::collections::{BTreeMap, BTreeSet};

use crate::client::{Cluster, Network, RequestFuture, take_finished};
use crate::common::{Retry, TopicPartition, set_of};
use crate::consumer::assignors::from_wire;
use crate::group::GroupCoordinator;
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
        coordinator: &mut GroupCoordinator,
        network: &mut Network,
    ) -> bool {
        // The check is repeated as topics grow, since an old broker does not tell a leader that returns that it leads.
        let version = network.metadata().version();
        if self.counted_at.replace(version) != Some(version) {
            let counts = partition_counts(topics.into_iter().flatten(), network.metadata().cluster());
            self.is_checked &= counts == self.counts;
            self.counts = counts;
        }
        if let Some(result) = take_finished(&mut self.in_flight) {
            let code =
                |response: &DescribeGroupsResponse| response.groups.first().map(|group| group.error_code);
            match coordinator.review(result, |response| (code(response).unwrap_or_default(), None), network) {
                Ok(response) => {
                    self.is_checked = true;
                    return !response.groups.first().is_some_and(|group| self.is_covered_by(group));
                }
                Err(error) if error.is_worth_resending() => self.retry = network.backed_off(self.retry),
                // A rebalance that was not needed costs less than a partition that nobody reads.
                Err(_) => return true,
            }
        }
        if !self.is_checked
            && self.in_flight.is_none()
            && network.may_try(self.retry)
            && let Some(to) = coordinator.find(network)
        {
            let request = DescribeGroupsRequest::default().groups(vec![coordinator.group_id().to_owned()]);
            self.in_flight = Some(network.send(to, request));
        }
        false
    }

    /// A group that is rebalancing lists no assignments, and the member has to join that rebalance in any case.
    fn is_covered_by(&self, group: &DescribedClassicGroup) -> bool {
        let members = group.members.iter();
        let assignments =
            members.flat_map(|member| ConsumerProtocolAssignment::from_bytes(&member.member_assignment));
        let owned = set_of(assignments.flat_map(|assignment| from_wire(assignment.assigned_partitions)));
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
