use crate::common::NodeId;
use crate::protocol::declare::api;
use crate::protocol::{ErrorCode, Request};

api! {
    UNREGISTER_BROKER [0..=0, throttle(0)]: UnregisterBrokerRequest => UnregisterBrokerResponse;

    /// Makes the controllers forget a broker that has gone for good.
    pub struct UnregisterBrokerRequest {
        broker_id: NodeId [0..],
    }

    /// Whether they have.
    pub struct UnregisterBrokerResponse {
        throttle_time_ms: i32 [0..],
        error_code: ErrorCode [0..],
        error_message: Option<String> [0..],
    }
}

impl Request for UnregisterBrokerRequest {
    type Response = UnregisterBrokerResponse;
}

api! {
    UNREGISTER_CONTROLLER [0..=0, throttle(0)]: UnregisterControllerRequest => UnregisterControllerResponse;

    /// Makes the controllers forget one of their own that has gone for good.
    pub struct UnregisterControllerRequest {
        controller_id: NodeId [0..],
    }

    /// Whether they have.
    pub struct UnregisterControllerResponse {
        throttle_time_ms: i32 [0..],
        error_code: ErrorCode [0..],
        error_message: Option<String> [0..],
    }
}

impl Request for UnregisterControllerRequest {
    type Response = UnregisterControllerResponse;
}
