//! The producer on real Kafka, with Java as the reader and as the model.

use std::time::Duration;

use kloop::client::Delivery;
use kloop::common::Uuid;
use kloop::producer::*;
use kloop::protocol::ErrorCode;
use kloop::protocol::messages::{CreatableTopic, CreateTopicsRequest, DeletableTopic, DeleteTopicsRequest};
use kloop::record::{Compression, OwnedHeaders};
use kloop::serialization::{Serializer, Standard};

use crate::cluster::{config, java, now_ms, unique, waiting};
use crate::hosts::host;
use crate::lines::{self, CODECS};
use crate::support::{PATIENCE, assert_says, both_ways};

pub(crate) fn settings() -> ProducerConfig {
    config().into()
}

/// Flushes, and gives every record's result by its tag. None may have failed.
pub(crate) fn delivered(producer: &mut Producer) -> Vec<RecordMetadata<'static>> {
    producer.flush_and_wait(PATIENCE).unwrap();
    let mut all = Vec::new();
    while let Some(event) = producer.next_event() {
        let Event::Delivered(batch) = event else { panic!("{event:?}") };
        all.extend(batch.records().map(RecordMetadata::into_owned));
    }
    all.sort_by_key(|record| record.tag);
    all
}

pub(crate) fn placements(partitioning: Partitioning, topic: &str, keys: &[impl AsRef<[u8]>]) -> Vec<i32> {
    let mut producer = Producer::on_host(host(), settings().partitioning(partitioning)).unwrap();
    keys.iter().zip(0..).for_each(|(key, tag)| producer.send(Record::new(topic).key(key).tag(tag)).unwrap());
    delivered(&mut producer).iter().map(|record| record.partition).collect()
}

/// Holds what Java reads to the partition and offset that were reported for each number.
pub(crate) fn assert_java_reads(topic: &str, reported: &[(i32, i64)]) {
    let (printed, mut last) = (java(&["dump", topic], ""), std::collections::BTreeMap::new());
    assert_eq!(printed.lines().count(), reported.len());
    for line in printed.lines() {
        let [partition, offset, number] =
            Vec::from_iter(line.split(' ').map(|field| field.parse::<i64>().unwrap()))[..]
        else {
            panic!()
        };
        assert_eq!(reported[number as usize], (partition as i32, offset), "record {number}");
        assert!(last.insert(partition, number) < Some(number), "record {number} is out of order");
    }
}

fn numbered(number: u64, size: usize) -> Vec<u8> {
    [&number.to_be_bytes()[..], &vec![0; size - 8]].concat()
}

#[test]
#[ignore = "needs real Kafka: run scripts/test"]
fn java_reads_what_it_sends_in_every_codec_with_levels_and_every_acks() {
    waiting(|kafka| {
        let (topic, records) = (kafka.create_topic("producer", 5), lines::varied(2000, true));
        for ((codec, acks), partition) in
            CODECS.into_iter().zip([Acks::All, Acks::Leader, Acks::None].into_iter().cycle()).zip(0..)
        {
            let config = settings().compression(codec).acks(acks).batch_size(50_000);
            let has_levels = !matches!(codec, Compression::None | Compression::Snappy);
            let mut producer =
                Producer::on_host(host(), if has_levels { config.compression_level(2) } else { config })
                    .unwrap();
            for (line, tag) in records.iter().zip(0..) {
                lines::with_fields(line, |time, key, value, headers| {
                    let record =
                        Record::new(&topic.name).nullable_key(key).nullable_value(value).headers(headers);
                    producer.send(record.partition(partition).timestamp(time).tag(tag)).unwrap();
                });
            }
            let offsets = delivered(&mut producer).into_iter().map(|record| record.offset);
            assert!(offsets.eq((0..2000).map(|offset| (acks != Acks::None).then_some(offset))), "{acks:?}");
            assert!(lines::uses(&kafka.read_log(&topic, partition, 2000), codec));
        }
        assert!(java(&["consume", &topic.name, "2000"], "").lines().eq(CODECS.iter().flat_map(|_| &records)));
    });
}

