//! Prints how far every group is behind. It asks about all of them at once, and prints each as its answer comes.
//!
//! `cargo run --release --example lag -- BOOTSTRAP`

use std::collections::BTreeMap;
use std::process::ExitCode;
use std::time::Duration;

use kloop::Pollable;
use kloop::admin::{Admin, AdminConfig, Event};
use kloop::common::BoxError;

const MAX_OPEN: usize = 100;

fn run(servers: &str) -> Result<(), BoxError> {
    let mut admin = Admin::new(AdminConfig::new(servers))?;
    let mut groups = admin.list_groups().wait(Duration::from_secs(15))?.all()?.into_keys();
    let mut open = BTreeMap::new();
    loop {
        for group in groups.by_ref().take(MAX_OPEN - open.len()) {
            let ticket = admin.group_lag(&group).start()?;
            open.insert(ticket.id(), (group, ticket));
        }
        if open.is_empty() {
            return Ok(());
        }
        admin.poll(None)?;
        while let Some(Event::Ended(ending)) = admin.next_event() {
            let (group, ticket) = open.remove(&ending.id()).ok_or("no such call")?;
            match ticket.redeem(ending).map_err(BoxError::from).and_then(|lags| Ok(lags.all()?)) {
                Ok(lags) => {
                    println!("{group:?} is {} behind", lags.values().filter_map(|it| it.lag).sum::<i64>())
                }
                Err(error) => eprintln!("{group:?}: {error}"),
            }
        }
    }
}

fn main() -> ExitCode {
    env_logger::init();
    let outcome =
        std::env::args().nth(1).ok_or("usage: lag BOOTSTRAP".into()).and_then(|servers| run(&servers));
    outcome.inspect_err(|error| eprintln!("error: {error}")).map_or(ExitCode::FAILURE, |()| ExitCode::SUCCESS)
}
