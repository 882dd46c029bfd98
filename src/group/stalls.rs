//! Notices when a partition, or the membership of the group, makes no progress for `operation_timeout`.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use super::{ClientEvent, Events, Notice, OperationError};
use crate::client::{Checkup, Cluster, Network, NetworkClient, ProblemKind};
use crate::common::{TopicPartition, after, earliest};
use crate::protocol::ErrorCode;

/// The partitions that are waiting for a broker.
#[derive(Default)]
pub(crate) struct Stalls {
    waiting: BTreeMap<TopicPartition, Wait>,
    /// No unreported wait is older than this. It is not moved on as waits end, so a review may find nothing.
    oldest: Option<Instant>,
    recovered: Vec<TopicPartition>,
}

struct Wait {
    since: Instant,
    last_error: Option<OperationError>,
    is_reported: bool,
}

impl Stalls {
    /// The partition needs something of a broker from `since` on, unless it has been waiting already.
    pub(crate) fn on_wait(&mut self, partition: &TopicPartition, since: Instant) {
        if !self.waiting.contains_key(partition) {
            self.waiting.insert(partition.clone(), Wait { since, last_error: None, is_reported: false });
            self.oldest = earliest([self.oldest, Some(since)]);
        }
    }

    pub(crate) fn on_error(&mut self, partition: &TopicPartition, error: OperationError, since: Instant) {
        self.on_wait(partition, since);
        self.explain(partition, &error);
    }

    /// Notes what is in the way, if the partition is waiting.
    pub(crate) fn explain(&mut self, partition: &TopicPartition, error: &OperationError) {
        if let Some(wait) = self.waiting.get_mut(partition) {
            wait.last_error = Some(error.clone());
        }
    }

    pub(crate) fn has_any(&self) -> bool {
        !self.waiting.is_empty()
    }

    pub(crate) fn on_progress(&mut self, partition: &TopicPartition) {
        if let Some((partition, Wait { is_reported: true, .. })) = self.waiting.remove_entry(partition) {
            self.recovered.push(partition);
        }
    }

    /// The partition waits for the application now. If it was reported, its recovery is still to come.
    pub(crate) fn on_idle(&mut self, partition: &TopicPartition) {
        if self.waiting.get(partition).is_some_and(|wait| !wait.is_reported) {
            self.waiting.remove(partition);
        }
    }

    pub(crate) fn retain(&mut self, keep: impl Fn(&TopicPartition) -> bool) {
        self.waiting.retain(|partition, _| keep(partition));
    }

    /// Adds one problem for each kind of cause. `explain` is as for `review`.
    pub(crate) fn check(
        &self,
        explain: impl Fn(&TopicPartition) -> Option<OperationError>,
        checkup: &mut Checkup<'_>,
    ) {
        let mut by_cause = BTreeMap::new();
        for (partition, wait) in self.waiting.iter().filter(|(_, wait)| checkup.is_notable(wait.since)) {
            let cause = lack_of_leader(partition, checkup.client().metadata().cluster());
            let cause = cause.or_else(|| explain(partition)).or_else(|| wait.last_error.clone());
            let kind = cause.as_ref().map(|cause| cause.code().map(|code| code.0));
            let (since, _, partitions) = by_cause.entry(kind).or_insert((wait.since, cause, Vec::new()));
            *since = wait.since.min(*since);
            partitions.push(partition.clone());
        }
        for (since, cause, partitions) in by_cause.into_values() {
            let cause = describe(cause.as_ref(), checkup.client());
            checkup.add_for(partitions, ProblemKind::Stalled, since, cause);
        }
    }

