use std::time::{Duration, Instant, SystemTime};
use std::{fmt, io};

use bytes::Bytes;
use thiserror::Error;

use super::NetworkSend;
use crate::common::{Escaped, Waker};
use crate::io::Helper;

/// How much of an explanation is kept, since a peer may have written it.
const MAX_MESSAGE: usize = 1024;

/// An exchange of frames that must succeed, after the transport's handshake, before a channel is ready.
pub trait Authenticator: Send {
    /// Says what to do next. `received` is the frame that the last step asked for, if it asked for one.
    /// It must not wait.
    ///
    /// A step after `Done` starts a renewal. A server's comes with the frame that asked for it.
    ///
    /// # Errors
    /// One that is made from an [`AuthenticationError`] is a refusal. Any other is an ordinary disconnect.
    fn step(
        &mut self,
        received: Option<Bytes>,
        context: &AuthenticationContext<'_>,
    ) -> io::Result<AuthenticationStep>;

    /// Whether a frame that a client gets during a renewal is for it. Others answer earlier requests.
    fn claims(&self, frame: &[u8]) -> bool {
        let _ = frame;
        true
    }

    /// Who the peer proved to be, once the exchange is done.
    fn principal(&self) -> Option<&str> {
        None
    }

    /// The largest frame to accept from a peer that has proved nothing yet. By default 512 KiB.
    fn max_receive_size(&self) -> usize {
        512 * 1024
    }
}

/// What a step of authentication may need to know.
#[non_exhaustive]
pub struct AuthenticationContext<'a> {
    /// The loop's clock.
    pub now: Instant,
    /// The time of day.
    pub wall_time: SystemTime,
    /// Ends a step that waits.
    pub waker: &'a Waker,
    /// The peer's own certificate, in DER, if the transport has verified one.
    pub peer_certificate: Option<&'a [u8]>,
    pub(crate) helper: &'a dyn Helper,
    /// For jitter. It is no secret.
    pub(crate) random_fraction: f64,
}

impl fmt::Debug for AuthenticationContext<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("AuthenticationContext").field("wall_time", &self.wall_time).finish_non_exhaustive()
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
    /// Step again when the context's waker has been woken, or perhaps sooner.
    Wait,
    /// Step again after this long.
    Delay(Duration),
    /// The channel is ready. If there is a time, a client renews before its first send after it, and a server's
    /// session then expires.
    Done(Option<Duration>),
}

/// One side refused the other. Trying again with the same credentials will not help.
#[derive(Clone, Debug, PartialEq, Eq, Error)]
#[error("authentication failed: {message}")]
pub struct AuthenticationError {
    message: String,
}

impl AuthenticationError {
    /// An error with this explanation. It may quote the peer, since it is cut to 1 KiB and escaped here.
    pub fn new(message: impl AsRef<str>) -> Self {
        let message = message.as_ref();
        Self { message: Escaped(&message[..message.floor_char_boundary(MAX_MESSAGE)]).to_string() }
    }

    /// The explanation.
    pub fn message(&self) -> &str {
        &self.message
    }
}

impl From<AuthenticationError> for io::Error {
    fn from(error: AuthenticationError) -> Self {
        Self::new(io::ErrorKind::PermissionDenied, error)
    }
}
