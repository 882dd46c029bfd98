//! Whole logins and renewals, whatever the mechanism.

use std::sync::atomic::{AtomicUsize, Ordering};

use super::*;
use crate::consumer::{self, Consumer, ConsumerConfig, OffsetReset};
use crate::producer::{self, Producer, ProducerConfig, Record};
use crate::protocol::ApiKey;
use crate::protocol::messages::MetadataRequest;
use crate::testkit::tests::chaos;
use crate::testkit::{Effect, Fault};

fn every_mechanism(credentials: &Credentials, token: &str) -> [Arc<dyn Mechanism>; 4] {
    [
        Arc::new(Plain::new(credentials.clone())),
        Arc::new(Scram::sha_256(credentials.clone())),
        Arc::new(Scram::sha_512(credentials.clone())),
        Arc::new(OAuthBearer::new(Token::new(token))),
    ]
}

/// SEC-3, SEC-5
#[test]
fn each_mechanism_admits_the_right_credentials_and_refuses_others_at_once() {
    for mechanism in every_mechanism(&alice(), "good") {
        assert_eq!(refusal(with_every_mechanism(), client_config().sasl(mechanism)), "");
    }
    for wrong in [Credentials::new("alice", "guess"), Credentials::new("nobody", "alice-secret")] {
        for mechanism in every_mechanism(&wrong, "bad") {
            let said = if mechanism.name() == "OAUTHBEARER" {
                "no such token"
            } else {
                "wrong user name or password"
            };
            let error = refusal(with_every_mechanism(), client_config().sasl(Arc::clone(&mechanism)));
            assert_says(&error, &["authentication failed", "check the credentials", mechanism.name(), said]);
        }
    }
}

#[test]
fn sec_5_a_mismatch_of_client_and_listener_says_what_to_change() {
    let (plain_only, scram) =
        (ServerSecurity::new().sasl(PlainServer::with_users([])), Scram::sha_512(alice()));
    let config = client_config().sasl(scram);
    assert_says(
        &refusal(plain_only.clone(), config.clone()),
        &["SCRAM-SHA-512 is not enabled", "one of: PLAIN"],
    );
    assert_says(&refusal(ServerSecurity::new(), config), &["does not use SASL", "remove the setting sasl"]);
    assert_says(&diagnosis(plain_only, client_config()), &["the listener may need SASL"]);
}

/// Fails in this way for as long as the switch is on, and counts its calls.
fn switched(error: fn() -> crate::common::BoxError) -> (Plain, Arc<Mutex<bool>>, Arc<AtomicUsize>) {
    let (is_failing, calls) = (Arc::new(Mutex::new(true)), Arc::<AtomicUsize>::default());
    let (switch, count) = (Arc::clone(&is_failing), Arc::clone(&calls));
    let provider = move |reply: Reply<Credentials>| {
        count.fetch_add(1, Ordering::Relaxed);
        reply.finish(if *lock(&switch) { Err(error()) } else { Ok(alice()) });
    };
    (Plain::new(provider), is_failing, calls)
}

fn pass(sim: &Sim, client: &mut impl Pollable, duration: Duration) -> usize {
    let end = sim.now() + duration;
    (1..50_000).find(|_| (client.poll(Some(end - sim.now())).unwrap(), sim.now() == end).1).expect("it spins")
}

#[test]
fn sec_3_a_refusal_fails_what_waited_makes_no_storm_and_is_cleared_by_a_good_login() {
    let (sim, _cluster) = cluster_with(with_every_mechanism());
    let (mechanism, is_failing, calls) = switched(|| AuthenticationError::new("revoked").into());
    let mut client = client_on(&sim, client_config().sasl(mechanism));
    let node = client.least_loaded_node().unwrap();
    let mut future = client.send(&node, MetadataRequest::default());
    pass(&sim, &mut client, SECOND / 100);
    assert!(
        future
            .take()
            .unwrap()
            .is_err_and(|error| !error.is_retriable() && error.to_string().contains("revoked"))
    );
    pass(&sim, &mut client, 60 * SECOND);
    assert!(calls.load(Ordering::Relaxed) < 80, "{calls:?}");

    *lock(&is_failing) = false;
    pass(&sim, &mut client, 3 * SECOND);
    client.metadata_mut().take_error();
    client.ensure_fresh_metadata(SECOND).unwrap();
}

