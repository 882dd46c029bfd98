use std::time::Duration;

use super::Partitioning;
use crate::client::ConfigError;
use crate::common::Backoff;

/// How many batches of one producer a broker remembers for each partition.
pub(super) const REMEMBERED_BATCHES: usize = 5;

/// Java's default. Whoever sets a topic's limit makes sure that batches of this size fit.
pub(super) const JAVAS_BATCH_SIZE: usize = 16 << 10;

/// Who must have a batch before it counts as delivered. Java's `acks`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub enum Acks {
    /// Nobody: it is enough that the socket took it. There is no offset, and a loss goes unnoticed.
    None = 0,
    /// The leader. The batch is lost if the leader fails before it is copied.
    Leader = 1,
    /// All in-sync replicas (ISR).
    #[default]
    All = -1,
}

/// The settings once they are checked, with every default worked out.
#[derive(Clone, Copy)]
pub(super) struct Settings {
    pub(super) acks: Acks,
    pub(super) is_idempotent: bool,
    pub(super) is_transactional: bool,
    pub(super) retries: u32,
    pub(super) max_in_flight: usize,
    pub(super) batch_size: usize,
    /// The caller has not chosen a size, and so has not vouched that every topic takes it.
    pub(super) has_default_batch_size: bool,
    pub(super) linger: Duration,
    pub(super) buffer_memory: usize,
    pub(super) max_request_size: usize,
    pub(super) metadata_timeout: Duration,
    pub(super) delivery_timeout: Duration,
    pub(super) request_timeout: Duration,
    pub(super) retry_backoff: Backoff,
    pub(super) partitioning: Partitioning,
    pub(super) adaptive_partitioning: bool,
    pub(super) availability_timeout: Option<Duration>,
    pub(super) halt_on_failure: bool,
    pub(super) lanes: u32,
}

impl Settings {
    pub(super) fn check_conflicts(&self) -> Result<(), ConfigError> {
        let conflict = |first: &'static str, second: &'static str, reason: &'static str| {
            Err(ConfigError::Conflict { first, second, reason })
        };
        let keeps_order = self.is_idempotent || self.max_in_flight == 1;
        if self.is_idempotent && self.acks != Acks::All {
            conflict("idempotence", "acks", "idempotence needs Acks::All")
        } else if self.is_transactional && !self.is_idempotent {
            conflict(
                "transactional_id",
                "idempotence",
                "transactions need idempotence, and so Acks::All and retries",
            )
        } else if self.is_transactional && self.halt_on_failure {
            conflict("transactional_id", "halt_on_failure", "a failure stops the whole transaction anyway")
        } else if self.is_idempotent && self.retries == 0 {
            conflict("idempotence", "retries", "idempotence needs at least one retry")
        } else if self.is_idempotent && self.max_in_flight > REMEMBERED_BATCHES {
            conflict(
                "idempotence",
                "max_in_flight",
                "a broker remembers 5 batches, so at most 5 may be in flight",
            )
        } else if self.delivery_timeout < self.linger.saturating_add(self.request_timeout) {
            conflict(
                "delivery_timeout",
                "request_timeout",
                "the first must be at least the second plus linger",
            )
        } else if self.batch_size > self.max_request_size {
            conflict("batch_size", "max_request_size", "a batch must fit in a request")
        } else if self.batch_size > self.buffer_memory / 2 {
            conflict("batch_size", "buffer_memory", "the budget must hold two batches")
        } else if self.halt_on_failure && self.acks == Acks::None {
            conflict("halt_on_failure", "acks", "with Acks::None a failure is never seen")
        } else if self.halt_on_failure && !keeps_order {
            conflict(
                "halt_on_failure",
                "max_in_flight",
                "without idempotence only one request may be in flight",
            )
        } else if self.availability_timeout.is_some() && !self.adaptive_partitioning {
            conflict(
                "availability_timeout",
                "adaptive_partitioning",
                "only the adaptive choice uses the timeout",
            )
        } else {
            Ok(())
        }
    }
}
