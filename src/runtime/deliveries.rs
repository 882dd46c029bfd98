//! Each record's result, with no allocation of its own. A record's tag is the key of its slot.

use std::collections::BTreeMap;
use std::task::Waker;

use slab::Slab;

use super::waiters::Waiters;
use crate::client::Delivery;
use crate::producer::{Delivered, DeliveryError, EarlierFailure, Failed, FailureCause};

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

type Outcome = Result<Receipt, Box<Failure>>;

enum Failure {
    OfRecord(EarlierFailure),
    /// The driver stopped, and the producer never said how the record ended.
    CutShort,
}

impl Failure {
    fn error(&self) -> DeliveryError {
        match self {
            Self::OfRecord(failure) => failure.error().clone(),
            Self::CutShort => {
                DeliveryError { cause: FailureCause::Closed, delivery: Delivery::PerhapsWritten }
            }
        }
    }
}

/// `tag` is the one that the caller gave the record.
enum Slot {
    Awaited { waker: Option<Waker>, tag: u64 },
    Abandoned { tag: u64 },
    Ended(Outcome),
}

// `docs/limits.md` states it.
const _: () = assert!(size_of::<Slot>() <= 32);

#[derive(Default)]
pub(super) struct Deliveries {
    slots: Slab<Slot>,
    /// The slots of forwarded batches, whose records share a tag.
    batches: BTreeMap<usize, BatchResult>,
    /// The first failure that nobody was there to read, for the next send, flush or close.
    unread_failure: Option<Failure>,
}

struct BatchResult {
    records_left: usize,
    /// The first failure, or else the first record's receipt.
    so_far: Option<Outcome>,
}

impl Deliveries {
    pub(super) fn next_tag(&self) -> u64 {
        self.slots.vacant_key() as u64
    }

    pub(super) fn open(&mut self, tag: u64) -> usize {
        self.slots.insert(Slot::Awaited { waker: None, tag })
    }

    /// One slot for `count` records. With none, it has ended already.
    pub(super) fn open_batch(&mut self, partition: i32, count: usize) -> usize {
        if count == 0 {
            return self.slots.insert(Slot::Ended(Ok(Receipt { partition, offset: None, timestamp: -1 })));
        }
        let key = self.open(0);
        self.batches.insert(key, BatchResult { records_left: count, so_far: None });
        key
    }

    pub(super) fn take_unread_error(&mut self) -> Option<DeliveryError> {
        self.unread_failure.take().map(|failure| failure.error())
    }

    #[inline]
    pub(super) fn take_unread_record(&mut self) -> Option<EarlierFailure> {
        match self.unread_failure.take_if(|failure| matches!(failure, Failure::OfRecord(_)))? {
            Failure::OfRecord(failure) => Some(failure),
            Failure::CutShort => None,
        }
    }

    pub(super) fn on_delivered(&mut self, batch: &Delivered, waiters: &mut Waiters) {
        for record in batch.records() {
            let receipt =
                Receipt { partition: record.partition, offset: record.offset, timestamp: record.timestamp };
            self.end_record(record.tag as usize, Ok(receipt), waiters);
        }
    }

    pub(super) fn on_failed(&mut self, batch: &Failed, waiters: &mut Waiters) {
        for failed in batch.reports() {
            let key = failed.record.tag as usize;
            let (Slot::Awaited { tag, .. } | Slot::Abandoned { tag }) = self.slots[key] else {
                unreachable!("a record ends once")
            };
            let failure =
                Failure::OfRecord(EarlierFailure::new(batch.topic(), &failed.record, tag, failed.error));
            self.end_record(key, Err(Box::new(failure)), waiters);
        }
    }

    pub(super) fn fail_the_rest(&mut self, waiters: &mut Waiters) {
        let open = self.slots.iter().filter(|(_, slot)| !matches!(slot, Slot::Ended(_)));
        for key in Vec::from_iter(open.map(|(key, _)| key)) {
            self.end(key, Err(Box::new(Failure::CutShort)), waiters);
        }
    }

    #[inline]
    fn end_record(&mut self, key: usize, outcome: Outcome, waiters: &mut Waiters) {
        let Some(batch) = self.batches.get_mut(&key) else { return self.end(key, outcome, waiters) };
        if batch.so_far.as_ref().is_none_or(|earlier| earlier.is_ok() && outcome.is_err()) {
            batch.so_far = Some(outcome);
        }
        batch.records_left -= 1;
        if batch.records_left == 0
            && let Some(outcome) = self.batches.remove(&key).and_then(|batch| batch.so_far)
        {
            self.end(key, outcome, waiters);
        }
    }

    #[inline]
    fn end(&mut self, key: usize, outcome: Outcome, waiters: &mut Waiters) {
        match std::mem::replace(&mut self.slots[key], Slot::Ended(outcome)) {
            Slot::Awaited { waker: Some(waker), .. } => waiters.due.push(waker),
            Slot::Abandoned { .. } => self.abandon(key, waiters),
            _ => {}
        }
    }

    pub(super) fn abandon(&mut self, key: usize, waiters: &mut Waiters) {
        if let Slot::Awaited { waker, tag } = &mut self.slots[key] {
            waiters.spent.extend(waker.take());
            self.slots[key] = Slot::Abandoned { tag: *tag };
        } else if let Slot::Ended(Err(failure)) = self.slots.remove(key) {
            self.on_unread(*failure);
        }
    }

    #[cold]
    fn on_unread(&mut self, failure: Failure) {
        match &mut self.unread_failure {
            Some(Failure::OfRecord(first)) => first.add_later_failures(1),
            Some(Failure::CutShort) => {}
            None => {
                log::warn!("a record whose result nobody awaits was {}", failure.error());
                self.unread_failure = Some(failure);
            }
        }
    }

    #[inline]
    pub(super) fn take(
        &mut self,
        key: usize,
        waker: &Waker,
        waiters: &mut Waiters,
    ) -> Option<Result<Receipt, DeliveryError>> {
        if let Slot::Awaited { waker: known, .. } = &mut self.slots[key] {
            if !known.as_ref().is_some_and(|known| known.will_wake(waker)) {
                waiters.spent.extend(known.replace(waker.clone()));
            }
            return None;
        }
        let Slot::Ended(outcome) = self.slots.remove(key) else { unreachable!("its future is alive") };
        Some(outcome.map_err(|failure| failure.error()))
    }
}
