//! What a producer's handles keep beside it, under the driver's lock.

use std::collections::VecDeque;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use super::completions::{Completions, HasCompletions};
use super::deliveries::Deliveries;
use super::run::Member;
use super::shared::Driven;
use super::waiters::{Waiters, Want};
use crate::common::{OperationId, Pollable};
use crate::producer::{Event, Producer, Record, SendError, TopicRef, TransactionError, TransactionState};
use crate::record::Forwardable;

/// After this many bytes with no turn of the driver's, `send` yields once, since the two may share a thread.
const BYTES_PER_YIELD: usize = 512 << 10;
/// What a record counts for, beyond its key and value.
const RECORD_WEIGHT: usize = 16;
/// With this many warnings unread, the oldest goes.
const MAX_WARNINGS: usize = 64;

pub(super) struct Writer {
    pub(super) producer: Producer,
    pub(super) deliveries: Deliveries,
    completions: Completions<Event>,
    /// The last init, commit or abort, until a future has given its result.
    pub(super) step: Option<Arc<Step>>,
    /// How many transactions have begun.
    pub(super) transactions: u64,
    pub(super) warnings: VecDeque<Event>,
    bytes_since_yield: usize,
    /// The most that the budget held when it refused one of those who wait for room.
    used_when_full: usize,
    /// A record has just joined an open batch, which gives the driver nothing new to do.
    last_call_was_quiet: bool,
    pub(super) is_closed: bool,
}

pub(super) struct Step {
    pub(super) kind: TransactionState,
    pub(super) id: OperationId,
    pub(super) result: OnceLock<Result<(), TransactionError>>,
}

impl Writer {
    pub(super) fn new(producer: Producer) -> Self {
        Self {
            producer,
            deliveries: Deliveries::default(),
            completions: Completions::default(),
            step: None,
            transactions: 0,
            warnings: VecDeque::new(),
            bytes_since_yield: 0,
            used_when_full: 0,
            last_call_was_quiet: false,
            is_closed: false,
        }
    }

    /// Between transactions, every failure is accounted for by the result of a commit or an abort.
    pub(super) fn forget_ended_transactions(&mut self) {
        if self.producer.transaction_state() == Some(TransactionState::Ready) {
            self.deliveries.take_unread_error();
        }
    }

    /// Whether a task has sent so much that it should let the driver run. It is so once for each such amount.
    #[inline]
    pub(super) fn should_yield(&mut self) -> bool {
        let should_yield = self.bytes_since_yield >= BYTES_PER_YIELD;
        if should_yield {
            self.bytes_since_yield = 0;
        }
        should_yield
    }

    /// Gives the key of the record's slot.
    #[inline]
    pub(super) fn send(&mut self, record: &Record<'_>) -> Result<usize, SendError> {
        let tag = record.tag;
        let key = self.deliveries.next_tag();
        let version = self.producer.schedule_version();
        self.accept(weight_of(record), |producer| producer.send(record.clone().tag(key)))?;
        self.last_call_was_quiet = self.producer.schedule_version() == version;
        Ok(self.deliveries.open(tag))
    }

    /// Adds records from the front of `rest` to a run, until it is time to yield. There is at least one.
    pub(super) fn extend_run(&mut self, run: usize, rest: &mut &[Record<'_>]) -> Result<(), SendError> {
        while let Some((record, later)) = rest.split_first() {
            let member = Member { run, place: self.deliveries.run(run).len() };
            self.accept(weight_of(record), |producer| producer.send(record.clone().tag(member.tag())))?;
            self.deliveries.run(run).on_accepted(record.tag);
            *rest = later;
            if self.bytes_since_yield >= BYTES_PER_YIELD {
                break;
            }
        }
        Ok(())
    }

    /// Gives the key of the slot that its records share.
    pub(super) fn send_batch(
        &mut self,
        topic: TopicRef<'_>,
        partition: i32,
        batch: Forwardable<'_>,
    ) -> Result<usize, SendError> {
        let weight = batch.batch().as_bytes().len();
        let key = self.deliveries.next_tag();
        let count = self.accept(weight, |producer| producer.send_batch(topic, partition, batch, key))?;
        Ok(self.deliveries.open_batch(partition, count))
    }

    #[inline(always)]
    fn accept<T>(
        &mut self,
        weight: usize,
        send: impl FnOnce(&mut Producer) -> Result<T, SendError>,
    ) -> Result<T, SendError> {
        // In a transaction the commit fails instead, and after the abort the failure is no news.
        if self.producer.transaction_state().is_none()
            && let Some(failure) = self.deliveries.take_unread_record()
        {
            return Err(SendError::EarlierRecordFailed(failure));
        }
        let accepted = send(&mut self.producer).map_err(|error| match error {
            // Reading the events is the driver's job.
            SendError::Full | SendError::UnreadEvents => {
                self.used_when_full = self.used_when_full.max(self.producer.buffer_used());
                SendError::Full
            }
            other => other,
        })?;
        self.bytes_since_yield += weight;
        Ok(accepted)
    }
}

impl Driven for Writer {
    fn client(&mut self) -> &mut impl Pollable {
        &mut self.producer
    }

    #[inline]
    fn take_quiet(&mut self) -> bool {
        std::mem::take(&mut self.last_call_was_quiet)
    }

    fn collect(&mut self, waiters: &mut Waiters) {
        self.bytes_since_yield = 0;
        let mut has_news = false;
        while let Some(event) = self.producer.next_event() {
            has_news = true;
            match event {
                Event::Delivered(batch) => self.deliveries.on_delivered(&batch, waiters),
                Event::Failed(batch) => self.deliveries.on_failed(&batch, waiters),
                Event::Flushed { id } | Event::Partitions { id, .. } => {
                    self.completions.deliver(id, event, waiters)
                }
                Event::Transaction { id, result } => {
                    if let Some(step) = self.step.as_ref().filter(|step| step.id == id) {
                        step.result.get_or_init(|| result);
                        waiters.wake(Want::Completion(id));
                    }
                }
                Event::Closed => self.is_closed = true,
                Event::AuthenticationFailed(_) | Event::PossibleLoss { .. } => {
                    if self.warnings.len() == MAX_WARNINGS {
                        self.warnings.pop_front();
                    }
                    self.warnings.push_back(event);
                    waiters.wake(Want::Event);
                }
            }
        }
        // A refusal makes every batch hurry, so waking those who wait when nothing was freed would spin.
        if has_news || self.producer.buffer_used() < self.used_when_full {
            self.used_when_full = 0;
            waiters.offer_room(self.free_room());
        }
    }

    fn close(&mut self, timeout: Duration) {
        self.forget_ended_transactions();
        self.producer.close(timeout);
    }

    fn is_closed(&self) -> bool {
        self.is_closed
    }

    fn free_room(&self) -> usize {
        self.producer.buffer_free()
    }

    fn abandon(&mut self, waiters: &mut Waiters) {
        self.collect(waiters);
        self.deliveries.fail_the_rest(waiters);
    }
}

impl HasCompletions for Writer {
    type Completion = Event;

    fn completions(&mut self) -> &mut Completions<Event> {
        &mut self.completions
    }
}

/// About how much of the budget a record takes.
#[inline]
pub(super) fn weight_of(record: &Record<'_>) -> usize {
    RECORD_WEIGHT + record.key.map_or(0, <[u8]>::len) + record.value.map_or(0, <[u8]>::len)
}
