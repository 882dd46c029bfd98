//! A listener with SASL.

use super::*;
use crate::protocol::messages::*;
use crate::protocol::{ErrorCode, Message, Request};
use crate::security::tests::with_every_mechanism;
use crate::security::{Identity, OAuthBearerServer, Reply, ServerSecurity, Token};

const ALICE: &str = "\0alice\0alice-secret";

fn secured(security: ServerSecurity, max_in_progress: usize, test: impl Fn(&mut Rig)) {
    both_ways(
        || ServerConfig::new().max_in_progress(max_in_progress),
        |rig| {
            rig.server.remove_listener("clients");
            let apis = Router::new().route(|_: &mut (), _: Call<MetadataRequest>| {}).apis();
            let listener = rig.server.bind("secured", ADDRESS).unwrap();
            rig.server.add_listener(listener.security(security.clone(), apis)).unwrap();
            test(rig);
        },
    );
}

fn token(text: &str) -> SaslAuthenticateRequest {
    SaslAuthenticateRequest::default().auth_bytes(SecretBytes(text.to_owned().into()))
}

fn handshake(mechanism: &str) -> SaslHandshakeRequest {
    SaslHandshakeRequest::default().mechanism(mechanism)
}

impl Client {
    fn tell<R: Request>(&mut self, version: i16, request: &R) {
        self.request(R::KEY, version, 99, &request.to_bytes(version).unwrap());
    }

    /// No handler may hear of it.
    #[track_caller]
    fn call<R: Request>(&mut self, rig: &mut Rig, version: i16, request: &R) -> R::Response {
        self.tell(version, request);
        rig.pass(150 * MS);
        assert!(rig.requests().0.is_empty());
        <R::Response as Message>::decode(&self.responses().remove(0).1, version).unwrap()
    }

    #[track_caller]
    fn log_in(&mut self, rig: &mut Rig, mechanism: &str, text: &str) -> SaslAuthenticateResponse {
        assert_eq!(self.call(rig, 1, &handshake(mechanism)).error_code, ErrorCode::NONE);
        self.call(rig, 1, &token(text))
    }

    fn principal(&mut self, rig: &mut Rig) -> Option<String> {
        self.ask([1]);
        let mut principal = None;
        for event in rig.events_for(MS) {
            if let ServerEvent::Request(request, responder) = event {
                principal.clone_from(&request.connection.principal);
                responder.no_response();
            }
        }
        principal
    }
}

#[test]
fn sec_12_before_a_login_only_the_versions_are_told_and_no_handler_hears_anything() {
    secured(with_every_mechanism().max_receive_size(100), 8, |rig| {
        let mut client = rig.client();
        let listed = client.call(rig, 0, &ApiVersionsRequest::default()).api_keys;
        assert!(listed.iter().map(|api| api.api_key.0).eq([3, 18, 17, 36]));
        assert_eq!(client.log_in(rig, "PLAIN", ALICE).session_lifetime_ms, 0);
        assert_eq!(client.principal(rig).as_deref(), Some("alice"));
        drop(client);

        let missteps: [fn(&mut Client); 5] = [
            |client| client.ask([1]),
            |client| client.tell(1, &token(ALICE)),
            |client| (client.tell(1, &handshake("PLAIN")), client.ask([1])).0,
            |client| client.tell(3, &ApiVersionsRequest::default().client_software_name("x".repeat(100))),
            |client| (0..33).for_each(|_| client.tell(0, &ApiVersionsRequest::default())),
        ];
        for misstep in missteps {
            let mut client = rig.client();
            misstep(&mut client);
            assert_eq!((rig.open_after(SECOND), rig.server.metrics().requests), (0, 1));
        }
    });
}

#[test]
fn sec_12_a_failure_is_told_after_the_delay_and_then_the_connection_closes() {
    secured(with_every_mechanism().failure_delay(SECOND), 1, |rig| {
        let mut client = rig.client();
        client.call(rig, 1, &handshake("PLAIN"));
        client.tell(1, &token("\0alice\0guess"));
        client.ask([1]);
        assert_eq!(
            (rig.pass(999 * MS) < 9, client.responses().len(), rig.open_after(Duration::ZERO)),
            (true, 0, 1)
        );
        assert_eq!((rig.open_after(2 * MS), rig.server.metrics().failed_authentications), (0, 1));
        let refusal = SaslAuthenticateResponse::decode(&client.responses()[0].1, 1).unwrap();
        assert_eq!(
            (refusal.error_code, rig.server.metrics().requests),
            (ErrorCode::SASL_AUTHENTICATION_FAILED, 0)
        );
    });
}

