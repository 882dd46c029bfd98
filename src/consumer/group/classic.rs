//! Membership of a classic group: join, sync, heartbeat and leave.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::{Duration, Instant};

use bytes::Bytes;

use super::coverage::Coverage;
use super::leader::{self, Leadership};
use super::lease::Lease;
use super::link::Link;
use super::membership::LEAVE_TIMEOUT;
use super::standing::{Standing, check_size};
use crate::client::{ClientRequest, RequestFuture, Sendable};
use crate::common::{after, millis};
use crate::consumer::assignors::{from_wire, to_wire};
use crate::consumer::context::{Context, Retry};
use crate::consumer::{
    Assignor, GroupMember, LastAssignment, MemberAssignment, OperationError, TopicPartition,
};
use crate::protocol::messages::*;
use crate::protocol::{ApiKey, ErrorCode};

const PROTOCOL_TYPE: &str = "consumer";

pub(super) struct Classic {
    assignors: Vec<Arc<dyn Assignor>>,
    member_id: String,
    generation: Option<i32>,
    step: Step,
    must_rejoin: bool,
    /// How long a member that is on its way out waits for its join.
    finish_by: Option<Instant>,
    retry: Retry,
    /// The back-off for the next refused commit. A sync does not reset it, since the commit of a start follows each one.
    after_refusal: Retry,
    /// The topics that the last join named.
    topics: BTreeSet<String>,
    last: LastAssignment,
    leadership: Leadership,
    /// It has been given an assignment under its current member id.
    has_synced: bool,
    /// For a static member whose last join may have brought no rebalance.
    coverage: Option<Coverage>,
    heartbeat: Option<Heartbeat>,
    heartbeat_at: Instant,
    /// Since when heartbeats have gone unanswered.
    silent_since: Option<Instant>,
    lease: Option<Lease>,
    /// When the last join or sync was sent.
    asked_at: Instant,
}

struct Heartbeat {
    future: RequestFuture<HeartbeatResponse>,
    generation: i32,
    sent_at: Instant,
}

enum Step {
    /// In the group or out of it, with nothing under way.
    Idle,
    /// What had to go before a join is gone, or is going.
    Prepared,
    Joining(RequestFuture<JoinGroupResponse>),
    /// A join got no answer, but may have started a generation. A heartbeat or a commit under the old one would
    /// then cost the member the partitions that it has kept.
    Rejoining,
    /// The leader waits for this metadata request.
    Assigning {
        protocol: String,
        skips: bool,
        members: Vec<GroupMember>,
        awaited: u64,
    },
    Syncing(RequestFuture<SyncGroupResponse>, String),
    /// These are added once those that were taken away have gone.
    Receiving(Vec<TopicPartition>),
    Leaving {
        member_id: String,
        future: Option<RequestFuture<LeaveGroupResponse>>,
        until: Instant,
    },
}

impl Classic {
    pub(super) fn new(cx: &Context) -> Self {
        Self {
            assignors: cx.config.classic_assignors(),
            member_id: String::new(),
            generation: None,
            step: Step::Idle,
            must_rejoin: false,
            finish_by: None,
            retry: Retry::default(),
            after_refusal: Retry::default(),
            topics: BTreeSet::new(),
            last: LastAssignment::default(),
            leadership: Leadership::default(),
            has_synced: false,
            coverage: None,
            heartbeat: None,
            heartbeat_at: cx.now,
            silent_since: None,
            lease: None,
            asked_at: cx.now,
        }
    }

    pub(super) fn membership(&self) -> Option<(&str, i32)> {
        Some((&self.member_id, self.generation?))
    }

    pub(super) fn is_joining(&self) -> bool {
        matches!(self.step, Step::Joining(_) | Step::Rejoining | Step::Assigning { .. } | Step::Syncing(..))
    }

    /// Whether its next step is to join again, so that this is its last chance to commit in its generation.
    pub(super) fn is_about_to_rejoin(&self) -> bool {
        self.has_synced && matches!(self.step, Step::Prepared)
    }

    pub(super) fn lease(&self) -> Option<Lease> {
        self.lease
    }

    /// Whether it has its assignment, with no rebalance under way.
    pub(super) fn is_settled(&self) -> bool {
        self.has_synced && !self.must_rejoin && matches!(self.step, Step::Idle | Step::Receiving(_))
    }

    pub(super) fn is_busy(&self, cx: &Context) -> bool {
        let owes_heartbeat =
            self.generation.is_some() && (self.heartbeat_at <= cx.now || self.silent_since.is_some());
        owes_heartbeat || !matches!(self.step, Step::Idle)
    }

