//! The cluster's brokers, topics and leaders. All replicas of a partition share one log.

use std::collections::{BTreeMap, BTreeSet};
use std::net::SocketAddr;

use fastrand::Rng;

use super::acls::Acls;
use super::partition::Partition;
use super::settings::{ClusterSettings, Settings, TopicSettings};
use crate::common::{NodeId, Uuid, is_legal_topic_name, map_of, set_of};
use crate::protocol::ErrorCode;
use crate::protocol::messages::{CreatableTopic, CreatePartitionsTopic, LeaderIdAndEpoch, NodeEndpoint};
use crate::testkit::cluster::request::require;

pub(super) const OFFSETS_TOPIC: &str = "__consumer_offsets";
/// In all topics together.
const MAX_PARTITIONS: usize = 100_000;
/// Kafka's limit for one creation.
const MAX_NEW_PARTITIONS: usize = 10_000;

pub(in crate::testkit::cluster) struct Topics {
    pub(in crate::testkit::cluster) nodes: Vec<Broker>,
    pub(in crate::testkit::cluster) by_name: BTreeMap<String, Topic>,
    /// Rises when a topic is created, grown or deleted.
    pub(in crate::testkit::cluster) version: u64,
    pub(in crate::testkit::cluster) acls: Acls,
    pub(in crate::testkit::cluster) settings: ClusterSettings,
    names: BTreeMap<Uuid, String>,
    /// Names with dots as underscores. Two topics may not differ in only that.
    plain_names: BTreeSet<String>,
    partition_count: usize,
    rng: Rng,
}

pub(in crate::testkit::cluster) struct Broker {
    pub(in crate::testkit::cluster) address: SocketAddr,
    /// What clients are told.
    pub(in crate::testkit::cluster) host: String,
    pub(in crate::testkit::cluster) port: u16,
    pub(in crate::testkit::cluster) is_running: bool,
}

impl Broker {
    /// As in a bootstrap list.
    pub(in crate::testkit::cluster) fn advertised(&self) -> String {
        let Self { host, port, .. } = self;
        if host.contains(':') { format!("[{host}]:{port}") } else { format!("{host}:{port}") }
    }
}

pub(in crate::testkit::cluster) struct Topic {
    pub(in crate::testkit::cluster) id: Uuid,
    pub(in crate::testkit::cluster) partitions: Vec<Partition>,
    pub(super) settings: Settings,
}

impl Topics {
    pub(in crate::testkit::cluster) fn new(nodes: Vec<Broker>, rng: Rng) -> Self {
        Self {
            nodes,
            by_name: BTreeMap::new(),
            version: 0,
            acls: Acls::default(),
            settings: ClusterSettings::default(),
            names: BTreeMap::new(),
            plain_names: BTreeSet::new(),
            partition_count: 0,
            rng,
        }
    }

    pub(in crate::testkit::cluster) fn node(&self, node: NodeId) -> Option<&Broker> {
        self.nodes.get(usize::try_from(node.0).ok()?)
    }

    pub(in crate::testkit::cluster) fn is_running(&self, node: NodeId) -> bool {
        self.node(node).is_some_and(|broker| broker.is_running)
    }

    pub(super) fn running(&self) -> impl Iterator<Item = NodeEndpoint> {
        self.nodes.iter().zip(0..).filter(|(broker, _)| broker.is_running).map(|(broker, id)| {
            NodeEndpoint::default().node_id(NodeId(id)).host(&broker.host).port(i32::from(broker.port))
        })
    }

    /// The first running broker, counting from the one that a group's id or a transactional id hashes to.
    pub(in crate::testkit::cluster) fn coordinator(&self, key: &str) -> Option<NodeId> {
        let count = self.nodes.len();
        let first = crc32fast::hash(key.as_bytes()) as usize % count;
        (first..first + count).map(|node| NodeId((node % count) as i32)).find(|&node| self.is_running(node))
    }

    pub(super) fn set_running(&mut self, node: NodeId, is_running: bool) -> Result<(), ErrorCode> {
        self.node(node).ok_or(ErrorCode::BROKER_NOT_AVAILABLE)?;
        self.nodes[node.0 as usize].is_running = is_running;
        let is_up = |node: &NodeId| self.nodes[node.0 as usize].is_running;
        for partition in self.by_name.values_mut().flat_map(|topic| &mut topic.partitions) {
            let leader =
                partition.leader.filter(is_up).or_else(|| partition.replicas.iter().copied().find(is_up));
            if leader != partition.leader {
                partition.elect(leader);
            }
        }
        Ok(())
    }

