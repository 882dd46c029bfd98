//! Hands endings to interceptors, callbacks and the caller. No other state is changing while their code runs.

use std::any::Any;
use std::collections::VecDeque;
use std::panic::{self, AssertUnwindSafe};

use super::buffer_pool::BufferPool;
use super::interceptor::Interceptors;
use super::receipts::{Listener, ListenerKind};
use super::{DeliveryError, EarlierFailure, Event, Outcome, RecordMetadata, TransactionError};
use crate::common::OperationId;

/// An event that listeners have yet to see.
pub(super) struct Ending {
    pub(super) event: Event,
    pub(super) listeners: Vec<Listener>,
    /// What the event counts for in the budget.
    pub(super) charge: usize,
}

#[derive(Default)]
pub(super) struct Outbox {
    events: VecDeque<(Event, usize)>,
    /// The sum of the events' charges.
    pub(super) charge: usize,
    /// The `send_and_wait` that is waiting now, and then its result.
    pub(super) waiter: Option<OperationId>,
    pub(super) result: Option<Result<RecordMetadata<'static>, DeliveryError>>,
    /// The first panic of the caller's code. It is resumed once every other record has been told.
    panic: Option<Box<dyn Any + Send>>,
}

impl Outbox {
    /// How many records have failed without the caller knowing yet.
    pub(super) fn unread_failures(&self) -> usize {
        self.events
            .iter()
            .map(|(event, _)| if let Event::Failed(batch) = event { batch.record_count() } else { 0 })
            .sum()
    }

    /// The first record that has failed without the caller knowing yet.
    pub(super) fn unread_record_failure(&self) -> Option<EarlierFailure> {
        let mut failure = self.events.iter().find_map(|(event, _)| {
            let Event::Failed(batch) = event else { return None };
            let failed = batch.records().next()?;
            Some(EarlierFailure::new(batch.topic(), &failed, failed.record.tag))
        })?;
        failure.add_later_failures(self.unread_failures() as u64 - 1);
        Some(failure)
    }

    pub(super) fn unread_transaction_error(&self) -> Option<TransactionError> {
        self.events.iter().find_map(|(event, _)| match event {
            Event::Transaction { result: Err(error), .. } => Some(error.clone()),
            _ => None,
        })
    }

    pub(super) fn pop(&mut self, pool: &mut BufferPool) -> Option<Event> {
        self.take(0, pool)
    }

    /// Takes the newest event that `picks` takes, out of turn.
    pub(super) fn extract(&mut self, picks: impl Fn(&Event) -> bool, pool: &mut BufferPool) -> Option<Event> {
        self.take(self.events.iter().rposition(|(event, _)| picks(event))?, pool)
    }

    fn take(&mut self, index: usize, pool: &mut BufferPool) -> Option<Event> {
        let (event, charge) = self.events.remove(index)?;
        self.charge -= charge;
        pool.release(charge);
        if self.events.is_empty() {
            self.events.shrink_to(1024);
        }
        Some(event)
    }

    pub(super) fn dispatch(
        &mut self,
        endings: &mut VecDeque<Ending>,
        interceptors: &mut Interceptors,
        pool: &mut BufferPool,
    ) {
        while let Some(Ending { mut event, listeners, charge }) = endings.pop_front() {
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
                self.charge += charge;
                self.events.push_back((event, charge));
            }
        }
        endings.shrink_to(1024);
    }

    /// Not during a `send_and_wait`, whose result would be lost. The next poll does it then.
    pub(super) fn resume_panic(&mut self, other: &mut Option<Box<dyn Any + Send>>) {
        if self.waiter.is_none()
            && let Some(panic) = self.panic.take().or(other.take())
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
            self.panic.get_or_insert(panic);
        }
    }
}
