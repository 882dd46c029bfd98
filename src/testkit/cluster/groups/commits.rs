//! A group's offsets.

use std::collections::BTreeMap;
use std::time::Instant;

use super::{OVERHEAD, PartitionId, Surroundings, require};
use crate::common::Uuid;
use crate::protocol::ErrorCode;
use crate::protocol::messages::{
    OffsetCommitPartition, OffsetCommitPartitionResponse, OffsetFetchGroupTopic,
};
use crate::record::Marker;
use crate::testkit::cluster::request::{Context, code_of};
use crate::testkit::cluster::store::Topics;

/// Kafka's `offset.metadata.max.bytes`, which counts UTF-16 units.
const MAX_METADATA: usize = 4096;

#[derive(Default)]
pub(super) struct Commits {
    by_partition: BTreeMap<PartitionId, Commit>,
    /// The offsets of open transactions, with the producer's id.
    pending: BTreeMap<(PartitionId, i64), Commit>,
    last_serial: u64,
    size: usize,
}

pub(super) struct Commit {
    /// Its place in the order of arrival.
    serial: u64,
    stored_at: Instant,
    pub(super) offset: i64,
    pub(super) leader_epoch: i32,
    pub(super) metadata: String,
}

/// What all the offsets of one request share.
pub(super) struct Committer {
    pub(super) context: Context,
    pub(super) allowed: Result<(), ErrorCode>,
    /// With this, the offsets wait for the end of that producer's transaction.
    pub(super) producer_id: Option<i64>,
}

impl Committer {
    pub(super) fn store(
        &self,
        (name, topic_id): (&str, Uuid),
        given: &OffsetCommitPartition,
        commits: &mut Commits,
        around: &mut Surroundings<'_>,
    ) -> OffsetCommitPartitionResponse {
        let id = identify(around.topics, name, topic_id, given.partition_index);
        let stored = self.context.injected().and(id).and_then(|id| {
            self.allowed?;
            commits.store(id, self.producer_id, Commit::new(given, around.now)?, &mut around.room)
        });
        OffsetCommitPartitionResponse::default()
            .partition_index(given.partition_index)
            .error_code(code_of(&stored))
    }
}

impl Commit {
    fn new(given: &OffsetCommitPartition, now: Instant) -> Result<Self, ErrorCode> {
        let metadata = given.committed_metadata.clone().unwrap_or_default();
        require(metadata.encode_utf16().count() <= MAX_METADATA, ErrorCode::OFFSET_METADATA_TOO_LARGE)?;
        Ok(Self {
            serial: 0,
            stored_at: now,
            offset: given.committed_offset,
            leader_epoch: given.committed_leader_epoch,
            metadata,
        })
    }

    fn size(&self) -> usize {
        2 * OVERHEAD + self.metadata.len()
    }
}

impl Commits {
    pub(super) fn is_empty(&self) -> bool {
        self.by_partition.is_empty() && self.pending.is_empty()
    }

    pub(super) fn was_used(&self) -> bool {
        self.last_serial > 0
    }

    pub(super) fn size(&self) -> usize {
        self.size
    }

    fn store(
        &mut self,
        id: PartitionId,
        producer_id: Option<i64>,
        commit: Commit,
        room: &mut usize,
    ) -> Result<(), ErrorCode> {
        let replaced = match producer_id {
            Some(producer_id) => self.pending.get(&(id, producer_id)),
            None => self.by_partition.get(&id),
        };
        let freed = replaced.map_or(0, Commit::size);
        *room = (*room + freed).checked_sub(commit.size()).ok_or(ErrorCode::INVALID_COMMIT_OFFSET_SIZE)?;
        self.size = self.size - freed + commit.size();
        self.last_serial += 1;
        let commit = Commit { serial: self.last_serial, ..commit };
        match producer_id {
            Some(producer_id) => self.pending.insert((id, producer_id), commit),
            None => self.by_partition.insert(id, commit),
        };
        Ok(())
    }

    /// As in Kafka, the offset that arrived last stands, even if an earlier one's transaction commits later.
    pub(super) fn settle(&mut self, producer_id: i64, marker: Marker) {
        for ((id, _), commit) in self.pending.extract_if(.., |&(_, owner), _| owner == producer_id) {
            let is_latest = self.by_partition.get(&id).is_none_or(|stored| stored.serial < commit.serial);
            let stands = marker == Marker::Commit && is_latest;
            let dropped = if stands { self.by_partition.insert(id, commit) } else { Some(commit) };
            self.size -= dropped.as_ref().map_or(0, Commit::size);
        }
    }

    pub(super) fn delete(&mut self, id: PartitionId) {
        let pending =
            self.pending.extract_if(.., |&(partition, _), _| partition == id).map(|(_, commit)| commit);
        self.size -= pending.chain(self.by_partition.remove(&id)).map(|commit| commit.size()).sum::<usize>();
    }

    pub(super) fn oldest(&self) -> Option<Instant> {
        self.by_partition.values().map(|commit| commit.stored_at).min()
    }

    pub(super) fn expire(&mut self, is_expired: impl Fn(Instant) -> bool) {
        let expired = self.by_partition.extract_if(.., |_, commit| is_expired(commit.stored_at));
        self.size -= expired.map(|(_, commit)| commit.size()).sum::<usize>();
    }

    pub(super) fn get(&self, id: PartitionId) -> Option<&Commit> {
        self.by_partition.get(&id)
    }

    pub(super) fn is_pending(&self, id: PartitionId) -> bool {
        self.pending.range((id, i64::MIN)..=(id, i64::MAX)).next().is_some()
    }

    pub(super) fn keep_only(&mut self, topics: &Topics) {
        let is_gone = |topic| topics.name_of("", topic).is_err();
        let stored = self.by_partition.extract_if(.., |&(topic, _), _| is_gone(topic));
        self.size -= stored.map(|(_, commit)| commit.size()).sum::<usize>();
        let pending = self.pending.extract_if(.., |&((topic, _), _), _| is_gone(topic));
        self.size -= pending.map(|(_, commit)| commit.size()).sum::<usize>();
    }

    /// Every stored offset, as a request would ask for them.
    pub(super) fn all(&self, topics: &Topics) -> Vec<OffsetFetchGroupTopic> {
        let partitions = Vec::from_iter(self.by_partition.keys().copied());
        let list = |topic: &[PartitionId]| {
            OffsetFetchGroupTopic::default()
                .name(topics.name_of("", topic[0].0).unwrap_or_default())
                .topic_id(topic[0].0)
                .partition_indexes(Vec::from_iter(topic.iter().map(|&(_, index)| index)))
        };
        partitions.chunk_by(|one, next| one.0 == next.0).map(list).collect()
    }
}

pub(super) fn identify(topics: &Topics, name: &str, id: Uuid, index: i32) -> Result<PartitionId, ErrorCode> {
    let name = topics.name_of(name, id)?;
    topics.partition(&name, index)?;
    Ok((topics.by_name[&name].id, index))
}
