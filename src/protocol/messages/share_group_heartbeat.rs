use super::ConsumerGroupAssignment;
use crate::protocol::declare::api;
use crate::protocol::{ErrorCode, Request};

api! {
    SHARE_GROUP_HEARTBEAT [1..=1, throttle(0)]: ShareGroupHeartbeatRequest => ShareGroupHeartbeatResponse;

    /// Joins a share group with epoch 0, stays in it, or leaves it with -1 (KIP-932). A field that is `None` is
    /// unchanged.
    pub struct ShareGroupHeartbeatRequest {
        group_id: String [0..],
        member_id: String [0..],
        member_epoch: i32 [0..],
        rack_id: Option<String> [0..],
        subscribed_topic_names: Option<Vec<String>> [0..],
    }

    /// The member's epoch, and its assignment if that has changed.
    pub struct ShareGroupHeartbeatResponse {
        throttle_time_ms: i32 [0..],
        error_code: ErrorCode [0..],
        error_message: Option<String> [0..],
        member_id: Option<String> [0..],
        member_epoch: i32 [0..],
        heartbeat_interval_ms: i32 [0..],
        assignment: Option<ConsumerGroupAssignment> [0..],
    }
}

impl Request for ShareGroupHeartbeatRequest {
    type Response = ShareGroupHeartbeatResponse;
}
