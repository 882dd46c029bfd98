use crate::protocol::declare::api;
use crate::protocol::{ErrorCode, Request};

api! {
    LIST_TRANSACTIONS [0..=2, throttle(0)]: ListTransactionsRequest => ListTransactionsResponse;

    /// Asks one broker for the transactional ids that it coordinates. An empty filter passes all.
    pub struct ListTransactionsRequest {
        state_filters: Vec<String> [0..],
        producer_id_filters: Vec<i64> [0..],
        duration_filter: i64 [1..] = -1,
        transactional_id_pattern: Option<String> [2..],
    }

    /// That broker's ids.
    pub struct ListTransactionsResponse {
        throttle_time_ms: i32 [0..],
        error_code: ErrorCode [0..],
        unknown_state_filters: Vec<String> [0..],
        transaction_states: Vec<ListedTransaction> [0..],
    }

    /// One transactional id.
    pub struct ListedTransaction {
        transactional_id: String [0..],
        producer_id: i64 [0..],
        transaction_state: String [0..],
    }
}

impl Request for ListTransactionsRequest {
    type Response = ListTransactionsResponse;
}
