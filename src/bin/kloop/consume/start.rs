//! Which partitions there are, and where each starts.

use std::collections::BTreeMap;

use kloop::admin::Admin;
use kloop::consumer::{Consumer, IsolationLevel, OffsetQuery, Seek, TopicPartition};
use kloop::io::Dialer;
use kloop::properties::Properties;

use super::last_records;
use crate::arguments::{Consume, Place, Start};
use crate::offsets::{self, Offsets};
use crate::result::Result;
use crate::settings;
use crate::settings::PATIENCE;

pub(super) struct Starts {
    pub(super) partitions: Vec<TopicPartition>,
    /// Those that have not been applied yet.
    seeks: BTreeMap<TopicPartition, Seek>,
}

impl Starts {
    /// Fails if the cluster cannot be used or a topic is missing, where a consumer would wait.
    pub(super) fn look_up(properties: &Properties, dialer: Dialer, options: &Consume) -> Result<Self> {
        let mut admin = settings::admin(properties, dialer.clone())?;
        let partitions = offsets::partitions_of(&mut admin, &options.topics, options.partition)?;
        reach_a_leader(&mut admin, &partitions)?;
        let reads_uncommitted = properties
            .get("isolation.level")
            .is_some_and(|level| level.eq_ignore_ascii_case("read_uncommitted"));
        let level =
            if reads_uncommitted { IsolationLevel::ReadUncommitted } else { IsolationLevel::ReadCommitted };
        let all = |seek: Seek| partitions.iter().map(|partition| (partition.clone(), seek.clone())).collect();
        let seeks = match (options.start, options.since) {
            (_, Some(time)) => to_seeks(offsets::resolve(&mut admin, &partitions, Place::Time(time), level)?),
            (None, _) if options.group.is_some() => BTreeMap::new(),
            (None | Some(Start::Beginning), _) => all(Seek::Beginning),
            (Some(Start::End), _) => all(Seek::End),
            (Some(Start::Offset(offset @ 0..)), _) => {
                to_seeks(offsets::resolve(&mut admin, &partitions, Place::Offset(offset), level)?)
            }
            (Some(Start::Offset(back)), _) => {
                let bounds = offsets::bounds(&mut admin, &partitions, level)?;
                to_seeks(last_records::find(properties, dialer, bounds, back.saturating_neg())?)
            }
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

fn to_seeks(offsets: Offsets) -> BTreeMap<TopicPartition, Seek> {
    offsets.into_iter().map(|(partition, offset)| (partition, offset.into())).collect()
}
