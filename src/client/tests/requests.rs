use bytes::Bytes;

use super::*;
use crate::protocol::{Message, RequestHeader};

/// A client with `count` requests that broker 0 has received and is holding.
fn with_held(
    world: &World,
    config: ClientConfig,
    count: usize,
) -> (NetworkClient, Vec<Ticket<FindCoordinatorResponse>>) {
    world.brokers().held.insert(ApiKey::FIND_COORDINATOR);
    let mut client = world.connected(config);
    let tickets =
        (0..count).map(|number| world.send(&mut client, &node(0), ask(&number.to_string()))).collect();
    world.pass(&mut client, MS);
    assert_eq!(world.brokers().seen(ApiKey::FIND_COORDINATOR).len(), count);
    (client, tickets)
}

fn release(world: &World, index: usize, throttle_ms: i32) {
    let request = world.brokers().seen(ApiKey::FIND_COORDINATOR)[index].clone();
    world.brokers().answer(&request, &FindCoordinatorResponse::default().throttle_time_ms(throttle_ms));
}

fn large_produce() -> ProduceRequest {
    let partition = ProducePartition::default().records(vec![0; 50_000]);
    ProduceRequest::default()
        .topic_data(vec![ProduceTopic::default().name("t").partition_data(vec![partition])])
}

fn stop_reading(world: &World) {
    let connection = world.brokers().connections_to(0)[0];
    world.brokers().selector.mute(connection);
}

#[test]
fn net_3_a_node_has_room_once_its_last_request_is_written_and_few_are_in_flight() {
    both_ways(|world| {
        let (mut client, tickets) = with_held(world, manual().max_in_flight(2), 2);
        world.pass(&mut client, SECOND);
        assert_eq!((client.ready(node(0)), client.connection_delay(node(0))), (false, None));
        assert_eq!(client.send(node(0), ask("refused")).unwrap_err().into_request(), ask("refused"));
        assert_eq!((client.in_flight_request_count(), client.in_flight_request_count_to(node(1))), (2, 0));

        for (index, ticket) in tickets.iter().enumerate() {
            release(world, index, 0);
            world.ending(&mut client, ticket).unwrap();
        }
        stop_reading(world);
        drop(client.send(node(0), large_produce()).unwrap());
        world.pass(&mut client, SECOND);
        assert!(!client.ready(node(0)));
    });
}

#[test]
fn net_4_a_protocol_error_costs_that_connection_alone() {
    type Frame = fn(i32) -> Vec<u8>;
    let cases: [(Frame, &str); 3] = [
        (|id| (id + 1).to_be_bytes().to_vec(), "correlation id 2 in place of 1"),
        (|id| [&id.to_be_bytes()[..], &[0; 3]].concat(), "FindCoordinator v3: the message ends too soon in"),
        (|_| Vec::new(), "ends too soon in ResponseHeader"),
    ];
    for (frame, complaint) in cases {
        both_ways(|world| {
            let (mut client, tickets) = with_held(world, manual(), 2);
            world.until(&mut client, |client| client.ready(node(1)));
            let first = world.brokers().seen(ApiKey::FIND_COORDINATOR)[0].clone();
            world.brokers().write_frame(first.connection, frame(first.header.correlation_id).into());
            for ticket in &tickets {
                let error = world.ending(&mut client, ticket).unwrap_err();
                assert_says(&error, &["127.0.1.0:9092", complaint, "breaking the protocol"]);
                assert_eq!(error.delivery(), Delivery::PerhapsWritten);
            }
            assert!(client.is_ready(node(1)));
        });
    }
}

#[test]
fn net_4_a_response_to_nothing_or_to_an_unwritten_request_is_a_protocol_error() {
    for is_writing in [false, true] {
        both_ways(|world| {
            let mut client = world.connected(manual());
            stop_reading(world);
            let ticket = is_writing.then(|| client.send(node(0), large_produce()).unwrap());
            let connection = world.brokers().connections_to(0)[0];
            world.brokers().write_frame(connection, Bytes::from_static(&[0, 0, 0, 1, 0, 1, 0, 0, 0, 0, 0]));
            world.until(&mut client, |client| client.connection_failed(node(0)).is_some());
            assert!(matches!(
                client.connection_failed(node(0)).unwrap().kind(),
                ConnectionErrorKind::UnexpectedResponse
            ));
            assert!(ticket.is_none_or(|ticket| client.take_response(&ticket).unwrap().is_err()));
        });
    }
}

