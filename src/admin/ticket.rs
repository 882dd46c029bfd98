//! How the result of a call finds its caller, with its type.

use std::any::Any;
use std::fmt;
use std::marker::PhantomData;

use crate::common::OperationId;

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
