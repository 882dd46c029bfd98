//! kloop's driver for the comparison in `benches/peers`, whose README gives the modes and the variables.
//! It uses the public API alone, and prints one line of JSON.
//!
//! ```text
//! perf MODE BOOTSTRAP TOPIC RECORDS [SIZE]
//! perf tokio produce|consume ...   through the handles, with the feature `tokio`
//! perf calls produce|consume ...   reports the CPU time of single calls
//! ```

mod calls;
mod consume;
mod contract;
#[cfg(feature = "tokio")]
mod on_tokio;
mod produce;

use std::process::ExitCode;

use contract::{Job, Mode};
use kloop::client::ClientConfig;

type Result<T> = std::result::Result<T, Box<dyn std::error::Error>>;

fn client_config(job: &Job) -> Result<ClientConfig> {
    let config = ClientConfig::new(&job.bootstrap);
    match &job.roots {
        None => Ok(config),
        #[cfg(feature = "tls")]
        Some(roots) => {
            use kloop::security::{Pem, TlsClientConfig};
            Ok(config.tls(TlsClientConfig::new().roots(Pem::file(roots)).build()?))
        }
        #[cfg(not(feature = "tls"))]
        Some(_) => Err("PEER_CA needs the feature tls".into()),
    }
}

fn run(way: Option<&str>, job: &Job) -> Result<()> {
    match (way, job.mode) {
        (None, Mode::Produce | Mode::Paced) => produce::throughput(job),
        (None, Mode::Latency) => produce::latency(job),
        (None, Mode::Consume | Mode::Follow) => consume::throughput(job),
        (None, Mode::Share) => consume::share(job),
        (Some("calls"), Mode::Produce) => calls::produce(job),
        (Some("calls"), Mode::Consume) => calls::consume(job),
        #[cfg(feature = "tokio")]
        (Some("tokio"), Mode::Produce) => on_tokio::produce(job),
        #[cfg(feature = "tokio")]
        (Some("tokio"), Mode::Consume) => on_tokio::consume(job),
        _ => Err("only produce and consume can follow calls or tokio, which needs its feature".into()),
    }
}

fn main() -> ExitCode {
    env_logger::init();
    let mut arguments = std::env::args().skip(1).peekable();
    let way = arguments.next_if(|first| first == "tokio" || first == "calls");
    let outcome = run(way.as_deref(), &Job::new(arguments));
    outcome.inspect_err(|error| eprintln!("error: {error}")).map_or(ExitCode::FAILURE, |()| ExitCode::SUCCESS)
}
