//! What existed when the consumer's group began to read, which decides where `OffsetReset::Latest` starts a partition.
//!
//! Each consumer goes by its own first sight of a topic, and by the [`StartMark`]s in the group's commits. Where they
//! differ, the earliest wins.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use crate::client::{Cluster, Metadata, OffsetQuery};
use crate::common::{StartMark, TopicPartition, Uuid};
use crate::consumer::assignment::{Assignment, Reset};
use crate::group::Subscription;
use crate::protocol::ErrorCode;

/// The mark of each topic, by name.
pub(crate) type Marks = BTreeMap<Arc<str>, StartMark>;

/// It stays empty, and gives no marks, unless `track` is called, which is done only under `OffsetReset::Latest`.
#[derive(Default)]
pub(crate) struct Origins {
    topics: BTreeMap<String, TopicOrigin>,
    subscription: Option<SubscriptionOrigin>,
    /// How many partitions have been taken for old ones.
    assumptions: u64,
}

struct TopicOrigin {
    /// A checksum of its name and its current id.
    identity: u32,
    /// Partitions from this number on came later.
    old_partitions: u32,
    began_ms: Option<u64>,
    /// The partitions that have been given a start. In a group, only those that were taken for old ones.
    started: BTreeSet<i32>,
}

struct SubscriptionOrigin {
    checksum: u32,
    /// The first metadata request that is no older than the subscription.
    first_request: u64,
    /// That request has been answered and looked at.
    is_sighted: bool,
    /// The topics that it names, or `None` for a pattern.
    named: Option<BTreeSet<String>>,
    /// Those that had an error at first sight, as for want of an ACL. They may have existed all along.
    unseen: BTreeSet<String>,
    began_ms: Option<u64>,
    /// Another consumer of the group has stored a start under it.
    is_stored: bool,
    /// What the marks in the group's commits allow to have existed.
    old_topics: u64,
}

