use std::io::{Read, Write};
use std::net::{Shutdown, TcpStream};
use std::time::Duration;

use kloop::client::{
    ClientConfig, ConnectionErrorKind, ConsumerNetworkClient, MetadataError, Node, RequestError, WaitError,
};
use kloop::common::NodeId;
use kloop::protocol::ErrorCode;
use kloop::protocol::messages::MetadataRequest;

use crate::cluster::{Kafka, client, config, java, one_record, setting, unique, waiting};
use crate::support::{Driver, PATIENCE, assert_says};
use crate::too_old;

#[test]
#[ignore = "needs real Kafka: run scripts/test"]
fn a_listener_that_needs_tls_or_sasl_is_named_as_such() {
    let first_port: u16 = setting("KAFKA_PORT").parse().unwrap();
    for (port, cause) in [(first_port + 1, "TLS"), (first_port + 2, "may need SASL")] {
        let mut client = ConsumerNetworkClient::new(ClientConfig::new(format!("127.0.0.1:{port}"))).unwrap();
        let node = client.least_loaded_node().unwrap();
        let error = Driver::Waiting
            .until(&mut client, |client| client.network_client().connection_failed(&node).cloned());
        assert_says(&error, &[&format!("bootstrap server 127.0.0.1:{port}"), cause]);
    }
}

#[test]
#[ignore = "needs real Kafka: run scripts/test"]
fn net_16_a_broker_that_is_not_the_one_we_meant_says_so() {
    waiting(|kafka| {
        let real = kafka.any_node();
        let outcome = kafka.call(Node::new(NodeId(77), real.host(), real.port()), MetadataRequest::default());
        match outcome {
            Ok(_) => assert!(too_old::is_before(4, 4), "only a broker without ApiVersions v5 cannot tell"),
            Err(RequestError::Disconnected { error, .. }) => {
                assert!(matches!(
                    error.kind(),
                    ConnectionErrorKind::VersionsRefused(ErrorCode::REBOOTSTRAP_REQUIRED)
                ));
                assert_eq!((kafka.client.metadata().cluster().nodes().len(), kafka.any_node()), (1, real));
            }
            Err(other) => panic!("{other}"),
        }
    });
}

#[test]
#[ignore = "needs real Kafka: run scripts/test"]
fn net_10_a_real_quota_throttles_the_connection() {
    let name = unique("throttled");
    java(&["quota", &name], "");
    let mut client = ConsumerNetworkClient::new(config().client_id(name)).unwrap();
    let mut kafka = Kafka { driver: &mut Driver::Waiting, client: &mut client };
    let topic = kafka.create_topic("quota", 1);
    let leader = kafka.leader(&topic, 0);
    let throttle = (0..100).find_map(|_| {
        let response = kafka.call(&leader, topic.produce(0, one_record(&[0; 300_000]))).unwrap();
        (response.throttle_time_ms > 1000).then_some(Duration::from_millis(response.throttle_time_ms as u64))
    });
    let (throttle, delay) = (throttle.unwrap(), client.network_client().connection_delay(&leader).unwrap());
    assert!(!delay.is_zero() && delay <= throttle && client.metrics().total.throttle_time >= throttle);
}

#[test]
#[ignore = "needs real Kafka: run scripts/test"]
fn meta_10_an_illegal_topic_name_reaches_the_waiter() {
    let mut client = client();
    client.metadata_mut().add_topic("no spaces");
    let error = client.await_metadata_update(PATIENCE).unwrap_err();
    assert!(
        matches!(&error, WaitError::Metadata(MetadataError::InvalidTopics(names)) if names == &["no spaces"]),
        "{error}"
    );
}

/// This is why a send to a closing channel is tried, and not refused.
#[test]
#[ignore = "needs real Kafka: run scripts/test"]
fn sel_11_kafka_answers_a_client_that_has_closed_its_own_half() {
    let mut stream = TcpStream::connect(setting("KAFKA_BOOTSTRAP")).unwrap();
    let api_versions = |id: u8| [0, 0, 0, 10, 0, 18, 0, 0, 0, 0, 0, id, 0xff, 0xff];
    stream.write_all(&[api_versions(1), api_versions(2)].concat()).unwrap();
    stream.shutdown(Shutdown::Write).unwrap();
    let mut answers = Vec::new();
    stream.read_to_end(&mut answers).unwrap();
    assert_eq!((answers[7], answers[answers.len() / 2 + 7]), (1, 2));
}
