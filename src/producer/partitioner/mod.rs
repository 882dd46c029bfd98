//! Which partition a record goes to.

mod murmur2;
mod sticky;

use self::murmur2::murmur2;
pub(super) use self::sticky::{Sticky, draw};
use super::Record;
use super::topic::TopicState;
use crate::client::{Cluster, PartitionMetadata};

/// The built-in ways to place a record that names no partition.
///
/// A hash counts every partition, with a leader or not, so a key stays where it is until partitions are added.
/// The sticky choice fills one partition's batch before it draws another, and favours short queues.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Partitioning {
    /// Java's default: a key is hashed with murmur2, and a null key takes the sticky choice.
    #[default]
    Murmur2,
    /// Java's default before Kafka 2.4: the same hash, but null keys take turns over the partitions with a leader.
    Murmur2Rotating,
    /// librdkafka's `murmur2`: the same hash, and a null key counts as an empty one.
    Murmur2Consistent,
    /// All records take turns over the partitions with a leader, whatever their keys.
    RoundRobin,
    /// All records take the sticky choice, whatever their keys.
    Sticky,
    /// librdkafka's `consistent`: a key is hashed with CRC-32, and a null key counts as an empty one.
    Crc32,
    /// librdkafka's default, `consistent_random`: the same hash, but null and empty keys take the sticky choice.
    Crc32Sticky,
}

/// Your own way to place records. See [`Producer::set_partitioner`](super::Producer::set_partitioner).
pub trait Partitioner: Send {
    /// The partition for a record that names none, or `None` to leave it to the [`Partitioning`].
    ///
    /// `partitions` are those of the record's topic, and there is at least one. It runs inside `send`, or inside
    /// `poll` if the record had to wait for metadata. A panic there fails that record, and is resumed when
    /// the poll ends. A record that is refused and sent again is seen again.
    fn partition(
        &mut self,
        record: &Record<'_>,
        partitions: &[PartitionMetadata],
        cluster: &Cluster,
    ) -> Option<i32>;
}

impl<P: Partitioner + ?Sized> Partitioner for Box<P> {
    fn partition(
        &mut self,
        record: &Record<'_>,
        partitions: &[PartitionMetadata],
        cluster: &Cluster,
    ) -> Option<i32> {
        (**self).partition(record, partitions, cluster)
    }
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Choice {
    Partition(i32),
    Sticky,
}

pub(super) struct Chooser {
    pub(super) built_in: Partitioning,
    pub(super) custom: Option<Box<dyn Partitioner>>,
}

impl Chooser {
    /// For a topic that has partitions.
    #[inline(always)]
    pub(super) fn choose(
        &mut self,
        record: &Record<'_>,
        topic: &mut TopicState,
        cluster: &Cluster,
    ) -> Choice {
        let ask = |custom: &mut Box<dyn Partitioner>| {
            let partitions = cluster.topic(topic.handle.name())?.partitions();
            custom.partition(record, partitions, cluster)
        };
        if let Some(partition) = record.partition.or_else(|| self.custom.as_mut().and_then(ask)) {
            return Choice::Partition(partition);
        }
        let hash = match (self.built_in, record.key) {
            (Partitioning::Murmur2 | Partitioning::Murmur2Rotating, Some(key)) => murmur2(key) & 0x7fff_ffff,
            (Partitioning::Murmur2Consistent, key) => murmur2(key.unwrap_or_default()) & 0x7fff_ffff,
            (Partitioning::Murmur2Rotating | Partitioning::RoundRobin, _) => return rotate(topic),
            (Partitioning::Murmur2 | Partitioning::Sticky, _)
            | (Partitioning::Crc32Sticky, None | Some([])) => {
                return Choice::Sticky;
            }
            (Partitioning::Crc32 | Partitioning::Crc32Sticky, key) => {
                crc32fast::hash(key.unwrap_or_default())
            }
        };
        Choice::Partition((hash % topic.count as u32) as i32)
    }
}

/// The next partition that has a leader, or simply the next if none has.
fn rotate(topic: &mut TopicState) -> Choice {
    let start = topic.rotation % topic.count;
    let led = (start..topic.count).chain(0..start).find(|&index| topic.partitions[index].route.is_some());
    let index = led.unwrap_or(start);
    topic.rotation = index + 1;
    Choice::Partition(index as i32)
}
