//! What concurrent handlers gain, and what forwarding whole batches saves. The embedded cluster has a thread of its own.

use std::cell::Cell;
use std::convert::Infallible;
use std::time::{Duration, Instant};

use kloop::Pollable;
use kloop::common::PollSet;
use kloop::consumer::{Consumer, ConsumerConfig, Event, OffsetReset, TopicPartition};
use kloop::producer::{self, Producer, ProducerConfig, Record, SendError};
use kloop::record::Compression;
use kloop::runtime::{Concurrency, Driver};
use kloop::testkit::{ClusterConfig, ClusterThread, EmbeddedCluster};
use rustix::time::{ClockId, clock_gettime};
use tokio::sync::Notify;

const ROUNDS: usize = 7;
const KEYS: u32 = 1000;
const HANDLER_TIME: Duration = Duration::from_millis(10);
const RECORDS: u64 = 300_000;

fn zstd_producer(cluster: &ClusterThread) -> Producer {
    Producer::new(ProducerConfig::new(cluster.bootstrap_servers()).compression(Compression::Zstd)).unwrap()
}

fn read_reports(producer: &mut Producer) {
    while let Some(event) = producer.next_event() {
        assert!(matches!(event, producer::Event::Delivered(_)), "{event:?}");
    }
}

fn retry_while_full(producer: &mut Producer, mut send: impl FnMut(&mut Producer) -> Result<(), SendError>) {
    while let Err(error) = send(producer) {
        assert_eq!(error, SendError::Full);
        producer.poll(None).unwrap();
        read_reports(producer);
    }
}

/// One partition of JSON records of about 200 bytes, with keys drawn at random.
fn filled_cluster() -> ClusterThread {
    let mut cluster = EmbeddedCluster::new(ClusterConfig::new().nodes(1)).unwrap();
    cluster.create_topic("source", 1).unwrap();
    cluster.create_topic("copy", 1).unwrap();
    let cluster = cluster.spawn().unwrap();
    let mut producer = zstd_producer(&cluster);
    let mut rng = fastrand::Rng::with_seed(1);
    for number in 0..RECORDS {
        let key = format!("customer-{}", rng.u32(..KEYS));
        let value = format!(
            r#"{{"order":{number},"customer":"{key}","trace":"{:032x}","status":"{}","cents":{},"warehouse":"north-{}","lines":[{{"sku":"A-{}","count":{}}}],"is_gift":false}}"#,
            rng.u128(..),
            ["paid", "packed", "shipped"][rng.usize(..3)],
            rng.u32(..100_000),
            rng.u8(..12),
            rng.u16(..),
            rng.u8(1..9),
        );
        retry_while_full(&mut producer, |producer| {
            producer.send(Record::new("source").key(&key).value(&value))
        });
    }
    producer.close_and_wait(Duration::from_secs(60)).unwrap();
    cluster
}

fn consumer(cluster: &ClusterThread, whole_batches: bool) -> Consumer {
    let config = ConsumerConfig::new(cluster.bootstrap_servers()).offset_reset(OffsetReset::Earliest);
    let mut consumer = Consumer::new(config.whole_batches(whole_batches)).unwrap();
    consumer.assign([TopicPartition::new("source", 0)]).unwrap();
    consumer
}

/// Records a second, from the first handler's start until `200 * limit` have finished.
async fn handling_rate(cluster: &ClusterThread, limit: usize) -> f64 {
    let consumer =
        Driver::tokio(tokio::runtime::Handle::current()).consumer(consumer(cluster, false)).unwrap();
    let (started, handled, finished) = (Cell::new(None), Cell::new(0), Notify::new());
    let handler = async |_| {
        started.set(started.get().or(Some(Instant::now())));
        tokio::time::sleep(HANDLER_TIME).await;
        handled.set(handled.get() + 1);
        if handled.get() == 200 * limit {
            finished.notify_one();
        }
        Ok::<(), Infallible>(())
    };
    tokio::select! {
        ended = consumer.handle_in_key_order(Concurrency::new(limit), &handler) => panic!("{ended:?}"),
        () = finished.notified() => handled.get() as f64 / started.get().unwrap().elapsed().as_secs_f64(),
    }
}

/// Nanoseconds of this thread's CPU time for each record, to fetch it and to have its copy acknowledged.
fn copying_cost(cluster: &ClusterThread, whole_batches: bool) -> f64 {
    let (mut consumer, mut producer) = (consumer(cluster, whole_batches), zstd_producer(cluster));
    let target = producer.topic("copy").unwrap();
    let mut set = PollSet::new().unwrap();
    set.add(&consumer).unwrap();
    set.add(&producer).unwrap();
    let started = clock_gettime(ClockId::ThreadCPUTime);
    while producer.metrics().records_delivered < RECORDS {
        set.poll(&mut [&mut consumer, &mut producer], None).unwrap();
        read_reports(&mut producer);
        while let Some(event) = consumer.next_event() {
            match event {
                Event::Batch(batch) => {
                    retry_while_full(&mut producer, |producer| {
                        producer.send_batch(&target, 0, &batch, 0).map(drop)
                    });
                }
                Event::Records(records) => {
                    for record in &records {
                        let copy = Record::new(&target).partition(0).timestamp(record.timestamp());
                        let copy = copy.nullable_key(record.key()).nullable_value(record.value());
                        retry_while_full(&mut producer, |producer| producer.send(copy.clone()));
                    }
                }
                other => panic!("{other:?}"),
            }
        }
    }
    Duration::try_from(clock_gettime(ClockId::ThreadCPUTime) - started).unwrap().as_nanos() as f64
        / RECORDS as f64
}

/// The medians of two figures that are measured in turn, and that of their ratio.
fn medians(mut measure: impl FnMut() -> [f64; 2]) -> [f64; 3] {
    let rounds = [(); ROUNDS].map(|()| measure()).map(|[one, other]| [one, other, one / other]);
    [0, 1, 2].map(|column| {
        let mut figures = rounds.map(|round| round[column]);
        figures.sort_by(f64::total_cmp);
        figures[ROUNDS / 2]
    })
}

fn main() {
    let cluster = filled_cluster();
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
    let [many, one, ratio] =
        medians(|| [100, 1].map(|limit| runtime.block_on(handling_rate(&cluster, limit))));
    println!("100 handlers: {many:.0} records a second; one: {one:.1}; ratio {ratio:.1}");
    let [whole, unpacked, ratio] =
        medians(|| [true, false].map(|whole_batches| copying_cost(&cluster, whole_batches)));
    println!("forwarded whole: {whole:.0} ns a record; unpacked and packed: {unpacked:.0}; ratio {ratio:.3}");
}
