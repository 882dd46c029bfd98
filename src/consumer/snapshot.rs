//! How the consumer knows that a turn has work, with no flag for anyone to set.
//!
//! Partitions that need attention stand in the queues of the `Assignment`. Every other part can say where it stands, in a
//! few numbers. If that has changed since the last turn began, whether by a call or by the turn itself, another is due.

use super::group;
use crate::common::Life;
use crate::group::TopicNames;

#[derive(PartialEq)]
pub(super) struct Snapshot {
    pub(super) life: Life,
    pub(super) topics: TopicSources,
    pub(super) group: Option<group::Snapshot>,
}

/// The versions of all that decides which topics' metadata is needed.
#[derive(Default, PartialEq)]
pub(super) struct TopicSources {
    pub(super) subscription: u64,
    pub(super) assignment: u64,
    pub(super) queries: (u64, usize),
    /// The topics of all members, if this one leads a classic group.
    pub(super) group: Option<TopicNames>,
}
