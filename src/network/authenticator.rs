use std::io;

use bytes::Bytes;
use thiserror::Error;

use super::NetworkSend;

/// An exchange of frames that must succeed, after the transport's handshake, before a channel is ready.
pub trait Authenticator: Send {
    /// Says what to do next. `received` is the frame that the last step asked for, if it asked for one.
    /// It must not wait.
    fn step(&mut self, received: Option<Bytes>) -> Result<AuthenticationStep, AuthenticationError>;

    /// Who the peer proved to be, once the exchange is done.
    fn principal(&self) -> Option<&str> {
        None
    }

    /// The largest frame to accept from a peer that has proved nothing yet. By default 512 KiB.
    fn max_receive_size(&self) -> usize {
        512 * 1024
    }
}

/// What an [`Authenticator`] wants next.
#[derive(Debug)]
#[non_exhaustive]
pub enum AuthenticationStep {
    /// Write this frame, then step again.
    Send(NetworkSend),
    /// Step again with the peer's next frame.
    Receive,
    /// The channel is ready.
    Done,
}

/// One side refused the other. Trying again with the same credentials will not help.
#[derive(Clone, Debug, PartialEq, Eq, Error)]
#[error("authentication failed: {message}")]
pub struct AuthenticationError {
    message: String,
}

impl AuthenticationError {
    /// An error with this explanation. It may quote the peer, since control characters are escaped here.
    pub fn new(message: impl AsRef<str>) -> Self {
        Self { message: crate::common::Escaped(message.as_ref()).to_string() }
    }
}

impl From<AuthenticationError> for io::Error {
    fn from(error: AuthenticationError) -> Self {
        Self::new(io::ErrorKind::PermissionDenied, error)
    }
}
