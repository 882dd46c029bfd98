//! TxnOffsetCommit, whose offsets wait for their transaction's end.

use super::commits::{Committer, identify};
use super::{Group, PartitionId};
use crate::protocol::ErrorCode;
use crate::protocol::messages::{
    OffsetCommitPartition, TxnOffsetCommitPartition, TxnOffsetCommitRequest, TxnOffsetCommitResponse,
    TxnOffsetCommitTopicResponse,
};
use crate::record::Marker;
use crate::testkit::cluster::groups::coordinator::{GroupCoordinator, admit};
use crate::testkit::cluster::request::Context;
use crate::testkit::cluster::store::Topics;
use crate::testkit::cluster::transactions::{Dialect, Identity, Participant, TransactionCoordinator};

impl Group {
    /// Unlike a plain commit, it may come from outside the group or during a rebalance, and is no heartbeat.
    fn check_transactional_commit(
        &mut self,
        request: &TxnOffsetCommitRequest,
        partitions: &[PartitionId],
    ) -> Result<(), ErrorCode> {
        let member = request.member_id.as_str();
        let epoch = request.generation_id_or_member_epoch;
        let instance_id = request.group_instance_id.as_deref();
        let has_members = self.classic.has_members() || self.consumer.has_members();
        if epoch < 0 && (!has_members || (member.is_empty() && instance_id.is_none())) {
            Ok(())
        } else if self.consumer.has_members() {
            self.consumer.check_commit(member, epoch, true, partitions.iter().copied())
        } else if self.exists() {
            self.classic.check_member(member, instance_id, epoch)
        } else {
            Err(ErrorCode::GROUP_ID_NOT_FOUND)
        }
    }
}

impl GroupCoordinator {
    pub(in crate::testkit::cluster) fn txn_offset_commit(
        &mut self,
        request: &TxnOffsetCommitRequest,
        context: Context,
        topics: &Topics,
        transactions: &mut TransactionCoordinator,
    ) -> TxnOffsetCommitResponse {
        let known = Vec::from_iter(request.topics.iter().flat_map(|topic| {
            let indexes = topic.partitions.iter().map(|given| given.partition_index);
            indexes.flat_map(|index| identify(topics, &topic.name, topic.topic_id, index))
        }));
        let mut allowed = admit(&request.group_id, context, topics);
        if allowed.is_ok() && !known.is_empty() {
            let producer = Identity { id: request.producer_id, epoch: request.producer_epoch };
            let group = Participant::Group(request.group_id.clone());
            let dialect = Dialect::of(context.version, 5);
            allowed = transactions.admit_write(&request.transactional_id, producer, group, dialect);
        }
        let topics = self.change_group(&request.group_id, topics, |group, around| {
            let allowed = allowed.and_then(|()| {
                group.check_transactional_commit(request, &known).map_err(|code| as_known_in(context, code))
            });
            let committer = Committer { context, allowed, producer_id: Some(request.producer_id) };
            Vec::from_iter(request.topics.iter().map(|topic| {
                let store = |given| {
                    committer.store(
                        (&topic.name, topic.topic_id),
                        &as_plain(given),
                        &mut group.commits,
                        around,
                    )
                };
                let results = topic.partitions.iter().map(store);
                let response = TxnOffsetCommitTopicResponse::default().name(topic.name.as_str());
                response.topic_id(topic.topic_id).partitions(Vec::from_iter(results))
            }))
        });
        TxnOffsetCommitResponse::default().throttle_time_ms(context.throttle_ms()).topics(topics)
    }

    /// A transaction's marker reaches a group.
    pub(in crate::testkit::cluster) fn settle_offsets(
        &mut self,
        group: &str,
        producer_id: i64,
        marker: Marker,
        topics: &Topics,
    ) {
        self.change_group(group, topics, |group, _| group.commits.settle(producer_id, marker));
    }
}

fn as_plain(given: &TxnOffsetCommitPartition) -> OffsetCommitPartition {
    OffsetCommitPartition::default()
        .partition_index(given.partition_index)
        .committed_offset(given.committed_offset)
        .committed_leader_epoch(given.committed_leader_epoch)
        .committed_metadata(given.committed_metadata.clone())
}

fn as_known_in(context: Context, code: ErrorCode) -> ErrorCode {
    match code {
        ErrorCode::GROUP_ID_NOT_FOUND | ErrorCode::STALE_MEMBER_EPOCH if context.version < 6 => {
            ErrorCode::ILLEGAL_GENERATION
        }
        code => code,
    }
}
