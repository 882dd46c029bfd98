//! One partition's batches, and the rules that keep them in order.

use std::sync::Arc;
use std::time::Instant;

use super::FailureCause;
use super::batch::{Batch, State};
use super::batch_queue::BatchQueue;
use super::producer_id::ProducerId;
use super::sequence::Sequence;
use super::settings::{REMEMBERED_BATCHES, Settings};
use crate::client::{Delivery, Key};
use crate::protocol::ErrorCode;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct PartitionId {
    /// The topic's slot.
    pub(super) topic: usize,
    pub(super) index: usize,
}

#[derive(Default)]
pub(super) struct Partition {
    /// Every batch that has not been reported, oldest first. One that is sent or retried keeps its place.
    pub(super) batches: BatchQueue,
    in_flight: usize,
    /// The connection to its leader.
    pub(super) route: Option<Key>,
    leader_epoch: Option<i32>,
    /// How often the leader or its epoch has changed.
    leadership: u32,
    /// The route in whose queue it stands.
    pub(super) listed_on: Option<Key>,
    /// Whether a batch may be sent while another is in flight.
    pub(super) pipelines: bool,
    pub(super) backoff_until: Option<Instant>,
    pub(super) last_error: Option<Arc<FailureCause>>,
    pub(super) last_offset: Option<i64>,
    pub(super) sequence: Sequence,
    /// The broker will not take the oldest batch with the numbers that it has.
    pub(super) must_renumber: bool,
    pub(super) is_halted: bool,
    /// The size of the last batch, as a guess at the next one's.
    pub(super) last_size: usize,
}

impl Partition {
    pub(super) fn set_leader(&mut self, route: Option<Key>, epoch: Option<i32>) {
        if (route, epoch) != (self.route, self.leader_epoch) {
            self.listed_on = self.listed_on.filter(|&listed| Some(listed) == route);
            (self.route, self.leader_epoch, self.leadership) =
                (route, epoch, self.leadership.wrapping_add(1));
            (self.pipelines, self.backoff_until) = (false, None);
        }
    }

    pub(super) fn has_in_flight(&self) -> bool {
        self.in_flight > 0
    }

    pub(super) fn queue_len(&self) -> usize {
        self.batches.len() - self.in_flight
    }

    /// The place of the batch to send next, if order allows one now. Backoff and linger are not looked at.
    pub(super) fn next_to_send(&self, settings: &Settings, ids: &ProducerId) -> Option<usize> {
        if self.in_flight > 0 && !self.pipelines {
            return None;
        }
        let place = self.batches.iter().position(Batch::is_unsent)?;
        let may_go = match (settings.is_idempotent, self.batches[place].stamp) {
            (false, _) => true,
            (true, Some(_)) => place == 0 && self.in_flight == 0,
            (true, None) => {
                let identity = ids.current()?;
                place == 0 || place < REMEMBERED_BATCHES && self.sequence.continues_under(identity)
            }
        };
        may_go.then_some(place)
    }

    pub(super) fn on_sent(&mut self, place: usize, request: u64, settings: &Settings) {
        let batch = &mut self.batches[place];
        batch.state = State::InFlight { request, leadership: self.leadership };
        batch.attempts = batch.attempts.saturating_add(1);
        self.in_flight += 1;
        // A broker that has nothing of ours takes any sequence, so a second batch could overtake a first that it
        // refuses. An idempotent producer therefore waits for an acknowledgement.
        self.pipelines |= !settings.is_idempotent && settings.max_in_flight > 1;
    }

    /// Takes back the batch that went in `request`, unless it has ended meanwhile. Gives its place, and whether
    /// the leader is still the one that it went to.
    pub(super) fn on_answered(&mut self, request: u64) -> Option<(usize, bool)> {
        let in_flight = self.batches.iter().enumerate().filter_map(|(place, batch)| match batch.state {
            State::InFlight { request, leadership } => Some((place, request, leadership)),
            _ => None,
        });
        let (place, _, leadership) =
            in_flight.take(self.in_flight).find(|&(_, other, _)| other == request)?;
        self.batches[place].state = State::Queued;
        self.in_flight -= 1;
        Some((place, leadership == self.leadership))
    }

    /// Fails those of the first `count` batches that have not ended, in flight or not.
    pub(super) fn fail_first(&mut self, count: usize, cause: &FailureCause) {
        for batch in self.batches.iter_mut().take(count).filter(|batch| !batch.has_ended()) {
            self.in_flight -= usize::from(!batch.is_unsent());
            batch.fail(cause.clone());
        }
        self.pipelines = false;
    }

    pub(super) fn fail_unsent(&mut self, cause: &FailureCause) {
        self.batches.iter_mut().filter(|batch| batch.is_unsent()).for_each(|batch| batch.fail(cause.clone()));
    }

    /// The oldest batch, if it has ended.
    pub(super) fn pop_ended(&mut self, settings: &Settings) -> Option<Batch> {
        if self.must_renumber && self.in_flight == 0 {
            self.drop_numbers();
        }
        self.batches.iter().next().filter(|batch| batch.has_ended())?;
        let batch = self.batches.remove(0)?;
        if let State::Stored(position) = batch.state {
            let last =
                position.base_offset.and_then(|base| base.checked_add(i64::from(batch.receipts.len()) - 1));
            (self.last_error, self.last_offset) = (None, last);
        }
        let ending = if let State::Stored(_) = batch.state { Ok(()) } else { Err(batch.delivery) };
        if let Some(stamp) = batch.stamp {
            self.sequence.on_ending(stamp, ending);
        }
        if ending.is_err() && settings.halt_on_failure && !batch.is_doomed {
            self.halt();
        }
        Some(batch)
    }

    fn halt(&mut self) {
        self.is_halted = true;
        self.batches.iter_mut().for_each(|batch| batch.is_doomed = true);
        self.fail_unsent(&FailureCause::Halted);
    }

    /// Lets the numbered batches start again under a new epoch. A copy of one that is stuck on an old connection
    /// could still land first, if the batch before it does, so such a batch fails rather than be stored twice.
    fn drop_numbers(&mut self) {
        let mut is_risky = self.sequence.gap_may_close();
        for batch in self.batches.iter_mut().filter(|batch| batch.is_unsent() && batch.stamp.is_some()) {
            is_risky = (is_risky || batch.is_doubtful_piece) && batch.delivery == Delivery::PerhapsWritten;
            batch.stamp = None;
            if is_risky {
                batch.fail(ErrorCode::OUT_OF_ORDER_SEQUENCE_NUMBER.into());
            }
        }
        self.sequence.break_off(Delivery::NotWritten);
        self.must_renumber = false;
    }
}
