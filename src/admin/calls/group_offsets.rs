//! A group's offsets, and how far it is behind.

use std::collections::{BTreeMap, BTreeSet};

use super::group_descriptions::{describe_any, describe_share, is_of_another_type};
use super::logs::list_offsets;
use super::{Stored, coordinator_of, partitions_in, share_offsets, topics_of};
use crate::admin::engine::{Batch, Task};
use crate::admin::{
    Admin, AdminError, AdminErrorKind, Call, GroupType, IsolationLevel, OffsetQuery, Results,
};
use crate::common::{Offset, StartMark, TopicPartition};
use crate::protocol::ErrorCode;
use crate::protocol::messages::{
    OffsetCommitPartition, OffsetCommitRequest, OffsetCommitTopic, OffsetDeletePartition,
    OffsetDeleteRequest, OffsetDeleteTopic, OffsetFetchRequest, OffsetFetchResponse,
};

/// How far a group is behind in one partition.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Lag {
    /// The group's offset, unless it has none yet. A share group's can stay behind records that are dealt with.
    pub committed: Option<i64>,
    /// The offset that the next record will get.
    pub end: i64,
    /// How many offsets the group has yet to deal with, unless it has no offset yet.
    pub lag: Option<i64>,
}

impl Admin {
    /// Every offset that a group of any type has. A share group's is that of its oldest unfinished record.
    /// A group that does not exist has none.
    #[doc(alias = "listConsumerGroupOffsets")]
    pub fn list_group_offsets(
        &mut self,
        group: &str,
    ) -> Call<'_, Result<Results<TopicPartition, Offset>, AdminError>> {
        let group = group.to_owned();
        let offsets = is_share_group(&group).and_then(|is_share| stored(group, is_share));
        self.call(offsets.map(|stored| {
            let offsets =
                stored?.into_iter().map(|(partition, found)| (partition, found.map(|(offset, _)| offset)));
            Ok(Results(offsets.collect()))
        }))
    }

    /// Sets offsets of a group of any type. It must have no members. One that does not exist is made, for consumers.
    #[doc(alias = "alterConsumerGroupOffsets")]
    pub fn alter_group_offsets(
        &mut self,
        group: &str,
        offsets: impl IntoIterator<Item = (TopicPartition, impl Into<Offset>)>,
    ) -> Call<'_, Results<TopicPartition>> {
        let items = offsets.into_iter().map(|(partition, offset)| (partition, offset.into()));
        let batch = Batch::altering(items, |_| coordinator_of(group));
        let batch = batch.refuse(|_, offset: &Offset| offset.offset < 0, "its offset is negative");
        let group = group.to_owned();
        let kind = if batch.is_empty() { Task::ready(Ok(false)) } else { is_share_group(&group) };
        self.call(kind.then(|is_share| match is_share {
            Ok(true) => share_offsets::alter(group, batch),
            Ok(false) => commit(group, batch),
            Err(error) => Task::ready(batch.fail(&error)),
        }))
    }

    /// Deletes offsets of topics that the group's members do not subscribe to.
    /// A share group has [a call of its own](Self::delete_share_group_offsets).
    pub fn delete_group_offsets(
        &mut self,
        group: &str,
        partitions: impl IntoIterator<Item = impl Into<TopicPartition>>,
    ) -> Call<'_, Results<TopicPartition>> {
        let items = partitions.into_iter().map(|partition| (partition.into(), ()));
        let batch = Batch::altering(items, |_| coordinator_of(group));
        let group = group.to_owned();
        self.call(batch.run(
            move |items, _| {
                let topics = topics_of(
                    items,
                    |index, ()| OffsetDeletePartition::default().partition_index(index),
                    |name, partitions| OffsetDeleteTopic::default().name(name).partitions(partitions),
                );
                OffsetDeleteRequest::default().group_id(&*group).topics(topics)
            },
            |response, answers| {
                AdminErrorKind::check(response.error_code, None)?;
                for topic in response.topics {
                    for (partition, result) in
                        partitions_in(topic.name, topic.partitions, |it| it.partition_index)
                    {
                        answers.give(&partition, result.error_code, None, ());
                    }
                }
                Ok(())
            },
        ))
    }

    /// How far a group of any type is behind, in each partition that it has an offset for or is assigned.
    /// Those that do not exist are left out.
    pub fn group_lag(&mut self, group: &str) -> Call<'_, Result<Results<TopicPartition, Lag>, AdminError>> {
        let group = group.to_owned();
        self.call(describe_any(vec![group.clone()]).map(Results::into_only).and_then(|description| {
            let assigned = description.members.into_iter().flat_map(|member| member.assignment).collect();
            stored(group, description.group_type == GroupType::Share)
                .and_then(|stored| lag(stored, assigned).map(Ok))
        }))
    }
}

