//! What only a virtual clock and the cluster's controls can show of transactions. The answers that real Kafka
//! can confirm are in `tests/live/transaction_conformance/`.

use super::*;
use crate::client::{ClientRequest, ConsumerNetworkClient, Node, RequestError};
use crate::common::NodeId;
use crate::protocol::messages::*;
use crate::protocol::{ApiKey, ErrorCode as Code, Request, VersionRange};
use crate::record::ProducerStamp;
use crate::testkit::sim::Conditions;

/// A transactional id, with its producer id and epoch.
type Session = (&'static str, i64, i16);

const COMMIT: bool = true;
const ABORT: bool = false;

struct Rig {
    sim: Sim,
    cluster: Arc<Mutex<EmbeddedCluster>>,
    client: ConsumerNetworkClient,
}

fn rig(config: ClusterConfig) -> Rig {
    let sim = Sim::new(1, Conditions::PERFECT);
    let client = NetworkClient::on_host(sim.host(), client_config()).unwrap();
    Rig { cluster: start_cluster(&sim, config), client: ConsumerNetworkClient::wrap(client), sim }
}

/// With a timeout of 10 s.
fn init(id: &str) -> InitProducerIdRequest {
    InitProducerIdRequest::default().transactional_id(id).transaction_timeout_ms(10_000)
}

fn end((id, producer_id, epoch): Session, committed: bool) -> EndTxnRequest {
    let request = EndTxnRequest::default().transactional_id(id).committed(committed);
    request.producer_id(producer_id).producer_epoch(epoch)
}

impl Rig {
    fn coordinator(&self, id: &str) -> NodeId {
        lock(&self.cluster).transaction_coordinator(id).unwrap()
    }

    fn call_on<R: Request>(&mut self, to: NodeId, max: i16, request: R) -> Result<R::Response, RequestError> {
        let node = Node::new(to, "127.0.0.1", 9000 + to.0 as u16);
        let mut future =
            self.client.send(&node, ClientRequest::new(request).versions(VersionRange::of(..=max)));
        self.client.poll_until(&mut future, 100 * SECOND).unwrap()
    }

    fn call<R: Request>(&mut self, id: &str, request: R) -> R::Response {
        self.call_on(self.coordinator(id), i16::MAX, request).unwrap()
    }

    fn init(&mut self, id: &'static str) -> Session {
        let response = self.call(id, init(id));
        assert_eq!(response.error_code, Code::NONE);
        (id, response.producer_id, response.producer_epoch)
    }

    fn end(&mut self, session: Session, committed: bool) -> Result<Session, Code> {
        let response = self.call(session.0, end(session, committed));
        response.error_code.into_result().map(|()| (session.0, response.producer_id, response.producer_epoch))
    }

    fn write_in(
        &mut self,
        version: i16,
        (id, producer_id, epoch): Session,
        sequence: i32,
    ) -> Result<i64, Code> {
        let mut request = produce(0, b"value").transactional_id(id);
        let records = &mut request.topic_data[0].partition_data[0].records;
        let mut batch = records.take().unwrap().to_vec();
        ProducerStamp::new(producer_id, epoch, sequence).in_transaction().apply_to(&mut batch).unwrap();
        *records = Some(batch.into());
        let response = self.call_on(self.leader(), version, request).unwrap();
        let result = &response.responses[0].partition_responses[0];
        result.error_code.into_result().map(|()| result.base_offset)
    }

    fn write(&mut self, session: Session, sequence: i32) -> Result<i64, Code> {
        self.write_in(12, session, sequence)
    }

    fn send_offset(&mut self, (id, producer_id, epoch): Session, offset: i64) -> Code {
        let partitions = vec![TxnOffsetCommitPartition::default().committed_offset(offset)];
        let topics = vec![TxnOffsetCommitTopic::default().name("t").partitions(partitions)];
        let request = TxnOffsetCommitRequest::default().transactional_id(id).group_id("g").topics(topics);
        let coordinator = lock(&self.cluster).coordinator("g").unwrap();
        let response = self.call_on(coordinator, 5, request.producer_id(producer_id).producer_epoch(epoch));
        response.unwrap().topics[0].partitions[0].error_code
    }

    fn committed(&self) -> Option<i64> {
        lock(&self.cluster).committed_offset("g", "t", 0)
    }

    fn leader(&self) -> NodeId {
        lock(&self.cluster).leader("t", 0).unwrap()
    }

    fn fetch(&mut self, offset: i64, max_bytes: i32, wait_ms: i32) -> FetchPartitionResponse {
        let from = FetchPartition::default().fetch_offset(offset).partition_max_bytes(max_bytes);
        let topics = vec![FetchTopic::default().topic("t").partitions(vec![from])];
        let request = FetchRequest::default().isolation_level(1).min_bytes(1).max_wait_ms(wait_ms);
        self.call_on(self.leader(), 12, request.topics(topics))
            .unwrap()
            .responses
            .remove(0)
            .partitions
            .remove(0)
    }

    /// The last stable offset, the high watermark, and where each aborted transaction begins.
    fn view(&mut self, offset: i64, max_bytes: i32) -> (i64, i64, Vec<i64>) {
        let result = self.fetch(offset, max_bytes, 0);
        let aborted = result.aborted_transactions.iter().flatten().map(|aborted| aborted.first_offset);
        (result.last_stable_offset, result.high_watermark, aborted.collect())
    }
}

#[test]
fn a_timeout_counts_from_the_first_write_and_wakes_readers() {
    let mut rig = rig(ClusterConfig::new());
    let session = rig.init("a");
    rig.sim.sleep(60 * SECOND);
    rig.write(session, 0).unwrap();
    let opened_at = rig.sim.now();
    rig.sim.sleep(8 * SECOND);
    assert_eq!(rig.send_offset(session, 5), Code::NONE);
    assert_eq!(rig.fetch(0, 1000, 4000).last_stable_offset, 2);
    assert_eq!((rig.sim.now() - opened_at).as_secs_f32().round(), 10.0);
    assert_eq!((rig.view(0, 1000), rig.committed()), ((2, 2, vec![0]), None));
}

#[test]
fn late_markers_hold_back_readers_and_the_next_transaction() {
    let mut rig = rig(ClusterConfig::new().transaction_marker_delay(SECOND));
    let first = rig.init("a");
    rig.write(first, 0).unwrap();
    rig.send_offset(first, 5);
    let second = rig.end(first, COMMIT).unwrap();
    assert_eq!((rig.view(0, 1000), rig.committed()), ((0, 1, vec![]), None));
    assert_eq!(rig.end(first, COMMIT), Err(Code::CONCURRENT_TRANSACTIONS));
    assert_eq!(rig.end(first, ABORT), Err(Code::CONCURRENT_TRANSACTIONS));
    assert_eq!(rig.end(second, ABORT), Err(Code::CONCURRENT_TRANSACTIONS));
    assert_eq!(rig.write(second, 0), Err(Code::CONCURRENT_TRANSACTIONS));
    assert_eq!(rig.write_in(11, second, 0), Err(Code::NOT_ENOUGH_REPLICAS));
    assert_eq!(rig.send_offset(second, 6), Code::CONCURRENT_TRANSACTIONS);
    assert_eq!(rig.call("a", init("a")).error_code, Code::CONCURRENT_TRANSACTIONS);
    rig.sim.sleep(SECOND);
    assert_eq!((rig.write(second, 0), rig.committed()), (Ok(2), Some(5)));
}

#[test]
fn a_transaction_outlives_its_coordinator() {
    let mut rig = rig(ClusterConfig::new());
    let (session, old) = (rig.init("a"), rig.coordinator("a"));
    rig.write(session, 0).unwrap();
    rig.send_offset(session, 5);
    lock(&rig.cluster).stop_node(old).unwrap();
    let stand_in = rig.coordinator("a");
    assert!(stand_in != old && rig.end(session, COMMIT).is_ok());
    assert_eq!((rig.view(0, 1000), rig.committed()), ((2, 2, vec![]), Some(5)));
    lock(&rig.cluster).start_node(old).unwrap();
    assert_eq!(rig.call_on(stand_in, 5, end(session, COMMIT)).unwrap().error_code, Code::NOT_COORDINATOR);
    assert_eq!(rig.end(session, COMMIT), Ok(("a", session.1, 1)));
}

#[test]
fn an_injected_error_changes_nothing_and_a_lost_answer_does() {
    let mut rig = rig(ClusterConfig::new());
    let (session, code) = (rig.init("a"), Code::COORDINATOR_LOAD_IN_PROGRESS);
    for api in [
        ApiKey::INIT_PRODUCER_ID,
        ApiKey::ADD_PARTITIONS_TO_TXN,
        ApiKey::ADD_OFFSETS_TO_TXN,
        ApiKey::TXN_OFFSET_COMMIT,
        ApiKey::END_TXN,
    ] {
        lock(&rig.cluster).inject(Fault::new(api, Effect::Error(code)));
    }
    let add = AddPartitionsToTxnRequest::default()
        .v3_and_below_transactional_id("a")
        .v3_and_below_producer_id(session.1)
        .v3_and_below_topics(vec![AddPartitionsToTxnTopic::default().name("t").partitions(vec![0])]);
    let added = rig.call("a", add).results_by_topic_v3_and_below;
    assert_eq!(added[0].results_by_partition[0].partition_error_code, code);
    let add = AddOffsetsToTxnRequest::default().transactional_id("a").producer_id(session.1);
    assert_eq!(rig.call("a", add).error_code, code);
    assert_eq!(rig.call("a", init("a")).error_code, code);
    assert_eq!((rig.send_offset(session, 5), rig.end(session, ABORT)), (code, Err(code)));
    assert_eq!(rig.end(session, COMMIT), Err(Code::INVALID_TXN_STATE));

    rig.send_offset(session, 5);
    lock(&rig.cluster).inject(Fault::new(ApiKey::END_TXN, Effect::DropResponse));
    assert!(rig.call_on(rig.coordinator("a"), 5, end(session, COMMIT)).is_err());
    assert_eq!(rig.committed(), Some(5));
}

#[test]
fn the_last_epoch_is_followed_by_a_new_producer_id() {
    let mut rig = rig(ClusterConfig::new());
    let (node, mut last) = (rig.coordinator("a"), rig.init("a"));
    let node = Node::new(node, "127.0.0.1", 9000 + node.0 as u16);
    while last.2 < i16::MAX - 1 {
        let count = (i16::MAX - 1 - last.2).min(100);
        let mut futures = Vec::from_iter((0..count).map(|_| rig.client.send(&node, init("a"))));
        last.2 = rig.client.poll_until(futures.last_mut().unwrap(), SECOND).unwrap().unwrap().producer_epoch;
    }
    rig.write(last, 0).unwrap();
    let fresh = ("a", last.1 + 1, 0);
    assert_eq!([rig.end(last, COMMIT), rig.end(last, COMMIT)], [Ok(fresh); 2]);
    assert_eq!(rig.write(last, 1), Err(Code::INVALID_PRODUCER_ID_MAPPING));
    assert_eq!((rig.write(fresh, 0), rig.view(0, 1000)), (Ok(2), (2, 3, vec![])));
}

#[test]
fn a_fetch_lists_the_aborted_transactions_that_it_overlaps() {
    let mut rig = rig(ClusterConfig::new());
    let (long, mut short) = (rig.init("a"), rig.init("b"));
    rig.write(long, 0).unwrap();
    for _ in 0..2 {
        rig.write(short, 0).unwrap();
        short = rig.end(short, ABORT).unwrap();
    }
    assert_eq!(rig.view(0, 1000), (0, 5, vec![]));
    rig.end(long, ABORT).unwrap();
    assert_eq!(rig.view(0, 1000), (6, 6, vec![1, 3, 0]));
    assert_eq!([0, 3, 5].map(|offset| rig.view(offset, 1).2), [vec![0], vec![3, 0], vec![0]]);
}

#[test]
fn truncation_leaves_no_transaction_open_that_has_ended() {
    let mut rig = rig(ClusterConfig::new());
    let first = rig.init("a");
    (0..2).for_each(|sequence| _ = rig.write(first, sequence));
    let second = rig.end(first, ABORT).unwrap();
    rig.write(second, 0).unwrap();
    lock(&rig.cluster).truncate_log("t", 0, 1).unwrap();
    assert_eq!(rig.view(0, 1000), (2, 2, vec![0]));
    lock(&rig.cluster).truncate_log("t", 0, 0).unwrap();
    assert_eq!(rig.view(0, 1000), (0, 0, vec![]));
}

#[test]
fn retention_may_eat_into_an_open_transaction() {
    let mut rig = rig(ClusterConfig::new().retention_bytes(450));
    let session = rig.init("a");
    (0..5).for_each(|sequence| _ = rig.write(session, sequence));
    assert_eq!(rig.view(2, 1000), (2, 5, vec![]));
    rig.end(session, ABORT).unwrap();
    assert_eq!(rig.view(3, 1000), (6, 6, vec![0]));
}

#[test]
fn a_transaction_ends_without_its_deleted_topic() {
    let mut rig = rig(ClusterConfig::new());
    let session = rig.init("a");
    rig.write(session, 0).unwrap();
    rig.send_offset(session, 5);
    rig.call("a", DeleteTopicsRequest::default().topic_names(vec!["t".to_owned()]));
    rig.end(session, COMMIT).unwrap();
    lock(&rig.cluster).create_topic("t", 1).unwrap();
    assert_eq!((rig.view(0, 1000), rig.committed()), ((0, 0, vec![]), None));
}

#[test]
fn a_full_table_forgets_idle_ids_and_keeps_open_ones() {
    let mut rig = rig(ClusterConfig::new());
    let (open, idle) = (rig.init("a"), rig.init("b"));
    rig.write(open, 0).unwrap();
    for number in 0..600 {
        rig.sim.sleep(SECOND / 1000);
        let id = format!("{number:30000}");
        assert_eq!(rig.call(&id, init(&id)).error_code, Code::NONE);
    }
    assert_eq!(rig.end(idle, ABORT), Err(Code::INVALID_PRODUCER_ID_MAPPING));
    assert!(rig.end(open, COMMIT).is_ok());
}

#[test]
fn a_new_transaction_version_comes_under_a_higher_epoch() {
    let mut rig = rig(ClusterConfig::new().transaction_version(0));
    let hello = ApiVersionsRequest::default().client_software_name("test").client_software_version("1");
    let before = rig.call("a", hello.clone());
    assert_eq!(before.finalized_features_epoch, 0);
    assert!(before.finalized_features.iter().all(|feature| feature.name != "transaction.version"));
    lock(&rig.cluster).set_transaction_version(2);
    lock(&rig.cluster).cap_version(ApiKey::FETCH, 12);
    let after = rig.call("a", hello);
    let feature = after.finalized_features.last().unwrap();
    assert_eq!(
        (after.finalized_features_epoch, &*feature.name, feature.max_version_level),
        (1, "transaction.version", 2)
    );
}
