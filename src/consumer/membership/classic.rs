//! Membership of a classic group: join, sync and leave. `session` has its heartbeats.

use std::collections::BTreeMap;
use std::mem::discriminant;
use std::sync::Arc;
use std::time::{Duration, Instant};

use bytes::Bytes;

use super::change::{Change, Situation};
use super::coverage::Coverage;
use super::leader::{self, Assignments, Leadership};
use super::lease::Lease;
use super::session::Session;
use crate::client::{ClientRequest, Network, RequestError, RequestFuture, Sendable};
use crate::common::{Retry, Sliced, TopicPartition, after, millis, set_of};
use crate::consumer::assignors::{from_wire, to_wire};
use crate::consumer::{Assignor, ConsumerConfig, GroupMember, LastAssignment, MemberAssignment};
use crate::group::{GroupCoordinator, LEAVE_TIMEOUT, OperationError, TopicNames, check_assignment_size};
use crate::protocol::messages::*;
use crate::protocol::{ApiKey, ErrorCode};

const PROTOCOL_TYPE: &str = "consumer";

pub(crate) struct Classic {
    config: Arc<ConsumerConfig>,
    assignors: Vec<Arc<dyn Assignor>>,
    member_id: String,
    /// `None` until a join has succeeded under this member id.
    session: Option<Session>,
    /// For a static member whose last join may have brought no rebalance.
    coverage: Option<Coverage>,
    step: Step,
    must_rejoin: bool,
    /// How long a member that is on its way out waits for its join.
    finish_by: Option<Instant>,
    retry: Retry,
    /// The backoff for the next refused commit. A sync does not reset it, since the commit of a start follows each one.
    after_refusal: Retry,
    /// The topics that the last join named.
    topics: TopicNames,
    last: LastAssignment,
    leadership: Leadership,
    /// When the last join or sync was sent.
    asked_at: Instant,
}

