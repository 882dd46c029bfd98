//! Membership of a share group. Partitions are shared, so they come and go with no revocation.

use std::collections::BTreeSet;
use std::time::Instant;

use super::PartitionId;
use crate::client::RequestFuture;
use crate::common::{Life, after};
use crate::consumer::context::{Context, Retry};
use crate::consumer::group::{GONE, LEAVE_TIMEOUT, Link, check_size, heartbeat_interval, new_member_id};
use crate::consumer::stall::GroupStall;
use crate::consumer::{ConsumerError, Notice, OperationError};
use crate::protocol::ErrorCode;
use crate::protocol::messages::{ShareGroupHeartbeatRequest, ShareGroupHeartbeatResponse};

pub(super) struct Member {
    pub(super) link: Link,
    pub(super) id: String,
    state: State,
    in_flight: Option<RequestFuture<ShareGroupHeartbeatResponse>>,
    /// `None` is at once.
    heartbeat_at: Option<Instant>,
    retry: Retry,
    /// The topics that the coordinator has been told, unless that is in doubt.
    told: Option<BTreeSet<String>>,
    pub(super) assignment: BTreeSet<PartitionId>,
    /// The assignment or the subscription has changed since the fetcher last looked.
    pub(super) has_changed: bool,
    /// When the caller last asked for an event, or had none left to take.
    pub(super) attended_at: Instant,
    pub(super) is_stalled: bool,
    /// A fatal error keeps the member out.
    pub(super) has_failed: bool,
    group_stall: GroupStall,
}

#[derive(Clone, Copy, PartialEq)]
enum State {
    Out,
    /// At epoch 0 until the first answer.
    In {
        epoch: i32,
    },
    Leaving {
        until: Instant,
        is_sent: bool,
    },
}

impl Member {
    pub(super) fn new(group_id: &str, cx: &mut Context) -> Self {
        Self {
            link: Link::new(group_id, cx),
            id: new_member_id(cx),
            state: State::Out,
            in_flight: None,
            heartbeat_at: None,
            retry: Retry::default(),
            told: None,
            assignment: BTreeSet::new(),
            has_changed: false,
            attended_at: cx.now,
            is_stalled: false,
            has_failed: false,
            group_stall: GroupStall::default(),
        }
    }

    pub(super) fn is_out(&self) -> bool {
        self.state == State::Out
    }

    /// While `close` has acknowledgements to send, the member `lingers`.
    pub(super) fn advance(&mut self, lingers: bool, cx: &mut Context) {
        if let Some(ending) =
            self.in_flight.take_if(|future| future.is_done()).and_then(|mut future| future.take())
        {
            match self.link.review(ending, |response| response.error_code, cx) {
                _ if matches!(self.state, State::Leaving { .. }) => {}
                Ok(response) => self.on_answer(response, cx),
                Err((error, response)) => {
                    let explained = response.map(|response| {
                        OperationError::broker(response.error_code, None, response.error_message.as_deref())
                    });
                    self.on_refusal(explained.unwrap_or(error), cx);
                }
            }
        }
        let (is_open, is_in) = (cx.life == Life::Open, matches!(self.state, State::In { .. }));
        if is_open
            && is_in
            && !self.is_stalled
            && cx.has_passed(after(self.attended_at, cx.config.max_poll_interval))
        {
            self.is_stalled = true;
            cx.notice(Notice::PollTimeout);
        }
        let is_wanted = cx.subscription.is_in_group() && !self.is_stalled && !self.has_failed;
        match self.state {
            State::Out if is_wanted && is_open => self.restart(State::In { epoch: 0 }),
            State::In { .. } if !(is_wanted && (is_open || lingers)) => {
                self.restart(State::Leaving { until: after(cx.now, LEAVE_TIMEOUT), is_sent: false });
            }
            _ => {}
        }
        match self.state {
            State::Out => {}
            State::In { epoch } => self.heartbeat(epoch, cx),
            State::Leaving { until, is_sent }
                if cx.has_passed(until) || is_sent && self.in_flight.is_none() =>
            {
                (self.state, cx.has_work) = (State::Out, true);
            }
            State::Leaving { until, is_sent } => {
                if let Some(coordinator) = (!is_sent).then(|| self.link.find(cx)).flatten() {
                    self.in_flight = Some(cx.send(coordinator, self.request(GONE)));
                    self.state = State::Leaving { until, is_sent: true };
                }
            }
        }
        match self.state {
            State::In { epoch: 1.. } if self.link.last_error.is_none() => self.group_stall.on_settled(cx),
            State::In { .. } => self.group_stall.on_wait(self.link.last_error.as_ref(), cx),
            State::Out | State::Leaving { .. } => self.group_stall = GroupStall::default(),
        }
    }

