//! The handles on the embedded cluster. Each test runs on a driver thread under a bare executor, and on Tokio.
#![cfg(all(unix, feature = "tokio", feature = "testkit"))]

mod cancelling;
mod key_order;
mod paused_time;
mod reading;
mod record_stream;
mod sending_all;
mod writing;

use std::future::poll_fn;
use std::pin::Pin;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::task::Poll;
use std::time::Duration;

use kloop::admin::{Admin, AdminConfig, NewTopic};
use kloop::consumer::{Consumer, ConsumerConfig, Event, OffsetReset, Records};
use kloop::producer::{Producer, ProducerConfig, Record};
use kloop::runtime::{AdminHandle, ConsumerHandle, Driver, ProducerHandle, ShareConsumerHandle};
use kloop::testkit::{ClusterConfig, ClusterThread, EmbeddedCluster};

const PATIENCE: Duration = Duration::from_secs(120);
const TOPIC: &str = "orders";

struct Rig {
    driver: Driver,
    cluster: ClusterThread,
}

impl Rig {
    fn new(driver: Driver) -> Self {
        let mut cluster = EmbeddedCluster::new(ClusterConfig::new()).unwrap();
        cluster.create_topic(TOPIC, 1).unwrap();
        Self { driver, cluster: cluster.spawn().unwrap() }
    }

    fn producer(&self, change: impl FnOnce(ProducerConfig) -> ProducerConfig) -> ProducerHandle {
        let config = ProducerConfig::new(self.cluster.bootstrap_servers()).linger(Duration::ZERO);
        self.driver.producer(Producer::new(change(config)).unwrap()).unwrap()
    }

    fn consumer(&self, change: impl FnOnce(ConsumerConfig) -> ConsumerConfig) -> ConsumerHandle {
        let config = ConsumerConfig::new(self.cluster.bootstrap_servers()).group_id("readers");
        let handle = self
            .driver
            .consumer(Consumer::new(change(config.offset_reset(OffsetReset::Earliest))).unwrap())
            .unwrap();
        handle.with(|consumer| consumer.subscribe([TOPIC])).unwrap();
        handle
    }

    fn admin(&self) -> AdminHandle {
        self.driver.admin(Admin::new(AdminConfig::new(self.cluster.bootstrap_servers())).unwrap()).unwrap()
    }

    fn committed(&self) -> Option<i64> {
        self.cluster.with(|cluster| cluster.committed_offset("readers", TOPIC, 0))
    }
}

fn tokio_runtime() -> tokio::runtime::Runtime {
    tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap()
}

/// A lost wake-up fails the test, where it would hang.
fn both_drivers(test: impl AsyncFn(Rig) + Send + 'static) {
    let (alive, ended) = mpsc::channel::<()>();
    let runner = std::thread::spawn(move || {
        let _alive = alive;
        pollster::block_on(test(Rig::new(Driver::thread().unwrap())));
        let runtime = tokio_runtime();
        runtime.block_on(test(Rig::new(Driver::tokio(runtime.handle().clone()))));
    });
    assert_eq!(ended.recv_timeout(PATIENCE), Err(RecvTimeoutError::Disconnected), "it hangs");
    runner.join().unwrap();
}

async fn poll_once<F: Future>(mut future: Pin<&mut F>) -> Poll<F::Output> {
    poll_fn(|cx| Poll::Ready(future.as_mut().poll(cx))).await
}

fn record(value: &str) -> Record<'_> {
    Record::new(TOPIC).value(value)
}

fn records_of(event: Option<Event>) -> Option<Records> {
    match event.unwrap() {
        Event::Records(records) => Some(records),
        Event::Assigned(_) => None,
        other => panic!("{other:?}"),
    }
}

fn values(records: &Records) -> impl Iterator<Item = String> {
    records.iter().map(|record| str::from_utf8(record.value().unwrap()).unwrap().to_owned())
}

/// Reads at least this many, and marks them done.
async fn read(consumer: &ConsumerHandle, count: usize) -> Vec<String> {
    let mut read = Vec::new();
    while read.len() < count {
        if let Some(records) = records_of(consumer.next_event().await) {
            read.extend(values(&records));
            records.done();
        }
    }
    read
}

#[test]
fn handles_and_their_futures_cross_threads() {
    fn is_shared<T: Clone + Send + Sync + 'static>() {}
    is_shared::<(Driver, ProducerHandle, ConsumerHandle, ShareConsumerHandle, AdminHandle)>();

    let runtime = tokio::runtime::Builder::new_multi_thread().worker_threads(3).enable_all().build().unwrap();
    for driver in [Driver::thread().unwrap(), Driver::tokio(runtime.handle().clone())] {
        let rig = Rig::new(driver);
        let (producer, consumer) = (rig.producer(|it| it.buffer_memory(64 << 10)), rig.consumer(|it| it));
        let senders = ["a", "b", "c", "d"].map(|name| {
            let producer = producer.clone();
            runtime.spawn(async move {
                for number in 0..5000 {
                    _ = producer.send(record(&format!("{name} {number}"))).await.unwrap();
                }
                producer.flush().await.unwrap();
            })
        });
        let read =
            runtime.spawn(async move { tokio::time::timeout(PATIENCE, read(&consumer, 20_000)).await });
        let read = runtime.block_on(read).unwrap().unwrap();
        for (name, sender) in ["a ", "b ", "c ", "d "].into_iter().zip(senders) {
            runtime.block_on(sender).unwrap();
            assert!(
                read.iter().filter_map(|value| value.strip_prefix(name)?.parse::<i32>().ok()).eq(0..5000)
            );
        }
    }
}

#[test]
fn admin_calls_wait_for_room_and_fail_once_it_has_closed() {
    both_drivers(async |rig| {
        let admin = rig.admin();
        admin.call(|admin| admin.create_topics([NewTopic::new("made")])).await.all().unwrap();
        let mut calls = Vec::from_iter((0..1100).map(|_| Box::pin(admin.call(Admin::list_topics))));
        for call in &mut calls {
            if let Poll::Ready(early) = poll_once(call.as_mut()).await {
                early.unwrap();
                *call = Box::pin(admin.call(Admin::list_topics));
            }
        }
        for call in calls {
            assert_eq!(Vec::from_iter(call.await.unwrap().into_keys()), ["made", TOPIC]);
        }
        admin.close(PATIENCE).await;
        assert!(admin.call(|admin| admin.list_topics()).await.unwrap_err().to_string().contains("closed"));
    });
}
