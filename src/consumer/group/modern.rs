//! Membership by KIP-848, in which one request does everything and the broker assigns.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::ControlFlow;
use std::sync::Arc;
use std::time::{Duration, Instant};

use super::lease::Lease;
use super::link::Link;
use super::membership::{GONE, LEAVE_TIMEOUT, heartbeat_interval, new_member_id};
use super::standing::{Standing, check_size};
use crate::client::RequestFuture;
use crate::common::{Uuid, after, millis};
use crate::consumer::assignment::Binding;
use crate::consumer::config::DEFAULT_SESSION_TIMEOUT;
use crate::consumer::context::{Context, Retry};
use crate::consumer::subscription::Subscription;
use crate::consumer::{GroupProtocol, OperationError, TopicPartition};
use crate::protocol::ErrorCode;
use crate::protocol::messages::{
    ConsumerGroupHeartbeatRequest, ConsumerGroupHeartbeatResponse, TopicIdPartitions,
};

/// A static member that crashed keeps its place until its session ends. By default a broker allows sessions of up to 60 s.
const UNRELEASED_PATIENCE: Duration = Duration::from_secs(65);
/// The epoch with which a static member leaves for a while.
const AWAY: i32 = -2;

type ById = BTreeMap<Uuid, BTreeSet<i32>>;

pub(super) struct Modern {
    member_id: String,
    state: State,
    in_flight: Option<RequestFuture<ConsumerGroupHeartbeatResponse>>,
    sent_at: Instant,
    lease: Option<Lease>,
    /// `None` is at once.
    heartbeat_at: Option<Instant>,
    retry: Retry,
    /// The topics and the pattern that the coordinator has been told, unless that is in doubt.
    told: Option<(Vec<String>, String)>,
    /// The coordinator must hear what the member owns.
    owes_acknowledgement: bool,
    /// The newest assignment.
    target: ById,
    /// The metadata's version when the target was last compared with what the member has.
    compared_at: Option<u64>,
    /// A target has come, and the caller has yet to hear of it.
    is_unannounced: bool,
    /// The name that each assigned topic had when it was added.
    names: BTreeMap<Uuid, Arc<str>>,
    /// Since when the coordinator has said that another member has our instance id.
    unreleased_since: Option<Instant>,
    /// The coordinator may have this member, whatever the member thinks.
    may_be_listed: bool,
}

#[derive(Clone, Copy, PartialEq)]
enum State {
    Out,
    /// At epoch 0 until the first answer.
    In {
        epoch: i32,
    },
    Leaving {
        epoch: i32,
        until: Instant,
        is_sent: bool,
    },
}

impl State {
    fn leaving(epoch: i32, cx: &Context) -> Self {
        Self::Leaving { epoch, until: after(cx.now, LEAVE_TIMEOUT), is_sent: false }
    }
}

impl Modern {
    pub(super) fn new(cx: &mut Context) -> Self {
        Self {
            member_id: new_member_id(cx),
            state: State::Out,
            in_flight: None,
            sent_at: cx.now,
            lease: None,
            heartbeat_at: None,
            retry: Retry::default(),
            told: None,
            owes_acknowledgement: false,
            target: ById::new(),
            compared_at: None,
            is_unannounced: false,
            names: BTreeMap::new(),
            unreleased_since: None,
            may_be_listed: false,
        }
    }

    pub(super) fn membership(&self) -> Option<(&str, i32)> {
        if let State::In { epoch: epoch @ 1.. } = self.state { Some((&self.member_id, epoch)) } else { None }
    }

    pub(super) fn lease(&self) -> Option<Lease> {
        self.lease
    }

    pub(super) fn is_busy(&self, cx: &Context) -> bool {
        let owes_heartbeat = self.heartbeat_at.is_none_or(|at| at <= cx.now) || self.owes_acknowledgement;
        self.state != State::Out && (owes_heartbeat || self.in_flight.is_some())
    }

    pub(super) fn is_out(&self) -> bool {
        self.state == State::Out
    }

    pub(super) fn heartbeat_soon(&mut self) {
        self.heartbeat_at = None;
    }

