//! [`Producer`]'s calls. `accepting` has the order of one send, `polling` that of one poll, and `waiting` the calls that wait.

use std::collections::BTreeSet;
use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use super::accumulator::RecordAccumulator;
use super::delivery::{DeliveryReports, ListenerKind};
use super::guarantee::Guarantee;
use super::idempotence::ProducerId;
use super::interceptor::Interceptors;
use super::metadata::MetadataFollower;
use super::operations::Operations;
use super::partitioning::Placer;
use super::sender::Sender;
use super::timestamps::Timestamps;
use super::transactions::TransactionManager;
use super::{
    Event, Interceptor, Outcome, Partitioner, ProducerConfig, ProducerMetrics, Record, Refused, SendError,
    Topic, TopicRef,
};
use crate::client::{ConfigError, NetworkClient};
use crate::common::{Life, NodeId, OperationId, after, millis};
use crate::io::{Host, MioHost};
use crate::record::BatchReader;

/// Writes records to Kafka, on the caller's thread.
///
/// [`send`](Self::send) copies a record into a batch and does no I/O. [`poll`](crate::Pollable::poll) does the rest.
/// Every record that is accepted ends exactly once: in an [`Event`], in its callback, or in
/// [`send_and_wait`](Self::send_and_wait). Dropping the producer forfeits those that have not, so
/// [`close`](Self::close) it first.
///
#[cfg_attr(feature = "testkit", doc = "```")]
#[cfg_attr(not(feature = "testkit"), doc = "```ignore")]
/// # let (_cluster, servers) = include!(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/support/example_cluster.rs"));
/// use kloop::Pollable;
/// use kloop::producer::{Event, Producer, ProducerConfig, Record};
///
/// let mut producer = Producer::new(ProducerConfig::new(&servers))?;
/// let orders = producer.topic("orders")?;
/// producer.send(Record::new(&orders).key("o-17").value("paid").tag(17))?;
/// let flush = producer.flush();
/// loop {
///     producer.poll(None)?;
///     while let Some(event) = producer.next_event() {
///         match event {
///             Event::Delivered(batch) => println!("{} records are stored", batch.record_count()),
///             Event::Failed(batch) => eprintln!("{batch}"),
///             Event::Flushed { id, .. } if id == flush => return Ok(()),
///             _ => {}
///         }
///     }
/// }
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[doc(alias("KafkaProducer", "BaseProducer", "ThreadedProducer"))]
pub struct Producer {
    pub(super) life: Life,
    pub(super) client: NetworkClient,
    pub(super) interceptors: Interceptors,
    pub(super) timestamps: Timestamps,
    /// For forwarded batches that must be rebuilt.
    pub(super) unpacker: Option<Box<BatchReader>>,
    pub(super) placer: Placer,
    pub(super) accumulator: RecordAccumulator,
    pub(super) guarantee: Guarantee,
    pub(super) sender: Sender,
    pub(super) metadata: MetadataFollower,
    pub(super) operations: Operations,
    pub(super) reports: DeliveryReports,
    /// How often `settle` has run.
    settlements: u64,
    /// Brokers whose refusal of a login has been reported.
    pub(super) refusing: BTreeSet<NodeId>,
}

impl Producer {
    /// Checks the settings and makes a producer. It does no I/O until it is polled.
    ///
    /// # Errors
    /// If a setting is out of range or conflicts with another, or an entry of the bootstrap list is no address. The error
    /// names it. Also if the system refuses a poller.
    pub fn new(config: ProducerConfig) -> Result<Self, ConfigError> {
        Self::on_host(MioHost::new()?, config)
    }

