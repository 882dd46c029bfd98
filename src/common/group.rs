use std::collections::BTreeMap;
use std::sync::Arc;

use super::{Offset, StartMark, TopicPartition};

/// Who a consumer is in its group, as a coordinator knows it.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct GroupMetadata {
    /// The group.
    pub group_id: String,
    /// The member's id. It is empty for a consumer that is no member.
    pub member_id: String,
    /// The generation of a classic group, or the member's epoch. It is -1 for a consumer that is no member.
    pub generation: i32,
    /// The id of a static member.
    pub instance_id: Option<String>,
}

/// Offsets for a transaction to commit, with the membership that they were read in. A coordinator refuses them if that has ended.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct GroupOffsets {
    /// The membership.
    pub group: GroupMetadata,
    /// The next offset to read in each partition.
    pub offsets: BTreeMap<TopicPartition, Offset>,
    /// What to store after the metadata of each topic's offsets.
    pub(crate) marks: BTreeMap<Arc<str>, StartMark>,
}
