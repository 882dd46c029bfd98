//! Puts a question about each of many partitions to its leader, and asks again until it is answered.

use std::collections::BTreeMap;

use super::context::{Context, Retry};
use super::{FoundOffset, OperationError, TopicPartition};
use crate::client::{ClientRequest, Node, PartitionMetadata, RequestFuture};
use crate::common::{NodeId, by_topic, millis};
use crate::protocol::messages::*;
use crate::protocol::{ErrorCode, VersionRange};

pub(super) trait Question: Copy {
    type Response: Send + 'static;
    type Answer;

    /// Each partition comes with its leader's epoch.
    fn request(asked: &[(TopicPartition, i32, Self)], cx: &Context) -> ClientRequest<Self::Response>;
    fn answers(
        response: Self::Response,
    ) -> impl Iterator<Item = (TopicPartition, Result<Self::Answer, ErrorCode>)>;
}

pub(super) type Reply<Q> = (TopicPartition, Q, Result<<Q as Question>::Answer, OperationError>);

pub(super) struct LeaderCalls<Q: Question> {
    waiting: BTreeMap<TopicPartition, (Q, Retry)>,
    /// One at a time for each leader.
    in_flight: BTreeMap<NodeId, Call<Q>>,
    /// The metadata's version when an update was last asked for.
    asked_at: Option<u64>,
    pub(super) last_error: Option<OperationError>,
}

struct Call<Q: Question> {
    future: RequestFuture<Q::Response>,
    asked: BTreeMap<TopicPartition, (Q, Retry)>,
}

impl<Q: Question> Default for LeaderCalls<Q> {
    fn default() -> Self {
        Self { waiting: BTreeMap::new(), in_flight: BTreeMap::new(), asked_at: None, last_error: None }
    }
}

impl<Q: Question> LeaderCalls<Q> {
    /// It replaces a question about the same partition that has not been sent.
    pub(super) fn ask(&mut self, partition: TopicPartition, question: Q, retry: Retry) {
        self.waiting.insert(partition, (question, retry));
    }

    pub(super) fn retain(&mut self, mut keep: impl FnMut(&TopicPartition, &Q) -> bool) {
        self.waiting.retain(|partition, (question, _)| keep(partition, question));
    }

    /// The answers that have come, and the errors that asking again would not mend.
    pub(super) fn collect(&mut self, cx: &mut Context) -> Vec<Reply<Q>> {
        let mut replies = Vec::new();
        for (_, mut call) in Vec::from_iter(self.in_flight.extract_if(.., |_, call| call.future.is_done())) {
            let Some(ending) = call.future.take() else { continue };
            let (mut answers, failure) = match ending {
                Ok(response) => (
                    BTreeMap::from_iter(Q::answers(response)),
                    OperationError::protocol("a response left a partition out"),
                ),
                Err(error) => (BTreeMap::new(), error.into()),
            };
            // One backoff for the whole call, so that its partitions are asked about together again.
            let mut next_retry = None;
            for (partition, (question, retry)) in call.asked {
                let answer = answers.remove(&partition).map_or_else(
                    || Err(failure.clone()),
                    |answer| answer.map_err(|code| OperationError::broker(code, Some(&partition), None)),
                );
                match answer {
                    Err(error)
                        if error.is_retriable() || error.code() == Some(ErrorCode::UNKNOWN_SERVER_ERROR) =>
                    {
                        cx.client.metadata_mut().request_update();
                        let retry = *next_retry.get_or_insert_with(|| cx.backed_off(retry));
                        cx.stalls.explain(&partition, &error);
                        self.waiting.entry(partition).or_insert((question, retry));
                        self.last_error = Some(error);
                    }
                    answer => replies.push((partition, question, answer)),
                }
            }
        }
        replies
    }

