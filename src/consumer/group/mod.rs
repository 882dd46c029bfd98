//! The consumer's dealings with its group's coordinator: membership by either protocol, and offsets.

mod classic;
mod commits;
mod committed;
mod coverage;
mod leader;
mod lease;
mod link;
mod membership;
mod modern;
mod newcomers;
mod standing;

use std::time::{Duration, Instant};

use self::classic::Classic;
pub(super) use self::commits::{Author, Commits};
use self::committed::Lookups;
pub(super) use self::committed::Purpose;
use self::lease::Lease;
pub(super) use self::link::Link;
pub(super) use self::membership::{GONE, LEAVE_TIMEOUT, heartbeat_interval, new_member_id};
use self::modern::Modern;
use self::newcomers::Newcomers;
use self::standing::Standing;
pub(super) use self::standing::check_size;
use super::context::{Committer, Context};
use super::stall::GroupStall;
use super::{GroupProtocol, Notice, OperationError};
use crate::common::{GroupMetadata, Life, after};

/// How often offsets that have not moved are stored again. A broker may be set to keep them for as little as a minute.
const RENEWAL_INTERVAL: Duration = Duration::from_secs(20);

pub(super) struct Group {
    link: Link,
    member: Member,
    pub(super) standing: Standing,
    pub(super) lookups: Lookups,
    /// When the caller last asked for an event, or had none left to take.
    pub(super) attended_at: Instant,
    renew_at: Option<Instant>,
    stall: GroupStall,
    newcomers: Newcomers,
}

enum Member {
    Classic(Box<Classic>),
    Modern(Box<Modern>),
}

impl Member {
    fn new(cx: &mut Context) -> Self {
        match cx.config.protocol {
            GroupProtocol::Classic => Self::Classic(Box::new(Classic::new(cx))),
            GroupProtocol::Consumer | GroupProtocol::Auto => Self::Modern(Box::new(Modern::new(cx))),
        }
    }
}

impl Group {
    pub(super) fn new(id: &str, cx: &mut Context) -> Self {
        let member = Member::new(cx);
        Self {
            link: Link::new(id, cx),
            member,
            standing: Standing::default(),
            lookups: Lookups::default(),
            attended_at: cx.now,
            renew_at: None,
            stall: GroupStall::default(),
            newcomers: Newcomers::default(),
        }
    }

    pub(super) fn metadata(&self, cx: &Context) -> GroupMetadata {
        let membership = match &self.member {
            Member::Classic(member) => member.membership(),
            Member::Modern(member) => member.membership(),
        };
        let (member_id, generation) = membership.unwrap_or(("", -1));
        let instance_id = cx.config.instance_id.clone().filter(|_| membership.is_some());
        GroupMetadata {
            group_id: self.link.group_id.clone(),
            member_id: member_id.to_owned(),
            generation,
            instance_id,
        }
    }

    /// The topics that the leader of a classic group needs to know about.
    pub(super) fn topics(&self) -> impl Iterator<Item = &str> {
        let member = if let Member::Classic(member) = &self.member { Some(member) } else { None };
        member.into_iter().flat_map(|member| member.group_topics())
    }

    pub(super) fn advance(&mut self, cx: &mut Context) {
        let is_member = self.is_member();
        if is_member
            && !self.is_joining()
            && cx.has_passed(after(self.attended_at, cx.config.max_poll_interval))
            && !self.standing.is_stalled
        {
            cx.notice(Notice::PollTimeout);
            self.standing.is_stalled = true;
            self.standing.lose_all(cx);
        }
        if cx.life != Life::Open && cx.subscription.is_manual() && !cx.assignment.partitions.is_empty() {
            self.standing.revoke_quietly(cx.assignment.list(), cx);
        }
        self.standing.advance(cx);
        match &mut self.member {
            Member::Classic(member) => {
                let is_due = member.is_about_to_rejoin() && !self.standing.is_revoking();
                let may_join = self.newcomers.claim(is_due, &mut self.lookups, &self.standing.commits, cx);
                member.advance(may_join, &mut self.link, &mut self.standing, cx);
            }
            Member::Modern(member) => {
                self.newcomers.review(&mut self.lookups, &self.standing.commits, cx);
                if member.advance(&mut self.link, &mut self.standing, cx).is_break() {
                    cx.notice(Notice::FellBackToClassic);
                    (self.member, cx.has_work) = (Member::Classic(Box::new(Classic::new(cx))), true);
                }
            }
        }
        self.advance_offsets(cx);
        self.watch_membership(cx);
    }

