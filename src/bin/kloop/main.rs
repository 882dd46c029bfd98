//! The `kloop` tool. It uses the library's public API alone, on one thread. `docs/tool.md` is its manual.

#[cfg(not(unix))]
compile_error!("the kloop tool needs Unix");

mod arguments;
mod broker;
mod console;
mod consume;
mod groups;
mod input;
mod json;
mod outage;
mod output;
mod produce;
mod result;
mod settings;
mod topics;
mod waiting;

use std::process::ExitCode;

use clap::Parser;

use self::arguments::{Arguments, Command};
use self::result::Result;

fn run(Arguments { cluster, command }: Arguments) -> Result<()> {
    match command {
        Command::Produce(options) => produce::run(cluster.load()?, cluster.dialer()?, &options),
        Command::Consume(options) => consume::run(cluster.load()?, cluster.dialer()?, &options),
        Command::Metadata { json } => topics::metadata(&mut cluster.admin()?, json),
        Command::Topics(command) => topics::run(&mut cluster.admin()?, command),
        Command::Groups(command) => groups::run(&mut cluster.admin()?, command),
        Command::Broker { port, nodes } => broker::run(port, nodes),
    }
}

fn main() -> ExitCode {
    // What goes wrong is told once, by the tool. `RUST_LOG` shows the library's own lines.
    let filter = env_logger::Env::default().default_filter_or("error,kloop::properties=warn");
    env_logger::Builder::from_env(filter).format_timestamp(None).format_target(false).init();
    match run(Arguments::parse()) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            console::tell(format_args!("error: {error}"));
            ExitCode::FAILURE
        }
    }
}
