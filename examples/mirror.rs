//! Copies a topic, with a consumer and a producer on one thread, until it is interrupted.
//!
//! `cargo run --release --example mirror -- SOURCE TOPIC TARGET TOPIC GROUP`
//!
//! Records are marked done only when the target has acknowledged them, so no commit passes one that it lacks.
//! After an interrupt no record is copied twice. After a crash, those since the last commit are.

use std::collections::BTreeMap;
use std::process::ExitCode;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use kloop::common::PollSet;
use kloop::consumer::{
    self, Consumer, ConsumerConfig, IsolationLevel, Notice, OffsetReset, Records, Revoked,
};
use kloop::producer::{self, Producer, ProducerConfig, Record, SendError, Topic};

type Result<T> = std::result::Result<T, Box<dyn std::error::Error>>;

struct Mirror {
    consumer: Consumer,
    producer: Producer,
    target: Topic,
    /// Records on their way, by the tag that their copies carry.
    copies: BTreeMap<u64, Copying>,
    next_tag: u64,
    is_closing: bool,
    /// Held until every copy has been acknowledged, so that the next owner starts just after them.
    revoked: Vec<Revoked>,
}

struct Copying {
    records: Records,
    sent: usize,
    acknowledged: usize,
}

impl Mirror {
    /// Sends what is left of the newest records, and says whether the producer had room for them all.
    fn send_rest(&mut self) -> Result<bool> {
        let Some((&tag, copying)) = self.copies.iter_mut().next_back() else { return Ok(true) };
        for record in copying.records.iter().skip(copying.sent) {
            let mut copy =
                Record::new(&self.target).nullable_key(record.key()).nullable_value(record.value());
            copy.timestamp = Some(record.timestamp()).filter(|&timestamp| timestamp >= 0);
            match self.producer.send(copy.headers(record.headers()).tag(tag)) {
                Err(SendError::Full) => return Ok(false),
                other => other?,
            }
            copying.sent += 1;
        }
        Ok(true)
    }

    fn read_acknowledgements(&mut self) -> Result<()> {
        while let Some(event) = self.producer.next_event() {
            match event {
                producer::Event::Delivered(batch) => {
                    batch.records().for_each(|record| self.on_acknowledged(record.tag))
                }
                producer::Event::Failed(batch) => return Err(batch.into()),
                _ => {}
            }
        }
        Ok(())
    }

    fn on_acknowledged(&mut self, tag: u64) {
        let Some(copying) = self.copies.get_mut(&tag) else { return };
        copying.acknowledged += 1;
        if copying.acknowledged == copying.records.record_count() {
            copying.records.done();
            self.copies.remove(&tag);
        }
    }

    /// Takes events for as long as the producer has room, and says whether the consumer has closed.
    fn read_source(&mut self) -> Result<bool> {
        while self.send_rest()?
            && let Some(event) = self.consumer.next_event()
        {
            match event {
                consumer::Event::Records(records) => {
                    self.next_tag += 1;
                    self.copies.insert(self.next_tag, Copying { records, sent: 0, acknowledged: 0 });
                }
                consumer::Event::Revoked(revoked) => self.revoked.push(revoked),
                consumer::Event::Error(error) if error.is_retriable() => eprintln!("{error}"),
                consumer::Event::Error(error) => return Err(error.into()),
                consumer::Event::Notice(Notice::AutoCommitFailed(error)) if self.is_closing => {
                    return Err(error.into());
                }
                consumer::Event::Closed => return Ok(true),
                _ => {}
            }
        }
        if self.copies.is_empty() {
            self.revoked.clear();
        }
        Ok(false)
    }
}

fn run(arguments: &[String]) -> Result<()> {
    let [source, source_topic, target, target_topic, group] = arguments else {
        return Err("usage: mirror SOURCE TOPIC TARGET TOPIC GROUP".into());
    };
    let is_interrupted = Arc::new(AtomicBool::new(false));
    for signal in [signal_hook::consts::SIGINT, signal_hook::consts::SIGTERM] {
        signal_hook::flag::register(signal, Arc::clone(&is_interrupted))?;
    }

    let config = ConsumerConfig::new(source).group_id(group).offset_reset(OffsetReset::Earliest);
    let mut consumer = Consumer::new(config.isolation_level(IsolationLevel::ReadCommitted))?;
    consumer.subscribe([source_topic])?;
    let mut producer = Producer::new(ProducerConfig::new(target).halt_on_failure(true))?;
    let (target, mut set) = (producer.topic(target_topic)?, PollSet::new()?);
    set.add(&consumer)?;
    set.add(&producer)?;

    let mut mirror = Mirror {
        consumer,
        producer,
        target,
        copies: BTreeMap::new(),
        next_tag: 0,
        is_closing: false,
        revoked: Vec::new(),
    };
    loop {
        // A signal ends the wait. The timeout is for one that comes just before it.
        set.poll(&mut [&mut mirror.consumer, &mut mirror.producer], Some(Duration::from_secs(1)))?;
        if is_interrupted.swap(false, Ordering::Relaxed) {
            mirror.is_closing = true;
            mirror.consumer.close(Duration::from_secs(30));
        }
        mirror.read_acknowledgements()?;
        if mirror.read_source()? {
            let metrics = mirror.consumer.metrics();
            println!("copied {} records", mirror.producer.metrics().records_delivered);
            return if metrics.losses == 0 {
                Ok(())
            } else {
                Err("partitions were lost, so some records may be copied again".into())
            };
        }
    }
}

fn main() -> ExitCode {
    env_logger::init();
    let outcome = run(&Vec::from_iter(std::env::args().skip(1)));
    outcome.inspect_err(|error| eprintln!("error: {error}")).map_or(ExitCode::FAILURE, |()| ExitCode::SUCCESS)
}
