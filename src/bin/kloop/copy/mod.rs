//! `kloop copy`.

mod target;

use std::io;
use std::time::Duration;

use kloop::admin::{IsolationLevel, TopicPartition};
use kloop::common::PollSet;
use kloop::consumer::{self, Consumer, FetchedBatch};
use kloop::producer::{self, Producer, SendError};
use kloop::properties::Properties;

use crate::arguments::{Cluster, Copy};
use crate::console::{self, tell};
use crate::offsets::{self, Offsets};
use crate::result::Result;
use crate::settings::{self, PATIENCE, set_unless_set};
use crate::waiting::Waiter;

/// Under the producer's default `buffer.memory`.
const MAX_REQUEST_SIZE: u64 = 30 << 20;

pub(crate) fn run(cluster: &Cluster, options: &Copy) -> Result<()> {
    let dialer = cluster.dialer()?;
    let mut source = cluster.load()?;
    let mut target = target_settings(cluster, options)?;
    let mut source_admin = settings::admin(&source, dialer.clone())?;
    let partitions = offsets::partitions_of(&mut source_admin, std::slice::from_ref(&options.source), None)?;
    let bounds = offsets::bounds(&mut source_admin, &partitions, IsolationLevel::ReadCommitted)?;
    let mut target_admin = settings::admin(&target, dialer.clone())?;
    let max_batch = target::prepare(&mut source_admin, &mut target_admin, &partitions, options)?;

    for key in ["group.id", "group.instance.id", "enable.auto.commit", "isolation.level"] {
        source.set(key, "")?;
    }
    source.set("auto.offset.reset", "earliest")?;
    let config = source.consumer()?.client(|client| client.dialer(dialer.clone()));
    let mut consumer = Consumer::new(config.whole_batches(true))?;
    consumer.assign(partitions)?;
    bounds.iter().try_for_each(|(partition, &(first, _))| consumer.seek(partition, first))?;

    // Whatever an application's file says, a copy must lose nothing, repeat nothing and keep its order.
    for key in
        ["transactional.id", "acks", "enable.idempotence", "retries", "max.in.flight.requests.per.connection"]
    {
        target.set(key, "")?;
    }
    target.set("enable.idempotence", "true")?;
    set_unless_set(
        &mut target,
        "max.request.size",
        &max_batch.unwrap_or(0).clamp(1 << 20, MAX_REQUEST_SIZE).to_string(),
    )?;
    let producer =
        Producer::new(target.producer()?.client(|client| client.dialer(dialer)).halt_on_failure(true))?;

    let ends = bounds.into_iter().map(|(partition, (_, end))| (partition, end)).collect();
    let mut copier = Copier { consumer, producer, target: &options.target, ends, held: None, copied: 0 };
    let result = copier.copy();
    let Copier { copied, .. } = copier;
    result.map_err(|error| format!("{error}; the target has at least {copied} of the records"))?;
    tell(format_args!("records copied: {copied}"));
    Ok(())
}

fn target_settings(cluster: &Cluster, options: &Copy) -> Result<Properties> {
    let mut target = cluster.clone();
    if let Some(file) = &options.to_file {
        let file = Some(file.clone());
        target = Cluster {
            file,
            brokers: None,
            key_prefix: None,
            env_prefix: None,
            settings: Vec::new(),
            ..target
        };
        if options.to.is_none() && !target.load_as_given()?.contains("bootstrap.servers") {
            return Err(
                "the file of --to-file has no bootstrap.servers; name the target's brokers with --to".into(),
            );
        }
    }
    target.brokers = options.to.clone().or(target.brokers);
    target.load()
}

struct Copier<'a> {
    consumer: Consumer,
    producer: Producer,
    target: &'a str,
    /// For each partition that has not been read to it, the end as it was at the start.
    ends: Offsets,
    /// A batch that the producer had no room for.
    held: Option<FetchedBatch>,
    copied: u64,
}

impl Copier<'_> {
    fn copy(&mut self) -> Result<()> {
        let mut set = PollSet::new()?;
        set.add(&self.consumer)?;
        set.add(&self.producer)?;
        let progress = console::progress(&io::stdout(), "copied");
        let mut waiter = Waiter::new()?;
        let mut has_warned = false;
        loop {
            self.read_reports()?;
            if waiter.is_interrupted() {
                if self.producer.pending_records() == 0 || waiter.is_past_cutoff() {
                    return Err("interrupted".into());
                }
            } else {
                self.forward()?;
                self.note_ends()?;
            }
            progress.set_position(self.copied);
            if self.ends.is_empty() && self.held.is_none() && self.producer.pending_records() == 0 {
                self.read_reports()?;
                _ = self.consumer.close_and_wait(PATIENCE);
                return Ok(());
            }
            let health = self.consumer.health();
            if !self.ends.is_empty() && self.held.is_none() && health.longest_problem() > PATIENCE {
                return Err(format!("the source cannot be read: {health}").into());
            }
            let health = self.producer.health();
            let is_stalled = health.longest_problem() > PATIENCE;
            if is_stalled && !has_warned {
                progress.suspend(|| tell(format_args!("warning: the target is {health}")));
            }
            has_warned = is_stalled;
            set.poll(&mut [&mut self.consumer, &mut self.producer], Some(Duration::from_secs(1)))?;
        }
    }

    fn read_reports(&mut self) -> Result<()> {
        while let Some(event) = self.producer.next_event() {
            match event {
                producer::Event::Delivered(batch) => self.copied += batch.record_count() as u64,
                producer::Event::Failed(batch) => return Err(batch.error().to_string().into()),
                producer::Event::PossibleLoss { partition, .. } => {
                    return Err(format!("partition {partition} may have lost acknowledged records").into());
                }
                _ => {}
            }
        }
        Ok(())
    }

    fn next_batch(&mut self) -> Result<Option<FetchedBatch>> {
        while self.held.is_none() {
            match self.consumer.next_event() {
                Some(consumer::Event::Batch(batch)) => {
                    // An end lies between two batches.
                    let is_wanted =
                        self.ends.get(batch.partition()).is_some_and(|&end| batch.start_offset() < end);
                    self.held = is_wanted.then_some(batch);
                }
                Some(consumer::Event::Error(error)) if !error.is_retriable() => return Err(error.into()),
                Some(consumer::Event::Notice(consumer::Notice::Unfinished { .. })) => {}
                Some(consumer::Event::Notice(notice)) => tell(format_args!("warning: {notice}")),
                Some(_) => {}
                None => break,
            }
        }
        Ok(self.held.take())
    }

    fn forward(&mut self) -> Result<()> {
        while let Some(batch) = self.next_batch()? {
            match self.producer.send_batch(self.target, batch.partition().partition(), &batch, 0) {
                Ok(_) => batch.done(),
                Err(SendError::Full | SendError::UnreadEvents) => {
                    self.held = Some(batch);
                    break;
                }
                Err(error) => return Err(error.into()),
            }
        }
        Ok(())
    }

    fn note_ends(&mut self) -> Result<()> {
        let has_ended = |partition: &TopicPartition, end: &mut i64| {
            self.consumer.position(partition).is_some_and(|position| position.offset >= *end)
        };
        for (partition, _) in Vec::from_iter(self.ends.extract_if(.., has_ended)) {
            self.consumer.pause(&partition)?;
        }
        Ok(())
    }
}
