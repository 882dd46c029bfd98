use std::ops::RangeBounds;
use std::sync::{Arc, Mutex, TryLockError};
use std::time::{Duration, Instant};
use std::{fmt, io};

use fastrand::Rng;

use super::harm::{Harm, heal};
use super::sim::{Conditions, Sim, SimulatedHost};
use super::{ClusterConfig, ClusterError, EmbeddedCluster};
use crate::common::{Pollable, lock};
use crate::protocol::ApiKey;

/// The most that a packet takes, whatever the seed.
const MAX_DELAY_MS: u64 = 30;
/// The requests that drawn faults hit. The most common come more than once.
const APIS: [ApiKey; 19] = [
    ApiKey::PRODUCE,
    ApiKey::PRODUCE,
    ApiKey::PRODUCE,
    ApiKey::FETCH,
    ApiKey::FETCH,
    ApiKey::LIST_OFFSETS,
    ApiKey::METADATA,
    ApiKey::OFFSET_COMMIT,
    ApiKey::OFFSET_FETCH,
    ApiKey::FIND_COORDINATOR,
    ApiKey::JOIN_GROUP,
    ApiKey::HEARTBEAT,
    ApiKey::SYNC_GROUP,
    ApiKey::CONSUMER_GROUP_HEARTBEAT,
    ApiKey::INIT_PRODUCER_ID,
    ApiKey::ADD_PARTITIONS_TO_TXN,
    ApiKey::ADD_OFFSETS_TO_TXN,
    ApiKey::END_TXN,
    ApiKey::TXN_OFFSET_COMMIT,
];

/// Runs your service, the real clients and an [`EmbeddedCluster`] on a network in memory, by a virtual clock.
///
/// Make each client with `on_host` and [`host`](Self::host). Time passes only in [`poll`](Self::poll), in
/// [`sleep`](Self::sleep) and in a client's calls that wait, and it jumps to whatever happens next. The same seed gives the same run,
/// if your own code takes its time and its chance from here too, and stays on one thread.
///
/// ```
/// use std::time::Duration;
///
/// use kloop::producer::{Producer, ProducerConfig, Record};
/// use kloop::testkit::{ClusterConfig, Simulator};
///
/// let mut simulator = Simulator::new(7, ClusterConfig::new().nodes(3))?;
/// simulator.with_cluster(|cluster| cluster.create_topic("orders", 6))?;
/// let config = ProducerConfig::new(simulator.bootstrap_servers());
/// let mut producer = Producer::on_host(simulator.host(), config)?;
///
/// println!("{}", simulator.do_random_harm());
/// producer.send_and_wait(Record::new("orders").value("paid"), Duration::from_secs(120))?;
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
pub struct Simulator {
    sim: Sim,
    cluster: Arc<Mutex<EmbeddedCluster>>,
    rng: Rng,
}

impl Simulator {
    /// Starts the cluster. The seed also decides how slow the network is, up to 30 ms for a packet.
    ///
    /// # Errors
    /// If the cluster's brokers cannot listen on the ports that the settings give them.
    pub fn new(seed: u64, config: ClusterConfig) -> Result<Self, ClusterError> {
        let mut rng = Rng::with_seed(!seed);
        let max_delay = Duration::from_millis(rng.u64(1..=MAX_DELAY_MS));
        let sim = Sim::new(seed, Conditions { max_delay, ..Conditions::PERFECT });
        let cluster = spawn_cluster(&sim, EmbeddedCluster::on_host(sim.host(), config)?);
        Ok(Self { sim, cluster, rng })
    }

    /// A host for one client or server. A server gets its listeners from its own `bind`.
    pub fn host(&self) -> SimulatedHost {
        self.sim.host()
    }

    /// Every broker's address, as a client's bootstrap list.
    pub fn bootstrap_servers(&self) -> String {
        lock(&self.cluster).bootstrap_servers()
    }

