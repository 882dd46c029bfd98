//! The calls that wait: thin loops over `poll`. Other events that come meanwhile are kept for `next_event`.

use std::io;
use std::time::Duration;

use super::commit::CommitMode;
use super::{CommittedOffsets, Consumer, Event, FoundOffsets};
use crate::client::OffsetQuery;
use crate::common::{Life, Offset, OperationId, TopicPartition, poll_until};
use crate::group::{Notice, OperationError};

impl Consumer {
    /// Like [`commit`](Self::commit), and polls until that has ended.
    ///
    /// # Errors
    /// If the call cannot be started, a broker refuses it, the time runs out, or the host cannot wait. A member's commit
    /// also fails while it rebalances, or once it has lost its partitions. After a timeout the offsets may have been
    /// stored.
    #[doc(alias("commitSync", "commit_message"))]
    pub fn commit_and_wait(
        &mut self,
        offsets: impl IntoIterator<Item = (TopicPartition, impl Into<Offset>)>,
        timeout: Duration,
    ) -> Result<(), OperationError> {
        self.check_can_wait()?;
        let id = self.start_commit(
            offsets.into_iter().map(|(partition, offset)| (partition, offset.into())).collect(),
            timeout,
        )?;
        self.wait_for(id)?.into_commit()
    }

    /// Like [`commit_done`](Self::commit_done), and polls until that has ended.
    ///
    /// # Errors
    /// If the call cannot be started, a broker refuses it, the time runs out, or the host cannot wait. A member's commit
    /// also fails while it rebalances, or once it has lost its partitions. After a timeout the offsets may have been
    /// stored.
    #[doc(alias = "commitSync")]
    pub fn commit_done_and_wait(&mut self, timeout: Duration) -> Result<(), OperationError> {
        self.check_can_wait()?;
        let id = self.start_commit_done(timeout)?;
        self.wait_for(id)?.into_commit()
    }

    /// Like [`committed`](Self::committed), and polls until that has ended.
    ///
    /// # Errors
    /// If the call cannot be started, a broker refuses it, the time runs out, or the host cannot wait.
    pub fn committed_and_wait(
        &mut self,
        partitions: impl IntoIterator<Item = impl Into<TopicPartition>>,
        timeout: Duration,
    ) -> Result<CommittedOffsets, OperationError> {
        self.check_can_wait()?;
        let id = self.start_committed(partitions, timeout)?;
        self.wait_for(id)?.into_committed_offsets()
    }

    /// Like [`list_offsets`](Self::list_offsets), and polls until that has ended.
    ///
    /// # Errors
    /// If the call cannot be started, a broker refuses it, the time runs out, or the host cannot wait.
    pub fn list_offsets_and_wait(
        &mut self,
        queries: impl IntoIterator<Item = (TopicPartition, OffsetQuery)>,
        timeout: Duration,
    ) -> Result<FoundOffsets, OperationError> {
        self.check_can_wait()?;
        let id = self.start_list_offsets(queries, timeout)?;
        self.wait_for(id)?.into_found_offsets()
    }

    /// Calls [`close`](Self::close), and polls until that has ended. The last events are then ready to be read.
    ///
    /// It waits for no [`Revoked`](super::Revoked) to be dropped, so mark or commit your records first.
    ///
    /// # Errors
    /// If the last auto-commit fails or the partitions are lost before it, or an unread event holds a commit that
    /// failed. The error wraps the [`OperationError`]. The consumer has closed all the same.
    /// On a host that cannot wait, it fails at once and closes nothing.
    pub fn close_and_wait(&mut self, timeout: Duration) -> io::Result<()> {
        self.network_client().check_can_wait()?;
        // The last auto-commit covers those that failed before it.
        let covered = self.failed_auto_commits().count();
        self.close_unattended(timeout);
        poll_until(self, |consumer| consumer.is_closed().then_some(()))?;
        let failed_commit = self.events.iter().find_map(|event| match event {
            Event::Committed { result: Err(error), .. } => Some(error.clone()),
            Event::Lost(_) if self.commits_automatically() => Some(OperationError::Lost),
            _ => None,
        });
        match self.failed_auto_commits().nth(covered).cloned().or(failed_commit) {
            Some(error) => Err(io::Error::other(error)),
            None => Ok(()),
        }
    }

    pub(crate) fn commits_automatically(&self) -> bool {
        self.group.as_ref().is_some_and(|group| group.committer.mode() == CommitMode::AutoCommit)
    }

    fn failed_auto_commits(&self) -> impl Iterator<Item = &OperationError> {
        self.events.iter().filter_map(|event| match event {
            Event::Notice(Notice::AutoCommitFailed(error)) => Some(error),
            _ => None,
        })
    }

    /// Begins a close that goes on though no event is read.
    pub(crate) fn close_unattended(&mut self, timeout: Duration) {
        self.close(timeout);
        if let Some(group) = &mut self.group {
            group.rebalance.ignore_guards();
        }
    }

    pub(crate) fn is_closed(&self) -> bool {
        self.life == Life::Closed
    }

    /// Takes the result of a wanted operation out of its turn.
    pub(crate) fn take_result(
        &mut self,
        is_wanted: impl Fn(OperationId) -> bool,
    ) -> Option<(OperationId, Event)> {
        self.events.take_result(is_wanted)
    }

    fn check_can_wait(&self) -> Result<(), OperationError> {
        self.network_client().check_can_wait().map_err(OperationError::io)
    }

    fn wait_for(&mut self, own: OperationId) -> Result<Event, OperationError> {
        let (_, event) =
            poll_until(self, |consumer| consumer.take_result(|id| id == own)).map_err(OperationError::io)?;
        // What those polls brought has not been shown to the application, so the next must not wait.
        self.network.skip_next_wait();
        Ok(event)
    }
}
