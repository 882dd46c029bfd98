//! How partitions come and go, whichever protocol decides it.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use super::assignment::{Assignment, PartitionState};
use super::{Event, Revoked};
use crate::common::{TopicPartition, set_of};
use crate::fetch::Signal;
use crate::group::Events;

pub(super) struct Rebalance {
    revocation: Option<Revocation>,
    /// The application is waiting for `close`, and so cannot drop a guard.
    ignores_guards: bool,
    signal: Arc<Signal>,
    assignments: u64,
    losses: u64,
}

struct Revocation {
    partitions: BTreeSet<TopicPartition>,
    step: Step,
}

enum Step {
    /// Until the application drops the guard.
    Announced(Arc<AtomicBool>),
    /// Until the commits up to this serial have finished.
    Committing(u64),
}

impl Rebalance {
    pub(super) fn new(signal: Arc<Signal>) -> Self {
        Self { revocation: None, ignores_guards: false, signal, assignments: 0, losses: 0 }
    }

    /// How often the member has been given an assignment, and how often it has lost its partitions.
    pub(super) fn totals(&self) -> (u64, u64) {
        (self.assignments, self.losses)
    }

    pub(super) fn ignore_guards(&mut self) {
        self.ignores_guards = true;
    }

    pub(super) fn is_revoking(&self) -> bool {
        self.revocation.is_some()
    }

    /// Whether the application has a `Revoked` guard to drop.
    pub(super) fn awaits_application(&self) -> bool {
        self.revocation
            .as_ref()
            .is_some_and(|it| !it.partitions.is_empty() && matches!(it.step, Step::Announced(_)))
    }

    /// Whether the partitions that are being revoked are ready for their last commit.
    pub(super) fn is_ready_to_commit(&self) -> bool {
        match self.revocation.as_ref().map(|revocation| &revocation.step) {
            Some(Step::Announced(is_dropped)) => self.ignores_guards || is_dropped.load(Ordering::Acquire),
            Some(Step::Committing(_)) | None => false,
        }
    }

    pub(super) fn assign(
        &mut self,
        added: Vec<TopicPartition>,
        assignment: &mut Assignment,
        events: &mut Events<Event>,
    ) {
        log::info!("the group has added partitions {added:?}");
        for partition in &added {
            assignment.add(partition.clone(), false);
        }
        events.push(Event::Assigned(added));
        self.assignments += 1;
    }

    /// There is no event if there are no partitions, or if the application assigned them itself.
    pub(super) fn revoke(
        &mut self,
        partitions: Vec<TopicPartition>,
        assignment: &mut Assignment,
        events: &mut Events<Event>,
    ) {
        let has_guard = !partitions.is_empty() && assignment.is_from_group();
        let is_dropped = Arc::new(AtomicBool::new(!has_guard));
        for partition in &partitions {
            assignment.update(partition, PartitionState::revoke);
        }
        let step = Step::Announced(Arc::clone(&is_dropped));
        self.revocation = Some(Revocation { partitions: partitions.iter().cloned().collect(), step });
        if has_guard {
            log::info!("the group is taking back partitions {partitions:?}");
            events.push(Event::Revoked(Revoked { partitions, is_dropped, signal: Arc::clone(&self.signal) }));
        }
    }

    /// The last commit of the partitions that are being revoked has been queued, at this serial or before it.
    pub(super) fn on_last_commit(&mut self, serial: u64, assignment: &mut Assignment) {
        let Some(revocation) = &mut self.revocation else { return };
        for partition in &revocation.partitions {
            assignment.update(partition, PartitionState::release);
        }
        revocation.step = Step::Committing(serial);
    }

    /// Lets the partitions go, once their commits have finished.
    pub(super) fn finish(&mut self, has_finished_through: impl Fn(u64) -> bool, assignment: &mut Assignment) {
        let is_done =
            |it: &mut Revocation| matches!(it.step, Step::Committing(serial) if has_finished_through(serial));
        if let Some(revocation) = self.revocation.take_if(is_done) {
            assignment.retain(|partition| !revocation.partitions.contains(partition));
        }
    }

    pub(super) fn lose_all(&mut self, assignment: &mut Assignment, events: &mut Events<Event>) {
        self.revocation = None;
        if !assignment.is_from_group() {
            return;
        }
        log::warn!("partitions {:?} are lost", assignment.list());
        let mut lost = set_of(assignment.list());
        // Unread, these events would invite a seek or a commit for partitions that are gone.
        events.retain(|event| {
            let (Event::Assigned(partitions) | Event::Revoked(Revoked { partitions, .. })) = event else {
                return true;
            };
            // The application never learns of partitions whose `Assigned` is dropped, so it is not told of their loss.
            if let Event::Assigned(_) = event {
                for partition in partitions {
                    lost.remove(partition);
                }
            }
            !partitions.iter().any(|partition| assignment.get(partition).is_ok())
        });
        if !lost.is_empty() {
            events.push(Event::Lost(lost.into_iter().collect()));
        }
        assignment.retain(|_| false);
        self.losses += 1;
    }
}