    /// Reports the partitions that have stalled or recovered. `explain` may know more than a partition's last error.
    ///
    /// With `was_away`, the application has just spent long on records, so a wait with no known cause is not the broker's doing.
    pub(crate) fn review(
        &mut self,
        timeout: Duration,
        was_away: bool,
        explain: impl Fn(&TopicPartition) -> Option<OperationError>,
        network: &mut Network,
        events: &mut Events<impl ClientEvent>,
    ) {
        if !self.recovered.is_empty() {
            events.notice(Notice::Recovered { partitions: std::mem::take(&mut self.recovered) });
        }
        if self.oldest.take_if(|oldest| network.has_passed(after(*oldest, timeout))).is_none() {
            return;
        }
        // One notice for each kind of cause, since a broker that is down may lead thousands of partitions.
        let mut by_cause = BTreeMap::<_, (Option<OperationError>, Vec<TopicPartition>)>::new();
        for (partition, wait) in self.waiting.iter_mut().filter(|(_, wait)| !wait.is_reported) {
            if network.has_passed(after(wait.since, timeout)) {
                let cause = lack_of_leader(partition, network.cluster()).or_else(|| explain(partition));
                let cause = cause.or_else(|| wait.last_error.clone());
                if cause.is_some() || !was_away {
                    wait.is_reported = true;
                    let kind = cause.as_ref().map(|cause| cause.code().map(|code| code.0));
                    let (_, partitions) = by_cause.entry(kind).or_insert((cause, Vec::new()));
                    partitions.push(partition.clone());
                    continue;
                }
                wait.since = network.now();
                network.wake_at(after(wait.since, timeout));
            }
            self.oldest = earliest([self.oldest, Some(wait.since)]);
        }
        for (cause, partitions) in by_cause.into_values() {
            let cause = OperationError::timed_out(timeout, cause, network.client());
            events.notice(Notice::Stalled { partitions, cause });
        }
    }
}

fn describe(cause: Option<&OperationError>, client: &NetworkClient) -> String {
    let of_connection = || Some(client.connection_problems().first()?.to_string());
    cause.map(ToString::to_string).or_else(of_connection).unwrap_or_else(|| "no answer yet".to_owned())
}

fn lack_of_leader(partition: &TopicPartition, cluster: &Cluster) -> Option<OperationError> {
    let topic = cluster.topic(partition.topic())?;
    let code = match topic.partition(partition.partition) {
        None => topic.error().unwrap_or(ErrorCode::UNKNOWN_TOPIC_OR_PARTITION),
        Some(_) if cluster.leader(partition.topic(), partition.partition).is_some() => return None,
        Some(known) => known.error().unwrap_or(ErrorCode::LEADER_NOT_AVAILABLE),
    };
    Some(OperationError::broker(code, Some(partition), None))
}

/// For how long a consumer that wants to be a member has not been a confirmed one.
#[derive(Default)]
pub(crate) struct GroupStall {
    since: Option<Instant>,
    is_reported: bool,
}

impl GroupStall {
    /// Call it in each turn while the membership is unsettled. `cause` is what is in the way, if that is known.
    pub(crate) fn on_wait(
        &mut self,
        timeout: Duration,
        cause: Option<&OperationError>,
        network: &mut Network,
    ) -> Option<Notice> {
        let since = *self.since.get_or_insert(network.now());
        if self.is_reported || !network.has_passed(after(since, timeout)) {
            return None;
        }
        self.on_timeout(timeout, cause, network)
    }

    /// Returns the notice, unless this stall has been reported already.
    pub(crate) fn on_timeout(
        &mut self,
        timeout: Duration,
        cause: Option<&OperationError>,
        network: &Network,
    ) -> Option<Notice> {
        self.since.get_or_insert(network.now());
        if self.is_reported {
            return None;
        }
        self.is_reported = true;
        Some(Notice::GroupStalled {
            cause: OperationError::timed_out(timeout, cause.cloned(), network.client()),
        })
    }

    /// For a consumer that wants to be a member. `has_joined` is false until its first turn has begun a wait.
    pub(crate) fn check(&self, has_joined: bool, cause: Option<&OperationError>, checkup: &mut Checkup<'_>) {
        match self.since.or((!has_joined).then(|| checkup.now())) {
            Some(since) => checkup.add(ProblemKind::NotInGroup, since, describe(cause, checkup.client())),
            None => checkup.confirm_membership(),
        }
    }

    pub(crate) fn on_settled(&mut self) -> Option<Notice> {
        std::mem::take(self).is_reported.then_some(Notice::GroupRecovered)
    }
}
