//! Which records are out with the caller, and what has been said of them that no broker has heard.

use std::collections::{BTreeMap, VecDeque};
use std::ops::Range;
use std::sync::{Arc, Mutex};

use slab::Slab;

use super::Acknowledgement;
use crate::common::{TopicPartition, Uuid, lock, map_of};
use crate::fetch::Signal;

/// A partition as the share APIs name it.
pub(super) type PartitionId = (Uuid, i32);

/// In place of a session, for records that have come again since. What is said of them must not touch the new delivery.
const SUPERSEDED: u64 = 0;

/// Where records came from. Only that session can acknowledge them.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Origin {
    pub(super) session: u64,
    pub(super) topic_id: Uuid,
    pub(super) partition: TopicPartition,
}

impl Origin {
    pub(super) fn id(&self) -> PartitionId {
        (self.topic_id, self.partition.partition)
    }
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Verdict {
    /// No record has that offset.
    Gap,
    /// Of records that the caller never had, and so is not told about.
    Own(Acknowledgement),
    /// `commit` counts the commits that were made before it.
    Callers {
        what: Acknowledgement,
        commit: u64,
    },
    Renew,
}

impl Verdict {
    pub(super) fn code(self) -> i8 {
        match self {
            Self::Gap => 0,
            Self::Own(what) | Self::Callers { what, .. } => what as i8,
            Self::Renew => 4,
        }
    }
}

pub(super) type Entry = (Range<i64>, Verdict);

#[derive(Default)]
pub(super) struct Entries(pub(super) BTreeMap<Origin, Vec<Entry>>);

impl Entries {
    fn push(&mut self, origin: &Origin, offsets: Range<i64>, verdict: Verdict) {
        let Some(entries) = self.0.get_mut(origin) else {
            self.0.insert(origin.clone(), vec![(offsets, verdict)]);
            return;
        };
        match entries.last_mut() {
            Some((last, said)) if last.end == offsets.start && *said == verdict => last.end = offsets.end,
            _ => entries.push((offsets, verdict)),
        }
    }

    /// Puts each partition's ranges in order, and moves to `later` any that overlap. They can, if a response
    /// names a partition twice.
    fn untangle(&mut self, later: &mut Self) {
        for (origin, entries) in &mut self.0 {
            entries.sort_by_key(|(offsets, _)| offsets.start);
            entries.dedup_by(|(next, verdict), (kept, said)| {
                if next.start < kept.end {
                    later.push(origin, next.clone(), *verdict);
                } else if next.start == kept.end && verdict == said {
                    kept.end = next.end;
                } else {
                    return false;
                }
                true
            });
        }
    }

    pub(super) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub(super) fn are_renewals(&self) -> bool {
        self.0.values().flatten().any(|(_, verdict)| *verdict == Verdict::Renew)
    }

    /// Whether the commit with this number must wait for any of them.
    pub(super) fn hold_up(&self, number: u64) -> bool {
        let is_earlier =
            |(_, said): &Entry| matches!(said, Verdict::Callers { commit, .. } if *commit <= number);
        self.0.values().flatten().any(is_earlier)
    }
}

/// [`ShareRecords`](super::ShareRecords) on any thread share it with the consumer. It grows with the records that
/// are out, and nothing is fetched from a broker without taking its entries along.
pub(super) struct Ledger {
    state: Mutex<State>,
    signal: Arc<Signal>,
}

#[derive(Default)]
struct State {
    holds: Slab<Hold>,
    /// How many offsets are open in all the holds.
    held: usize,
    workload: Workload,
    unsent: Entries,
    commits: u64,
    may_have_renewals: bool,
    /// The first records that were dropped unacknowledged since the consumer last looked.
    dropped: Option<(TopicPartition, i64)>,
}

/// The records whose locks the application is working against. A renewal finishes one as far as its lock goes.
#[derive(Clone, Copy, Default)]
pub(super) struct Workload {
    pub(super) unfinished: usize,
    pub(super) finished: u64,
}

impl Workload {
    fn finish(&mut self, records: usize) {
        self.unfinished -= records;
        self.finished += records as u64;
    }
}

/// What one handle has yet to acknowledge.
struct Hold {
    origin: Origin,
    open: VecDeque<Range<i64>>,
    wants_renewal: bool,
    /// Its records are part of the workload.
    is_timed: bool,
}

impl Ledger {
    pub(super) fn new(signal: Arc<Signal>) -> Arc<Self> {
        Arc::new(Self { state: Mutex::default(), signal })
    }

    /// Gives the key of a new hold.
    pub(super) fn begin(&self, origin: Origin, open: VecDeque<Range<i64>>) -> usize {
        let state = &mut *lock(&self.state);
        let count = open.iter().map(len).sum::<usize>();
        state.held += count;
        state.workload.unfinished += count;
        state.holds.insert(Hold { origin, open, wants_renewal: false, is_timed: true })
    }

    /// Says whether that offset was open.
    pub(super) fn settle_one(&self, key: usize, offset: i64, what: Acknowledgement) -> bool {
        let state = &mut *lock(&self.state);
        let Hold { origin, open, is_timed, .. } = &mut state.holds[key];
        let place = open.partition_point(|offsets| offsets.end <= offset);
        let Some(offsets) = open.get_mut(place).filter(|offsets| offsets.start <= offset) else {
            return false;
        };
        let before = std::mem::replace(&mut offsets.start, offset + 1)..offset;
        if offsets.is_empty() {
            open.remove(place);
        }
        if !before.is_empty() {
            open.insert(place, before);
        }
        state.held -= 1;
        if *is_timed {
            state.workload.finish(1);
        }
        state.unsent.push(origin, offset..offset + 1, Verdict::Callers { what, commit: state.commits });
        self.signal.raise();
        true
    }

