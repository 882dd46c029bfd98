//! Which of a partition's records the application has been given and has not finished.

use std::collections::VecDeque;
use std::sync::{Arc, Mutex};
use std::time::Instant;

use crate::common::lock;
use crate::fetch::{FetchPosition, Signal};
use crate::io::Clock;

/// Holds a partition's commit back. [`Records`](crate::consumer::Records) on any thread share it with the consumer.
pub(crate) struct Progress {
    state: Mutex<State>,
    /// Raised by an unmarked drop, if there is a group to commit for.
    signal: Option<Arc<Signal>>,
    clock: Arc<dyn Clock>,
}

/// Names the records of one event, or with a `part` from 1 on, one of them.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct RunId {
    serial: u64,
    part: usize,
}

/// How the application has let go of some records.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Outcome {
    Done,
    Dropped,
    /// They were left for later on purpose, so there is no notice.
    #[cfg(all(unix, feature = "runtime"))]
    GivenUp,
}

#[derive(Default)]
struct State {
    serial: u64,
    /// What is left of each live `Records` or `OwnedRecord`, in order of id.
    open: VecDeque<(RunId, Unfinished)>,
    /// Spans all that was dropped without `done`.
    abandoned: Option<Unfinished>,
    is_unreported: bool,
    /// When the first unfinished record became the first.
    waiting_since: Option<Instant>,
    /// The consumer is to be woken when nothing is open any more.
    is_watched: bool,
    /// The offset after the last record that the application was given.
    given_through: i64,
    /// The next move of the position is the application's own.
    is_seeking: bool,
    /// The `Records` that the application had in hand when it sought past them.
    excused: Option<u64>,
    /// The last `Records` that it had been given when it last sought past all of them.
    skipped_through: u64,
}

impl RunId {
    /// The id of the record at `index`, after a split.
    pub(crate) fn part(self, index: usize) -> Self {
        Self { part: index + 1, ..self }
    }
}

#[derive(Clone, Copy)]
struct Unfinished {
    start: FetchPosition,
    end: i64,
}

/// A partition's first unfinished record.
pub(crate) struct Obstacle {
    pub(crate) offset: i64,
    pub(crate) since: Instant,
    /// It was dropped without `done`, so waiting will not help.
    pub(crate) is_dropped: bool,
}

impl Unfinished {
    fn is_empty(&self) -> bool {
        self.start.offset >= self.end
    }
}

impl State {
    fn trim(&mut self, trim: impl Fn(&mut Unfinished)) {
        let remains = |unfinished: &mut Unfinished| {
            trim(unfinished);
            !unfinished.is_empty()
        };
        self.open.retain_mut(|(_, unfinished)| remains(unfinished));
        self.abandoned.take_if(|abandoned| !remains(abandoned));
    }

    fn index_of(&self, id: RunId) -> Option<usize> {
        self.open.binary_search_by_key(&id, |&(id, _)| id).ok()
    }

    fn first_unfinished(&self) -> Option<FetchPosition> {
        let open = self.open.iter().map(|&(_, unfinished)| unfinished);
        open.chain(self.abandoned).map(|unfinished| unfinished.start).min()
    }

    /// Returns whether these come before all that were abandoned earlier.
    fn abandon(&mut self, dropped: Unfinished) -> bool {
        let is_lowest = self.abandoned.is_none_or(|earlier| dropped.start < earlier.start);
        let abandoned = self.abandoned.get_or_insert(dropped);
        abandoned.start = abandoned.start.min(dropped.start);
        abandoned.end = abandoned.end.max(dropped.end);
        is_lowest
    }
}

impl Progress {
    pub(crate) fn new(signal: Option<Arc<Signal>>, clock: Arc<dyn Clock>) -> Arc<Self> {
        Arc::new(Self { state: Mutex::default(), signal, clock })
    }

    /// A new one, on which the `Records` that are out have no effect.
    pub(crate) fn renewed(&self) -> Arc<Self> {
        Self::new(self.signal.clone(), Arc::clone(&self.clock))
    }

    /// Gives the id of new `Records`, which end before the offset `end`.
    pub(crate) fn begin(&self, start: FetchPosition, end: i64, now: Instant) -> RunId {
        let state = &mut *lock(&self.state);
        if state.open.is_empty() && state.abandoned.is_none() {
            state.waiting_since = Some(now);
        }
        state.serial += 1;
        let id = RunId { serial: state.serial, part: 0 };
        state.open.push_back((id, Unfinished { start, end }));
        state.given_through = end;
        id
    }

    /// Replaces a run by one for each of its records. `ends` has the position after each.
    pub(crate) fn split(&self, id: RunId, ends: impl Iterator<Item = FetchPosition>) {
        let state = &mut *lock(&self.state);
        let Some(index) = state.index_of(id) else { return };
        let mut later = state.open.split_off(index + 1);
        let Some((_, mut rest)) = state.open.pop_back() else { return };
        for (index, end) in ends.enumerate() {
            // A seek, a commit or `done_through` may have settled some of them already.
            let part = Unfinished { start: rest.start, end: end.offset.min(rest.end) };
            if !part.is_empty() {
                state.open.push_back((id.part(index), part));
                rest.start = end;
            }
        }
        state.open.append(&mut later);
    }

