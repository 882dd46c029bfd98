//! Real clients and the embedded cluster in the simulator.

mod campaign;
pub(crate) mod chaos;
mod controls;
mod faulty_network;
mod group_campaign;
mod groups;
mod hosts;
pub(crate) mod stage;
mod transactions;
mod writer_campaign;

use std::sync::{Arc, Mutex};
use std::time::Duration;

use super::sim::Sim;
pub(crate) use super::simulator::spawn_cluster;
use super::*;
use crate::client::{ClientConfig, NetworkClient};
use crate::common::{Pollable, lock};
use crate::protocol::messages::{ProducePartition, ProduceRequest, ProduceTopic};
use crate::record::{BatchReader, Compressor, RecordBatchBuilder};

const SECOND: Duration = Duration::from_secs(1);

/// Three brokers on ports 9000 to 9002, with the three partitions of topic `t` on brokers 0, 1 and 2.
pub(crate) fn start_cluster(sim: &Sim, config: ClusterConfig) -> Arc<Mutex<EmbeddedCluster>> {
    spawn_cluster(sim, new_cluster(sim, config.nodes(3).first_port(9000)))
}

/// Puts a new, empty cluster on the ports of the one that `start_cluster` made, and gives the old one.
pub(crate) fn replace_cluster(
    sim: &Sim,
    cluster: &Mutex<EmbeddedCluster>,
    config: ClusterConfig,
) -> EmbeddedCluster {
    let mut cluster = lock(cluster);
    for node in 0..3 {
        cluster.stop_node(crate::common::NodeId(node)).unwrap();
    }
    std::mem::replace(&mut cluster, new_cluster(sim, config.nodes(3).first_port(9000)))
}

/// It has topic `t`, with three partitions.
pub(crate) fn new_cluster(sim: &Sim, config: ClusterConfig) -> EmbeddedCluster {
    let mut cluster = EmbeddedCluster::on_host(sim.host(), config).unwrap();
    cluster.create_topic("t", 3).unwrap();
    cluster
}

/// The number that starts each value in a partition, with its offset. Transaction markers are left out.
pub(crate) fn numbers_in(cluster: &EmbeddedCluster, topic: &str, partition: i32) -> Vec<(u64, i64)> {
    let (mut numbers, mut reader) = (Vec::new(), BatchReader::new());
    for batch in cluster.batches(topic, partition).filter(|batch| !batch.is_control()) {
        for record in reader.records(&batch).unwrap().map(Result::unwrap) {
            numbers
                .push((u64::from_be_bytes(*record.value().unwrap().first_chunk().unwrap()), record.offset()));
        }
    }
    numbers
}

pub(crate) fn client_config() -> ClientConfig {
    ClientConfig::new("127.0.0.1:9000,127.0.0.1:9001,127.0.0.1:9002").request_timeout(5 * SECOND)
}

fn start_client(sim: &Sim) -> NetworkClient {
    let mut client = NetworkClient::on_host(sim.host(), client_config()).unwrap();
    client.metadata_mut().add_topic("t");
    client
}

fn produce(partition: i32, value: &[u8]) -> ProduceRequest {
    let mut builder = RecordBatchBuilder::new(0);
    builder.append(0, None, Some(value)).unwrap();
    let data = ProducePartition::default()
        .index(partition)
        .records(builder.finish(&mut Compressor::none(), None).unwrap());
    ProduceRequest::default().topic_data(vec![ProduceTopic::default().name("t").partition_data(vec![data])])
}
