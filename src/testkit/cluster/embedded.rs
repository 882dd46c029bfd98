//! [`EmbeddedCluster`]: its listeners, its poll, and the controls that a test has.

use std::collections::BTreeMap;
use std::net::SocketAddr;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};
use std::{fmt, io};

use thiserror::Error;

use super::brokers::Brokers;
use super::store::Broker;
use super::{ClusterConfig, Fault};
use crate::common::{NodeId, Pollable, delegate_to_host, earliest, impl_as_fd, lock, wait_limit};
use crate::io::{Host, MioHost};
use crate::protocol::messages::{ApiVersion, CreatableTopic, CreatePartitionsTopic, FinalizedFeature};
use crate::protocol::{ApiKey, ErrorCode, VersionRange};
use crate::security::ServerSecurity;
use crate::server::{Router, Server, ServerConfig};

/// Some brokers on loopback that keep everything in memory. It is for tests, and no replacement for Kafka.
///
/// Poll it on your own loop, or [`spawn`](Self::spawn) it.
///
/// ```
/// use std::time::Duration;
///
/// use kloop::client::{ClientConfig, ConsumerNetworkClient};
/// use kloop::testkit::{ClusterConfig, EmbeddedCluster};
///
/// let mut cluster = EmbeddedCluster::new(ClusterConfig::new().nodes(3))?;
/// cluster.create_topic("orders", 6)?;
/// let mut client = ConsumerNetworkClient::new(ClientConfig::new(cluster.bootstrap_servers()))?;
/// let cluster = cluster.spawn()?;
///
/// client.metadata_mut().add_topic("orders");
/// client.ensure_fresh_metadata(Duration::from_secs(10))?;
/// let leader = client.metadata().cluster().leader("orders", 0).ok_or("no leader")?.id();
/// cluster.with(move |cluster| cluster.stop_node(leader))?;
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[doc(alias = "MockCluster")]
pub struct EmbeddedCluster {
    server: Server,
    router: Router<Brokers>,
    /// The router's, for clients that have yet to log in.
    apis: Arc<Mutex<Vec<ApiVersion>>>,
    brokers: Brokers,
    version_caps: BTreeMap<ApiKey, i16>,
    features_epoch: i64,
    security: ServerSecurity,
}

/// Why the cluster could not do as a test asked.
#[derive(Debug, Error)]
#[non_exhaustive]
pub enum ClusterError {
    /// Kafka would refuse it with this code.
    #[error("the embedded cluster refused: {0}")]
    Refused(ErrorCode),
    /// A socket could not be made.
    #[error(transparent)]
    Io(#[from] io::Error),
}

impl From<ErrorCode> for ClusterError {
    fn from(error: ErrorCode) -> Self {
        Self::Refused(error)
    }
}

impl EmbeddedCluster {
    /// Starts listening. Requests are served once it is polled.
    ///
    /// # Errors
    /// If a broker cannot listen on its port.
    pub fn new(config: ClusterConfig) -> Result<Self, ClusterError> {
        Self::on_host(MioHost::new()?, config)
    }

    /// Like [`new`](Self::new), on another [`Host`].
    ///
    /// # Errors
    /// If a broker cannot listen on its port.
    pub fn on_host(host: impl Into<Box<dyn Host>>, config: ClusterConfig) -> Result<Self, ClusterError> {
        let mut server = Server::on_host(host, &ServerConfig::new());
        let router = Brokers::router();
        let security = config.security.clone();
        let apis = Arc::new(Mutex::new(router.apis()));
        if config.listen_ip.is_unspecified() && config.advertised_host.is_none() {
            let problem =
                format!("no client can connect to {}, so give a host to advertise", config.listen_ip);
            return Err(io::Error::new(io::ErrorKind::InvalidInput, problem).into());
        }
        let host = config.advertised_host.clone().unwrap_or_else(|| config.listen_ip.to_string());
        let mut nodes = Vec::new();
        for node in 0..config.nodes {
            let port_from = |first: u16| {
                first.checked_add(node).ok_or_else(|| io::Error::other("the ports would run past 65535"))
            };
            let wanted = SocketAddr::new(config.listen_ip, config.first_port.map_or(Ok(0), port_from)?);
            let address = listen(&mut server, NodeId(node.into()), wanted, &security, &apis)?;
            let port = config.first_advertised_port.map_or(Ok(address.port()), port_from)?;
            nodes.push(Broker { address, host: host.clone(), port, is_running: true });
        }
        let brokers = Brokers::new(&config, nodes, server.selector_mut());
        let mut cluster = Self {
            server,
            router,
            apis,
            brokers,
            version_caps: BTreeMap::new(),
            features_epoch: 0,
            security,
        };
        cluster.advertise();
        Ok(cluster)
    }

    /// Every broker's address, as a client's bootstrap list.
    pub fn bootstrap_servers(&self) -> String {
        Vec::from_iter(self.brokers.store.topics().nodes.iter().map(Broker::advertised)).join(",")
    }

