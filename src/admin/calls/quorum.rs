//! The controllers' quorum, which keeps the cluster's metadata.

use crate::admin::engine::{Batch, Route};
use crate::admin::{Admin, AdminError, AdminErrorKind, Call};
use crate::common::{NodeId, Uuid};
use crate::protocol::messages::{
    DescribeQuorumRequest, DescribeQuorumResponse, QuorumPartition, QuorumReplicaState, QuorumTopic,
};

/// The metadata log and those who replicate it, as its leader sees them.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Quorum {
    /// The active controller.
    pub leader: NodeId,
    /// It rises with each election.
    pub leader_epoch: i32,
    /// The offset up to which a majority has the log.
    pub high_watermark: i64,
    /// The controllers that vote.
    pub voters: Vec<QuorumReplica>,
    /// The brokers, and the controllers that only follow.
    pub observers: Vec<QuorumReplica>,
}

/// One node's copy of the metadata log.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct QuorumReplica {
    /// The node.
    pub id: NodeId,
    /// The id of its metadata directory, in a quorum whose voters can change.
    pub directory_id: Option<Uuid>,
    /// The offset after its last record, if the leader knows it.
    pub log_end_offset: Option<i64>,
    /// When it last fetched, in milliseconds since 1970.
    pub last_fetch_at: Option<i64>,
    /// When it last had all that the leader had.
    pub last_caught_up_at: Option<i64>,
}

impl Admin {
    /// The state of the controllers' quorum. It needs KRaft and Kafka 3.3.
    pub fn describe_quorum(&mut self) -> Call<'_, Result<Quorum, AdminError>> {
        let log = QuorumTopic::default()
            .topic_name("__cluster_metadata")
            .partitions(vec![QuorumPartition::default()]);
        let ask = move |_| DescribeQuorumRequest::default().topics(vec![log.clone()]);
        self.call(Batch::question(Route::Any, ask, |response, _| quorum_in(response)))
    }
}

fn quorum_in(response: DescribeQuorumResponse) -> Result<Quorum, AdminErrorKind> {
    AdminErrorKind::check(response.error_code, response.error_message.as_deref())?;
    let log = response.topics.iter().flat_map(|topic| &topic.partitions).next();
    let log = log.ok_or(AdminErrorKind::Protocol("leaves the metadata log out".into()))?;
    AdminErrorKind::check(log.error_code, log.error_message.as_deref())?;
    Ok(Quorum {
        leader: log.leader_id,
        leader_epoch: log.leader_epoch,
        high_watermark: log.high_watermark,
        voters: log.current_voters.iter().map(replica).collect(),
        observers: log.observers.iter().map(replica).collect(),
    })
}

fn replica(state: &QuorumReplicaState) -> QuorumReplica {
    let known = |number: i64| (number >= 0).then_some(number);
    QuorumReplica {
        id: state.replica_id,
        directory_id: state.replica_directory_id.known(),
        log_end_offset: known(state.log_end_offset),
        last_fetch_at: known(state.last_fetch_timestamp),
        last_caught_up_at: known(state.last_caught_up_timestamp),
    }
}
