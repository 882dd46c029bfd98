//! [`Group`]: the order of the consumer's dealings with its coordinator, for membership and for offsets.

use std::sync::Arc;
use std::time::{Duration, Instant};

use super::assignment::{Assignment, PartitionState, Position, Reset};
use super::commit::{Committer, Finding, Lookups, Newcomers, Purpose};
use super::membership::{self, Change, Member, Situation};
use super::position::Origins;
use super::rebalance::Rebalance;
use super::topics::Topics;
use super::{ConsumerConfig, Event, GroupProtocol, OffsetReset};
use crate::client::{Checkup, Network, OffsetQuery, ProblemKind};
use crate::common::GroupMetadata;
use crate::fetch::Signal;
use crate::group::{
    ConsumerError, Events, GroupCoordinator, GroupStall, Liveness, Notice, OperationError, TopicNames,
};

pub(super) struct Group {
    config: Arc<ConsumerConfig>,
    coordinator: GroupCoordinator,
    member: Member,
    newcomers: Newcomers,
    stall: GroupStall,
    pub(super) liveness: Liveness,
    pub(super) rebalance: Rebalance,
    pub(super) committer: Committer,
    pub(super) lookups: Lookups,
}

/// Where each part of the group stands. While this keeps changing, another turn may be able to do more.
#[derive(PartialEq)]
pub(super) struct Snapshot {
    member: membership::Stage,
    allows_membership: bool,
    is_revoking: bool,
    is_ready_to_commit: bool,
    commits: (u64, usize),
    commit_due_at: Option<Instant>,
    lookups: (u64, usize),
}

impl Group {
    pub(super) fn new(
        id: &str,
        config: &Arc<ConsumerConfig>,
        signal: Arc<Signal>,
        network: &mut Network,
    ) -> Self {
        Self {
            member: Member::new(config.protocol, config, network),
            coordinator: GroupCoordinator::new(id, network),
            newcomers: Newcomers::default(),
            stall: GroupStall::default(),
            liveness: Liveness::new(config.common.max_poll_interval, network.now()),
            rebalance: Rebalance::new(signal),
            committer: Committer::new(config),
            lookups: Lookups::new(config.offset_reset == OffsetReset::Latest),
            config: Arc::clone(config),
        }
    }

    pub(super) fn snapshot(&self) -> Snapshot {
        Snapshot {
            member: self.member.stage(),
            allows_membership: self.liveness.allows_membership(),
            is_revoking: self.rebalance.is_revoking(),
            is_ready_to_commit: self.rebalance.is_ready_to_commit(),
            commits: self.committer.version(),
            commit_due_at: self.committer.due_at(),
            lookups: self.lookups.version(),
        }
    }

    pub(super) fn metadata(&self) -> GroupMetadata {
        let identity = self.member.identity();
        let (member_id, generation) = identity.unwrap_or(("", -1));
        GroupMetadata {
            group_id: self.coordinator.group_id().to_owned(),
            member_id: member_id.to_owned(),
            generation,
            instance_id: self.config.instance_id.clone().filter(|_| identity.is_some()),
        }
    }

    /// The topics that the leader of a classic group needs to know about.
    pub(super) fn topics(&self) -> Option<&TopicNames> {
        self.member.group_topics()
    }

    /// Whether the coordinator may have given the member's partitions to others by now.
    pub(super) fn is_fenced(&self, now: Instant) -> bool {
        self.member.lease().is_some_and(|lease| lease.has_ended(now))
    }

    /// Whether it is waiting for the coordinator, and so needs polls to go on.
    pub(super) fn is_busy(&self, now: Instant) -> bool {
        self.member.is_busy(now)
            || self.rebalance.is_revoking()
            || !self.committer.is_idle()
            || !self.lookups.is_empty()
    }

    /// Whether the time for an auto-commit, or for a pipeline's transaction, has come.
    pub(super) fn has_offsets_due(&self, now: Instant) -> bool {
        !self.member.is_joining() && self.committer.due_at().is_some_and(|at| at <= now)
    }