    /// Each broker's address, by its id.
    pub(in crate::testkit) fn addresses(&self) -> Vec<SocketAddr> {
        self.brokers.store.topics().nodes.iter().map(|node| node.address).collect()
    }

    /// Every topic's name and partition count.
    pub(in crate::testkit) fn partition_counts(&self) -> Vec<(String, i32)> {
        let topics = self.brokers.store.topics().by_name.iter();
        topics.map(|(name, topic)| (name.clone(), topic.partitions.len() as i32)).collect()
    }

    /// Creates a topic with up to three replicas.
    ///
    /// # Errors
    /// If the topic exists, its name or its count of partitions is invalid, or no broker runs. A count of -1 is the default.
    pub fn create_topic(&mut self, name: &str, partitions: i32) -> Result<(), ClusterError> {
        Ok(self
            .brokers
            .store
            .create_topic(&CreatableTopic::default().name(name).num_partitions(partitions))?)
    }

    /// Adds partitions to a topic, so that it has `total`.
    ///
    /// # Errors
    /// If there is no such topic, or `total` is no more than it has.
    pub fn add_partitions(&mut self, name: &str, total: i32) -> Result<(), ClusterError> {
        let wanted = CreatePartitionsTopic::default().name(name).count(total).assignments(None);
        Ok(self.brokers.store.grow_topic(&wanted)?)
    }

    /// Deletes a topic, and every group's offsets for it.
    ///
    /// # Errors
    /// If there is no such topic.
    pub fn delete_topic(&mut self, name: &str) -> Result<(), ClusterError> {
        self.brokers.store.delete_topic(name)?;
        self.brokers.pass_on();
        Ok(())
    }

    /// Drops a partition's records before `offset`, as retention would.
    ///
    /// # Errors
    /// If there is no such topic or partition.
    pub fn delete_records(&mut self, topic: &str, partition: i32, offset: i64) -> Result<(), ClusterError> {
        let partition = self.brokers.store.partition_to_change(topic, partition)?;
        partition.drop_before(offset.min(partition.log.end));
        Ok(())
    }

    /// Applies each topic's retention and compaction now. They happen at no other time.
    ///
    /// It goes by batches, where Kafka goes by segments and leaves the newest alone. A tombstone goes once its timestamp is
    /// `delete.retention.ms` old. Nothing from an open transaction on is compacted.
    pub fn clean_logs(&mut self) {
        self.brokers.store.clean_logs();
    }

    /// The broker that leads a partition, if it has a leader.
    pub fn leader(&self, topic: &str, partition: i32) -> Option<NodeId> {
        self.brokers.store.topics().partition(topic, partition).ok()?.leader
    }

    /// The broker that coordinates a group, or would if the group existed. `None` if no broker is running.
    pub fn coordinator(&self, group: &str) -> Option<NodeId> {
        self.brokers.store.topics().coordinator(group)
    }

    /// The broker that coordinates a transactional id, or would if it were in use. `None` if no broker is running.
    pub fn transaction_coordinator(&self, transactional_id: &str) -> Option<NodeId> {
        self.brokers.store.topics().coordinator(transactional_id)
    }

    /// The offset that a group last committed for a partition. One in a transaction counts once that commits.
    pub fn committed_offset(&self, group: &str, topic: &str, partition: i32) -> Option<i64> {
        self.brokers.groups.committed_offset(group, topic, partition, self.brokers.store.topics())
    }

    /// Makes a running broker the partition's leader, under the next epoch.
    ///
    /// # Errors
    /// If there is no such partition, or that broker is not running.
    pub fn move_leader(&mut self, topic: &str, partition: i32, to: NodeId) -> Result<(), ClusterError> {
        let to = self
            .brokers
            .store
            .topics()
            .is_running(to)
            .then_some(to)
            .ok_or(ErrorCode::BROKER_NOT_AVAILABLE)?;
        self.brokers.store.partition_to_change(topic, partition)?.elect(Some(to));
        Ok(())
    }

    /// Drops a partition's records from the batch that holds `offset` on, and starts a new leader epoch,
    /// as an unclean election would. A transaction that keeps records but loses its marker gets the marker again.
    ///
    /// # Errors
    /// If there is no such topic or partition.
    pub fn truncate_log(&mut self, topic: &str, partition: i32, offset: i64) -> Result<(), ClusterError> {
        self.brokers.store.partition_to_change(topic, partition)?.truncate(offset);
        Ok(())
    }

    /// Closes a broker's listener and connections. Its partitions pass to another replica, if one is running.
    /// Its groups and transactions pass to another broker, and its fetch sessions are lost.
    ///
    /// # Errors
    /// If there is no such broker.
    pub fn stop_node(&mut self, node: NodeId) -> Result<(), ClusterError> {
        self.brokers.set_running(node, false)?;
        self.server.remove_listener(&node.to_string());
        Ok(())
    }

