//! [`Sender`]: makes Produce requests of what is due, and applies their responses to the batches.

use std::collections::BTreeMap;
use std::time::Instant;

use bytes::Bytes;
use fastrand::Rng;

use super::drain::Drain;
use super::routes::Routes;
use crate::client::{ClientRequest, ClientResponse, Destination, Key, NetworkClient, RequestId, Ticket};
use crate::common::{Uuid, millis};
use crate::producer::accumulator::{Answer, PartitionId, RecordAccumulator, Setback};
use crate::producer::event::Position;
use crate::producer::guarantee::Guarantee;
use crate::producer::metrics::BatchCounters;
use crate::producer::settings::Settings;
use crate::producer::{Acks, Event};
use crate::protocol::messages::{
    ProducePartition, ProducePartitionResponse, ProduceRequest, ProduceResponse, ProduceTopic,
};
use crate::protocol::{ErrorCode, VersionRange};
use crate::record::Compressor;

pub(crate) struct Sender {
    pub(crate) routes: Routes,
    drain: Drain,
    in_flight: BTreeMap<RequestId, InFlight>,
    /// Batches know their request by this count, which they need before it has an id.
    requests: u64,
    /// The connection that a batch was last compressed for. Those after it go first in the next poll.
    last_compressed: Option<Key>,
    rng: Rng,
    warnings: Vec<Event>,
}

struct InFlight {
    ticket: Ticket<ProduceResponse>,
    number: u64,
    partitions: Vec<PartitionId>,
    /// The slot for each topic id that the request named.
    slots: BTreeMap<Uuid, usize>,
}

impl InFlight {
    /// The record count of the partition's batch, unless that has been answered for or has timed out.
    fn records_of(&self, id: PartitionId, accumulator: &RecordAccumulator) -> Option<u32> {
        accumulator.topics().partition(id)?.records_in(self.number)
    }
}

impl Sender {
    pub(crate) fn new(settings: Settings, compressor: Compressor, rng: Rng) -> Self {
        Self {
            routes: Routes::new(settings),
            drain: Drain::new(compressor),
            in_flight: BTreeMap::new(),
            requests: 0,
            last_compressed: None,
            rng,
            warnings: Vec::new(),
        }
    }

    pub(crate) fn counters(&self) -> &BatchCounters {
        &self.drain.counters
    }

    /// The `PossibleLoss` events that responses have given cause for.
    pub(crate) fn take_warnings(&mut self) -> Vec<Event> {
        std::mem::take(&mut self.warnings)
    }

    /// Sends a request on each connection that can take one and has one due.
    pub(crate) fn send(
        &mut self,
        accumulator: &mut RecordAccumulator,
        guarantee: &mut Guarantee,
        client: &mut NetworkClient,
    ) {
        self.drain.begin_poll(accumulator, client);
        let resumed = self.last_compressed.map(Some);
        for mut previous in resumed.into_iter().chain([None]) {
            while let Some(route) = self.routes.next_due(previous, accumulator.now()) {
                let to = route.to.clone();
                previous = Some(to.key());
                if route.front(accumulator, guarantee).is_none()
                    || !route.prepare(accumulator.settings(), client)
                {
                    continue;
                }
                let slices = self.drain.slices();
                let is_compressed = self.drain.compress(route, accumulator, guarantee, client);
                if self.drain.slices() != slices {
                    self.last_compressed = Some(to.key());
                }
                if is_compressed {
                    self.requests += 1;
                    let batches = self.drain.take(route, self.requests, accumulator, guarantee);
                    self.produce(&to, batches, accumulator, guarantee, client);
                }
            }
            self.routes.schedule(accumulator, guarantee);
        }
    }

    fn produce(
        &mut self,
        to: &Destination,
        mut batches: Vec<(PartitionId, Bytes)>,
        accumulator: &RecordAccumulator,
        guarantee: &Guarantee,
        client: &mut NetworkClient,
    ) {
        if batches.is_empty() {
            return;
        }
        batches.sort_by_key(|(id, _)| id.topic);
        let partitions = Vec::from_iter(batches.iter().map(|&(id, _)| id));
        let mut topics = Vec::new();
        let mut slots = BTreeMap::new();
        for of_topic in batches.chunk_by_mut(|(one, _), (other, _)| one.topic == other.topic) {
            let slot = of_topic[0].0.topic;
            let topic = &accumulator.topics()[slot];
            let data = of_topic.iter_mut().map(|(id, bytes)| {
                ProducePartition::default().index(id.index as i32).records(std::mem::take(bytes))
            });
            let entry = ProduceTopic::default().name(topic.handle().name()).topic_id(topic.id());
            topics.push(entry.partition_data(Vec::from_iter(data)));
            slots.insert(topic.id(), slot);
            // It is in use, so it must not be forgotten.
            client.metadata_mut().add_topic(topic.handle().name());
        }

        let settings = accumulator.settings();
        let transactions = guarantee.transactions();
        let request = ProduceRequest::default()
            .transactional_id(transactions.map(|manager| manager.transactional_id().to_owned()))
            .acks(settings.acks as i16)
            .timeout_ms(millis(settings.request_timeout))
            .topic_data(topics);
        let versions =
            transactions.map_or(VersionRange::ALL, |manager| manager.enlistment().produce_versions());
        let ticket = client
            .send(to, ClientRequest::new(request).versions(versions))
            .expect("the connection was ready");
        self.in_flight.insert(ticket.id(), InFlight { ticket, number: self.requests, partitions, slots });
    }

