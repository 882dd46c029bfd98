//! Fetches committed offsets, for new partitions, for the caller, and to keep them from expiring.

use std::collections::{BTreeMap, VecDeque};
use std::mem::discriminant;
use std::sync::Arc;

use crate::client::{ClientRequest, Expiry, Network, RequestFuture};
use crate::common::{GroupMetadata, Offset, OperationId, Retry, StartMark, TopicPartition, by_topic, set_of};
use crate::consumer::CommittedOffsets;
use crate::consumer::assignment::{Assignment, Generation};
use crate::group::{GroupCoordinator, OperationError};
use crate::protocol::messages::*;
use crate::protocol::{ErrorCode, VersionRange};

pub(crate) struct Lookups {
    lookups: VecDeque<Lookup>,
    started: u64,
    form: Form,
    /// Whether a partition with no committed offset must wait for the marks in the group's other commits.
    reads_marks: bool,
}

/// What a lookup has brought. The `Group` acts on it.
pub(crate) enum Finding {
    /// The offset that a new partition starts at.
    Position(Found),
    /// A new partition has none.
    NoPosition(TopicPartition),
    /// These new partitions have none, and where they start depends on the marks in the group's other commits.
    NeedMarks(BTreeMap<TopicPartition, Generation>),
    /// The mark in a commit for this partition.
    Mark(TopicPartition, StartMark),
    /// Every mark in the group's commits has been read again.
    Reviewed,
    Answer(OperationId, Result<CommittedOffsets, OperationError>),
    ToRenew(Vec<Found>),
    /// The first partitions of new topics that have no commit.
    ToClaim(Vec<TopicPartition>),
}

pub(crate) struct Found {
    pub(crate) partition: TopicPartition,
    pub(crate) offset: Offset,
    pub(crate) mark: Option<StartMark>,
}

/// The request has changed shape. A broker is offered the newest first.
#[derive(Clone, Copy, Default, PartialEq)]
enum Form {
    #[default]
    Groups,
    Stable,
    Oldest,
}

/// The first two are asked for until they are answered. The others can fail.
#[derive(Clone, Copy)]
pub(crate) enum Purpose {
    Positions,
    /// These partitions have no offset. The marks in the group's other commits tell whether they are new.
    Marks,
    Query(OperationId, Expiry),
    Renewal,
    /// Each partition of these new topics that has no commit gets one, so that its mark tells the other members.
    Claim,
    /// The marks in the group's commits may show by now that a partition was new.
    Review,
}

struct Lookup {
    purpose: Purpose,
    /// Each with the generation for which a position is wanted.
    wanted: BTreeMap<TopicPartition, Generation>,
    /// What a query or a renewal has found so far.
    found: Vec<Found>,
    /// Those that have turned out to have no offset.
    lacking: BTreeMap<TopicPartition, Generation>,
    /// It must see the commits up to this serial.
    after: u64,
    in_flight: Option<(RequestFuture<OffsetFetchResponse>, Form)>,
    retry: Retry,
    last_error: Option<OperationError>,
}

impl Lookups {
    pub(crate) fn new(reads_marks: bool) -> Self {
        Self { lookups: VecDeque::new(), started: 0, form: Form::default(), reads_marks }
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.lookups.is_empty()
    }

    /// It changes whenever a lookup starts or ends.
    pub(crate) fn version(&self) -> (u64, usize) {
        (self.started, self.lookups.len())
    }

    /// Why the oldest lookup has not been answered yet.
    pub(crate) fn last_error(&self) -> Option<&OperationError> {
        self.lookups.iter().find_map(|lookup| lookup.last_error.as_ref())
    }

    /// It is sent once the commits up to the serial `after` have finished.
    pub(crate) fn start(
        &mut self,
        purpose: Purpose,
        partitions: impl Iterator<Item = TopicPartition>,
        after: u64,
    ) {
        self.start_for(
            purpose,
            partitions.map(|partition| (partition, Generation::default())).collect(),
            after,
        );
    }

    /// Like `start`, for partitions that have a use for the answer only while they stay in their generations.
    pub(crate) fn start_for(
        &mut self,
        purpose: Purpose,
        wanted: BTreeMap<TopicPartition, Generation>,
        after: u64,
    ) {
        self.started += 1;
        self.lookups.push_back(Lookup {
            purpose,
            wanted,
            found: Vec::new(),
            lacking: BTreeMap::new(),
            after,
            in_flight: None,
            retry: Retry::default(),
            last_error: None,
        });
    }

    /// Whether one for this kind of purpose is under way.
    pub(crate) fn has(&self, purpose: Purpose) -> bool {
        self.lookups.iter().any(|lookup| discriminant(&lookup.purpose) == discriminant(&purpose))
    }

