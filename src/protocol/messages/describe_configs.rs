use crate::protocol::declare::api;
use crate::protocol::{ErrorCode, Request};

api! {
    DESCRIBE_CONFIGS [1..=4, throttle(2)]: DescribeConfigsRequest => DescribeConfigsResponse;

    /// Asks for the settings of topics, brokers and other resources.
    pub struct DescribeConfigsRequest {
        resources: Vec<DescribeConfigsResource> [0..],
        include_synonyms: bool [0..],
        include_documentation: bool [3..],
    }

    /// A resource. With no `configuration_keys`, all its settings are wanted.
    pub struct DescribeConfigsResource {
        resource_type: i8 [0..],
        resource_name: String [0..],
        configuration_keys: Option<Vec<String>> [0..],
    }

    /// Each resource's settings.
    pub struct DescribeConfigsResponse {
        throttle_time_ms: i32 [0..],
        results: Vec<DescribeConfigsResult> [0..],
    }

    /// The result for one resource.
    pub struct DescribeConfigsResult {
        error_code: ErrorCode [0..],
        error_message: Option<String> [0..],
        resource_type: i8 [0..],
        resource_name: String [0..],
        configs: Vec<DescribedConfig> [0..],
    }

    /// One setting. A sensitive one has no value.
    pub struct DescribedConfig {
        name: String [0..],
        value: Option<String> [0..],
        read_only: bool [0..],
        config_source: i8 [0..] = -1,
        is_sensitive: bool [0..],
        synonyms: Vec<DescribedConfigSynonym> [0..],
        config_type: i8 [3.., ignorable],
        documentation: Option<String> [3.., ignorable] = Some(String::new()),
    }

    /// One of the places that a setting could take its value from.
    pub struct DescribedConfigSynonym {
        name: String [0..],
        value: Option<String> [0..],
        source: i8 [0..],
    }
}

impl Request for DescribeConfigsRequest {
    type Response = DescribeConfigsResponse;
}
