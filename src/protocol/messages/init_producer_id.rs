use crate::protocol::declare::api;
use crate::protocol::{ErrorCode, Request};

// Version 6 is unstable, so it is not offered, though its fields are declared.
api! {
    INIT_PRODUCER_ID [0..=5, throttle(1)]: InitProducerIdRequest => InitProducerIdResponse;

    /// Asks for a producer id, or with a transactional id for that one's next epoch.
    pub struct InitProducerIdRequest {
        transactional_id: Option<String> [0..],
        transaction_timeout_ms: i32 [0..],
        producer_id: i64 [3..] = -1,
        producer_epoch: i16 [3..] = -1,
        enable_2_pc: bool [6..],
        keep_prepared_txn: bool [6..],
    }

    /// The id and epoch to stamp batches with.
    pub struct InitProducerIdResponse {
        throttle_time_ms: i32 [0..],
        error_code: ErrorCode [0..],
        producer_id: i64 [0..] = -1,
        producer_epoch: i16 [0..],
        ongoing_txn_producer_id: i64 [6..] = -1,
        ongoing_txn_producer_epoch: i16 [6..] = -1,
    }
}

impl Request for InitProducerIdRequest {
    type Response = InitProducerIdResponse;
}