#[test]
fn a_client_that_dawdles_over_its_login_is_closed() {
    secured(with_every_mechanism(), 1, |rig| {
        let mut client = rig.client();
        for open in [1, 1, 0] {
            client.call(rig, 0, &ApiVersionsRequest::default());
            assert_eq!(rig.open_after(25 * SECOND), open);
        }
    });
}

#[test]
fn after_a_handshake_of_version_0_tokens_are_bare() {
    secured(with_every_mechanism(), 1, |rig| {
        let mut client = rig.client();
        client.call(rig, 0, &handshake("PLAIN"));
        client.put(&[&[0, 0, 0, 19], ALICE.as_bytes()].concat());
        assert_eq!(client.principal(rig).as_deref(), Some("alice"));
    });
}

#[test]
fn sec_13_a_session_ends_with_its_credential_or_its_limit_and_only_a_handshake_may_follow() {
    let now =
        Sim::new(1, Conditions::PERFECT).selector(crate::network::SelectorConfig::new()).clock().wall_time();
    let tokens = OAuthBearerServer::new(move |token: Token, reply: Reply<Identity>| {
        reply.finish(Ok(Identity::new("x").expires_at(now + SECOND * token.value.expose().parse().unwrap())));
    });
    secured(ServerSecurity::new().sasl(tokens).max_session(10 * SECOND), 1, |rig| {
        let (mut client, lasting) = (rig.client(), |seconds| format!("n,,\x01auth=Bearer {seconds}\x01\x01"));
        assert!((4000..5000).contains(&client.log_in(rig, "OAUTHBEARER", &lasting(5)).session_lifetime_ms));
        rig.pass(20 * SECOND);
        assert_eq!(client.log_in(rig, "OAUTHBEARER", &lasting(500)).session_lifetime_ms, 10_000);
        rig.pass(9 * SECOND);
        assert!(client.principal(rig).is_some());
        rig.pass(SECOND);
        assert_eq!((client.principal(rig), rig.open_after(MS)), (None, 0));
        assert_eq!(
            rig.client().log_in(rig, "OAUTHBEARER", &lasting(5)).error_message.unwrap(),
            "the credential has expired"
        );
    });
}

#[test]
fn sec_13_a_renewal_keeps_the_mechanism_and_the_principal_and_is_not_too_frequent() {
    let missteps: [fn(&mut Client, &mut Rig) -> ErrorCode; 3] = [
        |client, rig| client.call(rig, 1, &handshake("OAUTHBEARER")).error_code,
        |client, rig| client.log_in(rig, "PLAIN", "\0bob\0bob-secret").error_code,
        |client, rig| {
            (client.log_in(rig, "PLAIN", ALICE), client.call(rig, 1, &handshake("PLAIN")).error_code).1
        },
    ];
    secured(with_every_mechanism().max_session(10 * SECOND), 1, |rig| {
        for misstep in missteps {
            let mut client = rig.client();
            client.log_in(rig, "PLAIN", ALICE);
            assert_eq!((misstep(&mut client, rig).is_error(), rig.open_after(MS)), (true, 0));
        }
    });
}

#[test]
fn a_renewal_is_answered_after_the_requests_before_it() {
    secured(with_every_mechanism().max_session(10 * SECOND), 8, |rig| {
        let mut client = rig.client();
        client.log_in(rig, "PLAIN", ALICE);
        client.ask([1]);
        client.tell(1, &handshake("PLAIN"));
        let responder = rig.the_request(1);
        assert_eq!((rig.pass(SECOND), client.responses()), (1, vec![]));
        responder.send(&MetadataResponse::default());
        rig.pass(MS);
        assert!(client.responses().iter().map(|response| response.0).eq([1, 99]));
        assert_eq!(client.call(rig, 1, &token(ALICE)).error_code, ErrorCode::NONE);
        assert_eq!(client.principal(rig).as_deref(), Some("alice"));

        rig.pass(SECOND);
        client.tell(1, &handshake("PLAIN"));
        client.ask([2]);
        rig.sim.sleep(MS);
        assert_eq!((rig.requests().0, rig.open_after(MS)), (vec![], 0));
    });
}
