//! The built-in ways to choose a partition, and the trait for your own.

use super::murmur2::murmur2;
use crate::client::{Cluster, PartitionMetadata};
use crate::producer::Record;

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

/// Your own way to place records. See [`Producer::set_partitioner`](crate::producer::Producer::set_partitioner).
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

/// What a way of partitioning makes of a key.
pub(super) enum Method {
    /// The partition is this, modulo the topic's partition count.
    Hash(u32),
    RoundRobin,
    Sticky,
}

impl Partitioning {
    #[inline(always)]
    pub(super) fn method_for(self, key: Option<&[u8]>) -> Method {
        match (self, key) {
            (Self::Murmur2 | Self::Murmur2Rotating, Some(key)) => Method::Hash(murmur2(key) & 0x7fff_ffff),
            (Self::Murmur2Consistent, key) => Method::Hash(murmur2(key.unwrap_or_default()) & 0x7fff_ffff),
            (Self::Murmur2Rotating | Self::RoundRobin, _) => Method::RoundRobin,
            (Self::Murmur2 | Self::Sticky, _) | (Self::Crc32Sticky, None | Some([])) => Method::Sticky,
            (Self::Crc32 | Self::Crc32Sticky, key) => Method::Hash(crc32fast::hash(key.unwrap_or_default())),
        }
    }
}
