use std::net::IpAddr;

use super::brokers::WrongPassword;
use super::*;

fn attempt_gaps(world: &World) -> Vec<u128> {
    gaps(world.sim.attempts().into_iter().map(|(at, _)| at))
}

fn attempted(world: &World) -> Vec<u8> {
    let broker = |(_, tried)| (0..9).find(|&broker| address(broker) == tried).unwrap();
    world.sim.attempts().into_iter().map(broker).collect()
}

fn named(host: &str) -> Node {
    Node::new(NodeId(7), host, 9092)
}

/// A resolver that always answers with these brokers, and the names that it was asked.
fn resolving_to(brokers: &'static [u8]) -> (ClientConfig, Arc<Mutex<Vec<String>>>) {
    let asked = Arc::new(Mutex::new(Vec::new()));
    let log = Arc::clone(&asked);
    let resolver = move |lookup: Lookup| {
        lock(&log).push(lookup.host().to_owned());
        lookup.finish(Ok(brokers.iter().map(|&broker| address(broker).ip()).collect()));
    };
    (manual().resolver(resolver), asked)
}

#[test]
fn net_1_every_connection_asks_for_versions_and_a_disconnect_forgets_them() {
    both_ways(|world| {
        world.brokers().held.insert(ApiKey::API_VERSIONS);
        let mut client = world.client(manual());
        assert!(!client.is_ready(node(0)) && world.sim.attempts().is_empty());
        for round in 1..=2 {
            client.ready(node(0));
            world.pass(&mut client, SECOND);
            assert!(!client.ready(node(0)) && client.api_versions(node(0)).is_none());
            assert_eq!(world.brokers().apis_seen(), vec![ApiKey::API_VERSIONS; round]);

            let request = world.brokers().last(ApiKey::API_VERSIONS);
            world.brokers().answer_as_usual(&request);
            world.until(&mut client, |client| client.is_ready(node(0)));
            assert_eq!(client.api_versions(node(0)).unwrap().range(ApiKey::FETCH).unwrap().max, 18);
            world.brokers().drop_connections(0);
            world.pass(&mut client, SECOND);
        }
    });
}

#[test]
fn net_1_an_authentication_failure_is_kept_until_the_next_attempt() {
    both_ways(|world| {
        let mut client = world.client(manual().channel_builder(WrongPassword));
        let error = world.failure(&mut client, &node(0));
        assert!(error.is_authentication() && world.brokers().apis_seen().is_empty());
        assert_eq!(error.to_string(), "broker 0 at 127.0.1.0:9092: authentication failed: wrong password");
        world.failure(&mut client, &node(0));
        assert_backs_off(&attempt_gaps(world), &[50]);
    });
}

#[test]
fn net_2_net_8_reconnects_back_off_until_the_node_is_ready_again() {
    both_ways(|world| {
        world.brokers().kill(0);
        let mut client = world.client(manual());
        world.until(&mut client, |client| client.ready(node(0)) || world.sim.attempts().len() == 8);
        assert_backs_off(&attempt_gaps(world), &[50, 100, 200, 400, 800, 1000, 1000]);

        world.sim.listen(address(0));
        world.until(&mut client, |client| client.ready(node(0)));
        world.brokers().drop_connections(0);
        world.until(&mut client, |client| client.connection_failed(node(0)).is_some());
        assert_backs_off(&[client.connection_delay(node(0)).unwrap().as_millis()], &[50]);
    });
}

#[test]
fn net_8_a_peer_that_accepts_and_never_answers_does_not_reset_the_backoff() {
    both_ways(|world| {
        world.brokers().held.insert(ApiKey::API_VERSIONS);
        let mut client = world.client(manual().request_timeout(MS));
        let errors = [(); 4].map(|()| world.failure(&mut client, &node(0)));
        assert_backs_off(&attempt_gaps(world), &[51, 101, 201]);
        assert_says(
            &errors[0],
            &["127.0.1.0:9092", "no answer to ApiVersions after 1ms", "may not be a Kafka broker"],
        );
    });
}

