//! The group's offsets: when they are stored, the OffsetCommit requests that store them, and the OffsetFetch requests that read them.

mod committer;
mod lookups;
mod newcomers;
mod queue;

pub(super) use committer::{CommitMode, Committer};
pub(super) use lookups::{Finding, Lookups, Purpose};
pub(super) use newcomers::Newcomers;
pub(super) use queue::Author;
