use std::any::Any;
use std::fmt;
use std::io::{self, IoSlice, Read, Write};

use bytes::Bytes;
use mio::net::TcpStream;

use crate::io::Stream;

/// A channel's non-blocking socket, as lent to its [`TransportLayer`](super::TransportLayer).
pub struct Socket {
    kind: Kind,
    inflow: Inflow,
    pub(super) traffic: Traffic,
    /// Which directions have failed, as when they would block, since the channel last asked.
    pub(super) blocked: Directions,
}

/// A real socket is unboxed, so that calls to it can be inlined.
enum Kind {
    Real(TcpStream),
    Other(Box<dyn Stream>),
}

/// What is known of the bytes that wait in a real socket.
#[derive(Clone, Copy, PartialEq)]
enum Inflow {
    /// The end of the stream may follow them, and no further event would say so.
    Unknown,
    /// A read that does not fill its buffer takes the last of them.
    Arrived,
    /// There are none, or else an event is on its way.
    Drained,
}

impl Inflow {
    /// Reads, unless the system is known to have nothing.
    #[inline(always)]
    fn read(&mut self, stream: &mut TcpStream, buffer: &mut [u8]) -> io::Result<usize> {
        if *self == Self::Drained {
            return Err(io::ErrorKind::WouldBlock.into());
        }
        let outcome = Stream::read(stream, buffer);
        let is_drained = match &outcome {
            Ok(count) => *self == Self::Arrived && (1..buffer.len()).contains(count),
            Err(error) => error.kind() == io::ErrorKind::WouldBlock,
        };
        if is_drained {
            *self = Self::Drained;
        }
        outcome
    }
}

/// Bytes that crossed a socket since the selector last asked.
#[derive(Clone, Copy, Default, PartialEq)]
pub(crate) struct Traffic {
    pub(crate) sent: u64,
    pub(crate) received: u64,
}

#[derive(Clone, Copy, Default, PartialEq)]
pub(super) struct Directions {
    pub(super) read: bool,
    pub(super) write: bool,
}

impl Directions {
    pub(super) const BOTH: Self = Self { read: true, write: true };
}

impl Socket {
    pub(super) fn new(stream: Box<dyn Stream>) -> Self {
        let kind = if (&*stream as &dyn Any).is::<TcpStream>() {
            Kind::Real(*(stream as Box<dyn Any>).downcast().expect("the type was just checked"))
        } else {
            Kind::Other(stream)
        };
        Self { kind, inflow: Inflow::Unknown, traffic: Traffic::default(), blocked: Directions::default() }
    }

    pub(super) fn on_readable(&mut self) {
        self.inflow = Inflow::Unknown;
    }

    pub(super) fn on_arrival(&mut self) {
        if self.inflow == Inflow::Drained {
            self.inflow = Inflow::Arrived;
        }
    }

    #[inline(always)]
    pub(super) fn prefers_owned_writes(&self) -> bool {
        matches!(&self.kind, Kind::Other(stream) if stream.prefers_owned_writes())
    }

    pub(super) fn write_owned(&mut self, parts: Vec<Bytes>) -> io::Result<usize> {
        let count = self.stream().write_owned(parts)?;
        self.traffic.sent += count as u64;
        Ok(count)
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
        let outcome = match &mut self.kind {
            Kind::Real(stream) => self.inflow.read(stream, buffer),
            Kind::Other(stream) => stream.read(buffer),
        };
        let count = outcome.inspect_err(|_| self.blocked.read = true)?;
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
        let outcome = match &mut self.kind {
            Kind::Real(stream) => Stream::write(stream, parts),
            Kind::Other(stream) => stream.write(parts),
        };
        let count = outcome.inspect_err(|_| self.blocked.write = true)?;
        self.traffic.sent += count as u64;
        Ok(count)
    }

    #[inline(always)]
    fn flush(&mut self) -> io::Result<()> {
        match &mut self.kind {
            Kind::Real(_) => Ok(()),
            Kind::Other(stream) => stream.flush().inspect_err(|_| self.blocked.write = true),
        }
    }
}

impl fmt::Debug for Socket {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Socket").finish_non_exhaustive()
    }
}
