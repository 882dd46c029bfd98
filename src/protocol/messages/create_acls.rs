use crate::protocol::declare::api;
use crate::protocol::{ErrorCode, Request};

api! {
    CREATE_ACLS [1..=3, throttle(1)]: CreateAclsRequest => CreateAclsResponse;

    /// Adds ACLs.
    pub struct CreateAclsRequest {
        creations: Vec<AclCreation> [0..],
    }

    /// One ACL.
    pub struct AclCreation {
        resource_type: i8 [0..],
        resource_name: String [0..],
        resource_pattern_type: i8 [0..] = 3,
        principal: String [0..],
        host: String [0..],
        operation: i8 [0..],
        permission_type: i8 [0..],
    }

    /// A result for each, in the request's order.
    pub struct CreateAclsResponse {
        throttle_time_ms: i32 [0..],
        results: Vec<AclCreationResult> [0..],
    }

    /// Whether it was added.
    pub struct AclCreationResult {
        error_code: ErrorCode [0..],
        error_message: Option<String> [0..],
    }
}

impl Request for CreateAclsRequest {
    type Response = CreateAclsResponse;
}
