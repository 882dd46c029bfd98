//! The campaign's third workload: producers whose cluster is harmed, and replaced by others behind the same addresses.
//!
//! Each new cluster gives out the same producer ids again, and poses as any release, with topics of any limit.

use std::collections::BTreeMap;

use fastrand::Rng;

use super::chaos::Release;
use super::*;
use crate::client::Delivery;
use crate::producer::{Event, Producer, ProducerConfig, Record, TransactionState};
use crate::protocol::ApiKey;
use crate::testkit::sim::Conditions;

/// The second is written seldom, so that a producer often first meets it in a later cluster.
const TOPICS: [&str; 2] = ["t", "seldom"];

#[derive(Clone, Copy, Debug, PartialEq)]
enum Ending {
    Open,
    Stored(Option<i64>),
    Failed(Delivery),
}

/// Its place in the list of sends is its value.
#[derive(Debug)]
struct Send {
    writer: usize,
    topic: &'static str,
    partition: i32,
    ending: Ending,
}

/// Where a value was found. Clusters are numbered in order.
#[derive(Clone, Copy, Debug, PartialEq, PartialOrd)]
struct Place {
    cluster: usize,
    offset: i64,
}

struct Writer {
    number: usize,
    producer: Producer,
    /// The values of the open transaction.
    uncommitted: Vec<usize>,
    is_committing: bool,
}

#[derive(Debug, Default, PartialEq)]
struct Tally {
    stored: usize,
    failed: usize,
    commits: usize,
    replacements: usize,
}

struct Campaign {
    sim: Sim,
    rng: Rng,
    cluster: Arc<Mutex<EmbeddedCluster>>,
    replaced: Vec<EmbeddedCluster>,
    config: ClusterConfig,
    release: Release,
    writers: Vec<Writer>,
    writers_started: usize,
    sends: Vec<Send>,
    commits: Vec<Vec<usize>>,
}

impl Campaign {
    fn furnish_cluster(&mut self) {
        let mut cluster = lock(&self.cluster);
        self.release.impose_on(&mut cluster);
        for topic in TOPICS {
            chaos::create_with_any_limit(&mut cluster, topic, &mut self.rng);
        }
    }

    fn replace_cluster(&mut self) {
        let next = Release::draw(&mut self.rng);
        // With no topic ids, only its own id can tell a cluster from the last.
        if self.release == Release::V2_5 || next == Release::V2_5 || self.rng.bool() {
            self.config = self.config.clone().cluster_id(format!("number-{}", self.replaced.len()));
        }
        self.release = next;
        self.replaced.push(replace_cluster(&self.sim, &self.cluster, self.config.clone()));
        self.furnish_cluster();
        // A newcomer is given the producer id that an older producer has from the last cluster.
        if self.writers.len() < 5 {
            let is_transactional = self.rng.bool();
            self.start_writer(is_transactional);
        }
    }

    fn start_writer(&mut self, is_transactional: bool) {
        let mut config = ProducerConfig::from(client_config()).delivery_timeout(12 * SECOND);
        if is_transactional {
            config = config.transactional_id(format!("writer-{}", self.writers_started));
        }
        let producer = Producer::on_host(self.sim.host(), config).unwrap();
        self.writers_started += 1;
        self.writers.push(Writer {
            number: self.writers_started,
            producer,
            uncommitted: Vec::new(),
            is_committing: false,
        });
    }

    fn write(&mut self, index: usize) {
        let writer = &mut self.writers[index];
        if writer.producer.transaction_state() == Some(TransactionState::Ready) {
            writer.producer.begin_transaction().unwrap();
        }
        let topic = TOPICS[usize::from(self.rng.u8(..12) == 0)];
        let partition = self.rng.i32(0..2);
        for _ in 0..[1, 1, 1, 9][self.rng.usize(..4)] {
            let value = self.sends.len();
            let bytes = (value as u64).to_be_bytes();
            if writer
                .producer
                .send(Record::new(topic).partition(partition).value(&bytes).tag(value as u64))
                .is_ok()
            {
                self.sends.push(Send { writer: writer.number, topic, partition, ending: Ending::Open });
                writer.uncommitted.push(value);
            }
        }
    }

    fn commit(&mut self) {
        for writer in &mut self.writers {
            writer.is_committing |= writer.producer.commit_transaction().is_ok();
        }
    }

    /// Reads a writer's events and does what its state calls for. Says whether it can go on.
    fn step(&mut self, index: usize) -> bool {
        let writer = &mut self.writers[index];
        while let Some(event) = writer.producer.next_event() {
            match event {
                Event::Delivered(batch) => {
                    for record in batch.records() {
                        self.sends[record.tag as usize].ending = Ending::Stored(record.offset);
                    }
                }
                Event::Failed(batch) => {
                    for failed in batch.records() {
                        self.sends[failed.record.tag as usize].ending =
                            Ending::Failed(failed.error.delivery());
                    }
                }
                Event::Transaction { result, .. } => {
                    let values = std::mem::take(&mut writer.uncommitted);
                    if std::mem::take(&mut writer.is_committing) && result.is_ok() {
                        self.commits.push(values);
                    }
                }
                _ => {}
            }
        }
        match writer.producer.transaction_state() {
            Some(TransactionState::Uninitialized) => _ = writer.producer.init_transactions().unwrap(),
            Some(TransactionState::AbortableError) => _ = writer.producer.abort_transaction().unwrap(),
            Some(TransactionState::FatalError) => return false,
            _ => {}
        }
        true
    }