    /// Whether nothing of the group is left for `close` to wait for, once the partitions have gone.
    pub(super) fn has_left(&self) -> bool {
        self.member.is_out() && self.committer.is_idle()
    }

    /// What last kept offsets from being fetched or stored, if the partition is waiting for that.
    pub(super) fn obstacle_to(&self, state: &PartitionState) -> Option<OperationError> {
        let awaits_offset = matches!(state.position(), Position::New | Position::AwaitingCommitted);
        let error = self.coordinator.last_error().or_else(|| self.lookups.last_error());
        error
            .or(self.committer.last_error())
            .filter(|_| awaits_offset || state.stored().lacks_start())
            .cloned()
    }

    /// Adds the problems of the membership and of the commits.
    pub(super) fn check(
        &self,
        is_open: bool,
        topics: &Topics,
        assignment: &Assignment,
        checkup: &mut Checkup<'_>,
    ) {
        if self.wants_membership(is_open, topics) {
            let rebalancing = self.member.is_joining().then_some(&OperationError::Rebalancing);
            let cause = self.coordinator.last_error().or(rebalancing).or(topics.unassignable());
            self.stall.check(self.member.identity().is_some(), cause, checkup);
        } else if topics.subscription().is_in_group() {
            self.liveness.check(checkup);
        }
        // A commit that a rebalance has undone is followed by no other if the partitions have gone.
        if let Some((since, error)) = self.committer.failure()
            && !assignment.partitions().is_empty()
            && !matches!(error, OperationError::Lost | OperationError::Rebalancing)
        {
            checkup.add(ProblemKind::Stalled, since, format_args!("commits fail: {error}"));
        }
    }

    /// Joins, heartbeats and leaves, and adds and removes the partitions accordingly.
    pub(super) fn advance_membership(
        &mut self,
        is_open: bool,
        topics: &Topics,
        origins: &mut Origins,
        assignment: &mut Assignment,
        network: &mut Network,
        events: &mut Events<Event>,
    ) {
        if self.liveness.review(self.member.identity().is_some() && !self.member.is_joining(), network) {
            events.notice(Notice::PollTimeout);
            self.lose_all(assignment, network, events);
        }
        let subscription = topics.subscription();
        // Partitions that the application assigned get a last commit too.
        if !is_open
            && subscription.is_manual()
            && !assignment.partitions().is_empty()
            && !self.rebalance.is_revoking()
        {
            self.rebalance.revoke(assignment.list(), assignment, events);
        }
        if self.rebalance.is_ready_to_commit() {
            self.committer.auto_commit(self.config.common.max_poll_interval, origins, assignment, network);
            self.rebalance.on_last_commit(self.committer.last_serial(), assignment);
        }
        self.rebalance.finish(|serial| self.committer.has_finished_through(serial), assignment);

        let may_join = self.tell_newcomers(origins, assignment, network);
        let is_dynamic = self.config.instance_id.is_none();
        loop {
            let situation = Situation {
                subscription,
                assignment,
                wants_membership: self.wants_membership(is_open, topics),
                gives_up_place: !subscription.is_in_group()
                    || self.config.leaves_on_close()
                    || is_open && is_dynamic,
                is_revoking: self.rebalance.is_revoking(),
                may_join,
            };
            let Some(change) = self.member.advance(&situation, &mut self.coordinator, network) else { break };
            self.apply(change, assignment, network, events);
        }
    }

    fn wants_membership(&self, is_open: bool, topics: &Topics) -> bool {
        is_open && topics.subscription().is_in_group() && self.liveness.allows_membership()
    }