    pub(crate) fn advance(&self, id: RunId, start: FetchPosition) {
        let state = &mut *lock(&self.state);
        let Some(index) = state.index_of(id) else { return };
        let (_, unfinished) = &mut state.open[index];
        unfinished.start = unfinished.start.max(start);
        if unfinished.is_empty() {
            state.open.remove(index);
        }
        self.on_finished(index, state);
    }

    pub(crate) fn end(&self, id: RunId, outcome: Outcome) {
        let mut state = lock(&self.state);
        let Some(index) = state.index_of(id) else { return };
        let Some((_, ended)) = state.open.remove(index) else { return };
        let mut is_news = false;
        let is_skipped = outcome != Outcome::Dropped && id.serial <= state.skipped_through;
        if outcome == Outcome::Done || is_skipped || state.excused == Some(id.serial) {
            self.on_finished(index, &mut state);
        } else if state.abandon(ended) && outcome == Outcome::Dropped {
            state.is_unreported = true;
            is_news = true;
        }
        is_news |= state.open.is_empty() && std::mem::take(&mut state.is_watched);
        drop(state);
        if is_news {
            self.raise();
        }
    }

    /// Records of the run that was at `index` are done. The usual loop leaves none open, and so reads no clock here.
    fn on_finished(&self, index: usize, state: &mut State) {
        if index == 0 && !state.open.is_empty() && state.abandoned.is_none() {
            state.waiting_since = Some(self.clock.now());
        }
    }

    /// The first record that is not done, if there is one.
    pub(crate) fn first_unfinished(&self) -> Option<FetchPosition> {
        lock(&self.state).first_unfinished()
    }

    /// The record that the commit is waiting for.
    pub(crate) fn obstacle(&self) -> Option<Obstacle> {
        let state = lock(&self.state);
        let first = state.first_unfinished()?;
        let is_dropped = state.abandoned.is_some_and(|abandoned| abandoned.start == first);
        Some(Obstacle { offset: first.offset, since: state.waiting_since?, is_dropped })
    }

    /// Like `has_open`. If it has, the consumer is woken once it has not.
    #[cfg(all(unix, feature = "runtime"))]
    pub(crate) fn watch_open(&self) -> bool {
        let state = &mut *lock(&self.state);
        state.is_watched = !state.open.is_empty();
        state.is_watched
    }

    /// Whether no seek or commit has passed these records, and no seek will bring them again.
    #[cfg(all(unix, feature = "runtime"))]
    pub(crate) fn is_wanted(&self, id: RunId) -> bool {
        let state = lock(&self.state);
        id.serial > state.skipped_through && state.index_of(id).is_some()
    }

    pub(crate) fn has_open(&self) -> bool {
        !lock(&self.state).open.is_empty()
    }

    /// The first offset that was dropped without `done`, once. A seek that is under way may still settle it.
    pub(crate) fn take_unreported(&self) -> Option<i64> {
        let state = &mut *lock(&self.state);
        let abandoned = state.abandoned.filter(|_| !state.is_seeking)?;
        std::mem::take(&mut state.is_unreported).then_some(abandoned.start.offset)
    }

    pub(crate) fn on_seek(&self) {
        lock(&self.state).is_seeking = true;
    }

    /// The position has jumped to `offset`. After a seek past all that was read, dropping the latest `Records` without
    /// `done` holds no commit back, until `end_excuse` is called in the next `next_event`.
    pub(super) fn on_move(&self, offset: i64) {
        let mut state = lock(&self.state);
        // What lies ahead will be given out again, and the position holds the commit back until then.
        state.trim(|unfinished| unfinished.end = unfinished.end.min(offset));
        // A seek past all that was read is the application's decision to skip what it has dropped, or has in hand.
        // It says nothing of records that a worker may still fail on.
        let skips = std::mem::take(&mut state.is_seeking) && offset >= state.given_through;
        if skips {
            state.abandoned = None;
            state.excused = Some(state.serial);
            state.skipped_through = state.serial;
        } else if state.is_unreported && state.abandoned.is_some() {
            drop(state);
            self.raise();
        }
    }

    pub(super) fn is_excusing(&self) -> bool {
        lock(&self.state).excused.is_some()
    }

    pub(crate) fn end_excuse(&self) {
        lock(&self.state).excused = None;
    }

    /// An explicit commit is the application's word that all before `committed` is finished.
    pub(crate) fn finish_before(&self, committed: FetchPosition) {
        lock(&self.state).trim(|unfinished| {
            if unfinished.start.offset < committed.offset {
                unfinished.start = committed;
            }
        });
    }

    fn raise(&self) {
        if let Some(signal) = &self.signal {
            signal.raise();
        }
    }
}
