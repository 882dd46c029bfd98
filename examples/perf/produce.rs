use std::hint::black_box;
use std::time::Duration;

use kloop::producer::{Event, Producer, ProducerConfig, Record, SendError, Topic};
use kloop::record::{Compression, Header};

use crate::contract::{Job, Mode, RoundTrips, Schedule, knob};
use crate::waiting::{Loop, watch};
use crate::{Result, client_config};

pub(crate) const PATIENCE: Duration = Duration::from_secs(60);

/// A small one keeps the batches in the processor's cache.
pub(crate) fn budget() -> usize {
    knob("BUFFER", 4 << 20)
}

pub(crate) fn producer(job: &Job, waiting: &Loop) -> Result<Producer> {
    let codec = match job.codec.as_str() {
        "lz4" => Compression::Lz4,
        "zstd" => Compression::Zstd,
        "gzip" => Compression::Gzip,
        _ => Compression::None,
    };
    let mut config = ProducerConfig::from(client_config(job)?).compression(codec);
    if job.is_tuned {
        config = config.linger(Duration::from_millis(job.linger_ms));
    }
    if job.is_tuned && job.mode == Mode::Produce {
        config = config.connections_per_broker(knob("CONNECTIONS", 1));
        config = config.batch_size(knob("BATCH", 500_000)).buffer_memory(budget());
    }
    Ok(Producer::on_host(waiting.host()?, config)?)
}

/// The job's records, by number.
pub(crate) struct Source<'a> {
    job: &'a Job,
    topic: Topic,
    headers: Vec<Header<'static>>,
}

impl<'a> Source<'a> {
    pub(crate) fn new(job: &'a Job, topic: Topic) -> Self {
        let headers = job.headers.iter().map(|&(name, value)| Header::new(name, Some(value))).collect();
        Self { job, topic, headers }
    }

    #[inline(always)]
    pub(crate) fn record(&self, number: u64) -> Record<'_> {
        let record = Record::new(&self.topic).nullable_key(self.job.key(number));
        record.value(self.job.value(number)).headers(&self.headers).tag(number)
    }
}

/// Looks at each record's result, and counts those that were delivered.
pub(crate) fn delivered_in(event: Event) -> Result<u64> {
    match event {
        Event::Delivered(batch) => {
            Ok(batch.records().inspect(|record| _ = black_box((record.tag, record.offset))).count() as u64)
        }
        Event::Failed(batch) => Err(batch.into()),
        _ => Ok(0),
    }
}

fn read_events(producer: &mut Producer) -> Result<u64> {
    std::iter::from_fn(|| producer.next_event()).map(delivered_in).sum()
}

/// Returns how many records were delivered meanwhile.
fn flush(producer: &mut Producer, waiting: &mut Loop) -> Result<u64> {
    _ = producer.flush();
    let mut delivered = 0;
    while producer.pending_records() > 0 {
        waiting.turn(producer, None)?;
        delivered += read_events(producer)?;
    }
    Ok(delivered)
}

/// Returns whether there was room for the record.
#[inline(always)]
fn offer(producer: &mut Producer, record: Record<'_>) -> Result<bool> {
    match producer.send(record) {
        Ok(()) => Ok(true),
        Err(SendError::Full) => Ok(false),
        Err(error) => Err(error.into()),
    }
}

pub(crate) fn throughput(job: &Job, mut waiting: Loop) -> Result<()> {
    let mut producer = producer(job, &waiting)?;
    let source = Source::new(job, producer.topic(&job.topic)?);
    producer.send(source.record(0))?;
    let mut delivered = flush(&mut producer, &mut waiting)?;

    let mut schedule = Schedule::start(job);
    while let Some(numbers) = schedule.next() {
        for number in numbers {
            while producer.is_saturated() || !offer(&mut producer, source.record(number))? {
                waiting.turn(&mut producer, None)?;
                delivered += read_events(&mut producer)?;
            }
        }
        waiting.turn(&mut producer, Some(Duration::ZERO))?;
        delivered += read_events(&mut producer)?;
        // With no linger, a record that waits behind others must go when a response frees the connection.
        while job.linger_ms == 0
            && producer.pending_records() > 1
            && let Some(wait) = schedule.wait()
        {
            watch(&mut producer, wait)?;
            delivered += read_events(&mut producer)?;
        }
    }
    schedule.finish(delivered + flush(&mut producer, &mut waiting)?);
    Ok(())
}

pub(crate) fn latency(job: &Job) -> Result<()> {
    let mut producer = producer(job, &Loop::Own)?;
    let (source, mut trips) = (Source::new(job, producer.topic(&job.topic)?), RoundTrips::new(job));
    while trips.another() {
        producer.send_and_wait(source.record(0), PATIENCE)?;
    }
    Ok(())
}
