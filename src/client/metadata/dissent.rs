//! Decides when answers that look out of date are to be believed after all.

use crate::common::NodeId;

/// No fewer answers in a row than this overrule what is cached.
pub(super) const MAX_STALE_ANSWERS: u8 = 5;
/// In a large cluster, this many brokers stand for a majority.
pub(in crate::client) const MAX_WITNESSES: usize = 3;

/// Where a Metadata response came from.
#[derive(Clone, Copy)]
pub(super) enum Source {
    Broker(NodeId),
    /// The caller fetched it, and so chose whom to trust.
    Caller,
}

/// The answers in a row that have contradicted a newer leader epoch or topic id.
///
/// A broker that lags repeats its old answer for as long as it is asked, so repetition alone proves nothing. But a
/// cluster that was restored from a backup really does go back, and a commit can carry an epoch that never existed.
#[derive(Clone, Debug, Default)]
pub(super) struct Dissent {
    answers: u8,
    brokers: Vec<NodeId>,
}

impl Dissent {
    /// Counts one more such answer, and says whether they now overrule the cache.
    pub(super) fn prevails(&mut self, source: Source, cluster_size: usize) -> bool {
        self.answers = self.answers.saturating_add(1);
        let is_repeated = self.answers > MAX_STALE_ANSWERS;
        let Source::Broker(broker) = source else { return is_repeated };
        // A bootstrap server has no id, so it could be a broker that has been counted already.
        if broker.known().is_some() && self.brokers.len() < MAX_WITNESSES && !self.brokers.contains(&broker) {
            self.brokers.push(broker);
        }
        let majority = cluster_size / 2 + 1;
        is_repeated && self.brokers.len() >= majority.min(MAX_WITNESSES)
    }
}