    /// Breaks if the group is to use the classic protocol instead.
    pub(super) fn advance(
        &mut self,
        link: &mut Link,
        standing: &mut Standing,
        cx: &mut Context,
    ) -> ControlFlow<()> {
        if let Some(ending) =
            self.in_flight.take_if(|future| future.is_done()).and_then(|mut future| future.take())
        {
            self.may_be_listed |= !ending.as_ref().is_ok_and(|response| response.error_code.is_error());
            match link.review(ending, |response| response.error_code, cx) {
                _ if matches!(self.state, State::Leaving { .. }) => {}
                Ok(response) => {
                    let topics = response.assignment.iter().flat_map(|given| &given.topic_partitions);
                    match check_size(topics.map(|topic| topic.partitions.len())) {
                        Ok(()) => self.on_answer(response, cx),
                        Err(problem) => {
                            self.restart(State::leaving(GONE, cx));
                            standing.fail(
                                OperationError::protocol(format_args!(
                                    "cannot take the assignment: {problem}"
                                )),
                                cx,
                            );
                        }
                    }
                }
                Err((error, response)) => {
                    let explained = response.map(|response| {
                        OperationError::broker(response.error_code, None, response.error_message.as_deref())
                    });
                    self.on_refusal(explained.unwrap_or(error), link, standing, cx)?;
                }
            }
        }
        let is_wanted = standing.wants_membership(cx);
        match self.state {
            State::Out if is_wanted => self.restart(State::In { epoch: 0 }),
            State::In { .. } if standing.is_revoking() => {}
            State::In { .. } if is_wanted => self.reconcile(standing, cx),
            State::In { .. } if cx.is_group_assigned() => {
                self.compared_at = None;
                standing.revoke(cx.assignment.list(), cx);
            }
            State::In { .. } => {
                let next = if standing.gives_up_place(cx) {
                    Some(GONE)
                } else {
                    cx.config.instance_id.as_ref().map(|_| AWAY)
                };
                self.restart(next.map_or(State::Out, |epoch| State::leaving(epoch, cx)));
            }
            State::Out | State::Leaving { .. } => {}
        }
        match self.state {
            State::Out => {}
            State::In { epoch } => self.heartbeat(epoch, link, standing, cx),
            State::Leaving { until, is_sent, .. }
                if cx.has_passed(until) || is_sent && self.in_flight.is_none() =>
            {
                (self.state, cx.has_work) = (State::Out, true);
            }
            State::Leaving { epoch, until, is_sent } => {
                if let Some(coordinator) = (!is_sent).then(|| link.find(cx)).flatten() {
                    self.in_flight = Some(cx.send(coordinator, self.request(epoch, link, cx)));
                    self.state = State::Leaving { epoch, until, is_sent: true };
                }
            }
        }
        ControlFlow::Continue(())
    }

    fn restart(&mut self, state: State) {
        (self.state, self.in_flight, self.heartbeat_at, self.told) = (state, None, None, None);
        (self.target, self.names, self.is_unannounced) = (ById::new(), BTreeMap::new(), false);
        self.lease = None;
    }

    fn start_over(&mut self, standing: &mut Standing, cx: &mut Context) {
        self.restart(State::In { epoch: 0 });
        standing.lose_all(cx);
    }

    fn request(&self, epoch: i32, link: &Link, cx: &Context) -> ConsumerGroupHeartbeatRequest {
        let request =
            ConsumerGroupHeartbeatRequest::default().group_id(&*link.group_id).member_id(&*self.member_id);
        request.member_epoch(epoch).instance_id(cx.config.instance_id.clone())
    }