#[test]
fn a_provider_that_fails_for_a_while_costs_no_record() {
    let (sim, _cluster) = cluster_with(with_every_mechanism());
    let (mechanism, is_failing, _) = switched(|| "the vault is\ndown".into());
    let mut producer = producer_on(&sim, client_config().sasl(mechanism));
    producer.send(Record::new("t")).unwrap();
    pass(&sim, &mut producer, 5 * SECOND);
    assert_says(
        &producer.network_client().connection_problems()[0],
        &[r"its provider failed: the vault is\ndown"],
    );
    *lock(&is_failing) = false;
    producer.flush_and_wait(5 * SECOND).unwrap();
    assert!(matches!(producer.next_event(), Some(producer::Event::Delivered(_))));
}

#[test]
fn a_provider_and_a_verifier_may_answer_later_from_another_thread_while_the_loop_sleeps() {
    let (asked, questions) = std::sync::mpsc::channel::<Box<dyn FnOnce() + Send>>();
    let also_asked = asked.clone();
    let provider =
        move |reply: Reply<Token>| asked.send(Box::new(|| reply.finish(Ok(Token::new("late"))))).unwrap();
    let verifier = move |_: Token, reply: Reply<Identity>| {
        also_asked.send(Box::new(|| reply.finish(Ok(Identity::new("x"))))).unwrap()
    };
    let (sim, _cluster) = cluster_with(ServerSecurity::new().sasl(OAuthBearerServer::new(verifier)));
    let mut client = client_on(&sim, ClientConfig::new("127.0.0.1:9000").sasl(OAuthBearer::new(provider)));
    for _ in 0..2 {
        pass(&sim, &mut client, SECOND);
        assert_eq!((pass(&sim, &mut client, 2 * SECOND), client.metadata().version()), (1, 0));
        std::thread::spawn(questions.try_recv().unwrap()).join().unwrap();
    }
    pass(&sim, &mut client, SECOND / 1000);
    assert_eq!(client.metadata().version(), 1);
}

#[test]
fn a_provider_that_never_answers_is_named_when_the_setup_times_out() {
    let (sim, _cluster) = cluster_with(with_every_mechanism());
    let mut client =
        client_on(&sim, client_config().sasl(Plain::new(std::mem::forget::<Reply<Credentials>>)));
    assert_says(
        &client.ensure_fresh_metadata(15 * SECOND).unwrap_err(),
        &["not set up after", "provider of credentials"],
    );
}

fn producer_on(sim: &Sim, config: ClientConfig) -> Producer {
    Producer::on_host(sim.host(), ProducerConfig::from(config)).unwrap()
}

#[test]
fn sec_11_a_renewal_waits_behind_earlier_requests_and_ahead_of_later_ones() {
    let (sim, cluster) = cluster_with(with_every_mechanism().max_session(10 * SECOND));
    let (mechanism, is_failing, calls) = switched(|| AuthenticationError::new("revoked").into());
    *lock(&is_failing) = false;
    let mut client = client_on(&sim, client_config().request_timeout(60 * SECOND).sasl(mechanism));
    client.ensure_fresh_metadata(SECOND).unwrap();
    let node = client.metadata().cluster().nodes()[0].clone();
    lock(&cluster).inject(Fault::new(ApiKey::METADATA, Effect::Delay(20 * SECOND)));
    let mut slow = client.send(&node, MetadataRequest::default());
    pass(&sim, &mut client, 15 * SECOND);
    let logins = calls.load(Ordering::Relaxed);

    let mut later = client.send(&node, MetadataRequest::default());
    pass(&sim, &mut client, SECOND);
    assert!(!slow.is_done() && !later.is_done() && calls.load(Ordering::Relaxed) == logins + 1);
    pass(&sim, &mut client, 5 * SECOND);
    assert!(slow.take().unwrap().is_ok() && later.take().unwrap().is_ok());
    assert_eq!(client.metrics().total.connections_closed, 0);

    // An idle connection does not renew, and a renewal that is refused never sends the request.
    *lock(&is_failing) = true;
    assert_eq!((pass(&sim, &mut client, 100 * SECOND), calls.load(Ordering::Relaxed)), (1, logins + 1));
    let mut refused = client.send(&node, MetadataRequest::default());
    pass(&sim, &mut client, SECOND / 100);
    let error = refused.take().unwrap().unwrap_err();
    assert!(error.is_retriable() && error.delivery() == crate::client::Delivery::NotWritten);
}

