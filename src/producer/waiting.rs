//! The calls that wait: thin loops over `poll`. Events that come meanwhile are kept for `next_event`.

use std::time::{Duration, Instant};

use super::delivery::ListenerKind;
use super::{
    Event, FailureCause, ProduceError, Producer, Record, RecordMetadata, SendError, TopicRef,
    TransactionState,
};
use crate::client::{PartitionMetadata, WaitError};
use crate::common::{Life, Pollable, after, poll_until};

impl Producer {
    /// Sends a record without lingering, and polls until it has ended. If the buffer is full, it first waits for room.
    ///
    /// # Errors
    /// After [`ProduceError::Wait`] the record is still on its way, and its result will come in an event.
    /// The exception is a host that cannot wait, on which nothing is sent. It also gives the errors of [`send`](Self::send),
    /// with `Full` only if no room came in time, and the record's own failure.
    pub fn send_and_wait(
        &mut self,
        record: Record<'_>,
        timeout: Duration,
    ) -> Result<RecordMetadata<'static>, ProduceError> {
        self.client.check_can_wait().map_err(WaitError::Io)?;
        let deadline = after(self.client.now(), timeout);
        let (home, charge) = loop {
            match self.accept_for_listener(&record, 0) {
                Err(SendError::Full) if self.client.now() < deadline => self.poll_once(deadline)?,
                other => break other?,
            }
        };
        let id = self.operations.next_id();
        self.listen(home, charge, ListenerKind::Waiter(id));
        self.hurry();
        self.reports.set_waiter(Some(id));
        let waited = self.wait_for(deadline, timeout, |producer| producer.reports.take_result());
        self.reports.set_waiter(None);
        Ok(waited??)
    }

    /// Sends every batch without lingering, and polls until all records sent so far have ended.
    ///
    /// That they have ended does not mean that they were delivered: read the events. It makes no `Flushed` event.
    ///
    /// # Errors
    /// If the time runs out, or the selector fails or cannot wait. The records are then still on their way.
    pub fn flush_and_wait(&mut self, timeout: Duration) -> Result<(), WaitError> {
        self.client.check_can_wait()?;
        let mark = self.hurry();
        let deadline = after(self.client.now(), timeout);
        self.wait_for(deadline, timeout, |producer| {
            producer.accumulator.has_finished_through(mark).then_some(())
        })
    }

    /// Calls [`close`](Self::close), and polls until that has ended. The last events are then ready to be read.
    ///
    /// # Errors
    /// If one of them holds a failure. The error wraps an [`EarlierFailure`](super::EarlierFailure), or else a
    /// [`TransactionError`](super::TransactionError). The producer has closed all the same, and the events have every record.
    /// On a host that cannot wait, it fails at once and closes nothing.
    pub fn close_and_wait(&mut self, timeout: Duration) -> std::io::Result<()> {
        self.client.check_can_wait()?;
        // The records of earlier transactions are accounted for by the results of their commits and aborts.
        let counts_records = self.transaction_state() != Some(TransactionState::Ready);
        self.close(timeout);
        poll_until(self, |producer| (producer.life == Life::Closed).then_some(()))?;
        let of_record =
            self.reports.unread_record_failure().filter(|_| counts_records).map(std::io::Error::other);
        match of_record.or_else(|| self.reports.unread_transaction_error().map(std::io::Error::other)) {
            Some(error) => Err(error),
            None => Ok(()),
        }
    }

    /// A topic's partitions, in order. It fails as a record for that topic would.
    ///
    /// # Errors
    /// If the topic is invalid, forbidden or still missing after `metadata_timeout`, the time runs out, or the host cannot
    /// wait.
    pub fn partitions_for_and_wait<'a>(
        &mut self,
        topic: impl Into<TopicRef<'a>>,
        timeout: Duration,
    ) -> Result<Vec<PartitionMetadata>, FailureCause> {
        self.client.check_can_wait().map_err(|error| FailureCause::Wait(WaitError::Io(error).into()))?;
        let wanted = self.partitions_for(topic).map_err(FailureCause::Refused)?;
        let deadline = after(self.client.now(), timeout);
        let is_ours = |event: &Event| matches!(event, Event::Partitions { id, .. } if *id == wanted);
        let waited = self.wait_for(deadline, timeout, |producer| {
            match producer.reports.extract(is_ours, producer.accumulator.pool())? {
                Event::Partitions { result, .. } => Some(result),
                _ => None,
            }
        });
        self.operations.cancel_lookup(wanted);
        waited.map_err(|error| FailureCause::Wait(error.into()))?
    }

    fn poll_once(&mut self, deadline: Instant) -> Result<(), WaitError> {
        Ok(self.poll(Some(deadline.saturating_duration_since(self.client.now())))?)
    }

    /// Polls at least once, unless `look` finds something first.
    pub(super) fn wait_for<T>(
        &mut self,
        deadline: Instant,
        timeout: Duration,
        mut look: impl FnMut(&mut Self) -> Option<T>,
    ) -> Result<T, WaitError> {
        let mut is_late = false;
        loop {
            if let Some(found) = look(self) {
                return Ok(found);
            } else if is_late {
                return Err(WaitError::TimedOut { timeout, problems: self.client.connection_problems() });
            }
            self.poll_once(deadline)?;
            is_late = self.client.polled_at() >= deadline;
        }
    }
}
