//! A KIP-848 group: its members and its epoch. The coordinator chooses the assignment.

mod assignor;
pub(super) mod describe;
mod member;
mod requests;
mod subscription;

use std::collections::BTreeMap;
use std::time::Instant;

use self::assignor::{Share, WantedTopics};
use self::member::{AWAY, JOINING, Member, Owned};
use self::subscription::Change;
use super::{MAX_MEMBERS, PartitionId, Surroundings, millis, require};
use crate::common::{after, earliest, set_of};
use crate::protocol::ErrorCode;
use crate::protocol::messages::{ConsumerGroupHeartbeatRequest, LeavingMember};
use crate::testkit::cluster::groups::roster::{Client, Roster};
use crate::testkit::cluster::store::Topics;

#[derive(Default)]
pub(super) struct ConsumerGroup {
    epoch: i32,
    /// Whether members or subscriptions have changed since the targets were chosen.
    is_stale: bool,
    /// The [`Topics::version`] that the targets were last checked against.
    topics_version: u64,
    members: BTreeMap<String, Member>,
}

impl ConsumerGroup {
    pub(super) fn exists(&self) -> bool {
        self.epoch > 0
    }

    pub(super) fn has_members(&self) -> bool {
        !self.members.is_empty()
    }

    pub(super) fn size(&self) -> usize {
        self.members.iter().map(|(id, member)| id.len() + member.size()).sum()
    }

    pub(super) fn next_deadline(&self) -> Option<Instant> {
        earliest(self.members.values().map(Member::expires_at))
    }

    pub(super) fn expire(&mut self, now: Instant) {
        let before = self.members.len();
        self.members.retain(|_, member| member.expires_at().is_none_or(|at| at > now));
        self.is_stale |= self.members.len() < before;
    }

    pub(super) fn fail_over(&mut self, around: &Surroundings<'_>) {
        let timeout = around.rules.session_timeout;
        for member in self.members.values_mut() {
            member.restart_timers(around.now, timeout);
        }
    }

    /// An older epoch will do for partitions that the member has held ever since (KIP-1251).
    pub(super) fn check_commit(
        &self,
        id: &str,
        epoch: i32,
        knows_epochs: bool,
        mut partitions: impl Iterator<Item = PartitionId>,
    ) -> Result<(), ErrorCode> {
        let member = self.members.get(id).ok_or(ErrorCode::UNKNOWN_MEMBER_ID)?;
        require(knows_epochs, ErrorCode::UNSUPPORTED_VERSION)?;
        let was_held = |partition| member.held_since(&partition).is_some_and(|since| since <= epoch);
        let is_valid = epoch == member.epoch || (epoch < member.epoch && partitions.all(was_held));
        require(is_valid, ErrorCode::STALE_MEMBER_EPOCH)
    }

    pub(super) fn check_offset_fetch(&self, id: Option<&str>, epoch: i32) -> Result<(), ErrorCode> {
        if id.is_none() && epoch < 0 {
            return Ok(());
        }
        let member = id.and_then(|id| self.members.get(id)).ok_or(ErrorCode::UNKNOWN_MEMBER_ID)?;
        require(epoch == member.epoch, ErrorCode::STALE_MEMBER_EPOCH)
    }

    /// Gives the member, and whether its assignment changed.
    fn heartbeat(
        &mut self,
        id: &str,
        request: &ConsumerGroupHeartbeatRequest,
        client: Client,
        around: &Surroundings<'_>,
    ) -> Result<(&Member, bool), ErrorCode> {
        let owned = request.topic_partitions.as_ref().map(|topics| {
            let topics = topics.iter();
            set_of(topics.flat_map(|topic| topic.partitions.iter().map(|&index| (topic.topic_id, index))))
        });
        let change = Change::of(request)?;
        let instance_id = request.instance_id.as_deref();
        around.check_room(id.len() + change.size())?;
        if request.member_epoch == JOINING {
            self.join(id, instance_id)?;
        } else {
            self.members.member(id, instance_id)?.check_epoch(request.member_epoch, owned.as_ref())?;
        }
        let member = self.members.member(id, None)?;
        member.client = client;
        member.session_ends_at = Some(after(around.now, around.rules.session_timeout));
        if request.rebalance_timeout_ms != -1 {
            member.rebalance_timeout = millis(request.rebalance_timeout_ms);
        }
        self.is_stale |= member.subscription.apply(change);
        self.update_targets(around.topics);
        let has_changed = self.reconcile(id, owned.as_ref(), around.now);
        Ok((&self.members[id], has_changed))
    }

