//! Transactions as their coordinators see them, and producers as leaders do.

use std::collections::BTreeSet;
use std::time::Duration;

use super::cluster::list_everywhere;
use super::logs::to_leader;
use super::{named, names, partition_set, partitions_in, topics_of, wire_enum};
use crate::admin::engine::{Batch, Route};
use crate::admin::{Admin, AdminError, AdminErrorKind, Call, Listing, Results};
use crate::common::TopicPartition;
use crate::protocol::messages::{
    DescribeProducersRequest, DescribeTransactionsRequest, DescribedProducer, InitProducerIdRequest,
    ListTransactionsRequest, TopicIndexes, WritableTxnMarker, WriteTxnMarkersRequest,
};

wire_enum! {
    /// Where a transactional id stands with its coordinator.
    TransactionStatus: String {
        /// It has begun no transaction.
        Empty = "Empty",
        /// A transaction is open.
        Ongoing = "Ongoing",
        /// Its commit is decided, and the markers are being written.
        PrepareCommit = "PrepareCommit",
        /// The same, for an abort.
        PrepareAbort = "PrepareAbort",
        /// The last transaction was committed.
        CompleteCommit = "CompleteCommit",
        /// The last transaction was aborted.
        CompleteAbort = "CompleteAbort",
        /// Its producer is being fenced.
        PrepareEpochFence = "PrepareEpochFence",
    }
}

/// A transactional id, as its coordinator lists it.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct TransactionListing {
    /// The producer that has it.
    pub producer_id: i64,
    /// Where it stands.
    pub status: TransactionStatus,
}

/// A transactional id and its last transaction.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct TransactionDescription {
    /// The producer that has it.
    pub producer_id: i64,
    /// That producer's epoch.
    pub producer_epoch: i16,
    /// Where it stands.
    pub status: TransactionStatus,
    /// How long a transaction may be open.
    pub timeout: Duration,
    /// When the transaction began, in milliseconds since 1970.
    pub started_at: Option<i64>,
    /// The partitions of a transaction that has not ended.
    pub partitions: BTreeSet<TopicPartition>,
}

/// A producer that a partition's leader remembers.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct ActiveProducer {
    /// Its id.
    pub producer_id: i64,
    /// Its epoch.
    pub producer_epoch: i16,
    /// The sequence number of its last record.
    pub last_sequence: Option<i32>,
    /// The timestamp of its last write, in milliseconds since 1970.
    pub last_timestamp: Option<i64>,
    /// Where its open transaction starts. Readers of committed records wait there.
    pub transaction_start_offset: Option<i64>,
    /// The epoch of the coordinator that wrote its last marker here.
    pub coordinator_epoch: Option<i32>,
}

