//! Follows the cluster's metadata: who leads each partition, and where the records that waited for it belong.

use std::panic::{AssertUnwindSafe, catch_unwind};

use super::RecordAccumulator;
use crate::client::{Cluster, NetworkClient, PartitionMetadata, TopicMetadata};
use crate::common::Uuid;
use crate::producer::batch::Batch;
use crate::producer::partition::{Partition, PartitionId};
use crate::producer::partitioner::Choice;
use crate::producer::{FailureCause, Record};

/// What a metadata update means for the producer id, in rising order of weight.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(in crate::producer) enum Finding {
    Nothing,
    /// A topic has no earlier id to compare with, so it could belong to any cluster.
    NewTopic,
    /// And no topic of before is there to show that the cluster is the same.
    OnlyNewTopics,
    /// The cluster or a topic has another id than before.
    Replaced,
}

impl RecordAccumulator {
    /// `is_looked_up` tells the topics that `partitions_for` waits for.
    pub(in crate::producer) fn on_metadata(
        &mut self,
        client: &mut NetworkClient,
        is_looked_up: impl Fn(usize) -> bool,
    ) -> Finding {
        let may_be_new_cluster = client.may_have_lost_cluster();
        let metadata = client.metadata_mut();
        let replacements = metadata.cluster().replacements();
        let is_new_cluster = std::mem::replace(&mut self.replacements, replacements) != replacements;
        let mut finding = if is_new_cluster { Finding::Replaced } else { Finding::Nothing };
        let is_listed =
            |name: &str| metadata.cluster().topic(name).is_some_and(|known| known.error().is_none());
        let has_old_topic =
            self.topics.iter().any(|(_, it)| !it.partitions.is_empty() && is_listed(it.handle.name()));
        for slot in self.all_slots() {
            let of_topic = self.follow_topic_id(slot, metadata.cluster(), is_new_cluster);
            if of_topic == Finding::Replaced {
                // A transaction fails either way, so its batches are not worth keeping.
                let may_keep_numbers =
                    !is_new_cluster && !may_be_new_cluster && !self.settings.is_transactional;
                for partition in &mut self.topics[slot].partitions {
                    partition.on_new_log(may_keep_numbers);
                }
            }
            finding = finding.max(of_topic);
            self.update_topic(slot, metadata.cluster());
            let topic = &self.topics[slot];
            let known = metadata.cluster().topic(topic.handle.name());
            let is_missing = known.and_then(TopicMetadata::error).is_some_and(|code| code.is_retriable());
            // Its sequences would go with it, and a transactional producer cannot take a new epoch by itself.
            let must_stay = self.settings.is_transactional && !topic.partitions.is_empty();
            if known.is_none() && topic.is_unused() && !must_stay {
                self.forget(slot);
            } else if is_missing && !topic.has_records() && !is_looked_up(slot) {
                // Or the client would go on asking for it, and never sleep.
                metadata.remove_topic(topic.handle.name());
            }
        }
        self.routes.retain_nodes(|node| metadata.cluster().node(node).is_some());
        for (&key, route) in &mut self.routes.by_key {
            route.queue.retain(|&id| {
                super::partition_in(&mut self.topics, id).is_some_and(|it| it.listed_on == Some(key))
            });
        }
        if finding == Finding::NewTopic && !has_old_topic { Finding::OnlyNewTopics } else { finding }
    }

    fn follow_topic_id(&mut self, slot: usize, cluster: &Cluster, is_new_cluster: bool) -> Finding {
        let topic = &mut self.topics[slot];
        let known = cluster.topic(topic.handle.name());
        // A topic that is missing for a while keeps its id, for comparison with the one that it returns with.
        let last_id = if is_new_cluster { Uuid::ZERO } else { topic.id };
        let id = known.and_then(|known| known.id().known()).unwrap_or(last_id);
        let old_id = std::mem::replace(&mut topic.id, id);
        if is_new_cluster || old_id.known().is_some_and(|old| old != id) {
            Finding::Replaced
        } else if topic.partitions.is_empty() && known.is_some_and(|known| !known.partitions().is_empty()) {
            Finding::NewTopic
        } else {
            Finding::Nothing
        }
    }

    fn forget(&mut self, slot: usize) {
        let topic = self.topics.remove(slot);
        self.slots.remove(topic.handle.name());
        self.wanted.remove(&slot);
        self.partition_count -= topic.partitions.len();
        // Its sequences go with it. Starting them again in the same epoch would look like duplicates.
        if !topic.partitions.is_empty() {
            self.ids.bump_epoch();
        }
    }

