use std::fmt;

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
            Self::Ready => "the producer is initialized, and no transaction has begun",
            Self::InTransaction => "a transaction is open",
            Self::Committing => "the commit has not ended",
            Self::Aborting => "the abort has not ended",
            Self::AbortableError => "the transaction has failed, and must be aborted",
            Self::FatalError => "the producer has failed for good, and must be closed",
        })
    }
}
