use bytes::Bytes;

use super::{LeaderIdAndEpoch, NodeEndpoint, TopicIdPartitions};
use crate::common::Uuid;
use crate::protocol::declare::api;
use crate::protocol::{ErrorCode, Request};

api! {
    SHARE_FETCH [1..=2, throttle(0)]: ShareFetchRequest => ShareFetchResponse;

    /// Acquires records for a member of a share group, and may acknowledge others. Epoch 0 opens its session, and -1
    /// closes it.
    pub struct ShareFetchRequest {
        group_id: Option<String> [0..],
        member_id: Option<String> [0..],
        share_session_epoch: i32 [0..],
        max_wait_ms: i32 [0..],
        min_bytes: i32 [0..],
        max_bytes: i32 [0..] = i32::MAX,
        max_records: i32 [0..],
        batch_size: i32 [0..],
        share_acquire_mode: i8 [2..],
        is_renew_ack: bool [2..],
        topics: Vec<ShareFetchTopic> [0..],
        forgotten_topics_data: Vec<TopicIdPartitions> [0..],
    }

    /// One topic's partitions, which join the session.
    pub struct ShareFetchTopic {
        topic_id: Uuid [0..],
        partitions: Vec<ShareFetchPartition> [0..],
    }

    /// One partition, and any acknowledgements for it.
    pub struct ShareFetchPartition {
        partition_index: i32 [0..],
        acknowledgement_batches: Vec<AcknowledgementBatch> [0..],
    }

    /// A range of offsets, with one type for all or one for each: 0 gap, 1 accept, 2 release, 3 reject and 4 renew.
    pub struct AcknowledgementBatch {
        first_offset: i64 [0..],
        last_offset: i64 [0..],
        acknowledge_types: Vec<i8> [0..],
    }

    /// The records that are now locked for the member, and how its acknowledgements went.
    pub struct ShareFetchResponse {
        throttle_time_ms: i32 [0..],
        error_code: ErrorCode [0..],
        error_message: Option<String> [0..],
        acquisition_lock_timeout_ms: i32 [0..],
        responses: Vec<ShareFetchTopicResponse> [0..],
        node_endpoints: Vec<NodeEndpoint> [0..],
    }

    /// The results for one topic.
    pub struct ShareFetchTopicResponse {
        topic_id: Uuid [0..],
        partitions: Vec<ShareFetchPartitionResponse> [0..],
    }

    /// One partition's batches, which may hold records that were not acquired.
    pub struct ShareFetchPartitionResponse {
        partition_index: i32 [0..],
        error_code: ErrorCode [0..],
        error_message: Option<String> [0..],
        acknowledge_error_code: ErrorCode [0..],
        acknowledge_error_message: Option<String> [0..],
        current_leader: LeaderIdAndEpoch [0..],
        records: Option<Bytes> [0..] = Some(Bytes::new()),
        acquired_records: Vec<AcquiredRecords> [0..],
    }

    /// A range of offsets that is locked for the member.
    pub struct AcquiredRecords {
        first_offset: i64 [0..],
        last_offset: i64 [0..],
        delivery_count: i16 [0..],
    }
}

impl Request for ShareFetchRequest {
    type Response = ShareFetchResponse;
}
