//! [`Guarantee`]: what the `Sender` must do so that no record is written twice, or outside its transaction.

use std::time::Instant;

use super::FailureCause;
use super::accumulator::{Batch, PartitionId, RecordAccumulator};
use super::idempotence::{Identity, ProducerId};
use super::transactions::TransactionManager;
use crate::client::{ClientResponse, NetworkClient};
use crate::protocol::ErrorCode;

pub(super) enum Guarantee {
    /// Batches have no sequence numbers.
    None,
    Idempotence(ProducerId),
    Transactions(Box<TransactionManager>),
}

/// What a metadata update means for the producer id, in rising order of weight.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Finding {
    Nothing,
    /// A topic has no earlier id to compare with, so it could belong to any cluster.
    NewTopic,
    /// And no topic of before is there to show that the cluster is the same.
    OnlyNewTopics,
    /// The cluster or a topic has another id than before.
    Replaced,
}

impl Guarantee {
    #[inline(always)]
    pub(super) fn transactions(&self) -> Option<&TransactionManager> {
        if let Self::Transactions(manager) = self { Some(manager) } else { None }
    }

    pub(super) fn transactions_mut(&mut self) -> Option<&mut TransactionManager> {
        if let Self::Transactions(manager) = self { Some(manager) } else { None }
    }

    pub(super) fn producer_id_mut(&mut self) -> Option<&mut ProducerId> {
        if let Self::Idempotence(id) = self { Some(id) } else { None }
    }

    /// The producer id and epoch that new batches are numbered under, unless they must wait for one.
    pub(super) fn identity(&self) -> Option<Identity> {
        match self {
            Self::None => None,
            Self::Idempotence(id) => id.current(),
            Self::Transactions(manager) => manager.identity(),
        }
    }

    /// Why a producer without transactions has no id.
    pub(super) fn id_error(&self) -> Option<&FailureCause> {
        if let Self::Idempotence(id) = self { id.last_error() } else { None }
    }

    /// The place of the partition's next batch and when it is due, if it may go then.
    pub(super) fn sendable(
        &self,
        id: PartitionId,
        accumulator: &RecordAccumulator,
    ) -> Option<(usize, Instant)> {
        let is_held_back = self.transactions().is_some_and(|manager| manager.enlistment().holds_back(id));
        if is_held_back { None } else { accumulator.sendable(id, self.identity()) }
    }

    /// Whether the batch at `place` may be numbered and sent now. After a gap in its sequence that takes a new epoch.
    pub(super) fn admit(
        &mut self,
        id: PartitionId,
        place: usize,
        accumulator: &mut RecordAccumulator,
    ) -> bool {
        let partition = accumulator.topics().partition(id);
        let has_gap =
            self.identity().zip(partition).is_some_and(|(identity, it)| it.needs_new_epoch(place, identity));
        match self {
            Self::None => true,
            // After the last epoch this waits for a new id.
            Self::Idempotence(producer_id) => !has_gap || producer_id.bump_epoch().is_some(),
            // Only the coordinator can give it a new epoch, and only between transactions.
            Self::Transactions(manager) if has_gap => {
                let message = "an earlier batch is not in the log";
                let cause = FailureCause::broker(ErrorCode::OUT_OF_ORDER_SEQUENCE_NUMBER, Some(message));
                accumulator.update(id, |partition| partition.fail_at(place, cause));
                manager.on_sequence_gap();
                false
            }
            Self::Transactions(manager) => {
                manager.on_batch_sent();
                true
            }
        }
    }

    /// Sends the request for a producer id, or the transaction's next, if one is due.
    pub(super) fn advance(
        &mut self,
        is_closing: bool,
        accumulator: &mut RecordAccumulator,
        client: &mut NetworkClient,
    ) {
        match self {
            Self::None => {}
            Self::Idempotence(id) => id.ask_if_needed(client, !accumulator.is_empty(), accumulator.now()),
            Self::Transactions(manager) => manager.advance(is_closing, client, accumulator),
        }
    }

    /// For any response that is not to a Produce request.
    pub(super) fn on_response(
        &mut self,
        response: ClientResponse,
        accumulator: &mut RecordAccumulator,
        client: &NetworkClient,
    ) {
        match self {
            Self::Idempotence(id) if id.awaits(response.id()) => {
                if let Err(cause) = id.on_response(response, accumulator.now()) {
                    accumulator.fail_all(&cause);
                }
            }
            Self::Transactions(manager) if manager.awaits(response.id()) => {
                manager.on_response(response, client, accumulator)
            }
            _ => {}
        }
    }

    pub(super) fn on_finished(&mut self, batch: &Batch) {
        if let (Self::Transactions(manager), Some(cause)) = (self, batch.failure()) {
            manager.on_failed_batch(cause, batch.stamp.is_some());
        }
    }

    /// Gives up a producer id that may have come from another cluster than the topics in use.
    pub(super) fn on_finding(
        &mut self,
        finding: Finding,
        accumulator: &mut RecordAccumulator,
        client: &NetworkClient,
    ) {
        match (self, finding) {
            (Self::Idempotence(id), Finding::Replaced) => id.renew(),
            (Self::Idempotence(id), Finding::NewTopic | Finding::OnlyNewTopics)
                if id.predates_a_session(client) =>
            {
                id.renew()
            }
            (Self::Transactions(manager), Finding::Replaced) => manager.on_replaced(accumulator),
            (Self::Transactions(manager), Finding::OnlyNewTopics) if client.may_have_lost_cluster() => {
                manager.on_doubt(accumulator)
            }
            _ => {}
        }
    }

    pub(super) fn deadline(&self, accumulator: &RecordAccumulator) -> Option<Instant> {
        match self {
            Self::None => None,
            Self::Idempotence(id) => id.deadline(!accumulator.is_empty()),
            Self::Transactions(manager) => manager.deadline(accumulator.now()),
        }
    }
}
