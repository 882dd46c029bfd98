//! What ten times the partitions, topics, connections or records costs a client for each of them, on default settings.
//! The embedded cluster has a thread of its own, and only the client's thread is measured.

#[path = "../tests/support/counting.rs"]
mod counting;

use std::time::Duration;

use counting::{HELD, PEAK};
use kloop::Pollable;
use kloop::consumer::{self, Consumer, ConsumerConfig, OffsetReset, TopicPartition};
use kloop::producer::{self, Producer, ProducerConfig, Record, SendError};
use kloop::testkit::{ClusterConfig, EmbeddedCluster};
use rustix::time::{ClockId, clock_gettime};

const ROUNDS: usize = 7;
const POLL_EVERY: u64 = 1000;

#[derive(Clone, Copy)]
struct Shape {
    nodes: u16,
    topics: usize,
    partitions: i32,
    records: u64,
}

const SMALL: Shape = Shape { nodes: 1, topics: 1, partitions: 100, records: 150_000 };
/// Each unit keeps its share of the records.
const LARGE: Shape = Shape { records: 10 * SMALL.records, ..SMALL };
const PAIRS: [(&str, Shape, Shape); 4] = [
    ("partitions", SMALL, Shape { partitions: 1000, ..LARGE }),
    ("topics", Shape { topics: 100, partitions: 1, ..SMALL }, Shape { topics: 1000, partitions: 1, ..LARGE }),
    ("connections", Shape { nodes: 3, partitions: 3, ..SMALL }, Shape { nodes: 30, partitions: 30, ..LARGE }),
    ("records", SMALL, LARGE),
];

fn produce(servers: &str, names: &[String], shape: Shape) {
    let mut producer = Producer::new(ProducerConfig::new(servers)).unwrap();
    let topics = Vec::from_iter(names.iter().map(|name| producer.topic(name).unwrap()));
    let poll = |producer: &mut Producer, timeout: Option<Duration>| {
        producer.poll(timeout).unwrap();
        while let Some(event) = producer.next_event() {
            assert!(matches!(event, producer::Event::Delivered(_)), "{event:?}");
        }
    };
    for number in 0..shape.records {
        let key = number.to_be_bytes();
        let record = Record::new(&topics[number as usize % topics.len()]).key(&key).value(&[7; 100]);
        while let Err(error) = producer.send(record.clone()) {
            assert_eq!(error, SendError::Full);
            poll(&mut producer, None);
        }
        if number % POLL_EVERY == 0 {
            poll(&mut producer, Some(Duration::ZERO));
        }
    }
    while producer.pending_records() > 0 {
        poll(&mut producer, None);
    }
}

fn consume(servers: &str, names: &[String], shape: Shape) {
    let mut consumer =
        Consumer::new(ConsumerConfig::new(servers).offset_reset(OffsetReset::Earliest)).unwrap();
    let all = names
        .iter()
        .flat_map(|name| (0..shape.partitions).map(move |index| TopicPartition::new(name, index)));
    consumer.assign(all).unwrap();
    let mut read = 0;
    while read < shape.records {
        consumer.poll(None).unwrap();
        while let Some(event) = consumer.next_event() {
            let consumer::Event::Records(records) = event else { panic!("{event:?}") };
            read += records.iter().map(std::hint::black_box).count() as u64;
        }
    }
}

/// CPU seconds and peak bytes, of the producer and then of the consumer.
fn costs(shape: Shape) -> [[f64; 2]; 2] {
    let mut cluster = EmbeddedCluster::new(ClusterConfig::new().nodes(shape.nodes)).unwrap();
    let names = Vec::from_iter((0..shape.topics).map(|number| format!("topic-{number}")));
    names.iter().for_each(|name| cluster.create_topic(name, shape.partitions).unwrap());
    let cluster = cluster.spawn().unwrap();
    [produce, consume].map(|run| {
        let (held, started) = (HELD.get(), clock_gettime(ClockId::ThreadCPUTime));
        PEAK.set(held);
        run(cluster.bootstrap_servers(), &names, shape);
        let spent = Duration::try_from(clock_gettime(ClockId::ThreadCPUTime) - started).unwrap();
        [spent.as_secs_f64(), (PEAK.get() - held) as f64]
    })
}

fn main() {
    println!(
        "| Ten times the | Producer's CPU | Its memory | Consumer's CPU | Its memory |\n|---|--:|--:|--:|--:|"
    );
    for (name, small, large) in PAIRS {
        let rounds = [(); ROUNDS].map(|()| (costs(small), costs(large)));
        let medians = [0, 1, 2, 3].map(|column| {
            let mut ratios = rounds
                .map(|(small, large)| large.as_flattened()[column] / small.as_flattened()[column] / 10.0);
            ratios.sort_by(f64::total_cmp);
            format!("{:.2}", ratios[ROUNDS / 2])
        });
        println!("| {name} | {} |", medians.join(" | "));
    }
}