/// PRO-2, PRO-3
#[test]
#[ignore = "needs real Kafka: run scripts/test"]
fn keys_land_where_java_puts_them() {
    waiting(|kafka| {
        let (topic, mut rng) = (kafka.create_topic("murmur2", 7), fastrand::Rng::with_seed(1));
        let keys =
            Vec::from_iter((0..10_000).map(|number| Vec::from_iter((0..number % 41).map(|_| rng.u8(..)))));
        let theirs = java(
            &["produce-keys", &topic.name],
            &String::from_iter(keys.iter().map(|key| lines::show(Some(key)) + "\n")),
        );
        assert!(
            placements(Partitioning::Murmur2, &topic.name, &keys)
                .iter()
                .map(i32::to_string)
                .eq(theirs.lines())
        );
    });
}

#[test]
#[ignore = "needs Java: run scripts/test"]
fn the_standard_serializers_write_javas_bytes() {
    fn case<T: ?Sized>(kind: &str, text: impl ToString, data: &T) -> (String, String)
    where
        Standard: Serializer<T>,
    {
        let mut bytes = Vec::new();
        Standard.serialize("", &mut OwnedHeaders::new(), data, &mut bytes).unwrap();
        (format!("{kind} {}\n", text.to_string()), lines::show(Some(&bytes)) + "\n")
    }
    let mut cases = vec![
        case(
            "uuid",
            "00010203-0405-0607-F8F9-0a0b0c0d0e0f",
            &Uuid(*b"\0\x01\x02\x03\x04\x05\x06\x07\xf8\xf9\n\x0b\x0c\r\x0e\x0f"),
        ),
        case("boolean", true, &true),
        case("boolean", false, &false),
    ];
    cases.extend(["", "thé 🍵"].map(|text| case("string", lines::show(Some(text.as_bytes())), text)));
    cases.extend([i16::MIN, -2, 258].map(|number| case("short", number, &number)));
    cases.extend([i32::MIN, -2, 258].map(|number| case("int", number, &number)));
    cases.extend([i64::MIN, -2, 258].map(|number| case("long", number, &number)));
    cases.extend(
        [-0.0, 2.5, f32::INFINITY, f32::NAN, -f32::NAN]
            .map(|number| case("float", number.to_bits(), &number)),
    );
    cases.extend(
        [-0.0, 2.5, f64::INFINITY, f64::NAN, -f64::NAN]
            .map(|number| case("double", number.to_bits(), &number)),
    );
    let (input, ours): (String, String) = cases.into_iter().unzip();
    assert_eq!(java(&["serialize"], &input), ours);
}

/// PRO-13, PRO-18, PRO-28
#[test]
#[ignore = "needs real Kafka: run scripts/test"]
fn batches_are_split_to_suit_a_topic_and_a_record_too_large_for_it_fails_alone() {
    both_ways(
        || Producer::on_host(host(), settings()).unwrap(),
        |driver, producer| {
            waiting(|kafka| {
                let topic = kafka.create_topic_with("split", 2, &[("max.message.bytes", "10000")]);
                for number in 0..5000 {
                    producer
                        .send(Record::new(&topic.name).value(&numbered(number, 200)).tag(number))
                        .unwrap();
                    if number == 3000 {
                        producer.send(Record::new(&topic.name).value(&[0; 10_000])).unwrap();
                    }
                }
                let (flush, mut reported, mut failed) = (producer.flush(), vec![(-1, -1); 5000], Vec::new());
                loop {
                    match driver.until(producer, Producer::next_event) {
                        Event::Delivered(batch) => {
                            batch.records().for_each(|record| {
                                reported[record.tag as usize] = (record.partition, record.offset.unwrap())
                            });
                        }
                        Event::Failed(batch) => failed.push(batch.to_string()),
                        Event::Flushed { id, .. } if id == flush => break,
                        other => panic!("{other:?}"),
                    }
                }
                assert_eq!(failed.len(), 1);
                assert_says(
                    &failed[0],
                    &["1 records", "not written", "MESSAGE_TOO_LARGE", "max.message.bytes"],
                );
                assert_java_reads(&topic.name, &reported);
            });
        },
    );
}

