use std::time::Duration;

use super::stopwatch::Nanos;

/// What a [`KSelector`](super::KSelector) has done since it was made.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct SelectorMetrics {
    /// Connections that were established or adopted.
    pub connections_opened: u64,
    /// How many of those have since closed.
    pub connections_closed: u64,
    /// Bytes written to sockets.
    pub bytes_sent: u64,
    /// Bytes read from sockets.
    pub bytes_received: u64,
    /// Time that `poll` spent waiting for the kernel.
    pub wait_time: Duration,
    /// Time that `poll` spent reading and writing.
    pub io_time: Duration,
}

/// The same, in the form that is cheapest to add to.
#[derive(Default)]
pub(super) struct Counters {
    pub(super) connections_opened: u64,
    pub(super) connections_closed: u64,
    pub(super) bytes_sent: u64,
    pub(super) bytes_received: u64,
    pub(super) wait_time: Nanos,
    pub(super) io_time: Nanos,
}

impl Counters {
    pub(super) fn snapshot(&self) -> SelectorMetrics {
        let Self { connections_opened, connections_closed, bytes_sent, bytes_received, .. } = *self;
        let wait_time = Duration::from_nanos(self.wait_time);
        let io_time = Duration::from_nanos(self.io_time);
        SelectorMetrics {
            connections_opened,
            connections_closed,
            bytes_sent,
            bytes_received,
            wait_time,
            io_time,
        }
    }
}
