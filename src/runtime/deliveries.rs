//! Each record's result, with no allocation of its own. A record's tag is the key of its slot, or names its place in a run.

use std::collections::BTreeMap;
use std::task::Waker;

use slab::Slab;

use super::outcome::{Failure, Outcome, Receipt};
use super::run::{Member, Run};
use super::waiters::Waiters;
use crate::producer::{Delivered, DeliveryError, EarlierFailure, Failed};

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
    runs: Slab<Run>,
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
            self.end_record(record.tag, Ok(receipt), waiters);
        }
    }

    pub(super) fn on_failed(&mut self, batch: &Failed, waiters: &mut Waiters) {
        for failed in batch.reports() {
            let tag = self.callers_tag(failed.record.tag).expect("a record ends once");
            let failure =
                Failure::OfRecord(EarlierFailure::new(batch.topic(), &failed.record, tag, failed.error));
            self.end_record(failed.record.tag, Err(Box::new(failure)), waiters);
        }
    }

    /// The tag that the caller gave the record that has this tag of ours, unless it has ended.
    fn callers_tag(&self, tag: u64) -> Option<u64> {
        if let Some(Member { run, place }) = Member::of(tag) {
            return self.runs.get(run)?.open_tag(place);
        }
        match self.slots[tag as usize] {
            Slot::Awaited { tag, .. } | Slot::Abandoned { tag } => Some(tag),
            Slot::Ended(_) => None,
        }
    }

    pub(super) fn fail_the_rest(&mut self, waiters: &mut Waiters) {
        let open = self.slots.iter().filter(|(_, slot)| !matches!(slot, Slot::Ended(_)));
        for key in Vec::from_iter(open.map(|(key, _)| key)) {
            self.end(key, Err(Box::new(Failure::CutShort)), waiters);
        }
        let members = self.runs.iter().flat_map(|(key, run)| {
            let open = (0..run.len()).filter(|&place| run.open_tag(place).is_some());
            open.map(move |place| Member { run: key, place })
        });
        for member in Vec::from_iter(members) {
            self.end_member(member, Err(Box::new(Failure::CutShort)), waiters);
        }
    }

    #[inline]
    fn end_record(&mut self, tag: u64, outcome: Outcome, waiters: &mut Waiters) {
        if let Some(member) = Member::of(tag) {
            return self.end_member(member, outcome, waiters);
        }
        let key = tag as usize;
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

/// The records of one `send_all`.
impl Deliveries {
    pub(super) fn open_run(&mut self, records: usize) -> usize {
        self.runs.insert(Run::with_capacity(records))
    }

    #[inline]
    pub(super) fn run(&mut self, key: usize) -> &mut Run {
        &mut self.runs[key]
    }

    #[inline]
    fn end_member(&mut self, member: Member, outcome: Outcome, waiters: &mut Waiters) {
        let run = &mut self.runs[member.run];
        let unread = run.end(member.place, outcome, waiters);
        if run.is_spent() {
            self.runs.remove(member.run);
        }
        if let Some(failure) = unread {
            self.on_unread(failure);
        }
    }

    pub(super) fn abandon_run(&mut self, key: usize, waiters: &mut Waiters) {
        for failure in self.runs[key].abandon(waiters) {
            self.on_unread(failure);
        }
        if self.runs[key].is_spent() {
            self.runs.remove(key);
        }
    }

    pub(super) fn take_run(&mut self, key: usize, waker: &Waker, waiters: &mut Waiters) -> Option<Run> {
        if self.runs[key].has_ended() {
            return Some(self.runs.remove(key));
        }
        self.runs[key].wake_at_end(waker, waiters);
        None
    }
}
