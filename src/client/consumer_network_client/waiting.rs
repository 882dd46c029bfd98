//! The calls that wait: thin loops over one poll that a wakeup can interrupt.

use std::io;
use std::sync::Arc;
use std::task::Wake;
use std::thread::{self, ThreadId};
use std::time::Duration;

use thiserror::Error;

use super::ConsumerNetworkClient;
use crate::client::request_error::Problems;
use crate::client::{ConnectionError, Destination, MetadataError, RequestFuture};
use crate::common::{Pollable, Waker, after};

/// Why a wait ended early. No request is cancelled by it, and the client stays usable unless its selector has failed.
#[derive(Debug, Error)]
#[non_exhaustive]
pub enum WaitError {
    /// Someone called `wakeup`.
    #[error("the wait was interrupted by a wakeup")]
    Wakeup,
    /// The time ran out.
    #[error("timed out after {timeout:?}{}", Problems(.problems))]
    #[non_exhaustive]
    TimedOut {
        /// The time that was allowed.
        timeout: Duration,
        /// The connections that were failing or silent.
        problems: Vec<ConnectionError>,
    },
    /// A metadata update ran into something that retrying will not mend. It is reported once for each update.
    #[error(transparent)]
    Metadata(#[from] MetadataError),
    /// The selector failed, or the host is one that cannot wait.
    #[error("cannot wait: {0}")]
    Io(io::Error),
}

impl From<io::Error> for WaitError {
    fn from(error: io::Error) -> Self {
        Self::Io(error)
    }
}

impl WaitError {
    /// Whether waiting again may succeed.
    pub fn is_retriable(&self) -> bool {
        matches!(self, Self::Wakeup | Self::TimedOut { .. })
    }
}

impl ConsumerNetworkClient {
    /// Polls once, and skips the wait if `is_satisfied`. That is asked after pending futures have been told.
    ///
    /// # Errors
    /// If `wakeup` is called, a metadata update meets an error that a retry will not mend, or the selector fails or cannot
    /// wait.
    pub fn poll_unless(
        &mut self,
        timeout: Duration,
        is_satisfied: impl FnOnce(&Self) -> bool,
    ) -> Result<(), WaitError> {
        self.poll_network(Some(timeout), |client| {
            client.handle.has_wakeup() || client.metadata().has_error() || is_satisfied(client)
        })?;
        if self.handle.take_wakeup() {
            return Err(WaitError::Wakeup);
        }
        self.finish_poll();
        self.metadata_mut().take_error().map_or(Ok(()), |error| Err(error.into()))
    }

    /// Polls once without waiting, and leaves a pending wakeup for later.
    ///
    /// # Errors
    /// If the selector fails.
    pub fn poll_no_wakeup(&mut self) -> io::Result<()> {
        self.poll(Some(Duration::ZERO))
    }

    /// Polls until a future ends, and takes its result. After an error, the future can be waited for again.
    ///
    /// # Errors
    /// The outer error is that of the wait: the time ran out, or one of the reasons of [`poll_unless`](Self::poll_unless).
    /// The inner one is the future's own.
    ///
    /// # Panics
    /// If the result has already been taken.
    pub fn poll_until<T, E>(
        &mut self,
        future: &mut RequestFuture<T, E>,
        timeout: Duration,
    ) -> Result<Result<T, E>, WaitError> {
        future.wake_when_done(Arc::new(WakeFromAfar { waker: self.waker(), waiter: thread::current().id() }));
        self.wait_until(timeout, |_| future.is_done())?;
        Ok(future.take().expect("the future's result was already taken"))
    }

    /// Requests a metadata update, and polls until one that began after this call has been applied.
    ///
    /// # Errors
    /// If the time runs out, and as [`poll_unless`](Self::poll_unless).
    pub fn await_metadata_update(&mut self, timeout: Duration) -> Result<(), WaitError> {
        self.metadata_mut().request_update();
        self.await_next_metadata(timeout)
    }

    /// Polls until all that has been asked for so far has been fetched, if an update is pending.
    /// Otherwise returns at once.
    ///
    /// # Errors
    /// If the time runs out, and as [`poll_unless`](Self::poll_unless).
    pub fn ensure_fresh_metadata(&mut self, timeout: Duration) -> Result<(), WaitError> {
        if self.metadata_mut().is_update_pending() { self.await_next_metadata(timeout) } else { Ok(()) }
    }

    /// Polls until no request to a destination is queued or in flight.
    ///
    /// # Errors
    /// If the time runs out, and as [`poll_unless`](Self::poll_unless).
    pub fn await_pending_requests(
        &mut self,
        to: impl Into<Destination>,
        timeout: Duration,
    ) -> Result<(), WaitError> {
        let to = to.into();
        self.wait_until(timeout, |client| {
            client.completions.is_empty() && client.pending_request_count_to(&to) == 0
        })
    }

    /// Makes the current or next call that waits end with [`WaitError::Wakeup`], once.
    /// From another thread, use a [`handle`](Self::handle).
    pub fn wakeup(&self) {
        self.handle.wakeup();
    }

    /// Turns wakeups off for good, so that closing cannot be interrupted.
    pub fn disable_wakeups(&mut self) {
        self.handle.disable_wakeups();
    }

    fn await_next_metadata(&mut self, timeout: Duration) -> Result<(), WaitError> {
        let request = self.metadata().covering_request();
        self.wait_until(timeout, |client| client.metadata().has_applied(request))
    }

    /// Polls at least once.
    fn wait_until(&mut self, timeout: Duration, is_done: impl Fn(&Self) -> bool) -> Result<(), WaitError> {
        let deadline = after(self.client.now(), timeout);
        loop {
            self.poll_unless(deadline.saturating_duration_since(self.client.now()), &is_done)?;
            if is_done(self) {
                return Ok(());
            } else if self.client.now() >= deadline {
                return Err(WaitError::TimedOut { timeout, problems: self.client.connection_problems() });
            }
        }
    }
}

/// Ends the wait if another thread ends the future. The waiter's own poll needs no system call to notice.
struct WakeFromAfar {
    waker: Waker,
    waiter: ThreadId,
}

impl Wake for WakeFromAfar {
    fn wake(self: Arc<Self>) {
        if thread::current().id() != self.waiter {
            self.waker.wake();
        }
    }
}
