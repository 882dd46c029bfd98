//! The requests that go to a share group's coordinator: its heartbeat, its description and its offsets.

use std::collections::{BTreeMap, BTreeSet};

use super::ShareGroup;
use super::deliveries::Deliveries;
use crate::admin::AclOperation;
use crate::common::{Uuid, set_of};
use crate::protocol::ErrorCode;
use crate::protocol::messages::*;
use crate::server::Call;
use crate::testkit::cluster::groups::commits::identify;
use crate::testkit::cluster::groups::coordinator::{admit, admit_to};
use crate::testkit::cluster::groups::roster::Client;
use crate::testkit::cluster::groups::{Group, GroupCoordinator, OVERHEAD, require};
use crate::testkit::cluster::request::{Context, code_of, once_each};
use crate::testkit::cluster::store::Topics;

impl GroupCoordinator {
    pub(in crate::testkit::cluster) fn share_group_heartbeat(
        &mut self,
        call: &Call<ShareGroupHeartbeatRequest>,
        context: Context,
        topics: &Topics,
    ) -> ShareGroupHeartbeatResponse {
        let request = &call.request;
        let has_ids = require(
            !request.group_id.is_empty() && !request.member_id.is_empty(),
            ErrorCode::INVALID_REQUEST,
        );
        let answered = has_ids.and(admit(&request.group_id, context, topics)).and_then(|()| {
            self.change_group(&request.group_id, topics, |group, around| {
                require(!group.is_for_consumers(), ErrorCode::GROUP_ID_NOT_FOUND)?;
                group.share.heartbeat(request, Client::of(call), around)
            })
        });
        let response =
            answered.unwrap_or_else(|code| ShareGroupHeartbeatResponse::default().error_code(code));
        response.throttle_time_ms(context.throttle_ms())
    }

    pub(in crate::testkit::cluster) fn share_group_describe(
        &mut self,
        request: &ShareGroupDescribeRequest,
        context: Context,
        topics: &Topics,
    ) -> ShareGroupDescribeResponse {
        let groups = set_of(&request.group_ids).into_iter().map(|id| {
            let found = self.find_group(AclOperation::Describe, id, context, topics).and_then(as_share_group);
            let described = found.map(|group| group.describe(topics));
            described.unwrap_or_else(|code| DescribedShareGroup::default().error_code(code)).group_id(id)
        });
        ShareGroupDescribeResponse::default()
            .throttle_time_ms(context.throttle_ms())
            .groups(Vec::from_iter(groups))
    }

    pub(in crate::testkit::cluster) fn describe_share_offsets(
        &mut self,
        request: &DescribeShareGroupOffsetsRequest,
        context: Context,
        topics: &Topics,
    ) -> DescribeShareGroupOffsetsResponse {
        let unknown = ShareGroup::default();
        let groups = once_each(request.groups.iter(), |wanted| &wanted.group_id).map(|(wanted, _)| {
            let result = ShareOffsetsGroupResponse::default().group_id(&wanted.group_id);
            let group = self.groups().get(&wanted.group_id).map_or(&unknown, |group| &group.share);
            match admit_to(AclOperation::Describe, &wanted.group_id, context, topics) {
                Ok(()) => result.topics(offsets_of(group, wanted.topics.as_deref(), topics)),
                Err(code) => result.error_code(code),
            }
        });
        DescribeShareGroupOffsetsResponse::default()
            .throttle_time_ms(context.throttle_ms())
            .groups(Vec::from_iter(groups))
    }

    pub(in crate::testkit::cluster) fn alter_share_offsets(
        &mut self,
        request: &AlterShareGroupOffsetsRequest,
        context: Context,
        topics: &Topics,
    ) -> AlterShareGroupOffsetsResponse {
        let altered = admit(&request.group_id, context, topics).and_then(|()| {
            self.change_group(&request.group_id, topics, |group, around| {
                require(!group.is_for_consumers(), ErrorCode::GROUP_ID_NOT_FOUND)?;
                require(!group.has_members(), ErrorCode::NON_EMPTY_GROUP)?;
                around.check_room(
                    OVERHEAD * request.topics.iter().map(|topic| topic.partitions.len()).sum::<usize>(),
                )?;
                group.share.create();
                Ok(Vec::from_iter(
                    request.topics.iter().map(|topic| set_starts(&mut group.share, topic, topics)),
                ))
            })
        });
        let response = AlterShareGroupOffsetsResponse::default().throttle_time_ms(context.throttle_ms());
        response.error_code(code_of(&altered)).responses(altered.unwrap_or_default())
    }