    pub(super) fn is_out(&self) -> bool {
        self.member_id.is_empty() && matches!(self.step, Step::Idle)
    }

    pub(super) fn group_topics(&self) -> impl Iterator<Item = &str> {
        self.leadership.topics.iter().map(String::as_str)
    }

    pub(super) fn advance(
        &mut self,
        may_join: bool,
        link: &mut Link,
        standing: &mut Standing,
        cx: &mut Context,
    ) {
        self.advance_heartbeat(link, standing, cx);
        let is_wanted = standing.wants_membership(cx);
        // The coordinator has counted the join, so the last commit needs the generation that comes of it.
        self.finish_by = (!is_wanted && self.is_joining() && cx.is_group_assigned())
            .then(|| self.finish_by.unwrap_or(after(cx.now, LEAVE_TIMEOUT)));
        let may_finish = self.finish_by.is_some_and(|at| !cx.has_passed(at));
        let step = std::mem::replace(&mut self.step, Step::Idle);
        let before = std::mem::discriminant(&step);
        self.step = match step {
            Step::Leaving { member_id, future, until } => leave(member_id, future, until, link, cx),
            // The join blocks its connection, which the last commit and the leave need.
            Step::Joining(_) | Step::Syncing(..) if !is_wanted && !may_finish => {
                link.lose(cx);
                Step::Idle
            }
            step @ (Step::Idle | Step::Prepared | Step::Receiving(_)) if standing.is_revoking() => step,
            Step::Idle if !is_wanted => self.withdraw(standing, cx),
            _ if !is_wanted && !may_finish => {
                self.must_rejoin = true;
                Step::Idle
            }
            Step::Idle => self.prepare(link, standing, cx),
            Step::Prepared if !may_join => Step::Prepared,
            step @ (Step::Prepared | Step::Rejoining) => self.join(link, cx).unwrap_or(step),
            Step::Joining(mut future) => match future.take() {
                Some(ending) => {
                    self.on_join(link.review(ending, |response| response.error_code, cx), link, standing, cx)
                }
                None => Step::Joining(future),
            },
            step @ Step::Assigning { awaited, .. } if !cx.client.metadata().has_applied(awaited) => step,
            Step::Assigning { protocol, skips, members, .. } => {
                let assignor = self
                    .assignors
                    .iter()
                    .find(|assignor| assignor.name() == protocol)
                    .filter(|_| !skips && !members.is_empty());
                match self.leadership.assign(assignor.map(|assignor| &**assignor), &members, cx) {
                    Ok(assignments) => self.sync(protocol, assignments, link, cx),
                    Err(error) => self.give_up(error, standing, cx),
                }
            }
            Step::Syncing(mut future, protocol) => {
                match future.take().map(|ending| link.review(ending, |response| response.error_code, cx)) {
                    Some(Ok(response)) => self.on_sync(&response, &protocol, link, standing, cx),
                    Some(Err((error, _))) => self.on_setback(error, link, standing, cx),
                    None => Step::Syncing(future, protocol),
                }
            }
            Step::Receiving(added) => {
                standing.assign(added, cx);
                Step::Idle
            }
        };
        let has_moved_on = std::mem::discriminant(&self.step) != before;
        cx.has_work |= has_moved_on;
        // The coordinator expires no member whose join or sync it is holding. An answer may have lain unread for long.
        let is_held = matches!(self.step, Step::Joining(_) | Step::Syncing(..)) && !has_moved_on;
        if is_held && self.lease.is_some_and(|lease| !lease.has_ended(self.asked_at)) {
            Lease::renew(&mut self.lease, cx.now, cx.config.assumed_session_timeout());
        }
    }

    /// Starts on a join, if one is called for.
    fn prepare(&mut self, link: &mut Link, standing: &mut Standing, cx: &mut Context) -> Step {
        self.must_rejoin |= self.leadership.is_out_of_date(cx);
        if let Some(coverage) =
            self.coverage.as_mut().filter(|_| !self.must_rejoin && self.generation.is_some())
        {
            self.must_rejoin = coverage.has_gap([&self.topics, &self.leadership.topics], link, cx);
        }
        let Some(topics) = cx.subscription.topics() else { return Step::Idle };
        if !self.must_rejoin && self.generation.is_some() && *topics == self.topics {
            return Step::Idle;
        }
        let keeps = self.assignors.iter().all(|assignor| assignor.is_cooperative());
        let going =
            cx.assignment.partitions.keys().filter(|partition| !keeps || !topics.contains(partition.topic()));
        standing.revoke(going.cloned().collect(), cx);
        self.must_rejoin = true;
        Step::Prepared
    }

