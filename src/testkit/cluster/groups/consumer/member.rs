//! One member of a KIP-848 group, on its way from what it has to what it is to have.

use std::collections::{BTreeMap, BTreeSet};
use std::time::{Duration, Instant};

use super::subscription::Subscription;
use crate::common::{after, earliest, map_of};
use crate::protocol::ErrorCode;
use crate::testkit::cluster::groups::roster::{Client, MayBeStatic};
use crate::testkit::cluster::groups::{OVERHEAD, PartitionId, require};

pub(super) const JOINING: i32 = 0;
pub(super) const LEAVING: i32 = -1;
/// The epoch of a static member that has left and keeps its partitions.
pub(super) const AWAY: i32 = -2;

/// What a heartbeat says that the member owns, if it says so.
pub(super) type Owned<'a> = Option<&'a BTreeSet<PartitionId>>;

#[derive(Default)]
pub(super) struct Member {
    pub(super) instance_id: Option<String>,
    pub(super) client: Client,
    pub(super) epoch: i32,
    previous_epoch: i32,
    pub(super) subscription: Subscription,
    pub(super) rebalance_timeout: Duration,
    pub(super) session_ends_at: Option<Instant>,
    pub(super) target: BTreeSet<PartitionId>,
    /// What it has been told to own, each with the epoch at which it got it.
    pub(super) assigned: BTreeMap<PartitionId, i32>,
    revocation: Option<Revocation>,
}

/// Partitions that a member has been told to give up. Nobody else gets them until it has.
struct Revocation {
    partitions: BTreeMap<PartitionId, i32>,
    deadline: Instant,
}

impl Member {
    /// The previous epoch is allowed, since the response that raised it may have been lost.
    pub(super) fn check_epoch(&self, epoch: i32, owned: Owned<'_>) -> Result<(), ErrorCode> {
        let owns_no_more =
            || owned.is_some_and(|owned| owned.iter().all(|id| self.assigned.contains_key(id)));
        let is_valid = epoch == self.epoch || (epoch == self.previous_epoch && owns_no_more());
        require(is_valid, ErrorCode::FENCED_MEMBER_EPOCH)
    }

    /// The epoch since which it has held a partition, counting one that it is giving up.
    pub(super) fn held_since(&self, partition: &PartitionId) -> Option<i32> {
        let revoking = || self.revocation.as_ref()?.partitions.get(partition);
        self.assigned.get(partition).or_else(revoking).copied()
    }

    /// Takes one step towards the target. Gives whether its assignment changed.
    pub(super) fn reconcile(
        &mut self,
        group_epoch: i32,
        owned: Owned<'_>,
        is_free: impl Fn(&PartitionId) -> bool,
        now: Instant,
    ) -> bool {
        let may_own_any = |partitions: &BTreeMap<PartitionId, i32>| {
            partitions.keys().any(|id| owned.is_none_or(|owned| owned.contains(id)))
        };
        if self.revocation.as_ref().is_some_and(|revocation| may_own_any(&revocation.partitions)) {
            return false;
        }
        let partitions = map_of(self.assigned.extract_if(.., |id, _| !self.target.contains(id)));
        let has_lost_any = !partitions.is_empty();
        if may_own_any(&partitions) {
            self.revocation = Some(Revocation { partitions, deadline: after(now, self.rebalance_timeout) });
            return true;
        }
        self.revocation = None;
        if self.epoch != group_epoch {
            self.previous_epoch = self.epoch;
            self.epoch = group_epoch;
        }
        let before = self.assigned.len();
        for &id in &self.target {
            if !self.assigned.contains_key(&id) && is_free(&id) {
                self.assigned.insert(id, group_epoch);
            }
        }
        has_lost_any || self.assigned.len() > before
    }

    pub(super) fn step_away(&mut self) {
        self.epoch = AWAY;
        self.previous_epoch = AWAY;
        self.revocation = None;
    }

    pub(super) fn restart_timers(&mut self, now: Instant, session_timeout: Duration) {
        self.session_ends_at = Some(after(now, session_timeout));
        if let Some(revocation) = &mut self.revocation {
            revocation.deadline = after(now, self.rebalance_timeout);
        }
    }

    pub(super) fn expires_at(&self) -> Option<Instant> {
        earliest([self.session_ends_at, self.revocation.as_ref().map(|revocation| revocation.deadline)])
    }

    pub(super) fn size(&self) -> usize {
        let revoking = self.revocation.as_ref().map_or(0, |revocation| revocation.partitions.len());
        size_of::<Self>()
            + self.instance_id.as_ref().map_or(0, String::len)
            + self.client.size()
            + self.subscription.size()
            + OVERHEAD * (self.target.len() + self.assigned.len() + revoking)
    }
}

impl MayBeStatic for Member {
    fn instance_id(&self) -> Option<&str> {
        self.instance_id.as_deref()
    }
}
