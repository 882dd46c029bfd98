//! The heartbeats of KIP-848 and share groups, in which one request joins, stays, takes assignments and leaves.

use std::time::{Duration, Instant};

use super::{GroupCoordinator, OperationError};
use crate::client::{Destination, Network, RequestFuture, Sendable, take_finished};
use crate::common::{Retry, Uuid, after};
use crate::protocol::ErrorCode;

/// How long a leave may take, the search for the coordinator included. It is not retried.
pub(crate) const LEAVE_TIMEOUT: Duration = Duration::from_secs(5);
/// The member epoch with which a member leaves for good.
pub(crate) const LEAVE_EPOCH: i32 = -1;
/// So that a broker's response cannot make the member spin.
const MIN_INTERVAL: Duration = Duration::from_millis(10);
/// Each costs a few hundred bytes outside the budget, and a peer can name one in four.
const MAX_PARTITIONS: usize = 100_000;

/// Keeps the member epoch and the schedule. Its owner fills each request in, and reads each response `R`.
pub(crate) struct Heartbeats<R> {
    member_id: String,
    state: MemberState,
    in_flight: Option<RequestFuture<R>>,
    sent_at: Instant,
    /// `None` is at once.
    due_at: Option<Instant>,
    retry: Retry,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum MemberState {
    Out,
    /// At epoch 0 until the first response.
    In {
        epoch: i32,
    },
    Leaving {
        epoch: i32,
        until: Instant,
        is_sent: bool,
    },
}

/// What a member does about a heartbeat that has failed.
pub(crate) enum Remedy {
    Retry,
    /// Its partitions are lost, and it joins again at epoch 0.
    Rejoin,
    /// It tells the application and keeps trying, since an operator can put this right.
    Report,
    GiveUp,
}

impl<R: Send + 'static> Heartbeats<R> {
    pub(crate) fn new(network: &mut Network) -> Self {
        Self {
            member_id: Uuid(network.rng().u128(1..).to_be_bytes()).to_string(),
            state: MemberState::Out,
            in_flight: None,
            sent_at: network.now(),
            due_at: None,
            retry: Retry::default(),
        }
    }

    pub(crate) fn member_id(&self) -> &str {
        &self.member_id
    }

    pub(crate) fn set_member_id(&mut self, id: String) {
        self.member_id = id;
    }

    pub(crate) fn state(&self) -> MemberState {
        self.state
    }

    /// The member epoch, once the coordinator has accepted the member.
    pub(crate) fn epoch(&self) -> Option<i32> {
        if let MemberState::In { epoch: epoch @ 1.. } = self.state { Some(epoch) } else { None }
    }

    pub(crate) fn sent_at(&self) -> Instant {
        self.sent_at
    }

    /// Whether a heartbeat is due or unanswered.
    pub(crate) fn is_busy(&self, now: Instant) -> bool {
        self.in_flight.is_some() || self.due_at.is_none_or(|at| at <= now)
    }

    pub(crate) fn is_due_at_once(&self) -> bool {
        self.due_at.is_none()
    }

    pub(crate) fn send_next_at_once(&mut self) {
        self.due_at = None;
    }

    /// Starts afresh in `state`. The response to a heartbeat in flight is ignored.
    pub(crate) fn restart(&mut self, state: MemberState) {
        log::debug!("member {} goes from {:?} to {state:?}", self.member_id, self.state);
        self.state = state;
        self.in_flight = None;
        self.due_at = None;
    }

    /// The result of the last heartbeat, once. The response to a leave only ends the leave.
    pub(crate) fn take_result(
        &mut self,
        error_in: impl Fn(&R) -> (ErrorCode, Option<&str>),
        coordinator: &mut GroupCoordinator,
        network: &mut Network,
    ) -> Option<Result<R, OperationError>> {
        let result =
            take_finished(&mut self.in_flight).map(|result| coordinator.review(result, error_in, network));
        if let MemberState::Leaving { until, .. } = self.state {
            if result.is_some() || network.has_passed(until) {
                self.restart(MemberState::Out);
            }
            return None;
        }
        if let Some(Err(_)) = result {
            self.due_at = None;
            self.retry = network.backed_off(self.retry);
        }
        result
    }

    /// Takes the member epoch and the interval from a good response, and returns that interval.
    pub(crate) fn on_accepted(&mut self, epoch: i32, interval_ms: i32, now: Instant) -> Duration {
        let interval = Duration::from_millis(interval_ms.try_into().unwrap_or(0)).max(MIN_INTERVAL);
        if self.epoch() != Some(epoch) {
            log::debug!("member {} is at epoch {epoch}", self.member_id);
        }
        self.state = MemberState::In { epoch: epoch.max(0) };
        self.due_at = Some(after(now, interval));
        self.retry = Retry::default();
        interval
    }

    pub(crate) fn remedy_for(&self, error: &OperationError) -> Remedy {
        match error.code() {
            _ if error.is_worth_resending() => Remedy::Retry,
            Some(ErrorCode::FENCED_MEMBER_EPOCH | ErrorCode::UNKNOWN_MEMBER_ID) => Remedy::Rejoin,
            // An empty group can be deleted while a member is away. At epoch 0 the code means a group of another type.
            Some(ErrorCode::GROUP_ID_NOT_FOUND) if self.epoch().is_some() => Remedy::Rejoin,
            _ if error.may_be_mended() => Remedy::Report,
            _ => Remedy::GiveUp,
        }
    }

    /// Where to send a heartbeat now, and with which member epoch. That is negative for a leave.
    ///
    /// With `has_news` the coordinator is told without waiting for the interval.
    pub(crate) fn next_due(
        &self,
        has_news: bool,
        coordinator: &mut GroupCoordinator,
        network: &mut Network,
    ) -> Option<(Destination, i32)> {
        let (epoch, is_due) = match self.state {
            MemberState::Out => return None,
            MemberState::In { epoch } => {
                let is_wanted = self.due_at.is_none_or(|at| network.has_passed(at)) || has_news;
                (epoch, is_wanted && self.in_flight.is_none() && network.may_try(self.retry))
            }
            MemberState::Leaving { epoch, until, is_sent } => (epoch, !network.has_passed(until) && !is_sent),
        };
        if is_due { Some((coordinator.find(network)?, epoch)) } else { None }
    }

    pub(crate) fn send(
        &mut self,
        to: Destination,
        request: impl Sendable<Response = R>,
        network: &mut Network,
    ) {
        self.in_flight = Some(network.send(to, request));
        self.sent_at = network.now();
        if let MemberState::Leaving { is_sent, .. } = &mut self.state {
            *is_sent = true;
        }
    }
}

impl MemberState {
    pub(crate) const JOINING: Self = Self::In { epoch: 0 };

    pub(crate) fn leaving(epoch: i32, now: Instant) -> Self {
        Self::Leaving { epoch, until: after(now, LEAVE_TIMEOUT), is_sent: false }
    }
}

/// Takes the number of partitions in each topic of an assignment.
pub(crate) fn check_assignment_size(counts: impl Iterator<Item = usize>) -> Result<(), OperationError> {
    match counts.sum() {
        ..=MAX_PARTITIONS => Ok(()),
        count => Err(OperationError::protocol(format_args!(
            "cannot take the assignment: it has {count} partitions, and a member takes at most {MAX_PARTITIONS}"
        ))),
    }
}
