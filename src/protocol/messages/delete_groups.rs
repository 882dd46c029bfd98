use crate::protocol::declare::api;
use crate::protocol::{ErrorCode, Request};

api! {
    DELETE_GROUPS [0..=3, throttle(1)]: DeleteGroupsRequest => DeleteGroupsResponse;

    /// Deletes groups that have no members, with their offsets.
    pub struct DeleteGroupsRequest {
        groups_names: Vec<String> [0..],
    }

    /// What became of each group.
    pub struct DeleteGroupsResponse {
        throttle_time_ms: i32 [0..],
        results: Vec<DeletedGroup> [0..],
    }

    /// The result for one group.
    pub struct DeletedGroup {
        group_id: String [0..],
        error_code: ErrorCode [0..],
        error_message: Option<String> [3.., ignorable],
    }
}

impl Request for DeleteGroupsRequest {
    type Response = DeleteGroupsResponse;
}
