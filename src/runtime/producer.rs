use std::future::poll_fn;
use std::sync::{Arc, OnceLock};
use std::task::Poll;
use std::time::Duration;

use super::completions::{Claim, HasCompletions};
use super::shared::{Owner, opaque_debug};
use super::waiters::Want;
use super::writer::{Step, Writer, weight_of};
use super::{PartlyAccepted, PendingRecord, PendingRecords};
use crate::client::{Health, PartitionMetadata};
use crate::common::{GroupOffsets, OperationId};
use crate::producer::{
    DeliveryError, Event, FailureCause, Producer, ProducerMetrics, Record, SendError, Topic, TopicRef,
    TransactionError, TransactionState,
};
use crate::record::Forwardable;

/// A [`Producer`] that a [`Driver`](super::Driver) polls.
///
/// Dropping the last clone closes it within 30 s, if the driver lasts that long. [`close`](Self::close) waits for that.
///
#[cfg_attr(feature = "testkit", doc = "```")]
#[cfg_attr(not(feature = "testkit"), doc = "```ignore")]
/// # let (_cluster, servers) = include!(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/support/example_cluster.rs"));
/// use kloop::producer::{Producer, ProducerConfig, Record};
/// use kloop::runtime::Driver;
///
/// # pollster::block_on(async {
/// let producer = Driver::thread()?.producer(Producer::new(ProducerConfig::new(&servers))?)?;
/// let pending = producer.send(Record::new("audit").value("paid")).await?;
/// assert_eq!(pending.await?.offset, Some(0));
/// producer.close(std::time::Duration::from_secs(30)).await?;
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// # })?;
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[doc(alias = "FutureProducer")]
#[derive(Clone)]
pub struct ProducerHandle(pub(super) Arc<Owner<Writer>>);

opaque_debug!(ProducerHandle);

impl ProducerHandle {
    /// As [`Producer::topic`].
    ///
    /// # Errors
    /// If no topic can have that name.
    pub fn topic(&self, name: &str) -> Result<Topic, SendError> {
        self.0.call(|writer| writer.producer.topic(name))
    }

    /// Waits until the budget has room, and accepts the record. Await the [`PendingRecord`] to know that it is stored.
    ///
    /// If this future is dropped before it is ready, the record has not been accepted. Records keep the order in which
    /// they were accepted, so await one send before the next where that matters. Tasks that wait are woken in order, as room
    /// appears. A record that fits at once does not wait behind them, so while other tasks keep the budget full with
    /// small records, a large one can wait.
    ///
    /// # Errors
    /// Beside the reasons of [`Producer::send`], [`SendError::EarlierRecordFailed`] if a record has failed whose
    /// `PendingRecord` was dropped. It names that record by its tag, among other things.
    #[inline]
    pub async fn send(&self, record: Record<'_>) -> Result<PendingRecord, SendError> {
        let key = self.send_when_room(weight_of(&record), |writer| writer.send(&record)).await?;
        Ok(self.pending(key))
    }

