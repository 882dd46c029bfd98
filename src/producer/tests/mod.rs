//! The producer in the simulator, mostly against brokers whose answers each test writes. Those run both ways.

mod batching;
mod faults;
mod hooks;
mod idempotence;
mod lifecycle;
mod odd_clusters;
#[cfg(feature = "lz4")]
mod packing;
mod parts;
mod placing;
mod retries;
mod settings;
mod transactions;

use std::time::Duration;

use super::*;
use crate::client::Delivery::{self, NotWritten, PerhapsWritten};
use crate::client::tests::brokers::{Seen, partition, topic};
use crate::client::tests::{HOUR, MS, SECOND, World, assert_says};
use crate::protocol::messages::*;
use crate::protocol::{ApiKey, ErrorCode};
use crate::record::{BatchReader, Batches, ProducerStamp};

fn config() -> ProducerConfig {
    crate::client::tests::config().into()
}

fn eager() -> ProducerConfig {
    config().linger(Duration::ZERO)
}

/// Topic `one` has one partition on broker 0, `three` has three there, and `spread` has one on each broker.
struct Rig<'a> {
    world: &'a World,
    producer: Producer,
    requests_seen: usize,
}

fn cold(config: ProducerConfig, test: impl Fn(&mut Rig<'_>)) {
    crate::client::tests::both_ways(|world| {
        world.brokers().held.insert(ApiKey::PRODUCE);
        world.brokers().keeps_order = true;
        world.brokers().metadata.topics = vec![
            topic("one", 1, vec![partition(0, 0, 0)]),
            topic("three", 2, Vec::from_iter((0..3).map(|index| partition(index, 0, 0)))),
            topic("spread", 3, Vec::from_iter((0..3).map(|index| partition(index, index, 0)))),
        ];
        let producer = Producer::on_host(world.sim.host(), config.clone()).unwrap();
        let mut rig = Rig { world, producer, requests_seen: 0 };
        test(&mut rig);
        rig.assert_nothing_leaks();
    });
}

/// With the three topics' metadata already there.
fn warm(config: ProducerConfig, test: impl Fn(&mut Rig<'_>)) {
    cold(config, |rig| {
        for name in ["one", "three", "spread"] {
            rig.producer.partitions_for_and_wait(name, HOUR).unwrap();
        }
        rig.pass(2 * SECOND);
        test(rig);
    });
}

/// A Produce request, as a broker saw it.
struct Request {
    seen: Seen,
    batches: Vec<SentBatch>,
}

#[derive(Debug)]
struct SentBatch {
    partition: i32,
    stamp: Option<ProducerStamp>,
    /// The number that starts each value.
    numbers: Vec<u64>,
    bytes: bytes::Bytes,
}

impl Request {
    /// The epoch, the base sequence and the numbers of its only batch.
    fn numbering(&self) -> (i16, i32, Vec<u64>) {
        let [batch] = &self.batches[..] else { panic!("{:?}", self.batches) };
        (batch.stamp.unwrap().epoch, batch.stamp.unwrap().base_sequence, batch.numbers.clone())
    }

    fn numbers(&self) -> Vec<u64> {
        self.batches.iter().flat_map(|batch| batch.numbers.clone()).collect()
    }
}

/// How one record ended.
#[derive(Clone, Debug, PartialEq)]
enum End {
    At(Option<i64>),
    Failed(Delivery, Option<ErrorCode>),
}

fn at(offset: i64) -> End {
    End::At(Some(offset))
}

fn value(number: u64, size: usize) -> Vec<u8> {
    [&number.to_be_bytes()[..], &vec![0; size - 8]].concat()
}

fn stored(offset: i64) -> ProducePartitionResponse {
    ProducePartitionResponse::default().base_offset(offset)
}

fn refused(code: ErrorCode) -> ProducePartitionResponse {
    stored(-1).error_code(code)
}

impl Rig<'_> {
    /// The number is both the record's tag and its value.
    fn send(&mut self, topic: &str, partition: i32, number: u64) {
        self.send_sized(topic, partition, number, 8).unwrap();
    }

    fn send_sized(&mut self, topic: &str, partition: i32, number: u64, size: usize) -> Result<(), SendError> {
        self.producer.send(Record::new(topic).partition(partition).value(&value(number, size)).tag(number))
    }

    fn pass(&mut self, duration: Duration) -> usize {
        self.world.pass(&mut self.producer, duration)
    }

    /// Those that have come since the last call, once a moment has passed.
    fn requests(&mut self) -> Vec<Request> {
        self.pass(Duration::from_micros(1));
        let all = self.world.brokers().seen(ApiKey::PRODUCE);
        let new = &all[std::mem::replace(&mut self.requests_seen, all.len())..];
        let read = |data: ProducePartition| {
            let (bytes, mut reader) = (data.records.unwrap(), BatchReader::new());
            let [batch] = Vec::from_iter(Batches::new(&bytes).flatten())[..] else { panic!("not one batch") };
            let number = |record: crate::record::Record<'_>| {
                u64::from_be_bytes(*record.value().unwrap().first_chunk().unwrap())
            };
            let numbers = reader.records(&batch).unwrap().map(Result::unwrap).map(number).collect();
            SentBatch { partition: data.index, stamp: batch.producer(), numbers, bytes: bytes.clone() }
        };
        let decode = |seen: &Seen| {
            let topics = seen.decode::<ProduceRequest>().topic_data;
            Request {
                seen: seen.clone(),
                batches: topics.into_iter().flat_map(|topic| topic.partition_data).map(read).collect(),
            }
        };
        new.iter().map(decode).collect()
    }

    /// Waits for the next request, which must come alone.
    #[track_caller]
    fn request(&mut self) -> Request {
        for _ in 0..3000 {
            match &mut self.requests() {
                none if none.is_empty() => self.pass(MS),
                one if one.len() == 1 => return one.remove(0),
                many => panic!("{} requests came together", many.len()),
            };
        }
        panic!("no request came");
    }

    /// Sends each number to topic `one` in a request of its own.
    #[track_caller]
    fn pipeline<const N: usize>(&mut self, numbers: [u64; N]) -> [Request; N] {
        numbers.map(|number| {
            self.send("one", 0, number);
            self.request()
        })
    }

    /// Has record 0 stored at offset 0 of topic `one`, so that batches may be pipelined.
    fn prove(&mut self) {
        let [first] = self.pipeline([0]);
        self.answer(&first, stored(0));
        assert_eq!(self.endings(), [(0, at(0))]);
    }

    /// So that metadata need not queue behind a request that the test holds on broker 0.
    fn connect_for_metadata(&mut self) {
        self.send("spread", 1, 9);
        self.store_all();
        self.events();
    }

    /// Gives every partition in the request this result.
    fn answer(&mut self, request: &Request, result: ProducePartitionResponse) {
        let topics = request.seen.decode::<ProduceRequest>().topic_data.into_iter().map(|topic| {
            let results =
                Vec::from_iter(topic.partition_data.iter().map(|data| result.clone().index(data.index)));
            ProduceTopicResponse::default()
                .name(topic.name)
                .topic_id(topic.topic_id)
                .partition_responses(results)
        });
        self.world
            .brokers()
            .answer(&request.seen, &ProduceResponse::default().responses(Vec::from_iter(topics)));
        self.pass(Duration::from_micros(1));
    }

    /// Answers every request until no record is pending, and gives their batches.
    fn store_all(&mut self) -> Vec<SentBatch> {
        let mut batches = Vec::new();
        while self.producer.pending_records() > 0 {
            self.pass(MS);
            for request in self.requests() {
                self.answer(&request, stored(0));
                batches.extend(request.batches);
            }
        }
        batches
    }

    fn events(&mut self) -> Vec<Event> {
        self.pass(Duration::from_micros(1));
        std::iter::from_fn(|| self.producer.next_event()).collect()
    }

    /// Each record that has ended, by its tag. There must be no other event.
    #[track_caller]
    fn endings(&mut self) -> Vec<(u64, End)> {
        self.events().iter().flat_map(endings_in).collect()
    }

    #[track_caller]
    fn failure(&mut self) -> Failed {
        match self.events().pop() {
            Some(Event::Failed(failed)) => failed,
            other => panic!("{other:?}"),
        }
    }

    fn assert_nothing_leaks(&mut self) {
        let closed = self.producer.close_and_wait(Duration::ZERO);
        let is_failure =
            |event: &Event| matches!(event, Event::Failed(_) | Event::Transaction { result: Err(_), .. });
        assert_eq!(closed.is_err(), self.events().iter().any(is_failure));
        assert_eq!((self.producer.pending_records(), self.producer.metrics().buffer_used), (0, 0));
        assert_eq!(crate::Pollable::next_deadline(&self.producer), None);
    }
}

#[track_caller]
fn endings_in(event: &Event) -> Vec<(u64, End)> {
    match event {
        Event::Delivered(batch) => {
            batch.records().map(|record| (record.tag, End::At(record.offset))).collect()
        }
        Event::Failed(batch) => {
            let end = |error: &DeliveryError| End::Failed(error.delivery(), error.code());
            batch.records().map(|failed| (failed.record.tag, end(failed.error))).collect()
        }
        other => panic!("{other:?}"),
    }
}
