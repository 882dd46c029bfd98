//! Runs the embedded cluster until it is interrupted. Broker n listens on 127.0.0.1 at PORT + n.
//!
//! `cargo run --release --features testkit --example broker -- PORT [NODES]`

use std::error::Error;
use std::process::ExitCode;

use kloop::Pollable;
use kloop::testkit::{ClusterConfig, EmbeddedCluster};

fn run(port: u16, nodes: u16) -> Result<(), Box<dyn Error>> {
    let mut cluster = EmbeddedCluster::new(ClusterConfig::new().first_port(port).nodes(nodes))?;
    println!("{}", cluster.bootstrap_servers());
    loop {
        cluster.poll(None)?;
    }
}

fn main() -> ExitCode {
    env_logger::init();
    let numbers: Option<Vec<u16>> = std::env::args().skip(1).map(|argument| argument.parse().ok()).collect();
    let outcome = match numbers.as_deref() {
        Some(&[port]) => run(port, 1),
        Some(&[port, nodes]) if nodes > 0 => run(port, nodes),
        _ => Err("usage: broker PORT [NODES]".into()),
    };
    outcome.inspect_err(|error| eprintln!("error: {error}")).map_or(ExitCode::FAILURE, |()| ExitCode::SUCCESS)
}
