//! [`Placer`]: chooses each record's partition. It only reads the batches, and leaves it to its caller to append.

use std::sync::Arc;

use fastrand::Rng;

use super::balancing::{Backlogs, draw_adaptively, draw_evenly};
use super::partitioner::{Method, Partitioner};
use super::sticky::Sticky;
use crate::client::Cluster;
use crate::io::Clock;
use crate::producer::Record;
use crate::producer::accumulator::{Entry, Home, Placement, TopicState};
use crate::producer::settings::Settings;
use crate::record::RecordBatchBuilder;

pub(crate) struct Placer {
    settings: Settings,
    custom: Option<Box<dyn Partitioner>>,
    /// By the topic's slot. A topic has one from its first metadata on.
    cursors: Vec<Cursor>,
    clock: Arc<dyn Clock>,
    rng: Rng,
}

struct Cursor {
    sticky: Option<Sticky>,
    /// The next turn in a round robin.
    rotation: usize,
}

impl Placer {
    pub(crate) fn new(settings: Settings, clock: Arc<dyn Clock>, rng: Rng) -> Self {
        Self { settings, custom: None, cursors: Vec::new(), clock, rng }
    }

    pub(crate) fn set_partitioner(&mut self, partitioner: Box<dyn Partitioner>) {
        self.custom = Some(partitioner);
    }

    /// The metadata of the topic in `slot` has been updated. With `None` the topic has been forgotten.
    pub(crate) fn on_topic_update(&mut self, slot: usize, topic: Option<&TopicState>) {
        while self.cursors.len() <= slot {
            self.cursors.push(Cursor { sticky: None, rotation: self.rng.u32(..) as usize });
        }
        let has_leader = |index: usize| topic.and_then(|topic| topic.listed().get(index)?.route()).is_some();
        self.cursors[slot].sticky.take_if(|sticky| !has_leader(sticky.index));
    }

    /// For a topic that has partitions. `entry` is the same record, as a batch would take it.
    #[inline(always)]
    pub(crate) fn place(
        &mut self,
        record: &Record<'_>,
        entry: &Entry<'_>,
        topic: &TopicState,
        backlogs: &impl Backlogs,
        cluster: &Cluster,
    ) -> Placement {
        let ask = |custom: &mut Box<dyn Partitioner>| {
            let partitions = cluster.topic(topic.handle().name())?.partitions();
            custom.partition(record, partitions, cluster)
        };
        let index = match record.partition.or_else(|| self.custom.as_mut().and_then(ask)) {
            Some(partition) if topic.lists(partition) => partition as usize,
            // The topic may be about to grow.
            Some(partition) => return Home::Waiting(topic.slot(), Some(partition)).into(),
            None => match self.settings.partitioning.method_for(record.key) {
                Method::Hash(hash) => (hash % topic.count() as u32) as usize,
                Method::RoundRobin => self.rotate(topic),
                Method::Sticky => return self.stick(entry, topic, backlogs),
            },
        };
        topic.home(index).into()
    }

    /// The record that was last placed has added `size` bytes to its batch.
    #[inline(always)]
    pub(crate) fn on_appended(&mut self, placement: Placement, size: usize) {
        if placement.is_sticky
            && let Some(sticky) = &mut self.cursors[placement.home.slot()].sticky
        {
            sticky.bytes += size;
        }
    }

    /// The next partition that has a leader, or simply the next if none has.
    fn rotate(&mut self, topic: &TopicState) -> usize {
        let cursor = &mut self.cursors[topic.slot()];
        let start = cursor.rotation % topic.count();
        let mut in_turn = (start..topic.count()).chain(0..start);
        let index = in_turn.find(|&index| topic.listed()[index].route().is_some()).unwrap_or(start);
        cursor.rotation = index + 1;
        index
    }

    #[inline(always)]
    fn stick(&mut self, entry: &Entry<'_>, topic: &TopicState, backlogs: &impl Backlogs) -> Placement {
        // Nearly every record surely fits the open batch, which is quicker to tell than its exact size.
        if let Some(sticky) = &self.cursors[topic.slot()].sticky
            && sticky.may_fill_batch(topic.batch_size())
            && topic.listed()[sticky.index].surely_takes(entry, topic.batch_size())
        {
            return Placement { home: topic.home(sticky.index), is_sticky: true, leaves: None };
        }
        self.stay_or_draw(entry, topic, backlogs)
    }

    /// Draws another sticky partition if the last has had its share.
    #[cold]
    fn stay_or_draw(&mut self, entry: &Entry<'_>, topic: &TopicState, backlogs: &impl Backlogs) -> Placement {
        let batch_size = topic.batch_size();
        let partitions = topic.listed();
        let now = self.clock.now();
        let mut leaves = None;
        if let Some(sticky) = self.cursors[topic.slot()].sticky {
            let fits = partitions[sticky.index].newest_takes(entry);
            let size = RecordBatchBuilder::size_alone(&entry.fields);
            if fits && sticky.may_fill_batch(batch_size) || !sticky.is_spent(size, batch_size, now) {
                return Placement { home: topic.home(sticky.index), is_sticky: true, leaves: None };
            }
            leaves = (!fits).then_some(sticky.index as u32);
        }
        let Settings { adaptive_partitioning, buffer_memory, .. } = self.settings;
        let adaptive =
            || draw_adaptively(partitions, backlogs, buffer_memory, batch_size, now, &mut self.rng);
        let index = adaptive_partitioning.then(adaptive).flatten();
        let index = index.unwrap_or_else(|| draw_evenly(partitions, &mut self.rng));
        self.cursors[topic.slot()].sticky = Some(Sticky { index, bytes: 0, since: now });
        Placement { home: topic.home(index), is_sticky: true, leaves }
    }
}
