//! The producer's transactional calls.

use std::sync::Arc;
use std::time::Duration;

use super::TransactionState::{self, *};
use super::{Operation, TransactionError, TransactionManager};
use crate::client::WaitError;
use crate::common::{GroupOffsets, OperationId, after};
use crate::producer::accumulator::RecordAccumulator;
use crate::producer::{FailureCause, Producer};

impl Producer {
    /// Why the last request for a transaction failed, if it did.
    pub(crate) fn coordinator_error(&self) -> Option<&FailureCause> {
        self.transactions.as_ref()?.link.last_error.as_ref()
    }

    /// Fences every other producer with this `transactional_id`, and settles the transaction that one left open.
    /// It ends in [`Event::Transaction`](crate::producer::Event::Transaction).
    ///
    /// Like a commit and an abort, it is retried for as long as the producer is open.
    pub fn init_transactions(&mut self) -> Result<OperationId, TransactionError> {
        self.start(Initializing, false)
    }

    /// Opens a transaction, which all that is sent belongs to until its commit or its abort. It does no I/O.
    pub fn begin_transaction(&mut self) -> Result<(), TransactionError> {
        let (manager, accumulator) = self.manager_in(&[Ready])?;
        manager.enter(InTransaction, accumulator);
        Ok(())
    }

    /// Has the transaction commit a group's offsets too. They are sent with the commit, which fails if they are refused.
    pub fn send_offsets(&mut self, mut offsets: GroupOffsets) -> Result<(), TransactionError> {
        let (manager, _) = self.manager_in(&[InTransaction])?;
        let earlier = manager.open.offsets.remove(&offsets.group.group_id);
        // All go under the first membership, since a later one would vouch for a lost partition.
        if let Some(mut earlier) = earlier {
            earlier.offsets.append(&mut offsets.offsets);
            earlier.marks.append(&mut offsets.marks);
            offsets = earlier;
        }
        if !offsets.offsets.is_empty() {
            manager.open.offsets.insert(offsets.group.group_id.clone(), offsets);
        }
        Ok(())
    }

    /// Sends the transaction's records and offsets, and commits if every one succeeds.
    /// It ends in [`Event::Transaction`](crate::producer::Event::Transaction).
    pub fn commit_transaction(&mut self) -> Result<OperationId, TransactionError> {
        self.start(Committing, false)
    }

    /// Fails the records that were not sent yet, waits for the others, and aborts.
    /// It ends in [`Event::Transaction`](crate::producer::Event::Transaction).
    pub fn abort_transaction(&mut self) -> Result<OperationId, TransactionError> {
        self.start(Aborting, false)
    }

    /// Like [`init_transactions`](Self::init_transactions), and polls until that has ended. It makes no event.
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
    pub fn abort_transaction_and_wait(&mut self, timeout: Duration) -> Result<(), TransactionError> {
        self.run(Aborting, timeout)
    }

    /// Where it stands, if it has a `transactional_id`.
    pub fn transaction_state(&self) -> Option<TransactionState> {
        self.transactions.as_ref().map(|manager| manager.state)
    }

    /// Why it is in one of the two error states.
    pub fn transaction_error(&self) -> Option<&TransactionError> {
        self.transactions.as_ref()?.error.as_ref()
    }

    pub(crate) fn transaction_timeout(&self) -> Duration {
        let timeout_ms = self.transactions.as_ref().map_or(0, |manager| manager.timeout_ms);
        Duration::from_millis(timeout_ms as u64)
    }

    fn manager_in(
        &mut self,
        allowed: &[TransactionState],
    ) -> Result<(&mut TransactionManager, &mut RecordAccumulator), TransactionError> {
        let manager = self.transactions.as_deref_mut().ok_or(TransactionError::NotTransactional)?;
        manager.hear_of_failures(&mut self.accumulator);
        match &manager.operation {
            Some(operation) => Err(TransactionError::WrongState(operation.kind)),
            None if allowed.contains(&manager.state) => Ok((manager, &mut self.accumulator)),
            None => Err(manager.error.clone().unwrap_or(TransactionError::WrongState(manager.state))),
        }
    }

    /// An operation of this kind that has not ended is taken up again.
    fn start(&mut self, kind: TransactionState, is_awaited: bool) -> Result<OperationId, TransactionError> {
        if let Some(manager) = &mut self.transactions
            && let Some(operation) = manager.operation.as_mut().filter(|operation| operation.kind == kind)
        {
            let id = operation.id;
            operation.is_awaited = is_awaited;
            if let Some(result) = operation.result.take() {
                manager.end_operation(result, &mut self.accumulator);
                manager.has_work = true;
            }
            return Ok(id);
        }
        let id = self.operations.last_id.advance();
        let (manager, accumulator) = self.manager_in(match kind {
            Initializing => &[Uninitialized],
            Committing => &[InTransaction],
            _ => &[InTransaction, AbortableError],
        })?;
        manager.operation = Some(Operation { id, kind, is_awaited, result: None });
        accumulator.hurry();
        if kind == Aborting {
            manager.start_abort(accumulator)
        } else {
            manager.enter(kind, accumulator)
        }
        Ok(id)
    }

    fn run(&mut self, kind: TransactionState, timeout: Duration) -> Result<(), TransactionError> {
        _ = self.start(kind, true)?;
        let ended = |producer: &mut Self| {
            producer.transactions.as_mut()?.operation.take_if(|operation| operation.result.is_some())?.result
        };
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
