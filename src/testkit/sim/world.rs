//! [`Sim`]: the wires, the actors, and the clock that jumps from one happening to the next.

use std::io;
use std::net::SocketAddr;
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::{Duration, Instant};

use super::wires::{Conditions, Wires};
use crate::common::{Pollable, after, earliest, lock};

/// More steps than this with the clock standing still are a spin.
const MAX_STEPS_AT_ONE_TIME: usize = 1_000_000;

/// Something that runs whenever a program waits, such as a broker. It must not wait itself.
/// It returns when it must next run, if nothing stirs before that.
type Actor = Box<dyn FnMut() -> Option<Instant> + Send>;

#[derive(Clone)]
pub(crate) struct Sim {
    pub(super) wires: Arc<Mutex<Wires>>,
    actors: Arc<Mutex<Vec<Actor>>>,
}

impl Sim {
    pub(crate) fn new(seed: u64, conditions: Conditions) -> Self {
        Self { wires: Arc::new(Mutex::new(Wires::new(seed, conditions))), actors: Arc::default() }
    }

    pub(crate) fn now(&self) -> Instant {
        self.wires().now
    }

    pub(crate) fn spawn(&self, actor: impl FnMut() -> Option<Instant> + Send + 'static) {
        lock(&self.actors).push(Box::new(actor));
    }

    /// The actors hold the simulator as it holds them, so nothing is freed without this.
    pub(crate) fn end(&self) {
        drop(std::mem::take(&mut *lock(&self.actors)));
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

    pub(crate) fn age(&self) -> Duration {
        let wires = self.wires();
        wires.now - wires.started
    }

    pub(crate) fn digest(&self) -> u64 {
        self.wires().digest
    }

    /// Lets the network and the actors run.
    pub(crate) fn sleep(&self, duration: Duration) {
        self.run(Some(after(self.now(), duration)), |_| false).expect("the wait has an end");
    }

    /// One turn of a loop that waits for several, and polls only those that have news or are due.
    pub(crate) fn drive_each(
        &self,
        pollables: &mut [&mut dyn Pollable],
        timeout: Duration,
    ) -> io::Result<()> {
        let wakers = Vec::from_iter(pollables.iter().map(|pollable| pollable.waker()));
        if !wakers.iter().all(|waker| self.wires().has_host_of(waker)) {
            let message =
                "a member is not in this simulation; make it with on_host and this simulator's host";
            return Err(io::Error::new(io::ErrorKind::InvalidInput, message));
        }
        let deadlines = Vec::from_iter(pollables.iter().map(|pollable| pollable.next_deadline()));
        let until = earliest(deadlines.iter().copied().chain([Some(after(self.now(), timeout))]));
        let mut with_news = None;
        self.run(until, |wires| {
            with_news = wakers.iter().position(|waker| wires.take_edge(waker));
            with_news.is_some()
        })?;
        for (place, pollable) in pollables.iter_mut().enumerate() {
            let is_due = deadlines[place].is_some_and(|at| at <= self.now());
            // Those after the first with news are asked too, so that a busy one cannot starve them.
            let has_news = self.wires().take_edge(&wakers[place]);
            if has_news || with_news == Some(place) || is_due {
                pollable.poll(Some(Duration::ZERO))?;
            }
        }
        Ok(())
    }

    /// Jumps the clock from one happening to the next, until `stop` holds or `until` has come.
    pub(super) fn run(
        &self,
        until: Option<Instant>,
        mut stop: impl FnMut(&mut Wires) -> bool,
    ) -> io::Result<()> {
        let mut steps = 0;
        loop {
            let activity = self.wires().deliver_due();
            let actors_due = earliest(lock(&self.actors).iter_mut().map(|actor| actor()));
            let mut wires = self.wires();
            if stop(&mut wires) {
                return Ok(());
            }
            let next = earliest([actors_due, wires.next_arrival()]);
            if wires.activity != activity || next.is_some_and(|next| next <= wires.now) {
                steps += 1;
                assert!(steps < MAX_STEPS_AT_ONE_TIME, "an actor is spinning");
            } else if until.is_some_and(|until| until <= wires.now) {
                return Ok(());
            } else {
                let endless = || io::Error::other("nothing in the simulation can ever end this wait");
                wires.now = earliest([next, until]).ok_or_else(endless)?;
                steps = 0;
            }
        }
    }

    pub(super) fn wires(&self) -> MutexGuard<'_, Wires> {
        lock(&self.wires)
    }
}
