use super::TopicIndexes;
use crate::protocol::declare::api;
use crate::protocol::{ErrorCode, Request};

api! {
    DESCRIBE_PRODUCERS [0..=0, throttle(0)]: DescribeProducersRequest => DescribeProducersResponse;

    /// Asks leaders which producers they remember.
    pub struct DescribeProducersRequest {
        topics: Vec<TopicIndexes> [0..],
    }

    /// Each partition's producers.
    pub struct DescribeProducersResponse {
        throttle_time_ms: i32 [0..],
        topics: Vec<DescribeProducersTopic> [0..],
    }

    /// The results for one topic.
    pub struct DescribeProducersTopic {
        name: String [0..],
        partitions: Vec<DescribeProducersPartition> [0..],
    }

    /// The result for one partition.
    pub struct DescribeProducersPartition {
        partition_index: i32 [0..],
        error_code: ErrorCode [0..],
        error_message: Option<String> [0..],
        active_producers: Vec<DescribedProducer> [0..],
    }

    /// One producer's last write.
    pub struct DescribedProducer {
        producer_id: i64 [0..],
        producer_epoch: i32 [0..],
        last_sequence: i32 [0..] = -1,
        last_timestamp: i64 [0..] = -1,
        coordinator_epoch: i32 [0..],
        current_txn_start_offset: i64 [0..] = -1,
    }
}

impl Request for DescribeProducersRequest {
    type Response = DescribeProducersResponse;
}
