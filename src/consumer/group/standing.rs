//! How partitions come and go, whichever protocol decides it.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use super::Commits;
use crate::common::Life;
use crate::consumer::context::Context;
use crate::consumer::{ConsumerError, Event, OperationError, Revoked, TopicPartition, positions};

/// Each costs a few hundred bytes outside the budget, and a peer can name one in four.
const MAX_PARTITIONS: usize = 100_000;

/// Takes the number of partitions in each topic of an assignment.
pub(in crate::consumer) fn check_size(counts: impl Iterator<Item = usize>) -> Result<(), String> {
    match counts.sum() {
        ..=MAX_PARTITIONS => Ok(()),
        count => Err(format!("it has {count} partitions, and a member takes at most {MAX_PARTITIONS}")),
    }
}

#[derive(Default)]
pub(in crate::consumer) struct Standing {
    pub(in crate::consumer) commits: Commits,
    revocation: Option<Revocation>,
    /// The caller has not asked for an event for too long.
    pub(in crate::consumer) is_stalled: bool,
    /// A fatal error keeps the member out.
    pub(in crate::consumer) has_failed: bool,
    /// The caller is waiting for `close`, and so cannot drop a guard.
    pub(in crate::consumer) ignores_guards: bool,
}

struct Revocation {
    partitions: BTreeSet<TopicPartition>,
    step: Step,
}

enum Step {
    /// Until the caller drops the guard.
    Announced(Arc<AtomicBool>),
    /// Until the commits up to this serial have ended.
    Committing(u64),
}

impl Standing {
    pub(super) fn wants_membership(&self, cx: &Context) -> bool {
        cx.subscription.is_in_group() && cx.life == Life::Open && !self.is_stalled && !self.has_failed
    }

    /// For a member that no longer wants to be one: whether the group should forget it, or hold its place.
    pub(super) fn gives_up_place(&self, cx: &Context) -> bool {
        let is_dynamic = cx.config.instance_id.is_none();
        !cx.subscription.is_in_group() || cx.config.leaves_on_close() || cx.life == Life::Open && is_dynamic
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

    pub(super) fn assign(&mut self, added: Vec<TopicPartition>, cx: &mut Context) {
        log::info!("the group has added partitions {added:?}");
        added.iter().for_each(|partition| cx.assignment.add(partition.clone(), false));
        cx.events.push_back(Event::Assigned(added));
        cx.counters.rebalances += 1;
        cx.topics_changed = true;
    }

    /// With no partitions there is no event, but it still commits and waits for that.
    pub(super) fn revoke(&mut self, partitions: Vec<TopicPartition>, cx: &mut Context) {
        let is_released = Arc::new(AtomicBool::new(partitions.is_empty()));
        if !partitions.is_empty() {
            log::info!("the group is taking back partitions {partitions:?}");
            let guard = Revoked {
                partitions: partitions.clone(),
                is_released: Arc::clone(&is_released),
                signal: Arc::clone(&cx.signal),
            };
            cx.events.push_back(Event::Revoked(guard));
        }
        self.start(partitions, is_released, cx);
    }

    /// For partitions that the caller assigned.
    pub(super) fn revoke_quietly(&mut self, partitions: Vec<TopicPartition>, cx: &mut Context) {
        if !self.is_revoking() {
            self.start(partitions, Arc::new(AtomicBool::new(true)), cx);
        }
    }

    fn start(&mut self, partitions: Vec<TopicPartition>, is_released: Arc<AtomicBool>, cx: &mut Context) {
        for partition in &partitions {
            positions::stop(partition, cx);
            cx.assignment
                .partitions
                .get_mut(partition)
                .into_iter()
                .for_each(|state| state.is_being_revoked = true);
        }
        self.revocation = Some(Revocation {
            partitions: partitions.into_iter().collect(),
            step: Step::Announced(is_released),
        });
        cx.has_work = true;
    }

    pub(super) fn advance(&mut self, cx: &mut Context) {
        let Some(revocation) = &mut self.revocation else { return };
        if let Step::Announced(is_released) = &revocation.step
            && (self.ignores_guards || is_released.load(Ordering::Acquire))
        {
            self.commits.auto_commit(cx.config.max_poll_interval, cx);
            let going = cx
                .assignment
                .partitions
                .iter_mut()
                .filter(|(partition, _)| revocation.partitions.contains(partition));
            going.for_each(|(_, state)| state.is_released = true);
            revocation.step = Step::Committing(self.commits.last_serial());
        }
        if matches!(revocation.step, Step::Committing(serial) if self.commits.have_ended_through(serial)) {
            cx.assignment.retain(|partition| !revocation.partitions.contains(partition));
            (self.revocation, cx.topics_changed) = (None, true);
        }
    }

    pub(super) fn lose_all(&mut self, cx: &mut Context) {
        self.revocation = None;
        self.commits.fail(|is_members| is_members, &OperationError::Lost, cx);
        if !cx.is_group_assigned() {
            return;
        }
        log::warn!("partitions {:?} are lost", cx.assignment.list());
        // Unread, these would invite a seek or a commit for partitions that are gone.
        let is_stale = |event: &Event| match event {
            Event::Assigned(partitions) | Event::Revoked(Revoked { partitions, .. }) => {
                partitions.iter().any(|partition| cx.assignment.partitions.contains_key(partition))
            }
            _ => false,
        };
        cx.events.retain(|event| !is_stale(event));
        cx.assignment.partitions.retain(|_, state| state.is_announced);
        cx.events.extend(Some(cx.assignment.list()).filter(|lost| !lost.is_empty()).map(Event::Lost));
        cx.assignment.retain(|_| false);
        cx.counters.losses += 1;
        cx.topics_changed = true;
    }

    pub(super) fn fail(&mut self, cause: OperationError, cx: &mut Context) {
        self.has_failed = true;
        self.lose_all(cx);
        cx.report(ConsumerError::Group { cause, is_fatal: true });
    }
}