    /// Like [`new`](Self::new), on another [`Host`].
    ///
    /// # Errors
    /// If a setting is out of range or conflicts with another, or an entry of the bootstrap list is no address. The error
    /// names it.
    pub fn on_host(host: impl Into<Box<dyn Host>>, config: ProducerConfig) -> Result<Self, ConfigError> {
        let settings = config.check()?;
        let compressor = config.compressor()?;
        let transactional_id = config.transactional_id.clone();
        let transaction_timeout_ms = millis(config.transaction_timeout);
        let mut client = NetworkClient::on_host(host, config.into_client())?;
        let mut rng = client.fork_rng();
        let backoff = settings.retry_backoff;
        let guarantee = match transactional_id {
            Some(id) => Guarantee::Transactions(Box::new(TransactionManager::new(
                id,
                transaction_timeout_ms,
                backoff,
                rng.fork(),
            ))),
            None if settings.is_idempotent => Guarantee::Idempotence(ProducerId::new(backoff, rng.fork())),
            None => Guarantee::None,
        };
        Ok(Self {
            life: Life::Open,
            interceptors: Interceptors::default(),
            timestamps: Timestamps::new(Arc::clone(client.clock())),
            unpacker: None,
            placer: Placer::new(settings, Arc::clone(client.clock()), rng.fork()),
            accumulator: RecordAccumulator::new(settings, Arc::clone(client.clock())),
            guarantee,
            sender: Sender::new(settings, compressor, rng),
            metadata: MetadataFollower::default(),
            operations: Operations::default(),
            reports: DeliveryReports::default(),
            settlements: 0,
            refusing: BTreeSet::new(),
            client,
        })
    }

    /// Has your own partitioner place the records that name no partition, from now on.
    pub fn set_partitioner(&mut self, partitioner: impl Partitioner + 'static) {
        self.placer.set_partitioner(Box::new(partitioner));
    }

