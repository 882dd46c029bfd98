//! [`Sender`]: moves batches from the accumulator to the network, and answers back.

use std::collections::{BTreeMap, BTreeSet};

use bytes::Bytes;

use super::accumulator::{Finding, PACKED_PER_POLL, RecordAccumulator};
use super::answer::{self, Setback};
use super::event::Position;
use super::operations::Operations;
use super::partition::PartitionId;
use super::transactions::TransactionManager;
use super::{Acks, Event, FailureCause};
use crate::client::{
    ClientRequest, ClientResponse, Destination, Key, MetadataError, NetworkClient, RequestId, Ticket,
};
use crate::common::{NodeId, Uuid};
use crate::protocol::ErrorCode;
use crate::protocol::messages::{ProducePartition, ProduceRequest, ProduceResponse, ProduceTopic};

#[derive(Default)]
pub(super) struct Sender {
    in_flight: BTreeMap<RequestId, InFlight>,
    /// Batches know their request by this count, which they need before it has an id.
    requests: u64,
    metadata_version: u64,
    /// Brokers whose refusal of a login has been reported.
    refusing: BTreeSet<NodeId>,
    drained: Vec<(PartitionId, Bytes)>,
    /// The connection that used up the last poll's allowance for compression. Those after it go first in the next.
    last_packed: Option<Key>,
}

struct InFlight {
    ticket: Ticket<ProduceResponse>,
    number: u64,
    partitions: Vec<PartitionId>,
    /// The slot for each id that the request named, in order of id.
    topic_ids: Vec<(Uuid, usize)>,
}

impl Sender {
    /// What comes before a poll's I/O.
    pub(super) fn send(&mut self, client: &mut NetworkClient, accumulator: &mut RecordAccumulator) {
        while let Some(slot) = accumulator.wanted.pop_first() {
            let (name, metadata) = (accumulator.topics[slot].handle.name(), client.metadata_mut());
            metadata.add_topic(name);
            if metadata.cluster().topic(name).is_some() || !metadata.is_update_pending() {
                metadata.request_update();
            }
        }
        let mut allowance = PACKED_PER_POLL;
        if let Some(key) = self.last_packed.take() {
            self.serve_after(Some(key), &mut allowance, client, accumulator);
        }
        self.serve_after(None, &mut allowance, client, accumulator);
        ask_for_id(client, accumulator);
    }

    /// Sends a request on each connection after `previous` that can take one and has one ready.
    fn serve_after(
        &mut self,
        mut previous: Option<Key>,
        allowance: &mut usize,
        client: &mut NetworkClient,
        accumulator: &mut RecordAccumulator,
    ) {
        while let Some(to) = accumulator.next_due(previous) {
            previous = Some(to.key());
            if client.ready(&to)
                && is_confirmed(&to, client, accumulator)
                && accumulator.pack(to.key(), allowance)
            {
                self.produce(&to, client, accumulator);
            }
            if *allowance == 0 {
                self.last_packed.get_or_insert(to.key());
            }
        }
    }

    fn produce(&mut self, to: &Destination, client: &mut NetworkClient, accumulator: &mut RecordAccumulator) {
        self.requests += 1;
        accumulator.drain(to.key(), self.requests, &mut self.drained);
        if self.drained.is_empty() {
            return;
        }
        self.drained.sort_by_key(|(id, _)| id.topic);
        let partitions = Vec::from_iter(self.drained.iter().map(|&(id, _)| id));
        let (mut topics, mut topic_ids) = (Vec::new(), Vec::new());
        for batches in self.drained.chunk_by_mut(|(one, _), (other, _)| one.topic == other.topic) {
            let (slot, topic) = (batches[0].0.topic, &accumulator.topics[batches[0].0.topic]);
            let data = batches.iter_mut().map(|(id, bytes)| {
                ProducePartition::default().index(id.index as i32).records(std::mem::take(bytes))
            });
            topics.push(
                ProduceTopic::default()
                    .name(topic.handle.name())
                    .topic_id(topic.id)
                    .partition_data(Vec::from_iter(data)),
            );
            topic_ids.push((topic.id, slot));
            // It is in use, so it must not be forgotten.
            client.metadata_mut().add_topic(topic.handle.name());
        }
        self.drained.clear();
        topic_ids.sort_unstable();

        let (settings, enlistment) = (&accumulator.settings, &accumulator.enlistment);
        let timeout_ms = i32::try_from(settings.request_timeout.as_millis()).unwrap_or(i32::MAX);
        let request =
            ProduceRequest::default().acks(settings.acks as i16).timeout_ms(timeout_ms).topic_data(topics);
        let request = ClientRequest::new(request.transactional_id(enlistment.transactional_id.clone()))
            .versions(enlistment.produce_versions());
        let ticket = client.send(to, request).expect("the connection was ready");
        self.in_flight.insert(ticket.id(), InFlight { ticket, number: self.requests, partitions, topic_ids });
    }

