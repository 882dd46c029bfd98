use crate::common::Uuid;
use crate::protocol::declare::api;
use crate::protocol::{ErrorCode, Request};

api! {
    DELETE_TOPICS [1..=6, throttle(2)]: DeleteTopicsRequest => DeleteTopicsResponse;

    /// Deletes topics. Set `topics` or `topic_names`, not both.
    pub struct DeleteTopicsRequest {
        topics: Vec<DeletableTopic> [6..],
        topic_names: Vec<String> [0..=5],
        timeout_ms: i32 [0..],
    }

    /// A topic, by name or by id but not both.
    pub struct DeletableTopic {
        name: Option<String> [0..],
        topic_id: Uuid [0..],
    }

    /// What became of each topic.
    pub struct DeleteTopicsResponse {
        throttle_time_ms: i32 [0..],
        responses: Vec<DeletedTopic> [0..],
    }

    /// The result for one topic.
    pub struct DeletedTopic {
        name: Option<String> [0.., null(6..)] = Some(String::new()),
        topic_id: Uuid [6.., ignorable],
        error_code: ErrorCode [0..],
        error_message: Option<String> [5.., ignorable],
    }
}

impl Request for DeleteTopicsRequest {
    type Response = DeleteTopicsResponse;
}
