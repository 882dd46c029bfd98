//! Which partitions a topic has, and which offsets their logs have.

use std::collections::BTreeMap;

use kloop::admin::{Admin, IsolationLevel, ItemError, OffsetQuery, TopicPartition};
use kloop::client::TopicMetadata;

use crate::arguments::Place;
use crate::result::Result;
use crate::settings::PATIENCE;

pub(crate) type Offsets = BTreeMap<TopicPartition, i64>;

pub(crate) fn for_topic(error: ItemError<String>) -> String {
    format!("topic {error}")
}

pub(crate) fn describe(admin: &mut Admin, topics: &[String]) -> Result<BTreeMap<String, TopicMetadata>> {
    Ok(admin.describe_topics(topics).wait(PATIENCE).all().map_err(for_topic)?)
}

/// All of each topic's, or just the one with this number.
pub(crate) fn partitions_of(
    admin: &mut Admin,
    topics: &[String],
    only: Option<i32>,
) -> Result<Vec<TopicPartition>> {
    let mut partitions = Vec::new();
    for (name, topic) in describe(admin, topics)? {
        let count = topic.partitions().len() as i32;
        match only {
            Some(only) if only >= count => {
                return Err(
                    format!("topic {name} has {count} partitions, so there is no partition {only}").into()
                );
            }
            Some(only) => partitions.push(TopicPartition::new(name, only)),
            None => partitions.extend((0..count).map(|partition| TopicPartition::new(&*name, partition))),
        }
    }
    Ok(partitions)
}

/// A partition that has no record so recent is left out.
fn look_up(
    admin: &mut Admin,
    partitions: &[TopicPartition],
    query: OffsetQuery,
    level: IsolationLevel,
) -> Result<Offsets> {
    let queries = partitions.iter().map(|partition| (partition.clone(), query));
    let found = admin.list_offsets(queries, level).wait(PATIENCE).all()?;
    Ok(found.into_iter().filter_map(|(partition, found)| Some((partition, found?.offset))).collect())
}

/// Each partition's first offset, and the one after the last that a reader at this level sees.
pub(crate) fn bounds(
    admin: &mut Admin,
    partitions: &[TopicPartition],
    level: IsolationLevel,
) -> Result<BTreeMap<TopicPartition, (i64, i64)>> {
    let firsts = look_up(admin, partitions, OffsetQuery::Beginning, level)?;
    let ends = look_up(admin, partitions, OffsetQuery::End, level)?;
    let both = partitions.iter().map(|partition| match firsts.get(partition).zip(ends.get(partition)) {
        Some((&first, &end)) => Ok((partition.clone(), (first, end.max(first)))),
        None => Err(format!("the leader of partition {partition} gave no offset").into()),
    });
    both.collect()
}

/// One place is for all partitions, so some may not have it. Those get their nearer end.
pub(crate) fn resolve(
    admin: &mut Admin,
    partitions: &[TopicPartition],
    place: Place,
    level: IsolationLevel,
) -> Result<Offsets> {
    let bounds = bounds(admin, partitions, level)?;
    // Asked last, so that a record that comes in between cannot put the end past a record from that time.
    let at_time = match place {
        Place::Time(time) => look_up(admin, partitions, OffsetQuery::Time(time), level)?,
        _ => Offsets::new(),
    };
    let resolved = bounds.into_iter().map(|(partition, (first, end))| {
        let offset = match place {
            Place::Earliest => first,
            Place::Latest => end,
            Place::Offset(offset) => offset.clamp(first, end),
            Place::Time(_) => at_time.get(&partition).copied().unwrap_or(end),
        };
        (partition, offset)
    });
    Ok(resolved.collect())
}
