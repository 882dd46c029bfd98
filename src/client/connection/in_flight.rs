use std::collections::VecDeque;
use std::time::{Duration, Instant};

use crate::client::request::{AnyResponse, Expectation};
use crate::client::{ClientResponse, Destination, RequestError, RequestId};
use crate::common::after;
use crate::protocol::ApiKey;

/// A response may take as long as it needs on a link of at least this many bytes a second.
const SLOWEST_LINK: u64 = 1024;

pub(crate) struct InFlightRequest {
    pub(crate) id: RequestId,
    pub(crate) correlation_id: i32,
    pub(crate) api: ApiKey,
    pub(crate) version: i16,
    pub(crate) expectation: Expectation,
    pub(crate) sent_at: Instant,
    pub(crate) timeout: Duration,
    pub(crate) deadline: Instant,
}

impl InFlightRequest {
    pub(crate) fn end(
        self,
        destination: Destination,
        outcome: Result<AnyResponse, RequestError>,
        now: Instant,
    ) -> ClientResponse {
        let id = self.id;
        let api = self.api;
        let version = Some(self.version);
        let latency = now - self.sent_at;
        ClientResponse { id, destination, api, version, latency, outcome }
    }
}

/// One connection's unanswered requests, oldest first.
#[derive(Default)]
pub(crate) struct InFlightRequests {
    requests: VecDeque<InFlightRequest>,
    /// The newest request is still with the selector.
    is_writing: bool,
    /// How many written requests expected no answer, and have had none.
    unanswered: u64,
}

impl InFlightRequests {
    pub(crate) fn len(&self) -> usize {
        self.requests.len()
    }

    pub(crate) fn has_room(&self, limit: usize) -> bool {
        !self.is_writing && self.requests.len() < limit
    }

    pub(crate) fn push(&mut self, request: InFlightRequest) {
        self.requests.push_back(request);
        self.is_writing = true;
    }

    /// Notes that the newest request is written, and gives it up if that is all it waited for.
    pub(crate) fn on_written(&mut self) -> Option<InFlightRequest> {
        self.is_writing = false;
        let is_done = matches!(self.requests.back()?.expectation, Expectation::Nothing(_));
        self.unanswered += u64::from(is_done);
        is_done.then(|| self.requests.pop_back())?
    }

    /// Whether a frame is taken to answer a request that expected nothing. Some services answer `acks=0`.
    pub(crate) fn absorbs(&mut self, frame: &[u8]) -> bool {
        let is_awaited = |request: &InFlightRequest| frame.starts_with(&request.correlation_id.to_be_bytes());
        let is_stray = self.unanswered > 0 && !self.oldest_written().is_some_and(is_awaited);
        self.unanswered -= u64::from(is_stray);
        is_stray
    }

    /// The request that the next response must answer. One that is not yet written cannot be answered.
    pub(crate) fn oldest_written(&self) -> Option<&InFlightRequest> {
        self.requests.front().filter(|_| self.requests.len() > usize::from(self.is_writing))
    }

    pub(crate) fn pop_oldest(&mut self) -> Option<InFlightRequest> {
        self.requests.pop_front()
    }

    pub(super) fn oldest_sent_at(&self) -> Option<Instant> {
        self.requests.front().map(|request| request.sent_at)
    }

    /// Part of a response has come. Each byte buys time, so that a peer cannot hold a request open by dribbling.
    pub(crate) fn on_partial_response(&mut self, bytes: u64, now: Instant) {
        let earned = Duration::from_micros(bytes.saturating_mul(1_000_000) / SLOWEST_LINK);
        for request in &mut self.requests {
            let extended = after(request.deadline, earned).min(after(now, request.timeout));
            request.deadline = request.deadline.max(extended);
        }
    }

    pub(super) fn may_last_until(&self, time: Instant) -> bool {
        self.requests.iter().any(|request| request.deadline > time)
    }

    pub(super) fn first_to_expire(&self) -> Option<&InFlightRequest> {
        self.requests.iter().min_by_key(|request| request.deadline)
    }

    pub(super) fn extend_deadlines(&mut self, by: Duration) {
        for request in &mut self.requests {
            // Counted from the start, so that endless throttles cannot overflow the clock.
            request.deadline =
                after(request.sent_at, (request.deadline - request.sent_at).saturating_add(by));
        }
    }
}
