use super::{AlterConfigsResult, CreatableConfig};
use crate::protocol::Request;
use crate::protocol::declare::api;

api! {
    ALTER_CONFIGS [0..=2, throttle(1)]: AlterConfigsRequest => AlterConfigsResponse;

    /// Replaces all of each resource's own settings. IncrementalAlterConfigs changes only those that it names.
    pub struct AlterConfigsRequest {
        resources: Vec<ReplacedConfigs> [0..],
        validate_only: bool [0..],
    }

    /// What one resource is to have.
    pub struct ReplacedConfigs {
        resource_type: i8 [0..],
        resource_name: String [0..],
        configs: Vec<CreatableConfig> [0..],
    }

    /// Whether each resource was changed.
    pub struct AlterConfigsResponse {
        throttle_time_ms: i32 [0..],
        responses: Vec<AlterConfigsResult> [0..],
    }
}

impl Request for AlterConfigsRequest {
    type Response = AlterConfigsResponse;
}
