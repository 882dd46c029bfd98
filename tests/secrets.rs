//! No secret reaches a log, an error or `Debug`, whether a login succeeds or fails.
#![cfg(all(feature = "testkit", feature = "msk-iam"))]

#[path = "support/certificates.rs"]
mod certificates;

use std::fmt::Write;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use kloop::client::ClientConfig;
use kloop::consumer::ConsumerConfig;
use kloop::producer::{Producer, ProducerConfig, Record};
use kloop::protocol::messages::{SaslAuthenticateRequest, SecretBytes};
use kloop::security::*;
use kloop::testkit::{ClusterConfig, EmbeddedCluster};

static SHOWN: Mutex<String> = Mutex::new(String::new());

struct Recorder;

impl log::Log for Recorder {
    fn enabled(&self, _: &log::Metadata<'_>) -> bool {
        true
    }

    fn log(&self, record: &log::Record<'_>) {
        writeln!(SHOWN.lock().unwrap(), "{} {}", record.level(), record.args()).unwrap();
    }

    fn flush(&self) {}
}

fn show<T: std::fmt::Debug>(value: T) -> T {
    log::info!("{value:?} {value:#?}");
    value
}

fn mechanisms(secret: &str) -> [Arc<dyn Mechanism>; 5] {
    let credentials = show(Credentials::new("alice", secret));
    [
        Arc::new(show(Plain::new(credentials.clone()))),
        Arc::new(show(Scram::sha_256(credentials.clone()))),
        Arc::new(show(Scram::sha_512(credentials))),
        Arc::new(show(OAuthBearer::new(show(Token::new(secret).extension("key", secret))))),
        Arc::new(show(
            MskIam::new(show(AwsCredentials::new("id", secret).session_token(secret))).region("eu-west-1"),
        )),
    ]
}

#[test]
fn no_secret_is_shown_at_trace_level() {
    log::set_logger(&Recorder).unwrap();
    log::set_max_level(log::LevelFilter::Trace);
    let (authority, alice) = (certificates::Authority::new("ours"), [Credentials::new("alice", "hunter2")]);
    let issued = authority.issue("client", &[], 3000);
    let key_line = issued.1.lines().nth(1).unwrap().to_owned();
    let tls = show(
        show(authority.client().identity(show(issued.identity().key_password("hunter2")))).build().unwrap(),
    );

    let tokens = OAuthBearerServer::new(|token: Token, reply: Reply<Identity>| {
        let is_good = show(token).value == "hunter2".into();
        show(reply).finish(if is_good {
            Ok(Identity::new("alice"))
        } else {
            Err(AuthenticationError::new("no").into())
        });
    });
    let security = ServerSecurity::new()
        .tls(show(authority.server()).build().unwrap())
        .max_session(Duration::from_secs(1));
    let security = security.sasl(show(PlainServer::with_users(alice.clone()))).sasl(show(tokens));
    let scram = |hash| show(ScramServer::with_users(hash, alice.clone()).unwrap());
    let security = show(security.sasl(scram(ScramHash::Sha256)).sasl(scram(ScramHash::Sha512)));
    let cluster =
        EmbeddedCluster::new(show(ClusterConfig::new().security(security))).unwrap().spawn().unwrap();

    let mut delivered = 0;
    for mechanism in ["hunter2", "hunter2-wrong", "hunter2\0 and malformed"].into_iter().flat_map(mechanisms)
    {
        let config = show(ClientConfig::new(cluster.bootstrap_servers()).tls(tls.clone()).sasl(mechanism));
        drop(show(ConsumerConfig::from(config.clone())));
        let mut producer = Producer::new(show(ProducerConfig::from(config))).unwrap();
        match show(producer.send_and_wait(Record::new("t"), Duration::from_secs(60))) {
            Ok(_) => delivered += 1,
            Err(error) => log::info!("{error}"),
        }
        show((producer.next_event(), producer.network_client(), &producer));
    }
    drop(show(SaslAuthenticateRequest::default().auth_bytes(SecretBytes("hunter2".into()))));
    show((ClientStep::Send("hunter2".into()), ServerStep::Challenge("hunter2".into())));
    show(kloop::admin::ConfigChange::set("ssl.key.password", "hunter2"));
    show(kloop::admin::NewScramCredential::new(ScramHash::Sha256, &alice[0]).unwrap());
    show(ScramCredential::from_keys((b"hunter2", b"hunter2"), Vec::new(), 4096));

    let shown = SHOWN.lock().unwrap().clone();
    assert!(delivered == 4 && shown.contains("TRACE") && shown.contains("refused 127.0.0.1"));
    // Also as a list of bytes, which is how a derived `Debug` would show a key's text.
    for secret in ["hunter2", "104, 117, 110, 116", &key_line, "BEGIN PRIVATE", "45, 45, 45, 45, 45"] {
        assert_eq!(shown.lines().find(|line| line.contains(secret)), None);
    }
}
