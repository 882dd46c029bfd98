//! The examples that move records from a topic to somewhere else, and are stopped on the way.

use std::process::Stdio;

use kloop::record::Compression;
use rustix::process::{Pid, Signal, kill_process};

use crate::cluster::{Process, setting, unique, waiting};
use crate::example::example;
use crate::{consumer, lines};

#[test]
#[ignore = "needs real Kafka: run scripts/test"]
fn mirror_copies_each_record_whole_and_once_across_interrupts() {
    waiting(|kafka| {
        let [source, target] = ["source", "target"].map(|name| kafka.create_topic(name, 1));
        let (servers, group, records) =
            (setting("KAFKA_BOOTSTRAP"), unique("mirror"), lines::varied(30_000, true));
        records
            .chunks(500)
            .for_each(|batch| kafka.append(&source, 0, lines::to_batch(batch, Compression::Lz4)));
        let mut copied = 0;
        for is_last in [false, false, true] {
            let mut command = example("mirror");
            command.args([&servers, &source.name, &servers, &target.name, &group]).stdout(Stdio::null());
            let (mut mirror, goal) =
                (Process(command.spawn().unwrap()), if is_last { 30_000 } else { copied + 1 });
            kafka.eventually(|kafka| (kafka.end_offset(&target, 0) >= goal).then_some(()));
            kill_process(Pid::from_child(&mirror.0), Signal::INT).unwrap();
            assert!(mirror.0.wait().unwrap().success());
            copied = kafka.end_offset(&target, 0);
            if copied == 30_000 {
                break;
            }
        }
        assert!(consumer::read_lines(&target, 0) == records);
    });
}

#[test]
#[ignore = "needs real Kafka: run scripts/test"]
fn sink_applies_each_record_once_though_it_is_killed_20_times() {
    const EACH: usize = 2000;
    waiting(|kafka| {
        let (topic, now) = (kafka.create_topic("sink", 3), crate::cluster::now_ms());
        let path = format!("{}/{}", env!("CARGO_TARGET_TMPDIR"), topic.name);
        let (size, read) = (
            || std::fs::metadata(&path).map_or(0, |file| file.len()),
            || std::fs::read_to_string(&path).unwrap(),
        );
        let start = || {
            Process(
                example("sink")
                    .args([&setting("KAFKA_BOOTSTRAP"), &topic.name, &topic.name, &path])
                    .spawn()
                    .unwrap(),
            )
        };
        for round in 0..20 {
            let line =
                |number: usize| format!("{now} - {}", lines::show(Some(number.to_string().as_bytes())));
            let batch = lines::to_batch(
                &Vec::from_iter((round * EACH..(round + 1) * EACH).map(line)),
                Compression::None,
            );
            (0..3).for_each(|partition| kafka.append(&topic, partition, batch.clone()));
            let (before, _sink) = (size(), start());
            while size() <= before {
                kafka.end_offset(&topic, 0);
                assert!(crate::cluster::now_ms() < now + 300_000, "it hangs");
            }
        }
        // As a kill in the middle of a write leaves it.
        std::fs::File::options().write(true).open(&path).unwrap().set_len(size() - 3).unwrap();
        let sink = start();
        kafka.eventually(|_| (read().matches('\n').count() >= 3 * 20 * EACH).then_some(()));
        drop(sink);
        for partition in 0..3 {
            let expected = (0..20 * EACH).map(|offset| format!("{partition} {offset} {offset}"));
            assert!(read().lines().filter(|line| line.starts_with(&format!("{partition} "))).eq(expected));
        }
        std::fs::remove_file(&path).unwrap();
    });
}
