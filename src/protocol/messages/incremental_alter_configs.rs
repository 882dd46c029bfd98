use crate::protocol::declare::api;
use crate::protocol::{ErrorCode, Request};

api! {
    INCREMENTAL_ALTER_CONFIGS [0..=1, throttle(0)]: IncrementalAlterConfigsRequest => IncrementalAlterConfigsResponse;

    /// Changes some settings, and leaves the others as they are.
    pub struct IncrementalAlterConfigsRequest {
        resources: Vec<AlterConfigsResource> [0..],
        validate_only: bool [0..],
    }

    /// The changes to one resource. They apply together or not at all.
    pub struct AlterConfigsResource {
        resource_type: i8 [0..],
        resource_name: String [0..],
        configs: Vec<AlterableConfig> [0..],
    }

    /// One change. The operations are 0 set, 1 delete, 2 append and 3 subtract.
    pub struct AlterableConfig {
        name: String [0..],
        config_operation: i8 [0..],
        value: Option<String> [0..],
    }

    /// Whether each resource was changed.
    pub struct IncrementalAlterConfigsResponse {
        throttle_time_ms: i32 [0..],
        responses: Vec<AlterConfigsResult> [0..],
    }

    /// The result for one resource.
    pub struct AlterConfigsResult {
        error_code: ErrorCode [0..],
        error_message: Option<String> [0..],
        resource_type: i8 [0..],
        resource_name: String [0..],
    }
}

impl Request for IncrementalAlterConfigsRequest {
    type Response = IncrementalAlterConfigsResponse;
}
