//! ListOffsets and OffsetForLeaderEpoch.

use super::LogStore;
use crate::admin::AclOperation;
use crate::protocol::ErrorCode;
use crate::protocol::messages::{
    EpochEndOffset, ListOffsetsPartition, ListOffsetsPartitionResponse, ListOffsetsRequest,
    ListOffsetsResponse, ListOffsetsTopicResponse, OffsetForLeaderEpochRequest, OffsetForLeaderEpochResponse,
    OffsetForLeaderPartition, OffsetForLeaderTopicResult,
};
use crate::testkit::cluster::request::{Context, code_of, once_each};

impl LogStore {
    pub(in crate::testkit::cluster) fn list_offsets(
        &mut self,
        request: &ListOffsetsRequest,
        context: Context,
    ) -> ListOffsetsResponse {
        let mut response = ListOffsetsResponse::default().throttle_time_ms(context.throttle_ms());
        for topic in &request.topics {
            let results = once_each(topic.partitions.iter(), |wanted| wanted.partition_index).map(
                |(wanted, is_single)| {
                    let found = is_single.and_then(|()| {
                        self.find_offset(&topic.name, wanted, request.isolation_level, context)
                    });
                    let failed = ListOffsetsPartitionResponse::default().error_code(code_of(&found));
                    found.unwrap_or(failed).partition_index(wanted.partition_index)
                },
            );
            response.topics.push(
                ListOffsetsTopicResponse::default()
                    .name(topic.name.as_str())
                    .partitions(Vec::from_iter(results)),
            );
        }
        response
    }

    fn find_offset(
        &mut self,
        topic: &str,
        wanted: &ListOffsetsPartition,
        isolation_level: i8,
        context: Context,
    ) -> Result<ListOffsetsPartitionResponse, ErrorCode> {
        context.injected()?;
        self.topics.acls.check_topic(context, AclOperation::Describe, topic)?;
        let partition = self.topics.partition(topic, wanted.partition_index)?;
        let log = &partition.check_leader(context.node, wanted.current_leader_epoch)?.log;
        let end = partition.readable_end(isolation_level);
        let at = |offset: i64| {
            ListOffsetsPartitionResponse::default().offset(offset).leader_epoch(log.epoch_at(offset))
        };
        let earliest_time = match wanted.timestamp {
            _ if context.version < wanted.first_version() => return Err(ErrorCode::UNSUPPORTED_VERSION),
            ListOffsetsPartition::LATEST => return Ok(at(end)),
            ListOffsetsPartition::EARLIEST | ListOffsetsPartition::EARLIEST_LOCAL => {
                return Ok(at(log.start));
            }
            ListOffsetsPartition::MAX_TIMESTAMP => {
                log.batches().map(|batch| batch.max_timestamp()).max().unwrap_or(0)
            }
            ListOffsetsPartition::LATEST_TIERED | ListOffsetsPartition::EARLIEST_PENDING_UPLOAD => i64::MAX,
            ..0 => return Err(ErrorCode::UNSUPPORTED_VERSION),
            time => time,
        };
        let found = log.batches().filter(|batch| batch.max_timestamp() >= earliest_time).find_map(|batch| {
            let record = self
                .reader
                .records(&batch)
                .ok()?
                .flatten()
                .find(|record| record.timestamp() >= earliest_time && record.offset() >= log.start)?;
            Some(at(record.offset()).timestamp(record.timestamp()))
        });
        Ok(found.filter(|found| found.offset < end).unwrap_or_default())
    }

    pub(in crate::testkit::cluster) fn offset_for_leader_epoch(
        &mut self,
        request: &OffsetForLeaderEpochRequest,
        context: Context,
    ) -> OffsetForLeaderEpochResponse {
        let end_of = |topic: &str, wanted: &OffsetForLeaderPartition| {
            let found = context.injected().and_then(|()| self.topics.partition(topic, wanted.partition));
            let found =
                found.and_then(|partition| partition.check_leader(context.node, wanted.current_leader_epoch));
            let (epoch, offset) =
                found.ok().and_then(|found| found.log.end_of_epoch(wanted.leader_epoch)).unwrap_or((-1, -1));
            EpochEndOffset::default()
                .partition(wanted.partition)
                .error_code(code_of(&found))
                .leader_epoch(epoch)
                .end_offset(offset)
        };
        let topics = request.topics.iter().map(|topic| {
            let results = Vec::from_iter(topic.partitions.iter().map(|wanted| end_of(&topic.topic, wanted)));
            OffsetForLeaderTopicResult::default().topic(topic.topic.as_str()).partitions(results)
        });
        OffsetForLeaderEpochResponse::default()
            .throttle_time_ms(context.throttle_ms())
            .topics(Vec::from_iter(topics))
    }
}
