//! DescribeProducers, and WriteTxnMarkers as an operator sends it.

use super::LogStore;
use crate::admin::AclOperation;
use crate::common::set_of;
use crate::protocol::ErrorCode;
use crate::protocol::messages::*;
use crate::record::Marker;
use crate::testkit::cluster::request::{Context, code_of, once_each, require};
use crate::testkit::cluster::transactions::Identity;

impl LogStore {
    pub(in crate::testkit::cluster) fn describe_producers(
        &mut self,
        request: &DescribeProducersRequest,
        context: Context,
    ) -> DescribeProducersResponse {
        // Once each, so that naming a busy partition many times cannot blow up the response.
        let topics = once_each(request.topics.iter(), |topic| &topic.name).map(|(topic, _)| {
            let results = set_of(&topic.partition_indexes).into_iter().map(|&index| {
                let found = self.producers_of(&topic.name, index, context);
                let result =
                    DescribeProducersPartition::default().partition_index(index).error_code(code_of(&found));
                result.active_producers(found.unwrap_or_default())
            });
            DescribeProducersTopic::default().name(&topic.name).partitions(Vec::from_iter(results))
        });
        DescribeProducersResponse::default()
            .throttle_time_ms(context.throttle_ms())
            .topics(Vec::from_iter(topics))
    }

    fn producers_of(
        &self,
        topic: &str,
        index: i32,
        context: Context,
    ) -> Result<Vec<DescribedProducer>, ErrorCode> {
        context.injected()?;
        self.topics.acls.check_topic(context, AclOperation::Read, topic)?;
        let partition = self.topics.partition(topic, index)?.check_leader(context.node, -1)?;
        let described = partition.producers.describe().map(|producer| {
            let start = partition.transactions.start_of(producer.producer_id);
            producer.current_txn_start_offset(start.unwrap_or(-1))
        });
        Ok(described.collect())
    }

    pub(in crate::testkit::cluster) fn write_txn_markers(
        &mut self,
        request: &WriteTxnMarkersRequest,
        context: Context,
    ) -> WriteTxnMarkersResponse {
        let markers = request.markers.iter().map(|marker| {
            let topics = marker.topics.iter().map(|topic| {
                let results = topic.partition_indexes.iter().map(|&index| {
                    let written = self.write_given_marker(&topic.name, index, marker, context);
                    TxnMarkerPartitionResult::default().partition_index(index).error_code(code_of(&written))
                });
                TxnMarkerTopicResult::default().name(&topic.name).partitions(Vec::from_iter(results))
            });
            TxnMarkerResult::default().producer_id(marker.producer_id).topics(Vec::from_iter(topics))
        });
        WriteTxnMarkersResponse::default().markers(Vec::from_iter(markers))
    }

    fn write_given_marker(
        &mut self,
        topic: &str,
        index: i32,
        given: &WritableTxnMarker,
        context: Context,
    ) -> Result<(), ErrorCode> {
        context.injected()?;
        self.topics.acls.check_cluster(context, AclOperation::Alter)?;
        let partition = self.topics.partition(topic, index)?.check_leader(context.node, -1)?;
        let epoch = partition.producers.epoch_of(given.producer_id).unwrap_or(0);
        require(given.producer_id >= 0 && given.producer_epoch >= epoch, ErrorCode::INVALID_PRODUCER_EPOCH)?;
        let marker = if given.transaction_result { Marker::Commit } else { Marker::Abort };
        self.write_marker(
            topic,
            index,
            marker,
            Identity { id: given.producer_id, epoch: given.producer_epoch },
        );
        Ok(())
    }
}
