//! A fetch session (KIP-227), in which a request lists only what has changed and a response only what is new.
//!
//! The work here follows that too. Only a full request looks at every partition.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use crate::common::{TopicPartition, Uuid, by_topic};
use crate::consumer::assignment::Generation;
use crate::protocol::messages::{
    FetchPartition, FetchPartitionResponse, FetchRequest, FetchResponse, FetchTopic, ForgottenTopic,
};
use crate::protocol::{ErrorCode, VersionRange};

/// What is wanted of one partition.
#[derive(Clone, Copy)]
pub(super) struct Wanted {
    pub(super) generation: Generation,
    pub(super) topic_id: Uuid,
    pub(super) offset: i64,
    pub(super) leader_epoch: i32,
    /// The log may have records from `offset` on.
    pub(super) is_lagging: bool,
    /// The application has been given all that was fetched.
    pub(super) is_drained: bool,
    /// When it last had records or an error, as a count of fetches.
    pub(super) last_served: u64,
}

/// A partition as the broker knows it.
pub(super) struct Member {
    pub(super) wanted: Wanted,
    max_bytes: i32,
    /// The end of the log. The broker says it again only when it changes.
    pub(super) end: Option<i64>,
}

impl Member {
    fn is_listed_like(&self, other: &Self) -> bool {
        let listed = |it: &Self| (it.wanted.offset, it.wanted.leader_epoch, it.max_bytes);
        listed(self) == listed(other)
    }

    pub(super) fn is_behind(&self) -> bool {
        self.end > Some(self.wanted.offset)
    }
}

#[derive(Default)]
pub(super) struct Session {
    id: i32,
    /// The epoch of the next request, or of the one in flight. 0 makes it a full one.
    epoch: i32,
    /// What the next request is to cover.
    wanted: BTreeMap<TopicPartition, Wanted>,
    /// The partitions among them that are lagging.
    lagging: BTreeSet<TopicPartition>,
    /// Where `wanted` may differ from `members`.
    changed: BTreeSet<TopicPartition>,
    /// What the last request covered.
    members: BTreeMap<TopicPartition, Member>,
    /// The members that the last request's response may say something new of, even by leaving them out.
    active: BTreeSet<TopicPartition>,
    /// The name for each topic id in use, for responses that have only ids.
    names: BTreeMap<Uuid, Arc<str>>,
}

impl Session {
    /// Zero if the broker has no session for us.
    pub(super) fn id(&self) -> i32 {
        self.id
    }

    pub(super) fn want(&mut self, partition: &TopicPartition, wanted: Option<Wanted>) {
        match wanted {
            Some(wanted) => self.wanted.insert(partition.clone(), wanted),
            None => self.wanted.remove(partition),
        };
        set_member(&mut self.lagging, partition, wanted.is_some_and(|wanted| wanted.is_lagging));
        set_member(&mut self.changed, partition, wanted.is_some() || self.members.contains_key(partition));
    }

    pub(super) fn wanted(&self) -> &BTreeMap<TopicPartition, Wanted> {
        &self.wanted
    }

    pub(super) fn lagging_count(&self) -> usize {
        self.lagging.len()
    }

    /// The wanted partitions that the broker has yet to show to be well.
    pub(super) fn unconfirmed(&self) -> impl Iterator<Item = &TopicPartition> {
        let all = self.wanted.keys().take_while(|_| self.epoch == 0);
        all.chain(self.changed.union(&self.lagging).filter(|&partition| self.wanted.contains_key(partition)))
    }

    /// The wanted partitions that the request in flight can bring nothing for.
    pub(super) fn left_out(&self) -> impl Iterator<Item = (&TopicPartition, &Wanted)> {
        let changed = self.changed.iter().filter_map(|partition| self.wanted.get_key_value(partition));
        changed.filter(|&(partition, wanted)| {
            let asked =
                self.members.get(partition).map(|member| (member.wanted.generation, member.wanted.offset));
            asked != Some((wanted.generation, wanted.offset))
        })
    }

