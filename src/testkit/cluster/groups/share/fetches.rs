//! ShareFetch, which waits until it has acquired something, and ShareAcknowledge.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::{Duration, Instant};

use super::ShareGroup;
use super::deliveries::{Deliveries, Haul};
use super::sessions::{CLOSING, OPENING};
use crate::admin::AclOperation;
use crate::common::{NodeId, Uuid, after, earliest, map_of, millis};
use crate::protocol::ErrorCode;
use crate::protocol::messages::*;
use crate::server::{Call, Responder};
use crate::testkit::cluster::groups::{GroupCoordinator, OVERHEAD, PartitionId, Surroundings, require};
use crate::testkit::cluster::request::{Context, Responses, code_of};
use crate::testkit::cluster::store::{Partition, Topics};

/// By then the connection has been closed as idle.
const MAX_WAIT: Duration = Duration::from_secs(600);
/// Kafka's `fetch.max.bytes`.
const MAX_RESPONSE: i32 = 55 << 20;
const RECORD_LIMIT_MODE: i8 = 1;

/// The fetches that wait. There is at most one for each connection.
#[derive(Default)]
pub(in crate::testkit::cluster) struct ShareFetches(Vec<Fetch>);

struct Fetch {
    request: ShareFetchRequest,
    context: Context,
    responder: Responder,
    group: String,
    member: Arc<str>,
    partitions: Vec<PartitionId>,
    /// What the response says of each partition so far.
    results: BTreeMap<PartitionId, ShareFetchPartitionResponse>,
    deadline: Instant,
    /// When a lock may end, and so free something for it.
    next_expiry: Option<Instant>,
}

impl ShareFetches {
    /// It is answered by [`advance`](Self::advance).
    pub(in crate::testkit::cluster) fn fetch(
        &mut self,
        call: Call<ShareFetchRequest>,
        context: Context,
        (groups, topics): (&mut GroupCoordinator, &Topics),
        responses: &mut Responses,
        now: Instant,
    ) {
        let Call { request, responder, .. } = call;
        let opened =
            identify(&request.group_id, &request.member_id, context, topics).and_then(|(group, member)| {
                let applied = groups.change_group(group, topics, |group, around| {
                    group.share.begin_fetch(&request, member, context, around)
                })?;
                Ok((group.to_owned(), member.into(), applied))
            });
        let (group, member, (partitions, results)) = match opened {
            Ok(opened) => opened,
            Err(code) => {
                return responses.send(
                    ShareFetchResponse::default().error_code(code),
                    context,
                    responder,
                    now,
                );
            }
        };
        let wait = Duration::from_millis(request.max_wait_ms.try_into().unwrap_or(0)).min(MAX_WAIT);
        let deadline = after(now, wait);
        self.0.push(Fetch {
            request,
            context,
            responder,
            group,
            member,
            partitions,
            results,
            deadline,
            next_expiry: None,
        });
    }

    /// Answers the fetches that have something to tell, or have waited long enough.
    pub(in crate::testkit::cluster) fn advance(
        &mut self,
        groups: &mut GroupCoordinator,
        topics: &Topics,
        responses: &mut Responses,
        now: Instant,
    ) {
        for mut fetch in std::mem::take(&mut self.0) {
            let id = fetch.group.clone();
            let (has_news, lock_duration) = groups.change_group(&id, topics, |group, around| {
                (group.share.acquire(&mut fetch, around), around.rules.lock_duration)
            });
            if has_news || fetch.partitions.is_empty() || fetch.deadline <= now {
                fetch.answer(lock_duration, topics, responses, now);
            } else {
                self.0.push(fetch);
            }
        }
    }

    pub(in crate::testkit::cluster) fn drop_all_of(&mut self, node: NodeId) {
        self.0.retain(|fetch| fetch.context.node != node);
    }

    pub(in crate::testkit::cluster) fn next_deadline(&self) -> Option<Instant> {
        earliest(self.0.iter().flat_map(|fetch| [Some(fetch.deadline), fetch.next_expiry]))
    }
}

