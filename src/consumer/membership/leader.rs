//! The part of a classic group's leader: it runs the assignor for everyone.

use std::collections::{BTreeMap, BTreeSet};

use bytes::Bytes;

use super::coverage::partition_counts;
use crate::client::{Cluster, Metadata};
use crate::common::is_legal_topic_name;
use crate::consumer::assignors::{from_wire, owners, to_wire};
use crate::consumer::{Assignor, GroupMember, MemberAssignment};
use crate::group::{OperationError, TopicNames};
use crate::protocol::ErrorCode;
use crate::protocol::messages::{
    ConsumerProtocolAssignment, ConsumerProtocolSubscription, JoinGroupMember, SyncGroupAssignment,
};

#[derive(Default)]
pub(super) struct Leadership {
    /// What any member wants.
    topics: TopicNames,
    /// The partition counts that the last assignment was made for, and the last metadata that agreed with them.
    assigned: Option<(BTreeMap<String, i32>, u64)>,
}

pub(super) fn read_members(members: Vec<JoinGroupMember>) -> Vec<GroupMember> {
    let read = |member: JoinGroupMember| {
        // One member's nonsense must not stop the group, so it merely gets nothing.
        let subscription = ConsumerProtocolSubscription::from_bytes(&member.metadata)
            .inspect_err(|error| {
                log::warn!("cannot read the subscription of member {:?}: {error}", member.member_id)
            })
            .unwrap_or_default();
        GroupMember {
            instance_id: member.group_instance_id,
            rack: subscription.rack_id,
            owned: from_wire(subscription.owned_partitions),
            generation: Some(subscription.generation_id).filter(|&generation| generation >= 0),
            user_data: subscription.user_data,
            ..GroupMember::new(member.member_id, subscription.topics)
        }
    };
    members.into_iter().map(read).collect()
}

impl Leadership {
    pub(super) fn of(members: &[GroupMember]) -> Self {
        let names = BTreeSet::from_iter(members.iter().flat_map(|member| &member.topics));
        let legal = names.into_iter().filter(|name| is_legal_topic_name(name));
        Self { topics: TopicNames::new(legal.cloned().collect()), assigned: None }
    }

    pub(super) fn topics(&self) -> &TopicNames {
        &self.topics
    }

    /// Gives the metadata request that the assignment must wait for.
    pub(super) fn ask_for_metadata(&self, metadata: &mut Metadata) -> u64 {
        for topic in self.topics.iter() {
            metadata.add_topic(topic);
        }
        // Another member may have joined because it saw a topic grow. If the update agrees, one more rebalance follows.
        if !self.topics.is_empty() {
            metadata.request_update();
        }
        let knows_all = self.topics.iter().all(|topic| metadata.cluster().topic(topic).is_some());
        if knows_all { 0 } else { metadata.covering_request() }
    }

    fn counts(&self, cluster: &Cluster) -> BTreeMap<String, i32> {
        partition_counts(self.topics.iter(), cluster)
    }

    /// Whether a topic has gained partitions, appeared or gone since the last assignment.
    pub(super) fn is_out_of_date(&mut self, metadata: &Metadata) -> bool {
        let Some((counts, _)) = self.assigned.as_ref().filter(|(_, version)| *version != metadata.version())
        else {
            return false;
        };
        // An error that passes says nothing about a topic's size.
        let is_unclear = |name: &String| {
            let error = metadata.cluster().topic(name).and_then(|topic| topic.error());
            error.is_some_and(|code| code.is_retriable() && code != ErrorCode::UNKNOWN_TOPIC_OR_PARTITION)
        };
        let is_out_of_date =
            *counts != self.counts(metadata.cluster()) && !self.topics.iter().any(is_unclear);
        if let Some((_, version)) = &mut self.assigned {
            *version = metadata.version();
        }
        is_out_of_date
    }

    /// With no `assignor` the group keeps the assignment that it has.
    pub(super) fn assign(
        &mut self,
        assignor: Option<&dyn Assignor>,
        members: &[GroupMember],
        metadata: &Metadata,
    ) -> Result<Vec<SyncGroupAssignment>, OperationError> {
        let (counts, _) = self.assigned.insert((self.counts(metadata.cluster()), metadata.version()));
        let Some(assignor) = assignor else { return Ok(Vec::new()) };
        let mut assignments = assignor.assign(members, counts, metadata.cluster());
        assignments.resize_with(members.len(), Default::default);

        // A partition that moves goes to nobody in this round. Its owner gives it up, and joins again.
        let claims = members.iter().map(|member| (&member.owned[..], member.generation));
        let owners = if assignor.is_cooperative() { owners(claims) } else { BTreeMap::new() };
        let encode = |(place, (member, assignment)): (usize, (&GroupMember, MemberAssignment))| {
            let free = assignment
                .partitions
                .iter()
                .filter(|partition| owners.get(partition).is_none_or(|&owner| owner == Some(place)));
            let wire = ConsumerProtocolAssignment::default()
                .assigned_partitions(to_wire(free))
                .user_data(assignment.user_data);
            let bytes: Bytes = wire.to_bytes().map_err(|error| {
                OperationError::protocol(format_args!("cannot encode an assignment: {error}"))
            })?;
            Ok(SyncGroupAssignment::default().member_id(&*member.member_id).assignment(bytes))
        };
        members.iter().zip(assignments).enumerate().map(encode).collect()
    }
}
