//! Produce.

use super::LogStore;
use super::settings::WriteRules;
use super::topics::OFFSETS_TOPIC;
use crate::admin::AclOperation;
use crate::protocol::ErrorCode;
use crate::protocol::messages::{
    ProducePartition, ProducePartitionResponse, ProduceRequest, ProduceResponse, ProduceTopicResponse,
};
use crate::record::{Batch, Batches, Compression, Compressor, ProducerStamp};
use crate::server::Call;
use crate::testkit::cluster::request::{Context, Responses, code_of, require};
use crate::testkit::cluster::transactions::{Dialect, Identity, Participant, TransactionCoordinator};

impl LogStore {
    pub(in crate::testkit::cluster) fn produce(
        &mut self,
        call: Call<ProduceRequest>,
        context: Context,
        transactions: &mut TransactionCoordinator,
        responses: &mut Responses,
    ) {
        let request = call.request;
        let mut response = ProduceResponse::default().throttle_time_ms(context.throttle_ms());
        for topic in &request.topic_data {
            let name = self.topics.name_of(&topic.name, topic.topic_id);
            let mut results = Vec::new();
            for data in &topic.partition_data {
                let appended = name
                    .as_deref()
                    .map_err(|&code| code)
                    .and_then(|name| self.append(name, data, &request, context, transactions));
                let code = code_of(&appended);
                let hint = self.topics.hint(
                    name.as_deref().unwrap_or(""),
                    data.index,
                    code,
                    &mut response.node_endpoints,
                );
                let result = appended.unwrap_or_else(|code| {
                    ProducePartitionResponse::default().error_code(code).base_offset(-1)
                });
                results.push(result.index(data.index).current_leader(hint));
            }
            let answer = ProduceTopicResponse::default().name(topic.name.as_str()).topic_id(topic.topic_id);
            response.responses.push(answer.partition_responses(results));
        }

        let mut results = response.responses.iter().flat_map(|topic| &topic.partition_responses);
        if request.acks != 0 {
            responses.send(response, context, call.responder, self.clock.now());
        } else if results.any(|result| result.error_code.is_error()) {
            // Closing is the only way to tell such a producer.
            call.responder.close();
        } else if let Some(responder) = context.apply_to(call.responder) {
            responder.no_response();
        }
    }

    fn append(
        &mut self,
        topic: &str,
        data: &ProducePartition,
        request: &ProduceRequest,
        context: Context,
        transactions: &mut TransactionCoordinator,
    ) -> Result<ProducePartitionResponse, ErrorCode> {
        context.injected()?;
        self.topics.acls.check_topic(context, AclOperation::Write, topic)?;
        self.topics.partition(topic, data.index)?;
        require(!self.config.offsets_topic || topic != OFFSETS_TOPIC, ErrorCode::INVALID_TOPIC_EXCEPTION)?;
        let batch = only_batch(data.records.as_deref().unwrap_or_default(), context.version)?;
        require((-1..=1).contains(&request.acks), ErrorCode::INVALID_REQUIRED_ACKS)?;
        let replicas = &self.topics.partition(topic, data.index)?.check_leader(context.node, -1)?.replicas;
        let rules = self.topics.settings_of(topic, context.node).write_rules();
        let stopped = replicas.iter().filter(|&&node| !self.topics.is_running(node)).count();
        // As in Kafka 4, no more are required than the partition has.
        let has_enough = stopped == 0 || (replicas.len() - stopped) as i64 >= rules.min_in_sync;
        require(has_enough || request.acks != -1, ErrorCode::NOT_ENOUGH_REPLICAS)?;
        let records = self.check_contents(&batch, rules)?;
        if let Some(stamp) = batch.producer() {
            if stamp.transactional {
                self.check_transaction(topic, data.index, stamp, request, context, transactions)?;
            }
            let partition = self.topics.partition(topic, data.index)?;
            if let Some(offset) = partition.producers.check(stamp, records)? {
                return Ok(ProducePartitionResponse::default()
                    .base_offset(offset)
                    .log_start_offset(partition.log.start));
            }
            let is_open = partition.transactions.is_open(stamp.id);
            require(stamp.transactional || !is_open, ErrorCode::INVALID_TXN_STATE)?;
        }
        let append_time = rules.has_append_time.then(|| self.wall_time_ms());
        let recompressed = self.recompress(&batch, rules)?;
        let batch = recompressed.as_deref().map_or(batch, first_batch);
        let stamped = append_time.map(|time| batch.with_append_time(time));
        let partition = self.partition_to_change(topic, data.index)?;
        let base_offset = partition.append(&stamped.as_deref().map_or(batch, first_batch));
        let response = ProducePartitionResponse::default()
            .base_offset(base_offset)
            .log_start_offset(partition.log.start);
        Ok(response.log_append_time_ms(append_time.unwrap_or(-1)))
    }