impl Fetch {
    fn answer(self, lock_duration: Duration, topics: &Topics, responses: &mut Responses, now: Instant) {
        let mut response = ShareFetchResponse::default().throttle_time_ms(self.context.throttle_ms());
        let mut by_topic = BTreeMap::<Uuid, Vec<_>>::new();
        for ((id, index), result) in self.results {
            let name = topics.name_of("", id).unwrap_or_default();
            let hint = topics.hint(&name, index, result.error_code, &mut response.node_endpoints);
            by_topic.entry(id).or_default().push(result.partition_index(index).current_leader(hint));
        }
        let answers = by_topic
            .into_iter()
            .map(|(id, results)| ShareFetchTopicResponse::default().topic_id(id).partitions(results));
        let response =
            response.acquisition_lock_timeout_ms(millis(lock_duration)).responses(Vec::from_iter(answers));
        responses.send(response, self.context, self.responder, now);
    }
}

type Begun = (Vec<PartitionId>, BTreeMap<PartitionId, ShareFetchPartitionResponse>);

impl ShareGroup {
    /// Applies a fetch's acknowledgements and its changes to the session. Gives the partitions to fetch, and the results so far.
    fn begin_fetch(
        &mut self,
        request: &ShareFetchRequest,
        member: &str,
        context: Context,
        around: &Surroundings<'_>,
    ) -> Result<Begun, ErrorCode> {
        let epoch = request.share_session_epoch;
        let listed = request.topics.iter().flat_map(|topic| {
            topic.partitions.iter().map(|partition| {
                ((topic.topic_id, partition.partition_index), &partition.acknowledgement_batches)
            })
        });
        let acknowledging = listed.clone().filter(|(_, batches)| !batches.is_empty());
        require(epoch != OPENING || acknowledging.clone().next().is_none(), ErrorCode::INVALID_REQUEST)?;
        require(self.exists(), ErrorCode::SHARE_SESSION_NOT_FOUND)?;
        around
            .check_room(OVERHEAD * listed.clone().count())
            .map_err(|_| ErrorCode::SHARE_SESSION_LIMIT_REACHED)?;

        let session = self.sessions.advance(context.node, member, epoch, around.now)?;
        session.partitions.extend(listed.clone().map(|(id, _)| id));
        for topic in &request.forgotten_topics_data {
            for &index in &topic.partitions {
                session.partitions.remove(&(topic.topic_id, index));
            }
        }
        let only_acknowledges = epoch == CLOSING || request.is_renew_ack || request.max_bytes <= 0;
        let mut partitions =
            if only_acknowledges { Vec::new() } else { Vec::from_iter(session.partitions.iter().copied()) };
        // The partitions take turns at being first, or a backlog in one would starve the others.
        let first = epoch.unsigned_abs() as usize % partitions.len().max(1);
        partitions.rotate_left(first);

        let mut results = map_of(listed.map(|(id, _)| (id, ShareFetchPartitionResponse::default())));
        for (id, batches) in acknowledging {
            let acknowledged = self.acknowledge(id, member, batches, context, around);
            results.entry(id).or_default().acknowledge_error_code = code_of(&acknowledged);
        }
        if epoch == CLOSING {
            self.close_session(member, context, around);
        }
        Ok((partitions, results))
    }

    /// Says whether the fetch has got records, or an error.
    fn acquire(&mut self, fetch: &mut Fetch, around: &Surroundings<'_>) -> bool {
        let mut haul = Haul {
            records_left: fetch.request.max_records.max(1) as usize,
            bytes_left: fetch.request.max_bytes.clamp(0, MAX_RESPONSE) as usize,
            is_strict: fetch.request.share_acquire_mode == RECORD_LIMIT_MODE,
            is_empty: true,
            batches: Vec::new(),
            acquired: Vec::new(),
        };
        let mut has_error = false;
        fetch.next_expiry = None;
        for &id in &fetch.partitions {
            let partition = match led_partition(id, fetch.context, around.topics) {
                Ok(partition) => partition,
                Err(code) => {
                    fetch.results.entry(id).or_default().error_code = code;
                    has_error = true;
                    continue;
                }
            };
            let start = if around.rules.starts_at_earliest { partition.log.start } else { partition.log.end };
            let deliveries = self.partitions.entry(id).or_insert_with(|| Deliveries::starting_at(start));
            deliveries.acquire(&fetch.member, partition, &mut haul, around);
            fetch.next_expiry = earliest([fetch.next_expiry, deliveries.next_expiry()]);
            if !haul.acquired.is_empty() {
                let result = fetch.results.entry(id).or_default();
                result.records = Some(std::mem::take(&mut haul.batches).into());
                result.acquired_records = std::mem::take(&mut haul.acquired);
            }
        }
        has_error || !haul.is_empty
    }

