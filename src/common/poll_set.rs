use std::io;
use std::os::fd::AsRawFd;
use std::time::{Duration, Instant};

use mio::unix::SourceFd;
use mio::{Events, Interest, Poll, Token};

use super::{Pollable, earliest, wait_limit};

/// Lets one thread wait for several [`Pollable`]s.
///
/// [`add`](Self::add) each of them once, then pass them all to each [`poll`](Self::poll).
/// A member leaves the set by being dropped.
#[derive(Debug)]
pub struct PollSet {
    poll: Poll,
    events: Events,
}

impl PollSet {
    /// An empty set.
    pub fn new() -> io::Result<Self> {
        Ok(Self { poll: Poll::new()?, events: Events::with_capacity(64) })
    }

    /// Makes `member`'s sockets and its waker end this set's waits.
    pub fn add(&mut self, member: &dyn Pollable) -> io::Result<()> {
        let mut source = SourceFd(&member.poll_fd().as_raw_fd());
        self.poll.registry().register(&mut source, Token(0), Interest::READABLE)
    }

    /// Waits up to `timeout` until any member has work, then polls each of them without waiting.
    pub fn poll(&mut self, members: &mut [&mut dyn Pollable], timeout: Option<Duration>) -> io::Result<()> {
        let deadline = earliest(members.iter().map(|member| member.next_deadline()));
        let limit = wait_limit(timeout, deadline, Instant::now());
        if limit != Some(Duration::ZERO)
            && let Err(error) = self.poll.poll(&mut self.events, limit)
            && error.kind() != io::ErrorKind::Interrupted
        {
            return Err(error);
        }
        members.iter_mut().try_for_each(|member| member.poll(Some(Duration::ZERO)))
    }
}
