//! The real [`Host`]: `mio`, the system's clocks and its randomness.

use std::hash::{BuildHasher, RandomState};
use std::io::{self, IoSlice, Read, Write};
use std::net::SocketAddr;
#[cfg(unix)]
use std::os::fd::{AsFd, BorrowedFd};
use std::sync::Arc;
use std::task;
use std::time::{Duration, Instant, SystemTime};

use mio::net::{TcpListener, TcpStream};
use mio::{Events, Interest, Poll, Token};
use socket2::{Domain, SockRef, Type};

use super::host::{Clock, Event, Host, ListeningSocket, SocketBuffers, Stream, downcast};
use crate::common::{LONGEST_WAIT, Waker};

const WAKER: Token = Token(usize::MAX);
const LISTENERS: Token = Token(usize::MAX - 1);
const EVENTS_PER_WAIT: usize = 1024;

pub(super) struct OsHost {
    poll: Poll,
    events: Events,
    waker: Waker,
}

impl OsHost {
    pub(super) fn new() -> io::Result<Self> {
        let poll = Poll::new()?;
        let waker = task::Waker::from(Arc::new(OsWaker(mio::Waker::new(poll.registry(), WAKER)?))).into();
        Ok(Self { poll, events: Events::with_capacity(EVENTS_PER_WAIT), waker })
    }
}

impl Host for OsHost {
    fn clock(&self) -> Arc<dyn Clock> {
        Arc::new(OsClock)
    }

    fn random_seed(&mut self) -> u64 {
        // The standard library keys this from the system, so a fleet that starts together still spreads out.
        RandomState::new().hash_one(0)
    }

    fn waker(&self) -> Waker {
        self.waker.clone()
    }

    fn connect(&mut self, address: SocketAddr, buffers: SocketBuffers) -> io::Result<Box<dyn Stream>> {
        // Not mio's `connect`: the receive buffer must be set first, as the handshake fixes the window's scale.
        let socket = socket2::Socket::new(Domain::for_address(address), Type::STREAM, None)?;
        socket.set_nonblocking(true)?;
        set_options(&socket, buffers)?;
        match socket.connect(&address.into()) {
            Err(error) if !is_in_progress(&error) => Err(error),
            _ => Ok(Box::new(TcpStream::from_std(socket.into()))),
        }
    }

    fn configure(&mut self, stream: &mut dyn Stream, buffers: SocketBuffers) -> io::Result<()> {
        let socket = SockRef::from(&*downcast::<TcpStream>(stream)?);
        socket.set_nonblocking(true)?;
        set_options(&socket, buffers)
    }

    fn register(&mut self, stream: &mut dyn Stream, slot: usize) -> io::Result<()> {
        let interest = Interest::READABLE | Interest::WRITABLE;
        self.poll.registry().register(downcast::<TcpStream>(stream)?, Token(slot), interest)
    }

    fn register_listener(&mut self, listener: &mut dyn ListeningSocket) -> io::Result<()> {
        self.poll.registry().register(downcast::<TcpListener>(listener)?, LISTENERS, Interest::READABLE)
    }

    fn deregister_listener(&mut self, listener: &mut dyn ListeningSocket) {
        if let Err(error) =
            downcast::<TcpListener>(listener).and_then(|tcp| self.poll.registry().deregister(tcp))
        {
            log::debug!("cannot deregister a listener: {error}");
        }
    }

    fn deregister(&mut self, stream: &mut dyn Stream) {
        if let Err(error) = downcast::<TcpStream>(stream).and_then(|tcp| self.poll.registry().deregister(tcp))
        {
            log::debug!("cannot deregister a socket: {error}");
        }
    }

    fn wait(&mut self, timeout: Option<Duration>, events: &mut Vec<Event>) -> io::Result<bool> {
        match self.poll.poll(&mut self.events, timeout.map(|limit| limit.min(LONGEST_WAIT))) {
            // Return on a signal, so that the caller can look at whatever its handler set.
            Err(error) if error.kind() == io::ErrorKind::Interrupted => return Ok(true),
            other => other?,
        }
        events.extend(self.events.iter().map(|event| match event.token() {
            WAKER => Event::Woken,
            LISTENERS => Event::Acceptable,
            Token(slot) => Event::Socket {
                slot,
                readable: event.is_readable() || event.is_read_closed() || event.is_error(),
                writable: event.is_writable() || event.is_write_closed() || event.is_error(),
            },
        }));
        Ok(events.len() >= EVENTS_PER_WAIT)
    }