    /// The membership, and the offsets that were still to be stored, belong to the old cluster.
    pub(super) fn on_new_cluster(&mut self, cx: &mut Context) {
        self.standing.commits.fail(|_| true, &OperationError::Lost, cx);
        self.standing.lose_all(cx);
        self.link.lose(cx);
        self.member = Member::new(cx);
    }

    /// Whether the coordinator may have given the member's partitions to others by now.
    pub(super) fn is_fenced(&self, now: Instant) -> bool {
        self.lease().is_some_and(|lease| lease.has_ended(now))
    }

    pub(super) fn is_stall_reported(&self) -> bool {
        self.stall.is_reported()
    }

    /// Whether it is waiting for the coordinator, and so needs polls to go on.
    pub(super) fn is_busy(&self, cx: &Context) -> bool {
        let is_member_busy = match &self.member {
            Member::Classic(member) => member.is_busy(cx),
            Member::Modern(member) => member.is_busy(cx),
        };
        let is_rebalancing = self.standing.is_revoking() || cx.assignment.needs_positions;
        is_member_busy || is_rebalancing || !self.standing.commits.is_empty() || !self.lookups.is_empty()
    }

    /// What last kept offsets from being fetched or stored.
    pub(super) fn last_error(&self) -> Option<&OperationError> {
        let of_offsets = || self.lookups.last_error().or(self.standing.commits.last_error.as_ref());
        self.link.last_error.as_ref().or_else(of_offsets)
    }

    fn lease(&self) -> Option<Lease> {
        match &self.member {
            Member::Classic(member) => member.lease(),
            Member::Modern(member) => member.lease(),
        }
    }

    fn watch_membership(&mut self, cx: &mut Context) {
        let is_settled = match &self.member {
            Member::Classic(member) => member.is_settled(),
            Member::Modern(member) => member.membership().is_some(),
        };
        if let Some(lease) = self.lease().filter(|lease| cx.has_passed(lease.ends_at)) {
            if !self.stall.is_reported() {
                let cause = cx.timed_out(cx.expiry(lease.session_timeout), self.link.last_error.clone());
                self.stall.report(cause, cx);
            }
        } else if !self.standing.wants_membership(cx) {
            self.stall = GroupStall::default();
        } else if let Some(cause) = cx.unassignable.clone().filter(|_| is_settled) {
            self.stall.on_wait(Some(&cause), cx);
        } else if is_settled || self.standing.awaits_application() && self.is_member() {
            self.stall.on_settled(cx);
        } else {
            let rebalancing = self.is_joining().then_some(&OperationError::Rebalancing);
            self.stall.on_wait(self.link.last_error.as_ref().or(rebalancing), cx);
        }
    }

    /// Whether the time for an auto-commit, or for a pipeline's transaction, has come.
    pub(super) fn has_offsets_due(&self, cx: &Context) -> bool {
        !self.is_joining() && cx.auto_commit_at.is_some_and(|at| at <= cx.now)
    }

    fn auto_commit(&mut self, cx: &mut Context) {
        cx.auto_commit_at = None;
        let is_unfinished = cx.assignment.partitions.values().any(|state| state.progress.has_open());
        // One that is still being retried covers less, but a queue of them would cover no more.
        let commits = &mut self.standing.commits;
        let is_queued = !commits.is_empty() && !cx.assignment.lacks_any_start();
        if is_queued || commits.auto_commit(cx.config.operation_timeout, cx) || is_unfinished {
            cx.on_progress();
        }
    }

