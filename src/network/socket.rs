use std::any::Any;
use std::fmt;
use std::io::{self, IoSlice, Read, Write};

use mio::net::TcpStream;

use super::host::Stream;

/// A channel's non-blocking TCP socket, as lent to its [`TransportLayer`](super::TransportLayer).
pub struct Socket {
    kind: Kind,
    pub(super) traffic: Traffic,
}

/// A real socket is unboxed, so that calls to it can be inlined.
enum Kind {
    Real(TcpStream),
    Other(Box<dyn Stream>),
}

/// Bytes that crossed a socket since the selector last asked.
#[derive(Clone, Copy, Default, PartialEq)]
pub(crate) struct Traffic {
    pub(crate) sent: u64,
    pub(crate) received: u64,
}

impl Socket {
    pub(super) fn new(stream: Box<dyn Stream>) -> Self {
        let kind = if (&*stream as &dyn Any).is::<TcpStream>() {
            Kind::Real(*(stream as Box<dyn Any>).downcast().expect("the type was just checked"))
        } else {
            Kind::Other(stream)
        };
        Self { kind, traffic: Traffic::default() }
    }

    pub(super) fn stream(&mut self) -> &mut dyn Stream {
        match &mut self.kind {
            Kind::Real(stream) => stream,
            Kind::Other(stream) => &mut **stream,
        }
    }
}

impl Read for Socket {
    #[inline(always)]
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = match &mut self.kind {
            Kind::Real(stream) => Stream::read(stream, buffer)?,
            Kind::Other(stream) => stream.read(buffer)?,
        };
        self.traffic.received += count as u64;
        Ok(count)
    }
}

impl Write for Socket {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.write_vectored(&[IoSlice::new(bytes)])
    }

    #[inline(always)]
    fn write_vectored(&mut self, parts: &[IoSlice<'_>]) -> io::Result<usize> {
        let count = match &mut self.kind {
            Kind::Real(stream) => Stream::write(stream, parts)?,
            Kind::Other(stream) => stream.write(parts)?,
        };
        self.traffic.sent += count as u64;
        Ok(count)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl fmt::Debug for Socket {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Socket").finish_non_exhaustive()
    }
}
