//! A classic group: its members and its timers. The members choose the assignment.

mod describe;
mod join;
mod member;
mod requests;
mod sync;

use std::collections::BTreeMap;
use std::mem;
use std::time::Instant;

use self::member::Member;
use super::reply::Reply;
use super::{OVERHEAD, require};
use crate::common::{after, earliest};
use crate::protocol::ErrorCode;
use crate::protocol::messages::{HeartbeatRequest, LeavingMember, OffsetCommitRequest};
use crate::testkit::cluster::groups::roster::Roster;

#[derive(Default)]
pub(super) struct ClassicGroup {
    phase: Phase,
    /// When those who have not joined, or not synced, are given up on.
    deadline: Option<Instant>,
    generation: i32,
    protocol_type: String,
    protocol: String,
    leader: String,
    members: BTreeMap<String, Member>,
    /// Ids given out with MEMBER_ID_REQUIRED, and when each lapses.
    promised: BTreeMap<String, Instant>,
    replies: Vec<Reply>,
}

/// Kafka's group states.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
enum Phase {
    #[default]
    Empty,
    PreparingRebalance,
    CompletingRebalance,
    Stable,
}

impl ClassicGroup {
    pub(super) fn exists(&self) -> bool {
        self.generation > 0 || !self.promised.is_empty()
    }

    pub(super) fn has_members(&self) -> bool {
        !self.members.is_empty()
    }

    pub(super) fn size(&self) -> usize {
        let members = self.members.iter().map(|(id, member)| id.len() + member.size());
        let promised = self.promised.keys().map(|id| OVERHEAD + id.len());
        self.protocol_type.len() + members.chain(promised).sum::<usize>()
    }

    pub(super) fn take_replies(&mut self) -> Vec<Reply> {
        mem::take(&mut self.replies)
    }

    pub(super) fn next_deadline(&self) -> Option<Instant> {
        let sessions = self.members.values().map(Member::expires_at);
        earliest(sessions.chain([self.deadline, self.promised.values().min().copied()]))
    }

    pub(super) fn expire(&mut self, now: Instant) {
        self.promised.retain(|_, lapses_at| *lapses_at > now);
        self.evict(now, |member| member.expires_at().is_some_and(|at| at <= now));
        if self.deadline.take_if(|deadline| *deadline <= now).is_none() {
            self.end_join_if_all_came(now);
        } else if self.phase == Phase::PreparingRebalance {
            self.end_join(now);
        } else {
            self.evict(now, |member| member.owes_sync);
        }
    }

    /// A new coordinator knows only of those who were in a generation, and times them afresh.
    pub(super) fn fail_over(&mut self, now: Instant) {
        self.promised.clear();
        for (id, member) in &mut self.members {
            member.fail_calls(id, ErrorCode::NOT_COORDINATOR, &mut self.replies);
            member.heard_at = now;
        }
        self.evict(now, |member| member.is_new);
        if self.deadline.is_some() {
            self.start_timer(now);
        }
    }

    /// A commit also counts as a heartbeat.
    pub(super) fn check_commit(
        &mut self,
        request: &OffsetCommitRequest,
        now: Instant,
    ) -> Result<(), ErrorCode> {
        let generation = request.generation_id_or_member_epoch;
        let phase = self.phase;
        if generation < 0 && phase == Phase::Empty {
            return Ok(());
        }
        let member =
            self.current_member(&request.member_id, request.group_instance_id.as_deref(), generation)?;
        require(phase != Phase::CompletingRebalance, ErrorCode::REBALANCE_IN_PROGRESS)?;
        member.heard_at = now;
        Ok(())
    }

    pub(super) fn check_member(
        &mut self,
        id: &str,
        instance_id: Option<&str>,
        generation: i32,
    ) -> Result<(), ErrorCode> {
        self.current_member(id, instance_id, generation).map(drop)
    }

    fn heartbeat(&mut self, request: &HeartbeatRequest, now: Instant) -> Result<(), ErrorCode> {
        let instance_id = request.group_instance_id.as_deref();
        self.current_member(&request.member_id, instance_id, request.generation_id)?.heard_at = now;
        require(self.phase != Phase::PreparingRebalance, ErrorCode::REBALANCE_IN_PROGRESS)
    }

    /// The caller rebalances, once for all who leave together.
    fn leave(&mut self, leaving: &LeavingMember) -> Result<(), ErrorCode> {
        let id = self.members.id_of(leaving);
        let instance_id = leaving.group_instance_id.as_deref();
        if self.promised.remove(&id).is_none() {
            self.members.member(&id, instance_id)?;
            self.remove(|other, _| other == id);
        }
        Ok(())
    }

    fn current_member(
        &mut self,
        id: &str,
        instance_id: Option<&str>,
        generation: i32,
    ) -> Result<&mut Member, ErrorCode> {
        let is_current = generation == self.generation;
        let member = self.members.member(id, instance_id)?;
        require(is_current, ErrorCode::ILLEGAL_GENERATION).map(|()| member)
    }

    fn remove(&mut self, is_out: impl Fn(&str, &Member) -> bool) {
        for (id, mut member) in self.members.extract_if(.., |id, member| is_out(id, member)) {
            member.fail_calls(&id, ErrorCode::UNKNOWN_MEMBER_ID, &mut self.replies);
        }
    }

    fn evict(&mut self, now: Instant, is_out: impl Fn(&Member) -> bool) {
        let before = self.members.len();
        self.remove(|_, member| is_out(member));
        if self.members.len() < before {
            self.rebalance(now);
        }
    }

    fn start_timer(&mut self, now: Instant) {
        let longest = self.members.values().map(|member| member.terms.rebalance_timeout).max();
        self.deadline = longest.map(|timeout| after(now, timeout));
    }
}