    /// `None` if it has to wait.
    fn join(&mut self, link: &mut Link, cx: &mut Context) -> Option<Step> {
        let coordinator = cx.may_try(self.retry).then(|| link.find(cx))??;
        let Some(topics) = cx
            .subscription
            .topics()
            .filter(|topics| cx.assignment.partitions.keys().all(|own| topics.contains(own.topic())))
        else {
            return Some(Step::Idle);
        };
        self.topics.clone_from(topics);
        let subscription = ConsumerProtocolSubscription::default()
            .topics(Vec::from_iter(topics.iter().cloned()))
            .owned_partitions(to_wire(cx.assignment.partitions.keys()))
            .generation_id(self.generation.unwrap_or(-1))
            .rack_id(cx.config.rack.clone());
        let protocols = self.assignors.iter().filter_map(|assignor| {
            let metadata = subscription.clone().user_data(assignor.user_data(&self.last)).to_bytes().ok()?;
            Some(JoinGroupProtocol::default().name(assignor.name()).metadata(metadata))
        });
        let request = JoinGroupRequest::default()
            .group_id(&*link.group_id)
            .session_timeout_ms(millis(cx.config.assumed_session_timeout()))
            .rebalance_timeout_ms(millis(cx.config.max_poll_interval))
            .member_id(&*self.member_id)
            .group_instance_id(cx.config.instance_id.clone())
            .protocol_type(PROTOCOL_TYPE)
            .protocols(Vec::from_iter(protocols));
        self.asked_at = cx.now;
        Some(Step::Joining(cx.send(coordinator, patient(request, cx))))
    }

    fn on_join(
        &mut self,
        ending: Result<JoinGroupResponse, (OperationError, Option<Box<JoinGroupResponse>>)>,
        link: &mut Link,
        standing: &mut Standing,
        cx: &mut Context,
    ) -> Step {
        let response = match ending {
            Ok(response) => response,
            Err((_, Some(response)))
                if response.error_code == ErrorCode::MEMBER_ID_REQUIRED
                    && self.member_id.is_empty()
                    && !response.member_id.is_empty() =>
            {
                self.member_id = response.member_id;
                link.last_error = None;
                return Step::Prepared;
            }
            Err((error, _)) if error.is_retriable() && cx.is_group_assigned() => {
                self.retry = cx.backed_off(self.retry);
                return Step::Rejoining;
            }
            Err((error, _)) => return self.on_setback(error, link, standing, cx),
        };
        let protocol = response.protocol_name.unwrap_or_default();
        let is_ours = response.protocol_type.is_none_or(|kind| kind == PROTOCOL_TYPE);
        if !is_ours || !self.assignors.iter().any(|assignor| assignor.name() == protocol) {
            return self.give_up(ErrorCode::INCONSISTENT_GROUP_PROTOCOL.into(), standing, cx);
        }
        let may_be_returning = cx.config.instance_id.is_some() && !self.has_synced;
        self.coverage = may_be_returning.then(Coverage::default);
        self.member_id = response.member_id;
        self.generation = Some(response.generation_id);
        let members = if response.leader == self.member_id {
            leader::read_members(response.members)
        } else {
            Vec::new()
        };
        self.leadership = Leadership::of(&members);
        let awaited = self.leadership.ask_for_metadata(cx);
        Step::Assigning { protocol, skips: response.skip_assignment, members, awaited }
    }

    fn sync(
        &mut self,
        protocol: String,
        assignments: Vec<SyncGroupAssignment>,
        link: &mut Link,
        cx: &mut Context,
    ) -> Step {
        let Some(coordinator) = link.find(cx) else { return Step::Idle };
        let request = SyncGroupRequest::default()
            .group_id(&*link.group_id)
            .generation_id(self.generation.unwrap_or(-1))
            .member_id(&*self.member_id)
            .group_instance_id(cx.config.instance_id.clone())
            .protocol_type(PROTOCOL_TYPE)
            .protocol_name(&*protocol)
            .assignments(assignments);
        self.asked_at = cx.now;
        Step::Syncing(cx.send(coordinator, patient(request, cx)), protocol)
    }

