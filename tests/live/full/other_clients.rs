//! Java, librdkafka and franz-go against our server: the embedded cluster, and the proxy in front of real Kafka.

use std::io::Write;
use std::process::{Command, Stdio};

use kloop::client::{ClientConfig, ConsumerNetworkClient};
use kloop::proxy::Filter;
use kloop::testkit::{ClusterConfig, ClusterThread, EmbeddedCluster};

use super::franz_go;
use crate::cluster::{Kafka, java, run, setting, unique, waiting};
use crate::proxy::ProxyThread;
use crate::support::Driver;

const CLIENTS: [&str; 3] = ["java", "librdkafka", "franz-go"];
const TRACE: &str = concat!(env!("CARGO_TARGET_TMPDIR"), "/connects");

/// `write TOPIC ACKS` or `read TOPIC COUNT GROUP`, with every connection that it makes logged to `TRACE`.
/// ACKS may also be `transaction`.
fn foreign(client: &str, bootstrap: &str, task: &[&str]) -> Command {
    foreign_as(None, client, bootstrap, task)
}

/// A user logs in by SCRAM, with its name and `-secret` as the password.
fn foreign_as(user: Option<&str>, client: &str, bootstrap: &str, task: &[&str]) -> Command {
    let mut command = Command::new("timeout");
    command.envs(user.map(|user| ("SCRAM_USER", user)));
    let login = user.map_or(String::new(), |user| {
        format!(" -X security.protocol=SASL_PLAINTEXT -X sasl.mechanism=SCRAM-SHA-256 -X sasl.username={user} -X sasl.password={user}-secret")
    });
    command
        .args(["90", "strace", "-f", "--seccomp-bpf", "-e", "trace=connect", "-o", TRACE])
        .env("KAFKA_BOOTSTRAP", bootstrap);
    if user.is_some() && client == "librdkafka" {
        command.args(["-E", &format!("LD_PRELOAD={}", setting("LIBRDKAFKA"))]);
    }
    let kcat = |options: String| {
        Vec::from_iter(format!("kcat -q -b {bootstrap}{login} {options}").split(' ').map(str::to_owned))
    };
    match (client, task) {
        ("java", _) => command
            .args([
                "java",
                "-XX:TieredStopAtLevel=1",
                "-cp",
                &setting("KAFKA_CLASSPATH"),
                "tests/java/Interop.java",
            ])
            .args(task),
        ("franz-go", _) => command.arg(franz_go::program()).args(task),
        (_, ["write", topic, "transaction"]) => {
            command.args(kcat(format!("-P -t {topic} -p 0 -X transactional.id={topic}")))
        }
        (_, ["write", topic, acks]) => command.args(kcat(format!(
            "-P -t {topic} -p 0 -X acks={acks} -X enable.idempotence={}",
            *acks == "all"
        ))),
        (_, [_, topic, count, "-"]) => {
            command.args(kcat(format!("-C -t {topic} -p 0 -o beginning -c {count}")))
        }
        (_, [_, topic, count, group]) => {
            command.args(kcat(format!("-X auto.offset.reset=earliest -c {count} -G {group} {topic}")))
        }
        _ => panic!("no such task: {task:?}"),
    };
    command
}

fn embedded_cluster() -> ClusterThread {
    EmbeddedCluster::new(ClusterConfig::new().nodes(3)).unwrap().spawn().unwrap()
}

fn words(numbers: std::ops::Range<usize>) -> String {
    numbers.map(|number| format!("word-{number}\n")).collect()
}

#[test]
#[ignore = "needs Java, kcat and Go: run scripts/test --full"]
fn each_writes_to_the_embedded_cluster_and_reads_the_same_back() {
    let broker = embedded_cluster();
    let mut ours = ConsumerNetworkClient::new(ClientConfig::new(broker.bootstrap_servers())).unwrap();
    let mut kafka = Kafka { driver: &mut Driver::Waiting, client: &mut ours };
    for client in CLIENTS {
        let topic = kafka.create_topic(client, 1);
        run(
            &mut foreign(client, broker.bootstrap_servers(), &["write", &topic.name, "all"]),
            &words(0..2000),
        );
        run(
            &mut foreign(client, broker.bootstrap_servers(), &["write", &topic.name, "0"]),
            &words(2000..3000),
        );
        assert!(
            run(&mut foreign(client, broker.bootstrap_servers(), &["read", &topic.name, "3000", "-"]), "")
                == words(0..3000),
            "{client}"
        );
    }
}