    /// Whether a request is in flight or due.
    pub(crate) fn is_busy(&self, now: Instant) -> bool {
        !self.in_flight.is_empty() || self.routes.is_any_due(now)
    }

    pub(crate) fn awaits(&self, request: RequestId) -> bool {
        self.in_flight.contains_key(&request)
    }

    pub(crate) fn on_response(
        &mut self,
        response: ClientResponse,
        accumulator: &mut RecordAccumulator,
        guarantee: &mut Guarantee,
        client: &mut NetworkClient,
    ) {
        let Some(request) = self.in_flight.remove(&response.id()) else { return };
        let for_the_rest = match request.ticket.redeem(response) {
            Err(error) => Some(Err(Setback::from(error))),
            Ok(_) if accumulator.settings().acks == Acks::None => Some(Ok(Position::default())),
            Ok(response) => {
                for topic in &response.responses {
                    let by_id = request.slots.get(&topic.topic_id).copied();
                    let slot =
                        if topic.name.is_empty() { by_id } else { accumulator.topics().find(&topic.name) };
                    for result in &topic.partition_responses {
                        let (Some(slot), Ok(index)) = (slot, usize::try_from(result.index)) else { continue };
                        let id = PartitionId { topic: slot, index };
                        // The hint goes first, so that a retry to a new leader need not back off.
                        self.follow_leader_hint(id, result, &response, accumulator, client);
                        if let Some(count) = request.records_of(id, accumulator) {
                            let answer = Setback::check(result, count);
                            self.on_answer(id, request.number, answer, accumulator, guarantee);
                        }
                    }
                }
                None
            }
        };
        for &id in &request.partitions {
            if request.records_of(id, accumulator).is_some() {
                let answer = for_the_rest.clone().unwrap_or_else(|| Err(Setback::omitted()));
                self.on_answer(id, request.number, answer, accumulator, guarantee);
            }
        }
    }

    /// Takes up the new leader that a refusal names (KIP-951), or else asks for it.
    fn follow_leader_hint(
        &mut self,
        id: PartitionId,
        result: &ProducePartitionResponse,
        response: &ProduceResponse,
        accumulator: &mut RecordAccumulator,
        client: &mut NetworkClient,
    ) {
        if !result.error_code.needs_metadata_refresh() {
            return;
        }
        let metadata = client.metadata_mut();
        metadata.request_update();
        let has_hint =
            matches!(result.error_code, ErrorCode::NOT_LEADER_OR_FOLLOWER | ErrorCode::FENCED_LEADER_EPOCH);
        if let Some(topic) =
            accumulator.topics().get(id.topic).filter(|topic| has_hint && topic.lists(result.index))
            && metadata.apply_leader_hint(
                topic.handle().name(),
                result.index,
                &result.current_leader,
                &response.node_endpoints,
            )
        {
            self.routes.follow_leader(id, accumulator, metadata.cluster());
        }
    }

    fn on_answer(
        &mut self,
        id: PartitionId,
        request: u64,
        answer: Answer,
        accumulator: &mut RecordAccumulator,
        guarantee: &mut Guarantee,
    ) {
        if let Err(setback) = &answer {
            let topic = accumulator.topics()[id.topic].handle();
            log::debug!("a batch for topic {topic}, partition {}: {}", id.index, setback.cause);
        }
        let verdict = accumulator.on_answer(id, request, answer, &mut self.rng);
        if let Some(route) = verdict.stored_on {
            self.routes.on_acknowledged(route, accumulator.now());
        }
        self.drain.counters.splits += u64::from(verdict.split_at.is_some());
        if let (Some(refused), Some(producer_id)) = (verdict.refused_id, guarantee.producer_id_mut()) {
            producer_id.give_up(refused);
        }
        if let Some(last_offset) = verdict.loss_after {
            let topic = accumulator.topics()[id.topic].handle().clone();
            log::warn!(
                "the leader of topic {topic}, partition {}, lacks records that were acknowledged",
                id.index
            );
            self.warnings.push(Event::PossibleLoss { topic, partition: id.index as i32, last_offset });
        }
    }
}
