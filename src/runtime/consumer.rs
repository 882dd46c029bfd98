use std::pin::Pin;
use std::task::{Context, Poll};
use std::time::Duration;

use futures_core::Stream;

use super::reader::{Reader, Source};
use super::shared::opaque_debug;
use crate::common::OperationId;
use crate::consumer::{
    CommittedOffsets, Consumer, ConsumerMetrics, Event, FoundOffsets, Offset, OffsetQuery, OperationError,
    TopicPartition, UsageError,
};

impl Source for Consumer {
    type Event = Event;

    fn next_event(&mut self) -> Option<Event> {
        self.next_event_amid_polls()
    }

    fn has_queued_event(&self) -> bool {
        self.has_queued_event()
    }

    fn take_result(&mut self, is_wanted: impl Fn(OperationId) -> bool) -> Option<(OperationId, Event)> {
        self.take_result(is_wanted)
    }

    fn close_unattended(&mut self, timeout: Duration) {
        self.close_unattended(timeout);
    }

    fn is_closed(&self) -> bool {
        self.is_closed()
    }
}

/// A [`Consumer`] that a [`Driver`](super::Driver) polls, and the [`Stream`] of its events.
///
/// Heartbeats go on while the application is busy, until it has asked for no event in `max_poll_interval`. Each event
/// goes to one of the clones. Dropping the last closes the consumer within 30 s, if the driver lasts that long.
#[derive(Clone)]
pub struct ConsumerHandle(pub(super) Reader<Consumer>);

opaque_debug!(ConsumerHandle);

impl ConsumerHandle {
    /// The next event, or `None` after [`Event::Closed`]. Dropping this future loses none.
    ///
    /// The partitions of an [`Event::Assigned`] wait until an event is asked for again, so there is time to seek.
    pub async fn next_event(&self) -> Option<Event> {
        self.0.next_event().await
    }

    /// Lends the consumer for any call that does not wait, such as `subscribe`, `seek` or `pause`.
    ///
    /// The driver is locked out meanwhile, so be brief, and use no handle of this consumer inside. An operation that is
    /// begun here ends in the stream.
    pub fn with<T>(&self, call: impl FnOnce(&mut Consumer) -> T) -> T {
        self.0.with(call)
    }

    /// As [`Consumer::commit`], and waits for its end. If this future is dropped, the commit goes on.
    pub async fn commit(
        &self,
        offsets: impl IntoIterator<Item = (TopicPartition, impl Into<Offset>)>,
    ) -> Result<(), OperationError> {
        // The caller's iterator may use a handle, so it runs outside the lock.
        let offsets =
            Vec::from_iter(offsets.into_iter().map(|(partition, offset)| (partition, offset.into())));
        self.run_commit(|consumer| consumer.commit(offsets)).await
    }

    /// As [`Consumer::commit_done`], and waits for its end.
    pub async fn commit_done(&self) -> Result<(), OperationError> {
        self.run_commit(Consumer::commit_done).await
    }

    async fn run_commit(
        &self,
        start: impl FnOnce(&mut Consumer) -> Result<OperationId, UsageError>,
    ) -> Result<(), OperationError> {
        self.0.run(start).await?.into_commit()
    }

    /// As [`Consumer::committed`], and waits for the answer.
    pub async fn committed(
        &self,
        partitions: impl IntoIterator<Item = impl Into<TopicPartition>>,
    ) -> Result<CommittedOffsets, OperationError> {
        let partitions = Vec::from_iter(partitions.into_iter().map(Into::<TopicPartition>::into));
        self.0.run(|consumer| consumer.committed(partitions)).await?.into_committed_offsets()
    }

    /// As [`Consumer::list_offsets`], and waits for the answer.
    pub async fn list_offsets(
        &self,
        queries: impl IntoIterator<Item = (TopicPartition, OffsetQuery)>,
    ) -> Result<FoundOffsets, OperationError> {
        let queries = Vec::from_iter(queries);
        self.0.run(|consumer| consumer.list_offsets(queries)).await?.into_found_offsets()
    }

    /// As [`Consumer::metrics`].
    pub fn metrics(&self) -> ConsumerMetrics {
        self.with(|consumer| consumer.metrics())
    }

    /// As [`Consumer::close_and_wait`], for every clone, so mark or commit your records first. A last auto-commit that
    /// fails is left in the stream.
    ///
    /// To act on the last revocation, call [`Consumer::close`] through [`with`](Self::with) and read the stream to its end.
    pub async fn close(&self, timeout: Duration) {
        self.0.owner.close(timeout).await;
    }
}

impl Stream for ConsumerHandle {
    type Item = Event;

    fn poll_next(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<Event>> {
        self.0.poll_next(cx)
    }
}
