//! A fetch session (KIP-227), in which a request lists only what has changed and a response only what is new.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use crate::common::{TopicPartition, Uuid, by_topic};
use crate::consumer::assignment::Assignment;
use crate::protocol::messages::{
    FetchPartition, FetchPartitionResponse, FetchRequest, FetchResponse, FetchTopic, ForgottenTopic,
};
use crate::protocol::{ErrorCode, VersionRange};

/// What is asked of one partition.
#[derive(Clone, Copy, PartialEq)]
pub(super) struct Wanted {
    pub(super) topic_id: Uuid,
    pub(super) offset: i64,
    pub(super) max_bytes: i32,
    pub(super) leader_epoch: i32,
}

pub(super) struct Member {
    pub(super) wanted: Wanted,
    pub(super) generation: u64,
    /// The end of the log. The broker says it again only when it changes.
    pub(super) end: Option<i64>,
    /// The response to this request had an error for it.
    pub(super) has_failed: bool,
}

#[derive(Default)]
pub(super) struct Session {
    pub(super) id: i32,
    /// That of the next request, or of the one in flight. 0 makes it a full one.
    epoch: i32,
    pub(super) members: BTreeMap<TopicPartition, Member>,
}

impl Session {
    /// `wanted` has each partition with its generation, in the order in which the broker should serve them.
    pub(super) fn request(&mut self, wanted: Vec<(TopicPartition, Wanted, u64)>) -> FetchRequest {
        // Before version 13 partitions go by name, and forgetting a topic's old id would also forget its new one.
        let has_new_id =
            |partition, id| self.members.get(partition).is_some_and(|old| old.wanted.topic_id != id);
        if wanted.iter().any(|(partition, wanted, _)| has_new_id(partition, wanted.topic_id)) {
            self.restart();
        }
        let mut old = if self.epoch == 0 { BTreeMap::new() } else { std::mem::take(&mut self.members) };
        self.members.clear();
        let mut listed = Vec::new();
        for (partition, wanted, generation) in &wanted {
            let before = old.remove(partition);
            if before.as_ref().is_none_or(|member| member.wanted != *wanted) {
                let entry = FetchPartition::default()
                    .partition(partition.partition)
                    .current_leader_epoch(wanted.leader_epoch);
                listed.push((
                    partition,
                    (
                        wanted.topic_id,
                        entry.fetch_offset(wanted.offset).partition_max_bytes(wanted.max_bytes),
                    ),
                ));
            }
            let member = Member {
                wanted: *wanted,
                generation: *generation,
                end: before.and_then(|member| member.end),
                has_failed: false,
            };
            self.members.insert(partition.clone(), member);
        }

        let topics = by_topic(listed).into_iter().map(|(name, entries)| {
            let topic = FetchTopic::default().topic(name).topic_id(entries[0].0);
            topic.partitions(Vec::from_iter(entries.into_iter().map(|(_, entry)| entry)))
        });
        let dropped = by_topic(
            old.iter().map(|(partition, member)| (partition, (member.wanted.topic_id, partition.partition))),
        );
        let forgotten = dropped.into_iter().map(|(name, entries)| {
            let topic = ForgottenTopic::default().topic(name).topic_id(entries[0].0);
            topic.partitions(Vec::from_iter(entries.into_iter().map(|(_, index)| index)))
        });
        let request = FetchRequest::default().session_id(self.id).session_epoch(self.epoch);
        request.topics(Vec::from_iter(topics)).forgotten_topics_data(Vec::from_iter(forgotten))
    }

    /// The partitions of the last request whose answer is still of use.
    pub(super) fn wanted_still(&self, assignment: &Assignment) -> impl Iterator<Item = &TopicPartition> {
        let is_wanted = |(partition, member): &(&TopicPartition, &Member)| {
            assignment
                .get(partition)
                .is_ok_and(|state| state.generation == member.generation && state.is_readable())
        };
        self.members.iter().filter(is_wanted).map(|(partition, _)| partition)
    }

    /// A session keeps to names or to ids, also in a request that lists no topic.
    pub(super) fn versions(&self) -> VersionRange {
        let lacks_id = self.members.values().any(|member| member.wanted.topic_id == Uuid::ZERO);
        if lacks_id { VersionRange::of(..13) } else { VersionRange::ALL }
    }

    /// The next request is a full one, which also ends the old session.
    pub(super) fn restart(&mut self) {
        self.epoch = 0;
    }

    /// Each partition's result, once. After an error, the response is of no use and the session starts again.
    pub(super) fn on_response(
        &mut self,
        response: &mut FetchResponse,
    ) -> Result<Vec<(TopicPartition, FetchPartitionResponse)>, ErrorCode> {
        let results = response.error_code.into_result().and_then(|()| self.results(response));
        (self.id, self.epoch) = match (&results, response.session_id) {
            (Err(ErrorCode::FETCH_SESSION_ID_NOT_FOUND), _) => (0, 0),
            (Err(_), _) => (self.id, 0),
            // A throttled response has nothing in it, not even the session's id, and the broker has not counted it.
            (Ok(results), 0) if results.is_empty() && response.throttle_time_ms > 0 => (self.id, 0),
            (Ok(_), 0) => (0, 0),
            (Ok(_), id) => (id, self.epoch.checked_add(1).unwrap_or(1)),
        };
        results
    }

    fn results(
        &self,
        response: &mut FetchResponse,
    ) -> Result<Vec<(TopicPartition, FetchPartitionResponse)>, ErrorCode> {
        const MISMATCH: ErrorCode = ErrorCode::INVALID_FETCH_SESSION_EPOCH;
        let mut names = BTreeMap::<Uuid, &Arc<str>>::new();
        if response.responses.iter().any(|topic| topic.topic.is_empty()) {
            names.extend(
                self.members.iter().map(|(partition, member)| (member.wanted.topic_id, &partition.topic)),
            );
        }
        let (mut results, mut seen) = (Vec::new(), BTreeSet::new());
        for topic in std::mem::take(&mut response.responses) {
            let name = if topic.topic.is_empty() {
                Arc::clone(names.get(&topic.topic_id).ok_or(MISMATCH)?)
            } else {
                topic.topic.into()
            };
            for result in topic.partitions {
                let (partition, _) = self
                    .members
                    .get_key_value(&TopicPartition::sharing(&name, result.partition_index))
                    .ok_or(MISMATCH)?;
                if seen.insert(partition) {
                    results.push((partition.clone(), result));
                }
            }
        }
        let is_throttled = results.is_empty() && response.throttle_time_ms > 0;
        if self.epoch == 0 && results.len() < self.members.len() && !is_throttled {
            Err(MISMATCH)
        } else {
            Ok(results)
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn fet_3_the_epoch_wraps_to_one() {
        let mut session = Session { id: 7, epoch: i32::MAX, members: BTreeMap::new() };
        session.on_response(&mut FetchResponse::default().session_id(7)).unwrap();
        assert_eq!(session.request(Vec::new()).session_epoch, 1);
    }
}
