//! Fetches committed offsets, for new partitions, for the caller, and to keep them from expiring.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::mem::discriminant;
use std::sync::Arc;

use super::Commits;
use super::link::Link;
use crate::client::{ClientRequest, RequestFuture};
use crate::common::{GroupMetadata, OperationId, StartMark, by_topic};
use crate::consumer::context::{Context, Expiry, Retry};
use crate::consumer::{Event, Offset, OffsetReset, OperationError, TopicPartition, positions};
use crate::protocol::messages::*;
use crate::protocol::{ErrorCode, VersionRange};

#[derive(Default)]
pub(in crate::consumer) struct Lookups {
    lookups: VecDeque<Lookup>,
    form: Form,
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
pub(in crate::consumer) enum Purpose {
    Positions,
    /// These partitions have no offset. The marks in the group's other commits tell whether they are new.
    Marks,
    Query(OperationId, Expiry),
    Renewal,
    /// Those of these new topics that have no commit get one, so that its mark tells the other members.
    Claim,
    /// The marks in the group's commits may show by now that a partition was new.
    Review,
}

type Found = (TopicPartition, Offset, Option<StartMark>);

struct Lookup {
    purpose: Purpose,
    /// Each with the generation for which a position is wanted.
    wanted: BTreeMap<TopicPartition, u64>,
    /// What a query or a renewal has found so far.
    found: Vec<Found>,
    /// Those that have turned out to have no offset.
    lacking: BTreeMap<TopicPartition, u64>,
    /// It must see the commits up to this serial.
    after: u64,
    in_flight: Option<(RequestFuture<OffsetFetchResponse>, Form)>,
    retry: Retry,
    last_error: Option<OperationError>,
}

impl Lookups {
    pub(super) fn is_empty(&self) -> bool {
        self.lookups.is_empty()
    }

    /// Why the oldest lookup has not been answered yet.
    pub(super) fn last_error(&self) -> Option<&OperationError> {
        self.lookups.iter().find_map(|lookup| lookup.last_error.as_ref())
    }

    pub(in crate::consumer) fn start(
        &mut self,
        wanted: BTreeMap<TopicPartition, u64>,
        purpose: Purpose,
        commits: &Commits,
    ) {
        self.lookups.push_back(Lookup {
            purpose,
            wanted,
            found: Vec::new(),
            lacking: BTreeMap::new(),
            after: commits.last_serial(),
            in_flight: None,
            retry: Retry::default(),
            last_error: None,
        });
    }

    /// Whether one for this kind of purpose is under way.
    pub(super) fn has(&self, purpose: Purpose) -> bool {
        self.lookups.iter().any(|lookup| discriminant(&lookup.purpose) == discriminant(&purpose))
    }

    /// Fails the lookups that can fail.
    pub(super) fn fail_callers(&mut self, error: &OperationError, cx: &mut Context) {
        self.lookups.retain(|lookup| match lookup.purpose {
            Purpose::Query(id, _) => {
                cx.events.push_back(Event::CommittedOffsets { id, result: Err(error.clone()) });
                false
            }
            Purpose::Renewal | Purpose::Claim | Purpose::Review => false,
            Purpose::Positions | Purpose::Marks => true,
        });
    }

    pub(super) fn advance(
        &mut self,
        link: &mut Link,
        member: Option<&GroupMetadata>,
        may_send: bool,
        commits: &mut Commits,
        cx: &mut Context,
    ) {
        let mut lacking = BTreeMap::new();
        self.lookups.retain_mut(|lookup| {
            let result = lookup.collect(link, &mut self.form, cx);
            if matches!(lookup.purpose, Purpose::Positions) {
                lacking.append(&mut lookup.lacking);
            }
            if result.is_err() || lookup.wanted.is_empty() {
                lookup.end(result, commits, cx);
                return false;
            }
            if lookup.in_flight.is_none()
                && may_send
                && commits.have_ended_through(lookup.after)
                && cx.may_try(lookup.retry)
                && let Some(coordinator) = link.find(cx)
            {
                let request = lookup.request(&link.group_id, member, self.form);
                // Version 10 would name the topics only by their ids.
                let request = ClientRequest::new(request).versions(VersionRange::of(..10));
                lookup.in_flight = Some((cx.send(coordinator, request), self.form));
            }
            true
        });
        if !lacking.is_empty() {
            self.start(lacking, Purpose::Marks, commits);
            cx.has_work = true;
        }
    }
}

impl Lookup {
    fn collect(&mut self, link: &mut Link, form: &mut Form, cx: &mut Context) -> Result<(), OperationError> {
        if matches!(self.purpose, Purpose::Positions | Purpose::Marks) {
            self.wanted
                .retain(|partition, &mut generation| cx.assignment.current(partition, generation).is_some());
        }
        if let Some((mut future, sent_as)) = self.in_flight.take_if(|(future, _)| future.is_done())
            && let Some(ending) = future.take()
        {
            let group_error = |response: &OffsetFetchResponse| {
                response.groups.first().map_or(response.error_code, |group| group.error_code)
            };
            let response = link.review(ending, group_error, cx).map_err(|(error, _)| error);
            match response.and_then(|response| self.take_offsets(response, cx)) {
                Ok(()) => self.last_error = None,
                Err(error) if error.is_unsupported() && sent_as != Form::Oldest => {
                    *form = if sent_as == Form::Groups { Form::Stable } else { Form::Oldest };
                }
                // Version 1 cannot list a group's offsets.
                Err(error) if error.is_unsupported() && matches!(self.purpose, Purpose::Marks) => {
                    self.start_by_policy(cx);
                }
                Err(error) => self.on_error(error, link, cx)?,
            }
        }
        match self.purpose {
            Purpose::Query(_, expiry) if !self.wanted.is_empty() && cx.has_passed(expiry.at) => {
                Err(cx.timed_out(expiry, self.last_error.take().or_else(|| link.last_error.clone())))
            }
            _ => Ok(()),
        }
    }