    /// A broker expires an offset by the age of its commit, at once in a group with no members or as soon as it has none.
    fn renew_offsets(&mut self, cx: &mut Context) {
        if cx.assignment.partitions.is_empty()
            || cx.life != Life::Open
            || cx.committer == Committer::Transactions
        {
            self.renew_at = None;
            return;
        }
        let renew_at = *self.renew_at.get_or_insert(after(cx.now, RENEWAL_INTERVAL));
        if !cx.has_passed(renew_at) {
            return;
        }
        self.renew_at = Some(after(cx.now, RENEWAL_INTERVAL));
        cx.has_work = true;
        let commits = &mut self.standing.commits;
        match cx.committer {
            Committer::AutoCommit if commits.is_empty() => {
                commits.push(
                    Author::AutoCommit,
                    cx.assignment.committable(),
                    cx.config.operation_timeout,
                    cx,
                );
            }
            Committer::AutoCommit => self.renew_at = Some(after(cx.now, cx.config.client.retry_backoff.max)),
            Committer::Pipeline => cx.commit_within(Duration::ZERO),
            // Only the application may choose these offsets, and it may not be their only writer. So they are read first.
            Committer::Application if !self.lookups.has(Purpose::Renewal) => {
                let has_offset =
                    cx.assignment.partitions.iter().filter(|(_, state)| state.stored.offset().is_some());
                let wanted = has_offset.map(|(partition, _)| (partition.clone(), 0));
                self.lookups.start(wanted.collect(), Purpose::Renewal, commits);
            }
            Committer::Application | Committer::Transactions => {}
        }
    }

    fn advance_offsets(&mut self, cx: &mut Context) {
        let is_joining = self.is_joining();
        if !is_joining {
            self.renew_offsets(cx);
            let is_due = cx.auto_commit_at.is_some_and(|at| cx.has_passed(at));
            if is_due && cx.committer == Committer::AutoCommit {
                self.auto_commit(cx);
            }
        }
        if self.standing.commits.is_empty() && self.lookups.is_empty() {
            return;
        }
        let metadata = self.metadata(cx);
        if let Some((code, generation)) =
            self.standing.commits.advance(&mut self.link, &metadata, is_joining, cx)
        {
            cx.has_work = true;
            match &mut self.member {
                Member::Classic(member) => {
                    member.on_refused_commit(code, generation, &mut self.link, &mut self.standing, cx)
                }
                Member::Modern(member) => member.heartbeat_soon(),
            }
        }
        let as_member = matches!(self.member, Member::Modern(_))
            .then_some(&metadata)
            .filter(|metadata| metadata.generation > 0);
        // A request behind a join would wait for the whole rebalance, and its timeout would break the join.
        let may_send = !self.is_joining();
        self.lookups.advance(&mut self.link, as_member, may_send, &mut self.standing.commits, cx);
        if let Some(refusal) = self.link.refusal.take() {
            self.fail_operations(&refusal, cx);
        }
    }

    pub(super) fn fail_operations(&mut self, error: &OperationError, cx: &mut Context) {
        self.standing.commits.fail(|_| true, error, cx);
        self.lookups.fail_callers(error, cx);
    }

    fn is_member(&self) -> bool {
        match &self.member {
            Member::Classic(member) => member.membership().is_some(),
            Member::Modern(member) => member.membership().is_some(),
        }
    }

    fn is_joining(&self) -> bool {
        matches!(&self.member, Member::Classic(member) if member.is_joining())
    }

    /// Whether nothing is left for `close` to wait for.
    pub(super) fn has_left(&self, cx: &Context) -> bool {
        let is_out = match &self.member {
            Member::Classic(member) => member.is_out(),
            Member::Modern(member) => member.is_out(),
        };
        is_out && cx.assignment.partitions.is_empty() && self.standing.commits.is_empty()
    }

    pub(super) fn abandon(&mut self, cx: &mut Context) {
        self.standing.lose_all(cx);
    }
}
