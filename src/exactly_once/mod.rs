//! [`ExactlyOnce`]: consumes, transforms and produces, so that each input takes effect once.

mod output;
mod stall;

use std::collections::VecDeque;
use std::time::{Duration, Instant};

use thiserror::Error;

pub use self::output::Output;
use self::output::Overflow;
use self::stall::CoordinatorStall;
use crate::common::{BoxError, GroupOffsets, TopicPartition, after};
use crate::consumer::{self, Consumer, ConsumerError, Notice, Records, Revoked, UsageError};
use crate::producer::{self, FailureCause, Producer, TransactionError, TransactionState};
use crate::record::Record;

/// How long a transaction takes in a backlog, if no commit interval is set.
const LONGEST_BY_DEFAULT: Duration = Duration::from_millis(100);
/// How many notices are kept for `next_notice`. All are logged.
const MAX_NOTICES: usize = 1000;

/// Runs a consumer and a transactional producer as one loop, and takes the events of both.
///
/// A transaction holds the input that has come since the last one, with its output and its offsets. It is committed when no more
/// input is at hand or after the [commit interval](Self::commit_interval), and before partitions go to another member.
/// If it fails, or partitions are lost, it is aborted and the consumer is
/// rewound. So a record may be transformed more than once, and only its output through Kafka is exactly once.
///
#[cfg_attr(all(unix, feature = "testkit"), doc = "```")]
#[cfg_attr(not(all(unix, feature = "testkit")), doc = "```ignore")]
/// # let (_cluster, servers) = include!(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/support/example_cluster.rs"));
/// use kloop::common::PollSet;
/// use kloop::consumer::{Consumer, ConsumerConfig, OffsetReset};
/// use kloop::exactly_once::ExactlyOnce;
/// use kloop::producer::{Producer, ProducerConfig, Record};
///
/// let config = ConsumerConfig::new(&servers).group_id("shouting").auto_commit(false);
/// let mut consumer = Consumer::new(config.offset_reset(OffsetReset::Earliest))?;
/// consumer.subscribe(["orders"])?;
/// let producer = Producer::new(ProducerConfig::new(&servers).transactional_id("shouting-1"))?;
/// let (mut set, mut pipeline) = (PollSet::new()?, ExactlyOnce::new(consumer, producer)?);
/// pipeline.clients().into_iter().try_for_each(|client| set.add(client))?;
/// loop {
///     let stepped = pipeline.step(|_, record, output| {
///         let loud = record.value().unwrap_or_default().to_ascii_uppercase();
///         Ok(output.send(Record::new("audit").value(&loud))?)
///     });
///     match stepped {
/// #       Ok(Some(kloop::exactly_once::Outcome::Committed { .. })) => return Ok(()),
///         Ok(Some(outcome)) => println!("{outcome:?}"),
///         Ok(None) => set.poll(&mut pipeline.clients(), None)?,
///         Err(error) if error.is_retriable() => eprintln!("{error}"),
///         Err(error) => return Err(error.into()),
///     }
///     while let Some(notice) = pipeline.next_notice() {
///         eprintln!("{notice}");
///     }
/// }
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Debug)]
pub struct ExactlyOnce {
    consumer: Consumer,
    producer: Producer,
    /// The records being worked on, and how many of them have been.
    input: Option<(Records, usize)>,
    overflow: Overflow,
    /// Held until the transaction has ended, so that the next owner starts just after it.
    revoked: Vec<Revoked>,
    /// How many records the open transaction has taken in.
    taken: u64,
    /// It has had to wait for room. The input may then never run dry, so it is committed at the next chance.
    has_waited: bool,
    commit_interval: Option<Duration>,
    /// When the open transaction is to be committed at the latest.
    commit_at: Instant,
    /// The offsets of the transaction that is being committed.
    committing: Option<GroupOffsets>,
    notices: VecDeque<Notice>,
    stall: CoordinatorStall,
    /// Why it is being aborted.
    aborting: Option<AbortCause>,
    /// The time that `close` gave the clients.
    closing: Option<Duration>,
    has_closed: [bool; 2],
}

