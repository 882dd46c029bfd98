//! [`Committer`]: which offsets are committed and when, and what each commit's result does.

use std::time::{Duration, Instant};

use super::lookups::Found;
use super::queue::{Author, Commit, CommitQueue, Finished};
use crate::client::Network;
use crate::common::{GroupMetadata, Offset, TopicPartition, after, earliest};
use crate::consumer::assignment::{Assignment, CommitNeed, PartitionState};
use crate::consumer::position::Origins;
use crate::consumer::{ConsumerConfig, Event};
use crate::group::{Events, GroupCoordinator, Notice, OperationError};
use crate::protocol::ErrorCode;

/// How often offsets that have not moved are stored again. A broker may be set to keep them for as little as a minute.
const RENEWAL_INTERVAL: Duration = Duration::from_secs(20);
/// Records wait for their partition's start to be stored, so that commit is tried again this soon at the latest.
const START_RETRY: Duration = Duration::from_secs(5);

/// Who stores the group's offsets.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum CommitMode {
    AutoCommit,
    /// The application, by `commit` or `commit_done`, or nobody.
    Application,
    /// The application's transactions. A plain commit could overtake one of them.
    Transactions,
    /// The transactions of an `ExactlyOnce`, which begins one whenever offsets are due.
    Pipeline,
}

pub(crate) struct Committer {
    mode: CommitMode,
    interval: Duration,
    operation_timeout: Duration,
    /// When the consumer is next to have its offsets stored, if the application does not decide that.
    due_at: Option<Instant>,
    renew_at: Option<Instant>,
    queue: CommitQueue,
    /// Why the last commit failed, if it did.
    last_error: Option<OperationError>,
    /// Since when every commit has failed.
    failing_since: Option<Instant>,
    /// Offsets that have been stored, for the interceptors.
    committed: Vec<(TopicPartition, Offset)>,
    successes: u64,
    failures: u64,
}

impl Committer {
    pub(crate) fn new(config: &ConsumerConfig) -> Self {
        Self {
            mode: if config.commits_automatically() {
                CommitMode::AutoCommit
            } else {
                CommitMode::Application
            },
            interval: config.auto_commit_interval,
            operation_timeout: config.common.operation_timeout,
            due_at: None,
            renew_at: None,
            queue: CommitQueue::default(),
            last_error: None,
            failing_since: None,
            committed: Vec::new(),
            successes: 0,
            failures: 0,
        }
    }

    pub(crate) fn mode(&self) -> CommitMode {
        self.mode
    }

    pub(crate) fn set_mode(&mut self, mode: CommitMode) {
        self.mode = mode;
    }

    /// Whether the consumer can have offsets stored when it needs to, and not only when the application says so.
    pub(crate) fn can_commit(&self) -> bool {
        matches!(self.mode, CommitMode::AutoCommit | CommitMode::Pipeline)
    }

    pub(crate) fn is_idle(&self) -> bool {
        self.queue.is_empty()
    }

    /// The serial of the newest commit, and how many have not finished.
    pub(crate) fn version(&self) -> (u64, usize) {
        (self.queue.last_serial(), self.queue.len())
    }

    pub(crate) fn last_serial(&self) -> u64 {
        self.queue.last_serial()
    }

    pub(crate) fn has_finished_through(&self, serial: u64) -> bool {
        self.queue.has_finished_through(serial)
    }

    /// Since when every commit has failed, and why the last one did.
    pub(crate) fn failure(&self) -> Option<(Instant, &OperationError)> {
        self.failing_since.zip(self.last_error.as_ref())
    }

    pub(crate) fn last_error(&self) -> Option<&OperationError> {
        self.last_error.as_ref()
    }

    /// How many commits have been stored, and how many have failed.
    pub(crate) fn totals(&self) -> (u64, u64) {
        (self.successes, self.failures)
    }

    pub(crate) fn take_committed(&mut self) -> Vec<(TopicPartition, Offset)> {
        std::mem::take(&mut self.committed)
    }

    pub(crate) fn due_at(&self) -> Option<Instant> {
        self.due_at
    }

    /// A pipeline is committing the current offsets.
    pub(crate) fn on_transaction_commit(&mut self) {
        self.due_at = None;
    }

    pub(crate) fn commit_within(&mut self, delay: Duration, now: Instant) {
        if self.can_commit() {
            self.due_at = earliest([self.due_at, Some(after(now, delay))]);
        }
    }

