use std::error::Error;
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;
use std::{fmt, io};

use thiserror::Error;

use super::Node;
use crate::io::Detour;
use crate::network::{DisconnectCause, SecurityProtocol, is_proxy_failure};
use crate::protocol::{ApiKey, DecodeError, ErrorCode};

/// Why a connection failed. Its text gives the address, what happened and the likely cause.
#[derive(Clone, Debug)]
pub struct ConnectionError(Arc<Details>);

#[derive(Debug)]
struct Details {
    node: Node,
    address: Option<SocketAddr>,
    detour: Option<Arc<Detour>>,
    protocol: SecurityProtocol,
    stage: Stage,
    kind: ConnectionErrorKind,
}

/// How far a connection had come, which says a lot about the cause.
#[derive(Clone, Copy, Debug, PartialEq, PartialOrd)]
pub(super) enum Stage {
    Lookup,
    Tcp,
    Authentication,
    ApiVersions,
    /// A request is out, and none has been answered since ApiVersions.
    FirstRequest,
    InUse,
}

/// What happened to a connection.
#[derive(Clone, Debug, Error)]
#[non_exhaustive]
pub enum ConnectionErrorKind {
    /// The host's name could not be resolved.
    #[error("the name lookup failed: {0}")]
    Lookup(Arc<io::Error>),
    /// The socket, the framing or authentication failed, or the connection was idle.
    #[error("{0}")]
    Network(DisconnectCause),
    /// The lookup, TCP and authentication together took longer than this.
    #[error("the connection was not set up after {0:.1?}")]
    SetupTimeout(Duration),
    /// A request went unanswered.
    #[error("no answer to {api} after {timeout:?}")]
    #[non_exhaustive]
    RequestTimeout {
        /// The request's API.
        api: ApiKey,
        /// Its timeout.
        timeout: Duration,
    },
    /// A response does not answer the oldest request.
    #[error("a response has correlation id {found} in place of {expected}")]
    #[non_exhaustive]
    WrongCorrelationId {
        /// The oldest request's id.
        expected: i32,
        /// The response's.
        found: i32,
    },
    /// A frame arrived that nothing had asked for.
    #[error("a response came with no request in flight")]
    UnexpectedResponse,
    /// A response could not be decoded.
    #[error("cannot decode the response to {api} v{version}: {error}")]
    #[non_exhaustive]
    BadResponse {
        /// The request's API.
        api: ApiKey,
        /// Its version.
        version: i16,
        /// What is wrong.
        error: DecodeError,
    },
    /// The broker answered ApiVersions with an error.
    #[error("ApiVersions was refused with {0}")]
    VersionsRefused(ErrorCode),
    /// The client went back to its bootstrap servers.
    #[error("the connection was closed to start again from the bootstrap servers")]
    Rebootstrap,
    /// The metadata showed a new cluster id, and this connection may lead to the old cluster.
    #[error("the connection was closed since the cluster's id changed")]
    ClusterReplaced,
    /// The caller closed it.
    #[error("the connection was closed on request")]
    Requested,
    /// It has not failed, but it is being set up or owes a response. Only diagnoses report this.
    #[error("no answer yet")]
    StillWaiting,
}

impl ConnectionError {
    pub(super) fn new(
        node: Node,
        address: Option<SocketAddr>,
        detour: Option<Arc<Detour>>,
        protocol: SecurityProtocol,
        stage: Stage,
        kind: ConnectionErrorKind,
    ) -> Self {
        Self(Arc::new(Details { node, address, detour, protocol, stage, kind }))
    }

    /// The broker.
    pub fn node(&self) -> &Node {
        &self.0.node
    }

    /// The IP address that was tried, if the lookup got that far. With a dialer it is that of the tunnel or the proxy.
    pub fn address(&self) -> Option<SocketAddr> {
        self.0.address
    }

    /// What happened.
    pub fn kind(&self) -> &ConnectionErrorKind {
        &self.0.kind
    }

    /// Whether a new connection may succeed with the same settings.
    pub fn is_retriable(&self) -> bool {
        !self.is_authentication()
    }

    /// Whether one side refused the other, so that retrying will not help. That is not so if a session was refused its
    /// renewal, since a broker also does that when the principal has changed, and takes a new connection.
    pub fn is_authentication(&self) -> bool {
        self.is_refusal() && self.0.stage <= Stage::ApiVersions
    }

    fn is_refusal(&self) -> bool {
        matches!(self.kind(), ConnectionErrorKind::Network(DisconnectCause::Authentication(_)))
    }

