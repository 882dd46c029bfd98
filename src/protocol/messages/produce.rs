use bytes::Bytes;

use super::{LeaderIdAndEpoch, NodeEndpoint, versions_naming};
use crate::common::Uuid;
use crate::protocol::declare::api;
use crate::protocol::{ErrorCode, Request, VersionRange};

api! {
    PRODUCE [3..=13, throttle(6)]: ProduceRequest => ProduceResponse;

    /// Appends record batches to partitions that the broker leads.
    pub struct ProduceRequest {
        transactional_id: Option<String> [0..],
        /// -1 waits for all in-sync replicas (ISR), 1 for the leader alone, and 0 gets no response.
        acks: i16 [0..] = -1,
        timeout_ms: i32 [0..],
        topic_data: Vec<ProduceTopic> [0..],
    }

    /// One topic's batches. Give both name and id to allow every version.
    pub struct ProduceTopic {
        name: String [0..=12, ignorable],
        topic_id: Uuid [13.., ignorable],
        partition_data: Vec<ProducePartition> [0..],
    }

    /// One partition's batch.
    pub struct ProducePartition {
        index: i32 [0..],
        records: Option<Bytes> [0..],
    }

    /// Where each batch landed.
    pub struct ProduceResponse {
        responses: Vec<ProduceTopicResponse> [0..],
        throttle_time_ms: i32 [0.., may_be_cut],
        node_endpoints: Vec<NodeEndpoint> [10.., tag(0), ignorable],
    }

    /// The results for one topic.
    pub struct ProduceTopicResponse {
        name: String [0..=12, ignorable],
        topic_id: Uuid [13.., ignorable],
        partition_responses: Vec<ProducePartitionResponse> [0..],
    }

    /// The result for one batch.
    pub struct ProducePartitionResponse {
        index: i32 [0..],
        error_code: ErrorCode [0..],
        base_offset: i64 [0..],
        log_append_time_ms: i64 [0..] = -1,
        log_start_offset: i64 [5.., ignorable] = -1,
        record_errors: Vec<ProduceRecordError> [8.., ignorable],
        error_message: Option<String> [8.., ignorable],
        current_leader: LeaderIdAndEpoch [10.., tag(0), ignorable],
    }

    /// A record that made the broker refuse its batch.
    pub struct ProduceRecordError {
        batch_index: i32 [0..],
        batch_index_error_message: Option<String> [0..],
    }
}

impl Request for ProduceRequest {
    type Response = ProduceResponse;

    fn version_limits(&self) -> VersionRange {
        let naming = versions_naming(self.topic_data.iter().map(|topic| (&*topic.name, topic.topic_id)), 13);
        let mut partitions = self.topic_data.iter().flat_map(|topic| &topic.partition_data);
        if partitions.any(ProducePartition::is_zstd) {
            naming.intersect(VersionRange::of(7..))
        } else {
            naming
        }
    }

    fn expects_response(&self) -> bool {
        self.acks != 0
    }
}

impl ProducePartition {
    fn is_zstd(&self) -> bool {
        /// Where a batch keeps its codec, in the low three bits.
        const CODEC_BYTE: usize = 22;
        self.records.as_ref().and_then(|batch| batch.get(CODEC_BYTE)).is_some_and(|byte| byte & 7 == 4)
    }
}
