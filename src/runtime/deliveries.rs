//! Each record's result, with no allocation of its own. A record's tag is the key of its slot.

use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, Waker};

use slab::Slab;

use super::producer::Writer;
use super::shared::{Shared, opaque_debug};
use super::waiters::Waiters;
use crate::client::Delivery;
use crate::producer::{Delivered, DeliveryError, Failed, FailureCause};

/// Where a record is in the log.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Receipt {
    /// The partition.
    pub partition: i32,
    /// As [`RecordMetadata::offset`](crate::producer::RecordMetadata::offset).
    pub offset: Option<i64>,
    /// The record's own timestamp, or the broker's in a topic that takes the time of the append.
    pub timestamp: i64,
}

type Outcome = Result<Receipt, Box<DeliveryError>>;

enum Slot {
    Awaited(Option<Waker>),
    Abandoned,
    Ended(Outcome),
}

// `docs/limits.md` states it.
const _: () = assert!(size_of::<Slot>() <= 32);

#[derive(Default)]
pub(super) struct Deliveries {
    slots: Slab<Slot>,
    /// The first failure that nobody was there to read, for the next flush.
    pub(super) unread_failure: Option<DeliveryError>,
}

impl Deliveries {
    pub(super) fn next_tag(&self) -> u64 {
        self.slots.vacant_key() as u64
    }

    pub(super) fn open(&mut self) -> usize {
        self.slots.insert(Slot::Awaited(None))
    }

    pub(super) fn on_delivered(&mut self, batch: &Delivered, waiters: &mut Waiters) {
        for record in batch.records() {
            let receipt =
                Receipt { partition: record.partition, offset: record.offset, timestamp: record.timestamp };
            self.end(record.tag as usize, Ok(receipt), waiters);
        }
    }

    pub(super) fn on_failed(&mut self, batch: &Failed, waiters: &mut Waiters) {
        for failed in batch.records() {
            self.end(failed.record.tag as usize, Err(Box::new(failed.error.clone())), waiters);
        }
    }

    pub(super) fn fail_the_rest(&mut self, waiters: &mut Waiters) {
        let error = DeliveryError { cause: FailureCause::Closed, delivery: Delivery::PerhapsWritten };
        let open = self.slots.iter().filter(|(_, slot)| !matches!(slot, Slot::Ended(_)));
        for key in Vec::from_iter(open.map(|(key, _)| key)) {
            self.end(key, Err(Box::new(error.clone())), waiters);
        }
    }

    #[inline]
    fn end(&mut self, key: usize, outcome: Outcome, waiters: &mut Waiters) {
        match std::mem::replace(&mut self.slots[key], Slot::Ended(outcome)) {
            Slot::Awaited(Some(waker)) => waiters.due.push(waker),
            Slot::Abandoned => self.abandon(key, waiters),
            _ => {}
        }
    }

    fn abandon(&mut self, key: usize, waiters: &mut Waiters) {
        match std::mem::replace(&mut self.slots[key], Slot::Abandoned) {
            Slot::Ended(outcome) => {
                self.slots.remove(key);
                if let (Err(error), None) = (outcome, &self.unread_failure) {
                    log::warn!("a record whose result nobody awaits was {error}");
                    self.unread_failure = Some(*error);
                }
            }
            Slot::Awaited(waker) => waiters.spent.extend(waker),
            Slot::Abandoned => {}
        }
    }

    #[inline]
    fn take(&mut self, key: usize, waker: &Waker, waiters: &mut Waiters) -> Option<Outcome> {
        if let Slot::Awaited(known) = &mut self.slots[key] {
            if !known.as_ref().is_some_and(|known| known.will_wake(waker)) {
                waiters.spent.extend(known.replace(waker.clone()));
            }
            return None;
        }
        let Slot::Ended(outcome) = self.slots.remove(key) else { unreachable!("its future is alive") };
        Some(outcome)
    }
}

/// The result of a record that has been accepted.
///
/// The record is sent whether or not this is polled or kept. If it is dropped and the record fails, the next
/// [`flush`](super::ProducerHandle::flush) or [`close`](super::ProducerHandle::close) says so.
pub struct PendingRecord {
    /// `None` once it has given its result.
    pub(super) shared: Option<Arc<Shared<Writer>>>,
    pub(super) key: usize,
}

opaque_debug!(PendingRecord);

impl Future for PendingRecord {
    type Output = Result<Receipt, DeliveryError>;

    #[inline]
    fn poll(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Self::Output> {
        let shared = self.shared.as_ref().expect("a future is not polled once it is ready");
        let taken =
            shared.lock(|state| state.driven.deliveries.take(self.key, cx.waker(), &mut state.waiters));
        let Some(outcome) = taken else { return Poll::Pending };
        self.shared = None;
        Poll::Ready(outcome.map_err(|error| *error))
    }
}

impl Drop for PendingRecord {
    #[inline]
    fn drop(&mut self) {
        if let Some(shared) = &self.shared {
            shared.lock(|state| state.driven.deliveries.abandon(self.key, &mut state.waiters));
        }
    }
}
