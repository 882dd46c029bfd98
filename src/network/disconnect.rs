use std::io;
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use thiserror::Error;

use super::{AuthenticationError, ConnectionId};

/// A connection that ended without the caller asking.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Disconnect {
    /// The connection.
    pub id: ConnectionId,
    /// The other end.
    pub peer: SocketAddr,
    /// How far it had come.
    pub state: ChannelState,
    /// What happened.
    pub cause: DisconnectCause,
    /// A send was under way, and it is certain that the peer did not get all of it.
    pub send_abandoned: bool,
}

/// The state that a connection ended in.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum ChannelState {
    /// TCP never came up.
    NotConnected,
    /// It broke during the transport's handshake or during authentication.
    Authenticating,
    /// One side refused the other.
    AuthenticationFailed,
    /// It was in use.
    Ready,
    /// It was idle too long, or too slow over a frame or over authenticating.
    Expired,
    /// A write failed.
    FailedSend,
}

/// Why a connection ended.
#[derive(Clone, Debug, Error)]
#[non_exhaustive]
pub enum DisconnectCause {
    /// The peer closed it between frames.
    #[error("the peer closed the connection")]
    PeerClosed,
    /// The peer closed it inside a frame.
    #[error("the peer closed the connection {received} bytes into a frame")]
    #[non_exhaustive]
    CutFrame {
        /// How much had arrived, the length included.
        received: usize,
    },
    /// A frame's length is negative or above the limit.
    #[error("a frame claims {claimed} bytes, outside the limits of 0 and {limit}{}", explain_length(*.claimed))]
    #[non_exhaustive]
    InvalidLength {
        /// The four bytes that should have been a length.
        claimed: i32,
        /// The most that is allowed.
        limit: usize,
    },
    /// The socket or the transport failed.
    #[error(transparent)]
    Io(Arc<io::Error>),
    /// One side refused the other.
    #[error(transparent)]
    Authentication(AuthenticationError),
    /// No byte moved for this long.
    #[error("the connection was idle for {0:?}")]
    Idle(Duration),
    /// A frame was still not whole after this long.
    #[error("a frame was still not whole after {0:?}")]
    FrameTimeout(Duration),
    /// An accepted connection had not finished its handshake and its authentication after this long.
    #[error("the peer had not authenticated after {0:?}")]
    AuthenticationTimeout(Duration),
}

fn explain_length(claimed: i32) -> &'static str {
    match &claimed.to_be_bytes() {
        b"HTTP" | b"GET " | b"POST" | b"HEAD" | b"PUT " | b"PRI " => {
            "; the peer speaks HTTP, so check the port"
        }
        [0x15 | 0x16, 0x03, ..] => {
            "; the peer speaks TLS and this end does not, so check the port and the security protocol"
        }
        bytes if claimed < 0 || bytes.iter().all(|byte| matches!(byte, b' '..=b'~')) => {
            "; the peer does not seem to speak Kafka's protocol, so check the port"
        }
        _ => "; if the peer does speak Kafka's protocol, the limit is too low for it",
    }
}

impl From<io::Error> for DisconnectCause {
    fn from(error: io::Error) -> Self {
        error.downcast().map_or_else(|error| Self::Io(Arc::new(error)), Self::Authentication)
    }
}
