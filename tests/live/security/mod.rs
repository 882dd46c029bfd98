//! TLS and SASL against real Kafka, whose sessions last 3 s, and Java against our server.

mod client_log;
mod key_files;
pub(crate) mod our_server;

use std::net::Ipv4Addr;
use std::sync::Arc;
use std::time::{Duration, Instant};

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use kloop::client::{ClientConfig, ConsumerNetworkClient, Lookup};

use kloop::consumer::{self, Consumer, ConsumerConfig, OffsetReset};
use kloop::producer::{self, Producer, Record};
use kloop::security::*;

use self::client_log::ClientLog;
use crate::cluster::{now_ms, setting, waiting};
use crate::hosts::{Pair, host};
use crate::support::{Driver, PATIENCE, assert_says};
use crate::too_old;

/// In the order of their ports.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Kind {
    Plaintext,
    Ssl,
    SaslPlaintext,
    SaslSsl,
    MutualTls,
}

const KINDS: [Kind; 5] = [Kind::Plaintext, Kind::Ssl, Kind::SaslPlaintext, Kind::SaslSsl, Kind::MutualTls];

pub(crate) fn path(name: &str) -> String {
    format!("{}/{name}", setting("KAFKA_DIR"))
}

fn identity(name: &str) -> TlsIdentity {
    TlsIdentity::new(Pem::file(path(&format!("{name}.pem"))), Pem::file(path(&format!("{name}.key"))))
}

fn trusting() -> TlsClientConfig {
    TlsClientConfig::new().roots(Pem::file(path("ca.pem")))
}

fn port(listener: Kind) -> u16 {
    setting("KAFKA_PORT").parse::<u16>().unwrap() + listener as u16
}

