//! The host beneath the selector: sockets, readiness, both clocks and random numbers.
//!
//! The operating system is one host and the simulator is another. Nothing above this file may reach the
//! system by another way, or a simulation would not replay.

use std::any::Any;
use std::io::{self, IoSlice};
use std::net::SocketAddr;
#[cfg(unix)]
use std::os::fd::BorrowedFd;
use std::sync::Arc;
use std::time::{Duration, Instant, SystemTime};

use crate::common::Waker;

pub(crate) trait Clock: Send + Sync {
    fn now(&self) -> Instant;
    fn wall_time(&self) -> SystemTime;
    /// A number that changes at least every few milliseconds, and is much cheaper to read than the time.
    /// `None` where there is no such thing.
    fn tick(&self) -> Option<i64> {
        None
    }
}

/// A non-blocking TCP socket.
pub(crate) trait Stream: Any + Send {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize>;
    fn write(&mut self, parts: &[IoSlice<'_>]) -> io::Result<usize>;
    /// Whether the connect has ended well. `false` while it goes on.
    fn finish_connect(&mut self) -> io::Result<bool>;
    fn peer_addr(&self) -> io::Result<SocketAddr>;
}

/// A non-blocking listening socket.
pub(crate) trait ListeningSocket: Any + Send {
    fn accept(&mut self) -> io::Result<(Box<dyn Stream>, SocketAddr)>;
}

/// What a wait found. Each change is reported once, as by an edge-triggered epoll.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Event {
    Woken,
    /// Some listener has connections to accept.
    Acceptable,
    Socket {
        slot: usize,
        readable: bool,
        writable: bool,
    },
}

/// Kernel buffer sizes, in bytes. `None` leaves one to the system.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct SocketBuffers {
    pub(crate) send: Option<usize>,
    pub(crate) receive: Option<usize>,
}

/// One selector's view of the world.
pub(crate) trait Host: Send {
    fn clock(&self) -> Arc<dyn Clock>;
    fn random_seed(&mut self) -> u64;
    fn waker(&self) -> Waker;

    /// Starts a connection.
    fn connect(&mut self, address: SocketAddr, buffers: SocketBuffers) -> io::Result<Box<dyn Stream>>;
    /// Gives an accepted socket the options that `connect` sets.
    fn configure(&mut self, stream: &mut dyn Stream, buffers: SocketBuffers) -> io::Result<()>;
    /// Reports the stream's readiness, in both directions, from now on.
    fn register(&mut self, stream: &mut dyn Stream, slot: usize) -> io::Result<()>;
    /// Reports the listener's readiness from now on.
    fn register_listener(&mut self, listener: &mut dyn ListeningSocket) -> io::Result<()>;
    /// Dropping a listener is not enough while a duplicate of its descriptor is open.
    fn deregister_listener(&mut self, _listener: &mut dyn ListeningSocket) {}
    fn deregister(&mut self, stream: &mut dyn Stream);

    /// Appends to `events`, and says whether more may be waiting that did not fit.
    fn wait(&mut self, timeout: Option<Duration>, events: &mut Vec<Event>) -> io::Result<bool>;

    #[cfg(unix)]
    fn fd(&self) -> BorrowedFd<'_>;
}

/// A host's own type of socket.
pub(crate) fn downcast<S: Any>(socket: &mut dyn Any) -> io::Result<&mut S> {
    socket.downcast_mut().ok_or_else(|| io::Error::other("the socket belongs to another host"))
}