    fn join(&mut self, id: &str, instance_id: Option<&str>) -> Result<(), ErrorCode> {
        if let Some(holder) = self.members.holder_of(instance_id).cloned() {
            // Kafka refuses even the holder itself, so one whose first response was lost waits out its session.
            require(self.members[&holder].epoch == AWAY, ErrorCode::UNRELEASED_INSTANCE_ID)?;
            let mut member = self.members.remove(&holder).expect("it holds the instance id");
            member.epoch = JOINING;
            self.is_stale |= self.members.insert(id.to_owned(), member).is_some();
        } else {
            let has_place = self.members.len() < MAX_MEMBERS || self.members.contains_key(id);
            require(has_place, ErrorCode::GROUP_MAX_SIZE_REACHED)?;
            self.is_stale |= !self.members.contains_key(id);
            self.members.entry(id.to_owned()).or_default().instance_id = instance_id.map(str::to_owned);
        }
        Ok(())
    }

    fn leave(&mut self, request: &ConsumerGroupHeartbeatRequest) -> Result<(), ErrorCode> {
        let member = self.members.member(&request.member_id, request.instance_id.as_deref())?;
        if request.member_epoch == AWAY {
            member.step_away();
        } else {
            self.members.remove(&request.member_id);
            self.is_stale = true;
        }
        Ok(())
    }

    /// By an operator.
    pub(super) fn remove(&mut self, leaving: &LeavingMember) -> Result<(), ErrorCode> {
        let id = self.members.id_of(leaving);
        self.members.member(&id, leaving.group_instance_id.as_deref())?;
        self.members.remove(&id);
        self.is_stale = true;
        Ok(())
    }

    /// Assigns afresh under the next epoch, if members, subscriptions or their topics have changed.
    fn update_targets(&mut self, topics: &Topics) {
        if !self.is_stale && self.topics_version == topics.version {
            return;
        }
        let is_wanted = |name: &str| self.members.values().any(|member| member.subscription.includes(name));
        let wanted = topics.by_name.iter().filter(|(name, _)| is_wanted(name));
        let wanted = WantedTopics::from_iter(
            wanted.map(|(name, topic)| (topic.id, (name.clone(), topic.partitions.len() as i32))),
        );
        let mut placed = BTreeMap::<_, i32>::new();
        for (id, _) in self.members.values().flat_map(|member| &member.target) {
            *placed.entry(id).or_default() += 1;
        }
        if self.is_stale || !placed.into_iter().eq(wanted.iter().map(|(id, &(_, count))| (id, count))) {
            let shares = self.members.values_mut();
            let shares =
                shares.map(|member| Share { subscription: &member.subscription, target: &mut member.target });
            assignor::assign(&wanted, shares.collect());
            self.epoch = self.epoch.saturating_add(1);
        }
        self.is_stale = false;
        self.topics_version = topics.version;
    }

    fn reconcile(&mut self, id: &str, owned: Owned<'_>, now: Instant) -> bool {
        let (id, mut member) = self.members.remove_entry(id).expect("its heartbeat was accepted");
        let is_free =
            |partition: &_| self.members.values().all(|other| other.held_since(partition).is_none());
        let has_changed = member.reconcile(self.epoch, owned, is_free, now);
        self.members.insert(id, member);
        has_changed
    }
}
