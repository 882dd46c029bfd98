//! A producer and a consumer on one io_uring, with no call of epoll. It needs Linux 5.19.
//!
//! `cargo run --release --features io-uring --example uring -- HOST:PORT`
//!
//! It writes records to a topic of its own, and reads them back.

use std::process::ExitCode;
use std::time::{Duration, Instant, SystemTime};

use kloop::Pollable;
use kloop::admin::{Admin, AdminConfig, NewTopic};
use kloop::consumer::{self, Consumer, ConsumerConfig, OffsetReset, TopicPartition};
use kloop::io::Ring;
use kloop::producer::{self, Producer, ProducerConfig, Record};

type Result<T> = std::result::Result<T, Box<dyn std::error::Error>>;

const RECORDS: u64 = 1000;
const PATIENCE: Duration = Duration::from_secs(30);

fn run(servers: &str) -> Result<()> {
    let ring = Ring::new()?;
    // A client on a ring can wait in its own calls too.
    let mut admin = Admin::on_host(ring.host(), AdminConfig::new(servers))?;
    let topic = format!("uring-{}", SystemTime::UNIX_EPOCH.elapsed()?.as_nanos());
    admin.create_topics([NewTopic::new(&topic).partitions(1)]).wait(PATIENCE).all()?;
    let outcome = round_trip(&ring, servers, &topic);
    let deleted = admin.delete_topics([topic.as_str()]).wait(PATIENCE).all();
    outcome?;
    deleted?;
    Ok(())
}

fn round_trip(ring: &Ring, servers: &str, topic: &str) -> Result<()> {
    let mut producer = Producer::on_host(ring.host(), ProducerConfig::new(servers))?;
    let config = ConsumerConfig::new(servers).offset_reset(OffsetReset::Earliest);
    let mut consumer = Consumer::on_host(ring.host(), config)?;
    consumer.assign([TopicPartition::new(topic, 0)])?;
    for number in 0..RECORDS {
        producer.send(Record::new(topic).value(&format!("record {number}")))?;
    }

    let give_up = Instant::now() + PATIENCE;
    let mut read = 0;
    while read < RECORDS || producer.pending_records() > 0 {
        let deadlines = [producer.next_deadline(), consumer.next_deadline()];
        let deadline = deadlines.into_iter().flatten().fold(give_up, Instant::min);
        ring.wait(Some(deadline.saturating_duration_since(Instant::now())))?;
        // A completion has made its client's deadline now, so an idle client is left alone.
        for client in [&mut producer as &mut dyn Pollable, &mut consumer] {
            if client.next_deadline().is_some_and(|at| at <= Instant::now()) {
                client.poll(Some(Duration::ZERO))?;
            }
        }
        read += take_events(&mut producer, &mut consumer)?;
        if Instant::now() >= give_up {
            return Err(format!("only {read} records came back within {PATIENCE:?}").into());
        }
    }
    println!("wrote {RECORDS} records and read {read}");
    Ok(())
}

/// Takes both clients' events, and returns how many records were read.
fn take_events(producer: &mut Producer, consumer: &mut Consumer) -> Result<u64> {
    while let Some(event) = producer.next_event() {
        if let producer::Event::Failed(batch) = event {
            return Err(batch.into());
        }
    }
    let mut count = 0;
    while let Some(event) = consumer.next_event() {
        match event {
            consumer::Event::Records(records) => {
                count += records.record_count() as u64;
                records.done();
            }
            consumer::Event::Error(error) if error.is_retriable() => eprintln!("{error}"),
            consumer::Event::Error(error) => return Err(error.into()),
            _ => {}
        }
    }
    Ok(count)
}

fn main() -> ExitCode {
    env_logger::init();
    let outcome = match &Vec::from_iter(std::env::args().skip(1))[..] {
        [servers] => run(servers),
        _ => Err("usage: uring HOST:PORT".into()),
    };
    outcome.inspect_err(|error| eprintln!("error: {error}")).map_or(ExitCode::FAILURE, |()| ExitCode::SUCCESS)
}