#[test]
#[ignore = "needs Java, kcat and Go: run scripts/test --full"]
fn each_reads_from_the_embedded_cluster_in_a_group_and_resumes_from_its_commit() {
    let broker = embedded_cluster();
    let mut ours = ConsumerNetworkClient::new(ClientConfig::new(broker.bootstrap_servers())).unwrap();
    let mut kafka = Kafka { driver: &mut Driver::Waiting, client: &mut ours };
    for (client, protocol) in
        CLIENTS.map(|client| (client, "classic")).into_iter().chain([("java", "consumer")])
    {
        let (topic, group) = (kafka.create_topic(client, 3), unique("group"));
        for numbers in [0..1000, 1000..2000] {
            run(
                &mut foreign("franz-go", broker.bootstrap_servers(), &["write", &topic.name, "all"]),
                &words(numbers.clone()),
            );
            let mut reader =
                foreign(client, broker.bootstrap_servers(), &["read", &topic.name, "1000", &group]);
            assert!(
                run(reader.env("GROUP_PROTOCOL", protocol), "") == words(numbers),
                "{client}, {protocol}"
            );
        }
    }
}

#[track_caller]
fn assert_only_the_proxy_was_reached(proxy: &ProxyThread) {
    let (trace, first_port) =
        (std::fs::read_to_string(TRACE).unwrap(), setting("KAFKA_PORT").parse::<u16>().unwrap());
    assert!(trace.contains(&format!("htons({})", proxy.address.rsplit(':').next().unwrap())));
    assert!((first_port..first_port + 30).all(|port| !trace.contains(&format!("htons({port})"))), "{trace}");
}

#[test]
#[ignore = "needs real Kafka, kcat and Go: run scripts/test --full"]
fn each_works_through_the_proxy_in_a_group_and_across_a_leader_move() {
    let proxy = ProxyThread::before(&setting("KAFKA_BOOTSTRAP"), Filter::new());
    waiting(|kafka| {
        for client in CLIENTS {
            let topic = kafka.create_topic(client, 1);
            let mut writer = foreign(client, &proxy.address, &["write", &topic.name, "all"])
                .stdin(Stdio::piped())
                .spawn()
                .unwrap();
            let mut input = writer.stdin.take().unwrap();
            input.write_all(words(0..1000).as_bytes()).unwrap();
            kafka.eventually(|kafka| (kafka.end_offset(&topic, 0) > 0).then_some(()));
            let old_leader = kafka.leader(&topic, 0);
            java(&["move-leader", &topic.name], "");
            kafka.eventually(|kafka| (kafka.leader(&topic, 0) != old_leader).then_some(()));
            input.write_all(words(1000..2000).as_bytes()).unwrap();
            drop(input);
            assert!(writer.wait().unwrap().success(), "{client}");
            assert_only_the_proxy_was_reached(&proxy);

            run(&mut foreign(client, &proxy.address, &["write", &topic.name, "0"]), &words(2000..3000));
            assert_only_the_proxy_was_reached(&proxy);
            let read = run(
                &mut foreign(client, &proxy.address, &["read", &topic.name, "3000", &unique("group")]),
                "",
            );
            assert!(read == words(0..3000), "{client}");
            assert_only_the_proxy_was_reached(&proxy);
        }
    });
}

#[test]
#[ignore = "needs real Kafka, kcat and Go: run scripts/test --full"]
fn each_runs_a_transaction_and_a_group_through_the_proxy_with_scram() {
    let servers = format!("127.0.0.1:{}", setting("KAFKA_PORT").parse::<u16>().unwrap() + 2);
    let proxy = ProxyThread::before(&servers, Filter::new());
    waiting(|kafka| {
        for client in CLIENTS {
            let (topic, group) = (kafka.create_topic(client, 3), unique("group"));
            for numbers in [0..1000, 1000..2000] {
                let task = |task: &[&str]| foreign_as(Some("alice"), client, &proxy.address, task);
                run(&mut task(&["write", &topic.name, "transaction"]), &words(numbers.clone()));
                assert_only_the_proxy_was_reached(&proxy);
                assert!(
                    run(&mut task(&["read", &topic.name, "1000", &group]), "") == words(numbers),
                    "{client}"
                );
                assert_only_the_proxy_was_reached(&proxy);
            }
            // Each transaction has left a marker.
            kafka.eventually(|kafka| (kafka.end_offset(&topic, 0) == 2002).then_some(()));
        }
    });
}
