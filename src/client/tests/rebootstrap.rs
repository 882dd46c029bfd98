use super::*;

fn ids(client: &NetworkClient) -> Vec<i32> {
    client.metadata().cluster().nodes().iter().map(|node| node.id().0).collect()
}

/// A client that bootstraps from broker 0, and is connected to broker 1, the only one that is advertised.
fn behind_a_bootstrap_server(world: &World, config: ClientConfig) -> NetworkClient {
    world.brokers().metadata.brokers.retain(|broker| broker.node_id == NodeId(1));
    let mut client = world.client(config);
    world.await_update(&mut client);
    world.until(&mut client, |client| client.ready(node(1)));
    client
}

#[test]
fn net_15_dead_bootstrap_servers_are_passed_over_and_then_replaced() {
    both_ways(|world| {
        let mut client =
            world.client(ClientConfig::new(format!("{}, {}, {}", address(7), address(8), address(0))));
        assert_eq!(ids(&client), [-3, -2, -1]);
        assert!(world.await_update(&mut client) < SECOND);
        assert_eq!(ids(&client), [0, 1, 2]);
    });
}

#[test]
fn net_15_with_every_known_broker_gone_the_client_goes_back_unless_told_not_to() {
    for (enabled, expected) in [(true, 2), (false, 1)] {
        both_ways(|world| {
            let mut client = behind_a_bootstrap_server(world, config().rebootstrap(enabled));
            world.brokers().metadata.brokers = brokers::cluster().brokers.split_off(2);
            world.brokers().kill(1);
            assert!(world.pass(&mut client, 20 * SECOND) < 200);
            assert_eq!(ids(&client), [expected]);
        });
    }
}

#[test]
fn net_15_a_broker_that_returns_is_found_though_the_bootstrap_server_is_dead_or_hung() {
    for is_hung in [false, true] {
        both_ways(|world| {
            let mut client = behind_a_bootstrap_server(world, config().rebootstrap_trigger(60 * SECOND));
            world.brokers().kill(1);
            if is_hung {
                world.brokers().drop_connections(0);
                world.sim.drop_packets_to(address(0));
            } else {
                world.brokers().kill(0);
            }
            assert!(world.pass(&mut client, 100 * SECOND) < 2000);
            assert_eq!(ids(&client), [-1]);
            world.sim.listen(address(1));
            assert!(world.await_update(&mut client) < 5 * SECOND);
            assert_eq!(ids(&client), [1]);
        });
    }
}

#[test]
fn net_15_a_ready_connection_keeps_the_client_where_it_is() {
    both_ways(|world| {
        let mut client = behind_a_bootstrap_server(world, config());
        world.until(&mut client, |client| client.ready(node(1).lane(Lane::FETCH)));
        world.sim.stop_listening(address(1));
        client.disconnect(node(1));
        client.metadata_mut().request_update();
        world.pass(&mut client, 20 * SECOND);
        assert_eq!((ids(&client), client.metadata().version()), (vec![1], 1));
    });
}

#[test]
fn net_16_metadata_that_keeps_failing_closes_every_connection() {
    both_ways(|world| {
        let mut client = behind_a_bootstrap_server(world, config().rebootstrap_trigger(10 * SECOND));
        world.brokers().held.extend([ApiKey::METADATA, ApiKey::FIND_COORDINATOR]);
        let ticket = world.send(&mut client, &node(1), ask("held"));
        world.pass(&mut client, SECOND);
        client.metadata_mut().request_update();
        assert_eq!(world.until(&mut client, |client| ids(client) == [-1]), 10 * SECOND);
        assert_says(
            &client.take_response(&ticket).unwrap().unwrap_err(),
            &["start again from the bootstrap servers"],
        );
        world.brokers().held.clear();
        assert!(world.await_update(&mut client) < SECOND);
    });
}

#[test]
fn net_16_a_broker_can_demand_it_and_cannot_cause_a_storm() {
    both_ways(|world| {
        let mut client = behind_a_bootstrap_server(world, config());
        world.brokers().metadata.error_code = ErrorCode::REBOOTSTRAP_REQUIRED;
        client.metadata_mut().request_update();
        assert!(world.until(&mut client, |client| ids(client) == [-1]) < SECOND);
        world.pass(&mut client, 10 * SECOND);
        assert!(world.brokers().connections_to(1).is_empty() && world.sim.attempts().len() < 20);
    });
}

#[test]
fn net_16_each_broker_is_asked_to_confirm_who_it_is() {
    for (check, expected) in [(true, (Some("first"), 1)), (false, (None, -1))] {
        both_ways(|world| {
            let mut client = behind_a_bootstrap_server(world, config().cluster_check(check));
            let asked =
                Vec::from_iter(world.brokers().seen(ApiKey::API_VERSIONS).iter().map(brokers::Seen::decode));
            let identity = |request: &'_ ApiVersionsRequest| (request.cluster_id.clone(), request.node_id.0);
            assert_eq!(
                [identity(&asked[0]), identity(&asked[1])],
                [(None, -1), (expected.0.map(String::from), expected.1)]
            );

            world.brokers().held.insert(ApiKey::API_VERSIONS);
            client.ready(node(1).lane(Lane::FETCH));
            world.pass(&mut client, MS);
            let request = world.brokers().last(ApiKey::API_VERSIONS);
            world.brokers().answer(
                &request,
                &ApiVersionsResponse::default().error_code(ErrorCode::REBOOTSTRAP_REQUIRED),
            );
            assert_eq!(world.until(&mut client, |client| ids(client) == [-1]), Duration::ZERO);
            assert!(client.connection_failed(node(1)).is_some());
        });
    }
}

#[test]
fn net_16_an_update_that_is_no_longer_wanted_has_not_failed() {
    both_ways(|world| {
        let mut client = world.client(config().rebootstrap_trigger(10 * SECOND));
        world.await_update(&mut client);
        client.metadata_mut().add_topic("a");
        client.poll(Some(Duration::ZERO)).unwrap();
        client.metadata_mut().remove_topic("a");
        world.pass(&mut client, 60 * SECOND);
        assert_eq!((client.metadata().version(), client.metrics().total.connections_closed), (1, 0));
    });
}
