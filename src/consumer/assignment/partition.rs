//! One assigned partition. Its methods keep it consistent, and `Assignment` tells the other parts what has changed.

use std::sync::Arc;
use std::time::Instant;

use bytes::Bytes;

use super::position::{Fetching, Position, Reset};
use super::progress::Progress;
use super::source::{Binding, LeaderChange, Source};
use super::stored::Stored;
use crate::client::Cluster;
use crate::common::{NodeId, Offset, Retry, StartMark, TopicPartition, Uuid};
use crate::fetch::{Aborted, Buffer, FetchPosition, Opener, Step};
use crate::protocol::ErrorCode;

/// Changes whenever responses to earlier requests stop being of use. No two partitions ever share one.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) struct Generation {
    added: u64,
    restarts: u64,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Ownership {
    /// The application has not yet read the `Assigned` event, and had the chance to seek.
    Unannounced,
    Owned,
    Revoking,
    /// Its last commits are under way. A later one could undo the next owner's.
    Released,
}

/// Who has paused a partition.
#[derive(Clone, Copy)]
pub(crate) enum Pauser {
    Application,
    /// Too many of its records are waiting for concurrent handlers.
    #[cfg(all(unix, feature = "runtime"))]
    Handlers,
}

pub(crate) struct PartitionState {
    position: Position,
    generation: Generation,
    ownership: Ownership,
    /// By each `Pauser`, so that neither undoes the other's pause.
    pauses: [bool; 2],
    /// When the application was given the error that has stopped it, and what that said.
    stopped_by: Option<(Instant, Box<str>)>,
    /// The application has chosen its position.
    was_sought: bool,
    source: Source,
    fetched: LastFetch,
    completion: Completion,
}

/// What outlasts a jump of the position.
#[derive(Default)]
struct LastFetch {
    /// The high watermark, or under `ReadCommitted` the last stable offset.
    end: Option<i64>,
    /// When it last had records or an error, as a count of fetches.
    served: u64,
    /// How many more responses must come with no pause, before it is fetched ahead again.
    responses_until_prefetch: u8,
    reported_end: Option<i64>,
    reported_error: Option<ErrorCode>,
}

/// How far the application has got, and what the group has stored of that.
struct Completion {
    progress: Arc<Progress>,
    stored: Stored,
    /// Where it was first read from. A rewind goes there if nothing is committed.
    first_read: Option<FetchPosition>,
    /// Records were returned that no offsets for a transaction have covered.
    is_ahead_of_snapshot: bool,
}

/// All that decides whether, where and from which offset a readable partition is fetched.
#[derive(Clone, Copy, PartialEq)]
pub(crate) struct Fetchable {
    pub(crate) generation: Generation,
    pub(crate) source: Source,
    /// The offset that follows all that has been fetched.
    pub(crate) offset: i64,
    pub(crate) retry: Retry,
    pub(crate) buffered_responses: usize,
    /// Nothing more is fetched until its buffer is empty.
    pub(crate) must_drain: bool,
    pub(crate) lacks_start: bool,
    /// The log may have records from `offset` on.
    pub(crate) is_lagging: bool,
    pub(crate) last_served: u64,
}

/// What a metadata update has meant for a partition.
#[derive(Default)]
pub(super) struct Followed {
    pub(super) is_recreated: bool,
    /// The position came before any metadata did, and its leader epoch may show that this metadata is out of date.
    pub(super) epoch_to_check: Option<i32>,
}

/// Its ownership and its position.
impl PartitionState {
    pub(super) fn new(serial: u64, ownership: Ownership, progress: Arc<Progress>) -> Self {
        Self {
            position: Position::New,
            generation: Generation { added: serial, restarts: 0 },
            ownership,
            pauses: [false; 2],
            stopped_by: None,
            was_sought: false,
            source: Source::default(),
            fetched: LastFetch::default(),
            completion: Completion {
                progress,
                stored: Stored::default(),
                first_read: None,
                is_ahead_of_snapshot: false,
            },
        }
    }

    pub(crate) fn position(&self) -> &Position {
        &self.position
    }

    pub(crate) fn generation(&self) -> Generation {
        self.generation
    }

    pub(crate) fn source(&self) -> &Source {
        &self.source
    }

    pub(crate) fn is_paused(&self) -> bool {
        self.pauses.contains(&true)
    }

    pub(crate) fn is_paused_by(&self, pauser: Pauser) -> bool {
        self.pauses[pauser as usize]
    }

    pub(crate) fn set_paused(&mut self, pauser: Pauser, is_paused: bool) {
        self.pauses[pauser as usize] = is_paused;
        if is_paused {
            // Its handler is the slower side, so a second response would only lie in the budget.
            self.fetched.responses_until_prefetch = 2;
        }
    }

