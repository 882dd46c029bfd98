//! Commits, one request at a time. A retry carries all that has been asked since, so it never undoes a newer commit.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::sync::Arc;
use std::time::Duration;

use super::link::Link;
use crate::client::RequestFuture;
use crate::common::{GroupMetadata, OperationId, StartMark, Uuid, by_topic};
use crate::consumer::assignment::PartitionState;
use crate::consumer::context::{Committer, Context, Expiry, Retry};
use crate::consumer::{Event, Notice, Offset, OperationError, TopicPartition};
use crate::protocol::ErrorCode;
use crate::protocol::messages::{
    OffsetCommitPartition, OffsetCommitRequest, OffsetCommitResponse, OffsetCommitTopic,
};

/// Records wait for their partition's start to be stored, so that commit is tried again this soon at the latest.
const START_RETRY: Duration = Duration::from_secs(5);

#[derive(Default)]
pub(in crate::consumer) struct Commits {
    queue: VecDeque<Commit>,
    in_flight: Option<InFlight>,
    retry: Retry,
    serial: u64,
    /// The broker found the last request's metadata too large, so the next leaves the marks out.
    omits_marks: bool,
    /// Why the last commit failed, if it did.
    pub(super) last_error: Option<OperationError>,
}

#[derive(Clone, Copy, PartialEq)]
pub(in crate::consumer) enum Author {
    Application(OperationId),
    AutoCommit,
    /// It stores again what is stored, so that the offsets do not expire. Nobody is told how it ends.
    Renewal,
    /// It stores the start of a new topic that nobody owns yet. Nobody is told how that ends either.
    Claim,
}

struct Commit {
    serial: u64,
    author: Author,
    offsets: Vec<(TopicPartition, Offset)>,
    marks: BTreeMap<Arc<str>, StartMark>,
    /// Of the topics that the offsets were read from. A topic that is created again must not get them.
    topic_ids: BTreeMap<Arc<str>, Uuid>,
    /// Whether its partitions came from the group.
    is_members: bool,
    expiry: Expiry,
}

struct InFlight {
    future: RequestFuture<OffsetCommitResponse>,
    /// It carries the commits up to this serial.
    through: u64,
    generation: i32,
    has_marks: bool,
    /// For a response that has only ids.
    names: BTreeMap<Uuid, Arc<str>>,
}

impl Commits {
    pub(super) fn is_empty(&self) -> bool {
        self.queue.is_empty() && self.in_flight.is_none()
    }

    pub(in crate::consumer) fn last_serial(&self) -> u64 {
        self.serial
    }

    pub(super) fn have_ended_through(&self, serial: u64) -> bool {
        self.queue.front().is_none_or(|commit| commit.serial > serial)
    }

    pub(in crate::consumer) fn push(
        &mut self,
        author: Author,
        offsets: Vec<(TopicPartition, Offset)>,
        timeout: Duration,
        cx: &mut Context,
    ) {
        self.serial += 1;
        // An old broker takes a commit by name, so a later lookup could bring it back for another topic.
        for (partition, _) in &offsets {
            if let Some(state) = cx.assignment.partitions.get_mut(partition) {
                state.binding.confirm();
            }
        }
        let id_of = |(partition, _): &(TopicPartition, Offset)| {
            Some((partition.topic.clone(), cx.assignment.get(partition).ok()?.topic_id.known()?))
        };
        let commit = Commit {
            serial: self.serial,
            author,
            topic_ids: offsets.iter().filter_map(id_of).collect(),
            marks: cx.marks_of(offsets.iter().map(|(partition, _)| partition)),
            offsets,
            is_members: cx.is_group_assigned() || author == Author::Claim,
            expiry: cx.expiry(timeout),
        };
        if commit.offsets.is_empty() {
            commit.end(Ok(()), cx)
        } else {
            self.queue.push_back(commit)
        }
        cx.has_work = true;
    }

