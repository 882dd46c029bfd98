//! A group's offsets, with OffsetCommit and OffsetFetch.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Instant;

use super::{Group, OVERHEAD, PartitionId, Surroundings, require};
use crate::common::Uuid;
use crate::protocol::ErrorCode;
use crate::protocol::messages::{
    OffsetCommitPartition, OffsetCommitPartitionResponse, OffsetCommitRequest, OffsetCommitResponse,
    OffsetCommitTopicResponse, OffsetFetchGroup, OffsetFetchGroupResponse, OffsetFetchGroupTopic,
    OffsetFetchGroupTopicResponse, OffsetFetchPartitionResponse, OffsetFetchRequest, OffsetFetchResponse,
    OffsetFetchTopic, OffsetFetchTopicResponse,
};
use crate::record::Marker;
use crate::testkit::cluster::brokers::{Brokers, Context, code_of, once_each};
use crate::testkit::cluster::topics::Topics;

/// Kafka's `offset.metadata.max.bytes`, which counts UTF-16 units.
const MAX_METADATA: usize = 4096;

#[derive(Default)]
pub(super) struct Commits {
    by_partition: BTreeMap<PartitionId, Commit>,
    /// Those of open transactions, with the producer's id.
    pending: BTreeMap<(PartitionId, i64), Commit>,
    last_serial: u64,
    size: usize,
}

struct Commit {
    /// Its place in the order of arrival.
    serial: u64,
    stored_at: Instant,
    offset: i64,
    leader_epoch: i32,
    metadata: String,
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

    fn is_pending(&self, id: PartitionId) -> bool {
        self.pending.range((id, i64::MIN)..=(id, i64::MAX)).next().is_some()
    }

    fn keep_only(&mut self, topics: &Topics) {
        let is_gone = |topic| topics.name_of("", topic).is_err();
        let stored = self.by_partition.extract_if(.., |&(topic, _), _| is_gone(topic));
        self.size -= stored.map(|(_, commit)| commit.size()).sum::<usize>();
        let pending = self.pending.extract_if(.., |&((topic, _), _), _| is_gone(topic));
        self.size -= pending.map(|(_, commit)| commit.size()).sum::<usize>();
    }