    pub(crate) fn stopped_by(&self) -> Option<(Instant, &str)> {
        self.stopped_by.as_ref().map(|(since, error)| (*since, &**error))
    }

    pub(crate) fn explain_stop(&mut self, error: String, now: Instant) {
        if matches!(self.position, Position::Stopped(_)) && !self.is_leaving() {
            self.stopped_by = Some((now, error.into()));
        }
    }

    pub(crate) fn is_released(&self) -> bool {
        self.ownership == Ownership::Released
    }

    /// Does nothing once a revocation has begun.
    pub(super) fn set_announced(&mut self, is_announced: bool) {
        if !self.is_leaving() {
            self.ownership = if is_announced { Ownership::Owned } else { Ownership::Unannounced };
        }
    }

    pub(crate) fn revoke(&mut self) {
        self.ownership = Ownership::Revoking;
        self.stop();
    }

    pub(crate) fn release(&mut self) {
        debug_assert!(self.is_leaving(), "only a revocation releases a partition");
        self.ownership = Ownership::Released;
    }

    pub(crate) fn is_leaving(&self) -> bool {
        matches!(self.ownership, Ownership::Revoking | Ownership::Released)
    }

    /// Whether a request should go out to get or to validate its position.
    pub(crate) fn needs_position(&self) -> bool {
        let is_unasked = self.position.is_pending() && !matches!(self.position, Position::AwaitingCommitted);
        is_unasked && self.ownership == Ownership::Owned && self.source.binding != Binding::Superseded
    }

    pub(crate) fn await_committed(&mut self) {
        debug_assert!(matches!(self.position, Position::New));
        self.position = Position::AwaitingCommitted;
    }

    /// Drops what was fetched and what was asked, and goes on from `position`.
    pub(crate) fn restart(&mut self, position: Position) {
        if position.next().is_none() {
            self.fetched.reported_end = None;
        }
        self.position = position;
        self.stopped_by = None;
        self.generation.restarts += 1;
    }

    /// Drops what was fetched and what was asked, and keeps the position.
    pub(crate) fn start_afresh(&mut self) {
        self.restart(self.position.afresh());
    }

    pub(crate) fn stop(&mut self) {
        self.restart(Position::Stopped(self.position.next()));
    }

    /// Goes on from a position that was in doubt.
    pub(crate) fn resume_at(&mut self, next: FetchPosition) {
        self.restart(Position::at(next));
        self.fetched.reported_end = None;
    }

    /// Has the position jump, for a seek, a reset or a truncation.
    pub(crate) fn move_to(&mut self, next: FetchPosition) {
        self.resume_at(next);
        self.completion.stored.on_move();
        self.completion.progress.on_move(next.offset);
    }

    /// The next jump of the position is the application's own.
    pub(crate) fn on_seek(&mut self) {
        self.was_sought = true;
        self.completion.progress.on_seek();
        self.completion.stored.on_seek();
    }

    /// Starts again at `reset`, unless the application has chosen the position. Returns whether it did.
    pub(crate) fn correct_start(&mut self, reset: Reset) -> bool {
        if self.was_sought || self.is_leaving() {
            return false;
        }
        self.completion.stored.forget_explicit();
        self.restart(Position::Resetting { reset, must_commit: true });
        true
    }
}

/// Its topic and its leader.
impl PartitionState {
    /// A leader has confirmed the topic's id, or something has been done that holds only under it.
    pub(crate) fn confirm_topic_id(&mut self) {
        if self.source.binding == Binding::Doubtful {
            self.source.binding = Binding::ByName;
        }
    }

    /// A KIP-848 group has assigned it under this id.
    pub(crate) fn bind_to(&mut self, topic_id: Uuid) {
        if self.source.topic_id != topic_id {
            self.source.topic_id = topic_id;
            self.source.binding = Binding::ById;
        }
    }

    /// With `is_fresh`, no cached topic id is waiting to be replaced.
    pub(super) fn follow(
        &mut self,
        partition: &TopicPartition,
        cluster: &Cluster,
        is_fresh: bool,
    ) -> Followed {
        // No lookup could tell whether the application's own offset is meant for a later topic.
        if is_fresh && self.was_sought {
            self.confirm_topic_id();
        }
        let topic = cluster.topic(partition.topic());
        let topic_id = topic.and_then(|topic| topic.id().known()).unwrap_or(self.source.topic_id);
        let mut followed = Followed { is_recreated: self.follow_topic_id(topic_id), epoch_to_check: None };
        let known = topic.and_then(|topic| topic.partition(partition.partition));
        let change = self.source.follow_leader(known, cluster);
        if change != LeaderChange::None
            && let Position::Validating(next) | Position::Fetching(Fetching { next, .. }) = self.position
        {
            self.restart(Position::Validating(next));
            followed.epoch_to_check = next.epoch.filter(|_| change == LeaderChange::First);
        }
        followed
    }

