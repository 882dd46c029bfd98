//! [`MetadataFollower`]: asks for the metadata that batches need, and applies each update to the topics that it covers.

use std::collections::BTreeSet;

use super::FailureCause;
use super::accumulator::{PartitionId, RecordAccumulator};
use super::guarantee::{Finding, Guarantee};
use super::partitioning::Placer;
use super::sender::Routes;
use crate::client::{Cluster, NetworkClient, TopicMetadata};
use crate::common::Uuid;

#[derive(Default)]
pub(super) struct MetadataFollower {
    /// The version of the metadata that was last applied.
    version: u64,
    /// How many replacements of the cluster have been dealt with.
    replacements: u64,
}

impl MetadataFollower {
    pub(super) fn request(accumulator: &mut RecordAccumulator, client: &mut NetworkClient) {
        while let Some(slot) = accumulator.pop_wanted() {
            let name = accumulator.topics()[slot].handle().name();
            let metadata = client.metadata_mut();
            // A new topic is fetched alone, which spares the full update.
            metadata.add_topic(name);
            if metadata.cluster().topic(name).is_some() || !metadata.is_update_pending() {
                metadata.request_update();
            }
        }
    }

    /// Does nothing unless an update has come. `is_looked_up` tells the topics that `partitions_for` waits for.
    pub(super) fn follow(
        &mut self,
        is_looked_up: impl Fn(usize) -> bool,
        accumulator: &mut RecordAccumulator,
        placer: &mut Placer,
        routes: &mut Routes,
        guarantee: &mut Guarantee,
        client: &mut NetworkClient,
    ) {
        if std::mem::replace(&mut self.version, client.metadata().version()) == self.version {
            return;
        }
        let is_transactional = accumulator.settings().is_transactional;
        let replacements = client.metadata().cluster().replacements();
        let is_new_cluster = std::mem::replace(&mut self.replacements, replacements) != replacements;
        // A transaction fails either way, so its batches are not worth keeping.
        let may_keep_numbers = !is_new_cluster && !client.may_have_lost_cluster() && !is_transactional;
        let metadata = client.metadata_mut();
        let topics = accumulator.topics();
        let slots: BTreeSet<usize> = match metadata.take_updated_topics() {
            Some(names) => names
                .iter()
                .filter_map(|name| topics.find(name))
                .chain(accumulator.waiting_topics())
                .collect(),
            None => topics.iter().map(|(slot, _)| slot).collect(),
        };
        let is_listed =
            |name: &str| metadata.cluster().topic(name).is_some_and(|known| known.error().is_none());
        let has_old_topic =
            topics.iter().any(|(_, topic)| topic.known_count() > 0 && is_listed(topic.handle().name()));

        let mut finding = if is_new_cluster { Finding::Replaced } else { Finding::Nothing };
        for slot in slots {
            let of_topic =
                update_topic(slot, is_new_cluster, may_keep_numbers, accumulator, metadata.cluster());
            finding = finding.max(of_topic);
            for index in 0..accumulator.topics()[slot].known_count() {
                routes.follow_leader(PartitionId { topic: slot, index }, accumulator, metadata.cluster());
            }
            let topic = &accumulator.topics()[slot];
            let known = metadata.cluster().topic(topic.handle().name());
            let is_missing = known.and_then(TopicMetadata::error).is_some_and(|code| code.is_retriable());
            // Its sequences go with it, and starting them again in the same epoch would look like duplicates.
            // A transactional producer cannot take a new epoch by itself.
            let needs_new_epoch = topic.known_count() > 0;
            if known.is_none() && topic.is_unused() && !(is_transactional && needs_new_epoch) {
                accumulator.forget_topic(slot);
                if let Some(producer_id) = guarantee.producer_id_mut().filter(|_| needs_new_epoch) {
                    producer_id.bump_epoch();
                }
            } else if is_missing && !topic.has_records() && !is_looked_up(slot) {
                // Or the client would go on asking for it, and never sleep.
                metadata.remove_topic(topic.handle().name());
            }
            placer.on_topic_update(slot, accumulator.topics().get(slot));
        }
        routes.retain_nodes(|node| metadata.cluster().node(node).is_some());
        if finding == Finding::NewTopic && !has_old_topic {
            finding = Finding::OnlyNewTopics;
        }
        guarantee.on_finding(finding, accumulator, client);
    }
}

fn update_topic(
    slot: usize,
    is_new_cluster: bool,
    may_keep_numbers: bool,
    accumulator: &mut RecordAccumulator,
    cluster: &Cluster,
) -> Finding {
    let topic = &accumulator.topics()[slot];
    let known = cluster.topic(topic.handle().name());
    let count = known.map_or(0, |known| known.partitions().len());
    // A topic that is missing for a while keeps its id, for comparison with the one that it returns with.
    let last_id = if is_new_cluster { Uuid::ZERO } else { topic.id() };
    let id = known.and_then(|known| known.id().known()).unwrap_or(last_id);
    let finding = if is_new_cluster || last_id.known().is_some_and(|last| last != id) {
        accumulator.on_new_log(slot, may_keep_numbers);
        Finding::Replaced
    } else if topic.known_count() == 0 && count > 0 {
        Finding::NewTopic
    } else {
        Finding::Nothing
    };
    let refusal = known.and_then(TopicMetadata::error).filter(|code| !code.is_retriable());
    accumulator.update_topic(slot, id, count, refusal.map(FailureCause::from).as_ref());
    finding
}
