//! What every driver in Rust shares, ours and the peers': the work to do, its clocks, and the line that reports it.
//! `benches/peers/README.md` states the contract. It reads `/proc`, so it needs Linux.

// The peers' crate includes these files, and exports them.
#![allow(unreachable_pub)]

mod job;
mod meter;
mod round_trips;
mod schedule;
mod tally;
#[cfg(all(target_os = "linux", feature = "tokio"))]
mod task_schedule;

pub use job::{Job, Mode, knob};
pub use round_trips::RoundTrips;
pub use schedule::Schedule;
pub use tally::Tally;
#[cfg(all(target_os = "linux", feature = "tokio"))]
pub use task_schedule::TaskSchedule;

/// Ends the process over a mistake in how it was run.
pub fn refuse(reason: impl std::fmt::Display) -> ! {
    eprintln!("error: {reason}");
    std::process::exit(2)
}

/// Says that it is ready, and returns the line with which the harness lets it go on.
fn await_harness() -> String {
    println!("ready");
    let line = std::io::stdin().lines().next().and_then(Result::ok);
    line.unwrap_or_else(|| refuse("expected a line on standard input"))
}