    /// Commits what is done, if auto-commit is on and any of that is new, and says whether it did.
    pub(in crate::consumer) fn auto_commit(&mut self, timeout: Duration, cx: &mut Context) -> bool {
        if cx.committer != Committer::AutoCommit {
            return false;
        }
        let mut offsets = cx.assignment.committable();
        // A commit on its way may change what is stored, so nothing can be taken for known meanwhile.
        if self.is_empty() {
            let marks = cx.marks_of(offsets.iter().map(|(partition, _)| partition));
            offsets.retain(|(partition, offset)| {
                let Ok(PartitionState { stored, .. }) = cx.assignment.get(partition) else { return false };
                let lacks_mark = marks.get(&partition.topic).is_some_and(|mark| stored.mark() != Some(mark));
                stored.offset() != Some(offset) || lacks_mark
            });
        }
        let has_news = !offsets.is_empty();
        if has_news {
            self.push(Author::AutoCommit, offsets, timeout, cx);
        }
        has_news
    }

    /// Stores again the offsets that a lookup has just found, except those that are being changed by us or by others.
    pub(super) fn renew(
        &mut self,
        found: Vec<(TopicPartition, Offset, Option<StartMark>)>,
        cx: &mut Context,
    ) {
        let queued = self.queue.iter().flat_map(|commit| &commit.offsets);
        let changing = BTreeSet::from_iter(queued.map(|(partition, _)| partition));
        let mut quiet = Vec::new();
        for (partition, offset, mark) in found {
            let Ok(state) = cx.assignment.get(&partition) else { continue };
            if state.is_released || changing.contains(&partition) {
                continue;
            }
            let is_quiet = state.stored.offset() == Some(&offset);
            cx.assignment.on_stored(&partition, &offset, mark);
            if is_quiet {
                quiet.push((partition, offset));
            }
        }
        if cx.committer == Committer::Application {
            self.push(Author::Renewal, quiet, cx.config.operation_timeout, cx);
        }
    }

    /// Stores that these partitions start at their oldest record, except those that store their own start.
    pub(super) fn claim(&mut self, partitions: Vec<TopicPartition>, cx: &mut Context) {
        let has_position =
            |partition: &TopicPartition| cx.assignment.get(partition).is_ok_and(|it| it.position.is_some());
        let starts = partitions.into_iter().filter(|it| !has_position(it)).map(|it| (it, Offset::new(0)));
        self.push(Author::Claim, starts.collect(), cx.config.operation_timeout, cx);
    }

    /// Fails each commit that `picks` takes, by whether it is a member's.
    pub(super) fn fail(&mut self, picks: impl Fn(bool) -> bool, error: &OperationError, cx: &mut Context) {
        self.end_those(|commit, _| picks(commit.is_members).then(|| Err(error.clone())), cx);
    }

    fn end_those(
        &mut self,
        mut result: impl FnMut(&Commit, &mut Context) -> Option<Result<(), OperationError>>,
        cx: &mut Context,
    ) {
        for _ in 0..self.queue.len() {
            let Some(commit) = self.queue.pop_front() else { return };
            match result(&commit, cx) {
                Some(result) => {
                    self.last_error = result.clone().err();
                    commit.end(result, cx);
                }
                None => self.queue.push_back(commit),
            }
        }
    }

