//! Just enough of a client to write and read one partition.

use std::io::Write;
use std::process::{Child, Command, Stdio};
use std::time::SystemTime;

use bytes::Bytes;
use kloop::client::{ClientConfig, ConsumerNetworkClient, Destination, Lane, Node, RequestError, Sendable};
use kloop::common::Uuid;
use kloop::protocol::ErrorCode;
use kloop::protocol::messages::*;
use kloop::record::{Batches, Compressor, RecordBatchBuilder};

use crate::support::{Driver, PATIENCE};
use crate::too_old;

pub(crate) fn setting(name: &str) -> String {
    std::env::var(name).unwrap_or_else(|_| panic!("{name} is not set; scripts/test runs these tests"))
}

pub(crate) fn config() -> ClientConfig {
    ClientConfig::new(setting("KAFKA_BOOTSTRAP"))
}

pub(crate) fn client() -> ConsumerNetworkClient {
    ConsumerNetworkClient::new(config()).unwrap()
}

pub(crate) fn now_ms() -> i64 {
    SystemTime::UNIX_EPOCH.elapsed().unwrap().as_millis() as i64
}

pub(crate) fn unique(name: &str) -> String {
    format!("{name}-{}", SystemTime::UNIX_EPOCH.elapsed().unwrap().as_nanos())
}

/// A program that is killed when this is dropped.
pub(crate) struct Process(pub(crate) Child);

impl Drop for Process {
    fn drop(&mut self) {
        self.0.kill().and_then(|()| self.0.wait()).unwrap();
    }
}

/// Runs a program to its successful end, and gives its output.
pub(crate) fn run(command: &mut Command, input: &str) -> String {
    let mut child =
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    let mut stdin = child.stdin.take().unwrap();
    let output = std::thread::scope(|scope| {
        scope.spawn(move || stdin.write_all(input.as_bytes()).unwrap());
        child.wait_with_output().unwrap()
    });
    assert!(output.status.success(), "{command:?}: {}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap()
}

pub(crate) fn java_command(arguments: &[&str]) -> Command {
    java_program("Interop", arguments)
}

pub(crate) fn java_program(name: &str, arguments: &[&str]) -> Command {
    let options = ["-XX:TieredStopAtLevel=1", "-Dorg.slf4j.simpleLogger.defaultLogLevel=warn", "-cp"];
    let mut command = Command::new("java");
    command
        .args(options)
        .arg(setting("KAFKA_CLASSPATH"))
        .arg(format!("tests/java/{name}.java"))
        .args(arguments);
    command
}

pub(crate) fn java(arguments: &[&str], input: &str) -> String {
    run(&mut java_command(arguments), input)
}

pub(crate) fn kafka_cluster(arguments: &[&str]) -> String {
    run(Command::new("scripts/kafka-cluster").args(arguments), "")
}

pub(crate) fn one_record(value: &[u8]) -> Vec<u8> {
    let mut builder = RecordBatchBuilder::new(0);
    builder.append(now_ms(), None, Some(value)).unwrap();
    builder.finish(&mut Compressor::none(), None).unwrap()
}

pub(crate) struct Topic {
    pub(crate) name: String,
    pub(crate) id: Uuid,
}

impl Topic {
    pub(crate) fn produce(&self, partition: i32, batch: Vec<u8>) -> ProduceRequest {
        let partitions = vec![ProducePartition::default().index(partition).records(batch)];
        let data = ProduceTopic::default().name(&*self.name).topic_id(self.id).partition_data(partitions);
        ProduceRequest::default().timeout_ms(30_000).topic_data(vec![data])
    }

    pub(crate) fn fetch(&self, partition: i32, offset: i64) -> FetchRequest {
        let from =
            FetchPartition::default().partition(partition).fetch_offset(offset).partition_max_bytes(100_000);
        let topic = FetchTopic::default().topic(&*self.name).topic_id(self.id).partitions(vec![from]);
        FetchRequest::default().min_bytes(1).max_wait_ms(500).topics(vec![topic])
    }

    pub(crate) fn list_offsets(&self, partition: i32, timestamp: i64) -> ListOffsetsRequest {
        let wanted = ListOffsetsPartition::default().partition_index(partition).timestamp(timestamp);
        let topic = ListOffsetsTopic::default().name(&*self.name).partitions(vec![wanted]);
        ListOffsetsRequest::default().timeout_ms(30_000).topics(vec![topic])
    }
}

pub(crate) struct Kafka<'a> {
    pub(crate) driver: &'a mut Driver,
    pub(crate) client: &'a mut ConsumerNetworkClient,
}

