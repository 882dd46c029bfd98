//! Members join, leave and are killed on the embedded cluster, under seeded faults that also move the coordinator.

use std::sync::{Arc, Mutex};

use fastrand::Rng;

use super::hand_overs::{self, History, Member};
use super::*;
use crate::Pollable;
use crate::common::lock;
use crate::producer::{Producer, ProducerConfig, Record};
use crate::testkit::ClusterConfig;
use crate::testkit::sim::Sim;
use crate::testkit::tests::{chaos, client_config, start_cluster};

const SESSION: Duration = Duration::from_secs(10);

fn join(
    sim: &Sim,
    config: &ConsumerConfig,
    number: usize,
    history: &Arc<Mutex<History>>,
) -> Arc<Mutex<Member>> {
    let mut consumer = Consumer::on_host(sim.host(), config.clone()).unwrap();
    consumer.subscribe(["t"]).unwrap();
    let member = Arc::new(Mutex::new(Member::new(number, consumer)));
    let (stepped, history, actor) = (Arc::clone(&member), Arc::clone(history), sim.clone());
    // A loop that waits on the consumer's descriptor and deadline, and on nothing else.
    sim.spawn(move || {
        let mut member = lock(&stepped);
        let consumer = member.consumer.as_ref()?;
        if actor.take_edge(&consumer.waker())
            || consumer.next_deadline().is_some_and(|due| due <= actor.now())
        {
            member.step(&mut lock(&history));
        }
        member.consumer.as_ref()?.next_deadline()
    });
    member
}

/// With no `faults`, members only join and close.
fn run(seed: u64, faults: bool) -> History {
    let mut rng = Rng::with_seed(seed);
    let sim = chaos::rough_network(seed, &mut rng);
    let cluster = start_cluster(
        &sim,
        ClusterConfig::new().group_session_timeout(SESSION).group_heartbeat_interval(2 * SECOND),
    );
    let config = ConsumerConfig::from(client_config())
        .group_id("g")
        .offset_reset(OffsetReset::Earliest)
        .fetch_max_wait(4 * SECOND);
    let config = config
        .max_poll_interval(20 * SECOND)
        .auto_commit_interval(SECOND * rng.u32(1..30))
        .max_poll_records(rng.usize(1..5));
    let config = match seed % 5 {
        0 | 1 => config.group_protocol(GroupProtocol::Consumer),
        2 => config.session_timeout(SESSION).assignor(CooperativeSticky),
        3 => config.session_timeout(SESSION).assignor(Sticky),
        _ => config.session_timeout(SESSION),
    };
    let settings = ProducerConfig::from(client_config()).delivery_timeout(HOUR).metadata_timeout(HOUR);
    let mut producer = Producer::on_host(sim.host(), settings).unwrap();

    let (history, mut members, mut written) = (Arc::default(), Vec::<Arc<Mutex<Member>>>::new(), [0; 3]);
    let apis = [1, 2, 3, 8, 9, 10, 11, 12, 14, 23, 68].map(ApiKey);
    for number in 0..24 {
        members.retain(|member| lock(member).consumer.is_some());
        let victim = members.get(rng.usize(..4)).cloned();
        match (if faults { rng.u8(..8) } else { 0 }, victim) {
            (0 | 1, None) => members.push(join(&sim, &config, number, &history)),
            (0, Some(member)) => lock(&member).consumer.as_mut().unwrap().close(20 * SECOND),
            (1, Some(member)) => lock(&member).consumer = None,
            (2, _) => {
                let mut cluster = lock(&cluster);
                if let Some(node) = cluster.coordinator("g") {
                    cluster.stop_node(node).unwrap();
                    cluster.start_node(node).unwrap();
                }
            }
            (3 | 4, _) => chaos::do_harm(&sim, &cluster, &apis, &mut rng),
            _ => {}
        }
        let index = rng.usize(..3);
        (0..3).for_each(|_| producer.send(Record::new("t").partition(index as i32)).unwrap());
        written[index] += 3;
        let until = sim.now() + MS * rng.u32(..2500);
        while sim.now() < until {
            producer.poll(Some((until - sim.now()).min(50 * MS))).unwrap();
            let owned = Vec::from_iter(members.iter().flat_map(|member| lock(member).partitions()));
            assert!(faults || (0..3).all(|index| owned.iter().filter(|&own| *own == t(index)).count() < 2));
        }
    }

    chaos::heal(&sim, &cluster);
    members.push(join(&sim, &config, 99, &history));
    producer.flush_and_wait(HOUR).unwrap();
    let owned = || Vec::from_iter(members.iter().flat_map(|member| lock(member).partitions()));
    let is_settled = || hand_overs::is_settled(&owned()) && lock(&history).read == written;
    assert!(
        (0..180).any(|_| (sim.sleep(SECOND), is_settled()).1),
        "it did not settle: {:?} of {written:?}",
        lock(&history).read
    );
    members.iter().for_each(|member| lock(member).consumer = None);
    std::mem::take(&mut lock(&history))
}

#[test]
fn no_record_is_missed_and_none_comes_again_after_a_clean_hand_over() {
    let Some(runs) = chaos::each_seed(60, |seed| run(seed, true)) else { return };
    let has_repeats = |run: &&History| run.trace.len() as i64 > run.read.iter().sum();
    assert!(
        runs.iter().any(|run| has_repeats(&run))
            && runs.iter().map(|run| run.clean_hand_overs).sum::<usize>() > runs.len()
    );
}

#[test]
fn with_no_fault_each_partition_has_one_owner_and_each_record_comes_once() {
    chaos::each_seed(30, |seed| {
        let run = run(seed, false);
        assert_eq!(run.trace.len() as i64, run.read.iter().sum::<i64>());
    });
}

#[test]
fn a_seed_replays_exactly() {
    let run = |seed| run(seed, true);
    assert!((0..10).all(|seed| run(seed) == run(seed)) && run(1) != run(2));
}
