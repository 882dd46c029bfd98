use std::pin::Pin;
use std::task::{Context, Poll};
use std::time::Duration;

use futures_core::Stream;

use super::reader::{Reader, Source};
use super::shared::opaque_debug;
use crate::client::Health;
use crate::common::OperationId;
use crate::consumer::{OperationError, ShareConsumer, ShareConsumerMetrics, ShareEvent};

impl Source for ShareConsumer {
    type Event = ShareEvent;

    fn next_event(&mut self) -> Option<ShareEvent> {
        self.next_event()
    }

    fn has_queued_event(&self) -> bool {
        self.has_queued_event()
    }

    fn take_result(&mut self, is_wanted: impl Fn(OperationId) -> bool) -> Option<(OperationId, ShareEvent)> {
        self.take_result(is_wanted)
    }

    fn close_unattended(&mut self, timeout: Duration) {
        self.close(timeout);
    }

    fn is_closed(&self) -> bool {
        self.is_closed()
    }
}

/// A [`ShareConsumer`] that a [`Driver`](super::Driver) polls, and the [`Stream`] of its events.
///
/// Heartbeats, acknowledgements and renewals go out while the application is busy. Each event goes to one of the
/// clones. Dropping the last closes the consumer within 30 s, if the driver lasts that long.
#[derive(Clone)]
pub struct ShareConsumerHandle(pub(super) Reader<ShareConsumer>);

opaque_debug!(ShareConsumerHandle);

impl ShareConsumerHandle {
    /// The next event, or `None` after [`ShareEvent::Closed`]. Dropping this future loses none.
    pub async fn next_event(&self) -> Option<ShareEvent> {
        self.0.next_event().await
    }

    /// As [`ConsumerHandle::with`](super::ConsumerHandle::with).
    pub fn with<T>(&self, call: impl FnOnce(&mut ShareConsumer) -> T) -> T {
        self.0.with(call)
    }

    /// As [`ShareConsumer::commit`], and waits for its end. If this future is dropped, the commit goes on, and only
    /// [`ShareEvent::Acknowledged`] tells of its failures.
    ///
    /// # Errors
    /// If an acknowledgement has failed, `operation_timeout` passes, or the consumer closes first.
    pub async fn commit(&self) -> Result<(), OperationError> {
        self.0.run(ShareConsumer::commit).await?.into_commit()
    }

    /// As [`ShareConsumer::health`].
    pub fn health(&self) -> Health {
        self.with(|consumer| consumer.health())
    }

    /// As [`ShareConsumer::metrics`].
    pub fn metrics(&self) -> ShareConsumerMetrics {
        self.with(|consumer| consumer.metrics())
    }

    /// As [`ShareConsumer::close`], for every clone, and waits for its end.
    pub async fn close(&self, timeout: Duration) {
        self.0.owner.close(timeout).await;
    }
}

impl Stream for ShareConsumerHandle {
    type Item = ShareEvent;

    fn poll_next(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<ShareEvent>> {
        self.0.poll_next(cx)
    }
}
