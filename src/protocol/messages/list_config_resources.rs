use crate::protocol::declare::api;
use crate::protocol::{ErrorCode, Request};

api! {
    LIST_CONFIG_RESOURCES [0..=1, throttle(0)]: ListConfigResourcesRequest => ListConfigResourcesResponse;

    /// Asks what has settings. An empty list asks for every type, and version 0 for clients' metrics alone.
    pub struct ListConfigResourcesRequest {
        resource_types: Vec<i8> [1..],
    }

    /// The resources.
    pub struct ListConfigResourcesResponse {
        throttle_time_ms: i32 [0..],
        error_code: ErrorCode [0..],
        config_resources: Vec<ListedConfigResource> [0..],
    }

    /// One resource.
    pub struct ListedConfigResource {
        resource_name: String [0..],
        resource_type: i8 [1.., ignorable] = 16,
    }
}

impl Request for ListConfigResourcesRequest {
    type Response = ListConfigResourcesResponse;
}
