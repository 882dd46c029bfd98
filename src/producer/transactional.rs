//! The producer's transactional calls.

use std::sync::Arc;
use std::time::Duration;

use super::TransactionState::{self, Aborting, Committing, Initializing};
use super::accumulator::RecordAccumulator;
use super::transactions::TransactionManager;
use super::{FailureCause, Producer, TransactionError};
use crate::client::WaitError;
use crate::common::{GroupOffsets, Life, OperationId, after};

impl Producer {
    /// Why the last request for a transaction failed, if it did.
    pub(crate) fn coordinator_error(&self) -> Option<&FailureCause> {
        self.guarantee.transactions()?.coordinator_error()
    }

    /// Fences every other producer with this `transactional_id`, and settles the transaction that one left open.
    /// It ends in [`Event::Transaction`](crate::producer::Event::Transaction).
    ///
    /// Like a commit and an abort, it is retried for as long as the producer is open.
    ///
    /// # Errors
    /// If the producer has no `transactional_id`, or is past its init.
    #[doc(alias = "initTransactions")]
    pub fn init_transactions(&mut self) -> Result<OperationId, TransactionError> {
        self.start(Initializing, false)
    }

    /// Opens a transaction, which all that is sent belongs to until its commit or its abort. It does no I/O.
    ///
    /// # Errors
    /// If the producer has no `transactional_id`, is not ready for a new transaction, or is closing, or an earlier error
    /// calls for an abort or a close.
    #[doc(alias = "beginTransaction")]
    pub fn begin_transaction(&mut self) -> Result<(), TransactionError> {
        if self.life != Life::Open && self.transaction_state() == Some(TransactionState::Ready) {
            return Err(TransactionError::Fatal { cause: FailureCause::Closed, may_have_committed: false });
        }
        self.with_manager(TransactionManager::begin)
    }

    /// Has the transaction commit a group's offsets too. They are sent with the commit, which fails if they are refused.
    ///
    /// # Errors
    /// If the producer has no `transactional_id`, has no open transaction, or an earlier error calls for an abort or a
    /// close.
    #[doc(alias("sendOffsetsToTransaction", "send_offsets_to_transaction"))]
    pub fn send_offsets(&mut self, offsets: GroupOffsets) -> Result<(), TransactionError> {
        self.with_manager(|manager, accumulator| manager.add_offsets(offsets, accumulator))
    }

    /// Sends the transaction's records and offsets, and commits if every one succeeds.
    /// It ends in [`Event::Transaction`](crate::producer::Event::Transaction).
    ///
    /// # Errors
    /// If the producer has no `transactional_id`, has no open transaction, or an earlier error calls for an abort or a
    /// close.
    #[doc(alias = "commitTransaction")]
    pub fn commit_transaction(&mut self) -> Result<OperationId, TransactionError> {
        self.start(Committing, false)
    }

    /// Fails the records that were not sent yet, waits for the others, and aborts.
    /// It ends in [`Event::Transaction`](crate::producer::Event::Transaction).
    ///
    /// # Errors
    /// If the producer has no `transactional_id`, has no transaction to abort, or has failed for good.
    #[doc(alias = "abortTransaction")]
    pub fn abort_transaction(&mut self) -> Result<OperationId, TransactionError> {
        self.start(Aborting, false)
    }

    /// Like [`init_transactions`](Self::init_transactions), and polls until that has ended. It makes no event.
    ///
    /// # Errors
    /// As those of [`init_transactions`](Self::init_transactions), and whatever the call ends in. After
    /// [`TransactionError::Retry`], call this again.
    pub fn init_transactions_and_wait(&mut self, timeout: Duration) -> Result<(), TransactionError> {
        self.run(Initializing, timeout)
    }

    /// Like [`commit_transaction`](Self::commit_transaction), and polls until that has ended. It makes no event.
    ///
    /// # Errors
    /// After [`TransactionError::Retry`] the commit goes on, and calling this again resumes the wait.
    pub fn commit_transaction_and_wait(&mut self, timeout: Duration) -> Result<(), TransactionError> {
        self.run(Committing, timeout)
    }

    /// Like [`abort_transaction`](Self::abort_transaction), and polls until that has ended. It makes no event.
    ///
    /// # Errors
    /// As those of [`abort_transaction`](Self::abort_transaction), and whatever the call ends in. After
    /// [`TransactionError::Retry`], call this again.
    pub fn abort_transaction_and_wait(&mut self, timeout: Duration) -> Result<(), TransactionError> {
        self.run(Aborting, timeout)
    }

    /// Where it stands, if it has a `transactional_id`.
    pub fn transaction_state(&self) -> Option<TransactionState> {
        self.guarantee.transactions().map(TransactionManager::state)
    }

    /// Why it is in one of the two error states.
    pub fn transaction_error(&self) -> Option<&TransactionError> {
        self.guarantee.transactions()?.error()
    }

    pub(crate) fn transaction_timeout(&self) -> Duration {
        self.guarantee.transactions().map_or(Duration::ZERO, TransactionManager::timeout)
    }

    fn with_manager<T>(
        &mut self,
        call: impl FnOnce(&mut TransactionManager, &mut RecordAccumulator) -> Result<T, TransactionError>,
    ) -> Result<T, TransactionError> {
        let manager = self.guarantee.transactions_mut().ok_or(TransactionError::NotTransactional)?;
        let result = call(manager, &mut self.accumulator);
        self.settle();
        result
    }

    fn start(&mut self, kind: TransactionState, is_awaited: bool) -> Result<OperationId, TransactionError> {
        let id = self.operations.next_id();
        self.with_manager(|manager, accumulator| manager.start(kind, id, is_awaited, accumulator))
    }

    fn run(&mut self, kind: TransactionState, timeout: Duration) -> Result<(), TransactionError> {
        self.client.check_can_wait().map_err(|_| TransactionError::CannotWait)?;
        _ = self.start(kind, true)?;
        let ended = |producer: &mut Self| producer.guarantee.transactions_mut()?.take_awaited_result();
        match self.wait_for(after(self.client.now(), timeout), timeout, ended) {
            Ok(result) => result,
            Err(error @ WaitError::TimedOut { .. }) => {
                let last = self.coordinator_error().cloned();
                Err(TransactionError::Retry(last.unwrap_or_else(|| FailureCause::Wait(Arc::new(error)))))
            }
            Err(error) => Err(TransactionError::Fatal {
                cause: FailureCause::Wait(Arc::new(error)),
                may_have_committed: kind == Committing,
            }),
        }
    }
}
