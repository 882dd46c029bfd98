//! Retention and compaction by each topic's settings, at the moment that a test asks for them.

use std::collections::BTreeMap;

use super::LogStore;
use super::partition::Partition;
use super::settings::TopicSettings;
use crate::common::NodeId;
use crate::record::{Batch, BatchReader, Compressor, Record};

/// What a topic's settings come to now. Times are timestamps.
struct Rules {
    retention: Option<Retention>,
    compaction: Option<Compaction>,
}

struct Retention {
    oldest: i64,
    max_bytes: Option<usize>,
}

struct Compaction {
    /// Later batches are left alone.
    newest: i64,
    /// Tombstones up to this one go.
    newest_tombstone: i64,
}

impl Rules {
    fn of(settings: &TopicSettings<'_>, now: i64) -> Self {
        let retention_ms = settings.number("retention.ms");
        let retention = Retention {
            oldest: if retention_ms < 0 { i64::MIN } else { now.saturating_sub(retention_ms) },
            max_bytes: settings.number("retention.bytes").try_into().ok(),
        };
        let lag_ms = settings.number("min.compaction.lag.ms");
        let compaction = Compaction {
            newest: if lag_ms == 0 { i64::MAX } else { now.saturating_sub(lag_ms) },
            newest_tombstone: now.saturating_sub(settings.number("delete.retention.ms")),
        };
        Self {
            retention: settings.has_policy("delete").then_some(retention),
            compaction: settings.has_policy("compact").then_some(compaction),
        }
    }
}

impl LogStore {
    pub(in crate::testkit::cluster) fn clean_logs(&mut self) {
        let now = self.wall_time_ms();
        let mut reader = BatchReader::new();
        for (name, count) in Vec::from_iter(
            self.topics.by_name.iter().map(|(name, topic)| (name.clone(), topic.partitions.len())),
        ) {
            for index in 0..count {
                let leader = self.topics.by_name[&name].partitions[index].leader.unwrap_or(NodeId::NONE);
                let rules = Rules::of(&self.topics.settings_of(&name, leader), now);
                let partition = self.partition_to_change(&name, index as i32).expect("it was just listed");
                if let Some(retention) = &rules.retention {
                    retain(partition, retention);
                }
                if let Some(compaction) = &rules.compaction {
                    compact(partition, compaction, &mut reader);
                }
            }
        }
    }
}

fn retain(partition: &mut Partition, retention: &Retention) {
    let mut size: usize = partition.log.batches().map(|batch| batch.as_bytes().len()).sum();
    let expired = partition.log.batches().take_while(|batch| {
        size -= batch.as_bytes().len();
        // A batch with no timestamp has no age.
        (0..retention.oldest).contains(&batch.max_timestamp())
            || retention.max_bytes.is_some_and(|max| size >= max)
    });
    if let Some(last) = expired.last() {
        partition.drop_before(last.next_offset());
    }
}

fn compact(partition: &mut Partition, compaction: &Compaction, reader: &mut BatchReader) {
    let stable = partition.last_stable_offset();
    let is_cleanable =
        |batch: &Batch<'_>| batch.next_offset() <= stable && batch.max_timestamp() <= compaction.newest;
    let cleanable = || partition.log.batches().take_while(is_cleanable).filter(|batch| !batch.is_control());

    let mut latest = BTreeMap::new();
    for batch in cleanable().filter(|batch| !partition.is_aborted(batch)) {
        for record in reader.records(&batch).into_iter().flatten().flatten() {
            latest.extend(record.key().map(|key| (key.to_vec(), record.offset())));
        }
    }
    let is_kept = |record: &Record<'_>| {
        let is_latest = record.key().and_then(|key| latest.get(key)) == Some(&record.offset());
        is_latest && (record.value().is_some() || record.timestamp() > compaction.newest_tombstone)
    };
    let rewritten = cleanable().filter_map(|batch| {
        let mut compressor = Compressor::new(batch.compression().ok()?).ok()?;
        Some((batch.next_offset(), batch.rewritten(reader, &mut compressor, is_kept)?))
    });
    let rewritten = rewritten.collect();
    partition.log.replace(rewritten);
}
