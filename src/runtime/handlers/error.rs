use thiserror::Error;

use crate::consumer::{ConsumerError, OperationError};

/// Why [`handle_in_key_order`](crate::runtime::ConsumerHandle::handle_in_key_order) has stopped. No record is lost by it.
#[derive(Debug, Error)]
#[non_exhaustive]
pub enum HandlingError<E> {
    /// A handler returned this. The earlier records of its partition have been handled, unless `revocation_timeout` or a
    /// close cut that short. So before you seek past its record, check that the partition's position is that record.
    #[error("a handler failed: {0}")]
    Handler(E),
    /// The consumer needs a seek or a new subscription. Every record that came before has been handled.
    #[error("{0}")]
    Consumer(ConsumerError),
    /// The consumer has closed, and the records that were handled since its last commit will be handled again.
    #[error("the last commit failed: {0}")]
    LastCommit(OperationError),
    /// Another such call is running on this consumer. Two could not keep a key's order.
    #[error("this consumer's records are being handled by another call")]
    AlreadyRunning,
}
