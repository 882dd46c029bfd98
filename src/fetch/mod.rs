//! What both consumers do with fetched bytes: hold them within a budget, check them, and pace their delivery.

mod aborted;
mod budget;
mod buffer;
mod config;
mod counters;
mod pace;
mod reserve;
mod signal;
mod span;

pub(crate) use aborted::Aborted;
pub(crate) use budget::Budget;
pub(crate) use buffer::{Buffer, Opener, Step};
pub(crate) use config::{CommonConfig, DEFAULT_SESSION_TIMEOUT, NAME_RULE, POSITIVE, is_name};
pub(crate) use counters::Counters;
pub(crate) use pace::{Deadlines, Pace};
pub(crate) use signal::Signal;
pub use span::Iter;
pub(crate) use span::{FetchPosition, Span};
