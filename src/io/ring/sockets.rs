//! The ring's streams and listeners. Each is a key to its state in the `Reactor`.

use std::io::{self, IoSlice};
use std::net::{SocketAddr, TcpListener};
use std::sync::Arc;

use bytes::Bytes;

use super::shared::SharedReactor;
use crate::io::{Incoming, ListeningSocket, Stream};

pub(super) struct RingSocket {
    pub(super) reactor: Arc<SharedReactor>,
    pub(super) key: usize,
}

impl Stream for RingSocket {
    fn finish_connect(&mut self) -> io::Result<bool> {
        self.reactor.lock().finish_connect(self.key)
    }

    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.reactor.lock().read(self.key, buffer)
    }

    fn write(&mut self, parts: &[IoSlice<'_>]) -> io::Result<usize> {
        self.reactor.lock().write(self.key, parts)
    }

    fn flush(&mut self) -> io::Result<()> {
        self.reactor.lock().flush(self.key)
    }

    fn prefers_owned_writes(&self) -> bool {
        true
    }

    fn write_owned(&mut self, parts: Vec<Bytes>) -> io::Result<usize> {
        self.reactor.lock().write_owned(self.key, parts)
    }
}

impl Drop for RingSocket {
    fn drop(&mut self) {
        self.reactor.lock().close(self.key);
    }
}

/// The ring only watches it. So a connection stays in the system's backlog until the server's quotas let it in.
pub(super) struct RingListener {
    pub(super) listener: TcpListener,
    pub(super) watched: RingSocket,
}

impl ListeningSocket for RingListener {
    fn accept(&mut self) -> io::Result<(Incoming, SocketAddr)> {
        let accepted = self.listener.accept();
        if accepted.as_ref().is_err_and(|error| error.kind() == io::ErrorKind::WouldBlock) {
            self.watched.reactor.lock().await_connection(self.watched.key)?;
        }
        accepted.map(|(socket, peer)| (Incoming::Tcp(socket), peer))
    }

    fn local_addr(&self) -> io::Result<SocketAddr> {
        self.listener.local_addr()
    }
}
