//! Commits, one request at a time. A retry carries all that has been asked since, so it never undoes a newer commit.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::sync::Arc;

use crate::client::{Expiry, Network, RequestFuture};
use crate::common::{GroupMetadata, Offset, OperationId, Retry, StartMark, TopicPartition, Uuid, by_topic};
use crate::consumer::position::Marks;
use crate::group::{GroupCoordinator, OperationError};
use crate::protocol::ErrorCode;
use crate::protocol::messages::{
    OffsetCommitPartition, OffsetCommitRequest, OffsetCommitResponse, OffsetCommitTopic,
};

#[derive(Default)]
pub(super) struct CommitQueue {
    /// Each with its serial, which counts from 1.
    queue: VecDeque<(u64, Commit)>,
    last_serial: u64,
    in_flight: Option<InFlight>,
    retry: Retry,
    /// The broker found the last request's metadata too large, so the next leaves the marks out.
    omits_marks: bool,
    finished: Vec<Finished>,
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Author {
    Application(OperationId),
    AutoCommit,
    /// It stores again what is stored, so that the offsets do not expire. Nobody is told of its result.
    Renewal,
    /// It stores the start of a new topic that nobody owns yet. Nobody is told of that result either.
    Claim,
}

pub(super) struct Commit {
    pub(super) author: Author,
    pub(super) offsets: Vec<(TopicPartition, Offset)>,
    pub(super) marks: Marks,
    /// The ids of the topics that the offsets were read from. A topic that is created again must not get them.
    pub(super) topic_ids: BTreeMap<Arc<str>, Uuid>,
    /// Whether its partitions came from the group.
    pub(super) is_members: bool,
    pub(super) expiry: Expiry,
}

pub(super) struct Finished {
    pub(super) commit: Commit,
    pub(super) result: Result<(), OperationError>,
    /// A commit fails if any of its partitions does, but the others are stored all the same.
    pub(super) stored: Vec<(TopicPartition, Offset)>,
}

struct InFlight {
    future: RequestFuture<OffsetCommitResponse>,
    /// It carries the commits up to this serial.
    through: u64,
    generation: i32,
    has_marks: bool,
    /// For a response that has only topic ids.
    names: BTreeMap<Uuid, Arc<str>>,
}

impl CommitQueue {
    pub(super) fn is_empty(&self) -> bool {
        self.queue.is_empty() && self.in_flight.is_none()
    }

    pub(super) fn last_serial(&self) -> u64 {
        self.last_serial
    }

    pub(super) fn len(&self) -> usize {
        self.queue.len()
    }

    pub(super) fn has_finished_through(&self, serial: u64) -> bool {
        self.queue.front().is_none_or(|&(first, _)| first > serial)
    }

    /// The partitions whose stored offsets are about to change.
    pub(super) fn partitions(&self) -> BTreeSet<&TopicPartition> {
        self.queue.iter().flat_map(|(_, commit)| &commit.offsets).map(|(partition, _)| partition).collect()
    }

    pub(super) fn push(&mut self, commit: Commit) {
        self.last_serial += 1;
        self.queue.push_back((self.last_serial, commit));
    }

    pub(super) fn take_finished(&mut self) -> Vec<Finished> {
        std::mem::take(&mut self.finished)
    }

    /// Fails each commit for which `error_of` has an error.
    pub(super) fn fail(&mut self, mut error_of: impl FnMut(u64, &Commit) -> Option<OperationError>) {
        for _ in 0..self.queue.len() {
            let Some((serial, commit)) = self.queue.pop_front() else { return };
            match error_of(serial, &commit) {
                Some(error) => {
                    self.finished.push(Finished { commit, result: Err(error), stored: Vec::new() })
                }
                None => self.queue.push_back((serial, commit)),
            }
        }
    }

    /// Ends the commits that can no longer succeed. With `may_renew`, nothing but the application commits.
    pub(super) fn prune(
        &mut self,
        is_joining: bool,
        may_renew: bool,
        coordinator: &GroupCoordinator,
        network: &mut Network,
    ) {
        let sent = self.in_flight.as_ref().map_or(0, |sent| sent.through);
        // By the time of a retry, another consumer or a transaction may have moved the offsets on.
        let is_retry = self.retry.not_before().is_some();
        self.queue.retain(|(serial, commit)| match commit.author {
            _ if *serial <= sent => true,
            Author::Renewal => !is_retry && may_renew,
            Author::Claim => !is_retry,
            Author::Application(_) | Author::AutoCommit => true,
        });
        self.fail(|serial, commit| {
            if network.has_passed(commit.expiry.at) {
                let last = coordinator.last_error().cloned();
                Some(OperationError::timed_out(commit.expiry.timeout, last, network.client()))
            } else if serial <= sent {
                None
            } else if commit.is_outdated(network) {
                Some(ErrorCode::UNKNOWN_TOPIC_ID.into())
            } else {
                is_joining.then_some(OperationError::Rebalancing)
            }
        });
    }

