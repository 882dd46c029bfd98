//! The simulator as a host.

use std::net::{IpAddr, Ipv4Addr, SocketAddr, TcpListener};
use std::sync::{Arc, Mutex, Weak};
use std::time::{Duration, Instant, SystemTime};
use std::{fmt, io, task};

use super::Sim;
use super::sockets::{SimListener, SimStream};
use super::wires::Wires;
use crate::common::{Waker, after, lock};
use crate::io::{Clock, Event, Helper, Host, Incoming, Job, ListeningSocket, SocketOptions, Stream, Target};

/// One client's or server's part of a [`Simulator`](crate::testkit::Simulator). A wait in it lets simulated time pass.
pub struct SimulatedHost {
    sim: Sim,
    index: usize,
    waker: Waker,
    /// The last wait's list of events came back full.
    was_cut_short: bool,
}

impl Sim {
    pub(crate) fn host(&self) -> SimulatedHost {
        let mut wires = self.wires();
        let index = wires.host_count();
        let waker = SimWaker { wires: Arc::downgrade(&self.wires), index };
        let waker = Waker::from(task::Waker::from(Arc::new(waker)));
        wires.add_host(waker.clone());
        SimulatedHost { sim: self.clone(), index, waker, was_cut_short: false }
    }
}

impl SimulatedHost {
    fn register(&self, slot: usize, stream: SimStream) -> Box<dyn Stream> {
        self.sim.wires().register(stream.end, self.index, slot);
        Box::new(stream)
    }
}

impl Host for SimulatedHost {
    fn connect(&mut self, slot: usize, target: Target<'_>, _: &SocketOptions) -> io::Result<Box<dyn Stream>> {
        let Target::Tcp(address) = target else {
            return Err(io::Error::new(io::ErrorKind::Unsupported, "the simulator has no Unix sockets"));
        };
        let end = self.sim.wires().connect(Ipv4Addr::LOCALHOST, address)?;
        Ok(self.register(slot, SimStream::new(&self.sim.wires, end)))
    }

    fn wait(&mut self, timeout: Option<Duration>, events: &mut Vec<Event>) -> io::Result<()> {
        if timeout != Some(Duration::ZERO) {
            let until = timeout.map(|timeout| after(self.sim.now(), timeout));
            self.sim.run(until, |wires| wires.has_events(self.index))?;
        }
        self.was_cut_short = self.sim.wires().take_events(self.index, events);
        Ok(())
    }

    fn has_events(&self) -> bool {
        self.was_cut_short
    }

    fn waker(&self) -> Waker {
        self.waker.clone()
    }

    fn can_wait(&self) -> bool {
        true
    }

    fn clock(&self) -> Arc<dyn Clock> {
        Arc::new(self.sim.clone())
    }

    fn random_seed(&mut self) -> u64 {
        self.sim.wires().rng.u64(..)
    }

    /// A job takes no simulated time, and no thread that could finish it at another moment in the next run.
    fn helper(&self) -> Arc<dyn Helper> {
        Arc::new(Job::run)
    }

    fn resolve(&mut self, name: &str) -> Option<io::Result<Vec<IpAddr>>> {
        let unknown = || io::Error::new(io::ErrorKind::NotFound, "the simulator knows no name but localhost");
        Some(
            name.eq_ignore_ascii_case("localhost")
                .then(|| vec![Ipv4Addr::LOCALHOST.into()])
                .ok_or_else(unknown),
        )
    }

    fn listen(&mut self, address: SocketAddr) -> io::Result<Box<dyn ListeningSocket>> {
        let address = self.sim.wires().bind(address, self.index)?;
        Ok(Box::new(SimListener { wires: Arc::clone(&self.sim.wires), address }))
    }

    fn adopt_listener(&mut self, _: TcpListener) -> io::Result<Box<dyn ListeningSocket>> {
        let message =
            "a simulated server cannot use a real socket; get its listener from the server's own bind";
        Err(io::Error::new(io::ErrorKind::Unsupported, message))
    }

    fn adopt(&mut self, slot: usize, incoming: Incoming, _: &SocketOptions) -> io::Result<Box<dyn Stream>> {
        let stream = match incoming {
            Incoming::Other(other) => other.downcast::<SimStream>().ok(),
            Incoming::Tcp(_) => None,
        };
        match stream.filter(|stream| stream.is_on(&self.sim.wires)) {
            Some(stream) => Ok(self.register(slot, *stream)),
            None => Err(io::Error::other("the connection was accepted outside this simulation")),
        }
    }
}

impl fmt::Debug for SimulatedHost {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("SimulatedHost").finish_non_exhaustive()
    }
}

impl Clock for Sim {
    fn now(&self) -> Instant {
        self.wires().now
    }

    fn wall_time(&self) -> SystemTime {
        SystemTime::UNIX_EPOCH + Duration::from_secs(1_700_000_000) + self.age()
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
