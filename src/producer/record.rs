use std::fmt;

use super::Topic;
use crate::record::Headers;

/// A topic, by its handle or by its name. Both convert to it.
#[derive(Clone, Copy, Debug)]
pub struct TopicRef<'a>(pub(super) Naming<'a>);

#[derive(Clone, Copy, Debug)]
pub(super) enum Naming<'a> {
    Handle(&'a Topic),
    Name(&'a str),
}

impl<'a> TopicRef<'a> {
    /// The topic's name.
    pub fn name(self) -> &'a str {
        match self.0 {
            Naming::Handle(topic) => topic.name(),
            Naming::Name(name) => name,
        }
    }
}

impl<'a> From<&'a Topic> for TopicRef<'a> {
    #[inline]
    fn from(topic: &'a Topic) -> Self {
        Self(Naming::Handle(topic))
    }
}

impl<'a> From<&'a str> for TopicRef<'a> {
    fn from(name: &'a str) -> Self {
        Self(Naming::Name(name))
    }
}

impl<'a> From<&'a String> for TopicRef<'a> {
    fn from(name: &'a String) -> Self {
        name.as_str().into()
    }
}

/// A record to send. It borrows its bytes, which are free again as soon as `send` returns.
///
/// ```
/// use kloop::producer::Record;
/// use kloop::record::Header;
///
/// let headers = [Header::new("trace", Some(b"4bf9"))];
/// let record = Record::new("orders").key("o-17").value(b"paid").headers(&headers).tag(17);
/// ```
#[doc(alias("ProducerRecord", "BaseRecord", "FutureRecord"))]
#[derive(Clone)]
#[must_use]
#[non_exhaustive]
pub struct Record<'a> {
    /// Where it goes.
    pub topic: TopicRef<'a>,
    /// The partition, if the partitioner is not to choose.
    pub partition: Option<i32>,
    /// Milliseconds since 1970. `None` takes the time of the send.
    pub timestamp: Option<i64>,
    /// The key. Null differs from empty.
    pub key: Option<&'a [u8]>,
    /// The value. Null deletes the key in a compacted topic.
    pub value: Option<&'a [u8]>,
    /// The headers.
    pub headers: Headers<'a>,
    /// A number of your own, which comes back with the record's result and is never sent.
    pub tag: u64,
}

impl<'a> Record<'a> {
    /// A record with a null key, a null value and the tag 0.
    #[inline]
    pub fn new(topic: impl Into<TopicRef<'a>>) -> Self {
        let topic = topic.into();
        let headers = Headers::default();
        Self { topic, partition: None, timestamp: None, key: None, value: None, headers, tag: 0 }
    }

    /// Sets the key.
    #[inline]
    pub fn key(self, key: &'a (impl AsRef<[u8]> + ?Sized)) -> Self {
        self.nullable_key(Some(key.as_ref()))
    }

    /// Sets the key, or makes it null.
    #[inline]
    pub fn nullable_key(self, key: Option<&'a [u8]>) -> Self {
        Self { key, ..self }
    }

    /// Sets the value.
    #[inline]
    pub fn value(self, value: &'a (impl AsRef<[u8]> + ?Sized)) -> Self {
        self.nullable_value(Some(value.as_ref()))
    }

    /// Sets the value. With `None` the record is a tombstone, which deletes its key in a compacted topic.
    #[inline]
    pub fn nullable_value(self, value: Option<&'a [u8]>) -> Self {
        Self { value, ..self }
    }

    /// Sets the headers.
    #[inline]
    pub fn headers(self, headers: impl Into<Headers<'a>>) -> Self {
        Self { headers: headers.into(), ..self }
    }

    /// Names the partition.
    #[inline]
    pub fn partition(self, partition: i32) -> Self {
        Self { partition: Some(partition), ..self }
    }

    /// Sets the timestamp, in milliseconds since 1970.
    #[inline]
    pub fn timestamp(self, timestamp: i64) -> Self {
        Self { timestamp: Some(timestamp), ..self }
    }

    /// Sets the tag.
    #[inline]
    pub fn tag(self, tag: u64) -> Self {
        Self { tag, ..self }
    }
}

impl fmt::Debug for Record<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Record")
            .field("topic", &self.topic.name())
            .field("partition", &self.partition)
            .field("key_len", &self.key.map(<[u8]>::len))
            .field("value_len", &self.value.map(<[u8]>::len))
            .field("tag", &self.tag)
            .finish_non_exhaustive()
    }
}
