use super::QuotaEntityPart;
use crate::protocol::declare::api;
use crate::protocol::{ErrorCode, Request};

api! {
    ALTER_CLIENT_QUOTAS [0..=1, throttle(0)]: AlterClientQuotasRequest => AlterClientQuotasResponse;

    /// Sets and removes quotas.
    pub struct AlterClientQuotasRequest {
        entries: Vec<QuotaAlteration> [0..],
        validate_only: bool [0..],
    }

    /// The changes to one entity.
    pub struct QuotaAlteration {
        entity: Vec<QuotaEntityPart> [0..],
        ops: Vec<QuotaOperation> [0..],
    }

    /// One change.
    pub struct QuotaOperation {
        key: String [0..],
        value: f64 [0..],
        remove: bool [0..],
    }

    /// Whether each entity was changed.
    pub struct AlterClientQuotasResponse {
        throttle_time_ms: i32 [0..],
        entries: Vec<QuotaAlterationResult> [0..],
    }

    /// The result for one entity.
    pub struct QuotaAlterationResult {
        error_code: ErrorCode [0..],
        error_message: Option<String> [0..],
        entity: Vec<QuotaEntityPart> [0..],
    }
}

impl Request for AlterClientQuotasRequest {
    type Response = AlterClientQuotasResponse;
}
