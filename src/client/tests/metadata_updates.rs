//! When metadata is asked for, and for what.

use super::brokers::WrongPassword;
use super::*;

fn asked(world: &World) -> Vec<String> {
    let names = |seen: &brokers::Seen| match seen.decode::<MetadataRequest>().topics {
        None => "*".to_owned(),
        Some(topics) => Vec::from_iter(topics.into_iter().filter_map(|topic| topic.name)).join(" "),
    };
    world.brokers().seen(ApiKey::METADATA).iter().map(names).collect()
}

fn request_gaps(world: &World) -> Vec<u128> {
    gaps(world.brokers().seen(ApiKey::METADATA).iter().map(|seen| seen.at))
}

fn tracking(world: &World, config: ClientConfig, names: &[&str]) -> NetworkClient {
    world.brokers().metadata.topics =
        vec![topic("a", 1, vec![partition(0, 1, 5)]), topic("b", 2, vec![partition(0, 2, 5)])];
    let mut client = world.client(config);
    names.iter().for_each(|name| client.metadata_mut().add_topic(name));
    world.await_update(&mut client);
    client
}

#[test]
fn meta_1_an_update_is_due_on_request_or_by_age_and_one_is_in_flight_at_most() {
    both_ways(|world| {
        let mut client = tracking(world, config(), &["a"]);
        assert_eq!(client.metadata().cluster().leader("a", 0).unwrap().id(), NodeId(1));
        assert_eq!(world.await_update(&mut client), 300 * SECOND);

        world.brokers().held.insert(ApiKey::METADATA);
        for _ in 0..5 {
            client.metadata_mut().request_update();
            world.pass(&mut client, 190 * MS);
        }
        assert_eq!(asked(world), ["a", "a", "a"]);
    });
}

#[test]
fn meta_1_a_broker_that_stays_silent_is_passed_over_with_growing_patience() {
    both_ways(|world| {
        let mut client = tracking(world, config(), &["a"]);
        world.brokers().held.insert(ApiKey::METADATA);
        client.metadata_mut().request_update();
        world.pass(&mut client, 20 * SECOND);
        let held = world.brokers().seen(ApiKey::METADATA).split_off(1);
        let mut brokers = Vec::from_iter(held.iter().map(|seen| seen.broker));
        brokers.sort_unstable();
        assert_eq!(brokers, [0, 1, 2]);
        assert_backs_off(&gaps(held.iter().map(|seen| seen.at)), &[1100, 2200]);

        // Only the last request still counts, and the others end unseen.
        let response = world.brokers().metadata.clone();
        held.iter().for_each(|seen| world.brokers().answer(seen, &response));
        world.pass(&mut client, MS);
        assert!(client.metadata().version() == 2 && client.next_response().is_none());
    });
}

#[test]
fn meta_1_it_goes_to_the_least_loaded_node_and_opens_one_connection_at_a_time() {
    both_ways(|world| {
        let mut client = tracking(world, config(), &[]);
        (0..3).for_each(|broker| world.sim.drop_packets_to(address(broker)));
        client.metadata_mut().request_update();
        world.pass(&mut client, SECOND);
        assert_eq!(world.sim.attempts().len(), 2);

        let other = (0..3).find(|&broker| address(broker) != world.sim.attempts()[1].1).unwrap();
        world.sim.listen(address(other));
        client.ready(node(other));
        assert_eq!(world.await_update(&mut client), Duration::ZERO);
        assert_eq!(world.brokers().last(ApiKey::METADATA).broker, other);
    });
}

#[test]
fn net_2_metadata_that_is_due_goes_first() {
    both_ways(|world| {
        let mut client = tracking(world, config(), &[]);
        world.until(&mut client, |client| client.ready(node(1)));
        client.metadata_mut().add_topic("a");
        assert!(!client.ready(node(1)));
        world.call(&mut client, &node(1), ask("second")).unwrap();
        assert!(world.brokers().apis_seen().ends_with(&[ApiKey::METADATA, ApiKey::FIND_COORDINATOR]));
    });
}

#[test]
fn meta_2_the_gap_grows_while_answers_bring_no_news() {
    both_ways(|world| {
        let mut client = tracking(world, config(), &["a"]);
        for epoch in [5, 5, 5, 5, 6, 6] {
            world.brokers().metadata.topics[0].partitions[0].leader_epoch = epoch;
            client.metadata_mut().request_update();
            world.await_update(&mut client);
        }
        client.metadata_mut().add_topic("b");
        world.await_update(&mut client);
        assert_backs_off(&request_gaps(world), &[100, 100, 200, 400, 800, 100, 0]);
    });
}

