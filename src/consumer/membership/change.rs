//! What a member is told in each turn, and what it answers.

use std::collections::BTreeMap;
use std::sync::Arc;

use crate::common::{TopicPartition, Uuid};
use crate::consumer::assignment::Assignment;
use crate::group::{OperationError, Subscription};

pub(crate) struct Situation<'a> {
    pub(crate) subscription: &'a Subscription,
    pub(crate) assignment: &'a Assignment,
    pub(crate) wants_membership: bool,
    /// For a member that no longer wants to be one: whether the group should forget it, or hold its place.
    pub(crate) gives_up_place: bool,
    pub(crate) is_revoking: bool,
    /// A classic member has made the commits that must come before its next join.
    pub(crate) may_join: bool,
}

pub(crate) enum Change {
    /// These partitions are added, perhaps none. A KIP-848 group also gives the id of each topic that the member has.
    Assign(Vec<TopicPartition>, BTreeMap<Uuid, Arc<str>>),
    /// These partitions are to go. With none, what is done is still committed before the member goes on.
    Revoke(Vec<TopicPartition>),
    /// Every partition may belong to another member already.
    Lose,
    /// The same, and the member stays out.
    Fail(OperationError),
    /// The broker lacks KIP-848 for this group.
    FallBackToClassic,
}