#[test]
fn net_9_the_setup_timeout_grows_and_resets() {
    both_ways(|world| {
        world.sim.drop_packets_to(address(0));
        let mut client = world.client(manual().reconnect_backoff(MS, MS));
        let errors = [(); 4].map(|()| world.failure(&mut client, &node(0)));
        assert_backs_off(&attempt_gaps(world), &[10_000, 20_000, 30_000]);
        assert_says(&errors[0], &["not set up after", "firewall"]);

        world.sim.listen(address(0));
        world.until(&mut client, |client| client.ready(node(0)));
        client.disconnect(node(0));
        world.sim.drop_packets_to(address(0));
        let started = world.sim.now();
        world.failure(&mut client, &node(0));
        assert_backs_off(&gaps([started, world.sim.now()]), &[10_000]);
    });
}

#[test]
fn net_12_the_least_loaded_node() {
    both_ways(|world| {
        world.brokers().held.insert(ApiKey::FIND_COORDINATOR);
        let mut client = world.client(manual().max_in_flight(2));
        client.metadata_mut().set_nodes(vec![node(0), node(1), node(2), node(3), node(4)]);
        let picks = |client: &mut NetworkClient| {
            let picks = (0..200).filter_map(|_| client.least_loaded_node()).map(|node| node.id().0);
            Vec::from_iter(std::collections::BTreeSet::from_iter(picks))
        };
        assert_eq!(picks(&mut client), [0, 1, 2, 3, 4]);

        world.sim.drop_packets_to(address(2));
        client.ready(node(2));
        assert_eq!(picks(&mut client), [2]);
        let load = |client: &mut NetworkClient, id| {
            drop(world.send(client, &node(id), ask("held")));
            world.pass(client, MS);
        };
        load(&mut client, 0);
        world.until(&mut client, |client| client.ready(node(1)));
        assert_eq!(picks(&mut client), [1]);
        load(&mut client, 1);
        assert_eq!(picks(&mut client), [0, 1]);
        [0, 1].into_iter().for_each(|id| load(&mut client, id));
        assert_eq!(picks(&mut client), [2]);

        client.disconnect(node(2));
        for id in [4, 3] {
            world.failure(&mut client, &node(id));
            world.pass(&mut client, MS);
        }
        assert_eq!(client.least_loaded_node(), None);
        world.pass(&mut client, SECOND);
        assert_eq!(picks(&mut client), [2]);
        client.metadata_mut().set_nodes(vec![node(3), node(4)]);
        assert_eq!(picks(&mut client), [4]);
    });
}

#[test]
fn each_lane_is_its_own_connection_and_shows_its_node_to_be_alive() {
    both_ways(|world| {
        let mut client = world.client(manual());
        client.metadata_mut().set_nodes(vec![node(0), node(1), node(2)]);
        let [fetch, coordinator] = [Lane::FETCH, Lane::COORDINATOR].map(|lane| node(1).lane(lane));
        world.until(&mut client, |client| client.ready(&fetch) & client.ready(&coordinator));
        assert_eq!(world.brokers().connections_to(1).len(), 2);
        client.disconnect(&fetch);
        assert!(client.is_ready(&coordinator) && !client.is_ready(&fetch) && !client.is_ready(node(1)));
        assert!((0..20).all(|_| client.least_loaded_node() == Some(node(1))));
    });
}

#[test]
fn net_13_each_address_is_tried_before_the_name_is_resolved_again() {
    both_ways(|world| {
        let (config, asked) = resolving_to(&[5, 6]);
        let mut client = world.client(config);
        let errors = [(); 2].map(|()| world.failure(&mut client, &named("kafka")));
        assert_eq!((attempted(world), lock(&asked).len()), (vec![5, 6, 5, 6], 2));
        assert_says(&errors[1], &["broker 7 at kafka:9092 (127.0.1.6:9092)", "no broker is listening"]);
    });
}

#[test]
fn net_13_a_lost_connection_resolves_again_and_avoids_the_same_address() {
    both_ways(|world| {
        let (config, asked) = resolving_to(&[0, 1]);
        let mut client = world.client(config);
        for broker in [0, 1, 0] {
            world.until(&mut client, |client| client.ready(named("kafka")));
            world.brokers().drop_connections(broker);
            world.pass(&mut client, MS);
        }
        assert_eq!((attempted(world), lock(&asked).len()), (vec![0, 1, 0], 3));
    });
}

