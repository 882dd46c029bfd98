//! The table of groups: which broker coordinates each, when its next timer is due, and how much it holds.

mod admin;
mod classic;
mod commits;
mod consumer;
mod find;
mod roster;
mod transactional;

use std::collections::{BTreeMap, BTreeSet};
use std::time::{Duration, Instant};

use fastrand::Rng;

use self::classic::ClassicGroup;
use self::commits::Commits;
use self::consumer::ConsumerGroup;
use super::ClusterConfig;
use super::brokers::{Brokers, Context, require};
use super::topics::Topics;
use crate::common::{NodeId, Uuid, after, earliest};
use crate::protocol::ErrorCode;

const MAX_GROUPS: usize = 10_000;
/// In one group.
const MAX_MEMBERS: usize = 1000;
/// For the members and offsets of all groups together.
const MAX_BYTES: usize = 256 << 20;
/// What an entry is charged beyond its bytes, so that tiny ones cannot outgrow the limit.
const OVERHEAD: usize = 64;

/// By id, so that a topic created again under its old name is another topic.
type PartitionId = (Uuid, i32);

pub(super) struct Groups {
    by_id: BTreeMap<String, Group>,
    timers: BTreeSet<(Instant, String)>,
    size: usize,
    rng: Rng,
}

/// At most one of its two protocols has members.
#[derive(Default)]
struct Group {
    coordinator: Option<NodeId>,
    classic: ClassicGroup,
    consumer: ConsumerGroup,
    /// Whether its last members followed KIP-848.
    is_modern: bool,
    commits: Commits,
    /// When its last member left, if that was a classic one.
    emptied_at: Option<Instant>,
    /// When its next offset expires. None does while it has members.
    offset_expires_at: Option<Instant>,
}

/// What a group may use while it changes.
struct Surroundings<'a> {
    now: Instant,
    config: &'a ClusterConfig,
    topics: &'a Topics,
    rng: &'a mut Rng,
    /// How many more bytes the table may hold.
    room: usize,
}

impl Surroundings<'_> {
    fn random_id(&mut self) -> Uuid {
        Uuid(self.rng.u128(1..).to_be_bytes())
    }

    fn check_room(&self, bytes: usize) -> Result<(), ErrorCode> {
        require(bytes < self.room, ErrorCode::GROUP_MAX_SIZE_REACHED)
    }
}

impl Group {
    /// Whether anyone ever joined or committed. A request that was refused leaves no group behind.
    fn exists(&self) -> bool {
        self.classic.exists() || self.consumer.exists() || self.commits.was_used()
    }

    fn is_idle(&self) -> bool {
        self.classic.size() + self.consumer.size() == 0 && self.commits.is_empty()
    }

    fn size(&self, id: &str) -> usize {
        id.len() + self.classic.size() + self.consumer.size() + self.commits.size()
    }

    /// No member expires while no broker could hear from it.
    fn next_deadline(&self) -> Option<Instant> {
        self.coordinator.and(earliest([
            self.classic.next_deadline(),
            self.consumer.next_deadline(),
            self.offset_expires_at,
        ]))
    }

    fn expire_offsets(&mut self, had_classic_members: bool, around: &Surroundings<'_>) {
        if self.classic.has_members() || self.consumer.has_members() {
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

impl Groups {
    pub(super) fn new(rng: Rng) -> Self {
        Self { by_id: BTreeMap::new(), timers: BTreeSet::new(), size: 0, rng }
    }

    pub(super) fn next_deadline(&self) -> Option<Instant> {
        self.timers.first().map(|&(deadline, _)| deadline)
    }

    fn take(&mut self, id: &str) -> Option<Group> {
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
}

impl Brokers {
    /// Whether this request may touch the group.
    fn admit(&self, group: &str, context: Context) -> Result<(), ErrorCode> {
        context.injected()?;
        require(self.coordinator(group) == Some(context.node), ErrorCode::NOT_COORDINATOR)
    }

    /// Every change to a group passes through here, which keeps the timers and the size true.
    fn change_group<T>(
        &mut self,
        id: &str,
        change: impl FnOnce(&mut Group, &mut Surroundings<'_>) -> T,
    ) -> T {
        let mut group = self.groups.take(id).unwrap_or_else(|| {
            self.groups.make_room();
            Group { coordinator: self.coordinator(id), ..Group::default() }
        });
        let limit = if self.groups.by_id.len() < MAX_GROUPS { MAX_BYTES } else { 0 };
        let mut surroundings = Surroundings {
            now: self.clock.now(),
            config: &self.config,
            topics: &self.topics,
            room: limit.saturating_sub(self.groups.size + group.size(id)),
            rng: &mut self.groups.rng,
        };
        let had_classic_members = group.classic.has_members();
        let result = change(&mut group, &mut surroundings);
        group.expire_offsets(had_classic_members, &surroundings);
        group.classic.take_replies().into_iter().for_each(|reply| self.send_reply(reply));
        group.is_modern = group.consumer.has_members() || group.is_modern && !group.classic.has_members();
        if group.exists() {
            self.groups.put(id, group);
        }
        result
    }

    fn change_every_group(&mut self, change: impl Fn(&str, &mut Group, &mut Surroundings<'_>)) {
        for id in Vec::from_iter(self.groups.by_id.keys().cloned()) {
            self.change_group(&id, |group, around| change(&id, group, around));
        }
    }

    pub(super) fn expire_members(&mut self, now: Instant) {
        let due = self.groups.timers.iter().take_while(|&&(deadline, _)| deadline <= now);
        for id in Vec::from_iter(due.map(|(_, id)| id.clone())) {
            self.change_group(&id, |group, around| {
                group.classic.expire(around.now);
                group.consumer.expire(around.now);
            });
        }
    }

    /// Follows a broker's stop or start.
    pub(super) fn move_groups(&mut self) {
        self.change_every_group(|id, group, around| {
            let coordinator = find::coordinator(id, around.topics);
            if coordinator != group.coordinator {
                group.coordinator = coordinator;
                group.classic.fail_over(around.now);
                group.consumer.fail_over(around);
            }
        });
    }
}

/// A negative time counts as none.
fn millis(time: i32) -> Duration {
    Duration::from_millis(time.try_into().unwrap_or(0))
}
