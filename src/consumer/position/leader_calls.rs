//! Puts a question about each of many partitions to its leader, and asks again until it is answered.

use std::collections::BTreeMap;

use crate::client::{
    ClientRequest, FoundOffset, IsolationLevel, Network, Node, PartitionMetadata, RequestFuture,
};
use crate::common::{NodeId, Retry, TopicPartition, by_topic, millis};
use crate::consumer::assignment::Generation;
use crate::group::{OperationError, Stalls};
use crate::protocol::messages::*;
use crate::protocol::{ErrorCode, VersionRange};

pub(crate) trait Question: Copy {
    type Response: Send + 'static;
    type Answer;

    /// Each partition comes with its leader epoch. There is at least one.
    fn request(asked: &[(TopicPartition, i32, Self)], network: &Network) -> ClientRequest<Self::Response>;

    fn answers(
        response: Self::Response,
    ) -> impl Iterator<Item = (TopicPartition, Result<Self::Answer, ErrorCode>)>;
}

/// An answer, or an error that asking again would not mend unaided.
pub(crate) struct Reply<Q: Question> {
    pub(crate) partition: TopicPartition,
    pub(crate) question: Q,
    pub(crate) retry: Retry,
    pub(crate) result: Result<Q::Answer, OperationError>,
}

pub(crate) struct LeaderCalls<Q: Question> {
    waiting: BTreeMap<TopicPartition, (Q, Retry)>,
    /// One at a time for each leader.
    in_flight: BTreeMap<NodeId, Call<Q>>,
    /// The metadata's version when an update was last asked for.
    asked_at: Option<u64>,
    last_error: Option<OperationError>,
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
    pub(crate) fn ask(&mut self, partition: TopicPartition, question: Q, retry: Retry) {
        self.waiting.insert(partition, (question, retry));
    }

    pub(crate) fn retain(&mut self, keep: impl Fn(&TopicPartition, &Q) -> bool) {
        self.waiting.retain(|partition, (question, _)| keep(partition, question));
    }

    pub(crate) fn last_error(&self) -> Option<&OperationError> {
        self.last_error.as_ref()
    }

    pub(crate) fn collect(&mut self, stalls: &mut Stalls, network: &mut Network) -> Vec<Reply<Q>> {
        let mut replies = Vec::new();
        for (_, mut call) in self.in_flight.extract_if(.., |_, call| call.future.is_done()) {
            let (mut answers, failure) = match call.future.take() {
                Some(Err(error)) => (BTreeMap::new(), error.into()),
                response => {
                    let answers = response.into_iter().flatten().flat_map(Q::answers).collect();
                    (answers, OperationError::protocol("a response left a partition out"))
                }
            };
            // One backoff for the whole call, so that its partitions are asked about together again.
            let mut next_retry = None;
            for (partition, (question, retry)) in call.asked {
                let result = match answers.remove(&partition) {
                    Some(answer) => {
                        answer.map_err(|code| OperationError::broker(code, Some(&partition), None))
                    }
                    None => Err(failure.clone()),
                };
                match result {
                    Err(error)
                        if error.is_worth_resending()
                            || error.code() == Some(ErrorCode::UNKNOWN_SERVER_ERROR) =>
                    {
                        network.metadata_mut().request_update();
                        let retry = *next_retry.get_or_insert_with(|| network.backed_off(retry));
                        stalls.explain(&partition, &error);
                        self.waiting.entry(partition).or_insert((question, retry));
                        self.last_error = Some(error);
                    }
                    result => replies.push(Reply { partition, question, retry, result }),
                }
            }
        }
        replies
    }

    pub(crate) fn send(&mut self, network: &mut Network) {
        let mut plans = BTreeMap::<NodeId, (Node, Vec<(TopicPartition, i32, Q)>)>::new();
        for (partition, &(question, retry)) in &self.waiting {
            if !network.may_try(retry) {
                continue;
            }
            let version = network.metadata().version();
            let Some(topic) = network.cluster().topic(partition.topic()) else { continue };
            match network.cluster().leader(partition.topic(), partition.partition) {
                Some(leader) if self.in_flight.contains_key(&leader.id()) => {}
                Some(leader) => {
                    let epoch =
                        topic.partition(partition.partition).and_then(PartitionMetadata::leader_epoch);
                    let (_, questions) =
                        plans.entry(leader.id()).or_insert_with(|| (leader.clone(), Vec::new()));
                    questions.push((partition.clone(), epoch.unwrap_or(-1), question));
                }
                None if self.asked_at.replace(version) != Some(version) => {
                    let code = topic.error().unwrap_or(ErrorCode::LEADER_NOT_AVAILABLE);
                    self.last_error = Some(OperationError::broker(code, Some(partition), None));
                    network.metadata_mut().request_update();
                }
                None => {}
            }
        }
        for (id, (node, questions)) in plans {
            let request = Q::request(&questions, network);
            let asked =
                questions.iter().filter_map(|(partition, ..)| self.waiting.remove_entry(partition)).collect();
            self.in_flight.insert(id, Call { future: network.send(&node, request), asked });
        }
    }
}

/// Which offset has this timestamp?
#[derive(Clone, Copy)]
pub(crate) struct OffsetAt {
    pub(crate) timestamp: i64,
    pub(crate) isolation_level: IsolationLevel,
    pub(crate) generation: Generation,
}

impl Question for OffsetAt {
    type Response = ListOffsetsResponse;
    type Answer = Option<FoundOffset>;

    fn request(
        asked: &[(TopicPartition, i32, Self)],
        network: &Network,
    ) -> ClientRequest<ListOffsetsResponse> {
        let partitions = asked.iter().map(|(partition, epoch, question)| {
            let wanted = ListOffsetsPartition::default()
                .partition_index(partition.partition)
                .current_leader_epoch(*epoch);
            (partition, wanted.timestamp(question.timestamp))
        });
        let topics = by_topic(partitions)
            .into_iter()
            .map(|(name, partitions)| ListOffsetsTopic::default().name(name).partitions(partitions));
        let (_, _, first) = asked[0];
        let request = ListOffsetsRequest::default().isolation_level(first.isolation_level as i8);
        ClientRequest::new(
            request
                .timeout_ms(millis(network.client().config().request_timeout))
                .topics(Vec::from_iter(topics)),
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
pub(crate) struct EndOfEpoch {
    pub(crate) epoch: i32,
    pub(crate) generation: Generation,
}

impl Question for EndOfEpoch {
    type Response = OffsetForLeaderEpochResponse;
    /// The latest epoch that is not after it, and that one's end.
    type Answer = Option<(i32, i64)>;

    fn request(
        asked: &[(TopicPartition, i32, Self)],
        _: &Network,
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
