use std::fmt;

use bytes::Bytes;

use crate::protocol::declare::api;
use crate::protocol::{DecodeError, EncodeError, ErrorCode, Reader, Request, Wire, Writer};

api! {
    SASL_HANDSHAKE [0..=1]: SaslHandshakeRequest => SaslHandshakeResponse;

    /// Picks a SASL mechanism. After version 0, its tokens are bare frames.
    pub struct SaslHandshakeRequest {
        mechanism: String [0..],
    }

    /// Says whether the listener has that mechanism, and which it has.
    pub struct SaslHandshakeResponse {
        error_code: ErrorCode [0..],
        mechanisms: Vec<String> [0..],
    }
}

impl Request for SaslHandshakeRequest {
    type Response = SaslHandshakeResponse;
}

api! {
    SASL_AUTHENTICATE [0..=2]: SaslAuthenticateRequest => SaslAuthenticateResponse;

    /// Carries one of the client's tokens.
    pub struct SaslAuthenticateRequest {
        auth_bytes: SecretBytes [0..],
    }

    /// Carries the server's token, or its refusal.
    pub struct SaslAuthenticateResponse {
        error_code: ErrorCode [0..],
        error_message: Option<String> [0..] = Some(String::new()),
        auth_bytes: SecretBytes [0..],
        /// Above 0, the client must authenticate again within this time.
        session_lifetime_ms: i64 [1.., ignorable, may_be_cut],
    }
}

impl Request for SaslAuthenticateRequest {
    type Response = SaslAuthenticateResponse;
}

/// Bytes that `Debug` does not show.
#[derive(Clone, Default, PartialEq, Eq)]
pub struct SecretBytes(pub Bytes);

impl fmt::Debug for SecretBytes {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("<secret>")
    }
}

impl Wire for SecretBytes {
    fn write(&self, out: &mut Writer) -> Result<(), EncodeError> {
        self.0.write(out)
    }

    fn read(input: &mut Reader<'_>) -> Result<Self, DecodeError> {
        Bytes::read(input).map(Self)
    }
}