    /// What comes after a poll's I/O.
    pub(super) fn collect(
        &mut self,
        client: &mut NetworkClient,
        accumulator: &mut RecordAccumulator,
        operations: &mut Operations,
        mut transactions: Option<&mut TransactionManager>,
    ) {
        if std::mem::replace(&mut self.metadata_version, client.metadata().version()) != self.metadata_version
        {
            let finding = accumulator.on_metadata(client, |slot| operations.is_looking_up(slot));
            review_identity(finding, client, accumulator, transactions.as_deref_mut());
        }
        while let Some((_, error)) = client.take_failure() {
            if error.is_authentication() && self.refusing.insert(error.node().id()) {
                accumulator.announce(Event::AuthenticationFailed(error), 0);
            }
        }
        while client.metadata().has_error()
            && let Some(error) = client.metadata_mut().take_error()
        {
            // The errors of single topics are in the cluster's picture too, and are dealt with there.
            if let MetadataError::Authentication(_) | MetadataError::Request(_) = error {
                let cause = FailureCause::Metadata(error);
                accumulator.fail_all_waiting(&cause);
                operations.fail_lookups(&cause, accumulator);
                transactions.iter_mut().for_each(|manager| manager.fail_init(cause.clone(), accumulator));
            }
        }
        while let Some(response) = client.next_response() {
            if let Some(request) = self.in_flight.remove(&response.id()) {
                if response.error().is_none() {
                    self.refusing.remove(&response.destination().node.id());
                }
                request.end(response, client, accumulator);
            } else if let Some(manager) =
                transactions.as_mut().filter(|manager| manager.awaits(response.id()))
            {
                manager.on_response(response, client, accumulator);
            } else if accumulator.ids.awaits(response.id()) {
                let (backoff, now) = (accumulator.settings.retry_backoff, accumulator.now);
                match accumulator.ids.on_response(response, backoff, &mut accumulator.rng, now) {
                    Ok(()) => accumulator.schedule_all(),
                    Err(cause) => accumulator.fail_all(&cause),
                }
            }
        }
        ask_for_id(client, accumulator);
    }
}

fn is_confirmed(to: &Destination, client: &mut NetworkClient, accumulator: &mut RecordAccumulator) -> bool {
    let route = accumulator.routes.by_key.get_mut(&to.key());
    !accumulator.settings.is_idempotent || route.is_some_and(|route| route.confirmation.advance(to, client))
}

/// Gives up a producer id that may have come from another cluster than the topics in use.
fn review_identity(
    finding: Finding,
    client: &NetworkClient,
    accumulator: &mut RecordAccumulator,
    transactions: Option<&mut TransactionManager>,
) {
    match (finding, transactions) {
        (Finding::Replaced, Some(manager)) => manager.on_replaced(accumulator),
        (Finding::Replaced, None) => accumulator.ids.renew(),
        (Finding::OnlyNewTopics, Some(manager)) if client.may_have_lost_cluster() => {
            manager.on_doubt(accumulator)
        }
        (Finding::NewTopic | Finding::OnlyNewTopics, None) if accumulator.ids.predates_a_session(client) => {
            accumulator.ids.renew();
        }
        _ => {}
    }
}

fn ask_for_id(client: &mut NetworkClient, accumulator: &mut RecordAccumulator) {
    if accumulator.settings.is_idempotent && !accumulator.settings.is_transactional {
        accumulator.ids.ask_if_needed(client, !accumulator.ledger.is_empty(), accumulator.now);
    }
}

impl InFlight {
    fn end(self, response: ClientResponse, client: &mut NetworkClient, accumulator: &mut RecordAccumulator) {
        let for_the_rest = match self.ticket.redeem(response) {
            Err(error) => Err(Setback::from(error)),
            Ok(_) if accumulator.settings.acks == Acks::None => Ok(Position::default()),
            Ok(response) => {
                self.read(&response, client, accumulator);
                return self
                    .partitions
                    .iter()
                    .for_each(|&id| accumulator.on_answer(id, self.number, |_| Err(Setback::omitted())));
            }
        };
        self.partitions
            .iter()
            .for_each(|&id| accumulator.on_answer(id, self.number, |_| for_the_rest.clone()));
    }

    fn read(
        &self,
        response: &ProduceResponse,
        client: &mut NetworkClient,
        accumulator: &mut RecordAccumulator,
    ) {
        for topic in &response.responses {
            let by_id = || {
                Some(
                    self.topic_ids
                        [self.topic_ids.binary_search_by_key(&topic.topic_id, |&(id, _)| id).ok()?]
                    .1,
                )
            };
            let Some(slot) = (if topic.name.is_empty() { by_id() } else { accumulator.find(&topic.name) })
            else {
                continue;
            };
            for result in &topic.partition_responses {
                let Ok(index) = usize::try_from(result.index) else { continue };
                let id = PartitionId { topic: slot, index };
                if result.error_code.needs_metadata_refresh() {
                    client.metadata_mut().request_update();
                }
                // The hint goes first, so that a retry to a new leader need not back off.
                if matches!(
                    result.error_code,
                    ErrorCode::NOT_LEADER_OR_FOLLOWER | ErrorCode::FENCED_LEADER_EPOCH
                ) && let Some(state) =
                    accumulator.topics.get(slot).filter(|state| state.lists(result.index))
                    && let (name, metadata) = (state.handle.name(), client.metadata_mut())
                    && metadata.apply_leader_hint(
                        name,
                        result.index,
                        &result.current_leader,
                        &response.node_endpoints,
                    )
                {
                    let known =
                        metadata.cluster().topic(name).and_then(|known| known.partition(result.index));
                    accumulator.update_leader(id, known, metadata.cluster());
                }
                accumulator.on_answer(id, self.number, |count| answer::read(result, count));
            }
        }
    }
}