impl Origins {
    /// Takes up a change of subscription. `assigned` stands in for one if the application assigns the partitions.
    pub(crate) fn track<'a>(
        &mut self,
        subscription: &Subscription,
        assigned: impl Iterator<Item = &'a TopicPartition>,
        metadata: &mut Metadata,
    ) {
        let mut assigned = assigned.peekable();
        let named = match subscription {
            // The last commits of its partitions are still to come, and need their marks.
            Subscription::None if assigned.peek().is_some() => return,
            Subscription::None => Some(BTreeSet::new()),
            Subscription::Manual => Some(assigned.map(|partition| partition.topic().to_owned()).collect()),
            Subscription::Topics(topics) => Some(BTreeSet::clone(topics)),
            Subscription::Pattern { .. } => None,
        };
        let checksum = match subscription {
            Subscription::Pattern { source, .. } => crc32fast::hash(format!("/{source}").as_bytes()),
            _ => crc32fast::hash(
                Vec::from_iter(named.iter().flatten().map(String::as_str)).join(",").as_bytes(),
            ),
        };
        if self.subscription.as_ref().is_some_and(|known| known.checksum == checksum) {
            return;
        }
        let is_wanted =
            |name: &str| named.as_ref().map_or_else(|| subscription.matches(name), |all| all.contains(name));
        self.topics.retain(|name, _| is_wanted(name));
        // What is cached of an added topic may be minutes old, and partitions that it lacks would pass for new.
        let is_cached = |name: &str| is_wanted(name) && !self.topics.contains_key(name);
        let has_listing = named.is_none() && metadata.version() > 0;
        if has_listing || metadata.cluster().topics().any(|topic| is_cached(topic.name())) {
            metadata.request_update();
        }
        let first_request = metadata.covering_request();
        self.subscription = Some(SubscriptionOrigin {
            checksum,
            first_request,
            is_sighted: false,
            named,
            unseen: BTreeSet::new(),
            began_ms: None,
            is_stored: false,
            old_topics: u64::MAX,
        });
    }

    /// Takes up what the metadata says now.
    pub(crate) fn observe(
        &mut self,
        subscription: &Subscription,
        assignment: &Assignment,
        metadata: &Metadata,
    ) {
        let Some(origin) = &mut self.subscription else { return };
        let cluster = metadata.cluster();
        for (name, known) in &mut self.topics {
            if let Some(current) = TopicOrigin::of(name, cluster).filter(|now| now.old_partitions > 0)
                && current.identity != known.identity
            {
                known.identity = current.identity;
                known.on_recreated();
            }
        }
        if !origin.is_sighted && !metadata.has_settled(origin.first_request) {
            return;
        }
        let is_first_sight = !std::mem::replace(&mut origin.is_sighted, true);
        let wanted: Vec<&str> = match &origin.named {
            Some(named) => named.iter().map(String::as_str).collect(),
            None => {
                self.topics.retain(|name, _| cluster.topic(name).is_some());
                let listed =
                    cluster.topics().map(|topic| topic.name()).filter(|name| subscription.matches(name));
                // In a KIP-848 group the broker does the matching, and may see it differently.
                listed.chain(assignment.partitions().keys().map(TopicPartition::topic)).collect()
            }
        };
        for name in wanted {
            match TopicOrigin::of(name, cluster) {
                _ if self.topics.contains_key(name) => {}
                Some(mut topic) => {
                    let was_there = origin.unseen.remove(name) || is_first_sight;
                    if !was_there {
                        topic.old_partitions = 0;
                    }
                    self.topics.insert(name.to_owned(), topic);
                }
                None if is_first_sight => _ = origin.unseen.insert(name.to_owned()),
                None => {}
            }
        }
    }

    pub(crate) fn on_new_cluster(&mut self) {
        for known in self.topics.values_mut() {
            known.on_recreated();
        }
    }

    /// Whether `start_of` can be asked about this topic yet.
    pub(crate) fn knows(&self, topic: &str) -> bool {
        self.topics.contains_key(topic)
    }

    /// Takes up a mark from the group's commit for `topic`.
    pub(crate) fn adopt(&mut self, topic: &str, mark: &StartMark) {
        if let Some(known) = self.topics.get_mut(topic) {
            let old_partitions = if known.identity == mark.topic { mark.old_partitions } else { 0 };
            known.old_partitions = known.old_partitions.min(old_partitions);
            known.began_ms = earlier(known.began_ms, mark.topic_began_ms);
        }
        // Under another subscription, a topic that the mark does not know may just have been added by the application.
        if let Some(origin) = self.subscription.as_mut().filter(|origin| origin.checksum == mark.subscription)
        {
            origin.old_topics &= mark.old_topics;
            origin.is_stored |= origin.began_ms != Some(mark.subscription_began_ms);
            origin.began_ms = earlier(origin.began_ms, mark.subscription_began_ms);
        }
    }

    /// Whether a commit with this mark was made for an earlier topic of the same name.
    pub(crate) fn is_from_predecessor(&self, topic: &str, mark: &StartMark) -> bool {
        self.topics.get(topic).is_some_and(|known| known.identity != mark.topic)
    }

    /// The group begins to read now, unless it has already. It counts from before any request that a fault could delay.
    pub(crate) fn on_first_lookup(&mut self, now_ms: u64) {
        if let Some(origin) = &mut self.subscription {
            origin.began_ms.get_or_insert(now_ms);
        }
    }

    /// Where a partition with no committed offset starts.
    pub(crate) fn start_of(&mut self, partition: &TopicPartition, has_group: bool, now_ms: u64) -> Reset {
        let Some(mark) = self.begin(partition.topic(), now_ms) else { return Reset::to(OffsetQuery::End) };
        let is_stored = self.subscription.as_ref().is_some_and(|origin| origin.is_stored);
        let began_ms = mark.topic_began_ms.min(now_ms) as i64;
        let is_new = partition.partition as u32 >= mark.old_partitions;
        if !has_group {
            // With no commit to go on from, a partition that is assigned again would be replayed each time.
            let is_first = self.on_started(partition);
            return Reset::to(if is_new && is_first { OffsetQuery::Beginning } else { OffsetQuery::End });
        } else if is_new {
            return Reset::to(OffsetQuery::Beginning);
        }
        self.assumptions += u64::from(self.on_started(partition));
        if is_stored {
            // Its owner at the time stored no offset. Timestamps are all that can tell what was written since.
            Reset::to(OffsetQuery::Time(began_ms + 1))
        } else {
            Reset::EndAsOf(began_ms)
        }
    }

    /// Says whether this is the first time.
    fn on_started(&mut self, partition: &TopicPartition) -> bool {
        self.topics.get_mut(partition.topic()).is_some_and(|topic| topic.started.insert(partition.partition))
    }

    pub(crate) fn assumptions(&self) -> u64 {
        self.assumptions
    }

    /// The partitions that were taken for old ones, and that a mark has shown to be new since.
    pub(crate) fn take_misjudged(&mut self) -> Vec<TopicPartition> {
        let old_topics = self.subscription.as_ref().map_or(u64::MAX, |origin| origin.old_topics);
        let mut misjudged = Vec::new();
        for (name, topic) in &mut self.topics {
            topic.check_against(old_topics);
            let later = topic.started.split_off(&topic.old_partitions.try_into().unwrap_or(i32::MAX));
            misjudged.extend(later.into_iter().map(|index| TopicPartition::new(name.as_str(), index)));
        }
        misjudged
    }

    /// The topics that did not exist, or not with their present id, when the group began.
    pub(crate) fn new_topics(&self) -> impl Iterator<Item = &str> {
        self.topics.iter().filter(|(_, topic)| topic.old_partitions == 0).map(|(name, _)| name.as_str())
    }

    /// The mark to store with each topic of these partitions, which the group has begun to read by `now_ms`.
    /// A topic that is no longer subscribed to keeps its last mark.
    pub(crate) fn marks<'a>(
        &mut self,
        partitions: impl Iterator<Item = &'a TopicPartition>,
        assignment: &Assignment,
        now_ms: i64,
    ) -> Marks {
        let mut marks = Marks::new();
        if self.subscription.is_none() {
            return marks;
        }
        let old_topics = self.old_topics();
        for partition in partitions {
            if marks.contains_key(&partition.topic) {
                continue;
            }
            let current =
                self.begin(partition.topic(), now_ms as u64).map(|mark| StartMark { old_topics, ..mark });
            if let Some(mark) = current.or_else(|| assignment.get(partition).ok()?.stored().mark().copied()) {
                marks.insert(Arc::clone(&partition.topic), mark);
            }
        }
        marks
    }

    /// A topic's mark, without its filter.
    fn begin(&mut self, topic: &str, now_ms: u64) -> Option<StartMark> {
        let known = self.topics.get_mut(topic)?;
        let origin = self.subscription.as_mut()?;
        let subscription_began_ms = *origin.began_ms.get_or_insert(now_ms);
        known.check_against(origin.old_topics);
        Some(StartMark {
            topic: known.identity,
            old_partitions: known.old_partitions,
            topic_began_ms: *known.began_ms.get_or_insert(subscription_began_ms),
            subscription: origin.checksum,
            subscription_began_ms,
            old_topics: 0,
        })
    }

    fn old_topics(&self) -> u64 {
        let Some(origin) = &self.subscription else { return u64::MAX };
        if !origin.is_sighted || !origin.unseen.is_empty() {
            return origin.old_topics;
        }
        let old = self.topics.values().filter(|topic| topic.old_partitions > 0);
        old.fold(0, |filter, topic| filter | bits_of(topic.identity)) & origin.old_topics
    }
}

