use std::process::Command;

use kloop::producer::Partitioning;
use kloop::record::{Compressor, RecordBatchBuilder};

use crate::cluster::{now_ms, run, setting, waiting};
use crate::consumer;
use crate::lines::{self, CODECS};
use crate::producer::placements;

fn kcat(arguments: &str, input: &str) -> String {
    run(Command::new("kcat").args(["-b", &setting("KAFKA_BOOTSTRAP")]).args(arguments.split(' ')), input)
}

/// WIRE-21, WIRE-22: librdkafka writes snappy with no framing.
#[test]
#[ignore = "needs real Kafka and kcat: run scripts/test --full"]
fn every_codec_passes_both_ways() {
    let values = Vec::from_iter((0..5000).map(|number| format!("the value of record number {number}")));
    waiting(|kafka| {
        let topic = kafka.create_topic("librdkafka", 5);
        for (codec, partition) in CODECS.into_iter().zip(0..) {
            kcat(
                &format!("-P -t {} -p {partition} -X compression.codec={codec} -X linger.ms=500", topic.name),
                &values.join("\n"),
            );
            let log = kafka.read_log(&topic, partition, 5000);
            let read = lines::from_log(&log, 0)
                .into_iter()
                .map(|line| lines::parse(line.split(' ').nth(2).unwrap()).unwrap());
            assert!(read.eq(values.iter().map(String::as_bytes)), "{codec}");
            assert!(lines::uses(&log, codec), "{codec}");
            assert!(consumer::read_lines(&topic, partition) == lines::from_log(&log, 0), "{codec}");

            let mut builder = RecordBatchBuilder::new(usize::MAX);
            values.iter().for_each(|value| builder.append(now_ms(), None, Some(value.as_bytes())).unwrap());
            let batch = builder.finish(&mut Compressor::new(codec).unwrap(), None).unwrap();
            kafka.append(&topic, partition, batch);
            let options =
                format!("-C -t {} -p {partition} -o 5000 -c 5000 -e -q -X check.crcs=true", topic.name);
            assert!(kcat(&options, "").lines().eq(&values), "{codec}");
        }
    });
}

#[test]
#[ignore = "needs real Kafka and kcat: run scripts/test --full"]
fn keys_land_where_librdkafkas_consistent_partitioner_puts_them() {
    waiting(|kafka| {
        let topic = kafka.create_topic("crc32", 7);
        let keys = Vec::from_iter((0..10_000).map(|number| format!("{}{number}", "clé".repeat(number % 5))));
        let keys = [&[String::new()], &keys[1..]].concat();
        let input =
            String::from_iter(keys.iter().enumerate().map(|(number, key)| format!("{key}:{number}\n")));
        kcat(&format!("-P -t {} -K : -X partitioner=consistent", topic.name), &input);

        let mut theirs = vec![-1; keys.len()];
        for line in kcat(&format!("-C -t {} -e -q -f %s:%p:%K\\n", topic.name), "").lines() {
            let [number, partition, key_len] =
                Vec::from_iter(line.split(':').map(|field| field.parse::<i32>().unwrap()))[..]
            else {
                panic!()
            };
            assert_eq!(key_len, keys[number as usize].len() as i32);
            theirs[number as usize] = partition;
        }
        assert!(placements(Partitioning::Crc32, &topic.name, &keys) == theirs);
    });
}
