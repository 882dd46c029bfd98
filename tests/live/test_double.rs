//! What the embedded cluster does for suites that were written for a real broker.

use std::collections::BTreeMap;
use std::process::Command;

use kloop::admin::*;
use kloop::client::ClientConfig;
use kloop::consumer::{Acknowledgement, ShareConsumerConfig};
use kloop::producer::{Producer, ProducerConfig, Record};
use kloop::protocol::ErrorCode;
use kloop::security::{Credentials, Plain, PlainServer, ServerSecurity};
use kloop::testkit::{ClusterConfig, ClusterThread, EmbeddedCluster};

use crate::admin::operators::open_transaction;
use crate::admin::{admin_at, eventually};
use crate::cluster::{now_ms, run, setting, unique};
use crate::share::{configure_at, member, next_records};
use crate::support::{PATIENCE, assert_says};

fn cluster_with(topic: NewTopic) -> (ClusterThread, Producer) {
    let cluster = EmbeddedCluster::new(ClusterConfig::new().nodes(3)).unwrap().spawn().unwrap();
    admin_at(cluster.bootstrap_servers()).create_topics([topic]).wait(PATIENCE).all().unwrap();
    let producer = Producer::new(ProducerConfig::new(cluster.bootstrap_servers())).unwrap();
    (cluster, producer)
}

fn read_by_kcat(servers: &str, topic: &str, format: &str) -> String {
    run(
        Command::new("kcat").args([
            "-q",
            "-C",
            "-e",
            "-Z",
            "-X",
            "check.crcs=true",
            "-b",
            servers,
            "-t",
            topic,
            "-f",
            format,
        ]),
        "",
    )
}

#[test]
#[ignore = "needs kcat: run scripts/test"]
fn compaction_keeps_each_keys_last_committed_record_under_its_offset() {
    let topic = NewTopic::new("t").config("cleanup.policy", "compact").config("compression.type", "lz4");
    let (cluster, mut producer) = cluster_with(topic);
    let long_ago = now_ms() - 2 * 86_400_000;
    for record in [
        Record::new("t").key("a").value("1"),
        Record::new("t").key("b").value("1"),
        Record::new("t").key("a").value("2"),
        Record::new("t").key("gone").timestamp(long_ago),
        Record::new("t").key("c"),
    ] {
        producer.send(record).unwrap();
    }
    producer.flush_and_wait(PATIENCE).unwrap();
    let mut aborter =
        Producer::new(ProducerConfig::new(cluster.bootstrap_servers()).transactional_id("x")).unwrap();
    aborter.init_transactions_and_wait(PATIENCE).unwrap();
    aborter.begin_transaction().unwrap();
    aborter.send_and_wait(Record::new("t").key("b").value("aborted"), PATIENCE).unwrap();
    aborter.abort_transaction_and_wait(PATIENCE).unwrap();
    producer.send_and_wait(Record::new("t").key("gone").timestamp(long_ago), PATIENCE).unwrap();

    cluster.with(EmbeddedCluster::clean_logs);
    assert_eq!(read_by_kcat(cluster.bootstrap_servers(), "t", "%o:%k=%s "), "1:b=1 2:a=2 4:c=NULL ");
    assert_eq!(producer.send_and_wait(Record::new("t").key("d"), PATIENCE).unwrap().offset, Some(8));
}

#[test]
#[ignore = "needs kcat: run scripts/test"]
fn retention_goes_by_a_topics_own_settings_or_else_the_brokers() {
    let (cluster, mut producer) = cluster_with(NewTopic::new("t"));
    for age_in_hours in [200, 2, 0, 0] {
        producer
            .send_and_wait(Record::new("t").timestamp(now_ms() - age_in_hours * 3_600_000), PATIENCE)
            .unwrap();
    }
    let offsets_left = |change: Option<(ConfigResource, ConfigChange)>| {
        admin_at(cluster.bootstrap_servers()).alter_configs(change).wait(PATIENCE).all().unwrap();
        cluster.with(EmbeddedCluster::clean_logs);
        read_by_kcat(cluster.bootstrap_servers(), "t", "%o")
    };
    assert_eq!(offsets_left(None), "123");
    assert_eq!(
        offsets_left(Some((
            ConfigResource::BrokerDefaults,
            ConfigChange::set("log.retention.ms", "3600000")
        ))),
        "23"
    );
    assert_eq!(
        offsets_left(Some((ConfigResource::Topic("t".into()), ConfigChange::set("retention.bytes", "1")))),
        "3"
    );
}

