//! A network in memory with a virtual clock, on which the real selector runs. One seed decides everything.

mod host;
mod wires;

use std::cell::Cell;
use std::net::{Ipv4Addr, SocketAddr};
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::{Duration, Instant};

use self::host::{SimHost, SimListener, SimStream};
pub(crate) use self::wires::Conditions;
use self::wires::Wires;
use crate::common::{Pollable, Waker, after, earliest, lock};
use crate::network::host::{ListeningSocket, Stream, downcast};
use crate::network::{KSelector, SelectorConfig};

/// More steps than this with the clock standing still are a spin.
const MAX_STEPS_AT_ONE_TIME: usize = 1_000_000;

/// Something that runs whenever a test waits, such as a broker. It must not wait itself.
/// It returns when it must next run, if nothing stirs before that.
type Actor = Box<dyn FnMut() -> Option<Instant> + Send>;

#[derive(Clone)]
pub(crate) struct Sim {
    wires: Arc<Mutex<Wires>>,
    actors: Arc<Mutex<Vec<Actor>>>,
}

/// The two ways in which a caller can drive a [`Pollable`].
#[derive(Clone, Copy, Debug)]
pub(crate) enum Drive {
    Waiting,
    /// Wait for an edge on its descriptor or for its deadline, then poll with no timeout.
    Nested,
}

impl Sim {
    pub(crate) fn new(seed: u64, conditions: Conditions) -> Self {
        Self { wires: Arc::new(Mutex::new(Wires::new(seed, conditions))), actors: Arc::default() }
    }

    pub(crate) fn now(&self) -> Instant {
        self.wires().now
    }

    pub(crate) fn selector(&self, config: SelectorConfig) -> KSelector {
        KSelector::on_host(Box::new(SimHost::new(self)), config)
    }

    pub(crate) fn spawn(&self, actor: impl FnMut() -> Option<Instant> + Send + 'static) {
        lock(&self.actors).push(Box::new(actor));
    }

    /// The actors hold the simulator as it holds them, so nothing is freed without this.
    pub(crate) fn end(&self) {
        drop(std::mem::take(&mut *lock(&self.actors)));
    }

    pub(crate) fn listen(&self, address: SocketAddr) {
        self.wires().listen(address);
    }

    pub(crate) fn listener(&self, address: SocketAddr) -> Box<dyn ListeningSocket> {
        self.listen(address);
        Box::new(SimListener { sim: self.clone(), address })
    }

    pub(crate) fn reset_connections_to(&self, address: SocketAddr) {
        self.wires().reset_connections_to(address);
    }

    /// Nothing reaches `address`, or comes from it, for `duration`. As in TCP, it all arrives afterwards.
    pub(crate) fn partition(&self, address: SocketAddr, duration: Duration) {
        let until = after(self.now(), duration);
        self.wires().partitions.insert(address, until);
    }

    pub(crate) fn garble_next_bytes_from(&self, address: SocketAddr) {
        self.wires().garbled.insert(address);
    }

    pub(crate) fn stop_garbling(&self) {
        self.wires().garbled.clear();
    }

    /// Makes one `accept` at `address` fail.
    pub(crate) fn fail_accept(&self, address: SocketAddr, error: impl Into<std::io::Error>) {
        self.wires().fail_accept(address, error.into());
    }

    /// New connections to `address` are refused.
    pub(crate) fn stop_listening(&self, address: SocketAddr) {
        self.wires().stop_listening(address);
    }

    /// New connections to `address` get no answer at all.
    pub(crate) fn drop_packets_to(&self, address: SocketAddr) {
        self.wires().drop_packets_to(address);
    }

    /// A bare stream, for a test that plays the peer by hand.
    pub(crate) fn connect(&self, address: SocketAddr) -> Box<dyn Stream> {
        self.connect_from(Ipv4Addr::LOCALHOST, address)
    }

