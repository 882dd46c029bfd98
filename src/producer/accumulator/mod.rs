//! Batching. [`RecordAccumulator`] holds every record from its `send` until its batch has finished, and does no I/O.

mod batch;
mod batch_queue;
mod batches;
mod buffer_pool;
mod expiry;
mod ledger;
mod partition;
mod placement;
mod setback;
mod stage;
mod store;
mod topics;

pub(super) use batch::{Batch, BatchId, Entry, State};
pub(super) use batches::RecordAccumulator;
pub(super) use buffer_pool::BufferPool;
pub(super) use expiry::{expire, next_expiry, oldest_wait, why_unknown};
pub(super) use ledger::PartitionId;
pub(super) use partition::Partition;
pub(super) use placement::{Home, Placement};
pub(super) use setback::{Answer, Setback};
pub(super) use topics::TopicState;
