use std::fmt;

use thiserror::Error;

use crate::producer::FailureCause;

/// Where a transactional producer stands.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum TransactionState {
    /// It needs `init_transactions`.
    Uninitialized,
    /// That is under way.
    Initializing,
    /// It can begin a transaction.
    Ready,
    /// It takes records and offsets.
    InTransaction,
    /// A commit is under way.
    Committing,
    /// An abort is under way.
    Aborting,
    /// The transaction cannot commit, and must be aborted.
    AbortableError,
    /// It can only be closed.
    FatalError,
}

impl fmt::Display for TransactionState {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Uninitialized => "the producer needs init_transactions",
            Self::Initializing => "init_transactions has not ended",
            Self::Ready => "no transaction has begun",
            Self::InTransaction => "a transaction is open",
            Self::Committing => "the commit has not ended",
            Self::Aborting => "the abort has not ended",
            Self::AbortableError => "the transaction has failed, and must be aborted",
            Self::FatalError => "the producer has failed for good, and must be closed",
        })
    }
}

/// Why a transactional call did not succeed. The variant says what to do.
#[derive(Clone, Debug, Error)]
#[non_exhaustive]
pub enum TransactionError {
    /// Make the same call again. After a wait that ran out it is still running, and no other call may come first.
    #[error("it has not succeeded yet, so make the same call again: {0}")]
    Retry(#[source] FailureCause),
    /// Abort the transaction. Nothing of it will be committed, and the next one may succeed.
    #[error("the transaction has failed, so abort it: {0}")]
    Abort(#[source] FailureCause),
    /// Close the producer. A new one with the same id settles the open transaction.
    #[error("{}, so close it: {cause}", if *.may_have_committed { "the commit may have taken effect, and the producer has failed" } else { "the producer has failed" })]
    #[non_exhaustive]
    Fatal {
        /// Why.
        #[source]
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
}
