//! `examples/service` under load, while it is rebalanced, killed and stopped.

use std::collections::{BTreeMap, BTreeSet};
use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpStream;
use std::process::Stdio;

use kloop::record::{BatchReader, Batches, Compressor, RecordBatchBuilder};
use rustix::process::{Pid, Signal, kill_process};

use crate::cluster::{Kafka, Process, Topic, now_ms, setting, unique, waiting};
use crate::example::example;
use crate::support::assert_says;

const PARTITIONS: i32 = 4;
const KEYS: u64 = 80;

struct Service {
    process: Process,
    address: String,
}

impl Service {
    fn start(group: &str, [input, output, dead_letters]: &[Topic; 3]) -> Self {
        let mut command = example("service");
        command.envs([
            ("KAFKA_BOOTSTRAP_SERVERS", &*setting("KAFKA_BOOTSTRAP")),
            ("KAFKA_GROUP_ID", group),
            ("KAFKA_AUTO_OFFSET_RESET", "earliest"),
            ("KAFKA_SESSION_TIMEOUT_MS", "6000"),
            ("KAFKA_HEARTBEAT_INTERVAL_MS", "300"),
            ("INPUT", &input.name),
            ("OUTPUT", &output.name),
            ("DEAD_LETTERS", &dead_letters.name),
            ("LISTEN", "127.0.0.1:0"),
            ("RUST_LOG", "error"),
        ]);
        let (mut child, mut address) = (command.stdout(Stdio::piped()).spawn().unwrap(), String::new());
        BufReader::new(child.stdout.take().unwrap()).read_line(&mut address).unwrap();
        Self { process: Process(child), address: address.trim().to_owned() }
    }

    fn get(&self, path: &str) -> String {
        let (mut stream, mut page) = (TcpStream::connect(&self.address).unwrap(), String::new());
        write!(stream, "GET {path} HTTP/1.0\r\n\r\n").unwrap();
        stream.read_to_string(&mut page).unwrap();
        page
    }

    fn has_delivered(&self) -> bool {
        !self.get("/metrics").contains("kloop_producer_records_delivered_total{client=\"receipts\"} 0\n")
    }

    fn terminate(mut self) {
        kill_process(Pid::from_child(&self.process.0), Signal::TERM).unwrap();
        assert!(self.process.0.wait().unwrap().success());
    }
}

/// Each payment is its own number. Every 500th is no number, and becomes a dead letter.
struct Payments {
    written: u64,
}

impl Payments {
    fn is_bad(number: u64) -> bool {
        number % 500 == 499
    }

    fn write_more(&mut self, kafka: &mut Kafka<'_>, input: &Topic) {
        for partition in 0..PARTITIONS {
            let mut builder = RecordBatchBuilder::new(usize::MAX);
            for number in
                (self.written..self.written + KEYS).skip(partition as usize).step_by(PARTITIONS as usize)
            {
                let value = if Self::is_bad(number) { format!("bad {number}") } else { number.to_string() };
                builder
                    .append(now_ms(), Some((number % KEYS).to_string().as_bytes()), Some(value.as_bytes()))
                    .unwrap();
            }
            kafka.append(input, partition, builder.finish(&mut Compressor::none(), None).unwrap());
        }
        self.written += KEYS;
    }

    /// Keeps the services about 2,000 records behind until `holds`.
    fn write_until(&mut self, kafka: &mut Kafka<'_>, topics: &[Topic; 3], holds: impl Fn() -> bool) {
        kafka.eventually(|kafka| {
            // Read once, or services that keep up with the writer would keep this loop going.
            let target = kafka.end_offset(&topics[1], 0) as u64 + 2000;
            while self.written < target {
                self.write_more(kafka, &topics[0]);
            }
            holds().then_some(())
        });
    }
}

/// The number that ends each value, in the order of the log.
fn numbers_in(kafka: &mut Kafka<'_>, topic: &Topic) -> Vec<u64> {
    let end = kafka.end_offset(topic, 0);
    let (log, mut reader, mut numbers) = (kafka.read_log(topic, 0, end), BatchReader::new(), Vec::new());
    for batch in Batches::new(&log) {
        for record in reader.records(&batch.unwrap()).unwrap() {
            let (_, number) =
                str::from_utf8(record.unwrap().value().unwrap()).unwrap().split_once(' ').unwrap();
            numbers.push(number.parse().unwrap());
        }
    }
    numbers
}

#[test]
#[ignore = "needs real Kafka: run scripts/test"]
fn every_record_is_handled_in_key_order_across_a_rebalance_a_stop_and_a_kill() {
    waiting(|kafka| {
        let topics = [("payments", PARTITIONS), ("receipts", 1), ("dead", 1)]
            .map(|(name, count)| kafka.create_topic(name, count));
        let (group, mut payments) = (unique("service"), Payments { written: 0 });
        let start_under_load = |kafka: &mut Kafka<'_>, payments: &mut Payments| {
            let service = Service::start(&group, &topics);
            payments.write_until(kafka, &topics, || service.has_delivered());
            service
        };
        let first = start_under_load(kafka, &mut payments);
        let second = start_under_load(kafka, &mut payments);
        first.terminate();
        let third = start_under_load(kafka, &mut payments);
        let before_kill = numbers_in(kafka, &topics[1]);
        assert_eq!(
            BTreeSet::from_iter(&before_kill).len(),
            before_kill.len(),
            "only a crash may repeat a record"
        );
        payments.write_until(kafka, &topics, || true);
        drop(second);

        let (good, bad): (Vec<_>, Vec<_>) =
            (0..payments.written).partition(|&number| !Payments::is_bad(number));
        for (topic, expected) in [(&topics[1], &good), (&topics[2], &bad)] {
            kafka.eventually(|kafka| {
                BTreeSet::from_iter(numbers_in(kafka, topic)).iter().eq(expected).then_some(())
            });
        }
        // A key may go back after the crash, and never skips ahead.
        let mut last_of_key = BTreeMap::new();
        for number in numbers_in(kafka, &topics[1]) {
            let previous =
                (number % KEYS..number).step_by(KEYS as usize).filter(|&it| !Payments::is_bad(it)).last();
            assert!(last_of_key.insert(number % KEYS, number) >= previous, "{number} came early");
        }
        kafka.eventually(|_| {
            third.get("/health").contains("consumer: healthy\nproducer: healthy").then_some(())
        });
        assert_says(
            &third.get("/metrics"),
            &["200 OK", "kloop_partition_lag{", "delivery_time_seconds_bucket{"],
        );
        third.terminate();
    });
}
