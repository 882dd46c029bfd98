//! Clients against the embedded cluster in the simulator. `src/server/tests/logins.rs` has clients played by hand.

#[cfg(feature = "tls")]
#[path = "../../../tests/support/certificates.rs"]
pub(crate) mod certificates;
mod logins;
mod mechanisms;
mod one_refusal;
#[cfg(feature = "tls")]
mod pem_files;
#[cfg(feature = "tls")]
mod tls;

use std::sync::{Arc, Mutex};
use std::time::Duration;

use super::*;
use crate::Pollable;
use crate::client::tests::{SECOND, assert_says};
use crate::client::{ClientConfig, ConsumerNetworkClient, NetworkClient};
use crate::common::lock;
use crate::testkit::sim::{Conditions, Sim};
use crate::testkit::tests::{client_config, start_cluster};
use crate::testkit::{ClusterConfig, EmbeddedCluster};

#[cfg(feature = "tls")]
pub(crate) static AUTHORITY: std::sync::LazyLock<certificates::Authority> =
    std::sync::LazyLock::new(|| certificates::Authority::new("ours"));

pub(crate) fn alice() -> Credentials {
    Credentials::new("alice", "alice-secret")
}

/// The token `good` is alice's.
pub(crate) fn with_every_mechanism() -> ServerSecurity {
    static SCRAMS: std::sync::LazyLock<[ScramServer; 2]> = std::sync::LazyLock::new(|| {
        let users = [alice(), Credentials::new("a=b,c", "ünïcode")];
        [ScramHash::Sha256, ScramHash::Sha512]
            .map(|hash| ScramServer::with_users(hash, users.clone()).unwrap())
    });
    let tokens = OAuthBearerServer::new(|token: Token, reply: Reply<Identity>| {
        let refusal = AuthenticationError::new("no such token");
        reply.finish(if token.value == "good".into() {
            Ok(Identity::new("alice"))
        } else {
            Err(refusal.into())
        });
    });
    let plain = PlainServer::with_users([alice(), Credentials::new("bob", "bob-secret")]);
    SCRAMS.iter().cloned().fold(ServerSecurity::new().sasl(plain), ServerSecurity::sasl).sasl(tokens)
}

fn cluster_with(security: ServerSecurity) -> (Sim, Arc<Mutex<EmbeddedCluster>>) {
    let sim = Sim::new(1, Conditions::PERFECT);
    let cluster = start_cluster(&sim, ClusterConfig::new().security(security));
    (sim, cluster)
}

fn client_on(sim: &Sim, config: ClientConfig) -> ConsumerNetworkClient {
    ConsumerNetworkClient::wrap(NetworkClient::on_host(sim.host(), config).unwrap())
}

/// Gives the error of a first metadata update, which must come at once, or nothing if there is none.
#[track_caller]
fn refusal(security: ServerSecurity, config: ClientConfig) -> String {
    let (sim, _cluster) = cluster_with(security);
    let (started, outcome) = (sim.now(), client_on(&sim, config).ensure_fresh_metadata(60 * SECOND));
    assert!(sim.now() - started < SECOND, "{outcome:?}");
    outcome.err().map(|error| error.to_string()).unwrap_or_default()
}

/// For a mismatch that looks like any other disconnect, and so is retried until the wait runs out.
fn diagnosis(security: ServerSecurity, config: ClientConfig) -> String {
    let (sim, _cluster) = cluster_with(security);
    let error = client_on(&sim, config).ensure_fresh_metadata(10 * SECOND).unwrap_err();
    assert!(sim.attempts().len() < 60, "{} attempts", sim.attempts().len());
    error.to_string()
}