impl Kafka<'_> {
    pub(crate) fn call<R: Sendable>(
        &mut self,
        to: impl Into<Destination>,
        request: R,
    ) -> Result<R::Response, RequestError> {
        let mut future = self.client.send(to, request);
        self.driver.until(self.client, |_| future.take())
    }

    pub(crate) fn refresh(&mut self) {
        let before = self.client.metadata().version();
        self.client.metadata_mut().request_update();
        self.driver.until(self.client, |client| (client.metadata().version() > before).then_some(()));
    }

    /// Tries until `attempt` gives something, with a metadata update in between.
    #[track_caller]
    pub(crate) fn eventually<T>(&mut self, mut attempt: impl FnMut(&mut Self) -> Option<T>) -> T {
        let started = std::time::Instant::now();
        loop {
            match attempt(self) {
                Some(found) => return found,
                None => self.refresh(),
            }
            assert!(started.elapsed() < PATIENCE, "the cluster never got there");
        }
    }

    pub(crate) fn any_node(&mut self) -> Node {
        self.eventually(|kafka| kafka.client.metadata().cluster().nodes().get(2).cloned())
    }

    /// With ZooKeeper no other broker creates topics. With KRaft it is any broker, which passes the request on.
    pub(crate) fn controller(&mut self) -> Node {
        // Not before all three brokers are known.
        self.any_node();
        self.eventually(|kafka| kafka.client.metadata().cluster().controller().cloned())
    }

    pub(crate) fn is_before(&mut self, major: u32, minor: u32) -> bool {
        self.any_node();
        too_old::cluster_is_before(self.client.metadata().cluster(), major, minor)
    }

    /// `scripts/kafka-cluster` starts Kafka 2 with it, and later releases with KRaft.
    pub(crate) fn has_zookeeper(&mut self) -> bool {
        self.is_before(3, 0)
    }

    /// The newest version of a request that the brokers take.
    #[cfg(feature = "testkit")]
    pub(crate) fn newest_version(&mut self, api: kloop::protocol::ApiKey) -> i16 {
        let node = self.any_node();
        let hello = ApiVersionsRequest::default().client_software_name("test").client_software_version("1");
        self.call(&node, hello).unwrap().versions_of(api).unwrap().max
    }

    pub(crate) fn leader(&mut self, topic: &Topic, partition: i32) -> Node {
        self.eventually(|kafka| kafka.client.metadata().cluster().leader(&topic.name, partition).cloned())
    }

    /// Returns once every partition's leader serves it.
    pub(crate) fn create_topic(&mut self, prefix: &str, partitions: i32) -> Topic {
        self.create_topic_with(prefix, partitions, &[])
    }

    pub(crate) fn create_topic_with(
        &mut self,
        prefix: &str,
        partitions: i32,
        settings: &[(&str, &str)],
    ) -> Topic {
        let settings =
            settings.iter().map(|&(name, value)| CreatableConfig::default().name(name).value(value));
        let name = unique(prefix);
        let node = self.controller();
        let wanted = CreatableTopic::default()
            .name(&*name)
            .num_partitions(partitions)
            .configs(Vec::from_iter(settings));
        let created =
            self.call(&node, CreateTopicsRequest::default().topics(vec![wanted])).unwrap().topics.remove(0);
        assert_eq!(created.error_code, ErrorCode::NONE, "{created:?}");
        self.client.metadata_mut().add_topic(&name);
        let topic = Topic { name, id: created.topic_id };
        for partition in 0..partitions {
            assert_eq!(self.end_offset(&topic, partition), 0);
            self.await_leaders_metadata(&topic, partition);
        }
        topic
    }

    /// With ZooKeeper, a new leader can answer `ListOffsets` before it has the topic's metadata, which `Produce` needs.
    fn await_leaders_metadata(&mut self, topic: &Topic, partition: i32) {
        self.eventually(|kafka| {
            let leader = kafka.leader(topic, partition);
            let wanted = MetadataRequestTopic::default().name(&*topic.name);
            let request = MetadataRequest::default().topics(Some(vec![wanted]));
            let known = kafka.call(&leader, request).ok()?.topics.pop()?;
            known.partitions.iter().any(|known| known.partition_index == partition).then_some(())
        });
    }

    pub(crate) fn end_offset(&mut self, topic: &Topic, partition: i32) -> i64 {
        self.eventually(|kafka| {
            let leader = kafka.leader(topic, partition);
            let response =
                kafka.call(&leader, topic.list_offsets(partition, ListOffsetsPartition::LATEST)).ok()?;
            let found = &response.topics[0].partitions[0];
            found.error_code.into_result().ok().map(|()| found.offset)
        })
    }

    pub(crate) fn await_in_sync(&mut self, topic: &Topic) {
        self.refresh();
        self.eventually(|kafka| {
            let partitions = kafka.client.metadata().cluster().topic(&topic.name)?.partitions();
            partitions.iter().all(|partition| partition.in_sync_replicas().len() == 3).then_some(())
        });
    }

    /// Stores a batch that a test needs. It is sent again after a refusal that leaves the log unchanged and may pass.
    #[track_caller]
    pub(crate) fn append(&mut self, topic: &Topic, partition: i32, batch: Vec<u8>) {
        let passing = [ErrorCode::NOT_LEADER_OR_FOLLOWER, ErrorCode::NOT_ENOUGH_REPLICAS];
        let code = self.eventually(|kafka| {
            Some(kafka.write(topic, partition, batch.clone()).error_code)
                .filter(|code| !passing.contains(code))
        });
        assert_eq!(code, ErrorCode::NONE);
    }

    /// Sends a batch once, and returns the leader's response.
    #[must_use]
    pub(crate) fn write(
        &mut self,
        topic: &Topic,
        partition: i32,
        batch: Vec<u8>,
    ) -> ProducePartitionResponse {
        let leader = self.leader(topic, partition);
        self.call(&leader, topic.produce(partition, batch))
            .unwrap()
            .responses
            .remove(0)
            .partition_responses
            .remove(0)
    }

    /// The partition's whole batches, up to the offset `end`.
    pub(crate) fn read_log(&mut self, topic: &Topic, partition: i32, end: i64) -> Vec<u8> {
        let (mut log, mut offset) = (Vec::new(), 0);
        while offset < end {
            let bytes: Bytes = self.eventually(|kafka| {
                let to = kafka.leader(topic, partition).lane(Lane::FETCH);
                let mut response = kafka.call(to, topic.fetch(partition, offset)).ok()?;
                response.responses.pop()?.partitions.pop()?.records.filter(|bytes| !bytes.is_empty())
            });
            for batch in Batches::new(&bytes).map(Result::unwrap) {
                log.extend_from_slice(batch.as_bytes());
                offset = batch.next_offset();
            }
        }
        log
    }
}

pub(crate) fn waiting(test: impl FnOnce(&mut Kafka<'_>)) {
    test(&mut Kafka { driver: &mut Driver::Waiting, client: &mut client() });
}

pub(crate) fn both_ways(test: impl Fn(&mut Kafka<'_>)) {
    crate::support::both_ways(client, |driver, client| test(&mut Kafka { driver, client }));
}
