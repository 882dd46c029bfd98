//! What a fetch's ending does to its partitions.

use std::time::Instant;

use super::aborted::Aborted;
use super::hand_over::is_newly_at_end;
use super::oversize::size_of_refused_response;
use super::session::Session;
use super::{Broker, Fetcher, InFlight};
use crate::client::RequestError;
use crate::common::{NodeId, after};
use crate::consumer::context::{Context, Retry};
use crate::consumer::topics::follow_partition;
use crate::consumer::{ConsumerError, IsolationLevel, OperationError, TopicPartition, positions};
use crate::protocol::ErrorCode;
use crate::protocol::messages::{FetchPartitionResponse, FetchResponse, NodeEndpoint};
use crate::record::RecordErrorKind;

/// One response's circumstances.
struct Source<'a> {
    node: NodeId,
    endpoints: &'a [NodeEndpoint],
    /// One backoff for all its partitions, so that they come back together.
    retry: Option<Retry>,
}

impl Fetcher {
    pub(in crate::consumer) fn collect(&mut self, cx: &mut Context) {
        self.arrived = 0;
        let is_done = |fetch: &mut InFlight| fetch.future.is_done();
        while let Some((node, mut fetch)) =
            self.brokers.iter_mut().find_map(|(&node, it)| Some((node, it.in_flight.take_if(is_done)?)))
        {
            let Some(ending) = fetch.future.take() else { continue };
            let arrived_before = self.arrived;
            let is_answered = ending.is_ok();
            let refused_size = ending.as_ref().err().and_then(size_of_refused_response);
            let is_fruitful = self.on_ending(node, ending, &fetch, cx);
            if let Some(broker) = self.brokers.get_mut(&node) {
                broker.speed.on_response(
                    self.arrived - arrived_before,
                    cx.now.saturating_duration_since(fetch.sent_at),
                );
                let mut has_progress = is_fruitful;
                if let Some(size) = refused_size {
                    on_oversize(broker, fetch.suspect, size, cx);
                } else if let Some(suspect) = fetch.suspect.filter(|_| is_answered) {
                    broker.suspects.clear(&suspect);
                    has_progress = true;
                }
                broker.retry = if has_progress { Retry::default() } else { cx.backed_off(broker.retry) };
            }
            cx.assignment.needs_fetch = true;
        }
    }