    fn update_topic(&mut self, slot: usize, cluster: &Cluster) {
        let topic = &mut self.topics[slot];
        let known = cluster.topic(topic.handle.name());
        topic.count = known.map_or(0, |known| known.partitions().len());
        if topic.count > topic.partitions.len() {
            self.partition_count += topic.count - topic.partitions.len();
            topic.partitions.reserve_exact(topic.count - topic.partitions.len());
            topic.partitions.resize_with(topic.count, Partition::default);
        }
        for partition in &mut topic.partitions {
            // A broker forgets a producer that has long been idle.
            partition.pipelines &= !partition.batches.is_empty();
        }
        // The limit that a split has shown may have been raised since.
        if !topic.has_records() {
            topic.batch_size = self.settings.batch_size;
        }

        let refusal = known.and_then(TopicMetadata::error).filter(|code| !code.is_retriable());
        if let Some(cause) = refusal.map(FailureCause::from) {
            self.fail_waiting(slot, &cause, |_| true);
            self.topics[slot].partitions.iter_mut().for_each(|partition| partition.fail_unsent(&cause));
        }
        for id in self.partition_ids(slot) {
            self.update_leader(id, known.and_then(|known| known.partitions().get(id.index)), cluster);
        }
        self.review_waiting(slot);
        if !self.topics[slot].waiting.is_empty() && !self.placeable.contains(&slot) {
            self.wanted.insert(slot);
        }
    }

    pub(in crate::producer) fn update_leader(
        &mut self,
        id: PartitionId,
        known: Option<&PartitionMetadata>,
        cluster: &Cluster,
    ) {
        let topic = &mut self.topics[id.topic];
        let partition = &mut topic.partitions[id.index];
        let leader = known.and_then(|known| cluster.node(known.leader()?));
        let route = leader.map(|leader| self.routes.assign(leader, partition.route, self.settings.lanes));
        partition.set_leader(route, known.and_then(PartitionMetadata::leader_epoch));
        topic.sticky.take_if(|sticky| route.is_none() && sticky.partition as usize == id.index);
        self.settle(id);
    }

    /// Call it whenever a topic's partitions or waiting batches have changed.
    pub(super) fn review_waiting(&mut self, slot: usize) {
        let topic = &mut self.topics[slot];
        let is_placeable = topic.waiting.iter().any(|batch| topic.can_place(batch));
        topic.is_open = topic.count > 0 && !is_placeable && !topic.is_halted;
        if is_placeable {
            self.placeable.insert(slot)
        } else {
            self.placeable.remove(&slot)
        };
    }

    /// Records take more room once they are spread over partitions, so placing stops when it has passed the budget.
    /// If only unread events hold that, nothing would ever free it for a caller who waits for a flush.
    pub(super) fn may_place(&self) -> bool {
        self.pool.has_room(0) || self.ledger.placed.is_empty()
    }

    pub(super) fn place_waiting(&mut self, cluster: &Cluster) {
        while let Some(&slot) = self.placeable.first() {
            let mut skipped = 0;
            while self.may_place()
                && let topic = &mut self.topics[slot]
                && let Some(found) = topic.waiting.find_from(skipped, |batch| topic.can_place(batch))
                && let Some(batch) = topic.waiting.remove(found)
            {
                skipped = found;
                self.place(slot, batch, cluster);
            }
            let cause = FailureCause::NoSuchPartition { partition: -1, count: self.topics[slot].count };
            self.fail_waiting(slot, &cause, |batch| batch.partition.is_some_and(|partition| partition < 0));
            if self.placeable.contains(&slot) {
                self.hurry();
                return;
            }
        }
    }

    fn place(&mut self, slot: usize, batch: Batch, cluster: &Cluster) {
        let (id, partition, handle) = (batch.id, batch.partition, self.topics[slot].handle.clone());
        self.ledger.waiting.remove(&id);
        let charge = batch.dissolve(|entry, listener| {
            let fields = &entry.fields;
            let record = Record::new(&handle).nullable_key(fields.key).nullable_value(fields.value);
            let record = record.headers(fields.headers.clone()).timestamp(fields.timestamp).tag(entry.tag);
            let choose =
                || self.chooser.choose(&Record { partition, ..record }, &mut self.topics[slot], cluster);
            let choice = catch_unwind(AssertUnwindSafe(choose)).unwrap_or_else(|panic| {
                self.panic.get_or_insert(panic);
                Choice::Partition(-1)
            });
            let home = self.resolve(slot, choice, &entry);
            self.store(home, choice == Choice::Sticky, &entry, Some(id.origin));
            listener.into_iter().for_each(|listener| self.listen(home, listener));
        });
        self.waiting_bytes -= charge;
        self.pool.release(charge);
    }
}