    /// Gives a code that bears on the membership, with the generation that it was the answer to.
    pub(super) fn advance(
        &mut self,
        link: &mut Link,
        member: &GroupMetadata,
        is_joining: bool,
        cx: &mut Context,
    ) -> Option<(ErrorCode, i32)> {
        let refusal = self
            .in_flight
            .take_if(|sent| sent.future.is_done())
            .and_then(|sent| self.on_ending(sent, link, cx));
        let sent = self.in_flight.as_ref().map_or(0, |sent| sent.through);
        // By the time of a retry, another consumer or a transaction may have moved the offsets on.
        let is_retry = self.retry.not_before.is_some();
        self.queue.retain(|commit| match commit.author {
            _ if commit.serial <= sent => true,
            Author::Renewal => !is_retry && cx.committer == Committer::Application,
            Author::Claim => !is_retry,
            Author::Application(_) | Author::AutoCommit => true,
        });
        let cut_off = |commit: &Commit, cx: &mut Context| match cx.has_passed(commit.expiry.at) {
            true => Some(Err(cx.timed_out(commit.expiry, link.last_error.clone()))),
            false if commit.serial <= sent => None,
            false if commit.is_outdated(cx) => Some(Err(ErrorCode::UNKNOWN_TOPIC_ID.into())),
            false => is_joining.then_some(Err(OperationError::Rebalancing)),
        };
        self.end_those(cut_off, cx);

        if let Some(is_members) = self
            .queue
            .front()
            .map(|commit| commit.is_members)
            .filter(|_| self.in_flight.is_none() && refusal.is_none())
            && cx.may_try(self.retry)
            && let Some(coordinator) = link.find(cx)
        {
            let commits = self.queue.iter().take_while(|commit| commit.is_members == is_members);
            let newest = BTreeMap::from_iter(
                commits
                    .clone()
                    .flat_map(|commit| &commit.offsets)
                    .map(|(partition, offset)| (partition, offset)),
            );
            let ids = BTreeMap::from_iter(
                commits.clone().flat_map(|commit| &commit.topic_ids).map(|(name, &id)| (&**name, id)),
            );
            let names = ids.iter().map(|(&name, &id)| (id, name.into())).collect();
            let marks = commits.clone().flat_map(|commit| &commit.marks).filter(|_| !self.omits_marks);
            let marks = BTreeMap::from_iter(marks.map(|(name, mark)| (&**name, mark)));
            let has_marks = !marks.is_empty();
            let request = request(newest, &ids, &marks, member, is_members);
            let (through, generation) =
                (commits.last().map_or(0, |commit| commit.serial), request.generation_id_or_member_epoch);
            self.in_flight = Some(InFlight {
                future: cx.send(coordinator, request),
                through,
                generation,
                has_marks,
                names,
            });
        }
        refusal
    }

    fn on_ending(
        &mut self,
        mut sent: InFlight,
        link: &mut Link,
        cx: &mut Context,
    ) -> Option<(ErrorCode, i32)> {
        let codes_in = |response: &OffsetCommitResponse| {
            let results = response
                .topics
                .iter()
                .flat_map(|topic| topic.partitions.iter().map(move |result| (topic, result)));
            BTreeMap::from_iter(results.map(|(topic, result)| {
                let name =
                    sent.names.get(&topic.topic_id).cloned().unwrap_or_else(|| topic.name.as_str().into());
                (TopicPartition::new(name, result.partition_index), result.error_code)
            }))
        };
        // A deleted topic must not hold up a rebalance, so that code is final. A stale epoch is only a race with a
        // heartbeat, since the partitions stay ours until their commits have ended.
        let is_passing = |code: &ErrorCode| {
            code.is_retriable() && !code.needs_metadata_refresh() || *code == ErrorCode::STALE_MEMBER_EPOCH
        };
        let ending = sent.future.take()?.map(|response| codes_in(&response));
        let codes = match link.review(
            ending,
            |codes| codes.values().copied().find(is_passing).unwrap_or_default(),
            cx,
        ) {
            Ok(codes) => codes,
            Err((error, codes)) => {
                if codes.is_none() && !error.is_retriable() {
                    self.end_those(
                        |commit, _| (commit.serial <= sent.through).then(|| Err(error.clone())),
                        cx,
                    );
                }
                self.retry = cx.backed_off(self.retry);
                return None;
            }
        };
        self.retry = Retry::default();
        self.omits_marks =
            sent.has_marks && codes.values().any(|&code| code == ErrorCode::OFFSET_METADATA_TOO_LARGE);
        if self.omits_marks {
            return None;
        }
        let carried = self.queue.iter().take_while(|commit| commit.serial <= sent.through);
        let stored = Vec::from_iter(carried.flat_map(|commit| commit.stored_by(&codes, cx)));
        let result = |(partition, _): &(TopicPartition, Offset)| match codes.get(partition) {
            Some(&code) => {
                code.into_result().map_err(|code| OperationError::broker(code, Some(partition), None))
            }
            None => {
                Err(OperationError::protocol(format_args!("the response left partition {partition} out")))
            }
        };
        self.end_those(
            |commit, _| (commit.serial <= sent.through).then(|| commit.offsets.iter().try_for_each(result)),
            cx,
        );
        // A commit fails if any of its partitions does, but the others are stored all the same.
        for (partition, offset, mark) in stored {
            cx.assignment.on_stored(&partition, &offset, mark);
        }
        let bears_on_member = |code: &ErrorCode| {
            matches!(
                *code,
                ErrorCode::ILLEGAL_GENERATION
                    | ErrorCode::UNKNOWN_MEMBER_ID
                    | ErrorCode::REBALANCE_IN_PROGRESS
                    | ErrorCode::FENCED_INSTANCE_ID
            )
        };
        codes
            .into_values()
            .find(bears_on_member)
            .filter(|_| sent.generation >= 0)
            .map(|code| (code, sent.generation))
    }
}

