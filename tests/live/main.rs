//! Against real Kafka and clients that are not ours. `scripts/test` starts the cluster and runs these.
#![cfg(all(unix, feature = "gzip", feature = "snappy", feature = "lz4", feature = "zstd"))]

mod admin;
mod apis;
mod at_least_once;
mod campaign;
mod cluster;
#[cfg(feature = "testkit")]
mod conformance;
mod connections;
mod consumer;
mod example;
mod forwarding;
mod full;
#[cfg(feature = "testkit")]
mod group_conformance;
mod groups;
#[cfg(feature = "tokio")]
mod handles;
mod hosts;
mod interop;
mod lines;
mod odd_answers;
mod own_loops;
mod pipelines;
mod producer;
mod producer_recovery;
#[cfg(feature = "testkit")]
mod proxy;
#[cfg(feature = "testkit")]
mod running;
#[cfg(all(feature = "tls", feature = "testkit"))]
mod security;
#[cfg(all(feature = "tokio", feature = "properties", feature = "metrics"))]
mod service;
mod share;
#[path = "../support/mod.rs"]
mod support;
mod system_calls;
#[cfg(feature = "testkit")]
mod test_double;
mod too_old;
#[cfg(feature = "cli")]
mod tool;
#[cfg(feature = "cli")]
#[path = "../support/tool.rs"]
mod tool_runner;
#[cfg(feature = "testkit")]
mod transaction_conformance;
mod transactions;
