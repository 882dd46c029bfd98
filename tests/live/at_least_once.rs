//! The manual's loop on real Kafka: where `Latest` starts, and handlers that take their time.

use std::collections::BTreeSet;
use std::time::{Duration, Instant};

use kloop::Pollable;
use kloop::admin::{Admin, NewPartitions, NewTopic};
use kloop::client::ClientConfig;
use kloop::consumer::*;
use kloop::producer::{Producer, ProducerConfig, Record};

use crate::admin::{admin_at, eventually};
use crate::campaign::relay::{Harm, Relay};
use crate::cluster::{config, setting, unique, waiting};
use crate::support::PATIENCE;
use crate::too_old;

const SECOND: Duration = Duration::from_secs(1);
/// The least that the test cluster allows, and what it gives KIP-848 members.
const SESSION: Duration = Duration::from_secs(6);
/// `write` dates its records in 1970, so a broker would delete them at its next check of retention.
const FOREVER: &str = "-1";

/// Runs `test` under each group protocol at once, each with a group and a topic of this one name.
pub(crate) fn with_each_protocol(client: &ClientConfig, test: impl Fn(ConsumerConfig, &str) + Sync) {
    let protocols = [GroupProtocol::Classic, GroupProtocol::Consumer];
    std::thread::scope(|scope| {
        for &protocol in &protocols[..if too_old::is_before(4, 0) { 1 } else { 2 }] {
            let test = &test;
            scope.spawn(move || {
                let mut name = String::new();
                waiting(|kafka| {
                    name = kafka
                        .create_topic_with(&format!("{protocol:?}"), 1, &[("retention.ms", FOREVER)])
                        .name
                });
                test(ConsumerConfig::from(client.clone()).group_id(&*name).group_protocol(protocol), &name);
            });
        }
    });
}

fn with_short_session(config: ConsumerConfig, name: &str) -> ConsumerConfig {
    if name.starts_with("Classic") { config.session_timeout(SESSION) } else { config }
}

pub(crate) fn write(topic: &str, partition: i32, values: impl IntoIterator<Item = impl AsRef<[u8]>>) {
    let mut producer = Producer::new(ProducerConfig::from(config())).unwrap();
    for value in values {
        // As a mirror would stamp them, so that no timestamp can show that they are new.
        producer
            .send(Record::new(topic).partition(partition).value(value.as_ref()).timestamp(1_000))
            .unwrap();
    }
    producer.flush_and_wait(PATIENCE).unwrap();
    assert_eq!(producer.metrics().records_failed, 0);
}

pub(crate) fn subscribed(config: &ConsumerConfig, topics: &[&str]) -> Consumer {
    let mut consumer = Consumer::new(config.clone()).unwrap();
    consumer.subscribe(topics).unwrap();
    consumer
}

/// Runs the manual's loop until `handle` returns false. A loss of partitions fails the test.
pub(crate) fn run(consumer: &mut Consumer, limit: Duration, mut handle: impl FnMut(&Records) -> bool) {
    let give_up = Instant::now() + limit;
    loop {
        assert!(Instant::now() < give_up, "it hangs");
        match consumer.next_event() {
            Some(Event::Records(records)) => {
                let goes_on = handle(&records);
                records.done();
                if !goes_on {
                    return;
                }
            }
            Some(event @ (Event::Lost(_) | Event::Error(_))) => panic!("{event:?}"),
            Some(_) => {}
            None => consumer.poll(Some(SECOND)).unwrap(),
        }
    }
}

#[track_caller]
fn assert_reads(consumer: &mut Consumer, expected: &[&str]) {
    let mut read = BTreeSet::new();
    run(consumer, PATIENCE, |records| {
        read.extend(
            records.iter().map(|record| String::from_utf8(record.value().unwrap().to_vec()).unwrap()),
        );
        read.len() < expected.len()
    });
    assert_eq!(read, expected.iter().map(|&value| value.to_owned()).collect());
}