    fn run(&mut self, duration: Duration) {
        let end = self.sim.now() + duration;
        for _ in 0..100_000 {
            for index in (0..self.writers.len()).rev() {
                if !self.step(index) {
                    self.writers.remove(index);
                    self.start_writer(true);
                }
            }
            if self.sim.now() >= end {
                return;
            }
            let producers = self.writers.iter_mut().map(|writer| &mut writer.producer as &mut dyn Pollable);
            self.sim.drive_each(&mut Vec::from_iter(producers), end - self.sim.now()).unwrap();
        }
        panic!("a producer spins");
    }

    fn suffer(&mut self) {
        let apis =
            [ApiKey::PRODUCE, ApiKey::PRODUCE, ApiKey::METADATA, ApiKey::INIT_PRODUCER_ID, ApiKey::END_TXN];
        for _ in 0..30 {
            let index = self.rng.usize(..self.writers.len());
            self.write(index);
            let pause = Duration::from_millis([20, 600][self.rng.usize(..2)]).mul_f64(self.rng.f64());
            self.run(pause);
            match self.rng.u8(..12) {
                0 => self.replace_cluster(),
                1 | 2 => chaos::do_harm(&self.sim, &self.cluster, &apis, &mut self.rng),
                3..6 => self.commit(),
                _ => {}
            }
        }
    }

    /// Once the faults have stopped, each producer without transactions must succeed again, and so must a commit.
    fn recover(&mut self) {
        chaos::heal(&self.sim, &self.cluster);
        self.commit();
        self.run(30 * SECOND);
        // A producer that has been fenced finds out only when it next writes.
        let (sends, commits) = (self.sends.len(), self.commits.len());
        for _ in 0..2 {
            for index in 0..self.writers.len() {
                self.write(index);
            }
            self.commit();
            self.run(15 * SECOND);
        }
        let producers = self.writers.iter().map(|writer| &writer.producer);
        let states = Vec::from_iter(
            producers.filter_map(|it| Some((it.transaction_state()?, it.coordinator_error()))),
        );
        assert!(self.commits.len() > commits, "no transaction commits after the faults: {states:?}");
        for writer in self.writers.iter().filter(|writer| writer.producer.transaction_state().is_none()) {
            for send in self.sends[sends..].iter().filter(|send| send.writer == writer.number) {
                assert!(matches!(send.ending, Ending::Stored(_)), "{send:?} came after the faults");
            }
        }
    }

    fn find_values(&self) -> BTreeMap<usize, Place> {
        let (mut places, last) = (BTreeMap::new(), lock(&self.cluster));
        for (number, cluster) in self.replaced.iter().chain([&*last]).enumerate() {
            for (topic, partition) in TOPICS.into_iter().flat_map(|topic| [(topic, 0), (topic, 1)]) {
                for (value, offset) in numbers_in(cluster, topic, partition) {
                    let earlier = places.insert(value as usize, Place { cluster: number, offset });
                    assert_eq!(earlier, None, "{value} is written again in cluster {number}");
                }
            }
        }
        places
    }

    fn check(&self) -> Tally {
        let (places, mut newest) = (self.find_values(), BTreeMap::new());
        let mut tally =
            Tally { commits: self.commits.len(), replacements: self.replaced.len(), ..Tally::default() };
        for (value, send) in self.sends.iter().enumerate() {
            let place = places.get(&value).copied();
            match send.ending {
                Ending::Open => panic!("{value} never ended: {send:?}"),
                Ending::Stored(offset) => {
                    assert_eq!(place.map(|place| place.offset), offset, "{value} was acknowledged: {send:?}");
                    let before = newest.insert((send.writer, send.topic, send.partition), place);
                    assert!(before < Some(place), "{value} is out of order: {send:?}");
                    tally.stored += 1;
                }
                Ending::Failed(delivery) => {
                    assert!(
                        place.is_none() || delivery == Delivery::PerhapsWritten,
                        "{value} is written: {send:?}"
                    );
                    tally.failed += 1;
                }
            }
        }
        for values in &self.commits {
            let clusters = Vec::from_iter(values.iter().map(|value| places[value].cluster));
            assert!(
                clusters.windows(2).all(|pair| pair[0] == pair[1]),
                "the commit of {values:?} spans {clusters:?}"
            );
        }
        tally
    }
}

fn run(seed: u64) -> Tally {
    let mut rng = Rng::with_seed(seed);
    let sim =
        Sim::new(seed, Conditions { max_delay: Duration::from_millis(rng.u64(..30)), ..Conditions::PERFECT });
    let config = ClusterConfig::new().transaction_version(rng.i16(1..=2));
    let mut campaign = Campaign {
        cluster: start_cluster(&sim, config.clone()),
        release: Release::draw(&mut rng),
        sim,
        rng,
        replaced: Vec::new(),
        config,
        writers: Vec::new(),
        writers_started: 0,
        sends: Vec::new(),
        commits: Vec::new(),
    };
    campaign.furnish_cluster();
    campaign.start_writer(false);
    campaign.start_writer(true);
    campaign.suffer();
    campaign.recover();
    let tally = campaign.check();
    campaign.sim.end();
    tally
}

#[test]
fn no_seed_shows_an_anomaly() {
    let Some(runs) = chaos::each_seed(40, run) else { return };
    let sum = |count: fn(&Tally) -> usize| runs.iter().map(count).sum();
    let total = Tally {
        stored: sum(|run| run.stored),
        failed: sum(|run| run.failed),
        commits: sum(|run| run.commits),
        replacements: sum(|run| run.replacements),
    };
    println!("{total:?}");
    assert!(total.stored > 0 && total.failed > 0 && total.commits > 0 && total.replacements > 0);
}

#[test]
fn a_seed_replays_exactly() {
    assert!(run(0) == run(0) && run(1) != run(2));
}
