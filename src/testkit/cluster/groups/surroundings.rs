//! What a group may use while it changes, and the limits that all groups keep.

use std::time::{Duration, Instant};

use fastrand::Rng;

use super::require;
use crate::common::Uuid;
use crate::protocol::ErrorCode;
use crate::testkit::cluster::ClusterConfig;
use crate::testkit::cluster::store::{GroupRules, Topics};

/// In one group.
pub(super) const MAX_MEMBERS: usize = 1000;
/// What an entry is charged beyond its bytes, so that tiny ones cannot outgrow the limit.
pub(super) const OVERHEAD: usize = 64;

/// By id, so that a topic created again under its old name is another topic.
pub(super) type PartitionId = (Uuid, i32);

pub(super) struct Surroundings<'a> {
    pub(super) now: Instant,
    pub(super) config: &'a ClusterConfig,
    pub(super) rules: GroupRules,
    pub(super) topics: &'a Topics,
    pub(super) rng: &'a mut Rng,
    /// How many more bytes the table may hold.
    pub(super) room: usize,
}

impl Surroundings<'_> {
    pub(super) fn random_id(&mut self) -> Uuid {
        Uuid(self.rng.u128(1..).to_be_bytes())
    }

    pub(super) fn check_room(&self, bytes: usize) -> Result<(), ErrorCode> {
        require(bytes < self.room, ErrorCode::GROUP_MAX_SIZE_REACHED)
    }
}

/// A negative time counts as none.
pub(super) fn millis(time: i32) -> Duration {
    Duration::from_millis(time.try_into().unwrap_or(0))
}
