use bytes::Bytes;

use super::SecretBytes;
use crate::protocol::declare::api;
use crate::protocol::{ErrorCode, Request};

api! {
    ALTER_USER_SCRAM_CREDENTIALS [0..=0, throttle(0)]: AlterUserScramCredentialsRequest => AlterUserScramCredentialsResponse;

    /// Sets and deletes SCRAM credentials. It may name each user once.
    pub struct AlterUserScramCredentialsRequest {
        deletions: Vec<ScramCredentialDeletion> [0..],
        upsertions: Vec<ScramCredentialUpsertion> [0..],
    }

    /// A credential to delete.
    pub struct ScramCredentialDeletion {
        name: String [0..],
        mechanism: i8 [0..],
    }

    /// A credential to add or replace.
    pub struct ScramCredentialUpsertion {
        name: String [0..],
        mechanism: i8 [0..],
        iterations: i32 [0..],
        salt: Bytes [0..],
        salted_password: SecretBytes [0..],
    }

    /// Whether each user was changed.
    pub struct AlterUserScramCredentialsResponse {
        throttle_time_ms: i32 [0..],
        results: Vec<AlteredScramUser> [0..],
    }

    /// The result for one user.
    pub struct AlteredScramUser {
        user: String [0..],
        error_code: ErrorCode [0..],
        error_message: Option<String> [0..],
    }
}

impl Request for AlterUserScramCredentialsRequest {
    type Response = AlterUserScramCredentialsResponse;
}
