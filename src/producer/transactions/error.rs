use thiserror::Error;

use super::state::TransactionState;
use crate::producer::FailureCause;

/// Why a transactional call did not succeed. The variant says what to do.
#[derive(Clone, Debug, Error)]
#[non_exhaustive]
pub enum TransactionError {
    /// Make the same call again. After a wait that ran out it is still running, and no other call may come first.
    #[error("it has not succeeded yet, so make the same call again: {0}")]
    Retry(FailureCause),
    /// Abort the transaction. Nothing of it will be committed, and the next one may succeed.
    #[error("the transaction has failed, so abort it: {0}")]
    Abort(FailureCause),
    /// Close the producer. A new one with the same id settles the open transaction.
    #[error("{}: {cause}", what_is_left(cause, *may_have_committed))]
    #[non_exhaustive]
    Fatal {
        /// Why.
        cause: FailureCause,
        /// Whether a commit was sent whose outcome is unknown. If not, the transaction is not committed.
        may_have_committed: bool,
    },
    /// The call does not fit this state, and has changed nothing.
    #[error("this call does not fit, since {0}")]
    WrongState(TransactionState),
    /// The producer has no `transactional_id`.
    #[error("transactions need the setting transactional_id")]
    NotTransactional,
    /// The call would wait, and the producer's host cannot. It has changed nothing.
    #[error("this producer's host cannot wait, so use the form of the call that ends in an event")]
    CannotWait,
}

fn what_is_left(cause: &FailureCause, may_have_committed: bool) -> &'static str {
    match (cause, may_have_committed) {
        (FailureCause::Closed, true) => "the commit may have taken effect",
        (FailureCause::Closed, false) => "this call cannot succeed",
        (_, true) => "the commit may have taken effect, and the producer has failed, so close it",
        (_, false) => "the producer has failed, so close it",
    }
}

impl TransactionError {
    /// Whether to make the same call again.
    pub fn is_retriable(&self) -> bool {
        matches!(self, Self::Retry(_))
    }
}