    pub(super) fn members(&self) -> &BTreeMap<TopicPartition, Member> {
        &self.members
    }

    pub(super) fn active(&self) -> impl Iterator<Item = (&TopicPartition, &Member)> {
        self.active.iter().filter_map(|partition| self.members.get_key_value(partition))
    }

    /// The response in flight is to speak for every member.
    pub(super) fn activate_all(&mut self) {
        self.active.extend(self.members.keys().cloned());
    }

    /// The next request, for all that is wanted or for `only` one partition. A partition that it lists gets `max_bytes`.
    pub(super) fn request(&mut self, only: Option<&TopicPartition>, max_bytes: i32) -> FetchRequest {
        self.active = self.take_changes(only.is_some());
        let mut listed = Vec::new();
        let mut forgotten = Vec::new();
        for partition in &self.active {
            let before = self.members.remove(partition);
            let Some(&wanted) =
                self.wanted.get(partition).filter(|_| only.is_none_or(|only| only == partition))
            else {
                forgotten.extend(before.map(|gone| (partition, (gone.wanted.topic_id, partition.partition))));
                continue;
            };
            let member = Member { wanted, max_bytes, end: before.as_ref().and_then(|before| before.end) };
            if before.is_none_or(|before| !before.is_listed_like(&member)) {
                listed.push((partition, wanted));
            }
            self.names.entry(wanted.topic_id).or_insert_with(|| Arc::clone(&partition.topic));
            self.members.insert(partition.clone(), member);
        }

        // A broker serves partitions in the order listed, so the one that has waited longest goes first.
        listed.sort_by_key(|(_, wanted)| wanted.last_served);
        let topics = by_topic(listed.into_iter().map(|(partition, wanted)| {
            let entry = FetchPartition::default().partition(partition.partition).fetch_offset(wanted.offset);
            (
                partition,
                (
                    wanted.topic_id,
                    entry.current_leader_epoch(wanted.leader_epoch).partition_max_bytes(max_bytes),
                ),
            )
        }));
        let topics = topics.into_iter().map(|(name, entries)| {
            let topic = FetchTopic::default().topic(name).topic_id(entries[0].0);
            topic.partitions(Vec::from_iter(entries.into_iter().map(|(_, entry)| entry)))
        });
        let forgotten = by_topic(forgotten).into_iter().map(|(name, entries)| {
            let topic = ForgottenTopic::default().topic(name).topic_id(entries[0].0);
            topic.partitions(Vec::from_iter(entries.into_iter().map(|(_, index)| index)))
        });
        let request = FetchRequest::default().session_id(self.id).session_epoch(self.epoch);
        request.topics(Vec::from_iter(topics)).forgotten_topics_data(Vec::from_iter(forgotten))
    }

    /// The partitions that the next request must look at. After one that `is_narrowed`, every partition is new again.
    fn take_changes(&mut self, is_narrowed: bool) -> BTreeSet<TopicPartition> {
        let mut changes = std::mem::take(&mut self.changed);
        let has_new_id =
            |partition: &TopicPartition| match (self.members.get(partition), self.wanted.get(partition)) {
                (Some(member), Some(wanted)) => member.wanted.topic_id != wanted.topic_id,
                _ => false,
            };
        // Before version 13 partitions go by name, and forgetting a topic's old id would also forget its new one.
        if changes.iter().any(has_new_id) {
            self.restart();
        }
        if self.epoch == 0 {
            self.members.clear();
            self.names.clear();
        }
        if self.epoch == 0 || is_narrowed {
            changes.extend(self.wanted.keys().chain(self.members.keys()).cloned());
        }
        if is_narrowed {
            self.changed.extend(self.wanted.keys().cloned());
        }
        // Their share of the response may have changed.
        changes.extend(self.lagging.iter().cloned());
        changes
    }

