//! Keeps one Fetch out to each leader, and checks the last answer while the next is on its way.

use std::collections::{BTreeMap, VecDeque};
use std::ops::Range;

use kloop::client::{ConsumerNetworkClient, Lane, RequestFuture};
use kloop::common::NodeId;
use kloop::protocol::messages::{FetchPartition, FetchRequest, FetchResponse, FetchTopic};
use kloop::record::{BatchReader, Batches};

use crate::topic::{Partition, Topic};
use crate::{BATCH_BYTES, Result, TIMEOUT, Values};

pub(crate) fn read(client: &mut ConsumerNetworkClient, topic: &Topic, values: &Values) -> Result<()> {
    let mut by_leader: BTreeMap<NodeId, Vec<Partition>> = BTreeMap::new();
    for partition in &topic.partitions {
        by_leader.entry(partition.leader.id()).or_default().push(partition.clone());
    }
    let mut fetches =
        VecDeque::from_iter(by_leader.into_values().filter_map(|unread| fetch(client, topic, unread)));
    let mut reader = BatchReader::new();

    while let Some((mut future, mut unread)) = fetches.pop_front() {
        let response = client.poll_until(&mut future, 3 * TIMEOUT)??;
        response.error_code.into_result()?;
        let mut unchecked = Vec::new();
        for fetched in response.responses.into_iter().flat_map(|topic| topic.partitions) {
            let (index, bytes) = (fetched.partition_index, fetched.records.unwrap_or_default());
            fetched
                .error_code
                .into_result()
                .map_err(|code| format!("cannot read partition {index}: {code}"))?;
            let partition = unread.iter_mut().find(|partition| partition.index == index);
            let offsets =
                &mut partition.ok_or("Fetch answered for a partition that we did not name")?.offsets;
            if let Some(last) = Batches::new(&bytes).last().transpose()? {
                let reached = last.next_offset().min(offsets.end);
                unchecked.push((index, std::mem::replace(&mut offsets.start, reached)..reached, bytes));
            }
        }
        if unchecked.is_empty() {
            return Err("records that were acknowledged are not in the log".into());
        }
        fetches.extend(fetch(client, topic, unread));
        client.poll_no_wakeup()?;
        for (index, offsets, bytes) in unchecked {
            check(&mut reader, &bytes, offsets, values)
                .map_err(|error| format!("partition {index}: {error}"))?;
        }
    }
    Ok(())
}

/// Asks one leader for more, unless all of its partitions have been read.
fn fetch(
    client: &mut ConsumerNetworkClient,
    topic: &Topic,
    mut unread: Vec<Partition>,
) -> Option<(RequestFuture<FetchResponse>, Vec<Partition>)> {
    unread.retain(|partition| !partition.offsets.is_empty());
    let to = unread.first()?.leader.lane(Lane::FETCH);
    let wanted = unread.iter().map(|partition| {
        let from = FetchPartition::default().partition(partition.index).fetch_offset(partition.offsets.start);
        from.partition_max_bytes(BATCH_BYTES as i32)
    });
    let wanted = FetchTopic::default()
        .topic(topic.name.as_str())
        .topic_id(topic.id)
        .partitions(Vec::from_iter(wanted));
    let request =
        FetchRequest::default().min_bytes(1).max_wait_ms(TIMEOUT.as_millis() as i32).topics(vec![wanted]);
    Some((client.send(to, request), unread))
}

fn check(reader: &mut BatchReader, bytes: &[u8], mut offsets: Range<i64>, values: &Values) -> Result<()> {
    for batch in Batches::new(bytes) {
        for record in reader.records(&batch?)? {
            let record = record?;
            let Some(offset) = offsets.next() else { return Ok(()) };
            if record.offset() != offset
                || record.key().is_some()
                || record.value() != Some(values.at(offset))
            {
                return Err(format!("the record at offset {offset} is not the one that was written").into());
            }
        }
    }
    offsets.next().map_or(Ok(()), |offset| Err(format!("the record at offset {offset} is missing").into()))
}
