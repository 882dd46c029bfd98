use std::hint::black_box;
use std::time::{Duration, Instant};

use kloop::Pollable;
use kloop::producer::{Event, Producer, ProducerConfig, Record, SendError};
use kloop::record::Compression;

use crate::meter::Meter;
use crate::{Result, client_config, knob};

const PATIENCE: Duration = Duration::from_secs(60);

/// A small one keeps the batches in the processor's cache.
pub(crate) fn budget() -> Result<usize> {
    Ok(knob("PERF_BUFFER")?.unwrap_or(4 << 20))
}

pub(crate) fn config(servers: &str) -> Result<ProducerConfig> {
    let send_buffer = knob("PERF_SNDBUF")?;
    let mut config = ProducerConfig::from(client_config(servers)?.send_buffer_size(send_buffer));
    config = config.batch_size(knob("PERF_BATCH")?.unwrap_or(500_000));
    if knob("PERF_LZ4")? == Some(1) {
        config = config.compression(Compression::Lz4);
    }
    // A second connection keeps the broker busy.
    let connections = knob("PERF_CONNECTIONS")?.unwrap_or(2);
    Ok(config.buffer_memory(budget()?).connections_per_broker(connections.try_into()?))
}

/// Looks at each record's result, and counts those that were delivered.
fn read_events(producer: &mut Producer) -> Result<u64> {
    let mut delivered = 0;
    while let Some(event) = producer.next_event() {
        match event {
            Event::Delivered(batch) => {
                for record in batch.records() {
                    black_box((record.tag, record.offset));
                    delivered += 1;
                }
            }
            Event::Failed(batch) => return Err(batch.into()),
            _ => {}
        }
    }
    Ok(delivered)
}

pub(crate) fn throughput(servers: &str, topic: &str, records: u64, value: &[u8]) -> Result<()> {
    let (mut producer, is_keyed) = (Producer::new(config(servers)?)?, knob("PERF_KEYS")? == Some(1));
    let topic = producer.topic(topic)?;
    producer.send_and_wait(Record::new(&topic).value(value), PATIENCE)?;

    let (meter, mut sent, mut delivered) = (Meter::start(), 1, 1);
    while sent < records {
        let key = sent.to_be_bytes();
        match producer.send(Record::new(&topic).nullable_key(is_keyed.then_some(&key)).value(value).tag(sent))
        {
            Ok(()) => sent += 1,
            Err(SendError::Full) => {
                producer.poll(None)?;
                delivered += read_events(&mut producer)?;
            }
            Err(error) => return Err(error.into()),
        }
    }
    producer.flush_and_wait(PATIENCE)?;
    delivered += read_events(&mut producer)?;
    let metrics = producer.metrics();
    meter.print(
        delivered,
        &format!(r#","batches":{},"requests":{}"#, metrics.batches_sent, metrics.client.total.requests),
    )
}

pub(crate) fn latency(servers: &str, topic: &str, records: usize, value: &[u8]) -> Result<()> {
    let mut producer = Producer::new(config(servers)?.linger(Duration::ZERO))?;
    let topic = producer.topic(topic)?;
    let mut time_each = || -> Result<Vec<Duration>> {
        let time_one = |_: usize| {
            let started = Instant::now();
            producer.send_and_wait(Record::new(&topic).value(value), PATIENCE)?;
            Ok(started.elapsed())
        };
        (0..records).map(time_one).collect()
    };
    time_each()?;
    let meter = Meter::start();
    let mut times = time_each()?;
    times.sort_unstable();
    let micros =
        |percent: usize| times.get(records * percent / 100).map_or(0.0, |time| time.as_secs_f64() * 1e6);
    meter.print(records as u64, &format!(r#","p50_us":{:.1},"p99_us":{:.1}"#, micros(50), micros(99)))
}