    /// Every stored offset, as a request would ask for them.
    fn all(&self, topics: &Topics) -> Vec<OffsetFetchGroupTopic> {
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

impl Group {
    fn check_commit(
        &mut self,
        request: &OffsetCommitRequest,
        version: i16,
        around: &Surroundings<'_>,
    ) -> Result<(), ErrorCode> {
        let epoch = request.generation_id_or_member_epoch;
        if self.consumer.has_members() {
            let partitions = request.topics.iter().flat_map(|topic| {
                topic.partitions.iter().flat_map(|given| {
                    identify(around.topics, &topic.name, topic.topic_id, given.partition_index)
                })
            });
            self.consumer.check_commit(&request.member_id, epoch, version >= 9, partitions)
        } else if self.exists() || epoch < 0 {
            self.classic.check_commit(request, around.now)
        } else {
            Err(if version >= 9 { ErrorCode::GROUP_ID_NOT_FOUND } else { ErrorCode::ILLEGAL_GENERATION })
        }
    }
}

impl Brokers {
    pub(in crate::testkit::cluster) fn offset_commit(
        &mut self,
        request: &OffsetCommitRequest,
        context: Context,
    ) -> OffsetCommitResponse {
        let admitted = self.admit(&request.group_id, context);
        let topics = self.change_group(&request.group_id, |group, around| {
            let allowed = admitted.and_then(|()| group.check_commit(request, context.version, around));
            let committer = Committer { context, allowed, producer_id: None };
            Vec::from_iter(request.topics.iter().map(|topic| {
                let store =
                    |given| committer.store((&topic.name, topic.topic_id), given, &mut group.commits, around);
                let results = topic.partitions.iter().map(store);
                let response = OffsetCommitTopicResponse::default().name(topic.name.as_str());
                response.topic_id(topic.topic_id).partitions(Vec::from_iter(results))
            }))
        });
        OffsetCommitResponse::default().throttle_time_ms(context.throttle_ms()).topics(topics)
    }

    pub(in crate::testkit::cluster) fn offset_fetch(
        &mut self,
        request: &OffsetFetchRequest,
        context: Context,
    ) -> OffsetFetchResponse {
        let response = OffsetFetchResponse::default().throttle_time_ms(context.throttle_ms());
        if context.version >= 8 {
            // Once each, so that naming a large group many times cannot blow up the response.
            let groups = once_each(request.groups.iter(), |group| &group.group_id);
            let found = groups.map(|(group, _)| self.look_up(group, request.require_stable, context));
            return response.groups(Vec::from_iter(found));
        }
        let widen = |topic: &OffsetFetchTopic| {
            OffsetFetchGroupTopic::default()
                .name(&*topic.name)
                .partition_indexes(topic.partition_indexes.clone())
        };
        let topics = request.topics.as_ref().map(|topics| Vec::from_iter(topics.iter().map(widen)));
        let wanted = OffsetFetchGroup::default().group_id(&*request.group_id).topics(topics);
        let found = self.look_up(&wanted, request.require_stable, context);
        let topics = found.topics.into_iter();
        let topics = topics
            .map(|topic| OffsetFetchTopicResponse::default().name(topic.name).partitions(topic.partitions));
        response.error_code(found.error_code).topics(Vec::from_iter(topics))
    }

    fn look_up(
        &self,
        wanted: &OffsetFetchGroup,
        require_stable: bool,
        context: Context,
    ) -> OffsetFetchGroupResponse {
        let unknown = Group::default();
        let group = self.groups.by_id.get(&wanted.group_id).unwrap_or(&unknown);
        let mut allowed = self.admit(&wanted.group_id, context);
        if group.consumer.exists() && !group.classic.has_members() {
            allowed = allowed
                .and(group.consumer.check_offset_fetch(wanted.member_id.as_deref(), wanted.member_epoch));
        }
        // Kafka gives these two for partitions, and version 1 has no place for any other either.
        let partition_codes = [ErrorCode::UNSTABLE_OFFSET_COMMIT, ErrorCode::TOPIC_AUTHORIZATION_FAILED];
        let response = OffsetFetchGroupResponse::default().group_id(wanted.group_id.as_str());
        if let Err(code) = allowed
            && context.version > 1
            && !partition_codes.contains(&code)
        {
            return response.error_code(code);
        }
        let mut given = BTreeSet::new();
        let topics = wanted.topics.clone().unwrap_or_else(|| group.commits.all(&self.topics));
        let topics = topics.into_iter().map(|topic| {
            let name = allowed.and_then(|()| self.topics.name_of(&topic.name, topic.topic_id));
            let id = name.as_ref().ok().and_then(|name| self.topics.by_name.get(name)).map(|topic| topic.id);
            let results = topic.partition_indexes.iter().filter_map(|&index| {
                let result = OffsetFetchPartitionResponse::default().partition_index(index);
                if require_stable && id.is_some_and(|id| group.commits.is_pending((id, index))) {
                    return Some(result.committed_offset(-1).error_code(ErrorCode::UNSTABLE_OFFSET_COMMIT));
                }
                let Some(commit) = id.and_then(|id| group.commits.by_partition.get(&(id, index))) else {
                    return Some(result.committed_offset(-1).error_code(code_of(&name)));
                };
                // Only once, since its metadata can be a thousand times the size of the question.
                given.insert((id, index)).then(|| {
                    let result = result.committed_offset(commit.offset).metadata(commit.metadata.as_str());
                    result.committed_leader_epoch(commit.leader_epoch)
                })
            });
            let results = Vec::from_iter(results);
            OffsetFetchGroupTopicResponse::default()
                .name(topic.name)
                .topic_id(topic.topic_id)
                .partitions(results)
        });
        response.topics(Vec::from_iter(topics))
    }

    pub(in crate::testkit::cluster) fn committed_offset(
        &self,
        group: &str,
        topic: &str,
        index: i32,
    ) -> Option<i64> {
        let id = (self.topics.by_name.get(topic)?.id, index);
        Some(self.groups.by_id.get(group)?.commits.by_partition.get(&id)?.offset)
    }

    pub(in crate::testkit::cluster) fn drop_offsets_of_deleted_topics(&mut self) {
        self.change_every_group(|_, group, around| group.commits.keep_only(around.topics));
    }
}

pub(super) fn identify(topics: &Topics, name: &str, id: Uuid, index: i32) -> Result<PartitionId, ErrorCode> {
    let name = topics.name_of(name, id)?;
    topics.partition(&name, index)?;
    Ok((topics.by_name[&name].id, index))
}
