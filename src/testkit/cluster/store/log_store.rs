//! [`LogStore`] itself. Each request that it serves is in a file beside this one.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::time::{Instant, SystemTime};

use fastrand::Rng;

use super::fetch_sessions::FetchSessions;
use super::partition::Partition;
use super::topics::Topics;
use crate::common::{NodeId, Uuid, earliest};
use crate::io::Clock;
use crate::protocol::ErrorCode;
use crate::protocol::messages::{CreatableTopic, CreatePartitionsTopic, FetchRequest, MetadataResponseTopic};
use crate::record::{BatchReader, Marker};
use crate::server::Responder;
use crate::testkit::cluster::ClusterConfig;
use crate::testkit::cluster::request::Context;
use crate::testkit::cluster::transactions::Identity;

pub(in crate::testkit::cluster) struct LogStore {
    pub(super) config: ClusterConfig,
    pub(super) clock: Arc<dyn Clock>,
    pub(super) topics: Topics,
    pub(super) fetch_sessions: FetchSessions,
    /// What each broker whose metadata is frozen still says of the topics.
    pub(super) frozen_metadata: BTreeMap<NodeId, Vec<MetadataResponseTopic>>,
    pub(super) reader: BatchReader,
    /// The size of the fetched batches in responses that are not yet written.
    pub(super) unwritten: Arc<AtomicUsize>,
    /// At most one for each connection, and none for longer than a connection may be idle.
    pub(super) fetches: Vec<WaitingFetch>,
    /// When a log or a leader changed, if the waiting fetches have not looked since.
    pub(super) changed_at: Option<Instant>,
    has_deletions: bool,
    /// The partitions that have changed since retention was last enforced, each with the size that its log had.
    former_sizes: Vec<(String, i32, usize)>,
    /// All logs together were no larger than this then.
    size_bound: usize,
}

pub(super) struct WaitingFetch {
    pub(super) deadline: Instant,
    pub(super) request: FetchRequest,
    pub(super) context: Context,
    pub(super) responder: Responder,
}

impl LogStore {
    pub(in crate::testkit::cluster) fn new(
        config: &ClusterConfig,
        topics: Topics,
        clock: Arc<dyn Clock>,
        rng: Rng,
    ) -> Self {
        Self {
            config: config.clone(),
            clock,
            topics,
            fetch_sessions: FetchSessions::new(rng),
            frozen_metadata: BTreeMap::new(),
            reader: BatchReader::new(),
            unwritten: Arc::default(),
            fetches: Vec::new(),
            changed_at: None,
            has_deletions: false,
            former_sizes: Vec::new(),
            size_bound: 0,
        }
    }

    pub(in crate::testkit::cluster) fn topics(&self) -> &Topics {
        &self.topics
    }

    pub(in crate::testkit::cluster) fn create_topic(
        &mut self,
        wanted: &CreatableTopic,
    ) -> Result<(), ErrorCode> {
        self.topics.create(wanted, false).map(drop)
    }

    pub(in crate::testkit::cluster) fn grow_topic(
        &mut self,
        wanted: &CreatePartitionsTopic,
    ) -> Result<(), ErrorCode> {
        self.topics.grow(wanted, false)
    }

    pub(in crate::testkit::cluster) fn delete_topic(&mut self, name: &str) -> Result<Uuid, ErrorCode> {
        let id = self.topics.delete(name)?;
        self.has_deletions = true;
        self.on_any_change();
        Ok(id)
    }

    /// Whether a topic has been deleted since the last call.
    pub(in crate::testkit::cluster) fn take_deletions(&mut self) -> bool {
        std::mem::take(&mut self.has_deletions)
    }

    /// Every change to a log or a leader passes through here, so that the waiting fetches look again.
    pub(in crate::testkit::cluster) fn partition_to_change(
        &mut self,
        topic: &str,
        index: i32,
    ) -> Result<&mut Partition, ErrorCode> {
        self.former_sizes.push((topic.to_owned(), index, self.topics.partition(topic, index)?.log.size));
        self.changed_at = Some(self.clock.now());
        self.fetch_sessions.on_change(topic, self.topics.by_name[topic].id, index);
        self.topics.partition_mut(topic, index)
    }

    pub(in crate::testkit::cluster) fn write_marker(
        &mut self,
        topic: &str,
        index: i32,
        marker: Marker,
        writer: Identity,
    ) {
        let timestamp = self.wall_time_ms();
        // Its topic may have been deleted.
        if let Ok(partition) = self.partition_to_change(topic, index) {
            partition.append_marker(marker, writer, timestamp);
        }
    }

    pub(in crate::testkit::cluster) fn set_running(
        &mut self,
        node: NodeId,
        is_running: bool,
    ) -> Result<(), ErrorCode> {
        self.on_any_change();
        self.topics.set_running(node, is_running)?;
        if !is_running {
            self.fetches.retain(|fetch| fetch.context.node != node);
            self.fetch_sessions.drop_all_of(node);
        }
        Ok(())
    }

    pub(in crate::testkit::cluster) fn thaw_metadata(&mut self) {
        self.frozen_metadata.clear();
    }

    pub(in crate::testkit::cluster) fn next_deadline(&self) -> Option<Instant> {
        earliest(self.fetches.iter().map(|fetch| Some(fetch.deadline)).chain([self.changed_at]))
    }

    pub(super) fn wall_time_ms(&self) -> i64 {
        self.clock.wall_time().duration_since(SystemTime::UNIX_EPOCH).unwrap_or_default().as_millis() as i64
    }

    /// It looks at every log only once they may have outgrown the limit.
    pub(super) fn enforce_retention(&mut self) {
        for (topic, index, former_size) in self.former_sizes.drain(..) {
            let size = self.topics.partition(&topic, index).map_or(0, |partition| partition.log.size);
            self.size_bound = self.size_bound.saturating_add(size.saturating_sub(former_size));
        }
        if self.size_bound > self.config.retention_bytes {
            let on_trimmed = |name: &str, id, index| self.fetch_sessions.on_change(name, id, index);
            self.size_bound = self.topics.enforce_retention(self.config.retention_bytes, on_trimmed);
        }
    }

    fn on_any_change(&mut self) {
        self.fetch_sessions.on_any_change();
        self.changed_at = Some(self.clock.now());
    }
}