    fn on_sync(
        &mut self,
        response: &SyncGroupResponse,
        protocol: &str,
        link: &mut Link,
        standing: &mut Standing,
        cx: &mut Context,
    ) -> Step {
        let is_ours = response.protocol_type.as_ref().is_none_or(|kind| kind == PROTOCOL_TYPE);
        if !is_ours || response.protocol_name.as_ref().is_some_and(|name| name != protocol) {
            return self.give_up(ErrorCode::INCONSISTENT_GROUP_PROTOCOL.into(), standing, cx);
        }
        // The coordinator sends no bytes to a member that the leader left out.
        let given = (!response.assignment.is_empty())
            .then(|| ConsumerProtocolAssignment::from_bytes(&response.assignment));
        let given = given.transpose().map(Option::unwrap_or_default).map_err(|error| error.to_string());
        let given = match given.and_then(|given| {
            check_size(given.assigned_partitions.iter().map(|topic| topic.partitions.len())).map(|()| given)
        }) {
            Ok(given) => given,
            Err(error) => {
                link.report(
                    OperationError::protocol(format_args!("cannot read the leader's assignment: {error}")),
                    cx,
                );
                self.retry = cx.backed_off(self.retry);
                return Step::Idle;
            }
        };
        let mut partitions = BTreeSet::from_iter(from_wire(given.assigned_partitions));
        let count = partitions.len();
        partitions.retain(|partition| {
            cx.subscription.topics().is_some_and(|topics| topics.contains(partition.topic()))
        });
        self.retry = if partitions.len() < count { cx.backed_off(self.retry) } else { Retry::default() };

        let going =
            Vec::from_iter(cx.assignment.partitions.keys().filter(|own| !partitions.contains(own)).cloned());
        let added = Vec::from_iter(
            partitions.iter().filter(|new| !cx.assignment.partitions.contains_key(new)).cloned(),
        );
        self.must_rejoin = partitions.len() < count || !going.is_empty();
        let user_data = given.user_data.as_deref().map(Bytes::copy_from_slice);
        self.last = LastAssignment {
            assignment: MemberAssignment { partitions: partitions.into_iter().collect(), user_data },
            generation: self.generation,
        };
        (self.heartbeat_at, self.silent_since) =
            (after(cx.now, cx.config.classic_heartbeat_interval()), None);
        self.has_synced = true;
        Lease::renew(&mut self.lease, self.asked_at, cx.config.assumed_session_timeout());
        if !going.is_empty() {
            standing.revoke(going, cx);
        }
        Step::Receiving(added)
    }

    /// After a join or a sync has failed.
    fn on_setback(
        &mut self,
        error: OperationError,
        link: &mut Link,
        standing: &mut Standing,
        cx: &mut Context,
    ) -> Step {
        self.retry = cx.backed_off(self.retry);
        match error.code() {
            Some(
                ErrorCode::GROUP_MAX_SIZE_REACHED
                | ErrorCode::INCONSISTENT_GROUP_PROTOCOL
                | ErrorCode::INVALID_GROUP_ID
                | ErrorCode::INVALID_SESSION_TIMEOUT,
            ) => return self.give_up(error, standing, cx),
            _ if error.is_unsupported() => return self.give_up(error, standing, cx),
            _ => self.on_refusal(error, self.generation.unwrap_or(-1), link, standing, cx),
        }
        Step::Idle
    }

    /// For a commit that was sent in `generation`.
    pub(super) fn on_refused_commit(
        &mut self,
        code: ErrorCode,
        generation: i32,
        link: &mut Link,
        standing: &mut Standing,
        cx: &mut Context,
    ) {
        if self.generation == Some(generation) && !self.is_joining() {
            self.retry = self.after_refusal;
            self.after_refusal = cx.backed_off(self.after_refusal);
        }
        self.on_refusal(code.into(), generation, link, standing, cx);
    }

    /// For the error of any request that was sent in `generation`.
    fn on_refusal(
        &mut self,
        error: OperationError,
        generation: i32,
        link: &mut Link,
        standing: &mut Standing,
        cx: &mut Context,
    ) {
        match error.code() {
            _ if generation != self.generation.unwrap_or(-1) || self.is_joining() => {}
            Some(ErrorCode::REBALANCE_IN_PROGRESS) => self.must_rejoin = true,
            Some(code @ (ErrorCode::ILLEGAL_GENERATION | ErrorCode::UNKNOWN_MEMBER_ID)) => {
                let member_id = self.forget(cx);
                self.member_id =
                    if code == ErrorCode::ILLEGAL_GENERATION { member_id } else { String::new() };
                standing.lose_all(cx);
            }
            Some(ErrorCode::FENCED_INSTANCE_ID) => self.step = self.give_up(error, standing, cx),
            _ if error.is_retriable() => {}
            _ => link.report(error, cx),
        }
    }