    /// Starts a stopped broker again, on its old port and with its data. Its groups and transactions return to it.
    ///
    /// # Errors
    /// If there is no such broker, or its port has been taken meanwhile.
    pub fn start_node(&mut self, node: NodeId) -> Result<(), ClusterError> {
        if !self.brokers.store.topics().is_running(node) {
            let address =
                self.brokers.store.topics().node(node).ok_or(ErrorCode::BROKER_NOT_AVAILABLE)?.address;
            listen(&mut self.server, node, address, &self.security, &self.apis)?;
        }
        Ok(self.brokers.set_running(node, true)?)
    }

    /// Applies a fault to coming requests. Of those that match one, the oldest applies.
    pub fn inject(&mut self, fault: Fault) {
        self.brokers.faults.add(fault);
    }

    /// Makes a broker lag: its Metadata responses keep showing the topics as they are now, until
    /// [`clear_faults`](Self::clear_faults). It serves every other request as usual.
    pub fn freeze_metadata(&mut self, node: NodeId) {
        self.brokers.store.freeze_metadata(node);
    }

    /// Removes every fault that is not used up, and lets frozen metadata catch up.
    pub fn clear_faults(&mut self) {
        self.brokers.store.thaw_metadata();
        self.brokers.faults.clear();
    }

    /// Offers no version of `api` above `max`, like an older broker. Clients learn of it when they next connect.
    pub fn cap_version(&mut self, api: ApiKey, max: i16) {
        self.version_caps.insert(api, max);
        self.advertise();
    }

    /// Changes [`ClusterConfig::transaction_version`], under the next features epoch. Clients learn of it when
    /// they next connect.
    pub fn set_transaction_version(&mut self, level: i16) {
        self.brokers.transactions.set_version(level);
        self.features_epoch += 1;
        self.advertise();
    }

    /// Writes one batch with no producer, so that a test knows the log whatever the faults. Gives the first offset.
    #[cfg(test)]
    pub(crate) fn append(&mut self, topic: &str, partition: i32, batch: &[u8]) -> i64 {
        let batch = crate::record::Batches::new(batch).next().unwrap().unwrap();
        self.brokers.store.partition_to_change(topic, partition).unwrap().append(&batch)
    }

    /// Creates a topic with settings of its own.
    #[cfg(test)]
    pub(crate) fn create_topic_with(&mut self, name: &str, partitions: i32, settings: &[(&str, &str)]) {
        use crate::protocol::messages::CreatableConfig;
        let settings =
            settings.iter().map(|&(name, value)| CreatableConfig::default().name(name).value(value));
        let topic =
            CreatableTopic::default().name(name).num_partitions(partitions).configs(Vec::from_iter(settings));
        self.brokers.store.create_topic(&topic).unwrap();
    }

    /// A partition's batches, whatever the state of the brokers. There are none if it does not exist.
    #[cfg(test)]
    pub(crate) fn batches(
        &self,
        topic: &str,
        partition: i32,
    ) -> impl Iterator<Item = crate::record::Batch<'_>> {
        self.brokers
            .store
            .topics()
            .partition(topic, partition)
            .into_iter()
            .flat_map(|partition| partition.log.batches())
    }

    fn advertise(&mut self) {
        let level = self.brokers.transactions.version();
        let levels = [("group.version", 1), ("share.version", 1), ("transaction.version", level)];
        let features = levels.into_iter().filter(|&(_, level)| level > 0).map(|(name, level)| {
            FinalizedFeature::default().name(name).min_version_level(level).max_version_level(level)
        });
        let router = Brokers::router().finalized_features(self.features_epoch, features.collect());
        let limit = |router: Router<Brokers>, (&api, &max): (&ApiKey, &i16)| {
            router.limit(api, VersionRange::of(..=max))
        };
        self.router = self.version_caps.iter().fold(router, limit);
        *lock(&self.apis) = self.router.apis();
    }
}

/// Starts a broker's listener, and returns the address that it got.
fn listen(
    server: &mut Server,
    node: NodeId,
    address: SocketAddr,
    security: &ServerSecurity,
    apis: &Arc<Mutex<Vec<ApiVersion>>>,
) -> io::Result<SocketAddr> {
    let apis = Arc::clone(apis);
    let channels = security.clone().into_channel_builder(move || lock(&apis).clone());
    let listener = server.bind(&node.to_string(), address)?.channel_builder(channels);
    let bound = listener.local_addr();
    server.add_listener(listener)?;
    Ok(bound)
}

impl Pollable for EmbeddedCluster {
    fn poll(&mut self, timeout: Option<Duration>) -> io::Result<()> {
        self.server.selector_mut().check_timeout(timeout)?;
        self.server.poll(wait_limit(timeout, self.brokers.next_deadline(), self.brokers.now()))?;
        self.server.serve(|request, responder| {
            self.router.dispatch(&mut self.brokers, request, responder);
            self.brokers.pass_on();
        });
        self.brokers.run_timers();
        Ok(())
    }

    fn next_deadline(&self) -> Option<Instant> {
        earliest([self.server.next_deadline(), self.brokers.next_deadline()])
    }

    delegate_to_host!(|this| this.server);
}

impl_as_fd!(EmbeddedCluster);

impl fmt::Debug for EmbeddedCluster {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("EmbeddedCluster").field(&self.bootstrap_servers()).finish()
    }
}