    fn heartbeat(&mut self, epoch: i32, link: &mut Link, standing: &Standing, cx: &mut Context) {
        let acknowledges = self.owes_acknowledgement && !standing.is_revoking();
        let has_changed = self.told.as_ref().is_some_and(|told| !is_same(told, &cx.subscription));
        let is_due = self.heartbeat_at.is_none_or(|at| cx.has_passed(at)) || acknowledges || has_changed;
        if self.in_flight.is_some() || !is_due || !cx.may_try(self.retry) {
            return;
        }
        let Some(coordinator) = link.find(cx) else { return };
        let (mut request, is_full) = (self.request(epoch, link, cx), self.told.is_none());
        if is_full {
            request =
                request.rack_id(cx.config.rack.clone()).server_assignor(cx.config.remote_assignor.clone());
            request = request.rebalance_timeout_ms(millis(cx.config.max_poll_interval));
        }
        if let Some((topics, pattern)) = wanted(&cx.subscription).filter(|_| is_full || has_changed) {
            // An empty pattern removes the last one, which a static member may have from before its restart.
            request = request.subscribed_topic_names(topics.clone()).subscribed_topic_regex(pattern.clone());
            self.told = Some((topics, pattern));
        }
        if is_full || acknowledges {
            request = request.topic_partitions(self.owned(cx));
            self.owes_acknowledgement &= !acknowledges;
        }
        self.in_flight = Some(cx.send(coordinator, request));
        self.sent_at = cx.now;
    }

    /// Partitions that are being revoked are among them. Leaving one out is what frees it for another member.
    fn owned(&self, cx: &Context) -> Vec<TopicIdPartitions> {
        let of_topic = |(&id, name): (&Uuid, &Arc<str>)| {
            let range = TopicPartition::sharing(name, 0)..=TopicPartition::sharing(name, i32::MAX);
            let partitions = Vec::from_iter(
                cx.assignment.partitions.range(range).map(|(partition, _)| partition.partition),
            );
            (!partitions.is_empty()).then(|| TopicIdPartitions::default().topic_id(id).partitions(partitions))
        };
        self.names.iter().filter_map(of_topic).collect()
    }

    fn on_answer(&mut self, response: ConsumerGroupHeartbeatResponse, cx: &mut Context) {
        let interval = heartbeat_interval(response.heartbeat_interval_ms);
        // The broker does not say what its session timeout is, but it must allow for several heartbeats.
        let session_timeout = DEFAULT_SESSION_TIMEOUT.max(interval.saturating_mul(3));
        Lease::renew(&mut self.lease, self.sent_at, session_timeout);
        // In version 0 the broker may choose the id.
        if let Some(id) = response.member_id.filter(|id| !id.is_empty()) {
            self.member_id = id;
        }
        self.is_unannounced |= self.membership().is_none();
        (self.state, self.heartbeat_at) =
            (State::In { epoch: response.member_epoch.max(0) }, Some(after(cx.now, interval)));
        self.retry = Retry::default();
        self.unreleased_since = None;
        if let Some(assignment) = response.assignment {
            let topics = assignment.topic_partitions.into_iter().filter(|topic| !topic.partitions.is_empty());
            let target = topics
                .map(|topic| {
                    (topic.topic_id, topic.partitions.into_iter().filter(|&index| index >= 0).collect())
                })
                .collect();
            // Even a partition that never reached us is held for us until we say that we lack it.
            if std::mem::replace(&mut self.target, target) != self.target {
                (self.compared_at, self.is_unannounced) = (None, true);
            }
        }
    }

    fn on_refusal(
        &mut self,
        error: OperationError,
        link: &mut Link,
        standing: &mut Standing,
        cx: &mut Context,
    ) -> ControlFlow<()> {
        (self.told, self.heartbeat_at, self.retry) = (None, None, cx.backed_off(self.retry));
        // At epoch 0, GROUP_ID_NOT_FOUND means a group of another type, such as a classic one that cannot be converted.
        let is_unusable = error.is_unsupported() || error.code() == Some(ErrorCode::GROUP_ID_NOT_FOUND);
        match error.code() {
            _ if is_unusable && cx.config.protocol == GroupProtocol::Auto && self.membership().is_none() => {
                return ControlFlow::Break(());
            }
            _ if error.is_retriable() => {}
            Some(ErrorCode::UNRELEASED_INSTANCE_ID) => {
                // A coordinator that moves starts every session afresh, so the wait has no sure end.
                if cx.now >= after(*self.unreleased_since.get_or_insert(cx.now), UNRELEASED_PATIENCE) {
                    link.report(error, cx);
                }
                // A broker says so even to the instance's own holder, which must step out before it joins again.
                if self.may_be_listed {
                    self.restart(State::leaving(AWAY, cx));
                }
            }
            Some(ErrorCode::FENCED_MEMBER_EPOCH | ErrorCode::UNKNOWN_MEMBER_ID) => {
                self.start_over(standing, cx)
            }
            // An empty group can be deleted while a member is away.
            Some(ErrorCode::GROUP_ID_NOT_FOUND) if self.membership().is_some() => {
                self.start_over(standing, cx)
            }
            _ if error.may_be_mended() => link.report(error, cx),
            _ => {
                self.restart(State::Out);
                standing.fail(error, cx);
            }
        }
        ControlFlow::Continue(())
    }

