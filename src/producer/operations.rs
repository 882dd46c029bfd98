//! The long operations that end in an event of their own: flush and `partitions_for`.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Instant;

use super::accumulator::{RecordAccumulator, why_unknown};
use super::delivery::DeliveryReports;
use super::{Event, FailureCause, Topic};
use crate::client::{NetworkClient, PartitionMetadata, TopicMetadata};
use crate::common::{OperationId, after, earliest};

/// A generous guess at what one partition's metadata holds.
const PARTITION_CHARGE: usize = 256;

#[derive(Default)]
pub(super) struct Operations {
    last_id: OperationId,
    /// Each with the mark that covers its records.
    flushes: VecDeque<(OperationId, u64)>,
    lookups: Vec<Lookup>,
}

struct Lookup {
    id: OperationId,
    topic: Topic,
    /// The metadata's version when it began. An error from then may be out of date.
    version: u64,
    /// `None` until a poll has looked at it.
    deadline: Option<Instant>,
}

impl Operations {
    pub(super) fn next_id(&mut self) -> OperationId {
        self.last_id.advance()
    }

    pub(super) fn flush(&mut self, mark: u64) -> OperationId {
        self.flushes.push_back((self.last_id.advance(), mark));
        self.last_id
    }

    pub(super) fn look_up(&mut self, topic: Topic, version: u64) -> OperationId {
        self.lookups.push(Lookup { id: self.last_id.advance(), topic, version, deadline: None });
        self.last_id
    }

    pub(super) fn cancel_lookup(&mut self, id: OperationId) {
        self.lookups.retain(|lookup| lookup.id != id);
    }

    pub(super) fn is_looking_up(&self, slot: usize) -> bool {
        self.lookups.iter().any(|lookup| lookup.topic.slot() == slot)
    }

    pub(super) fn fail_lookups(
        &mut self,
        cause: &FailureCause,
        accumulator: &mut RecordAccumulator,
        reports: &mut DeliveryReports,
    ) {
        for Lookup { id, topic, .. } in self.lookups.drain(..) {
            reports.announce(
                Event::Partitions { id, topic, result: Err(cause.clone()) },
                0,
                accumulator.pool(),
            );
        }
    }

    pub(super) fn advance(
        &mut self,
        accumulator: &mut RecordAccumulator,
        reports: &mut DeliveryReports,
        client: &NetworkClient,
    ) {
        self.lookups.retain_mut(|lookup| {
            let Some(result) = lookup.advance(client, accumulator) else { return true };
            let bytes = PARTITION_CHARGE * result.as_ref().map_or(0, Vec::len);
            reports.announce(
                Event::Partitions { id: lookup.id, topic: lookup.topic.clone(), result },
                bytes,
                accumulator.pool(),
            );
            false
        });
        while let Some(&(id, mark)) = self.flushes.front()
            && accumulator.has_finished_through(mark)
        {
            self.flushes.pop_front();
            reports.announce(Event::Flushed { id }, 0, accumulator.pool());
        }
    }

    pub(super) fn deadline(&self, accumulator: &RecordAccumulator) -> Option<Instant> {
        let now = accumulator.now();
        let flush =
            self.flushes.front().filter(|&&(_, mark)| accumulator.has_finished_through(mark)).map(|_| now);
        earliest(self.lookups.iter().map(|lookup| lookup.deadline.or(Some(now))).chain([flush]))
    }
}

impl Lookup {
    fn advance(
        &mut self,
        client: &NetworkClient,
        accumulator: &mut RecordAccumulator,
    ) -> Option<Result<Vec<PartitionMetadata>, FailureCause>> {
        let known = client.metadata().cluster().topic(self.topic.name());
        let timeout = accumulator.settings().metadata_timeout;
        let refusal = known.and_then(TopicMetadata::error).filter(|code| !code.is_retriable());
        if let Some(partitions) =
            known.map(TopicMetadata::partitions).filter(|partitions| !partitions.is_empty())
        {
            Some(Ok(partitions.to_vec()))
        } else if let Some(code) = refusal.filter(|_| client.metadata().version() > self.version) {
            Some(Err(code.into()))
        } else if self.deadline.is_some_and(|deadline| deadline <= accumulator.now()) {
            let last = why_unknown(self.topic.name(), client).map(Arc::new);
            Some(Err(FailureCause::TimedOut { setting: "metadata_timeout", timeout, last }))
        } else {
            if self.deadline.is_none() {
                self.deadline = Some(after(accumulator.now(), timeout));
                accumulator.want_metadata(self.topic.slot());
            }
            None
        }
    }
}
