//! The simulator's streams and listeners. Each is a key to its state in the `Wires`.

use std::io::{self, IoSlice};
use std::net::SocketAddr;
use std::sync::{Arc, Mutex};

use super::wires::Wires;
use crate::common::lock;
use crate::io::{Incoming, ListeningSocket, Stream};

pub(super) struct SimListener {
    pub(super) wires: Arc<Mutex<Wires>>,
    pub(super) address: SocketAddr,
}

impl ListeningSocket for SimListener {
    fn accept(&mut self) -> io::Result<(Incoming, SocketAddr)> {
        let end = lock(&self.wires).accept(self.address)?;
        let stream = SimStream::new(&self.wires, end);
        let peer = stream.peer_addr();
        Ok((Incoming::Other(Box::new(stream)), peer))
    }

    fn local_addr(&self) -> io::Result<SocketAddr> {
        Ok(self.address)
    }
}

impl Drop for SimListener {
    fn drop(&mut self) {
        lock(&self.wires).stop_listening(self.address);
    }
}

pub(super) struct SimStream {
    wires: Arc<Mutex<Wires>>,
    pub(super) end: usize,
}

impl SimStream {
    pub(super) fn new(wires: &Arc<Mutex<Wires>>, end: usize) -> Self {
        Self { wires: Arc::clone(wires), end }
    }

    pub(super) fn is_on(&self, wires: &Arc<Mutex<Wires>>) -> bool {
        Arc::ptr_eq(&self.wires, wires)
    }

    pub(super) fn peer_addr(&self) -> SocketAddr {
        lock(&self.wires).peer_addr(self.end)
    }
}

impl Stream for SimStream {
    fn finish_connect(&mut self) -> io::Result<bool> {
        lock(&self.wires).finish_connect(self.end)
    }

    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        lock(&self.wires).read(self.end, buffer)
    }

    fn write(&mut self, parts: &[IoSlice<'_>]) -> io::Result<usize> {
        lock(&self.wires).write(self.end, parts)
    }
}

impl Drop for SimStream {
    fn drop(&mut self) {
        lock(&self.wires).close(self.end);
    }
}
