//! Concurrent handling in key order. `backlog` decides which record is next, and `running` has the order of work.

mod backlog;
mod concurrency;
mod control;
mod error;
mod running;

pub use concurrency::Concurrency;
pub(super) use control::Control;
pub use error::HandlingError;
pub(super) use running::Handlers;