    /// Returns whether a classic member may join.
    fn tell_newcomers(&mut self, origins: &Origins, assignment: &Assignment, network: &mut Network) -> bool {
        let Self { newcomers, committer, lookups, .. } = self;
        match self.member.classic() {
            _ if self.config.offset_reset != OffsetReset::Latest => true,
            Some(classic) => {
                let is_due = classic.is_about_to_rejoin() && !self.rebalance.is_revoking();
                newcomers.claim(is_due, origins, committer, lookups, network)
            }
            None => {
                newcomers.review(
                    self.config.common.max_poll_interval,
                    origins,
                    assignment,
                    committer,
                    lookups,
                    network,
                );
                true
            }
        }
    }

    fn apply(
        &mut self,
        change: Change,
        assignment: &mut Assignment,
        network: &mut Network,
        events: &mut Events<Event>,
    ) {
        match change {
            Change::Assign(added, topic_ids) => {
                self.rebalance.assign(added, assignment, events);
                for (id, name) in topic_ids {
                    for partition in Vec::from_iter(assignment.of_topic(&name).cloned()) {
                        assignment.update(&partition, |state| state.bind_to(id));
                    }
                }
            }
            Change::Revoke(going) => self.rebalance.revoke(going, assignment, events),
            Change::Lose => self.lose_all(assignment, network, events),
            Change::Fail(cause) => {
                self.liveness.on_fatal_error(&cause, network.now());
                self.lose_all(assignment, network, events);
                events.error(ConsumerError::Group { cause, is_fatal: true });
            }
            Change::FallBackToClassic => {
                events.notice(Notice::FellBackToClassic);
                self.member = Member::new(GroupProtocol::Classic, &self.config, network);
            }
        }
    }

    pub(super) fn lose_all(
        &mut self,
        assignment: &mut Assignment,
        network: &Network,
        events: &mut Events<Event>,
    ) {
        self.committer.fail(true, &OperationError::Lost);
        self.committer.settle(assignment, events, network.now());
        self.rebalance.lose_all(assignment, events);
    }

    /// The membership, and the offsets that were still to be stored, belong to the old cluster.
    pub(super) fn on_new_cluster(
        &mut self,
        assignment: &mut Assignment,
        network: &mut Network,
        events: &mut Events<Event>,
    ) {
        self.committer.fail(false, &OperationError::Lost);
        self.lose_all(assignment, network, events);
        self.coordinator.lose(network);
        self.member = Member::new(self.config.protocol, &self.config, network);
    }

    /// Makes the commits that are due, and moves every commit and lookup on.
    pub(super) fn advance_offsets(
        &mut self,
        is_open: bool,
        origins: &mut Origins,
        assignment: &mut Assignment,
        network: &mut Network,
        events: &mut Events<Event>,
    ) {
        if !self.member.is_joining() {
            if self.committer.renew_if_due(is_open, origins, assignment, network)
                && !self.lookups.has(Purpose::Renewal)
            {
                let stored =
                    assignment.partitions().iter().filter(|(_, state)| state.stored().offset().is_some());
                self.lookups.start(
                    Purpose::Renewal,
                    stored.map(|(partition, _)| partition.clone()),
                    self.committer.last_serial(),
                );
            }
            self.committer.commit_if_due(origins, assignment, network);
        }
        if self.committer.is_idle() && self.lookups.is_empty() {
            return;
        }
        let metadata = self.metadata();
        let refusal =
            self.committer.advance(&metadata, self.member.is_joining(), &mut self.coordinator, network);
        self.committer.settle(assignment, events, network.now());
        if let Some((code, generation)) = refusal
            && let Some(change) =
                self.member.on_refused_commit(code, generation, &mut self.coordinator, network)
        {
            self.apply(change, assignment, network, events);
        }

        for finding in self.lookups.collect(assignment, &mut self.coordinator, network) {
            self.on_finding(finding, origins, assignment, network, events);
        }
        // A request behind a join would wait for the whole rebalance, and its timeout would break the join.
        if !self.member.is_joining() {
            let as_member =
                Some(&metadata).filter(|metadata| self.member.classic().is_none() && metadata.generation > 0);
            let may_follow = |serial| self.committer.has_finished_through(serial);
            self.lookups.send(as_member, may_follow, &mut self.coordinator, network);
        }
        if let Some(refusal) = self.coordinator.take_refusal() {
            self.coordinator.publish_errors(events);
            self.fail_operations(&refusal, assignment, network, events);
        }
    }

