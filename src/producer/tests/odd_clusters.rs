//! The producer on its defaults, against an embedded cluster that is replaced, has small limits or has a hung broker.

use std::sync::{Arc, Mutex};

use super::*;
use crate::common::{NodeId, Pollable, lock};
use crate::testkit::sim::{Conditions, Sim};
use crate::testkit::tests::{numbers_in, replace_cluster, start_cluster};
use crate::testkit::{ClusterConfig, Effect, EmbeddedCluster, Fault};

const MINUTE: Duration = Duration::from_secs(60);

struct Site {
    sim: Sim,
    cluster: Arc<Mutex<EmbeddedCluster>>,
}

fn defaults() -> ProducerConfig {
    ProducerConfig::new("127.0.0.1:9000,127.0.0.1:9001,127.0.0.1:9002")
}

impl Site {
    fn new(config: ClusterConfig) -> Self {
        let sim = Sim::new(1, Conditions { max_delay: 2 * MS, ..Conditions::PERFECT });
        Self { cluster: start_cluster(&sim, config), sim }
    }

    fn producer(&self, config: ProducerConfig) -> Producer {
        Producer::on_host(self.sim.host(), config).unwrap()
    }

    /// It takes long enough for the old connections' ends to arrive.
    fn replace_cluster(&self, config: ClusterConfig) {
        replace_cluster(&self.sim, &self.cluster, config);
        self.sim.sleep(SECOND);
    }

    fn numbers(&self, topic: &str) -> Vec<u64> {
        numbers_in(&lock(&self.cluster), topic, 0).into_iter().map(|(number, _)| number).collect()
    }

    fn idle(&self, producer: &mut Producer, duration: Duration) {
        let end = self.sim.now() + duration;
        while self.sim.now() < end {
            producer.poll(Some(end - self.sim.now())).unwrap();
        }
    }
}

impl Drop for Site {
    fn drop(&mut self) {
        if !std::thread::panicking() {
            self.sim.end();
        }
    }
}

fn write(producer: &mut Producer, topic: &str, number: u64) -> Result<Option<i64>, ProduceError> {
    let stored = producer.send_and_wait(Record::new(topic).partition(0).value(&value(number, 8)), MINUTE)?;
    Ok(stored.offset)
}

#[test]
fn a_new_cluster_takes_no_batch_for_the_duplicate_of_another_producers() {
    for produce_version in [12, 13] {
        for cluster_id in ["kloop-embedded", "other"] {
            // The second topic is one that the producer has no earlier id of.
            for (topic, pause) in [("t", Duration::ZERO), ("t", 5 * SECOND), ("new", Duration::ZERO)] {
                let site = Site::new(ClusterConfig::new());
                lock(&site.cluster).cap_version(ApiKey::PRODUCE, produce_version);
                let mut old = site.producer(defaults());
                site.idle(&mut old, SECOND);
                if topic == "t" {
                    write(&mut old, topic, 100).unwrap();
                }
                site.replace_cluster(ClusterConfig::new().cluster_id(cluster_id));
                lock(&site.cluster).cap_version(ApiKey::PRODUCE, produce_version);
                let mut new = site.producer(defaults());
                for number in 0..3 {
                    write(&mut new, topic, number).unwrap();
                }
                site.idle(&mut old, pause);
                for number in 3..6 {
                    assert_eq!(write(&mut old, topic, number).unwrap(), Some(number as i64));
                }
                assert_eq!(site.numbers(topic), [0, 1, 2, 3, 4, 5]);
            }
        }
    }
}

#[test]
fn a_reconnect_to_the_same_cluster_keeps_the_producer_id() {
    let site = Site::new(ClusterConfig::new());
    let mut producer = site.producer(defaults());
    write(&mut producer, "t", 0).unwrap();
    lock(&site.cluster).inject(Fault::new(ApiKey::PRODUCE, Effect::DropResponse));
    for number in 1..3 {
        write(&mut producer, "t", number).unwrap();
    }
    let stamps = Vec::from_iter(lock(&site.cluster).batches("t", 0).map(|batch| batch.producer().unwrap()));
    assert_eq!(stamps, [0, 1, 2].map(|sequence| ProducerStamp::new(0, 0, sequence)));
}

