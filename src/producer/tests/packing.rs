//! Long jobs in slices. With a work budget of zero, each poll does one slice of each.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use super::*;
use crate::Pollable;
use crate::client::{Cluster, PartitionMetadata};
use crate::common::NodeId;
use crate::record::Compression;

/// Of lz4.
const SLICE: usize = 64 << 10;

fn with_no_time(config: ProducerConfig) -> ProducerConfig {
    config.client(|client| client.work_budget(Duration::ZERO))
}

fn connected(config: ProducerConfig, test: impl Fn(&mut Rig<'_>)) {
    warm(with_no_time(config).compression(Compression::Lz4).idempotence(false), |rig| {
        (0..3).for_each(|partition| rig.send("spread", partition, 0));
        rig.store_all();
        test(rig);
    });
}

fn batches_sent_by_a_poll(rig: &mut Rig<'_>) -> u64 {
    let before = rig.producer.metrics().batches_sent;
    rig.producer.poll(Some(Duration::ZERO)).unwrap();
    rig.producer.metrics().batches_sent - before
}

#[test]
fn a_request_is_compressed_over_several_polls_and_counts_its_compressed_size() {
    connected(eager().max_request_size(2 * SLICE), |rig| {
        for partition in 0..3 {
            rig.send_sized("three", partition, partition as u64, SLICE + 100).unwrap();
        }
        for _ in 0..5 {
            assert_eq!(batches_sent_by_a_poll(rig), 0);
            assert!(rig.producer.next_deadline().unwrap() <= rig.world.sim.now());
        }
        assert_eq!(batches_sent_by_a_poll(rig), 3);
        assert_eq!(rig.request().numbers(), [0, 1, 2]);
    });
}

#[test]
fn a_busy_broker_does_not_take_every_turn_to_compress() {
    connected(eager().batch_size(SLICE), |rig| {
        for (partition, number) in [(0, 1), (0, 2), (0, 3), (0, 4), (1, 5), (2, 6)] {
            rig.send_sized("spread", partition, number, SLICE + 100).unwrap();
        }
        assert_eq!([(); 6].map(|()| batches_sent_by_a_poll(rig)), [0, 1, 0, 1, 0, 1]);
        let client = rig.producer.network_client();
        let in_flight =
            |id| client.in_flight_request_count_to(client.metadata().cluster().node(NodeId(id)).unwrap());
        assert_eq!([0, 1, 2].map(in_flight), [1; 3]);
        assert_eq!(rig.store_all().len(), 6);
    });
}

#[test]
fn a_batch_that_fails_while_half_compressed_keeps_its_records_and_spoils_no_other() {
    connected(eager(), |rig| {
        rig.send_sized("one", 0, 1, 3 * SLICE).unwrap();
        assert_eq!(batches_sent_by_a_poll(rig), 0);
        rig.world.sim.sleep(HOUR);
        let failed = rig.failure();
        assert_eq!(failed.records().next().unwrap().record.value, Some(&value(1, 3 * SLICE)[..]));

        rig.send_sized("one", 0, 2, 2 * SLICE).unwrap();
        assert_eq!(rig.store_all()[0].numbers, [2]);
    });
}

/// Counts the records that have been placed.
struct Counting(Arc<AtomicU64>);

impl Partitioner for Counting {
    fn partition(&mut self, _: &Record<'_>, _: &[PartitionMetadata], _: &Cluster) -> Option<i32> {
        self.0.fetch_add(1, Ordering::Relaxed);
        Some(0)
    }
}

const BURST: u64 = 1000;

fn send_unplaced(rig: &mut Rig<'_>, numbers: std::ops::Range<u64>) {
    for number in numbers {
        rig.producer.send(Record::new("one").value(&value(number, 100))).unwrap();
    }
}

/// Sends a burst, and polls until its metadata has come.
fn begin_placing(rig: &mut Rig<'_>) -> impl Fn() -> u64 + use<> {
    let count = Arc::new(AtomicU64::new(0));
    rig.producer.set_partitioner(Counting(Arc::clone(&count)));
    let placed = move || count.load(Ordering::Relaxed);
    send_unplaced(rig, 0..BURST);
    while placed() == 0 {
        rig.world.sim.drive(rig.world.drive, &mut rig.producer, SECOND);
    }
    placed
}

fn assert_stored_in_order(rig: &mut Rig<'_>, count: u64) {
    assert!(rig.store_all().into_iter().flat_map(|batch| batch.numbers).eq(0..count));
}

#[test]
fn a_burst_that_waited_for_metadata_is_placed_over_several_polls() {
    cold(with_no_time(eager()), |rig| {
        let placed = begin_placing(rig);
        assert!(placed() < BURST / 5);
        assert!(rig.producer.next_deadline().unwrap() <= rig.world.sim.now());
        assert_stored_in_order(rig, BURST);
    });
}

#[test]
fn a_sender_that_outruns_the_polls_ends_the_queue_itself() {
    cold(with_no_time(eager()), |rig| {
        let placed = begin_placing(rig);
        send_unplaced(rig, BURST..3 * BURST);
        assert_eq!(placed(), 3 * BURST);
        assert_stored_in_order(rig, 3 * BURST);
    });
}

#[test]
fn records_whose_metadata_has_come_do_not_time_out_for_want_of_it() {
    cold(with_no_time(eager()).metadata_timeout(10 * SECOND), |rig| {
        let _ = begin_placing(rig);
        rig.world.sim.sleep(11 * SECOND);
        assert_stored_in_order(rig, BURST);
    });
}

#[test]
fn has_events_is_true_while_one_is_unread_and_the_deadline_does_not_mind() {
    connected(eager(), |rig| {
        let mut unread = 0;
        while rig.producer.has_events() {
            assert!(rig.producer.next_deadline().unwrap() > rig.world.sim.now());
            assert!(rig.producer.next_event().is_some());
            unread += 1;
        }
        assert_eq!(unread, 3);
    });
}
