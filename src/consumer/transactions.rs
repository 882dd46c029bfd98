//! The consumer's part in a producer's transactions.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use super::assignment::Phase;
use super::context::Committer;
use super::{Consumer, IsolationLevel, Notice, OperationError, UsageError};
use crate::client::TopicMetadata;
use crate::common::GroupOffsets;
use crate::protocol::ErrorCode;

impl Consumer {
    /// The [`done_offsets`](Self::done_offsets) and the membership that they belong to, for a transaction to commit.
    ///
    /// # Errors
    /// [`UsageError::AssignmentEnded`] if records were handed over, since the last call, from a partition that has gone.
    /// Its next owner reads them again, so abort the transaction and [`rewind`](Self::rewind).
    pub fn transaction_offsets(&mut self) -> Result<GroupOffsets, UsageError> {
        let group = self.group_metadata().ok_or(UsageError::NoGroup)?;
        let assignment = &mut self.cx.assignment;
        let is_leaving_with_records =
            assignment.partitions.values().any(|state| state.is_released && state.is_ahead_of_snapshot);
        if self.cx.config.commits_automatically() {
            return Err(UsageError::AutoCommitIsOn);
        } else if assignment.has_forfeited || is_leaving_with_records {
            return Err(UsageError::AssignmentEnded);
        }
        let mut offsets = BTreeMap::from_iter(assignment.committable());
        let cluster = self.cx.client.metadata().cluster();
        for (partition, state) in &mut assignment.partitions {
            // The offset of a deleted topic would fail the transaction, and with it the other inputs.
            let error = cluster.topic(partition.topic()).and_then(TopicMetadata::error);
            if error == Some(ErrorCode::UNKNOWN_TOPIC_OR_PARTITION) && !state.is_ahead_of_snapshot {
                offsets.remove(partition);
            }
            state.is_ahead_of_snapshot = state.progress.has_open();
        }
        if self.cx.committer == Committer::Application {
            self.cx.committer = Committer::Transactions;
        }
        Ok(GroupOffsets { group, marks: self.cx.marks_of(offsets.keys()), offsets })
    }

    /// Hands the commits to an `ExactlyOnce`, and keeps aborted records from it.
    pub(crate) fn enter_pipeline(&mut self) -> Result<(), UsageError> {
        self.transaction_offsets()?;
        let cx = &mut self.cx;
        cx.committer = Committer::Pipeline;
        let level = std::mem::replace(&mut cx.config.isolation_level, IsolationLevel::ReadCommitted);
        for partition in cx.assignment.list() {
            // What was fetched under the other level does not say which transactions were aborted.
            let phase = cx.assignment.get(&partition)?.phase;
            if level != IsolationLevel::ReadCommitted {
                cx.assignment.restart(&partition, phase);
            }
            cx.commit_within(Duration::ZERO);
        }
        Ok(())
    }

    /// Whether a transaction should store the offsets, even if it has no records.
    pub(crate) fn has_offsets_due(&self) -> bool {
        self.group.as_ref().is_some_and(|group| group.has_offsets_due(&self.cx))
    }

    /// Whether some partition's records are waiting for its start to be stored.
    pub(crate) fn lacks_any_start(&self) -> bool {
        self.cx.assignment.lacks_any_start()
    }

    /// The pipeline is committing the current offsets.
    pub(crate) fn on_transaction_commit(&mut self) {
        self.cx.auto_commit_at = None;
    }

    /// That commit has ended. `stored` has its offsets if it succeeded.
    pub(crate) fn on_transaction_end(&mut self, stored: Option<&GroupOffsets>) {
        for (partition, offset) in stored.iter().flat_map(|stored| &stored.offsets) {
            let mark = stored.and_then(|stored| stored.marks.get(&partition.topic));
            self.cx.assignment.on_stored(partition, offset, mark.copied());
        }
        if self.lacks_any_start() {
            self.cx.commit_within(self.cx.config.client.retry_backoff.max);
        }
    }

    /// Notes whether the pipeline is waiting for its transaction coordinator, and so takes no records or events.
    /// Gives the notice for a wait that has lasted `operation_timeout`, and for its end.
    pub(crate) fn watch_pipeline(&mut self, is_waiting: bool, cause: Option<ErrorCode>) -> Option<Notice> {
        let notice = self.pipeline_stall.review(is_waiting, cause.map(OperationError::from), &mut self.cx);
        notice.inspect(|notice| log::warn!("{notice}"))
    }

    /// Whether `next_event` last gave `None` for want of records, and not to ask for a poll.
    pub(crate) fn is_drained(&self) -> bool {
        self.is_drained
    }

    /// Has the loop wake by `at`. It holds until the next poll.
    pub(crate) fn wake_by(&mut self, at: Instant) {
        self.cx.has_work |= self.cx.has_passed(at);
    }

    /// After an abort, takes each partition that was read from back to its committed offset, or to its first record
    /// that was handed over if none is committed. Records from before this call no longer count.
    pub fn rewind(&mut self) {
        let assignment = &mut self.cx.assignment;
        assignment.has_forfeited = false;
        for partition in assignment.list() {
            let Some(state) =
                assignment.partitions.get_mut(&partition).filter(|state| state.first_read.is_some())
            else {
                continue;
            };
            (state.position, state.progress, state.is_ahead_of_snapshot) =
                (None, state.progress.renewed(), false);
            state.stored.forget_explicit();
            assignment.restart(&partition, Phase::New);
        }
    }
}