    pub(crate) fn schedule(&mut self, need: CommitNeed, now: Instant) {
        match need {
            CommitNeed::AtOnce => self.commit_within(Duration::ZERO, now),
            CommitNeed::Eventually if self.mode == CommitMode::AutoCommit => {
                self.commit_within(self.interval, now)
            }
            CommitNeed::Eventually | CommitNeed::None => {}
        }
    }

    /// Queues a commit of at least one offset.
    pub(crate) fn commit(
        &mut self,
        author: Author,
        offsets: Vec<(TopicPartition, Offset)>,
        timeout: Duration,
        origins: &mut Origins,
        assignment: &mut Assignment,
        network: &Network,
    ) {
        if offsets.is_empty() {
            return;
        }
        // An old broker takes a commit by name, so a later lookup could bring it back for another topic.
        for (partition, _) in &offsets {
            assignment.update(partition, PartitionState::confirm_topic_id);
        }
        let partitions = offsets.iter().map(|(partition, _)| partition);
        let id_of = |partition: &TopicPartition| {
            Some((partition.topic.clone(), assignment.get(partition).ok()?.source().topic_id.known()?))
        };
        self.queue.push(Commit {
            author,
            topic_ids: partitions.clone().filter_map(id_of).collect(),
            marks: origins.marks(partitions, assignment, network.wall_ms()),
            is_members: assignment.is_from_group() || author == Author::Claim,
            expiry: network.expiry(timeout),
            offsets,
        });
    }

    /// Commits what is done, if auto-commit is on and any of that is new. Returns whether it did.
    pub(crate) fn auto_commit(
        &mut self,
        timeout: Duration,
        origins: &mut Origins,
        assignment: &mut Assignment,
        network: &Network,
    ) -> bool {
        if self.mode != CommitMode::AutoCommit {
            return false;
        }
        let mut offsets = assignment.committable();
        // A commit on its way may change what is stored, so nothing can be taken for known meanwhile.
        if self.is_idle() {
            let marks =
                origins.marks(offsets.iter().map(|(partition, _)| partition), assignment, network.wall_ms());
            offsets.retain(|(partition, offset)| {
                let Ok(stored) = assignment.get(partition).map(PartitionState::stored) else { return false };
                let lacks_mark = marks.get(&partition.topic).is_some_and(|mark| stored.mark() != Some(mark));
                stored.offset() != Some(offset) || lacks_mark
            });
        }
        let has_news = !offsets.is_empty();
        self.commit(Author::AutoCommit, offsets, timeout, origins, assignment, network);
        has_news
    }

    /// Makes the auto-commit, if it is due.
    pub(crate) fn commit_if_due(
        &mut self,
        origins: &mut Origins,
        assignment: &mut Assignment,
        network: &mut Network,
    ) {
        if !self.due_at.is_some_and(|at| network.has_passed(at)) || self.mode != CommitMode::AutoCommit {
            return;
        }
        self.due_at = None;
        let is_unfinished = assignment.partitions().values().any(|state| state.progress().has_open());
        // A commit that is still being retried covers less, but a queue of them would cover no more.
        let is_held_up = !self.is_idle() && !assignment.lacks_any_start();
        if is_held_up
            || self.auto_commit(self.operation_timeout, origins, assignment, network)
            || is_unfinished
        {
            self.schedule(CommitNeed::Eventually, network.now());
        }
    }

    /// A broker expires an offset by the age of its commit, at once in a group with no members or as soon as it has none.
    ///
    /// It returns true if the offsets are due, but only the application may choose them. It may not be their only
    /// writer, so they are to be read first and given to `renew`.
    pub(crate) fn renew_if_due(
        &mut self,
        is_open: bool,
        origins: &mut Origins,
        assignment: &mut Assignment,
        network: &mut Network,
    ) -> bool {
        if assignment.partitions().is_empty() || !is_open || self.mode == CommitMode::Transactions {
            self.renew_at = None;
            return false;
        }
        let now = network.now();
        if !network.has_passed(*self.renew_at.get_or_insert(after(now, RENEWAL_INTERVAL))) {
            return false;
        }
        let mut delay = RENEWAL_INTERVAL;
        match self.mode {
            CommitMode::AutoCommit if self.is_idle() => {
                self.commit(
                    Author::AutoCommit,
                    assignment.committable(),
                    self.operation_timeout,
                    origins,
                    assignment,
                    network,
                );
            }
            CommitMode::AutoCommit => delay = network.client().config().retry_backoff.max,
            CommitMode::Pipeline => self.commit_within(Duration::ZERO, now),
            CommitMode::Application | CommitMode::Transactions => {}
        }
        network.wake_at(*self.renew_at.insert(after(now, delay)));
        self.mode == CommitMode::Application
    }

