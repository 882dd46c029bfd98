//! The long operations: flush, `partitions_for` and close.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Instant;

use super::accumulator::{RecordAccumulator, why_unknown};
use super::transactions::TransactionManager;
use super::{Event, FailureCause, Topic};
use crate::client::{NetworkClient, PartitionMetadata, TopicMetadata};
use crate::common::{Life, OperationId, after, earliest};

/// A generous guess at what one partition's metadata holds.
const PARTITION_CHARGE: usize = 256;

#[derive(Default)]
pub(super) struct Operations {
    pub(super) last_id: OperationId,
    /// Each with the mark that covers its records.
    flushes: VecDeque<(OperationId, u64)>,
    lookups: Vec<Lookup>,
    pub(super) life: Life,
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

    pub(super) fn fail_lookups(&mut self, cause: &FailureCause, accumulator: &mut RecordAccumulator) {
        for Lookup { id, topic, .. } in self.lookups.drain(..) {
            accumulator.announce(Event::Partitions { id, topic, result: Err(cause.clone()) }, 0);
        }
    }

    pub(super) fn advance(
        &mut self,
        client: &mut NetworkClient,
        accumulator: &mut RecordAccumulator,
        transactions: Option<&mut TransactionManager>,
    ) {
        self.lookups.retain_mut(|lookup| {
            let Some(result) = lookup.advance(client, accumulator) else { return true };
            let bytes = PARTITION_CHARGE * result.as_ref().map_or(0, Vec::len);
            accumulator
                .announce(Event::Partitions { id: lookup.id, topic: lookup.topic.clone(), result }, bytes);
            false
        });
        let is_idle = is_idle(accumulator, transactions.as_deref());
        let closes =
            matches!(self.life, Life::Closing { deadline } if deadline <= accumulator.now || is_idle);
        if closes || self.life == Life::Closed {
            transactions
                .into_iter()
                .for_each(|manager| manager.fail_for_good(FailureCause::Closed, accumulator));
            accumulator.fail_all(&FailureCause::Closed);
            self.fail_lookups(&FailureCause::Closed, accumulator);
        }
        while let Some(&(id, mark)) = self.flushes.front()
            && accumulator.ledger.has_ended_through(mark)
        {
            self.flushes.pop_front();
            accumulator.announce(Event::Flushed { id }, 0);
        }
        if closes {
            client.shut_down();
            self.life = Life::Closed;
            accumulator.announce(Event::Closed, 0);
        }
    }

    pub(super) fn deadline(
        &self,
        accumulator: &RecordAccumulator,
        transactions: Option<&TransactionManager>,
    ) -> Option<Instant> {
        let (ledger, now) = (&accumulator.ledger, accumulator.now);
        let flush = self.flushes.front().filter(|&&(_, mark)| ledger.has_ended_through(mark)).map(|_| now);
        let close = match self.life {
            Life::Closing { deadline } => {
                Some(if is_idle(accumulator, transactions) { now } else { deadline })
            }
            _ => None,
        };
        earliest(self.lookups.iter().map(|lookup| lookup.deadline.or(Some(now))).chain([flush, close]))
    }
}

fn is_idle(accumulator: &RecordAccumulator, transactions: Option<&TransactionManager>) -> bool {
    accumulator.ledger.is_empty() && transactions.is_none_or(TransactionManager::is_settled)
}

impl Lookup {
    fn advance(
        &mut self,
        client: &NetworkClient,
        accumulator: &mut RecordAccumulator,
    ) -> Option<Result<Vec<PartitionMetadata>, FailureCause>> {
        let (known, timeout) =
            (client.metadata().cluster().topic(self.topic.name()), accumulator.settings.metadata_timeout);
        let refusal = known.and_then(TopicMetadata::error).filter(|code| !code.is_retriable());
        if let Some(partitions) =
            known.map(TopicMetadata::partitions).filter(|partitions| !partitions.is_empty())
        {
            Some(Ok(partitions.to_vec()))
        } else if let Some(code) = refusal.filter(|_| client.metadata().version() > self.version) {
            Some(Err(code.into()))
        } else if self.deadline.is_some_and(|deadline| deadline <= accumulator.now) {
            let last = why_unknown(self.topic.name(), client).map(Arc::new);
            Some(Err(FailureCause::TimedOut { setting: "metadata_timeout", timeout, last }))
        } else {
            if self.deadline.is_none() {
                self.deadline = Some(after(accumulator.now, timeout));
                accumulator.wanted.insert(self.topic.slot());
            }
            None
        }
    }
}
