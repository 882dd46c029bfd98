use crate::protocol::declare::api;
use crate::protocol::{ErrorCode, Request};

api! {
    LIST_GROUPS [0..=5, throttle(2)]: ListGroupsRequest => ListGroupsResponse;

    /// Asks one broker for the groups that it coordinates. An empty filter passes all.
    pub struct ListGroupsRequest {
        states_filter: Vec<String> [4..],
        types_filter: Vec<String> [5..],
    }

    /// That broker's groups.
    pub struct ListGroupsResponse {
        throttle_time_ms: i32 [1.., ignorable],
        error_code: ErrorCode [0..],
        groups: Vec<ListedGroup> [0..],
    }

    /// One group.
    pub struct ListedGroup {
        group_id: String [0..],
        protocol_type: String [0..],
        group_state: String [4.., ignorable],
        group_type: String [5.., ignorable],
    }
}

impl Request for ListGroupsRequest {
    type Response = ListGroupsResponse;
}
