//! A login that one broker or one connection refuses costs no other.

use std::sync::atomic::{AtomicBool, Ordering};

use super::*;
use crate::admin::Admin;
use crate::consumer::{self, Consumer, ConsumerConfig};
use crate::producer::{Producer, ProducerConfig, Record};
use crate::testkit::tests::{new_cluster, spawn_cluster};

const WAIT: Duration = Duration::from_secs(30);

fn admitting(users: impl IntoIterator<Item = Credentials>) -> ServerSecurity {
    ServerSecurity::new().sasl(PlainServer::with_users(users))
}

#[test]
fn a_bootstrap_server_that_refuses_the_login_fails_nothing_while_another_takes_it() {
    for seed in 0..10 {
        let sim = Sim::new(seed, Conditions::PERFECT);
        start_cluster(&sim, ClusterConfig::new().security(admitting([alice()])));
        spawn_cluster(&sim, new_cluster(&sim, ClusterConfig::new().first_port(9100).security(admitting([]))));
        let config = ClientConfig::new("127.0.0.1:9100,127.0.0.1:9000").sasl(Plain::new(alice()));

        let mut producer = Producer::on_host(sim.host(), config.clone().into()).unwrap();
        producer.send_and_wait(Record::new("t"), WAIT).unwrap();
        let mut admin = Admin::on_host(sim.host(), config.clone().into()).unwrap();
        admin.list_topics().wait(WAIT).unwrap();
        let config = ConsumerConfig::from(config).group_id("g");
        let mut consumer = Consumer::on_host(sim.host(), config).unwrap();
        consumer.committed_and_wait([consumer::TopicPartition::new("t", 0)], WAIT).unwrap();
        assert!(consumer.next_event().is_none());
        sim.end();
    }
}

#[test]
fn a_renewal_that_is_refused_fails_no_record_if_a_new_connection_logs_in() {
    let users = ["old", "new"].map(|name| Credentials::new(name, "secret"));
    let (sim, _cluster) = cluster_with(admitting(users).max_session(2 * SECOND));
    let is_rotated = Arc::new(AtomicBool::new(false));
    let seen_by_provider = Arc::clone(&is_rotated);
    let login = Plain::new(move |reply: Reply<Credentials>| {
        let name = if seen_by_provider.load(Ordering::Relaxed) { "new" } else { "old" };
        reply.finish(Ok(Credentials::new(name, "secret")));
    });
    let config = ProducerConfig::from(client_config().sasl(login));
    let mut producer = Producer::on_host(sim.host(), config).unwrap();
    for number in 0..10 {
        is_rotated.store(number >= 2, Ordering::Relaxed);
        assert_eq!(producer.send_and_wait(Record::new("t").partition(0), WAIT).unwrap().offset, Some(number));
        sim.sleep(SECOND);
    }
    assert!(producer.next_event().is_none() && producer.metrics().client.total.connections_closed > 0);
}

#[test]
fn a_wrong_password_is_named_though_another_bootstrap_server_is_down() {
    let (sim, cluster) = cluster_with(admitting([]));
    lock(&cluster).stop_node(crate::common::NodeId(0)).unwrap();
    let config = ConsumerConfig::from(client_config().sasl(Plain::new(alice()))).group_id("g");
    let mut consumer = Consumer::on_host(sim.host(), config).unwrap();
    let error = consumer.committed_and_wait([consumer::TopicPartition::new("t", 0)], WAIT).unwrap_err();
    assert!(error.is_authentication(), "{error}");
}
