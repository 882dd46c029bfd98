//! No input is read during a wait for the transaction coordinator, so the consumer cannot report that stall itself.

use std::time::Instant;

use crate::common::{TopicPartition, after};
use crate::consumer::{Consumer, Notice, OperationError};
use crate::producer::{FailureCause, Producer, TransactionState};

#[derive(Debug, Default)]
pub(super) struct CoordinatorStall {
    since: Option<Instant>,
    /// The partitions that were reported.
    reported: Option<Vec<TopicPartition>>,
}

impl CoordinatorStall {
    /// Returns the notice for a wait that has lasted `operation_timeout`, and the one for its end.
    pub(super) fn review(&mut self, producer: &Producer, consumer: &mut Consumer) -> Option<Notice> {
        let is_waiting = matches!(
            producer.transaction_state(),
            Some(TransactionState::Initializing | TransactionState::Committing | TransactionState::Aborting)
        );
        if !is_waiting {
            return std::mem::take(self).reported.map(|partitions| Notice::Recovered { partitions });
        } else if self.reported.is_some() {
            return None;
        }
        let now = consumer.network_client().polled_at();
        let timeout = consumer.operation_timeout();
        let due_at = after(*self.since.get_or_insert(now), timeout);
        if now < due_at {
            consumer.wake_by(due_at);
            return None;
        }
        let last = producer.coordinator_error().and_then(FailureCause::code).map(OperationError::from);
        let partitions = self.reported.insert(consumer.assignment().cloned().collect()).clone();
        Some(Notice::Stalled {
            partitions,
            cause: OperationError::timed_out(timeout, last, consumer.network_client()),
        })
    }
}
