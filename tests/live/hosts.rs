//! The host of the clients under test. `KLOOP_HOST` is `shared` or `ring`, and otherwise they have the default.

use std::io;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use kloop::Pollable;
use kloop::common::{PollSet, Waker};
use kloop::io::{Event, Host, MioHost, SharedPoll, SharedPollHost, SocketOptions, Stream, Target};
use mio::{Events, Poll, Token};

/// One `Poll` for all the clients of a thread.
struct Loop {
    poll: Mutex<(Poll, Events)>,
    shared: SharedPoll,
}

thread_local! {
    static LOOP: Arc<Loop> = {
        let poll = Poll::new().unwrap();
        let waker = Arc::new(mio::Waker::new(poll.registry(), Token(0)).unwrap());
        let shared = SharedPoll::new(poll.registry(), 1..1000, waker).unwrap();
        Arc::new(Loop { poll: Mutex::new((poll, Events::with_capacity(64))), shared })
    };
    #[cfg(all(target_os = "linux", feature = "io-uring"))]
    static RING: kloop::io::Ring = kloop::io::Ring::new().unwrap();
}

pub(crate) fn host() -> Box<dyn Host> {
    match std::env::var("KLOOP_HOST").ok().as_deref() {
        None => MioHost::new().unwrap().into(),
        Some("shared") => LOOP.with(|it| Looping(it.shared.host(), Arc::clone(it))).into(),
        #[cfg(all(target_os = "linux", feature = "io-uring"))]
        Some("ring") => RING.with(kloop::io::Ring::host).into(),
        Some(other) => panic!("this build has no host {other}"),
    }
}

/// A shared host whose wait is a turn of the caller's loop, so that the tests' calls that wait work on it.
struct Looping(SharedPollHost, Arc<Loop>);

impl Host for Looping {
    fn connect(
        &mut self,
        slot: usize,
        target: Target<'_>,
        options: &SocketOptions,
    ) -> io::Result<Box<dyn Stream>> {
        self.0.connect(slot, target, options)
    }

    fn wait(&mut self, timeout: Option<Duration>, events: &mut Vec<Event>) -> io::Result<()> {
        let (poll, polled) = &mut *self.1.poll.lock().unwrap();
        match poll.poll(polled, if self.0.has_events() { Some(Duration::ZERO) } else { timeout }) {
            Err(error) if error.kind() != io::ErrorKind::Interrupted => return Err(error),
            _ => polled.iter().for_each(|event| _ = self.1.shared.handle(event)),
        }
        self.0.wait(Some(Duration::ZERO), events)
    }

    fn has_events(&self) -> bool {
        self.0.has_events()
    }

    fn waker(&self) -> Waker {
        self.0.waker()
    }

    fn can_wait(&self) -> bool {
        true
    }

    fn on_close(&mut self, slot: usize, stream: &mut dyn Stream) {
        self.0.on_close(slot, stream);
    }
}

/// Waits for two clients that `host` has made on this thread.
#[cfg_attr(not(all(feature = "tls", feature = "testkit")), allow(dead_code))]
pub(crate) struct Pair(Option<PollSet>);

#[cfg_attr(not(all(feature = "tls", feature = "testkit")), allow(dead_code))]
impl Pair {
    pub(crate) fn of(one: &dyn Pollable, other: &dyn Pollable) -> Self {
        Self(one.has_poll_fd().then(|| {
            let mut set = PollSet::new().unwrap();
            set.add(one).and(set.add(other)).unwrap();
            set
        }))
    }

    pub(crate) fn poll(&mut self, one: &mut dyn Pollable, other: &mut dyn Pollable, timeout: Duration) {
        if let Some(set) = &mut self.0 {
            return set.poll(&mut [one, other], Some(timeout)).unwrap();
        }
        // They share a loop, so the other's events end the wait too.
        let until_due = other.next_deadline().map(|at| at.saturating_duration_since(Instant::now()));
        one.poll(Some(until_due.map_or(timeout, |due| due.min(timeout)))).unwrap();
        other.poll(Some(Duration::ZERO)).unwrap();
    }
}