#[test]
fn no_request_queues_behind_one_that_may_outlast_the_session() {
    let (sim, cluster) = cluster_with(with_every_mechanism().max_session(3 * SECOND));
    let mut client = client_on(&sim, client_config().sasl(Plain::new(alice())));
    client.ensure_fresh_metadata(SECOND).unwrap();
    let node = client.metadata().cluster().nodes()[0].clone();
    lock(&cluster).inject(Fault::new(ApiKey::METADATA, Effect::Delay(4 * SECOND)));
    let futures = [(); 2].map(|()| client.send(&node, MetadataRequest::default()));
    pass(&sim, &mut client, 5 * SECOND);
    assert!(futures.into_iter().all(|mut future| future.take().unwrap().is_ok()));
}

#[test]
fn renewals_keep_a_second_apart_however_short_the_session() {
    let (sim, _cluster) = cluster_with(with_every_mechanism().max_session(SECOND / 2));
    let mut producer = producer_on(&sim, client_config().sasl(Plain::new(alice())));
    for _ in 0..30 {
        producer.send_and_wait(Record::new("t").partition(0), 2 * SECOND).unwrap();
        pass(&sim, &mut producer, SECOND / 5);
    }
    assert_eq!(producer.metrics().client.total.connections_closed, 0);
}

#[test]
fn a_producer_says_once_that_a_leader_refuses_it_and_keeps_the_records() {
    let (sim, _cluster) = cluster_with(with_every_mechanism());
    let (mechanism, is_failing, _) = switched(|| AuthenticationError::new("revoked").into());
    let mut producer = producer_on(&sim, ClientConfig::new("127.0.0.1:9000").sasl(mechanism));
    *lock(&is_failing) = false;
    producer.send_and_wait(Record::new("t").partition(0), SECOND).unwrap();
    *lock(&is_failing) = true;
    producer.send(Record::new("t").partition(1)).unwrap();
    pass(&sim, &mut producer, 20 * SECOND);
    let Some(producer::Event::AuthenticationFailed(error)) = producer.next_event() else { panic!() };
    assert!(error.node().id().0 == 1 && producer.next_event().is_none());
    *lock(&is_failing) = false;
    producer.flush_and_wait(5 * SECOND).unwrap();
    assert!(matches!(producer.next_event(), Some(producer::Event::Delivered(_))));
}

/// SEC-10, SEC-11
#[test]
fn short_sessions_are_renewed_under_load_with_no_disconnect() {
    chaos::each_seed(8, |seed| {
        let mut rng = fastrand::Rng::with_seed(seed);
        let (sim, security) =
            (chaos::rough_network(seed, &mut rng), with_every_mechanism().max_session(3 * SECOND));
        let config = client_config().sasl(Arc::clone(&every_mechanism(&alice(), "good")[seed as usize % 4]));
        #[cfg(feature = "tls")]
        let (security, config) = match seed % 3 {
            0 => (security, config),
            _ => (
                security.tls(AUTHORITY.server().build().unwrap()),
                config.tls(AUTHORITY.client().build().unwrap()),
            ),
        };
        let _cluster = start_cluster(&sim, ClusterConfig::new().security(security));
        let settings = ConsumerConfig::from(config.clone()).group_id("g").offset_reset(OffsetReset::Earliest);
        let mut consumer = Consumer::on_host(sim.host(), settings).unwrap();
        let (mut producer, mut read) = (producer_on(&sim, config), 0);
        consumer.subscribe(["t"]).unwrap();
        for round in 0..400 {
            (round < 300).then(|| producer.send(Record::new("t").partition(round % 3)).unwrap());
            pass(&sim, &mut producer, SECOND / 40);
            pass(&sim, &mut consumer, SECOND / 40);
            while let Some(event) = consumer.next_event() {
                if let consumer::Event::Records(records) = event {
                    read += records.record_count();
                    records.done();
                }
            }
        }
        let closed = [producer.metrics().client, consumer.metrics().client]
            .map(|client| client.total.connections_closed - client.total.connections_retired);
        assert_eq!((read, closed), (300, [0, 0]));
    });
}

#[test]
fn scram_hashes_on_the_helper_once_and_sleeps_meanwhile() {
    let (sim, _cluster) = cluster_with(with_every_mechanism());
    let (sender, jobs) = std::sync::mpsc::channel();
    let config = client_config().sasl(Scram::sha_512(alice())).helper(move |job| sender.send(job).unwrap());
    let mut client = client_on(&sim, config.clone());
    assert!(pass(&sim, &mut client, SECOND / 2) < 30);
    assert_eq!(client.metadata().version(), 0);

    jobs.try_recv().unwrap().run();
    client.ensure_fresh_metadata(SECOND).unwrap();
    client_on(&sim, config).ensure_fresh_metadata(SECOND).unwrap();
    assert!(jobs.try_recv().is_err());
}
