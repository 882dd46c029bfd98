//! Copies a topic to its end in upper case, with a consumer and a producer on each core and nothing shared.
//!
//! `cargo run --release --example per_core -- BOOTSTRAP INPUT OUTPUT`
//!
//! Each core has its own partitions, connections and budgets, so no lock or cache line passes between two. A record
//! keeps its partition, so OUTPUT needs as many as INPUT.

use std::process::ExitCode;
use std::time::Duration;

use kloop::common::PollSet;
use kloop::consumer::{self, Consumer, ConsumerConfig, OffsetReset, Records, TopicPartition};
use kloop::producer::{self, Producer, ProducerConfig, Record, SendError};

type Result<T> = std::result::Result<T, Box<dyn std::error::Error + Send + Sync>>;

const PATIENCE: Duration = Duration::from_secs(10);

struct Core<'a> {
    consumer: Consumer,
    producer: Producer,
    output: &'a str,
    /// Records that the producer has had no room for, with how many of them it has taken.
    unsent: Option<(Records, usize)>,
    open_partitions: usize,
    copied: usize,
}

impl Core<'_> {
    /// Says whether the producer had room for them all.
    fn send_rest(&mut self) -> Result<bool> {
        let Some((records, sent)) = &mut self.unsent else { return Ok(true) };
        for record in records.iter().skip(*sent) {
            let value = record.value().map(<[u8]>::to_ascii_uppercase);
            let copy = Record::new(self.output).nullable_key(record.key()).nullable_value(value.as_deref());
            match self.producer.send(copy.partition(records.partition().partition())) {
                Err(SendError::Full) => return Ok(false),
                other => other?,
            }
            *sent += 1;
        }
        records.done();
        self.unsent = None;
        Ok(true)
    }

    fn read_events(&mut self) -> Result<()> {
        while let Some(event) = self.producer.next_event() {
            match event {
                producer::Event::Delivered(batch) => self.copied += batch.record_count(),
                producer::Event::Failed(batch) => return Err(batch.into()),
                _ => {}
            }
        }
        while self.send_rest()?
            && let Some(event) = self.consumer.next_event()
        {
            match event {
                consumer::Event::Records(records) => self.unsent = Some((records, 0)),
                consumer::Event::PartitionEnd { partition, .. } => {
                    self.consumer.pause(&partition)?;
                    self.open_partitions -= 1;
                }
                consumer::Event::Error(error) if error.is_retriable() => eprintln!("{error}"),
                consumer::Event::Error(error) => return Err(error.into()),
                _ => {}
            }
        }
        Ok(())
    }
}

/// Gives how many records it has copied.
fn run_core(index: usize, cores: usize, [servers, input, output]: &[String; 3]) -> Result<usize> {
    #[cfg(target_os = "linux")]
    pin(index)?;
    let config = ConsumerConfig::new(servers).offset_reset(OffsetReset::Earliest).partition_end_events(true);
    let (mut consumer, mut producer) = (Consumer::new(config)?, Producer::new(ProducerConfig::new(servers))?);
    let all = producer.partitions_for_and_wait(input.as_str(), PATIENCE)?;
    consumer.assign(
        all.iter().skip(index).step_by(cores).map(|it| TopicPartition::new(input.as_str(), it.index())),
    )?;

    let mut set = PollSet::new()?;
    set.add(&consumer)?;
    set.add(&producer)?;
    let open_partitions = consumer.assignment().count();
    let mut core = Core { consumer, producer, output, unsent: None, open_partitions, copied: 0 };
    while core.open_partitions > 0 || core.producer.pending_records() > 0 {
        set.poll(&mut [&mut core.consumer, &mut core.producer], None)?;
        core.read_events()?;
    }
    Ok(core.copied)
}

/// Keeps this thread on one of the cores that the process may use.
#[cfg(target_os = "linux")]
fn pin(index: usize) -> Result<()> {
    use rustix::thread::{CpuSet, sched_getaffinity, sched_setaffinity};

    let (allowed, mut own) = (sched_getaffinity(None)?, CpuSet::new());
    own.set((0..CpuSet::MAX_CPU).filter(|&cpu| allowed.is_set(cpu)).nth(index).ok_or("a core has gone")?);
    Ok(sched_setaffinity(None, &own)?)
}

fn run(arguments: &[String]) -> Result<()> {
    let arguments = arguments.try_into().map_err(|_| "usage: per_core BOOTSTRAP INPUT OUTPUT")?;
    let cores = std::thread::available_parallelism()?.get();
    std::thread::scope(|scope| {
        let threads =
            Vec::from_iter((0..cores).map(|index| scope.spawn(move || run_core(index, cores, arguments))));
        for (index, thread) in threads.into_iter().enumerate() {
            println!("core {index}: {} records", thread.join().map_err(|_| "a thread panicked")??);
        }
        Ok(())
    })
}

fn main() -> ExitCode {
    env_logger::init();
    let outcome = run(&Vec::from_iter(std::env::args().skip(1)));
    outcome.inspect_err(|error| eprintln!("error: {error}")).map_or(ExitCode::FAILURE, |()| ExitCode::SUCCESS)
}
