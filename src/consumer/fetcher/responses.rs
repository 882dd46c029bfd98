//! What the result of a fetch does to its broker and to its partitions.

use std::time::Instant;

use super::broker::{Broker, FetchSettings, InFlight};
use super::oversize::size_of_refused_response;
use crate::client::{IsolationLevel, Network, RequestError};
use crate::common::{NodeId, Retry, TopicPartition, after};
use crate::consumer::assignment::{Assignment, PartitionState};
use crate::fetch::{Aborted, Budget};
use crate::group::{ConsumerError, OperationError};
use crate::protocol::ErrorCode;
use crate::protocol::messages::{FetchPartitionResponse, FetchResponse, NodeEndpoint};
use crate::record::RecordErrorKind;

/// What the responses of one turn have brought, beside the records that are now in the partitions' buffers.
#[derive(Default)]
pub(super) struct Arrival {
    /// How many fetches there have been.
    pub(super) fetch_count: u64,
    pub(super) bytes: usize,
    pub(super) largest_batch: Option<usize>,
    pub(super) errors: Vec<ConsumerError>,
    pub(super) out_of_range: Vec<(TopicPartition, i64)>,
}

/// Reads the result of the broker's fetch, if it has finished.
pub(super) fn read_response(
    node: NodeId,
    broker: &mut Broker,
    settings: &FetchSettings,
    budget: &Budget,
    arrival: &mut Arrival,
    assignment: &mut Assignment,
    network: &mut Network,
) {
    let Some(mut fetch) = broker.in_flight.take_if(|fetch| fetch.future.is_done()) else { return };
    let Some(result) = fetch.future.take() else { return };
    let mut reader =
        Reader { node, broker, settings, budget, arrival, assignment, network, partition_retry: None };
    let may_follow_at_once = match result {
        Ok(response) => reader.on_response(response, &fetch),
        Err(error) => reader.on_failure(error, &fetch),
    };
    broker.retry = if may_follow_at_once { Retry::default() } else { network.backed_off(broker.retry) };
}

/// Lives for one response.
struct Reader<'a> {
    node: NodeId,
    broker: &'a mut Broker,
    settings: &'a FetchSettings,
    budget: &'a Budget,
    arrival: &'a mut Arrival,
    assignment: &'a mut Assignment,
    network: &'a mut Network,
    /// One backoff for all the partitions that have failed, so that they come back together.
    partition_retry: Option<Retry>,
}

