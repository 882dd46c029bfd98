//! The tool's one wait: for a client, a standard stream and an interrupt together.
//!
//! It uses `poll(2)`, since epoll refuses the regular files that a stream may be.

use std::io;
use std::os::fd::{AsFd, BorrowedFd};
use std::os::unix::net::UnixStream;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use kloop::Pollable;
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use signal_hook::consts::{SIGINT, SIGTERM};

use crate::settings::PATIENCE;

pub(crate) struct Waiter {
    is_interrupted: Arc<AtomicBool>,
    /// It becomes readable at an interrupt, and is watched until one wait has seen that.
    bell: Option<UnixStream>,
    cutoff: Option<Instant>,
}

impl Waiter {
    /// From now on the first interrupt is noted, and the second ends the process.
    pub(crate) fn new() -> io::Result<Self> {
        let is_interrupted = Arc::default();
        let (bell, rope) = UnixStream::pair()?;
        for signal in [SIGINT, SIGTERM] {
            signal_hook::flag::register_conditional_default(signal, Arc::clone(&is_interrupted))?;
            signal_hook::flag::register(signal, Arc::clone(&is_interrupted))?;
            signal_hook::low_level::pipe::register(signal, rope.try_clone()?)?;
        }
        Ok(Self { is_interrupted, bell: Some(bell), cutoff: None })
    }

    pub(crate) fn is_interrupted(&self) -> bool {
        self.is_interrupted.load(Ordering::Relaxed)
    }

    /// After an interrupt, when to stop waiting for a stream or for room.
    pub(crate) fn cutoff(&mut self) -> Option<Instant> {
        self.is_interrupted().then(|| *self.cutoff.get_or_insert_with(|| Instant::now() + PATIENCE))
    }

    pub(crate) fn is_past_cutoff(&mut self) -> bool {
        self.cutoff().is_some_and(|at| at <= Instant::now())
    }

    /// Waits until there is something to do or a deadline has come, and polls the client. Gives the stream's state.
    pub(crate) fn turn(
        &mut self,
        client: &mut impl Pollable,
        stream: Option<(BorrowedFd<'_>, PollFlags)>,
        deadlines: [Option<Instant>; 2],
    ) -> io::Result<PollFlags> {
        let deadline = deadlines.into_iter().chain([client.next_deadline()]).flatten().min();
        let timeout =
            deadline.and_then(|at| Timespec::try_from(at.saturating_duration_since(Instant::now())).ok());
        let others = [Some(client.poll_fd()), self.bell.as_ref().map(AsFd::as_fd)].into_iter().flatten();
        let all = stream.into_iter().chain(others.map(|fd| (fd, PollFlags::IN)));
        let mut all = Vec::from_iter(all.map(|(fd, flags)| PollFd::from_borrowed_fd(fd, flags)));
        match poll(&mut all, timeout.as_ref()) {
            Ok(_) | Err(rustix::io::Errno::INTR) => {}
            Err(error) => return Err(error.into()),
        }
        let state = stream.map_or(PollFlags::empty(), |_| all[0].revents());
        if self.is_interrupted() {
            self.bell = None;
        }
        client.poll(Some(Duration::ZERO))?;
        Ok(state)
    }
}
