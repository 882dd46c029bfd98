use crate::protocol::declare::api;
use crate::protocol::{ErrorCode, Request};

api! {
    UPDATE_FEATURES [0..=2, throttle(0)]: UpdateFeaturesRequest => UpdateFeaturesResponse;

    /// Changes the levels at which the cluster runs features.
    pub struct UpdateFeaturesRequest {
        timeout_ms: i32 [0..] = 60_000,
        feature_updates: Vec<UpdatableFeature> [0..],
        validate_only: bool [1..],
    }

    /// One new level. The types are 1 upgrade, 2 safe downgrade and 3 unsafe downgrade.
    pub struct UpdatableFeature {
        feature: String [0..],
        max_version_level: i16 [0..],
        allow_downgrade: bool [0..=0],
        upgrade_type: i8 [1..] = 1,
    }

    /// Whether they were changed. From version 2 that is all of them or none.
    pub struct UpdateFeaturesResponse {
        throttle_time_ms: i32 [0..],
        error_code: ErrorCode [0..],
        error_message: Option<String> [0..],
        results: Vec<UpdatedFeature> [0..=1, ignorable],
    }

    /// The result for one feature.
    pub struct UpdatedFeature {
        feature: String [0..],
        error_code: ErrorCode [0..],
        error_message: Option<String> [0..],
    }
}

impl Request for UpdateFeaturesRequest {
    type Response = UpdateFeaturesResponse;
}
