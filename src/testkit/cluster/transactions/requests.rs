//! InitProducerId, AddPartitionsToTxn, AddOffsetsToTxn and EndTxn.

use std::collections::BTreeSet;
use std::time::Duration;

use super::{Identity, Participant, TransactionCoordinator};
use crate::admin::AclOperation;
use crate::protocol::ErrorCode;
use crate::protocol::messages::{
    AddOffsetsToTxnRequest, AddOffsetsToTxnResponse, AddPartitionsToTxnPartitionResult,
    AddPartitionsToTxnRequest, AddPartitionsToTxnResponse, AddPartitionsToTxnTopicResult, EndTxnRequest,
    EndTxnResponse, InitProducerIdRequest, InitProducerIdResponse,
};
use crate::record::Marker;
use crate::testkit::cluster::request::{Context, code_of, require};
use crate::testkit::cluster::store::Topics;

/// Kafka's `transaction.max.timeout.ms`.
const MAX_TIMEOUT_MS: i32 = 900_000;

impl TransactionCoordinator {
    pub(in crate::testkit::cluster) fn init_producer_id(
        &mut self,
        request: &InitProducerIdRequest,
        context: Context,
        topics: &Topics,
    ) -> InitProducerIdResponse {
        let response = InitProducerIdResponse::default().throttle_time_ms(context.throttle_ms());
        match context
            .injected()
            .and_then(|()| self.grant(request, context, topics).map_err(as_known_in(context, 4)))
        {
            Ok(producer) => response.producer_id(producer.id).producer_epoch(producer.epoch),
            Err(code) => response.error_code(code).producer_epoch(-1),
        }
    }

    fn grant(
        &mut self,
        request: &InitProducerIdRequest,
        context: Context,
        topics: &Topics,
    ) -> Result<Identity, ErrorCode> {
        require((request.producer_id == -1) == (request.producer_epoch == -1), ErrorCode::INVALID_REQUEST)?;
        let Some(id) = &request.transactional_id else { return Ok(self.surroundings().new_producer()) };
        let is_allowed = (1..=MAX_TIMEOUT_MS).contains(&request.transaction_timeout_ms);
        require(is_allowed || id.is_empty(), ErrorCode::INVALID_TRANSACTION_TIMEOUT)?;
        check_coordinator(id, context, topics)?;
        let timeout = Duration::from_millis(request.transaction_timeout_ms as u64);
        if !self.knows(id) {
            // Whatever the producer claims, since its id may have been forgotten.
            return self.create_transaction(id, timeout);
        }
        let claimed = Identity { id: request.producer_id, epoch: request.producer_epoch };
        let claimed = Some(claimed).filter(|claimed| claimed.id != -1);
        self.change_transaction(id, |transaction, around| transaction.init(timeout, claimed, around))
    }

    pub(in crate::testkit::cluster) fn add_partitions_to_txn(
        &mut self,
        request: &AddPartitionsToTxnRequest,
        context: Context,
        topics: &Topics,
    ) -> AddPartitionsToTxnResponse {
        let named = &request.v3_and_below_topics;
        let wanted =
            named.iter().flat_map(|topic| topic.partitions.iter().map(|&index| (&topic.name, index)));
        // All are added, or none.
        let outcome = if wanted.clone().all(|(name, index)| topics.partition(name, index).is_ok()) {
            let producer =
                Identity { id: request.v3_and_below_producer_id, epoch: request.v3_and_below_producer_epoch };
            let added = wanted.map(|(name, index)| Participant::Partition(name.clone(), index)).collect();
            self.add(&request.v3_and_below_transactional_id, producer, added, context, topics)
        } else {
            Err(ErrorCode::OPERATION_NOT_ATTEMPTED)
        };
        let results = named.iter().map(|topic| {
            let results = topic.partitions.iter().map(|&index| {
                let result = context.injected().and(topics.partition(&topic.name, index)).and(outcome);
                AddPartitionsToTxnPartitionResult::default()
                    .partition_index(index)
                    .partition_error_code(code_of(&result))
            });
            AddPartitionsToTxnTopicResult::default()
                .name(topic.name.as_str())
                .results_by_partition(Vec::from_iter(results))
        });
        AddPartitionsToTxnResponse::default()
            .throttle_time_ms(context.throttle_ms())
            .results_by_topic_v3_and_below(Vec::from_iter(results))
    }

    pub(in crate::testkit::cluster) fn add_offsets_to_txn(
        &mut self,
        request: &AddOffsetsToTxnRequest,
        context: Context,
        topics: &Topics,
    ) -> AddOffsetsToTxnResponse {
        let producer = Identity { id: request.producer_id, epoch: request.producer_epoch };
        let added = BTreeSet::from([Participant::Group(request.group_id.clone())]);
        let outcome = self.add(&request.transactional_id, producer, added, context, topics);
        AddOffsetsToTxnResponse::default()
            .throttle_time_ms(context.throttle_ms())
            .error_code(code_of(&outcome))
    }

    fn add(
        &mut self,
        id: &str,
        producer: Identity,
        added: BTreeSet<Participant>,
        context: Context,
        topics: &Topics,
    ) -> Result<(), ErrorCode> {
        check_coordinator(id, context, topics)?;
        self.change_transaction(id, |transaction, around| transaction.add(producer, added, around))
            .map_err(as_known_in(context, 2))
    }

    pub(in crate::testkit::cluster) fn end_txn(
        &mut self,
        request: &EndTxnRequest,
        context: Context,
        topics: &Topics,
    ) -> EndTxnResponse {
        let producer = Identity { id: request.producer_id, epoch: request.producer_epoch };
        let marker = if request.committed { Marker::Commit } else { Marker::Abort };
        let outcome = check_coordinator(&request.transactional_id, context, topics).and_then(|()| {
            self.change_transaction(&request.transactional_id, |transaction, around| match context.version {
                5.. => transaction.end_and_bump(producer, marker, around),
                _ => transaction.end(producer, marker, around),
            })
            .map_err(as_known_in(context, 2))
        });
        let response = EndTxnResponse::default().throttle_time_ms(context.throttle_ms());
        match outcome {
            Ok(next) => response.producer_id(next.id).producer_epoch(next.epoch),
            Err(code) => response.error_code(code),
        }
    }
}

fn check_coordinator(id: &str, context: Context, topics: &Topics) -> Result<(), ErrorCode> {
    context.injected()?;
    topics.acls.check_transaction(context, AclOperation::Write, id)?;
    require(!id.is_empty(), ErrorCode::INVALID_REQUEST)?;
    require(topics.coordinator(id) == Some(context.node), ErrorCode::NOT_COORDINATOR)
}

/// Before `first_version`, an API does not know PRODUCER_FENCED.
fn as_known_in(context: Context, first_version: i16) -> impl Fn(ErrorCode) -> ErrorCode {
    move |code| match code {
        ErrorCode::PRODUCER_FENCED if context.version < first_version => ErrorCode::INVALID_PRODUCER_EPOCH,
        code => code,
    }
}
