//! Names, units and labels, as Prometheus likes them.

use std::time::Duration;

use metrics::{Label, counter, gauge};

use crate::common::Latency;

/// The series of one part of one client.
#[derive(Clone)]
pub(super) struct Series {
    part: &'static str,
    labels: Vec<Label>,
}

impl Series {
    pub(super) fn new(part: &'static str, client: &str) -> Self {
        Self { part, labels: vec![Label::new("client", client.to_owned())] }
    }

    pub(super) fn labelled(mut self, name: &'static str, value: String) -> Self {
        self.labels.push(Label::new(name, value));
        self
    }

    pub(super) fn count(&self, name: &str, total: u64) {
        counter!(format!("kloop_{}_{name}_total", self.part), self.labels.clone()).absolute(total);
    }

    /// A counter holds whole numbers, so seconds would be too coarse.
    pub(super) fn time(&self, name: &str, total: Duration) {
        self.count(&format!("{name}_microseconds"), total.as_micros().try_into().unwrap_or(u64::MAX));
    }

    pub(super) fn level(&self, name: &str, value: f64) {
        gauge!(format!("kloop_{}_{name}", self.part), self.labels.clone()).set(value);
    }

    /// The series of a Prometheus histogram. The crate's own kind takes single samples, which a snapshot does not have.
    pub(super) fn latency(&self, name: &str, latency: Latency) {
        let name = format!("kloop_{}_{name}_seconds", self.part);
        let buckets = latency.buckets().map(|(bound, count)| (bound.as_secs_f64().to_string(), count));
        for (bound, count) in buckets.chain([("+Inf".to_owned(), latency.count)]) {
            counter!(format!("{name}_bucket"), self.clone().labelled("le", bound).labels).absolute(count);
        }
        counter!(format!("{name}_count"), self.labels.clone()).absolute(latency.count);
        // Only a gauge can hold a fraction.
        gauge!(format!("{name}_sum"), self.labels.clone()).set(latency.sum.as_secs_f64());
    }
}
