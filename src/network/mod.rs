//! [`KSelector`] and what it is made of. This layer knows frames, not messages.
//!
//! A frame is a 32-bit big-endian length and then that many bytes.

mod authenticator;
mod channel;
mod channel_builder;
mod config;
mod disconnect;
mod frame_reader;

mod link;
mod login;
mod memory_pool;
mod metrics;

mod schedule;
mod selector;
mod send;
mod slot_list;
mod socket;
mod socks5;
mod stopwatch;
mod transport;
mod work_budget;

use std::fmt;

use bytes::Bytes;

pub use authenticator::{AuthenticationContext, AuthenticationError, AuthenticationStep, Authenticator};
pub use channel_builder::{ChannelBuilder, Peer, Role, SecurityProtocol};
pub use config::SelectorConfig;
pub use disconnect::{ChannelState, Disconnect, DisconnectCause};
pub use memory_pool::MemoryPool;
pub use metrics::SelectorMetrics;

pub use selector::KSelector;
pub use send::{NetworkSend, SendError};
pub use socket::Socket;
pub(crate) use socks5::{Socks5Channels, is_proxy_failure};
pub use transport::{Plaintext, TransportLayer};

/// Names one connection of one [`KSelector`]. An id is never given out twice, so a stale one reaches nobody.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct ConnectionId {
    serial: u64,
    slot: usize,
}

impl ConnectionId {
    /// A small number that no other open connection has, for indexing a table. It is reused after a close.
    pub fn slot(self) -> usize {
        self.slot
    }
}

impl fmt::Display for ConnectionId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "connection {}", self.serial)
    }
}

/// A whole frame that arrived.
#[derive(Clone)]
#[non_exhaustive]
pub struct NetworkReceive {
    /// Where it came from.
    pub source: ConnectionId,
    /// The frame without its length. It keeps its whole buffer charged to the [`MemoryPool`].
    pub payload: Bytes,
}

impl fmt::Debug for NetworkReceive {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        // A frame may hold credentials.
        f.debug_struct("NetworkReceive")
            .field("source", &self.source)
            .field("size", &self.payload.len())
            .finish()
    }
}

#[cfg(test)]
mod tests;