#[test]
fn net_6_a_disconnect_ends_each_request_once_oldest_first_and_says_what_is_known() {
    for is_requested in [false, true] {
        both_ways(|world| {
            let (mut client, tickets) = with_held(world, manual(), 2);
            stop_reading(world);
            let stuck = world.send(&mut client, &node(0), large_produce());
            world.pass(&mut client, SECOND);
            if is_requested {
                client.disconnect(node(0))
            } else {
                world.brokers().drop_connections(0)
            }
            world.pass(&mut client, 100 * SECOND);

            let endings = std::iter::from_fn(|| client.next_response());
            let endings =
                Vec::from_iter(endings.map(|ending| (ending.id(), ending.error().unwrap().delivery())));
            let perhaps = Delivery::PerhapsWritten;
            assert_eq!(
                endings,
                [(tickets[0].id(), perhaps), (tickets[1].id(), perhaps), (stuck.id(), Delivery::NotWritten)]
            );
            assert_eq!((world.sim.attempts().len(), client.in_flight_request_count()), (1, 0));
        });
    }
}

#[test]
fn net_6_a_request_that_expects_nothing_ends_when_it_is_written() {
    both_ways(|world| {
        let (mut client, tickets) = with_held(world, manual(), 1);
        assert_eq!(
            world.call(&mut client, &node(0), large_produce().acks(0)).unwrap(),
            ProduceResponse::default()
        );
        release(world, 0, 0);
        world.ending(&mut client, &tickets[0]).unwrap();
        assert_eq!(world.brokers().seen(ApiKey::PRODUCE).len(), 1);
    });
}

#[test]
fn close_forgets_the_backoff_and_an_ending_made_between_polls_skips_one_wait() {
    both_ways(|world| {
        let (mut client, tickets) = with_held(world, manual(), 1);
        client.close(node(0));
        assert_eq!(client.connection_delay(node(0)), Some(Duration::ZERO));
        assert!(client.next_deadline().unwrap() <= world.sim.now());
        // The ending lies uncollected, which must not keep the client awake.
        assert_eq!(world.pass(&mut client, SECOND), 2);
        assert_says(&client.take_response(&tickets[0]).unwrap().unwrap_err(), &["closed on request"]);
    });
}

#[test]
fn net_7_a_response_that_comes_with_a_disconnect_or_a_timeout_still_counts() {
    for is_dropped in [false, true] {
        both_ways(|world| {
            let (mut client, tickets) = with_held(world, manual(), 3);
            release(world, 0, 0);
            release(world, 1, 0);
            world.sim.sleep(if is_dropped { SECOND } else { 60 * SECOND });
            if is_dropped {
                world.brokers().drop_connections(0);
                world.sim.sleep(SECOND);
            }
            client.poll(Some(Duration::ZERO)).unwrap();
            let outcomes =
                Vec::from_iter(tickets.iter().map(|ticket| client.take_response(ticket).unwrap().is_ok()));
            assert_eq!(outcomes, [true, true, false]);
        });
    }
}

#[test]
fn net_10_a_throttle_holds_the_node_back_and_extends_what_is_in_flight() {
    both_ways(|world| {
        let (mut client, tickets) = with_held(world, manual(), 3);
        release(world, 0, 5000);
        release(world, 1, 1000);
        world.ending(&mut client, &tickets[1]).unwrap();
        assert_eq!(client.connection_delay(node(0)), Some(5 * SECOND));
        assert_eq!(world.until(&mut client, |client| client.ready(node(0))), 5 * SECOND);
        assert_eq!(
            world.until(&mut client, |client| client.in_flight_request_count() == 0),
            (30 + 6 - 5) * SECOND - MS
        );
        assert_eq!(client.metrics().total.throttle_time, 6 * SECOND);
    });
}

#[test]
fn net_11_one_timeout_closes_the_connection_and_times_out_all_its_requests() {
    both_ways(|world| {
        let (mut client, mut tickets) = with_held(world, manual(), 1);
        world.pass(&mut client, 10 * SECOND);
        tickets.push(world.send(&mut client, &node(0), ClientRequest::new(ask("hasty")).timeout(2 * SECOND)));
        assert_eq!(world.until(&mut client, |client| client.in_flight_request_count() == 0), 2 * SECOND);
        for ticket in &tickets {
            let error = client.take_response(ticket).unwrap().unwrap_err();
            assert!(matches!(error, RequestError::TimedOut { delivery: Delivery::PerhapsWritten, .. }));
            assert_says(&error, &["no answer to FindCoordinator after 2s"]);
        }
        world.sim.sleep(MS);
        assert_eq!(world.brokers().connections_to(0), []);
    });
}