    /// Accepts the records in order, and waits for room as [`send`](Self::send) does. They share one lock and one future,
    /// so with a hundred or more, each costs little more than it does without a handle.
    ///
    /// They may go to any topics and partitions, and each ends by itself: this is no transaction. Other tasks' records can
    /// come between them, and a failed delivery does not stop the later ones unless `halt_on_failure` is on.
    ///
    /// If this future is dropped before it is ready, any number of the records may have been accepted, and you cannot learn
    /// how many. Sending them all again then makes duplicates. In a transaction, abort.
    ///
    /// ```no_run
    /// # use kloop::producer::Record;
    /// # async fn example(producer: kloop::runtime::ProducerHandle) -> Result<(), Box<dyn std::error::Error>> {
    /// let records = ["placed", "paid"].map(|status| Record::new("orders").key("o-17").value(status));
    /// let receipts = producer.send_all(&records).await?.await?;
    /// println!("the last is at {:?}", receipts[1].offset);
    /// # Ok(())
    /// # }
    /// ```
    ///
    /// # Errors
    /// At the first record that `send` would refuse, and once the transaction that it began in has ended. Await or drop the
    /// error's [`accepted`](PartlyAccepted::accepted), which stands for the records before that one.
    pub async fn send_all(&self, records: &[Record<'_>]) -> Result<PendingRecords, PartlyAccepted> {
        let (key, transaction) =
            self.0.lock(|state| (state.driven.deliveries.open_run(records.len()), state.driven.transactions));
        let mut pending = PendingRecords { shared: Some(Arc::clone(&self.0.0)), key, count: 0 };
        let mut rest = records;
        while let Some(first) = rest.first() {
            let before = rest.len();
            let extend = |writer: &mut Writer| {
                // Otherwise the next transaction would commit a part of them.
                if writer.transactions != transaction {
                    return Err(SendError::TransactionEnded);
                }
                match writer.extend_run(key, &mut rest) {
                    // The next record waits for room of its own size.
                    Err(SendError::Full) if rest.len() < before => Ok(()),
                    other => other,
                }
            };
            let sent = self.send_when_room(weight_of(first), extend).await;
            pending.count = records.len() - rest.len();
            if let Err(error) = sent {
                return Err(PartlyAccepted { error, accepted: pending });
            }
        }
        Ok(pending)
    }

    /// As [`Producer::send_batch`], and waits for room as [`send`](Self::send) does.
    ///
    /// The [`PendingRecord`] is ready when every record of the batch has ended. It gives the first failure, or else
    /// where the first record is.
    ///
    /// # Errors
    /// As those of [`Producer::send_batch`] and of [`send`](Self::send), except that it is never full.
    pub async fn send_batch<'a>(
        &self,
        topic: impl Into<TopicRef<'a>>,
        partition: i32,
        batch: impl Into<Forwardable<'a>>,
    ) -> Result<PendingRecord, SendError> {
        let topic = topic.into();
        let batch = batch.into();
        let size = batch.batch().as_bytes().len();
        let key = self.send_when_room(size, |writer| writer.send_batch(topic, partition, batch)).await?;
        Ok(self.pending(key))
    }

    #[inline]
    async fn send_when_room<T>(
        &self,
        amount: usize,
        mut send: impl FnMut(&mut Writer) -> Result<T, SendError>,
    ) -> Result<T, SendError> {
        loop {
            let accepted = self.0.until(Want::Room { amount }, |state| {
                let writer = &mut state.driven;
                if writer.should_yield() {
                    return Some(None);
                }
                Some(send(writer)).filter(|sent| !matches!(sent, Err(SendError::Full))).map(Some)
            });
            match accepted.await {
                Some(sent) => return sent,
                None => yield_once().await,
            }
        }
    }

    /// Like [`send`](Self::send), but it gives [`SendError::Full`] where that would wait.
    ///
    /// # Errors
    /// [`SendError::Full`], and those of [`send`](Self::send).
    #[inline]
    pub fn try_send(&self, record: Record<'_>) -> Result<PendingRecord, SendError> {
        Ok(self.pending(self.0.call(|writer| writer.send(&record))?))
    }

    #[inline]
    fn pending(&self, key: usize) -> PendingRecord {
        PendingRecord { shared: Some(Arc::clone(&self.0.0)), key }
    }

    /// Sends every batch without lingering, and waits until all records accepted so far have ended.
    ///
    /// # Errors
    /// The first failure that has not been reported yet, of a record whose [`PendingRecord`] was dropped.
    pub async fn flush(&self) -> Result<(), DeliveryError> {
        let id = self.0.call(|writer| {
            writer.forget_ended_transactions();
            let id = (!writer.is_closed).then(|| writer.producer.flush())?;
            Some(writer.expect(id))
        });
        if let Some(id) = id {
            Claim(&self.0, id).completion().await;
        }
        self.take_unread_failure()
    }

    fn take_unread_failure(&self) -> Result<(), DeliveryError> {
        self.0.lock(|state| state.driven.deliveries.take_unread_error()).map_or(Ok(()), Err)
    }

    /// A topic's partitions, in order. It fails as a record for that topic would.
    ///
    /// # Errors
    /// If the topic is invalid, forbidden or still missing after `metadata_timeout`, or the producer closes first.
    pub async fn partitions_for(
        &self,
        topic: impl Into<TopicRef<'_>>,
    ) -> Result<Vec<PartitionMetadata>, FailureCause> {
        let id = self.0.call(|writer| writer.producer.partitions_for(topic).map(|id| writer.expect(id)));
        match Claim(&self.0, id.map_err(FailureCause::Refused)?).completion().await {
            Some(Event::Partitions { result, .. }) => result,
            _ => Err(FailureCause::Closed),
        }
    }

