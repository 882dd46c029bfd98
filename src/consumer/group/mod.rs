//! The consumer's dealings with its group's coordinator: membership by either protocol, and offsets.

mod classic;
mod commits;
mod committed;
mod leader;
mod link;
mod membership;
mod modern;
mod standing;

use std::time::Instant;

use self::classic::Classic;
pub(super) use self::commits::Commits;
use self::committed::Lookups;
pub(super) use self::link::Link;
pub(super) use self::membership::{GONE, LEAVE_TIMEOUT, heartbeat_interval, new_member_id};
use self::modern::Modern;
use self::standing::Standing;
pub(super) use self::standing::check_size;
use super::context::Context;
use super::{GroupProtocol, Notice, OperationError};
use crate::common::{GroupMetadata, Life, after};

pub(super) struct Group {
    link: Link,
    member: Member,
    pub(super) standing: Standing,
    pub(super) lookups: Lookups,
    /// When the caller last asked for an event, or had none left to take.
    pub(super) attended_at: Instant,
}

enum Member {
    Classic(Box<Classic>),
    Modern(Box<Modern>),
}

impl Group {
    pub(super) fn new(id: &str, cx: &mut Context) -> Self {
        let member = match cx.config.protocol {
            GroupProtocol::Classic => Member::Classic(Box::new(Classic::new(cx))),
            GroupProtocol::Consumer | GroupProtocol::Auto => Member::Modern(Box::new(Modern::new(cx))),
        };
        Self {
            link: Link::new(id, cx),
            member,
            standing: Standing::default(),
            lookups: Lookups::default(),
            attended_at: cx.now,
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
            Member::Classic(member) => member.advance(&mut self.link, &mut self.standing, cx),
            Member::Modern(member) => {
                if member.advance(&mut self.link, &mut self.standing, cx).is_break() {
                    cx.notice(Notice::FellBackToClassic);
                    (self.member, cx.has_work) = (Member::Classic(Box::new(Classic::new(cx))), true);
                }
            }
        }
        self.advance_offsets(cx);
    }

    fn advance_offsets(&mut self, cx: &mut Context) {
        let is_joining = self.is_joining();
        if !is_joining && cx.auto_commit_at.is_some_and(|at| cx.has_passed(at)) {
            cx.auto_commit_at = None;
            let is_unfinished = cx.assignment.partitions.values().any(|state| state.progress.has_open());
            // One that is still being retried covers less, but a queue of them would cover no more.
            if !self.standing.commits.is_empty()
                || self.standing.commits.auto_commit(cx.config.operation_timeout, cx)
                || is_unfinished
            {
                cx.on_progress();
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
                    member.on_refusal(code.into(), generation, &mut self.link, &mut self.standing, cx)
                }
                Member::Modern(member) => member.heartbeat_soon(),
            }
        }
        let as_member = matches!(self.member, Member::Modern(_))
            .then_some(&metadata)
            .filter(|metadata| metadata.generation > 0);
        // A request behind a join would wait for the whole rebalance, and its timeout would break the join.
        let may_send = !self.is_joining();
        self.lookups.advance(&mut self.link, as_member, may_send, &self.standing.commits, cx);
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