/// An unsigned JWT is good for as long as it says, so a negative `lifetime` makes a bad one.
fn mechanisms(password: &str, lifetime: i64) -> [Arc<dyn Mechanism>; 4] {
    let tokens = move |reply: Reply<Token>| {
        let claims = format!(r#"{{"sub":"alice","exp":{}}}"#, now_ms() / 1000 + lifetime);
        let parts = [r#"{"alg":"none"}"#, &claims, ""].map(|part| URL_SAFE_NO_PAD.encode(part));
        std::thread::spawn(move || reply.finish(Ok(Token::new(parts.join(".")))));
    };
    let alice = Credentials::new("alice", password);
    [
        Arc::new(Plain::new(alice.clone())),
        Arc::new(Scram::sha_256(alice.clone())),
        Arc::new(Scram::sha_512(alice)),
        Arc::new(OAuthBearer::new(tokens)),
    ]
}

/// A client for each mechanism, or one if it uses none.
fn clients(client: Kind, listener: Kind) -> Vec<ClientConfig> {
    let config = ClientConfig::new(format!("localhost:{}", port(listener)));
    let config = match client {
        Kind::Plaintext | Kind::SaslPlaintext => config,
        Kind::Ssl | Kind::SaslSsl => config.tls(trusting().build().unwrap()),
        Kind::MutualTls => config.tls(trusting().identity(identity("client")).build().unwrap()),
    };
    match client {
        Kind::SaslPlaintext | Kind::SaslSsl => {
            mechanisms("alice-secret", 3600).map(|mechanism| config.clone().sasl(mechanism)).into()
        }
        _ => vec![config],
    }
}

/// Writes numbers for `duration`, more slowly than a fetch waits, and reads them back in a group.
fn round_trip(config: ClientConfig, topic: &str, duration: Duration) {
    let log = ClientLog::of_this_thread();
    let settings = ConsumerConfig::from(config.clone()).group_id(topic).offset_reset(OffsetReset::Earliest);
    let mut producer = Producer::on_host(host(), config.into()).unwrap();
    let mut consumer =
        Consumer::on_host(host(), settings.auto_commit_interval(Duration::from_millis(300))).unwrap();
    consumer.subscribe([topic]).unwrap();
    let mut pair = Pair::of(&producer, &consumer);
    let (started, mut sent, mut read) = (Instant::now(), 0_u32, Vec::new());
    while started.elapsed() < duration || sent == 0 || read.len() < sent as usize {
        if started.elapsed() >= Duration::from_millis(700) * (sent / 300)
            && (sent == 0 || started.elapsed() < duration)
            && producer.pending_records() < 1000
        {
            for number in sent..sent + 300 {
                producer
                    .send(
                        Record::new(topic)
                            .partition(number as i32 % 3)
                            .value(&number.to_be_bytes().repeat(250)),
                    )
                    .unwrap();
            }
            sent += 300;
        }
        pair.poll(&mut producer, &mut consumer, Duration::from_millis(100));
        while let Some(event) = producer.next_event() {
            assert!(matches!(event, producer::Event::Delivered(_)), "{event:?}");
        }
        while let Some(event) = consumer.next_event() {
            match event {
                consumer::Event::Records(records) => {
                    read.extend(
                        records.iter().map(|record| {
                            u32::from_be_bytes(*record.value().unwrap().first_chunk().unwrap())
                        }),
                    );
                    records.done();
                }
                other => assert!(matches!(other, consumer::Event::Assigned(_)), "{other:?}"),
            }
        }
        assert!(started.elapsed() < duration + PATIENCE, "{} of {sent} were read", read.len());
    }
    read.sort_unstable();
    assert!(read.into_iter().eq(0..sent));
    let closed = [producer.metrics().client, consumer.metrics().client]
        .map(|client| client.total.connections_closed - client.total.connections_retired);
    assert_eq!(closed, [0, 0], "a connection was closed:\n{log}");
    consumer.close_and_wait(PATIENCE).unwrap();
}

/// On every listener, with every mechanism, all at once.
pub(crate) fn work_for(duration: Duration) {
    waiting(|kafka| {
        // A coordinator that is still loading would cost a connection.
        let (first, config) =
            (kafka.create_topic("secure", 3), ConsumerConfig::from(crate::cluster::config()));
        for group in ["a", "b", "c"] {
            let partition = consumer::TopicPartition::new(&*first.name, 0);
            Consumer::on_host(host(), config.clone().group_id(group))
                .unwrap()
                .committed_and_wait([partition], PATIENCE)
                .unwrap();
        }
        let configs = KINDS.into_iter().flat_map(|kind| clients(kind, kind));
        let runs = Vec::from_iter(configs.map(|config| (config, kafka.create_topic("secure", 3))));
        std::thread::scope(|scope| {
            for (config, topic) in runs {
                scope.spawn(move || round_trip(config, &topic.name, duration));
            }
        });
    });
}

/// SEC-1, SEC-5, SEC-6, SEC-7, SEC-9, SEC-10, SEC-11
///
/// A broker that is held up for a second closes a 3 s session before its renewal, so no other test runs meanwhile.
#[test]
#[ignore = "needs real Kafka: run scripts/test"]
fn alone_a_producer_and_a_group_work_on_each_listener_with_each_mechanism_and_outlast_their_sessions() {
    work_for(Duration::from_secs(7));
}

fn failure(config: ClientConfig, timeout: Duration) -> String {
    let outcome = ConsumerNetworkClient::on_host(host(), config).unwrap().ensure_fresh_metadata(timeout);
    outcome.err().map(|error| error.to_string()).unwrap_or_default()
}

fn first_connection_failure(config: ClientConfig) -> String {
    let mut client = ConsumerNetworkClient::on_host(host(), config).unwrap();
    let node = client.least_loaded_node().unwrap();
    Driver::Waiting.until(&mut client, |client| {
        client.network_client().connection_failed(&node).map(ToString::to_string)
    })
}

#[test]
#[ignore = "needs real Kafka: run scripts/test"]
fn every_mismatch_of_client_and_listener_says_what_to_change() {
    use Kind::*;
    std::thread::scope(|scope| {
        for (client, listener) in
            KINDS.into_iter().flat_map(|client| KINDS.map(|listener| (client, listener)))
        {
            let advice = match (client, listener) {
                _ if client == listener => continue,
                (MutualTls, Ssl) => continue,
                (Plaintext | SaslPlaintext, Ssl | SaslSsl | MutualTls) => {
                    "the peer speaks TLS and this end does not"
                }
                (Ssl | SaslSsl | MutualTls, Plaintext | SaslPlaintext) => "may not use TLS",
                (_, MutualTls) => "check our identity",
                (_, SaslPlaintext | SaslSsl) => "the listener may need SASL",
                (_, Plaintext | Ssl) => "remove the setting sasl",
            };
            scope.spawn(move || {
                // Kafka 2.8 is slow to close on a client that does not log in. So a timeout mostly falls inside the
                // next attempt, and only the connection's own error is sure to have the advice.
                if advice.contains("may need SASL") && too_old::is_before(3, 0) {
                    return assert_says(
                        &first_connection_failure(clients(client, listener).remove(0)),
                        &[advice],
                    );
                }
                // Some of these end only at their timeout, so a first one is short. A busy machine may need longer.
                let attempt =
                    |seconds| failure(clients(client, listener).remove(0), Duration::from_secs(seconds));
                let errors = [2, 5, 20].into_iter().map(attempt);
                let mut errors = errors.inspect(|error| println!("{client:?} on {listener:?}: {error}"));
                assert!(errors.any(|error| error.contains(advice)), "{client:?} on {listener:?}");
            });
        }
    });
}

struct Unknown;

impl Mechanism for Unknown {
    fn name(&self) -> &str {
        "GSSAPI"
    }

    fn start(&self, host: &str) -> Box<dyn Exchange> {
        Plain::new(Credentials::new("a", "b")).start(host)
    }
}

/// SEC-2, SEC-3, SEC-5
#[test]
#[ignore = "needs real Kafka: run scripts/test"]
fn wrong_credentials_and_certificates_are_refused_with_no_wait_for_a_timeout() {
    let (sasl, tls) =
        (|| clients(Kind::Ssl, Kind::SaslSsl).remove(0), |config: TlsClientConfig| config.build().unwrap());
    let misnamed = ClientConfig::new(format!("other.test:{}", port(Kind::Ssl)));
    let misnamed = misnamed.resolver(|lookup: Lookup| lookup.finish(Ok(vec![Ipv4Addr::LOCALHOST.into()])));
    let mut cases = vec![
        (sasl().sasl(Unknown), "GSSAPI is not enabled on this listener; set sasl to one of: "),
        (sasl().tls(tls(TlsClientConfig::new())), "unknown authority"),
        (misnamed.tls(tls(trusting())), "subject alternative name"),
    ];
    cases.extend(
        mechanisms("guess", -3600).map(|mechanism| (sasl().sasl(mechanism), "check the credentials")),
    );
    for (config, advice) in cases {
        let error = failure(config, PATIENCE);
        assert_says(&error, &["authentication failed", advice]);
        assert!(!error.contains("timed out"));
    }
}
