//! The part of a classic group's leader: it runs the assignor for everyone.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use super::coverage::partition_counts;
use crate::client::{Cluster, Metadata};
use crate::common::{Sliced, Slicer, is_legal_topic_name};
use crate::consumer::assignors::{Owners, from_wire, to_wire};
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

/// Each member's assignment, as SyncGroup carries it.
pub(super) type Assignments = Result<Vec<SyncGroupAssignment>, OperationError>;

/// Reads the members' subscriptions, of which a follower has none.
pub(super) async fn read_members(joined: Vec<JoinGroupMember>) -> (Vec<GroupMember>, Leadership) {
    let mut slicer = Slicer::default();
    let mut members = Vec::new();
    let mut topics = BTreeSet::new();
    for member in joined {
        let member = read_member(member);
        slicer.spend(1 + member.topics.len() + member.owned.len()).await;
        for topic in &member.topics {
            if !topics.contains(topic) && is_legal_topic_name(topic) {
                topics.insert(topic.clone());
            }
            slicer.spend(1).await;
        }
        members.push(member);
    }
    (members, Leadership { topics: TopicNames::new(topics), assigned: None })
}

fn read_member(member: JoinGroupMember) -> GroupMember {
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
}

impl Leadership {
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
        assignor: Option<Arc<dyn Assignor>>,
        members: Vec<GroupMember>,
        metadata: &Metadata,
    ) -> Sliced<'static, Assignments> {
        let counts = self.counts(metadata.cluster());
        self.assigned = Some((counts.clone(), metadata.version()));
        let Some(assignor) = assignor else { return Sliced::new(async { Ok(Vec::new()) }) };
        // The user's own assignor runs now, in one piece, while it can borrow the cluster.
        let is_built_in = assignor.assign_in_slices(&[], &counts).is_some();
        let users =
            if is_built_in { Vec::new() } else { assignor.assign(&members, &counts, metadata.cluster()) };
        Sliced::new(async move {
            let assignments = match assignor.assign_in_slices(&members, &counts) {
                Some(job) => job.join().await,
                None => users,
            };
            encode(members, assignments, assignor.is_cooperative()).await
        })
    }
}

async fn encode(
    members: Vec<GroupMember>,
    mut assignments: Vec<MemberAssignment>,
    is_cooperative: bool,
) -> Assignments {
    let mut slicer = Slicer::default();
    assignments.resize_with(members.len(), Default::default);
    if is_cooperative {
        // A partition that moves goes to nobody in this round. Its owner gives it up, and joins again.
        let claims = Vec::from_iter(members.iter().map(|member| (&member.owned[..], member.generation)));
        let owners = Owners::of(claims, &mut slicer).await;
        for (place, assignment) in assignments.iter_mut().enumerate() {
            assignment.partitions.retain(|partition| owners.is_free_for(partition, place));
            slicer.spend(assignment.partitions.len()).await;
        }
    }
    let mut encoded = Vec::new();
    for (member, assignment) in members.into_iter().zip(assignments) {
        // Freeing the names of a member's topics counts too.
        slicer.spend(assignment.partitions.len() + member.topics.len()).await;
        let wire = ConsumerProtocolAssignment::default()
            .assigned_partitions(to_wire(&assignment.partitions))
            .user_data(assignment.user_data);
        let bytes = wire.to_bytes().map_err(|error| {
            OperationError::protocol(format_args!("cannot encode an assignment: {error}"))
        })?;
        encoded.push(SyncGroupAssignment::default().member_id(member.member_id).assignment(bytes));
    }
    Ok(encoded)
}
