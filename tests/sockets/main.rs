//! What only real sockets, threads and clocks can show. Every peer is a mock on loopback.
#![cfg(unix)]

mod bad_peers;
mod client;
mod mock;
mod selector;
mod server;
#[path = "../support/mod.rs"]
mod support;
