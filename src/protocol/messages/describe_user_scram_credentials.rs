use crate::protocol::declare::api;
use crate::protocol::{ErrorCode, Request};

api! {
    DESCRIBE_USER_SCRAM_CREDENTIALS [0..=0, throttle(0)]: DescribeUserScramCredentialsRequest => DescribeUserScramCredentialsResponse;

    /// Asks which SCRAM credentials users have. With `users` null or empty, it asks about all.
    pub struct DescribeUserScramCredentialsRequest {
        users: Option<Vec<ScramUserName>> [0..],
    }

    /// One user.
    pub struct ScramUserName {
        name: String [0..],
    }

    /// Each user's credentials, without their secrets.
    pub struct DescribeUserScramCredentialsResponse {
        throttle_time_ms: i32 [0..],
        error_code: ErrorCode [0..],
        error_message: Option<String> [0..],
        results: Vec<DescribedScramUser> [0..],
    }

    /// The result for one user.
    pub struct DescribedScramUser {
        user: String [0..],
        error_code: ErrorCode [0..],
        error_message: Option<String> [0..],
        credential_infos: Vec<DescribedScramCredential> [0..],
    }

    /// One credential. Mechanism 1 is SHA-256, and 2 is SHA-512.
    pub struct DescribedScramCredential {
        mechanism: i8 [0..],
        iterations: i32 [0..],
    }
}

impl Request for DescribeUserScramCredentialsRequest {
    type Response = DescribeUserScramCredentialsResponse;
}
