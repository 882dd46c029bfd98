//! Copies a topic so that each record takes effect once, however often the program is killed, until it is interrupted.
//!
//! `cargo run --release --example exactly_once -- BOOTSTRAP INPUT OUTPUT GROUP TRANSACTIONAL_ID`

use std::process::ExitCode;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use kloop::common::{BoxError, PollSet};
use kloop::consumer::{Consumer, ConsumerConfig, OffsetReset};
use kloop::exactly_once::{ExactlyOnce, Outcome, Output};
use kloop::producer::{Producer, ProducerConfig, Record, Topic};

/// A record that the output refuses would otherwise be tried for ever.
const MAX_ABORTS_IN_A_ROW: u32 = 20;

fn copy(record: &kloop::record::Record<'_>, to: &Topic, output: &mut Output<'_>) -> Result<(), BoxError> {
    let mut copy = Record::new(to).nullable_key(record.key()).nullable_value(record.value());
    copy.timestamp = Some(record.timestamp()).filter(|&timestamp| timestamp >= 0);
    Ok(output.send(copy.headers(record.headers()))?)
}

fn run(arguments: &[String]) -> Result<(), BoxError> {
    let [servers, input, output, group, transactional_id] = arguments else {
        return Err("usage: exactly_once BOOTSTRAP INPUT OUTPUT GROUP TRANSACTIONAL_ID".into());
    };
    let is_interrupted = Arc::new(AtomicBool::new(false));
    for signal in [signal_hook::consts::SIGINT, signal_hook::consts::SIGTERM] {
        signal_hook::flag::register(signal, Arc::clone(&is_interrupted))?;
    }

    // As a static member, it takes its own place back at once after a crash.
    let config =
        ConsumerConfig::new(servers).group_id(group).group_instance_id(transactional_id).auto_commit(false);
    let mut consumer = Consumer::new(config.offset_reset(OffsetReset::Earliest))?;
    consumer.subscribe([input])?;
    let mut producer = Producer::new(ProducerConfig::new(servers).transactional_id(transactional_id))?;
    let (topic, mut set) = (producer.topic(output)?, PollSet::new()?);
    let mut pipeline = ExactlyOnce::new(consumer, producer)?;
    pipeline.clients().into_iter().try_for_each(|client| set.add(client))?;

    let (mut copied, mut aborts) = (0, 0);
    loop {
        if is_interrupted.swap(false, Ordering::Relaxed) {
            pipeline.close(Duration::from_secs(30));
        }
        match pipeline.step(|_, record, output| copy(&record, &topic, output)) {
            // A signal ends the wait. The timeout is for one that comes just before it.
            Ok(None) => set.poll(&mut pipeline.clients(), Some(Duration::from_secs(1)))?,
            Ok(Some(Outcome::Committed { records, .. })) => {
                copied += records;
                aborts = 0;
            }
            Ok(Some(Outcome::Aborted(cause))) if aborts == MAX_ABORTS_IN_A_ROW => return Err(cause.into()),
            Ok(Some(Outcome::Aborted(_))) => aborts += 1,
            Ok(Some(Outcome::Closed)) => {
                println!("copied {copied} records");
                return Ok(());
            }
            Ok(Some(_)) => {}
            Err(error) if error.is_retriable() => eprintln!("{error}"),
            Err(error) => return Err(error.into()),
        }
        while let Some(notice) = pipeline.next_notice() {
            eprintln!("{notice}");
        }
    }
}

fn main() -> ExitCode {
    env_logger::init();
    let outcome = run(&Vec::from_iter(std::env::args().skip(1)));
    outcome.inspect_err(|error| eprintln!("error: {error}")).map_or(ExitCode::FAILURE, |()| ExitCode::SUCCESS)
}