    /// Gives the first offset that was open.
    pub(super) fn settle_rest(&self, key: usize, what: Acknowledgement) -> Option<i64> {
        let state = &mut *lock(&self.state);
        let Hold { origin, open, is_timed, .. } = &mut state.holds[key];
        let first = open.front()?.start;
        for offsets in open.drain(..) {
            state.held -= len(&offsets);
            if *is_timed {
                state.workload.finish(len(&offsets));
            }
            state.unsent.push(origin, offsets, Verdict::Callers { what, commit: state.commits });
        }
        self.signal.raise();
        Some(first)
    }

    pub(super) fn renew(&self, key: usize) {
        let state = &mut *lock(&self.state);
        state.may_have_renewals = true;
        let hold = &mut state.holds[key];
        if std::mem::take(&mut hold.is_timed) {
            state.workload.finish(hold.open.iter().map(len).sum());
        }
        if !std::mem::replace(&mut hold.wants_renewal, true) {
            self.signal.raise();
        }
    }

    pub(super) fn may_have_renewals(&self) -> bool {
        lock(&self.state).may_have_renewals
    }

    /// Some offsets have been acquired again, so the lock on any earlier delivery of them has run out.
    pub(super) fn supersede(&self, origin: &Origin, has_come_again: impl Fn(&Range<i64>) -> bool) {
        let state = &mut *lock(&self.state);
        for (_, hold) in &mut state.holds {
            if hold.origin == *origin && hold.open.iter().any(&has_come_again) {
                hold.origin.session = SUPERSEDED;
            }
        }
        for (offsets, verdict) in state.unsent.0.remove(origin).into_iter().flatten() {
            let session = if has_come_again(&offsets) { SUPERSEDED } else { origin.session };
            state.unsent.push(&Origin { session, ..origin.clone() }, offsets, verdict);
        }
    }

    pub(super) fn end(&self, key: usize) {
        let dropped = self.settle_rest(key, Acknowledgement::Release);
        let state = &mut *lock(&self.state);
        let hold = state.holds.remove(key);
        if let Some(offset) = dropped {
            state.dropped.get_or_insert((hold.origin.partition, offset));
            self.signal.raise();
        }
    }

    /// For offsets that are not returned to the application.
    pub(super) fn note(&self, origin: &Origin, offsets: Range<i64>, verdict: Verdict) {
        if !offsets.is_empty() {
            lock(&self.state).unsent.push(origin, offsets, verdict);
        }
    }

    pub(super) fn held(&self) -> usize {
        lock(&self.state).held
    }

    pub(super) fn workload(&self) -> Workload {
        lock(&self.state).workload
    }

    /// The locks on all that is held have expired, so those records must not keep others from being fetched.
    pub(super) fn write_off_workload(&self) {
        let state = &mut *lock(&self.state);
        state.workload.unfinished = 0;
        for (_, hold) in &mut state.holds {
            hold.is_timed = false;
        }
    }

    /// Whether a session has records out, or entries unsent.
    pub(super) fn needs(&self, session: u64) -> bool {
        let state = lock(&self.state);
        state.holds.iter().any(|(_, hold)| hold.origin.session == session && !hold.open.is_empty())
            || state.unsent.0.keys().any(|origin| origin.session == session)
    }

    pub(super) fn has_unsent(&self, is_meant: impl Fn(&Origin) -> bool) -> bool {
        lock(&self.state).unsent.0.keys().any(is_meant)
    }

    pub(super) fn take_unsent(&self, is_meant: impl Fn(&Origin) -> bool) -> Entries {
        let unsent = &mut lock(&self.state).unsent;
        let mut taken = Entries(map_of(unsent.0.extract_if(.., |origin, _| is_meant(origin))));
        taken.untangle(unsent);
        taken
    }

    /// They are made only now, so that none names a record that has been acknowledged since.
    pub(super) fn take_renewals(&self, is_meant: impl Fn(&Origin) -> bool) -> Entries {
        let state = &mut *lock(&self.state);
        let mut taken = Entries::default();
        if std::mem::take(&mut state.may_have_renewals) {
            for (_, hold) in state.holds.iter_mut().filter(|(_, hold)| hold.wants_renewal) {
                hold.wants_renewal = !is_meant(&hold.origin);
                state.may_have_renewals |= hold.wants_renewal;
                for offsets in hold.open.iter().filter(|_| !hold.wants_renewal) {
                    taken.push(&hold.origin, offsets.clone(), Verdict::Renew);
                }
            }
            taken.untangle(&mut Entries::default());
        }
        taken
    }

    pub(super) fn take_dropped(&self) -> Option<(TopicPartition, i64)> {
        if self.signal.take() { lock(&self.state).dropped.take() } else { None }
    }

    /// Returns the number of a commit that covers all that has been said so far.
    pub(super) fn commit(&self) -> u64 {
        let state = &mut *lock(&self.state);
        state.commits += 1;
        state.commits - 1
    }

    pub(super) fn holds_up(&self, commit: u64) -> bool {
        lock(&self.state).unsent.hold_up(commit)
    }
}

pub(super) fn len(offsets: &Range<i64>) -> usize {
    (offsets.end - offsets.start) as usize
}
