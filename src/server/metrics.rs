use std::time::{Duration, Instant};

use super::answer::Receipt;
use crate::common::{Latency, LatencyHistogram};

/// A snapshot of a server. Counts and times run from its start.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct ServerMetrics {
    /// Connections that are open now.
    pub connections: usize,
    /// Connections that ended because one side refused the other.
    pub failed_authentications: u64,
    /// Requests that were read.
    pub requests: u64,
    /// Requests that now wait for a handler.
    pub request_queue_size: usize,
    /// Responses that now wait for their Processor.
    pub response_queue_size: usize,
    /// The time from reading a request until a handler had it.
    pub queue_time: Latency,
    /// The time from then until its responder was used.
    pub handler_time: Latency,
    /// The time from then until its response was written.
    pub send_time: Latency,
    /// The Processors, which are idle while they wait in `poll`. A wait is counted once it has ended.
    pub processors: ThreadTime,
    /// The handler threads, if there are any.
    pub handlers: ThreadTime,
}

/// Time added up over some threads.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct ThreadTime {
    /// With nothing to do.
    pub idle: Duration,
    /// In all.
    pub total: Duration,
}

impl ThreadTime {
    /// The idle part, from 0 to 1. With no time at all, it is 1.
    pub fn idle_share(self) -> f64 {
        if self.total.is_zero() { 1.0 } else { self.idle.div_duration_f64(self.total) }
    }

    /// The time between an earlier snapshot and this one.
    #[must_use]
    pub fn since(self, earlier: Self) -> Self {
        Self { idle: self.idle.saturating_sub(earlier.idle), total: self.total.saturating_sub(earlier.total) }
    }
}

/// One Processor's counters between snapshots, or the sum of several.
#[derive(Default)]
pub(super) struct Recorder {
    pub(super) counters: ServerMetrics,
    queue_time: LatencyHistogram,
    handler_time: LatencyHistogram,
    send_time: LatencyHistogram,
}

impl Recorder {
    pub(super) fn on_handled(&mut self, receipt: &Receipt) {
        self.queue_time.record(receipt.handled_from - receipt.received_at);
        self.handler_time.record(receipt.answered_at - receipt.handled_from);
    }

    pub(super) fn on_written(&mut self, receipt: &Receipt, now: Instant) {
        self.send_time.record(now - receipt.answered_at);
    }

    pub(super) fn add(&mut self, other: &Self) {
        let sum = &mut self.counters;
        let more = &other.counters;
        sum.connections += more.connections;
        sum.failed_authentications += more.failed_authentications;
        sum.requests += more.requests;
        sum.request_queue_size += more.request_queue_size;
        sum.response_queue_size += more.response_queue_size;
        sum.processors.idle += more.processors.idle;
        sum.processors.total += more.processors.total;
        self.queue_time.add(&other.queue_time);
        self.handler_time.add(&other.handler_time);
        self.send_time.add(&other.send_time);
    }

    pub(super) fn snapshot(&self) -> ServerMetrics {
        let [queue_time, handler_time, send_time] =
            [&self.queue_time, &self.handler_time, &self.send_time].map(LatencyHistogram::snapshot);
        ServerMetrics { queue_time, handler_time, send_time, ..self.counters }
    }
}