enum Step {
    /// In the group or out of it, with nothing under way.
    Idle,
    /// What had to go before a join is gone, or is going.
    Prepared,
    Joining(RequestFuture<JoinGroupResponse>),
    /// A join got no response, but may have started a generation. A heartbeat or a commit under the old one would
    /// then cost the member the partitions that it has kept.
    Rejoining,
    /// In a large group, this takes the leader several polls. So does assigning.
    ReadingMembers(Round, Sliced<'static, (Vec<GroupMember>, Leadership)>),
    /// The leader waits for the metadata request with this number.
    AwaitingMetadata(Round, Vec<GroupMember>, u64),
    Assigning(Round, Sliced<'static, Assignments>),
    Syncing(RequestFuture<SyncGroupResponse>, String),
    /// These are added once those that were taken away have gone.
    Receiving(Vec<TopicPartition>),
    Leaving {
        member_id: String,
        future: Option<RequestFuture<LeaveGroupResponse>>,
        until: Instant,
    },
}

/// What the coordinator has chosen for a generation.
struct Round {
    protocol: String,
    /// The group keeps the assignment that it has.
    skips_assignment: bool,
}

/// The next step, and what the last one means for the partitions.
type Transition = (Step, Option<Change>);

impl Classic {
    pub(super) fn new(config: Arc<ConsumerConfig>, now: Instant) -> Self {
        Self {
            assignors: config.classic_assignors(),
            config,
            member_id: String::new(),
            session: None,
            coverage: None,
            step: Step::Idle,
            must_rejoin: false,
            finish_by: None,
            retry: Retry::default(),
            after_refusal: Retry::default(),
            topics: TopicNames::default(),
            last: LastAssignment::default(),
            leadership: Leadership::default(),
            asked_at: now,
        }
    }

    pub(super) fn identity(&self) -> Option<(&str, i32)> {
        Some((&self.member_id, self.session.as_ref()?.generation))
    }

    /// As requests carry it, so -1 for none.
    fn generation(&self) -> i32 {
        self.session.as_ref().map_or(-1, |session| session.generation)
    }

    fn has_synced(&self) -> bool {
        self.session.as_ref().is_some_and(Session::has_synced)
    }

    pub(super) fn step_name(&self) -> &'static str {
        match self.step {
            Step::Idle => "idle",
            Step::Prepared => "about to join",
            Step::Joining(_) => "joining",
            Step::Rejoining => "about to join again",
            Step::ReadingMembers(..) => "reading the members",
            Step::AwaitingMetadata(..) => "waiting for metadata",
            Step::Assigning(..) => "assigning",
            Step::Syncing(..) => "syncing",
            Step::Receiving(_) => "about to add partitions",
            Step::Leaving { .. } => "leaving",
        }
    }

    pub(super) fn is_joining(&self) -> bool {
        !matches!(self.step, Step::Idle | Step::Prepared | Step::Receiving(_) | Step::Leaving { .. })
    }

    /// Whether its next step is to join again, so that this is its last chance to commit in its generation.
    pub(crate) fn is_about_to_rejoin(&self) -> bool {
        self.has_synced() && matches!(self.step, Step::Prepared)
    }

    pub(super) fn lease(&self) -> Option<Lease> {
        self.session.as_ref()?.lease()
    }

    pub(super) fn is_settled(&self) -> bool {
        self.has_synced() && !self.must_rejoin && matches!(self.step, Step::Idle | Step::Receiving(_))
    }

    pub(super) fn is_busy(&self, now: Instant) -> bool {
        self.session.as_ref().is_some_and(|session| session.owes_heartbeat(now))
            || !matches!(self.step, Step::Idle)
    }

    pub(super) fn is_out(&self) -> bool {
        self.member_id.is_empty() && matches!(self.step, Step::Idle)
    }

    pub(super) fn group_topics(&self) -> &TopicNames {
        self.leadership.topics()
    }

    pub(super) fn advance(
        &mut self,
        situation: &Situation<'_>,
        coordinator: &mut GroupCoordinator,
        network: &mut Network,
    ) -> Option<Change> {
        match self.session.as_mut().and_then(|session| session.take_heartbeat(coordinator, network)) {
            Some((Ok(()), _)) => self.after_refusal = Retry::default(),
            Some((Err(error), generation)) => {
                if let Some(change) = self.on_error(error, generation, coordinator) {
                    return Some(change);
                }
            }
            None => {}
        }
        if !self.is_joining()
            && let Some(session) = &mut self.session
        {
            session.send_heartbeat(&self.member_id, coordinator, network);
        }

        // The coordinator has counted the join, so the last commit needs the generation that comes of it.
        let must_finish =
            !situation.wants_membership && self.is_joining() && situation.assignment.is_from_group();
        self.finish_by = must_finish.then(|| self.finish_by.unwrap_or(after(network.now(), LEAVE_TIMEOUT)));
        let may_go_on =
            situation.wants_membership || self.finish_by.is_some_and(|at| !network.has_passed(at));
        let before = discriminant(&self.step);
        let step = std::mem::replace(&mut self.step, Step::Idle);
        let (step, change) = self.take_step(step, may_go_on, situation, coordinator, network);
        self.step = step;

        if discriminant(&self.step) != before {
            log::debug!(
                "member {:?} of group {:?} is {}",
                self.member_id,
                coordinator.group_id(),
                self.step_name()
            );
        } else if matches!(self.step, Step::Joining(_) | Step::Syncing(..))
            && let Some(session) = &mut self.session
        {
            session.on_request_held(self.asked_at, network.now());
        }
        change
    }

    fn take_step(
        &mut self,
        step: Step,
        may_go_on: bool,
        situation: &Situation<'_>,
        coordinator: &mut GroupCoordinator,
        network: &mut Network,
    ) -> Transition {
        let next = match step {
            Step::Leaving { member_id, future, until } => {
                self.leave(member_id, future, until, coordinator, network)
            }
            // The join blocks its connection, which the last commit and the leave need.
            Step::Joining(_) | Step::Syncing(..) if !may_go_on => {
                coordinator.lose(network);
                Step::Idle
            }
            Step::Idle | Step::Prepared | Step::Receiving(_) if situation.is_revoking => step,
            Step::Idle if !situation.wants_membership => return self.withdraw(situation, network.now()),
            _ if !may_go_on => {
                self.must_rejoin = true;
                Step::Idle
            }
            Step::Idle => return self.prepare(situation, coordinator, network),
            Step::Prepared if !situation.may_join => step,
            Step::Prepared | Step::Rejoining => self.join(situation, coordinator, network).unwrap_or(step),
            Step::Joining(mut future) => match future.take() {
                Some(result) => return self.on_join(result, situation, coordinator, network),
                None => Step::Joining(future),
            },
            Step::ReadingMembers(round, job) => self.read_members(round, job, network),
            Step::AwaitingMetadata(.., awaited) if !network.metadata().has_applied(awaited) => step,
            Step::AwaitingMetadata(round, members, _) => {
                let assignor = self.assignors.iter().find(|assignor| assignor.name() == round.protocol);
                let assignor = assignor.filter(|_| !round.skips_assignment && !members.is_empty()).cloned();
                let job = self.leadership.assign(assignor, members, network.metadata());
                return self.assign(round, job, coordinator, network);
            }
            Step::Assigning(round, job) => return self.assign(round, job, coordinator, network),
            Step::Syncing(mut future, protocol) => {
                match future
                    .take()
                    .map(|result| coordinator.review(result, |it| (it.error_code, None), network))
                {
                    Some(Ok(response)) => {
                        return self.on_sync(&response, &protocol, situation, coordinator, network);
                    }
                    Some(Err(error)) => {
                        return (Step::Idle, self.on_failed_join(error, coordinator, network));
                    }
                    None => Step::Syncing(future, protocol),
                }
            }
            Step::Receiving(added) => return (Step::Idle, Some(Change::Assign(added, BTreeMap::new()))),
        };
        (next, None)
    }

    /// Starts on a join, if one is called for.
    fn prepare(
        &mut self,
        situation: &Situation<'_>,
        coordinator: &mut GroupCoordinator,
        network: &mut Network,
    ) -> Transition {
        self.must_rejoin |= self.leadership.is_out_of_date(network.metadata());
        if !self.must_rejoin
            && let Some(coverage) = &mut self.coverage
        {
            self.must_rejoin =
                coverage.has_gap([&self.topics, self.leadership.topics()], coordinator, network);
        }
        let Some(topics) = situation.subscription.topics() else { return (Step::Idle, None) };
        if !self.must_rejoin && self.session.is_some() && *topics == self.topics {
            return (Step::Idle, None);
        }
        let is_cooperative = self.assignors.iter().all(|assignor| assignor.is_cooperative());
        let owned = situation.assignment.partitions().keys();
        let going = owned.filter(|partition| !is_cooperative || !topics.contains(partition.topic()));
        self.must_rejoin = true;
        (Step::Prepared, Some(Change::Revoke(going.cloned().collect())))
    }

    /// `None` if it has to wait.
    fn join(
        &mut self,
        situation: &Situation<'_>,
        coordinator: &mut GroupCoordinator,
        network: &mut Network,
    ) -> Option<Step> {
        if !network.may_try(self.retry) {
            return None;
        }
        let to = coordinator.find(network)?;
        let owned = situation.assignment.partitions().keys();
        // If the subscription has shrunk since the member prepared, more partitions must go first.
        let covers_owned = |topics: &&TopicNames| owned.clone().all(|own| topics.contains(own.topic()));
        let Some(topics) = situation.subscription.topics().filter(covers_owned) else {
            return Some(Step::Idle);
        };
        self.topics = Arc::clone(topics);
        let subscription = ConsumerProtocolSubscription::default()
            .topics(Vec::from_iter(topics.iter().cloned()))
            .owned_partitions(to_wire(owned))
            .generation_id(self.generation())
            .rack_id(self.config.common.rack.clone());
        let protocols = self.assignors.iter().filter_map(|assignor| {
            let metadata = subscription.clone().user_data(assignor.user_data(&self.last)).to_bytes().ok()?;
            Some(JoinGroupProtocol::default().name(assignor.name()).metadata(metadata))
        });
        let request = JoinGroupRequest::default()
            .group_id(coordinator.group_id())
            .session_timeout_ms(millis(self.config.assumed_session_timeout()))
            .rebalance_timeout_ms(millis(self.config.common.max_poll_interval))
            .member_id(&*self.member_id)
            .group_instance_id(self.config.instance_id.clone())
            .protocol_type(PROTOCOL_TYPE)
            .protocols(Vec::from_iter(protocols));
        self.asked_at = network.now();
        Some(Step::Joining(network.send(to, self.patient(request))))
    }

    fn on_join(
        &mut self,
        result: Result<JoinGroupResponse, RequestError>,
        situation: &Situation<'_>,
        coordinator: &mut GroupCoordinator,
        network: &mut Network,
    ) -> Transition {
        // Since KIP-394 the first join only fetches a member id.
        if let Ok(response) = &result
            && response.error_code == ErrorCode::MEMBER_ID_REQUIRED
            && self.member_id.is_empty()
            && !response.member_id.is_empty()
        {
            self.member_id.clone_from(&response.member_id);
            coordinator.forget_last_error();
            return (Step::Prepared, None);
        }
        let response = match coordinator.review(result, |response| (response.error_code, None), network) {
            Ok(response) => response,
            Err(error) if error.is_worth_resending() && situation.assignment.is_from_group() => {
                self.retry = network.backed_off(self.retry);
                return (Step::Rejoining, None);
            }
            Err(error) => return (Step::Idle, self.on_failed_join(error, coordinator, network)),
        };
        let protocol = response.protocol_name.unwrap_or_default();
        let is_ours = response.protocol_type.is_none_or(|kind| kind == PROTOCOL_TYPE);
        if !is_ours || !self.assignors.iter().any(|assignor| assignor.name() == protocol) {
            return (Step::Idle, Some(self.give_up(ErrorCode::INCONSISTENT_GROUP_PROTOCOL.into())));
        }
        let session =
            self.session.get_or_insert_with(|| Session::new(Arc::clone(&self.config), network.now()));
        let may_be_returning = self.config.instance_id.is_some() && !session.has_synced();
        self.coverage = may_be_returning.then(Coverage::default);
        session.generation = response.generation_id;
        self.member_id = response.member_id;
        let is_leader = response.leader == self.member_id;
        let members = if is_leader { response.members } else { Vec::new() };
        let round = Round { protocol, skips_assignment: response.skip_assignment };
        (self.read_members(round, Sliced::new(leader::read_members(members)), network), None)
    }

    fn read_members(
        &mut self,
        round: Round,
        mut job: Sliced<'static, (Vec<GroupMember>, Leadership)>,
        network: &mut Network,
    ) -> Step {
        let Some((members, leadership)) = network.work_on(&mut job) else {
            return Step::ReadingMembers(round, job);
        };
        self.leadership = leadership;
        let awaited = self.leadership.ask_for_metadata(network.metadata_mut());
        Step::AwaitingMetadata(round, members, awaited)
    }

    fn assign(
        &mut self,
        round: Round,
        mut job: Sliced<'static, Assignments>,
        coordinator: &mut GroupCoordinator,
        network: &mut Network,
    ) -> Transition {
        match network.work_on(&mut job) {
            None => (Step::Assigning(round, job), None),
            Some(Ok(assignments)) => (self.sync(round.protocol, assignments, coordinator, network), None),
            Some(Err(error)) => (Step::Idle, Some(self.give_up(error))),
        }
    }

    fn sync(
        &mut self,
        protocol: String,
        assignments: Vec<SyncGroupAssignment>,
        coordinator: &mut GroupCoordinator,
        network: &mut Network,
    ) -> Step {
        let Some(to) = coordinator.find(network) else { return Step::Idle };
        let request = SyncGroupRequest::default()
            .group_id(coordinator.group_id())
            .generation_id(self.generation())
            .member_id(&*self.member_id)
            .group_instance_id(self.config.instance_id.clone())
            .protocol_type(PROTOCOL_TYPE)
            .protocol_name(&*protocol)
            .assignments(assignments);
        self.asked_at = network.now();
        Step::Syncing(network.send(to, self.patient(request)), protocol)
    }

    /// A join or a sync waits for the slowest member.
    fn patient<R: Sendable>(&self, request: R) -> ClientRequest<R::Response> {
        let timeout = self.config.common.max_poll_interval.saturating_add(Duration::from_secs(5));
        ClientRequest::new(request).timeout(timeout.max(self.config.common.client.request_timeout))
    }

    fn on_sync(
        &mut self,
        response: &SyncGroupResponse,
        protocol: &str,
        situation: &Situation<'_>,
        coordinator: &mut GroupCoordinator,
        network: &mut Network,
    ) -> Transition {
        let is_ours = response.protocol_type.as_ref().is_none_or(|kind| kind == PROTOCOL_TYPE);
        if !is_ours || response.protocol_name.as_ref().is_some_and(|name| name != protocol) {
            return (Step::Idle, Some(self.give_up(ErrorCode::INCONSISTENT_GROUP_PROTOCOL.into())));
        }
        let given = match read_assignment(&response.assignment) {
            Ok(given) => given,
            Err(error) => {
                coordinator.report(error);
                self.retry = network.backed_off(self.retry);
                return (Step::Idle, None);
            }
        };
        let mut partitions = set_of(from_wire(given.assigned_partitions));
        let given_count = partitions.len();
        let topics = situation.subscription.topics();
        partitions.retain(|partition| topics.is_some_and(|topics| topics.contains(partition.topic())));
        let has_unwanted = partitions.len() < given_count;
        self.retry = if has_unwanted { network.backed_off(self.retry) } else { Retry::default() };

        let owned = situation.assignment.partitions();
        let going = Vec::from_iter(owned.keys().filter(|own| !partitions.contains(own)).cloned());
        let added = Vec::from_iter(partitions.iter().filter(|new| !owned.contains_key(new)).cloned());
        // In a cooperative group, the partitions that go get their new owners in the next round.
        self.must_rejoin = has_unwanted || !going.is_empty();
        let user_data = given.user_data.as_deref().map(Bytes::copy_from_slice);
        let assignment = MemberAssignment { partitions: partitions.into_iter().collect(), user_data };
        self.last = LastAssignment { assignment, generation: Some(self.generation()) };
        if let Some(session) = &mut self.session {
            session.on_synced(self.asked_at, network.now());
        }
        (Step::Receiving(added), (!going.is_empty()).then_some(Change::Revoke(going)))
    }

    /// After a join or a sync has failed.
    fn on_failed_join(
        &mut self,
        error: OperationError,
        coordinator: &mut GroupCoordinator,
        network: &mut Network,
    ) -> Option<Change> {
        self.retry = network.backed_off(self.retry);
        let is_fatal = matches!(
            error.code(),
            Some(
                ErrorCode::GROUP_MAX_SIZE_REACHED
                    | ErrorCode::INCONSISTENT_GROUP_PROTOCOL
                    | ErrorCode::INVALID_GROUP_ID
                    | ErrorCode::INVALID_SESSION_TIMEOUT
            )
        );
        if is_fatal || error.is_unsupported() {
            return Some(self.give_up(error));
        }
        self.on_error(error, self.generation(), coordinator)
    }

    pub(super) fn on_refused_commit(
        &mut self,
        code: ErrorCode,
        generation: i32,
        coordinator: &mut GroupCoordinator,
        network: &mut Network,
    ) -> Option<Change> {
        if generation == self.generation() && !self.is_joining() {
            self.retry = self.after_refusal;
            self.after_refusal = network.backed_off(self.after_refusal);
        }
        self.on_error(code.into(), generation, coordinator)
    }

    /// For the error of any request that was sent in `generation`.
    fn on_error(
        &mut self,
        error: OperationError,
        generation: i32,
        coordinator: &mut GroupCoordinator,
    ) -> Option<Change> {
        match error.code() {
            _ if generation != self.generation() || self.is_joining() => {}
            Some(ErrorCode::REBALANCE_IN_PROGRESS) => self.must_rejoin = true,
            Some(ErrorCode::ILLEGAL_GENERATION) => {
                // The coordinator still knows the member id.
                self.member_id = self.forget();
                return Some(Change::Lose);
            }
            Some(ErrorCode::UNKNOWN_MEMBER_ID) => {
                self.forget();
                return Some(Change::Lose);
            }
            Some(ErrorCode::FENCED_INSTANCE_ID) => return Some(self.give_up(error)),
            _ if error.is_worth_resending() => {}
            _ => coordinator.report(error),
        }
        None
    }

    fn give_up(&mut self, cause: OperationError) -> Change {
        self.forget();
        Change::Fail(cause)
    }

    /// Drops all that it knew as a member, and returns the id that it had.
    fn forget(&mut self) -> String {
        self.session = None;
        self.coverage = None;
        self.step = Step::Idle;
        self.leadership = Leadership::default();
        std::mem::take(&mut self.member_id)
    }

    fn withdraw(&mut self, situation: &Situation<'_>, now: Instant) -> Transition {
        if self.member_id.is_empty() {
            return (Step::Idle, None);
        } else if situation.assignment.is_from_group() {
            self.must_rejoin = true;
            return (Step::Idle, Some(Change::Revoke(situation.assignment.list())));
        }
        let leaving =
            Step::Leaving { member_id: self.forget(), future: None, until: after(now, LEAVE_TIMEOUT) };
        (if situation.gives_up_place { leaving } else { Step::Idle }, None)
    }

    fn leave(
        &self,
        member_id: String,
        mut future: Option<RequestFuture<LeaveGroupResponse>>,
        until: Instant,
        coordinator: &mut GroupCoordinator,
        network: &mut Network,
    ) -> Step {
        if future.as_ref().is_some_and(RequestFuture::is_done) || network.has_passed(until) {
            return Step::Idle;
        }
        if future.is_none()
            && let Some(to) = coordinator.find(network)
        {
            let request = LeaveGroupRequest::default().group_id(coordinator.group_id());
            let member = LeavingMember::default()
                .member_id(&*member_id)
                .group_instance_id(self.config.instance_id.clone());
            let request =
                match network.client().api_versions(&to).and_then(|all| all.range(ApiKey::LEAVE_GROUP)) {
                    Some(versions) if versions.max < 3 => request.member_id(&*member_id),
                    _ => request.members(vec![member]),
                };
            future = Some(network.send(to, request));
        }
        Step::Leaving { member_id, future, until }
    }
}

fn read_assignment(bytes: &Bytes) -> Result<ConsumerProtocolAssignment, OperationError> {
    // The coordinator sends no bytes to a member that the leader left out.
    if bytes.is_empty() {
        return Ok(ConsumerProtocolAssignment::default());
    }
    let given = ConsumerProtocolAssignment::from_bytes(bytes).map_err(|error| {
        OperationError::protocol(format_args!("cannot read the leader's assignment: {error}"))
    })?;
    check_assignment_size(given.assigned_partitions.iter().map(|topic| topic.partitions.len()))?;
    Ok(given)
}
