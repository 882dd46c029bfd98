//! The `kloop` tool on real Kafka.

use std::process::Command;

use kloop::producer::{Producer, ProducerConfig, Record};
use kloop::record::{Compression, Header};

use crate::admin::operators::open_transaction;
use crate::admin::{Scene, eventually};
use crate::cluster::{java, now_ms, setting, unique, waiting};
use crate::lines;
use crate::support::PATIENCE;
use crate::tool_runner::{self, Outcome};

fn kloop(arguments: &str) -> Command {
    tool_runner::kloop(&setting("KAFKA_BOOTSTRAP"), arguments)
}

#[test]
#[ignore = "needs real Kafka: run scripts/test"]
fn json_lines_copy_a_topic_exactly_as_java_reads_it() {
    waiting(|kafka| {
        let ([source, target], records) =
            (["source", "copy"].map(|name| kafka.create_topic(name, 5)), lines::varied(3000, true));
        for partition in 0..5 {
            kafka.append(&source, partition, lines::to_batch(&records, Compression::Lz4));
            let read = format!("consume {} -p {partition} -e --json", source.name);
            let mut reader = kloop(&read).spawn().unwrap();
            let mut writer = kloop(&format!("produce {} -p {partition} --json", target.name));
            let written = writer.stdin(reader.stdout.take().unwrap()).output().unwrap();
            assert!(written.status.success() && reader.wait().unwrap().success(), "{written:?}");
            assert_eq!(kafka.end_offset(&target, partition), 3000);
        }
        assert!(java(&["consume", &target.name, "3000"], "").lines().eq(records.iter().cycle().take(15_000)));
    });
}

#[test]
#[ignore = "needs real Kafka: run scripts/test"]
fn a_topic_and_a_group_go_through_their_lives() {
    let (topic, group) = (unique("tool"), unique("tool"));
    let run = |arguments: String, input: &str| Outcome::of(&mut kloop(&arguments), input.as_bytes());
    run(format!("topics create {topic} --partitions 2 --replicas 3"), "").success();
    run(format!("topics create {topic}"), "").assert_fails_in_one_line(&["already exists"]);
    run(format!("produce {topic} -p 1"), "a\nb\nc\n").success();
    assert_eq!(run(format!("consume {topic} -g {group} -c 2"), "").success(), "a\nb\n");
    let described = run(format!("groups describe {group}"), "").success();
    assert!(
        described.lines().any(|line| line.split_whitespace().eq([&topic, "1", "2", "3", "1"])),
        "{described}"
    );
    assert_eq!(run(format!("consume {topic} -g {group} -e"), "").success(), "c\n");
    assert!(run("groups list".to_owned(), "").success().contains(&group));
    assert!(run("metadata --json".to_owned(), "").success().contains(&topic));
    run(format!("groups delete {group}"), "").success();
    run(format!("topics delete {topic}"), "").success();
}

fn outcome(arguments: String) -> Outcome {
    Outcome::of(&mut kloop(&arguments), b"")
}

fn kcat(arguments: String) -> String {
    crate::cluster::run(
        Command::new("kcat")
            .args(["-q", "-C", "-e", "-b", &setting("KAFKA_BOOTSTRAP")])
            .args(arguments.split(' ')),
        "",
    )
}

/// Each of three partitions gets 3 transactions of 10 records, of which the middle one is aborted. Record n has the time
/// `first + n`, which is given. The log ends with an aborted transaction too.
fn write_transactions(topic: &str) -> i64 {
    let mut producer =
        Producer::new(ProducerConfig::new(setting("KAFKA_BOOTSTRAP")).transactional_id(topic)).unwrap();
    producer.init_transactions_and_wait(PATIENCE).unwrap();
    let first = now_ms() - 1_000_000;
    for round in 0..4 {
        producer.begin_transaction().unwrap();
        for (number, partition) in
            (10 * round..10 * round + 10).flat_map(|number| (0..3).map(move |partition| (number, partition)))
        {
            let (key, value) = (format!("k{number}"), format!("{number:0200}"));
            let headers = [Header::new("h", Some(b"1")), Header::new("null", None)];
            let record =
                Record::new(topic).partition(partition).timestamp(first + number).headers(&headers[..]);
            producer
                .send(record.nullable_key((number % 3 > 0).then_some(key.as_bytes())).value(&value))
                .unwrap();
        }
        producer.flush_and_wait(PATIENCE).unwrap();
        if round % 2 == 0 {
            producer.commit_transaction_and_wait(PATIENCE)
        } else {
            producer.abort_transaction_and_wait(PATIENCE)
        }
        .unwrap();
    }
    first
}