    /// What applies on `node` to a topic that exists.
    pub(super) fn settings_of(&self, topic: &str, node: NodeId) -> TopicSettings<'_> {
        self.settings.of_topic(&self.by_name[topic].settings, node)
    }

    /// The name of a topic that a request gives by id, or else by name.
    pub(in crate::testkit::cluster) fn name_of(&self, name: &str, id: Uuid) -> Result<String, ErrorCode> {
        if id == Uuid::ZERO {
            return Ok(name.to_owned());
        }
        self.names.get(&id).cloned().ok_or(ErrorCode::UNKNOWN_TOPIC_ID)
    }

    pub(in crate::testkit::cluster) fn partition(
        &self,
        topic: &str,
        index: i32,
    ) -> Result<&Partition, ErrorCode> {
        let found =
            self.by_name.get(topic).and_then(|topic| topic.partitions.get(usize::try_from(index).ok()?));
        found.ok_or(ErrorCode::UNKNOWN_TOPIC_OR_PARTITION)
    }

    pub(super) fn partition_mut(&mut self, topic: &str, index: i32) -> Result<&mut Partition, ErrorCode> {
        let found = self
            .by_name
            .get_mut(topic)
            .and_then(|topic| topic.partitions.get_mut(usize::try_from(index).ok()?));
        found.ok_or(ErrorCode::UNKNOWN_TOPIC_OR_PARTITION)
    }

    /// Names the leader, and adds its address to `endpoints`, if `code` says that the client had the wrong one.
    pub(in crate::testkit::cluster) fn hint(
        &self,
        topic: &str,
        index: i32,
        code: ErrorCode,
        endpoints: &mut Vec<NodeEndpoint>,
    ) -> LeaderIdAndEpoch {
        let is_wrong = matches!(code, ErrorCode::NOT_LEADER_OR_FOLLOWER | ErrorCode::FENCED_LEADER_EPOCH);
        let Ok(&Partition { leader: Some(leader), epoch, .. }) = self.partition(topic, index) else {
            return LeaderIdAndEpoch::default();
        };
        if !is_wrong {
            return LeaderIdAndEpoch::default();
        } else if endpoints.iter().all(|endpoint| endpoint.node_id != leader) {
            endpoints.extend(self.running().find(|endpoint| endpoint.node_id == leader));
        }
        LeaderIdAndEpoch::default().leader_id(leader).leader_epoch(epoch)
    }

    /// Gives the new topic's id, its partition count and its replication factor.
    pub(super) fn create(
        &mut self,
        wanted: &CreatableTopic,
        validate_only: bool,
    ) -> Result<(Uuid, usize, usize), ErrorCode> {
        let plain_name = wanted.name.replace('.', "_");
        if self.by_name.contains_key(&wanted.name) {
            return Err(ErrorCode::TOPIC_ALREADY_EXISTS);
        } else if !is_legal_topic_name(&wanted.name) || self.plain_names.contains(&plain_name) {
            return Err(ErrorCode::INVALID_TOPIC_EXCEPTION);
        }
        let settings = Settings::of_topic(&wanted.configs).map_err(|(code, _)| code)?;
        let placement =
            if wanted.assignments.is_empty() { self.place(wanted)? } else { self.follow(wanted)? };
        let count = placement.len();
        let replicas = placement[0].len();
        if validate_only {
            return Ok((Uuid::ZERO, count, replicas));
        }
        let partitions = self.start_partitions(placement);
        let id = Uuid(self.rng.u128(1..).to_be_bytes());
        self.names.insert(id, wanted.name.clone());
        self.plain_names.insert(plain_name);
        self.by_name.insert(wanted.name.clone(), Topic { id, partitions, settings });
        Ok((id, count, replicas))
    }

    pub(super) fn grow(
        &mut self,
        wanted: &CreatePartitionsTopic,
        validate_only: bool,
    ) -> Result<(), ErrorCode> {
        let old = &self.by_name.get(&wanted.name).ok_or(ErrorCode::UNKNOWN_TOPIC_OR_PARTITION)?.partitions;
        let width = old[0].replicas.len();
        let total = usize::try_from(wanted.count).unwrap_or(0);
        require(total > old.len(), ErrorCode::INVALID_PARTITIONS)?;
        let placement = match &wanted.assignments {
            None => self.spread(total - old.len(), width, old.len())?,
            Some(given) => {
                let fits = given.len() == self.check_room(total - old.len())?
                    && given.iter().all(|it| it.broker_ids.len() == width && self.can_hold(&it.broker_ids));
                require(fits, ErrorCode::INVALID_REPLICA_ASSIGNMENT)?;
                given.iter().map(|it| it.broker_ids.clone()).collect()
            }
        };
        if !validate_only {
            let new = self.start_partitions(placement);
            self.by_name.get_mut(&wanted.name).expect("it was just found").partitions.extend(new);
        }
        Ok(())
    }

    fn start_partitions(&mut self, placement: Vec<Vec<NodeId>>) -> Vec<Partition> {
        self.partition_count += placement.len();
        self.version += 1;
        let partition = |replicas: Vec<NodeId>| {
            let leader = replicas.iter().copied().find(|&node| self.is_running(node));
            Partition::new(replicas, leader)
        };
        placement.into_iter().map(partition).collect()
    }

    /// Whether these are distinct brokers, of which one at least is running.
    pub(super) fn can_hold(&self, replicas: &[NodeId]) -> bool {
        let distinct = set_of(replicas.iter().filter(|&&node| self.node(node).is_some()));
        distinct.len() == replicas.len() && replicas.iter().any(|&node| self.is_running(node))
    }

    pub(super) fn delete(&mut self, name: &str) -> Result<Uuid, ErrorCode> {
        let topic = self.by_name.remove(name).ok_or(ErrorCode::UNKNOWN_TOPIC_OR_PARTITION)?;
        self.names.remove(&topic.id);
        self.plain_names.remove(&name.replace('.', "_"));
        self.partition_count -= topic.partitions.len();
        self.version += 1;
        Ok(topic.id)
    }

    fn check_room(&self, count: usize) -> Result<usize, ErrorCode> {
        let fits = count <= MAX_NEW_PARTITIONS && self.partition_count + count <= MAX_PARTITIONS;
        if fits { Ok(count) } else { Err(ErrorCode::POLICY_VIOLATION) }
    }

    fn place(&self, wanted: &CreatableTopic) -> Result<Vec<Vec<NodeId>>, ErrorCode> {
        let nodes = self.nodes.len();
        let replicas = match wanted.replication_factor {
            -1 => nodes.min(3),
            factor @ 1.. if factor as usize <= nodes => factor as usize,
            _ => return Err(ErrorCode::INVALID_REPLICATION_FACTOR),
        };
        let count = match wanted.num_partitions {
            -1 => 1,
            count @ 1.. => count as usize,
            _ => return Err(ErrorCode::INVALID_PARTITIONS),
        };
        self.spread(count, replicas, self.by_name.len())
    }

    /// The running brokers take turns at leading, from the one at `start` on.
    fn spread(&self, count: usize, replicas: usize, start: usize) -> Result<Vec<Vec<NodeId>>, ErrorCode> {
        let nodes = self.nodes.len();
        let from =
            |first: usize| (first..first + replicas).map(|node| NodeId((node % nodes) as i32)).collect();
        let leaders = Vec::from_iter((0..nodes).filter(|&node| self.nodes[node].is_running));
        if leaders.is_empty() {
            return Err(ErrorCode::INVALID_REPLICATION_FACTOR);
        }
        Ok((0..self.check_room(count)?).map(|index| from(leaders[(start + index) % leaders.len()])).collect())
    }

    fn follow(&self, wanted: &CreatableTopic) -> Result<Vec<Vec<NodeId>>, ErrorCode> {
        if (wanted.num_partitions, wanted.replication_factor) != (-1, -1) {
            return Err(ErrorCode::INVALID_REQUEST);
        }
        let by_index =
            map_of(wanted.assignments.iter().map(|given| (given.partition_index, &given.broker_ids)));
        let width = wanted.assignments[0].broker_ids.len();
        let replicas = |index: usize| {
            let given = *by_index.get(&(index as i32))?;
            (given.len() == width && self.can_hold(given)).then(|| given.clone())
        };
        (0..self.check_room(wanted.assignments.len())?)
            .map(replicas)
            .collect::<Option<_>>()
            .ok_or(ErrorCode::INVALID_REPLICA_ASSIGNMENT)
    }

    /// Drops the oldest batches of the largest logs until all fit in `limit`, and returns their size.
    pub(super) fn enforce_retention(
        &mut self,
        limit: usize,
        mut on_trimmed: impl FnMut(&str, Uuid, i32),
    ) -> usize {
        let mut all = Vec::new();
        for (name, topic) in &mut self.by_name {
            all.extend(
                topic
                    .partitions
                    .iter_mut()
                    .zip(0..)
                    .map(|(partition, index)| (partition, name, topic.id, index)),
            );
        }
        let mut size = all.iter().map(|(partition, ..)| partition.log.size).sum();
        while size > limit
            && let Some((largest, name, id, index)) =
                all.iter_mut().max_by_key(|(partition, ..)| partition.log.size)
        {
            size -= largest.log.size;
            largest.drop_oldest();
            size += largest.log.size;
            on_trimmed(name, *id, *index);
        }
        size
    }
}