/// How a transaction, or the whole loop, has ended.
#[derive(Debug)]
#[non_exhaustive]
pub enum Outcome {
    /// The transaction has taken effect.
    #[non_exhaustive]
    Committed {
        /// How many input records it took in.
        records: u64,
    },
    /// The input will be read again from the committed offsets. A cause that keeps coming back needs you to step in.
    Aborted(AbortCause),
    /// [`close`](ExactlyOnce::close) has ended.
    Closed,
}

/// Why a transaction was aborted.
#[derive(Debug, Error)]
#[non_exhaustive]
pub enum AbortCause {
    /// The group took partitions away first.
    #[error("the consumer's partitions were lost")]
    Rebalance,
    /// A record or the offsets were refused.
    #[error(transparent)]
    Failure(FailureCause),
    /// Your own code gave this error.
    #[error("the transform failed: {0}")]
    Transform(BoxError),
}

/// Why the loop cannot go on as it is.
#[derive(Debug, Error)]
#[non_exhaustive]
pub enum ExactlyOnceError {
    /// The producer cannot be used. Drop it all, and start anew.
    #[error(transparent)]
    Transaction(#[from] TransactionError),
    /// The consumer has reported this. The loop may go on, once you have dealt with it.
    #[error(transparent)]
    Consumer(#[from] ConsumerError),
    /// The consumer has no group, or commits by itself.
    #[error(transparent)]
    Usage(#[from] UsageError),
}

impl ExactlyOnceError {
    /// Whether the loop goes on by itself, so that you should log this and call [`step`](ExactlyOnce::step) again.
    pub fn is_retriable(&self) -> bool {
        match self {
            Self::Consumer(error) => error.is_retriable(),
            Self::Transaction(error) => matches!(error, TransactionError::Retry(_)),
            Self::Usage(_) => false,
        }
    }
}

impl ExactlyOnce {
    /// Takes a consumer with a group and with auto-commit off, and a producer with a `transactional_id` that has not been used.
    /// The consumer reads with `ReadCommitted` from now on, whatever its settings said.
    ///
    /// # Errors
    /// If the consumer has no group or commits by itself, or the producer has no `transactional_id` or has been
    /// initialized.
    pub fn new(mut consumer: Consumer, mut producer: Producer) -> Result<Self, ExactlyOnceError> {
        consumer.enter_pipeline()?;
        _ = producer.init_transactions()?;
        let overflow = Overflow::default();
        let revoked = Vec::new();
        Ok(Self {
            commit_at: consumer.network_client().now(),
            consumer,
            producer,
            input: None,
            overflow,
            revoked,
            taken: 0,
            has_waited: false,
            commit_interval: None,
            committing: None,
            notices: VecDeque::new(),
            stall: CoordinatorStall::default(),
            aborting: None,
            closing: None,
            has_closed: [false; 2],
        })
    }

    /// Keeps each transaction open for this long from its first record, and for at most half the `transaction_timeout`.
    ///
    /// Longer transactions cost the brokers less, but readers see the output later and an abort repeats more work. By
    /// default a transaction is committed when no more input is at hand, or after 100 ms of it. Kafka Streams'
    /// `commit.interval.ms`.
    #[must_use]
    pub fn commit_interval(self, interval: Duration) -> Self {
        let longest = self.producer.transaction_timeout() / 2;
        Self { commit_interval: Some(interval.min(longest)), ..self }
    }

    /// The oldest of the consumer's notices that [`step`](Self::step) has come across, such as a stall. The last 1,000 are kept.
    pub fn next_notice(&mut self) -> Option<Notice> {
        self.notices.pop_front()
    }

    /// The two clients, to poll.
    pub fn clients(&mut self) -> [&mut dyn crate::Pollable; 2] {
        [&mut self.consumer, &mut self.producer]
    }

    /// The consumer, to seek past a bad batch or to pause. Leave its events and its commits to the loop.
    /// An abort goes back to the committed offsets, so repeat a seek that no commit has followed.
    pub fn consumer_mut(&mut self) -> &mut Consumer {
        &mut self.consumer
    }

    /// The consumer.
    pub fn consumer(&self) -> &Consumer {
        &self.consumer
    }

    /// The producer.
    pub fn producer(&self) -> &Producer {
        &self.producer
    }

    /// Commits what has been taken in and closes the producer within `timeout`, and then gives the consumer as long.
    /// Go on until [`Outcome::Closed`]. A commit that is cut short is reported as a fatal error first.
    pub fn close(&mut self, timeout: Duration) {
        self.closing = Some(timeout);
    }

    /// Does what can be done without I/O, and passes each new record to `transform`. After a poll, call it until it gives `None`.
    ///
    /// # Errors
    /// If the producer has failed for good, or the consumer has reported an error. After one that is retriable, call it
    /// again. An error from `transform` only aborts the transaction.
    pub fn step(
        &mut self,
        mut transform: impl FnMut(&TopicPartition, Record<'_>, &mut Output<'_>) -> Result<(), BoxError>,
    ) -> Result<Option<Outcome>, ExactlyOnceError> {
        loop {
            while let Some(event) = self.producer.next_event() {
                match event {
                    producer::Event::Transaction { result: Ok(()), .. } => match self.on_ended() {
                        None => {}
                        outcome => return Ok(outcome),
                    },
                    producer::Event::Transaction { result: Err(TransactionError::Abort(_)), .. } => {}
                    producer::Event::Transaction { result: Err(error), .. } => return Err(error.into()),
                    producer::Event::Closed => self.has_closed[1] = true,
                    _ => {}
                }
            }
            self.watch_coordinator();
            let goes_on = match (
                self.producer.transaction_state(),
                self.producer.transaction_error().cloned(),
                self.closing,
            ) {
                (Some(TransactionState::Committing | TransactionState::Aborting), ..) => false,
                (Some(TransactionState::InTransaction), ..) => self.work(&mut transform)?,
                (_, Some(TransactionError::Abort(cause)), _) => self.abort(AbortCause::Failure(cause))?,
                (.., Some(timeout)) => return Ok(self.advance_close(timeout)),
                (_, Some(error), _) => return Err(error.into()),
                (Some(TransactionState::Ready), ..) => self.read()?,
                (Some(TransactionState::Uninitialized), ..) => {
                    self.producer.init_transactions().map(|_| false)?
                }
                _ => false,
            };
            if !goes_on {
                self.watch_coordinator();
                self.limit_last_transaction();
                return Ok(None);
            }
        }
    }

    fn watch_coordinator(&mut self) {
        if let Some(notice) = self.stall.review(&self.producer, &mut self.consumer) {
            log::warn!("{notice}");
            self.keep(notice);
        }
    }

    /// A commit or an abort is retried until the producer has closed, so its time to close starts with them.
    fn limit_last_transaction(&mut self) {
        if let (Some(timeout), Some(TransactionState::Committing | TransactionState::Aborting)) =
            (self.closing, self.producer.transaction_state())
        {
            self.producer.close(timeout);
        }
    }

    fn on_ended(&mut self) -> Option<Outcome> {
        self.revoked.clear();
        self.has_waited = false;
        let taken = std::mem::take(&mut self.taken);
        let stored = self.committing.take().filter(|_| self.aborting.is_none());
        self.consumer.on_transaction_end(stored.as_ref());
        let Some(cause) = self.aborting.take() else {
            return (taken > 0).then_some(Outcome::Committed { records: taken });
        };
        // A transaction that only renewed the offsets has nothing to repeat, and the next renewal follows by itself.
        let had_input = taken > 0 || self.input.is_some();
        if !had_input && !self.consumer.lacks_any_start() && matches!(cause, AbortCause::Failure(_)) {
            log::warn!("the group's offsets were not renewed: {cause}");
            return None;
        }
        self.consumer.rewind();
        // Before the rewind, dropping these would have been reported as a forgotten `done`.
        self.input = None;
        Some(Outcome::Aborted(cause))
    }

    /// This and the next three say whether there may be more to do at once.
    fn work(
        &mut self,
        transform: &mut impl FnMut(&TopicPartition, Record<'_>, &mut Output<'_>) -> Result<(), BoxError>,
    ) -> Result<bool, ExactlyOnceError> {
        let mut output = Output::new(&mut self.producer, &mut self.overflow);
        if let Some((records, done)) = self.input.as_mut().filter(|_| output.catch_up()) {
            for record in records.iter().skip(*done) {
                if let Err(error) = transform(records.partition(), record, &mut output) {
                    return self.abort(AbortCause::Transform(error));
                }
                *done += 1;
                self.taken += 1;
                if !output.catch_up() {
                    break;
                }
            }
        }
        let has_caught_up = output.catch_up();
        if self.producer.transaction_state() != Some(TransactionState::InTransaction) {
            return Ok(true);
        } else if !has_caught_up {
            self.has_waited = true;
            return Ok(false);
        }
        if self.input.as_ref().is_some_and(|(records, done)| *done < records.record_count()) {
            return Ok(true);
        }
        self.input.take().inspect(|(records, _)| records.done());
        let is_due = self.commit_at <= self.consumer.network_client().now();
        if self.closing.is_some() || self.has_waited || is_due { self.commit() } else { self.read() }
    }

    fn read(&mut self) -> Result<bool, ExactlyOnceError> {
        let is_open = self.producer.transaction_state() == Some(TransactionState::InTransaction);
        match self.consumer.next_event() {
            Some(consumer::Event::Records(records)) => {
                if !is_open {
                    self.begin()?;
                }
                self.input = Some((records, 0));
            }
            Some(consumer::Event::Revoked(revoked)) if is_open => {
                self.revoked.push(revoked);
                return self.commit();
            }
            Some(consumer::Event::Lost(_)) if is_open => return self.abort(AbortCause::Rebalance),
            Some(consumer::Event::Error(error)) => return Err(error.into()),
            Some(consumer::Event::Notice(notice)) => self.keep(notice),
            Some(_) => {}
            // A partition's start must be stored before its first record comes, and quiet offsets before they expire.
            None if self.consumer.has_offsets_due() && (!is_open || self.consumer.lacks_any_start()) => {
                if !is_open {
                    self.begin()?;
                }
                return self.commit();
            }
            None if !is_open => return Ok(false),
            None if self.commit_interval.is_none() && self.consumer.is_drained() => return self.commit(),
            None => {
                self.consumer.wake_by(self.commit_at);
                return Ok(false);
            }
        }
        Ok(true)
    }

    fn begin(&mut self) -> Result<(), TransactionError> {
        let now = self.consumer.network_client().now();
        self.commit_at = after(now, self.commit_interval.unwrap_or(LONGEST_BY_DEFAULT));
        self.producer.begin_transaction()
    }

    fn keep(&mut self, notice: Notice) {
        if self.notices.len() == MAX_NOTICES {
            self.notices.pop_front();
        }
        self.notices.push_back(notice);
    }

    fn commit(&mut self) -> Result<bool, ExactlyOnceError> {
        let offsets = match self.consumer.transaction_offsets() {
            Err(UsageError::AssignmentEnded) => return self.abort(AbortCause::Rebalance),
            other => other?,
        };
        self.consumer.on_transaction_commit();
        self.committing = Some(offsets.clone());
        match self.producer.send_offsets(offsets).and_then(|()| self.producer.commit_transaction()) {
            Err(TransactionError::Abort(cause)) => self.abort(AbortCause::Failure(cause)),
            other => Ok(other.map(|_| false)?),
        }
    }

    fn abort(&mut self, cause: AbortCause) -> Result<bool, ExactlyOnceError> {
        self.overflow = Overflow::default();
        self.aborting = Some(cause);
        Ok(self.producer.abort_transaction().map(|_| false)?)
    }

    fn advance_close(&mut self, timeout: Duration) -> Option<Outcome> {
        self.input = None;
        self.revoked = Vec::new();
        self.consumer.close(timeout);
        self.producer.close(timeout);
        while let Some(event) = self.consumer.next_event() {
            match event {
                consumer::Event::Notice(notice) => self.keep(notice),
                consumer::Event::Closed => self.has_closed[0] = true,
                _ => {}
            }
        }
        (self.has_closed == [true; 2]).then(|| {
            self.has_closed = [false; 2];
            Outcome::Closed
        })
    }
}

#[cfg(test)]
mod tests;
