//! [`Run`]: the results of the records of one `send_all`.

use std::task::Waker;

use super::outcome::{Failure, Outcome};
use super::waiters::Waiters;

/// Marks the tag of a record in a run. The run's key and the record's place follow it.
const IN_RUN: u64 = 1 << 63;
const PLACE_BITS: u32 = 36;

/// Which record of which run a tag of ours stands for.
#[derive(Clone, Copy)]
pub(super) struct Member {
    pub(super) run: usize,
    pub(super) place: usize,
}

impl Member {
    #[inline]
    pub(super) fn of(tag: u64) -> Option<Self> {
        let run = ((tag & !IN_RUN) >> PLACE_BITS) as usize;
        let place = (tag % (1 << PLACE_BITS)) as usize;
        (tag & IN_RUN != 0).then_some(Self { run, place })
    }

    #[inline]
    pub(super) fn tag(self) -> u64 {
        IN_RUN | (self.run as u64) << PLACE_BITS | self.place as u64
    }
}

enum Progress {
    /// With the tag that the caller gave the record.
    Open {
        tag: u64,
    },
    Ended(Outcome),
    /// It has failed, and the failure has gone to those that nobody awaits.
    Reported,
}

pub(super) struct Run {
    /// Those that have been accepted so far, in order.
    records: Vec<Progress>,
    open: usize,
    waker: Option<Waker>,
    is_abandoned: bool,
}

impl Run {
    pub(super) fn with_capacity(records: usize) -> Self {
        Self { records: Vec::with_capacity(records), open: 0, waker: None, is_abandoned: false }
    }

    #[inline]
    pub(super) fn len(&self) -> usize {
        self.records.len()
    }

    #[inline]
    pub(super) fn has_ended(&self) -> bool {
        self.open == 0
    }

    /// Whether nothing will ask for it again.
    #[inline]
    pub(super) fn is_spent(&self) -> bool {
        self.is_abandoned && self.has_ended()
    }

    #[inline]
    pub(super) fn on_accepted(&mut self, tag: u64) {
        self.records.push(Progress::Open { tag });
        self.open += 1;
    }

    /// The caller's own tag for a record, unless that has ended.
    pub(super) fn open_tag(&self, place: usize) -> Option<u64> {
        if let Progress::Open { tag } = self.records[place] { Some(tag) } else { None }
    }

    /// Returns the failure, if it is one and nobody will read it here.
    #[inline]
    pub(super) fn end(&mut self, place: usize, outcome: Outcome, waiters: &mut Waiters) -> Option<Failure> {
        self.open -= 1;
        if self.has_ended() {
            waiters.due.extend(self.waker.take());
        }
        self.records[place] = Progress::Ended(outcome);
        if self.is_abandoned { self.records[place].take_failure() } else { None }
    }

    pub(super) fn wake_at_end(&mut self, waker: &Waker, waiters: &mut Waiters) {
        if !self.waker.as_ref().is_some_and(|known| known.will_wake(waker)) {
            waiters.spent.extend(self.waker.replace(waker.clone()));
        }
    }

    /// Returns the failures so far.
    pub(super) fn abandon(&mut self, waiters: &mut Waiters) -> Vec<Failure> {
        self.is_abandoned = true;
        waiters.spent.extend(self.waker.take());
        self.records.iter_mut().filter_map(Progress::take_failure).collect()
    }

    /// For a run that has ended, and was not abandoned.
    pub(super) fn into_outcomes(self) -> impl Iterator<Item = Outcome> {
        self.records.into_iter().map(|record| match record {
            Progress::Ended(outcome) => outcome,
            Progress::Open { .. } | Progress::Reported => unreachable!("each record has its result"),
        })
    }

    pub(super) fn has_failures(&self) -> bool {
        self.records.iter().any(|record| matches!(record, Progress::Ended(Err(_))))
    }
}

impl Progress {
    fn take_failure(&mut self) -> Option<Failure> {
        match std::mem::replace(self, Self::Reported) {
            Self::Ended(Err(failure)) => Some(*failure),
            other => {
                *self = other;
                None
            }
        }
    }
}
