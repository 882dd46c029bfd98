use crate::client::ClientMetrics;
use crate::common::TopicPartition;

/// A snapshot of what a consumer has done since it was made.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct ConsumerMetrics {
    /// Records that were returned to the application.
    pub records_consumed: u64,
    /// Their size as records, after decompression.
    pub bytes_consumed: u64,
    /// Fetch requests.
    pub fetches: u64,
    /// Bytes of batches that came in their responses.
    pub bytes_fetched: u64,
    /// The largest lag of an assigned partition, if any is known.
    pub max_lag: Option<i64>,
    /// The lag of each assigned partition, in order.
    pub lags: Vec<PartitionLag>,
    /// How many partitions are assigned now.
    pub assigned_partitions: usize,
    /// How much of `buffer_memory` is in use now.
    pub buffer_used: usize,
    /// How often the group has given this member an assignment.
    pub rebalances: u64,
    /// How often the member has lost its partitions.
    pub losses: u64,
    /// Commits that were stored, by hand or not.
    pub commits: u64,
    /// Commits that failed.
    pub failed_commits: u64,
    /// Requests, bytes, latency and throttling, for each broker.
    pub client: ClientMetrics,
}

/// How many offsets a partition is behind the end of its log. Under `ReadCommitted`, that is the last stable offset.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct PartitionLag {
    /// The partition.
    pub partition: TopicPartition,
    /// From its position: what the application has yet to be given. `None` until both are known.
    pub lag: Option<i64>,
    /// From its committed offset: what a restart would have to handle. `None` until the group has one.
    pub committed_lag: Option<i64>,
}
