//! [`Placer`]: gives each record a partition, at its `send` or once its topic's metadata has come.

use std::any::Any;
use std::panic::{AssertUnwindSafe, catch_unwind};

use fastrand::Rng;

use super::balancing::{Backlogs, draw_adaptively, draw_evenly};
use super::partitioner::{Method, Partitioner, Partitioning};
use super::sticky::Sticky;
use crate::client::Cluster;
use crate::producer::accumulator::{Entry, Home, PartitionId, RecordAccumulator, TopicState};
use crate::producer::{Record, SendError};
use crate::record::{Fields, RecordBatchBuilder};

pub(crate) struct Placer {
    built_in: Partitioning,
    custom: Option<Box<dyn Partitioner>>,
    /// By the topic's slot. A topic has one from its first metadata on.
    cursors: Vec<Cursor>,
    rng: Rng,
    /// The panic of a custom partitioner inside `poll`, until every record has been dealt with.
    panic: Option<Box<dyn Any + Send>>,
}

struct Cursor {
    sticky: Option<Sticky>,
    /// The next turn in a round robin.
    rotation: usize,
}

#[derive(Clone, Copy, PartialEq)]
enum Choice {
    Partition(i32),
    Sticky,
}

impl Placer {
    pub(crate) fn new(built_in: Partitioning, rng: Rng) -> Self {
        Self { built_in, custom: None, cursors: Vec::new(), rng, panic: None }
    }

    pub(crate) fn set_partitioner(&mut self, partitioner: Box<dyn Partitioner>) {
        self.custom = Some(partitioner);
    }

    pub(crate) fn take_panic(&mut self) -> Option<Box<dyn Any + Send>> {
        self.panic.take()
    }

    /// The metadata of the topic in `slot` has been updated. With `None` the topic has been forgotten.
    pub(crate) fn on_topic_update(&mut self, slot: usize, topic: Option<&TopicState>) {
        while self.cursors.len() <= slot {
            self.cursors.push(Cursor { sticky: None, rotation: self.rng.u32(..) as usize });
        }
        let has_leader = |index: usize| topic.and_then(|topic| topic.listed().get(index)?.route()).is_some();
        self.cursors[slot].sticky.take_if(|sticky| !has_leader(sticky.index));
    }

    /// Accepts a record, and returns the queue that it has gone to.
    #[inline(always)]
    pub(crate) fn append(
        &mut self,
        record: &Record<'_>,
        timestamp: i64,
        accumulator: &mut RecordAccumulator,
        backlogs: &impl Backlogs,
        cluster: &Cluster,
    ) -> Result<Home, SendError> {
        let slot = accumulator.slot_for(&record.topic)?;
        let topic = &accumulator.topics()[slot];
        let choice = topic.is_open().then(|| self.choose(record, slot, topic, cluster));
        let fields =
            Fields { timestamp, key: record.key, value: record.value, headers: record.headers.clone() };
        let entry = Entry { fields, tag: record.tag };
        let target = match choice {
            Some(Choice::Partition(partition)) if topic.lists(partition) => Some((partition as usize, None)),
            Some(Choice::Sticky) => {
                let sticky =
                    self.cursors[slot].sticky.as_mut().filter(|sticky| sticky.bytes < 2 * topic.batch_size());
                sticky.map(|sticky| (sticky.index, Some(sticky)))
            }
            _ => None,
        };
        if let Some((index, sticky)) = target {
            let id = PartitionId { topic: slot, index };
            if let Some(size) = accumulator.append_in_place(id, &entry, sticky.is_none()) {
                if let Some(sticky) = sticky {
                    sticky.bytes += size;
                }
                return Ok(Home::Partition(id));
            }
        }
        self.check_and_append(slot, choice.ok_or(record.partition), &entry, accumulator, backlogs)
    }

    /// `choice` is `Err` while the record must wait for metadata, and then holds the partition that it names, if any.
    #[cold]
    fn check_and_append(
        &mut self,
        slot: usize,
        choice: Result<Choice, Option<i32>>,
        entry: &Entry<'_>,
        accumulator: &mut RecordAccumulator,
        backlogs: &impl Backlogs,
    ) -> Result<Home, SendError> {
        accumulator.unstage();
        accumulator.check_size(entry)?;
        let home = match choice {
            Ok(choice) => self.resolve(slot, choice, entry, accumulator, backlogs),
            Err(named) => Home::Waiting(slot, named),
        };
        let size = accumulator.append(home, entry)?;
        if choice == Ok(Choice::Sticky) {
            self.count_sticky(slot, size);
        }
        Ok(home)
    }

