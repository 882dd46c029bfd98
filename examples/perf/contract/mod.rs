//! What every driver in Rust shares, ours and the peers': the work to do, its clocks, and the line that reports it.
//! `benches/peers/README.md` states the contract. It reads `/proc`, so it needs Linux.

// The peers' crate includes these files, and exports them.
#![allow(unreachable_pub)]

mod job;
mod meter;
mod schedule;
mod tally;

pub use job::{Job, Mode, knob};
pub use meter::RoundTrips;
pub use schedule::Schedule;
pub use tally::Tally;

/// Ends the process over a mistake in how it was run.
fn refuse(reason: impl std::fmt::Display) -> ! {
    eprintln!("error: {reason}");
    std::process::exit(2)
}