    fn acknowledge(
        &mut self,
        id: PartitionId,
        member: &str,
        batches: &[AcknowledgementBatch],
        context: Context,
        around: &Surroundings<'_>,
    ) -> Result<(), ErrorCode> {
        led_partition(id, context, around.topics)?;
        self.partitions
            .get_mut(&id)
            .ok_or(ErrorCode::UNKNOWN_TOPIC_OR_PARTITION)?
            .acknowledge(member, batches, around)
    }

    fn close_session(&mut self, member: &str, context: Context, around: &Surroundings<'_>) {
        let own: BTreeSet<_> = self.sessions.close(context.node, member);
        for (_, deliveries) in self.partitions.iter_mut().filter(|(id, _)| own.contains(id)) {
            deliveries.release_all(member, around);
        }
    }
}

impl GroupCoordinator {
    pub(in crate::testkit::cluster) fn share_acknowledge(
        &mut self,
        request: &ShareAcknowledgeRequest,
        context: Context,
        topics: &Topics,
    ) -> ShareAcknowledgeResponse {
        let answered =
            identify(&request.group_id, &request.member_id, context, topics).and_then(|(group, member)| {
                require(request.share_session_epoch != OPENING, ErrorCode::INVALID_SHARE_SESSION_EPOCH)?;
                self.change_group(group, topics, |group, around| {
                    acknowledge_all(&mut group.share, request, member, context, around)
                })
            });
        let response = answered.unwrap_or_else(|code| ShareAcknowledgeResponse::default().error_code(code));
        response.throttle_time_ms(context.throttle_ms())
    }
}

fn acknowledge_all(
    group: &mut ShareGroup,
    request: &ShareAcknowledgeRequest,
    member: &str,
    context: Context,
    around: &Surroundings<'_>,
) -> Result<ShareAcknowledgeResponse, ErrorCode> {
    group.sessions.advance(context.node, member, request.share_session_epoch, around.now)?;
    let answers = Vec::from_iter(request.topics.iter().map(|topic| {
        let results = topic.partitions.iter().map(|partition| {
            let id = (topic.topic_id, partition.partition_index);
            let acknowledged =
                group.acknowledge(id, member, &partition.acknowledgement_batches, context, around);
            ShareAcknowledgePartitionResponse::default()
                .partition_index(id.1)
                .error_code(code_of(&acknowledged))
        });
        ShareAcknowledgeTopicResponse::default().topic_id(topic.topic_id).partitions(Vec::from_iter(results))
    }));
    if request.share_session_epoch == CLOSING {
        group.close_session(member, context, around);
    }
    Ok(ShareAcknowledgeResponse::default()
        .acquisition_lock_timeout_ms(millis(around.rules.lock_duration))
        .responses(answers))
}

/// The ids of the group and of the member.
fn identify<'a>(
    group: &'a Option<String>,
    member: &'a Option<String>,
    context: Context,
    topics: &Topics,
) -> Result<(&'a str, &'a str), ErrorCode> {
    context.injected()?;
    let named =
        |id: &'a Option<String>| id.as_deref().filter(|id| !id.is_empty()).ok_or(ErrorCode::INVALID_REQUEST);
    let group = named(group)?;
    topics.acls.check_group(context, AclOperation::Read, group)?;
    Ok((group, named(member)?))
}

fn led_partition(
    (id, index): PartitionId,
    context: Context,
    topics: &Topics,
) -> Result<&Partition, ErrorCode> {
    let name = topics.name_of("", id)?;
    topics.acls.check_topic(context, AclOperation::Read, &name)?;
    topics.partition(&name, index)?.check_leader(context.node, -1)
}
