use crate::common::Uuid;
use crate::protocol::declare::api;
use crate::protocol::{ErrorCode, Request};

api! {
    DELETE_SHARE_GROUP_OFFSETS [0..=0, throttle(0)]: DeleteShareGroupOffsetsRequest => DeleteShareGroupOffsetsResponse;

    /// Makes a share group with no members forget whole topics.
    pub struct DeleteShareGroupOffsetsRequest {
        group_id: String [0..],
        topics: Vec<DeleteShareOffsetsTopic> [0..],
    }

    /// One topic.
    pub struct DeleteShareOffsetsTopic {
        topic_name: String [0..],
    }

    /// What became of each topic.
    pub struct DeleteShareGroupOffsetsResponse {
        throttle_time_ms: i32 [0..],
        error_code: ErrorCode [0..],
        error_message: Option<String> [0..],
        responses: Vec<DeleteShareOffsetsTopicResponse> [0..],
    }

    /// The result for one topic.
    pub struct DeleteShareOffsetsTopicResponse {
        topic_name: String [0..],
        topic_id: Uuid [0..],
        error_code: ErrorCode [0..],
        error_message: Option<String> [0..],
    }
}

impl Request for DeleteShareGroupOffsetsRequest {
    type Response = DeleteShareGroupOffsetsResponse;
}
