use super::*;

/// A new topic of two partitions, and a new name that serves as transactional id and as group id.
pub(super) struct Rig<'a, 'b> {
    pub(super) kafka: &'a mut Kafka<'b>,
    pub(super) topic: Topic,
    pub(super) id: String,
    pub(super) coordinator: Node,
    group_coordinator: Node,
    /// Whether `transaction.version` is 2 or more.
    pub(super) has_kip_890: bool,
    /// Whether a leader asks the coordinator if a partition is in the transaction, before it takes a write.
    pub(super) verifies_partitions: bool,
}

impl<'a, 'b> Rig<'a, 'b> {
    pub(super) fn new(kafka: &'a mut Kafka<'b>) -> Self {
        let (topic, id, node) = (kafka.create_topic("transacted", 2), unique("txn"), kafka.any_node());
        let [group_coordinator, coordinator] = [0, 1].map(|key_type| {
            kafka.eventually(|kafka| {
                let request = FindCoordinatorRequest::default().key(&*id).key_type(key_type);
                let found = kafka.call(&node, request).unwrap();
                found.error_code.into_result().ok()?;
                Some(Node::new(found.node_id, found.host, found.port as u16))
            })
        });
        let wanted = vec![MetadataRequestTopic::default().name(&*topic.name)];
        let metadata = MetadataRequest::default().allow_auto_topic_creation(false).topics(wanted);
        for node in [&coordinator, &group_coordinator] {
            kafka.eventually(|kafka| {
                kafka.call(node, metadata.clone()).unwrap().topics[0].error_code.into_result().ok()
            });
        }
        kafka.eventually(|kafka| {
            let response = kafka.call(&group_coordinator, OffsetFetchRequest::default().group_id(&*id));
            response.unwrap().error_code.into_result().ok()
        });
        let hello = ApiVersionsRequest::default().client_software_name("test").client_software_version("1");
        let features = kafka.call(&node, hello).unwrap().finalized_features;
        let has_kip_890 = features
            .iter()
            .any(|feature| feature.name == "transaction.version" && feature.max_version_level >= 2);
        let verifies_partitions = !kafka.is_before(3, 6);
        let mut rig =
            Self { kafka, topic, id, coordinator, group_coordinator, has_kip_890, verifies_partitions };
        rig.until(|rig| rig.end(3, (0, 0), ABORT) == Err(Code::INVALID_PRODUCER_ID_MAPPING));
        rig
    }

    #[track_caller]
    pub(super) fn until(&mut self, mut is_done: impl FnMut(&mut Self) -> bool) {
        let started = Instant::now();
        while !is_done(self) {
            assert!(started.elapsed() < PATIENCE, "the cluster never got there");
            std::thread::sleep(Duration::from_millis(5));
        }
    }

    /// Asks again while the last transaction's markers are on their way, or a coordinator is loading.
    pub(super) fn settled<T>(
        &mut self,
        mut ask: impl FnMut(&mut Self) -> Result<T, Code>,
    ) -> Result<T, Code> {
        let passing = [
            Code::CONCURRENT_TRANSACTIONS,
            Code::NOT_ENOUGH_REPLICAS,
            Code::COORDINATOR_LOAD_IN_PROGRESS,
            Code::COORDINATOR_NOT_AVAILABLE,
        ];
        let mut answer = Err(Code::NONE);
        self.until(|rig| {
            answer = ask(rig);
            !answer.as_ref().is_err_and(|code| passing.contains(code))
        });
        answer
    }

    /// A broker that lacks the versions with TRANSACTION_ABORTABLE must give the same answers in its newest.
    fn or_older(&mut self, api: ApiKey, version: i16) -> i16 {
        if self.kafka.is_before(3, 8) { version.min(self.kafka.newest_version(api)) } else { version }
    }

    pub(super) fn call<R: Sendable>(&mut self, request: R) -> R::Response {
        self.kafka.call(&self.coordinator, request).unwrap()
    }

    pub(super) fn call_group<R: Sendable>(&mut self, request: R) -> R::Response {
        self.kafka.call(&self.group_coordinator, request).unwrap()
    }

    pub(super) fn init_request(&self, (id, epoch): Identity) -> InitProducerIdRequest {
        let request = InitProducerIdRequest::default().transactional_id(&*self.id);
        request.transaction_timeout_ms(60_000).producer_id(id).producer_epoch(epoch)
    }

    pub(super) fn init_once(&mut self, request: InitProducerIdRequest) -> Result<Identity, Code> {
        let response = self.call(request);
        response.error_code.into_result().map(|()| (response.producer_id, response.producer_epoch))
    }

    pub(super) fn init(&mut self, claimed: Identity) -> Result<Identity, Code> {
        self.settled(|rig| rig.init_once(rig.init_request(claimed)))
    }

    pub(super) fn add_once(&mut self, version: i16, (id, epoch): Identity, partitions: &[i32]) -> Vec<Code> {
        let topic =
            AddPartitionsToTxnTopic::default().name(&*self.topic.name).partitions(partitions.to_vec());
        let request = AddPartitionsToTxnRequest::default()
            .v3_and_below_transactional_id(&*self.id)
            .v3_and_below_producer_id(id)
            .v3_and_below_producer_epoch(epoch)
            .v3_and_below_topics(vec![topic]);
        let mut response = self.call(in_version(version, request));
        let mut results = response.results_by_topic_v3_and_below.remove(0).results_by_partition;
        results.sort_by_key(|result| result.partition_index);
        results.iter().map(|result| result.partition_error_code).collect()
    }