impl Admin {
    /// Every transactional id.
    pub fn list_transactions(&mut self) -> Call<'_, Result<Listing<TransactionListing>, AdminError>> {
        self.call(list_everywhere::<ListTransactionsRequest, _>(|response| {
            AdminErrorKind::check(response.error_code, None)?;
            let listed = response.transaction_states.into_iter().map(|it| {
                let status = it.transaction_state.into();
                (it.transactional_id, TransactionListing { producer_id: it.producer_id, status })
            });
            Ok(listed.collect())
        }))
    }

    /// Describes transactional ids.
    pub fn describe_transactions(
        &mut self,
        ids: impl IntoIterator<Item = impl AsRef<str>>,
    ) -> Call<'_, Results<String, TransactionDescription>> {
        self.call(Batch::reading(named(ids), |id| Route::TransactionCoordinator(id.clone())).run(
            |items, _| DescribeTransactionsRequest::default().transactional_ids(names(items)),
            |response, answers| {
                for found in response.transaction_states {
                    let description = TransactionDescription {
                        producer_id: found.producer_id,
                        producer_epoch: found.producer_epoch,
                        status: found.transaction_state.into(),
                        timeout: Duration::from_millis(found.transaction_timeout_ms.try_into().unwrap_or(0)),
                        started_at: Some(found.transaction_start_time_ms).filter(|&time| time >= 0),
                        partitions: partition_set(
                            found.topics.into_iter().map(|it| (it.topic, it.partitions)),
                        ),
                    };
                    answers.give(&found.transactional_id, found.error_code, None, description);
                }
                Ok(())
            },
        ))
    }

    /// The idempotent and transactional producers that each partition's leader remembers.
    pub fn describe_producers(
        &mut self,
        partitions: impl IntoIterator<Item = impl Into<TopicPartition>>,
    ) -> Call<'_, Results<TopicPartition, Vec<ActiveProducer>>> {
        self.call(
            Batch::reading(partitions.into_iter().map(|partition| (partition.into(), ())), to_leader).run(
                |items, _| {
                    let topic = |name: &str, indexes: Vec<i32>| {
                        TopicIndexes::default().name(name).partition_indexes(indexes)
                    };
                    DescribeProducersRequest::default().topics(topics_of(items, |index, ()| index, topic))
                },
                |response, answers| {
                    for topic in response.topics {
                        for (partition, result) in
                            partitions_in(topic.name, topic.partitions, |it| it.partition_index)
                        {
                            let producers = result.active_producers.iter().map(active).collect();
                            answers.give(
                                &partition,
                                result.error_code,
                                result.error_message.as_deref(),
                                producers,
                            );
                        }
                    }
                    Ok(())
                },
            ),
        )
    }

    /// Takes each transactional id from its producer, which can then write no more. An open transaction is aborted.
    /// An id that was not in use is afterwards.
    pub fn fence_producers(
        &mut self,
        ids: impl IntoIterator<Item = impl AsRef<str>>,
    ) -> Call<'_, Results<String>> {
        let batch = Batch::altering(named(ids), |id| Route::TransactionCoordinator(id.clone()));
        self.call(batch.one_by_one().run(
            |items, timeout_ms| {
                InitProducerIdRequest::default()
                    .transactional_id(&items[0].0)
                    .transaction_timeout_ms(timeout_ms)
            },
            |response, answers| {
                answers.give_all([AdminErrorKind::check(response.error_code, None)]);
                Ok(())
            },
        ))
    }

    /// Has leaders abort the open transactions of producers that [`describe_producers`](Self::describe_producers) has
    /// shown. Each result is under its partition and its producer id.
    ///
    /// It is only for a transaction that hangs: one that its coordinator does not know, and so will never end. The
    /// coordinator is not told, so a live producer could still commit the rest. End such a one with
    /// [`fence_producers`](Self::fence_producers).
    pub fn abort_transactions(
        &mut self,
        hanging: impl IntoIterator<Item = (TopicPartition, ActiveProducer)>,
    ) -> Call<'_, Results<(TopicPartition, i64)>> {
        let items =
            hanging.into_iter().map(|(partition, producer)| ((partition, producer.producer_id), producer));
        let batch = Batch::altering(items, |(partition, _)| to_leader(partition)).refuse(
            |_, producer| producer.transaction_start_offset.is_none(),
            "the producer has no open transaction there",
        );
        self.call(batch.one_by_one().run(
            |items, _| {
                let ((partition, _), producer) = items[0];
                WriteTxnMarkersRequest::default().markers(vec![abort_marker(partition, producer)])
            },
            |response, answers| {
                let results = response
                    .markers
                    .iter()
                    .flat_map(|marker| &marker.topics)
                    .flat_map(|topic| &topic.partitions);
                answers.give_all(results.map(|result| AdminErrorKind::check(result.error_code, None)));
                Ok(())
            },
        ))
    }
}

fn abort_marker(partition: &TopicPartition, producer: &ActiveProducer) -> WritableTxnMarker {
    let topic =
        TopicIndexes::default().name(partition.topic()).partition_indexes(vec![partition.partition()]);
    WritableTxnMarker::default()
        .producer_id(producer.producer_id)
        .producer_epoch(producer.producer_epoch)
        .coordinator_epoch(producer.coordinator_epoch.unwrap_or(0))
        .topics(vec![topic])
}

fn active(producer: &DescribedProducer) -> ActiveProducer {
    ActiveProducer {
        producer_id: producer.producer_id,
        producer_epoch: producer.producer_epoch.try_into().unwrap_or(-1),
        last_sequence: Some(producer.last_sequence).filter(|&sequence| sequence >= 0),
        last_timestamp: Some(producer.last_timestamp).filter(|&time| time >= 0),
        transaction_start_offset: Some(producer.current_txn_start_offset).filter(|&offset| offset >= 0),
        coordinator_epoch: Some(producer.coordinator_epoch).filter(|&epoch| epoch >= 0),
    }
}
