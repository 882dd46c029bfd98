//! [`Producer`]'s API, and the order of one poll. The calls that wait are in `waiting`.

#[cfg(unix)]
use std::os::fd::BorrowedFd;
use std::sync::Arc;
use std::time::{Duration, Instant};
use std::{fmt, io};

use super::accumulator::{Home, RecordAccumulator};
use super::interceptor::Interceptors;
use super::operations::Operations;
use super::outbox::Outbox;
use super::receipts::{Listener, ListenerKind};
use super::sender::Sender;
use super::timestamps::Timestamps;
use super::transactions::TransactionManager;
use super::{
    Event, FailureCause, Interceptor, Outcome, Partitioner, ProducerConfig, ProducerMetrics, Record, Refused,
    SendError, Topic, TopicRef,
};
use crate::client::{Cluster, ConfigError, NetworkClient};
use crate::common::{Life, OperationId, Pollable, Waker, after, earliest, impl_as_fd, wait_limit};
use crate::network::KSelector;

/// Writes records to Kafka, on the caller's thread.
///
/// [`send`](Self::send) copies a record into a batch and does no I/O. [`poll`](Pollable::poll) does the rest.
/// Every record that is accepted ends exactly once: in an [`Event`], in its callback, or in
/// [`send_and_wait`](Self::send_and_wait). Dropping the producer forfeits those that have not, so
/// [`close`](Self::close) it first.
///
/// ```no_run
/// use kloop::Pollable;
/// use kloop::producer::{Event, Producer, ProducerConfig, Record};
///
/// let mut producer = Producer::new(ProducerConfig::new("localhost:9092"))?;
/// let orders = producer.topic("orders")?;
/// producer.send(Record::new(&orders).key("o-17").value("paid").tag(17))?;
/// let flush = producer.flush();
/// loop {
///     producer.poll(None)?;
///     while let Some(event) = producer.next_event() {
///         match event {
///             Event::Delivered(batch) => batch.records().for_each(|record| println!("{record:?}")),
///             Event::Failed(batch) => eprintln!("{batch}"),
///             Event::Flushed { id, .. } if id == flush => return Ok(()),
///             _ => {}
///         }
///     }
/// }
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
pub struct Producer {
    pub(super) client: NetworkClient,
    pub(super) accumulator: RecordAccumulator,
    sender: Sender,
    pub(super) operations: Operations,
    pub(super) transactions: Option<Box<TransactionManager>>,
    pub(super) outbox: Outbox,
    interceptors: Interceptors,
    timestamps: Timestamps,
}

impl Producer {
    /// Checks the settings and makes a producer. It does no I/O until it is polled.
    pub fn new(config: ProducerConfig) -> Result<Self, ConfigError> {
        Self::on_selector(KSelector::new(config.client.selector.clone())?, config)
    }

    pub(crate) fn on_selector(selector: KSelector, config: ProducerConfig) -> Result<Self, ConfigError> {
        let (settings, compressor) = (config.check()?, config.compressor()?);
        let (id, timeout_ms) =
            (config.transactional_id.clone(), config.transaction_timeout.as_millis() as i32);
        let mut client = NetworkClient::on_selector(selector, config.into_client())?;
        let mut accumulator = RecordAccumulator::new(settings, compressor, &mut client);
        Ok(Self {
            transactions: id.map(|id| Box::new(TransactionManager::new(id, timeout_ms, &mut accumulator))),
            accumulator,
            sender: Sender::default(),
            operations: Operations::default(),
            outbox: Outbox::default(),
            interceptors: Interceptors::default(),
            timestamps: Timestamps::new(Arc::clone(client.clock())),
            client,
        })
    }

    /// Has your own partitioner place the records that name no partition, from now on.
    pub fn set_partitioner(&mut self, partitioner: impl Partitioner + 'static) {
        self.accumulator.chooser.custom = Some(Box::new(partitioner));
    }

    /// Adds an interceptor after the others. Add it before the first send, or it will see endings of records
    /// that it did not see go.
    pub fn add_interceptor(&mut self, interceptor: impl Interceptor + 'static) {
        self.interceptors.chain.push(Box::new(interceptor));
    }

    /// A handle on a topic. Its metadata is not fetched until it is used.
    ///
    /// # Errors
    /// If no topic can have that name.
    pub fn topic(&mut self, name: &str) -> Result<Topic, SendError> {
        let slot = self.accumulator.slot_for(&name.into())?;
        Ok(self.accumulator.topics[slot].handle.clone())
    }

