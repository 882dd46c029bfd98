//! Where a driver waits: in the client's own `poll`, in a shared `mio::Poll`, or in a ring.

use std::io;
use std::os::fd::AsFd;
use std::sync::Arc;
use std::time::{Duration, Instant};

use kloop::Pollable;
#[cfg(all(target_os = "linux", feature = "io-uring"))]
use kloop::io::Ring;
use kloop::io::{Host, MioHost, SharedPoll};
use mio::{Events, Poll, Token, Waker};
use rustix::event::{PollFd, PollFlags, Timespec};

pub(crate) enum Loop {
    Own,
    Shared(Poll, Events, SharedPoll),
    #[cfg(all(target_os = "linux", feature = "io-uring"))]
    Ring(Ring),
}

impl Loop {
    pub(crate) fn shared() -> io::Result<Self> {
        let poll = Poll::new()?;
        let shared =
            SharedPoll::new(poll.registry(), 1..1000, Arc::new(Waker::new(poll.registry(), Token(0))?))?;
        Ok(Self::Shared(poll, Events::with_capacity(64), shared))
    }

    pub(crate) fn host(&self) -> io::Result<Box<dyn Host>> {
        Ok(match self {
            Self::Own => MioHost::new()?.into(),
            Self::Shared(.., shared) => shared.host().into(),
            #[cfg(all(target_os = "linux", feature = "io-uring"))]
            Self::Ring(ring) => ring.host().into(),
        })
    }

    /// Waits for the client to have work, and has it do that. `timeout` is zero or `None`.
    #[inline(always)]
    pub(crate) fn turn(&mut self, client: &mut impl Pollable, timeout: Option<Duration>) -> io::Result<()> {
        let limit = || {
            let until_due = || client.next_deadline().map(|at| at.saturating_duration_since(Instant::now()));
            timeout.or_else(until_due)
        };
        match self {
            Self::Own => return client.poll(timeout),
            Self::Shared(poll, events, shared) => {
                poll.poll(events, limit())?;
                for event in &*events {
                    shared.handle(event);
                }
            }
            #[cfg(all(target_os = "linux", feature = "io-uring"))]
            Self::Ring(ring) => ring.wait(limit())?,
        }
        client.poll(Some(Duration::ZERO))
    }
}

/// Polls once the client has work, or after `limit`. Its own `poll` would round that up to a millisecond.
pub(crate) fn watch(client: &mut (impl Pollable + AsFd), limit: Duration) -> io::Result<()> {
    let until_due = client.next_deadline().map(|at| at.saturating_duration_since(Instant::now()));
    let limit = Timespec::try_from(until_due.map_or(limit, |until_due| until_due.min(limit)));
    rustix::event::poll(&mut [PollFd::new(client, PollFlags::IN)], Some(&limit.map_err(io::Error::other)?))?;
    client.poll(Some(Duration::ZERO))
}
