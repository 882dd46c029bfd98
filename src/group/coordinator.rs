//! The way to a group's coordinator, and the errors that are met on it.

use super::{ClientEvent, ConsumerError, Events, OperationError};
use crate::client::{Coordinator, Destination, Network, RequestError, Search};
use crate::protocol::ErrorCode;

pub(crate) struct GroupCoordinator {
    group_id: String,
    coordinator: Coordinator,
    /// Why the last attempt to find or use the coordinator failed.
    last_error: Option<OperationError>,
    /// An error of the search that waiting will not mend, until the operations that wait have been failed with it.
    refusal: Option<OperationError>,
    /// The error that was last reported. It is not reported again until there has been a good response.
    reported: Option<ErrorCode>,
    unreported: Vec<OperationError>,
}

impl GroupCoordinator {
    pub(crate) fn new(group_id: &str, network: &mut Network) -> Self {
        let backoff = network.client().config().retry_backoff;
        Self {
            group_id: group_id.to_owned(),
            coordinator: Coordinator::of_group(group_id, backoff, network.rng().fork()),
            last_error: None,
            refusal: None,
            reported: None,
            unreported: Vec::new(),
        }
    }

    pub(crate) fn group_id(&self) -> &str {
        &self.group_id
    }

    pub(crate) fn last_error(&self) -> Option<&OperationError> {
        self.last_error.as_ref()
    }

    /// For an error that is a normal step of the protocol.
    pub(crate) fn forget_last_error(&mut self) {
        self.last_error = None;
    }

    pub(crate) fn take_refusal(&mut self) -> Option<OperationError> {
        self.refusal.take()
    }

    /// The coordinator, if it is known. If not, this moves the search on.
    pub(crate) fn find(&mut self, network: &mut Network) -> Option<Destination> {
        let now = network.now();
        let error = match self.coordinator.search(network.queue(), now) {
            Search::Found(destination) => {
                self.refusal = None;
                return Some(destination);
            }
            Search::Waiting => None,
            Search::Refused { code, message } => Some(OperationError::broker(code, None, message.as_deref())),
            Search::Failed(error) => Some(error.into()),
        };
        if let Some(error) = error {
            if !error.is_worth_resending() {
                self.report(error.clone());
                self.refusal = Some(error.clone());
            }
            self.last_error = Some(error);
        }
        network.wake_at(self.coordinator.deadline()?);
        None
    }

    /// Closes the coordinator's connection, which fails every request on it, and has it looked up again.
    pub(crate) fn lose(&mut self, network: &mut Network) {
        let now = network.now();
        self.coordinator.lose(network.queue(), now);
        if let Some(at) = self.coordinator.deadline() {
            network.wake_at(at);
        }
    }

    /// Every result of a request to the coordinator goes through here. `error_in` finds a response's code and message.
    pub(crate) fn review<T>(
        &mut self,
        result: Result<T, RequestError>,
        error_in: impl Fn(&T) -> (ErrorCode, Option<&str>),
        network: &mut Network,
    ) -> Result<T, OperationError> {
        let (error, is_lost) = match result {
            Ok(response) if !error_in(&response).0.is_error() => {
                self.coordinator.on_answer();
                self.last_error = None;
                self.reported = None;
                return Ok(response);
            }
            Ok(response) => {
                let (code, message) = error_in(&response);
                (OperationError::broker(code, None, message), Coordinator::has_moved(code))
            }
            Err(error) => {
                let error = OperationError::from(error);
                let is_lost = error.is_worth_resending();
                (error, is_lost)
            }
        };
        if is_lost {
            self.lose(network);
        }
        self.last_error = Some(error.clone());
        Err(error)
    }

    /// For an error after which the consumer keeps trying.
    pub(crate) fn report(&mut self, cause: OperationError) {
        let code = cause.code().unwrap_or_default();
        if self.reported.replace(code) != Some(code) {
            self.unreported.push(cause);
        }
    }

    pub(crate) fn publish_errors(&mut self, events: &mut Events<impl ClientEvent>) {
        for cause in self.unreported.drain(..) {
            events.error(ConsumerError::Group { cause, is_fatal: false });
        }
    }
}