#[test]
fn a_raw_request_keeps_its_version_its_sender_and_its_bytes() {
    both_ways(|world| {
        let mut client = world.connected(manual());
        for version in [1, 3] {
            let mut header =
                RequestHeader::new(ApiKey::FIND_COORDINATOR, version, 999, Some("downstream".into()));
            if version == 3 {
                header.unknown_tagged_fields.insert(7, "tag".into());
            }
            let body = ask("raw").to_bytes(version).unwrap();
            let response =
                world.call(&mut client, &node(0), RawRequest::forward(header.clone(), body.clone())).unwrap();
            assert_eq!(FindCoordinatorResponse::decode(&response.body, version).unwrap().host, "raw");
            let seen = world.brokers().last(ApiKey::FIND_COORDINATOR);
            assert_ne!(
                std::mem::replace(&mut header.correlation_id, seen.header.correlation_id),
                seen.header.correlation_id
            );
            assert_eq!((seen.header, seen.body), (header, body));
        }
        let too_new = RawRequest::new(ApiKey::FIND_COORDINATOR, 7, Bytes::new());
        assert!(matches!(
            world.call(&mut client, &node(0), too_new),
            Err(RequestError::UnsupportedVersion { .. })
        ));
        let unanswered =
            RawRequest::new(ApiKey::PRODUCE, 9, ProduceRequest::default().acks(0).to_bytes(9).unwrap());
        assert_eq!(world.call(&mut client, &node(0), unanswered.without_response()).unwrap().body, "");
    });
}

#[test]
fn uncollected_endings_stop_new_requests_at_their_limit() {
    both_ways(|world| {
        let mut client = world.connected(manual());
        let accepted =
            (0..20_000).take_while(|_| client.send(node(0), CreateTopicsRequest::default()).is_ok()).count();
        assert_eq!((accepted, client.ready(node(0))), (16_384, false));
        client.next_response();
        assert!(client.ready(node(0)));
    });
}

#[test]
fn metrics_count_in_total_and_for_each_node() {
    both_ways(|world| {
        let (mut client, tickets) = with_held(world, manual(), 1);
        world.until(&mut client, |client| client.ready(node(1)));
        world.pass(&mut client, 2 * SECOND);
        release(world, 0, 0);
        world.ending(&mut client, &tickets[0]).unwrap();
        world.pass(&mut client, SECOND);
        client.disconnect(node(1));

        let ClientMetrics { total, nodes, .. } = client.metrics();
        let counts = |m: &NodeMetrics| [m.connections_opened, m.connections_closed, m.requests, m.responses];
        let (busy, idle) = (&nodes[&NodeId(0)], &nodes[&NodeId(1)]);
        assert_eq!([&total, busy, idle].map(counts), [[2, 1, 3, 3], [1, 0, 2, 2], [1, 1, 1, 1]]);
        let theirs = world.brokers().selector.metrics();
        assert_eq!((total.bytes_sent, total.bytes_received), (theirs.bytes_received, theirs.bytes_sent));
        assert_eq!(busy.bytes_sent + idle.bytes_sent, total.bytes_sent);
        assert!((2.0..2.14).contains(&busy.latency.p99.as_secs_f64()) && total.latency.p50.is_zero());
        if let Drive::Waiting = world.drive {
            assert_eq!(
                [total.wait_time, busy.wait_time, idle.wait_time],
                [3 * SECOND + MS, 2 * SECOND + MS, Duration::ZERO]
            );
        }
    });
}

#[test]
fn net_7_a_response_that_has_arrived_counts_though_it_takes_several_polls_to_read() {
    both_ways_on(Conditions::PERFECT, |world| {
        world.brokers().held.insert(ApiKey::FETCH);
        let mut client = world.connected(manual());
        let ticket = client.send(node(0), RawRequest::new(ApiKey::FETCH, 4, Bytes::new())).unwrap();
        world.pass(&mut client, MS);
        let request = world.brokers().last(ApiKey::FETCH);
        let frame = [&request.header.correlation_id.to_be_bytes()[..], &[0; 900_000]].concat();
        world.brokers().write_frame(request.connection, frame.into());
        world.sim.sleep(60 * SECOND);
        assert_eq!(world.ending(&mut client, &ticket).unwrap().body.len(), 900_000);
    });
}

#[test]
fn a_ticket_does_not_match_another_clients_response() {
    both_ways(|world| {
        let [mut one, mut other] = [(); 2].map(|()| world.connected(manual()));
        let tickets = [&mut one, &mut other]
            .map(|client| client.send(node(0), CreateTopicsRequest::default()).unwrap());
        assert!(one.take_response(&tickets[1]).is_none() && one.take_response(&tickets[0]).is_some());
    });
}
