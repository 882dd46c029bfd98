use std::io;

use thiserror::Error;

use crate::client::{ConfigError, RequestError};
use crate::protocol::{ApiKey, DecodeError, EncodeError};

/// Why a proxy could not be made.
#[derive(Debug, Error)]
#[non_exhaustive]
pub enum ProxyError {
    /// The settings for the connections to the cluster are wrong.
    #[error(transparent)]
    Upstream(#[from] ConfigError),
    /// It cannot listen, or has no address to give to clients.
    #[error(transparent)]
    Io(#[from] io::Error),
}

/// Why one client's connection is closed.
#[derive(Debug, Error)]
pub(super) enum Fault {
    #[error("{0} version {1} is not offered")]
    NotOffered(ApiKey, i16),
    #[error("the filter has refused its {0} request")]
    Refused(ApiKey),
    #[error("the filter has set acks to 0 for a client that waits for a response")]
    NoResponse,
    #[error(transparent)]
    Decode(#[from] DecodeError),
    #[error(transparent)]
    Encode(#[from] EncodeError),
    #[error(transparent)]
    Request(#[from] RequestError),
    #[error(transparent)]
    Listen(#[from] io::Error),
}