#[test]
#[ignore = "needs real Kafka and kcat: run scripts/test"]
fn copy_and_consume_give_what_librdkafka_reads_of_transactions() {
    let mut scene = Scene::real();
    let source = scene.create(|topic| topic.partitions(3).config("retention.ms", "-1"));
    let first = write_transactions(&source);
    scene.java_sees(&format!("stable {source}"), "44");
    let format = "%p|%T|%k|%K|%s|%S|%h|%%\\t\\x41\\n";
    let target = unique("copy");
    assert!(outcome(format!("copy {source} {target}")).told.contains("records copied: 60"));
    for partition in 0..3 {
        let original = kcat(format!("-t {source} -p {partition} -f {format}"));
        assert_eq!(original.lines().count(), 20);
        assert_eq!(
            kcat(format!("-t {target} -p {partition} -X isolation.level=read_uncommitted -f {format}")),
            original
        );
        assert_eq!(outcome(format!("consume {source} -p {partition} -e -f {format}")).success(), original);
    }
    scene.java_sees(&format!("config TOPIC {target} retention.ms"), "-1");
    outcome(format!("copy {source} {source}")).assert_fails_in_one_line(&["the same topic"]);

    let offsets = |options: String| outcome(format!("consume {source} -p 0 -f %o, {options}")).success();
    assert_eq!(offsets("-e -o -2".into()), "30,31,");
    assert_eq!(offsets("-e -o -12".into()), "8,9,22,23,24,25,26,27,28,29,30,31,");
    assert_eq!(offsets("-e -o -30".into()), kcat(format!("-t {source} -p 0 -f %o,")));
    assert_eq!(offsets("-e -o -2 -X isolation.level=read_uncommitted".into()), "41,42,");
    let (since, until) = (first + 8, first + 22);
    assert_eq!(offsets(format!("--since @{since} --until @{until}")), "8,9,22,23,");
    assert_eq!(kcat(format!("-t {source} -p 0 -o s@{since} -o e@{until} -f %o,")), "8,9,22,23,");
}

#[test]
#[ignore = "needs real Kafka: run scripts/test"]
fn java_sees_what_an_operator_changes() {
    let mut scene = Scene::real();
    let (topic, group, user) =
        (scene.create(|topic| topic.partitions(1)), unique("tool"), unique("User:tool"));
    Outcome::of(&mut kloop(&format!("produce {topic}")), b"a\n\nb\n\r\nc\nd\n").success();
    assert_eq!(kcat(format!("-t {topic} -f %s,")), "a,b,c,d,");
    let json = |arguments: String| {
        serde_json::from_str::<serde_json::Value>(&outcome(arguments + " --json").success()).unwrap()
    };

    assert_eq!(json(format!("groups reset {group} --topic {topic} --to latest"))[0]["new"], 4);
    assert_eq!(scene.ask_java(&format!("offsets {group}")), "[]");
    for (to, offset) in [("latest", 4), ("2", 2), ("2020-01-01T01:00+01:00", 0), ("earliest", 0)] {
        outcome(format!("groups reset {group} --topic {topic} --to {to} --execute")).success();
        assert!(scene.ask_java(&format!("offsets {group}")).starts_with(&format!("[0={offset}")), "{to}");
    }
    outcome(format!("groups reset {group} --topic {topic} --to 1767225600000 --execute"))
        .assert_fails_in_one_line(&["put @"]);
    assert_eq!(json(format!("groups describe {group}"))["offsets"][0]["lag"], 4);

    outcome(format!("topics delete-records {topic} --before 3")).success();
    outcome(format!("topics delete-records {topic} --before 1767225600000 --execute"))
        .assert_fails_in_one_line(&["ends at 4"]);
    assert_eq!(scene.ask_java(&format!("start {topic}")), "0");
    outcome(format!("topics delete-records {topic} --before 3 --execute")).success();
    scene.java_sees(&format!("start {topic}"), "3");
    outcome(format!("topics add-partitions {topic} --total 3")).success();
    scene.java_sees(&format!("partitions {topic}"), "3");

    outcome(format!("configs set topic {topic} retention.ms=5000000 cleanup.policy=compact,delete"))
        .success();
    scene.java_sees(&format!("config TOPIC {topic} cleanup.policy"), "compact,delete");
    outcome(format!("configs unset topic {topic} cleanup.policy")).success();
    scene.java_sees(&format!("config TOPIC {topic} cleanup.policy"), "delete");
    let set = serde_json::json!({"key": "retention.ms", "value": "5000000", "source": "topic"});
    eventually(&mut scene.admin, |_| {
        json(format!("configs show topic {topic}")).as_array().unwrap().contains(&set).then_some(())
    });

    let rule = format!("--principal {user} --topic {topic} --prefixed --operation");
    outcome(format!("acls add {rule} read,DescribeConfigs")).success();
    scene.java_sees(
        &format!("acls {user}"),
        "[ALLOW DESCRIBE_CONFIGS PREFIXED TOPIC *, ALLOW READ PREFIXED TOPIC *]",
    );
    outcome(format!("acls delete {rule} write")).assert_fails_in_one_line(&["only 0 of these 1"]);
    outcome(format!("acls delete {rule} read")).success();
    scene.java_sees(&format!("acls {user}"), "[ALLOW DESCRIBE_CONFIGS PREFIXED TOPIC *]");
    eventually(&mut scene.admin, |_| {
        let listed = json(format!("acls list --principal {user}"));
        (listed[0]["operation"] == "describe-configs" && listed[1].is_null()).then_some(())
    });
}

