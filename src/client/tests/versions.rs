use super::*;
use crate::protocol::VersionRange;

fn versions_asked(world: &World) -> Vec<i16> {
    world.brokers().seen(ApiKey::API_VERSIONS).iter().map(|seen| seen.header.api_version).collect()
}

/// Starts a connection, and answers each ApiVersions request in turn with an error and perhaps a maximum.
fn refuse(world: &World, answers: &[(ErrorCode, Option<i16>)]) -> NetworkClient {
    world.brokers().held.insert(ApiKey::API_VERSIONS);
    let mut client = world.client(manual());
    client.ready(node(0));
    for &(error, max) in answers {
        world.pass(&mut client, MS);
        let listed = max.map(|max| ApiVersion::default().api_key(ApiKey::API_VERSIONS).max_version(max));
        let response = ApiVersionsResponse::default().error_code(error).api_keys(Vec::from_iter(listed));
        let request = world.brokers().last(ApiKey::API_VERSIONS);
        world.brokers().answer_in(&request, &response, 0);
    }
    world.pass(&mut client, MS);
    client
}

#[test]
fn wire_9_an_older_broker_is_asked_again_on_the_same_connection() {
    both_ways(|world| {
        world.brokers().versions.insert(ApiKey::API_VERSIONS, (0, 3));
        world.connected(manual().software("billing", "1.2"));
        assert_eq!((versions_asked(world), world.sim.attempts().len()), (vec![5, 3], 1));
        let request: ApiVersionsRequest = world.brokers().last(ApiKey::API_VERSIONS).decode();
        assert_eq!((&*request.client_software_name, &*request.client_software_version), ("billing", "1.2"));
    });
}

#[test]
fn wire_10_only_a_strictly_lower_version_is_tried() {
    const UNSUPPORTED: ErrorCode = ErrorCode::UNSUPPORTED_VERSION;
    for (answers, asked) in [
        (&[(UNSUPPORTED, None), (UNSUPPORTED, None)][..], &[5, 0][..]),
        (&[(UNSUPPORTED, Some(3)), (UNSUPPORTED, Some(3))], &[5, 3]),
        (&[(UNSUPPORTED, Some(-1))], &[5]),
        (&[(ErrorCode::INVALID_REQUEST, Some(2))], &[5]),
    ] {
        both_ways(|world| {
            let client = refuse(world, answers);
            assert_eq!(versions_asked(world), asked);
            assert_says(
                client.connection_failed(node(0)).unwrap(),
                &["refused with", answers[0].0.name().unwrap()],
            );
            assert_eq!(world.brokers().connections_to(0), []);
        });
    }
}

#[test]
fn wire_11_a_request_takes_the_highest_version_that_all_allow_or_fails_alone() {
    both_ways(|world| {
        world.brokers().versions.extend([(ApiKey::PRODUCE, (0, 99)), (ApiKey::FIND_COORDINATOR, (0, 2))]);
        let mut client = world.connected(manual());
        let capped = ClientRequest::new(ProduceRequest::default()).versions(VersionRange::of(..=11));
        world.call(&mut client, &node(0), ProduceRequest::default()).unwrap();
        world.call(&mut client, &node(0), capped).unwrap();
        let sent = world.brokers().seen(ApiKey::PRODUCE);
        assert_eq!(Vec::from_iter(sent.iter().map(|seen| seen.header.api_version)), [13, 11]);

        let batched = FindCoordinatorRequest::default().coordinator_keys(vec!["g".to_owned()]);
        let error = world.call(&mut client, &node(0), batched).unwrap_err();
        assert_says(&error, &["speaks v0 to v2 of FindCoordinator", "fits v4 to v6"]);
        assert!(error.delivery() == Delivery::NotWritten && !error.is_retriable());
        assert_says(
            &world.call(&mut client, &node(0), CreateTopicsRequest::default()).unwrap_err(),
            &["no version of CreateTopics"],
        );
        assert!(matches!(
            world.call(&mut client, &node(0), ask(&"k".repeat(40_000))),
            Err(RequestError::Encode(_))
        ));

        assert_eq!(world.call(&mut client, &node(0), ask("still up")).unwrap().host, "still up");
        assert_eq!(
            (world.brokers().last(ApiKey::FIND_COORDINATOR).header.api_version, world.sim.attempts().len()),
            (2, 1)
        );
    });
}

#[test]
fn a_gateway_that_resets_on_a_new_request_is_asked_with_older_ones() {
    for (newest, asked) in [(3, &[5, 3][..]), (2, &[5, 3, 0])] {
        both_ways(|world| {
            world.brokers().held.insert(ApiKey::API_VERSIONS);
            world.brokers().versions.insert(ApiKey::API_VERSIONS, (0, newest));
            let mut client = world.client(manual());
            while !client.ready(node(0)) {
                assert!(client.connection_failed(node(0)).is_none());
                world.pass(&mut client, MS);
                let request = world.brokers().last(ApiKey::API_VERSIONS);
                if request.header.api_version > newest {
                    world.brokers().drop_connections(0);
                } else {
                    world.brokers().answer_as_usual(&request);
                }
                world.pass(&mut client, MS);
            }
            assert_eq!(versions_asked(world), asked);

            world.brokers().held.clear();
            client.disconnect(node(0));
            world.until(&mut client, |client| client.ready(node(0)));
            assert_eq!(versions_asked(world)[asked.len()..], [newest]);
        });
    }
}

#[test]
fn a_peer_that_resets_on_every_version_fails_and_is_next_asked_with_the_newest() {
    both_ways(|world| {
        world.brokers().held.insert(ApiKey::API_VERSIONS);
        let mut client = world.client(manual());
        client.ready(node(0));
        for _ in 0..3 {
            world.pass(&mut client, MS);
            world.brokers().drop_connections(0);
        }
        world.pass(&mut client, MS);
        assert!(client.connection_failed(node(0)).is_some());
        world.brokers().held.clear();
        world.until(&mut client, |client| client.ready(node(0)));
        assert_eq!(versions_asked(world), [5, 3, 0, 5]);
    });
}

#[test]
fn a_response_with_a_null_where_none_is_allowed_still_gives_its_code_and_message() {
    both_ways(|world| {
        world.brokers().versions.insert(ApiKey::FIND_COORDINATOR, (0, 1));
        world.brokers().held.insert(ApiKey::FIND_COORDINATOR);
        let mut client = world.connected(manual());
        let ticket = world.send(&mut client, &node(0), ask("g"));
        world.pass(&mut client, MS);
        let request = world.brokers().last(ApiKey::FIND_COORDINATOR);
        let body: &[u8] = b"\0\0\0\0\0\x1e\0\x03no\xff\xff\xff\xff\xff\xff\xff\xff\xff\xff\xff";
        let frame = [&request.header.correlation_id.to_be_bytes(), body].concat();
        world.brokers().write_frame(request.connection, frame.into());
        let response = world.ending(&mut client, &ticket).unwrap();
        assert_eq!(response.error_code, ErrorCode::GROUP_AUTHORIZATION_FAILED);
        assert_eq!(response.error_message.as_deref(), Some("no\u{fffd}"));
    });
}