impl TopicOrigin {
    /// Every partition of a topic that has taken another's place is newer than the group.
    fn on_recreated(&mut self) {
        self.old_partitions = 0;
        self.started.clear();
    }

    /// The topic as it is now, with no partitions if it is missing. `None` if the metadata does not say.
    fn of(name: &str, cluster: &Cluster) -> Option<Self> {
        let topic = cluster.topic(name)?;
        let id = match topic.error() {
            None => topic.id(),
            Some(ErrorCode::UNKNOWN_TOPIC_OR_PARTITION) => Uuid::ZERO,
            Some(_) => return None,
        };
        let identity = crc32fast::hash(&[name.as_bytes(), &id.0].concat());
        Some(Self {
            identity,
            old_partitions: topic.partitions().len() as u32,
            began_ms: None,
            started: BTreeSet::new(),
        })
    }

    /// It is new if the Bloom filter of the old topics lacks it.
    fn check_against(&mut self, old_topics: u64) {
        let bits = bits_of(self.identity);
        if old_topics & bits != bits {
            self.old_partitions = 0;
        }
    }
}

/// The three bits that stand for a topic in the Bloom filter.
fn bits_of(identity: u32) -> u64 {
    [0, 6, 12].into_iter().fold(0, |bits, shift| bits | 1 << (identity >> shift & 63))
}

fn earlier(known: Option<u64>, other: u64) -> Option<u64> {
    Some(known.map_or(other, |known| known.min(other)))
}
