//! A call from when it is made until it has begun, or has been waited for.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use super::engine::Task;
use super::{Admin, AdminError, AdminErrorKind, Ticket};
use crate::common::poll_until;

impl Admin {
    pub(super) fn call<T>(&mut self, task: Task<T>) -> Call<'_, T> {
        Call { admin: self, task }
    }
}

/// A call that has not begun. `T` is its result. [`start`](Self::start) it, or [`wait`](Self::wait) for it.
#[must_use = "nothing is sent until it is started or waited for"]
pub struct Call<'a, T> {
    pub(super) admin: &'a mut Admin,
    pub(super) task: Task<T>,
}

impl<T: Send + 'static> Call<'_, T> {
    /// Begins it, with `operation_timeout` as its deadline. It ends once, in [`Event::Ended`](super::Event::Ended).
    ///
    /// # Errors
    /// If the client is closed, or too many calls are open.
    pub fn start(self) -> Result<Ticket<T>, AdminError> {
        let timeout = self.admin.operation_timeout;
        self.start_within(timeout)
    }

    /// Like [`start`](Self::start), with a deadline of its own.
    ///
    /// # Errors
    /// If 1,024 calls are open or unread, or the client is closing.
    pub fn start_within(self, timeout: Duration) -> Result<Ticket<T>, AdminError> {
        self.admin.check_room()?;
        Ok(self.admin.open(self.task, timeout, None))
    }

    /// Like [`start`](Self::start), but a refusal is the call's result.
    pub(crate) fn begin(self, timeout: Option<Duration>) -> Ticket<T> {
        let timeout = timeout.unwrap_or(self.admin.operation_timeout);
        let refusal = self.admin.check_room().err();
        self.admin.open(self.task, timeout, refusal)
    }

    /// Begins it, and polls until it has ended, which is within `timeout`. Other calls go on meanwhile, and their
    /// events are kept.
    pub fn wait(self, timeout: Duration) -> T {
        let Self { admin, task } = self;
        let ticket = match admin.network_client().check_can_wait() {
            Ok(()) => admin.call(task).begin(Some(timeout)),
            Err(error) => admin.open(task, timeout, Some(AdminErrorKind::Io(Arc::new(error)))),
        };
        poll_until(admin, |admin| admin.take_result(&ticket)).unwrap_or_else(|error| {
            admin.end_all(&AdminErrorKind::Io(Arc::new(error)));
            admin.take_result(&ticket).expect("every call has just ended")
        })
    }
}

impl<T> fmt::Debug for Call<'_, T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Call").finish_non_exhaustive()
    }
}
