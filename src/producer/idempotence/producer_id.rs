//! Gets the id that an idempotent producer stamps its batches with.

use std::time::Instant;

use fastrand::Rng;

use crate::client::{ClientResponse, NetworkClient, RequestId, Ticket};
use crate::common::{Backoff, Retry};
use crate::producer::FailureCause;
use crate::protocol::ErrorCode;
use crate::protocol::messages::{InitProducerIdRequest, InitProducerIdResponse};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Identity {
    pub(crate) id: i64,
    pub(crate) epoch: i16,
}

/// The id of a producer without transactions. It asks any broker for one, and bumps the epoch by itself.
pub(crate) struct ProducerId {
    state: State,
    retry: Retry,
    backoff: Backoff,
    rng: Rng,
    last_error: Option<FailureCause>,
    /// How many of the client's sessions had begun when the id was asked for.
    sessions_begun: u64,
}

enum State {
    Needed,
    Requested(Ticket<InitProducerIdResponse>),
    BackingOff,
    Known(Identity),
}

impl ProducerId {
    pub(crate) fn new(backoff: Backoff, rng: Rng) -> Self {
        Self {
            state: State::Needed,
            retry: Retry::default(),
            backoff,
            rng,
            last_error: None,
            sessions_begun: 0,
        }
    }

    pub(crate) fn last_error(&self) -> Option<&FailureCause> {
        self.last_error.as_ref()
    }

    pub(crate) fn current(&self) -> Option<Identity> {
        if let State::Known(identity) = self.state { Some(identity) } else { None }
    }

    /// Moves to the next epoch, which needs no request. After the last one there is no id until a new one comes.
    pub(crate) fn bump_epoch(&mut self) -> Option<Identity> {
        let Identity { id, epoch } = self.current()?;
        log::debug!("producer id {id} leaves epoch {epoch}");
        self.state = epoch.checked_add(1).map_or(State::Needed, |epoch| State::Known(Identity { id, epoch }));
        self.current()
    }

    /// Has a new id asked for. Batches that have the old one keep it.
    pub(crate) fn renew(&mut self) {
        if !matches!(self.state, State::BackingOff) {
            self.state = State::Needed;
        }
    }

    /// Has a new id asked for, unless that has been done since a batch was given `id`.
    pub(crate) fn give_up(&mut self, id: i64) {
        if self.current().is_some_and(|current| current.id == id) {
            self.renew();
        }
    }

    /// Whether the client has a connection that may lead to another cluster than the one that gave the id.
    pub(crate) fn predates_a_session(&self, client: &NetworkClient) -> bool {
        self.sessions_begun < client.sessions_begun()
    }

    /// After a failure it is asked for again only while there are records, so that an idle producer sleeps.
    pub(crate) fn deadline(&self, has_records: bool) -> Option<Instant> {
        self.retry.not_before().filter(|_| has_records && matches!(self.state, State::BackingOff))
    }

    pub(crate) fn ask_if_needed(&mut self, client: &mut NetworkClient, has_records: bool, now: Instant) {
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

    pub(crate) fn awaits(&self, request: RequestId) -> bool {
        matches!(&self.state, State::Requested(ticket) if ticket.id() == request)
    }

    /// # Errors
    /// If asking again will not help the records that wait now.
    pub(crate) fn on_response(&mut self, response: ClientResponse, now: Instant) -> Result<(), FailureCause> {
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
                log::debug!(
                    "the producer id is {}, at epoch {}",
                    response.producer_id,
                    response.producer_epoch
                );
                self.state =
                    State::Known(Identity { id: response.producer_id, epoch: response.producer_epoch });
                self.retry = Retry::default();
                self.last_error = None;
                return Ok(());
            }
        };
        log::debug!("no producer id yet: {cause}");
        self.state = State::BackingOff;
        self.retry = self.retry.after_failure(self.backoff, now, &mut self.rng);
        self.last_error = Some(cause.clone());
        if is_retriable { Ok(()) } else { Err(cause) }
    }
}
