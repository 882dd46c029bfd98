//! Seeded faults for the cluster that `start_cluster` makes. `KLOOP_SEED=n` runs one seed alone.

use std::collections::BTreeMap;
use std::fmt::Debug;

use fastrand::Rng;

use super::*;
use crate::client::ConsumerNetworkClient;

use crate::protocol::ApiKey;
use crate::protocol::messages::{FetchPartition, FetchRequest, FetchTopic};
use crate::record::Batches;
use crate::testkit::sim::Conditions;

/// Each seed's result, or `None` if one was picked and printed. `KLOOP_SEEDS` changes how many there are, and
/// spreads them over the cores. `KLOOP_FIRST_SEED` lets a long run go in parts.
pub(crate) fn each_seed<T: Debug + Send>(seeds: u64, run: fn(u64) -> T) -> Option<Vec<T>> {
    let number = |name| std::env::var(name).ok().map(|text| text.parse::<u64>().unwrap());
    if let Some(seed) = number("KLOOP_SEED") {
        println!("{:#?}", run(seed));
        return None;
    }
    let checked = |seed| {
        std::panic::catch_unwind(|| run(seed))
            .unwrap_or_else(|_| panic!("seed {seed} failed; run it alone with KLOOP_SEED={seed}"))
    };
    let Some(seeds) = number("KLOOP_SEEDS") else { return Some((0..seeds).map(checked).collect()) };
    let start = number("KLOOP_FIRST_SEED").unwrap_or(0);
    let cores = std::thread::available_parallelism().map_or(1, usize::from);
    std::thread::scope(|scope| {
        let seeds_of = move |core| (start + core as u64..start + seeds).step_by(cores);
        let share = |core| scope.spawn(move || Vec::from_iter(seeds_of(core).map(checked)));
        Some(
            Vec::from_iter((0..cores).map(share))
                .into_iter()
                .flat_map(|share| share.join().unwrap())
                .collect(),
        )
    })
}

pub(crate) fn rough_network(seed: u64, rng: &mut Rng) -> Sim {
    let max_delay = Duration::from_millis(rng.u64(..30));
    Sim::new(
        seed,
        Conditions { max_delay, max_chunk: Some(rng.usize(20..2000)), window: rng.usize(200..5000) },
    )
}

/// A release of Kafka whose API versions the cluster offers.
#[derive(Clone, Copy, Debug, PartialEq, PartialOrd)]
pub(crate) enum Release {
    /// It has no topic ids.
    V2_5,
    V2_8,
    V3_9,
    Newest,
}

impl Release {
    pub(crate) fn draw(rng: &mut Rng) -> Self {
        [Self::V2_5, Self::V2_8, Self::V3_9, Self::Newest, Self::Newest][rng.usize(..5)]
    }

    pub(crate) fn impose_on(self, cluster: &mut EmbeddedCluster) {
        let newest_versions = [
            (ApiKey::PRODUCE, [8, 9, 11]),
            (ApiKey::FETCH, [11, 12, 17]),
            (ApiKey::LIST_OFFSETS, [5, 6, 9]),
            (ApiKey::METADATA, [9, 11, 12]),
            (ApiKey::OFFSET_COMMIT, [8, 8, 9]),
            (ApiKey::OFFSET_FETCH, [7, 7, 9]),
            (ApiKey::FIND_COORDINATOR, [3, 3, 6]),
            (ApiKey::JOIN_GROUP, [7, 7, 9]),
            (ApiKey::LEAVE_GROUP, [4, 4, 5]),
            (ApiKey::API_VERSIONS, [3, 3, 4]),
            (ApiKey::INIT_PRODUCER_ID, [3, 4, 5]),
            (ApiKey::OFFSET_FOR_LEADER_EPOCH, [3, 4, 4]),
            (ApiKey::ADD_PARTITIONS_TO_TXN, [1, 3, 3]),
            (ApiKey::ADD_OFFSETS_TO_TXN, [1, 3, 4]),
            (ApiKey::END_TXN, [1, 3, 4]),
            (ApiKey::TXN_OFFSET_COMMIT, [3, 3, 4]),
            (ApiKey::CONSUMER_GROUP_HEARTBEAT, [-1, -1, 0]),
        ];
        if self != Self::Newest {
            cluster.set_transaction_version(0);
            for (api, versions) in newest_versions {
                cluster.cap_version(api, versions[self as usize]);
            }
        }
    }
}

/// Creates a topic of three partitions afresh. Half of the time, its batches may hold only a few small records.
pub(crate) fn create_with_any_limit(cluster: &mut EmbeddedCluster, topic: &str, rng: &mut Rng) {
    let limit = if rng.bool() { rng.usize(100..200) } else { 1 << 20 };
    _ = cluster.delete_topic(topic);
    cluster.create_topic_with(topic, 3, &[("max.message.bytes", &limit.to_string())]);
}

/// One fault of the network, of a broker, or of a request of one of these `apis`. No stored record is lost by it.
pub(crate) fn do_harm(sim: &Sim, cluster: &Mutex<EmbeddedCluster>, apis: &[ApiKey], rng: &mut Rng) {
    simulator::do_random_harm(sim, &mut lock(cluster), apis, rng);
}

pub(crate) fn heal(sim: &Sim, cluster: &Mutex<EmbeddedCluster>) {
    harm::heal(sim, &mut lock(cluster)).unwrap();
}

/// The partition and offset of the number that starts each value. None may be stored twice.
pub(crate) fn read_numbers(sim: &Sim) -> BTreeMap<u64, (i32, i64)> {
    let (mut stored, mut reader) = (BTreeMap::new(), BatchReader::new());
    let mut client = ConsumerNetworkClient::wrap(start_client(sim));
    client.ensure_fresh_metadata(60 * SECOND).unwrap();
    for partition in 0..3 {
        let from = FetchPartition::default().partition(partition).partition_max_bytes(1 << 20);
        let request =
            FetchRequest::default().topics(vec![FetchTopic::default().topic("t").partitions(vec![from])]);
        let leader = client.metadata().cluster().leader("t", partition).unwrap().clone();
        let mut future =
            client.send(&leader, crate::client::ClientRequest::new(request).timeout(60 * SECOND));
        let mut response = client.poll_until(&mut future, 60 * SECOND).unwrap().unwrap();
        for batch in Batches::new(&response.responses.remove(0).partitions.remove(0).records.unwrap()) {
            for record in reader.records(&batch.unwrap()).unwrap().map(Result::unwrap) {
                let number = u64::from_be_bytes(*record.value().unwrap().first_chunk().unwrap());
                assert_eq!(
                    stored.insert(number, (partition, record.offset())),
                    None,
                    "{number} is stored twice"
                );
            }
        }
    }
    stored
}
