//! Where a record is to go.

use super::ledger::PartitionId;

/// The queue that a record goes to.
#[derive(Clone, Copy)]
pub(crate) enum Home {
    Partition(PartitionId),
    /// The queue of the records that wait for the metadata of the topic in this slot, with the partition that this one names.
    Waiting(usize, Option<i32>),
}

/// What the `Placer` has chosen for one record.
#[derive(Clone, Copy)]
pub(crate) struct Placement {
    pub(crate) home: Home,
    /// The next records are likely to go to the same batch.
    pub(crate) is_sticky: bool,
    /// The topic's last sticky partition, if its batch is full and so need not linger.
    pub(crate) leaves: Option<u32>,
}

impl Home {
    #[inline(always)]
    pub(crate) fn slot(self) -> usize {
        let (Self::Partition(PartitionId { topic: slot, .. }) | Self::Waiting(slot, _)) = self;
        slot
    }

    pub(super) fn partition(self) -> Option<i32> {
        match self {
            Self::Partition(id) => Some(id.index as i32),
            Self::Waiting(_, named) => named,
        }
    }
}

impl From<Home> for Placement {
    #[inline(always)]
    fn from(home: Home) -> Self {
        Self { home, is_sticky: false, leaves: None }
    }
}
