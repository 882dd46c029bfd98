use std::net::SocketAddr;
use std::sync::Arc;
use std::{fmt, io};

use crate::io::{Host, LISTEN_BACKLOG, ListeningSocket, listen};
use crate::network::{ChannelBuilder, Plaintext};
use crate::protocol::messages::ApiVersion;
use crate::security::ServerSecurity;

/// A bound socket, with the name and the security that its connections get.
#[must_use]
pub struct Listener {
    socket: Socket,
    endpoint: Endpoint,
}

enum Socket {
    /// No host watches it yet.
    System(std::net::TcpListener),
    Hosted(Box<dyn ListeningSocket>),
}

pub(super) struct Endpoint {
    pub(super) name: Arc<str>,
    pub(super) address: SocketAddr,
    pub(super) builder: Box<dyn ChannelBuilder>,
    pub(super) is_inter_broker: bool,
}

impl Listener {
    /// Binds with a backlog of 1,024, and leaves the receive buffer to the system. Port 0 takes a free port.
    ///
    /// # Errors
    /// If the address is in use, is not this machine's, or is forbidden.
    pub fn bind(name: &str, address: SocketAddr) -> io::Result<Self> {
        Self::bind_with(name, address, LISTEN_BACKLOG, None)
    }

    /// Binds with Java's `socket.listen.backlog.size` and `socket.receive.buffer.bytes`.
    ///
    /// # Errors
    /// If the address is in use, is not this machine's, or is forbidden.
    pub fn bind_with(
        name: &str,
        address: SocketAddr,
        backlog: u16,
        receive_buffer: Option<usize>,
    ) -> io::Result<Self> {
        Self::from_std(name, listen(address, backlog, receive_buffer).map_err(naming(address))?)
    }

    /// Takes a socket that is already listening, such as one inherited from a service manager.
    ///
    /// # Errors
    /// If the socket's address cannot be read.
    pub fn from_std(name: &str, socket: std::net::TcpListener) -> io::Result<Self> {
        Ok(Self::on_socket(name, socket.local_addr()?, Socket::System(socket)))
    }

    pub(super) fn bind_on(host: &mut dyn Host, name: &str, address: SocketAddr) -> io::Result<Self> {
        let socket = host.listen(address).map_err(naming(address))?;
        Ok(Self::on_socket(name, socket.local_addr()?, Socket::Hosted(socket)))
    }

    /// Has `host` report its connections.
    pub(super) fn start_on(self, host: &mut dyn Host) -> io::Result<(Box<dyn ListeningSocket>, Endpoint)> {
        let socket = match self.socket {
            Socket::System(socket) => host.adopt_listener(socket)?,
            Socket::Hosted(socket) => socket,
        };
        Ok((socket, self.endpoint))
    }

    fn on_socket(name: &str, address: SocketAddr, socket: Socket) -> Self {
        let endpoint =
            Endpoint { name: name.into(), address, builder: Box::new(Plaintext), is_inter_broker: false };
        Self { socket, endpoint }
    }

    /// Requires TLS, SASL or both. A client asks for the versions before it logs in, when no request may reach a
    /// handler, so it is told `apis`. [`Router::apis`](super::Router::apis) has them.
    pub fn security(self, security: ServerSecurity, apis: Vec<ApiVersion>) -> Self {
        self.channel_builder(security.into_channel_builder(move || apis.clone()))
    }

    /// What secures each connection, in place of [`security`](Self::security). By default nothing does.
    pub fn channel_builder(mut self, builder: impl ChannelBuilder + 'static) -> Self {
        self.endpoint.builder = Box::new(builder);
        self
    }

    /// Exempts it from the total connection limit, so that clients cannot lock the cluster out of itself.
    /// Other listeners' connections are closed to make room.
    pub fn inter_broker(mut self) -> Self {
        self.endpoint.is_inter_broker = true;
        self
    }

    /// Where it listens.
    pub fn local_addr(&self) -> SocketAddr {
        self.endpoint.address
    }
}

fn naming(address: SocketAddr) -> impl Fn(io::Error) -> io::Error {
    move |error| io::Error::new(error.kind(), format!("cannot listen on {address}: {error}"))
}

impl fmt::Debug for Listener {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Listener")
            .field("name", &self.endpoint.name)
            .field("address", &self.endpoint.address)
            .finish()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn srv_2_accepted_sockets_inherit_the_receive_buffer() {
        let listener = listen(SocketAddr::from(([127, 0, 0, 1], 0)), 5, Some(30_000)).unwrap();
        let address = listener.local_addr().unwrap();
        let _client = std::net::TcpStream::connect(address).unwrap();
        let accepted = socket2::Socket::from(listener.accept().unwrap().0);
        // Linux doubles what it is given.
        assert!((30_000..=60_000).contains(&accepted.recv_buffer_size().unwrap()));
        assert!(Listener::bind("taken", address).unwrap_err().to_string().contains(&address.to_string()));
    }
}
