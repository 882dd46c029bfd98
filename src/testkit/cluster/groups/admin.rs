//! What an operator does to groups: listing, describing and deleting them, and deleting their offsets.

use std::collections::BTreeSet;

use super::commits::identify;
use super::{Group, require};
use crate::admin::AclOperation;
use crate::common::{Uuid, set_of};
use crate::protocol::ErrorCode;
use crate::protocol::messages::*;
use crate::testkit::cluster::groups::coordinator::{GroupCoordinator, admit_to};
use crate::testkit::cluster::request::{Context, code_of};
use crate::testkit::cluster::store::Topics;

impl GroupCoordinator {
    pub(super) fn find_group(
        &self,
        operation: AclOperation,
        id: &str,
        context: Context,
        topics: &Topics,
    ) -> Result<&Group, ErrorCode> {
        admit_to(operation, id, context, topics)?;
        self.groups().get(id).ok_or(ErrorCode::GROUP_ID_NOT_FOUND)
    }

    fn find_group_of_type(
        &self,
        id: &str,
        is_modern: bool,
        context: Context,
        topics: &Topics,
    ) -> Result<&Group, ErrorCode> {
        let group = self.find_group(AclOperation::Describe, id, context, topics)?;
        require(group.is_modern == is_modern && !group.share.exists(), ErrorCode::GROUP_ID_NOT_FOUND)
            .map(|()| group)
    }

    pub(in crate::testkit::cluster) fn list_groups(
        &mut self,
        request: &ListGroupsRequest,
        context: Context,
        _: &Topics,
    ) -> ListGroupsResponse {
        let response = ListGroupsResponse::default().throttle_time_ms(context.throttle_ms());
        if let Err(code) = context.injected() {
            return response.error_code(code);
        }
        let lower = |filter: &[String]| set_of(filter.iter().map(|it| it.to_ascii_lowercase()));
        let states = lower(&request.states_filter);
        let types = lower(&request.types_filter);
        let passes = |filter: &BTreeSet<String>, value: &str| {
            filter.is_empty() || filter.contains(&value.to_ascii_lowercase())
        };
        let own = self.groups().iter().filter(|(_, group)| group.coordinator == Some(context.node));
        let listed = own
            .map(|(id, group)| {
                let listing = if group.share.exists() {
                    group.share.listing()
                } else if group.is_modern {
                    group.consumer.listing()
                } else {
                    group.classic.listing()
                };
                listing.group_id(&**id)
            })
            .filter(|group| passes(&states, &group.group_state) && passes(&types, &group.group_type));
        response.groups(Vec::from_iter(listed))
    }

    pub(in crate::testkit::cluster) fn describe_groups(
        &mut self,
        request: &DescribeGroupsRequest,
        context: Context,
        topics: &Topics,
    ) -> DescribeGroupsResponse {
        // A set, so that naming a large group many times cannot blow up the response.
        let groups = set_of(&request.groups).into_iter().map(|id| {
            let dead = DescribedClassicGroup::default().group_state("Dead");
            let described = match self.find_group_of_type(id, false, context, topics) {
                Ok(group) => group.classic.describe(),
                Err(ErrorCode::GROUP_ID_NOT_FOUND) if context.version < 6 => dead,
                Err(code) => dead.error_code(code),
            };
            described.group_id(&**id)
        });
        DescribeGroupsResponse::default()
            .throttle_time_ms(context.throttle_ms())
            .groups(Vec::from_iter(groups))
    }

    pub(in crate::testkit::cluster) fn consumer_group_describe(
        &mut self,
        request: &ConsumerGroupDescribeRequest,
        context: Context,
        topics: &Topics,
    ) -> ConsumerGroupDescribeResponse {
        let groups = set_of(&request.group_ids).into_iter().map(|id| {
            let found = self
                .find_group_of_type(id, true, context, topics)
                .map(|group| group.consumer.describe(topics));
            found.unwrap_or_else(|code| DescribedConsumerGroup::default().error_code(code)).group_id(&**id)
        });
        ConsumerGroupDescribeResponse::default()
            .throttle_time_ms(context.throttle_ms())
            .groups(Vec::from_iter(groups))
    }

    pub(in crate::testkit::cluster) fn delete_groups(
        &mut self,
        request: &DeleteGroupsRequest,
        context: Context,
        topics: &Topics,
    ) -> DeleteGroupsResponse {
        let results = set_of(&request.groups_names).into_iter().map(|id| {
            let has_members =
                self.find_group(AclOperation::Delete, id, context, topics).map(Group::has_members);
            let deleted =
                has_members.and_then(|has_members| require(!has_members, ErrorCode::NON_EMPTY_GROUP));
            DeletedGroup::default().group_id(&**id).error_code(code_of(&deleted.map(|()| self.take(id))))
        });
        DeleteGroupsResponse::default()
            .throttle_time_ms(context.throttle_ms())
            .results(Vec::from_iter(results))
    }

    pub(in crate::testkit::cluster) fn offset_delete(
        &mut self,
        request: &OffsetDeleteRequest,
        context: Context,
        topics: &Topics,
    ) -> OffsetDeleteResponse {
        let response = OffsetDeleteResponse::default().throttle_time_ms(context.throttle_ms());
        if let Err(code) = self
            .find_group(AclOperation::Delete, &request.group_id, context, topics)
            .and_then(|it| it.classic.check_is_legible())
        {
            return response.error_code(code);
        }
        response.topics(self.change_group(&request.group_id, topics, |group, around| {
            Vec::from_iter(request.topics.iter().map(|topic| {
                let is_read = group.classic.may_read(&topic.name) || group.consumer.may_read(&topic.name);
                let results = topic.partitions.iter().map(|wanted| {
                    let deleted = identify(around.topics, &topic.name, Uuid::ZERO, wanted.partition_index)
                        .and_then(|id| {
                            require(!is_read, ErrorCode::GROUP_SUBSCRIBED_TO_TOPIC)
                                .map(|()| group.commits.delete(id))
                        });
                    let result =
                        OffsetCommitPartitionResponse::default().partition_index(wanted.partition_index);
                    result.error_code(code_of(&deleted))
                });
                OffsetDeleteTopicResponse::default().name(&*topic.name).partitions(Vec::from_iter(results))
            }))
        }))
    }
}
