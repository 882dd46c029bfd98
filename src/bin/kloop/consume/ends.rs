//! When `consume -e` has read everything.

use std::collections::BTreeSet;

use kloop::consumer::TopicPartition;

#[derive(Default)]
pub(super) struct Ends {
    reached: BTreeSet<TopicPartition>,
    /// The assigned partitions that are not in `reached`.
    awaited: BTreeSet<TopicPartition>,
    /// Those that have come to a record from `--until` on.
    past_time: BTreeSet<TopicPartition>,
    are_all_reached: bool,
}

impl Ends {
    pub(super) fn are_all_reached(&self) -> bool {
        self.are_all_reached
    }

    pub(super) fn on_assigned<'a>(&mut self, assignment: impl Iterator<Item = &'a TopicPartition>) {
        self.awaited = assignment.filter(|partition| !self.reached.contains(partition)).cloned().collect();
        // A member with no partitions may be about to get some.
        self.are_all_reached = self.awaited.is_empty() && !self.reached.is_empty();
    }

    pub(super) fn on_end(&mut self, partition: TopicPartition) {
        self.awaited.remove(&partition);
        self.reached.insert(partition);
        self.are_all_reached = self.awaited.is_empty();
    }

    pub(super) fn on_past_time(&mut self, partition: TopicPartition) {
        self.past_time.insert(partition.clone());
        self.on_end(partition);
    }

    pub(super) fn is_past_time(&self, partition: &TopicPartition) -> bool {
        self.past_time.contains(partition)
    }

    pub(super) fn on_revoked(&mut self, partitions: &[TopicPartition]) {
        for partition in partitions {
            self.reached.remove(partition);
            self.past_time.remove(partition);
            self.awaited.remove(partition);
        }
    }
}
