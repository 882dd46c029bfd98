//! Tells which polls had a part in a TLS handshake, since no work budget covers those.

use std::io::{self, IoSlice};
use std::sync::atomic::{AtomicBool, Ordering};

use kloop::network::{ChannelBuilder, Peer, SecurityProtocol, Socket, TransportLayer};

static HAS_SHAKEN_HANDS: AtomicBool = AtomicBool::new(false);

/// Whether there has been a step of one since the last call.
pub(crate) fn took_place() -> bool {
    HAS_SHAKEN_HANDS.swap(false, Ordering::Relaxed)
}

#[cfg_attr(not(feature = "tls"), allow(dead_code))]
pub(crate) struct Watched<T>(pub(crate) T);

impl<B: ChannelBuilder> ChannelBuilder for Watched<B> {
    fn transport(&self, peer: &Peer<'_>) -> io::Result<Box<dyn TransportLayer>> {
        HAS_SHAKEN_HANDS.store(true, Ordering::Relaxed);
        Ok(Box::new(Watched(self.0.transport(peer)?)))
    }

    fn security_protocol(&self) -> SecurityProtocol {
        self.0.security_protocol()
    }
}

impl TransportLayer for Watched<Box<dyn TransportLayer>> {
    fn handshake(&mut self, socket: &mut Socket) -> io::Result<()> {
        HAS_SHAKEN_HANDS.store(true, Ordering::Relaxed);
        self.0.handshake(socket)
    }

    fn read(&mut self, socket: &mut Socket, buffer: &mut [u8]) -> io::Result<usize> {
        self.0.read(socket, buffer)
    }

    fn write(&mut self, socket: &mut Socket, parts: &[IoSlice<'_>]) -> io::Result<usize> {
        self.0.write(socket, parts)
    }

    fn flush(&mut self, socket: &mut Socket) -> io::Result<()> {
        self.0.flush(socket)
    }

    fn close(&mut self, socket: &mut Socket) {
        self.0.close(socket);
    }
}