    fn on_finding(
        &mut self,
        finding: Finding,
        origins: &mut Origins,
        assignment: &mut Assignment,
        network: &mut Network,
        events: &mut Events<Event>,
    ) {
        match finding {
            Finding::Position(found) => {
                assignment.update(&found.partition, |state| {
                    state.move_to((&found.offset).into());
                    state.on_stored(&found.offset, found.mark);
                });
                assignment.check_leader_epoch(
                    &found.partition,
                    found.offset.leader_epoch,
                    network.metadata_mut(),
                );
                match found.mark {
                    Some(mark) => origins.adopt(found.partition.topic(), &mark),
                    // Another client made this commit. Until there is a mark, a partition that is added could not be told from an old one.
                    None if self.config.offset_reset == OffsetReset::Latest => {
                        self.committer.commit_within(Duration::ZERO, network.now());
                    }
                    None => {}
                }
            }
            Finding::NoPosition(partition) => {
                assignment.update(&partition, |state| match state.first_read() {
                    // It has been rewound after an aborted transaction.
                    Some(first) => state.move_to(first),
                    None => state.restart(Position::Unset { must_commit: false }),
                });
            }
            Finding::NeedMarks(wanted) => {
                self.lookups.start_for(Purpose::Marks, wanted, self.committer.last_serial())
            }
            Finding::Mark(partition, mark) => origins.adopt(partition.topic(), &mark),
            Finding::Reviewed => {
                for partition in origins.take_misjudged() {
                    let oldest = Reset::to(OffsetQuery::Beginning);
                    if assignment.update(&partition, |state| state.correct_start(oldest)) == Some(true) {
                        events.notice(Notice::StartCorrected(partition));
                    }
                }
            }
            Finding::Answer(id, result) => events.push(Event::CommittedOffsets { id, result }),
            Finding::ToRenew(found) => self.committer.renew(found, origins, assignment, network),
            Finding::ToClaim(partitions) => self.committer.claim(partitions, origins, assignment, network),
        }
    }

    pub(super) fn fail_operations(
        &mut self,
        error: &OperationError,
        assignment: &mut Assignment,
        network: &Network,
        events: &mut Events<Event>,
    ) {
        self.committer.fail(false, error);
        self.committer.settle(assignment, events, network.now());
        for id in self.lookups.cancel() {
            events.push(Event::CommittedOffsets { id, result: Err(error.clone()) });
        }
    }

    /// Reports the coordinator's errors, and a membership that has stalled or recovered.
    pub(super) fn report(
        &mut self,
        is_open: bool,
        topics: &Topics,
        network: &mut Network,
        events: &mut Events<Event>,
    ) {
        self.coordinator.publish_errors(events);
        let timeout = self.config.common.operation_timeout;
        let last_error = self.coordinator.last_error();
        let is_settled = self.member.is_settled();
        let notice =
            if let Some(lease) = self.member.lease().filter(|lease| network.has_passed(lease.ends_at)) {
                self.stall.on_timeout(lease.session_timeout, last_error, network)
            } else if !self.wants_membership(is_open, topics) {
                self.stall = GroupStall::default();
                None
            } else if let Some(cause) = topics.unassignable().filter(|_| is_settled) {
                self.stall.on_wait(timeout, Some(cause), network)
            } else if is_settled || self.rebalance.awaits_application() && self.member.identity().is_some() {
                self.stall.on_settled()
            } else {
                let rebalancing = self.member.is_joining().then_some(&OperationError::Rebalancing);
                self.stall.on_wait(timeout, last_error.or(rebalancing), network)
            };
        if let Some(notice) = notice {
            events.notice(notice);
        }
    }
}
