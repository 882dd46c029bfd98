//! A call from when it is made until its result is taken.

use std::any::Any;
use std::fmt;
use std::marker::PhantomData;
use std::sync::Arc;
use std::time::Duration;

use super::engine::Task;
use super::{Admin, AdminError, AdminErrorKind};
use crate::common::{OperationId, Pollable};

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
    pub fn start_within(self, timeout: Duration) -> Result<Ticket<T>, AdminError> {
        self.admin.check_room()?;
        Ok(self.admin.open(self.task, timeout, None))
    }

    /// Like [`start`](Self::start), but a refusal is the call's ending.
    pub(crate) fn begin(self, timeout: Option<Duration>) -> Ticket<T> {
        let (timeout, refusal) =
            (timeout.unwrap_or(self.admin.operation_timeout), self.admin.check_room().err());
        self.admin.open(self.task, timeout, refusal)
    }

    /// Begins it, and polls until it has ended, which is within `timeout`. Other calls go on meanwhile, and their
    /// events are kept.
    pub fn wait(self, timeout: Duration) -> T {
        let Self { admin, task } = self;
        let ticket = admin.call(task).begin(Some(timeout));
        loop {
            if let Some(result) = admin.take_result(&ticket) {
                return result;
            } else if let Err(error) = admin.poll(None) {
                admin.end_all(&AdminErrorKind::Io(Arc::new(error)));
            }
        }
    }
}

impl<T> fmt::Debug for Call<'_, T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Call").finish_non_exhaustive()
    }
}

/// The claim to a call's result, whose type is `T`.
#[must_use = "the result can be had only with its ticket"]
pub struct Ticket<T> {
    pub(super) key: Key,
    pub(super) result: PhantomData<fn() -> T>,
}

/// A call, and the number of its client.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct Key(pub(super) u64, pub(super) OperationId);

impl<T: 'static> Ticket<T> {
    /// The id that the call's [`Ending`] will have.
    pub fn id(&self) -> OperationId {
        self.key.1
    }

    /// The call's result.
    ///
    /// # Panics
    /// If `ending` belongs to another ticket.
    pub fn redeem(&self, ending: Ending) -> T {
        assert_eq!(ending.key, self.key, "the ending belongs to another ticket");
        *ending.result.downcast().expect("a call ends with its ticket's type")
    }
}

impl<T> fmt::Debug for Ticket<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Ticket").field(&self.key.1).finish()
    }
}

/// A call's result, for its [`Ticket`] to open.
#[derive(Debug)]
#[must_use = "it holds the result of a call, which may have failed"]
pub struct Ending {
    pub(super) key: Key,
    pub(super) result: Box<dyn Any + Send>,
}

impl Ending {
    /// Which call this ends. It equals its ticket's [`id`](Ticket::id).
    pub fn id(&self) -> OperationId {
        self.key.1
    }
}
