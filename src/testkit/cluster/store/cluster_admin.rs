//! DescribeCluster, DescribeTopicPartitions and DescribeLogDirs.

use super::LogStore;
use crate::admin::AclOperation;
use crate::common::{Uuid, set_of};
use crate::protocol::ErrorCode;
use crate::protocol::messages::*;
use crate::testkit::cluster::request::{Context, code_of, require};

/// Each broker's one directory.
pub(super) const LOG_DIR: &str = "/memory";
const BROKER_ENDPOINTS: i8 = 1;
/// Kafka's `max.request.partition.size.limit`.
const MAX_PAGE: i32 = 2000;

impl LogStore {
    pub(in crate::testkit::cluster) fn describe_cluster(
        &mut self,
        request: &DescribeClusterRequest,
        context: Context,
    ) -> DescribeClusterResponse {
        let response = DescribeClusterResponse::default().throttle_time_ms(context.throttle_ms());
        let is_for_brokers =
            require(request.endpoint_type == BROKER_ENDPOINTS, ErrorCode::MISMATCHED_ENDPOINT_TYPE);
        if let Err(code) = context.injected().and(is_for_brokers) {
            return response.error_code(code);
        }
        let running = self.topics.running();
        let brokers = running.map(|node| {
            DescribeClusterBroker::default().broker_id(node.node_id).host(node.host).port(node.port)
        });
        response
            .cluster_id(&self.config.cluster_id)
            .controller_id(context.node)
            .brokers(Vec::from_iter(brokers))
    }

    pub(in crate::testkit::cluster) fn describe_topic_partitions(
        &mut self,
        request: &DescribeTopicPartitionsRequest,
        context: Context,
    ) -> DescribeTopicPartitionsResponse {
        let mut names = set_of(request.topics.iter().map(|topic| topic.name.clone()));
        if names.is_empty() {
            names.extend(self.visible_topics(context).cloned());
        }
        let cursor = request.cursor.clone().unwrap_or_default();
        let mut response = DescribeTopicPartitionsResponse::default().throttle_time_ms(context.throttle_ms());
        let mut room = request.response_partition_limit.clamp(1, MAX_PAGE) as usize;
        for name in names.split_off(&cursor.topic_name) {
            if room == 0 {
                return response.next_cursor(PartitionCursor::default().topic_name(name));
            }
            let found = context.injected().and_then(|()| self.describe(&name, Uuid::ZERO, false, context));
            let described = DescribedTopic::default().name(&name).error_code(code_of(&found));
            let topic = found.unwrap_or_default();
            let first = if name == cursor.topic_name { cursor.partition_index } else { 0 };
            let mut partitions =
                topic.partitions.into_iter().filter(|partition| partition.partition_index >= first);
            let page = Vec::from_iter(partitions.by_ref().take(room).map(paged));
            room -= page.len();
            response
                .topics
                .push(described.topic_id(topic.topic_id).is_internal(topic.is_internal).partitions(page));
            if let Some(next) = partitions.next() {
                return response.next_cursor(
                    PartitionCursor::default().topic_name(name).partition_index(next.partition_index),
                );
            }
        }
        response
    }

    pub(in crate::testkit::cluster) fn describe_log_dirs(
        &mut self,
        request: &DescribeLogDirsRequest,
        context: Context,
    ) -> DescribeLogDirsResponse {
        let response = DescribeLogDirsResponse::default().throttle_time_ms(context.throttle_ms());
        if let Err(code) =
            context.injected().and(self.topics.acls.check_cluster(context, AclOperation::Describe))
        {
            return response.error_code(code);
        }
        let wanted = request.topics.as_ref().map(|topics| {
            set_of(
                topics.iter().flat_map(|topic| topic.partitions.iter().map(|&index| (&topic.topic, index))),
            )
        });
        let topics = self.topics.by_name.iter().map(|(name, topic)| {
            let here = topic.partitions.iter().zip(0..).filter(|&(partition, index)| {
                partition.replicas.contains(&context.node)
                    && wanted.as_ref().is_none_or(|wanted| wanted.contains(&(name, index)))
            });
            let sizes = here.map(|(partition, index)| {
                let bytes: usize = partition.log.batches().map(|batch| batch.as_bytes().len()).sum();
                LogDirPartition::default().partition_index(index).partition_size(bytes as i64)
            });
            LogDirTopic::default().name(name).partitions(Vec::from_iter(sizes))
        });
        let topics = Vec::from_iter(topics.filter(|topic| !topic.partitions.is_empty()));
        response.results(vec![LogDirResult::default().log_dir(LOG_DIR).topics(topics)])
    }
}

fn paged(partition: MetadataResponsePartition) -> DescribedPartition {
    DescribedPartition::default()
        .partition_index(partition.partition_index)
        .leader_id(partition.leader_id)
        .leader_epoch(partition.leader_epoch)
        .replica_nodes(partition.replica_nodes)
        .isr_nodes(partition.isr_nodes)
        .eligible_leader_replicas(Vec::new())
        .last_known_elr(Vec::new())
        .offline_replicas(partition.offline_replicas)
}
