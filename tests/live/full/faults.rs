//! Leaders are killed and paused under pipelined writes. Every ending must tell the truth about the log.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::time::Duration;

use kloop::client::{ClientConfig, ConsumerNetworkClient, Delivery};
use kloop::record::{BatchReader, Batches};

use crate::cluster::{Kafka, Topic, kafka_cluster, one_record, setting};
use crate::support::both_ways;

#[derive(Default)]
struct History {
    sent: u64,
    acknowledged: BTreeMap<i64, u64>,
    not_written: BTreeSet<u64>,
    unknown: usize,
}

impl History {
    /// Sends a window of numbered records, runs `meanwhile` once some are in flight, and records each ending.
    fn write_window(&mut self, kafka: &mut Kafka<'_>, topic: &Topic, meanwhile: impl FnOnce()) -> bool {
        let leader = kafka.leader(topic, 0);
        let mut futures = VecDeque::from_iter((self.sent..self.sent + 200).map(|number| {
            (number, kafka.client.send(&leader, topic.produce(0, one_record(&number.to_be_bytes()))))
        }));
        self.sent += 200;
        kafka.driver.until(kafka.client, |_| futures[20].1.is_done().then_some(()));
        meanwhile();

        let before = self.acknowledged.len();
        while let Some((number, mut future)) = futures.pop_front() {
            match kafka.driver.until(kafka.client, |_| future.take()) {
                Ok(response) => {
                    let result = &response.responses[0].partition_responses[0];
                    if !result.error_code.is_error() {
                        assert_eq!(self.acknowledged.insert(result.base_offset, number), None);
                    }
                }
                Err(error) if error.delivery() == Delivery::NotWritten => {
                    assert!(self.not_written.insert(number))
                }
                Err(_) => self.unknown += 1,
            }
        }
        self.acknowledged.len() == before + 200
    }

    fn recover(&mut self, kafka: &mut Kafka<'_>, topic: &Topic, replicas: usize) {
        kafka.refresh();
        kafka.eventually(|kafka| {
            let in_sync =
                kafka.client.metadata().cluster().topic(&topic.name)?.partition(0)?.in_sync_replicas().len();
            (in_sync == replicas && self.write_window(kafka, topic, || {})).then_some(())
        });
    }
}

/// NET-6, NET-11, NET-14, CNC-4
#[test]
#[ignore = "kills brokers: run scripts/test --full"]
fn acknowledged_records_are_in_the_log_and_unwritten_ones_are_not() {
    let config = || ClientConfig::new(setting("KAFKA_BOOTSTRAP")).request_timeout(Duration::from_secs(3));
    both_ways(
        || ConsumerNetworkClient::new(config()).unwrap(),
        |driver, client| {
            let (kafka, mut history) = (&mut Kafka { driver, client }, History::default());
            let topic = kafka.create_topic("faults", 1);
            for (harm, mend) in [("kill", "up"), ("pause", "resume"), ("kill", "up")] {
                history.recover(kafka, &topic, 3);
                let victim = kafka.leader(&topic, 0).id().to_string();
                history.write_window(kafka, &topic, || drop(kafka_cluster(&[harm, &victim])));
                history.recover(kafka, &topic, 2);
                kafka_cluster(&[mend, &victim]);
            }
            history.recover(kafka, &topic, 3);
            assert!(history.unknown > 0 && !history.not_written.is_empty(), "the faults missed the writes");

            let (end, mut reader) = (kafka.end_offset(&topic, 0), BatchReader::new());
            let mut stored = BTreeMap::new();
            for batch in Batches::new(&kafka.read_log(&topic, 0, end)).map(Result::unwrap) {
                let record = reader.records(&batch).unwrap().next().unwrap().unwrap();
                stored
                    .insert(record.offset(), u64::from_be_bytes(record.value().unwrap().try_into().unwrap()));
            }
            let numbers = BTreeSet::from_iter(stored.values().copied());
            assert!(history.acknowledged.iter().all(|(offset, number)| stored.get(offset) == Some(number)));
            assert!(numbers.len() == stored.len() && numbers.is_disjoint(&history.not_written));
        },
    );
}