    /// Adds an interceptor after the others. Add it before the first send, or it will see delivery reports of records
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
        Ok(self.accumulator.topics()[slot].handle().clone())
    }

    /// Accepts a record, whose result will come in an event. It never waits.
    ///
    /// # Errors
    /// [`SendError::Full`] when the budget is spent: poll, and send the record again. Also if the record is too large, its
    /// topic, partition or timestamp is invalid, its partition is halted, no transaction is open for it, or the producer is closing.
    #[doc(alias = "produce")]
    #[inline]
    pub fn send(&mut self, record: Record<'_>) -> Result<(), SendError> {
        self.accept(&record).map(drop)
    }

    /// A value that stays the same over a send which cannot have brought the next deadline forward.
    #[cfg(all(unix, feature = "runtime"))]
    #[inline]
    pub(crate) fn schedule_version(&self) -> impl PartialEq + use<> {
        (self.settlements, self.accumulator.deadline())
    }

    /// Like [`send`](Self::send), but the result goes to `callback`, inside a later `poll`, and is in no event.
    ///
    /// If a callback panics, that poll still tells every other record's, and then resumes the panic.
    ///
    /// # Errors
    /// As those of [`send`](Self::send). The error has the callback, which has not been called.
    #[doc(alias = "Callback")]
    pub fn send_with<F>(&mut self, record: Record<'_>, callback: F) -> Result<(), Refused<F>>
    where
        F: FnOnce(Outcome<'_>) + Send + 'static,
    {
        match self.accept_for_listener(&record, size_of::<F>()) {
            Ok((home, charge)) => {
                let kind = ListenerKind::Callback(Box::new(callback));
                self.listen(home, charge, kind);
                Ok(())
            }
            Err(error) => Err(Refused { error, callback }),
        }
    }

    /// The oldest unread event. Until it is read, it counts against `buffer_memory`.
    pub fn next_event(&mut self) -> Option<Event> {
        self.reports.pop(self.accumulator.pool())
    }

    /// Sends every batch without lingering. [`Event::Flushed`] follows the delivery reports of all records sent so far.
    pub fn flush(&mut self) -> OperationId {
        let mark = self.hurry();
        self.operations.flush(mark)
    }

    /// Asks for a topic's partitions, which come in [`Event::Partitions`] within `metadata_timeout`.
    ///
    /// # Errors
    /// If no topic can have that name.
    #[doc(alias = "partitionsFor")]
    pub fn partitions_for<'a>(&mut self, topic: impl Into<TopicRef<'a>>) -> Result<OperationId, SendError> {
        let topic = self.topic(topic.into().name())?;
        Ok(self.operations.look_up(topic, self.client.metadata().version()))
    }

    /// Lifts a halt that `halt_on_failure` brought about, from one partition or with `None` from a whole topic.
    /// Records that fail while they wait for metadata halt the whole topic.
    ///
    /// Batches that were in flight at the halt may still have to end. A [`flush`](Self::flush) waits for them.
    pub fn resume<'a>(&mut self, topic: impl Into<TopicRef<'a>>, partition: Option<i32>) {
        if let Some(slot) = self.accumulator.topics().find(topic.into().name()) {
            self.accumulator.resume(slot, partition);
        }
    }

    /// Refuses new records and sends the rest. Those that have not ended after `timeout` fail.
    /// An open transaction is aborted. Poll until [`Event::Closed`].
    pub fn close(&mut self, timeout: Duration) {
        self.hurry();
        self.life.close(after(self.client.now(), timeout));
    }

    /// How many records have been accepted and have not ended.
    pub fn pending_records(&self) -> u64 {
        let counters = self.reports.counters();
        counters.accepted - counters.delivered - counters.failed
    }

    /// How much of `buffer_memory` is in use now.
    pub fn buffer_used(&self) -> usize {
        self.accumulator.buffer_used()
    }

    /// Whether it holds enough to keep every connection busy, so that more records would only wait in memory.
    ///
    /// [`send`](Self::send) still takes them, up to `buffer_memory`. A loop that could send faster than the brokers store,
    /// such as one that reads a file, saves memory and CPU by polling and reading events while this is true.
    /// It is false while records only linger or wait for metadata, so `send` can still be full.
    #[inline]
    pub fn is_saturated(&self) -> bool {
        // If every batch only lingers, a caller that held back would wait out the linger for nothing.
        self.buffer_used() >= self.sender.routes.capacity()
            && (self.accumulator.is_oldest_due() || self.sender.is_busy(self.accumulator.now()))
    }

    #[cfg(all(unix, feature = "runtime"))]
    pub(crate) fn buffer_free(&self) -> usize {
        self.accumulator.settings().buffer_memory.saturating_sub(self.buffer_used())
    }

    /// A snapshot of the counters.
    pub fn metrics(&self) -> ProducerMetrics {
        ProducerMetrics::new(
            self.reports.counters(),
            self.sender.counters(),
            self.buffer_used(),
            self.client.metrics(),
        )
    }

    /// The client beneath, for its metadata and what it knows of each connection.
    pub fn network_client(&self) -> &NetworkClient {
        &self.client
    }

    /// Ends the linger of every record sent so far, and returns a mark that covers them.
    pub(super) fn hurry(&mut self) -> u64 {
        let mark = self.accumulator.hurry();
        self.settle();
        mark
    }

    /// Passes on what waits in the parts' queues. It follows everything that may have changed a batch.
    #[inline(never)]
    pub(super) fn settle(&mut self) {
        self.settlements += 1;
        let Self { accumulator, guarantee, sender, reports, .. } = self;
        let now = accumulator.now();
        for warning in sender.take_warnings() {
            reports.announce(warning, 0, accumulator.pool());
        }
        while let Some((topic, batch)) = accumulator.pop_finished() {
            guarantee.on_finished(&batch);
            reports.on_finished(topic, batch, accumulator.pool(), now);
        }
        for (id, result) in
            guarantee.transactions_mut().map(TransactionManager::take_results).unwrap_or_default()
        {
            if result.is_err() {
                reports.on_transaction_error(now);
            }
            reports.announce(Event::Transaction { id, result }, 0, accumulator.pool());
        }
        sender.routes.schedule(accumulator, guarantee);
    }
}

impl Drop for Producer {
    fn drop(&mut self) {
        let records = self.pending_records();
        let events = self.reports.unread_failures();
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
            .field("state", &self.life)
            .finish_non_exhaustive()
    }
}
