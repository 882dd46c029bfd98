use std::fmt;
use std::io;
use std::net::TcpListener;
use std::os::fd::OwnedFd;
use std::sync::Arc;
use std::time::Duration;

use socket2::{Domain, SockAddr, Socket, Type};

use super::reactor::Owner;
use super::shared::SharedReactor;
use super::sockets::{RingListener, RingSocket};
use crate::common::Waker;
use crate::io::{Event, EventQueue, Host, Incoming, ListeningSocket, SocketOptions, Stream, Target};

/// One io_uring for any number of clients and servers. It needs the feature `io-uring`, and Linux 5.19.
///
/// [`wait`](Self::wait) until the earliest of their deadlines, and poll with a zero timeout those whose deadline has come.
/// A completion makes its client's deadline now. A client can also wait in its own calls, while the others' events queue.
///
/// A ring is for one thread at a time. While one waits in it, another's wait is an error.
#[derive(Clone)]
pub struct Ring {
    reactor: Arc<SharedReactor>,
}

impl Ring {
    /// A ring with no sockets.
    ///
    /// # Errors
    /// If the kernel is too old, or io_uring is forbidden, as it is in many containers.
    pub fn new() -> io::Result<Self> {
        let reactor = SharedReactor::new().map_err(|error| {
            let message = format!("cannot set up an io_uring, which needs Linux 5.19 and may be forbidden in a container: {error}");
            io::Error::new(error.kind(), message)
        })?;
        Ok(Self { reactor: Arc::new(reactor) })
    }

    /// A host for one client or server.
    pub fn host(&self) -> RingHost {
        RingHost { reactor: Arc::clone(&self.reactor), events: EventQueue::waking(self.reactor.bell.clone()) }
    }

    /// Submits what the clients have queued, and waits up to `timeout` for a completion. `None` waits without limit.
    ///
    /// # Errors
    /// If the ring is unusable, or another thread is waiting in it.
    pub fn wait(&self, timeout: Option<Duration>) -> io::Result<()> {
        self.reactor.wait(timeout)
    }
}

/// One client's or server's part of a [`Ring`].
pub struct RingHost {
    reactor: Arc<SharedReactor>,
    events: EventQueue,
}

impl RingHost {
    fn add(&self, fd: OwnedFd, slot: usize) -> RingSocket {
        let key = self.reactor.lock().add(fd, Owner { events: self.events.clone(), slot });
        RingSocket { reactor: Arc::clone(&self.reactor), key }
    }
}

impl Host for RingHost {
    fn connect(
        &mut self,
        slot: usize,
        target: Target<'_>,
        options: &SocketOptions,
    ) -> io::Result<Box<dyn Stream>> {
        let (fd, address) = match target {
            Target::Tcp(address) => (options.open(address)?.into(), address.into()),
            Target::Unix(path) => {
                (Socket::new(Domain::UNIX, Type::STREAM, None)?.into(), SockAddr::unix(path)?)
            }
        };
        let socket = self.add(fd, slot);
        let started = self.reactor.lock().connect(socket.key, &address);
        started.map(|()| Box::new(socket) as _)
    }

    fn wait(&mut self, timeout: Option<Duration>, events: &mut Vec<Event>) -> io::Result<()> {
        self.reactor.wait(if self.events.has_events() { Some(Duration::ZERO) } else { timeout })?;
        self.events.drain_into(events);
        Ok(())
    }

    fn has_events(&self) -> bool {
        self.events.has_events()
    }

    fn waker(&self) -> Waker {
        self.events.waker()
    }

    fn can_wait(&self) -> bool {
        true
    }

    fn adopt_listener(&mut self, listener: TcpListener) -> io::Result<Box<dyn ListeningSocket>> {
        listener.set_nonblocking(true)?;
        let watched = self.add(listener.try_clone()?.into(), 0);
        self.events.push(Event::Acceptable);
        Ok(Box::new(RingListener { listener, watched }))
    }

    fn adopt(
        &mut self,
        slot: usize,
        incoming: Incoming,
        options: &SocketOptions,
    ) -> io::Result<Box<dyn Stream>> {
        let socket = incoming.into_tcp()?;
        options.apply(&socket)?;
        self.events.push(Event::Readable(slot));
        self.events.push(Event::Writable(slot));
        Ok(Box::new(self.add(socket.into(), slot)))
    }
}

impl fmt::Debug for Ring {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Ring").finish_non_exhaustive()
    }
}

impl fmt::Debug for RingHost {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("RingHost").finish_non_exhaustive()
    }
}
