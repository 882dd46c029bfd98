//! Appends a topic's records to a file, each exactly once however often the program is killed.
//!
//! `cargo run --release --example sink -- BOOTSTRAP TOPIC GROUP FILE`
//!
//! Each line is `PARTITION OFFSET VALUE`, so the output and the offsets cannot part ways, and nothing is committed
//! to Kafka. A file has one writer. Members that share a group need a store that they share too, such as a database
//! that takes the output and the offsets in one transaction.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{BufRead, BufReader, Write};
use std::process::ExitCode;

use kloop::Pollable;
use kloop::consumer::{Consumer, ConsumerConfig, Event, IsolationLevel, OffsetReset, Records};

type Result<T> = std::result::Result<T, Box<dyn std::error::Error>>;

struct Store {
    file: File,
    /// The next offset to apply in each partition.
    offsets: BTreeMap<i32, i64>,
}

impl Store {
    /// Reads the offsets back, and cuts off a line that a crash left unfinished.
    fn open(path: &str) -> Result<Self> {
        let file = File::options().read(true).append(true).create(true).open(path)?;
        file.try_lock().map_err(|error| format!("cannot lock {path}: {error}"))?;
        let (mut reader, mut offsets, mut line, mut whole) =
            (BufReader::new(&file), BTreeMap::new(), String::new(), 0);
        while reader.read_line(&mut line)? > 0 && line.ends_with('\n') {
            let mut fields = line.split(' ');
            let numbers = fields
                .next()
                .and_then(|field| field.parse().ok())
                .zip(fields.next().and_then(|field| field.parse::<i64>().ok()));
            let (partition, offset) =
                numbers.ok_or_else(|| format!("{path} has a foreign line at byte {whole}"))?;
            offsets.insert(partition, offset + 1);
            whole += line.len() as u64;
            line.clear();
        }
        file.set_len(whole)?;
        Ok(Self { file, offsets })
    }

    fn apply(&mut self, records: &Records) -> Result<()> {
        let (partition, mut lines) = (records.partition().partition(), Vec::new());
        for record in records {
            writeln!(
                lines,
                "{partition} {} {}",
                record.offset(),
                record.value().unwrap_or_default().escape_ascii()
            )?;
        }
        self.file.write_all(&lines)?;
        self.offsets.insert(partition, records.last_offset() + 1);
        records.done();
        Ok(())
    }
}

fn run(arguments: &[String]) -> Result<()> {
    let [servers, topic, group, path] = arguments else {
        return Err("usage: sink BOOTSTRAP TOPIC GROUP FILE".into());
    };
    let mut store = Store::open(path)?;
    // As a static member, it takes its own place back at once after a crash.
    let config = ConsumerConfig::new(servers).group_id(group).group_instance_id("sink").auto_commit(false);
    let mut consumer = Consumer::new(
        config.offset_reset(OffsetReset::Earliest).isolation_level(IsolationLevel::ReadCommitted),
    )?;
    consumer.subscribe([topic])?;
    loop {
        consumer.poll(None)?;
        while let Some(event) = consumer.next_event() {
            match event {
                Event::Assigned(partitions) => {
                    for partition in &partitions {
                        if let Some(&offset) = store.offsets.get(&partition.partition()) {
                            consumer.seek(partition, offset)?;
                        }
                    }
                }
                Event::Records(records) => store.apply(&records)?,
                Event::Error(error) if error.is_retriable() => eprintln!("{error}"),
                Event::Error(error) => return Err(error.into()),
                _ => {}
            }
        }
    }
}

fn main() -> ExitCode {
    env_logger::init();
    let outcome = run(&Vec::from_iter(std::env::args().skip(1)));
    outcome.inspect_err(|error| eprintln!("error: {error}")).map_or(ExitCode::FAILURE, |()| ExitCode::SUCCESS)
}