    /// Drops the lookups that can fail, and returns the application's.
    pub(crate) fn cancel(&mut self) -> Vec<OperationId> {
        let id_of =
            |lookup: &Lookup| if let Purpose::Query(id, _) = lookup.purpose { Some(id) } else { None };
        let queries = self.lookups.iter().filter_map(id_of).collect();
        self.lookups.retain(Lookup::is_for_positions);
        queries
    }

    /// Reads the responses that have come.
    pub(crate) fn collect(
        &mut self,
        assignment: &Assignment,
        coordinator: &mut GroupCoordinator,
        network: &mut Network,
    ) -> Vec<Finding> {
        let mut findings = Vec::new();
        let mut lacking = BTreeMap::new();
        self.lookups.retain_mut(|lookup| {
            if lookup.is_for_positions() {
                lookup
                    .wanted
                    .retain(|partition, &mut generation| assignment.current(partition, generation).is_some());
            }
            let result = lookup.collect(&mut self.form, &mut findings, coordinator, network);
            if let Purpose::Positions = lookup.purpose {
                findings.extend(lookup.found.drain(..).map(Finding::Position));
                lacking.append(&mut lookup.lacking);
            }
            let has_ended = result.is_err() || lookup.wanted.is_empty();
            if has_ended {
                findings.extend(lookup.end(result));
            }
            !has_ended
        });
        if !self.reads_marks {
            findings.extend(lacking.into_keys().map(Finding::NoPosition));
        } else if !lacking.is_empty() {
            findings.push(Finding::NeedMarks(lacking));
        }
        findings
    }

    /// `member` is given in a KIP-848 group, which checks the member epoch. `may_follow` takes a commit's serial.
    pub(crate) fn send(
        &mut self,
        member: Option<&GroupMetadata>,
        may_follow: impl Fn(u64) -> bool,
        coordinator: &mut GroupCoordinator,
        network: &mut Network,
    ) {
        for lookup in &mut self.lookups {
            if lookup.in_flight.is_none()
                && !lookup.wanted.is_empty()
                && may_follow(lookup.after)
                && network.may_try(lookup.retry)
                && let Some(to) = coordinator.find(network)
            {
                let request = lookup.request(coordinator.group_id(), member, self.form);
                // Version 10 would name the topics only by their ids.
                let request = ClientRequest::new(request).versions(VersionRange::of(..10));
                lookup.in_flight = Some((network.send(to, request), self.form));
            }
        }
    }
}

impl Lookup {
    fn is_for_positions(&self) -> bool {
        matches!(self.purpose, Purpose::Positions | Purpose::Marks)
    }

    fn collect(
        &mut self,
        form: &mut Form,
        findings: &mut Vec<Finding>,
        coordinator: &mut GroupCoordinator,
        network: &mut Network,
    ) -> Result<(), OperationError> {
        if let Some((mut future, sent_as)) = self.in_flight.take_if(|(future, _)| future.is_done())
            && let Some(result) = future.take()
        {
            let code = |response: &OffsetFetchResponse| {
                response.groups.first().map_or(response.error_code, |group| group.error_code)
            };
            let response = coordinator.review(result, |response| (code(response), None), network);
            match response.and_then(|response| self.take_offsets(response, findings)) {
                Ok(()) => self.last_error = None,
                Err(error) if error.is_unsupported() && sent_as != Form::Oldest => {
                    *form = if sent_as == Form::Groups { Form::Stable } else { Form::Oldest };
                }
                // Version 1 cannot list a group's offsets.
                Err(error) if error.is_unsupported() && matches!(self.purpose, Purpose::Marks) => {
                    self.on_marks_read(findings)
                }
                Err(error) => self.on_error(error, coordinator, network)?,
            }
        }
        match self.purpose {
            Purpose::Query(_, expiry) if !self.wanted.is_empty() && network.has_passed(expiry.at) => {
                let last = self.last_error.take().or_else(|| coordinator.last_error().cloned());
                Err(OperationError::timed_out(expiry.timeout, last, network.client()))
            }
            _ => Ok(()),
        }
    }

    /// Gives the error back if it ends the lookup.
    fn on_error(
        &mut self,
        error: OperationError,
        coordinator: &mut GroupCoordinator,
        network: &mut Network,
    ) -> Result<(), OperationError> {
        let is_race =
            matches!(error.code(), Some(ErrorCode::STALE_MEMBER_EPOCH | ErrorCode::UNKNOWN_MEMBER_ID));
        match self.purpose {
            Purpose::Renewal | Purpose::Claim | Purpose::Review => return Err(error),
            _ if error.is_worth_resending() || is_race => {}
            Purpose::Query(..) => return Err(error),
            _ if self.last_error.as_ref().is_some_and(|last| last.code() == error.code()) => {}
            _ => coordinator.report(error.clone()),
        }
        self.retry = network.backed_off(self.retry);
        self.last_error = Some(error);
        Ok(())
    }

