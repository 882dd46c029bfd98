//! The records that have left the consumer and are not finished: which is next, and which partitions to pause.

use std::collections::{BTreeMap, BTreeSet, VecDeque};

use bytes::Bytes;
use futures_util::future::{AbortHandle, AbortRegistration};

use crate::common::set_of;
use crate::consumer::{DoneGuard, OwnedRecord, TopicPartition};

/// A waiting record counts once for each such part of it.
const BYTES_PER_PLACE: usize = 4 << 10;
/// A partition is paused when its waiting records take this many times less than the free room. So partitions that are
/// stuck leave room for the others.
const PAUSE_RATIO: usize = 4;

/// Numbers the records in the order in which they came.
type Serial = u64;

pub(super) struct Backlog {
    max_waiting: usize,
    /// The places that waiting records take.
    waiting: usize,
    last_serial: Serial,
    /// The waiting records that no other of their key is ahead of. The oldest starts first, since commits wait for it.
    ready: BTreeMap<Serial, OwnedRecord>,
    /// The partitions that the application has paused, and their records that would be ready.
    held: BTreeSet<TopicPartition>,
    parked: BTreeMap<Serial, OwnedRecord>,
    partitions: BTreeMap<TopicPartition, Partition>,
    /// Those whose `is_paused` the consumer has yet to follow.
    changed: BTreeSet<TopicPartition>,
}

#[derive(Default)]
struct Partition {
    /// For each key that has a record ready or running, the records behind that one.
    keys: BTreeMap<Bytes, VecDeque<(Serial, OwnedRecord)>>,
    running: BTreeMap<Serial, Running>,
    newest_started: Serial,
    waiting: usize,
    is_paused: bool,
}

struct Running {
    key: Option<Bytes>,
    guard: Option<DoneGuard>,
    abort: AbortHandle,
}

/// Names a record whose handler is running.
#[derive(Clone)]
pub(super) struct Started(TopicPartition, Serial);

impl Started {
    pub(super) fn is_before(&self, other: &Self) -> bool {
        self.0 == other.0 && self.1 < other.1
    }
}

impl Backlog {
    pub(super) fn new(max_waiting: usize) -> Self {
        Self {
            max_waiting,
            waiting: 0,
            last_serial: 0,
            ready: BTreeMap::new(),
            held: BTreeSet::new(),
            parked: BTreeMap::new(),
            partitions: BTreeMap::new(),
            changed: BTreeSet::new(),
        }
    }

    fn room(&self) -> usize {
        self.max_waiting.saturating_sub(self.waiting)
    }

    /// How many records to take from the consumer at once. It is well under one partition's share.
    pub(super) fn wanted(&self) -> usize {
        self.room().div_ceil(4 * PAUSE_RATIO)
    }

    pub(super) fn is_empty(&self) -> bool {
        self.partitions.values().all(Partition::is_empty)
    }

    pub(super) fn has_any_of(&self, partitions: &[TopicPartition]) -> bool {
        partitions.iter().filter_map(|name| self.partitions.get(name)).any(|partition| !partition.is_empty())
    }

    pub(super) fn partitions(&self) -> Vec<TopicPartition> {
        self.partitions.keys().cloned().collect()
    }

    pub(super) fn push(&mut self, mut record: OwnedRecord) {
        // One slow record must not keep a whole response in the consumer's budget.
        record.detach();
        self.last_serial += 1;
        self.waiting += places_of(&record);
        let room = self.room();
        let partition = self.partitions.entry(record.partition().clone()).or_default();
        partition.waiting += places_of(&record);
        if !partition.is_paused && partition.waiting * PAUSE_RATIO >= room {
            partition.is_paused = true;
            self.changed.insert(record.partition().clone());
        }
        if let Some(behind) = record.key().and_then(|key| partition.keys.get_mut(key)) {
            return behind.push_back((self.last_serial, record));
        }
        if let Some(key) = record.key() {
            partition.keys.insert(key.clone(), VecDeque::new());
        }
        self.ready.insert(self.last_serial, record);
    }

    /// The next record to handle, with what cancels its handler.
    pub(super) fn start_next(&mut self) -> Option<(Started, OwnedRecord, AbortRegistration)> {
        loop {
            let (serial, mut record) = self.ready.pop_first()?;
            if self.held.contains(record.partition()) {
                self.parked.insert(serial, record);
                continue;
            }
            let guard = record.take_guard();
            let is_wanted = guard.as_ref().is_some_and(DoneGuard::is_wanted);
            let (started, registration) = self.start(serial, &record, guard);
            if is_wanted {
                return Some((started, record, registration));
            }
            // A seek has passed it, or brings it again.
            self.on_handled(started);
        }
    }

    /// No record of these partitions starts, until the next call.
    pub(super) fn hold(&mut self, partitions: BTreeSet<TopicPartition>) {
        if partitions != self.held {
            self.held = partitions;
            self.ready.append(&mut self.parked);
        }
    }

