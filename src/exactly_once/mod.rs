//! [`ExactlyOnce`]: consumes, transforms and produces, so that each input takes effect once.

mod output;

use std::time::Duration;

use thiserror::Error;

pub use self::output::Output;
use self::output::Overflow;
use crate::common::{BoxError, TopicPartition};
use crate::consumer::{self, Consumer, ConsumerError, Records, Revoked, UsageError};
use crate::producer::{self, FailureCause, Producer, TransactionError, TransactionState};
use crate::record::Record;

/// Runs a consumer and a transactional producer as one loop, and takes the events of both.
///
/// A transaction holds the input that has come since the last one, with its output and its offsets. It is committed when no more
/// input is at hand, or before partitions are handed over. If it fails, or partitions are lost, it is aborted and the consumer is
/// rewound. So a record may be transformed more than once, and only its output through Kafka is exactly once.
///
/// ```no_run
/// use kloop::common::PollSet;
/// use kloop::consumer::{Consumer, ConsumerConfig, IsolationLevel};
/// use kloop::exactly_once::ExactlyOnce;
/// use kloop::producer::{Producer, ProducerConfig, Record};
///
/// let config = ConsumerConfig::new("localhost:9092").group_id("shouting").auto_commit(false);
/// let mut consumer = Consumer::new(config.isolation_level(IsolationLevel::ReadCommitted))?;
/// consumer.subscribe(["words"])?;
/// let producer = Producer::new(ProducerConfig::new("localhost:9092").transactional_id("shouting-1"))?;
/// let (mut set, mut pipeline) = (PollSet::new()?, ExactlyOnce::new(consumer, producer)?);
/// pipeline.clients().into_iter().try_for_each(|client| set.add(client))?;
/// loop {
///     set.poll(&mut pipeline.clients(), None)?;
///     while let Some(outcome) = pipeline.step(|_, record, output| {
///         let loud = record.value().unwrap_or_default().to_ascii_uppercase();
///         Ok(output.send(Record::new("shouts").value(&loud))?)
///     })? {
///         println!("{outcome:?}");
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
    Transform(#[source] BoxError),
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

impl ExactlyOnce {
    /// Takes a consumer with a group and with auto-commit off, and a producer with a `transactional_id` that has not been used.
    /// To read the output of transactions, the consumer also needs `ReadCommitted`.
    pub fn new(mut consumer: Consumer, mut producer: Producer) -> Result<Self, ExactlyOnceError> {
        consumer.transaction_offsets()?;
        producer.init_transactions()?;
        let (overflow, revoked) = (Overflow::default(), Vec::new());
        Ok(Self {
            consumer,
            producer,
            input: None,
            overflow,
            revoked,
            taken: 0,
            has_waited: false,
            aborting: None,
            closing: None,
            has_closed: [false; 2],
        })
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
                self.limit_last_transaction();
                return Ok(None);
            }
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
        let Some(cause) = self.aborting.take() else {
            return (taken > 0).then_some(Outcome::Committed { records: taken });
        };
        self.consumer.rewind();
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
                (*done, self.taken) = (*done + 1, self.taken + 1);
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
        if self.closing.is_some() || self.has_waited { self.commit() } else { self.read() }
    }

    fn read(&mut self) -> Result<bool, ExactlyOnceError> {
        let is_open = self.producer.transaction_state() == Some(TransactionState::InTransaction);
        match self.consumer.next_event() {
            Some(consumer::Event::Records(records)) => {
                if !is_open {
                    self.producer.begin_transaction()?;
                }
                self.input = Some((records, 0));
            }
            Some(consumer::Event::Revoked(revoked)) if is_open => {
                self.revoked.push(revoked);
                return self.commit();
            }
            Some(consumer::Event::Lost(_)) if is_open => return self.abort(AbortCause::Rebalance),
            Some(consumer::Event::Error(error)) => return Err(error.into()),
            Some(_) => {}
            None if is_open => return self.commit(),
            None => return Ok(false),
        }
        Ok(true)
    }

    fn commit(&mut self) -> Result<bool, ExactlyOnceError> {
        let offsets = match self.consumer.transaction_offsets() {
            Err(UsageError::AssignmentEnded) => return self.abort(AbortCause::Rebalance),
            other => other?,
        };
        match self.producer.send_offsets(offsets).and_then(|()| self.producer.commit_transaction()) {
            Err(TransactionError::Abort(cause)) => self.abort(AbortCause::Failure(cause)),
            other => Ok(other.map(|_| false)?),
        }
    }

    fn abort(&mut self, cause: AbortCause) -> Result<bool, ExactlyOnceError> {
        (self.input, self.overflow, self.aborting) = (None, Overflow::default(), Some(cause));
        Ok(self.producer.abort_transaction().map(|_| false)?)
    }

    fn advance_close(&mut self, timeout: Duration) -> Option<Outcome> {
        (self.input, self.revoked) = (None, Vec::new());
        self.consumer.close(timeout);
        self.producer.close(timeout);
        while let Some(event) = self.consumer.next_event() {
            self.has_closed[0] |= matches!(event, consumer::Event::Closed);
        }
        (self.has_closed == [true; 2]).then(|| {
            self.has_closed = [false; 2];
            Outcome::Closed
        })
    }
}

#[cfg(test)]
mod tests;
