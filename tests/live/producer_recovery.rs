//! The producer on its default sizes, against topics with small limits and brokers that refuse its numbers.

use kloop::producer::{Acks, Event, Producer, Record};
use kloop::record::{BatchReader, Batches, Compressor, ProducerStamp, RecordBatchBuilder};

use crate::cluster::{Kafka, Topic, now_ms, waiting};
use crate::producer::{delivered, settings};
use crate::support::PATIENCE;
use crate::too_old::is_before;

/// The number that starts each value of the first partition, once that has `count` records.
fn numbers(kafka: &mut Kafka<'_>, topic: &Topic, count: i64) -> Vec<u64> {
    kafka.eventually(|kafka| (kafka.end_offset(topic, 0) >= count).then_some(()));
    let (log, mut reader) = (kafka.read_log(topic, 0, count), BatchReader::new());
    let mut numbers = Vec::new();
    for batch in Batches::new(&log).map(Result::unwrap) {
        for record in reader.records(&batch).unwrap().map(Result::unwrap) {
            numbers.push(u64::from_be_bytes(*record.value().unwrap().first_chunk().unwrap()));
        }
    }
    numbers
}

#[test]
#[ignore = "needs real Kafka: run scripts/test"]
fn a_topic_whose_limit_fits_javas_batches_gets_every_record_in_order_under_any_acks() {
    // From Kafka 4 on, a segment cannot be smaller than the default batch.
    let limits =
        if is_before(4, 0) { &["max.message.bytes", "segment.bytes"][..] } else { &["max.message.bytes"] };
    waiting(|kafka| {
        for limit in limits {
            for acks in [Acks::All, Acks::Leader, Acks::None] {
                let topic = kafka.create_topic_with("small", 1, &[(limit, "100000")]);
                let mut producer = Producer::new(settings().acks(acks)).unwrap();
                producer.partitions_for_and_wait(&topic.name, PATIENCE).unwrap();
                for number in 0..3000_u64 {
                    let value = [&number.to_be_bytes()[..], &[0; 92]].concat();
                    producer.send(Record::new(&topic.name).value(&value)).unwrap();
                }
                assert_eq!(delivered(&mut producer).len(), 3000);
                assert!(numbers(kafka, &topic, 3000).into_iter().eq(0..3000), "{limit} under {acks:?}");
            }
        }
    });
}

#[test]
#[ignore = "needs real Kafka: run scripts/test"]
fn it_goes_on_and_writes_nothing_twice_after_another_has_used_its_producer_id() {
    waiting(|kafka| {
        // The first makes the broker answer INVALID_PRODUCER_EPOCH, and the second OUT_OF_ORDER_SEQUENCE_NUMBER.
        for (epoch, sequence) in [(5, 0), (0, 1)] {
            let topic = kafka.create_topic("usurped", 1);
            let mut producer = Producer::new(settings()).unwrap();
            let mut write = |number: u64| {
                let stored =
                    producer.send_and_wait(Record::new(&topic.name).value(&number.to_be_bytes()), PATIENCE);
                assert_eq!(stored.unwrap().offset, Some(number as i64));
            };
            write(0);
            let log = kafka.read_log(&topic, 0, 1);
            let id = Batches::new(&log).next().unwrap().unwrap().producer().unwrap().id;
            let mut batch = RecordBatchBuilder::new(usize::MAX);
            for number in [1_u64, 2] {
                batch.append(now_ms(), None, Some(&number.to_be_bytes())).unwrap();
            }
            let batch =
                batch.finish(&mut Compressor::none(), Some(ProducerStamp::new(id, epoch, sequence))).unwrap();
            kafka.append(&topic, 0, batch);
            write(3);
            write(4);
            assert_eq!(numbers(kafka, &topic, 5), [0, 1, 2, 3, 4]);
            assert!(
                std::iter::from_fn(|| producer.next_event())
                    .all(|it| matches!(it, Event::PossibleLoss { .. }))
            );
        }
    });
}
