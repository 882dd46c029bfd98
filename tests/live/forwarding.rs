//! Whole batches from one real topic to another.

use std::process::Command;

use kloop::common::PollSet;
use kloop::consumer::{Consumer, ConsumerConfig, Event, TopicPartition};
use kloop::producer::{self, Producer, ProducerConfig, Record};
use kloop::record::Compression;

use crate::cluster::{Kafka, Topic, config, setting, unique, waiting};
use crate::support::PATIENCE;
use crate::{consumer, lines};

const SKIPPED: usize = 7;

/// Copies from the middle of the first batch on. The source ends with an aborted record and a committed one.
fn copy(kafka: &mut Kafka<'_>, settings: &[(&str, &str)]) -> [Topic; 2] {
    let (source, target) = (kafka.create_topic_with("source", 1, settings), kafka.create_topic("copy", 1));
    for batch in lines::varied(3000, true).chunks(500) {
        kafka.append(&source, 0, lines::to_batch(batch, Compression::Zstd));
    }
    let mut writer =
        Producer::new(ProducerConfig::from(config()).transactional_id(unique("source"))).unwrap();
    writer.init_transactions_and_wait(PATIENCE).unwrap();
    for is_committed in [false, true] {
        writer.begin_transaction().unwrap();
        writer
            .send_and_wait(Record::new(&source.name).value(&format!("{is_committed} ").repeat(500)), PATIENCE)
            .unwrap();
        let end = if is_committed {
            Producer::commit_transaction_and_wait
        } else {
            Producer::abort_transaction_and_wait
        };
        end(&mut writer, PATIENCE).unwrap();
    }

    let mut consumer = Consumer::new(ConsumerConfig::from(config()).whole_batches(true)).unwrap();
    let partition = TopicPartition::new(&source.name, 0);
    consumer.assign([partition.clone()]).unwrap();
    consumer.seek(&partition, SKIPPED as i64).unwrap();
    let (mut producer, mut set) = (Producer::new(config().into()).unwrap(), PollSet::new().unwrap());
    set.add(&consumer).unwrap();
    set.add(&producer).unwrap();
    let started = std::time::Instant::now();
    while producer.metrics().records_delivered < 3001 - SKIPPED as u64 {
        assert!(started.elapsed() < PATIENCE);
        set.poll(&mut [&mut consumer, &mut producer], Some(PATIENCE)).unwrap();
        while let Some(event) = consumer.next_event() {
            let Event::Batch(batch) = event else { panic!("{event:?}") };
            producer.send_batch(&target.name, 0, &batch, 0).unwrap();
        }
        while let Some(event) = producer.next_event() {
            assert!(matches!(event, producer::Event::Delivered(_)), "{event:?}");
        }
    }
    [source, target]
}

#[test]
#[ignore = "needs real Kafka: run scripts/test"]
fn a_broker_takes_forwarded_batches_and_the_copy_lacks_only_what_was_aborted() {
    waiting(|kafka| {
        for (timestamps, keeps_codec) in [("CreateTime", true), ("LogAppendTime", false)] {
            let [source, target] = copy(kafka, &[("message.timestamp.type", timestamps)]);
            let mut expected = consumer::read_lines(&source, 0).split_off(SKIPPED);
            expected.remove(expected.len() - 2);
            assert!(consumer::read_lines(&target, 0) == expected, "{timestamps}");
            let log = kafka.read_log(&target, 0, expected.len() as i64);
            let is_zstd = |batch: &kloop::record::Batch<'_>| batch.compression() == Ok(Compression::Zstd);
            let whole = kloop::record::Batches::new(&log).flatten().filter(is_zstd).count();
            assert_eq!(whole, if keeps_codec { 5 } else { 0 });
        }
    });
}

#[test]
#[ignore = "needs real Kafka and kcat: run scripts/test"]
fn librdkafka_reads_the_same_records_from_the_copy() {
    waiting(|kafka| {
        let [source, target] = copy(kafka, &[]);
        let read = |topic: &Topic, offset: usize| {
            let options = format!(
                "-C -e -q -X check.crcs=true -b {} -t {} -o {offset}",
                setting("KAFKA_BOOTSTRAP"),
                topic.name
            );
            let output = Command::new("kcat")
                .args(options.split(' '))
                .args(["-f", "%T %K %k %S %s %h\n"])
                .output()
                .unwrap();
            assert!(output.status.success());
            output.stdout
        };
        let copied = read(&target, 0);
        assert!(copied.ends_with(b"true  \n") && copied == read(&source, SKIPPED));
    });
}
