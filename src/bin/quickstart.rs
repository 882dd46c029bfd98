//! Writes three records and reads them back in a group, on one thread that also runs the brokers unless it is
//! given some.
//!
//! `cargo run --features quickstart --bin quickstart -- [BOOTSTRAP]`
//!
//! It is no example, because Cargo would first build every dependency of the tests.

use std::process::ExitCode;
use std::time::{Duration, Instant};

use kloop::Pollable;
use kloop::admin::{Admin, AdminConfig, NewTopic};
use kloop::common::PollSet;
use kloop::consumer::{self, Consumer, ConsumerConfig, OffsetReset};
use kloop::producer::{self, Producer, ProducerConfig, Record};
use kloop::protocol::ErrorCode;
use kloop::testkit::{ClusterConfig, EmbeddedCluster};

type Result<T> = std::result::Result<T, Box<dyn std::error::Error>>;

const TOPIC: &str = "quickstart";
const VALUES: [&str; 3] = ["one thread", "no executor", "no C"];
const PATIENCE: Duration = Duration::from_secs(30);

/// A cluster of your own may not create a topic just because it is used.
fn create_topic(servers: &str) -> Result<()> {
    let mut admin = Admin::new(AdminConfig::new(servers))?;
    match admin.create_topics([NewTopic::new(TOPIC).partitions(1)]).wait(Duration::from_secs(10)).all() {
        Err(failed) if failed.error.code() != Some(ErrorCode::TOPIC_ALREADY_EXISTS) => {
            Err(failed.error.into())
        }
        _ => Ok(()),
    }
}

fn run(bootstrap: Option<String>) -> Result<()> {
    let (mut cluster, mut set) = (None, PollSet::new()?);
    let servers = match bootstrap {
        Some(servers) => create_topic(&servers).map(|()| servers)?,
        None => {
            let cluster = cluster.insert(EmbeddedCluster::new(ClusterConfig::new())?);
            cluster.create_topic(TOPIC, 1)?;
            set.add(cluster)?;
            cluster.bootstrap_servers()
        }
    };

    let mut producer = Producer::new(ProducerConfig::new(&servers))?;
    let mut consumer =
        Consumer::new(ConsumerConfig::new(&servers).group_id(TOPIC).offset_reset(OffsetReset::Earliest))?;
    set.add(&producer)?;
    set.add(&consumer)?;
    consumer.subscribe([TOPIC])?;
    for value in VALUES {
        producer.send(Record::new(TOPIC).value(value))?;
    }

    let (deadline, mut read) = (Instant::now() + PATIENCE, 0);
    while let Some(timeout) = deadline.checked_duration_since(Instant::now()) {
        let mut members: Vec<&mut dyn Pollable> = vec![&mut producer, &mut consumer];
        members.extend(cluster.as_mut().map(|cluster| cluster as &mut dyn Pollable));
        set.poll(&mut members, Some(timeout))?;

        while let Some(event) = producer.next_event() {
            match event {
                producer::Event::Delivered(batch) => println!("wrote {} records", batch.record_count()),
                producer::Event::Failed(batch) => return Err(batch.into()),
                _ => {}
            }
        }
        while let Some(event) = consumer.next_event() {
            match event {
                consumer::Event::Records(records) => {
                    for record in &records {
                        println!(
                            "offset {}: {}",
                            record.offset(),
                            record.value().unwrap_or_default().escape_ascii()
                        );
                    }
                    records.done();
                    read += records.record_count();
                }
                consumer::Event::Error(error) if error.is_retriable() => eprintln!("{error}"),
                consumer::Event::Error(error) => return Err(error.into()),
                consumer::Event::Closed => return Ok(()),
                _ => {}
            }
        }
        if read >= VALUES.len() && producer.pending_records() == 0 {
            consumer.close(PATIENCE);
        }
    }
    Err("timed out".into())
}

fn main() -> ExitCode {
    let outcome = run(std::env::args().nth(1));
    outcome.inspect_err(|error| eprintln!("error: {error}")).map_or(ExitCode::FAILURE, |()| ExitCode::SUCCESS)
}
