//! The listeners: one for bootstrapping, and one that stands for each broker.

use std::collections::BTreeMap;
use std::io;
use std::net::SocketAddr;
use std::sync::{Arc, Mutex};

use super::ProxyConfig;
use super::addresses::Place;
use crate::client::Node;
use crate::common::{NodeId, lock};
use crate::protocol::messages::ApiVersion;
use crate::security::ServerSecurity;
use crate::server::{ConnectionInfo, Listener, Server};

/// Beyond this, the listener of the broker that was named longest ago closes.
const MAX_BROKERS: usize = 1024;

pub(super) struct Frontend {
    pub(super) server: Server,
    /// Where clients bootstrap.
    pub(super) address: SocketAddr,
    host: String,
    first_broker_port: Option<u16>,
    security: ServerSecurity,
    /// What a client is offered before the proxy has logged it in.
    apis: Arc<Mutex<Vec<ApiVersion>>>,
    /// The bootstrap listener, for as long as those are needed and not known. Clients wait in its backlog.
    unopened: Option<Listener>,
    brokers: BTreeMap<NodeId, Broker>,
    mentions: u64,
}

struct Broker {
    node: Node,
    port: u16,
    last_mention: u64,
}

impl Frontend {
    pub(super) fn new(server: Server, config: &ProxyConfig) -> io::Result<Self> {
        let ip = config.listen.ip();
        if ip.is_unspecified() && config.advertised_host.is_none() {
            let problem = format!("no client can connect to {ip}, so give a host to advertise");
            return Err(io::Error::new(io::ErrorKind::InvalidInput, problem));
        }
        let listener = Listener::bind("bootstrap", config.listen)?;
        let mut frontend = Self {
            server,
            address: listener.local_addr(),
            host: config.advertised_host.clone().unwrap_or_else(|| ip.to_string()),
            first_broker_port: config.first_broker_port,
            security: config.security.clone(),
            apis: Arc::default(),
            unopened: Some(listener),
            brokers: BTreeMap::new(),
            mentions: 0,
        };
        if !config.security.protocol().has_sasl() {
            frontend.offer(Vec::new())?;
        }
        Ok(frontend)
    }

    pub(super) fn awaits_apis(&self) -> bool {
        self.unopened.is_some()
    }

    /// Most clients keep to what they are told before their login, so that must be what a broker has.
    pub(super) fn offer(&mut self, apis: Vec<ApiVersion>) -> io::Result<()> {
        *lock(&self.apis) = apis;
        self.unopened.take().map_or(Ok(()), |listener| self.open(listener))
    }

    fn open(&mut self, listener: Listener) -> io::Result<()> {
        let apis = Arc::clone(&self.apis);
        let channels = self.security.clone().into_channel_builder(move || lock(&apis).clone());
        self.server.add_listener(listener.channel_builder(channels))
    }

    /// `None` for a client that is bootstrapping.
    pub(super) fn broker_behind(&self, connection: &ConnectionInfo) -> Option<&Node> {
        Some(&self.brokers.get(&NodeId(connection.listener.parse().ok()?))?.node)
    }

    /// Puts the proxy's address in place of a broker's. It starts listening when a broker is first named.
    pub(super) fn replace(&mut self, (id, host, port): Place<'_>) -> io::Result<()> {
        let Some(node) = Node::advertised(id, host, *port, None) else { return Ok(()) };
        let own_port = match self.brokers.get(&id) {
            Some(broker) => broker.port,
            None => self.listen_for(id)?,
        };
        self.mentions += 1;
        self.brokers.insert(id, Broker { node, port: own_port, last_mention: self.mentions });
        host.clone_from(&self.host);
        *port = own_port.into();
        Ok(())
    }

    fn listen_for(&mut self, id: NodeId) -> io::Result<u16> {
        if self.brokers.len() >= MAX_BROKERS
            && let Some((&oldest, _)) = self.brokers.iter().min_by_key(|(_, broker)| broker.last_mention)
        {
            self.brokers.remove(&oldest);
            self.server.remove_listener(&oldest.to_string());
        }
        let port = self.first_broker_port.map_or(Some(0), |first| first.checked_add(id.0.try_into().ok()?));
        let port =
            port.ok_or_else(|| io::Error::other(format!("the port for broker {id} would be past 65535")))?;
        let listener = Listener::bind(&id.to_string(), SocketAddr::new(self.address.ip(), port))?;
        let port = listener.local_addr().port();
        self.open(listener).map(|()| port)
    }
}
