//! Fetching: which requests go out and how large, what their responses bring, and how records reach the application.

mod broker;
mod link_speed;
mod oversize;
mod paused;
mod reading;
mod responses;
mod scheduling;
mod session;

pub(super) use reading::{Portion, next_records};
pub(super) use scheduling::Fetcher;