    /// Says whether the next fetch may follow at once, with no risk of a spin.
    fn on_ending(
        &mut self,
        node: NodeId,
        ending: Result<FetchResponse, RequestError>,
        fetch: &InFlight,
        cx: &mut Context,
    ) -> bool {
        let sent_at = fetch.sent_at;
        let Some(broker) = self.brokers.get_mut(&node) else { return true };
        let session = &mut broker.session;
        let mut response = match ending {
            Ok(response) => response,
            // It waited for a poll that the caller was slow to make, which is no fault of the broker's.
            Err(RequestError::Expired { problem: None, .. }) => {
                session.restart();
                return true;
            }
            Err(error) => {
                session.restart();
                on_failure(session, &error.clone().into(), sent_at, cx);
                cx.client.metadata_mut().request_update();
                for partition in session.members.keys() {
                    cx.assignment
                        .partitions
                        .get_mut(partition)
                        .into_iter()
                        .for_each(|state| state.replica = None);
                    if !error.is_retriable() && cx.assignment.partitions.contains_key(partition) {
                        positions::on_refusal(partition, error.clone().into(), cx);
                    }
                }
                return false;
            }
        };
        let had_session = session.id != 0;
        let results = match session.on_response(&mut response) {
            Ok(results) => results,
            Err(code) => {
                on_failure(session, &code.into(), sent_at, cx);
                // A broker that is short of room drops sessions as a matter of course.
                if code == ErrorCode::FETCH_SESSION_ID_NOT_FOUND {
                    return had_session;
                }
                log::debug!("a fetch from broker {node} ended with {code}");
                cx.client.metadata_mut().request_update();
                return false;
            }
        };

        let waited = cx.now.saturating_duration_since(sent_at);
        let mut is_fruitful = waited >= cx.config.fetch_max_wait / 2 || response.throttle_time_ms > 0;
        let (mut source, mut largest) =
            (Source { node, endpoints: &response.node_endpoints, retry: None }, None);
        let served = results
            .iter()
            .filter(|(_, result)| result.records.as_ref().is_some_and(|it| !it.is_empty()))
            .count();
        let arrived_before = self.arrived;
        for (partition, result) in results {
            let Some(member) = session.members.get_mut(&partition) else { continue };
            let is_committed = cx.config.isolation_level == IsolationLevel::ReadCommitted;
            let end = if is_committed { result.last_stable_offset } else { result.high_watermark };
            member.end = Some(end).filter(|&end| end >= 0 && !result.error_code.is_error());
            member.has_failed = result.error_code.is_error();
            let offset = member.wanted.offset;
            let Some(state) = cx
                .assignment
                .current(&partition, member.generation)
                .filter(|state| state.fetch_offset() == Some(offset))
            else {
                is_fruitful = true;
                continue;
            };
            let records = result.records.clone().filter(|records| !records.is_empty());
            if result.error_code.is_error() {
                // Its own backoff keeps it from spinning, so the others need not wait.
                (state.last_served, is_fruitful) = (cx.counters.fetches, true);
                on_error(&partition, offset, &result, &mut source, cx);
            } else if let Some(records) = records {
                (state.last_served, state.retry, state.reported_error) =
                    (cx.counters.fetches, Retry::default(), None);
                state.binding.confirm();
                cx.counters.bytes_fetched += records.len() as u64;
                self.arrived += records.len();
                let aborted = result
                    .aborted_transactions
                    .filter(|_| is_committed)
                    .map(Aborted::new)
                    .unwrap_or_default();
                largest = largest.max(state.buffer.push(records, offset, aborted));
                cx.assignment.enqueue(&partition);
            } else if let Some(replica) =
                result.preferred_read_replica.known().filter(|&replica| replica != node)
            {
                let is_known = cx.client.metadata().cluster().node(replica).is_some();
                is_fruitful |= is_known && state.leader == Some(node) && state.retry.not_before.is_none();
                state.replica = is_known.then(|| (replica, after(cx.now, cx.config.client.metadata_max_age)));
                if !is_known {
                    cx.client.metadata_mut().request_update();
                }
            }
        }

        let lagging =
            session.members.values().filter(|member| member.end > Some(member.wanted.offset)).count();
        let had_room = self.arrived - arrived_before <= fetch.max_bytes / 2
            && largest.is_some_and(|batch| batch <= fetch.partition_max_bytes);
        if lagging <= served {
            broker.serves_in_turn = false;
        } else if had_room {
            broker.serves_in_turn = true;
        }
        review_stalls(session, largest.is_some(), cx);
        for (partition, member) in &session.members {
            if let Some(state) =
                cx.assignment.current(partition, member.generation).filter(|_| member.end.is_some())
            {
                (state.end, state.is_end_fresh) = (member.end, true);
                state.binding.confirm();
                if cx.config.partition_end_events && is_newly_at_end(state) {
                    cx.assignment.enqueue(partition);
                }
            }
        }
        self.largest_batch = largest.unwrap_or(self.largest_batch);
        is_fruitful || largest.is_some()
    }
}

/// A response was larger than `max_receive_size`. `suspect` is the partition, if only that one was asked for.
fn on_oversize(broker: &mut Broker, suspect: Option<TopicPartition>, size: usize, cx: &mut Context) {
    let Some(partition) = suspect else {
        return broker.suspects.on_oversize(broker.session.members.keys());
    };
    let is_current = broker.session.wanted_still(&cx.assignment).next().is_some();
    let Some(state) = cx.assignment.partitions.get_mut(&partition).filter(|_| is_current) else { return };
    if state.buffer.len() > 0 {
        // The records before the batch go to the application first.
        state.buffer.must_drain = true;
    } else if let Some(offset) = state.fetch_offset()
        && broker.suspects.is_confirmed(&partition, size)
    {
        let limit = cx.config.client.selector.max_receive_size;
        let error = RecordErrorKind::NotReceivable { size, limit }.at(offset);
        positions::stop(&partition, cx);
        cx.report(ConsumerError::Unreadable {
            partition,
            offset,
            error,
            resume_at: offset.saturating_add(1),
        });
    }
}

