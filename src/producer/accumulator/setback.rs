//! What a response, or the lack of one, says about a batch.

use crate::client::{Delivery, RequestError};
use crate::producer::FailureCause;
use crate::producer::event::{Blamed, Position};
use crate::protocol::ErrorCode;
use crate::protocol::messages::ProducePartitionResponse;

/// How many different messages are kept for the records of one batch. Further ones get only the code.
const MAX_MESSAGES: usize = 4;

pub(crate) type Answer = Result<Position, Setback>;

#[derive(Clone)]
pub(crate) struct Setback {
    pub(crate) cause: FailureCause,
    pub(crate) delivery: Delivery,
    pub(crate) is_retriable: bool,
    pub(crate) objection: Option<Objection>,
    pub(crate) blamed: Blamed<FailureCause>,
}

/// What a broker has against a batch's producer id, epoch or sequence number.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Objection {
    /// It expects another sequence number. Under a new epoch it would expect 0.
    Sequence,
    /// It does not know the producer, and gives no log start. Kafka says so if the partition has just moved away.
    Unclear,
    /// It takes nothing under this id and epoch.
    Identity,
}

fn objection_in(response: &ProducePartitionResponse) -> Option<Objection> {
    match response.error_code {
        ErrorCode::UNKNOWN_PRODUCER_ID if response.log_start_offset < 0 => Some(Objection::Unclear),
        ErrorCode::UNKNOWN_PRODUCER_ID | ErrorCode::OUT_OF_ORDER_SEQUENCE_NUMBER => Some(Objection::Sequence),
        // The last means that somebody else has a transaction open under our id.
        ErrorCode::INVALID_PRODUCER_EPOCH
        | ErrorCode::PRODUCER_FENCED
        | ErrorCode::INVALID_PRODUCER_ID_MAPPING
        | ErrorCode::INVALID_TXN_STATE => Some(Objection::Identity),
        _ => None,
    }
}

fn blamed(response: &ProducePartitionResponse, record_count: u32) -> Blamed<FailureCause> {
    let mut messages = Vec::new();
    let mut records = Vec::new();
    for error in &response.record_errors {
        let Some(index) = u32::try_from(error.batch_index).ok().filter(|&index| index < record_count) else {
            continue;
        };
        let message = error.batch_index_error_message.as_deref().or(response.error_message.as_deref());
        let message = message.filter(|_| messages.len() < MAX_MESSAGES || messages.contains(&message));
        if !messages.contains(&message) {
            messages.push(message);
        }
        records.extend(messages.iter().position(|&other| other == message).map(|place| (index, place as u8)));
    }
    records.sort_by_key(|&(index, _)| index);
    records.dedup_by_key(|&mut (index, _)| index);
    records.shrink_to_fit();
    Blamed {
        records,
        errors: messages
            .into_iter()
            .map(|message| FailureCause::broker(response.error_code, message))
            .collect(),
    }
}

impl Setback {
    /// What a broker's result for one partition says of a batch of `record_count` records.
    pub(crate) fn check(response: &ProducePartitionResponse, record_count: u32) -> Answer {
        let code = response.error_code;
        if let ErrorCode::NONE | ErrorCode::DUPLICATE_SEQUENCE_NUMBER = code {
            let known = |value: i64| (value >= 0).then_some(value);
            return Ok(Position {
                base_offset: known(response.base_offset),
                append_time: known(response.log_append_time_ms),
            });
        }
        Err(Self {
            cause: FailureCause::broker(code, response.error_message.as_deref()),
            delivery: delivery_of(code),
            is_retriable: code.is_retriable(),
            objection: objection_in(response),
            blamed: blamed(response, record_count),
        })
    }

    fn retriable(cause: FailureCause, delivery: Delivery) -> Self {
        Self { cause, delivery, is_retriable: true, objection: None, blamed: Blamed::default() }
    }

    pub(crate) fn omitted() -> Self {
        let cause = FailureCause::broker(
            ErrorCode::UNKNOWN_SERVER_ERROR,
            Some("the response left the partition out"),
        );
        Self::retriable(cause, Delivery::PerhapsWritten)
    }
}

impl From<RequestError> for Setback {
    fn from(error: RequestError) -> Self {
        let is_retriable = error.is_retriable();
        let delivery = error.delivery();
        Self { is_retriable, ..Self::retriable(FailureCause::Request(error), delivery) }
    }
}

/// Only these codes come before the append. Even NOT_LEADER_OR_FOLLOWER can come after it, from a leader that
/// loses its place while it waits for the replicas, and they may have copied the batch by then.
fn delivery_of(code: ErrorCode) -> Delivery {
    match code {
        ErrorCode::CORRUPT_MESSAGE
        | ErrorCode::LEADER_NOT_AVAILABLE
        | ErrorCode::MESSAGE_TOO_LARGE
        | ErrorCode::INVALID_TOPIC_EXCEPTION
        | ErrorCode::RECORD_LIST_TOO_LARGE
        | ErrorCode::NOT_ENOUGH_REPLICAS
        | ErrorCode::INVALID_REQUIRED_ACKS
        | ErrorCode::TOPIC_AUTHORIZATION_FAILED
        | ErrorCode::CLUSTER_AUTHORIZATION_FAILED
        | ErrorCode::INVALID_TIMESTAMP
        | ErrorCode::UNSUPPORTED_VERSION
        | ErrorCode::UNSUPPORTED_FOR_MESSAGE_FORMAT
        | ErrorCode::POLICY_VIOLATION
        | ErrorCode::OUT_OF_ORDER_SEQUENCE_NUMBER
        | ErrorCode::INVALID_PRODUCER_EPOCH
        | ErrorCode::PRODUCER_FENCED
        | ErrorCode::INVALID_PRODUCER_ID_MAPPING
        | ErrorCode::INVALID_TXN_STATE
        | ErrorCode::UNKNOWN_PRODUCER_ID
        | ErrorCode::UNSUPPORTED_COMPRESSION_TYPE
        | ErrorCode::INVALID_RECORD
        | ErrorCode::UNKNOWN_TOPIC_ID => Delivery::NotWritten,
        _ => Delivery::PerhapsWritten,
    }
}
