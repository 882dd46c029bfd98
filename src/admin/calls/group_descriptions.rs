//! Describing groups. Each type has a request of its own, which finds no group of another type.

use std::collections::BTreeSet;
use std::sync::Arc;

use super::{coordinator_of, named, names, partition_set, wire_enum};
use crate::admin::engine::{Batch, Task};
use crate::admin::{Admin, AdminError, Call, Results};
use crate::client::Sendable;
use crate::common::{TopicPartition, map_of};
use crate::protocol::ErrorCode;
use crate::protocol::messages::{
    ConsumerGroupDescribeRequest, ConsumerProtocolAssignment, DescribeGroupsRequest, DescribedAssignment,
    DescribedClassicGroup, DescribedClassicMember, DescribedConsumerGroup, DescribedShareGroup,
    DescribedStreamsGroup, ShareGroupDescribeRequest, StreamsGroupDescribeRequest, StreamsTasks,
};

/// In one response. Tasks times topics could be far more than its size.
const MAX_STREAMS_PARTITIONS: usize = 1_000_000;

wire_enum! {
    /// The protocol by which a group's members share their work.
    GroupType: String {
        /// One of the members assigns. A group that has only offsets is one too.
        Classic = "classic",
        /// The coordinator assigns (KIP-848).
        Consumer = "consumer",
        /// The members take records from a queue (KIP-932).
        Share = "share",
        /// The members are a Kafka Streams application (KIP-1071).
        Streams = "streams",
    }
}

wire_enum! {
    /// What a group is doing.
    GroupState: String {
        /// It has no members.
        Empty = "Empty",
        /// Every member has what it should.
        Stable = "Stable",
        /// A classic group waits for its members to join.
        PreparingRebalance = "PreparingRebalance",
        /// A classic group waits for its leader's assignment.
        CompletingRebalance = "CompletingRebalance",
        /// The coordinator has yet to assign.
        Assigning = "Assigning",
        /// Members are on their way to their assignments.
        Reconciling = "Reconciling",
        /// A Streams application lacks topics.
        NotReady = "NotReady",
        /// It is being deleted.
        Dead = "Dead",
    }
}

/// A group of any type.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct GroupDescription {
    /// Its protocol.
    pub group_type: GroupType,
    /// What it is doing.
    pub state: GroupState,
    /// The name of its assignor. It may be empty.
    pub assignor: String,
    /// Its epoch, unless it is classic.
    pub epoch: Option<i32>,
    /// Its members.
    pub members: Vec<MemberDescription>,
}

/// One member of a group.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct MemberDescription {
    /// Its id in the group.
    pub member_id: String,
    /// Its `group.instance.id`, if it is static.
    pub instance_id: Option<String>,
    /// Its `client.id`.
    pub client_id: String,
    /// Where it connects from.
    pub client_host: String,
    /// The partitions that it reads now. A member that is no consumer, such as Connect's, has none. Where a
    /// Streams task merges topics of different widths, some of these do not exist.
    pub assignment: BTreeSet<TopicPartition>,
}

type Descriptions = Task<Results<String, GroupDescription>>;

/// A group's id, its error, and its description.
type Described = (String, ErrorCode, Option<String>, GroupDescription);

impl Admin {
    /// Describes groups of any type. One that does not exist fails with `GROUP_ID_NOT_FOUND`.
    pub fn describe_groups(
        &mut self,
        groups: impl IntoIterator<Item = impl AsRef<str>>,
    ) -> Call<'_, Results<String, GroupDescription>> {
        self.call(describe_any(groups.into_iter().map(|group| group.as_ref().to_owned()).collect()))
    }
}

pub(super) fn describe_any(groups: Vec<String>) -> Descriptions {
    let mut task =
        describe(groups, |ids| DescribeGroupsRequest::default().groups(ids), |it| each(it.groups, classic));
    for next in [describe_consumer, describe_share, describe_streams] {
        task = task.then(move |mut known| {
            let missing = known.failures().filter(|(_, error)| is_of_another_type(error));
            next(missing.map(|(id, _)| id.clone()).collect()).map(|more| {
                known.0.extend(
                    more.into_iter().filter(|(_, found)| !found.as_ref().is_err_and(is_of_another_type)),
                );
                known
            })
        });
    }
    task
}

pub(super) fn is_of_another_type(error: &AdminError) -> bool {
    error.code() == Some(ErrorCode::GROUP_ID_NOT_FOUND) || error.is_unsupported()
}

fn describe_consumer(groups: Vec<String>) -> Descriptions {
    describe(
        groups,
        |ids| ConsumerGroupDescribeRequest::default().group_ids(ids),
        |it| each(it.groups, consumer),
    )
}

