//! The proxy example in front of the embedded cluster, where a leader moves exactly when the test says.

use std::io::{Read, Write};

use kloop::client::{ClientConfig, ConsumerNetworkClient};
use kloop::common::NodeId;
use kloop::protocol::ApiKey;
use kloop::testkit::{ClusterConfig, EmbeddedCluster};

use crate::cluster::{Kafka, one_record};
use crate::running::Running;
use crate::support::Driver;

#[test]
fn every_address_is_the_proxys_and_a_lost_broker_is_passed_on() {
    let cluster = EmbeddedCluster::new(ClusterConfig::new().nodes(3)).unwrap().spawn().unwrap();
    // Clients then ask in a version that the brokers lack, and the proxy must refuse as they would.
    cluster.with(|cluster| cluster.cap_version(ApiKey::API_VERSIONS, 3));
    let proxy = Running::start("proxy", ["127.0.0.1:0", cluster.bootstrap_servers()]);
    let mut client = ConsumerNetworkClient::new(ClientConfig::new(&proxy.address)).unwrap();
    let mut kafka = Kafka { driver: &mut Driver::Waiting, client: &mut client };
    let topic = kafka.create_topic("proxied", 1);
    let (old_leader, nodes) = (kafka.leader(&topic, 0), kafka.client.metadata().cluster().nodes().to_vec());
    let real = Vec::from_iter(cluster.bootstrap_servers().split(','));
    assert!(nodes.iter().all(|node| !real.contains(&&*format!("{}:{}", node.host(), node.port()))));

    let name = topic.name.clone();
    cluster.with(move |cluster| cluster.move_leader(&name, 0, NodeId(2))).unwrap();
    let from_produce = kafka.call(&old_leader, topic.produce(0, one_record(b"a"))).unwrap().node_endpoints;
    let from_fetch = kafka.call(&old_leader, topic.fetch(0, 0)).unwrap().node_endpoints;
    assert_eq!([from_produce[0].port, from_fetch[0].port], [i32::from(nodes[2].port()); 2]);

    kafka.call(&old_leader, topic.produce(0, one_record(b"a")).acks(0)).unwrap();
    kafka.driver.until(kafka.client, |client| {
        client.network_client().api_versions(&old_leader).is_none().then_some(())
    });

    let (mut newcomer, mut answer) = (std::net::TcpStream::connect(&proxy.address).unwrap(), [0; 20]);
    newcomer.write_all(&[0, 0, 0, 11, 0, 18, 0, 99, 0, 0, 0, 7, 0xff, 0xff, 0]).unwrap();
    newcomer.read_exact(&mut answer).unwrap();
    assert_eq!(answer[7..], [7, 0, 35, 0, 0, 0, 1, 0, 18, 0, 0, 0, 5]);
}