    /// Returns whether the topic was created again.
    fn follow_topic_id(&mut self, id: Uuid) -> bool {
        let had_id = self.source.topic_id.known().is_some();
        match (self.source.binding, id == self.source.topic_id) {
            (Binding::Superseded, true) => self.source.binding = Binding::ById,
            (Binding::Superseded, false) | (_, true) => {}
            (Binding::ById, false) => {
                self.source.binding = Binding::Superseded;
                self.start_afresh();
                return true;
            }
            (Binding::ByName, false) if had_id => {
                self.start_in_new_log(id);
                return true;
            }
            (Binding::ByName | Binding::Doubtful, false) => {
                self.source.topic_id = id;
                let has_looked_up = match self.position {
                    _ if self.was_sought || self.is_leaving() || self.completion.first_read.is_some() => {
                        false
                    }
                    Position::New => false,
                    Position::AwaitingCommitted => true,
                    _ => had_id || self.position.next().is_some(),
                };
                // The committed offset was asked for by name, before it was sure which topic has that name.
                if has_looked_up {
                    self.completion.stored = Stored::default();
                    self.restart(Position::New);
                }
            }
        }
        false
    }

    pub(crate) fn start_in_new_log(&mut self, topic_id: Uuid) {
        self.source.topic_id = topic_id;
        self.fetched.end = None;
        // What is still being worked on belongs to the old topic, and must not decide the new one's commits.
        self.completion.progress = self.completion.progress.renewed();
        self.completion.stored = Stored::default();
        self.completion.first_read = None;
        // An old broker takes commits by name, so the group may have an offset of the old topic under the new one.
        self.restart(Position::Unset { must_commit: true });
    }

    pub(crate) fn set_read_replica(&mut self, replica: Option<(NodeId, Instant)>) {
        self.source.read_replica = replica;
    }
}

/// Its fetched records.
impl PartitionState {
    fn fetching(&self) -> Option<&Fetching> {
        if let Position::Fetching(fetching) = &self.position { Some(fetching) } else { None }
    }

    fn fetching_mut(&mut self) -> Option<&mut Fetching> {
        if let Position::Fetching(fetching) = &mut self.position { Some(fetching) } else { None }
    }

    pub(crate) fn is_readable(&self) -> bool {
        self.fetching().is_some() && !self.is_paused() && !self.is_leaving()
    }

    /// The offset that follows all that has been fetched.
    pub(crate) fn fetch_offset(&self) -> Option<i64> {
        self.fetching().and_then(|fetching| fetching.buffer.end_offset().max(Some(fetching.next.offset)))
    }

    pub(crate) fn fetchable(&self) -> Option<Fetchable> {
        let fetching = self.fetching().filter(|_| self.is_readable())?;
        let offset = self.fetch_offset()?;
        let is_held_back = self.fetched.responses_until_prefetch > 0 && !fetching.buffer.is_empty();
        Some(Fetchable {
            generation: self.generation,
            source: self.source,
            offset,
            retry: fetching.retry,
            buffered_responses: fetching.buffer.len(),
            must_drain: fetching.buffer.must_drain() || is_held_back,
            lacks_start: self.completion.stored.lacks_start(),
            is_lagging: self.fetched.end.is_none_or(|end| end > offset),
            last_served: self.fetched.served,
        })
    }

    pub(crate) fn buffer(&self) -> Option<&Buffer> {
        Some(&self.fetching()?.buffer)
    }

    pub(crate) fn retry(&self) -> Retry {
        self.fetching().map(|fetching| fetching.retry).unwrap_or_default()
    }

    pub(crate) fn set_retry(&mut self, retry: Retry) {
        if let Some(fetching) = self.fetching_mut() {
            fetching.retry = retry;
        }
    }

    /// Takes the batches of fetch number `fetch`, and returns the size of the largest, if any was new.
    pub(crate) fn on_records(&mut self, records: Bytes, aborted: Aborted, fetch: u64) -> Option<usize> {
        let offset = self.fetch_offset()?;
        self.fetched.served = fetch;
        self.fetched.reported_error = None;
        self.fetched.responses_until_prefetch = self.fetched.responses_until_prefetch.saturating_sub(1);
        self.confirm_topic_id();
        self.set_retry(Retry::default());
        self.fetching_mut()?.buffer.push(records, offset, aborted)
    }

    pub(crate) fn on_fetch_error(&mut self, fetch: u64) {
        self.fetched.served = fetch;
        self.source.read_replica = None;
    }