fn committed(admin: &mut Admin, name: &str) -> Option<i64> {
    let offsets = admin.list_group_offsets(name).wait(PATIENCE).unwrap().all().unwrap();
    offsets.get(&TopicPartition::new(name, 0)).map(|offset| offset.offset)
}

#[test]
#[ignore = "needs real Kafka: run scripts/test"]
fn under_latest_a_group_skips_nothing_once_it_has_begun_and_replays_no_history() {
    with_each_protocol(&config(), |settings, name| {
        let mut admin = admin_at(&setting("KAFKA_BOOTSTRAP"));
        let late = unique("late");
        let late_topic = || NewTopic::new(&*late).partitions(1).config("retention.ms", FOREVER);
        let settings = with_short_session(settings, name).client(|client| client.metadata_max_age(SECOND));
        write(name, 0, ["history"]);

        // The first program is killed while it works on its first record.
        let mut consumer = subscribed(&settings, &[name, &late]);
        let give_up = Instant::now() + PATIENCE;
        while consumer.position(&TopicPartition::new(name, 0)).is_none() {
            assert!(Instant::now() < give_up, "it hangs");
            consumer.poll(Some(SECOND)).unwrap();
            while consumer.next_event().is_some() {}
        }
        write(name, 0, ["removed", "unfinished"]);
        run(&mut consumer, PATIENCE, |_| false);
        drop(consumer);
        assert_eq!(committed(&mut admin, name), Some(1));

        // While the group is down, retention passes its offset, its topic grows, and the other topic appears.
        admin.delete_records([(TopicPartition::new(name, 0), 2)]).wait(PATIENCE).all().unwrap();
        admin.add_partitions([NewPartitions::increase_to(name, 2)]).wait(PATIENCE).all().unwrap();
        admin.create_topics([late_topic()]).wait(PATIENCE).all().unwrap();
        write(name, 1, ["added"]);
        write(&late, 0, ["appeared"]);
        let mut consumer = subscribed(&settings, &[name, &late]);
        assert_reads(&mut consumer, &["unfinished", "added", "appeared"]);
        consumer.close_and_wait(PATIENCE).unwrap();

        admin.delete_topics([&late]).wait(PATIENCE).all().unwrap();
        eventually(&mut admin, |admin| admin.create_topics([late_topic()]).wait(PATIENCE).all().ok());
        write(&late, 0, ["again"]);
        assert_reads(&mut subscribed(&settings, &[name, &late]), &["again"]);
    });
}

#[test]
#[ignore = "needs real Kafka to itself: run scripts/test"]
fn alone_a_slow_handler_commits_and_keeps_its_partitions_when_its_connections_are_cut() {
    let relay = Relay::shared();
    with_each_protocol(&ClientConfig::new(relay.bootstrap_servers()), |settings, name| {
        let settings = with_short_session(settings, name).offset_reset(OffsetReset::Earliest);
        write(name, 0, ["x"; 1000]);
        let mut consumer = subscribed(&settings, &[name]);
        // One full event would take eight sessions.
        run(&mut consumer, PATIENCE, |records| {
            std::thread::sleep(SECOND / 10 * records.record_count() as u32);
            records.last_offset() < 70
        });
        assert!(committed(&mut admin_at(&setting("KAFKA_BOOTSTRAP")), name) >= Some(20));
        consumer.close_and_wait(PATIENCE).unwrap();

        // With one round trip for each event, a reconnect would take three sessions.
        let mut consumer = subscribed(&settings.max_poll_records(1), &[name]);
        let mut events = 0;
        run(&mut consumer, PATIENCE, |_| {
            std::thread::sleep(2 * SECOND);
            events += 1;
            if events == 1 {
                (0..3).for_each(|node| relay.inflict(Harm::Cut, node, SECOND / 5));
            }
            events < 6
        });
        let total = consumer.metrics().client.total;
        assert!(total.connections_closed > total.connections_retired);
        consumer.commit_done_and_wait(PATIENCE).unwrap();
    });
}
