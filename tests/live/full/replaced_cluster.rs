//! A Kafka of one node is destroyed, and another is started on its address and with its cluster id.

use std::process::Command;

use kloop::consumer::{Consumer, ConsumerConfig, Event, IsolationLevel, OffsetReset, TopicPartition};
use kloop::producer::{FailureCause, Producer, ProducerConfig, Record, TransactionError};

use crate::cluster::{run, setting};
use crate::support::{Driver, PATIENCE};

/// It takes the ten ports after those of the shared cluster, and is stopped when this is dropped.
struct OwnKafka;

impl OwnKafka {
    fn script(&self, verb: &str) -> String {
        let port = setting("KAFKA_PORT").parse::<u16>().unwrap() + 30;
        let mut script = Command::new("scripts/kafka-cluster");
        script.env("KAFKA_PORT", port.to_string()).env("KAFKA_DIR", setting("KAFKA_DIR") + "-own");
        run(script.arg(verb), "").trim().to_owned()
    }
}

impl Drop for OwnKafka {
    fn drop(&mut self) {
        self.script("stop");
    }
}

fn write(producer: &mut Producer, value: &str) -> bool {
    producer.send_and_wait(Record::new("replaced").value(value), PATIENCE).is_ok()
}

#[test]
#[ignore = "starts brokers of its own: run scripts/test --full"]
fn every_record_that_the_new_cluster_acknowledges_is_in_its_log() {
    let kafka = OwnKafka;
    let address = kafka.script("start");
    let mut old = Producer::new(ProducerConfig::new(&address)).unwrap();
    assert!(write(&mut old, "before"));
    let mut transactor = Producer::new(ProducerConfig::new(&address).transactional_id("writer")).unwrap();
    transactor.init_transactions_and_wait(PATIENCE).unwrap();
    transactor.begin_transaction().unwrap();
    assert!(write(&mut transactor, "first half"));

    kafka.script("start");
    let mut new = Producer::new(ProducerConfig::new(&address)).unwrap();
    let written = ["new 0", "new 1", "new 2", "old 0", "old 1", "next transaction"];
    assert!(written[..3].iter().all(|value| write(&mut new, value)));
    assert!(written[3..5].iter().all(|value| write(&mut old, value)));

    assert!(!write(&mut transactor, "second half"));
    let error = transactor.commit_transaction_and_wait(PATIENCE).unwrap_err();
    assert!(matches!(error, TransactionError::Abort(FailureCause::Replaced)), "{error}");
    transactor.abort_transaction_and_wait(PATIENCE).unwrap();
    transactor.begin_transaction().unwrap();
    assert!(write(&mut transactor, written[5]));
    transactor.commit_transaction_and_wait(PATIENCE).unwrap();

    let config = ConsumerConfig::new(address).offset_reset(OffsetReset::Earliest);
    let mut consumer = Consumer::new(config.isolation_level(IsolationLevel::ReadCommitted)).unwrap();
    consumer.assign([TopicPartition::new("replaced", 0)]).unwrap();
    let mut read = Vec::new();
    while read.last().is_none_or(|value| value != written[5]) {
        if let Event::Records(records) = Driver::Waiting.until(&mut consumer, Consumer::next_event) {
            read.extend(
                records.iter().map(|record| str::from_utf8(record.value().unwrap()).unwrap().to_owned()),
            );
        }
    }
    assert_eq!(read, written);
}