    #[cfg(unix)]
    fn fd(&self) -> BorrowedFd<'_> {
        self.poll.registry().as_fd()
    }
}

fn set_options(socket: &socket2::Socket, buffers: SocketBuffers) -> io::Result<()> {
    socket.set_tcp_nodelay(true)?;
    socket.set_keepalive(true)?;
    buffers.send.map_or(Ok(()), |size| socket.set_send_buffer_size(size))?;
    buffers.receive.map_or(Ok(()), |size| socket.set_recv_buffer_size(size))
}

fn is_in_progress(error: &io::Error) -> bool {
    #[cfg(unix)]
    if error.raw_os_error() == Some(libc::EINPROGRESS) {
        return true;
    }
    cfg!(windows) && error.kind() == io::ErrorKind::WouldBlock
}

impl Stream for TcpStream {
    #[inline(always)]
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        Read::read(self, buffer)
    }

    #[inline(always)]
    fn write(&mut self, parts: &[IoSlice<'_>]) -> io::Result<usize> {
        match parts {
            [only] => Write::write(self, only),
            // Plain `writev` would raise SIGPIPE in a program that has not turned it off.
            #[cfg(target_os = "linux")]
            _ => self.try_io(|| SockRef::from(&*self).send_vectored_with_flags(parts, libc::MSG_NOSIGNAL)),
            #[cfg(not(target_os = "linux"))]
            _ => self.write_vectored(parts),
        }
    }

    fn finish_connect(&mut self) -> io::Result<bool> {
        if let Some(error) = self.take_error()? {
            return Err(error);
        }
        match TcpStream::peer_addr(self) {
            Ok(_) => Ok(true),
            Err(error) if error.kind() == io::ErrorKind::NotConnected || is_in_progress(&error) => Ok(false),
            Err(error) => Err(error),
        }
    }

    fn peer_addr(&self) -> io::Result<SocketAddr> {
        TcpStream::peer_addr(self)
    }
}

impl ListeningSocket for TcpListener {
    fn accept(&mut self) -> io::Result<(Box<dyn Stream>, SocketAddr)> {
        let (stream, peer) = TcpListener::accept(self)?;
        Ok((Box::new(stream), peer))
    }
}

pub(crate) struct OsClock;

impl Clock for OsClock {
    fn now(&self) -> Instant {
        Instant::now()
    }

    fn wall_time(&self) -> SystemTime {
        SystemTime::now()
    }

    #[cfg(target_os = "linux")]
    fn tick(&self) -> Option<i64> {
        let time = rustix::time::clock_gettime(rustix::time::ClockId::RealtimeCoarse);
        Some(time.tv_sec << 30 | time.tv_nsec as i64)
    }
}

struct OsWaker(mio::Waker);

impl task::Wake for OsWaker {
    fn wake(self: Arc<Self>) {
        self.wake_by_ref();
    }

    fn wake_by_ref(self: &Arc<Self>) {
        if let Err(error) = self.0.wake() {
            log::error!("cannot wake the selector: {error}");
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn sel_1_connect_sets_the_options_and_does_not_wait() {
        let listener = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
        let buffers = SocketBuffers { send: Some(20_000), receive: Some(30_000) };
        let mut stream = OsHost::new().unwrap().connect(listener.local_addr().unwrap(), buffers).unwrap();
        assert_eq!(stream.read(&mut [0]).unwrap_err().kind(), io::ErrorKind::WouldBlock);
        let socket = SockRef::from(&*downcast::<TcpStream>(&mut *stream).unwrap());
        assert!(socket.tcp_nodelay().unwrap() && socket.keepalive().unwrap());
        // Linux doubles what it is given.
        assert!((20_000..=40_000).contains(&socket.send_buffer_size().unwrap()));
        assert!((30_000..=60_000).contains(&socket.recv_buffer_size().unwrap()));
    }
}
