//! Fetch, which waits until it has enough to give.

use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::{Duration, Instant};

use super::LogStore;
use super::fetch_sessions::{is_session_error, refusal};
use super::log_store::WaitingFetch;
use super::partition::READ_COMMITTED;
use crate::admin::AclOperation;
use crate::common::after;
use crate::protocol::ErrorCode;
use crate::protocol::messages::{
    FetchPartition, FetchPartitionResponse, FetchRequest, FetchResponse, FetchTopicResponse,
};
use crate::server::Call;
use crate::testkit::cluster::request::{Context, Responses, code_of};

/// Kafka's `fetch.max.bytes`.
const MAX_RESPONSE: usize = 55 << 20;
/// Clients that do not read can tie up this much. Beyond it, each response has one batch.
const MAX_UNWRITTEN: usize = 256 << 20;
/// By then the connection has been closed as idle.
const MAX_WAIT_MS: i32 = 600_000;

/// How much of a response has been filled.
struct Room {
    used: usize,
    limit: usize,
}

impl LogStore {
    pub(in crate::testkit::cluster) fn fetch(
        &mut self,
        mut call: Call<FetchRequest>,
        context: Context,
        responses: &mut Responses,
    ) {
        let now = self.clock.now();
        let applied = match context.injected() {
            Err(code) if is_session_error(code) => Err(code),
            _ => self.fetch_sessions.apply(&mut call.request, context, now),
        };
        if let Err(code) = applied {
            return responses.send(refusal(code, context), context, call.responder, now);
        }
        let deadline = after(
            now,
            Duration::from_millis(call.request.max_wait_ms.min(MAX_WAIT_MS).try_into().unwrap_or(0)),
        );
        self.answer_or_wait(
            WaitingFetch { deadline, request: call.request, context, responder: call.responder },
            now,
            responses,
        );
    }

    /// Enforces retention, and answers the fetches that have enough or have waited long enough.
    pub(in crate::testkit::cluster) fn advance(&mut self, now: Instant, responses: &mut Responses) {
        let has_changed = self.changed_at.take().is_some();
        self.enforce_retention();
        for fetch in Vec::from_iter(self.fetches.extract_if(.., |fetch| has_changed || fetch.deadline <= now))
        {
            self.answer_or_wait(fetch, now, responses);
        }
    }

    fn answer_or_wait(&mut self, mut fetch: WaitingFetch, now: Instant, responses: &mut Responses) {
        let has_session = self.fetch_sessions.expand(&mut fetch.request, fetch.context);
        let (response, bytes) = self.read(&fetch.request, fetch.context);
        let mut results = response.responses.iter().flat_map(|topic| &topic.partitions);
        let is_final = response.responses.is_empty() && !has_session
            || results.any(|result| result.error_code.is_error());
        if is_final
            || fetch.deadline <= now
            || bytes >= fetch.request.min_bytes.min(fetch.request.max_bytes).try_into().unwrap_or(0)
        {
            let unwritten = Arc::clone(&self.unwritten);
            unwritten.fetch_add(bytes, Ordering::Relaxed);
            let responder =
                fetch.responder.when_written(move |_| _ = unwritten.fetch_sub(bytes, Ordering::Relaxed));
            let response = self.fetch_sessions.finish(&fetch.request, response, fetch.context, now);
            responses.send(response, fetch.context, responder, now);
        } else {
            self.fetches.push(fetch);
        }
    }

    /// Also gives the size of the batches in the response.
    fn read(&self, request: &FetchRequest, context: Context) -> (FetchResponse, usize) {
        let mut response = FetchResponse::default().throttle_time_ms(context.throttle_ms());
        let free = MAX_UNWRITTEN.saturating_sub(self.unwritten.load(Ordering::Relaxed));
        let mut room =
            Room { used: 0, limit: MAX_RESPONSE.min(free).min(request.max_bytes.try_into().unwrap_or(0)) };
        for topic in &request.topics {
            let name = self.topics.name_of(&topic.topic, topic.topic_id);
            let results = topic.partitions.iter().map(|wanted| {
                let result = name.as_deref().map_err(|&code| code).and_then(|name| {
                    self.read_partition(name, wanted, request.isolation_level, context, &mut room)
                });
                let code = code_of(&result);
                let hint = self.topics.hint(
                    name.as_deref().unwrap_or(""),
                    wanted.partition,
                    code,
                    &mut response.node_endpoints,
                );
                let failed = FetchPartitionResponse::default()
                    .error_code(code)
                    .high_watermark(-1)
                    .current_leader(hint);
                result.unwrap_or(failed).partition_index(wanted.partition)
            });
            let answer = FetchTopicResponse::default().topic(topic.topic.as_str()).topic_id(topic.topic_id);
            let answer = answer.partitions(Vec::from_iter(results));
            response.responses.push(answer);
        }
        (response, room.used)
    }

    fn read_partition(
        &self,
        topic: &str,
        wanted: &FetchPartition,
        isolation_level: i8,
        context: Context,
        room: &mut Room,
    ) -> Result<FetchPartitionResponse, ErrorCode> {
        context.injected()?;
        self.topics.acls.check_topic(context, AclOperation::Read, topic)?;
        let partition = self.topics.partition(topic, wanted.partition)?;
        let log = &partition.check_leader(context.node, wanted.current_leader_epoch)?.log;
        if !(log.start..=log.end).contains(&wanted.fetch_offset) {
            return Err(ErrorCode::OFFSET_OUT_OF_RANGE);
        }
        let limit =
            room.limit.saturating_sub(room.used).min(wanted.partition_max_bytes.try_into().unwrap_or(0));
        let mut records = Vec::new();
        let mut read_to = wanted.fetch_offset;
        let end = partition.readable_end(isolation_level);
        for (next_offset, batch) in log.from(wanted.fetch_offset).take_while(|&&(next, _)| next <= end) {
            // A response's first batch comes whole. After that Kafka cuts at the limit, and clients must cope.
            let is_first = room.used + records.len() == 0;
            let size =
                if is_first { batch.len() } else { batch.len().min(limit.saturating_sub(records.len())) };
            if size < batch.len() && records.is_empty() {
                break;
            }
            records.extend_from_slice(&batch[..size]);
            read_to = *next_offset;
            if records.len() >= limit {
                break;
            }
        }
        room.used += records.len();
        let aborted = (isolation_level == READ_COMMITTED).then(|| {
            if records.is_empty() {
                Vec::new()
            } else {
                partition.transactions.aborted_between(wanted.fetch_offset, read_to)
            }
        });
        Ok(FetchPartitionResponse::default()
            .high_watermark(log.end)
            .last_stable_offset(partition.last_stable_offset())
            .log_start_offset(log.start)
            .aborted_transactions(aborted)
            .records(records))
    }
}
