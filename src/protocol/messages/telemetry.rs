use bytes::Bytes;

use crate::common::Uuid;
use crate::protocol::declare::api;
use crate::protocol::{ErrorCode, Request};

api! {
    GET_TELEMETRY_SUBSCRIPTIONS [0..=0, throttle(0)]: GetTelemetrySubscriptionsRequest => GetTelemetrySubscriptionsResponse;

    /// Asks which of a client's metrics the cluster wants (KIP-714). A zero id asks for a new one.
    pub struct GetTelemetrySubscriptionsRequest {
        client_instance_id: Uuid [0..],
    }

    /// What to push, and how often.
    pub struct GetTelemetrySubscriptionsResponse {
        throttle_time_ms: i32 [0..],
        error_code: ErrorCode [0..],
        client_instance_id: Uuid [0..],
        subscription_id: i32 [0..],
        accepted_compression_types: Vec<i8> [0..],
        push_interval_ms: i32 [0..],
        telemetry_max_bytes: i32 [0..],
        delta_temporality: bool [0..],
        requested_metrics: Vec<String> [0..],
    }
}

impl Request for GetTelemetrySubscriptionsRequest {
    type Response = GetTelemetrySubscriptionsResponse;
}

api! {
    PUSH_TELEMETRY [0..=0, throttle(0)]: PushTelemetryRequest => PushTelemetryResponse;

    /// Carries a client's metrics, in OpenTelemetry's format.
    pub struct PushTelemetryRequest {
        client_instance_id: Uuid [0..],
        subscription_id: i32 [0..],
        terminating: bool [0..],
        compression_type: i8 [0..],
        metrics: Bytes [0..],
    }

    /// Whether they were taken.
    pub struct PushTelemetryResponse {
        throttle_time_ms: i32 [0..],
        error_code: ErrorCode [0..],
    }
}

impl Request for PushTelemetryRequest {
    type Response = PushTelemetryResponse;
}
