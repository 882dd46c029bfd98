//! The requests of a transaction, and what their responses come to.

use crate::client::{ClientRequest, ClientResponse, Destination, NetworkClient, RequestError, RequestId};
use crate::common::{GroupOffsets, StartMark, TopicPartition, by_topic};
use crate::producer::FailureCause;
use crate::producer::accumulator::PartitionId;
use crate::producer::idempotence::Identity;
use crate::protocol::messages::*;
use crate::protocol::{ErrorCode, Request, VersionRange};

pub(super) enum Call {
    /// With an identity, it asks for that one's next epoch.
    Init {
        current: Option<Identity>,
        timeout_ms: i32,
    },
    AddPartitions(Identity, Vec<(TopicPartition, PartitionId)>),
    AddOffsets(Identity, String),
    CommitOffsets {
        identity: Identity,
        offsets: GroupOffsets,
        is_v2: bool,
    },
    End {
        identity: Identity,
        commits: bool,
        is_v2: bool,
    },
    /// Aborts a transaction that a delayed request may have begun, between two of the caller's.
    AbortStray(Identity),
}

/// The identity to go on with, if the response has one.
pub(super) type Answer = Option<Identity>;

type Outcome = Result<Answer, FailureCause>;

pub(super) struct Sent {
    id: RequestId,
    read: Box<dyn FnOnce(ClientResponse) -> Result<Outcome, RequestError> + Send>,
}

impl Sent {
    fn of<R: Request>(
        request: R,
        versions: VersionRange,
        (to, client): (&Destination, &mut NetworkClient),
        read: impl FnOnce(R::Response) -> Outcome + Send + 'static,
    ) -> Self {
        let ticket = client
            .send(to, ClientRequest::new(request).versions(versions))
            .expect("the connection was ready");
        Self { id: ticket.id(), read: Box::new(move |response| ticket.redeem(response).map(read)) }
    }

    pub(super) fn id(&self) -> RequestId {
        self.id
    }

    pub(super) fn read(self, response: ClientResponse) -> Outcome {
        (self.read)(response).map_err(FailureCause::Request)?
    }
}

impl Call {
    /// The group whose coordinator takes it, unless the transaction's does.
    pub(super) fn group(&self) -> Option<&str> {
        if let Self::CommitOffsets { offsets, .. } = self { Some(&offsets.group.group_id) } else { None }
    }

    pub(super) fn send(&self, to: &Destination, id: &str, client: &mut NetworkClient) -> Sent {
        // From version 5 on, these two tell the broker that the producer follows KIP-890.
        let of_protocol = |is_v2: bool| if is_v2 { VersionRange::of(5..) } else { VersionRange::of(..5) };
        let way = (to, client);
        match *self {
            Self::Init { current, timeout_ms } => {
                let Identity { id: producer_id, epoch } = current.unwrap_or(Identity { id: -1, epoch: -1 });
                let request =
                    InitProducerIdRequest::default().transactional_id(id).transaction_timeout_ms(timeout_ms);
                Sent::of(
                    request.producer_id(producer_id).producer_epoch(epoch),
                    VersionRange::ALL,
                    way,
                    |response| {
                        new_identity(response.error_code, response.producer_id, response.producer_epoch)
                    },
                )
            }
            Self::AddPartitions(identity, ref partitions) => {
                let topics =
                    by_topic(partitions.iter().map(|(partition, _)| (partition, partition.partition)));
                let topics = topics
                    .into_iter()
                    .map(|(name, indexes)| AddPartitionsToTxnTopic::default().name(name).partitions(indexes));
                let request = AddPartitionsToTxnRequest::default()
                    .v3_and_below_transactional_id(id)
                    .v3_and_below_topics(Vec::from_iter(topics));
                let request =
                    request.v3_and_below_producer_id(identity.id).v3_and_below_producer_epoch(identity.epoch);
                let count = partitions.len();
                Sent::of(request, VersionRange::ALL, way, move |response| {
                    let results = response
                        .results_by_topic_v3_and_below
                        .iter()
                        .flat_map(|topic| &topic.results_by_partition);
                    worst_of(results.map(|result| result.partition_error_code), count)
                })
            }
            Self::AddOffsets(identity, ref group) => {
                let request = AddOffsetsToTxnRequest::default().transactional_id(id).group_id(&**group);
                let request = request.producer_id(identity.id).producer_epoch(identity.epoch);
                Sent::of(request, VersionRange::ALL, way, |response| {
                    worst_of([response.error_code].into_iter(), 1)
                })
            }
            Self::CommitOffsets { identity, ref offsets, is_v2 } => {
                let request = offset_commit(offsets)
                    .transactional_id(id)
                    .producer_id(identity.id)
                    .producer_epoch(identity.epoch);
                let count = offsets.offsets.len();
                Sent::of(request, of_protocol(is_v2), way, move |response| {
                    worst_of(
                        response
                            .topics
                            .iter()
                            .flat_map(|topic| &topic.partitions)
                            .map(|result| result.error_code),
                        count,
                    )
                })
            }
            Self::AbortStray(identity) => {
                Self::End { identity, commits: false, is_v2: false }.send(to, id, way.1)
            }
            Self::End { identity, commits, is_v2 } => {
                let request = EndTxnRequest::default().transactional_id(id).committed(commits);
                let request = request.producer_id(identity.id).producer_epoch(identity.epoch);
                Sent::of(request, of_protocol(is_v2), way, move |response| match is_v2 {
                    true => new_identity(response.error_code, response.producer_id, response.producer_epoch),
                    false => worst_of([response.error_code].into_iter(), 1),
                })
            }
        }
    }
}

fn offset_commit(GroupOffsets { group, offsets, marks }: &GroupOffsets) -> TxnOffsetCommitRequest {
    let partitions = offsets.iter().map(|(partition, offset)| {
        let entry = TxnOffsetCommitPartition::default()
            .partition_index(partition.partition)
            .committed_offset(offset.offset);
        (
            partition,
            entry
                .committed_leader_epoch(offset.leader_epoch.unwrap_or(-1))
                .committed_metadata(StartMark::append(marks.get(&partition.topic), &offset.metadata)),
        )
    });
    let topics = by_topic(partitions)
        .into_iter()
        .map(|(name, entries)| TxnOffsetCommitTopic::default().name(name).partitions(entries));
    let request = TxnOffsetCommitRequest::default().group_id(&*group.group_id).topics(Vec::from_iter(topics));
    request
        .generation_id_or_member_epoch(group.generation)
        .member_id(&*group.member_id)
        .group_instance_id(group.instance_id.clone())
}

fn new_identity(code: ErrorCode, id: i64, epoch: i16) -> Outcome {
    code.into_result()?;
    if id < 0 || epoch < 0 {
        return Err(FailureCause::broker(
            ErrorCode::UNKNOWN_SERVER_ERROR,
            Some("the producer id is negative"),
        ));
    }
    Ok(Some(Identity { id, epoch }))
}

/// A final error outranks one that passes, and that outranks the code which only points at another.
fn worst_of(codes: impl Iterator<Item = ErrorCode> + Clone, expected: usize) -> Outcome {
    let rank = |code: &ErrorCode| {
        (code.is_error(), *code != ErrorCode::OPERATION_NOT_ATTEMPTED, !code.is_retriable())
    };
    codes.clone().max_by_key(rank).unwrap_or_default().into_result()?;
    if codes.count() < expected {
        return Err(FailureCause::broker(
            ErrorCode::UNKNOWN_SERVER_ERROR,
            Some("the response left a partition out"),
        ));
    }
    Ok(None)
}
