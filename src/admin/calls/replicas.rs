//! Where partitions live, and which replica leads.

use std::collections::BTreeMap;

use super::{partitions_in, topics_of};
use crate::admin::engine::{Batch, Route, Task};
use crate::admin::{Admin, AdminError, AdminErrorKind, Call, Results};
use crate::common::{NodeId, TopicPartition};
use crate::protocol::ErrorCode;
use crate::protocol::messages::{
    AlterPartitionReassignmentsRequest, ElectLeadersRequest, ListPartitionReassignmentsRequest,
    ListPartitionReassignmentsResponse, OngoingPartitionReassignment, ReassignablePartition,
    ReassignableTopic, TopicNamePartitions,
};

/// Who may win an election.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum ElectionType {
    /// The first replica, if it is among the in-sync replicas (ISR).
    Preferred = 0,
    /// Any running replica, for a partition with no leader. Acknowledged records may be lost.
    Unclean = 1,
}

/// How an election went.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Election {
    /// The partition has a new leader.
    Held,
    /// It had the right one already.
    NotNeeded,
}

/// A move of replicas that has not ended.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Reassignment {
    /// The brokers that hold the partition now, both old and new.
    pub replicas: Vec<NodeId>,
    /// Those that are still catching up.
    pub adding: Vec<NodeId>,
    /// Those that will drop it.
    pub removing: Vec<NodeId>,
}

impl Admin {
    /// Holds an election in each partition.
    pub fn elect_leaders(
        &mut self,
        election: ElectionType,
        partitions: impl IntoIterator<Item = impl Into<TopicPartition>>,
    ) -> Call<'_, Results<TopicPartition, Election>> {
        let items = partitions.into_iter().map(|partition| (partition.into(), ()));
        self.call(Batch::altering(items, |_| Route::Controller).run(
            move |items, timeout_ms| {
                let topics = topics_of(
                    items,
                    |index, ()| index,
                    |name, partitions| TopicNamePartitions::default().topic(name).partitions(partitions),
                );
                let request = ElectLeadersRequest::default().election_type(election as i8);
                request.topic_partitions(topics).timeout_ms(timeout_ms)
            },
            |response, answers| {
                AdminErrorKind::check(response.error_code, None)?;
                for topic in response.replica_election_results {
                    for (partition, result) in
                        partitions_in(topic.topic, topic.partition_result, |it| it.partition_id)
                    {
                        let (code, election) = match result.error_code {
                            ErrorCode::ELECTION_NOT_NEEDED => (ErrorCode::NONE, Election::NotNeeded),
                            code => (code, Election::Held),
                        };
                        answers.give(&partition, code, result.error_message.as_deref(), election);
                    }
                }
                Ok(())
            },
        ))
    }

    /// Starts moving each partition to these brokers, the preferred leader first. The copying goes on after the call.
    pub fn alter_reassignments(
        &mut self,
        targets: impl IntoIterator<Item = (TopicPartition, impl IntoIterator<Item = NodeId>)>,
    ) -> Call<'_, Results<TopicPartition>> {
        self.call(reassign(targets.into_iter().map(|(partition, to)| (partition, Some(Vec::from_iter(to))))))
    }

    /// Stops the partitions' moves, and leaves them where they were.
    pub fn cancel_reassignments(
        &mut self,
        partitions: impl IntoIterator<Item = impl Into<TopicPartition>>,
    ) -> Call<'_, Results<TopicPartition>> {
        self.call(reassign(partitions.into_iter().map(|partition| (partition.into(), None))))
    }

    /// Every move that is under way.
    pub fn list_reassignments(
        &mut self,
    ) -> Call<'_, Result<BTreeMap<TopicPartition, Reassignment>, AdminError>> {
        let ask = |timeout_ms: i32| ListPartitionReassignmentsRequest::default().timeout_ms(timeout_ms);
        self.call(Batch::question(Route::Controller, ask, |response, _| reassignments_in(response)))
    }
}

fn reassign(
    items: impl Iterator<Item = (TopicPartition, Option<Vec<NodeId>>)>,
) -> Task<Results<TopicPartition>> {
    Batch::altering(items, |_| Route::Controller).run(
        |items, timeout_ms| {
            let topics = topics_of(
                items,
                |index, to| ReassignablePartition::default().partition_index(index).replicas(to.clone()),
                |name, partitions| ReassignableTopic::default().name(name).partitions(partitions),
            );
            AlterPartitionReassignmentsRequest::default().topics(topics).timeout_ms(timeout_ms)
        },
        |response, answers| {
            AdminErrorKind::check(response.error_code, response.error_message.as_deref())?;
            for topic in response.responses {
                for (partition, result) in
                    partitions_in(topic.name, topic.partitions, |it| it.partition_index)
                {
                    answers.give(&partition, result.error_code, result.error_message.as_deref(), ());
                }
            }
            Ok(())
        },
    )
}

fn reassignments_in(
    response: ListPartitionReassignmentsResponse,
) -> Result<BTreeMap<TopicPartition, Reassignment>, AdminErrorKind> {
    AdminErrorKind::check(response.error_code, response.error_message.as_deref())?;
    let index = |entry: &OngoingPartitionReassignment| entry.partition_index;
    let entries =
        response.topics.into_iter().flat_map(|topic| partitions_in(topic.name, topic.partitions, index));
    let moves = entries.map(|(partition, entry)| {
        let adding = entry.adding_replicas;
        let removing = entry.removing_replicas;
        (partition, Reassignment { replicas: entry.replicas, adding, removing })
    });
    Ok(moves.collect())
}