    pub(crate) fn connect_from(&self, from: Ipv4Addr, address: SocketAddr) -> Box<dyn Stream> {
        let end = self.wires().connect(from, address).expect("the address is reachable");
        Box::new(SimStream::new(self, end))
    }

    /// Closes a stream's own half. It can still read.
    pub(crate) fn shut_down_writing(&self, stream: &mut dyn Stream) {
        self.wires().shut_down_writing(downcast::<SimStream>(stream).expect("it is one of ours").end);
    }

    pub(crate) fn accept(&self, address: SocketAddr) -> Option<Box<dyn Stream>> {
        let end = self.wires().accept(address).ok()?;
        Some(Box::new(SimStream::new(self, end)))
    }

    /// When and where each connection was attempted.
    pub(crate) fn attempts(&self) -> Vec<(Instant, SocketAddr)> {
        self.wires().attempts.clone()
    }

    /// How many calls would have been system calls, waits apart.
    pub(crate) fn socket_calls(&self) -> u64 {
        self.wires().socket_calls
    }

    /// Lets the network and the actors run.
    pub(crate) fn sleep(&self, duration: Duration) {
        self.run(Some(after(self.now(), duration)), |_| false);
    }

    /// One turn of a caller's loop.
    pub(crate) fn drive(&self, drive: Drive, pollable: &mut dyn Pollable, timeout: Duration) {
        let timeout = match drive {
            Drive::Waiting => timeout,
            Drive::Nested => {
                let until = earliest([pollable.next_deadline(), Some(after(self.now(), timeout))]);
                let waker = pollable.waker();
                self.run(until, |wires| wires.take_edge(&waker));
                Duration::ZERO
            }
        };
        pollable.poll(Some(timeout)).expect("a simulated wait cannot fail");
    }

    /// One turn of a loop that waits for several, and polls only those that have news or are due.
    pub(crate) fn drive_each(&self, pollables: &mut [&mut dyn Pollable], timeout: Duration) {
        let watched =
            Vec::from_iter(pollables.iter().map(|it| (it.waker(), it.next_deadline(), Cell::new(false))));
        let until = earliest(watched.iter().map(|it| it.1).chain([Some(after(self.now(), timeout))]));
        self.run(until, |wires| {
            watched
                .iter()
                .any(|(waker, _, has_edge)| (has_edge.set(wires.take_edge(waker)), has_edge.get()).1)
        });
        for (pollable, (_, deadline, has_edge)) in pollables.iter_mut().zip(watched) {
            if has_edge.get() || deadline.is_some_and(|at| at <= self.now()) {
                pollable.poll(Some(Duration::ZERO)).expect("a simulated wait cannot fail");
            }
        }
    }

    /// Whether the selector that `waker` belongs to has news, as its descriptor would tell an outer loop.
    pub(crate) fn take_edge(&self, waker: &Waker) -> bool {
        self.wires().take_edge(waker)
    }

    /// Jumps the clock from one happening to the next, until `stop` holds or `until` has come.
    fn run(&self, until: Option<Instant>, stop: impl Fn(&mut Wires) -> bool) {
        let mut steps = 0;
        loop {
            let activity = self.wires().deliver_due();
            let actors_due = earliest(lock(&self.actors).iter_mut().map(|actor| actor()));
            let mut wires = self.wires();
            if stop(&mut wires) {
                return;
            }
            let next = earliest([actors_due, wires.next_arrival()]);
            if wires.activity != activity || next.is_some_and(|next| next <= wires.now) {
                steps += 1;
                assert!(steps < MAX_STEPS_AT_ONE_TIME, "an actor is spinning");
            } else if until.is_some_and(|until| until <= wires.now) {
                return;
            } else {
                wires.now = earliest([next, until]).expect("nothing can ever end this wait");
                steps = 0;
            }
        }
    }

    fn wires(&self) -> MutexGuard<'_, Wires> {
        lock(&self.wires)
    }
}
