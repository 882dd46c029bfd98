//! Brokers that answer what a test tells them to.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::net::SocketAddr;

use bytes::Bytes;

use super::*;
use crate::common::Uuid;
use crate::network::*;
use crate::protocol::{Message, RequestHeader, ResponseHeader, Writer};

/// These addresses exist only inside the simulator.
pub(super) fn address(broker: u8) -> SocketAddr {
    SocketAddr::from(([127, 0, 1, broker], 9092))
}

pub(super) fn partition(index: i32, leader: i32, epoch: i32) -> MetadataResponsePartition {
    MetadataResponsePartition::default().partition_index(index).leader_id(NodeId(leader)).leader_epoch(epoch)
}

pub(super) fn topic(name: &str, id: u8, partitions: Vec<MetadataResponsePartition>) -> MetadataResponseTopic {
    MetadataResponseTopic::default().name(name).topic_id(Uuid([id; 16])).partitions(partitions)
}

pub(super) fn cluster() -> MetadataResponse {
    let broker = |id| {
        MetadataResponseBroker::default()
            .node_id(node(id).id())
            .host(node(id).host())
            .port(i32::from(node(id).port()))
    };
    MetadataResponse::default().cluster_id("first").brokers(vec![broker(0), broker(1), broker(2)])
}

#[derive(Clone)]
pub(super) struct Seen {
    pub(super) at: Instant,
    pub(super) broker: u8,
    pub(super) connection: ConnectionId,
    pub(super) header: RequestHeader,
    pub(super) body: Bytes,
}

impl Seen {
    pub(super) fn decode<M: Message>(&self) -> M {
        M::decode(&self.body, self.header.api_version).unwrap()
    }
}

pub(super) struct Brokers {
    sim: Sim,
    pub(super) selector: KSelector,
    connections: BTreeMap<ConnectionId, (u8, VecDeque<Bytes>)>,
    seen: Vec<Seen>,
    pub(super) metadata: MetadataResponse,
    pub(super) versions: BTreeMap<ApiKey, (i16, i16)>,
    /// APIs whose requests are left for the test to answer.
    pub(super) held: BTreeSet<ApiKey>,
}

impl Brokers {
    pub(super) fn spawn(sim: &Sim) -> Arc<Mutex<Self>> {
        (0..3).for_each(|broker| sim.listen(address(broker)));
        let versions = [(0, (0, 13)), (1, (4, 18)), (3, (0, 13)), (10, (0, 6)), (18, (0, 5))];
        let brokers = Arc::new(Mutex::new(Self {
            sim: sim.clone(),
            selector: sim.selector(SelectorConfig::new().max_idle(None)),
            connections: BTreeMap::new(),
            seen: Vec::new(),
            metadata: cluster(),
            versions: versions.into_iter().map(|(key, range)| (ApiKey(key), range)).collect(),
            held: BTreeSet::new(),
        }));
        let actor = Arc::clone(&brokers);
        sim.spawn(move || lock(&actor).step());
        brokers
    }

    pub(super) fn seen(&self, api: ApiKey) -> Vec<Seen> {
        self.seen.iter().filter(|seen| seen.header.api_key == api).cloned().collect()
    }

    pub(super) fn last(&self, api: ApiKey) -> Seen {
        self.seen(api).pop().unwrap()
    }

    pub(super) fn apis_seen(&self) -> Vec<ApiKey> {
        self.seen.iter().map(|seen| seen.header.api_key).collect()
    }

    pub(super) fn connections_to(&self, broker: u8) -> Vec<ConnectionId> {
        self.connections.iter().filter(|(_, (other, _))| *other == broker).map(|(&id, _)| id).collect()
    }

    pub(super) fn drop_connections(&mut self, broker: u8) {
        for id in self.connections_to(broker) {
            self.selector.close(id);
            self.connections.remove(&id);
        }
    }

    pub(super) fn kill(&mut self, broker: u8) {
        self.sim.stop_listening(address(broker));
        self.drop_connections(broker);
    }

    pub(super) fn answer(&mut self, request: &Seen, response: &impl Message) {
        self.answer_in(request, response, request.header.api_version);
    }

    pub(super) fn answer_in(&mut self, request: &Seen, response: &impl Message, version: i16) {
        let mut out = Writer::new();
        ResponseHeader::new(request.header.correlation_id)
            .encode(request.header.api_key, version, &mut out)
            .unwrap();
        response.encode(version, &mut out).unwrap();
        self.write_frame(request.connection, out.into_bytes());
    }

    pub(super) fn write_frame(&mut self, connection: ConnectionId, frame: Bytes) {
        if let Some((_, outbox)) = self.connections.get_mut(&connection) {
            outbox.push_back(frame);
        }
    }

    /// Answers as if the API were not held.
    pub(super) fn answer_as_usual(&mut self, request: &Seen) {
        match request.header.api_key {
            ApiKey::API_VERSIONS => {
                let listed = self.versions.iter().map(|(&key, &(min, max))| {
                    ApiVersion::default().api_key(key).min_version(min).max_version(max)
                });
                let response = ApiVersionsResponse::default().api_keys(Vec::from_iter(listed));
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
            if !self.held.contains(&seen.header.api_key) {
                self.answer_as_usual(&seen);
            }
            self.seen.push(seen);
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
pub(super) struct WrongPassword;

impl ChannelBuilder for WrongPassword {
    fn transport(&self, _: &Peer<'_>) -> std::io::Result<Box<dyn TransportLayer>> {
        Ok(Box::new(Plaintext))
    }

    fn authenticator(&self, _: &Peer<'_>) -> std::io::Result<Option<Box<dyn Authenticator>>> {
        Ok(Some(Box::new(Self)))
    }
}

impl Authenticator for WrongPassword {
    fn step(&mut self, _: Option<Bytes>) -> Result<AuthenticationStep, AuthenticationError> {
        Err(AuthenticationError::new("wrong password"))
    }
}
