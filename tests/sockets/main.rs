//! What only real sockets, threads and clocks can show. Every peer is a mock on loopback.
#![cfg(unix)]

mod bad_peers;
mod client;
#[cfg(all(feature = "tls", feature = "testkit"))]
mod dialer;
#[cfg(feature = "testkit")]
mod hosts;
mod mock;
mod poll_set;
mod selector;
mod server;
#[path = "../support/mod.rs"]
mod support;
