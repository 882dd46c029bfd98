use std::time::Duration;

use kloop::Pollable;
use kloop::client::ConsumerNetworkClient;
use kloop::consumer::{
    Consumer, ConsumerConfig, Event, Iter, OffsetReset, ShareConsumer, ShareConsumerConfig, ShareEvent,
    TopicPartition,
};

use crate::contract::{Job, Tally, knob};
use crate::produce::PATIENCE;
use crate::waiting::Loop;
use crate::{Result, client_config};

fn partition_count(job: &Job) -> Result<i32> {
    let mut client = ConsumerNetworkClient::new(client_config(job)?)?;
    client.metadata_mut().add_topic(&job.topic);
    client.ensure_fresh_metadata(PATIENCE)?;
    let count = client.metadata().cluster().topic(&job.topic).map_or(0, |topic| topic.partitions().len());
    if count == 0 { Err("no such topic".into()) } else { Ok(count.try_into()?) }
}

/// A consumer that is to read every partition of the topic.
pub(crate) fn consumer(job: &Job, waiting: &Loop) -> Result<Consumer> {
    let mut config = ConsumerConfig::from(client_config(job)?).offset_reset(OffsetReset::Earliest);
    if job.is_tuned {
        config = config
            .fetch_max_wait(Duration::from_millis(job.fetch_wait_ms))
            .buffer_memory(knob("BUFFER", 64 << 20))
            .fetch_max_bytes(knob("FETCH_BYTES", 2_000_000))
            .max_partition_fetch_bytes(knob("PARTITION_BYTES", 1 << 20))
            .max_poll_records(knob("POLL", 500));
    }
    if let Some(group) = &job.group {
        let mut consumer = Consumer::on_host(waiting.host()?, config.group_id(group))?;
        consumer.subscribe([&job.topic])?;
        return Ok(consumer);
    }
    let mut consumer = Consumer::on_host(waiting.host()?, config)?;
    consumer.assign((0..partition_count(job)?).map(|index| TopicPartition::new(&*job.topic, index)))?;
    Ok(consumer)
}

fn touch(records: Iter<'_>, tally: &mut Tally) {
    records.for_each(|record| tally.touch(record.value().unwrap_or_default()));
}

pub(crate) fn take(event: Event, tally: &mut Tally) -> Result<()> {
    match event {
        Event::Records(batch) => {
            touch(batch.iter(), tally);
            batch.done();
            Ok(())
        }
        Event::Error(error) => Err(error.into()),
        _ => Ok(()),
    }
}

pub(crate) fn throughput(job: &Job, mut waiting: Loop) -> Result<()> {
    let (mut consumer, pause) = (consumer(job, &waiting)?, Duration::from_micros(knob("PAUSE_US", 0)));
    let mut tally = Tally::start(job);
    while tally.wants_more() {
        waiting.turn(&mut consumer, None)?;
        while let Some(event) = consumer.next_event() {
            take(event, &mut tally)?;
            std::thread::sleep(pause);
        }
    }
    tally.finish();
    Ok(())
}

pub(crate) fn share(job: &Job) -> Result<()> {
    let config = ShareConsumerConfig::from(client_config(job)?)
        .group_id(job.group.as_ref().ok_or("share needs PEER_GROUP")?)
        .max_poll_records(knob("POLL", 10_000))
        .fetch_max_wait(Duration::from_millis(job.fetch_wait_ms));
    let (mut consumer, mut tally) = (ShareConsumer::new(config)?, Tally::start(job));
    consumer.subscribe([&job.topic])?;
    while tally.wants_more() {
        consumer.poll(None)?;
        while let Some(event) = consumer.next_event() {
            match event {
                ShareEvent::Records(batch) => {
                    touch(batch.iter(), &mut tally);
                    batch.done();
                }
                ShareEvent::Error(error) => return Err(error.into()),
                _ => {}
            }
        }
    }
    consumer.commit_and_wait(PATIENCE)?;
    tally.finish();
    Ok(consumer.close_and_wait(PATIENCE)?)
}
