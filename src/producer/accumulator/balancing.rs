//! Steers records with no key away from a broker that does not keep up, so that it cannot fill the budget.

use std::time::Duration;

use super::{RecordAccumulator, partition_in};
use crate::client::Key;
use crate::producer::partition::PartitionId;
use crate::producer::partitioner;
use crate::producer::routes::Route;

/// A broker that has had batches for this much longer than their linger, and has acknowledged none, may be hung.
const PATIENCE: Duration = Duration::from_secs(2);

impl RecordAccumulator {
    /// Keeps the routes' backlogs true to a partition's queue and to its leader.
    pub(super) fn count_backlog(&mut self, id: PartitionId) {
        let Some(partition) = partition_in(&mut self.topics, id) else { return };
        let new = partition.route.map(|key| (key, partition.batches.charge()));
        let old = std::mem::replace(&mut partition.backlog, new);
        if new == old {
            return;
        }
        // Adding comes first, so that a backlog which merely changes is not taken for one that begins.
        if let Some((key, bytes)) = new
            && let Some(route) = self.routes.by_key.get_mut(&key)
        {
            route.backlog.add(bytes, self.now);
        }
        if let Some((key, bytes)) = old
            && let Some(route) = self.routes.by_key.get_mut(&key)
        {
            route.backlog.remove(bytes);
        }
    }

    /// The topic's next sticky partition.
    pub(super) fn draw(&mut self, slot: usize) -> i32 {
        let adaptive = if self.settings.adaptive_partitioning { self.draw_adaptively(slot) } else { None };
        let topic = &self.topics[slot];
        let if_led = |index: usize| topic.partitions[index].route.map(|_| 0);
        adaptive
            .or_else(|| partitioner::draw(topic.count, if_led, &mut self.rng))
            .unwrap_or_else(|| self.rng.usize(..topic.count) as i32)
    }

    /// Draws among the brokers that keep up. If none of the topic's does, it takes the one that is least behind.
    fn draw_adaptively(&mut self, slot: usize) -> Option<i32> {
        let (topic, routes) = (&self.topics[slot], &self.routes.by_key);
        let share = self.settings.buffer_memory / routes.len().max(1);
        let patience = self.settings.linger.saturating_add(PATIENCE);
        let is_hung = |route: &Route| {
            let stalled_for = route.stalled_since().map(|since| self.now.saturating_duration_since(since));
            let is_unavailable =
                self.settings.availability_timeout.is_some_and(|limit| stalled_for > Some(limit));
            is_unavailable || route.backlog.unacknowledged_for(self.now) > patience
        };
        let keeps_up = |key: Key| {
            routes.get(&key).is_some_and(|route| route.backlog.bytes() <= share && !is_hung(route))
        };
        let queue_len = |index: usize, is_eligible: &dyn Fn(Key) -> bool| {
            let partition = &topic.partitions[index];
            is_eligible(partition.route?).then(|| partition.queue_len())
        };
        if let Some(drawn) =
            partitioner::draw(topic.count, |index| queue_len(index, &keeps_up), &mut self.rng)
        {
            return Some(drawn);
        }
        let leaders = topic.partitions.iter().filter_map(|partition| routes.get_key_value(&partition.route?));
        let (&best, _) = leaders.min_by_key(|(_, route)| (is_hung(route), route.backlog.bytes()))?;
        partitioner::draw(topic.count, |index| queue_len(index, &|key| key == best), &mut self.rng)
    }
}
