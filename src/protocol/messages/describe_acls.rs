use crate::protocol::declare::api;
use crate::protocol::{ErrorCode, Request};

api! {
    DESCRIBE_ACLS [1..=3, throttle(1)]: DescribeAclsRequest => DescribeAclsResponse;

    /// Asks for the ACLs that pass a filter. In it, `None` and the code 1 pass anything.
    pub struct DescribeAclsRequest {
        resource_type_filter: i8 [0..],
        resource_name_filter: Option<String> [0..],
        pattern_type_filter: i8 [0..] = 3,
        principal_filter: Option<String> [0..],
        host_filter: Option<String> [0..],
        operation: i8 [0..],
        permission_type: i8 [0..],
    }

    /// Those ACLs, by resource.
    pub struct DescribeAclsResponse {
        throttle_time_ms: i32 [0..],
        error_code: ErrorCode [0..],
        error_message: Option<String> [0..],
        resources: Vec<DescribedAclResource> [0..],
    }

    /// A resource pattern and its ACLs.
    pub struct DescribedAclResource {
        resource_type: i8 [0..],
        resource_name: String [0..],
        pattern_type: i8 [0..] = 3,
        acls: Vec<DescribedAcl> [0..],
    }

    /// Who may or may not do what.
    pub struct DescribedAcl {
        principal: String [0..],
        host: String [0..],
        operation: i8 [0..],
        permission_type: i8 [0..],
    }
}

impl Request for DescribeAclsRequest {
    type Response = DescribeAclsResponse;
}
