//! mio's sockets in a `Registry`, which is our own or the caller's.

use std::any::Any;
use std::io::{self, IoSlice, Read, Write};
use std::net::SocketAddr;
use std::sync::Arc;
use std::task;

use mio::event::Source;
#[cfg(unix)]
use mio::net::UnixStream;
use mio::net::{TcpListener, TcpStream};
use mio::{Interest, Registry, Token};
use socket2::SockRef;

use super::{Event, Incoming, ListeningSocket, SocketOptions, Stream, Target};

pub(super) fn connect(
    registry: &Registry,
    token: Token,
    target: Target<'_>,
    options: &SocketOptions,
) -> io::Result<Box<dyn Stream>> {
    match target {
        Target::Tcp(address) => {
            let socket = options.open(address)?;
            match SockRef::from(&socket).connect(&address.into()) {
                Err(error) if !is_in_progress(&error) => Err(error),
                _ => register(registry, token, TcpStream::from_std(socket)),
            }
        }
        #[cfg(unix)]
        Target::Unix(path) => register(registry, token, UnixStream::connect(path)?),
        #[cfg(not(unix))]
        Target::Unix(_) => Err(io::Error::new(io::ErrorKind::Unsupported, "Unix sockets need Unix")),
    }
}

pub(super) fn adopt(
    registry: &Registry,
    token: Token,
    incoming: Incoming,
    options: &SocketOptions,
) -> io::Result<Box<dyn Stream>> {
    let socket = incoming.into_tcp()?;
    options.apply(&socket)?;
    register(registry, token, TcpStream::from_std(socket))
}

fn register(
    registry: &Registry,
    token: Token,
    mut stream: impl Stream + Source,
) -> io::Result<Box<dyn Stream>> {
    registry.register(&mut stream, token, Interest::READABLE | Interest::WRITABLE)?;
    Ok(Box::new(stream))
}

pub(super) fn adopt_listener(
    registry: &Registry,
    token: Token,
    listener: std::net::TcpListener,
) -> io::Result<Box<dyn ListeningSocket>> {
    listener.set_nonblocking(true)?;
    let mut listener = TcpListener::from_std(listener);
    registry.register(&mut listener, token, Interest::READABLE)?;
    Ok(Box::new(listener))
}

/// Dropping a socket is not enough while a duplicate of its descriptor is open.
pub(super) fn deregister(registry: &Registry, socket: &mut dyn Any) {
    fn deregister_as<S: Source + Any>(registry: &Registry, socket: &mut dyn Any) {
        if let Some(Err(error)) = socket.downcast_mut::<S>().map(|source| registry.deregister(source)) {
            log::debug!("cannot deregister a socket: {error}");
        }
    }
    deregister_as::<TcpStream>(registry, socket);
    deregister_as::<TcpListener>(registry, socket);
    #[cfg(unix)]
    deregister_as::<UnixStream>(registry, socket);
}

/// Reports what mio's event means for the stream in `slot`.
pub(super) fn translate(event: &mio::event::Event, slot: usize, mut report: impl FnMut(Event)) {
    if event.is_read_closed() || event.is_error() {
        report(Event::Readable(slot));
    } else if event.is_readable() {
        // epoll reports each arrival. On Windows, only a read that would block asks for the next event.
        report(if cfg!(target_os = "linux") { Event::Arrived(slot) } else { Event::Readable(slot) });
    }
    if event.is_writable() || event.is_write_closed() || event.is_error() {
        report(Event::Writable(slot));
    }
}

pub(super) fn task_waker(waker: Arc<mio::Waker>) -> task::Waker {
    Arc::new(PollWaker(waker)).into()
}

struct PollWaker(Arc<mio::Waker>);

impl task::Wake for PollWaker {
    fn wake(self: Arc<Self>) {
        self.wake_by_ref();
    }

    fn wake_by_ref(self: &Arc<Self>) {
        if let Err(error) = self.0.wake() {
            log::error!("cannot wake the selector: {error}");
        }
    }
}

fn is_in_progress(error: &io::Error) -> bool {
    #[cfg(unix)]
    if error.raw_os_error() == Some(libc::EINPROGRESS) {
        return true;
    }
    cfg!(windows) && error.kind() == io::ErrorKind::WouldBlock
}

impl Stream for TcpStream {
    fn finish_connect(&mut self) -> io::Result<bool> {
        if let Some(error) = self.take_error()? {
            return Err(error);
        }
        match self.peer_addr() {
            Ok(_) => Ok(true),
            Err(error) if error.kind() == io::ErrorKind::NotConnected || is_in_progress(&error) => Ok(false),
            Err(error) => Err(error),
        }
    }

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
}

#[cfg(unix)]
impl Stream for UnixStream {
    /// A Unix socket connects at once or not at all.
    fn finish_connect(&mut self) -> io::Result<bool> {
        self.take_error()?.map_or(Ok(true), Err)
    }

    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        Read::read(self, buffer)
    }

    fn write(&mut self, parts: &[IoSlice<'_>]) -> io::Result<usize> {
        #[cfg(target_os = "linux")]
        return self.try_io(|| SockRef::from(&*self).send_vectored_with_flags(parts, libc::MSG_NOSIGNAL));
        #[cfg(not(target_os = "linux"))]
        self.write_vectored(parts)
    }
}

impl ListeningSocket for TcpListener {
    fn accept(&mut self) -> io::Result<(Incoming, SocketAddr)> {
        let (stream, peer) = TcpListener::accept(self)?;
        Ok((Incoming::Tcp(stream.into()), peer))
    }

    fn local_addr(&self) -> io::Result<SocketAddr> {
        TcpListener::local_addr(self)
    }
}
