//! The consumer's part in a producer's transactions.

use std::time::{Duration, Instant};

use super::Consumer;
use super::assignment::PartitionState;
use super::commit::CommitMode;
use crate::client::{IsolationLevel, TopicMetadata};
use crate::common::{GroupOffsets, TopicPartition, map_of};
use crate::group::UsageError;
use crate::protocol::ErrorCode;

impl Consumer {
    /// The [`done_offsets`](Self::done_offsets) and the membership that they belong to, for a transaction to commit.
    ///
    /// # Errors
    /// [`UsageError::AssignmentEnded`] if records were returned to the application, since the last call, from a partition that has gone.
    /// Its next owner reads them again, so abort the transaction and [`rewind`](Self::rewind).
    pub fn transaction_offsets(&mut self) -> Result<GroupOffsets, UsageError> {
        let group = self.group.as_mut().ok_or(UsageError::NoGroup)?;
        match group.committer.mode() {
            CommitMode::AutoCommit => return Err(UsageError::AutoCommitIsOn),
            _ if self.assignment.has_forfeited() => return Err(UsageError::AssignmentEnded),
            CommitMode::Application => group.committer.set_mode(CommitMode::Transactions),
            CommitMode::Transactions | CommitMode::Pipeline => {}
        }
        let mut offsets = map_of(self.assignment.committable());
        // The offset of a deleted topic would fail the transaction, and with it the other inputs.
        let is_deleted = |partition: &TopicPartition| {
            let error = self.network.cluster().topic(partition.topic()).and_then(TopicMetadata::error);
            error == Some(ErrorCode::UNKNOWN_TOPIC_OR_PARTITION)
        };
        offsets.retain(|partition, _| {
            !is_deleted(partition)
                || self.assignment.get(partition).is_ok_and(PartitionState::is_ahead_of_snapshot)
        });
        self.assignment.update_all(PartitionState::on_snapshot);
        let marks = self.origins.marks(offsets.keys(), &self.assignment, self.network.wall_ms());
        Ok(GroupOffsets { group: group.metadata(), marks, offsets })
    }

    /// Leaves the commits to an `ExactlyOnce`, and keeps aborted records from it.
    pub(crate) fn enter_pipeline(&mut self) -> Result<(), UsageError> {
        self.transaction_offsets()?;
        let group = self.group.as_mut().ok_or(UsageError::NoGroup)?;
        group.committer.set_mode(CommitMode::Pipeline);
        self.gives_whole_batches = false;
        if !self.assignment.partitions().is_empty() {
            group.committer.commit_within(Duration::ZERO, self.network.now());
        }
        if self.positions.isolation_level() != IsolationLevel::ReadCommitted {
            self.positions.set_isolation_level(IsolationLevel::ReadCommitted);
            self.fetcher.set_isolation_level(IsolationLevel::ReadCommitted);
            // What was fetched under the other level does not say which transactions were aborted.
            self.assignment.update_all(PartitionState::start_afresh);
        }
        Ok(())
    }

    /// Whether a transaction should store the offsets, even if it has no records.
    pub(crate) fn has_offsets_due(&self) -> bool {
        self.group.as_ref().is_some_and(|group| group.has_offsets_due(self.network.now()))
    }

    /// Whether some partition's records are waiting for its start to be stored.
    pub(crate) fn lacks_any_start(&self) -> bool {
        self.assignment.lacks_any_start()
    }

    /// The pipeline is committing the current offsets.
    pub(crate) fn on_transaction_commit(&mut self) {
        if let Some(group) = &mut self.group {
            group.committer.on_transaction_commit();
        }
    }

    /// That commit has finished. `stored` has its offsets if it succeeded.
    pub(crate) fn on_transaction_end(&mut self, stored: Option<&GroupOffsets>) {
        for (partition, offset) in stored.iter().flat_map(|stored| &stored.offsets) {
            let mark = stored.and_then(|stored| stored.marks.get(&partition.topic));
            self.assignment.update(partition, |state| state.on_stored(offset, mark.copied()));
        }
        if let Some(group) = self.group.as_mut().filter(|_| self.assignment.lacks_any_start()) {
            group.committer.commit_within(self.config.common.client.retry_backoff.max, self.network.now());
        }
    }

    /// Whether `next_event` last gave `None` for want of records, and not to ask for a poll.
    pub(crate) fn is_drained(&self) -> bool {
        self.group.as_ref().is_some_and(|group| group.liveness.is_drained())
    }

    pub(crate) fn operation_timeout(&self) -> Duration {
        self.config.common.operation_timeout
    }

    /// Has the loop wake by `at`. It holds until the next poll.
    pub(crate) fn wake_by(&mut self, at: Instant) {
        if self.network.has_passed(at) {
            self.network.skip_next_wait();
        }
    }

    /// After an abort, takes each partition that was read from back to its committed offset, or to its first record
    /// that was returned to the application if none is committed. Records from before this call no longer count.
    pub fn rewind(&mut self) {
        self.assignment.rewind();
    }
}
