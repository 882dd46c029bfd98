//! The fault campaign in the simulator.

#[path = "../../../tests/campaign/mod.rs"]
mod shared;

use std::time::Instant;

use fastrand::Rng;

use self::shared::{Plan, SESSION, Tally, World};
use super::chaos::Release;
use super::*;
use crate::consumer::{Consumer, ConsumerConfig};
use crate::producer::{Producer, ProducerConfig};
use crate::protocol::ApiKey;
use crate::testkit::sim::Conditions;

struct Simulated {
    sim: Sim,
    cluster: Arc<Mutex<EmbeddedCluster>>,
    release: Release,
    /// With none, every long job goes in its smallest slices.
    work_budget: Duration,
}

impl World for Simulated {
    fn config(&self) -> ClientConfig {
        client_config().work_budget(self.work_budget)
    }

    fn producer(&mut self, config: ProducerConfig) -> Producer {
        Producer::on_host(self.sim.host(), config).unwrap()
    }

    fn consumer(&mut self, config: ConsumerConfig) -> Consumer {
        Consumer::on_host(self.sim.host(), config).unwrap()
    }

    fn now(&self) -> Instant {
        self.sim.now()
    }

    fn poll(&mut self, clients: &mut [&mut dyn Pollable], timeout: Duration) {
        self.sim.drive_each(clients, timeout).unwrap();
    }

    fn harm(&mut self, rng: &mut Rng) {
        let apis = [0, 0, 0, 1, 3, 8, 9, 10, 11, 12, 14, 22, 24, 25, 26, 26, 26, 28, 68].map(ApiKey);
        match rng.u8(..30) {
            0 if self.release == Release::Newest => lock(&self.cluster).set_transaction_version(2),
            _ => chaos::do_harm(&self.sim, &self.cluster, &apis, rng),
        }
    }

    fn heal(&mut self) -> bool {
        chaos::heal(&self.sim, &self.cluster);
        true
    }
}

fn run(seed: u64) -> Tally {
    let mut rng = Rng::with_seed(!seed);
    // Frames that are cut small are other tests' business, and would take most of the time here.
    let sim =
        Sim::new(seed, Conditions { max_delay: Duration::from_millis(rng.u64(..30)), ..Conditions::PERFECT });
    let config = ClusterConfig::new().group_session_timeout(SESSION).group_heartbeat_interval(2 * SECOND);
    let cluster = start_cluster(
        &sim,
        config
            .transaction_version(rng.i16(1..=2))
            .transaction_marker_delay(Duration::from_millis(rng.u64(..100))),
    );
    let release = Release::draw(&mut rng);
    release.impose_on(&mut lock(&cluster));
    for topic in ["t", "copy"] {
        chaos::create_with_any_limit(&mut lock(&cluster), topic, &mut rng);
    }
    let plan = Plan {
        input: "t".to_owned(),
        output: "copy".to_owned(),
        duration: 15 * SECOND,
        pace: 3 * SECOND / 2,
        calm: 2,
        uses_kip_848: rng.bool() && release >= Release::V3_9,
    };
    let work_budget = Duration::from_millis(rng.u64(..3));
    let tally = shared::run(&mut Simulated { sim: sim.clone(), cluster, release, work_budget }, &plan, seed);
    sim.end();
    tally
}

#[test]
fn no_seed_shows_an_anomaly() {
    let Some(runs) = chaos::each_seed(40, run) else { return };
    let tally = runs.into_iter().sum::<Tally>();
    println!("{tally:?}");
    assert!(
        tally.sends.iter().chain(&tally.transactions).chain([&tally.copies_aborted]).all(|&count| count > 0)
    );
}

#[test]
fn a_seed_replays_exactly() {
    assert!((0..3).all(|seed| run(seed) == run(seed)) && run(1) != run(2));
}