    /// As [`Producer::resume`].
    pub fn resume<'a>(&self, topic: impl Into<TopicRef<'a>>, partition: Option<i32>) {
        self.0.call(|writer| writer.producer.resume(topic, partition));
    }

    /// The next [`Event::AuthenticationFailed`] or [`Event::PossibleLoss`], or `None` once the producer has closed.
    /// The last 64 are kept.
    pub async fn next_warning(&self) -> Option<Event> {
        self.0
            .until(Want::Event, |state| {
                let warning = state.driven.warnings.pop_front();
                (warning.is_some() || state.has_stopped).then_some(warning)
            })
            .await
    }

    /// As [`Producer::init_transactions`], and waits for its end.
    ///
    /// # Errors
    /// As those of [`Producer::init_transactions`], and whatever the call ends in. The [`TransactionError`] says what to do
    /// next.
    pub async fn init_transactions(&self) -> Result<(), TransactionError> {
        self.step(TransactionState::Initializing, Producer::init_transactions).await
    }

    /// As [`Producer::begin_transaction`]. The transaction is that of every clone.
    ///
    /// # Errors
    /// As those of [`Producer::begin_transaction`].
    pub fn begin_transaction(&self) -> Result<(), TransactionError> {
        self.0.call(|writer| {
            writer.forget_ended_transactions();
            writer.producer.begin_transaction()?;
            writer.step = None;
            writer.transactions += 1;
            Ok(())
        })
    }

    /// As [`Producer::send_offsets`].
    ///
    /// # Errors
    /// As those of [`Producer::send_offsets`].
    pub fn send_offsets(&self, offsets: GroupOffsets) -> Result<(), TransactionError> {
        self.0.call(|writer| writer.producer.send_offsets(offsets))
    }

    /// As [`Producer::commit_transaction`], and waits for its end.
    ///
    /// If this future is dropped the commit goes on, and the same call again gives its result, even after its end.
    /// That holds for an init and an abort too.
    ///
    /// # Errors
    /// As those of [`Producer::commit_transaction`], and whatever the call ends in. The [`TransactionError`] says what to
    /// do next.
    pub async fn commit_transaction(&self) -> Result<(), TransactionError> {
        self.step(TransactionState::Committing, Producer::commit_transaction).await
    }

    /// As [`Producer::abort_transaction`], and waits for its end.
    ///
    /// # Errors
    /// As those of [`Producer::abort_transaction`], and whatever the call ends in. The [`TransactionError`] says what to do
    /// next.
    pub async fn abort_transaction(&self) -> Result<(), TransactionError> {
        self.step(TransactionState::Aborting, Producer::abort_transaction).await
    }

    async fn step(
        &self,
        kind: TransactionState,
        start: fn(&mut Producer) -> Result<OperationId, TransactionError>,
    ) -> Result<(), TransactionError> {
        let step = self.0.call(|writer| match &writer.step {
            Some(step) if step.kind == kind => Ok(Arc::clone(step)),
            _ => start(&mut writer.producer).map(|id| {
                Arc::clone(writer.step.insert(Arc::new(Step { kind, id, result: OnceLock::new() })))
            }),
        })?;
        self.0
            .until(Want::Completion(step.id), |state| {
                let may_have_committed = kind == TransactionState::Committing;
                let cut_short =
                    || Err(TransactionError::Fatal { cause: FailureCause::Closed, may_have_committed });
                let result = step.result.get().cloned().or_else(|| state.has_stopped.then(cut_short))?;
                state.driven.step.take_if(|last| last.id == step.id);
                Some(result)
            })
            .await
    }

    /// As [`Producer::transaction_state`].
    pub fn transaction_state(&self) -> Option<TransactionState> {
        self.0.lock(|state| state.driven.producer.transaction_state())
    }

    /// As [`Producer::health`].
    pub fn health(&self) -> Health {
        self.0.lock(|state| state.driven.producer.health())
    }

    /// As [`Producer::metrics`].
    pub fn metrics(&self) -> ProducerMetrics {
        self.0.lock(|state| state.driven.producer.metrics())
    }

    /// As [`Producer::close`], for every clone, and waits for its end.
    ///
    /// # Errors
    /// As those of [`flush`](Self::flush).
    pub async fn close(&self, timeout: Duration) -> Result<(), DeliveryError> {
        self.0.close(timeout).await;
        self.take_unread_failure()
    }
}

async fn yield_once() {
    let mut has_yielded = false;
    poll_fn(|cx| {
        if std::mem::replace(&mut has_yielded, true) {
            return Poll::Ready(());
        }
        cx.waker().wake_by_ref();
        Poll::Pending
    })
    .await;
}
