//! The producer against the embedded cluster under seeded faults, lost responses among them.

use std::collections::BTreeSet;

use fastrand::Rng;

use super::*;
use crate::common::lock;
use crate::record::Compression;
use crate::testkit::sim::{Drive, Sim};
use crate::testkit::tests::{chaos, client_config, start_cluster};
use crate::testkit::{ClusterConfig, Effect, Fault};

const RECORDS: u64 = 80;

struct Run {
    sim: Sim,
    drive: Drive,
    producer: Producer,
    /// Each record's number, partition and ending, in the order of the events.
    trace: Vec<(u64, Option<i32>, End)>,
    polls_left: usize,
}

impl Run {
    fn poll(&mut self, timeout: Duration) {
        self.polls_left = self.polls_left.checked_sub(1).expect("the producer spins");
        self.sim.drive(self.drive, &mut self.producer, timeout);
        while let Some(event) = self.producer.next_event() {
            let partition = match &event {
                Event::Delivered(batch) => Some(batch.partition()),
                Event::Failed(batch) => batch.partition(),
                other => panic!("{other:?}"),
            };
            self.trace.extend(endings_in(&event).into_iter().map(|(number, end)| (number, partition, end)));
        }
    }

    fn finish(&mut self) {
        while self.producer.pending_records() > 0 {
            let before = self.sim.now();
            self.poll(HOUR);
            assert!(self.sim.now() - before < HOUR, "the producer hangs");
        }
    }

    /// Gives the trace, once it has been held to the logs.
    fn check(mut self, accepted: &BTreeSet<u64>, halts: bool) -> Vec<(u64, Option<i32>, End)> {
        let calm = self.sim.now() + 60 * SECOND;
        while self.sim.now() < calm {
            self.poll(calm - self.sim.now());
        }
        assert_eq!(self.producer.metrics().buffer_used, 0);
        assert!(
            self.trace.len() == accepted.len()
                && BTreeSet::from_iter(self.trace.iter().map(|entry| entry.0)) == *accepted
        );

        let stored = chaos::read_numbers(&self.sim);
        for (number, partition, end) in &self.trace {
            match (end, stored.get(number)) {
                (&End::At(offset), place) => {
                    assert_eq!(place.copied(), partition.zip(offset), "record {number}")
                }
                (End::Failed(NotWritten, _), place) => {
                    assert_eq!(place, None, "record {number} was not written")
                }
                (End::Failed(PerhapsWritten, _), _) => {}
            }
        }
        for partition in 0..3 {
            assert!(
                stored.values().filter(|place| place.0 == partition).is_sorted(),
                "the log is out of order"
            );
            assert!(
                self.trace
                    .iter()
                    .filter(|entry| entry.1 == Some(partition))
                    .is_sorted_by_key(|entry| entry.0)
            );
            // A record that failed before it had a partition might have been this one's.
            let may_be_here = |entry: &&(u64, Option<i32>, End)| entry.1.is_none_or(|own| own == partition);
            let missing = self
                .trace
                .iter()
                .filter(may_be_here)
                .map(|entry| entry.0)
                .filter(|number| !stored.contains_key(number));
            let last_stored =
                stored.iter().filter(|(_, place)| place.0 == partition).map(|(&number, _)| number).max();
            assert!(
                !halts || missing.min().is_none_or(|first| last_stored < Some(first)),
                "the log has a gap"
            );
        }
        self.trace
    }
}

/// A `harsh` run also has short timeouts and final errors, so that records fail.
fn run(seed: u64, is_harsh: bool) -> Vec<(u64, Option<i32>, End)> {
    let mut rng = Rng::with_seed(seed);
    let sim = chaos::rough_network(seed, &mut rng);
    let cluster = start_cluster(&sim, ClusterConfig::new());
    let halts = is_harsh && rng.u8(..4) == 0;
    let config = ProducerConfig::from(client_config().max_in_flight(rng.usize(1..=5)))
        .linger(MS * rng.u32(..20))
        .batch_size(rng.usize(..1500))
        .buffer_memory(rng.usize(5000..40_000))
        .connections_per_broker(rng.u32(1..3))
        .compression(if cfg!(feature = "snappy") && rng.bool() {
            Compression::Snappy
        } else {
            Compression::None
        })
        .delivery_timeout(if is_harsh { 5020 * MS + MS * rng.u32(..3000) } else { HOUR })
        .metadata_timeout(HOUR)
        .retries(if is_harsh { rng.u32(1..20) } else { u32::MAX })
        .halt_on_failure(halts);
    let producer = Producer::on_host(sim.host(), config).unwrap();
    let drive = if rng.bool() { Drive::Waiting } else { Drive::Nested };
    let mut run = Run { sim, drive, producer, trace: Vec::new(), polls_left: 50_000 };

    let (mut number, mut accepted) = (0, BTreeSet::new());
    while number < RECORDS {
        if rng.u8(..) < 20 {
            let apis = [ApiKey::PRODUCE, ApiKey::PRODUCE, ApiKey::METADATA, ApiKey::INIT_PRODUCER_ID];
            chaos::do_harm(&run.sim, &cluster, &apis, &mut rng);
        }
        if is_harsh && rng.u8(..) < 6 {
            let code = if rng.bool() { ErrorCode::MESSAGE_TOO_LARGE } else { ErrorCode::INVALID_RECORD };
            lock(&cluster).inject(Fault::new(ApiKey::PRODUCE, Effect::Error(code)));
        }
        for _ in 0..rng.u8(..4) {
            let (bytes, key) = (value(number, rng.usize(8..200)), [rng.u8(..)]);
            match run
                .producer
                .send(Record::new("t").nullable_key(rng.bool().then_some(&key)).value(&bytes).tag(number))
            {
                Err(SendError::Full) => break,
                Err(SendError::Halted { .. }) => {}
                other => assert!(other.is_ok() && accepted.insert(number)),
            }
            number += 1;
        }
        run.poll(MS * rng.u32(..300));
    }
    chaos::heal(&run.sim, &cluster);
    run.finish();
    run.check(&accepted, halts)
}

/// PRO-13, PRO-16, PRO-22
#[test]
fn every_record_is_acknowledged_and_is_there_once_in_order_at_its_offset() {
    let Some(runs) = chaos::each_seed(400, |seed| run(seed, false)) else { return };
    assert!(runs.iter().all(
        |trace| trace.len() as u64 >= RECORDS && trace.iter().all(|entry| matches!(entry.2, End::At(_)))
    ));
}

/// PRO-17, PRO-18, PRO-25
#[test]
fn when_records_fail_none_is_doubled_or_reordered_and_none_called_not_written_is_there() {
    let Some(runs) = chaos::each_seed(400, |seed| run(seed, true)) else { return };
    let kind =
        |entry: &(_, _, End)| if let End::Failed(delivery, _) = entry.2 { 1 + delivery as u8 } else { 0 };
    assert_eq!(
        BTreeSet::from_iter(runs.iter().flatten().map(kind)).len(),
        3,
        "the faults should bring every kind of ending"
    );
}

#[test]
fn a_seed_replays_exactly() {
    assert!((0..10).all(|seed| run(seed, true) == run(seed, true)) && run(1, true) != run(2, true));
}
