//! Apache Kafka's networking core and clients, for programs that own their event loop.
//!
//! There is no executor and no background thread for I/O. [`Pollable::poll`] does the work, and `next_event` returns what
//! has happened. Every client is driven so:
//!
//! ```no_run
//! use kloop::Pollable;
//! use kloop::consumer::{Consumer, ConsumerConfig, Event, OffsetReset};
//!
//! fn main() -> Result<(), Box<dyn std::error::Error>> {
//!     let config = ConsumerConfig::new("localhost:9092").group_id("billing").offset_reset(OffsetReset::Earliest);
//!     let mut consumer = Consumer::new(config)?;
//!     consumer.subscribe(["orders"])?;
//!     loop {
//!         consumer.poll(None)?;
//!         while let Some(event) = consumer.next_event() {
//!             match event {
//!                 Event::Records(records) => {
//!                     records.iter().for_each(|record| println!("{}: {:?}", record.offset(), record.value()));
//!                     records.done();
//!                 }
//!                 Event::Error(error) if error.is_retriable() => eprintln!("{error}"),
//!                 Event::Error(error) => return Err(error.into()),
//!                 _ => {}
//!             }
//!         }
//!     }
//! }
//! ```
//!
//! On Tokio, the module `runtime` does the polling and gives you futures. Start with [the manual](manual). To find a
//! setting or a call, search for its name in Java or librdkafka, such as `linger.ms` or `commitSync`.
//!
//! # Modules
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
//! | `runtime` | Handles with futures, for Tokio or any executor. It needs the feature `runtime` or `tokio` |
//! | `properties`, `metrics`, `testkit` | Settings from files, export of metrics, and brokers for tests. Each needs the feature of its name |
//!
//! # Features
//! | Feature | Adds | Needs |
//! |---|---|---|
//! | `gzip`, `snappy`, `lz4`, `zstd` | The codecs. They are the default | |
//! | `zstd-c` | zstd by the C library, which is faster | A C compiler |
//! | `tls` | TLS, by rustls | A C compiler |
//! | `keystore`, `oidc`, `msk-iam` | Java's keystores, token endpoints, and Amazon MSK's login | A C compiler |
//! | `openssl`, `kerberos` | Older kinds of certificate, and Kerberos | The system's libraries |
//! | `runtime`, `tokio` | Handles with futures, on a thread or on Tokio | Unix |
//! | `properties` | Settings from Java's and librdkafka's files | |
//! | `metrics`, `serde` | Export to the `metrics` crate, and JSON values | |
//! | `io-uring` | A host on io_uring | Linux |
//! | `testkit` | The embedded cluster and the simulator | |
//! | `cli`, `quickstart` | The `kloop` tool, and the README's first program | Unix |

#![cfg_attr(docsrs, feature(doc_cfg))]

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
#[cfg(any(doc, doctest))]
#[cfg_attr(docsrs, doc(auto_cfg = false))]
pub mod manual;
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