#[test]
fn a_batch_that_the_old_cluster_may_have_is_not_written_to_the_new_one() {
    let site = Site::new(ClusterConfig::new());
    let mut producer = site.producer(defaults());
    write(&mut producer, "t", 0).unwrap();
    lock(&site.cluster).inject(Fault::new(ApiKey::PRODUCE, Effect::Delay(HOUR)));
    producer.send(Record::new("t").partition(0).value(&value(1, 8))).unwrap();
    site.idle(&mut producer, SECOND);
    site.replace_cluster(ClusterConfig::new());
    assert_eq!(write(&mut producer, "t", 2).unwrap(), Some(0));
    let Some(Event::Failed(failed)) = producer.next_event() else { panic!("the batch must fail") };
    assert_says(&failed, &["perhaps written", "cluster was replaced"]);
}

#[test]
fn a_new_cluster_fails_the_open_transaction_and_the_next_one_commits() {
    for level in [1, 2] {
        let config = ClusterConfig::new().transaction_version(level);
        let site = Site::new(config.clone());
        let mut producer = site.producer(defaults().transactional_id("id"));
        producer.init_transactions_and_wait(MINUTE).unwrap();
        producer.begin_transaction().unwrap();
        write(&mut producer, "t", 0).unwrap();
        site.replace_cluster(config);
        assert_says(&write(&mut producer, "t", 1).unwrap_err(), &["not written", "cluster was replaced"]);
        let error = producer.commit_transaction_and_wait(MINUTE).unwrap_err();
        assert!(matches!(error, TransactionError::Abort(FailureCause::Replaced)), "{error}");
        producer.abort_transaction_and_wait(MINUTE).unwrap();
        producer.begin_transaction().unwrap();
        write(&mut producer, "t", 2).unwrap();
        producer.commit_transaction_and_wait(MINUTE).unwrap();
        assert_eq!(site.numbers("t"), [2]);
    }
}

#[test]
fn a_transaction_that_first_writes_in_a_new_cluster_stays_out_of_another_producers() {
    for level in [1, 2] {
        let config = ClusterConfig::new().transaction_version(level);
        let site = Site::new(config.clone());
        let begin = |id: &str| {
            let mut producer = site.producer(defaults().transactional_id(id));
            producer.init_transactions_and_wait(MINUTE).unwrap();
            producer.begin_transaction().unwrap();
            producer
        };
        let mut old = begin("old");
        site.replace_cluster(config);
        let mut new = begin("new");
        write(&mut new, "t", 0).unwrap();
        if level == 1 {
            assert_says(&write(&mut old, "t", 1).unwrap_err(), &["not written", "cluster was replaced"]);
            old.abort_transaction_and_wait(MINUTE).unwrap();
            old.begin_transaction().unwrap();
        }
        write(&mut old, "t", 1).unwrap();
        write(&mut new, "t", 2).unwrap();
        for producer in [&mut old, &mut new] {
            producer.commit_transaction_and_wait(MINUTE).unwrap();
        }
        assert_eq!(site.numbers("t"), [0, 1, 2]);
    }
}

#[test]
fn close_and_wait_does_not_report_the_records_of_a_transaction_that_the_caller_aborted() {
    let site = Site::new(ClusterConfig::new());
    let mut producer = site.producer(defaults().transactional_id("id"));
    producer.init_transactions_and_wait(MINUTE).unwrap();
    producer.begin_transaction().unwrap();
    producer.send(Record::new("t")).unwrap();
    producer.abort_transaction_and_wait(MINUTE).unwrap();
    producer.close_and_wait(MINUTE).unwrap();
    assert!(matches!(producer.next_event(), Some(Event::Failed(_))));
}

#[test]
fn a_topic_with_a_small_limit_gets_every_record_in_order() {
    let cases = [(Acks::All, 2000), (Acks::Leader, 2000), (Acks::Leader, 131_072), (Acks::None, 16_384)];
    for (acks, limit) in cases {
        let site = Site::new(ClusterConfig::new());
        lock(&site.cluster).create_topic_with("small", 1, &[("max.message.bytes", &limit.to_string())]);
        let mut producer = site.producer(defaults().acks(acks));
        producer.partitions_for_and_wait("small", MINUTE).unwrap();
        for number in 0..3000 {
            producer.send(Record::new("small").value(&value(number, 100))).unwrap();
        }
        producer.flush_and_wait(MINUTE).unwrap();
        site.idle(&mut producer, SECOND);
        assert!(site.numbers("small").into_iter().eq(0..3000), "{acks:?} with a limit of {limit}");
    }
}

