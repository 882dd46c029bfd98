//! Brokers that answer what a test tells them to.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::net::SocketAddr;

use bytes::Bytes;

use super::*;
use crate::common::Uuid;
use crate::network::*;
use crate::protocol::{Message, RequestHeader, ResponseHeader, Writer};

/// These addresses exist only inside the simulator.
pub(crate) fn address(broker: u8) -> SocketAddr {
    SocketAddr::from(([127, 0, 1, broker], 9092))
}

pub(crate) fn partition(index: i32, leader: i32, epoch: i32) -> MetadataResponsePartition {
    MetadataResponsePartition::default().partition_index(index).leader_id(NodeId(leader)).leader_epoch(epoch)
}

pub(crate) fn topic(name: &str, id: u8, partitions: Vec<MetadataResponsePartition>) -> MetadataResponseTopic {
    MetadataResponseTopic::default().name(name).topic_id(Uuid([id; 16])).partitions(partitions)
}

pub(crate) fn cluster() -> MetadataResponse {
    let broker = |id| {
        MetadataResponseBroker::default()
            .node_id(node(id).id())
            .host(node(id).host())
            .port(i32::from(node(id).port()))
    };
    MetadataResponse::default().cluster_id("first").brokers(vec![broker(0), broker(1), broker(2)])
}

#[derive(Clone)]
pub(crate) struct Seen {
    pub(crate) at: Instant,
    pub(crate) broker: u8,
    pub(crate) connection: ConnectionId,
    pub(crate) header: RequestHeader,
    pub(crate) body: Bytes,
}

impl Seen {
    pub(crate) fn decode<M: Message>(&self) -> M {
        M::decode(&self.body, self.header.api_version).unwrap()
    }
}

pub(crate) struct Brokers {
    sim: Sim,
    pub(crate) selector: KSelector,
    connections: BTreeMap<ConnectionId, (u8, VecDeque<Bytes>)>,
    seen: Vec<Seen>,
    pub(crate) metadata: MetadataResponse,
    pub(crate) versions: BTreeMap<ApiKey, (i16, i16)>,
    /// APIs whose requests are left for the test to answer.
    pub(crate) held: BTreeSet<ApiKey>,
    /// Whether a request waits for the held ones before it on its connection, as on a real broker.
    pub(crate) keeps_order: bool,
    /// The level of that feature, which is also the features' epoch.
    pub(crate) transaction_version: i16,
    unanswered: Vec<Seen>,
}

impl Brokers {
    pub(crate) fn spawn(sim: &Sim) -> Arc<Mutex<Self>> {
        (0..3).for_each(|broker| sim.listen(address(broker)));
        let versions = [(0, (0, 13)), (1, (4, 18)), (3, (0, 13)), (10, (0, 6)), (18, (0, 5)), (22, (0, 5))];
        let brokers = Arc::new(Mutex::new(Self {
            sim: sim.clone(),
            selector: sim.selector(SelectorConfig::new().connections_max_idle(None)),
            connections: BTreeMap::new(),
            seen: Vec::new(),
            metadata: cluster(),
            versions: versions.into_iter().map(|(key, range)| (ApiKey(key), range)).collect(),
            held: BTreeSet::new(),
            keeps_order: false,
            transaction_version: 0,
            unanswered: Vec::new(),
        }));
        let actor = Arc::clone(&brokers);
        sim.spawn(move || lock(&actor).step());
        brokers
    }

    pub(crate) fn seen(&self, api: ApiKey) -> Vec<Seen> {
        self.seen.iter().filter(|seen| seen.header.api_key == api).cloned().collect()
    }

    pub(crate) fn last(&self, api: ApiKey) -> Seen {
        self.seen(api).pop().unwrap()
    }

    /// The oldest that is held, on a connection that is still open.
    pub(crate) fn unanswered(&self, api: ApiKey) -> Option<Seen> {
        let is_open = |seen: &&Seen| self.connections.contains_key(&seen.connection);
        self.unanswered.iter().filter(is_open).find(|seen| seen.header.api_key == api).cloned()
    }

    pub(crate) fn apis_seen(&self) -> Vec<ApiKey> {
        self.seen.iter().map(|seen| seen.header.api_key).collect()
    }

    pub(crate) fn connections_to(&self, broker: u8) -> Vec<ConnectionId> {
        self.connections.iter().filter(|(_, (other, _))| *other == broker).map(|(&id, _)| id).collect()
    }

    pub(crate) fn drop_connections(&mut self, broker: u8) {
        for id in self.connections_to(broker) {
            self.selector.close(id);
            self.connections.remove(&id);
        }
    }

    pub(crate) fn kill(&mut self, broker: u8) {
        self.sim.stop_listening(address(broker));
        self.drop_connections(broker);
    }

    pub(crate) fn answer(&mut self, request: &Seen, response: &impl Message) {
        self.answer_in(request, response, request.header.api_version);
    }

    pub(crate) fn answer_in(&mut self, request: &Seen, response: &impl Message, version: i16) {
        let mut out = Writer::new();
        ResponseHeader::new(request.header.correlation_id)
            .encode(request.header.api_key, version, &mut out)
            .unwrap();
        response.encode(version, &mut out).unwrap();
        self.write_frame(request.connection, out.into_bytes());
        let id = |seen: &Seen| (seen.connection, seen.header.correlation_id);
        self.unanswered.retain(|other| id(other) != id(request));
    }

