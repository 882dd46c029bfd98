//! Clients and servers on the hosts that are not the default.

use std::sync::Arc;
use std::time::{Duration, Instant};

use kloop::Pollable;
use kloop::admin::{Admin, AdminConfig};
use kloop::client::{ClientConfig, ConsumerNetworkClient};
use kloop::common::PollSet;
use kloop::consumer::{self, Consumer, ConsumerConfig, OffsetReset, ShareConsumer, ShareConsumerConfig};
use kloop::io::{Host, SharedPoll};
use kloop::producer::{self, Producer, ProducerConfig, Record, TransactionState};
use kloop::testkit::{ClusterConfig, EmbeddedCluster};
use mio::{Events, Poll, Token, Waker};

use crate::support::{PATIENCE, assert_says, closed_port};

fn shared_poll(tokens: usize) -> (Poll, SharedPoll) {
    let poll = Poll::new().unwrap();
    let waker = Arc::new(Waker::new(poll.registry(), Token(0)).unwrap());
    let shared = SharedPoll::new(poll.registry(), 1..1 + tokens, waker).unwrap();
    (poll, shared)
}

/// Brokers, a producer and a group on one loop, which polls only those that are due. The name needs a wake-up from a helper.
fn assert_round_trip(host: impl Fn() -> Box<dyn Host>, mut wait: impl FnMut(Duration)) {
    const RECORDS: usize = 200;
    let mut cluster = EmbeddedCluster::on_host(host(), ClusterConfig::new().nodes(3)).unwrap();
    cluster.create_topic("t", 3).unwrap();
    let config = ClientConfig::new(cluster.bootstrap_servers().replace("127.0.0.1", "localhost"));
    let mut producer = Producer::on_host(host(), config.clone().into()).unwrap();
    let config = ConsumerConfig::from(config).group_id("g").offset_reset(OffsetReset::Earliest);
    let mut consumer = Consumer::on_host(host(), config).unwrap();
    consumer.subscribe(["t"]).unwrap();
    for number in 0..RECORDS {
        producer
            .send(Record::new("t").key(&number.to_be_bytes()).value(&vec![number as u8; number * 200]))
            .unwrap();
    }

    let give_up = Instant::now() + PATIENCE;
    let mut read = std::collections::BTreeSet::new();
    while read.len() < RECORDS || producer.pending_records() > 0 {
        let members = [&mut cluster as &mut dyn Pollable, &mut producer, &mut consumer];
        let deadline = members.iter().filter_map(|member| member.next_deadline()).fold(give_up, Instant::min);
        wait(deadline.saturating_duration_since(Instant::now()));
        assert!(Instant::now() < give_up, "it hangs");
        for member in members {
            if member.next_deadline().is_some_and(|at| at <= Instant::now()) {
                member.poll(Some(Duration::ZERO)).unwrap();
            }
        }
        while let Some(event) = producer.next_event() {
            assert!(matches!(event, producer::Event::Delivered(_)), "{event:?}");
        }
        while let Some(event) = consumer.next_event() {
            let consumer::Event::Records(records) = event else { continue };
            for record in &records {
                let number = usize::from_be_bytes(record.key().unwrap().try_into().unwrap());
                assert!(record.value().unwrap() == vec![number as u8; number * 200] && read.insert(number));
            }
            records.done();
        }
    }
}

#[test]
fn brokers_and_clients_share_one_poll() {
    let (mut poll, shared) = shared_poll(100);
    let mut events = Events::with_capacity(4);
    assert_round_trip(
        || shared.host().into(),
        |timeout| {
            poll.poll(&mut events, Some(timeout)).unwrap();
            events.iter().for_each(|event| _ = shared.handle(event));
        },
    );
}

#[test]
#[cfg(all(target_os = "linux", feature = "io-uring"))]
fn brokers_and_clients_share_one_ring() {
    let ring = kloop::io::Ring::new().unwrap();
    assert_round_trip(|| ring.host().into(), |timeout| ring.wait(Some(timeout)).unwrap());
}

#[test]
#[cfg(all(target_os = "linux", feature = "io-uring"))]
fn a_client_on_a_ring_outlives_the_ring_and_the_thread_that_used_it() {
    let cluster = EmbeddedCluster::new(ClusterConfig::new()).unwrap().spawn().unwrap();
    let host = kloop::io::Ring::new().unwrap().host();
    let mut producer = Producer::on_host(host, ProducerConfig::new(cluster.bootstrap_servers())).unwrap();
    for offset in 0..3 {
        let send = move || {
            assert_eq!(producer.send_and_wait(Record::new("t"), PATIENCE).unwrap().offset, Some(offset));
            // This leaves a read with the kernel, which cancels it when the thread ends.
            producer.poll(Some(Duration::ZERO)).unwrap();
            producer
        };
        producer = std::thread::spawn(send).join().unwrap();
    }
    assert_eq!(producer.metrics().client.total.connections_closed, 0);
}

