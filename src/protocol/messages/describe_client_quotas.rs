use crate::protocol::declare::api;
use crate::protocol::{ErrorCode, Request};

api! {
    DESCRIBE_CLIENT_QUOTAS [0..=1, throttle(0)]: DescribeClientQuotasRequest => DescribeClientQuotasResponse;

    /// Asks for the quotas of the entities that pass a filter. If `strict`, they may have no other parts.
    pub struct DescribeClientQuotasRequest {
        components: Vec<QuotaFilterPart> [0..],
        strict: bool [0..],
    }

    /// What one part of an entity must be. The match types are 0 this name, 1 the default and 2 any name.
    pub struct QuotaFilterPart {
        entity_type: String [0..],
        match_type: i8 [0..],
        r#match: Option<String> [0..],
    }

    /// Those entities and their quotas.
    pub struct DescribeClientQuotasResponse {
        throttle_time_ms: i32 [0..],
        error_code: ErrorCode [0..],
        error_message: Option<String> [0..],
        entries: Option<Vec<DescribedQuotas>> [0..],
    }

    /// One entity's quotas.
    pub struct DescribedQuotas {
        entity: Vec<QuotaEntityPart> [0..],
        values: Vec<QuotaValue> [0..],
    }

    /// A user, a client id or an address. `None` is the default for those with no quota of their own.
    pub struct QuotaEntityPart {
        entity_type: String [0..],
        entity_name: Option<String> [0..],
    }

    /// One quota.
    pub struct QuotaValue {
        key: String [0..],
        value: f64 [0..],
    }
}

impl Request for DescribeClientQuotasRequest {
    type Response = DescribeClientQuotasResponse;
}
