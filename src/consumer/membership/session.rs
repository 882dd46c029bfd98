//! [`Session`]: what a classic member knows only while the coordinator has it, and the heartbeats that keep it there.

use std::sync::Arc;
use std::time::Instant;

use super::lease::Lease;
use crate::client::{Network, RequestFuture};
use crate::common::after;
use crate::consumer::ConsumerConfig;
use crate::group::{GroupCoordinator, OperationError};
use crate::protocol::ErrorCode;
use crate::protocol::messages::{HeartbeatRequest, HeartbeatResponse};

pub(super) struct Session {
    config: Arc<ConsumerConfig>,
    pub(super) generation: i32,
    /// It has been given an assignment.
    has_synced: bool,
    in_flight: Option<Heartbeat>,
    heartbeat_at: Instant,
    /// Since when heartbeats have gone unanswered.
    silent_since: Option<Instant>,
    lease: Option<Lease>,
}

struct Heartbeat {
    future: RequestFuture<HeartbeatResponse>,
    generation: i32,
    sent_at: Instant,
}

impl Session {
    pub(super) fn new(config: Arc<ConsumerConfig>, now: Instant) -> Self {
        Self {
            config,
            generation: -1,
            has_synced: false,
            in_flight: None,
            heartbeat_at: now,
            silent_since: None,
            lease: None,
        }
    }

    pub(super) fn has_synced(&self) -> bool {
        self.has_synced
    }

    pub(super) fn lease(&self) -> Option<Lease> {
        self.lease
    }

    pub(super) fn owes_heartbeat(&self, now: Instant) -> bool {
        self.heartbeat_at <= now || self.silent_since.is_some()
    }

    /// The coordinator expires no member whose join or sync it is holding, provided that the request came in time.
    pub(super) fn on_request_held(&mut self, asked_at: Instant, now: Instant) {
        if self.lease.is_some_and(|lease| !lease.has_ended(asked_at)) {
            Lease::renew(&mut self.lease, now, self.config.assumed_session_timeout());
        }
    }

    pub(super) fn on_synced(&mut self, asked_at: Instant, now: Instant) {
        self.has_synced = true;
        self.heartbeat_at = after(now, self.config.classic_heartbeat_interval());
        self.on_confirmed(asked_at);
    }

    /// The lease counts from the request, since its response may have lain unread for long.
    fn on_confirmed(&mut self, asked_at: Instant) {
        self.silent_since = None;
        Lease::renew(&mut self.lease, asked_at, self.config.assumed_session_timeout());
    }

    /// The result of the last heartbeat, once, with the generation that it was sent in.
    pub(super) fn take_heartbeat(
        &mut self,
        coordinator: &mut GroupCoordinator,
        network: &mut Network,
    ) -> Option<(Result<(), OperationError>, i32)> {
        let mut sent = self.in_flight.take_if(|sent| sent.future.is_done())?;
        let result = coordinator.review(sent.future.take()?, |response| (response.error_code, None), network);
        match &result {
            Err(error) if error.code() == Some(ErrorCode::REBALANCE_IN_PROGRESS) => {
                self.on_confirmed(sent.sent_at)
            }
            Err(error) if error.is_worth_resending() => {
                let soon = after(network.now(), self.config.common.client.retry_backoff.base);
                self.heartbeat_at = self.heartbeat_at.min(soon);
            }
            Err(_) => {}
            Ok(_) => self.on_confirmed(sent.sent_at),
        }
        Some((result.map(drop), sent.generation))
    }

    pub(super) fn send_heartbeat(
        &mut self,
        member_id: &str,
        coordinator: &mut GroupCoordinator,
        network: &mut Network,
    ) {
        let session_timeout = self.config.assumed_session_timeout();
        // A coordinator that has been silent for a whole session may have been replaced.
        if self.silent_since.take_if(|since| network.has_passed(after(*since, session_timeout))).is_some() {
            coordinator.lose(network);
        }
        if network.has_passed(self.heartbeat_at)
            && self.in_flight.is_none()
            && let Some(to) = coordinator.find(network)
        {
            let request = HeartbeatRequest::default()
                .group_id(coordinator.group_id())
                .generation_id(self.generation)
                .member_id(member_id)
                .group_instance_id(self.config.instance_id.clone());
            let now = network.now();
            let future = network.send(to, request);
            self.in_flight = Some(Heartbeat { future, generation: self.generation, sent_at: now });
            self.heartbeat_at = after(now, self.config.classic_heartbeat_interval());
            network.wake_at(self.heartbeat_at);
            network.wake_at(after(*self.silent_since.get_or_insert(now), session_timeout));
        }
    }
}
