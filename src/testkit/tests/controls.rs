//! What a test can do to the cluster.

use super::*;
use crate::client::{ClientRequest, ConsumerNetworkClient, Delivery, Node, RequestError, Sendable};
use crate::common::NodeId;
use crate::protocol::messages::*;
use crate::protocol::{ApiKey, ErrorCode};
use crate::testkit::sim::Conditions;

struct Rig {
    sim: Sim,
    cluster: Arc<Mutex<EmbeddedCluster>>,
    client: ConsumerNetworkClient,
}

fn rig(config: ClusterConfig) -> Rig {
    let sim = Sim::new(1, Conditions::PERFECT);
    Rig { cluster: start_cluster(&sim, config), client: ConsumerNetworkClient::wrap(start_client(&sim)), sim }
}

fn node(id: u16) -> Node {
    Node::new(NodeId(id.into()), "127.0.0.1", 9000 + id)
}

fn fetch(offset: i64) -> FetchRequest {
    let from = FetchPartition::default().fetch_offset(offset).partition_max_bytes(1000);
    FetchRequest::default()
        .min_bytes(1)
        .max_wait_ms(3000)
        .topics(vec![FetchTopic::default().topic("t").partitions(vec![from])])
}

impl Rig {
    fn call<R: Sendable>(&mut self, to: u16, request: R) -> Result<R::Response, RequestError> {
        let mut future = self.client.send(node(to), request);
        self.client.poll_until(&mut future, 60 * SECOND).unwrap()
    }

    /// The error code, the offset and the time that a write to partition 0 took.
    fn write(&mut self, to: u16) -> (ErrorCode, i64, Duration) {
        let started = self.sim.now();
        let response = self.call(to, produce(0, &[7; 100])).unwrap();
        let result = &response.responses[0].partition_responses[0];
        (result.error_code, result.base_offset, self.sim.now() - started)
    }
}

#[test]
fn each_fault_does_what_it_says() {
    let (mut rig, full) = (rig(ClusterConfig::new()), ErrorCode::NOT_ENOUGH_REPLICAS);
    let inject = |effect, times| lock(&rig.cluster).inject(Fault::new(ApiKey::PRODUCE, effect).times(times));
    inject(Effect::Error(full), 2);
    [Effect::Delay(SECOND), Effect::Throttle(2 * SECOND)].into_iter().for_each(|effect| inject(effect, 1));
    lock(&rig.cluster).inject(Fault::new(ApiKey::PRODUCE, Effect::DropResponse).on_node(NodeId(1)));
    let (none, zero) = (ErrorCode::NONE, Duration::ZERO);
    assert_eq!(
        [(); 5].map(|()| rig.write(0)),
        [(full, -1, zero), (full, -1, zero), (none, 0, SECOND), (none, 1, zero), (none, 2, 2 * SECOND)]
    );

    lock(&rig.cluster).move_leader("t", 0, NodeId(1)).unwrap();
    assert_eq!(rig.call(1, produce(0, b"applied")).unwrap_err().delivery(), Delivery::PerhapsWritten);
    assert_eq!(rig.write(1).1, 4);
}

#[test]
fn a_waiting_fetch_ends_with_data_with_its_time_or_with_a_hint_to_the_new_leader() {
    let mut rig = rig(ClusterConfig::new());
    let started = rig.sim.now();
    assert_eq!(rig.call(0, fetch(0)).unwrap().responses[0].partitions[0].high_watermark, 0);
    assert_eq!(rig.sim.now() - started, 3 * SECOND);

    let lane = node(0).lane(crate::client::Lane::FETCH);
    let mut waiting = rig.client.send(&lane, fetch(0));
    assert!(rig.client.poll_until(&mut waiting, SECOND).is_err());
    rig.write(0);
    assert_eq!(
        rig.client.poll_until(&mut waiting, SECOND / 10).unwrap().unwrap().responses[0].partitions[0]
            .high_watermark,
        1
    );

    let mut waiting = rig.client.send(&lane, fetch(1));
    assert!(rig.client.poll_until(&mut waiting, SECOND).is_err());
    lock(&rig.cluster).move_leader("t", 0, NodeId(2)).unwrap();
    let response = rig.client.poll_until(&mut waiting, SECOND / 10).unwrap().unwrap();
    let hint = &response.responses[0].partitions[0].current_leader;
    assert!(rig.client.metadata_mut().apply_leader_hint("t", 0, hint, &response.node_endpoints));
    assert_eq!(rig.client.metadata().cluster().leader("t", 0).unwrap().id(), NodeId(2));
}

#[test]
fn a_stopped_node_hands_over_its_partitions_and_comes_back_with_their_data() {
    let mut rig = rig(ClusterConfig::new());
    rig.write(0);
    lock(&rig.cluster).stop_node(NodeId(0)).unwrap();
    assert!(rig.call(0, produce(0, b"lost")).is_err() && rig.call(0, produce(0, b"lost")).is_err());
    assert_eq!(rig.write(1).1, 1);
    [1, 2].into_iter().for_each(|id| lock(&rig.cluster).stop_node(NodeId(id)).unwrap());
    assert_eq!(lock(&rig.cluster).leader("t", 0), None);
    lock(&rig.cluster).start_node(NodeId(0)).unwrap();
    assert_eq!(rig.write(0).1, 2);
    assert!(lock(&rig.cluster).stop_node(NodeId(3)).is_err());
}

#[test]
fn a_truncation_shows_in_the_old_epochs_end() {
    let mut rig = rig(ClusterConfig::new());
    (0..5).for_each(|_| _ = rig.write(0));
    lock(&rig.cluster).truncate_log("t", 0, 2).unwrap();
    assert_eq!(rig.write(0).1, 2);
    let wanted = Vec::from_iter((0..3).map(|epoch| OffsetForLeaderPartition::default().leader_epoch(epoch)));
    let request = OffsetForLeaderEpochRequest::default()
        .topics(vec![OffsetForLeaderTopic::default().topic("t").partitions(wanted)]);
    let ends = rig.call(0, request).unwrap().topics.remove(0).partitions;
    assert_eq!(
        Vec::from_iter(ends.iter().map(|end| (end.leader_epoch, end.end_offset))),
        [(0, 2), (1, 3), (-1, -1)]
    );
}

#[test]
fn retention_drops_the_oldest_batches() {
    let mut rig = rig(ClusterConfig::new().retention_bytes(1000));
    (0..50).for_each(|_| _ = rig.write(0));
    assert_eq!(
        rig.call(0, fetch(0)).unwrap().responses[0].partitions[0].error_code,
        ErrorCode::OFFSET_OUT_OF_RANGE
    );
    assert_eq!(rig.call(0, fetch(49)).unwrap().responses[0].partitions[0].log_start_offset, 46);
}

#[test]
fn a_capped_version_is_what_clients_negotiate() {
    let mut rig = rig(ClusterConfig::new());
    [(ApiKey::API_VERSIONS, 2), (ApiKey::PRODUCE, 5), (ApiKey::FETCH, 0)]
        .into_iter()
        .for_each(|(api, max)| lock(&rig.cluster).cap_version(api, max));
    assert_eq!(rig.write(0).1, 0);
    let versions = rig.client.network_client().api_versions(node(0)).unwrap();
    assert_eq!([ApiKey::API_VERSIONS, ApiKey::PRODUCE].map(|api| versions.range(api).unwrap().max), [2, 5]);
    assert!(matches!(
        rig.call(0, ClientRequest::new(fetch(0))),
        Err(RequestError::UnsupportedVersion { .. })
    ));
}
