//! Apache Kafka's networking core and clients, for programs that own their event loop.
//!
//! There is no executor: all work happens inside your calls to [`Pollable::poll`]. Only the default helper,
//! for name lookups and SCRAM's hashing, and the runners that say so start a thread.
//!
//! | Module | What it holds |
//! |---|---|
//! | [`producer`] | Writing records: batching, partitioning, retries and idempotence |
//! | [`consumer`] | Reading records: alone, in a group, or from a queue in a share group |
//! | [`admin`] | Looking at and changing topics, settings, groups and access |
//! | [`exactly_once`] | The loop that consumes, transforms and produces in transactions |
//! | [`serialization`] | Keys and values as bytes |
//! | [`security`] | TLS and SASL, for clients and servers |
//! | [`client`] | Requests and responses to a cluster, with connections, versions and metadata taken care of |
//! | [`server`] | The broker's side: accepting, reading requests and answering them in order |
//! | [`proxy`] | A server in front of a cluster, with filters on what passes |
//! | [`network`] | The selector beneath, which moves frames over many sockets |
//! | [`io`] | The host beneath that: your `mio::Poll`, an io_uring, your own sockets, or a dialer |
//! | [`record`] | Building and reading record batches |
//! | [`protocol`] | Kafka's messages |
//! | [`common`] | Ids, and the one way that everything is driven |
//!
//! # Features
//! `gzip`, `snappy`, `lz4` and `zstd` are the codecs. They are on by default and compile no C.
//! `zstd-c` hands zstd to the C library. `tls` adds TLS, and `msk-iam` Amazon MSK's login. `serde` adds JSON.
//! `runtime` adds handles with futures for any executor, and `tokio` runs them with no thread of their own.
//! `properties` reads Java's and librdkafka's settings, and `metrics` exports to the crate of that name.
//! `io-uring` adds a host on Linux's io_uring. `testkit` adds an in-memory cluster and a simulator for tests, and `cli` builds the `kloop` tool.

// So that tests can share a file with those outside the crate.
#[cfg(test)]
extern crate self as kloop;

pub mod admin;
pub mod client;
pub mod common;
pub mod consumer;
pub mod exactly_once;
mod fetch;
mod group;
pub mod io;
#[cfg(feature = "metrics")]
pub mod metrics;
pub mod network;
pub mod producer;
#[cfg(feature = "properties")]
pub mod properties;
pub mod protocol;
pub mod proxy;
pub mod record;
#[cfg(all(unix, feature = "runtime"))]
pub mod runtime;
pub mod security;
pub mod serialization;
pub mod server;
mod share;
#[cfg(any(test, feature = "testkit"))]
pub mod testkit;

pub use common::Pollable;

/// Compiles the manual's examples.
#[cfg(all(doctest, unix))]
#[doc = concat!(include_str!("../README.md"), include_str!("../docs/driving.md"), include_str!("../docs/hosts.md"), include_str!("../docs/producer.md"), include_str!("../docs/consumer.md"), include_str!("../docs/transactions.md"), include_str!("../docs/share-groups.md"), include_str!("../docs/admin.md"), include_str!("../docs/server.md"), include_str!("../docs/proxy.md"))]
struct Manual;

#[cfg(all(doctest, feature = "msk-iam"))]
#[doc = include_str!("../docs/security.md")]
struct SecurityManual;

#[cfg(all(doctest, unix, feature = "tokio", feature = "properties", feature = "metrics"))]
#[doc = concat!(include_str!("../docs/runtime.md"), include_str!("../docs/settings.md"), include_str!("../docs/metrics.md"), include_str!("../docs/services.md"), include_str!("../docs/forwarding.md"), include_str!("../docs/from-rdkafka.md"))]
struct FeaturesManual;

#[cfg(all(doctest, feature = "testkit"))]
#[doc = concat!(include_str!("../docs/embedded-cluster.md"), include_str!("../docs/simulator.md"))]
struct TestkitManual;
