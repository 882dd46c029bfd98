//! Writes records through `NetworkClient`, reads them back through `ConsumerNetworkClient`, and checks each.
//!
//! `cargo run --release --example core_roundtrip -- BOOTSTRAP TOPIC RECORDS SIZE`
//!
//! This layer retries nothing, and neither does this program once it has begun to write: any error ends it.

mod read;
mod topic;
mod write;

use std::process::ExitCode;
use std::time::{Duration, Instant};

use kloop::client::{ClientConfig, ConsumerNetworkClient};
use rustix::time::{ClockId, clock_gettime};

type Result<T> = std::result::Result<T, Box<dyn std::error::Error>>;

const TIMEOUT: Duration = Duration::from_secs(10);
/// Large enough to make a request's own cost vanish, and small enough to stay in the processor's cache.
const BATCH_BYTES: usize = 512 * 1024;
const MAX_SIZE: usize = 1_000_000;

/// Each record's value: the alphabet, starting at a letter that depends on the offset.
struct Values {
    letters: Vec<u8>,
    size: usize,
}

impl Values {
    fn new(size: usize) -> Self {
        Self { letters: (b'a'..=b'z').cycle().take(size + 16).collect(), size }
    }

    fn at(&self, offset: i64) -> &[u8] {
        &self.letters[offset as usize % 16..][..self.size]
    }
}

fn main() -> ExitCode {
    env_logger::init();
    let arguments = Vec::from_iter(std::env::args().skip(1));
    if let [bootstrap, topic, records, size] = &arguments[..]
        && let (Ok(records @ 1..), Ok(size @ ..=MAX_SIZE)) = (records.parse(), size.parse())
    {
        let outcome = round_trip(ClientConfig::new(bootstrap), topic, records, &Values::new(size));
        return outcome
            .inspect_err(|error| eprintln!("error: {error}"))
            .map_or(ExitCode::FAILURE, |()| ExitCode::SUCCESS);
    }
    eprintln!(
        "usage: core_roundtrip BOOTSTRAP TOPIC RECORDS SIZE, with RECORDS above 0 and SIZE up to {MAX_SIZE}"
    );
    ExitCode::from(2)
}

fn round_trip(config: ClientConfig, name: &str, records: i64, values: &Values) -> Result<()> {
    let mut client = ConsumerNetworkClient::new(config.clone())?;
    let topic = topic::prepare(&mut client, name, records)?;
    measure("write", records, || write::write(config, &topic, values))?;
    measure("read", records, || read::read(&mut client, &topic, values))
}

fn measure(direction: &str, records: i64, work: impl FnOnce() -> Result<()>) -> Result<()> {
    let cpu_seconds = || {
        let time = clock_gettime(ClockId::ProcessCPUTime);
        time.tv_sec as f64 + time.tv_nsec as f64 / 1e9
    };
    let (started, cpu_before) = (Instant::now(), cpu_seconds());
    work()?;
    let (wall, cpu) = (started.elapsed().as_secs_f64(), cpu_seconds() - cpu_before);
    println!(
        "{direction}: {records} records in {wall:.3} s, {:.0} records/s, {:.3} CPU s/s, {:.1} CPU ns/record",
        records as f64 / wall,
        cpu / wall,
        cpu * 1e9 / records as f64,
    );
    Ok(())
}