#[test]
fn records_with_no_key_go_past_a_hung_broker() {
    for pause in [Duration::ZERO, 10 * MS] {
        let site = Site::new(ClusterConfig::new());
        lock(&site.cluster).create_topic("wide", 60).unwrap();
        let hang = Fault::new(ApiKey::PRODUCE, Effect::Delay(HOUR)).on_node(NodeId(1)).times(usize::MAX);
        lock(&site.cluster).inject(hang);
        let mut producer = site.producer(defaults().buffer_memory(1 << 20));
        producer.partitions_for_and_wait("wide", MINUTE).unwrap();
        let (started, bytes) = (site.sim.now(), value(0, 10_000));
        for _ in 0..1000 {
            while producer.send(Record::new("wide").value(&bytes)).is_err() {
                producer.poll(Some(SECOND)).unwrap();
                while producer.next_event().is_some() {}
                assert!(site.sim.now() - started < 20 * SECOND, "the hung broker has filled the budget");
            }
            site.idle(&mut producer, pause);
        }
        site.idle(&mut producer, SECOND);
        assert!((1..50).contains(&producer.pending_records()), "{}", producer.pending_records());
    }
}

#[test]
fn a_broker_with_no_producer_ids_or_no_zstd_is_met_with_the_setting_to_change() {
    let site = Site::new(ClusterConfig::new());
    lock(&site.cluster).cap_version(ApiKey::INIT_PRODUCER_ID, -1);
    lock(&site.cluster).cap_version(ApiKey::PRODUCE, 5);
    let error = write(&mut site.producer(defaults()), "t", 0).unwrap_err();
    assert_says(&error, &["InitProducerId", "enable.idempotence=false"]);
    write(&mut site.producer(defaults().idempotence(false)), "t", 0).unwrap();
    if cfg!(feature = "zstd") {
        let config = defaults().idempotence(false).compression(crate::record::Compression::Zstd);
        let error =
            site.producer(config).send_and_wait(Record::new("t").value(&[0; 1000]), MINUTE).unwrap_err();
        assert_says(&error, &["no zstd", "compression.type"]);
    }
}

#[test]
fn close_and_wait_reports_the_failures_that_were_not_read() {
    let site = Site::new(ClusterConfig::new());
    lock(&site.cluster)
        .inject(Fault::new(ApiKey::PRODUCE, Effect::Error(ErrorCode::TOPIC_AUTHORIZATION_FAILED)));
    let mut producer = site.producer(defaults());
    for tag in 7..10 {
        producer.send(Record::new("t").partition(2).key("private").tag(tag)).unwrap();
    }
    let error = producer.close_and_wait(MINUTE).unwrap_err();
    assert_says(&error, &["topic t, partition 2", "tag 7", "TOPIC_AUTHORIZATION_FAILED", "2 more"]);
    assert!(!format!("{error} {error:?}").contains("private"));
    assert_eq!(error.downcast::<EarlierFailure>().unwrap().key(), Some(&b"private"[..]));
    assert!(matches!(producer.next_event(), Some(Event::Failed(batch)) if batch.record_count() == 3));
    producer.close_and_wait(MINUTE).unwrap();
}

/// A driver is woken only when a call brings the deadline forward.
#[test]
fn keyed_records_for_many_partitions_bring_the_deadline_forward_only_once() {
    let site = Site::new(ClusterConfig::new());
    lock(&site.cluster).create_topic("wide", 300).unwrap();
    let mut producer = site.producer(defaults().linger(SECOND));
    producer.send_and_wait(Record::new("wide"), MINUTE).unwrap();
    site.idle(&mut producer, 2 * SECOND);
    let mut wakes = 0;
    for number in 0..100_u64 {
        let before = producer.next_deadline();
        producer.send(Record::new("wide").key(&number.to_be_bytes())).unwrap();
        if before.is_none_or(|before| producer.next_deadline().unwrap() < before) {
            wakes += 1;
            producer.poll(Some(Duration::ZERO)).unwrap();
        }
        site.sim.sleep(MS);
    }
    assert_eq!(wakes, 1);
}

#[test]
fn the_update_for_a_new_topic_covers_no_other() {
    let site = Site::new(ClusterConfig::new());
    lock(&site.cluster).create_topic("old", 1).unwrap();
    lock(&site.cluster).create_topic("new", 1).unwrap();
    let mut producer = site.producer(defaults());
    producer.send_and_wait(Record::new("old"), MINUTE).unwrap();
    site.idle(&mut producer, SECOND);
    let version = producer.client.metadata().version();
    producer.client.metadata_mut().add_topic("new");
    while producer.client.metadata().version() == version {
        producer.client.poll(None).unwrap();
    }
    assert!(producer.client.metadata_mut().take_updated_topics().unwrap().iter().eq(["new"]));
}
