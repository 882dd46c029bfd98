//! [`DeliveryReports`]: passes results to interceptors, callbacks and the application. No other state is changing while their code runs.

use std::any::Any;
use std::collections::VecDeque;
use std::panic::{self, AssertUnwindSafe};
use std::time::Instant;

use super::listener::{Listener, ListenerKind};
use crate::common::OperationId;
use crate::producer::accumulator::{Batch, BufferPool, State};
use crate::producer::event::Claimed;
use crate::producer::interceptor::Interceptors;
use crate::producer::metrics::RecordCounters;
use crate::producer::{
    Delivered, DeliveryError, EarlierFailure, Event, Failed, FailureCause, Outcome, RecordMetadata, Topic,
    TransactionError,
};

#[derive(Default)]
pub(crate) struct DeliveryReports {
    /// Events that listeners and interceptors have yet to see.
    pending: VecDeque<Report>,
    /// Events for the application, each with its charge.
    events: VecDeque<(Event, usize)>,
    /// The sum of those charges.
    unread_charge: usize,
    /// The `send_and_wait` that is waiting now, and then its result.
    waiter: Option<OperationId>,
    result: Option<Result<RecordMetadata<'static>, DeliveryError>>,
    /// The first panic of the application's code. It is resumed once every other record has been reported.
    panic: Option<Box<dyn Any + Send>>,
    counters: RecordCounters,
    last_failures: Option<Failures>,
    last_transaction_error_at: Option<Instant>,
}

/// A run of failed batches, with no delivered one between them.
pub(crate) struct Failures {
    pub(crate) since: Instant,
    pub(crate) last_at: Instant,
    pub(crate) error: DeliveryError,
    /// No batch has been delivered since.
    pub(crate) is_ongoing: bool,
}

struct Report {
    event: Event,
    listeners: Vec<Listener>,
    /// What the event counts for in the budget.
    charge: usize,
}

impl DeliveryReports {
    #[inline(always)]
    pub(crate) fn on_accepted(&mut self, records: u64) {
        self.counters.accepted += records;
    }

    pub(crate) fn on_refused_as_full(&mut self) {
        self.counters.refused_as_full += 1;
    }

    pub(crate) fn counters(&self) -> &RecordCounters {
        &self.counters
    }

    pub(crate) fn last_failures(&self) -> Option<&Failures> {
        self.last_failures.as_ref()
    }

    pub(crate) fn last_transaction_error_at(&self) -> Option<Instant> {
        self.last_transaction_error_at
    }

    pub(crate) fn on_transaction_error(&mut self, now: Instant) {
        self.last_transaction_error_at = Some(now);
    }

    pub(crate) fn has_pending(&self) -> bool {
        !self.pending.is_empty()
    }

    pub(crate) fn has_unread(&self) -> bool {
        !self.events.is_empty()
    }

    pub(crate) fn unread_charge(&self) -> usize {
        self.unread_charge
    }

    /// Turns a batch that has finished into its event. A failed one keeps its records, and their charge.
    pub(crate) fn on_finished(
        &mut self,
        topic: Topic,
        mut batch: Batch,
        pool: &mut BufferPool,
        now: Instant,
    ) {
        let count = u64::from(batch.receipts.len());
        let claimed = Claimed::default();
        let (event, charge) = match std::mem::replace(&mut batch.state, State::Queued) {
            State::Stored(position) => {
                self.counters.delivered += count;
                if let Some(failures) = &mut self.last_failures {
                    failures.is_ongoing = false;
                }
                self.counters.delivery_time.record(now - batch.id.origin.created);
                batch.release_body(pool);
                let charge = size_of::<Report>() + batch.receipts.capacity();
                pool.release(batch.charge() - charge);
                let partition = batch.partition.expect("a batch that was sent has a partition");
                (
                    Event::Delivered(Delivered {
                        topic,
                        partition,
                        position,
                        receipts: batch.receipts,
                        claimed,
                    }),
                    charge,
                )
            }
            State::Failed(errors) => {
                self.counters.failed += count;
                self.on_failure(&errors.shared, now);
                pool.charge(errors.blamed.size());
                let charge = batch.charge() + errors.blamed.size();
                let records = batch.take_kept_records();
                let Batch { partition, receipts, .. } = batch;
                (Event::Failed(Failed { topic, partition, errors, records, receipts, claimed }), charge)
            }
            _ => unreachable!("only a batch that has finished is reported"),
        };
        self.pending.push_back(Report { event, listeners: batch.listeners, charge });
    }

    fn on_failure(&mut self, error: &DeliveryError, now: Instant) {
        // These say nothing of the cluster: the application has aborted, or an earlier failure has had its effect.
        if matches!(error.kind(), FailureCause::TransactionAborted | FailureCause::Halted) {
            return;
        }
        let ongoing = self.last_failures.take().filter(|failures| failures.is_ongoing);
        let since = ongoing.map_or(now, |failures| failures.since);
        self.last_failures = Some(Failures { since, last_at: now, error: error.clone(), is_ongoing: true });
    }

