use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll};
use std::time::Duration;

use futures_core::Stream;

use super::RecordStream;
use super::handlers::{Concurrency, Control, Handlers, HandlingError};
use super::reader::Reader;
use super::shared::opaque_debug;
use crate::client::Health;
use crate::common::OperationId;
use crate::consumer::{
    CommittedOffsets, Consumer, ConsumerMetrics, Event, FoundOffsets, Offset, OffsetQuery, OperationError,
    OwnedRecord, TopicPartition, UsageError,
};

/// A [`Consumer`] that a [`Driver`](super::Driver) polls, and the [`Stream`] of its events.
///
/// Heartbeats go on while the application is busy, until it has asked for no event in `max_poll_interval`. Each event
/// goes to one of the clones. Dropping the last closes the consumer within 30 s, if the driver lasts that long.
///
#[cfg_attr(feature = "testkit", doc = "```")]
#[cfg_attr(not(feature = "testkit"), doc = "```ignore")]
/// # let (_cluster, servers) = include!(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/support/example_cluster.rs"));
/// use kloop::consumer::{Consumer, ConsumerConfig, OffsetReset};
/// use kloop::runtime::Driver;
///
/// # pollster::block_on(async {
/// let config = ConsumerConfig::new(&servers).group_id("billing").offset_reset(OffsetReset::Earliest);
/// let consumer = Driver::thread()?.consumer(Consumer::new(config)?)?;
/// consumer.with(|consumer| consumer.subscribe(["orders"]))?;
/// let record = consumer.records().next_record().await.ok_or("the consumer has closed")??;
/// println!("{:?}", record.value());
/// record.done();
/// consumer.close(std::time::Duration::from_secs(30)).await;
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// # })?;
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[doc(alias = "StreamConsumer")]
#[derive(Clone)]
pub struct ConsumerHandle {
    reader: Reader<Consumer>,
    handlers: Arc<Control>,
}

opaque_debug!(ConsumerHandle);

impl ConsumerHandle {
    pub(super) fn new(reader: Reader<Consumer>) -> Self {
        Self { reader, handlers: Arc::default() }
    }

    /// The next event, or `None` after [`Event::Closed`]. Dropping this future loses none.
    ///
    /// The partitions of an [`Event::Assigned`] wait until an event is asked for again, so there is time to seek.
    pub async fn next_event(&self) -> Option<Event> {
        self.reader.next_event().await
    }

    /// The records one at a time, in place of the events.
    #[doc(alias("stream", "recv"))]
    pub fn records(&self) -> RecordStream {
        RecordStream::new(self.reader.clone(), Arc::clone(&self.handlers))
    }

    /// Runs `handler` on many records at once, until the consumer is closed or something fails.
    ///
    /// Records that have the same key in the same partition are handled one after the other, in order. Those with no key
    /// are in no order. A record is marked done when its handler returns `Ok`. A partition whose records pile up is paused,
    /// and resumed later. `docs/services.md` says what happens on a revocation.
    ///
    /// All handlers run inside this future, so one that blocks or computes for long holds up the others. Dropping the future
    /// cancels them, and their records come again. To let them finish, call [`close`](Self::close) and keep awaiting this.
    /// It takes all of the consumer's events, so read none elsewhere meanwhile.
    ///
    /// # Errors
    /// The error of a handler, once those that are running and the earlier records of its partition have finished.
    /// Its record is not done, and comes again.
    /// Also an error of the consumer that is not retriable, and a last commit that fails.
    pub async fn handle_in_key_order<F, E>(
        &self,
        concurrency: Concurrency,
        handler: impl FnMut(OwnedRecord) -> F,
    ) -> Result<(), HandlingError<E>>
    where
        F: Future<Output = Result<(), E>>,
    {
        Handlers::start(self.reader.clone(), &self.handlers, concurrency)?.run(handler).await
    }

    /// Lends the consumer for any call that does not wait, such as `subscribe`, `seek` or `pause`.
    ///
    /// The driver is locked out meanwhile, so be brief, and use no handle of this consumer inside. An operation that is
    /// begun here ends in the stream.
    pub fn with<T>(&self, call: impl FnOnce(&mut Consumer) -> T) -> T {
        let result = self.reader.with(call);
        if self.handlers.on_lent() {
            self.reader.wake_readers();
        }
        result
    }

    /// As [`Consumer::commit`], and waits for its end. If this future is dropped, the commit goes on.
    ///
    /// # Errors
    /// If the call cannot be started, a broker refuses it, `operation_timeout` passes, or the consumer closes first. A
    /// member's commit also fails while it rebalances, or once it has lost its partitions.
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
    ///
    /// # Errors
    /// If the call cannot be started, a broker refuses it, `operation_timeout` passes, or the consumer closes first. A
    /// member's commit also fails while it rebalances, or once it has lost its partitions.
    #[doc(alias = "commitSync")]
    pub async fn commit_done(&self) -> Result<(), OperationError> {
        self.run_commit(Consumer::commit_done).await
    }

    async fn run_commit(
        &self,
        start: impl FnOnce(&mut Consumer) -> Result<OperationId, UsageError>,
    ) -> Result<(), OperationError> {
        self.reader.run(start).await?.into_commit()
    }

    /// As [`Consumer::committed`], and waits for the answer.
    ///
    /// # Errors
    /// If the call cannot be started, a broker refuses it, `operation_timeout` passes, or the consumer closes first.
    pub async fn committed(
        &self,
        partitions: impl IntoIterator<Item = impl Into<TopicPartition>>,
    ) -> Result<CommittedOffsets, OperationError> {
        let partitions = Vec::from_iter(partitions.into_iter().map(Into::<TopicPartition>::into));
        self.reader.run(|consumer| consumer.committed(partitions)).await?.into_committed_offsets()
    }

    /// As [`Consumer::list_offsets`], and waits for the answer.
    ///
    /// # Errors
    /// If the call cannot be started, a broker refuses it, `operation_timeout` passes, or the consumer closes first.
    pub async fn list_offsets(
        &self,
        queries: impl IntoIterator<Item = (TopicPartition, OffsetQuery)>,
    ) -> Result<FoundOffsets, OperationError> {
        let queries = Vec::from_iter(queries);
        self.reader.run(|consumer| consumer.list_offsets(queries)).await?.into_found_offsets()
    }

    /// As [`Consumer::health`].
    pub fn health(&self) -> Health {
        self.reader.with(|consumer| consumer.health())
    }

    /// As [`Consumer::metrics`].
    pub fn metrics(&self) -> ConsumerMetrics {
        self.reader.with(|consumer| consumer.metrics())
    }

    /// As [`Consumer::close_and_wait`], for every clone, so mark or commit your records first. A last auto-commit that
    /// fails is left in the stream.
    ///
    /// The handlers of [`handle_in_key_order`](Self::handle_in_key_order) first get up to three quarters of `timeout` to
    /// finish, and so do the records that have come from [`records`](Self::records). Otherwise, to act on the last revocation, call [`Consumer::close`] through [`with`](Self::with) and read the stream to its end.
    pub async fn close(&self, timeout: Duration) {
        let rest = self.handlers.stop(&self.reader, timeout).await;
        self.reader.owner.close(rest).await;
    }
}

impl Stream for ConsumerHandle {
    type Item = Event;

    fn poll_next(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<Event>> {
        self.reader.poll_next(cx)
    }
}
