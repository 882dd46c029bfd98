//! Notices when a partition, or the membership of the group, makes no progress for `operation_timeout`.

use std::collections::BTreeMap;
use std::time::Instant;

use super::context::Context;
use super::{Notice, OperationError, TopicPartition};
use crate::common::{after, earliest};
use crate::protocol::ErrorCode;

/// The partitions that are waiting for a broker.
#[derive(Default)]
pub(super) struct Stalls {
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
    pub(super) fn on_wait(&mut self, partition: &TopicPartition, since: Instant) {
        if !self.waiting.contains_key(partition) {
            self.waiting.insert(partition.clone(), Wait { since, last_error: None, is_reported: false });
            self.oldest = earliest([self.oldest, Some(since)]);
        }
    }

    pub(super) fn on_error(&mut self, partition: &TopicPartition, error: OperationError, since: Instant) {
        self.on_wait(partition, since);
        self.explain(partition, &error);
    }

    /// Notes what is in the way, if the partition is waiting.
    pub(super) fn explain(&mut self, partition: &TopicPartition, error: &OperationError) {
        if let Some(wait) = self.waiting.get_mut(partition) {
            wait.last_error = Some(error.clone());
        }
    }

    pub(super) fn has_any(&self) -> bool {
        !self.waiting.is_empty()
    }

    pub(super) fn on_progress(&mut self, partition: &TopicPartition) {
        if let Some((partition, Wait { is_reported: true, .. })) = self.waiting.remove_entry(partition) {
            self.recovered.push(partition);
        }
    }

    /// The partition waits for the application now. If it was reported, its recovery is still to come.
    pub(super) fn on_idle(&mut self, partition: &TopicPartition) {
        if self.waiting.get(partition).is_some_and(|wait| !wait.is_reported) {
            self.waiting.remove(partition);
        }
    }

    pub(super) fn retain(&mut self, keep: impl Fn(&TopicPartition) -> bool) {
        self.waiting.retain(|partition, _| keep(partition));
    }
}

/// Reports the partitions that have stalled or recovered. `explain` may know more than a partition's last error.
///
/// With `was_away`, the application has just spent long on records, so a wait with no known cause is not the broker's doing.
pub(super) fn review_partitions(
    was_away: bool,
    explain: impl Fn(&TopicPartition, &Context) -> Option<OperationError>,
    cx: &mut Context,
) {
    if !cx.stalls.recovered.is_empty() {
        let partitions = std::mem::take(&mut cx.stalls.recovered);
        cx.notice(Notice::Recovered { partitions });
    }
    let timeout = cx.config.operation_timeout;
    if !cx.stalls.oldest.is_some_and(|oldest| cx.has_passed(after(oldest, timeout))) {
        return;
    }
    let mut waiting = std::mem::take(&mut cx.stalls.waiting);
    cx.stalls.oldest = None;
    // One notice for each kind of cause, since a broker that is down may lead thousands of partitions.
    let mut by_cause = BTreeMap::<_, (Option<OperationError>, Vec<TopicPartition>)>::new();
    for (partition, wait) in waiting.iter_mut().filter(|(_, wait)| !wait.is_reported) {
        if !cx.has_passed(after(wait.since, timeout)) {
            cx.stalls.oldest = earliest([cx.stalls.oldest, Some(wait.since)]);
            continue;
        }
        let cause =
            lack_of_leader(partition, cx).or_else(|| explain(partition, cx)).or(wait.last_error.take());
        if cause.is_none() && was_away {
            wait.since = cx.now;
            cx.stalls.oldest = earliest([cx.stalls.oldest, Some(cx.now)]);
            continue;
        }
        wait.is_reported = true;
        let kind = cause.as_ref().map(|cause| cause.code().map(|code| code.0));
        let (_, partitions) = by_cause.entry(kind).or_insert((cause, Vec::new()));
        partitions.push(partition.clone());
    }
    cx.stalls.waiting = waiting;
    for (cause, partitions) in by_cause.into_values() {
        let cause = cx.timed_out(cx.expiry(timeout), cause);
        cx.notice(Notice::Stalled { partitions, cause });
    }
}

fn lack_of_leader(partition: &TopicPartition, cx: &Context) -> Option<OperationError> {
    let cluster = cx.client.metadata().cluster();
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
pub(super) struct GroupStall {
    since: Option<Instant>,
    is_reported: bool,
}

impl GroupStall {
    pub(super) fn is_reported(&self) -> bool {
        self.is_reported
    }

    /// Call it in each turn while the membership is unsettled. `cause` is what is in the way, if that is known.
    pub(super) fn on_wait(&mut self, cause: Option<&OperationError>, cx: &mut Context) {
        let since = *self.since.get_or_insert(cx.now);
        let timeout = cx.config.operation_timeout;
        if !self.is_reported && cx.has_passed(after(since, timeout)) {
            let cause = cx.timed_out(cx.expiry(timeout), cause.cloned());
            self.report(cause, cx);
        }
    }

    pub(super) fn report(&mut self, cause: OperationError, cx: &mut Context) {
        self.is_reported = true;
        cx.notice(Notice::GroupStalled { cause });
    }

    pub(super) fn on_settled(&mut self, cx: &mut Context) {
        if std::mem::take(self).is_reported {
            cx.notice(Notice::GroupRecovered);
        }
    }
}

/// For how long an `ExactlyOnce` has been waiting for its transaction coordinator.
#[derive(Default)]
pub(super) struct PipelineStall {
    since: Option<Instant>,
    /// The partitions that were reported.
    reported: Option<Vec<TopicPartition>>,
}

impl PipelineStall {
    pub(super) fn review(
        &mut self,
        is_waiting: bool,
        cause: Option<OperationError>,
        cx: &mut Context,
    ) -> Option<Notice> {
        if !is_waiting {
            return std::mem::take(self).reported.map(|partitions| Notice::Recovered { partitions });
        }
        let since = *self.since.get_or_insert(cx.now);
        let timeout = cx.config.operation_timeout;
        if self.reported.is_some() || !cx.has_passed(after(since, timeout)) {
            return None;
        }
        let partitions = self.reported.insert(cx.assignment.list()).clone();
        Some(Notice::Stalled { partitions, cause: cx.timed_out(cx.expiry(timeout), cause) })
    }
}