    pub(super) fn add(&mut self, producer: Identity, partition: i32) -> Result<(), Code> {
        self.settled(|rig| rig.add_once(3, producer, &[partition])[0].into_result())
    }

    pub(super) fn add_offsets(&mut self, version: i16, (id, epoch): Identity) -> Result<(), Code> {
        let request = AddOffsetsToTxnRequest::default().transactional_id(&*self.id).group_id(&*self.id);
        let request = request.producer_id(id).producer_epoch(epoch);
        self.settled(|rig| rig.call(in_version(version, request.clone())).error_code.into_result())
    }

    /// Before version 5, a success gives `NOBODY`.
    pub(super) fn end(
        &mut self,
        version: i16,
        (id, epoch): Identity,
        committed: bool,
    ) -> Result<Identity, Code> {
        let version = self.or_older(ApiKey::END_TXN, version);
        let request = EndTxnRequest::default().transactional_id(&*self.id).committed(committed);
        let request = request.producer_id(id).producer_epoch(epoch);
        self.settled(|rig| {
            let response = rig.call(in_version(version, request.clone()));
            response.error_code.into_result().map(|()| (response.producer_id, response.producer_epoch))
        })
    }

    pub(super) fn send(
        &mut self,
        version: i16,
        partition: i32,
        stamp: ProducerStamp,
        id: Option<String>,
    ) -> Result<i64, Code> {
        let version = self.or_older(ApiKey::PRODUCE, version);
        let mut builder = RecordBatchBuilder::new(0);
        builder.append(now_ms(), None, Some(b"value")).unwrap();
        let batch = builder.finish(&mut Compressor::none(), Some(stamp)).unwrap();
        let request = self.topic.produce(partition, batch).transactional_id(id);
        let leader = self.kafka.leader(&self.topic, partition);
        self.settled(|rig| {
            let response = rig.kafka.call(&leader, in_version(version, request.clone())).unwrap();
            let result = &response.responses[0].partition_responses[0];
            result.error_code.into_result().map(|()| result.base_offset)
        })
    }

    /// One transactional record for partition 0.
    pub(super) fn write(&mut self, version: i16, (id, epoch): Identity, sequence: i32) -> Result<i64, Code> {
        self.send(version, 0, ProducerStamp::new(id, epoch, sequence).in_transaction(), Some(self.id.clone()))
    }

    pub(super) fn fetch(&mut self, offset: i64, isolation_level: i8) -> FetchPartitionResponse {
        let request = self.topic.fetch(0, offset).max_wait_ms(0).isolation_level(isolation_level);
        let leader = self.kafka.leader(&self.topic, 0);
        self.kafka.call(&leader, request).unwrap().responses.remove(0).partitions.remove(0)
    }

    pub(super) fn stable_offset_at(&mut self, timestamp: i64) -> i64 {
        let (request, leader) = (self.topic.list_offsets(0, timestamp), self.kafka.leader(&self.topic, 0));
        self.kafka.call(&leader, request.isolation_level(1)).unwrap().topics[0].partitions[0].offset
    }

    /// Waits until partition 0 is stable up to `end`. Gives each batch's epoch, and its marker if it is one.
    #[track_caller]
    pub(super) fn log(&mut self, end: i64) -> Vec<(i16, Option<Marker>)> {
        self.until(|rig| rig.stable_offset_at(ListOffsetsPartition::LATEST) >= end);
        let records = self.fetch(0, 1).records.unwrap();
        let batches = Batches::new(&records).map(Result::unwrap);
        batches
            .map(|batch| (batch.producer().unwrap().epoch, BatchReader::new().marker(&batch).unwrap()))
            .collect()
    }

    pub(super) fn offsets(&self, (id, epoch): Identity, offset: i64) -> TxnOffsetCommitRequest {
        let partitions = vec![TxnOffsetCommitPartition::default().committed_offset(offset)];
        let topic = TxnOffsetCommitTopic::default().name(&*self.topic.name).topic_id(self.topic.id);
        let request = TxnOffsetCommitRequest::default().transactional_id(&*self.id).group_id(&*self.id);
        request.producer_id(id).producer_epoch(epoch).topics(vec![topic.partitions(partitions)])
    }

    pub(super) fn commit(&mut self, version: i16, request: TxnOffsetCommitRequest) -> Result<(), Code> {
        let version = self.or_older(ApiKey::TXN_OFFSET_COMMIT, version);
        self.settled(|rig| {
            let response = rig.call_group(in_version(version, request.clone()));
            response.topics[0].partitions[0].error_code.into_result()
        })
    }

    pub(super) fn committed(&mut self, require_stable: bool) -> Result<i64, Code> {
        let topics = vec![OffsetFetchTopic::default().name(&*self.topic.name).partition_indexes(vec![0])];
        let request = OffsetFetchRequest::default().group_id(&*self.id).require_stable(require_stable);
        let found = self.call_group(request.topics(topics)).topics.remove(0).partitions.remove(0);
        found.error_code.into_result().map(|()| found.committed_offset)
    }

    pub(super) fn await_committed(&mut self) -> i64 {
        self.until(|rig| rig.committed(true).is_ok());
        self.committed(true).unwrap()
    }

    /// A producer with one record in an open transaction.
    pub(super) fn begin(&mut self, produce_version: i16, timeout_ms: i32) -> Identity {
        let request = self.init_request(NOBODY).transaction_timeout_ms(timeout_ms);
        let producer = self.settled(|rig| rig.init_once(request.clone())).unwrap();
        if produce_version < 12 {
            self.add(producer, 0).unwrap();
        }
        self.write(produce_version, producer, 0).unwrap();
        producer
    }
}