/// PRO-19, PRO-25
#[test]
#[ignore = "needs real Kafka: run scripts/test"]
fn a_compacted_topic_blames_the_record_with_no_key_and_later_records_go_on() {
    waiting(|kafka| {
        let topic = kafka.create_topic_with("compacted", 1, &[("cleanup.policy", "compact")]);
        let (mut producer, record) =
            (Producer::on_host(host(), settings()).unwrap(), Record::new(&topic.name).key("k"));
        assert_eq!(producer.send_and_wait(record.clone(), PATIENCE).unwrap().offset, Some(0));
        producer.send(record.clone()).unwrap();
        assert_says(
            &producer.send_and_wait(Record::new(&topic.name), PATIENCE).unwrap_err(),
            &["INVALID_RECORD", "without key"],
        );
        let Some(Event::Failed(innocent)) = producer.next_event() else { panic!() };
        let innocent = innocent.records().next().unwrap();
        assert!(matches!(innocent.error.kind(), FailureCause::SharedBatch(ErrorCode::INVALID_RECORD)));
        assert_eq!(producer.send_and_wait(innocent.record, PATIENCE).unwrap().offset, Some(1));
    });
}

/// PRO-1, PRO-13
#[test]
#[ignore = "needs real Kafka: run scripts/test"]
fn a_timestamp_is_the_time_of_the_send_or_of_the_append() {
    waiting(|kafka| {
        let topic = kafka.create_topic_with("append-time", 1, &[("message.timestamp.type", "LogAppendTime")]);
        let (plain, mut producer) =
            (kafka.create_topic("create-time", 1), Producer::on_host(host(), settings()).unwrap());
        for record in [Record::new(&topic.name).timestamp(5), Record::new(&plain.name)] {
            let before = now_ms();
            let timestamp = producer.send_and_wait(record, PATIENCE).unwrap().timestamp;
            assert!((before..=now_ms()).contains(&timestamp));
        }
    });
}

#[test]
#[ignore = "needs real Kafka: run scripts/test"]
fn a_missing_topic_fails_with_its_cause() {
    let mut producer =
        Producer::on_host(host(), settings().metadata_timeout(Duration::from_secs(5))).unwrap();
    let error = producer.send_and_wait(Record::new(&unique("missing")), PATIENCE).unwrap_err();
    assert_says(&error, &["metadata_timeout", "UNKNOWN_TOPIC_OR_PARTITION", "auto.create.topics.enable"]);
    assert_eq!(error.delivery(), Delivery::NotWritten);
}

#[test]
#[ignore = "needs real Kafka: run scripts/test"]
fn it_follows_a_leader_that_moves_and_a_topic_that_is_created_again() {
    waiting(|kafka| {
        let (topic, mut producer) =
            (kafka.create_topic("moving", 1), Producer::on_host(host(), settings()).unwrap());
        let mut send = || producer.send_and_wait(Record::new(&topic.name), PATIENCE).unwrap().offset.unwrap();
        assert_eq!(send(), 0);
        java(&["move-leader", &topic.name], "");
        assert_eq!(send(), 1);

        let node = kafka.controller();
        let delete = DeleteTopicsRequest::default()
            .timeout_ms(30_000)
            .topics(vec![DeletableTopic::default().name(&*topic.name)]);
        assert_eq!(kafka.call(&node, delete).unwrap().responses[0].error_code, ErrorCode::NONE);
        let create = CreateTopicsRequest::default()
            .topics(vec![CreatableTopic::default().name(&*topic.name).num_partitions(1)]);
        // With ZooKeeper the name stays taken for a moment after the deletion.
        let id = kafka.eventually(|kafka| {
            let created = kafka.call(&node, create.clone()).unwrap().topics.remove(0);
            created.error_code.into_result().ok().map(|()| created.topic_id)
        });
        for node in kafka.client.metadata().cluster().nodes().to_vec() {
            let ask = kloop::protocol::messages::MetadataRequest::default().topics(None);
            kafka.eventually(|kafka| {
                kafka.call(&node, ask.clone()).ok()?.topics.into_iter().find(|known| known.topic_id == id)
            });
        }
        assert_eq!([send(), send()], [0, 1]);
        assert!(producer.next_event().is_none());
    });
}
