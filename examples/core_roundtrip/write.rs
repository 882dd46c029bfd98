//! Keeps every leader's connection full of Produce requests.

use std::collections::BTreeMap;
use std::time::SystemTime;

use bytes::Bytes;
use kloop::Pollable;
use kloop::client::{ClientConfig, NetworkClient};
use kloop::protocol::messages::{ProducePartition, ProduceRequest, ProduceResponse, ProduceTopic};
use kloop::record::{Compressor, RecordBatchBuilder};

use crate::topic::{Partition, Topic};
use crate::{BATCH_BYTES, Result, TIMEOUT, Values};

pub(crate) fn write(config: ClientConfig, topic: &Topic, values: &Values) -> Result<()> {
    let mut client = NetworkClient::new(config)?;
    let mut unwritten = topic.partitions.clone();
    let mut in_flight = BTreeMap::new();
    let mut buffers = Vec::new();
    loop {
        unwritten.retain(|partition| !partition.offsets.is_empty());
        if unwritten.is_empty() && in_flight.is_empty() {
            return Ok(());
        }
        for partition in &mut unwritten {
            if let Some(error) = client.connection_failed(&partition.leader) {
                return Err(error.clone().into());
            } else if client.ready(&partition.leader) {
                let base_offset = partition.offsets.start;
                let batch = build_batch(partition, values, &mut buffers)?;
                let ticket = client.send(&partition.leader, request(topic, partition.index, batch))?;
                in_flight.insert(ticket.id(), (ticket, base_offset));
            }
        }
        client.poll(None)?;
        while let Some(response) = client.next_response() {
            let (ticket, base_offset) = in_flight.remove(&response.id()).ok_or("a response has no ticket")?;
            check(&ticket.redeem(response)?, base_offset)?;
        }
    }
}

/// Builds in the buffer of an earlier batch, if the client has finished writing one.
fn build_batch(partition: &mut Partition, values: &Values, buffers: &mut Vec<Bytes>) -> Result<Bytes> {
    let buffer = buffers.iter().rposition(Bytes::is_unique).map(|index| buffers.remove(index).into());
    let mut builder = RecordBatchBuilder::with_buffer(buffer.unwrap_or_default(), BATCH_BYTES);
    let timestamp = SystemTime::UNIX_EPOCH.elapsed()?.as_millis() as i64;
    for offset in partition.offsets.clone() {
        if builder.append(timestamp, None, Some(values.at(offset))).is_err() {
            break;
        }
    }
    partition.offsets.start += builder.record_count() as i64;
    let batch = Bytes::from(builder.finish(&mut Compressor::none(), None)?);
    buffers.push(batch.clone());
    Ok(batch)
}

fn request(topic: &Topic, partition: i32, batch: Bytes) -> ProduceRequest {
    let partitions = vec![ProducePartition::default().index(partition).records(batch)];
    let data =
        ProduceTopic::default().name(topic.name.as_str()).topic_id(topic.id).partition_data(partitions);
    ProduceRequest::default().acks(-1).timeout_ms(2 * TIMEOUT.as_millis() as i32).topic_data(vec![data])
}

fn check(response: &ProduceResponse, base_offset: i64) -> Result<()> {
    let mut results = response.responses.iter().flat_map(|topic| &topic.partition_responses);
    let result = results.next().ok_or("Produce came back empty")?;
    if result.error_code.is_error() {
        Err(format!("partition {} refused a batch: {}", result.index, result.error_code).into())
    } else if result.base_offset != base_offset {
        Err(format!(
            "a batch landed at offset {}, not {base_offset}; is someone else writing?",
            result.base_offset
        )
        .into())
    } else {
        Ok(())
    }
}