    /// A session keeps to names or to ids, also in a request that lists no topic.
    pub(super) fn versions(&self) -> VersionRange {
        if self.names.contains_key(&Uuid::ZERO) { VersionRange::of(..13) } else { VersionRange::ALL }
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

    /// Notes what a response says of the end of a member's log, and returns what had been asked for it.
    pub(super) fn on_result(
        &mut self,
        partition: &TopicPartition,
        end: Result<i64, ErrorCode>,
    ) -> Option<Wanted> {
        let member = self.members.get_mut(partition)?;
        member.end = end.ok().filter(|&end| end >= 0);
        set_member(&mut self.active, partition, end.is_ok());
        Some(member.wanted)
    }

    fn results(
        &self,
        response: &mut FetchResponse,
    ) -> Result<Vec<(TopicPartition, FetchPartitionResponse)>, ErrorCode> {
        const MISMATCH: ErrorCode = ErrorCode::INVALID_FETCH_SESSION_EPOCH;
        let mut results = Vec::new();
        let mut seen = BTreeSet::new();
        for topic in std::mem::take(&mut response.responses) {
            let name = if topic.topic.is_empty() {
                Arc::clone(self.names.get(&topic.topic_id).ok_or(MISMATCH)?)
            } else {
                topic.topic.into()
            };
            for result in topic.partitions {
                let named = TopicPartition::sharing(&name, result.partition_index);
                let (partition, _) = self.members.get_key_value(&named).ok_or(MISMATCH)?;
                if seen.insert(partition) {
                    results.push((partition.clone(), result));
                }
            }
        }
        let is_throttled = results.is_empty() && response.throttle_time_ms > 0;
        let lacks_some = self.epoch == 0 && results.len() < self.members.len() && !is_throttled;
        if lacks_some { Err(MISMATCH) } else { Ok(results) }
    }
}

impl<'a> FromIterator<(&'a TopicPartition, &'a Wanted)> for Session {
    fn from_iter<I: IntoIterator<Item = (&'a TopicPartition, &'a Wanted)>>(partitions: I) -> Self {
        let mut session = Self::default();
        for (partition, &wanted) in partitions {
            session.want(partition, Some(wanted));
        }
        session
    }
}

pub(super) fn set_member(set: &mut BTreeSet<TopicPartition>, partition: &TopicPartition, is_member: bool) {
    if !is_member {
        set.remove(partition);
    } else if !set.contains(partition) {
        set.insert(partition.clone());
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn fet_3_the_epoch_wraps_to_one() {
        let mut session = Session { id: 7, epoch: i32::MAX, ..Session::default() };
        session.on_response(&mut FetchResponse::default().session_id(7)).unwrap();
        assert_eq!(session.request(None, 1).session_epoch, 1);
    }

    #[test]
    fn an_incremental_fetch_looks_only_at_the_partitions_that_have_changed_or_lag() {
        let partition = |index| TopicPartition::new("t", index);
        let at = |offset, is_lagging| {
            let generation = Generation::default();
            Some(Wanted {
                generation,
                topic_id: Uuid::ZERO,
                offset,
                leader_epoch: 0,
                is_lagging,
                is_drained: true,
                last_served: 0,
            })
        };
        let mut session = Session::default();
        for index in 0..1000 {
            session.want(&partition(index), at(0, index == 3));
        }
        assert_eq!(session.request(None, 100).topics[0].partitions.len(), 1000);
        session.epoch = 1;

        session.want(&partition(7), at(5, false));
        session.want(&partition(9), None);
        let request = session.request(None, 200);
        assert!(request.topics[0].partitions.iter().map(|listed| listed.partition).eq([3, 7]));
        assert_eq!(request.forgotten_topics_data[0].partitions, [9]);
        assert!(session.active().map(|(active, _)| active.partition).eq([3, 7]));
    }
}
