//! A producer, a consumer and a UDP socket on one `mio::Poll`, with one system call a turn to wait for them all.
//!
//! `cargo run --release --example shared_poll -- HOST:PORT`
//!
//! The socket sends datagrams to itself. Each becomes a record in a topic of the example's own, and is read back from there.

use std::io::ErrorKind;
use std::process::ExitCode;
use std::sync::Arc;
use std::time::{Duration, Instant, SystemTime};

use kloop::Pollable;
use kloop::admin::{Admin, AdminConfig, NewTopic};
use kloop::consumer::{self, Consumer, ConsumerConfig, OffsetReset, TopicPartition};
use kloop::io::SharedPoll;
use kloop::producer::{self, Producer, ProducerConfig, Record};
use mio::net::UdpSocket;
use mio::{Events, Interest, Poll, Token, Waker};

type Result<T> = std::result::Result<T, Box<dyn std::error::Error>>;

const RECORDS: u64 = 1000;
const PATIENCE: Duration = Duration::from_secs(30);

const WAKER: Token = Token(0);
const SOCKET: Token = Token(1);
/// The clients take one for each connection.
const KAFKA_TOKENS: std::ops::Range<usize> = 1000..2000;

fn run(servers: &str) -> Result<()> {
    // Calls that wait are an error on a shared `Poll`, so this client has a host of its own.
    let mut admin = Admin::new(AdminConfig::new(servers))?;
    let topic = format!("shared-poll-{}", SystemTime::UNIX_EPOCH.elapsed()?.as_nanos());
    admin.create_topics([NewTopic::new(&topic).partitions(1)]).wait(PATIENCE).all()?;
    let outcome = round_trip(servers, &topic);
    let deleted = admin.delete_topics([topic.as_str()]).wait(PATIENCE).all();
    outcome?;
    deleted?;
    Ok(())
}

fn round_trip(servers: &str, topic: &str) -> Result<()> {
    let mut poll = Poll::new()?;
    let waker = Arc::new(Waker::new(poll.registry(), WAKER)?);
    let shared = SharedPoll::new(poll.registry(), KAFKA_TOKENS, waker)?;

    let mut producer = Producer::on_host(shared.host(), ProducerConfig::new(servers))?;
    let config = ConsumerConfig::new(servers).offset_reset(OffsetReset::Earliest);
    let mut consumer = Consumer::on_host(shared.host(), config)?;
    consumer.assign([TopicPartition::new(topic, 0)])?;

    let mut socket = UdpSocket::bind("127.0.0.1:0".parse()?)?;
    poll.registry().register(&mut socket, SOCKET, Interest::READABLE)?;
    socket.connect(socket.local_addr()?)?;
    socket.send(b"datagram 0")?;

    let mut events = Events::with_capacity(256);
    let give_up = Instant::now() + PATIENCE;
    let mut written = 0;
    let mut read = 0;
    while read < RECORDS || producer.pending_records() > 0 {
        let deadlines = [producer.next_deadline(), consumer.next_deadline()];
        let deadline = deadlines.into_iter().flatten().fold(give_up, Instant::min);
        match poll.poll(&mut events, Some(deadline.saturating_duration_since(Instant::now()))) {
            Err(error) if error.kind() == ErrorKind::Interrupted => continue,
            other => other?,
        }
        for event in &events {
            if !shared.handle(event) && event.token() == SOCKET {
                forward_datagrams(&socket, &mut producer, topic, &mut written)?;
            }
        }
        // An event has made its client's deadline now, so an idle client is left alone.
        for client in [&mut producer as &mut dyn Pollable, &mut consumer] {
            if client.next_deadline().is_some_and(|at| at <= Instant::now()) {
                client.poll(Some(Duration::ZERO))?;
            }
        }
        read += take_events(&mut producer, &mut consumer)?;
        if Instant::now() >= give_up {
            return Err(format!("only {read} records came back within {PATIENCE:?}").into());
        }
    }
    println!("wrote {written} records and read {read}");
    Ok(())
}

/// Makes a record of each datagram that has come, and sends the next one.
fn forward_datagrams(
    socket: &UdpSocket,
    producer: &mut Producer,
    topic: &str,
    written: &mut u64,
) -> Result<()> {
    let mut buffer = [0; 64];
    loop {
        let size = match socket.recv(&mut buffer) {
            Err(error) if error.kind() == ErrorKind::WouldBlock => return Ok(()),
            other => other?,
        };
        producer.send(Record::new(topic).value(&buffer[..size]))?;
        *written += 1;
        if *written < RECORDS {
            socket.send(format!("datagram {written}").as_bytes())?;
        }
    }
}

/// Takes both clients' events, and returns how many records were read.
fn take_events(producer: &mut Producer, consumer: &mut Consumer) -> Result<u64> {
    while let Some(event) = producer.next_event() {
        if let producer::Event::Failed(batch) = event {
            return Err(batch.into());
        }
    }
    let mut count = 0;
    while let Some(event) = consumer.next_event() {
        match event {
            consumer::Event::Records(records) => {
                count += records.record_count() as u64;
                records.done();
            }
            consumer::Event::Error(error) if error.is_retriable() => eprintln!("{error}"),
            consumer::Event::Error(error) => return Err(error.into()),
            _ => {}
        }
    }
    Ok(count)
}

fn main() -> ExitCode {
    env_logger::init();
    let outcome = match &Vec::from_iter(std::env::args().skip(1))[..] {
        [servers] => run(servers),
        _ => Err("usage: shared_poll HOST:PORT".into()),
    };
    outcome.inspect_err(|error| eprintln!("error: {error}")).map_or(ExitCode::FAILURE, |()| ExitCode::SUCCESS)
}