    fn restart(&mut self, state: State) {
        (self.state, self.in_flight, self.heartbeat_at, self.told) = (state, None, None, None);
        (self.assignment, self.has_changed) = (BTreeSet::new(), true);
    }

    fn request(&self, epoch: i32) -> ShareGroupHeartbeatRequest {
        ShareGroupHeartbeatRequest::default()
            .group_id(&*self.link.group_id)
            .member_id(&*self.id)
            .member_epoch(epoch)
    }

    fn heartbeat(&mut self, epoch: i32, cx: &mut Context) {
        let is_told = self.told.as_ref() == cx.subscription.topics();
        let is_due = self.heartbeat_at.is_none_or(|at| cx.has_passed(at)) || !is_told;
        if self.in_flight.is_some() || !is_due || !cx.may_try(self.retry) {
            return;
        }
        let Some(coordinator) = self.link.find(cx) else { return };
        let mut request = self.request(epoch);
        if !is_told {
            self.told = cx.subscription.topics().cloned();
            let topics = Vec::from_iter(self.told.iter().flatten().cloned());
            request = request.rack_id(cx.config.rack.clone()).subscribed_topic_names(topics);
        }
        self.in_flight = Some(cx.send(coordinator, request));
    }

    fn on_answer(&mut self, response: ShareGroupHeartbeatResponse, cx: &mut Context) {
        (self.state, self.retry) = (State::In { epoch: response.member_epoch.max(0) }, Retry::default());
        self.heartbeat_at = Some(after(cx.now, heartbeat_interval(response.heartbeat_interval_ms)));
        let Some(topics) = response.assignment.map(|given| given.topic_partitions) else { return };
        if let Err(problem) = check_size(topics.iter().map(|topic| topic.partitions.len())) {
            return self
                .fail(OperationError::protocol(format_args!("cannot take the assignment: {problem}")), cx);
        }
        let partitions =
            topics.iter().flat_map(|topic| topic.partitions.iter().map(|&index| (topic.topic_id, index)));
        (self.assignment, self.has_changed) = (partitions.filter(|&(_, index)| index >= 0).collect(), true);
        log::info!("the share group has assigned {} partitions", self.assignment.len());
    }

    fn on_refusal(&mut self, error: OperationError, cx: &mut Context) {
        (self.told, self.heartbeat_at, self.retry) = (None, None, cx.backed_off(self.retry));
        let has_joined = self.state != State::In { epoch: 0 };
        match error.code() {
            _ if error.is_retriable() => {}
            Some(ErrorCode::FENCED_MEMBER_EPOCH | ErrorCode::UNKNOWN_MEMBER_ID) => {
                self.restart(State::In { epoch: 0 })
            }
            // An empty group can be deleted while a member is away. At epoch 0 the code means a group of another type.
            Some(ErrorCode::GROUP_ID_NOT_FOUND) if has_joined => self.restart(State::In { epoch: 0 }),
            _ if error.may_be_mended() => self.link.report(error, cx),
            _ => {
                self.restart(State::Out);
                self.fail(error, cx);
            }
        }
    }

    fn fail(&mut self, cause: OperationError, cx: &mut Context) {
        self.has_failed = true;
        cx.report(ConsumerError::Group { cause, is_fatal: true });
    }
}
