//! [`Host`]. Nothing above it may reach the system by another way, or a simulation would not replay.

use std::hash::{BuildHasher, RandomState};
use std::io;
use std::net::{IpAddr, SocketAddr, TcpListener};
#[cfg(unix)]
use std::os::fd::BorrowedFd;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use super::socket_options::{LISTEN_BACKLOG, listen};
use super::{Clock, Helper, HelperThreads, Incoming, ListeningSocket, SocketOptions, Stream, SystemClock};
use crate::common::Waker;

/// All that one client or server knows of the world. TLS and SASL run on top of it.
///
/// A host for clients needs the first four methods, and an [`EventQueue`](super::EventQueue) gives it three of them.
/// `testkit::check_host` tests an implementation.
///
/// **Readiness.** No call of a [`Stream`] waits. Once one has failed with `WouldBlock`, the host owes an [`Event`] for
/// that direction, and the call is not repeated until then. A new stream is owed one for both directions. A stray event
/// does no harm, unless they keep coming.
///
/// **Completion-based I/O** fits by owning the buffers that the kernel holds: see [`Stream`].
///
/// **A host that is not `Send`** wraps its state in a `SendWrapper`, of the crate `send_wrapper`. Its clients then panic
/// if they are used on another thread.
pub trait Host: Send {
    /// Starts a connection, whose events are to carry `slot`. That is a small number, which is used again once the
    /// stream has been dropped.
    ///
    /// # Errors
    /// If the attempt fails at once. A later failure comes from [`Stream::finish_connect`].
    fn connect(
        &mut self,
        slot: usize,
        target: Target<'_>,
        options: &SocketOptions,
    ) -> io::Result<Box<dyn Stream>>;

    /// Appends the events that have come to `events`. The timeout is zero unless the host [can wait](Self::can_wait).
    /// It may return early with none.
    ///
    /// # Errors
    /// Only if the host is unusable.
    fn wait(&mut self, timeout: Option<Duration>, events: &mut Vec<Event>) -> io::Result<()>;

    /// Whether `wait` may have events that nothing else will tell the caller's loop of. While it does, the client's
    /// next deadline is now.
    fn has_events(&self) -> bool;

    /// Causes an [`Event::Woken`] from any thread, and ends the wait of whichever loop drives the client.
    fn waker(&self) -> Waker;

    /// Whether `wait` may be given a timeout above zero. By default not, and a client's calls that wait return an error.
    fn can_wait(&self) -> bool {
        false
    }

    /// A descriptor that becomes readable when `wait` has events. By default there is none.
    #[cfg(unix)]
    fn fd(&self) -> Option<BorrowedFd<'_>> {
        None
    }

    /// By default the system's.
    fn clock(&self) -> Arc<dyn Clock> {
        Arc::new(SystemClock)
    }

    /// The seed of all jitter and of every random choice. Nonces and keys never come from it.
    fn random_seed(&mut self) -> u64 {
        // The standard library keys this from the system, so a fleet that starts together still spreads out.
        RandomState::new().hash_one(0)
    }

    /// What runs the jobs that would hold up the loop, unless the settings name a helper. By default [`HelperThreads`].
    fn helper(&self) -> Arc<dyn Helper> {
        Arc::new(HelperThreads::default())
    }

    /// Looks a name up without waiting, for a host that has a network of its own. With `None`, the default, the system is
    /// asked on the helper. A resolver in the settings outranks both.
    fn resolve(&mut self, name: &str) -> Option<io::Result<Vec<IpAddr>>> {
        let _ = name;
        None
    }

    /// Starts listening. The listener's connections cause [`Event::Acceptable`].
    /// By default it binds a socket of the system's, and passes that to [`adopt_listener`](Self::adopt_listener).
    ///
    /// # Errors
    /// If the address cannot be bound, or the host has no listeners.
    fn listen(&mut self, address: SocketAddr) -> io::Result<Box<dyn ListeningSocket>> {
        self.adopt_listener(listen(address, LISTEN_BACKLOG, None)?)
    }

    /// Takes over a socket that is listening already. By default that is unsupported.
    ///
    /// # Errors
    /// If the host cannot use a socket of the system's, or cannot watch it.
    fn adopt_listener(&mut self, listener: TcpListener) -> io::Result<Box<dyn ListeningSocket>> {
        let _ = listener;
        Err(io::Error::new(io::ErrorKind::Unsupported, "this host cannot listen on a socket of the system's"))
    }

    /// Takes over an accepted connection, whose events are to carry `slot`. An `Acceptor` hands connections from its
    /// own host to others. By default that is unsupported.
    ///
    /// # Errors
    /// If the host cannot use this kind of connection, or cannot watch it.
    fn adopt(
        &mut self,
        slot: usize,
        incoming: Incoming,
        options: &SocketOptions,
    ) -> io::Result<Box<dyn Stream>> {
        let _ = (slot, incoming, options);
        Err(io::Error::new(io::ErrorKind::Unsupported, "this host cannot take over accepted connections"))
    }

    /// Comes just before a stream is dropped, unless the host is being dropped too.
    fn on_close(&mut self, slot: usize, stream: &mut dyn Stream) {
        let _ = (slot, stream);
    }

    /// Comes just before a listener is dropped, unless the host is being dropped too.
    fn on_close_listener(&mut self, listener: &mut dyn ListeningSocket) {
        let _ = listener;
    }
}

impl<H: Host + 'static> From<H> for Box<dyn Host> {
    fn from(host: H) -> Self {
        Box::new(host)
    }
}

/// What a [`Host`] reports.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Event {
    /// The host's waker was woken.
    Woken,
    /// One of its listeners has a connection to accept.
    Acceptable,
    /// The stream in this slot has bytes, has ended or has failed.
    Readable(usize),
    /// Like `Readable`, with a promise: the stream had not ended, and whatever comes later causes another event. A short
    /// read of a `mio::net::TcpStream` then counts as `WouldBlock`, which saves a system call. No host needs to use it.
    Arrived(usize),
    /// The stream in this slot has connected, has room, has flushed or has failed.
    Writable(usize),
}

/// What a [`Host`] connects to.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Target<'a> {
    /// A TCP port.
    Tcp(SocketAddr),
    /// A Unix socket. Only a [`Dialer`](super::Dialer) asks for one.
    Unix(&'a Path),
}