    /// Sends one request for the commits at the front, with the newest offset of each partition.
    pub(super) fn send(
        &mut self,
        member: &GroupMetadata,
        coordinator: &mut GroupCoordinator,
        network: &mut Network,
    ) {
        let Some((_, first)) = self.queue.front().filter(|_| self.in_flight.is_none()) else { return };
        if !network.may_try(self.retry) {
            return;
        }
        let Some(to) = coordinator.find(network) else { return };
        let mut offsets = BTreeMap::new();
        let mut ids = BTreeMap::new();
        let mut marks = BTreeMap::new();
        let mut through = 0;
        for (serial, commit) in
            self.queue.iter().take_while(|(_, commit)| commit.is_members == first.is_members)
        {
            offsets.extend(commit.offsets.iter().map(|(partition, offset)| (partition, offset)));
            ids.extend(commit.topic_ids.iter().map(|(name, &id)| (&**name, id)));
            marks.extend(
                commit.marks.iter().filter(|_| !self.omits_marks).map(|(name, mark)| (&**name, mark)),
            );
            through = *serial;
        }
        let request = request(offsets, &ids, &marks, member, first.is_members);
        self.in_flight = Some(InFlight {
            through,
            generation: request.generation_id_or_member_epoch,
            has_marks: !marks.is_empty(),
            names: ids.iter().map(|(&name, &id)| (id, name.into())).collect(),
            future: network.send(to, request),
        });
    }

    /// Reads the response, if it has come. It returns a code that bears on the membership, with the generation that was refused.
    pub(super) fn collect(
        &mut self,
        coordinator: &mut GroupCoordinator,
        network: &mut Network,
    ) -> Option<(ErrorCode, i32)> {
        let mut sent = self.in_flight.take_if(|sent| sent.future.is_done())?;
        let result = sent.future.take()?.map(|response| codes_in(response, &sent.names));
        // A deleted topic must not hold up a rebalance, so that code is final. A stale epoch is only a race with a
        // heartbeat, since the partitions stay ours until their commits have finished.
        let is_passing = |code: &ErrorCode| {
            code.is_retriable() && !code.needs_metadata_refresh() || *code == ErrorCode::STALE_MEMBER_EPOCH
        };
        let codes = match coordinator.review(
            result,
            |codes| (codes.values().copied().find(is_passing).unwrap_or_default(), None),
            network,
        ) {
            Ok(codes) => codes,
            Err(error) => {
                if matches!(error, OperationError::Request(_)) && !error.is_worth_resending() {
                    self.fail(|serial, _| (serial <= sent.through).then(|| error.clone()));
                }
                self.retry = network.backed_off(self.retry);
                return None;
            }
        };
        self.retry = Retry::default();
        self.omits_marks =
            sent.has_marks && codes.values().any(|&code| code == ErrorCode::OFFSET_METADATA_TOO_LARGE);
        if self.omits_marks {
            return None;
        }
        while self.queue.front().is_some_and(|&(serial, _)| serial <= sent.through)
            && let Some((_, commit)) = self.queue.pop_front()
        {
            self.finished.push(commit.finish(&codes));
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
        let code = codes.into_values().find(bears_on_member)?;
        (sent.generation >= 0).then_some((code, sent.generation))
    }
}

impl Commit {
    fn is_outdated(&self, network: &Network) -> bool {
        let current = |name: &str| network.cluster().topic(name)?.id().known();
        self.topic_ids.iter().any(|(name, &id)| current(name).is_some_and(|current| current != id))
    }

    fn finish(self, codes: &BTreeMap<TopicPartition, ErrorCode>) -> Finished {
        let result_of = |partition: &TopicPartition| match codes.get(partition) {
            Some(&code) => {
                code.into_result().map_err(|code| OperationError::broker(code, Some(partition), None))
            }
            None => {
                Err(OperationError::protocol(format_args!("the response left partition {partition} out")))
            }
        };
        let result = self.offsets.iter().try_for_each(|(partition, _)| result_of(partition));
        let stored =
            self.offsets.iter().filter(|(partition, _)| codes.get(partition) == Some(&ErrorCode::NONE));
        Finished { stored: stored.cloned().collect(), result, commit: self }
    }
}

fn codes_in(
    response: OffsetCommitResponse,
    names: &BTreeMap<Uuid, Arc<str>>,
) -> BTreeMap<TopicPartition, ErrorCode> {
    let mut codes = BTreeMap::new();
    for topic in response.topics {
        let name = names.get(&topic.topic_id).cloned().unwrap_or_else(|| topic.name.into());
        for result in topic.partitions {
            codes.insert(TopicPartition::sharing(&name, result.partition_index), result.error_code);
        }
    }
    codes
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