impl Commit {
    fn is_outdated(&self, cx: &Context) -> bool {
        let current = |name: &str| cx.client.metadata().cluster().topic(name)?.id().known();
        self.topic_ids.iter().any(|(name, &id)| current(name).is_some_and(|current| current != id))
    }

    /// Its offsets that a response has accepted, unless their topic has been created again since.
    fn stored_by(
        &self,
        codes: &BTreeMap<TopicPartition, ErrorCode>,
        cx: &Context,
    ) -> impl Iterator<Item = (TopicPartition, Offset, Option<StartMark>)> {
        let is_stored = |(partition, _): &&(TopicPartition, Offset)| {
            let current_id = cx.assignment.get(partition).map(|state| state.topic_id);
            let is_same_topic = self.topic_ids.get(&partition.topic).is_none_or(|&id| current_id == Ok(id));
            is_same_topic && codes.get(partition) == Some(&ErrorCode::NONE)
        };
        let stored = self.offsets.iter().filter(is_stored);
        stored.map(|(partition, offset)| {
            (partition.clone(), offset.clone(), self.marks.get(&partition.topic).copied())
        })
    }

    fn end(self, result: Result<(), OperationError>, cx: &mut Context) {
        cx.has_work = true;
        if matches!(self.author, Author::Renewal | Author::Claim) {
            return result.unwrap_or_else(|error| log::debug!("a renewal or a claim has failed: {error}"));
        }
        if let Err(error) = &result {
            for (partition, offset) in &self.offsets {
                if let Some(state) = cx.assignment.partitions.get_mut(partition) {
                    state.stored.on_failure(offset);
                }
            }
            cx.counters.failed_commits += 1;
            cx.on_progress();
            if cx.assignment.lacks_any_start() {
                // No commit goes out during a join, so this one then follows the join's end.
                let is_for_join = matches!(error, OperationError::Rebalancing);
                cx.commit_within(if is_for_join { Duration::ZERO } else { START_RETRY });
            }
        } else if !self.offsets.is_empty() {
            cx.counters.commits += 1;
            cx.committed.extend(self.offsets);
        }
        match (self.author, result) {
            (Author::Application(id), result) => cx.events.push_back(Event::Committed { id, result }),
            (_, Err(error)) => cx.notice(Notice::AutoCommitFailed(error)),
            (_, Ok(())) => {}
        }
    }
}

fn request(
    offsets: BTreeMap<&TopicPartition, &Offset>,
    ids: &BTreeMap<&str, Uuid>,
    marks: &BTreeMap<&str, &StartMark>,
    member: &GroupMetadata,
    is_members: bool,
) -> OffsetCommitRequest {
    let partitions = offsets.into_iter().map(|(partition, offset)| {
        let entry = OffsetCommitPartition::default()
            .partition_index(partition.partition)
            .committed_offset(offset.offset);
        (
            partition,
            entry.committed_leader_epoch(offset.leader_epoch.unwrap_or(-1)).committed_metadata(
                StartMark::append(marks.get(partition.topic()).copied(), &offset.metadata),
            ),
        )
    });
    let topics = by_topic(partitions).into_iter().map(|(name, partitions)| {
        OffsetCommitTopic::default()
            .topic_id(ids.get(name).copied().unwrap_or_default())
            .name(name)
            .partitions(partitions)
    });
    let request = OffsetCommitRequest::default().group_id(&*member.group_id).topics(Vec::from_iter(topics));
    if !is_members {
        return request;
    }
    request
        .generation_id_or_member_epoch(member.generation)
        .member_id(&*member.member_id)
        .group_instance_id(member.instance_id.clone())
}