    fn on_error(
        &mut self,
        error: OperationError,
        link: &mut Link,
        cx: &mut Context,
    ) -> Result<(), OperationError> {
        let is_race =
            matches!(error.code(), Some(ErrorCode::STALE_MEMBER_EPOCH | ErrorCode::UNKNOWN_MEMBER_ID));
        match self.purpose {
            Purpose::Renewal | Purpose::Claim | Purpose::Review => return Err(error),
            _ if error.is_retriable() || is_race => {}
            Purpose::Query(..) => return Err(error),
            _ if self.last_error.as_ref().is_some_and(|last| last.code() == error.code()) => {}
            _ => link.report(error.clone(), cx),
        }
        self.retry = cx.backed_off(self.retry);
        self.last_error = Some(error);
        Ok(())
    }

    fn end(&mut self, result: Result<(), OperationError>, commits: &mut Commits, cx: &mut Context) {
        let found = std::mem::take(&mut self.found);
        match self.purpose {
            Purpose::Query(id, _) => {
                let offsets = found.into_iter().map(|(partition, offset, _)| (partition, Some(offset)));
                let lacking = self.lacking.keys().map(|partition| (partition.clone(), None));
                let result = result.map(|()| offsets.chain(lacking).collect());
                cx.events.push_back(Event::CommittedOffsets { id, result });
            }
            // Those that were found are renewed, even if others failed.
            Purpose::Renewal => commits.renew(found, cx),
            Purpose::Claim if result.is_ok() => {
                let committed = BTreeSet::from_iter(found.iter().map(|(partition, ..)| partition.topic()));
                let first =
                    self.lacking.keys().filter(|it| it.partition == 0 && !committed.contains(it.topic()));
                commits.claim(first.cloned().collect(), cx);
            }
            Purpose::Review => {
                for partition in cx.origins.take_misjudged() {
                    positions::on_misjudged(&partition, cx);
                }
            }
            Purpose::Positions | Purpose::Marks | Purpose::Claim => {}
        }
    }

    /// Takes what is there, and fails if that leaves any partition unanswered.
    fn take_offsets(
        &mut self,
        response: OffsetFetchResponse,
        cx: &mut Context,
    ) -> Result<(), OperationError> {
        let mut error = None;
        for (partition, result) in results_in(response) {
            let (metadata, mark) = StartMark::split(result.metadata.as_deref().unwrap_or_default());
            if result.error_code.is_error() {
                error = Some(OperationError::broker(result.error_code, Some(&partition), None));
                continue;
            }
            if self.wants_all() {
                mark.inspect(|mark| cx.origins.adopt(partition.topic(), mark));
                continue;
            }
            let Some((partition, generation)) = self.wanted.remove_entry(&partition) else { continue };
            let epoch = Some(result.committed_leader_epoch).filter(|&epoch| epoch >= 0);
            let offset = Offset::new(result.committed_offset).leader_epoch(epoch).metadata(metadata);
            match self.purpose {
                Purpose::Positions if offset.offset >= 0 => {
                    positions::on_committed(&partition, &offset, mark, cx)
                }
                Purpose::Positions if cx.config.offset_reset != OffsetReset::Latest => {
                    positions::on_nothing_committed(&partition, cx);
                }
                _ if offset.offset >= 0 => self.found.push((partition, offset, mark)),
                _ => _ = self.lacking.insert(partition, generation),
            }
        }
        match self.purpose {
            Purpose::Marks => self.start_by_policy(cx),
            Purpose::Review => self.wanted.clear(),
            _ => {}
        }
        let omitted = |partition: &TopicPartition| {
            OperationError::protocol(format_args!("the response left partition {partition} out"))
        };
        self.wanted.keys().next().map_or(Ok(()), |partition| Err(error.unwrap_or_else(|| omitted(partition))))
    }

    /// Whether it is after the marks in all the group's commits, and not after offsets.
    fn wants_all(&self) -> bool {
        matches!(self.purpose, Purpose::Marks | Purpose::Review)
    }

    fn start_by_policy(&mut self, cx: &mut Context) {
        for partition in std::mem::take(&mut self.wanted).into_keys() {
            positions::on_nothing_committed(&partition, cx);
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
