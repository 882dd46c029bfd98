use super::DescribedAssignment;
use crate::protocol::declare::api;
use crate::protocol::{ErrorCode, Request};

api! {
    SHARE_GROUP_DESCRIBE [1..=1, throttle(0)]: ShareGroupDescribeRequest => ShareGroupDescribeResponse;

    /// Asks about share groups.
    pub struct ShareGroupDescribeRequest {
        group_ids: Vec<String> [0..],
        include_authorized_operations: bool [0..],
    }

    /// Each group.
    pub struct ShareGroupDescribeResponse {
        throttle_time_ms: i32 [0..],
        groups: Vec<DescribedShareGroup> [0..],
    }

    /// One group.
    pub struct DescribedShareGroup {
        error_code: ErrorCode [0..],
        error_message: Option<String> [0..],
        group_id: String [0..],
        group_state: String [0..],
        group_epoch: i32 [0..],
        assignment_epoch: i32 [0..],
        assignor_name: String [0..],
        members: Vec<DescribedShareMember> [0..],
        authorized_operations: i32 [0..] = i32::MIN,
    }

    /// One member.
    pub struct DescribedShareMember {
        member_id: String [0..],
        rack_id: Option<String> [0..],
        member_epoch: i32 [0..],
        client_id: String [0..],
        client_host: String [0..],
        subscribed_topic_names: Vec<String> [0..],
        assignment: DescribedAssignment [0..],
    }
}

impl Request for ShareGroupDescribeRequest {
    type Response = ShareGroupDescribeResponse;
}