#[test]
fn meta_2_meta_5_an_answer_with_no_brokers_is_a_failure_that_backs_off() {
    both_ways(|world| {
        let mut client = tracking(world, config(), &["a"]);
        world.brokers().metadata = MetadataResponse::default();
        client.metadata_mut().request_update();
        world.pass(&mut client, 5 * SECOND);
        assert_backs_off(&request_gaps(world), &[100, 100, 200, 400, 800, 1000]);
        assert_eq!((client.metadata().version(), client.metadata().cluster().nodes().len()), (1, 3));
        assert!(client.metadata().cluster().leader("a", 0).is_some());
    });
}

#[test]
fn meta_3_only_topics_in_use_are_asked_for_and_created_only_if_allowed() {
    for allow in [false, true] {
        both_ways(|world| {
            let mut client = tracking(world, config().allow_auto_create_topics(allow), &[]);
            client.metadata_mut().add_topic("a");
            world.await_update(&mut client);
            assert_eq!(
                world.brokers().last(ApiKey::METADATA).decode::<MetadataRequest>().allow_auto_topic_creation,
                allow
            );
            for (all, known) in [(true, 2), (false, 1)] {
                client.metadata_mut().set_all_topics(all);
                world.await_update(&mut client);
                assert_eq!(client.metadata().cluster().topics().count(), known);
            }
            assert_eq!(asked(world), ["", "a", "*", "a"]);
        });
    }
}

#[test]
fn meta_4_a_partial_update_merges_and_leaves_the_age_alone() {
    both_ways(|world| {
        let mut client = tracking(world, config(), &["a"]);
        world.pass(&mut client, 100 * SECOND);
        client.metadata_mut().add_topic("b");
        world.await_update(&mut client);
        assert_eq!(client.metadata().cluster().topics().count(), 2);
        assert_eq!(world.await_update(&mut client), 200 * SECOND);
        assert_eq!(asked(world), ["a", "b", "a b"]);
    });
}

#[test]
fn meta_4_a_topic_added_during_a_request_causes_another() {
    both_ways(|world| {
        world.brokers().held.insert(ApiKey::METADATA);
        let mut client = world.client(config());
        world.pass(&mut client, SECOND);
        client.metadata_mut().add_topic("b");
        let request = world.brokers().last(ApiKey::METADATA);
        world.brokers().answer_as_usual(&request);
        world.pass(&mut client, MS);
        assert_eq!(asked(world), ["", "b"]);
    });
}

#[test]
fn meta_4_an_unused_topic_is_forgotten() {
    both_ways(|world| {
        let mut client = tracking(world, config().metadata_max_idle(200 * SECOND), &["a", "b"]);
        world.pass(&mut client, 150 * SECOND);
        client.metadata_mut().add_topic("b");
        world.await_update(&mut client);
        assert_eq!(asked(world), ["a b", "b"]);
        assert!(client.metadata().cluster().topic("a").is_none());
        client.metadata_mut().remove_topic("b");
        assert_eq!(client.metadata().cluster().topics().count(), 0);
    });
}

