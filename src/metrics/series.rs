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

    pub(super) fn latency(&self, name: &str, Latency { p50, p90, p99, p999, max }: Latency) {
        for (percentile, time) in [("50", p50), ("90", p90), ("99", p99), ("99.9", p999), ("100", max)] {
            let series = self.clone().labelled("percentile", percentile.to_owned());
            series.level(&format!("{name}_seconds"), time.as_secs_f64());
        }
    }
}