    pub(super) fn send(&mut self, cx: &mut Context) {
        let mut plans = BTreeMap::<NodeId, (Node, Vec<(TopicPartition, i32, Q)>)>::new();
        for (partition, &(question, retry)) in &self.waiting {
            if !cx.may_try(retry) {
                continue;
            }
            let (cluster, version) = (cx.client.metadata().cluster(), cx.client.metadata().version());
            let topic = cluster.topic(partition.topic());
            let epoch = topic
                .and_then(|topic| topic.partition(partition.partition))
                .and_then(PartitionMetadata::leader_epoch);
            match cluster.leader(partition.topic(), partition.partition) {
                Some(leader) if self.in_flight.contains_key(&leader.id()) => {}
                Some(leader) => {
                    let plan = plans.entry(leader.id()).or_insert_with(|| (leader.clone(), Vec::new()));
                    plan.1.push((partition.clone(), epoch.unwrap_or(-1), question));
                }
                None if topic.is_some() && self.asked_at.replace(version) != Some(version) => {
                    let code =
                        topic.and_then(|topic| topic.error()).unwrap_or(ErrorCode::LEADER_NOT_AVAILABLE);
                    self.last_error = Some(OperationError::broker(code, Some(partition), None));
                    cx.client.metadata_mut().request_update();
                }
                None => {}
            }
        }
        for (id, (node, questions)) in plans {
            let request = Q::request(&questions, cx);
            let asked =
                questions.iter().filter_map(|(partition, ..)| self.waiting.remove_entry(partition)).collect();
            self.in_flight.insert(id, Call { future: cx.send(&node, request), asked });
        }
    }
}

/// Which offset has this timestamp?
#[derive(Clone, Copy)]
pub(super) struct OffsetAt {
    pub(super) timestamp: i64,
    pub(super) generation: u64,
}

impl Question for OffsetAt {
    type Response = ListOffsetsResponse;
    type Answer = Option<FoundOffset>;

    fn request(asked: &[(TopicPartition, i32, Self)], cx: &Context) -> ClientRequest<ListOffsetsResponse> {
        let partitions = asked.iter().map(|(partition, epoch, question)| {
            let wanted = ListOffsetsPartition::default()
                .partition_index(partition.partition)
                .current_leader_epoch(*epoch);
            (partition, wanted.timestamp(question.timestamp))
        });
        let topics = by_topic(partitions)
            .into_iter()
            .map(|(name, partitions)| ListOffsetsTopic::default().name(name).partitions(partitions));
        let request = ListOffsetsRequest::default().isolation_level(cx.config.isolation_level as i8);
        ClientRequest::new(
            request.timeout_ms(millis(cx.config.client.request_timeout)).topics(Vec::from_iter(topics)),
        )
    }

    fn answers(
        response: ListOffsetsResponse,
    ) -> impl Iterator<Item = (TopicPartition, Result<Self::Answer, ErrorCode>)> {
        response.topics.into_iter().flat_map(|topic| {
            let name = std::sync::Arc::<str>::from(topic.name);
            topic.partitions.into_iter().map(move |found| {
                (
                    TopicPartition::sharing(&name, found.partition_index),
                    found.error_code.into_result().map(|()| FoundOffset::of(&found)),
                )
            })
        })
    }
}

/// Where did this leader epoch end?
#[derive(Clone, Copy)]
pub(super) struct EndOfEpoch {
    pub(super) epoch: i32,
    pub(super) generation: u64,
}

impl Question for EndOfEpoch {
    type Response = OffsetForLeaderEpochResponse;
    /// The latest epoch that is not after it, and that one's end.
    type Answer = Option<(i32, i64)>;

    fn request(
        asked: &[(TopicPartition, i32, Self)],
        _: &Context,
    ) -> ClientRequest<OffsetForLeaderEpochResponse> {
        let partitions = asked.iter().map(|(partition, epoch, question)| {
            let wanted = OffsetForLeaderPartition::default()
                .partition(partition.partition)
                .current_leader_epoch(*epoch);
            (partition, wanted.leader_epoch(question.epoch))
        });
        let topics = by_topic(partitions)
            .into_iter()
            .map(|(name, partitions)| OffsetForLeaderTopic::default().topic(name).partitions(partitions));
        let request =
            OffsetForLeaderEpochRequest::default().replica_id(NodeId::NONE).topics(Vec::from_iter(topics));
        // Earlier versions are for brokers alone.
        ClientRequest::new(request).versions(VersionRange::of(3..))
    }

    fn answers(
        response: OffsetForLeaderEpochResponse,
    ) -> impl Iterator<Item = (TopicPartition, Result<Self::Answer, ErrorCode>)> {
        response.topics.into_iter().flat_map(|topic| {
            let name = std::sync::Arc::<str>::from(topic.topic);
            topic.partitions.into_iter().map(move |found| {
                let end = (found.leader_epoch >= 0 && found.end_offset >= 0)
                    .then_some((found.leader_epoch, found.end_offset));
                (
                    TopicPartition::sharing(&name, found.partition),
                    found.error_code.into_result().map(|()| end),
                )
            })
        })
    }
}
