//! Measures the producer and the consumer through their public API, and prints one line of JSON.
//!
//! ```text
//! perf produce BOOTSTRAP TOPIC RECORDS SIZE   as fast as the brokers take them
//! perf consume BOOTSTRAP TOPIC RECORDS        every partition from its start, with checksums verified
//! perf share BOOTSTRAP TOPIC RECORDS          the same in the share group PEER_GROUP-0, accepting each
//! perf latency BOOTSTRAP TOPIC RECORDS SIZE   one at a time: RECORDS untimed, then RECORDS timed
//! ```
//!
//! With the feature `tokio`, `perf tokio produce ...` and `perf tokio consume ...` go through the handles.
//!
//! Records are idempotent, uncompressed, and acknowledged by all replicas. These variables change a run:
//! `PERF_BATCH`, `PERF_BUFFER`, `PERF_FETCH` and `PERF_SNDBUF` in bytes, `PERF_CONNECTIONS`, `PERF_KEYS=1` for distinct
//! keys, `PERF_LZ4=1`, and `PERF_PAUSE_US` for a reader that sleeps after each event. `PEER_CA` names the roots for TLS.

mod consume;
mod meter;
#[cfg(feature = "tokio")]
mod on_tokio;
mod produce;

use std::process::ExitCode;

use kloop::client::ClientConfig;

type Result<T> = std::result::Result<T, Box<dyn std::error::Error>>;

/// The number in an environment variable, if it is set.
fn knob(name: &str) -> Result<Option<usize>> {
    let parse = |text: String| text.parse().map_err(|error| format!("{name}: {error}").into());
    std::env::var(name).ok().map(parse).transpose()
}

fn client_config(servers: &str) -> Result<ClientConfig> {
    let config = ClientConfig::new(servers);
    match std::env::var_os("PEER_CA") {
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

fn run(arguments: &[&str]) -> Result<()> {
    let value = |size: &str| -> Result<Vec<u8>> { Ok((b'a'..=b'z').cycle().take(size.parse()?).collect()) };
    match *arguments {
        ["produce", servers, topic, records, size] => {
            produce::throughput(servers, topic, records.parse()?, &value(size)?)
        }
        ["latency", servers, topic, records, size] => {
            produce::latency(servers, topic, records.parse()?, &value(size)?)
        }
        ["consume", servers, topic, records] => consume::throughput(servers, topic, records.parse()?),
        ["share", servers, topic, records] => consume::share(servers, topic, records.parse()?),
        #[cfg(feature = "tokio")]
        ["tokio", "produce", servers, topic, records, size] => {
            on_tokio::produce(servers, topic, records.parse()?, &value(size)?)
        }
        #[cfg(feature = "tokio")]
        ["tokio", "consume", servers, topic, records] => on_tokio::consume(servers, topic, records.parse()?),
        _ => Err("usage: perf produce|consume|share|latency BOOTSTRAP TOPIC RECORDS [SIZE]".into()),
    }
}

fn main() -> ExitCode {
    env_logger::init();
    let arguments = Vec::from_iter(std::env::args().skip(1));
    let outcome = run(&Vec::from_iter(arguments.iter().map(String::as_str)));
    outcome.inspect_err(|error| eprintln!("error: {error}")).map_or(ExitCode::FAILURE, |()| ExitCode::SUCCESS)
}
