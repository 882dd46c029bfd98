use std::fmt;
use std::net::IpAddr;
use std::sync::Arc;

use crate::common::{Escaped, NodeId};

/// A broker and where to reach it. Cheap to clone.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Node(Arc<Details>);

#[derive(Debug, PartialEq, Eq, Hash)]
struct Details {
    id: NodeId,
    host: String,
    port: u16,
    rack: Option<String>,
    advertised: bool,
}

impl Node {
    /// A broker whose address comes from your own settings.
    pub fn new(id: NodeId, host: impl Into<String>, port: u16) -> Self {
        Self(Arc::new(Details { id, host: host.into(), port, rack: None, advertised: false }))
    }

    /// A broker as a response describes it, or `None` if the id, host or port cannot be one's.
    /// Errors about it will say that the cluster advertised the address.
    pub fn advertised(id: NodeId, host: &str, port: i32, rack: Option<&str>) -> Option<Self> {
        let port = u16::try_from(port).ok().filter(|&port| port != 0 && !host.is_empty())?;
        let host = host.to_owned();
        let rack = rack.map(str::to_owned);
        Some(Self(Arc::new(Details { id: id.known()?, host, port, rack, advertised: true })))
    }

    /// Its id, which is negative for a bootstrap address.
    pub fn id(&self) -> NodeId {
        self.0.id
    }

    /// Its host name or IP address.
    pub fn host(&self) -> &str {
        &self.0.host
    }

    /// Its port.
    pub fn port(&self) -> u16 {
        self.0.port
    }

    /// Its rack, if it has one.
    pub fn rack(&self) -> Option<&str> {
        self.0.rack.as_deref()
    }

    /// One of the connections to this broker.
    pub fn lane(&self, lane: Lane) -> Destination {
        Destination { node: self.clone(), lane }
    }

    pub(super) fn is_advertised(&self) -> bool {
        self.0.advertised
    }

    pub(super) fn has_address_of(&self, other: &Self) -> bool {
        (self.host(), self.port()) == (other.host(), other.port())
    }

    /// The host, if it needs no lookup.
    pub(super) fn ip(&self) -> Option<IpAddr> {
        self.host().trim_matches(['[', ']']).parse().ok()
    }
}

impl fmt::Display for Node {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.id().known() {
            Some(id) => write!(f, "broker {id} at ")?,
            None => f.write_str("bootstrap server ")?,
        }
        match self.ip() {
            Some(IpAddr::V6(ip)) => write!(f, "[{ip}]:{}", self.port()),
            _ => write!(f, "{}:{}", Escaped(self.host()), self.port()),
        }
    }
}

/// Tells apart the connections to one broker.
///
/// A broker serves one request at a time on each connection, so a request that waits there holds up all
/// those behind it. Any number will do as a lane.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Lane(pub u32);

impl Lane {
    /// For quick requests. Metadata goes here.
    pub const DEFAULT: Self = Self(0);
    /// For fetches, which wait for data.
    pub const FETCH: Self = Self(u32::MAX);
    /// For a coordinator, whose heartbeats must not queue behind anything.
    pub const COORDINATOR: Self = Self(u32::MAX - 1);
}

/// A node and a lane: one connection. A `&Node` converts to its default lane.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub struct Destination {
    /// The broker.
    pub node: Node,
    /// Which connection to it.
    pub lane: Lane,
}

/// What identifies a destination, whatever its address is at the moment.
pub(crate) type Key = (NodeId, Lane);

impl Destination {
    pub(crate) fn key(&self) -> Key {
        (self.node.id(), self.lane)
    }
}

impl From<&Node> for Destination {
    fn from(node: &Node) -> Self {
        node.lane(Lane::DEFAULT)
    }
}

impl From<Node> for Destination {
    fn from(node: Node) -> Self {
        Self { node, lane: Lane::DEFAULT }
    }
}

impl From<&Destination> for Destination {
    fn from(destination: &Destination) -> Self {
        destination.clone()
    }
}