    pub(crate) fn write_frame(&mut self, connection: ConnectionId, frame: Bytes) {
        if let Some((_, outbox)) = self.connections.get_mut(&connection) {
            outbox.push_back(frame);
        }
    }

    /// Answers as if the API were not held.
    pub(crate) fn answer_as_usual(&mut self, request: &Seen) {
        match request.header.api_key {
            ApiKey::API_VERSIONS => {
                let listed = self.versions.iter().map(|(&key, &(min, max))| {
                    ApiVersion::default().api_key(key).min_version(min).max_version(max)
                });
                let mut response = ApiVersionsResponse::default().api_keys(Vec::from_iter(listed));
                if self.transaction_version > 0 {
                    let feature = FinalizedFeature::default()
                        .name("transaction.version")
                        .max_version_level(self.transaction_version);
                    response = response
                        .finalized_features(vec![feature])
                        .finalized_features_epoch(i64::from(self.transaction_version));
                }
                if request.header.api_version <= self.versions[&ApiKey::API_VERSIONS].1 {
                    self.answer(request, &response);
                } else {
                    self.answer_in(request, &response.error_code(ErrorCode::UNSUPPORTED_VERSION), 0);
                }
            }
            ApiKey::METADATA => {
                let mut response = self.metadata.clone();
                if let Some(asked) = request.decode::<MetadataRequest>().topics {
                    let find = |name: Option<String>| {
                        let known = response.topics.iter().find(|topic| topic.name == name).cloned();
                        let unknown = MetadataResponseTopic::default()
                            .error_code(ErrorCode::UNKNOWN_TOPIC_OR_PARTITION);
                        known.unwrap_or(unknown.name(name))
                    };
                    response.topics = asked.into_iter().map(|topic| find(topic.name)).collect();
                }
                self.answer(request, &response);
            }
            ApiKey::FIND_COORDINATOR => {
                self.answer(
                    request,
                    &FindCoordinatorResponse::default().host(request.decode::<FindCoordinatorRequest>().key),
                );
            }
            ApiKey::INIT_PRODUCER_ID => {
                let id = 100 + self.seen(ApiKey::INIT_PRODUCER_ID).len() as i64;
                self.answer(request, &InitProducerIdResponse::default().producer_id(id));
            }
            ApiKey::PRODUCE if request.decode::<ProduceRequest>().acks == 0 => {}
            ApiKey::PRODUCE => self.answer(request, &ProduceResponse::default()),
            other => panic!("no usual answer to {other}"),
        }
    }

    fn step(&mut self) -> Option<Instant> {
        for broker in 0..3 {
            while let Some(stream) = self.sim.accept(address(broker)) {
                let id = self.selector.adopt_stream(stream, &Plaintext).unwrap();
                self.connections.insert(id, (broker, VecDeque::new()));
            }
        }
        self.selector.poll(Some(Duration::ZERO)).unwrap();
        for receive in Vec::from_iter(self.selector.drain_receives()) {
            let (header, body) = RequestHeader::decode(&receive.payload).unwrap();
            let (at, broker) = (self.sim.now(), self.connections[&receive.source].0);
            let seen = Seen { at, broker, connection: receive.source, header, body };
            let is_held = self.held.contains(&seen.header.api_key);
            if self.keeps_order
                && !(seen.header.api_key == ApiKey::PRODUCE && seen.decode::<ProduceRequest>().acks == 0)
            {
                self.unanswered.push(seen.clone());
            } else if !is_held {
                self.answer_as_usual(&seen);
            }
            self.seen.push(seen);
        }
        let mut blocked = BTreeSet::new();
        for seen in self.unanswered.clone() {
            if self.held.contains(&seen.header.api_key) {
                blocked.insert(seen.connection);
            } else if !blocked.contains(&seen.connection) {
                self.answer_as_usual(&seen);
            }
        }
        self.connections.retain(|&id, _| self.selector.is_open(id));
        for (&id, (_, outbox)) in &mut self.connections {
            if !self.selector.is_sending(id)
                && let Some(frame) = outbox.pop_front()
            {
                self.selector.send(id, frame).unwrap();
            }
        }
        self.selector.next_deadline()
    }
}

/// Channels whose authentication always fails.
pub(crate) struct WrongPassword;

impl ChannelBuilder for WrongPassword {
    fn transport(&self, _: &Peer<'_>) -> std::io::Result<Box<dyn TransportLayer>> {
        Ok(Box::new(Plaintext))
    }

    fn authenticator(&self, _: &Peer<'_>) -> std::io::Result<Option<Box<dyn Authenticator>>> {
        Ok(Some(Box::new(Self)))
    }
}

impl Authenticator for WrongPassword {
    fn step(
        &mut self,
        _: Option<Bytes>,
        _: &AuthenticationContext<'_>,
    ) -> std::io::Result<AuthenticationStep> {
        Err(AuthenticationError::new("wrong password").into())
    }
}