impl Reader<'_> {
    /// Returns whether the next fetch may follow at once, with no risk of a spin.
    fn on_failure(&mut self, error: RequestError, fetch: &InFlight) -> bool {
        self.broker.session.restart();
        // It waited for a poll that the application was slow to make, which is no fault of the broker's.
        if let RequestError::Expired { problem: None, .. } = error {
            return true;
        }
        self.note_stalls(&error.clone().into(), fetch.sent_at);
        self.network.metadata_mut().request_update();
        for partition in Vec::from_iter(self.broker.session.members().keys().cloned()) {
            self.assignment.update(&partition, |state| state.set_read_replica(None));
            if !error.is_retriable() {
                self.arrival.errors.extend(self.assignment.on_refusal(&partition, error.clone().into()));
                self.back_off(&partition);
            }
        }
        match (size_of_refused_response(&error), &fetch.suspect) {
            (Some(size), Some(suspect)) => self.on_oversize(suspect, size),
            (Some(_), None) => self.broker.suspects.on_oversize(self.broker.session.members().keys()),
            (None, _) => {}
        }
        false
    }

    /// Returns whether the next fetch may follow at once, with no risk of a spin.
    fn on_response(&mut self, mut response: FetchResponse, fetch: &InFlight) -> bool {
        if let Some(suspect) = &fetch.suspect {
            self.broker.suspects.clear(suspect);
        }
        let had_session = self.broker.session.id() != 0;
        let results = match self.broker.session.on_response(&mut response) {
            Ok(results) => results,
            Err(code) => {
                log::debug!("a fetch from broker {} failed with {code}", self.node);
                self.note_stalls(&code.into(), fetch.sent_at);
                // A broker that is short of room drops sessions as a matter of course.
                if code == ErrorCode::FETCH_SESSION_ID_NOT_FOUND {
                    return had_session || fetch.suspect.is_some();
                }
                self.network.metadata_mut().request_update();
                return fetch.suspect.is_some();
            }
        };

        let waited = self.network.now().saturating_duration_since(fetch.sent_at);
        let has_waited = waited >= fetch.max_wait / 2 || response.throttle_time_ms > 0;
        let served = results
            .iter()
            .filter(|(_, result)| result.records.as_ref().is_some_and(|it| !it.is_empty()))
            .count();
        let bytes_before = self.arrival.bytes;
        let mut largest = None;
        let mut has_news = false;
        for (partition, result) in results {
            has_news |= self.on_result(&partition, result, &response.node_endpoints, &mut largest);
        }
        let bytes = self.arrival.bytes - bytes_before;
        self.broker.speed.on_response(bytes, waited);
        self.arrival.largest_batch = largest.or(self.arrival.largest_batch);

        let behind = self.broker.session.active().filter(|(_, member)| member.is_behind()).count();
        let had_room =
            bytes <= fetch.max_bytes / 2 && largest.is_some_and(|batch| batch <= fetch.partition_max_bytes);
        if behind <= served {
            self.broker.serves_in_turn = false;
        } else if had_room {
            self.broker.serves_in_turn = true;
        }
        self.review_active(largest.is_some());
        has_waited || has_news || largest.is_some() || fetch.suspect.is_some()
    }

    /// Returns whether, records aside, the result changes what the next fetch asks for.
    fn on_result(
        &mut self,
        partition: &TopicPartition,
        mut result: FetchPartitionResponse,
        endpoints: &[NodeEndpoint],
        largest: &mut Option<usize>,
    ) -> bool {
        let reads_committed = self.settings.isolation_level == IsolationLevel::ReadCommitted;
        let end = if reads_committed { result.last_stable_offset } else { result.high_watermark };
        let end = result.error_code.into_result().map(|()| end);
        let Some(asked) = self.broker.session.on_result(partition, end) else { return false };
        let state = self.assignment.current(partition, asked.generation);
        let Some(state) = state.filter(|state| state.fetch_offset() == Some(asked.offset)) else {
            return true;
        };
        if result.error_code.is_error() {
            // Its own backoff keeps it from spinning, so the others need not wait.
            self.on_error(partition, asked.offset, &result, endpoints);
            return true;
        }
        if let Some(records) = result.records.take().filter(|records| !records.is_empty()) {
            self.arrival.bytes += records.len();
            let records = self.budget.keep(records);
            let aborted = result.aborted_transactions.filter(|_| reads_committed).map(Aborted::new);
            let push = |state: &mut PartitionState| {
                state.on_records(records, aborted.unwrap_or_default(), self.arrival.fetch_count)
            };
            *largest = self.assignment.update(partition, push).flatten().max(*largest);
            return false;
        }
        let Some(replica) = result.preferred_read_replica.known().filter(|&replica| replica != self.node)
        else {
            return false;
        };
        let is_known = self.network.cluster().node(replica).is_some();
        // A follower that redirects, or a leader that does so after the follower has failed, could cause a spin.
        let is_first_redirect =
            state.source().leader == Some(self.node) && state.retry().not_before().is_none();
        let until = after(self.network.now(), self.settings.common.client.metadata_max_age);
        self.assignment
            .update(partition, |state| state.set_read_replica(is_known.then_some((replica, until))));
        if !is_known {
            self.network.metadata_mut().request_update();
        }
        is_known && is_first_redirect
    }

    fn on_error(
        &mut self,
        partition: &TopicPartition,
        offset: i64,
        result: &FetchPartitionResponse,
        endpoints: &[NodeEndpoint],
    ) {
        let code = result.error_code;
        log::debug!("broker {} answered {code} to a fetch of {partition}", self.node);
        let Ok(state) = self.assignment.get(partition) else { return };
        let is_leader = state.source().leader == Some(self.node);
        let error = OperationError::broker(code, Some(partition), None);
        if state.is_readable() {
            self.assignment.stalls().on_error(partition, error.clone(), self.network.now());
        }
        self.assignment.update(partition, |state| state.on_fetch_error(self.arrival.fetch_count));
        match code {
            ErrorCode::OFFSET_OUT_OF_RANGE | ErrorCode::CORRUPT_MESSAGE if is_leader => {
                // What is buffered may be all that is left of those records, so the application gets it first.
                if self.assignment.update(partition, PartitionState::drain_before_fetching) == Some(true) {
                    self.assignment.stalls().on_idle(partition);
                } else if code == ErrorCode::OFFSET_OUT_OF_RANGE {
                    self.arrival.out_of_range.push((partition.clone(), offset));
                } else {
                    self.stop(partition, offset, RecordErrorKind::Malformed("the broker finds it corrupt"));
                }
                return;
            }
            ErrorCode::OFFSET_OUT_OF_RANGE | ErrorCode::CORRUPT_MESSAGE | ErrorCode::UNKNOWN_SERVER_ERROR => {
            }
            ErrorCode::NOT_LEADER_OR_FOLLOWER | ErrorCode::FENCED_LEADER_EPOCH => {
                let metadata = self.network.metadata_mut();
                if metadata.apply_leader_hint(
                    partition.topic(),
                    partition.partition,
                    &result.current_leader,
                    endpoints,
                ) {
                    self.assignment.follow(partition, metadata, false);
                    return;
                }
            }
            _ if code.is_retriable() => self.network.metadata_mut().request_update(),
            _ => self.arrival.errors.extend(self.assignment.on_refusal(partition, error)),
        }
        self.back_off(partition);
    }

    fn back_off(&mut self, partition: &TopicPartition) {
        self.assignment.update(partition, |state| {
            let retry = self.partition_retry.get_or_insert_with(|| self.network.backed_off(state.retry()));
            state.set_retry(*retry);
        });
    }

    /// The response for this partition alone was larger than `max_receive_size`.
    fn on_oversize(&mut self, partition: &TopicPartition, size: usize) {
        let is_current = !self.broker.awaiting(self.assignment).is_empty();
        // The records before the batch go to the application first.
        if is_current
            && self.assignment.update(partition, PartitionState::drain_before_fetching) == Some(false)
            && let Some(offset) = self.assignment.get(partition).ok().and_then(PartitionState::fetch_offset)
            && self.broker.suspects.is_confirmed(partition, size)
        {
            let limit = self.settings.common.client.selector.max_receive_size;
            self.stop(partition, offset, RecordErrorKind::NotReceivable { size, limit });
        }
    }

    fn stop(&mut self, partition: &TopicPartition, offset: i64, problem: RecordErrorKind) {
        self.assignment.update(partition, PartitionState::stop);
        self.arrival.errors.push(ConsumerError::Unreadable {
            partition: partition.clone(),
            offset,
            error: problem.at(offset),
            resume_at: offset.saturating_add(1),
        });
    }

    /// An incremental response leaves out the partitions with no news, which says that they are well and where they end.
    fn review_active(&mut self, has_records: bool) {
        for (partition, member) in self.broker.session.active() {
            let Some(state) = self.assignment.current(partition, member.wanted.generation) else { continue };
            // A response that is full of others' records may pass a partition over. An empty one has no such excuse.
            if state.is_readable() && member.is_behind() && !has_records {
                let error = OperationError::protocol("the broker has later records, and sends none");
                self.assignment.stalls().on_error(partition, error, self.network.now());
            } else if state.is_readable() {
                self.assignment.stalls().on_progress(partition);
            }
            if let Some(end) = member.end {
                self.assignment.update(partition, |state| state.on_end_of_log(end));
            }
        }
    }

    /// The whole fetch has failed.
    fn note_stalls(&mut self, error: &OperationError, sent_at: Instant) {
        let since = after(sent_at, self.settings.common.fetch_max_wait).min(self.network.now());
        for partition in self.broker.awaiting(self.assignment) {
            self.assignment.stalls().on_error(&partition, error.clone(), since);
        }
    }
}
