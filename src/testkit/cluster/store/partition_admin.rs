//! What an operator does to partitions: adding them, trimming their logs, electing leaders and moving replicas.

use super::LogStore;
use crate::admin::AclOperation;
use crate::protocol::ErrorCode;
use crate::protocol::messages::*;
use crate::testkit::cluster::request::{Context, code_of, once_each, require};

const PREFERRED: i8 = 0;

impl LogStore {
    pub(in crate::testkit::cluster) fn create_partitions(
        &mut self,
        request: &CreatePartitionsRequest,
        context: Context,
    ) -> CreatePartitionsResponse {
        let results = once_each(request.topics.iter(), |topic| &topic.name).map(|(topic, is_single)| {
            let grown = is_single
                .and(context.injected())
                .and(self.topics.acls.check_topic(context, AclOperation::Alter, &topic.name))
                .and_then(|()| self.topics.grow(topic, request.validate_only));
            CreatePartitionsResult::default().name(&*topic.name).error_code(code_of(&grown))
        });
        CreatePartitionsResponse::default()
            .throttle_time_ms(context.throttle_ms())
            .results(Vec::from_iter(results))
    }

    pub(in crate::testkit::cluster) fn delete_records(
        &mut self,
        request: &DeleteRecordsRequest,
        context: Context,
    ) -> DeleteRecordsResponse {
        let topics = request.topics.iter().map(|topic| {
            let results = topic.partitions.iter().map(|wanted| {
                let start = context.injected().and_then(|()| self.trim(&topic.name, wanted, context));
                let result = DeleteRecordsPartitionResult::default().partition_index(wanted.partition_index);
                result.error_code(code_of(&start)).low_watermark(start.unwrap_or(-1))
            });
            DeleteRecordsTopicResult::default().name(&*topic.name).partitions(Vec::from_iter(results))
        });
        DeleteRecordsResponse::default()
            .throttle_time_ms(context.throttle_ms())
            .topics(Vec::from_iter(topics))
    }

    /// Gives the log's new start.
    fn trim(
        &mut self,
        topic: &str,
        wanted: &DeleteRecordsPartition,
        context: Context,
    ) -> Result<i64, ErrorCode> {
        self.topics.acls.check_topic(context, AclOperation::Delete, topic)?;
        let end =
            self.topics.partition(topic, wanted.partition_index)?.check_leader(context.node, -1)?.log.end;
        let settings = self.topics.settings_of(topic, context.node);
        require(
            settings.has_policy("delete") || !settings.has_policy("compact"),
            ErrorCode::POLICY_VIOLATION,
        )?;
        let offset = if wanted.offset == -1 { end } else { wanted.offset };
        require((0..=end).contains(&offset), ErrorCode::OFFSET_OUT_OF_RANGE)?;
        Ok(self.partition_to_change(topic, wanted.partition_index)?.drop_before(offset))
    }

    pub(in crate::testkit::cluster) fn elect_leaders(
        &mut self,
        request: &ElectLeadersRequest,
        context: Context,
    ) -> ElectLeadersResponse {
        let wanted = request.topic_partitions.clone().unwrap_or_else(|| {
            let all =
                self.topics.by_name.iter().map(|(name, topic)| (name, 0..topic.partitions.len() as i32));
            all.map(|(name, all)| {
                TopicNamePartitions::default().topic(&**name).partitions(Vec::from_iter(all))
            })
            .collect()
        });
        let topics = wanted.into_iter().map(|topic| {
            let results = topic.partitions.iter().map(|&index| {
                let held =
                    context.injected().and_then(|()| self.elect(&topic.topic, index, request.election_type));
                ElectionPartitionResult::default().partition_id(index).error_code(code_of(&held))
            });
            // An election for all partitions tells only of those that needed one.
            let is_told = |result: &ElectionPartitionResult| {
                request.topic_partitions.is_some() || result.error_code != ErrorCode::ELECTION_NOT_NEEDED
            };
            ElectionTopicResult::default()
                .partition_result(Vec::from_iter(results.filter(is_told)))
                .topic(topic.topic)
        });
        let topics = Vec::from_iter(topics);
        ElectLeadersResponse::default()
            .throttle_time_ms(context.throttle_ms())
            .replica_election_results(topics)
    }

    fn elect(&mut self, topic: &str, index: i32, election: i8) -> Result<(), ErrorCode> {
        let partition = self.topics.partition(topic, index)?;
        let leader = partition.leader;
        let first = partition.replicas[0];
        // A partition here has a leader for as long as any replica runs.
        if election != PREFERRED {
            return Err(
                leader.map_or(ErrorCode::ELIGIBLE_LEADERS_NOT_AVAILABLE, |_| ErrorCode::ELECTION_NOT_NEEDED)
            );
        }
        require(leader != Some(first), ErrorCode::ELECTION_NOT_NEEDED)?;
        require(self.topics.is_running(first), ErrorCode::PREFERRED_LEADER_NOT_AVAILABLE)?;
        self.partition_to_change(topic, index).map(|partition| partition.elect(Some(first)))
    }

    pub(in crate::testkit::cluster) fn alter_reassignments(
        &mut self,
        request: &AlterPartitionReassignmentsRequest,
        context: Context,
    ) -> AlterPartitionReassignmentsResponse {
        let may_resize = request.allow_replication_factor_change;
        let topics = request.topics.iter().map(|topic| {
            let results = topic.partitions.iter().map(|wanted| {
                let moved = context.injected().and_then(|()| self.reassign(&topic.name, wanted, may_resize));
                PartitionOutcome::default()
                    .partition_index(wanted.partition_index)
                    .error_code(code_of(&moved))
            });
            ReassignableTopicResponse::default().name(&*topic.name).partitions(Vec::from_iter(results))
        });
        let response = AlterPartitionReassignmentsResponse::default().throttle_time_ms(context.throttle_ms());
        response.allow_replication_factor_change(may_resize).responses(Vec::from_iter(topics))
    }

    /// There is nothing to copy, so a move ends at once.
    fn reassign(
        &mut self,
        topic: &str,
        wanted: &ReassignablePartition,
        may_resize: bool,
    ) -> Result<(), ErrorCode> {
        let width = self.topics.partition(topic, wanted.partition_index)?.replicas.len();
        let replicas = wanted.replicas.clone().ok_or(ErrorCode::NO_REASSIGNMENT_IN_PROGRESS)?;
        require(self.topics.can_hold(&replicas), ErrorCode::INVALID_REPLICA_ASSIGNMENT)?;
        require(may_resize || replicas.len() == width, ErrorCode::INVALID_REPLICATION_FACTOR)?;
        let first_running = replicas.iter().copied().find(|&node| self.topics.is_running(node));
        let partition = self.partition_to_change(topic, wanted.partition_index)?;
        partition.replicas = replicas;
        if partition.leader.is_none_or(|leader| !partition.replicas.contains(&leader)) {
            partition.elect(first_running);
        }
        Ok(())
    }

    pub(in crate::testkit::cluster) fn list_reassignments(
        &mut self,
        _: &ListPartitionReassignmentsRequest,
        context: Context,
    ) -> ListPartitionReassignmentsResponse {
        let response = ListPartitionReassignmentsResponse::default().throttle_time_ms(context.throttle_ms());
        response.error_code(code_of(&context.injected()))
    }
}