    /// Accepts a record, whose result will come in an event. It never waits.
    ///
    /// # Errors
    /// [`SendError::Full`] when the budget is spent: poll, and send the record again.
    #[inline]
    pub fn send(&mut self, record: Record<'_>) -> Result<(), SendError> {
        self.accept(&record).map(drop)
    }

    /// Like [`send`](Self::send), but the result goes to `callback`, inside a later `poll`, and is in no event.
    ///
    /// If a callback panics, that poll still tells every other record's, and then resumes the panic.
    pub fn send_with<F>(&mut self, record: Record<'_>, callback: F) -> Result<(), Refused<F>>
    where
        F: FnOnce(Outcome<'_>) + Send + 'static,
    {
        match self.accept_for_listener(&record, size_of::<F>()) {
            Ok((home, charge)) => {
                let kind = ListenerKind::Callback(Box::new(callback));
                self.accumulator.listen(home, Listener { index: 0, charge, kind });
                Ok(())
            }
            Err(error) => Err(Refused { error, callback }),
        }
    }

    /// The oldest unread event. Until it is read, it counts against `buffer_memory`.
    pub fn next_event(&mut self) -> Option<Event> {
        self.outbox.pop(&mut self.accumulator.pool)
    }

    /// Sends every batch without lingering. [`Event::Flushed`] follows the endings of all records sent so far.
    pub fn flush(&mut self) -> OperationId {
        self.operations.flush(self.accumulator.hurry())
    }

    /// Asks for a topic's partitions, which come in [`Event::Partitions`] within `metadata_timeout`.
    ///
    /// # Errors
    /// If no topic can have that name.
    pub fn partitions_for<'a>(&mut self, topic: impl Into<TopicRef<'a>>) -> Result<OperationId, SendError> {
        let topic = self.topic(topic.into().name())?;
        Ok(self.operations.look_up(topic, self.client.metadata().version()))
    }

    /// Lifts a halt that `halt_on_failure` brought about, from one partition or with `None` from a whole topic.
    /// Records that fail while they wait for metadata halt the whole topic.
    ///
    /// Batches that were in flight at the halt may still have to end. A [`flush`](Self::flush) waits for them.
    pub fn resume<'a>(&mut self, topic: impl Into<TopicRef<'a>>, partition: Option<i32>) {
        if let Some(slot) = self.accumulator.find(topic.into().name()) {
            self.accumulator.resume(slot, partition);
        }
    }

    /// Refuses new records and sends the rest. Those that have not ended after `timeout` fail.
    /// An open transaction is aborted. Poll until [`Event::Closed`].
    pub fn close(&mut self, timeout: Duration) {
        self.accumulator.hurry();
        self.operations.life.close(after(self.client.now(), timeout));
    }

    /// How many records have been accepted and have not ended.
    pub fn pending_records(&self) -> u64 {
        self.accumulator.recorder.records_pending()
    }

    /// How much of `buffer_memory` is in use now.
    pub fn buffer_used(&self) -> usize {
        self.accumulator.pool.used()
    }

    /// A snapshot of the counters.
    pub fn metrics(&self) -> ProducerMetrics {
        self.accumulator.recorder.snapshot(self.buffer_used(), self.client.metrics())
    }

    /// The client beneath, for its metadata and what it knows of each connection.
    pub fn network_client(&self) -> &NetworkClient {
        &self.client
    }

    #[inline(always)]
    fn accept(&mut self, record: &Record<'_>) -> Result<Home, SendError> {
        if self.operations.life != Life::Open {
            return Err(SendError::Closed);
        } else if let Some(state) = self.accumulator.enlistment.refusal {
            return Err(SendError::NotInTransaction(state));
        }
        let cluster = self.client.metadata().cluster();
        let accepted = if self.interceptors.chain.is_empty() {
            append(&mut self.accumulator, &mut self.timestamps, record, cluster)
        } else {
            self.intercept_and_append(record)
        };
        accepted.map_err(|error| self.on_refusal(error))
    }

    #[inline(never)]
    fn intercept_and_append(&mut self, record: &Record<'_>) -> Result<Home, SendError> {
        let cluster = self.client.metadata().cluster();
        self.interceptors
            .send(record, |record| append(&mut self.accumulator, &mut self.timestamps, record, cluster))
    }

