//! Produce and InitProducerId.

use std::time::{Duration, SystemTime};

use super::brokers::{Brokers, Context, code_of};
use crate::protocol::ErrorCode;
use crate::protocol::messages::{
    InitProducerIdRequest, InitProducerIdResponse, ProducePartition, ProducePartitionResponse,
    ProduceRequest, ProduceResponse, ProduceTopicResponse,
};
use crate::record::{Batch, Batches, Compression};
use crate::server::Call;

/// Kafka's `message.max.bytes`.
const MAX_BATCH: usize = 1_048_588;
/// Kafka's `message.timestamp.after.max.ms`.
const MAX_FUTURE: Duration = Duration::from_secs(3600);

impl Brokers {
    pub(super) fn produce(&mut self, call: Call<ProduceRequest>) {
        let (context, request) = (self.context(&call), call.request);
        let mut response = ProduceResponse::default().throttle_time_ms(context.throttle_ms());
        for topic in request.topic_data {
            let (name, mut results) = (self.topics.name_of(&topic.name, topic.topic_id), Vec::new());
            for data in &topic.partition_data {
                let appended = name
                    .as_deref()
                    .map_err(|&code| code)
                    .and_then(|name| self.append(name, data, request.acks, context));
                let (code, (base_offset, log_start)) = (code_of(&appended), appended.unwrap_or((-1, -1)));
                let hint = self.topics.hint(
                    name.as_deref().unwrap_or(""),
                    data.index,
                    code,
                    &mut response.node_endpoints,
                );
                let result = ProducePartitionResponse::default()
                    .index(data.index)
                    .error_code(code)
                    .current_leader(hint);
                results.push(result.base_offset(base_offset).log_start_offset(log_start));
            }
            let answer = ProduceTopicResponse::default().name(topic.name).topic_id(topic.topic_id);
            response.responses.push(answer.partition_responses(results));
        }

        let mut results = response.responses.iter().flat_map(|topic| &topic.partition_responses);
        if request.acks != 0 {
            self.answer(response, context, call.responder);
        } else if results.any(|result| result.error_code.is_error()) {
            // Closing is the only way to tell such a producer.
            call.responder.close();
        } else if let Some(responder) = context.apply_to(call.responder) {
            responder.no_response();
        }
    }

    /// Gives the batch's base offset and the log's start.
    fn append(
        &mut self,
        topic: &str,
        data: &ProducePartition,
        acks: i16,
        context: Context,
    ) -> Result<(i64, i64), ErrorCode> {
        context.injected()?;
        self.topics.partition(topic, data.index)?;
        let batch = only_batch(data.records.as_deref().unwrap_or_default(), context.version)?;
        require((-1..=1).contains(&acks), ErrorCode::INVALID_REQUIRED_ACKS)?;
        self.topics.partition(topic, data.index)?.check_leader(context.node, -1)?;
        let records = self.check_contents(&batch)?;

        let partition = self.partition_to_change(topic, data.index)?;
        if let Some(stamp) = batch.producer() {
            if let Some(offset) = partition.producers.check(stamp, records)? {
                return Ok((offset, partition.log.start));
            }
            partition.producers.record(stamp, records, partition.log.end);
        }
        Ok((partition.log.append(&batch, partition.epoch), partition.log.start))
    }

    /// Gives the number of records.
    fn check_contents(&mut self, batch: &Batch<'_>) -> Result<i32, ErrorCode> {
        const INVALID: ErrorCode = ErrorCode::INVALID_RECORD;
        require(batch.base_offset() == 0, INVALID)?;
        require(batch.as_bytes().len() <= MAX_BATCH, ErrorCode::MESSAGE_TOO_LARGE)?;
        batch.verify_checksum().map_err(|_| ErrorCode::CORRUPT_MESSAGE)?;
        let count = batch
            .record_count()
            .filter(|&count| count > 0 && i64::from(count) == batch.next_offset())
            .ok_or(INVALID)?;
        require(
            !batch.is_control() && batch.producer().is_none_or(|stamp| stamp.base_sequence >= 0),
            INVALID,
        )?;
        // With no coordinator, no transaction can be open.
        require(!batch.is_transactional(), ErrorCode::INVALID_TXN_STATE)?;

        let latest =
            (self.clock.wall_time() + MAX_FUTURE).duration_since(SystemTime::UNIX_EPOCH).unwrap_or_default();
        for (record, offset) in self.reader.records(batch).map_err(|_| INVALID)?.zip(0..) {
            let record = record.ok().filter(|record| record.offset() == offset).ok_or(INVALID)?;
            require(record.timestamp() <= latest.as_millis() as i64, ErrorCode::INVALID_TIMESTAMP)?;
        }
        Ok(count)
    }

    pub(super) fn init_producer_id(
        &mut self,
        request: &InitProducerIdRequest,
        context: Context,
    ) -> InitProducerIdResponse {
        let response = InitProducerIdResponse::default().throttle_time_ms(context.throttle_ms());
        let is_whole = (request.producer_id == -1) == (request.producer_epoch == -1);
        let outcome = context.injected().and(require(is_whole, ErrorCode::INVALID_REQUEST));
        match outcome.and(require(request.transactional_id.is_none(), ErrorCode::NOT_COORDINATOR)) {
            Err(code) => response.error_code(code).producer_epoch(-1),
            Ok(()) => {
                self.next_producer_id += 1;
                response.producer_id(self.next_producer_id - 1)
            }
        }
    }
}

fn only_batch(bytes: &[u8], version: i16) -> Result<Batch<'_>, ErrorCode> {
    let mut batches = Batches::new(bytes);
    let batch = batches.next().ok_or(ErrorCode::INVALID_RECORD)?.map_err(|_| ErrorCode::CORRUPT_MESSAGE)?;
    require(batch.magic() == 2 && batches.remainder().is_empty(), ErrorCode::INVALID_RECORD)?;
    require(
        version >= 7 || batch.compression() != Ok(Compression::Zstd),
        ErrorCode::UNSUPPORTED_COMPRESSION_TYPE,
    )?;
    Ok(batch)
}

fn require(holds: bool, otherwise: ErrorCode) -> Result<(), ErrorCode> {
    if holds { Ok(()) } else { Err(otherwise) }
}
