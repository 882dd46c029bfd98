use super::SecretBytes;
use crate::protocol::declare::api;
use crate::protocol::{ErrorCode, Request};

api! {
    CREATE_DELEGATION_TOKEN [1..=3, throttle(1)]: CreateDelegationTokenRequest => CreateDelegationTokenResponse;

    /// Asks for a token that logs in as its owner. With no owner named, that is whoever asks.
    pub struct CreateDelegationTokenRequest {
        owner_principal_type: Option<String> [3..] = Some(String::new()),
        owner_principal_name: Option<String> [3..] = Some(String::new()),
        renewers: Vec<TokenPrincipal> [0..],
        /// -1 takes the broker's limit.
        max_lifetime_ms: i64 [0..],
    }

    /// An owner or a renewer, such as the `User` named `alice`.
    pub struct TokenPrincipal {
        principal_type: String [0..],
        principal_name: String [0..],
    }

    /// The new token.
    pub struct CreateDelegationTokenResponse {
        error_code: ErrorCode [0..],
        principal_type: String [0..],
        principal_name: String [0..],
        token_requester_principal_type: String [3..],
        token_requester_principal_name: String [3..],
        issue_timestamp_ms: i64 [0..],
        expiry_timestamp_ms: i64 [0..],
        max_timestamp_ms: i64 [0..],
        token_id: String [0..],
        hmac: SecretBytes [0..],
        throttle_time_ms: i32 [0..],
    }
}

impl Request for CreateDelegationTokenRequest {
    type Response = CreateDelegationTokenResponse;
}

api! {
    RENEW_DELEGATION_TOKEN [1..=2, throttle(1)]: RenewDelegationTokenRequest => RenewDelegationTokenResponse;

    /// Puts a token's expiry off.
    pub struct RenewDelegationTokenRequest {
        hmac: SecretBytes [0..],
        renew_period_ms: i64 [0..],
    }

    /// When it now expires.
    pub struct RenewDelegationTokenResponse {
        error_code: ErrorCode [0..],
        expiry_timestamp_ms: i64 [0..],
        throttle_time_ms: i32 [0..],
    }
}

impl Request for RenewDelegationTokenRequest {
    type Response = RenewDelegationTokenResponse;
}

api! {
    EXPIRE_DELEGATION_TOKEN [1..=2, throttle(1)]: ExpireDelegationTokenRequest => ExpireDelegationTokenResponse;

    /// Ends a token after a time, or at once if that is negative.
    pub struct ExpireDelegationTokenRequest {
        hmac: SecretBytes [0..],
        expiry_time_period_ms: i64 [0..],
    }

    /// When it now expires.
    pub struct ExpireDelegationTokenResponse {
        error_code: ErrorCode [0..],
        expiry_timestamp_ms: i64 [0..],
        throttle_time_ms: i32 [0..],
    }
}

impl Request for ExpireDelegationTokenRequest {
    type Response = ExpireDelegationTokenResponse;
}

api! {
    DESCRIBE_DELEGATION_TOKEN [1..=3, throttle(1)]: DescribeDelegationTokenRequest => DescribeDelegationTokenResponse;

    /// Asks for some owners' tokens, or with `None` for all that the user may see.
    pub struct DescribeDelegationTokenRequest {
        owners: Option<Vec<TokenPrincipal>> [0..],
    }

    /// The tokens.
    pub struct DescribeDelegationTokenResponse {
        error_code: ErrorCode [0..],
        tokens: Vec<DescribedDelegationToken> [0..],
        throttle_time_ms: i32 [0..],
    }

    /// One token.
    pub struct DescribedDelegationToken {
        principal_type: String [0..],
        principal_name: String [0..],
        token_requester_principal_type: String [3..],
        token_requester_principal_name: String [3..],
        issue_timestamp: i64 [0..],
        expiry_timestamp: i64 [0..],
        max_timestamp: i64 [0..],
        token_id: String [0..],
        hmac: SecretBytes [0..],
        renewers: Vec<TokenPrincipal> [0..],
    }
}

impl Request for DescribeDelegationTokenRequest {
    type Response = DescribeDelegationTokenResponse;
}
