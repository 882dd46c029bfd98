use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll};

use super::Receipt;
use super::shared::{Shared, opaque_debug};
use super::writer::Writer;
use crate::producer::DeliveryError;

/// The result of a record that has been accepted.
///
/// The record is sent whether or not this is polled or kept. If it is dropped and the record fails, the next
/// [`send`](super::ProducerHandle::send), [`flush`](super::ProducerHandle::flush) or
/// [`close`](super::ProducerHandle::close) says so.
#[doc(alias = "DeliveryFuture")]
#[must_use = "the record has only been accepted; await this to know that it is stored"]
pub struct PendingRecord {
    /// `None` once it has given its result.
    pub(super) shared: Option<Arc<Shared<Writer>>>,
    pub(super) key: usize,
}

opaque_debug!(PendingRecord);

impl Future for PendingRecord {
    type Output = Result<Receipt, DeliveryError>;

    #[inline]
    fn poll(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Self::Output> {
        let shared = self.shared.as_ref().expect("a future is not polled once it is ready");
        let taken =
            shared.lock(|state| state.driven.deliveries.take(self.key, cx.waker(), &mut state.waiters));
        let Some(outcome) = taken else { return Poll::Pending };
        self.shared = None;
        Poll::Ready(outcome)
    }
}

impl Drop for PendingRecord {
    #[inline]
    fn drop(&mut self) {
        if let Some(shared) = &self.shared {
            shared.lock(|state| state.driven.deliveries.abandon(self.key, &mut state.waiters));
        }
    }
}
