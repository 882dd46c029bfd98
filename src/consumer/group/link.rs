use crate::client::{Coordinator, Destination, RequestError, Search};
use crate::consumer::context::Context;
use crate::consumer::{ConsumerError, OperationError};
use crate::protocol::ErrorCode;

/// The way to the coordinator.
pub(in crate::consumer) struct Link {
    pub(in crate::consumer) group_id: String,
    coordinator: Coordinator,
    /// Why the coordinator could not last be found or reached.
    pub(in crate::consumer) last_error: Option<OperationError>,
    /// An error of the search that waiting will not mend, until the operations that wait have been told.
    pub(super) refusal: Option<OperationError>,
    /// The error that was last reported. It is not reported again until there has been a good answer.
    reported: Option<ErrorCode>,
}

impl Link {
    pub(in crate::consumer) fn new(group_id: &str, cx: &mut Context) -> Self {
        let coordinator = Coordinator::of_group(group_id, cx.config.client.retry_backoff, cx.rng.fork());
        Self { group_id: group_id.to_owned(), coordinator, last_error: None, refusal: None, reported: None }
    }

    /// The coordinator, if it is known. If not, this moves the search on.
    pub(in crate::consumer) fn find(&mut self, cx: &mut Context) -> Option<Destination> {
        let error = match self.coordinator.search(&mut cx.client, cx.now) {
            Search::Found(destination) => {
                self.refusal = None;
                return Some(destination);
            }
            Search::Waiting(until) => {
                until.inspect(|&until| _ = cx.has_passed(until));
                return None;
            }
            Search::Refused { code, message } => OperationError::broker(code, None, message.as_deref()),
            Search::Failed(error) => error.into(),
        };
        if !error.is_retriable() {
            self.report(error.clone(), cx);
            self.refusal = Some(error.clone());
        }
        (self.last_error, cx.has_work) = (Some(error), true);
        None
    }

    pub(in crate::consumer) fn lose(&mut self, cx: &mut Context) {
        self.coordinator.lose(&mut cx.client, cx.now);
        cx.has_work = true;
    }

    /// Looks at how a request to the coordinator ended, and passes that on. `code` finds a response's error.
    pub(in crate::consumer) fn review<T>(
        &mut self,
        ending: Result<T, RequestError>,
        code: impl FnOnce(&T) -> ErrorCode,
        cx: &mut Context,
    ) -> Result<T, (OperationError, Option<Box<T>>)> {
        let (error, response) = match ending.map(|response| (code(&response), response)) {
            Ok((ErrorCode::NONE, response)) => {
                self.coordinator.on_answer();
                (self.last_error, self.reported) = (None, None);
                return Ok(response);
            }
            Ok((code, response)) => (OperationError::from(code), Some(Box::new(response))),
            Err(error) => (error.into(), None),
        };
        let has_moved = matches!(
            error.code(),
            Some(
                ErrorCode::NOT_COORDINATOR
                    | ErrorCode::COORDINATOR_NOT_AVAILABLE
                    | ErrorCode::REQUEST_TIMED_OUT
            )
        );
        if has_moved || response.is_none() && error.is_retriable() {
            self.lose(cx);
        }
        self.last_error = Some(error.clone());
        Err((error, response))
    }

    /// For an error after which the consumer keeps trying.
    pub(in crate::consumer) fn report(&mut self, cause: OperationError, cx: &mut Context) {
        let code = cause.code().unwrap_or_default();
        if self.reported.replace(code) != Some(code) {
            cx.report(ConsumerError::Group { cause, is_fatal: false });
        }
    }
}