/// The requests for other groups would find no offsets in a share group, and say nothing.
fn is_share_group(group: &str) -> Task<Result<bool, AdminError>> {
    // Kafka keeps offsets under the empty id, for old consumers, but refuses to describe that group.
    if group.is_empty() {
        return Task::ready(Ok(false));
    }
    describe_share(vec![group.to_owned()]).map(|found| match found.into_only() {
        Err(error) if is_of_another_type(&error) => Ok(false),
        found => found.map(|_| true),
    })
}

fn stored(group: String, is_share: bool) -> Task<Result<Stored, AdminError>> {
    if is_share {
        return share_offsets::list(group);
    }
    let route = coordinator_of(&group);
    let ask = move |_| OffsetFetchRequest::default().group_id(&*group).topics(None);
    Batch::question(route, ask, |response, _| offsets_in(response))
}

fn offsets_in(response: OffsetFetchResponse) -> Result<Stored, AdminErrorKind> {
    AdminErrorKind::check(response.error_code, None)?;
    let mut stored = BTreeMap::new();
    for topic in response.topics {
        for (partition, found) in partitions_in(topic.name, topic.partitions, |it| it.partition_index) {
            let epoch = Some(found.committed_leader_epoch).filter(|&epoch| epoch >= 0);
            let offset = Offset::new(found.committed_offset).leader_epoch(epoch);
            let (metadata, _) = StartMark::split(found.metadata.as_deref().unwrap_or_default());
            let offset = offset.metadata(metadata);
            match AdminErrorKind::check(found.error_code, None) {
                Ok(()) if offset.offset < 0 => {}
                checked => {
                    _ = stored.insert(partition, checked.map(|()| (offset, None)).map_err(AdminError::from))
                }
            }
        }
    }
    Ok(Results(stored))
}

fn commit(group: String, batch: Batch<TopicPartition, Offset>) -> Task<Results<TopicPartition>> {
    let entry = |index: i32, offset: &Offset| {
        OffsetCommitPartition::default()
            .partition_index(index)
            .committed_offset(offset.offset)
            .committed_leader_epoch(offset.leader_epoch.unwrap_or(-1))
            .committed_metadata(&*offset.metadata)
    };
    batch.run(
        move |items, _| {
            let topics =
                topics_of(items, entry, |name, all| OffsetCommitTopic::default().name(name).partitions(all));
            OffsetCommitRequest::default().group_id(&*group).topics(topics)
        },
        |response, answers| {
            for topic in response.topics {
                for (partition, result) in
                    partitions_in(topic.name, topic.partitions, |it| it.partition_index)
                {
                    answers.give(&partition, result.error_code, None, ());
                }
            }
            Ok(())
        },
    )
}

/// The ends are read last, so that no commit can seem to be past them.
fn lag(mut stored: Stored, mut partitions: BTreeSet<TopicPartition>) -> Task<Results<TopicPartition, Lag>> {
    partitions.extend(stored.keys().cloned());
    let queries = partitions.into_iter().map(|partition| (partition, OffsetQuery::End));
    list_offsets(queries, IsolationLevel::ReadUncommitted).map(move |ends| {
        let is_gone = |end: &Result<_, AdminError>| {
            end.as_ref().is_err_and(|error| error.code() == Some(ErrorCode::UNKNOWN_TOPIC_OR_PARTITION))
        };
        let lags = ends.into_iter().filter(|(_, end)| !is_gone(end)).map(|(partition, end)| {
            let lag = stored.0.remove(&partition).transpose().and_then(|stored| {
                let end = end?.ok_or(AdminErrorKind::Protocol("has no end for the partition".into()))?.offset;
                let (committed, known) =
                    stored.map_or((None, None), |(offset, lag)| (Some(offset.offset), lag));
                Ok(Lag { committed, end, lag: known.or(committed.map(|committed| (end - committed).max(0))) })
            });
            (partition, lag)
        });
        Results(lags.collect())
    })
}
