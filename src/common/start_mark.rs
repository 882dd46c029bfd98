//! The note that a consumer under `OffsetReset::Latest` keeps after each commit's metadata. `docs/consumer.md` has the format.

const OPENING: &str = "[kloop:";
const VERSION: u64 = 1;
/// Kafka's default `offset.metadata.max.bytes`.
const MAX_METADATA: usize = 4096;

/// What existed when a group began to read. A partition with no committed offset is new if this does not account for it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct StartMark {
    /// A checksum of the topic's name and id.
    pub(crate) topic: u32,
    /// How many partitions the topic had when the group began to read it.
    pub(crate) old_partitions: u32,
    /// When that was, in milliseconds since 1970.
    pub(crate) topic_began_ms: u64,
    /// A checksum of the subscription.
    pub(crate) subscription: u32,
    /// When the group began to read that subscription.
    pub(crate) subscription_began_ms: u64,
    /// A Bloom filter of the subscription's topics that existed then.
    pub(crate) old_topics: u64,
}

impl StartMark {
    /// The metadata to store. The application's own text comes first, and the mark is left out if both do not fit.
    pub(crate) fn append(mark: Option<&Self>, metadata: &str) -> String {
        let Some(mark) = mark else { return metadata.to_owned() };
        let Self { topic, old_partitions, topic_began_ms, subscription, subscription_began_ms, old_topics } =
            mark;
        let marked = format!(
            "{metadata}{OPENING}{VERSION:x}:{topic:x}:{old_partitions:x}:{topic_began_ms:x}:\
             {subscription:x}:{subscription_began_ms:x}:{old_topics:x}]"
        );
        if marked.len() <= MAX_METADATA { marked } else { metadata.to_owned() }
    }

    /// Separates stored metadata into the application's text and the mark. A later version's mark is removed unread.
    pub(crate) fn split(stored: &str) -> (&str, Option<Self>) {
        let Some((metadata, fields)) = stored.strip_suffix(']').and_then(|rest| rest.rsplit_once(OPENING))
        else {
            return (stored, None);
        };
        let numbers = fields.split(':').map(|field| u64::from_str_radix(field, 16));
        match numbers.collect::<Result<Vec<_>, _>>().as_deref() {
            Ok([VERSION, fields @ ..]) => {
                Self::read(fields).map_or((stored, None), |mark| (metadata, Some(mark)))
            }
            Ok([_later_version, _, ..]) => (metadata, None),
            _ => (stored, None),
        }
    }

    fn read(fields: &[u64]) -> Option<Self> {
        let &[topic, old_partitions, topic_began_ms, subscription, subscription_began_ms, old_topics] =
            fields
        else {
            return None;
        };
        Some(Self {
            topic: topic.try_into().ok()?,
            old_partitions: old_partitions.try_into().ok()?,
            topic_began_ms,
            subscription: subscription.try_into().ok()?,
            subscription_began_ms,
            old_topics,
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const MARK: StartMark = StartMark {
        topic: 0x9f3a_11c2,
        old_partitions: 12,
        topic_began_ms: 0x18b_cfe5_6800,
        subscription: 0x51d0_7e44,
        subscription_began_ms: 0x18b_cfe5_6801,
        old_topics: 0x8000_0400_0002,
    };

    #[test]
    fn version_1_is_written_and_read_as_documented() {
        let stored = "mine[kloop:1:9f3a11c2:c:18bcfe56800:51d07e44:18bcfe56801:800004000002]";
        assert_eq!(StartMark::append(Some(&MARK), "mine"), stored);
        assert_eq!(StartMark::split(stored), ("mine", Some(MARK)));
    }

    #[test]
    fn the_applications_text_comes_back_as_it_was() {
        let longest = "x".repeat(MAX_METADATA);
        for text in
            ["", "]", "[kloop:", "[kloop:]", "[kloop:7]", "a[kloop:1:2]", "[kloop:1:z]", "größe\n", &longest]
        {
            for mark in [None, Some(&MARK)] {
                let stored = StartMark::append(mark, text);
                assert!(stored.len() <= MAX_METADATA);
                assert_eq!(StartMark::split(&stored).0, text);
            }
        }
    }

    #[test]
    fn a_later_version_is_removed_and_not_believed() {
        assert_eq!(StartMark::split("mine[kloop:2:1:2:3]"), ("mine", None));
    }
}