    /// Queues an event that is no batch's. It holds `bytes` beside itself.
    pub(crate) fn announce(&mut self, event: Event, bytes: usize, pool: &mut BufferPool) {
        let charge = size_of::<Report>() + bytes;
        pool.charge(charge);
        self.pending.push_back(Report { event, listeners: Vec::new(), charge });
    }

    /// Sets the `send_and_wait` whose result is to be kept for `take_result`.
    pub(crate) fn set_waiter(&mut self, waiter: Option<OperationId>) {
        self.waiter = waiter;
        self.result = None;
    }

    pub(crate) fn take_result(&mut self) -> Option<Result<RecordMetadata<'static>, DeliveryError>> {
        self.result.take()
    }

    /// How many records have failed without the caller knowing yet.
    pub(crate) fn unread_failures(&self) -> usize {
        self.events
            .iter()
            .map(|(event, _)| if let Event::Failed(batch) = event { batch.record_count() } else { 0 })
            .sum()
    }

    /// The first record that has failed without the caller knowing yet.
    pub(crate) fn unread_record_failure(&self) -> Option<EarlierFailure> {
        let mut failure = self.events.iter().find_map(|(event, _)| {
            let Event::Failed(batch) = event else { return None };
            let failed = batch.reports().next()?;
            Some(EarlierFailure::new(batch.topic(), &failed.record, failed.record.tag, failed.error))
        })?;
        failure.add_later_failures(self.unread_failures() as u64 - 1);
        Some(failure)
    }

    pub(crate) fn unread_transaction_error(&self) -> Option<TransactionError> {
        self.events.iter().find_map(|(event, _)| match event {
            Event::Transaction { result: Err(error), .. } => Some(error.clone()),
            _ => None,
        })
    }

    pub(crate) fn pop(&mut self, pool: &mut BufferPool) -> Option<Event> {
        self.take(0, pool)
    }

    /// Takes the newest event that `picks` takes, out of turn.
    pub(crate) fn extract(&mut self, picks: impl Fn(&Event) -> bool, pool: &mut BufferPool) -> Option<Event> {
        self.take(self.events.iter().rposition(|(event, _)| picks(event))?, pool)
    }

    fn take(&mut self, index: usize, pool: &mut BufferPool) -> Option<Event> {
        let (event, charge) = self.events.remove(index)?;
        self.unread_charge -= charge;
        pool.release(charge);
        if self.events.is_empty() {
            self.events.shrink_to(1024);
        }
        Some(event)
    }

    pub(crate) fn dispatch(&mut self, interceptors: &mut Interceptors, pool: &mut BufferPool) {
        while let Some(Report { mut event, listeners, charge }) = self.pending.pop_front() {
            pool.release(listeners.iter().map(|listener| listener.charge).sum());
            let has_audience = !listeners.is_empty() || !interceptors.chain.is_empty();
            let is_spent = match &mut event {
                Event::Delivered(batch) if has_audience => {
                    batch.claimed.0 = self.tell(batch.records().map(Ok), listeners, interceptors);
                    batch.record_count() == 0
                }
                Event::Failed(batch) if has_audience => {
                    batch.claimed.0 = self.tell(batch.records().map(Err), listeners, interceptors);
                    batch.record_count() == 0
                }
                Event::Closed => {
                    self.guarded(|| interceptors.close());
                    false
                }
                _ => false,
            };
            if is_spent {
                pool.release(charge);
            } else {
                self.unread_charge += charge;
                self.events.push_back((event, charge));
            }
        }
        self.pending.shrink_to(1024);
    }

    pub(crate) fn keep_panic(&mut self, panic: Box<dyn Any + Send>) {
        self.panic.get_or_insert(panic);
    }

    /// Not during a `send_and_wait`, whose result would be lost. The next poll does it then.
    pub(crate) fn resume_panic(&mut self) {
        if self.waiter.is_none()
            && let Some(panic) = self.panic.take()
        {
            panic::resume_unwind(panic);
        }
    }

    /// Gives the places of the records that listeners took.
    fn tell<'a>(
        &mut self,
        outcomes: impl Iterator<Item = Outcome<'a>>,
        listeners: Vec<Listener>,
        interceptors: &mut Interceptors,
    ) -> Vec<u32> {
        let mut claimed = Vec::with_capacity(listeners.len());
        let mut listeners = listeners.into_iter().peekable();
        for (outcome, index) in outcomes.zip(0..) {
            for interceptor in &mut interceptors.chain {
                self.guarded(|| interceptor.on_acknowledgement(&outcome));
            }
            match listeners.next_if(|listener| listener.index == index).map(|listener| listener.kind) {
                Some(ListenerKind::Callback(callback)) => self.guarded(|| callback(outcome)),
                Some(ListenerKind::Waiter(id)) if self.waiter == Some(id) => {
                    self.result =
                        Some(outcome.map(RecordMetadata::into_owned).map_err(|failed| failed.error.clone()));
                }
                _ => continue,
            }
            claimed.push(index);
        }
        claimed
    }

    fn guarded(&mut self, callers_code: impl FnOnce()) {
        if let Err(panic) = panic::catch_unwind(AssertUnwindSafe(callers_code)) {
            self.keep_panic(panic);
        }
    }
}