    /// Lends the cluster to `change`.
    ///
    /// # Panics
    /// If that lets time pass, as by a client's call that waits.
    pub fn with_cluster<T>(&mut self, change: impl FnOnce(&mut EmbeddedCluster) -> T) -> T {
        change(&mut lock(&self.cluster))
    }

    /// Lets up to `timeout` pass until any member has work, then polls those that have. It is the simulator's `PollSet`.
    ///
    /// # Errors
    /// If a member's poll fails, or a member is not on one of this simulator's hosts.
    pub fn poll(&self, members: &mut [&mut dyn Pollable], timeout: Duration) -> io::Result<()> {
        self.sim.drive_each(members, timeout)
    }

    /// Lets time pass for the network and the cluster while no client is polled, as under a slow handler.
    pub fn sleep(&self, duration: Duration) {
        self.sim.sleep(duration);
    }

    /// The virtual time, which the clients' deadlines are in.
    pub fn now(&self) -> Instant {
        self.sim.now()
    }

    /// How much virtual time has passed.
    pub fn elapsed(&self) -> Duration {
        self.sim.age()
    }

    /// A number that follows from the seed.
    ///
    /// # Panics
    /// If the range is empty.
    pub fn random(&mut self, range: impl RangeBounds<u64>) -> u64 {
        self.rng.u64(range)
    }

    /// Brings a fault about.
    ///
    /// # Errors
    /// If it names a broker or a partition that does not exist, or makes a stopped broker a leader.
    pub fn do_harm(&mut self, harm: &Harm) -> Result<(), ClusterError> {
        harm.apply(&self.sim, &mut lock(&self.cluster))
    }

    /// Brings about a fault that follows from the seed, and returns it. One that lasts for a time ends within 7 s.
    /// Faults add up, until every broker may have stopped, so [`heal`](Self::heal) before you expect the service to catch up.
    pub fn do_random_harm(&mut self) -> Harm {
        do_random_harm(&self.sim, &mut lock(&self.cluster), &APIS, &mut self.rng)
    }

    /// Starts every stopped broker, and takes back the faults that have yet to hit.
    ///
    /// # Errors
    /// If a server of your own has taken a stopped broker's port.
    pub fn heal(&mut self) -> Result<(), ClusterError> {
        heal(&self.sim, &mut lock(&self.cluster))
    }

    /// A hash of every packet so far: its time, its connection and its size. Two runs that have gone differently differ in it.
    /// It holds for one version of kloop. With TLS it may vary, since signatures vary in size.
    pub fn digest(&self) -> u64 {
        self.sim.digest()
    }
}

impl Drop for Simulator {
    fn drop(&mut self) {
        self.sim.end();
    }
}

impl fmt::Debug for Simulator {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Simulator").field("elapsed", &self.sim.age()).finish_non_exhaustive()
    }
}

/// Has the cluster run whenever a program waits.
pub(crate) fn spawn_cluster(sim: &Sim, cluster: EmbeddedCluster) -> Arc<Mutex<EmbeddedCluster>> {
    let cluster = Arc::new(Mutex::new(cluster));
    let actor = Arc::clone(&cluster);
    sim.spawn(move || {
        let mut cluster = match actor.try_lock() {
            Ok(cluster) => cluster,
            Err(TryLockError::Poisoned(poisoned)) => poisoned.into_inner(),
            Err(TryLockError::WouldBlock) => {
                panic!("time cannot pass inside with_cluster, so make no call there that waits")
            }
        };
        cluster.poll(Some(Duration::ZERO)).expect("a simulated poll that does not wait cannot fail");
        cluster.next_deadline()
    });
    cluster
}

pub(super) fn do_random_harm(
    sim: &Sim,
    cluster: &mut EmbeddedCluster,
    apis: &[ApiKey],
    rng: &mut Rng,
) -> Harm {
    // A stopped broker cannot take a lead, but most kinds of fault always apply.
    loop {
        let harm = Harm::draw(cluster, apis, rng);
        if harm.apply(sim, cluster).is_ok() {
            return harm;
        }
    }
}
