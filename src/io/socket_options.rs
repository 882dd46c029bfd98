//! Makes the system's sockets, for any host that uses them.

use std::net::{SocketAddr, TcpListener, TcpStream};
use std::sync::Arc;
use std::{fmt, io};

use socket2::{Domain, SockRef, Socket, Type};

/// Kafka's is 50, which a burst of reconnecting clients overflows. The system may lower ours.
pub(crate) const LISTEN_BACKLOG: u16 = 1024;

pub(super) type ConfigureSocket = Arc<dyn Fn(&TcpStream) -> io::Result<()> + Send + Sync>;

/// What the settings ask of each TCP socket: no delay, keep-alive, any buffer sizes, and what a [`Dialer`](super::Dialer) adds.
#[derive(Clone, Default)]
pub struct SocketOptions {
    pub(crate) send_buffer_size: Option<usize>,
    pub(crate) receive_buffer_size: Option<usize>,
    pub(super) configure: Option<ConfigureSocket>,
}

impl SocketOptions {
    /// A non-blocking socket with these options, which has yet to be connected to `address`.
    ///
    /// Some options must be set that early. The handshake fixes the window's scale by the receive buffer's size.
    ///
    /// # Errors
    /// If the system refuses the socket or an option, or the dialer's `configure_socket` fails.
    pub fn open(&self, address: SocketAddr) -> io::Result<TcpStream> {
        let socket = TcpStream::from(Socket::new(Domain::for_address(address), Type::STREAM, None)?);
        self.apply(&socket)?;
        Ok(socket)
    }

    /// Gives a socket these options, and makes it non-blocking.
    ///
    /// # Errors
    /// If the system refuses an option, or the dialer's `configure_socket` fails.
    pub fn apply(&self, stream: &TcpStream) -> io::Result<()> {
        let socket = SockRef::from(stream);
        socket.set_nonblocking(true)?;
        socket.set_tcp_nodelay(true)?;
        socket.set_keepalive(true)?;
        if let Some(size) = self.send_buffer_size {
            socket.set_send_buffer_size(size)?;
        }
        if let Some(size) = self.receive_buffer_size {
            socket.set_recv_buffer_size(size)?;
        }
        self.configure.as_ref().map_or(Ok(()), |configure| configure(stream))
    }
}

impl fmt::Debug for SocketOptions {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("SocketOptions")
            .field("send_buffer_size", &self.send_buffer_size)
            .field("receive_buffer_size", &self.receive_buffer_size)
            .finish_non_exhaustive()
    }
}

pub(crate) fn listen(
    address: SocketAddr,
    backlog: u16,
    receive_buffer: Option<usize>,
) -> io::Result<TcpListener> {
    let socket = Socket::new(Domain::for_address(address), Type::STREAM, None)?;
    // On Windows the option would let another program take the port.
    socket.set_reuse_address(cfg!(unix))?;
    // Accepted sockets inherit this, in time for the handshake that fixes their window's scale.
    if let Some(size) = receive_buffer {
        socket.set_recv_buffer_size(size)?;
    }
    socket.bind(&address.into())?;
    socket.listen(backlog.into())?;
    Ok(socket.into())
}
