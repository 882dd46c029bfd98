//! One request at a time to a coordinator, which is found first and found again when it is lost.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use super::calls::{Answer, Call, Sent};
use crate::client::{ClientResponse, Delivery, Destination, Lane, NetworkClient, Node, RequestId, Ticket};
use crate::common::after;
use crate::producer::FailureCause;
use crate::producer::accumulator::RecordAccumulator;
use crate::protocol::ErrorCode;
use crate::protocol::messages::{FindCoordinatorRequest, FindCoordinatorResponse};

/// The last transaction's markers are being written, which takes only a moment.
const CONCURRENT_BACKOFF: Duration = Duration::from_millis(20);
/// How many groups' coordinators are remembered.
const MAX_COORDINATORS: usize = 64;

/// A key type and a key, as FindCoordinator takes them.
pub(super) type Key = (i8, String);

#[derive(Default)]
pub(super) struct Link {
    coordinators: BTreeMap<Key, Destination>,
    in_flight: Option<(Key, InFlight)>,
    not_before: Option<Instant>,
    failures: u32,
    pub(super) last_error: Option<FailureCause>,
}

enum InFlight {
    Search(Ticket<FindCoordinatorResponse>),
    Call(Sent),
}

pub(super) enum Ending {
    /// The call, or the search before it, is to be made again. If `is_in_doubt` it may yet take effect.
    Again {
        is_in_doubt: bool,
    },
    Refused(FailureCause),
    Done(Answer),
}

impl Link {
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

    pub(super) fn deadline(&self) -> Option<Instant> {
        self.not_before
    }

    /// Ends a backoff that is over, and says whether none is left.
    pub(super) fn has_rested(&mut self, now: Instant) -> bool {
        self.not_before.take_if(|until| *until <= now);
        self.not_before.is_none()
    }

    /// Sends the call if its coordinator is ready, and otherwise works towards that.
    pub(super) fn try_send(
        &mut self,
        call: &Call,
        transactional_id: &str,
        client: &mut NetworkClient,
        accumulator: &mut RecordAccumulator,
    ) -> bool {
        let key =
            call.group().map_or_else(|| (1, transactional_id.to_owned()), |group| (0, group.to_owned()));
        let Some(to) = self.coordinators.get(&key) else {
            let request = FindCoordinatorRequest::default().key_type(key.0).key(&*key.1);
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
            self.back_off(FailureCause::Connection(error.clone()), accumulator);
        }
        self.is_busy()
    }

    pub(super) fn on_response(
        &mut self,
        response: ClientResponse,
        accumulator: &mut RecordAccumulator,
    ) -> Ending {
        let Some((key, in_flight)) = self.in_flight.take() else {
            return Ending::Again { is_in_doubt: false };
        };
        let is_call = matches!(in_flight, InFlight::Call(_));
        let cause = match in_flight {
            InFlight::Call(sent) => match sent.read(response) {
                Ok(answer) => {
                    (self.failures, self.last_error) = (0, None);
                    return Ending::Done(answer);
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
                        return Ending::Again { is_in_doubt: false };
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
            (
                _,
                ErrorCode::NOT_COORDINATOR
                | ErrorCode::COORDINATOR_NOT_AVAILABLE
                | ErrorCode::REQUEST_TIMED_OUT,
            ) => (true, true, true),
            (_, code) => (code.is_retriable(), false, false),
        };
        if has_moved {
            self.coordinators.remove(&key);
        }
        self.back_off(cause.clone(), accumulator);
        if is_retriable {
            Ending::Again { is_in_doubt: is_call && is_in_doubt }
        } else {
            Ending::Refused(cause)
        }
    }

    fn back_off(&mut self, cause: FailureCause, accumulator: &mut RecordAccumulator) {
        log::debug!("a request of a transaction failed: {cause}");
        let delay = accumulator.settings.retry_backoff.delay(self.failures, &mut accumulator.rng);
        let is_brief = cause.code() == Some(ErrorCode::CONCURRENT_TRANSACTIONS) && self.failures < 10;
        self.not_before =
            Some(after(accumulator.now, if is_brief { delay.min(CONCURRENT_BACKOFF) } else { delay }));
        (self.failures, self.last_error) = (self.failures.saturating_add(1), Some(cause));
    }
}

fn found(response: FindCoordinatorResponse) -> Result<Destination, FailureCause> {
    if response.error_code.is_error() {
        return Err(FailureCause::broker(response.error_code, response.error_message.as_deref()));
    }
    let node = Node::advertised(response.node_id, &response.host, response.port, None);
    Ok(node.ok_or(ErrorCode::COORDINATOR_NOT_AVAILABLE)?.lane(Lane::COORDINATOR))
}
