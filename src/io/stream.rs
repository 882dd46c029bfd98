//! A host's sockets.

use std::any::Any;
use std::io::{self, IoSlice};
use std::net::{SocketAddr, TcpStream};

use bytes::Bytes;

/// A connection of a [`Host`](super::Host). No call waits: it fails with `WouldBlock`, and an event follows.
/// Dropping it closes the connection.
///
/// With completion-based I/O, `read` copies from a buffer that the kernel has filled, and starts the next read once that is
/// empty. A write takes its bytes and starts to send them, and `flush` says whether that has completed.
pub trait Stream: Any + Send {
    /// Whether the connection has been made. It is asked after each event, until it is `true` or fails.
    ///
    /// # Errors
    /// If the attempt has failed. `WouldBlock` means the same as `false`.
    fn finish_connect(&mut self) -> io::Result<bool>;

    /// Reads some bytes. Zero means that the peer has closed.
    ///
    /// # Errors
    /// `WouldBlock` if no bytes have come. Any other error ends the connection.
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize>;

    /// Takes some of the bytes, and says how many. What it holds unsent must be bounded: when that is full, it takes none.
    ///
    /// # Errors
    /// `WouldBlock` if it has no room. Any other error ends the connection.
    fn write(&mut self, parts: &[IoSlice<'_>]) -> io::Result<usize>;

    /// Succeeds once all the bytes that it has taken would reach the peer even if it were dropped.
    /// Until then a writable event is owed. By default that is so at once, as for a socket.
    ///
    /// # Errors
    /// `WouldBlock` while a write is under way. Any other error ends the connection.
    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }

    /// Whether it would have to copy what `write` lends it, and so wants [`write_owned`](Self::write_owned) where possible.
    fn prefers_owned_writes(&self) -> bool {
        false
    }

    /// Like `write`, but it may keep the parts until the write completes. There are up to 64, and none is empty.
    ///
    /// # Errors
    /// `WouldBlock` if it has no room. Any other error ends the connection.
    fn write_owned(&mut self, parts: Vec<Bytes>) -> io::Result<usize> {
        self.write(&Vec::from_iter(parts.iter().map(|part| IoSlice::new(part))))
    }
}

/// A listening socket of a [`Host`](super::Host).
pub trait ListeningSocket: Any + Send {
    /// The next connection and its peer. After `WouldBlock`, an [`Event::Acceptable`](super::Event::Acceptable) is owed.
    ///
    /// # Errors
    /// `WouldBlock` if no connection is waiting, or else the system's error.
    fn accept(&mut self) -> io::Result<(Incoming, SocketAddr)>;

    /// Where it listens.
    ///
    /// # Errors
    /// If the system cannot tell.
    fn local_addr(&self) -> io::Result<SocketAddr>;
}

/// A connection that has been accepted, and that no host has [adopted](super::Host::adopt) yet.
#[derive(Debug)]
#[non_exhaustive]
pub enum Incoming {
    /// A socket of the system's.
    Tcp(TcpStream),
    /// Something that only hosts of the listener's own kind can use.
    Other(Box<dyn Any + Send>),
}

impl Incoming {
    /// The system's socket.
    ///
    /// # Errors
    /// If it is something else.
    pub fn into_tcp(self) -> io::Result<TcpStream> {
        match self {
            Self::Tcp(socket) => Ok(socket),
            Self::Other(_) => Err(io::Error::other("the connection was accepted by another kind of host")),
        }
    }
}
