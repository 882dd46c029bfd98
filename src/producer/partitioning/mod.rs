//! Which partition a record goes to.

mod balancing;
mod murmur2;
mod partitioner;
mod placer;
mod sticky;

pub(super) use balancing::Backlogs;
pub use partitioner::{Partitioner, Partitioning};
pub(super) use placer::Placer;
