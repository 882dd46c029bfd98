use std::process::Command;

use crate::cluster::{run, setting, unique};
use crate::support::{assert_says, closed_port};

/// Cargo replaces itself with the example, so the child's id is the example's.
pub(crate) fn example(name: &str) -> Command {
    example_with(&[], name)
}

pub(crate) fn example_with(cargo_options: &[&str], name: &str) -> Command {
    let mut command = Command::new(env!("CARGO"));
    // Build scripts watch these, so passing on the ones that cargo set for this test would rebuild the library.
    for (variable, _) in std::env::vars_os() {
        let is_from_cargo = |text: &str| {
            ["CARGO_PKG_", "CARGO_MANIFEST_", "OUT_DIR"].iter().any(|start| text.starts_with(start))
        };
        if variable.to_str().is_some_and(is_from_cargo) {
            command.env_remove(variable);
        }
    }
    command.args([
        "run",
        "--quiet",
        "--features",
        "serde,cli,quickstart,tokio,metrics,io-uring,openssl,kerberos",
    ]);
    command.args(cargo_options).args(["--example", name, "--"]);
    command
}

fn core_roundtrip(arguments: [&str; 4]) -> Command {
    let mut command = example("core_roundtrip");
    command.args(arguments);
    command
}

#[test]
#[ignore = "needs real Kafka: run scripts/test"]
fn it_writes_and_reads_and_javas_console_consumer_reads_the_same() {
    let (bootstrap, topic) = (setting("KAFKA_BOOTSTRAP"), unique("roundtrip"));
    for records in ["100000", "3"] {
        let printed =
            run(&mut core_roundtrip([&format!(" PLAINTEXT://{bootstrap}, "), &topic, records, "100"]), "");
        assert_says(&printed, &[&format!("write: {records} records"), &format!("read: {records} records")]);
    }
    let options = format!(
        "org.apache.kafka.tools.consumer.ConsoleConsumer --bootstrap-server {bootstrap} --topic {topic} --from-beginning"
    );
    let options = options + " --max-messages 100003 --timeout-ms 60000";
    // Kafka 2 has no such class, so the tool is always that of the release whose Java client the tests use.
    let mut java = Command::new("java");
    java.args(["-Dorg.slf4j.simpleLogger.defaultLogLevel=warn", "-cp", &setting("KAFKA_CLASSPATH")]);
    let printed = run(java.args(options.split(' ')), "");
    let alphabet = "abcdefghijklmnopqrstuvwxyz".repeat(5);
    assert_eq!(printed.lines().filter(|line| line.len() == 100 && alphabet.contains(line)).count(), 100_003);
}

#[test]
#[ignore = "waits out a 10 s timeout: run scripts/test"]
fn with_no_broker_it_fails_and_names_the_address() {
    let (_held, address) = closed_port();
    let address = address.to_string();
    let output = core_roundtrip([&address, "topic", "1", "1"]).output().unwrap();
    assert_eq!(output.status.code(), Some(1));
    assert_says(
        &String::from_utf8(output.stderr).unwrap(),
        &["timed out after 10s", &address, "no broker is listening"],
    );
}

#[cfg(feature = "quickstart")]
#[test]
#[ignore = "needs real Kafka: run scripts/test"]
fn quickstart_works_with_and_without_a_cluster_of_its_own() {
    for arguments in [vec![], vec![setting("KAFKA_BOOTSTRAP")]] {
        assert_says(
            &run(Command::new(env!("CARGO_BIN_EXE_quickstart")).args(arguments), ""),
            &["wrote 3 records", ": one thread", ": no C"],
        );
    }
}