#[test]
fn meta_10_errors_that_a_refresh_may_mend_ask_again_and_others_go_to_the_caller() {
    both_ways(|world| {
        let mut client = tracking(world, config(), &["late"]);
        let error = |client: &NetworkClient| client.metadata().cluster().topic("late").unwrap().error();
        assert_eq!(error(&client), Some(ErrorCode::UNKNOWN_TOPIC_OR_PARTITION));

        let leaderless = partition(0, -1, 0).error_code(ErrorCode::LEADER_NOT_AVAILABLE);
        world.brokers().metadata.topics = vec![topic("late", 3, vec![leaderless])];
        assert!(world.await_update(&mut client) < SECOND && client.metadata_mut().take_error().is_none());

        world.brokers().metadata.topics[0].error_code = ErrorCode::TOPIC_AUTHORIZATION_FAILED;
        assert!(world.await_update(&mut client) < SECOND);
        assert_says(
            &client.metadata_mut().take_error().unwrap(),
            &[r#"not authorized to use topics ["late"]"#],
        );

        world.brokers().metadata.topics[0].error_code = ErrorCode::INVALID_TOPIC_EXCEPTION;
        assert_eq!(world.await_update(&mut client), 300 * SECOND);
        assert!(
            matches!(client.metadata_mut().take_error(), Some(MetadataError::InvalidTopics(names)) if names == ["late"])
        );
        assert_eq!(error(&client), Some(ErrorCode::INVALID_TOPIC_EXCEPTION));
    });
}

#[test]
fn meta_10_an_authentication_failure_reaches_whoever_waits_at_once() {
    both_ways(|world| {
        let mut client = ConsumerNetworkClient::wrap(world.client(config().channel_builder(WrongPassword)));
        let started = world.sim.now();
        let error = client.await_metadata_update(HOUR).unwrap_err();
        assert!(
            matches!(error, WaitError::Metadata(MetadataError::Authentication(_)))
                && world.sim.now() == started
        );
    });
}

#[test]
fn a_name_too_long_to_encode_does_not_stop_other_topics() {
    both_ways(|world| {
        let mut client = tracking(world, config(), &["a", &"x".repeat(40_000)]);
        assert!(client.metadata().cluster().leader("a", 0).is_some());
        assert!(matches!(client.metadata_mut().take_error(), Some(MetadataError::InvalidTopics(_))));
    });
}

#[test]
fn a_broker_without_metadata_is_reported_and_not_hammered() {
    both_ways(|world| {
        world.brokers().versions.remove(&ApiKey::METADATA);
        let mut client = world.client(config());
        assert!(world.pass(&mut client, 10 * SECOND) < 50);
        assert_says(&client.metadata_mut().take_error().unwrap(), &["no version of Metadata"]);
    });
}

#[test]
fn net_14_only_a_disconnect_that_the_caller_did_not_ask_for_requests_an_update() {
    both_ways(|world| {
        let mut client = tracking(world, config(), &[]);
        world.until(&mut client, |client| client.ready(node(1)) & client.ready(node(2)));
        client.disconnect(node(1));
        world.pass(&mut client, 10 * SECOND);
        assert_eq!(client.metadata().version(), 1);
        world.brokers().drop_connections(2);
        assert_eq!(world.await_update(&mut client), Duration::ZERO);
    });
}

#[test]
fn the_manual_updater_never_asks() {
    both_ways(|world| {
        let mut client = world.connected(config().metadata_updater(MetadataUpdater::Manual));
        client.metadata_mut().add_topic("a");
        world.brokers().drop_connections(0);
        world.pass(&mut client, HOUR);
        assert_eq!(
            (world.brokers().apis_seen(), world.sim.attempts().len()),
            (vec![ApiKey::API_VERSIONS], 1)
        );
        assert_eq!(client.least_loaded_node().unwrap().id(), NodeId(-1));
    });
}

#[test]
fn a_broker_that_left_the_cluster_is_forgotten() {
    both_ways(|world| {
        let mut client = tracking(world, config(), &[]);
        world.until(&mut client, |client| client.ready(node(2)));
        world.brokers().metadata.brokers.pop();
        world.brokers().kill(2);
        world.pass(&mut client, 400 * SECOND);
        assert!(
            client.connection_failed(node(2)).is_none() && !client.metrics().nodes.contains_key(&NodeId(2))
        );
    });
}

#[test]
fn net_2_an_update_that_waits_for_a_silent_broker_does_not_hold_up_other_lanes() {
    both_ways(|world| {
        let (mut client, coordinator) = (tracking(world, config(), &[]), node(1).lane(Lane::COORDINATOR));
        world.until(&mut client, |client| client.ready(&coordinator));
        world.sim.drop_packets_to(address(2));
        client.ready(node(2));
        client.metadata_mut().request_update();
        world.pass(&mut client, SECOND);
        assert!(client.metadata().version() == 1 && client.is_ready(&coordinator));
    });
}

#[test]
fn meta_1_failures_elsewhere_do_not_put_an_update_off() {
    both_ways(|world| {
        let mut client = tracking(world, config(), &[]);
        world.until(&mut client, |client| client.ready(node(0)));
        world.pass(&mut client, SECOND);
        client.metadata_mut().request_update();
        client.ready(Node::new(NodeId(9), "255.255.255.255", 1));
        assert_eq!(world.await_update(&mut client), Duration::ZERO);
    });
}

#[test]
fn meta_10_a_topics_error_lasts_until_it_is_taken_or_no_longer_true() {
    both_ways(|world| {
        let mut client = tracking(world, config(), &[]);
        let refused = [("forbidden", 29), ("illegal", 17), ("removed", 17), ("mended", 29)];
        for (name, code) in refused {
            world.brokers().metadata.topics.push(topic(name, 0, vec![]).error_code(ErrorCode(code)));
            client.metadata_mut().add_topic(name);
            world.await_update(&mut client);
        }
        assert!(client.metadata().has_error());
        client.metadata_mut().remove_topic("removed");
        world.brokers().metadata.topics.last_mut().unwrap().error_code = ErrorCode::NONE;
        client.metadata_mut().request_update();
        world.await_update(&mut client);
        client.metadata_mut().add_topic("a");
        world.await_update(&mut client);
        let errors = Vec::from_iter(std::iter::from_fn(|| client.metadata_mut().take_error()));
        assert_eq!(
            format!("{errors:?}"),
            r#"[InvalidTopics(["illegal"]), UnauthorizedTopics(["forbidden"])]"#
        );
    });
}
