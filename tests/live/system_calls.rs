//! What the clients ask of the kernel, by count. Each test runs itself again under strace.

use std::process::Command;
use std::time::{Duration, Instant};

use kloop::Pollable;
use kloop::client::ConsumerNetworkClient;
use kloop::consumer::{Consumer, Event, TopicPartition};
use kloop::producer::{Producer, Record};

use crate::cluster::{config, run, waiting};
use crate::support::PATIENCE;
use crate::{consumer, producer};

const BATCHES: usize = 100;
const RECORDS: usize = 100;

/// The calls that `work` makes inside [`counted`]. In the traced copy of the test, it runs `work` and gives `None`.
fn trace(work: impl FnOnce()) -> Option<Vec<String>> {
    if std::env::var_os("KLOOP_TRACED").is_some() {
        work();
        return None;
    }
    let (mut strace, test) = (Command::new("strace"), std::thread::current());
    // Where the clock cannot be read without the kernel, those calls are not the client's choice.
    strace.args(["-f", "-e", "trace=!clock_gettime", "-o", "/dev/stdout"]);
    strace.arg(std::env::current_exe().unwrap()).args(["--ignored", "--exact", test.name().unwrap()]);
    let trace = run(strace.env("KLOOP_TRACED", "1"), "");
    let thread = trace.lines().find(|line| line.contains("count-begins")).unwrap().split(' ').next().unwrap();
    let calls =
        trace.lines().filter(|line| line.starts_with(&format!("{thread} ")) && !line.contains("resumed>"));
    let calls = calls.skip_while(|line| !line.contains("count-begins")).skip(1);
    Some(calls.take_while(|line| !line.contains("count-ends")).map(str::to_owned).collect())
}

/// Marks both ends of `work` in the trace.
fn counted(work: impl FnOnce()) {
    std::env::set_current_dir("count-begins").unwrap_err();
    work();
    std::env::set_current_dir("count-ends").unwrap_err();
}

fn send_batch(producer: &mut Producer, topic: &str) {
    (0..RECORDS).for_each(|_| producer.send(Record::new(topic).value(&[7; 100])).unwrap());
    producer.flush_and_wait(PATIENCE).unwrap();
    assert_eq!(producer::delivered(producer).len(), RECORDS);
}

/// The spare is for a refresh of metadata, or for the allocator.
fn assert_calls_for_each_batch(calls: &[String], most: usize) {
    assert!((2 * BATCHES..=most * BATCHES + 30).contains(&calls.len()), "{}: {calls:#?}", calls.len());
}

/// NET-17
#[test]
#[ignore = "needs real Kafka and strace: run scripts/test"]
fn an_idle_client_makes_no_system_call_until_its_deadline() {
    let Some(calls) = trace(|| {
        let mut client =
            ConsumerNetworkClient::new(config().metadata_max_age(Duration::from_secs(2))).unwrap();
        client.ensure_fresh_metadata(PATIENCE).unwrap();
        let deadline = client.next_deadline().unwrap();
        counted(|| client.poll(None).unwrap());
        assert!(Instant::now() >= deadline);
    }) else {
        return;
    };
    assert!(calls.len() == 1 && calls[0].contains("epoll_"), "{calls:#?}");
}

#[test]
#[ignore = "needs real Kafka and strace: run scripts/test"]
fn a_batch_is_produced_with_a_write_a_read_and_two_waits_at_most() {
    let calls = trace(|| {
        waiting(|kafka| {
            let (topic, mut producer) =
                (kafka.create_topic("calls", 1), Producer::new(producer::settings()).unwrap());
            send_batch(&mut producer, &topic.name);
            counted(|| (0..BATCHES).for_each(|_| send_batch(&mut producer, &topic.name)));
        })
    });
    calls.inspect(|calls| assert_calls_for_each_batch(calls, 4));
}

#[test]
#[ignore = "needs real Kafka and strace: run scripts/test"]
fn a_batch_is_fetched_with_six_calls_at_most() {
    let calls = trace(|| {
        waiting(|kafka| {
            let (topic, mut producer) =
                (kafka.create_topic("calls", 1), Producer::new(producer::settings()).unwrap());
            (0..=BATCHES).for_each(|_| send_batch(&mut producer, &topic.name));
            // So each fetch brings one batch. The broker may write its header and its records apart.
            let mut consumer = Consumer::new(consumer::settings().max_partition_fetch_bytes(1)).unwrap();
            consumer.assign([TopicPartition::new(&*topic.name, 0)]).unwrap();
            read(&mut consumer, RECORDS);
            counted(|| read(&mut consumer, BATCHES * RECORDS));
        })
    });
    calls.inspect(|calls| assert_calls_for_each_batch(calls, 6));
}

fn read(consumer: &mut Consumer, mut left: usize) {
    let started = Instant::now();
    while left > 0 {
        match consumer.next_event() {
            Some(Event::Records(records)) => left -= records.iter().count(),
            Some(other) => assert!(matches!(other, Event::Assigned(_)), "{other:?}"),
            None => consumer.poll(Some(PATIENCE)).unwrap(),
        }
        assert!(started.elapsed() < PATIENCE, "it hangs");
    }
}
