//! Membership of a consumer group, by either protocol. It only decides which partitions come and go.

mod change;
mod classic;
mod coverage;
mod leader;
mod lease;
mod member;
mod modern;
mod session;

pub(super) use change::{Change, Situation};
pub(super) use member::{Member, Stage};