#[test]
fn on_a_shared_poll_a_call_that_waits_is_refused_and_has_done_nothing() {
    let (_poll, shared) = shared_poll(10);
    let (_held, address) = closed_port();
    let config = ClientConfig::new(address.to_string());
    let mut producer = Producer::on_host(shared.host(), config.clone().into()).unwrap();
    let transactional = ProducerConfig::from(config.clone()).transactional_id("x");
    let mut transactional = Producer::on_host(shared.host(), transactional).unwrap();
    let mut consumer =
        Consumer::on_host(shared.host(), ConsumerConfig::from(config.clone()).group_id("g")).unwrap();
    let mut share =
        ShareConsumer::on_host(shared.host(), ShareConsumerConfig::from(config.clone()).group_id("g"))
            .unwrap();
    let mut admin = Admin::on_host(shared.host(), AdminConfig::from(config.clone())).unwrap();
    let mut client = ConsumerNetworkClient::on_host(shared.host(), config).unwrap();
    let open_call = admin.list_topics().start().unwrap();

    let refusals = [
        producer.poll(None).unwrap_err().to_string(),
        producer.send_and_wait(Record::new("t"), PATIENCE).unwrap_err().to_string(),
        producer.flush_and_wait(PATIENCE).unwrap_err().to_string(),
        producer.partitions_for_and_wait("t", PATIENCE).unwrap_err().to_string(),
        producer.close_and_wait(PATIENCE).unwrap_err().to_string(),
        transactional.init_transactions_and_wait(PATIENCE).unwrap_err().to_string(),
        consumer.poll(Some(PATIENCE)).unwrap_err().to_string(),
        consumer.commit_done_and_wait(PATIENCE).unwrap_err().to_string(),
        consumer.close_and_wait(PATIENCE).unwrap_err().to_string(),
        share.commit_and_wait(PATIENCE).unwrap_err().to_string(),
        share.close_and_wait(PATIENCE).unwrap_err().to_string(),
        admin.list_topics().wait(PATIENCE).unwrap_err().to_string(),
        admin.close_and_wait(PATIENCE).unwrap_err().to_string(),
        client.ensure_fresh_metadata(PATIENCE).unwrap_err().to_string(),
    ];
    for refusal in refusals {
        assert_says(&refusal, &["host cannot wait"]);
    }
    assert_says(&PollSet::new().unwrap().add(&producer).unwrap_err(), &["no descriptor"]);

    assert_eq!(producer.pending_records(), 0);
    producer.send(Record::new("t")).unwrap();
    assert_eq!(transactional.transaction_state(), Some(TransactionState::Uninitialized));
    consumer.subscribe(["t"]).unwrap();
    share.subscribe(["t"]).unwrap();
    assert!(admin.take_result(&open_call).is_none());
}

#[test]
fn a_full_range_of_tokens_is_named_and_a_dropped_client_gives_its_tokens_back() {
    use kloop::network::{KSelector, Plaintext, SelectorConfig};

    let (_poll, shared) = shared_poll(1);
    let listener = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let address = listener.local_addr().unwrap();
    let [mut first, mut second] = [(); 2].map(|()| KSelector::on_host(shared.host(), SelectorConfig::new()));
    first.connect(address, &Plaintext).unwrap();
    assert_says(&second.connect(address, &Plaintext).unwrap_err(), &["no free token in 1..2"]);
    drop(first);
    second.connect(address, &Plaintext).unwrap();
}

#[test]
#[cfg(all(target_os = "linux", feature = "io-uring"))]
fn a_thread_that_waits_in_a_ring_refuses_another_and_does_not_block_its_calls() {
    use std::sync::atomic::{AtomicBool, Ordering};

    use kloop::network::{KSelector, Plaintext, SelectorConfig};

    let ring = kloop::io::Ring::new().unwrap();
    let mut selector = KSelector::on_host(ring.host(), SelectorConfig::new());
    let waker = ring.host().waker();
    let is_over = AtomicBool::new(false);
    std::thread::scope(|scope| {
        scope.spawn(|| {
            while !is_over.load(Ordering::SeqCst) {
                _ = ring.wait(Some(PATIENCE));
            }
        });
        let started = Instant::now();
        let attempts = std::iter::repeat_with(|| selector.poll(Some(Duration::from_micros(1))));
        let refusal = attempts.take_while(|_| started.elapsed() < PATIENCE).find_map(Result::err);
        let listener = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
        selector.connect(listener.local_addr().unwrap(), &Plaintext).unwrap();
        drop(selector);
        is_over.store(true, Ordering::SeqCst);
        waker.wake();
        assert_says(&refusal.unwrap(), &["another thread is waiting"]);
        assert!(started.elapsed() < PATIENCE, "it hangs");
    });
}
