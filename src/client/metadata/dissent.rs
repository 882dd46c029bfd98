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

/// The answers in a row that have contradicted the cached leader epoch or topic id.
///
/// A broker that lags repeats its old answer for as long as it is asked, so repetition alone proves nothing. But a
/// cluster that was restored from a backup really does go back, and a commit can carry an epoch that never existed.
#[derive(Clone, Debug, Default)]
pub(super) struct Dissent {
    answers: u8,
    brokers: Vec<NodeId>,
}

impl Dissent {
    /// Counts one more answer that is older than the cache, and says whether they now overrule it.
    pub(super) fn prevails(&mut self, source: Source, cluster_size: usize) -> bool {
        let majority = cluster_size / 2 + 1;
        let has_witnesses = self.count(source, majority.min(MAX_WITNESSES));
        has_witnesses && self.answers > MAX_STALE_ANSWERS
    }

    /// Counts one more answer with an unknown topic id, and says whether to believe it. Ids have no order, so it may
    /// as well be a lagging broker's memory of an earlier topic. A second broker settles that.
    pub(super) fn is_confirmed(&mut self, source: Source, cluster_size: usize) -> bool {
        // The brokers take turns at being asked, so after this many answers no other can be reached.
        self.count(source, cluster_size.min(2)) || self.answers > 2 * MAX_STALE_ANSWERS
    }

    /// Says whether that many different brokers have now given the answer.
    fn count(&mut self, source: Source, witnesses: usize) -> bool {
        self.answers = self.answers.saturating_add(1);
        let Source::Broker(broker) = source else { return true };
        // A bootstrap server has no id, so it could be a broker that has been counted already.
        if broker.known().is_some() && self.brokers.len() < MAX_WITNESSES && !self.brokers.contains(&broker) {
            self.brokers.push(broker);
        }
        self.brokers.len() >= witnesses
    }
}
