//! A channel's socket together with its transport.
//!
//! A system call empties the processor's return predictor, so each frame between it and `poll` costs a
//! misprediction. Plain TCP therefore skips both trait objects, and the path down to it is always inlined.

use std::any::Any;
use std::io::{self, IoSlice, Read, Write};

use super::{Plaintext, Socket, TransportLayer};
use crate::io::Stream;

pub(super) struct Link {
    pub(super) socket: Socket,
    /// `None` for [`Plaintext`].
    transport: Option<Box<dyn TransportLayer>>,
}

impl Link {
    pub(super) fn new(stream: Box<dyn Stream>, transport: Box<dyn TransportLayer>) -> Self {
        let is_plain = (&*transport as &dyn Any).is::<Plaintext>();
        Self { socket: Socket::new(stream), transport: (!is_plain).then_some(transport) }
    }

    pub(super) fn handshake(&mut self) -> io::Result<()> {
        self.transport.as_mut().map_or(Ok(()), |transport| transport.handshake(&mut self.socket))
    }

    #[inline(always)]
    pub(super) fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        match &mut self.transport {
            None => self.socket.read(buffer),
            Some(transport) => transport.read(&mut self.socket, buffer),
        }
    }

    #[inline(always)]
    pub(super) fn write(&mut self, parts: &[IoSlice<'_>]) -> io::Result<usize> {
        match &mut self.transport {
            None => self.socket.write_vectored(parts),
            Some(transport) => transport.write(&mut self.socket, parts),
        }
    }

    #[inline(always)]
    pub(super) fn flush(&mut self) -> io::Result<()> {
        if let Some(transport) = &mut self.transport {
            transport.flush(&mut self.socket)?;
        }
        self.socket.flush()
    }

    /// The socket, if nothing stands before it and it would rather keep the parts of a write than copy them.
    #[inline(always)]
    pub(super) fn keeper(&mut self) -> Option<&mut Socket> {
        (self.transport.is_none() && self.socket.prefers_owned_writes()).then_some(&mut self.socket)
    }

    pub(super) fn peer_certificate(&self) -> Option<&[u8]> {
        self.transport.as_ref()?.peer_certificate()
    }

    pub(super) fn close(&mut self) {
        if let Some(transport) = &mut self.transport {
            transport.close(&mut self.socket);
        }
    }
}
