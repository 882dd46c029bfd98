use super::{Offset, Records, TopicPartition};

/// Sees what a consumer returns to the application, and what it commits. Interceptors run in the order added.
///
/// Records are views of shared bytes, so an interceptor cannot change them.
#[doc(alias = "ConsumerInterceptor")]
pub trait Interceptor: Send {
    /// Runs inside `next_event`, before the caller gets the records.
    fn on_consume(&mut self, records: &Records) {
        let _ = records;
    }

    /// Runs inside `poll` when offsets have been committed, by hand or not.
    fn on_commit(&mut self, offsets: &[(TopicPartition, Offset)]) {
        let _ = offsets;
    }

    /// Runs once, when the consumer has closed or is dropped.
    fn on_close(&mut self) {}
}