pub(super) fn describe_share(groups: Vec<String>) -> Descriptions {
    describe(groups, |ids| ShareGroupDescribeRequest::default().group_ids(ids), |it| each(it.groups, share))
}

fn describe_streams(groups: Vec<String>) -> Descriptions {
    describe(
        groups,
        |ids| StreamsGroupDescribeRequest::default().group_ids(ids),
        |response| {
            let mut budget = MAX_STREAMS_PARTITIONS;
            each(response.groups, |group| streams(group, &mut budget))
        },
    )
}

fn describe<R: Sendable + 'static>(
    groups: Vec<String>,
    ask: fn(Vec<String>) -> R,
    read: fn(R::Response) -> Vec<Described>,
) -> Descriptions {
    Batch::reading(named(groups), |id| coordinator_of(id)).run(
        move |items, _| ask(names(items)),
        move |response, answers| {
            for (id, code, message, group) in read(response) {
                // Older brokers say so of a group that does not exist.
                let is_missing = !code.is_error() && group.state == GroupState::Dead;
                answers.give(
                    &id,
                    if is_missing { ErrorCode::GROUP_ID_NOT_FOUND } else { code },
                    message.as_deref(),
                    group,
                );
            }
            Ok(())
        },
    )
}

fn each<G>(groups: Vec<G>, convert: impl FnMut(G) -> Described) -> Vec<Described> {
    groups.into_iter().map(convert).collect()
}

/// The messages of all types name these fields alike.
macro_rules! described {
    ($group:ident, $group_type:ident, $assignor:expr, $epoch:expr, |$member:ident| $instance_id:expr, $assignment:expr) => {{
        let members = $group.members.into_iter().map(|$member| MemberDescription {
            assignment: $assignment,
            instance_id: $instance_id,
            member_id: $member.member_id,
            client_id: $member.client_id,
            client_host: $member.client_host,
        });
        let description = GroupDescription {
            group_type: GroupType::$group_type,
            members: members.collect(),
            state: $group.group_state.into(),
            assignor: $assignor,
            epoch: $epoch,
        };
        ($group.group_id, $group.error_code, $group.error_message, description)
    }};
}

fn classic(group: DescribedClassicGroup) -> Described {
    let partitions = |member: &DescribedClassicMember| {
        let assignment = ConsumerProtocolAssignment::from_bytes(&member.member_assignment).ok();
        let topics =
            assignment.filter(|_| group.protocol_type == "consumer").map(|it| it.assigned_partitions);
        partition_set(topics.into_iter().flatten().map(|topic| (topic.topic, topic.partitions)))
    };
    described!(
        group,
        Classic,
        group.protocol_data,
        None,
        |member| member.group_instance_id,
        partitions(&member)
    )
}

fn consumer(group: DescribedConsumerGroup) -> Described {
    let epoch = Some(group.group_epoch);
    described!(
        group,
        Consumer,
        group.assignor_name,
        epoch,
        |member| member.instance_id,
        assigned(member.assignment)
    )
}

fn share(group: DescribedShareGroup) -> Described {
    described!(
        group,
        Share,
        group.assignor_name,
        Some(group.group_epoch),
        |member| None,
        assigned(member.assignment)
    )
}

/// A task reads the partition with its number in each source topic of its part.
fn streams(group: DescribedStreamsGroup, budget: &mut usize) -> Described {
    let parts = group.topology.and_then(|topology| topology.subtopologies).unwrap_or_default();
    let topics_of = map_of(parts.into_iter().map(|part| {
        let repartitioned = part.repartition_source_topics.into_iter().map(|topic| topic.name);
        (
            part.subtopology_id,
            Vec::from_iter(part.source_topics.into_iter().chain(repartitioned).map(Arc::<str>::from)),
        )
    }));
    let mut partitions = |tasks: Vec<StreamsTasks>| {
        let all =
            tasks.iter().filter_map(|task| Some((topics_of.get(&task.subtopology_id)?, &task.partitions)));
        let all = all.flat_map(|(topics, indexes)| {
            indexes
                .iter()
                .flat_map(move |&index| topics.iter().map(move |topic| TopicPartition::sharing(topic, index)))
        });
        all.take(*budget).inspect(|_| *budget -= 1).collect()
    };
    let assignor = group.assignor_name.unwrap_or_default();
    let epoch = Some(group.group_epoch);
    described!(
        group,
        Streams,
        assignor,
        epoch,
        |member| member.instance_id,
        partitions(member.assignment.active_tasks)
    )
}

fn assigned(assignment: DescribedAssignment) -> BTreeSet<TopicPartition> {
    partition_set(assignment.topic_partitions.into_iter().map(|topic| (topic.topic_name, topic.partitions)))
}
