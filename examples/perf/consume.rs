use std::time::Duration;

use kloop::Pollable;
use kloop::client::ConsumerNetworkClient;
use kloop::consumer::{
    Consumer, ConsumerConfig, Event, Iter, OffsetReset, ShareConsumer, ShareConsumerConfig, ShareEvent,
    TopicPartition,
};

use crate::meter::Meter;
use crate::{Result, client_config, knob};

fn partition_count(servers: &str, topic: &str) -> Result<i32> {
    let mut client = ConsumerNetworkClient::new(client_config(servers)?)?;
    client.metadata_mut().add_topic(topic);
    client.ensure_fresh_metadata(Duration::from_secs(10))?;
    let count = client.metadata().cluster().topic(topic).map_or(0, |topic| topic.partitions().len());
    if count == 0 { Err("no such topic".into()) } else { Ok(count.try_into()?) }
}

/// Sums each value's length and first byte.
pub(crate) fn touch(records: Iter<'_>) -> u64 {
    let values = records.map(|record| record.value().unwrap_or_default());
    values.map(|value| value.len() as u64 + u64::from(value.first().copied().unwrap_or(0))).sum()
}

/// A consumer with every partition of the topic.
pub(crate) fn assigned(servers: &str, topic: &str) -> Result<Consumer> {
    let mut config = ConsumerConfig::from(client_config(servers)?).offset_reset(OffsetReset::Earliest);
    if let Some(bytes) = knob("PERF_BUFFER")? {
        config = config.buffer_memory(bytes);
    }
    if let Some(bytes) = knob("PERF_FETCH")? {
        config = config.fetch_max_bytes(bytes);
    }
    let mut consumer = Consumer::new(config)?;
    consumer.assign((0..partition_count(servers, topic)?).map(|index| TopicPartition::new(topic, index)))?;
    Ok(consumer)
}

pub(crate) fn throughput(servers: &str, topic: &str, records: u64) -> Result<()> {
    let (meter, pause) = (Meter::start(), knob("PERF_PAUSE_US")?);
    let mut consumer = assigned(servers, topic)?;
    let (mut seen, mut checksum, mut shares) = (0, 0, vec![0; consumer.assignment().count()]);
    while seen < records {
        consumer.poll(None)?;
        while let Some(event) = consumer.next_event() {
            match event {
                Event::Records(batch) => {
                    (seen, checksum) = (seen + batch.record_count() as u64, checksum + touch(batch.iter()));
                    batch.done();
                    shares[batch.partition().partition() as usize] += batch.record_count();
                    pause.inspect(|&micros| std::thread::sleep(Duration::from_micros(micros as u64)));
                }
                Event::Error(error) => return Err(error.into()),
                _ => {}
            }
        }
    }
    let (requests, least) = (consumer.metrics().fetches, shares.into_iter().min().unwrap_or(0));
    meter.print(
        seen,
        &format!(r#","checksum":{checksum},"requests":{requests},"least_of_a_partition":{least}"#),
    )
}

pub(crate) fn share(servers: &str, topic: &str, records: u64) -> Result<()> {
    let config =
        ShareConsumerConfig::from(client_config(servers)?).group_id(std::env::var("PEER_GROUP")? + "-0");
    let config = config.max_poll_records(knob("PEER_POLL")?.unwrap_or(10_000));
    let mut consumer = ShareConsumer::new(config.fetch_max_wait(Duration::from_millis(10)))?;
    consumer.subscribe([topic])?;
    let (mut meter, mut seen, mut checksum) = (None, 0, 0);
    while seen < records {
        consumer.poll(None)?;
        while let Some(event) = consumer.next_event() {
            match event {
                ShareEvent::Records(batch) => {
                    meter.get_or_insert_with(Meter::start);
                    (seen, checksum) = (seen + batch.record_count() as u64, checksum + touch(batch.iter()));
                    batch.done();
                }
                ShareEvent::Error(error) => return Err(error.into()),
                _ => {}
            }
        }
    }
    consumer.commit_and_wait(Duration::from_secs(30))?;
    meter.ok_or("no records")?.print(seen, &format!(r#","checksum":{checksum}"#))?;
    Ok(consumer.close_and_wait(Duration::from_secs(30))?)
}
