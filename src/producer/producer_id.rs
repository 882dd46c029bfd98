//! Gets the id that an idempotent producer stamps its batches with.

use std::time::Instant;

use fastrand::Rng;

use super::FailureCause;
use crate::client::{ClientResponse, NetworkClient, RequestId, Ticket};
use crate::common::{Backoff, after};
use crate::protocol::ErrorCode;
use crate::protocol::messages::{InitProducerIdRequest, InitProducerIdResponse};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Identity {
    pub(super) id: i64,
    pub(super) epoch: i16,
}

#[derive(Default)]
pub(super) struct ProducerId {
    state: State,
    failures: u32,
    pub(super) last_error: Option<FailureCause>,
    /// How many of the client's sessions had begun when the id was asked for.
    sessions_begun: u64,
}

#[derive(Default)]
enum State {
    #[default]
    Needed,
    Requested(Ticket<InitProducerIdResponse>),
    BackingOff(Instant),
    Known(Identity),
}

impl ProducerId {
    pub(super) fn known(id: i64, epoch: i16) -> Self {
        Self { state: State::Known(Identity { id, epoch }), ..Self::default() }
    }

    pub(super) fn current(&self) -> Option<Identity> {
        if let State::Known(identity) = self.state { Some(identity) } else { None }
    }

    /// Moves to the next epoch, which needs no request. After the last one there is no id until a new one comes.
    pub(super) fn bump_epoch(&mut self) -> Option<Identity> {
        let Identity { id, epoch } = self.current()?;
        self.state = epoch.checked_add(1).map_or(State::Needed, |epoch| State::Known(Identity { id, epoch }));
        self.current()
    }

    /// Has a new id asked for. Batches that have the old one keep it.
    pub(super) fn renew(&mut self) {
        if !matches!(self.state, State::BackingOff(_)) {
            self.state = State::Needed;
        }
    }

    /// Has a new id asked for, unless that has been done since a batch was given `id`.
    pub(super) fn give_up(&mut self, id: i64) {
        if self.current().is_some_and(|current| current.id == id) {
            self.renew();
        }
    }

    /// Whether the client has a connection that may lead to another cluster than the one that gave the id.
    pub(super) fn predates_a_session(&self, client: &NetworkClient) -> bool {
        self.sessions_begun < client.sessions_begun()
    }

    /// After a failure it is asked for again only while there are records, so that an idle producer sleeps.
    pub(super) fn deadline(&self, has_records: bool) -> Option<Instant> {
        if let (State::BackingOff(until), true) = (&self.state, has_records) { Some(*until) } else { None }
    }

    pub(super) fn ask_if_needed(&mut self, client: &mut NetworkClient, has_records: bool, now: Instant) {
        if self.deadline(has_records).is_some_and(|until| until <= now) {
            self.state = State::Needed;
        }
        if let State::Needed = self.state
            && let Some(node) = client.least_loaded_node()
            && client.ready(&node)
            && let Ok(ticket) =
                client.send(&node, InitProducerIdRequest::default().transaction_timeout_ms(i32::MAX))
        {
            self.state = State::Requested(ticket);
            self.sessions_begun = client.sessions_begun();
        }
    }

    pub(super) fn awaits(&self, request: RequestId) -> bool {
        matches!(&self.state, State::Requested(ticket) if ticket.id() == request)
    }

    /// # Errors
    /// If asking again will not help the records that wait now.
    pub(super) fn on_response(
        &mut self,
        response: ClientResponse,
        backoff: Backoff,
        rng: &mut Rng,
        now: Instant,
    ) -> Result<(), FailureCause> {
        let State::Requested(ticket) = &self.state else { return Ok(()) };
        let (is_retriable, cause) = match ticket.redeem(response) {
            Err(error) => (error.is_retriable(), FailureCause::Request(error)),
            Ok(response) if response.error_code.is_error() => {
                (response.error_code.is_retriable(), response.error_code.into())
            }
            Ok(response) if response.producer_id < 0 || response.producer_epoch < 0 => (
                false,
                FailureCause::broker(ErrorCode::UNKNOWN_SERVER_ERROR, Some("the producer id is negative")),
            ),
            Ok(response) => {
                let known = Self::known(response.producer_id, response.producer_epoch);
                *self = Self { sessions_begun: self.sessions_begun, ..known };
                return Ok(());
            }
        };
        log::debug!("no producer id yet: {cause}");
        self.state = State::BackingOff(after(now, backoff.delay(self.failures, rng)));
        (self.failures, self.last_error) = (self.failures.saturating_add(1), Some(cause.clone()));
        if is_retriable { Ok(()) } else { Err(cause) }
    }
}