    pub(in crate::testkit::cluster) fn delete_share_offsets(
        &mut self,
        request: &DeleteShareGroupOffsetsRequest,
        context: Context,
        topics: &Topics,
    ) -> DeleteShareGroupOffsetsResponse {
        let response = DeleteShareGroupOffsetsResponse::default().throttle_time_ms(context.throttle_ms());
        let found = self
            .find_group(AclOperation::Delete, &request.group_id, context, topics)
            .and_then(as_share_group);
        if let Err(code) = found.and_then(|group| require(!group.has_members(), ErrorCode::NON_EMPTY_GROUP)) {
            return response.error_code(code);
        }
        response.responses(self.change_group(&request.group_id, topics, |group, _| {
            Vec::from_iter(request.topics.iter().map(|topic| {
                let id = id_of(&topic.topic_name, topics);
                let deleted =
                    group.share.partitions.extract_if((id, 0)..=(id, i32::MAX), |_, _| true).count();
                let code = code_of(&require(deleted > 0, ErrorCode::UNKNOWN_TOPIC_OR_PARTITION));
                DeleteShareOffsetsTopicResponse::default()
                    .topic_name(&topic.topic_name)
                    .topic_id(id)
                    .error_code(code)
            }))
        }))
    }
}

fn as_share_group(group: &Group) -> Result<&ShareGroup, ErrorCode> {
    require(group.share.exists(), ErrorCode::GROUP_ID_NOT_FOUND).map(|()| &group.share)
}

fn id_of(name: &str, topics: &Topics) -> Uuid {
    topics.by_name.get(name).map_or(Uuid::ZERO, |topic| topic.id)
}

fn offsets_of(
    group: &ShareGroup,
    wanted: Option<&[ShareOffsetsTopic]>,
    topics: &Topics,
) -> Vec<ShareOffsetsTopicResponse> {
    let mut by_name = BTreeMap::<String, BTreeSet<i32>>::new();
    for topic in wanted.into_iter().flatten() {
        by_name.entry(topic.topic_name.clone()).or_default().extend(&topic.partitions);
    }
    for &(id, index) in group.partitions.keys().filter(|_| wanted.is_none()) {
        if let Ok(name) = topics.name_of("", id) {
            by_name.entry(name).or_default().insert(index);
        }
    }
    Vec::from_iter(by_name.into_iter().map(|(name, indexes)| {
        let id = id_of(&name, topics);
        let results = Vec::from_iter(indexes.into_iter().map(|index| {
            let result = ShareOffsetsPartitionResponse::default().partition_index(index);
            match group.partitions.get(&(id, index)).zip(topics.partition(&name, index).ok()) {
                Some((deliveries, partition)) => {
                    result.start_offset(deliveries.start()).lag(deliveries.lag(partition.log.end))
                }
                None => result.start_offset(-1),
            }
        }));
        ShareOffsetsTopicResponse::default().topic_name(name).topic_id(id).partitions(results)
    }))
}

fn set_starts(
    group: &mut ShareGroup,
    wanted: &AlterShareOffsetsTopic,
    topics: &Topics,
) -> AlterShareOffsetsTopicResponse {
    let results = wanted.partitions.iter().map(|given| {
        let found = identify(topics, &wanted.topic_name, Uuid::ZERO, given.partition_index);
        let set =
            found.map(|id| group.partitions.insert(id, Deliveries::starting_at(given.start_offset.max(0))));
        PartitionOutcome::default().partition_index(given.partition_index).error_code(code_of(&set))
    });
    let response = AlterShareOffsetsTopicResponse::default().topic_name(&wanted.topic_name);
    response.topic_id(id_of(&wanted.topic_name, topics)).partitions(Vec::from_iter(results))
}