/// An incremental response leaves out the partitions with no news, so every member of the session is looked at.
fn review_stalls(session: &Session, has_records: bool, cx: &mut Context) {
    for (partition, member) in session.members.iter().filter(|(_, member)| !member.has_failed) {
        // A response that is full of others' records may pass a partition over. An empty one has no such excuse.
        let is_withheld = !has_records && member.end > Some(member.wanted.offset);
        if !is_withheld && !cx.stalls.has_any() {
            continue;
        }
        match cx.assignment.current(partition, member.generation).filter(|state| state.is_readable()) {
            Some(_) if is_withheld => {
                let error = OperationError::protocol("the broker has later records, and sends none");
                cx.stalls.on_error(partition, error, cx.now);
            }
            Some(_) => cx.stalls.on_progress(partition),
            None => {}
        }
    }
}

/// The whole fetch has failed.
fn on_failure(session: &Session, error: &OperationError, sent_at: Instant, cx: &mut Context) {
    let since = after(sent_at, cx.config.fetch_max_wait).min(cx.now);
    for partition in session.wanted_still(&cx.assignment) {
        cx.stalls.on_error(partition, error.clone(), since);
    }
}

fn on_error(
    partition: &TopicPartition,
    offset: i64,
    result: &FetchPartitionResponse,
    source: &mut Source<'_>,
    cx: &mut Context,
) {
    let Some(state) = cx.assignment.partitions.get_mut(partition) else { return };
    let (code, retry, is_leader) = (result.error_code, state.retry, state.leader == Some(source.node));
    if state.is_readable() {
        cx.stalls.on_error(partition, OperationError::broker(code, Some(partition), None), cx.now);
    }
    log::debug!("broker {} answered {code} to a fetch of {partition}", source.node);
    state.replica = None;
    match code {
        // What is buffered may be all that is left of these records, so it is handed over first.
        ErrorCode::OFFSET_OUT_OF_RANGE | ErrorCode::CORRUPT_MESSAGE
            if is_leader && state.buffer.len() > 0 =>
        {
            state.buffer.must_drain = true;
            return cx.stalls.on_idle(partition);
        }
        ErrorCode::OFFSET_OUT_OF_RANGE if is_leader => {
            return positions::on_out_of_range(partition.clone(), offset, cx);
        }
        ErrorCode::CORRUPT_MESSAGE if is_leader => {
            let error = RecordErrorKind::Malformed("the broker finds it corrupt").at(offset);
            positions::stop(partition, cx);
            return cx.report(ConsumerError::Unreadable {
                partition: partition.clone(),
                offset,
                error,
                resume_at: offset.saturating_add(1),
            });
        }
        ErrorCode::OFFSET_OUT_OF_RANGE | ErrorCode::CORRUPT_MESSAGE | ErrorCode::UNKNOWN_SERVER_ERROR => {}
        ErrorCode::NOT_LEADER_OR_FOLLOWER | ErrorCode::FENCED_LEADER_EPOCH => {
            let metadata = cx.client.metadata_mut();
            if metadata.apply_leader_hint(
                partition.topic(),
                partition.partition,
                &result.current_leader,
                source.endpoints,
            ) {
                follow_partition(partition, cx);
                return;
            }
        }
        _ if !code.is_retriable() => {
            positions::on_refusal(partition, OperationError::broker(code, Some(partition), None), cx);
            return;
        }
        _ => cx.client.metadata_mut().request_update(),
    }
    let retry = *source.retry.get_or_insert_with(|| cx.backed_off(retry));
    cx.assignment.partitions.get_mut(partition).into_iter().for_each(|state| state.retry = retry);
}