    fn end(&mut self, result: Result<(), OperationError>) -> Option<Finding> {
        let found = std::mem::take(&mut self.found);
        match self.purpose {
            Purpose::Query(id, _) => {
                let offsets = found.into_iter().map(|found| (found.partition, Some(found.offset)));
                let lacking = self.lacking.keys().map(|partition| (partition.clone(), None));
                Some(Finding::Answer(id, result.map(|()| offsets.chain(lacking).collect())))
            }
            // Those that were found are renewed, even if others failed.
            Purpose::Renewal => Some(Finding::ToRenew(found)),
            Purpose::Claim if result.is_ok() => {
                let committed = set_of(found.iter().map(|found| found.partition.topic()));
                let first =
                    self.lacking.keys().filter(|it| it.partition == 0 && !committed.contains(it.topic()));
                Some(Finding::ToClaim(first.cloned().collect()))
            }
            Purpose::Review => Some(Finding::Reviewed),
            Purpose::Positions | Purpose::Marks | Purpose::Claim => None,
        }
    }

    /// Takes what is there, and fails if that leaves any partition unanswered.
    fn take_offsets(
        &mut self,
        response: OffsetFetchResponse,
        findings: &mut Vec<Finding>,
    ) -> Result<(), OperationError> {
        let mut error = None;
        for (partition, result) in results_in(response) {
            let (metadata, mark) = StartMark::split(result.metadata.as_deref().unwrap_or_default());
            if result.error_code.is_error() {
                error = Some(OperationError::broker(result.error_code, Some(&partition), None));
            } else if self.wants_all() {
                findings.extend(mark.map(|mark| Finding::Mark(partition, mark)));
            } else if let Some((partition, generation)) = self.wanted.remove_entry(&partition) {
                let epoch = Some(result.committed_leader_epoch).filter(|&epoch| epoch >= 0);
                let offset = Offset::new(result.committed_offset).leader_epoch(epoch).metadata(metadata);
                if offset.offset >= 0 {
                    self.found.push(Found { partition, offset, mark });
                } else {
                    self.lacking.insert(partition, generation);
                }
            }
        }
        if self.wants_all() {
            self.on_marks_read(findings);
        }
        let Some(partition) = self.wanted.keys().next() else { return Ok(()) };
        Err(error.unwrap_or_else(|| {
            OperationError::protocol(format_args!("the response left partition {partition} out"))
        }))
    }

    /// Whether it is after the marks in all the group's commits, and not after offsets.
    fn wants_all(&self) -> bool {
        matches!(self.purpose, Purpose::Marks | Purpose::Review)
    }

    fn on_marks_read(&mut self, findings: &mut Vec<Finding>) {
        let wanted = std::mem::take(&mut self.wanted);
        if let Purpose::Marks = self.purpose {
            findings.extend(wanted.into_keys().map(Finding::NoPosition));
        }
    }

    fn request(&self, group_id: &str, member: Option<&GroupMetadata>, form: Form) -> OffsetFetchRequest {
        // No list of topics asks for all. A mark is as good when a transaction is about to replace it.
        let wants_all = self.wants_all();
        let wanted = self.wanted.keys().map(|partition| (partition, partition.partition));
        let topics = (!wants_all).then(|| by_topic(wanted).into_iter());
        let request = OffsetFetchRequest::default().require_stable(form != Form::Oldest && !wants_all);
        if form != Form::Groups {
            let topic = |(name, indexes)| OffsetFetchTopic::default().name(name).partition_indexes(indexes);
            return request.group_id(group_id).topics(topics.map(|topics| topics.map(topic).collect()));
        }
        let topic = |(name, indexes)| OffsetFetchGroupTopic::default().name(name).partition_indexes(indexes);
        let group = OffsetFetchGroup::default()
            .group_id(group_id)
            .topics(topics.map(|topics| topics.map(topic).collect()))
            .member_id(member.map(|member| member.member_id.clone()))
            .member_epoch(member.map_or(-1, |member| member.generation));
        request.groups(vec![group])
    }
}

/// Each partition's result, whichever form the response has.
fn results_in(
    response: OffsetFetchResponse,
) -> impl Iterator<Item = (TopicPartition, OffsetFetchPartitionResponse)> {
    let plain = response.topics.into_iter().map(|topic| (topic.name, topic.partitions));
    let grouped = response.groups.into_iter().take(1).flat_map(|group| group.topics);
    let topics = plain.chain(grouped.map(|topic| (topic.name, topic.partitions)));
    topics.flat_map(|(name, results)| {
        let name = Arc::<str>::from(name);
        results
            .into_iter()
            .map(move |result| (TopicPartition::sharing(&name, result.partition_index), result))
    })
}