    fn bind_to_ids(&self, cx: &mut Context) {
        for (&id, name) in &self.names {
            let topic = TopicPartition::sharing(name, 0)..=TopicPartition::sharing(name, i32::MAX);
            for (_, state) in
                cx.assignment.partitions.range_mut(topic).filter(|(_, state)| state.topic_id != id)
            {
                state.topic_id = id;
                state.binding = Binding::ById;
            }
        }
    }

    /// Moves what the member has towards the target: first what must go, and then what is new.
    fn reconcile(&mut self, standing: &mut Standing, cx: &mut Context) {
        let (version, cluster) = (cx.client.metadata().version(), cx.client.metadata().cluster());
        let has_changed = self.told.as_ref().is_some_and(|told| !is_same(told, &cx.subscription));
        if self.membership().is_none()
            || self.compared_at == Some(version) && !self.is_unannounced && !has_changed
        {
            return;
        }
        let name_of =
            |id: &Uuid| self.names.get(id).cloned().or_else(|| Some(cluster.topic_by_id(*id)?.name().into()));
        let is_wanted = |name: &Arc<str>| !matches!(&cx.subscription, Subscription::Topics(topics) if !topics.contains(&**name));
        let names = BTreeMap::from_iter(
            self.target.keys().filter_map(|id| Some((*id, name_of(id).filter(is_wanted)?))),
        );
        let ids = |names: &BTreeMap<Uuid, Arc<str>>| {
            BTreeMap::from_iter(names.iter().map(|(&id, name)| (name.clone(), id)))
        };
        let (old_ids, new_ids) = (ids(&self.names), ids(&names));
        let stays = |own: &TopicPartition| {
            old_ids
                .get(&own.topic)
                .is_some_and(|id| names.contains_key(id) && self.target[id].contains(&own.partition))
        };
        let going = Vec::from_iter(cx.assignment.partitions.keys().filter(|own| !stays(own)).cloned());
        if !going.is_empty() {
            (self.is_unannounced, self.compared_at) = (true, None);
            return standing.revoke(going, cx);
        }

        let all = new_ids.iter().flat_map(|(name, id)| {
            self.target[id].iter().map(move |&index| TopicPartition::sharing(name, index))
        });
        let added = Vec::from_iter(all.filter(|new| !cx.assignment.partitions.contains_key(new)));
        if self.target.keys().any(|id| name_of(id).is_none()) {
            cx.client.metadata_mut().request_update();
        }
        (self.names, self.compared_at) =
            (new_ids.into_iter().map(|(name, id)| (id, name)).collect(), Some(version));
        if std::mem::take(&mut self.is_unannounced) || !added.is_empty() {
            self.owes_acknowledgement = true;
            standing.assign(added, cx);
            self.bind_to_ids(cx);
        }
    }
}

/// The topics and the pattern. An empty one stands for none.
fn wanted(subscription: &Subscription) -> Option<(Vec<String>, String)> {
    match subscription {
        Subscription::Topics(topics) => Some((topics.iter().cloned().collect(), String::new())),
        Subscription::Pattern { source, .. } => Some((Vec::new(), source.clone())),
        Subscription::None | Subscription::Manual => None,
    }
}

fn is_same((topics, pattern): &(Vec<String>, String), subscription: &Subscription) -> bool {
    match subscription {
        Subscription::Topics(wanted) => pattern.is_empty() && wanted.iter().eq(topics),
        Subscription::Pattern { source, .. } => source == pattern,
        Subscription::None | Subscription::Manual => true,
    }
}