    /// Whether the host would not even try, for a reason of its own such as a lack of tokens.
    fn is_hosts_refusal(&self) -> bool {
        let is_own = |error: &io::Error| error.kind() == io::ErrorKind::Other;
        self.0.stage == Stage::Tcp
            && matches!(self.kind(), ConnectionErrorKind::Network(DisconnectCause::Io(error)) if is_own(error))
    }

    /// Whether we closed a connection that had nothing wrong with it.
    pub(super) fn is_routine(&self) -> bool {
        use ConnectionErrorKind::{ClusterReplaced, Network, Rebootstrap, Requested};
        matches!(self.kind(), Requested | Rebootstrap | ClusterReplaced | Network(DisconnectCause::Idle(_)))
    }

    fn likely_cause(&self) -> Option<&'static str> {
        use ConnectionErrorKind::*;
        use DisconnectCause::{CutFrame, InvalidLength, Io, PeerClosed};
        let is_silence = matches!(self.kind(), SetupTimeout(_) | RequestTimeout { .. } | StillWaiting);
        let has_proxy = self.0.detour.as_ref().is_some_and(|detour| detour.socks5.is_some());
        Some(match (self.0.stage, self.kind()) {
            _ if self.is_routine() || self.is_refusal() => return None,
            (_, Network(InvalidLength { .. }) | VersionsRefused(_)) => return None,
            (Stage::Lookup, _) => "check the host name and this machine's DNS",
            (Stage::Tcp, Network(Io(error))) if error.kind() == io::ErrorKind::ConnectionRefused => {
                if has_proxy {
                    "no proxy is listening there"
                } else {
                    "no broker is listening there"
                }
            }
            (Stage::Tcp, _) if is_silence => "the host may be down, or a firewall may be dropping packets",
            (Stage::Tcp, Network(Io(_))) => return None,
            (_, Network(Io(error))) if crate::security::is_explained(error) => return None,
            (_, Network(Io(error))) if is_proxy_failure(error) => return None,
            (Stage::Authentication, _) if is_silence && has_proxy => {
                "check that the proxy speaks SOCKS5 and can reach the broker, and the listener's security protocol"
            }
            (Stage::Authentication, _) if is_silence && self.0.protocol.has_sasl() => {
                "check that the provider of credentials answers, and that the listener uses the same security protocol"
            }
            (Stage::Authentication, _) => "check that the listener uses the same security protocol",
            (Stage::ApiVersions, _) if is_silence => {
                "the peer accepts connections but may not be a Kafka broker"
            }
            (Stage::ApiVersions, Network(PeerClosed | Io(_))) if self.0.protocol.has_tls() => {
                "the listener may need a client certificate, or may not be Kafka's"
            }
            (Stage::ApiVersions, Network(PeerClosed | Io(_))) => {
                "the listener may need TLS, or may not be Kafka's"
            }
            (Stage::Tcp | Stage::ApiVersions, _) => "the peer may not be a Kafka broker",
            (_, _) if is_silence && self.0.protocol.has_sasl() => {
                "the broker may be overloaded or cut off, or the provider of credentials may not be answering"
            }
            (_, _) if is_silence => "the broker may be overloaded or cut off",
            (Stage::FirstRequest, Network(PeerClosed | Io(_))) if !self.0.protocol.has_sasl() => {
                "the listener may need SASL, or the broker may have stopped or refused the request"
            }
            (_, Network(PeerClosed | CutFrame { .. } | Io(_))) => {
                "the broker may have stopped or refused a request"
            }
            _ => "the broker, or a proxy in between, is breaking the protocol",
        })
    }
}

impl fmt::Display for ConnectionError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Details { node, address, detour, protocol, stage, kind } = &*self.0;
        write!(f, "{node}")?;
        if let Some(detour) = detour {
            write!(f, " (by way of {detour})")?;
        } else if let Some(address) = address.filter(|_| node.ip().is_none()) {
            write!(f, " ({address})")?;
        }
        write!(f, ": {kind}")?;
        if let Some(cause) = self.likely_cause() {
            write!(f, "; {cause}")?;
        }
        if node.is_advertised() && !self.is_routine() {
            f.write_str("; the cluster advertised this address")?;
            let may_be_login = *stage == Stage::Authentication && protocol.has_sasl();
            if *stage <= Stage::ApiVersions
                && !self.is_authentication()
                && !may_be_login
                && detour.is_none()
                && !self.is_hosts_refusal()
            {
                f.write_str(", so check the broker's advertised.listeners")?;
            }
        }
        Ok(())
    }
}

impl Error for ConnectionError {}
