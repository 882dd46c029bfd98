//! The `kloop` tool on real Kafka.

use std::process::Command;

use kloop::record::Compression;

use crate::cluster::{java, setting, unique, waiting};
use crate::lines;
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
