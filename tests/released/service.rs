//! A service that consumes, transforms and produces at least once, on one thread.

use std::collections::{HashMap, VecDeque};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use kloop::Pollable;
use kloop::client::ClientConfig;
use kloop::common::{BoxError, OperationId, PollSet, Waker};
use kloop::consumer::{self, Consumer, ConsumerConfig, OffsetReset, Records, Revoked};
use kloop::producer::{self, Producer, Record, SendError, Topic};
use kloop::security::{Credentials, Pem, Scram, TlsClientConfig};

const CLOSE_TIMEOUT: Duration = Duration::from_secs(30);

/// The settings for a cluster that requires TLS and SCRAM.
pub(crate) fn client_config(servers: &str, roots: Pem, user: Credentials) -> Result<ClientConfig, BoxError> {
    let tls = TlsClientConfig::new().roots(roots).build()?;
    Ok(ClientConfig::new(servers).tls(tls).sasl(Scram::sha_512(user)))
}

/// Asks a [`Service`] to stop, from any thread.
pub(crate) struct Stopper {
    requested: Arc<AtomicBool>,
    waker: Waker,
}

impl Stopper {
    pub(crate) fn stop(&self) {
        self.requested.store(true, Ordering::Release);
        self.waker.wake();
    }
}

/// Copies one topic to another, with each value in upper case.
pub(crate) struct Service {
    consumer: Consumer,
    producer: Producer,
    output: Topic,
    stop_requested: Arc<AtomicBool>,
    /// Input that waits for room in the producer. The consumer's budget bounds it.
    unsent: VecDeque<Records>,
    /// How many records of the first of `unsent` the producer has already taken.
    taken: usize,
    /// Input whose results are on their way, by the flush that follows them.
    unacknowledged: HashMap<OperationId, Records>,
    /// Held until the input at hand is done, so that the last commit covers it.
    revoked: Vec<Revoked>,
}

impl Service {
    pub(crate) fn new(
        client: ClientConfig,
        group: &str,
        input: &str,
        output: &str,
    ) -> Result<Self, BoxError> {
        let config = ConsumerConfig::from(client.clone()).group_id(group).offset_reset(OffsetReset::Earliest);
        let mut consumer = Consumer::new(config)?;
        consumer.subscribe([input])?;
        let mut producer = Producer::new(client.into())?;
        let output = producer.topic(output)?;
        Ok(Self {
            consumer,
            producer,
            output,
            stop_requested: Arc::default(),
            unsent: VecDeque::new(),
            taken: 0,
            unacknowledged: HashMap::new(),
            revoked: Vec::new(),
        })
    }

    pub(crate) fn stopper(&self) -> Stopper {
        Stopper { requested: Arc::clone(&self.stop_requested), waker: self.consumer.waker() }
    }

    /// Runs until it is stopped or fails. Either way it commits what was acknowledged, and leaves the group.
    pub(crate) fn run(mut self) -> Result<(), BoxError> {
        let outcome = self.pump();
        self.revoked.clear();
        let left = self.consumer.close_and_wait(CLOSE_TIMEOUT);
        let closed = self.producer.close_and_wait(CLOSE_TIMEOUT);
        outcome?;
        Ok(left.and(closed)?)
    }

    /// The event loop. Once asked to stop, it takes no more input and finishes what it has.
    fn pump(&mut self) -> Result<(), BoxError> {
        let mut set = PollSet::new()?;
        set.add(&self.consumer)?;
        set.add(&self.producer)?;
        loop {
            set.poll(&mut [&mut self.consumer, &mut self.producer], None)?;
            if self.stop_requested.swap(false, Ordering::Acquire) {
                self.consumer.close(CLOSE_TIMEOUT);
            }
            self.read_acknowledgements()?;
            while let Some(event) = self.consumer.next_event() {
                match event {
                    consumer::Event::Records(records) => self.unsent.push_back(records),
                    consumer::Event::Revoked(revoked) => self.revoked.push(revoked),
                    consumer::Event::Error(error) => return Err(error.into()),
                    consumer::Event::Closed => return Ok(()),
                    // Work on lost partitions goes on, which costs at most some duplicates.
                    _ => {}
                }
            }
            self.send_results()?;
            if self.unsent.is_empty() && self.unacknowledged.is_empty() {
                self.revoked.clear();
            }
        }
    }

    /// Transforms and sends the input, for as long as the producer has room.
    fn send_results(&mut self) -> Result<(), SendError> {
        while let Some(records) = self.unsent.front() {
            for input in records.iter().skip(self.taken) {
                let value = input.value().map(<[u8]>::to_ascii_uppercase);
                let result =
                    Record::new(&self.output).nullable_key(input.key()).nullable_value(value.as_deref());
                match self.producer.send(result) {
                    Ok(()) => self.taken += 1,
                    Err(SendError::Full | SendError::UnreadEvents) => return Ok(()),
                    Err(error) => return Err(error),
                }
            }
            self.taken = 0;
            let flush = self.producer.flush();
            self.unacknowledged.extend(self.unsent.pop_front().map(|records| (flush, records)));
        }
        Ok(())
    }

    /// Marks input as done, which lets auto-commit pass it, once all its results are in the log.
    fn read_acknowledgements(&mut self) -> Result<(), BoxError> {
        while let Some(event) = self.producer.next_event() {
            match event {
                // A failure comes before the flush that covers it, so its input is never marked.
                producer::Event::Failed(batch) => return Err(batch.into()),
                producer::Event::Flushed { id, .. } => {
                    if let Some(records) = self.unacknowledged.remove(&id) {
                        records.done();
                    }
                }
                _ => {}
            }
        }
        Ok(())
    }
}
