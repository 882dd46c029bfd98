//! The manual. These are the pages of the folder `docs`.
//!
//! # Getting started
//! - [Getting started](getting_started): From `cargo add` to a program that writes and reads
//! - [From rdkafka](from_rdkafka): Four things that would catch you out, one service in both, and the names
//! - [From Java](from_java): Java's classes and their counterparts, and where behaviour differs
//!
//! # Guides
//! - [The producer](producer): Sending, results, failures, memory and partitioning
//! - [The consumer](consumer): Events, slow handlers, commits, groups and bad data
//! - [Futures and threads](runtime): Handles for Tokio or any executor, and what dropping a future means
//! - [A service on Tokio](services): Concurrent handlers, single records, health and Schema Registry
//! - [Transactions](transactions): Commits, their errors, and exactly-once pipelines
//! - [Share groups](share_groups): Work queues: accepting, releasing, rejecting and renewing
//! - [The admin client](admin): The calls, their results and their errors
//! - [Security](security): TLS and SASL, with settings for common clusters
//! - [Driving the loop](driving): Which way to take for your loop, and the work budget
//! - [Hosts](hosts): Tunnels, SOCKS5, and bringing your own sockets
//! - [Forwarding](forwarding): Copying whole batches, for mirrors and proxies
//! - [The server](server): Accepting, routing and answering requests
//! - [The proxy](proxy): Addresses, logins, filters and back-pressure
//! - [The embedded cluster](embedded_cluster): Brokers in memory for your tests
//! - [The simulator](simulator): Your service under faults, on a virtual clock and from one seed
//!
//! # Reference
//! - [Guarantees](guarantees): What is promised, and under which settings
//! - [Settings](settings): Loading Java's and librdkafka's properties, with every key
//! - [Metrics](metrics): Exporting to Prometheus, with every series
//! - [Limits](limits): Every size, queue and loop, and what happens at its limit
//! - [The tool](tool): `kloop` on the command line
//! - [Performance](performance): Figures, how they were measured, and tuning
//!
//! # Internals
//! - [Architecture](architecture): The layers, and why they work as they do
//! - [Testing](testing): The suites and the fault campaign

/// Declares each page as a module. Its examples are compiled where the condition after it holds.
macro_rules! pages {
    ($($module:ident: $file:literal, $condition:meta;)*) => {$(
        #[cfg_attr(any(not(doctest), $condition), doc = include_str!(concat!(env!("OUT_DIR"), "/", $file)))]
        pub mod $module {}
    )*};
}

pages! {
    admin: "admin.md", unix;
    architecture: "architecture.md", unix;
    consumer: "consumer.md", unix;
    driving: "driving.md", unix;
    embedded_cluster: "embedded-cluster.md", feature = "testkit";
    forwarding: "forwarding.md", all(unix, feature = "tokio", feature = "properties", feature = "metrics");
    from_java: "from-java.md", unix;
    from_rdkafka: "from-rdkafka.md", all(unix, feature = "tokio", feature = "properties", feature = "metrics");
    getting_started: "getting-started.md", unix;
    guarantees: "guarantees.md", unix;
    hosts: "hosts.md", all(unix, feature = "testkit");
    limits: "limits.md", unix;
    metrics: "metrics.md", all(unix, feature = "tokio", feature = "properties", feature = "metrics");
    performance: "performance.md", unix;
    producer: "producer.md", unix;
    proxy: "proxy.md", unix;
    runtime: "runtime.md", all(unix, feature = "tokio", feature = "properties", feature = "metrics");
    security: "security.md", feature = "msk-iam";
    server: "server.md", unix;
    services: "services.md", all(unix, feature = "tokio", feature = "properties", feature = "metrics");
    settings: "settings.md", all(unix, feature = "tokio", feature = "properties", feature = "metrics");
    share_groups: "share-groups.md", unix;
    simulator: "simulator.md", feature = "testkit";
    testing: "testing.md", unix;
    tool: "tool.md", unix;
    transactions: "transactions.md", unix;
}

#[cfg(all(doctest, unix))]
#[doc = include_str!("../README.md")]
struct Readme;
