//! A producer and a consumer beside a socket of your own, in a mio loop or an io_uring loop.
//!
//! `cargo run --release --example own_loop -- mio|io_uring BOOTSTRAP TOPIC GROUP`
//!
//! It prints a UDP address on loopback. Each datagram that is sent there becomes a record, and goes back to its sender
//! once it has been read from the topic. Try it with `nc -u 127.0.0.1 PORT`.

#[cfg(unix)]
mod echo;
#[cfg(target_os = "linux")]
mod with_io_uring;
#[cfg(unix)]
mod with_mio;

use std::process::ExitCode;

type Result<T> = std::result::Result<T, Box<dyn std::error::Error>>;

fn run(arguments: &[&str]) -> Result<()> {
    match *arguments {
        #[cfg(unix)]
        ["mio", servers, topic, group] => with_mio::run(echo::Echo::new(servers, topic, group)?),
        #[cfg(target_os = "linux")]
        ["io_uring", servers, topic, group] => with_io_uring::run(echo::Echo::new(servers, topic, group)?),
        _ => {
            Err("usage: own_loop mio|io_uring BOOTSTRAP TOPIC GROUP; mio needs Unix, and io_uring Linux"
                .into())
        }
    }
}

fn main() -> ExitCode {
    env_logger::init();
    let arguments = Vec::from_iter(std::env::args().skip(1));
    let outcome = run(&Vec::from_iter(arguments.iter().map(String::as_str)));
    outcome.inspect_err(|error| eprintln!("error: {error}")).map_or(ExitCode::FAILURE, |()| ExitCode::SUCCESS)
}
