//! The proxy's CPU for each byte, beside a relay that only reads and writes. Clients and the cluster have threads of their own.

use std::io::{Read, Write};
use std::net::{Shutdown, SocketAddr, TcpListener, TcpStream};
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread;
use std::time::Duration;

use kloop::Pollable;
use kloop::client::ClientConfig;
use kloop::consumer::{self, Consumer, ConsumerConfig, OffsetReset, TopicPartition};
use kloop::io::Dialer;
use kloop::producer::{self, Producer, ProducerConfig, Record, SendError};
use kloop::proxy::{Filter, Proxy, ProxyConfig};
use kloop::testkit::{ClusterConfig, ClusterThread, EmbeddedCluster};
use rustix::time::{ClockId, clock_gettime};

const ROUNDS: usize = 7;
const RECORD_SIZE: usize = 1000;
const RECORDS: usize = 200_000;
const RELAY_BUFFER: usize = 64 << 10;
const LOOPBACK: &str = "127.0.0.1:0";

fn thread_cpu() -> Duration {
    clock_gettime(ClockId::ThreadCPUTime).try_into().unwrap()
}

fn new_cluster() -> ClusterThread {
    let mut cluster = EmbeddedCluster::new(ClusterConfig::new()).unwrap();
    cluster.create_topic("t", 1).unwrap();
    cluster.spawn().unwrap()
}

/// Writes every record and reads it back, so each passes twice.
fn move_records(client: ClientConfig, batch_size: usize) {
    let config = ProducerConfig::from(client.clone()).batch_size(batch_size).buffer_memory(4 << 20);
    let mut producer = Producer::new(config).unwrap();
    let mut sent = 0;
    while sent < RECORDS || producer.pending_records() > 0 {
        match (sent < RECORDS).then(|| producer.send(Record::new("t").value(&[7; RECORD_SIZE]))) {
            Some(Ok(())) => sent += 1,
            None | Some(Err(SendError::Full)) => producer.poll(None).unwrap(),
            Some(Err(error)) => panic!("{error}"),
        }
        while let Some(event) = producer.next_event() {
            assert!(matches!(event, producer::Event::Delivered(_)), "{event:?}");
        }
    }
    let mut consumer =
        Consumer::new(ConsumerConfig::from(client).offset_reset(OffsetReset::Earliest)).unwrap();
    consumer.assign([TopicPartition::new("t", 0)]).unwrap();
    let mut read = 0;
    while read < RECORDS {
        consumer.poll(None).unwrap();
        while let Some(event) = consumer.next_event() {
            if let consumer::Event::Records(records) = event {
                read += records.record_count();
            }
        }
    }
}

fn through_proxy(batch_size: usize) -> Duration {
    let cluster = new_cluster();
    let config = ProxyConfig::new(LOOPBACK.parse().unwrap(), ClientConfig::new(cluster.bootstrap_servers()));
    let mut proxy = Proxy::new(config, Filter::new()).unwrap();
    let (address, waker) = (proxy.local_addr(), proxy.waker());
    let is_over = AtomicBool::new(false);
    thread::scope(|scope| {
        let serving = scope.spawn(|| {
            while !is_over.load(Ordering::Relaxed) {
                proxy.poll(None).unwrap();
            }
            thread_cpu()
        });
        move_records(ClientConfig::new(address.to_string()), batch_size);
        is_over.store(true, Ordering::Relaxed);
        waker.wake();
        serving.join().unwrap()
    })
}

/// Gives the thread's CPU time.
fn pump(mut from: TcpStream, mut to: TcpStream) -> Duration {
    to.set_nodelay(true).unwrap();
    let mut buffer = vec![0; RELAY_BUFFER];
    while let Ok(count @ 1..) = from.read(&mut buffer)
        && to.write_all(&buffer[..count]).is_ok()
    {}
    _ = to.shutdown(Shutdown::Both);
    thread_cpu()
}

fn through_relay(batch_size: usize) -> Duration {
    let cluster = new_cluster();
    let broker: SocketAddr = cluster.bootstrap_servers().parse().unwrap();
    let listener = TcpListener::bind(LOOPBACK).unwrap();
    let address = listener.local_addr().unwrap();
    let is_over = AtomicBool::new(false);
    thread::scope(|scope| {
        let accepting = scope.spawn(|| {
            let mut pumps = Vec::new();
            for client in
                listener.incoming().map(Result::unwrap).take_while(|_| !is_over.load(Ordering::Relaxed))
            {
                let upstream = TcpStream::connect(broker).unwrap();
                let backwards = (upstream.try_clone().unwrap(), client.try_clone().unwrap());
                pumps.extend(
                    [(client, upstream), backwards].map(|(from, to)| thread::spawn(move || pump(from, to))),
                );
            }
            pumps.into_iter().map(|pump| pump.join().unwrap()).sum()
        });
        let dialer = Dialer::new()
            .connect_to(broker.to_string().parse().unwrap(), address.to_string().parse().unwrap());
        move_records(ClientConfig::new(broker.to_string()).dialer(dialer), batch_size);
        is_over.store(true, Ordering::Relaxed);
        TcpStream::connect(address).unwrap();
        accepting.join().unwrap()
    })
}

fn median(values: impl Iterator<Item = f64>) -> f64 {
    let mut values = Vec::from_iter(values);
    values.sort_by(f64::total_cmp);
    values[values.len() / 2]
}

fn main() {
    let per_kib = |cpu: Duration| cpu.as_nanos() as f64 * 1024.0 / (2 * RECORDS * RECORD_SIZE) as f64;
    for batch_size in [256 << 10, 16 << 10] {
        let rounds = Vec::from_iter(
            (0..ROUNDS).map(|_| (per_kib(through_proxy(batch_size)), per_kib(through_relay(batch_size)))),
        );
        println!(
            "batches of {} KiB: proxy {:.0} ns for each KiB, relay {:.0}, ratio {:.2}",
            batch_size >> 10,
            median(rounds.iter().map(|round| round.0)),
            median(rounds.iter().map(|round| round.1)),
            median(rounds.iter().map(|(proxy, relay)| proxy / relay)),
        );
    }
}
