use std::fmt;

use thiserror::Error;

use super::{Acknowledgement, Iter, OwnedRecord, Records, ShareRecords, TopicPartition};
use crate::common::{BoxError, Escaped};
use crate::record::Record;
use crate::serialization::Deserializer;

/// A deserializer for keys and one for values. It turns [`Records`] into typed ones.
///
/// ```
/// use kloop::consumer::{Deserializers, Records};
/// use kloop::serialization::Standard;
///
/// fn print(records: &Records, prices: &mut Deserializers<String, f64>) {
///     for price in prices.read(records) {
///         match price {
///             Ok(price) => println!("{:?} costs {:?}", price.key, price.value),
///             Err(error) => eprintln!("stepping over this: {error}"),
///         }
///     }
///     records.done();
/// }
/// let prices = Deserializers::<String, f64>::new(Standard, Standard);
/// ```
pub struct Deserializers<K, V> {
    keys: Box<dyn Deserializer<K>>,
    values: Box<dyn Deserializer<V>>,
}

/// A record with its key and its value read. `None` is null.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct TypedRecord<'a, K, V> {
    /// The key.
    pub key: Option<K>,
    /// The value.
    pub value: Option<V>,
    /// The record as it came, with its offset, timestamp and headers.
    pub raw: Record<'a>,
}

impl<K, V> Deserializers<K, V> {
    /// Pairs the two.
    pub fn new(keys: impl Deserializer<K> + 'static, values: impl Deserializer<V> + 'static) -> Self {
        Self { keys: Box::new(keys), values: Box::new(values) }
    }

    /// One result for each record. An error stands in its record's place, and the others follow it.
    pub fn read<'a>(
        &mut self,
        records: &'a Records,
    ) -> impl Iterator<Item = Result<TypedRecord<'a, K, V>, DeserializeError>> {
        self.read_all(records.partition(), records.iter())
    }

    /// Like [`read`](Self::read), for a single record.
    ///
    /// # Errors
    /// If a deserializer refuses the key or the value.
    pub fn read_one<'a>(
        &mut self,
        record: &'a OwnedRecord,
    ) -> Result<TypedRecord<'a, K, V>, DeserializeError> {
        self.read_raw(record.partition(), record.as_record())
    }

    /// Like [`read`](Self::read), for a share consumer. A record that cannot be read is released as it is reached, so
    /// that marking the rest done does not accept it.
    pub fn read_shared<'a>(
        &mut self,
        records: &'a ShareRecords,
    ) -> impl Iterator<Item = Result<TypedRecord<'a, K, V>, DeserializeError>> {
        self.read_all(records.partition(), records.iter()).inspect(|result| {
            if let Err(error) = result {
                // It fails only if the caller has acknowledged that record already.
                _ = records.acknowledge(error.offset, Acknowledgement::Release);
            }
        })
    }

    fn read_all<'a>(
        &mut self,
        partition: &'a TopicPartition,
        records: Iter<'a>,
    ) -> impl Iterator<Item = Result<TypedRecord<'a, K, V>, DeserializeError>> {
        records.map(move |raw| self.read_raw(partition, raw))
    }

    fn read_raw<'a>(
        &mut self,
        partition: &TopicPartition,
        raw: Record<'a>,
    ) -> Result<TypedRecord<'a, K, V>, DeserializeError> {
        let fail = |part: &'static str, cause: BoxError| DeserializeError {
            partition: partition.clone(),
            offset: raw.offset(),
            part,
            cause,
        };
        let key = raw.key().map(|bytes| self.keys.deserialize(partition.topic(), raw.headers(), bytes));
        let key = key.transpose().map_err(|cause| fail("key", cause))?;
        let value = raw.value().map(|bytes| self.values.deserialize(partition.topic(), raw.headers(), bytes));
        Ok(TypedRecord { key, value: value.transpose().map_err(|cause| fail("value", cause))?, raw })
    }
}

impl<K, V> fmt::Debug for Deserializers<K, V> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Deserializers").finish_non_exhaustive()
    }
}

/// A deserializer refused a key or a value.
#[derive(Debug, Error)]
#[error("cannot deserialize the {part} at offset {offset} of partition {partition}: {}", Escaped(&.cause.to_string()))]
pub struct DeserializeError {
    partition: TopicPartition,
    offset: i64,
    part: &'static str,
    cause: BoxError,
}

impl DeserializeError {
    /// The record's topic and partition.
    pub fn partition(&self) -> &TopicPartition {
        &self.partition
    }

    /// The record's offset.
    pub fn offset(&self) -> i64 {
        self.offset
    }

    /// The deserializer's own error.
    pub fn cause(&self) -> &BoxError {
        &self.cause
    }

    /// Whether it was the key, and not the value.
    pub fn is_key(&self) -> bool {
        self.part == "key"
    }
}
