use std::fmt;

use thiserror::Error;

use super::{Record, Topic};
use crate::common::BoxError;
use crate::record::{Headers, OwnedHeaders};
use crate::serialization::Serializer;

/// A topic with its serializers. It makes [`Record`]s from typed keys and values, in buffers that it reuses.
///
/// ```no_run
/// use kloop::producer::{Producer, ProducerConfig, TypedTopic};
/// use kloop::serialization::Standard;
///
/// let mut producer = Producer::new(ProducerConfig::new("localhost:9092"))?;
/// let mut prices = TypedTopic::<str, f64>::new(producer.topic("prices")?, Standard, Standard);
/// producer.send(prices.record(Some("tea"), Some(&2.5))?.tag(1))?;
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
pub struct TypedTopic<K: ?Sized, V: ?Sized> {
    topic: Topic,
    key: Part<K>,
    value: Part<V>,
    headers: OwnedHeaders,
}

struct Part<T: ?Sized> {
    name: &'static str,
    serializer: Box<dyn Serializer<T>>,
    bytes: Vec<u8>,
}

impl<K: ?Sized, V: ?Sized> TypedTopic<K, V> {
    /// Pairs a topic with a serializer for its keys and one for its values.
    pub fn new(
        topic: Topic,
        keys: impl Serializer<K> + 'static,
        values: impl Serializer<V> + 'static,
    ) -> Self {
        let key = Part { name: "key", serializer: Box::new(keys), bytes: Vec::new() };
        let value = Part { name: "value", serializer: Box::new(values), bytes: Vec::new() };
        Self { topic, key, value, headers: OwnedHeaders::new() }
    }

    /// The topic.
    pub fn topic(&self) -> &Topic {
        &self.topic
    }

    /// Serializes a key and a value. `None` is null.
    ///
    /// # Errors
    /// If a serializer fails.
    pub fn record(&mut self, key: Option<&K>, value: Option<&V>) -> Result<Record<'_>, SerializeError> {
        self.record_with_headers(key, value, Headers::default())
    }

    /// Like [`record`](Self::record), with headers that the serializers see and may change.
    ///
    /// # Errors
    /// If a serializer fails.
    pub fn record_with_headers<'h>(
        &mut self,
        key: Option<&K>,
        value: Option<&V>,
        headers: impl Into<Headers<'h>>,
    ) -> Result<Record<'_>, SerializeError> {
        self.headers.clear();
        self.headers.extend(headers.into());
        let key = self.key.serialize(&self.topic, &mut self.headers, key)?;
        let value = self.value.serialize(&self.topic, &mut self.headers, value)?;
        Ok(Record::new(&self.topic).nullable_key(key).nullable_value(value).headers(&self.headers))
    }
}

impl<T: ?Sized> Part<T> {
    fn serialize(
        &mut self,
        topic: &Topic,
        headers: &mut OwnedHeaders,
        data: Option<&T>,
    ) -> Result<Option<&[u8]>, SerializeError> {
        let Some(data) = data else { return Ok(None) };
        self.bytes.clear();
        match self.serializer.serialize(topic.name(), headers, data, &mut self.bytes) {
            Ok(()) => Ok(Some(&self.bytes)),
            Err(cause) => Err(SerializeError { topic: topic.clone(), part: self.name, cause }),
        }
    }
}

impl<K: ?Sized, V: ?Sized> fmt::Debug for TypedTopic<K, V> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("TypedTopic").field(&self.topic.name()).finish()
    }
}

/// A serializer refused a key or a value.
#[derive(Debug, Error)]
#[error("cannot serialize a {part} for topic {topic}: {cause}")]
pub struct SerializeError {
    topic: Topic,
    part: &'static str,
    cause: BoxError,
}

impl SerializeError {
    /// The record's topic.
    pub fn topic(&self) -> &Topic {
        &self.topic
    }

    /// The serializer's own error.
    pub fn cause(&self) -> &BoxError {
        &self.cause
    }

    /// Whether it was the key, and not the value.
    pub fn is_key(&self) -> bool {
        self.part == "key"
    }
}
