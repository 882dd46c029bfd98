//! Which of a partition's records the application has been given and has not finished.

use std::collections::VecDeque;
use std::sync::{Arc, Mutex};

use crate::common::lock;
use crate::fetch::{FetchPosition, Signal};

/// Holds a partition's commit back. [`Records`](crate::consumer::Records) on any thread share it with the consumer.
pub(crate) struct Progress {
    state: Mutex<State>,
    /// Raised by an unmarked drop, if there is a group to commit for.
    signal: Option<Arc<Signal>>,
}

#[derive(Default)]
struct State {
    serial: u64,
    /// What is left of each live `Records`, in order of serial.
    open: VecDeque<(u64, Unfinished)>,
    /// Spans all that was dropped without `done`.
    abandoned: Option<Unfinished>,
    is_unreported: bool,
    /// The offset after the last record that the application was given.
    given_through: i64,
    /// The next move of the position is the application's own.
    is_seeking: bool,
    /// The `Records` that the application had in hand when it sought past them.
    excused: Option<u64>,
}

#[derive(Clone, Copy)]
struct Unfinished {
    start: FetchPosition,
    end: i64,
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

    fn index_of(&self, serial: u64) -> Option<usize> {
        self.open.binary_search_by_key(&serial, |&(serial, _)| serial).ok()
    }
}

impl Progress {
    pub(crate) fn new(signal: Option<Arc<Signal>>) -> Arc<Self> {
        Arc::new(Self { state: Mutex::default(), signal })
    }

    /// A new one, on which the `Records` that are out have no effect.
    pub(crate) fn renewed(&self) -> Arc<Self> {
        Self::new(self.signal.clone())
    }

    /// Gives the serial of new `Records`, which end before the offset `end`.
    pub(crate) fn begin(&self, start: FetchPosition, end: i64) -> u64 {
        let state = &mut *lock(&self.state);
        state.serial += 1;
        state.open.push_back((state.serial, Unfinished { start, end }));
        state.given_through = end;
        state.serial
    }

    pub(crate) fn advance(&self, serial: u64, start: FetchPosition) {
        let state = &mut *lock(&self.state);
        let Some(index) = state.index_of(serial) else { return };
        let (_, unfinished) = &mut state.open[index];
        unfinished.start = unfinished.start.max(start);
        if unfinished.is_empty() {
            state.open.remove(index);
        }
    }

    pub(crate) fn end(&self, serial: u64, is_done: bool) {
        let mut state = lock(&self.state);
        let Some((_, dropped)) = state.index_of(serial).and_then(|index| state.open.remove(index)) else {
            return;
        };
        if is_done || state.excused == Some(serial) {
            return;
        }
        let is_lowest = state.abandoned.is_none_or(|earlier| dropped.start < earlier.start);
        let abandoned = state.abandoned.get_or_insert(dropped);
        abandoned.start = abandoned.start.min(dropped.start);
        abandoned.end = abandoned.end.max(dropped.end);
        if is_lowest {
            state.is_unreported = true;
            drop(state);
            self.raise();
        }
    }

    /// The first record that is not done, if there is one.
    pub(crate) fn first_unfinished(&self) -> Option<FetchPosition> {
        let state = lock(&self.state);
        let open = state.open.iter().map(|&(_, unfinished)| unfinished);
        open.chain(state.abandoned).map(|unfinished| unfinished.start).min()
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
