//! Which partitions the open transaction may write to.

use std::collections::BTreeSet;

use crate::producer::accumulator::PartitionId;
use crate::protocol::VersionRange;

pub(crate) enum Enlistment {
    /// Under KIP-890 a leader adds the partition itself, with the first batch.
    Implicit,
    /// Under the first protocol, AddPartitionsToTxn must come first.
    Explicit {
        added: BTreeSet<PartitionId>,
        /// Those whose batches wait to be added.
        wanted: BTreeSet<PartitionId>,
    },
}

impl Enlistment {
    pub(super) fn new(is_v2: bool) -> Self {
        if is_v2 {
            Self::Implicit
        } else {
            Self::Explicit { added: BTreeSet::new(), wanted: BTreeSet::new() }
        }
    }

    /// From version 12 on, a Produce request tells the broker that the producer follows KIP-890.
    pub(crate) fn produce_versions(&self) -> VersionRange {
        match self {
            Self::Implicit => VersionRange::of(12..),
            Self::Explicit { .. } => VersionRange::of(..12),
        }
    }

    pub(crate) fn holds_back(&self, id: PartitionId) -> bool {
        matches!(self, Self::Explicit { added, .. } if !added.contains(&id))
    }

    /// The partitions to add, unless there are none.
    pub(super) fn wanted(&self) -> Option<&BTreeSet<PartitionId>> {
        match self {
            Self::Explicit { wanted, .. } if !wanted.is_empty() => Some(wanted),
            _ => None,
        }
    }

    pub(super) fn want(&mut self, id: PartitionId) {
        if let Self::Explicit { added, wanted } = self
            && !added.contains(&id)
        {
            wanted.insert(id);
        }
    }

    pub(super) fn want_none(&mut self) {
        if let Self::Explicit { wanted, .. } = self {
            wanted.clear();
        }
    }

    pub(super) fn on_added(&mut self, id: PartitionId) {
        if let Self::Explicit { added, wanted } = self {
            wanted.remove(&id);
            added.insert(id);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_first_protocol_holds_a_partition_back_until_it_is_added() {
        let id = PartitionId { topic: 0, index: 3 };
        for is_v2 in [false, true] {
            let mut enlistment = Enlistment::new(is_v2);
            enlistment.want(id);
            assert_eq!((enlistment.holds_back(id), enlistment.wanted().is_some()), (!is_v2, !is_v2));
            enlistment.on_added(id);
            enlistment.want(id);
            assert_eq!((enlistment.holds_back(id), enlistment.wanted()), (false, None));
        }
    }
}
