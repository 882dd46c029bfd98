//! Writes records to a topic and reads them back, on monoio.
//!
//! `cargo run --release --manifest-path examples/monoio/Cargo.toml -- HOST:PORT TOPIC`

mod host;

use std::time::{Duration, Instant};

use kloop::Pollable;
use kloop::consumer::{self, Consumer, ConsumerConfig, TopicPartition};
use kloop::io::EventQueue;
use kloop::producer::{self, Producer, ProducerConfig, Record};

use self::host::MonoioHost;

type Result<T> = std::result::Result<T, Box<dyn std::error::Error>>;

const RECORDS: usize = 1000;
const PATIENCE: Duration = Duration::from_secs(30);

/// Waits for the client's next event or deadline, and polls it.
async fn turn(client: &mut impl Pollable, events: &EventQueue) -> Result<()> {
    let deadline = client.next_deadline().unwrap_or_else(|| Instant::now() + PATIENCE);
    match deadline.checked_duration_since(Instant::now()) {
        Some(timeout) => _ = monoio::time::timeout(timeout, events.ready()).await,
        None => yield_now().await,
    }
    Ok(client.poll(Some(Duration::ZERO))?)
}

/// Lets the other tasks run, the host's among them.
async fn yield_now() {
    monoio::spawn(async {}).await;
}

/// Returns the offset of the first record.
async fn write(servers: &str, topic: &str) -> Result<i64> {
    let events = EventQueue::new();
    let mut producer =
        Producer::on_host(MonoioHost { events: events.clone() }, ProducerConfig::new(servers))?;
    for number in 0..RECORDS {
        producer.send(Record::new(topic).partition(0).value(&format!("record {number:1000}")))?;
    }
    let mut first = None;
    while producer.pending_records() > 0 {
        turn(&mut producer, &events).await?;
        while let Some(event) = producer.next_event() {
            match event {
                producer::Event::Delivered(batch) => {
                    first = first.or(batch.records().find_map(|record| record.offset))
                }
                producer::Event::Failed(batch) => return Err(batch.into()),
                _ => {}
            }
        }
    }
    Ok(first.ok_or("the broker gave no offset")?)
}

async fn read(servers: &str, topic: &str, from: i64) -> Result<usize> {
    let events = EventQueue::new();
    let mut consumer =
        Consumer::on_host(MonoioHost { events: events.clone() }, ConsumerConfig::new(servers))?;
    let partition = TopicPartition::new(topic, 0);
    consumer.assign([partition.clone()])?;
    consumer.seek(&partition, from)?;
    let mut count = 0;
    while count < RECORDS {
        turn(&mut consumer, &events).await?;
        while let Some(event) = consumer.next_event() {
            match event {
                consumer::Event::Records(records) => {
                    count += records.record_count();
                    records.done();
                }
                consumer::Event::Error(error) if !error.is_retriable() => return Err(error.into()),
                _ => {}
            }
        }
    }
    Ok(count)
}

async fn round_trip(servers: &str, topic: &str) -> Result<usize> {
    let work = async { read(servers, topic, write(servers, topic).await?).await };
    monoio::time::timeout(PATIENCE, work)
        .await
        .map_err(|_| "it took over 30 s; check the address and the topic")?
}

#[monoio::main(timer_enabled = true)]
async fn main() -> Result<()> {
    let [servers, topic] = &Vec::from_iter(std::env::args().skip(1))[..] else {
        return Err("usage: kloop-on-monoio HOST:PORT TOPIC".into());
    };
    let count = round_trip(servers, topic).await?;
    println!("wrote {RECORDS} records and read {count}");
    Ok(())
}

#[cfg(test)]
mod tests {
    use kloop::testkit::{ClusterConfig, EmbeddedCluster, check_host_async};

    use super::*;

    #[monoio::test(timer_enabled = true)]
    async fn the_host_conforms() {
        let new_host = || MonoioHost { events: EventQueue::new() };
        // Sleeping lets the host's tasks run, and has the runtime look at its ring.
        let turn = async |limit: Duration| monoio::time::sleep(limit.min(Duration::from_millis(1))).await;
        check_host_async(new_host, turn).await.unwrap();
    }

    #[monoio::test(timer_enabled = true)]
    async fn records_come_back_from_a_broker_that_is_known_by_name() {
        let cluster = EmbeddedCluster::new(ClusterConfig::new()).unwrap().spawn().unwrap();
        let servers = cluster.bootstrap_servers().replace("127.0.0.1", "localhost");
        assert_eq!(round_trip(&servers, "orders").await.unwrap(), RECORDS);
    }
}
