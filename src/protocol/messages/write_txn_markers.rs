use super::TopicIndexes;
use crate::protocol::declare::api;
use crate::protocol::{ErrorCode, Request};

api! {
    WRITE_TXN_MARKERS [1..=2]: WriteTxnMarkersRequest => WriteTxnMarkersResponse;

    /// Has leaders end transactions. A coordinator sends it, and so does an operator for a transaction that hangs.
    pub struct WriteTxnMarkersRequest {
        markers: Vec<WritableTxnMarker> [0..],
    }

    /// One producer's marker, which commits if `transaction_result` is true.
    pub struct WritableTxnMarker {
        producer_id: i64 [0..],
        producer_epoch: i16 [0..],
        transaction_result: bool [0..],
        topics: Vec<TopicIndexes> [0..],
        coordinator_epoch: i32 [0..],
        transaction_version: i8 [2.., ignorable],
    }

    /// Whether each was written.
    pub struct WriteTxnMarkersResponse {
        markers: Vec<TxnMarkerResult> [0..],
    }

    /// The results for one producer.
    pub struct TxnMarkerResult {
        producer_id: i64 [0..],
        topics: Vec<TxnMarkerTopicResult> [0..],
    }

    /// The results for one topic.
    pub struct TxnMarkerTopicResult {
        name: String [0..],
        partitions: Vec<TxnMarkerPartitionResult> [0..],
    }

    /// The result for one partition.
    pub struct TxnMarkerPartitionResult {
        partition_index: i32 [0..],
        error_code: ErrorCode [0..],
    }
}

impl Request for WriteTxnMarkersRequest {
    type Response = WriteTxnMarkersResponse;
}
