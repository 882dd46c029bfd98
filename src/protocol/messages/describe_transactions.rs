use super::TopicNamePartitions;
use crate::protocol::declare::api;
use crate::protocol::{ErrorCode, Request};

api! {
    DESCRIBE_TRANSACTIONS [0..=0, throttle(0)]: DescribeTransactionsRequest => DescribeTransactionsResponse;

    /// Asks about transactional ids.
    pub struct DescribeTransactionsRequest {
        transactional_ids: Vec<String> [0..],
    }

    /// The state of each.
    pub struct DescribeTransactionsResponse {
        throttle_time_ms: i32 [0..],
        transaction_states: Vec<DescribedTransaction> [0..],
    }

    /// One id, and the partitions of its open transaction.
    pub struct DescribedTransaction {
        error_code: ErrorCode [0..],
        transactional_id: String [0..],
        transaction_state: String [0..],
        transaction_timeout_ms: i32 [0..],
        transaction_start_time_ms: i64 [0..],
        producer_id: i64 [0..],
        producer_epoch: i16 [0..],
        topics: Vec<TopicNamePartitions> [0..],
    }
}

impl Request for DescribeTransactionsRequest {
    type Response = DescribeTransactionsResponse;
}