    pub(crate) fn on_end_of_log(&mut self, end: i64) {
        self.fetched.end = Some(end);
        self.confirm_topic_id();
        if let Some(fetching) = self.fetching_mut() {
            fetching.has_seen_end = true;
        }
    }

    /// ListOffsets has found this end of the log. A fetch may have shown a later one since.
    pub(crate) fn on_end_listed(&mut self, end: i64) {
        self.fetched.end = self.fetched.end.max(Some(end));
    }

    pub(crate) fn last_served(&self) -> u64 {
        self.fetched.served
    }

    /// Returns whether the application has yet to be told of this error.
    pub(super) fn on_refusal(&mut self, code: ErrorCode) -> bool {
        self.fetched.reported_error.replace(code) != Some(code)
    }

    /// Holds fetches back until what is buffered has been read. Returns whether there is any.
    pub(crate) fn drain_before_fetching(&mut self) -> bool {
        let Some(Fetching { buffer, .. }) = self.fetching_mut() else { return false };
        buffer.drain_before_fetching();
        buffer.must_drain()
    }

    /// Those records are fetched again when they are wanted.
    pub(crate) fn drop_buffer(&mut self) {
        if let Some(fetching) = self.fetching_mut() {
            fetching.buffer = Buffer::default();
        }
    }

    pub(crate) fn close_batch(&mut self) {
        if let Some(fetching) = self.fetching_mut() {
            fetching.buffer.close_batch();
        }
    }

    /// Takes the next records from the buffer. It also returns the position just before them.
    pub(crate) fn read(&mut self, opener: &mut Opener) -> Option<(FetchPosition, Step)> {
        let Position::Fetching(fetching) = &mut self.position else { return None };
        let step = fetching.buffer.next(&mut fetching.next, i64::MAX, opener);
        let start = fetching.next;
        if let Step::Records(span) = &step {
            fetching.next = span.next;
            self.completion.first_read.get_or_insert(start);
            self.completion.is_ahead_of_snapshot = true;
        }
        Some((start, step))
    }

    pub(crate) fn lag(&self) -> Option<i64> {
        Some(self.fetched.end?.saturating_sub(self.position.next()?.offset).max(0))
    }

    pub(crate) fn committed_lag(&self) -> Option<i64> {
        Some(self.fetched.end?.saturating_sub(self.stored().last_confirmed()?).max(0))
    }

    /// Whether it is at the end of the log, and the application has not been told of this end.
    pub(super) fn has_unreported_end(&self) -> bool {
        let is_unreported =
            |it: &Fetching| it.has_seen_end && self.fetched.reported_end != Some(it.next.offset);
        self.fetching().is_some_and(is_unreported) && self.lag() == Some(0)
    }

    pub(super) fn take_unreported_end(&mut self) -> Option<i64> {
        let offset = self.position.next().filter(|_| self.has_unreported_end())?.offset;
        self.fetched.reported_end = Some(offset);
        Some(offset)
    }
}

/// Its commits.
impl PartitionState {
    pub(crate) fn progress(&self) -> &Arc<Progress> {
        &self.completion.progress
    }

    pub(crate) fn stored(&self) -> &Stored {
        &self.completion.stored
    }

    pub(crate) fn stored_mut(&mut self) -> &mut Stored {
        &mut self.completion.stored
    }

    /// The highest offset that no unfinished record lies before.
    fn done(&self) -> Option<FetchPosition> {
        let next = self.position.next().filter(|_| self.source.binding != Binding::Superseded)?;
        Some(self.progress().first_unfinished().map_or(next, |first| first.min(next)))
    }

    pub(crate) fn committable(&self) -> Option<Offset> {
        let done = self.done().filter(|_| !self.is_released())?;
        Some(self.stored().next_commit(done))
    }

    /// The group's coordinator has this offset for it.
    pub(crate) fn on_stored(&mut self, offset: &Offset, mark: Option<StartMark>) {
        let done = self.done();
        self.completion.stored.on_stored(offset, mark, done);
    }

    pub(crate) fn first_read(&self) -> Option<FetchPosition> {
        self.completion.first_read
    }

    pub(crate) fn is_ahead_of_snapshot(&self) -> bool {
        self.completion.is_ahead_of_snapshot
    }

    /// Its offset has been taken for a transaction.
    pub(crate) fn on_snapshot(&mut self) {
        self.completion.is_ahead_of_snapshot = self.progress().has_open();
    }

    /// Goes back to the committed offset, if it has been read from.
    pub(super) fn rewind(&mut self) {
        if self.completion.first_read.is_some() {
            self.completion.progress = self.completion.progress.renewed();
            self.completion.is_ahead_of_snapshot = false;
            self.completion.stored.forget_explicit();
            self.restart(Position::New);
        }
    }
}
