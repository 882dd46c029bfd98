//! The `kloop` tool. It uses the library's public API alone, on one thread. `docs/tool.md` is its manual.

#[cfg(not(unix))]
compile_error!("the kloop tool needs Unix");

mod acls;
mod arguments;
mod broker;
mod configs;
mod console;
mod consume;
mod copy;
mod format;
mod groups;
mod input;
mod json;
mod offsets;
mod outage;
mod output;
mod produce;
mod result;
mod settings;
mod table;
mod topics;
mod transactions;
mod waiting;

use std::process::ExitCode;

use self::arguments::{Arguments, Command};
use self::result::Result;

fn run(Arguments { cluster, command }: Arguments) -> Result<()> {
    match command {
        Command::Produce(options) => produce::run(cluster.load()?, cluster.dialer()?, &options),
        Command::Consume(options) => consume::run(cluster.load()?, cluster.dialer()?, &options),
        Command::Copy(options) => copy::run(&cluster, &options),
        Command::Metadata(form) => topics::metadata(&mut cluster.admin()?, form),
        Command::Topics(command) => topics::run(&mut cluster.admin()?, command),
        Command::Groups(command) => groups::run(&mut cluster.admin()?, command),
        Command::Configs(command) => configs::run(&mut cluster.admin()?, command),
        Command::Acls(command) => acls::run(&mut cluster.admin()?, command),
        Command::Transactions(command) => transactions::run(&mut cluster.admin()?, command),
        Command::Broker(options) => broker::run(&cluster.load()?, options),
        Command::Completions { shell } => {
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut Arguments::grammar(), "kloop", &mut script);
            console::print(&String::from_utf8(script)?)
        }
    }
}

fn main() -> ExitCode {
    // What goes wrong is told once, by the tool. `RUST_LOG` shows the library's own lines.
    let filter = env_logger::Env::default().default_filter_or("error,kloop::properties=warn");
    env_logger::Builder::from_env(filter).format_timestamp(None).format_target(false).init();
    match run(Arguments::of_this_process()) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            console::tell(format_args!("error: {error}"));
            ExitCode::FAILURE
        }
    }
}
