use std::fmt;
use std::sync::Arc;
use std::time::{Duration, Instant};

use bytes::Bytes;

use super::answer::{Action, Answer, Receipt};
use super::mailbox::Mailbox;
use crate::network::ConnectionId;
use crate::protocol::{ApiKey, EncodeError, RequestHeader, Response, ResponseHeader, Writer};

/// Sends the response to one request. Keep it as long as you like, and use it from any thread.
///
/// Dropping it unused closes the connection, so no client waits for ever. If the connection has gone
/// meanwhile, the response is dropped.
#[must_use = "dropping a responder closes its connection"]
pub struct Responder {
    mailbox: Arc<Mailbox>,
    api: ApiKey,
    version: i16,
    correlation_id: i32,
    /// Taken when it is posted.
    answer: Option<Answer>,
}

impl Responder {
    pub(super) fn new(
        mailbox: &Arc<Mailbox>,
        header: &RequestHeader,
        channel: ConnectionId,
        sequence: u64,
        now: Instant,
    ) -> Self {
        let receipt = Receipt { received_at: now, handled_from: now, answered_at: now, when_written: None };
        Self {
            mailbox: Arc::clone(mailbox),
            api: header.api_key,
            version: header.api_version,
            correlation_id: header.correlation_id,
            answer: Some(Answer {
                channel,
                sequence,
                action: Action::Close,
                throttle: Duration::ZERO,
                receipt,
            }),
        }
    }

    /// Sends `response` in the request's version. If it belongs to another API or cannot be encoded, that is
    /// logged and the connection closes.
    pub fn send<R: Response>(self, response: &R) {
        let version = self.version;
        self.send_in(version, response);
    }

    pub(super) fn send_in<R: Response>(self, version: i16, response: &R) {
        if R::KEY == self.api {
            self.send_with(|out| response.encode(version, out));
        } else {
            log::error!(
                "closing a connection whose {} request was answered with a {} response",
                self.api,
                R::KEY
            );
        }
    }

    /// Sends a body that is already encoded in the request's version. The header is supplied.
    pub fn send_raw(self, body: &Bytes) {
        self.send_with(|out| {
            out.put_raw(body);
            Ok(())
        });
    }

    /// Ends a request that gets no response, as a Produce with `acks` of 0.
    pub fn no_response(mut self) {
        self.change(|answer| answer.action = Action::NoResponse);
    }

    /// Closes the connection, after the responses to its earlier requests.
    pub fn close(self) {}

    /// Reads no further request from this connection until `duration` has passed. The response is not delayed.
    pub fn throttle(mut self, duration: Duration) -> Self {
        self.change(|answer| answer.throttle = duration);
        self
    }

    /// Calls `report` once: with `true` when the response's last byte is written, or `false` if the connection
    /// ends before that is certain. It usually runs inside the server's poll, so it must not wait.
    pub fn when_written(mut self, report: impl FnOnce(bool) + Send + 'static) -> Self {
        self.change(|answer| answer.receipt.when_written = Some(Box::new(report)));
        self
    }

    /// Marks the end of the request's time in a queue.
    pub(super) fn on_dequeued(&mut self) {
        let now = self.mailbox.clock.now();
        self.change(|answer| answer.receipt.handled_from = now);
    }

    fn send_with(mut self, write_body: impl FnOnce(&mut Writer) -> Result<(), EncodeError>) {
        let mut out = Writer::new();
        let header = ResponseHeader::new(self.correlation_id);
        match header.encode(self.api, self.version, &mut out).and_then(|()| write_body(&mut out)) {
            Ok(()) => self.change(|answer| answer.action = Action::Send(out.into_parts())),
            Err(error) => {
                log::error!("closing a connection whose {} response cannot be encoded: {error}", self.api)
            }
        }
    }

    fn change(&mut self, change: impl FnOnce(&mut Answer)) {
        if let Some(answer) = &mut self.answer {
            change(answer);
        }
    }
}

impl Drop for Responder {
    fn drop(&mut self) {
        if let Some(mut answer) = self.answer.take() {
            answer.receipt.answered_at = self.mailbox.clock.now();
            self.mailbox.post_answer(answer);
        }
    }
}

impl fmt::Debug for Responder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Responder({} v{}, correlation id {})", self.api, self.version, self.correlation_id)
    }
}
