use std::fmt;
use std::net::SocketAddr;
use std::sync::Arc;

use bytes::Bytes;

use crate::network::{ConnectionId, SecurityProtocol};
use crate::protocol::{DecodeError, DecodeErrorKind, Request, RequestHeader};

/// Names one accepted connection. No other in this process has had the same id, or ever will.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct ClientConnectionId {
    pub(super) processor: u64,
    pub(super) channel: ConnectionId,
}

/// Who is at the other end of a connection, and how they came in.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct ConnectionInfo {
    /// The connection.
    pub id: ClientConnectionId,
    /// The client's address.
    pub peer: SocketAddr,
    /// The listener's name.
    pub listener: Arc<str>,
    /// The address that the listener is bound to.
    pub listener_address: SocketAddr,
    /// How the listener is secured.
    pub security_protocol: SecurityProtocol,
    /// Who the client proved to be. It is known from the first request on.
    pub principal: Option<String>,
    /// The name and version of the client's software, once it has given them. They are its own unchecked words,
    /// of at most 255 bytes each.
    pub software: Option<(String, String)>,
}

/// A request whose header has been read.
#[derive(Clone)]
#[non_exhaustive]
pub struct IncomingRequest {
    /// Where it came from.
    pub connection: Arc<ConnectionInfo>,
    /// Its header.
    pub header: RequestHeader,
    /// Its body. The buffer returns to the memory pool when this and all slices of it are dropped.
    pub body: Bytes,
}

impl IncomingRequest {
    /// Decodes the body, which must belong to `R`'s API.
    ///
    /// # Errors
    /// If the request is of another API or of a version that `R` lacks, or its body is malformed.
    pub fn decode<R: Request>(&self) -> Result<R, DecodeError> {
        if self.header.api_key != R::KEY {
            return Err(DecodeErrorKind::WrongApi(self.header.api_key).into());
        }
        R::decode(&self.body, self.header.api_version)
    }
}

impl fmt::Debug for IncomingRequest {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        // The body may hold credentials.
        f.debug_struct("IncomingRequest")
            .field("connection", &self.connection)
            .field("header", &self.header)
            .field("size", &self.body.len())
            .finish()
    }
}