    /// The batch in the topic's codec, if that is another.
    fn recompress(&mut self, batch: &Batch<'_>, rules: WriteRules) -> Result<Option<Vec<u8>>, ErrorCode> {
        let Some(codec) = rules.codec.filter(|&codec| batch.compression() != Ok(codec)) else {
            return Ok(None);
        };
        let mut compressor = Compressor::new(codec).map_err(|_| ErrorCode::UNSUPPORTED_COMPRESSION_TYPE)?;
        let bytes =
            batch.rewritten(&mut self.reader, &mut compressor, |_| true).ok_or(ErrorCode::INVALID_RECORD)?;
        require(bytes.len() as i64 <= rules.max_batch, ErrorCode::MESSAGE_TOO_LARGE)?;
        Ok(Some(bytes))
    }

    fn check_transaction(
        &mut self,
        topic: &str,
        index: i32,
        stamp: ProducerStamp,
        request: &ProduceRequest,
        context: Context,
        transactions: &mut TransactionCoordinator,
    ) -> Result<(), ErrorCode> {
        let id =
            request.transactional_id.as_deref().ok_or(ErrorCode::TRANSACTIONAL_ID_AUTHORIZATION_FAILED)?;
        self.topics.acls.check_transaction(context, AclOperation::Write, id)?;
        let partition = self.topics.partition_mut(topic, index)?;
        let epoch = partition.producers.epoch_of(stamp.id);
        if partition.transactions.is_open(stamp.id) && epoch == Some(stamp.epoch) {
            return Ok(());
        }
        partition.producers.note_attempt(stamp);
        let producer = Identity { id: stamp.id, epoch: stamp.epoch };
        let dialect = Dialect::of(context.version, 12);
        match transactions.admit_write(id, producer, Participant::Partition(topic.to_owned(), index), dialect)
        {
            // Older clients would not retry the true code.
            Err(ErrorCode::CONCURRENT_TRANSACTIONS) if dialect != Dialect::Kip890 => {
                Err(ErrorCode::NOT_ENOUGH_REPLICAS)
            }
            // Every transaction starts at 0, so even a producer that the partition does not know is checked.
            Ok(()) if dialect == Dialect::Kip890 && epoch.is_none() && stamp.base_sequence != 0 => {
                Err(ErrorCode::OUT_OF_ORDER_SEQUENCE_NUMBER)
            }
            admitted => admitted,
        }
    }

    /// Gives the number of records.
    fn check_contents(&mut self, batch: &Batch<'_>, rules: WriteRules) -> Result<i32, ErrorCode> {
        const INVALID: ErrorCode = ErrorCode::INVALID_RECORD;
        require(batch.base_offset() == 0, INVALID)?;
        require(batch.as_bytes().len() as i64 <= rules.max_batch, ErrorCode::MESSAGE_TOO_LARGE)?;
        batch.verify_checksum().map_err(|_| ErrorCode::CORRUPT_MESSAGE)?;
        let count = batch
            .record_count()
            .filter(|&count| count > 0 && i64::from(count) == batch.next_offset())
            .ok_or(INVALID)?;
        require(
            !batch.is_control() && batch.producer().is_none_or(|stamp| stamp.base_sequence >= 0),
            INVALID,
        )?;
        require(!batch.is_transactional() || batch.producer().is_some(), INVALID)?;

        let now = self.wall_time_ms();
        let allowed_times = now.saturating_sub(rules.max_past_ms)..=now.saturating_add(rules.max_future_ms);
        for (record, offset) in self.reader.records(batch).map_err(|_| INVALID)?.zip(0..) {
            let record = record.ok().filter(|record| record.offset() == offset).ok_or(INVALID)?;
            require(record.key().is_some() || !rules.needs_keys, INVALID)?;
            let is_timely = rules.has_append_time
                || record.timestamp() == -1
                || allowed_times.contains(&record.timestamp());
            require(is_timely, ErrorCode::INVALID_TIMESTAMP)?;
        }
        Ok(count)
    }
}

fn first_batch(bytes: &[u8]) -> Batch<'_> {
    Batches::new(bytes).flatten().next().expect("it was made from a batch")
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
