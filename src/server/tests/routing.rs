use super::*;
use crate::protocol::messages::*;
use crate::protocol::{ErrorCode, Message, VersionRange};

/// Answers FindCoordinator v1 and v2 with the client's software as the host, and counts the calls.
fn router() -> Router<u32> {
    Router::new().route_versions(
        VersionRange::new(1, 2),
        |calls: &mut u32, call: Call<FindCoordinatorRequest>| {
            *calls += 1;
            let (name, version) = call.connection.software.clone().unwrap_or_default();
            call.responder.send(
                &FindCoordinatorResponse::default().host(format!("{} {name} {version}", call.request.key)),
            );
        },
    )
}

fn exchange(
    rig: &mut Rig,
    router: &Router<u32>,
    client: &mut Client,
    api: ApiKey,
    version: i16,
    body: &Bytes,
) -> Option<Bytes> {
    client.request(api, version, 7, body);
    rig.serve(|request, responder| router.dispatch(&mut 0, request, responder));
    client.responses().pop().map(|(_, body)| body)
}

fn hello(name: &str) -> Bytes {
    ApiVersionsRequest::default()
        .client_software_name(name)
        .client_software_version("1.0")
        .to_bytes(3)
        .unwrap()
}

fn listed(response: &ApiVersionsResponse) -> Vec<(i16, i16, i16)> {
    response.api_keys.iter().map(|api| (api.api_key.0, api.min_version, api.max_version)).collect()
}

#[test]
fn api_versions_lists_the_routes_and_later_requests_carry_the_clients_software() {
    both_ways(ServerConfig::new, |rig| {
        let (router, mut client) = (router(), rig.client());
        let body = exchange(rig, &router, &mut client, ApiKey::API_VERSIONS, 3, &hello("billing")).unwrap();
        assert_eq!(listed(&ApiVersionsResponse::decode(&body, 3).unwrap()), [(10, 1, 2), (18, 0, 5)]);
        let ask = FindCoordinatorRequest::default().key("group").to_bytes(2).unwrap();
        let body = exchange(rig, &router, &mut client, ApiKey::FIND_COORDINATOR, 2, &ask).unwrap();
        assert_eq!(FindCoordinatorResponse::decode(&body, 2).unwrap().host, "group billing 1.0");

        let body = exchange(rig, &router, &mut client, ApiKey::API_VERSIONS, 3, &hello("no spaces")).unwrap();
        assert_eq!(ApiVersionsResponse::decode(&body, 3).unwrap().error_code, ErrorCode::INVALID_REQUEST);
    });
}

#[test]
fn srv_9_api_versions_from_the_future_gets_a_v0_answer() {
    both_ways(ServerConfig::new, |rig| {
        let mut client = rig.client();
        let body =
            exchange(rig, &router(), &mut client, ApiKey::API_VERSIONS, 99, &Bytes::from("unknown")).unwrap();
        let response = ApiVersionsResponse::decode(&body, 0).unwrap();
        assert_eq!(
            (response.error_code, listed(&response)),
            (ErrorCode::UNSUPPORTED_VERSION, vec![(18, 0, 5)])
        );
        assert!(!client.is_closed());
    });
}

#[test]
fn srv_9_anything_else_that_cannot_be_served_closes_with_no_response() {
    both_ways(
        || ServerConfig::new().max_request_size(100),
        |rig| {
            let ask = |key: &str| FindCoordinatorRequest::default().key(key).to_bytes(2).unwrap();
            for (api, version, body) in [
                (ApiKey::FIND_COORDINATOR, 2, ask(&"k".repeat(100))),
                (ApiKey::FIND_COORDINATOR, 2, ask("cut").slice(..3)),
                (ApiKey::FIND_COORDINATOR, 0, ask("old")),
                (ApiKey::METADATA, 0, ask("unrouted")),
                (ApiKey::API_VERSIONS, 3, Bytes::new()),
            ] {
                let mut client = rig.client();
                assert!(
                    exchange(rig, &router(), &mut client, api, version, &body).is_none()
                        && client.is_closed(),
                    "{body:?}"
                );
            }
            let mut headless = rig.client();
            headless.put(&[0, 0, 0, 3, 0, 18, 0]);
            assert!(rig.requests().0.is_empty() && headless.is_closed());
        },
    );
}

#[test]
fn the_fallback_takes_every_api_that_has_no_route() {
    both_ways(ServerConfig::new, |rig| {
        let (router, mut client) =
            (router().fallback(|_, request, responder| responder.send_raw(&request.body)), rig.client());
        for api in [ApiKey::API_VERSIONS, ApiKey::HEARTBEAT] {
            assert_eq!(exchange(rig, &router, &mut client, api, 0, &Bytes::from("echo")).unwrap(), "echo");
        }
        assert!(
            exchange(rig, &router, &mut client, ApiKey::FIND_COORDINATOR, 0, &Bytes::from("echo")).is_none()
        );
    });
}

#[test]
fn produce_is_listed_from_version_0_as_kafka_lists_it() {
    let lowest = |router: Router| router.apis()[0].min_version;
    let router = || Router::new().route(|(), _: Call<ProduceRequest>| {});
    assert_eq!(lowest(router()), 0);
    assert_eq!(lowest(router().limit(ApiKey::PRODUCE, VersionRange::of(..=7))), 0);
    assert_eq!(lowest(router().limit(ApiKey::PRODUCE, VersionRange::of(9..))), 9);
}
