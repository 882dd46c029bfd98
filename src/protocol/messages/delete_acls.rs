use crate::protocol::declare::api;
use crate::protocol::{ErrorCode, Request};

api! {
    DELETE_ACLS [1..=3, throttle(1)]: DeleteAclsRequest => DeleteAclsResponse;

    /// Deletes the ACLs that pass any of some filters.
    pub struct DeleteAclsRequest {
        filters: Vec<DeleteAclsFilter> [0..],
    }

    /// One filter. `None` and the code 1 pass anything.
    pub struct DeleteAclsFilter {
        resource_type_filter: i8 [0..],
        resource_name_filter: Option<String> [0..],
        pattern_type_filter: i8 [0..] = 3,
        principal_filter: Option<String> [0..],
        host_filter: Option<String> [0..],
        operation: i8 [0..],
        permission_type: i8 [0..],
    }

    /// A result for each filter, in the request's order.
    pub struct DeleteAclsResponse {
        throttle_time_ms: i32 [0..],
        filter_results: Vec<DeleteAclsFilterResult> [0..],
    }

    /// What one filter found.
    pub struct DeleteAclsFilterResult {
        error_code: ErrorCode [0..],
        error_message: Option<String> [0..],
        matching_acls: Vec<DeletedAcl> [0..],
    }

    /// One ACL, and whether it was deleted.
    pub struct DeletedAcl {
        error_code: ErrorCode [0..],
        error_message: Option<String> [0..],
        resource_type: i8 [0..],
        resource_name: String [0..],
        pattern_type: i8 [0..] = 3,
        principal: String [0..],
        host: String [0..],
        operation: i8 [0..],
        permission_type: i8 [0..],
    }
}

impl Request for DeleteAclsRequest {
    type Response = DeleteAclsResponse;
}
