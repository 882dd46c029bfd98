//! Creates the topic, and waits until each partition's leader is serving it.

use std::ops::Range;
use std::time::Instant;

use kloop::client::{ConsumerNetworkClient, Node};
use kloop::common::Uuid;
use kloop::protocol::ErrorCode;
use kloop::protocol::messages::{
    CreatableTopic, CreateTopicsRequest, ListOffsetsPartition, ListOffsetsRequest, ListOffsetsTopic,
};

use crate::{Result, TIMEOUT};

const PARTITIONS: i32 = 6;

pub(crate) struct Topic {
    pub(crate) name: String,
    pub(crate) id: Uuid,
    pub(crate) partitions: Vec<Partition>,
}

#[derive(Clone)]
pub(crate) struct Partition {
    pub(crate) index: i32,
    pub(crate) leader: Node,
    /// The offsets that are still to be written, or read.
    pub(crate) offsets: Range<i64>,
}

/// Shares `records` out over the partitions, after whatever they hold already.
pub(crate) fn prepare(client: &mut ConsumerNetworkClient, name: &str, records: i64) -> Result<Topic> {
    create(client, name)?;
    client.metadata_mut().add_topic(name);
    let started = Instant::now();
    loop {
        client.await_metadata_update(TIMEOUT)?;
        match locate(client, name, records)? {
            Ok(topic) => return Ok(topic),
            Err(code) if code.is_retriable() && started.elapsed() < TIMEOUT => {}
            Err(code) => return Err(format!("cannot use topic {name:?}: {code}").into()),
        }
    }
}

fn create(client: &mut ConsumerNetworkClient, name: &str) -> Result<()> {
    client.ensure_fresh_metadata(TIMEOUT)?;
    // In a cluster that uses ZooKeeper, no other broker creates topics.
    let node = client.metadata().cluster().controller().cloned().ok_or("the cluster has no controller")?;
    let topic = CreatableTopic::default().name(name).num_partitions(PARTITIONS);
    let mut future = client.send(&node, CreateTopicsRequest::default().topics(vec![topic]));
    for result in client.poll_until(&mut future, TIMEOUT)??.topics {
        if !matches!(result.error_code, ErrorCode::NONE | ErrorCode::TOPIC_ALREADY_EXISTS) {
            let message = result.error_message.unwrap_or_default();
            return Err(format!("cannot create topic {name:?}: {}: {message:?}", result.error_code).into());
        }
    }
    Ok(())
}

/// The inner error is the cluster's reason for not being ready.
fn locate(
    client: &mut ConsumerNetworkClient,
    name: &str,
    records: i64,
) -> Result<std::result::Result<Topic, ErrorCode>> {
    let cluster = client.metadata().cluster().clone();
    let Some(known) = cluster.topic(name).filter(|topic| !topic.partitions().is_empty()) else {
        return Ok(Err(ErrorCode::UNKNOWN_TOPIC_OR_PARTITION));
    };
    let count = known.partitions().len() as i64;
    let mut partitions = Vec::new();
    for index in 0..count as i32 {
        let Some(leader) = cluster.leader(name, index) else {
            return Ok(Err(ErrorCode::LEADER_NOT_AVAILABLE));
        };
        let latest =
            ListOffsetsPartition::default().partition_index(index).timestamp(ListOffsetsPartition::LATEST);
        let request = ListOffsetsRequest::default()
            .topics(vec![ListOffsetsTopic::default().name(name).partitions(vec![latest])]);
        let mut future = client.send(leader, request);
        let response = client.poll_until(&mut future, TIMEOUT)??;
        let end = response
            .topics
            .iter()
            .flat_map(|topic| &topic.partitions)
            .next()
            .ok_or("ListOffsets came back empty")?;
        if end.error_code.is_error() {
            return Ok(Err(end.error_code));
        }
        let share = records / count + i64::from(i64::from(index) < records % count);
        partitions.push(Partition { index, leader: leader.clone(), offsets: end.offset..end.offset + share });
    }
    Ok(Ok(Topic { name: name.to_owned(), id: known.id(), partitions }))
}
