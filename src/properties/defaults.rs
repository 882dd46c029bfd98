/// The client that the settings came from. It decides how a file is read, what a key that both clients have means, and
/// the defaults that decide what is delivered and read. `docs/settings.md` has every difference.
///
/// | | Java | librdkafka |
/// |---|---|---|
/// | A backslash in a file | Starts an escape | Is kept, as in kcat |
/// | `isolation.level` | `read_uncommitted` | `read_committed` |
/// | `partitioner` | `murmur2_random` | `consistent_random` |
/// | `allow.auto.create.topics`, in a consumer | `true` | `false` |
/// | `delivery.timeout.ms` | 2 minutes | 5 minutes, the wait for metadata included |
/// | `partition.assignment.strategy` | Range, cooperative-sticky | Range, round-robin |
/// | The pattern `^orders` | Matches the whole name | Matches every name that begins so |
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Defaults {
    /// The defaults of the Java client.
    #[default]
    Java,
    /// The defaults of librdkafka, and so of kcat and the clients built on it.
    Librdkafka,
}
