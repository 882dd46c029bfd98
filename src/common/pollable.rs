use std::io;
#[cfg(unix)]
use std::os::fd::BorrowedFd;
use std::task;
use std::time::{Duration, Instant};

/// A value that does its work inside the caller's calls.
///
/// Either wait in [`poll`](Self::poll), or have your own loop wait until [`poll_fd`](Self::poll_fd) is
/// readable or [`next_deadline`](Self::next_deadline) has come, and then poll with a zero timeout.
/// An edge-triggered loop is fine: the deadline is "now" whenever `poll` has work left.
pub trait Pollable {
    /// Does a bounded amount of I/O and timer work, after waiting up to `timeout` for there to be some.
    /// It may return early with nothing to show. `None` waits without limit.
    ///
    /// # Errors
    /// Only if the value is unusable, or the timeout is not zero and its [host](crate::io::Host) cannot wait.
    /// The failure of a connection or a request is reported as output.
    fn poll(&mut self, timeout: Option<Duration>) -> io::Result<()>;

    /// When `poll` must next be called even if no socket stirs. It may be in the past.
    /// Read it again after any `&mut` call.
    fn next_deadline(&self) -> Option<Instant>;

    /// Whether `next_event`, or `next_response`, may have something now. It is `false` after that has given `None`.
    ///
    /// Events that you have not taken are no work for `poll`, so that you can leave them for back-pressure. A loop that takes
    /// only some of them must not wait while this is true.
    fn has_events(&self) -> bool {
        false
    }

    /// A handle that silently ends the current or next wait.
    fn waker(&self) -> Waker;

    /// A descriptor that becomes readable when the kernel has news for `poll`.
    ///
    /// # Panics
    /// If there is none: see [`has_poll_fd`](Self::has_poll_fd).
    #[cfg(unix)]
    fn poll_fd(&self) -> BorrowedFd<'_>;

    /// Whether there is such a descriptor. The default host has one, and the others do not.
    #[cfg(unix)]
    fn has_poll_fd(&self) -> bool {
        true
    }

    /// Tells a selector's descriptor from an earlier one that had the same number.
    #[doc(hidden)]
    fn selector_number(&self) -> u64 {
        0
    }
}

/// Ends a [`Pollable`]'s current or next wait, from any thread.
#[derive(Clone, Debug)]
pub struct Waker(task::Waker);

impl Waker {
    /// Ends the wait. Several calls before one poll count as one.
    pub fn wake(&self) {
        self.0.wake_by_ref();
    }

    pub(crate) fn wakes_same(&self, other: &Self) -> bool {
        self.0.data() == other.0.data()
    }
}

impl From<task::Waker> for Waker {
    fn from(waker: task::Waker) -> Self {
        Self(waker)
    }
}

impl From<Waker> for task::Waker {
    fn from(waker: Waker) -> Self {
        waker.0
    }
}

/// Those to wake when something frees up, each of them once.
#[derive(Default)]
pub(crate) struct Waiters(Vec<Waker>);

impl Waiters {
    pub(crate) fn add(&mut self, waker: &Waker) {
        if !self.0.iter().any(|waiter| waiter.wakes_same(waker)) {
            self.0.push(waker.clone());
        }
    }

    pub(crate) fn wake_all(&mut self) {
        for waiter in self.0.drain(..) {
            waiter.wake();
        }
    }
}

/// The descriptor of a value that another loop is to wait for.
#[cfg(unix)]
pub(crate) fn checked_poll_fd(pollable: &dyn Pollable) -> io::Result<BorrowedFd<'_>> {
    if !pollable.has_poll_fd() {
        let message = "this client's host has no descriptor to wait for; drive it by the host's own loop";
        return Err(io::Error::new(io::ErrorKind::Unsupported, message));
    }
    Ok(pollable.poll_fd())
}

/// Implements the methods of [`Pollable`] that only reach the host, by way of the value beneath.
macro_rules! delegate_to_host {
    (|$this:ident| $beneath:expr) => {
        fn waker(&self) -> $crate::common::Waker {
            let $this = self;
            $beneath.waker()
        }

        #[cfg(unix)]
        fn poll_fd(&self) -> std::os::fd::BorrowedFd<'_> {
            let $this = self;
            $beneath.poll_fd()
        }

        #[cfg(unix)]
        fn has_poll_fd(&self) -> bool {
            let $this = self;
            $beneath.has_poll_fd()
        }

        fn selector_number(&self) -> u64 {
            let $this = self;
            $beneath.selector_number()
        }
    };
}
pub(crate) use delegate_to_host;

/// Implements `AsFd` and `AsRawFd` by way of [`Pollable::poll_fd`].
macro_rules! impl_as_fd {
    ($pollable:ty) => {
        #[cfg(unix)]
        impl std::os::fd::AsFd for $pollable {
            fn as_fd(&self) -> std::os::fd::BorrowedFd<'_> {
                $crate::common::Pollable::poll_fd(self)
            }
        }

        #[cfg(unix)]
        impl std::os::fd::AsRawFd for $pollable {
            fn as_raw_fd(&self) -> std::os::fd::RawFd {
                $crate::common::Pollable::poll_fd(self).as_raw_fd()
            }
        }
    };
}
pub(crate) use impl_as_fd;

/// Polls until `look` finds something. It is for what ends by a deadline of its own, so it has no timeout.
pub(crate) fn poll_until<P: Pollable, T>(
    client: &mut P,
    mut look: impl FnMut(&mut P) -> Option<T>,
) -> io::Result<T> {
    loop {
        if let Some(found) = look(client) {
            return Ok(found);
        }
        client.poll(None)?;
    }
}
