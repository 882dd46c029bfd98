use bytes::Bytes;

use crate::protocol::declare::api;
use crate::protocol::{ErrorCode, Request};

api! {
    DESCRIBE_GROUPS [0..=6, throttle(2)]: DescribeGroupsRequest => DescribeGroupsResponse;

    /// Asks about classic groups.
    pub struct DescribeGroupsRequest {
        groups: Vec<String> [0..],
        include_authorized_operations: bool [3..],
    }

    /// Each group. Before version 6, one that does not exist has the state `Dead` and no error.
    pub struct DescribeGroupsResponse {
        throttle_time_ms: i32 [1.., ignorable],
        groups: Vec<DescribedClassicGroup> [0..],
    }

    /// One group. Its `protocol_data` is the name of its protocol.
    pub struct DescribedClassicGroup {
        error_code: ErrorCode [0..],
        error_message: Option<String> [6..],
        group_id: String [0..],
        group_state: String [0..],
        protocol_type: String [0..],
        protocol_data: String [0..],
        members: Vec<DescribedClassicMember> [0..],
        authorized_operations: i32 [3..] = i32::MIN,
    }

    /// One member.
    pub struct DescribedClassicMember {
        member_id: String [0..],
        group_instance_id: Option<String> [4.., ignorable],
        client_id: String [0..],
        client_host: String [0..],
        member_metadata: Bytes [0..],
        member_assignment: Bytes [0..],
    }
}

impl Request for DescribeGroupsRequest {
    type Response = DescribeGroupsResponse;
}