    /// Places the records of one batch that has waited for metadata. Returns false if there was none that can be placed now.
    pub(crate) fn place_waiting(
        &mut self,
        accumulator: &mut RecordAccumulator,
        backlogs: &impl Backlogs,
        cluster: &Cluster,
    ) -> bool {
        let Some((slot, batch)) = accumulator.take_placeable() else { return false };
        let handle = accumulator.topics()[slot].handle().clone();
        let origin = batch.id.origin;
        let partition = batch.partition;
        let charge = batch.dissolve(|entry, listener| {
            let fields = &entry.fields;
            let record = Record::new(&handle).nullable_key(fields.key).nullable_value(fields.value);
            let record = record.headers(fields.headers.clone()).timestamp(fields.timestamp).tag(entry.tag);
            let choose =
                || self.choose(&Record { partition, ..record }, slot, &accumulator.topics()[slot], cluster);
            let choice = catch_unwind(AssertUnwindSafe(choose)).unwrap_or_else(|panic| {
                self.panic.get_or_insert(panic);
                // No topic has this partition, so the record fails.
                Choice::Partition(-1)
            });
            let home = self.resolve(slot, choice, &entry, accumulator, backlogs);
            let size = accumulator.append_accepted(home, &entry, origin);
            if choice == Choice::Sticky {
                self.count_sticky(slot, size);
            }
            if let Some(listener) = listener {
                accumulator.listen(home, listener);
            }
        });
        accumulator.pool().release(charge);
        true
    }

    /// For a topic that has partitions.
    #[inline(always)]
    fn choose(&mut self, record: &Record<'_>, slot: usize, topic: &TopicState, cluster: &Cluster) -> Choice {
        let ask = |custom: &mut Box<dyn Partitioner>| {
            let partitions = cluster.topic(topic.handle().name())?.partitions();
            custom.partition(record, partitions, cluster)
        };
        if let Some(partition) = record.partition.or_else(|| self.custom.as_mut().and_then(ask)) {
            return Choice::Partition(partition);
        }
        match self.built_in.method_for(record.key) {
            Method::Hash(hash) => Choice::Partition((hash % topic.count() as u32) as i32),
            Method::RoundRobin => self.rotate(slot, topic),
            Method::Sticky => Choice::Sticky,
        }
    }

    /// The next partition that has a leader, or simply the next if none has.
    fn rotate(&mut self, slot: usize, topic: &TopicState) -> Choice {
        let start = self.cursors[slot].rotation % topic.count();
        let mut in_turn = (start..topic.count()).chain(0..start);
        let index = in_turn.find(|&index| topic.listed()[index].route().is_some()).unwrap_or(start);
        self.cursors[slot].rotation = index + 1;
        Choice::Partition(index as i32)
    }

    fn resolve(
        &mut self,
        slot: usize,
        choice: Choice,
        entry: &Entry<'_>,
        accumulator: &mut RecordAccumulator,
        backlogs: &impl Backlogs,
    ) -> Home {
        let index = match choice {
            Choice::Partition(partition) if accumulator.topics()[slot].lists(partition) => partition as usize,
            // The topic may be about to grow.
            Choice::Partition(partition) => return Home::Waiting(slot, Some(partition)),
            Choice::Sticky => self.stick(slot, entry, accumulator, backlogs),
        };
        Home::Partition(PartitionId { topic: slot, index })
    }

    /// The sticky partition, which is drawn anew if the last has had its share.
    fn stick(
        &mut self,
        slot: usize,
        entry: &Entry<'_>,
        accumulator: &mut RecordAccumulator,
        backlogs: &impl Backlogs,
    ) -> usize {
        if let Some(sticky) = self.cursors[slot].sticky {
            let topic = &accumulator.topics()[slot];
            let batch_size = topic.batch_size();
            let fits = topic.listed()[sticky.index].newest_takes(entry);
            if fits && sticky.bytes < 2 * batch_size {
                return sticky.index;
            }
            if !sticky.is_spent(
                RecordBatchBuilder::size_alone(&entry.fields),
                batch_size,
                accumulator.read_clock(),
            ) {
                return sticky.index;
            } else if !fits {
                accumulator.close_last(Home::Partition(PartitionId { topic: slot, index: sticky.index }));
            }
        }
        let now = accumulator.now();
        let settings = accumulator.settings();
        let topic = &accumulator.topics()[slot];
        let partitions = topic.listed();
        let adaptive = || {
            draw_adaptively(
                partitions,
                backlogs,
                settings.buffer_memory,
                topic.batch_size(),
                now,
                &mut self.rng,
            )
        };
        let index = settings.adaptive_partitioning.then(adaptive).flatten();
        let index = index.unwrap_or_else(|| draw_evenly(partitions, &mut self.rng));
        self.cursors[slot].sticky = Some(Sticky { index, bytes: 0, since: now });
        index
    }

    fn count_sticky(&mut self, slot: usize, size: usize) {
        if let Some(sticky) = &mut self.cursors[slot].sticky {
            sticky.bytes += size;
        }
    }
}