#[test]
fn net_14_a_failed_lookup_backs_off_and_a_new_host_starts_afresh() {
    both_ways(|world| {
        let resolver = |lookup: Lookup| match lookup.host() {
            "typo\n" => lookup.finish(Err(std::io::Error::other("no such name"))),
            "empty" => lookup.finish(Ok(vec![])),
            "dropped" => {}
            _ => lookup.finish(Ok(vec![address(0).ip()])),
        };
        let mut client = world.client(manual().resolver(resolver).reconnect_backoff(SECOND, SECOND));
        for (host, cause) in [
            ("typo\n", r"typo\n:9092: the name lookup failed: no such name"),
            ("empty", "no address"),
            ("dropped", "no answer"),
        ] {
            assert_says(&world.failure(&mut client, &named(host)), &[cause, "check the host name"]);
            assert_eq!(client.connection_delay(named(host)), Some(SECOND));
        }
        assert_eq!(world.until(&mut client, |client| client.ready(named("moved"))), Duration::ZERO);
    });
}

#[test]
fn a_slow_lookup_holds_up_nothing_and_its_answer_wakes_the_client() {
    both_ways(|world| {
        let lookups = Arc::new(Mutex::new(Vec::new()));
        let queue = Arc::clone(&lookups);
        let mut client = world.client(manual().resolver(move |lookup| lock(&queue).push(lookup)));
        assert!(matches!(
            world.failure(&mut client, &named("slow")).kind(),
            ConnectionErrorKind::SetupTimeout(_)
        ));
        assert!(lock(&lookups)[0].is_abandoned());

        world.until(&mut client, |client| client.ready(named("slow")) || lock(&lookups).len() == 2);
        assert_eq!(world.call(&mut client, &node(1), ask("meanwhile")).unwrap().host, "meanwhile");
        lock(&lookups).pop().unwrap().finish(Ok(vec![address(0).ip()]));
        assert_eq!(world.until(&mut client, |client| client.is_ready(named("slow"))), Duration::ZERO);
    });
}

#[test]
fn a_connect_that_fails_at_once_backs_off_like_any_other() {
    both_ways(|world| {
        let mut client = world.client(ClientConfig::new(IpAddr::from([255; 4]).to_string()));
        assert!(world.pass(&mut client, 20 * SECOND) < 100);
        assert_backs_off(&attempt_gaps(world)[5..], &[1000, 1000]);
    });
}

#[test]
fn an_error_says_when_the_cluster_advertised_the_address() {
    both_ways(|world| {
        world.brokers().metadata.brokers[1].port = 1;
        let mut client = world.client(config());
        world.await_update(&mut client);
        let advertised = client.metadata().cluster().nodes()[1].clone();
        assert_says(
            &world.failure(&mut client, &advertised),
            &["broker 1 at 127.0.1.1:1", "advertised.listeners"],
        );
        assert!(!world.failure(&mut client, &node(5)).to_string().contains("advertised"));
    });
}

#[test]
fn net_17_an_idle_client_sleeps_until_its_next_deadline() {
    both_ways(|world| {
        let mut client = world.client(config());
        world.await_update(&mut client);
        let (updated, calls) = (world.sim.now(), world.sim.socket_calls());
        assert_eq!(client.next_deadline(), Some(updated + 300 * SECOND));
        assert_eq!((world.pass(&mut client, 299 * SECOND), world.sim.socket_calls()), (1, calls));

        let mut client = world.connected(manual().connections_max_idle(None));
        world.pass(&mut client, MS);
        assert_eq!(client.next_deadline(), None);
    });
}

#[test]
fn net_13_an_address_that_refuses_costs_no_request_and_one_that_is_silent_costs_an_attempt() {
    both_ways(|world| {
        let mut client = ConsumerNetworkClient::wrap(world.client(resolving_to(&[5, 0]).0));
        let mut future = client.send(named("kafka"), ask("first"));
        assert_eq!(client.poll_until(&mut future, MS).unwrap().unwrap().host, "first");

        world.sim.drop_packets_to(address(5));
        let mut client = world.client(resolving_to(&[5, 0]).0);
        world.failure(&mut client, &named("kafka"));
        assert!(world.until(&mut client, |client| client.ready(named("kafka"))) < SECOND);
    });
}
