use std::future::poll_fn;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, ready};

use futures_core::Stream;

use super::handlers::Control;
use super::reader::Reader;
use super::shared::opaque_debug;
use super::source::REVOCATION_TIMEOUT;
use crate::common::after;
use crate::consumer::{Consumer, ConsumerError, Event, OwnedRecord};

/// A consumer's records, one at a time. It ends when the consumer has closed.
///
/// A record leaves the consumer only in the poll that returns it, so none is lost with the stream and none is stale after
/// a seek. Keep reading after an error that [is retriable](ConsumerError::is_retriable). Notices are only logged.
///
/// A revocation waits up to 20 s for the records that you have, so that the next owner does not handle them again. So does
/// the handle's `close`. A rebalance cannot begin while no stream is being read.
#[doc(alias = "MessageStream")]
#[must_use = "a stream does nothing unless it is read"]
pub struct RecordStream {
    reader: Reader<Consumer>,
    control: Arc<Control>,
}

opaque_debug!(RecordStream);

impl RecordStream {
    pub(super) fn new(reader: Reader<Consumer>, control: Arc<Control>) -> Self {
        control.on_stream();
        Self { reader, control }
    }

    /// The stream's next item. Dropping this future loses none.
    pub async fn next_record(&mut self) -> Option<Result<OwnedRecord, ConsumerError>> {
        poll_fn(|cx| Pin::new(&mut *self).poll_next(cx)).await
    }
}

impl Stream for RecordStream {
    type Item = Result<OwnedRecord, ConsumerError>;

    fn poll_next(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<Self::Item>> {
        let Self { reader, control } = self.get_mut();
        loop {
            let wanted = if control.is_stopping() { 0 } else { 1 };
            let event = ready!(reader.poll_with(cx, |consumer| consumer.next_event_of_at_most(wanted)));
            match event {
                Some(Event::Records(records)) => return Poll::Ready(records.split().pop().map(Ok)),
                Some(Event::Error(error)) => return Poll::Ready(Some(Err(error))),
                Some(Event::Revoked(revoked)) => {
                    reader.with(|consumer| {
                        consumer.hold_revocation(revoked, after(consumer.now(), REVOCATION_TIMEOUT))
                    });
                }
                Some(_) => {}
                None => return Poll::Ready(None),
            }
        }
    }
}
