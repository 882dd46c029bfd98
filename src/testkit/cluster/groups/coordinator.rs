//! The table of groups: which broker coordinates each, when its next timer is due, and how much it holds.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Instant;

use fastrand::Rng;

use super::reply::Reply;
use super::{Group, Surroundings, require};
use crate::admin::AclOperation;
use crate::io::Clock;
use crate::protocol::ErrorCode;
use crate::testkit::cluster::ClusterConfig;
use crate::testkit::cluster::request::Context;
use crate::testkit::cluster::store::Topics;

const MAX_GROUPS: usize = 10_000;
/// For the members and offsets of all groups together.
const MAX_BYTES: usize = 256 << 20;

pub(in crate::testkit::cluster) struct GroupCoordinator {
    by_id: BTreeMap<String, Group>,
    timers: BTreeSet<(Instant, String)>,
    size: usize,
    /// The responses that are ready, until they are taken to be sent.
    replies: Vec<Reply>,
    config: ClusterConfig,
    clock: Arc<dyn Clock>,
    rng: Rng,
}

impl GroupCoordinator {
    pub(in crate::testkit::cluster) fn new(config: &ClusterConfig, clock: Arc<dyn Clock>, rng: Rng) -> Self {
        Self {
            by_id: BTreeMap::new(),
            timers: BTreeSet::new(),
            size: 0,
            replies: Vec::new(),
            config: config.clone(),
            clock,
            rng,
        }
    }

    pub(super) fn groups(&self) -> &BTreeMap<String, Group> {
        &self.by_id
    }

    pub(in crate::testkit::cluster) fn ids(&self) -> impl Iterator<Item = &String> {
        self.by_id.keys()
    }

    pub(super) fn reply(&mut self, reply: Reply) {
        self.replies.push(reply);
    }

    pub(in crate::testkit::cluster) fn take_replies(&mut self) -> Vec<Reply> {
        std::mem::take(&mut self.replies)
    }

    pub(in crate::testkit::cluster) fn next_deadline(&self) -> Option<Instant> {
        self.timers.first().map(|&(deadline, _)| deadline)
    }

    pub(super) fn take(&mut self, id: &str) -> Option<Group> {
        let (id, group) = self.by_id.remove_entry(id)?;
        self.size -= group.size(&id);
        if let Some(deadline) = group.next_deadline() {
            self.timers.remove(&(deadline, id));
        }
        Some(group)
    }

    fn put(&mut self, id: &str, group: Group) {
        self.size += group.size(id);
        self.timers.extend(group.next_deadline().map(|deadline| (deadline, id.to_owned())));
        self.by_id.insert(id.to_owned(), group);
    }

    /// An idle group is kept, so that its generations go on rising, until its place is needed.
    fn make_room(&mut self) {
        if self.by_id.len() >= MAX_GROUPS || self.size > MAX_BYTES / 2 {
            let idle = self.by_id.extract_if(.., |_, group| group.is_idle());
            self.size -= idle.map(|(id, group)| group.size(&id)).sum::<usize>();
        }
    }

    /// Every change to a group passes through here, which keeps the timers and the size true.
    pub(super) fn change_group<T>(
        &mut self,
        id: &str,
        topics: &Topics,
        change: impl FnOnce(&mut Group, &mut Surroundings<'_>) -> T,
    ) -> T {
        let mut group = self.take(id).unwrap_or_else(|| {
            self.make_room();
            Group::new(topics.coordinator(id))
        });
        let limit = if self.by_id.len() < MAX_GROUPS { MAX_BYTES } else { 0 };
        let mut surroundings = Surroundings {
            now: self.clock.now(),
            config: &self.config,
            rules: topics.settings.group_rules(id, &self.config),
            topics,
            room: limit.saturating_sub(self.size + group.size(id)),
            rng: &mut self.rng,
        };
        let had_classic_members = group.classic.has_members();
        let result = change(&mut group, &mut surroundings);
        group.expire_offsets(had_classic_members, &surroundings);
        self.replies.extend(group.classic.take_replies());
        group.is_modern = group.consumer.has_members() || group.is_modern && !group.classic.has_members();
        if group.exists() {
            self.put(id, group);
        }
        result
    }

    pub(super) fn change_every_group(
        &mut self,
        topics: &Topics,
        change: impl Fn(&str, &mut Group, &mut Surroundings<'_>),
    ) {
        for id in Vec::from_iter(self.by_id.keys().cloned()) {
            self.change_group(&id, topics, |group, around| change(&id, group, around));
        }
    }

    pub(in crate::testkit::cluster) fn expire_members(&mut self, now: Instant, topics: &Topics) {
        let due = self.timers.iter().take_while(|&&(deadline, _)| deadline <= now);
        for id in Vec::from_iter(due.map(|(_, id)| id.clone())) {
            self.change_group(&id, topics, |group, around| {
                group.classic.expire(around.now);
                group.consumer.expire(around.now);
                group.share.expire_members(around.now);
            });
        }
    }

    /// Follows a broker's stop or start.
    pub(in crate::testkit::cluster) fn move_groups(&mut self, topics: &Topics) {
        self.change_every_group(topics, |id, group, around| {
            let coordinator = topics.coordinator(id);
            if coordinator != group.coordinator {
                group.coordinator = coordinator;
                group.classic.fail_over(around.now);
                group.consumer.fail_over(around);
                group.share.fail_over(around);
            }
        });
    }
}

/// Whether this request may act as one of the group's members.
pub(super) fn admit(group: &str, context: Context, topics: &Topics) -> Result<(), ErrorCode> {
    admit_to(AclOperation::Read, group, context, topics)
}

pub(super) fn admit_to(
    operation: AclOperation,
    group: &str,
    context: Context,
    topics: &Topics,
) -> Result<(), ErrorCode> {
    context.injected()?;
    topics.acls.check_group(context, operation, group)?;
    require(topics.coordinator(group) == Some(context.node), ErrorCode::NOT_COORDINATOR)
}
