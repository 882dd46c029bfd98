//! One group: its members, under any protocol, and its offsets.

use std::time::Instant;

use super::Surroundings;
use super::classic::ClassicGroup;
use super::commits::Commits;
use super::consumer::ConsumerGroup;
use super::share::ShareGroup;
use crate::common::{NodeId, after, earliest};

/// At most one of its protocols has members.
#[derive(Default)]
pub(super) struct Group {
    pub(super) coordinator: Option<NodeId>,
    pub(super) classic: ClassicGroup,
    pub(super) consumer: ConsumerGroup,
    pub(super) share: ShareGroup,
    /// Whether its last members followed KIP-848.
    pub(super) is_modern: bool,
    pub(super) commits: Commits,
    /// When its last member left, if that was a classic one.
    emptied_at: Option<Instant>,
    /// When its next offset expires. None does while it has members.
    offset_expires_at: Option<Instant>,
}

impl Group {
    pub(super) fn new(coordinator: Option<NodeId>) -> Self {
        Self { coordinator, ..Self::default() }
    }

    /// Whether anyone ever joined or committed. A request that was refused leaves no group behind.
    pub(super) fn exists(&self) -> bool {
        self.is_for_consumers() || self.share.exists()
    }

    pub(super) fn is_for_consumers(&self) -> bool {
        self.classic.exists() || self.consumer.exists() || self.commits.was_used()
    }

    pub(super) fn has_members(&self) -> bool {
        self.classic.has_members() || self.consumer.has_members() || self.share.has_members()
    }

    pub(super) fn is_idle(&self) -> bool {
        self.classic.size() + self.consumer.size() + self.share.size() == 0 && self.commits.is_empty()
    }

    pub(super) fn size(&self, id: &str) -> usize {
        id.len() + self.classic.size() + self.consumer.size() + self.share.size() + self.commits.size()
    }

    /// No member expires while no broker could hear from it.
    pub(super) fn next_deadline(&self) -> Option<Instant> {
        self.coordinator.and(earliest([
            self.classic.next_deadline(),
            self.consumer.next_deadline(),
            self.share.next_deadline(),
            self.offset_expires_at,
        ]))
    }

    pub(super) fn expire_offsets(&mut self, had_classic_members: bool, around: &Surroundings<'_>) {
        if self.has_members() {
            self.emptied_at = None;
            self.offset_expires_at = None;
            return;
        } else if had_classic_members {
            self.emptied_at = Some(around.now);
        }
        let emptied_at = self.emptied_at;
        let expiry = |stored_at: Instant| {
            after(emptied_at.unwrap_or(stored_at).max(stored_at), around.config.offsets_retention)
        };
        self.commits.expire(|stored_at| expiry(stored_at) <= around.now);
        self.offset_expires_at = self.commits.oldest().map(expiry);
    }
}
