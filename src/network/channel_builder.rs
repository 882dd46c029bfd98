use std::io;
use std::net::SocketAddr;

use super::{Authenticator, Plaintext, TransportLayer};

/// Gives each new channel its security.
pub trait ChannelBuilder: Send + Sync {
    /// The channel's transport.
    ///
    /// # Errors
    /// If it cannot be made for this peer. The connection then fails.
    fn transport(&self, peer: &Peer<'_>) -> io::Result<Box<dyn TransportLayer>>;

    /// The exchange that follows the transport's handshake, if there is one.
    ///
    /// # Errors
    /// If it cannot be made for this peer. The connection then fails.
    fn authenticator(&self, peer: &Peer<'_>) -> io::Result<Option<Box<dyn Authenticator>>> {
        let _ = peer;
        Ok(None)
    }

    /// What its channels amount to, for handlers and for explaining failures.
    fn security_protocol(&self) -> SecurityProtocol {
        SecurityProtocol::Plaintext
    }
}

impl ChannelBuilder for Plaintext {
    fn transport(&self, _: &Peer<'_>) -> io::Result<Box<dyn TransportLayer>> {
        Ok(Box::new(Self))
    }
}

/// Kafka's `security.protocol`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum SecurityProtocol {
    /// Neither TLS nor SASL.
    Plaintext,
    /// TLS.
    Ssl,
    /// SASL.
    SaslPlaintext,
    /// SASL inside TLS.
    SaslSsl,
}

impl SecurityProtocol {
    /// Whether it has TLS.
    pub fn has_tls(self) -> bool {
        matches!(self, Self::Ssl | Self::SaslSsl)
    }

    /// Whether it has SASL.
    pub fn has_sasl(self) -> bool {
        matches!(self, Self::SaslPlaintext | Self::SaslSsl)
    }

    pub(crate) fn of(has_tls: bool, has_sasl: bool) -> Self {
        match (has_tls, has_sasl) {
            (false, false) => Self::Plaintext,
            (true, false) => Self::Ssl,
            (false, true) => Self::SaslPlaintext,
            (true, true) => Self::SaslSsl,
        }
    }
}

/// The other end of a new channel.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Peer<'a> {
    /// Its address.
    pub address: SocketAddr,
    /// The name that the address was looked up from, which its certificate must match.
    pub host: Option<&'a str>,
    /// Which end we are.
    pub role: Role,
}

impl<'a> Peer<'a> {
    /// A server to connect to, known by a name as well as an address.
    pub fn named(host: &'a str, address: SocketAddr) -> Self {
        Self { host: Some(host), ..address.into() }
    }
}

impl From<SocketAddr> for Peer<'_> {
    fn from(address: SocketAddr) -> Self {
        Self { address, host: None, role: Role::Client }
    }
}

/// Our end of a channel. It decides how far the peer is trusted with memory.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    /// We connected. Responses are always read, each into a buffer of its full length.
    Client,
    /// We accepted. A buffer grows with the bytes that arrive, and waits for room in the pool.
    Server,
}
