//! A worker in a share group. It prints each job with its delivery count and what became of it, until it is interrupted.
//!
//! A job is a record's value. One that starts with `bad` is rejected, and one that starts with `flaky` fails the first time.
//!
//! `cargo run --release --example work_queue -- BOOTSTRAP TOPIC GROUP`

use std::process::ExitCode;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use kloop::Pollable;
use kloop::common::BoxError;
use kloop::consumer::{Acknowledgement, ShareConsumer, ShareConsumerConfig, ShareEvent, ShareRecords};

fn work(jobs: &ShareRecords) -> Result<(), BoxError> {
    for record in jobs {
        let job = record.value().unwrap_or_default();
        let verdict = if job.starts_with(b"bad") {
            Acknowledgement::Reject
        } else if job.starts_with(b"flaky") && jobs.delivery_count() == 1 {
            Acknowledgement::Release
        } else {
            Acknowledgement::Accept
        };
        println!("{} {} {verdict:?}", job.escape_ascii(), jobs.delivery_count());
        jobs.acknowledge(record.offset(), verdict)?;
    }
    Ok(())
}

fn run(arguments: &[String]) -> Result<(), BoxError> {
    let [servers, topic, group] = arguments else {
        return Err("usage: work_queue BOOTSTRAP TOPIC GROUP".into());
    };
    let is_interrupted = Arc::new(AtomicBool::new(false));
    signal_hook::flag::register(signal_hook::consts::SIGINT, Arc::clone(&is_interrupted))?;
    let mut consumer =
        ShareConsumer::new(ShareConsumerConfig::new(servers).group_id(group).max_poll_records(10))?;
    consumer.subscribe([topic])?;
    let outcome = serve(&mut consumer, &is_interrupted);
    consumer.close_and_wait(Duration::from_secs(30))?;
    outcome
}

fn serve(consumer: &mut ShareConsumer, is_interrupted: &AtomicBool) -> Result<(), BoxError> {
    while !is_interrupted.load(Ordering::Relaxed) {
        // A signal ends the wait. The timeout is for one that comes just before it.
        consumer.poll(Some(Duration::from_secs(1)))?;
        while let Some(event) = consumer.next_event() {
            match event {
                ShareEvent::Records(jobs) => work(&jobs)?,
                ShareEvent::Error(error) if error.is_retriable() => eprintln!("{error}"),
                ShareEvent::Error(error) => return Err(error.into()),
                _ => {}
            }
        }
    }
    Ok(())
}

fn main() -> ExitCode {
    env_logger::init();
    let outcome = run(&Vec::from_iter(std::env::args().skip(1)));
    outcome.inspect_err(|error| eprintln!("error: {error}")).map_or(ExitCode::FAILURE, |()| ExitCode::SUCCESS)
}
