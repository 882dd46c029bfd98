//! Which partitions there are, and where each starts.

use std::collections::BTreeMap;

use kloop::admin::Admin;
use kloop::consumer::{Consumer, IsolationLevel, OffsetQuery, Seek, TopicPartition};
use kloop::io::Dialer;
use kloop::properties::Properties;

use crate::arguments::{Consume, Start};
use crate::result::Result;
use crate::settings::PATIENCE;
use crate::{settings, topics};

pub(super) struct Starts {
    pub(super) partitions: Vec<TopicPartition>,
    /// Those that have not been applied yet.
    seeks: BTreeMap<TopicPartition, Seek>,
}

impl Starts {
    /// Fails if the cluster cannot be used or a topic is missing, where a consumer would wait.
    pub(super) fn look_up(properties: &Properties, dialer: Dialer, options: &Consume) -> Result<Self> {
        let mut admin = settings::admin(properties, dialer)?;
        let mut partitions = Vec::new();
        for (name, topic) in topics::describe(&mut admin, &options.topics)? {
            let count = topic.partitions().len() as i32;
            match options.partition {
                Some(partition) if partition >= count => {
                    return Err(format!(
                        "topic {name} has {count} partitions, so there is no partition {partition}"
                    )
                    .into());
                }
                Some(partition) => partitions.push(TopicPartition::new(name, partition)),
                None => partitions.extend((0..count).map(|partition| TopicPartition::new(&*name, partition))),
            }
        }
        reach_a_leader(&mut admin, &partitions)?;
        let all = |seek: Seek| partitions.iter().map(|partition| (partition.clone(), seek.clone())).collect();
        let seeks = match options.start {
            None if options.group.is_some() => BTreeMap::new(),
            None | Some(Start::Beginning) => all(Seek::Beginning),
            Some(Start::End) => all(Seek::End),
            Some(Start::Offset(offset)) => within_logs(&mut admin, &partitions, offset)?,
        };
        Ok(Self { partitions, seeks })
    }

    /// Seeks the partitions that the consumer has for the first time.
    pub(super) fn apply(&mut self, consumer: &mut Consumer) -> Result<()> {
        let due =
            Vec::from_iter(consumer.assignment().filter_map(|partition| self.seeks.remove_entry(partition)));
        Ok(due.into_iter().try_for_each(|(partition, seek)| consumer.seek(&partition, seek))?)
    }
}

/// A cluster can answer at the address that was given, and name brokers that cannot be reached from here.
fn reach_a_leader(admin: &mut Admin, partitions: &[TopicPartition]) -> Result<()> {
    let queries = partitions.iter().map(|partition| (partition.clone(), OffsetQuery::End));
    let results = admin.list_offsets(queries, IsolationLevel::ReadUncommitted).wait(PATIENCE);
    if results.iter().all(|(_, result)| result.is_err()) {
        results.all()?;
    }
    Ok(())
}

/// One offset is for all partitions, so some may be too short for it. Those start at their nearer end.
fn within_logs(
    admin: &mut Admin,
    partitions: &[TopicPartition],
    offset: i64,
) -> Result<BTreeMap<TopicPartition, Seek>> {
    let bounds = topics::bounds(admin, partitions)?.into_iter();
    Ok(bounds
        .map(|(partition, (first, end))| {
            let wanted = if offset < 0 { end.saturating_add(offset) } else { offset };
            (partition, wanted.min(end).max(first).into())
        })
        .collect())
}