    /// Stores again the offsets that a lookup has just found, except those that are being changed by us or by others.
    pub(crate) fn renew(
        &mut self,
        found: Vec<Found>,
        origins: &mut Origins,
        assignment: &mut Assignment,
        network: &Network,
    ) {
        let changing = self.queue.partitions();
        let mut quiet = Vec::new();
        for Found { partition, offset, mark } in found {
            let Ok(state) = assignment.get(&partition) else { continue };
            if state.is_released() || changing.contains(&partition) {
                continue;
            }
            let is_quiet = state.stored().offset() == Some(&offset);
            assignment.update(&partition, |state| state.on_stored(&offset, mark));
            if is_quiet {
                quiet.push((partition, offset));
            }
        }
        if self.mode == CommitMode::Application {
            self.commit(Author::Renewal, quiet, self.operation_timeout, origins, assignment, network);
        }
    }

    /// Stores that these partitions start at their oldest record, except those that store their own start.
    pub(crate) fn claim(
        &mut self,
        mut partitions: Vec<TopicPartition>,
        origins: &mut Origins,
        assignment: &mut Assignment,
        network: &Network,
    ) {
        partitions.retain(|partition| {
            !assignment.get(partition).is_ok_and(|state| state.position().next().is_some())
        });
        let starts = partitions.into_iter().map(|partition| (partition, Offset::new(0))).collect();
        self.commit(Author::Claim, starts, self.operation_timeout, origins, assignment, network);
    }

    /// Reads the last response and sends the next request. It returns a code that bears on the membership, with the
    /// generation that was refused.
    pub(crate) fn advance(
        &mut self,
        member: &GroupMetadata,
        is_joining: bool,
        coordinator: &mut GroupCoordinator,
        network: &mut Network,
    ) -> Option<(ErrorCode, i32)> {
        let refusal = self.queue.collect(coordinator, network);
        self.queue.prune(is_joining, self.mode == CommitMode::Application, coordinator, network);
        if refusal.is_none() {
            self.queue.send(member, coordinator, network);
        }
        refusal
    }

    /// Fails every commit, or only those for partitions that came from the group.
    pub(crate) fn fail(&mut self, only_members: bool, error: &OperationError) {
        self.queue.fail(|_, commit| (commit.is_members || !only_members).then(|| error.clone()));
    }

    /// Applies the results of the commits that have finished, and tells the application.
    pub(crate) fn settle(&mut self, assignment: &mut Assignment, events: &mut Events<Event>, now: Instant) {
        for Finished { commit, result, stored } in self.queue.take_finished() {
            self.last_error = result.clone().err();
            self.failing_since = result.is_err().then(|| self.failing_since.unwrap_or(now));
            let is_silent = matches!(commit.author, Author::Renewal | Author::Claim);
            if result.is_err() && !is_silent {
                for (partition, offset) in &commit.offsets {
                    assignment.update(partition, |state| state.stored_mut().on_failure(offset));
                }
            }
            for (partition, offset) in &stored {
                assignment.update(partition, |state| {
                    // The topic may have been created again since.
                    if commit.topic_ids.get(&partition.topic).is_none_or(|&id| id == state.source().topic_id)
                    {
                        state.on_stored(offset, commit.marks.get(&partition.topic).copied());
                    }
                });
            }
            match &result {
                Err(error) if is_silent => log::debug!("a renewal or a claim has failed: {error}"),
                Ok(()) if is_silent => {}
                Err(error) => self.on_failure(error, assignment, now),
                Ok(()) => {
                    self.successes += 1;
                    self.committed.extend(stored);
                }
            }
            match (commit.author, result) {
                (Author::Application(id), result) => events.push(Event::Committed { id, result }),
                (Author::AutoCommit, Err(error)) => events.notice(Notice::AutoCommitFailed(error)),
                _ => {}
            }
        }
    }

    fn on_failure(&mut self, error: &OperationError, assignment: &Assignment, now: Instant) {
        self.failures += 1;
        self.schedule(CommitNeed::Eventually, now);
        if assignment.lacks_any_start() {
            // No commit goes out during a join, so this one then follows the join's end.
            let is_for_join = matches!(error, OperationError::Rebalancing);
            self.commit_within(if is_for_join { Duration::ZERO } else { START_RETRY }, now);
        }
    }
}
