use std::future::poll_fn;
use std::pin::Pin;
use std::task::{Context, Poll, ready};
use std::time::Instant;

use futures_core::Stream;

use super::reader::Reader;
use super::shared::opaque_debug;
use super::source::REVOCATION_TIMEOUT;
use crate::common::after;
use crate::consumer::{Consumer, ConsumerError, Event, OwnedRecord, Revoked};

/// A consumer's records, one at a time. It ends when the consumer has closed.
///
/// A record leaves the consumer only in the poll that returns it, so none is lost with the stream and none is stale after
/// a seek. Keep reading after an error that [is retriable](ConsumerError::is_retriable). Notices are only logged.
///
/// A revocation waits up to 20 s for the records that you have, while you go on reading, so that the next owner does not
/// handle them again.
#[must_use = "a stream does nothing unless it is read"]
pub struct RecordStream {
    reader: Reader<Consumer>,
    /// With the time when it stops waiting.
    revocation: Option<(Revoked, Instant)>,
}

opaque_debug!(RecordStream);

impl RecordStream {
    pub(super) fn new(reader: Reader<Consumer>) -> Self {
        Self { reader, revocation: None }
    }

    /// The stream's next item. Dropping this future loses none.
    pub async fn next_record(&mut self) -> Option<Result<OwnedRecord, ConsumerError>> {
        poll_fn(|cx| Pin::new(&mut *self).poll_next(cx)).await
    }
}

impl Stream for RecordStream {
    type Item = Result<OwnedRecord, ConsumerError>;

    fn poll_next(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<Self::Item>> {
        let Self { reader, revocation } = self.get_mut();
        loop {
            let event = ready!(reader.poll_with(cx, |consumer| {
                revocation.take_if(|(revoked, until)| {
                    *until <= consumer.now() || !consumer.awaits_records_of(revoked.partitions())
                });
                if let Some((_, until)) = revocation {
                    consumer.poll_at(*until);
                }
                consumer.next_event_of_at_most(1)
            }));
            match event {
                Some(Event::Records(records)) => return Poll::Ready(records.split().pop().map(Ok)),
                Some(Event::Error(error)) => return Poll::Ready(Some(Err(error))),
                Some(Event::Revoked(revoked)) => {
                    let now = reader.with(|consumer| consumer.now());
                    *revocation = Some((revoked, after(now, REVOCATION_TIMEOUT)));
                }
                Some(_) => {}
                None => return Poll::Ready(None),
            }
        }
    }
}
