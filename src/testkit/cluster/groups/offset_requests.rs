//! OffsetCommit and OffsetFetch.

use std::collections::BTreeSet;

use super::commits::{Committer, identify};
use super::{Group, Surroundings};
use crate::admin::AclOperation;
use crate::protocol::ErrorCode;
use crate::protocol::messages::{
    OffsetCommitRequest, OffsetCommitResponse, OffsetCommitTopicResponse, OffsetFetchGroup,
    OffsetFetchGroupResponse, OffsetFetchGroupTopic, OffsetFetchGroupTopicResponse,
    OffsetFetchPartitionResponse, OffsetFetchRequest, OffsetFetchResponse, OffsetFetchTopic,
    OffsetFetchTopicResponse,
};
use crate::testkit::cluster::groups::coordinator::{GroupCoordinator, admit, admit_to};
use crate::testkit::cluster::request::{Context, code_of, once_each};
use crate::testkit::cluster::store::Topics;

impl Group {
    fn check_commit(
        &mut self,
        request: &OffsetCommitRequest,
        version: i16,
        around: &Surroundings<'_>,
    ) -> Result<(), ErrorCode> {
        let epoch = request.generation_id_or_member_epoch;
        if self.consumer.has_members() {
            let partitions = request.topics.iter().flat_map(|topic| {
                topic.partitions.iter().flat_map(|given| {
                    identify(around.topics, &topic.name, topic.topic_id, given.partition_index)
                })
            });
            self.consumer.check_commit(&request.member_id, epoch, version >= 9, partitions)
        } else if self.exists() || epoch < 0 {
            self.classic.check_commit(request, around.now)
        } else {
            Err(if version >= 9 { ErrorCode::GROUP_ID_NOT_FOUND } else { ErrorCode::ILLEGAL_GENERATION })
        }
    }
}

impl GroupCoordinator {
    pub(in crate::testkit::cluster) fn offset_commit(
        &mut self,
        request: &OffsetCommitRequest,
        context: Context,
        topics: &Topics,
    ) -> OffsetCommitResponse {
        let admitted = admit(&request.group_id, context, topics);
        let topics = self.change_group(&request.group_id, topics, |group, around| {
            let allowed = admitted.and_then(|()| group.check_commit(request, context.version, around));
            let committer = Committer { context, allowed, producer_id: None };
            Vec::from_iter(request.topics.iter().map(|topic| {
                let store =
                    |given| committer.store((&topic.name, topic.topic_id), given, &mut group.commits, around);
                let results = topic.partitions.iter().map(store);
                let response = OffsetCommitTopicResponse::default().name(topic.name.as_str());
                response.topic_id(topic.topic_id).partitions(Vec::from_iter(results))
            }))
        });
        OffsetCommitResponse::default().throttle_time_ms(context.throttle_ms()).topics(topics)
    }

    pub(in crate::testkit::cluster) fn offset_fetch(
        &mut self,
        request: &OffsetFetchRequest,
        context: Context,
        topics: &Topics,
    ) -> OffsetFetchResponse {
        let response = OffsetFetchResponse::default().throttle_time_ms(context.throttle_ms());
        if context.version >= 8 {
            // Once each, so that naming a large group many times cannot blow up the response.
            let groups = once_each(request.groups.iter(), |group| &group.group_id);
            let found = groups.map(|(group, _)| self.look_up(group, request.require_stable, context, topics));
            return response.groups(Vec::from_iter(found));
        }
        let widen = |topic: &OffsetFetchTopic| {
            OffsetFetchGroupTopic::default()
                .name(&*topic.name)
                .partition_indexes(topic.partition_indexes.clone())
        };
        let named = request.topics.as_ref().map(|topics| Vec::from_iter(topics.iter().map(widen)));
        let wanted = OffsetFetchGroup::default().group_id(&*request.group_id).topics(named);
        let found = self.look_up(&wanted, request.require_stable, context, topics);
        let topics = found.topics.into_iter();
        let topics = topics
            .map(|topic| OffsetFetchTopicResponse::default().name(topic.name).partitions(topic.partitions));
        response.error_code(found.error_code).topics(Vec::from_iter(topics))
    }

    fn look_up(
        &self,
        wanted: &OffsetFetchGroup,
        require_stable: bool,
        context: Context,
        topics: &Topics,
    ) -> OffsetFetchGroupResponse {
        let unknown = Group::default();
        let group = self.groups().get(&wanted.group_id).unwrap_or(&unknown);
        let mut allowed = admit_to(AclOperation::Describe, &wanted.group_id, context, topics);
        if group.consumer.exists() && !group.classic.has_members() {
            allowed = allowed
                .and(group.consumer.check_offset_fetch(wanted.member_id.as_deref(), wanted.member_epoch));
        }
        // Kafka gives these two for partitions, and version 1 has no place for any other either.
        let partition_codes = [ErrorCode::UNSTABLE_OFFSET_COMMIT, ErrorCode::TOPIC_AUTHORIZATION_FAILED];
        let response = OffsetFetchGroupResponse::default().group_id(wanted.group_id.as_str());
        if let Err(code) = allowed
            && context.version > 1
            && !partition_codes.contains(&code)
        {
            return response.error_code(code);
        }
        let mut given = BTreeSet::new();
        let named = wanted.topics.clone().unwrap_or_else(|| group.commits.all(topics));
        let found = named.into_iter().map(|topic| {
            let name = allowed.and_then(|()| topics.name_of(&topic.name, topic.topic_id));
            let id = name.as_ref().ok().and_then(|name| topics.by_name.get(name)).map(|topic| topic.id);
            let results = topic.partition_indexes.iter().filter_map(|&index| {
                let result = OffsetFetchPartitionResponse::default().partition_index(index);
                if require_stable && id.is_some_and(|id| group.commits.is_pending((id, index))) {
                    return Some(result.committed_offset(-1).error_code(ErrorCode::UNSTABLE_OFFSET_COMMIT));
                }
                let Some(commit) = id.and_then(|id| group.commits.get((id, index))) else {
                    return Some(result.committed_offset(-1).error_code(code_of(&name)));
                };
                // Only once, since its metadata can be a thousand times the size of the question.
                given.insert((id, index)).then(|| {
                    let result = result.committed_offset(commit.offset).metadata(commit.metadata.as_str());
                    result.committed_leader_epoch(commit.leader_epoch)
                })
            });
            let results = Vec::from_iter(results);
            OffsetFetchGroupTopicResponse::default()
                .name(topic.name)
                .topic_id(topic.topic_id)
                .partitions(results)
        });
        response.topics(Vec::from_iter(found))
    }

    pub(in crate::testkit::cluster) fn committed_offset(
        &self,
        group: &str,
        topic: &str,
        index: i32,
        topics: &Topics,
    ) -> Option<i64> {
        let id = (topics.by_name.get(topic)?.id, index);
        Some(self.groups().get(group)?.commits.get(id)?.offset)
    }

    pub(in crate::testkit::cluster) fn drop_offsets_of_deleted_topics(&mut self, topics: &Topics) {
        self.change_every_group(topics, |_, group, around| group.commits.keep_only(around.topics));
    }
}