    /// Also charges for a listener that holds `bytes`, and gives that charge.
    pub(super) fn accept_for_listener(
        &mut self,
        record: &Record<'_>,
        bytes: usize,
    ) -> Result<(Home, usize), SendError> {
        let (charge, pool) = (Listener::charge_for(bytes), &mut self.accumulator.pool);
        if !pool.has_room(charge) && self.operations.life == Life::Open {
            return Err(self.on_refusal(SendError::Full));
        }
        pool.charge(charge);
        self.accept(record).map(|home| (home, charge)).inspect_err(|_| self.accumulator.pool.release(charge))
    }

    #[cold]
    fn on_refusal(&mut self, error: SendError) -> SendError {
        if error != SendError::Full {
            if let Some(manager) = &mut self.transactions {
                manager.fail_transaction(FailureCause::Refused(error.clone()), &mut self.accumulator);
            }
            return error;
        }
        self.accumulator.recorder.buffer_exhausted += 1;
        self.accumulator.hurry();
        let only_events_are_left = self.outbox.charge > 0 && self.accumulator.ledger.is_empty();
        if only_events_are_left || self.outbox.charge > self.accumulator.settings.buffer_memory / 2 {
            return SendError::UnreadEvents;
        }
        error
    }

    fn own_deadline(&self) -> Option<Instant> {
        let (accumulator, transactions) = (&self.accumulator, self.transactions.as_deref());
        let sending = earliest([
            accumulator.deadline(&self.client),
            transactions.and_then(|manager| manager.deadline(accumulator)),
        ]);
        let unreported = (!accumulator.endings.is_empty()).then_some(accumulator.now);
        let sending = sending.filter(|_| self.operations.life != Life::Closed);
        earliest([sending, unreported, self.operations.deadline(accumulator, transactions)])
    }

    fn advance_transactions(&mut self) {
        if let Some(manager) = &mut self.transactions {
            manager.advance(self.operations.life != Life::Open, &mut self.client, &mut self.accumulator);
        }
    }
}

#[inline(always)]
fn append(
    accumulator: &mut RecordAccumulator,
    timestamps: &mut Timestamps,
    record: &Record<'_>,
    cluster: &Cluster,
) -> Result<Home, SendError> {
    match record.timestamp.unwrap_or_else(|| timestamps.now()) {
        timestamp @ ..0 => Err(SendError::InvalidTimestamp(timestamp)),
        timestamp => accumulator.append(record, timestamp, cluster),
    }
}

impl Pollable for Producer {
    fn poll(&mut self, timeout: Option<Duration>) -> io::Result<()> {
        let is_running = self.operations.life != Life::Closed;
        self.accumulator.now = self.client.now();
        self.accumulator.unstage();
        // A batch whose time is up must not go out. It fails after the I/O, which may bring another's answer.
        let is_overdue = self.accumulator.next_expiry().is_some_and(|at| at <= self.accumulator.now);
        if is_running && !is_overdue {
            self.advance_transactions();
            self.sender.send(&mut self.client, &mut self.accumulator);
        }
        self.client.poll(wait_limit(timeout, self.own_deadline(), self.accumulator.now))?;

        self.accumulator.now = self.client.polled_at();
        if is_running {
            self.sender.collect(
                &mut self.client,
                &mut self.accumulator,
                &mut self.operations,
                self.transactions.as_deref_mut(),
            );
            self.accumulator.advance(&self.client);
            self.advance_transactions();
            if is_overdue {
                self.sender.send(&mut self.client, &mut self.accumulator);
            }
        }
        let Self { client, accumulator, operations, .. } = self;
        operations.advance(client, accumulator, self.transactions.as_deref_mut());
        self.timestamps.forget();
        self.outbox.dispatch(&mut accumulator.endings, &mut self.interceptors, &mut accumulator.pool);
        self.outbox.resume_panic(&mut accumulator.panic);
        Ok(())
    }

    fn next_deadline(&self) -> Option<Instant> {
        earliest([self.own_deadline(), self.client.next_deadline()])
    }

    fn waker(&self) -> Waker {
        self.client.waker()
    }

    #[cfg(unix)]
    fn poll_fd(&self) -> BorrowedFd<'_> {
        self.client.poll_fd()
    }
}

impl_as_fd!(Producer);

impl Drop for Producer {
    fn drop(&mut self) {
        let (records, events) = (self.pending_records(), self.outbox.unread_failures());
        if records > 0 || events > 0 {
            log::warn!(
                "a producer was dropped with {records} records that had not ended, and {events} unread failures"
            );
        }
        self.client.shut_down();
        self.interceptors.close();
    }
}

impl fmt::Debug for Producer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Producer")
            .field("client", &self.client)
            .field("pending_records", &self.pending_records())
            .field("state", &self.operations.life)
            .finish_non_exhaustive()
    }
}
