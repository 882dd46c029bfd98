//! One accepted connection's requests, from their arrival until their responses are written in order.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Instant;

use bytes::Bytes;

use super::ConnectionInfo;
use super::answer::{Action, Answer, Receipt};
use super::metrics::Recorder;
use super::quotas::QuotaSlot;
use crate::network::NetworkSend;
use crate::protocol::messages::ApiVersionsRequest;
use crate::protocol::{Message, RequestHeader, Wire, Writer};

const MAX_SOFTWARE_LABEL: usize = 255;

pub(super) struct Connection {
    pub(super) info: Arc<ConnectionInfo>,
    pub(super) is_inter_broker: bool,
    /// Frames that were read, but that must wait for an earlier request to end. One poll's worth at most.
    pub(super) waiting: VecDeque<Bytes>,
    pub(super) throttled_until: Option<Instant>,
    /// A place for each request that is with a handler, or is answered and waits for its turn.
    answers: VecDeque<Option<Answer>>,
    first_sequence: u64,
    writing: Vec<Receipt>,
    _slot: QuotaSlot,
}

/// What is next to do for the oldest requests.
pub(super) enum Output {
    Nothing,
    Send(NetworkSend),
    Close,
}

impl Connection {
    pub(super) fn new(info: ConnectionInfo, is_inter_broker: bool, slot: QuotaSlot) -> Self {
        Self {
            info: Arc::new(info),
            is_inter_broker,
            waiting: VecDeque::new(),
            throttled_until: None,
            answers: VecDeque::new(),
            first_sequence: 0,
            writing: Vec::new(),
            _slot: slot,
        }
    }

    pub(super) fn can_begin_request(&self, max_in_progress: usize) -> bool {
        self.answers.len() + self.writing.len() < max_in_progress && self.throttled_until.is_none()
    }

    pub(super) fn is_idle(&self) -> bool {
        self.answers.is_empty() && self.writing.is_empty()
    }

    /// Gives the request's sequence number.
    pub(super) fn begin_request(
        &mut self,
        header: &RequestHeader,
        body: &Bytes,
        principal: Option<&str>,
    ) -> u64 {
        if self.info.principal.as_deref() != principal {
            Arc::make_mut(&mut self.info).principal = principal.map(str::to_owned);
        }
        if header.api_key == ApiVersionsRequest::KEY
            && self.info.software.is_none()
            && let Ok(hello) = ApiVersionsRequest::decode(body, header.api_version)
            && (1..=MAX_SOFTWARE_LABEL)
                .contains(&hello.client_software_name.len().max(hello.client_software_version.len()))
        {
            Arc::make_mut(&mut self.info).software =
                Some((hello.client_software_name, hello.client_software_version));
        }
        self.reserve_place()
    }

    /// Gives the sequence number of one more answer.
    pub(super) fn reserve_place(&mut self) -> u64 {
        // A queue that grew by the usual four places would cost an idle connection more than all else.
        self.answers.reserve_exact(1);
        self.answers.push_back(None);
        self.first_sequence + self.answers.len() as u64 - 1
    }

    pub(super) fn on_answer(&mut self, answer: Answer) {
        let place = (answer.sequence - self.first_sequence) as usize;
        self.answers[place] = Some(answer);
    }

    /// Takes the answers that are next in order. Their responses go out as one send.
    pub(super) fn take_output(&mut self, recorder: &mut Recorder) -> Output {
        if !self.writing.is_empty() {
            return Output::Nothing;
        }
        let mut out = Writer::default();
        let mut total = 0;
        while let Some(Some(answer)) = self.answers.front() {
            let size = match &answer.action {
                Action::Send(parts) => parts.iter().map(Bytes::len).sum(),
                _ => 0,
            };
            total += size + 4;
            if matches!(answer.action, Action::Close) || i32::try_from(total).is_err() {
                if self.writing.is_empty() {
                    return Output::Close;
                }
                break;
            }
            let Some(Some(Answer { action, receipt, .. })) = self.answers.pop_front() else { break };
            self.first_sequence += 1;
            recorder.on_handled(&receipt);
            if let Action::Send(parts) = action {
                (size as i32).write(&mut out).expect("an integer always fits");
                for part in parts.iter() {
                    out.put_raw(part);
                }
                self.writing.push(receipt);
            }
        }
        if self.writing.is_empty() {
            Output::Nothing
        } else {
            Output::Send(NetworkSend::of_framed(out.into_parts()))
        }
    }

    pub(super) fn on_written(&mut self, recorder: &mut Recorder, now: Instant) {
        for mut receipt in self.writing.drain(..) {
            recorder.on_written(&receipt, now);
            receipt.report(true);
        }
    }
}
