//! One request at a time to a coordinator, which is found first and found again when it is lost.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use fastrand::Rng;

use super::calls::{Answer, Call, Sent};
use crate::client::{
    ClientResponse, Coordinator, CoordinatorKind, Delivery, Destination, Lane, NetworkClient, RequestId,
    Ticket, only_coordinator_in,
};
use crate::common::{Backoff, Retry};
use crate::producer::FailureCause;
use crate::protocol::ErrorCode;
use crate::protocol::messages::FindCoordinatorResponse;

/// The last transaction's markers are being written, which takes only a moment.
const CONCURRENT_BACKOFF: Duration = Duration::from_millis(20);
/// After this many failures in a row the markers are slow, and the usual backoff applies.
const MAX_BRIEF_BACKOFFS: u32 = 10;
/// How many groups' coordinators are remembered.
const MAX_COORDINATORS: usize = 64;

/// A key type and a key, as FindCoordinator takes them.
pub(super) type Key = (CoordinatorKind, String);

pub(super) struct Link {
    coordinators: BTreeMap<Key, Destination>,
    in_flight: Option<(Key, InFlight)>,
    retry: Retry,
    backoff: Backoff,
    rng: Rng,
    last_error: Option<FailureCause>,
}

enum InFlight {
    Search(Ticket<FindCoordinatorResponse>),
    Call(Sent),
}

pub(super) enum Progress {
    /// The call, or the search before it, is to be made again. If `is_in_doubt` it may yet take effect.
    Again {
        is_in_doubt: bool,
    },
    Refused(FailureCause),
    Done(Answer),
}

impl Link {
    pub(super) fn new(backoff: Backoff, rng: Rng) -> Self {
        Self {
            coordinators: BTreeMap::new(),
            in_flight: None,
            retry: Retry::default(),
            backoff,
            rng,
            last_error: None,
        }
    }

    /// Forgets the request in flight, and the last one's failure.
    pub(super) fn abandon(&mut self) {
        *self = Self::new(self.backoff, self.rng.fork());
    }

    pub(super) fn last_error(&self) -> Option<&FailureCause> {
        self.last_error.as_ref()
    }

    pub(super) fn is_busy(&self) -> bool {
        self.in_flight.is_some()
    }

    pub(super) fn awaits(&self, id: RequestId) -> bool {
        match &self.in_flight {
            Some((_, InFlight::Search(ticket))) => ticket.id() == id,
            Some((_, InFlight::Call(sent))) => sent.id() == id,
            None => false,
        }
    }

    /// The end of the backoff, if that is still to come.
    pub(super) fn waits_until(&self, now: Instant) -> Option<Instant> {
        self.retry.waits_until(now)
    }

    /// Sends the call if its coordinator is ready, and otherwise works towards that.
    pub(super) fn try_send(
        &mut self,
        call: &Call,
        transactional_id: &str,
        client: &mut NetworkClient,
        now: Instant,
    ) -> bool {
        let key = call.group().map_or_else(
            || (CoordinatorKind::Transaction, transactional_id.to_owned()),
            |group| (CoordinatorKind::Group, group.to_owned()),
        );
        let Some(to) = self.coordinators.get(&key) else {
            let request = key.0.request(vec![key.1.clone()]);
            let node = client.least_loaded_node().filter(|node| client.ready(node));
            self.in_flight = node
                .and_then(|node| client.send(&node, request).ok())
                .map(|ticket| (key, InFlight::Search(ticket)));
            return false;
        };
        if client.ready(to) {
            self.in_flight = Some((key, InFlight::Call(call.send(to, transactional_id, client))));
        } else if let Some(error) = client.connection_failed(to) {
            self.coordinators.remove(&key);
            self.back_off(FailureCause::Connection(error.clone()), now);
        }
        self.is_busy()
    }

    pub(super) fn on_response(&mut self, response: ClientResponse, now: Instant) -> Progress {
        let Some((key, in_flight)) = self.in_flight.take() else {
            return Progress::Again { is_in_doubt: false };
        };
        let is_call = matches!(in_flight, InFlight::Call(_));
        let cause = match in_flight {
            InFlight::Call(sent) => match sent.read(response) {
                Ok(answer) => {
                    self.retry = Retry::default();
                    self.last_error = None;
                    return Progress::Done(answer);
                }
                Err(cause) => cause,
            },
            InFlight::Search(ticket) => {
                match ticket.redeem(response).map_err(FailureCause::Request).and_then(found) {
                    Ok(to) => {
                        if self.coordinators.len() == MAX_COORDINATORS {
                            self.coordinators.pop_first();
                        }
                        self.coordinators.insert(key, to);
                        return Progress::Again { is_in_doubt: false };
                    }
                    Err(cause) => cause,
                }
            }
        };
        let (is_retriable, has_moved, is_in_doubt) = match (&cause, cause.code().unwrap_or_default()) {
            (FailureCause::Request(error), _) => {
                (error.is_retriable(), true, error.delivery() == Delivery::PerhapsWritten)
            }
            // A coordinator also says these when its own write has timed out, which may still complete.
            (_, code) if Coordinator::has_moved(code) => (true, true, true),
            (_, code) => (code.is_retriable(), false, false),
        };
        if has_moved {
            self.coordinators.remove(&key);
        }
        self.back_off(cause.clone(), now);
        if is_retriable {
            Progress::Again { is_in_doubt: is_call && is_in_doubt }
        } else {
            Progress::Refused(cause)
        }
    }

    fn back_off(&mut self, cause: FailureCause, now: Instant) {
        log::debug!("a request of a transaction failed: {cause}");
        let is_brief = cause.code() == Some(ErrorCode::CONCURRENT_TRANSACTIONS)
            && self.retry.failures() < MAX_BRIEF_BACKOFFS;
        let max = if is_brief { self.backoff.max.min(CONCURRENT_BACKOFF) } else { self.backoff.max };
        self.retry = self.retry.after_failure(Backoff { max, ..self.backoff }, now, &mut self.rng);
        self.last_error = Some(cause);
    }
}

fn found(response: FindCoordinatorResponse) -> Result<Destination, FailureCause> {
    let node = only_coordinator_in(response)
        .map_err(|(code, message)| FailureCause::broker(code, message.as_deref()))?;
    Ok(node.lane(Lane::COORDINATOR))
}
