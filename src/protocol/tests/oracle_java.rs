//! Every message and version against Java's own classes, filled in from Kafka's schemas and not from ours.

use std::fmt::Debug;
use std::process::Command;

use super::leaves::{is_secret, leaves};
use super::{for_each_message, hex};
use crate::protocol::{ApiKey, ErrorCode, Message, messages as ours};

/// The lines that `tests/java/ProtocolOracle.java` prints, split at tabs.
fn ask_java(arguments: &[&str]) -> Vec<Vec<String>> {
    let classpath = std::env::var("KAFKA_CLASSPATH").expect("KAFKA_CLASSPATH, which scripts/test sets");
    let source = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/java/ProtocolOracle.java");
    let output = Command::new("java").args(["-cp", &classpath, source]).args(arguments).output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    let printed = String::from_utf8(output.stdout).unwrap();
    printed.lines().map(|line| line.split('\t').map(str::to_owned).collect()).collect()
}

fn agree<M: Message + Debug>(name: &str, lines: &[Vec<String>]) {
    let mut versions = Vec::new();
    for line in lines.iter().filter(|line| line[0] == name) {
        let (version, bytes) = (line[1].parse().unwrap(), hex(&line[2]));
        let case = format!("{name} v{version} {}", line[2]);
        let message = M::decode(&bytes, version).expect(&case);
        let mut found = leaves(&message);
        found.retain(|leaf| !leaf.ends_with("unknown_tagged_fields={}"));
        let hidden = |leaf: &String| match leaf.split_once('=') {
            Some((path, _)) if is_secret(path) => format!("{path}="),
            _ => leaf.clone(),
        };
        assert_eq!(found, Vec::from_iter(line[3..].iter().map(hidden)), "{case}");
        assert_eq!(message.to_bytes(version).expect(&case), bytes, "{case}");
        versions.push(version);
    }
    versions.dedup();
    assert_eq!(versions, Vec::from_iter(M::VERSIONS.min..=M::VERSIONS.max), "{name}");
}

#[test]
#[ignore = "needs Java and Kafka's jars: run scripts/test"]
fn every_version_has_javas_fields_and_bytes() {
    macro_rules! check {
        ($($name:ident)*) => {
            let lines = ask_java(&["messages", $(stringify!($name)),*]);
            $(agree::<ours::$name>(stringify!($name), &lines);)*
        };
    }
    for_each_message!(check);
}

#[test]
#[ignore = "needs Java and Kafka's jars: run scripts/test"]
fn error_codes_and_api_keys_are_javas() {
    let lines = ask_java(&["tables"]);
    assert!(lines.len() > 400);
    for line in lines {
        let number = line[1].parse().unwrap();
        let found = if line[0] == "error" {
            let code = ErrorCode(number);
            format!("{} {} {}", code.name().unwrap(), code.is_retriable(), code.needs_metadata_refresh())
        } else {
            let key = ApiKey(number);
            format!("{key} {}", key.is_flexible(line[3].parse().unwrap()))
        };
        assert_eq!(found, line[2]);
    }
}

#[test]
#[ignore = "needs Java and Kafka's jars: run scripts/test"]
fn every_api_that_a_broker_offers_to_clients_is_declared() {
    let mut declared = std::collections::BTreeSet::new();
    macro_rules! collect {
        ($($name:ident)*) => { declared.extend([$(ours::$name::KEY),*]); };
    }
    for_each_message!(collect);
    let offered = ask_java(&["offered"]).into_iter().map(|line| ApiKey(line[0].parse().unwrap()));
    assert_eq!(declared, offered.collect());
}
