//! The certificates, stores, token endpoints and KDCs that companies use. Every server here is the test's own, on loopback.
#![cfg(target_os = "linux")]

mod aws;
mod certificates;
mod folder;
mod http;
mod keystores;
mod oidc;
mod real_kafka;
mod secrets;
#[path = "../support/tool.rs"]
mod tool;

use std::time::{Duration, Instant};

use kloop::admin::Admin;
use kloop::client::ClientConfig;
use kloop::security::ServerSecurity;
use kloop::testkit::{ClusterConfig, ClusterThread, EmbeddedCluster};

const PATIENCE: Duration = Duration::from_secs(60);

fn cluster(security: ServerSecurity) -> ClusterThread {
    EmbeddedCluster::new(ClusterConfig::new().security(security)).unwrap().spawn().unwrap()
}

/// Makes a new client, and has it ask the cluster something.
fn connect(config: ClientConfig) -> Result<(), String> {
    let mut admin = Admin::new(config.into()).unwrap();
    admin.list_topics().wait(PATIENCE).map(drop).map_err(|error| error.to_string())
}

#[track_caller]
fn assert_refused<T>(outcome: Result<T, impl ToString>, phrases: &[&str]) {
    let error = outcome.err().expect("it should be refused").to_string();
    assert!(phrases.iter().all(|phrase| error.contains(phrase)), "{phrases:?} should be in: {error}");
    assert!(!error.contains("hunter2"), "{error}");
}

#[track_caller]
fn eventually(mut holds: impl FnMut() -> bool) {
    let started = Instant::now();
    while !holds() {
        assert!(started.elapsed() < PATIENCE, "it never got there");
        std::thread::sleep(Duration::from_millis(10));
    }
}
