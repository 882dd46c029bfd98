//! Clients that are made from settings, beside the embedded cluster.

use std::collections::BTreeSet;
use std::time::{Duration, Instant};

use super::{Load, librdkafkas, ms, with};
use crate::Pollable;
use crate::consumer::{Consumer, Event};
use crate::producer::{Producer, Record};
use crate::properties::Properties;
use crate::testkit::{ClusterConfig, ClusterThread, EmbeddedCluster};

const PATIENCE: Duration = Duration::from_secs(60);

fn cluster_with(topics: &[&str]) -> ClusterThread {
    let mut cluster = EmbeddedCluster::new(ClusterConfig::new()).unwrap();
    for topic in topics {
        cluster.create_topic(topic, 1).unwrap();
    }
    cluster.spawn().unwrap()
}

fn at(cluster: &ClusterThread, mut properties: Properties) -> Properties {
    properties.set("bootstrap.servers", cluster.bootstrap_servers()).unwrap();
    properties
}

/// Marks every record done, until `is_enough` holds. That is given the number of records so far.
#[track_caller]
fn consume_until(consumer: &mut Consumer, is_enough: impl Fn(&Consumer, usize) -> bool) {
    let started = Instant::now();
    let mut count = 0;
    while !is_enough(consumer, count) {
        assert!(started.elapsed() < PATIENCE, "it never got there");
        consumer.poll(Some(ms(10))).unwrap();
        while let Some(event) = consumer.next_event() {
            if let Event::Records(records) = event {
                count += records.record_count();
                records.done();
            }
        }
    }
}

/// Writes one record, and gives a member of the group `g` that has read it.
#[track_caller]
fn pass_one_record(cluster: &ClusterThread, properties: Properties) -> Consumer {
    let mut properties = at(cluster, properties);
    properties.set("group.id", "g").unwrap();
    properties.set("auto.offset.reset", "earliest").unwrap();
    let mut producer = Producer::new(properties.producer().unwrap()).unwrap();
    producer.send_and_wait(Record::new("t").value("v"), PATIENCE).unwrap();
    let mut consumer = Consumer::new(properties.consumer().unwrap()).unwrap();
    consumer.subscribe(["t"]).unwrap();
    consume_until(&mut consumer, |_, count| count == 1);
    consumer
}

#[test]
fn the_largest_and_smallest_settings_carry_a_record() {
    let int = i32::MAX;
    let long = i64::MAX;
    let largest = format!(
        "max.request.size={int}\nbatch.size={int}\nbuffer.memory={long}\nmax.block.ms={long}\nretries={int}
        delivery.timeout.ms={int}\nrequest.timeout.ms={int}\nmetadata.max.age.ms={long}\nmetadata.max.idle.ms={long}
        connections.max.idle.ms={long}\nfetch.max.bytes={int}\nmax.partition.fetch.bytes={int}\nmax.poll.records={int}
        max.poll.interval.ms={int}\ndefault.api.timeout.ms={int}\nmetadata.recovery.rebootstrap.trigger.ms={long}
        retry.backoff.max.ms={long}\nreconnect.backoff.max.ms={long}\nsocket.connection.setup.timeout.max.ms={long}"
    );
    for properties in [
        with(&largest),
        with(
            "buffer.memory=0\nbatch.size=0\nfetch.max.bytes=0\nmax.partition.fetch.bytes=0\nfetch.min.bytes=0",
        ),
        librdkafkas("message.timeout.ms=0\nqueue.buffering.max.kbytes=1\nqueued.max.messages.kbytes=1"),
    ] {
        pass_one_record(&cluster_with(&["t"]), properties);
    }
}

#[test]
fn librdkafkas_commit_interval_of_zero_commits_only_at_the_end() {
    let cluster = cluster_with(&["t"]);
    let committed = || cluster.with(|cluster| cluster.committed_offset("g", "t", 0));
    let mut consumer = pass_one_record(&cluster, librdkafkas("auto.commit.interval.ms=0"));
    let read_at = Instant::now();
    consume_until(&mut consumer, |_, _| read_at.elapsed() > ms(300));
    assert_eq!(committed(), None);
    consumer.close(PATIENCE);
    consume_until(&mut consumer, |_, _| committed() == Some(1));
}

#[test]
fn a_pattern_means_what_it_does_in_its_client_under_either_protocol() {
    let cluster = cluster_with(&["orders", "orders-eu", "old-orders", "old-payments-eu"]);
    let cases: [(Load, &str, &[&str]); 5] = [
        (with, "^orders", &["orders"]),
        (librdkafkas, "^orders", &["orders", "orders-eu"]),
        (librdkafkas, "^orders$", &["orders"]),
        (librdkafkas, "^orders$|payments", &["old-payments-eu", "orders"]),
        (librdkafkas, "orders", &["orders"]),
    ];
    for protocol in ["classic", "consumer"] {
        for (index, (load, pattern, expected)) in cases.into_iter().enumerate() {
            let properties = load(&format!("group.id={protocol}-{index}\ngroup.protocol={protocol}"));
            let mut consumer = Consumer::new(at(&cluster, properties).consumer().unwrap()).unwrap();
            consumer.subscribe_pattern(pattern).unwrap();
            consume_until(&mut consumer, |consumer, _| consumer.assignment().count() >= expected.len());
            let topics = BTreeSet::from_iter(consumer.assignment().map(|partition| partition.topic()));
            assert_eq!(Vec::from_iter(topics), expected, "{pattern} in a {protocol} group");
        }
    }
}