#[test]
#[ignore = "needs real Kafka and kcat: run scripts/test"]
fn a_topic_has_kafkas_settings_and_the_brokers_clock_on_both() {
    let (cluster, _) = cluster_with(NewTopic::new("t"));
    let described = [cluster.bootstrap_servers(), &setting("KAFKA_BOOTSTRAP")].map(|servers| {
        let (name, mut admin) = (unique("clock"), admin_at(servers));
        let topic = NewTopic::new(&name)
            .partitions(1)
            .config("message.timestamp.type", "LogAppendTime")
            .config("compression.type", "gzip");
        admin.create_topics([topic]).wait(PATIENCE).all().unwrap();
        let before = now_ms();
        Producer::new(ProducerConfig::new(servers))
            .unwrap()
            .send_and_wait(Record::new(&name).timestamp(5), PATIENCE)
            .unwrap();
        assert!((before..=now_ms()).contains(&read_by_kcat(servers, &name, "%T").parse().unwrap()));
        eventually(&mut admin, |admin| {
            admin
                .describe_configs([ConfigResource::Topic(name.clone())])
                .wait(PATIENCE)
                .all()
                .ok()?
                .into_values()
                .next()
        })
    });
    let [ours, real] = &described;
    // An older Kafka lacks some settings, and has other defaults.
    if !crate::too_old::is_before(4, 4) {
        assert!(ours.keys().eq(real.keys()), "{:?}", real.keys());
        let defaults =
            BTreeMap::from_iter(real.iter().filter(|(_, entry)| entry.source == ConfigSource::Default));
        assert!(defaults.len() > 25);
        defaults.iter().for_each(|(name, entry)| assert_eq!(ours[*name].value, entry.value, "{name}"));
    }
}

#[test]
fn acls_hold_for_clients_that_have_logged_in() {
    let security = ServerSecurity::new()
        .sasl(PlainServer::with_users(["ann", "bob"].map(|user| Credentials::new(user, "p"))));
    let mut cluster = EmbeddedCluster::new(ClusterConfig::new().security(security)).unwrap();
    ["guarded", "open"].into_iter().for_each(|name| cluster.create_topic(name, 1).unwrap());
    let cluster = cluster.spawn().unwrap();
    let login = |user: &str| {
        ClientConfig::new(cluster.bootstrap_servers()).sasl(Plain::new(Credentials::new(user, "p")))
    };
    let [mut ann, mut bob] = ["ann", "bob"].map(|user| Admin::new(AdminConfig::from(login(user))).unwrap());
    let write = |user: &str, topic: &str| {
        Producer::new(ProducerConfig::from(login(user))).unwrap().send_and_wait(Record::new(topic), PATIENCE)
    };

    let acls = [
        Acl::allow("User:ann", AclOperation::Write, ResourceType::Topic, "guard").prefixed(),
        Acl::allow("User:ann", AclOperation::All, ResourceType::Cluster, "kafka-cluster"),
    ];
    ann.create_acls(acls).wait(PATIENCE).all().unwrap();
    assert!(write("ann", "guarded").is_ok() && write("bob", "open").is_ok());
    assert_says(&write("bob", "guarded").unwrap_err(), &["TOPIC_AUTHORIZATION_FAILED"]);
    assert!(bob.list_topics().wait(PATIENCE).unwrap().into_keys().eq(["open"]));
    assert_eq!(
        bob.describe_acls(AclFilter::all()).wait(PATIENCE).unwrap_err().code(),
        Some(ErrorCode::CLUSTER_AUTHORIZATION_FAILED)
    );
    assert!(ann.delete_topics(["guarded"]).wait(PATIENCE).all().is_err());

    ann.create_acls([Acl::deny("User:*", AclOperation::Write, ResourceType::Topic, "guarded")])
        .wait(PATIENCE)
        .all()
        .unwrap();
    assert_says(&write("ann", "guarded").unwrap_err(), &["TOPIC_AUTHORIZATION_FAILED"]);
}

#[test]
fn a_shared_record_comes_again_after_a_release_a_close_or_its_lock_until_its_limit() {
    let (cluster, mut producer) = cluster_with(NewTopic::new("t"));
    let servers = cluster.bootstrap_servers();
    open_transaction(servers, "t").abort_transaction_and_wait(PATIENCE).unwrap();
    producer.send_and_wait(Record::new("t"), PATIENCE).unwrap();
    let settings = [
        ("share.record.lock.duration.ms", "2000"),
        ("share.delivery.count.limit", "4"),
        ("share.isolation.level", "read_committed"),
    ];
    let config: ShareConsumerConfig = configure_at(servers, "g", &settings);

    let mut first = member(&config, "t");
    let records = next_records(&mut first);
    assert_eq!((records.first_offset(), records.delivery_count()), (2, 1));
    records.acknowledge(2, Acknowledgement::Release).unwrap();
    let held = next_records(&mut first);
    assert_eq!(held.delivery_count(), 2);
    first.close_and_wait(PATIENCE).unwrap();

    let mut second = member(&config, "t");
    let outlasting_its_lock = next_records(&mut second);
    assert_eq!(outlasting_its_lock.delivery_count(), 3);
    let last = next_records(&mut second);
    assert_eq!(last.delivery_count(), 4);
    last.acknowledge(2, Acknowledgement::Release).unwrap();
    _ = second.commit_and_wait(PATIENCE);
    producer.send_and_wait(Record::new("t"), PATIENCE).unwrap();
    assert_eq!(next_records(&mut second).first_offset(), 3);
}
