//! Hands snapshots to the `metrics` crate, and so to Prometheus or any other exporter of it.
//!
//! It needs the feature `metrics`.
//!
//! The clients count in plain fields, so a record costs the same with this feature as without. Export a snapshot as often
//! as you are scraped. [The manual](crate::manual::metrics) lists the names.
//!
//! ```
//! use kloop::metrics::Export;
//! use kloop::producer::{Producer, ProducerConfig};
//!
//! let producer = Producer::new(ProducerConfig::new("localhost:9092"))?;
//! producer.metrics().export("billing");
//! # Ok::<(), kloop::client::ConfigError>(())
//! ```

mod lags;
mod series;

use self::series::Series;
use crate::client::{ClientMetrics, NodeMetrics};
use crate::consumer::{ConsumerMetrics, ShareConsumerMetrics};
use crate::producer::ProducerMetrics;
use crate::server::ServerMetrics;

/// A snapshot that can be given to the installed recorder.
pub trait Export: sealed::Sealed {
    /// Sets every series, with `name` as its label `client`. Give each client of a process its own name.
    fn export(&self, name: &str);
}

mod sealed {
    pub trait Sealed {}
    impl Sealed for super::ClientMetrics {}
    impl Sealed for super::ConsumerMetrics {}
    impl Sealed for super::ProducerMetrics {}
    impl Sealed for super::ServerMetrics {}
    impl Sealed for super::ShareConsumerMetrics {}
}

/// Counts each of these fields under its own name.
macro_rules! count {
    ($series:ident, $snapshot:expr, $($field:ident),*) => {
        $($series.count(stringify!($field), $snapshot.$field);)*
    };
}

impl Export for ProducerMetrics {
    fn export(&self, name: &str) {
        let series = Series::new("producer", name);
        count!(series, self, records_accepted, records_delivered, records_failed, buffer_exhausted);
        count!(series, self, batches_sent, batch_bytes, compressed_bytes, batch_retries, batch_splits);
        series.level("buffer_used_bytes", self.buffer_used as f64);
        series.latency("queue_time", self.queue_time);
        series.latency("delivery_time", self.delivery_time);
        self.client.export(name);
    }
}

impl Export for ConsumerMetrics {
    fn export(&self, name: &str) {
        let series = Series::new("consumer", name);
        count!(series, self, records_consumed, bytes_consumed, fetches, bytes_fetched);
        count!(series, self, rebalances, losses, commits, failed_commits);
        lags::export(&self.lags, name);
        series.level("max_lag", self.max_lag.map_or(f64::NAN, |lag| lag as f64));
        series.level("assigned_partitions", self.assigned_partitions as f64);
        series.level("buffer_used_bytes", self.buffer_used as f64);
        self.client.export(name);
    }
}

impl Export for ShareConsumerMetrics {
    fn export(&self, name: &str) {
        let series = Series::new("share_consumer", name);
        count!(series, self, records_consumed, bytes_consumed, fetches, bytes_fetched);
        count!(series, self, records_acknowledged, failed_acknowledgements);
        series.level("records_held", self.records_held as f64);
        series.level("assigned_partitions", self.assigned_partitions as f64);
        series.level("buffer_used_bytes", self.buffer_used as f64);
        self.client.export(name);
    }
}

impl Export for ClientMetrics {
    fn export(&self, name: &str) {
        export_traffic(&Series::new("client", name), &self.total);
        // A bootstrap server's id is negative, and means nothing to a reader.
        for (id, node) in self.nodes.iter().filter(|(id, _)| id.0 >= 0) {
            export_traffic(&Series::new("broker", name).labelled("broker", id.to_string()), node);
        }
    }
}

fn export_traffic(series: &Series, node: &NodeMetrics) {
    count!(
        series,
        node,
        connections_opened,
        connections_closed,
        connections_retired,
        bytes_sent,
        bytes_received,
        requests,
        responses
    );
    series.latency("latency", node.latency);
    series.time("throttle_time", node.throttle_time);
    series.time("wait_time", node.wait_time);
    series.time("io_time", node.io_time);
}

impl Export for ServerMetrics {
    fn export(&self, name: &str) {
        let series = Series::new("server", name);
        count!(series, self, requests, failed_authentications);
        series.level("connections", self.connections as f64);
        series.level("request_queue_size", self.request_queue_size as f64);
        series.level("response_queue_size", self.response_queue_size as f64);
        series.latency("queue_time", self.queue_time);
        series.latency("handler_time", self.handler_time);
        series.latency("send_time", self.send_time);
        series.time("processor_idle_time", self.processors.idle);
        series.time("processor_time", self.processors.total);
        series.time("handler_thread_idle_time", self.handlers.idle);
        series.time("handler_thread_time", self.handlers.total);
    }
}

#[cfg(test)]
mod tests;
