use std::process::Command;

use kloop::protocol::ErrorCode;
use kloop::record::{Compressor, RecordBatchBuilder};

use crate::cluster::{now_ms, run, setting, waiting};
use crate::lines::{self, CODECS};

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

            let mut builder = RecordBatchBuilder::new(usize::MAX);
            values.iter().for_each(|value| builder.append(now_ms(), None, Some(value.as_bytes())).unwrap());
            let batch = builder.finish(&mut Compressor::new(codec).unwrap(), None).unwrap();
            assert_eq!(kafka.write(&topic, partition, batch).error_code, ErrorCode::NONE);
            let options =
                format!("-C -t {} -p {partition} -o 5000 -c 5000 -e -q -X check.crcs=true", topic.name);
            assert!(kcat(&options, "").lines().eq(&values), "{codec}");
        }
    });
}
