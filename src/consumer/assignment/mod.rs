//! The partitions that the consumer has, and the queues of those that need attention.
//!
//! Every change to a partition goes through [`Assignment::update`], which compares it before and after and queues it for
//! the parts that the change concerns. So no turn looks at an idle partition, and no caller has a flag to set.

mod partition;
mod position;
mod progress;
mod source;
mod stored;
mod table;

pub(super) use partition::{Fetchable, Generation, PartitionState, Pauser};
pub(super) use position::{Position, Reset};
pub(super) use progress::{Outcome, Progress, RunId};
pub(super) use table::{Assignment, CommitNeed};
