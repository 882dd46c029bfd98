use std::cmp::Ordering;
use std::fmt;
use std::sync::Arc;

use super::Escaped;

/// One partition of one topic. Cheap to clone.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct TopicPartition {
    pub(crate) topic: Arc<str>,
    pub(crate) partition: i32,
}

impl TopicPartition {
    /// Names a partition. They count from 0.
    pub fn new(topic: impl AsRef<str>, partition: i32) -> Self {
        Self { topic: topic.as_ref().into(), partition }
    }

    /// Like `new`, with no copy of the name.
    pub(crate) fn sharing(topic: &Arc<str>, partition: i32) -> Self {
        Self { topic: Arc::clone(topic), partition }
    }

    /// The topic's name.
    pub fn topic(&self) -> &str {
        &self.topic
    }

    /// The partition's number.
    pub fn partition(&self) -> i32 {
        self.partition
    }
}

impl Ord for TopicPartition {
    #[inline]
    fn cmp(&self, other: &Self) -> Ordering {
        // The keys of a large table mostly share one name, which then need not be read.
        let by_topic = if Arc::ptr_eq(&self.topic, &other.topic) {
            Ordering::Equal
        } else {
            self.topic.cmp(&other.topic)
        };
        by_topic.then(self.partition.cmp(&other.partition))
    }
}

impl PartialOrd for TopicPartition {
    #[inline]
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl From<&TopicPartition> for TopicPartition {
    fn from(partition: &TopicPartition) -> Self {
        partition.clone()
    }
}

impl fmt::Display for TopicPartition {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}-{}", Escaped(&self.topic), self.partition)
    }
}

impl fmt::Debug for TopicPartition {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

/// Gathers each run of one topic's partitions, as messages list them.
pub(crate) fn by_topic<'a, T>(
    items: impl IntoIterator<Item = (&'a TopicPartition, T)>,
) -> Vec<(&'a str, Vec<T>)> {
    let mut topics = Vec::<(&str, Vec<T>)>::new();
    for (partition, item) in items {
        match topics.last_mut() {
            Some((name, items)) if *name == partition.topic() => items.push(item),
            _ => topics.push((partition.topic(), vec![item])),
        }
    }
    topics
}

/// Kafka's limit on a topic's name.
pub(crate) const MAX_TOPIC_NAME: usize = 249;

/// What a broker would accept, for error messages.
pub(crate) const TOPIC_NAME_RULE: &str =
    "a name has 1 to 249 letters, digits, dots, hyphens and underscores, and is not . or ..";

pub(crate) fn is_legal_topic_name(name: &str) -> bool {
    let is_legal = |byte: u8| byte.is_ascii_alphanumeric() || b".-_".contains(&byte);
    (1..=MAX_TOPIC_NAME).contains(&name.len()) && name != "." && name != ".." && name.bytes().all(is_legal)
}
