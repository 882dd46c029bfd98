//! One partition's batches, and the rules that keep them in order.

use std::sync::Arc;
use std::time::Instant;

use super::FailureCause;
use super::batch::{Batch, State};
use super::batch_queue::BatchQueue;
use super::event::Position;
use super::producer_id::ProducerId;
use super::sequence::Sequence;
use super::settings::{JAVAS_BATCH_SIZE, REMEMBERED_BATCHES, Settings};
use crate::client::{Delivery, Key};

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
    /// Why the broker will not take the batches with the numbers that they have.
    pub(super) must_renumber: Option<Arc<FailureCause>>,
    pub(super) is_halted: bool,
    /// The size of the last batch, as a guess at the next one's.
    pub(super) last_size: usize,
    /// The largest batch that the broker has stored since it last found one too large.
    pub(super) largest_stored: usize,
    /// What it counts for in a route's backlog.
    pub(super) backlog: Option<(Key, usize)>,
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
            (false, _) => !(settings.has_default_batch_size && self.may_split_before(place)),
            (true, Some(_)) => place == 0 && self.in_flight == 0,
            (true, None) => {
                let identity = ids.current()?;
                place == 0 || place < REMEMBERED_BATCHES && self.sequence.continues_under(identity)
            }
        };
        may_go.then_some(place)
    }

    /// Whether a batch in flight may come back as too large. With no sequence numbers to stop it, one that was sent behind
    /// it would overtake its pieces.
    fn may_split_before(&self, place: usize) -> bool {
        let safe_size = self.largest_stored.min(JAVAS_BATCH_SIZE);
        let mut earlier = self.batches.iter().take(place);
        earlier.any(|batch| !batch.has_ended() && batch.receipts.len() > 1 && batch.wire_size() > safe_size)
    }

    pub(super) fn on_stored(&mut self, place: usize, position: Position) {
        let batch = &mut self.batches[place];
        batch.state = State::Stored(position);
        self.largest_stored = self.largest_stored.max(batch.wire_size());
    }

    /// The cluster was replaced, or the topic was created again. Its sequence numbers mean nothing in the new log.
    pub(super) fn on_new_log(&mut self, may_keep_numbers: bool) {
        // A new cluster may give out the very id and epoch that the old sequence was under.
        self.sequence = Sequence::default();
        // A batch that may be in the new log already must keep its numbers or fail, and only the same cluster knows them.
        let is_in_doubt = self.batches.iter().any(|batch| batch.delivery == Delivery::PerhapsWritten);
        let keeps_numbers = may_keep_numbers && is_in_doubt;
        if !keeps_numbers && !self.batches.is_empty() {
            self.must_renumber = Some(Arc::new(FailureCause::Replaced));
        }
        self.pipelines = false;
        self.last_offset = None;
        self.largest_stored = 0;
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
        if let Some(cause) = self.must_renumber.take_if(|_| self.in_flight == 0) {
            self.drop_numbers(&cause, settings);
        }
        self.batches.iter().next().filter(|batch| batch.has_ended())?;
        let batch = self.batches.remove(0)?;
        if let State::Stored(position) = batch.state {
            let last =
                position.base_offset.and_then(|base| base.checked_add(i64::from(batch.receipts.len()) - 1));
            (self.last_error, self.last_offset) = (None, last);
        }
        let is_stored = matches!(batch.state, State::Stored(_));
        if let Some(stamp) = batch.stamp {
            self.sequence.on_ending(stamp, is_stored);
        }
        if !is_stored && settings.halt_on_failure && !batch.is_doomed {
            self.halt();
        }
        Some(batch)
    }

    fn halt(&mut self) {
        self.is_halted = true;
        self.batches.iter_mut().for_each(|batch| batch.is_doomed = true);
        self.fail_unsent(&FailureCause::Halted);
    }

    /// Lets the numbered batches start again under a new epoch or producer id. Under new numbers no broker would know a
    /// batch for a duplicate, so one that may have been written fails. So do those of a transaction, which is over.
    fn drop_numbers(&mut self, cause: &FailureCause, settings: &Settings) {
        for batch in self.batches.iter_mut().filter(|batch| batch.is_unsent() && batch.stamp.is_some()) {
            batch.stamp = None;
            if batch.delivery == Delivery::PerhapsWritten || settings.is_transactional {
                batch.fail(cause.clone());
            }
        }
        self.sequence.break_off();
    }
}
