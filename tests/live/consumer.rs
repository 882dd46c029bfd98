//! The consumer on real Kafka, alone, with Java as the model.

use std::time::Duration;

use kloop::consumer::*;
use kloop::protocol::ErrorCode;
use kloop::protocol::messages::{CreatableTopic, CreateTopicsRequest, DeletableTopic, DeleteTopicsRequest};
use kloop::record::{Compression, Record};

use crate::cluster::{Kafka, Topic, config, java, now_ms, one_record, unique, waiting};
use crate::lines::{self, show};
use crate::support::{Driver, PATIENCE, assert_says, both_ways};
use crate::too_old;

pub(crate) fn settings() -> ConsumerConfig {
    ConsumerConfig::from(config())
        .offset_reset(OffsetReset::Earliest)
        .fetch_max_wait(Duration::from_millis(10))
}

fn of(topic: &Topic, index: i32) -> TopicPartition {
    TopicPartition::new(&*topic.name, index)
}

fn assigned(config: ConsumerConfig, partition: &TopicPartition) -> Consumer {
    let mut consumer = Consumer::new(config.partition_end_events(true)).unwrap();
    consumer.assign([partition.clone()]).unwrap();
    consumer
}

fn read_to_end<T>(driver: &mut Driver, consumer: &mut Consumer, take: fn(&Record<'_>) -> T) -> Vec<T> {
    let mut read = Vec::new();
    loop {
        match driver.until(consumer, Consumer::next_event) {
            Event::Records(records) => {
                read.extend(records.iter().map(|record| take(&record)));
                records.done();
            }
            Event::PartitionEnd { .. } => return read,
            Event::Assigned(_) => {}
            other => panic!("{other:?}"),
        }
    }
}

fn offsets_to_end(driver: &mut Driver, consumer: &mut Consumer) -> Vec<i64> {
    read_to_end(driver, consumer, |record| record.offset())
}

pub(crate) fn read_lines(topic: &Topic, index: i32) -> Vec<String> {
    read_to_end(&mut Driver::Waiting, &mut assigned(settings(), &of(topic, index)), lines::of_record)
}

/// Gives how many records there are from offset 0.
fn assert_reads_as_java_from_every_offset(topic: &Topic, end: i64) -> usize {
    let (javas, partition) = (java(&["from-each-offset", &topic.name], ""), of(topic, 0));
    assert_eq!(javas.lines().count() as i64, end);
    let brief =
        |record: &Record<'_>| format!("{}:{}:{} ", record.offset(), show(record.key()), show(record.value()));
    // With 1 byte, each fetch brings one batch, so transactions span responses.
    for bytes in [1 << 20, 1] {
        let config = settings()
            .isolation_level(IsolationLevel::ReadCommitted)
            .fetch_max_wait(Duration::from_millis(1));
        let mut consumer = assigned(config.max_partition_fetch_bytes(bytes), &partition);
        for (expected, start) in javas.lines().zip(0..) {
            consumer.seek(&partition, start).unwrap();
            assert_eq!(
                read_to_end(&mut Driver::Waiting, &mut consumer, brief).concat(),
                expected,
                "from {start}"
            );
            assert_eq!(consumer.position(&partition).unwrap().offset, end);
        }
    }
    javas.lines().next().unwrap().split_whitespace().count()
}

/// FET-8, FET-10, FET-11
#[test]
#[ignore = "needs real Kafka: run scripts/test"]
fn it_skips_the_same_aborted_transactions_as_java_from_every_offset() {
    waiting(|kafka| {
        let topic = kafka.create_topic("aborted", 1);
        java(&["interleave", &topic.name], "");
        // The last markers are written after the producer has had its answer.
        let mut committed =
            assigned(settings().isolation_level(IsolationLevel::ReadCommitted), &of(&topic, 0));
        let end = kafka.eventually(|kafka| {
            let stable =
                committed.list_offsets_and_wait([(of(&topic, 0), OffsetQuery::End)], PATIENCE).unwrap();
            Some(stable[&of(&topic, 0)].unwrap().offset)
                .filter(|&stable| stable == kafka.end_offset(&topic, 0))
        });
        let (committed, all) =
            (assert_reads_as_java_from_every_offset(&topic, end), read_lines(&topic, 0).len());
        assert!(committed > 10 && all > committed + 10, "{committed} of {all}");
    });
}

#[test]
#[ignore = "needs real Kafka: run scripts/test"]
fn it_reads_a_compacted_topic_as_java_does_from_every_offset() {
    waiting(|kafka| {
        let rules =
            [("cleanup.policy", "compact"), ("segment.ms", "10000"), ("min.cleanable.dirty.ratio", "0")];
        let (topic, now) = (kafka.create_topic_with("compacted", 1, &rules), now_ms());
        let key =
            |number: u8| show(Some(&[if number.is_multiple_of(7) { number } else { 100 + number % 3 }]));
        let line = |number: u8| {
            format!("{} {} {}", now - 60_000, key(number), show((number != 14).then_some(&[number])))
        };
        for (batch, codec) in
            Vec::from_iter((0..60).map(line)).chunks(5).zip(lines::CODECS.into_iter().cycle())
        {
            kafka.append(&topic, 0, lines::to_batch(batch, codec));
        }
        // A record that is much newer starts a segment, and the one before can then be cleaned.
        kafka.append(&topic, 0, lines::to_batch(&[format!("{now} xff x")], Compression::None));
        kafka.eventually(|_| (read_lines(&topic, 0).len() == 13).then_some(()));
        assert_eq!(assert_reads_as_java_from_every_offset(&topic, 61), 13);
    });
}

/// FET-12, FET-13, FET-14, GRP-16
#[test]
#[ignore = "needs real Kafka: run scripts/test"]
fn it_seeks_looks_offsets_up_and_resumes_from_a_commit() {
    waiting(|kafka| {
        let (topic, now) = (kafka.create_topic("seeks", 1), now_ms());
        let (partition, times) = (of(&topic, 0), [0, 1, 2, 3].map(|age| now - 600_000 * (3 - age)));
        kafka.append(&topic, 0, lines::to_batch(&times.map(|time| format!("{time} - x")), Compression::None));
        let make = || assigned(settings().group_id(unique("seeks")).auto_commit(false), &partition);
        both_ways(make, |driver, consumer| {
            assert_eq!((offsets_to_end(driver, consumer).len(), consumer.lag(&partition)), (4, Some(0)));
            for (to, left) in [
                (Seek::from(3), 1),
                (Seek::End, 0),
                (Seek::Time(times[1] + 1), 2),
                (Seek::Time(now + 1), 0),
                (Seek::Beginning, 4),
            ] {
                consumer.seek(&partition, to.clone()).unwrap();
                assert_eq!(offsets_to_end(driver, consumer), Vec::from_iter(4 - left..4), "{to:?}");
            }
            consumer.seek(&partition, 99).unwrap();
            assert!(matches!(
                driver.until(consumer, Consumer::next_event),
                Event::Notice(Notice::OutOfRange { offset: 99, .. })
            ));
            assert_eq!(offsets_to_end(driver, consumer).len(), 4);

            let found =
                consumer.list_offsets_and_wait([(partition.clone(), OffsetQuery::Time(times[2]))], PATIENCE);
            assert_eq!(
                found.unwrap()[&partition].map(|found| (found.offset, found.timestamp)),
                Some((2, Some(times[2])))
            );
            let stored = Offset::new(3).leader_epoch(Some(0)).metadata("naïve");
            assert_eq!(consumer.committed_and_wait([partition.clone()], PATIENCE).unwrap()[&partition], None);
            consumer.commit_and_wait([(partition.clone(), stored.clone())], PATIENCE).unwrap();
            assert_eq!(
                consumer.committed_and_wait([partition.clone()], PATIENCE).unwrap()[&partition],
                Some(stored)
            );
            let too_long = [(partition.clone(), Offset::new(1).metadata("x".repeat(5000)))];
            assert_says(
                &consumer.commit_and_wait(too_long, PATIENCE).unwrap_err(),
                &["offset.metadata.max.bytes"],
            );
            consumer.unsubscribe();
            consumer.assign([partition.clone()]).unwrap();
            assert_eq!(offsets_to_end(driver, consumer), [3]);
        });
        let recent = settings().offset_reset(OffsetReset::ByDuration(Duration::from_secs(900)));
        assert_eq!(offsets_to_end(kafka.driver, &mut assigned(recent, &partition)), [2, 3]);
    });
}

fn create_again(kafka: &mut Kafka<'_>, topic: &mut Topic) {
    let (node, wanted) = (kafka.controller(), CreatableTopic::default().name(&*topic.name).num_partitions(1));
    topic.id = kafka.eventually(|kafka| {
        let created = kafka.call(&node, CreateTopicsRequest::default().topics(vec![wanted.clone()])).unwrap();
        Some(created.topics[0].topic_id).filter(|_| created.topics[0].error_code == ErrorCode::NONE)
    });
    kafka.eventually(|kafka| {
        (kafka.client.metadata().cluster().topic(&topic.name)?.id() == topic.id).then_some(())
    });
    assert_eq!(kafka.end_offset(topic, 0), 0);
}

/// META-9
#[test]
#[ignore = "needs real Kafka: run scripts/test"]
fn a_topic_that_is_deleted_and_created_again_is_reported_and_read_from_its_start() {
    waiting(|kafka| {
        let mut topic = kafka.create_topic("again", 1);
        let mut consumer = assigned(settings(), &of(&topic, 0));
        kafka.append(&topic, 0, one_record(b"old"));
        assert_eq!(offsets_to_end(kafka.driver, &mut consumer), [0]);

        let (node, doomed) = (kafka.controller(), DeletableTopic::default().topic_id(topic.id));
        kafka.call(&node, DeleteTopicsRequest::default().timeout_ms(30_000).topics(vec![doomed])).unwrap();
        let event = kafka.driver.until(&mut consumer, Consumer::next_event);
        assert!(matches!(event, Event::Notice(Notice::TopicMissing(_))), "{event:?}");
        create_again(kafka, &mut topic);
        (0..2).for_each(|_| kafka.append(&topic, 0, one_record(b"new")));
        let event = kafka.driver.until(&mut consumer, Consumer::next_event);
        assert!(matches!(event, Event::Notice(Notice::TopicRecreated(_))), "{event:?}");
        assert_eq!(offsets_to_end(kafka.driver, &mut consumer), [0, 1]);
    });
}

/// FET-15, FET-17
#[test]
#[ignore = "needs real Kafka: run scripts/test"]
fn it_fetches_from_the_follower_in_its_rack_and_follows_a_leader_that_moves() {
    waiting(|kafka| {
        let topic = kafka.create_topic("racks", 1);
        kafka.append(&topic, 0, one_record(&[7; 50_000]));
        let leader = kafka.leader(&topic, 0);
        let follower = kloop::common::NodeId((leader.id().0 + 1) % 3);
        let mut consumer = assigned(settings().rack(format!("rack-{follower}")), &of(&topic, 0));
        let first = kafka.driver.until(&mut consumer, |consumer| {
            consumer.next_event().filter(|event| matches!(event, Event::Records(_)))
        });
        assert!(matches!(first, Event::Records(records) if records.first_offset() == 0));
        assert!(consumer.metrics().client.nodes[&follower].bytes_received > 50_000);

        java(&["move-leader", &topic.name], "");
        kafka.eventually(|kafka| (kafka.leader(&topic, 0) != leader).then_some(()));
        assert_eq!(kafka.end_offset(&topic, 0), 1);
        kafka.append(&topic, 0, one_record(b"after"));
        kafka.driver.until(&mut consumer, |consumer| {
            consumer.next_event().filter(|event| matches!(event, Event::Records(_)))
        });
        assert_eq!(
            consumer.position(&of(&topic, 0)),
            Some(Offset::new(2).leader_epoch(
                kafka.client.metadata().cluster().topic(&topic.name).unwrap().partitions()[0].leader_epoch()
            ))
        );
    });
}

fn follows_a_pattern(protocol: GroupProtocol) {
    waiting(|kafka| {
        let prefix = unique("pattern");
        let [wanted, other] = ["a", "b"].map(|middle| kafka.create_topic(&format!("{prefix}.{middle}"), 1));
        [&wanted, &other].into_iter().for_each(|topic| kafka.append(topic, 0, one_record(b"")));
        let config = settings().group_id(&prefix).group_protocol(protocol).partition_end_events(true);
        let mut consumer = Consumer::new(config).unwrap();
        consumer.subscribe_pattern(&format!(r"{prefix}\.a-\d+")).unwrap();
        assert_eq!(offsets_to_end(kafka.driver, &mut consumer), [0]);
        assert!(consumer.assignment().eq([&of(&wanted, 0)]));
        consumer.close_and_wait(PATIENCE).unwrap();
        let mut next = Consumer::new(settings().group_id(&prefix)).unwrap();
        let committed = next.committed_and_wait([of(&wanted, 0)], PATIENCE).unwrap();
        assert_eq!(committed[&of(&wanted, 0)].as_ref().unwrap().offset, 1);
    });
}

#[test]
#[ignore = "needs real Kafka: run scripts/test"]
fn a_pattern_picks_its_topics_and_close_commits() {
    follows_a_pattern(GroupProtocol::Classic);
}

#[test]
#[ignore = "needs real Kafka: run scripts/test"]
fn a_pattern_picks_its_topics_and_close_commits_in_kip_848() {
    if !too_old::refuses_kip_848() {
        follows_a_pattern(GroupProtocol::Consumer);
    }
}
