use super::brokers::WrongPassword;
use super::*;

type Answer = RequestFuture<FindCoordinatorResponse>;

fn wrapped(world: &World, config: ClientConfig) -> ConsumerNetworkClient {
    ConsumerNetworkClient::wrap(world.client(config))
}

fn keys_seen(world: &World) -> Vec<String> {
    let seen = world.brokers().seen(ApiKey::FIND_COORDINATOR);
    seen.iter().map(|seen| seen.decode::<FindCoordinatorRequest>().key).collect()
}

fn failure(future: &mut Answer) -> RequestError {
    future.take().expect("it should have ended").unwrap_err()
}

#[test]
fn cnc_1_send_does_no_io_and_each_queue_drains_in_order_by_itself() {
    both_ways(|world| {
        world.sim.drop_packets_to(address(0));
        let mut client = wrapped(world, manual().max_in_flight(2));
        let stuck = client.send(node(0), ask("stuck"));
        let keys = Vec::from_iter((0..20).map(|number| number.to_string()));
        let mut futures = Vec::from_iter(keys.iter().map(|key| client.send(node(1), ask(key))));
        assert_eq!((world.sim.socket_calls(), client.pending_request_count()), (0, 21));

        assert_eq!(
            world.until(&mut client, |client| client.pending_request_count_to(node(1)) == 0),
            Duration::ZERO
        );
        assert_eq!(
            Vec::from_iter(futures.iter_mut().map(|future| future.take().unwrap().unwrap().host)),
            keys
        );
        assert_eq!((keys_seen(world), stuck.is_done()), (keys, false));
    });
}

#[test]
fn cnc_2_a_wakeup_ends_a_poll_before_futures_are_told_and_a_metadata_error_comes_last() {
    both_ways(|world| {
        world.brokers().held.insert(ApiKey::FIND_COORDINATOR);
        let mut client = wrapped(world, config());
        let future = client.send(node(1), ask("a"));
        world.pass(&mut client, SECOND);
        let request = world.brokers().last(ApiKey::FIND_COORDINATOR);
        world.brokers().answer_as_usual(&request);
        world.sim.sleep(SECOND);
        client.metadata_mut().add_topic(&"x".repeat(300));

        client.wakeup();
        assert!(matches!(client.poll_unless(HOUR, |_| false), Err(WaitError::Wakeup)) && !future.is_done());
        assert!(client.next_deadline().unwrap() <= world.sim.now());
        let outcome = client.poll_unless(HOUR, |_| {
            assert!(future.is_done());
            false
        });
        assert!(matches!(outcome, Err(WaitError::Metadata(MetadataError::InvalidTopics(_)))));
    });
}

#[test]
fn cnc_2_a_poll_that_makes_room_also_sends() {
    both_ways(|world| {
        let mut client = wrapped(world, manual().max_in_flight(1));
        let futures = ["a", "b"].map(|key| client.send(node(0), ask(key)));
        world.until(&mut client, |_| futures[0].is_done());
        assert_eq!(client.network_client().in_flight_request_count(), 1);
    });
}

/// The rule's fixed caps of 5 s and `retry.backoff.ms` do not apply: the client has no tick.
#[test]
fn cnc_3_poll_waits_only_while_nothing_can_be_done() {
    both_ways(|world| {
        let mut client = wrapped(world, manual().reconnect_backoff(3 * SECOND, 3 * SECOND));
        let timed = |client: &mut ConsumerNetworkClient, is_satisfied: bool| {
            let started = world.sim.now();
            client.poll_unless(60 * SECOND, |_| is_satisfied).unwrap();
            world.sim.now() - started
        };
        assert_eq!([timed(&mut client, true), timed(&mut client, false)], [Duration::ZERO, 60 * SECOND]);

        client.try_connect(node(0));
        world.until(&mut client, |client| client.network_client().is_ready(node(0)));
        world.brokers().drop_connections(0);
        world.until(&mut client, |client| client.connection_failed(node(0)).is_some());
        let future = client.send(node(0), ask("after the backoff"));
        assert_eq!(timed(&mut client, false), 3 * SECOND);
        assert_eq!(world.until(&mut client, |_| future.is_done()), Duration::ZERO);
        assert_eq!(keys_seen(world), ["after the backoff"]);
    });
}

