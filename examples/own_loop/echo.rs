//! The service. It never waits, so it fits any loop that can watch a descriptor and keep a deadline.

use std::io::ErrorKind;
use std::net::{SocketAddr, UdpSocket};
use std::os::fd::{AsRawFd, RawFd};
use std::time::{Duration, Instant};

use kloop::Pollable;
use kloop::consumer::{self, Consumer, ConsumerConfig, OffsetReset, Records};
use kloop::producer::{self, Producer, ProducerConfig, Record, SendError, Topic};

use crate::Result;

/// So that a flood of datagrams leaves the clients their turn.
const DATAGRAMS_PER_TURN: usize = 256;

pub(crate) struct Echo {
    socket: UdpSocket,
    has_more_datagrams: bool,
    producer: Producer,
    topic: Topic,
    consumer: Consumer,
}

impl Echo {
    pub(crate) fn new(servers: &str, topic: &str, group: &str) -> Result<Self> {
        let mut consumer =
            Consumer::new(ConsumerConfig::new(servers).group_id(group).offset_reset(OffsetReset::Earliest))?;
        consumer.subscribe([topic])?;
        let mut producer = Producer::new(ProducerConfig::new(servers))?;
        let (topic, socket) = (producer.topic(topic)?, UdpSocket::bind("127.0.0.1:0")?);
        socket.set_nonblocking(true)?;
        println!("{}", socket.local_addr()?);
        Ok(Self { socket, has_more_datagrams: false, producer, topic, consumer })
    }

    /// Each client has one, however many brokers it talks to. They stay the same for as long as this lives.
    pub(crate) fn descriptors(&self) -> [RawFd; 3] {
        [self.socket.as_raw_fd(), self.producer.as_raw_fd(), self.consumer.as_raw_fd()]
    }

    /// How long the loop may wait for them.
    pub(crate) fn timeout(&self) -> Option<Duration> {
        let now = Instant::now();
        let deadlines = [
            self.has_more_datagrams.then_some(now),
            self.producer.next_deadline(),
            self.consumer.next_deadline(),
        ];
        deadlines.into_iter().flatten().min().map(|at| at.saturating_duration_since(now))
    }

    pub(crate) fn turn(&mut self) -> Result<()> {
        self.read_datagrams()?;
        self.producer.poll(Some(Duration::ZERO))?;
        while let Some(event) = self.producer.next_event() {
            if let producer::Event::Failed(batch) = event {
                return Err(batch.into());
            }
        }
        self.consumer.poll(Some(Duration::ZERO))?;
        while let Some(event) = self.consumer.next_event() {
            match event {
                consumer::Event::Records(records) => self.answer(&records),
                consumer::Event::Error(error) if error.is_retriable() => eprintln!("{error}"),
                consumer::Event::Error(error) => return Err(error.into()),
                _ => {}
            }
        }
        Ok(())
    }

    fn read_datagrams(&mut self) -> Result<()> {
        let mut buffer = [0; 1 << 16];
        for _ in 0..DATAGRAMS_PER_TURN {
            let received = self.socket.recv_from(&mut buffer);
            self.has_more_datagrams =
                !received.as_ref().is_err_and(|error| error.kind() == ErrorKind::WouldBlock);
            if !self.has_more_datagrams {
                break;
            }
            let (len, sender) = received?;
            match self.producer.send(Record::new(&self.topic).key(&sender.to_string()).value(&buffer[..len]))
            {
                // UDP cannot be made to wait. With a stream, stop reading it until the producer has an event.
                Err(SendError::Full) => {
                    log::warn!("a datagram from {sender} is dropped, since Kafka is behind")
                }
                other => other?,
            }
        }
        Ok(())
    }

    fn answer(&self, records: &Records) {
        for record in records {
            let sender = record.key().and_then(|key| str::from_utf8(key).ok()?.parse::<SocketAddr>().ok());
            if let Some(sender) = sender.filter(|sender| sender.ip().is_loopback())
                && let Err(error) = self.socket.send_to(record.value().unwrap_or_default(), sender)
            {
                log::warn!("the answer to {sender} is dropped: {error}");
            }
        }
        records.done();
    }
}
