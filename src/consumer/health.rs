use super::{Consumer, TopicPartition};
use crate::client::{Checkup, Health, ProblemKind};
use crate::common::{Life, after};

impl Consumer {
    /// Whether the consumer is connected, in its group and making progress, as of its last poll. It does no I/O.
    ///
    /// A quiet topic and a pause are no problems. A record that has held a commit back for `max_poll_interval` is one.
    pub fn health(&self) -> Health {
        Checkup::run(self.network_client(), self.life, |checkup| {
            if let Some(group) = &self.group {
                group.check(self.life == Life::Open, &self.topics, &self.assignment, checkup);
            }
            self.topics.check(checkup);
            let explain = |partition: &TopicPartition| {
                self.group.as_ref()?.obstacle_to(self.assignment.get(partition).ok()?)
            };
            self.assignment.waits().check(explain, checkup);
            self.fetcher.check(checkup);
            self.check_partitions(checkup);
        })
    }

    fn check_partitions(&self, checkup: &mut Checkup<'_>) {
        let now = checkup.now();
        let commits_automatically = self.commits_automatically();
        for (partition, state) in self.assignment.partitions() {
            let mut add = |since, cause: String| {
                checkup.add_for(vec![partition.clone()], ProblemKind::AwaitsApplication, since, cause);
            };
            if let Some((since, error)) = state.stopped_by() {
                add(since, error.to_owned());
            }
            let Some(first) = state.progress().obstacle().filter(|_| !state.is_leaving()) else {
                continue;
            };
            // An application that keeps its offsets elsewhere has no reason to mark its records.
            if first.is_dropped && commits_automatically {
                add(first.since, format!("the record at offset {} was dropped without done()", first.offset));
            } else if !first.is_dropped && after(first.since, self.config.common.max_poll_interval) <= now {
                add(first.since, format!("the record at offset {} is not done yet", first.offset));
            }
        }
    }
}