#[test]
fn cnc_4_a_failed_connection_fails_its_queue_and_retrying_does_not_spin() {
    both_ways(|world| {
        let mut client = wrapped(world, manual());
        for _ in 0..4 {
            let mut futures = ["a", "b"].map(|key| client.send(node(5), ask(key)));
            world.until(&mut client, |_| futures[0].is_done());
            for error in futures.each_mut().map(failure) {
                assert!(error.is_retriable() && error.delivery() == Delivery::NotWritten);
                assert_says(&error, &["127.0.1.5:9092", "no broker is listening"]);
            }
            assert!(client.connection_failed(node(5)).is_some());
        }
        assert_backs_off(&gaps(world.sim.attempts().into_iter().map(|(at, _)| at)), &[50, 100, 200]);
        world.pass(&mut client, SECOND);
        assert!(client.connection_failed(node(5)).is_none());

        let mut client = wrapped(world, manual().channel_builder(WrongPassword));
        let mut future = client.send(node(0), ask("a"));
        world.until(&mut client, |_| future.is_done());
        assert!(
            matches!(failure(&mut future), error @ RequestError::Authentication(_) if !error.is_retriable())
        );
    });
}

#[test]
fn cnc_4_a_requested_disconnect_fails_queued_and_in_flight_alike() {
    both_ways(|world| {
        world.brokers().held.insert(ApiKey::FIND_COORDINATOR);
        let mut client = wrapped(world, manual().max_in_flight(1));
        let [mut sent, mut queued] = ["a", "b"].map(|key| client.send(node(0), ask(key)));
        world.pass(&mut client, SECOND);
        let mut never_connected = client.send(node(1), ask("c"));
        client.handle().disconnect(node(0));
        client.disconnect(node(1));
        assert_eq!(world.until(&mut client, |client| client.pending_request_count() == 0), Duration::ZERO);
        let known = [&mut sent, &mut queued, &mut never_connected].map(|future| failure(future).delivery());
        assert_eq!(known, [Delivery::PerhapsWritten, Delivery::NotWritten, Delivery::NotWritten]);
        assert_eq!(world.sim.attempts().len(), 1);
    });
}

#[test]
fn cnc_5_a_request_expires_in_the_queue_and_gets_a_fresh_clock_once_sent() {
    both_ways(|world| {
        world.brokers().held.insert(ApiKey::FIND_COORDINATOR);
        let mut client = wrapped(world, manual().max_in_flight(1));
        let [_first, mut patient, mut hasty] =
            [("first", 30), ("patient", 10), ("hasty", 2)].map(|(key, seconds)| {
                client.send(node(0), ClientRequest::new(ask(key)).timeout(seconds * SECOND))
            });
        assert_eq!(world.until(&mut client, |_| hasty.is_done()), 2 * SECOND);
        let error = failure(&mut hasty);
        assert_says(
            &error,
            &["a FindCoordinator request could not be sent to broker 0", "within 2s", "no answer yet"],
        );
        assert!(
            error.is_retriable()
                && error.delivery() == Delivery::NotWritten
                && client.pending_request_count() == 2
        );

        let request = world.brokers().last(ApiKey::FIND_COORDINATOR);
        world.brokers().answer_as_usual(&request);
        assert_eq!(world.until(&mut client, |_| patient.is_done()), 10 * SECOND);
        assert!(matches!(failure(&mut patient), RequestError::TimedOut { .. }));
        assert_eq!(keys_seen(world), ["first", "patient"]);
    });
}

#[test]
fn cnc_5_a_request_that_expired_between_polls_is_never_sent() {
    both_ways(|world| {
        let mut client = ConsumerNetworkClient::wrap(world.connected(manual()));
        let mut late = client.send(node(0), ask("late"));
        world.sim.sleep(31 * SECOND);
        let fresh = client.send(node(0), ask("fresh"));
        world.until(&mut client, |_| fresh.is_done());
        assert!(matches!(failure(&mut late), RequestError::Expired { .. }));
        assert_eq!(keys_seen(world), ["fresh"]);
    });
}

#[test]
fn cnc_6_completions_fire_in_order_and_a_listener_may_send() {
    both_ways(|world| {
        let mut client = wrapped(world, manual());
        for key in ["a", "b", "c"] {
            let handle = client.handle();
            client.send(node(0), ask(key)).add_listener(move |result| {
                drop(handle.send(node(1), ask(&format!("after {}", result.as_ref().unwrap().host))));
            });
        }
        assert_eq!(world.until(&mut client, |client| client.pending_request_count() == 0), Duration::ZERO);
        assert_eq!(keys_seen(world), ["a", "b", "c", "after a", "after b", "after c"]);
    });
}

#[test]
fn cnc_7_an_error_code_in_a_response_is_a_success_here() {
    both_ways(|world| {
        let mut client = wrapped(world, manual());
        let request =
            MetadataRequest::default().topics(vec![MetadataRequestTopic::default().name("missing")]);
        let mut future = client.send(node(0), request);
        let response = client.poll_until(&mut future, SECOND).unwrap().unwrap();
        assert_eq!(response.topics[0].error_code, ErrorCode::UNKNOWN_TOPIC_OR_PARTITION);
    });
}

