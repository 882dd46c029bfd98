//! Transactions: one set of expected answers, for the embedded cluster and for real Kafka.

mod first_protocol;
mod kip_890;
mod rig;

use std::time::{Duration, Instant};

use kloop::client::{ClientConfig, ConsumerNetworkClient, Lane, Node, RequestError, Sendable};
use kloop::common::Uuid;
use kloop::protocol::messages::*;
use kloop::protocol::{ApiKey, ErrorCode as Code};
use kloop::record::{BatchReader, Batches, Compressor, Marker, ProducerStamp, RecordBatchBuilder};
use kloop::testkit::{ClusterConfig, EmbeddedCluster};

use self::rig::Rig;
use crate::cluster::{Kafka, Topic, now_ms, unique, waiting};
use crate::conformance::in_version;
use crate::support::{Driver, PATIENCE};
use crate::too_old;

type Check = fn(&mut Rig<'_, '_>);
/// A producer id and an epoch.
type Identity = (i64, i16);

const COMMIT: bool = true;
const ABORT: bool = false;
const NOBODY: Identity = (-1, -1);

fn on_embedded_cluster(config: ClusterConfig, suite: &[Check]) {
    let cluster = EmbeddedCluster::new(config.nodes(3)).unwrap().spawn().unwrap();
    let mut client = ConsumerNetworkClient::new(ClientConfig::new(cluster.bootstrap_servers())).unwrap();
    for check in suite {
        check(&mut Rig::new(&mut Kafka { driver: &mut Driver::Waiting, client: &mut client }));
    }
}

#[test]
fn the_embedded_cluster_conforms() {
    on_embedded_cluster(ClusterConfig::new().transaction_version(0), &first_protocol::SUITE);
    for delay in [Duration::ZERO, Duration::from_millis(5)] {
        let config = ClusterConfig::new().transaction_marker_delay(delay);
        on_embedded_cluster(config, &[&first_protocol::SUITE[..], &kip_890::SUITE].concat());
    }
}

#[test]
#[ignore = "needs real Kafka: run scripts/test"]
fn real_kafka_conforms() {
    for check in first_protocol::SUITE {
        waiting(|kafka| check(&mut Rig::new(kafka)));
    }
}

#[test]
#[ignore = "needs real Kafka: run scripts/test"]
fn real_kafka_conforms_in_kip_890() {
    if too_old::is_before(4, 0) {
        // The producer picks the first protocol there by itself, so only a raw request can meet the error.
        waiting(|kafka| {
            let node = kafka.any_node();
            let ended = kafka.call(&node, in_version(5, EndTxnRequest::default()));
            assert!(matches!(ended, Err(RequestError::UnsupportedVersion { .. })), "{ended:?}");
        });
    } else {
        kip_890::SUITE.into_iter().for_each(|check| waiting(|kafka| check(&mut Rig::new(kafka))));
    }
}

fn bumped((id, epoch): Identity, by: i16) -> Identity {
    (id, epoch + by)
}