    fn give_up(&mut self, cause: OperationError, standing: &mut Standing, cx: &mut Context) -> Step {
        self.forget(cx);
        standing.fail(cause, cx);
        Step::Idle
    }

    /// Drops all that it knew as a member, and gives the id that it had.
    fn forget(&mut self, cx: &mut Context) -> String {
        self.generation = None;
        self.heartbeat = None;
        self.silent_since = None;
        self.lease = None;
        self.has_synced = false;
        self.step = Step::Idle;
        (self.leadership, cx.topics_changed) = (Leadership::default(), true);
        std::mem::take(&mut self.member_id)
    }

    fn withdraw(&mut self, standing: &mut Standing, cx: &mut Context) -> Step {
        if self.member_id.is_empty() {
            return Step::Idle;
        } else if cx.is_group_assigned() {
            self.must_rejoin = true;
            standing.revoke(cx.assignment.list(), cx);
            return Step::Idle;
        }
        let (member_id, until) = (self.forget(cx), after(cx.now, LEAVE_TIMEOUT));
        if standing.gives_up_place(cx) {
            Step::Leaving { member_id, future: None, until }
        } else {
            Step::Idle
        }
    }

    fn advance_heartbeat(&mut self, link: &mut Link, standing: &mut Standing, cx: &mut Context) {
        if let Some(mut sent) = self.heartbeat.take_if(|sent| sent.future.is_done())
            && let Some(ending) = sent.future.take()
        {
            let error = link.review(ending, |response| response.error_code, cx).err().map(|(error, _)| error);
            if error.as_ref().is_none_or(|error| error.code() == Some(ErrorCode::REBALANCE_IN_PROGRESS)) {
                self.silent_since = None;
                Lease::renew(&mut self.lease, sent.sent_at, cx.config.assumed_session_timeout());
            }
            if let Some(error) = error {
                if error.is_retriable() {
                    self.heartbeat_at =
                        self.heartbeat_at.min(after(cx.now, cx.config.client.retry_backoff.base));
                }
                self.on_refusal(error, sent.generation, link, standing, cx);
            } else {
                self.after_refusal = Retry::default();
            }
        }
        let Some(generation) = self.generation.filter(|_| !self.is_joining()) else { return };
        if self
            .silent_since
            .is_some_and(|since| cx.has_passed(after(since, cx.config.assumed_session_timeout())))
        {
            self.silent_since = None;
            link.lose(cx);
        }
        if self.heartbeat.is_none()
            && cx.has_passed(self.heartbeat_at)
            && let Some(coordinator) = link.find(cx)
        {
            let request = HeartbeatRequest::default()
                .group_id(&*link.group_id)
                .generation_id(generation)
                .member_id(&*self.member_id);
            let future = cx.send(coordinator, request.group_instance_id(cx.config.instance_id.clone()));
            self.heartbeat = Some(Heartbeat { future, generation, sent_at: cx.now });
            self.heartbeat_at = after(cx.now, cx.config.classic_heartbeat_interval());
            let since = *self.silent_since.get_or_insert(cx.now);
            cx.has_passed(after(since, cx.config.assumed_session_timeout()));
        }
        cx.has_passed(self.heartbeat_at);
    }
}

/// A request that waits for the slowest member.
fn patient<R: Sendable>(request: R, cx: &Context) -> ClientRequest<R::Response> {
    let timeout = cx.config.max_poll_interval.saturating_add(Duration::from_secs(5));
    ClientRequest::new(request).timeout(timeout.max(cx.config.client.request_timeout))
}

fn leave(
    member_id: String,
    mut future: Option<RequestFuture<LeaveGroupResponse>>,
    until: Instant,
    link: &mut Link,
    cx: &mut Context,
) -> Step {
    if future.as_ref().is_some_and(RequestFuture::is_done) || cx.has_passed(until) {
        return Step::Idle;
    } else if let Some(coordinator) = future.is_none().then(|| link.find(cx)).flatten() {
        let versions = cx
            .client
            .network_client()
            .api_versions(&coordinator)
            .and_then(|versions| versions.range(ApiKey::LEAVE_GROUP));
        let request = LeaveGroupRequest::default().group_id(&*link.group_id);
        let request = match versions {
            Some(versions) if versions.max < 3 => request.member_id(&*member_id),
            _ => request.members(vec![
                LeavingMember::default()
                    .member_id(&*member_id)
                    .group_instance_id(cx.config.instance_id.clone()),
            ]),
        };
        future = Some(cx.send(coordinator, request));
    }
    Step::Leaving { member_id, future, until }
}