#[test]
fn cnc_9_a_wakeup_interrupts_one_waiting_call_and_cancels_nothing() {
    both_ways(|world| {
        let mut client = wrapped(world, manual());
        let mut future = client.send(node(0), ask("survives"));
        client.handle().wakeup();
        client.wakeup();
        client.poll_no_wakeup().unwrap();
        assert!(world.pass(&mut client, SECOND) < 20);

        let started = world.sim.now();
        assert!(matches!(client.poll_until(&mut future, HOUR), Err(WaitError::Wakeup)));
        assert_eq!(client.poll_until(&mut future, HOUR).unwrap().unwrap().host, "survives");
        assert_eq!(world.sim.now(), started);

        client.wakeup();
        client.disable_wakeups();
        client.wakeup();
        client.await_pending_requests(node(0), SECOND).unwrap();
    });
}

#[test]
fn the_waits_for_metadata_and_for_pending_requests() {
    both_ways(|world| {
        let mut client = wrapped(world, config());
        client.ensure_fresh_metadata(SECOND).unwrap();
        client.ensure_fresh_metadata(Duration::ZERO).unwrap();
        assert_eq!(client.metadata().version(), 1);
        client.await_metadata_update(SECOND).unwrap();
        assert_eq!(client.metadata().version(), 2);

        let to = client.least_loaded_node().unwrap();
        let answered = client.send(&to, ask("a"));
        client.await_pending_requests(&to, SECOND).unwrap();
        assert!(answered.is_done());

        world.brokers().held.insert(ApiKey::FIND_COORDINATOR);
        let _held = client.send(&to, ask("b"));
        let error = client.await_pending_requests(&to, SECOND).unwrap_err();
        assert_says(&error, &["timed out after 1s", &to.to_string(), "no answer yet"]);
    });
}

#[test]
fn a_wait_that_runs_out_names_every_bootstrap_server_and_what_it_did() {
    both_ways(|world| {
        let mut client = wrapped(world, ClientConfig::new(format!("{},{}", address(5), address(6))));
        let error = client.ensure_fresh_metadata(5 * SECOND).unwrap_err();
        assert_says(&error, &["bootstrap server 127.0.1.5:9092", "127.0.1.6:9092", "no broker is listening"]);
    });
}

#[test]
fn the_queues_have_a_limit_and_dropping_the_client_ends_every_future() {
    both_ways(|world| {
        world.brokers().held.insert(ApiKey::FIND_COORDINATOR);
        let mut client = wrapped(world, manual().max_in_flight(1).max_unsent(1));
        let mut sent = client.send(node(0), ask("a"));
        world.pass(&mut client, SECOND);
        let [mut queued, mut refused] = ["b", "c"].map(|key| client.send(node(0), ask(key)));
        assert!(matches!(failure(&mut refused), RequestError::QueueFull { limit: 1 }));

        let handle = client.handle();
        drop(client);
        let known =
            [&mut sent, &mut queued, &mut handle.send(node(0), ask("d"))].map(|future| {
                match failure(future) {
                    RequestError::Abandoned { delivery } => delivery,
                    other => panic!("{other}"),
                }
            });
        assert_eq!(known, [Delivery::PerhapsWritten, Delivery::NotWritten, Delivery::NotWritten]);
    });
}

#[test]
fn fresh_metadata_has_a_topic_that_was_added_during_an_earlier_request() {
    both_ways(|world| {
        world.brokers().held.insert(ApiKey::METADATA);
        let mut client = wrapped(world, config());
        world.pass(&mut client, MS);
        let request = world.brokers().last(ApiKey::METADATA);
        world.brokers().answer_as_usual(&request);
        world.brokers().held.clear();
        client.metadata_mut().add_topic("a");
        client.ensure_fresh_metadata(SECOND).unwrap();
        assert!(client.metadata().cluster().topic("a").is_some());
    });
}

#[test]
fn cnc_4_an_earlier_failure_is_not_laid_on_a_later_request() {
    both_ways(|world| {
        let mut client = wrapped(world, manual());
        client.try_connect(Node::new(NodeId(0), "255.255.255.255", 1));
        let mut future = client.send(node(0), ask("moved"));
        assert_eq!(client.poll_until(&mut future, SECOND).unwrap().unwrap().host, "moved");
    });
}

#[test]
fn a_handle_ends_the_wait_that_the_client_is_in() {
    both_ways(|world| {
        let mut client = wrapped(world, manual());
        let (mut handle, sim, at) = (Some(client.handle()), world.sim.clone(), world.sim.now() + SECOND);
        world.sim.spawn(move || {
            if let Some(handle) = handle.take_if(|_| sim.now() >= at) {
                drop(handle.send(node(0), ask("from elsewhere")));
            }
            handle.as_ref().map(|_| at)
        });
        world.pass(&mut client, 60 * SECOND);
        assert_eq!(world.brokers().last(ApiKey::FIND_COORDINATOR).at, at);
    });
}
