use std::collections::VecDeque;
use std::fmt;

use crate::producer::{Producer, Record, SendError};
use crate::record::OwnedHeaders;

/// Where a transform sends its records.
#[derive(Debug)]
pub struct Output<'a> {
    producer: &'a mut Producer,
    overflow: &'a mut Overflow,
}

/// What one input record has made that the producer had no room for. No more input is taken until it is empty.
#[derive(Default)]
pub(super) struct Overflow(VecDeque<Copied>);

struct Copied {
    topic: String,
    partition: Option<i32>,
    timestamp: Option<i64>,
    key: Option<Vec<u8>>,
    value: Option<Vec<u8>>,
    headers: OwnedHeaders,
}

impl<'a> Output<'a> {
    pub(super) fn new(producer: &'a mut Producer, overflow: &'a mut Overflow) -> Self {
        Self { producer, overflow }
    }

    /// Adds a record to the transaction. If the producer is full, the record is copied and sent later.
    ///
    /// # Errors
    /// If it can never be sent, which fails the transaction.
    pub fn send(&mut self, record: Record<'_>) -> Result<(), SendError> {
        match if self.overflow.0.is_empty() {
            self.producer.send(record.clone())
        } else {
            Err(SendError::Full)
        } {
            Err(SendError::Full | SendError::UnreadEvents) => self.overflow.0.push_back(Copied {
                topic: record.topic.name().to_owned(),
                partition: record.partition,
                timestamp: record.timestamp,
                key: record.key.map(<[u8]>::to_vec),
                value: record.value.map(<[u8]>::to_vec),
                headers: record.headers.collect(),
            }),
            other => other?,
        }
        Ok(())
    }

    /// Sends what is waiting, and says whether that was all.
    pub(super) fn catch_up(&mut self) -> bool {
        while let Some(copied) = self.overflow.0.front() {
            let mut record = Record::new(&copied.topic)
                .nullable_key(copied.key.as_deref())
                .nullable_value(copied.value.as_deref());
            record.partition = copied.partition;
            record.timestamp = copied.timestamp;
            // Unless the producer is only full, this has failed the transaction.
            if self.producer.send(record.headers(&copied.headers)).is_err() {
                return false;
            }
            self.overflow.0.pop_front();
        }
        true
    }
}

impl fmt::Debug for Overflow {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Overflow").field(&self.0.len()).finish()
    }
}