/// It turns a check of the brokers' off for a moment.
#[test]
#[ignore = "needs real Kafka: run scripts/test"]
fn alone_an_open_transaction_is_listed_and_aborted_and_so_is_one_that_hangs() {
    let mut scene = Scene::real();
    let topic = scene.create(|topic| topic.partitions(1));
    let mut producer = open_transaction(&setting("KAFKA_BOOTSTRAP"), &topic);
    if crate::too_old::is_before(3, 0) {
        return outcome("transactions list".into()).assert_fails_in_one_line(&["too old"]);
    }
    assert!(
        outcome("transactions list".into())
            .success()
            .lines()
            .any(|line| line.starts_with(&topic) && line.ends_with("Ongoing"))
    );
    assert!(outcome(format!("transactions open {topic} --json")).success().contains("\"hangs\":false"));
    outcome(format!("transactions abort-hanging {topic} -p 0 --start-offset 0"))
        .assert_fails_in_one_line(&["does not hang"]);
    outcome(format!("transactions abort {topic}")).success();
    scene.java_sees(&format!("stable {topic}"), "2");
    assert!(producer.commit_transaction_and_wait(PATIENCE).is_err());
    outcome(format!("transactions abort {topic}")).assert_fails_in_one_line(&["no open transaction"]);

    // A late write, which only a broker that does not ask the coordinator would take.
    let stamp = kloop::record::ProducerStamp::new(1 << 40, 0, 0).in_transaction();
    let mut batch = crate::cluster::one_record(b"late");
    stamp.apply_to(&mut batch).unwrap();
    let verify = |value: &str| {
        outcome(format!("configs set broker default transaction.partition.verification.enable={value}"))
    };
    verify("false").success();
    waiting(|kafka| {
        kafka.client.metadata_mut().add_topic(&topic);
        let topic = crate::cluster::Topic { name: topic.clone(), id: Default::default() };
        let request = topic.produce(0, batch.clone()).transactional_id("late");
        kafka.eventually(|kafka| {
            let leader = kafka.leader(&topic, 0);
            let request = kloop::client::ClientRequest::new(request.clone())
                .versions(kloop::protocol::VersionRange::of(..=11));
            kafka.call(&leader, request).unwrap().responses[0].partition_responses[0]
                .error_code
                .into_result()
                .ok()
        });
    });
    verify("true").success();
    assert!(outcome(format!("transactions open {topic} --json")).success().contains("\"hangs\":true"));
    outcome(format!("transactions abort-hanging {topic} -p 0 --start-offset 2")).success();
    scene.java_sees(&format!("stable {topic}"), "4");
}
