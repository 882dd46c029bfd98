use crate::common::OperationId;
use crate::producer::Outcome;

/// Someone who takes one record's result, in place of an event.
pub(crate) struct Listener {
    /// The record's place in its batch.
    pub(crate) index: u32,
    /// What it counts for in the budget.
    pub(crate) charge: usize,
    pub(crate) kind: ListenerKind,
}

impl Listener {
    /// A larger callback is charged as this, so that it cannot make a record too large.
    pub(crate) const MAX_CHARGE: usize = 1024;

    /// For one whose callback holds `bytes`. Their list may be twice as long as it need be.
    pub(crate) fn charge_for(bytes: usize) -> usize {
        (2 * size_of::<Self>() + 16 + bytes).min(Self::MAX_CHARGE)
    }
}

pub(crate) enum ListenerKind {
    Callback(Box<dyn FnOnce(Outcome<'_>) + Send>),
    /// A call to `send_and_wait`, which may have given up since.
    Waiter(OperationId),
}
