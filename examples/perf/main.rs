//! kloop's driver for the comparison in `benches/peers`, whose README gives the modes and the variables.
//! It uses the public API alone, and prints one line of JSON.
//!
//! ```text
//! perf MODE BOOTSTRAP TOPIC RECORDS [SIZE]
//! perf tokio MODE ...              through the handles, with the feature `tokio`
//! perf tokio-each MODE ...         the same, with a future for each record
//! perf shared|uring MODE ...       on a shared `mio::Poll`, or on a ring with the feature `io-uring`
//! perf calls produce|consume ...   reports the CPU time of single calls
//! ```

mod calls;
mod consume;
mod contract;
mod handshakes;
#[cfg(all(target_os = "linux", feature = "tokio"))]
mod on_tokio;
mod produce;
mod waiting;

use std::process::ExitCode;
use std::time::Duration;

use contract::{Job, Mode, knob};
use kloop::client::ClientConfig;
use waiting::Loop;

type Result<T> = std::result::Result<T, Box<dyn std::error::Error>>;

fn client_config(job: &Job) -> Result<ClientConfig> {
    let config = match knob("WORK_BUDGET_US", 0) {
        0 => ClientConfig::new(&job.bootstrap),
        micros => ClientConfig::new(&job.bootstrap).work_budget(Duration::from_micros(micros)),
    };
    match &job.roots {
        None => Ok(config),
        #[cfg(feature = "tls")]
        Some(roots) => {
            use kloop::security::{Pem, TlsClientConfig};
            Ok(config.channel_builder(handshakes::Watched(
                TlsClientConfig::new().roots(Pem::file(roots)).build()?,
            )))
        }
        #[cfg(not(feature = "tls"))]
        Some(_) => Err("PEER_CA needs the feature tls".into()),
    }
}

fn run(way: Option<&str>, job: &Job) -> Result<()> {
    let waiting = match way {
        Some("shared") => Loop::shared()?,
        #[cfg(all(target_os = "linux", feature = "io-uring"))]
        Some("uring") => Loop::Ring(kloop::io::Ring::new()?),
        _ => Loop::Own,
    };
    let is_on_a_loop = way.is_none() || !matches!(waiting, Loop::Own);
    match (way, job.mode) {
        (_, Mode::Produce | Mode::Paced) if is_on_a_loop => produce::throughput(job, waiting),
        (_, Mode::Consume | Mode::Follow) if is_on_a_loop => consume::throughput(job, waiting),
        (None, Mode::Latency) => produce::latency(job),
        (None, Mode::Share) => consume::share(job),
        (Some("calls"), Mode::Produce) => calls::produce(job),
        (Some("calls"), Mode::Consume) => calls::consume(job),
        #[cfg(all(target_os = "linux", feature = "tokio"))]
        (Some("tokio"), Mode::Produce | Mode::Paced) => on_tokio::produce(job),
        #[cfg(all(target_os = "linux", feature = "tokio"))]
        (Some("tokio-each"), Mode::Produce | Mode::Paced) => on_tokio::produce_each(job),
        #[cfg(all(target_os = "linux", feature = "tokio"))]
        (Some("tokio" | "tokio-each"), Mode::Consume | Mode::Follow) => on_tokio::consume(job),
        _ => Err("this way does not have that mode, or needs its feature".into()),
    }
}

fn main() -> ExitCode {
    env_logger::init();
    let mut arguments = std::env::args().skip(1).peekable();
    let way = arguments
        .next_if(|first| ["tokio", "tokio-each", "calls", "shared", "uring"].contains(&first.as_str()));
    let outcome = run(way.as_deref(), &Job::new(arguments));
    outcome.inspect_err(|error| eprintln!("error: {error}")).map_or(ExitCode::FAILURE, |()| ExitCode::SUCCESS)
}
