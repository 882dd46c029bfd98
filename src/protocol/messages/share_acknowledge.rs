use super::{AcknowledgementBatch, LeaderIdAndEpoch, NodeEndpoint};
use crate::common::Uuid;
use crate::protocol::declare::api;
use crate::protocol::{ErrorCode, Request};

api! {
    SHARE_ACKNOWLEDGE [1..=2, throttle(0)]: ShareAcknowledgeRequest => ShareAcknowledgeResponse;

    /// Acknowledges records in an open share session, and acquires none. Epoch -1 closes the session.
    pub struct ShareAcknowledgeRequest {
        group_id: Option<String> [0..],
        member_id: Option<String> [0..],
        share_session_epoch: i32 [0..],
        is_renew_ack: bool [2..],
        topics: Vec<ShareAcknowledgeTopic> [0..],
    }

    /// One topic's acknowledgements.
    pub struct ShareAcknowledgeTopic {
        topic_id: Uuid [0..],
        partitions: Vec<ShareAcknowledgePartition> [0..],
    }

    /// One partition's acknowledgements.
    pub struct ShareAcknowledgePartition {
        partition_index: i32 [0..],
        acknowledgement_batches: Vec<AcknowledgementBatch> [0..],
    }

    /// How the acknowledgements went.
    pub struct ShareAcknowledgeResponse {
        throttle_time_ms: i32 [0..],
        error_code: ErrorCode [0..],
        error_message: Option<String> [0..],
        acquisition_lock_timeout_ms: i32 [2.., ignorable],
        responses: Vec<ShareAcknowledgeTopicResponse> [0..],
        node_endpoints: Vec<NodeEndpoint> [0..],
    }

    /// The results for one topic.
    pub struct ShareAcknowledgeTopicResponse {
        topic_id: Uuid [0..],
        partitions: Vec<ShareAcknowledgePartitionResponse> [0..],
    }

    /// The result for one partition.
    pub struct ShareAcknowledgePartitionResponse {
        partition_index: i32 [0..],
        error_code: ErrorCode [0..],
        error_message: Option<String> [0..],
        current_leader: LeaderIdAndEpoch [0..],
    }
}

impl Request for ShareAcknowledgeRequest {
    type Response = ShareAcknowledgeResponse;
}
