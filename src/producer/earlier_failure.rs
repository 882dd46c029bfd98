use std::fmt;
use std::sync::Arc;

use super::{DeliveryError, FailedRecord, Topic};

/// Failures are kept outside `buffer_memory`, so a long key is cut.
const MAX_KEY: usize = 256;

/// A record that was accepted and has failed, and whose result nobody collected.
#[derive(Clone)]
pub struct EarlierFailure {
    record: Arc<Details>,
    later_failures: u64,
}

struct Details {
    topic: Topic,
    partition: Option<i32>,
    key: Option<Box<[u8]>>,
    timestamp: Option<i64>,
    tag: u64,
    error: DeliveryError,
}

impl EarlierFailure {
    pub(crate) fn new(topic: &Topic, failed: &FailedRecord<'_>, tag: u64) -> Self {
        let record = Details {
            topic: topic.clone(),
            partition: failed.record.partition,
            key: failed.record.key.map(|key| key[..key.len().min(MAX_KEY)].into()),
            timestamp: failed.record.timestamp,
            tag,
            error: failed.error.clone(),
        };
        Self { record: Arc::new(record), later_failures: 0 }
    }

    pub(crate) fn add_later_failures(&mut self, count: u64) {
        self.later_failures += count;
    }

    /// The record's topic.
    pub fn topic(&self) -> &str {
        self.record.topic.name()
    }

    /// Its partition, unless it failed before it was given one.
    pub fn partition(&self) -> Option<i32> {
        self.record.partition
    }

    /// The first 256 bytes of its key. Neither `Display` nor `Debug` shows them.
    pub fn key(&self) -> Option<&[u8]> {
        self.record.key.as_deref()
    }

    /// Its timestamp, which is the time of its `send` unless it had one of its own.
    pub fn timestamp(&self) -> Option<i64> {
        self.record.timestamp
    }

    /// Its tag.
    pub fn tag(&self) -> u64 {
        self.record.tag
    }

    /// Why it failed, and whether it may be in the log all the same.
    pub fn error(&self) -> &DeliveryError {
        &self.record.error
    }

    /// How many records have failed since then, also with nobody to collect their results.
    pub fn later_failures(&self) -> u64 {
        self.later_failures
    }
}

/// Two are equal if they are about the same record.
impl PartialEq for EarlierFailure {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.record, &other.record)
    }
}

impl Eq for EarlierFailure {}

impl fmt::Display for EarlierFailure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "an earlier record (topic {}", self.topic())?;
        if let Some(partition) = self.partition() {
            write!(f, ", partition {partition}")?;
        }
        if let Some(timestamp) = self.timestamp() {
            write!(f, ", timestamp {timestamp}")?;
        }
        write!(f, ", tag {}) was {}", self.tag(), self.error())?;
        match self.later_failures {
            0 => Ok(()),
            count => write!(f, "; {count} more failed after it"),
        }
    }
}

impl fmt::Debug for EarlierFailure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("EarlierFailure").field(&format_args!("{self}")).finish()
    }
}

impl std::error::Error for EarlierFailure {
    fn source(&self) -> Option<&(dyn std::error::Error + 'static)> {
        Some(self.error())
    }
}