    fn start(
        &mut self,
        serial: Serial,
        record: &OwnedRecord,
        guard: Option<DoneGuard>,
    ) -> (Started, AbortRegistration) {
        self.waiting -= places_of(record);
        let room = self.room();
        let partition = self.partitions.get_mut(record.partition()).expect("its records go with it");
        partition.waiting -= places_of(record);
        // Resuming at half the mark keeps a partition from being paused again by its next record.
        if partition.is_paused && partition.waiting * PAUSE_RATIO * 2 <= room {
            partition.is_paused = false;
            self.changed.insert(record.partition().clone());
        }
        let (abort, registration) = AbortHandle::new_pair();
        partition.newest_started = partition.newest_started.max(serial);
        partition.running.insert(serial, Running { key: record.key().cloned(), guard, abort });
        (Started(record.partition().clone(), serial), registration)
    }

    /// Marks the record done, and lets the next of its key start.
    pub(super) fn on_handled(&mut self, Started(name, serial): Started) {
        let Some(partition) = self.partitions.get_mut(&name) else { return };
        let Some(Running { key, guard, .. }) = partition.running.remove(&serial) else { return };
        if let Some(guard) = guard {
            guard.done();
        }
        let Some(key) = key else { return };
        match partition.keys.get_mut(&key).and_then(VecDeque::pop_front) {
            Some((serial, next)) => _ = self.ready.insert(serial, next),
            None => _ = partition.keys.remove(&key),
        }
    }

    /// Leaves the record unfinished, and gives up the waiting ones after it in its partition. Once the others are done, the
    /// application can seek past it and skip nothing else.
    pub(super) fn on_failed(&mut self, Started(name, serial): Started) {
        self.give_up_waiting(std::slice::from_ref(&name), |_| serial);
        let running = self.partitions.get_mut(&name).and_then(|partition| partition.running.remove(&serial));
        give_up(running.and_then(|running| running.guard));
    }

    /// Gives up the records after the newest that has started. Once the others are done, so is all that was handled, and
    /// the next owner repeats nothing.
    pub(super) fn keep_only_gaps(&mut self, names: &[TopicPartition]) {
        self.give_up_waiting(names, |partition| partition.newest_started);
    }

    /// Gives up the waiting records of all other partitions than this one's.
    pub(super) fn keep_only_partition_of(&mut self, Started(name, _): &Started) {
        let others = Vec::from_iter(self.partitions.keys().filter(|&other| other != name).cloned());
        self.keep_only_running(&others);
    }

    pub(super) fn keep_only_running(&mut self, names: &[TopicPartition]) {
        self.give_up_waiting(names, |_| 0);
    }

    /// Gives up every record of these partitions, and cancels their handlers.
    pub(super) fn cancel(&mut self, names: &[TopicPartition]) {
        self.keep_only_running(names);
        for partition in names.iter().filter_map(|name| self.partitions.remove(name)) {
            for running in partition.running.into_values() {
                running.abort.abort();
                give_up(running.guard);
            }
        }
    }

    fn give_up_waiting(&mut self, names: &[TopicPartition], last_kept: impl Fn(&Partition) -> Serial) {
        let names = set_of(names);
        self.ready.append(&mut self.parked);
        let is_unwanted = |&serial: &Serial, record: &mut OwnedRecord| {
            names.contains(record.partition()) && serial > last_kept(&self.partitions[record.partition()])
        };
        let mut unwanted = Vec::from_iter(self.ready.extract_if(.., is_unwanted));
        for name in names {
            let Some(partition) = self.partitions.get_mut(name) else { continue };
            let last_kept = last_kept(partition);
            for behind in partition.keys.values_mut() {
                unwanted.extend(behind.drain(behind.partition_point(|&(serial, _)| serial <= last_kept)..));
            }
        }
        for (_, mut record) in unwanted {
            self.waiting -= places_of(&record);
            if let Some(partition) = self.partitions.get_mut(record.partition()) {
                partition.waiting -= places_of(&record);
            }
            give_up(record.take_guard());
        }
    }

    /// A partition that is to be paused, with true, or resumed.
    pub(super) fn pop_pause(&mut self) -> Option<(TopicPartition, bool)> {
        let name = self.changed.pop_first()?;
        let is_paused = self.partitions.get(&name).is_some_and(|partition| partition.is_paused);
        Some((name, is_paused))
    }
}

impl Partition {
    fn is_empty(&self) -> bool {
        self.waiting == 0 && self.running.is_empty()
    }
}

fn places_of(record: &OwnedRecord) -> usize {
    record.size().div_ceil(BYTES_PER_PLACE).max(1)
}

fn give_up(guard: Option<DoneGuard>) {
    if let Some(guard) = guard {
        guard.give_up();
    }
}
