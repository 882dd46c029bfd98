//! The simulator as a host.

use std::io::{self, IoSlice};
use std::net::{Ipv4Addr, SocketAddr};
#[cfg(unix)]
use std::os::fd::BorrowedFd;
use std::sync::{Arc, Mutex, Weak};
use std::task;
use std::time::{Duration, Instant, SystemTime};

use super::Sim;
use super::wires::Wires;
use crate::common::{Waker, after, lock};
use crate::network::host::{Clock, Event, Host, ListeningSocket, SocketBuffers, Stream, downcast};

pub(super) struct SimHost {
    sim: Sim,
    index: usize,
    waker: Waker,
}

impl SimHost {
    pub(super) fn new(sim: &Sim) -> Self {
        let mut wires = sim.wires();
        let index = wires.host_count();
        let waker =
            Waker::from(task::Waker::from(Arc::new(SimWaker { wires: Arc::downgrade(&sim.wires), index })));
        wires.add_host(waker.clone());
        Self { sim: sim.clone(), index, waker }
    }
}

impl Host for SimHost {
    fn clock(&self) -> Arc<dyn Clock> {
        Arc::new(self.sim.clone())
    }

    fn random_seed(&mut self) -> u64 {
        self.sim.wires().rng.u64(..)
    }

    fn waker(&self) -> Waker {
        self.waker.clone()
    }

    fn connect(&mut self, address: SocketAddr, _: SocketBuffers) -> io::Result<Box<dyn Stream>> {
        let end = self.sim.wires().connect(Ipv4Addr::LOCALHOST, address)?;
        Ok(Box::new(SimStream::new(&self.sim, end)))
    }

    fn configure(&mut self, _: &mut dyn Stream, _: SocketBuffers) -> io::Result<()> {
        Ok(())
    }

    fn register(&mut self, stream: &mut dyn Stream, slot: usize) -> io::Result<()> {
        self.sim.wires().register(downcast::<SimStream>(stream)?.end, Some((self.index, slot)));
        Ok(())
    }

    fn register_listener(&mut self, listener: &mut dyn ListeningSocket) -> io::Result<()> {
        self.sim.wires().register_listener(downcast::<SimListener>(listener)?.address, self.index);
        Ok(())
    }

    fn deregister(&mut self, stream: &mut dyn Stream) {
        if let Ok(stream) = downcast::<SimStream>(stream) {
            self.sim.wires().register(stream.end, None);
        }
    }

    fn wait(&mut self, timeout: Option<Duration>, events: &mut Vec<Event>) -> io::Result<bool> {
        if timeout != Some(Duration::ZERO) {
            let until = timeout.map(|timeout| after(self.sim.now(), timeout));
            self.sim.run(until, |wires| wires.has_events(self.index));
        }
        Ok(self.sim.wires().take_events(self.index, events))
    }

    #[cfg(unix)]
    fn fd(&self) -> BorrowedFd<'_> {
        panic!("a simulated selector has no descriptor; nest it with Sim::drive")
    }
}

impl Clock for Sim {
    fn now(&self) -> Instant {
        self.wires().now
    }

    fn wall_time(&self) -> SystemTime {
        let wires = self.wires();
        SystemTime::UNIX_EPOCH + Duration::from_secs(1_700_000_000) + (wires.now - wires.started)
    }
}

struct SimWaker {
    wires: Weak<Mutex<Wires>>,
    index: usize,
}

impl task::Wake for SimWaker {
    fn wake(self: Arc<Self>) {
        if let Some(wires) = self.wires.upgrade() {
            lock(&wires).raise(self.index, Event::Woken);
        }
    }
}

pub(super) struct SimListener {
    pub(super) sim: Sim,
    pub(super) address: SocketAddr,
}

impl ListeningSocket for SimListener {
    fn accept(&mut self) -> io::Result<(Box<dyn Stream>, SocketAddr)> {
        let end = self.sim.wires().accept(self.address)?;
        Ok((Box::new(SimStream::new(&self.sim, end)), self.sim.wires().peer_addr(end)))
    }
}

impl Drop for SimListener {
    fn drop(&mut self) {
        self.sim.stop_listening(self.address);
    }
}

pub(super) struct SimStream {
    sim: Sim,
    pub(super) end: usize,
}

impl SimStream {
    pub(super) fn new(sim: &Sim, end: usize) -> Self {
        Self { sim: sim.clone(), end }
    }
}

impl Stream for SimStream {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.sim.wires().read(self.end, buffer)
    }

    fn write(&mut self, parts: &[IoSlice<'_>]) -> io::Result<usize> {
        self.sim.wires().write(self.end, parts)
    }

    fn finish_connect(&mut self) -> io::Result<bool> {
        self.sim.wires().finish_connect(self.end)
    }

    fn peer_addr(&self) -> io::Result<SocketAddr> {
        Ok(self.sim.wires().peer_addr(self.end))
    }
}

impl Drop for SimStream {
    fn drop(&mut self) {
        self.sim.wires().close(self.end);
    }
}
