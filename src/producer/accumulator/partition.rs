//! One partition's batches, and the rules that keep them in order.

use std::sync::Arc;
use std::time::Instant;

use bytes::Bytes;
use fastrand::Rng;

use super::batch::{Batch, Entry, State};
use super::batch_queue::BatchQueue;
use super::setback::{Answer, Objection, Setback};
use crate::client::{Delivery, Key};
use crate::common::after;
use crate::producer::FailureCause;
use crate::producer::idempotence::{Identity, Sequence};
use crate::producer::settings::{JAVAS_BATCH_SIZE, REMEMBERED_BATCHES, Settings};
use crate::protocol::ErrorCode;
use crate::record::{Compressor, RecordBatchBuilder};

#[derive(Default)]
pub(crate) struct Partition {
    /// Every batch that has not been reported, oldest first. One that is sent or retried keeps its place.
    pub(super) batches: BatchQueue,
    in_flight: usize,
    leader: Leader,
    /// Whether a batch may be sent while another is in flight.
    pipelines: bool,
    backoff_until: Option<Instant>,
    last_error: Option<Arc<FailureCause>>,
    last_offset: Option<i64>,
    sequence: Sequence,
    /// Why the broker will not take the batches with the sequence numbers that they have.
    must_renumber: Option<Arc<FailureCause>>,
    is_halted: bool,
    /// The size of the last batch, as a guess at the next one's.
    pub(super) last_size: usize,
    /// The largest batch that the broker has stored since it last found one too large.
    largest_stored: usize,
}

#[derive(Default)]
struct Leader {
    /// The connection to it.
    route: Option<Key>,
    epoch: Option<i32>,
    /// How often either has changed.
    changes: u32,
}

/// What a response to one batch calls for, beyond the partition itself.
#[derive(Default)]
pub(crate) struct Verdict {
    /// The batch is stored, and this is the connection to its partition's leader.
    pub(crate) stored_on: Option<Key>,
    /// The batch at this place is too large, and is to be split.
    pub(crate) split_at: Option<usize>,
    /// The broker takes nothing under this producer id.
    pub(crate) refused_id: Option<i64>,
    /// The leader lacks records that were acknowledged. This is the last offset that was, if it is known.
    pub(crate) loss_after: Option<Option<i64>>,
}

impl Partition {
    #[inline(always)]
    pub(crate) fn route(&self) -> Option<Key> {
        self.leader.route
    }

    pub(crate) fn set_leader(&mut self, route: Option<Key>, epoch: Option<i32>) {
        if (route, epoch) != (self.leader.route, self.leader.epoch) {
            self.leader = Leader { route, epoch, changes: self.leader.changes.wrapping_add(1) };
            self.pipelines = false;
            self.backoff_until = None;
        }
    }

    /// A broker forgets a producer that has long been idle, so an idle partition starts with one batch again.
    pub(super) fn on_metadata_update(&mut self) {
        self.pipelines &= !self.batches.is_empty();
    }

    /// How many batches it has, in flight or not.
    pub(crate) fn queued(&self) -> usize {
        self.batches.len()
    }

    /// How many batches are not in flight.
    pub(crate) fn unsent(&self) -> usize {
        self.batches.len() - self.in_flight
    }

    /// What its batches count for in the budget.
    pub(crate) fn charge(&self) -> usize {
        self.batches.charge()
    }

    pub(crate) fn batch(&self, place: usize) -> &Batch {
        &self.batches[place]
    }

    /// Whether its newest batch is open, and has room for this record within its limit.
    pub(crate) fn newest_takes(&self, entry: &Entry<'_>) -> bool {
        self.batches.back().and_then(|batch| batch.size_with(entry)).is_some()
    }

    /// Like `newest_takes`, by a quick bound on the record's size.
    #[inline(always)]
    pub(crate) fn surely_takes(&self, entry: &Entry<'_>, batch_size: usize) -> bool {
        let bound = RecordBatchBuilder::max_size_alone(&entry.fields);
        self.batches.back().is_some_and(|batch| batch.is_open() && batch.size + bound <= batch_size)
    }

    pub(crate) fn backoff_end(&self, now: Instant) -> Option<Instant> {
        self.backoff_until.filter(|&until| now < until)
    }

    pub(super) fn last_error(&self) -> Option<&Arc<FailureCause>> {
        self.last_error.as_ref()
    }

    pub(super) fn is_halted(&self) -> bool {
        self.is_halted
    }

    pub(super) fn resume(&mut self) {
        self.is_halted = false;
    }

    /// The place of the batch to send next, if order allows one now. Backoff and linger are not looked at.
    pub(super) fn next_to_send(&self, settings: &Settings, identity: Option<Identity>) -> Option<usize> {
        if self.in_flight > 0 && !self.pipelines {
            return None;
        }
        let place = self.batches.iter().position(Batch::is_unsent)?;
        let may_go = match (settings.is_idempotent, self.batches[place].stamp) {
            (false, _) => !(settings.has_default_batch_size && self.may_split_before(place)),
            (true, Some(_)) => place == 0 && self.in_flight == 0,
            (true, None) => {
                let identity = identity?;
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
        earlier
            .any(|batch| !batch.has_finished() && batch.receipts.len() > 1 && batch.wire_size() > safe_size)
    }

    /// Whether the batch at `place` has yet to be numbered, and only a new epoch would let it be.
    pub(crate) fn needs_new_epoch(&self, place: usize, identity: Identity) -> bool {
        self.batches[place].stamp.is_none() && self.sequence.is_broken_under(identity)
    }

    /// Numbers the closed batch at `place` if it needs that, and returns the bytes that go in `request`.
    pub(super) fn send(
        &mut self,
        place: usize,
        request: u64,
        identity: Option<Identity>,
        compressor: &mut Compressor,
        settings: &Settings,
    ) -> Bytes {
        let batch = &mut self.batches[place];
        debug_assert!(matches!(batch.state, State::Queued));
        let stamp = identity.filter(|_| batch.stamp.is_none()).map(|identity| {
            // The broker has nothing under a new id, so it would let a second batch overtake a first that it refuses.
            self.pipelines &= self.sequence.producer_id() == Some(identity.id);
            let stamp = self.sequence.next_stamp(batch.receipts.len(), identity);
            if settings.is_transactional { stamp.in_transaction() } else { stamp }
        });
        batch.state = State::InFlight { request, leadership: self.leader.changes };
        batch.attempts = batch.attempts.saturating_add(1);
        self.in_flight += 1;
        // A broker that has nothing of ours takes any sequence, so a second batch could overtake a first that it
        // refuses. An idempotent producer therefore waits for an acknowledgement.
        self.pipelines |= !settings.is_idempotent && settings.max_in_flight > 1;
        batch.seal(compressor, stamp)
    }

    /// How many records its batch in that request has, unless it has none there any more.
    pub(crate) fn records_in(&self, request: u64) -> Option<u32> {
        self.find_in_flight(request).map(|(place, _)| self.batches[place].receipts.len())
    }

    /// Does nothing if it has no batch in that request any more.
    pub(super) fn on_answer(
        &mut self,
        request: u64,
        answer: Answer,
        settings: &Settings,
        rng: &mut Rng,
        now: Instant,
    ) -> Verdict {
        let Some((place, is_same_leader)) = self.find_in_flight(request) else { return Verdict::default() };
        let batch = &mut self.batches[place];
        batch.state = State::Queued;
        self.in_flight -= 1;
        match answer {
            Ok(position) => {
                batch.state = State::Stored(position);
                self.largest_stored = self.largest_stored.max(batch.wire_size());
                self.pipelines |= is_same_leader && settings.max_in_flight > 1;
                Verdict { stored_on: self.leader.route, ..Verdict::default() }
            }
            Err(setback) => {
                // A retry that goes to another leader need not wait.
                let delay = is_same_leader.then(|| settings.retry_backoff.delay(batch.attempts - 1, rng));
                let retry_at = self.backoff_end(now).or(delay.map(|delay| after(now, delay)));
                self.on_setback(place, setback, retry_at, settings)
            }
        }
    }

    /// Returns the place of the batch that went in `request`, and whether the leader is still the one that it went to.
    fn find_in_flight(&self, request: u64) -> Option<(usize, bool)> {
        let in_flight = self.batches.iter().enumerate().filter_map(|(place, batch)| match batch.state {
            State::InFlight { request, leadership } => Some((place, request, leadership)),
            _ => None,
        });
        let (place, _, leadership) =
            in_flight.take(self.in_flight).find(|&(_, other, _)| other == request)?;
        Some((place, leadership == self.leader.changes))
    }

    /// Decides between a retry, a split, new sequence numbers and failure.
    fn on_setback(
        &mut self,
        place: usize,
        setback: Setback,
        retry_at: Option<Instant>,
        settings: &Settings,
    ) -> Verdict {
        let batch = &mut self.batches[place];
        let code = setback.cause.code();
        let mut verdict = Verdict::default();
        self.pipelines = false;
        if setback.delivery == Delivery::PerhapsWritten {
            batch.delivery = setback.delivery;
        }
        // Only its coordinator can give a transactional producer another identity.
        let may_be_cured =
            |objection: &Objection| *objection != Objection::Identity || !settings.is_transactional;
        let objection = batch.stamp.and(setback.objection).filter(may_be_cured);
        let is_repeat = self.last_error.as_ref().is_some_and(|last| last.code() == code);
        // Behind another batch, an objection only shows that the other has not landed yet.
        let is_stuck = place == 0 && objection.is_some_and(|it| it != Objection::Unclear || is_repeat);
        if let Some(stamp) = batch.stamp.filter(|_| is_stuck && !settings.is_transactional) {
            self.must_renumber = Some(Arc::new(setback.cause.clone()));
            // A new epoch is better where it will do, since it fences copies that are stuck on old connections. But a
            // broker that refuses the start of a sequence, and has nothing of it, would refuse the next epoch's too.
            let refuses_start = stamp.base_sequence == 0 && batch.delivery == Delivery::NotWritten;
            verdict.refused_id =
                (objection == Some(Objection::Identity) || refuses_start).then_some(stamp.id);
        }
        let is_loss = is_stuck
            && code == Some(ErrorCode::OUT_OF_ORDER_SEQUENCE_NUMBER)
            && self.sequence.follows_stored_batch()
            && !batch.is_doubtful_piece;
        verdict.loss_after = is_loss.then_some(self.last_offset);

        let is_too_large =
            matches!(code, Some(ErrorCode::MESSAGE_TOO_LARGE | ErrorCode::RECORD_LIST_TOO_LARGE));
        let may_split = is_too_large && batch.receipts.len() > 1 && batch.prepare_split();
        let may_retry = (setback.is_retriable || objection.is_some())
            && batch.attempts <= settings.retries
            && !(is_loss && settings.halt_on_failure)
            && !(is_stuck && settings.is_transactional);
        if batch.is_doomed && (may_split || may_retry) {
            batch.fail(FailureCause::Halted);
        } else if may_split {
            self.largest_stored = 0;
            verdict.split_at = Some(place);
        } else if may_retry {
            self.backoff_until = retry_at;
            if place == 0 || self.last_error.is_none() {
                self.last_error = Some(Arc::new(setback.cause));
            }
        } else {
            // If the broker blames single records, the others have failed only by being in their batch.
            let blames_some = !setback.blamed.records.is_empty();
            batch.fail_with(
                code.filter(|_| blames_some).map_or(setback.cause, FailureCause::SharedBatch),
                setback.blamed,
            );
        }
        verdict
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

    pub(crate) fn fail_at(&mut self, place: usize, cause: FailureCause) {
        debug_assert!(self.batches[place].is_unsent());
        self.batches[place].fail(cause);
    }

    /// Fails those of the first `count` batches that have not finished, in flight or not.
    pub(super) fn fail_first(&mut self, count: usize, cause: &FailureCause) {
        for batch in self.batches.iter_mut().take(count).filter(|batch| !batch.has_finished()) {
            self.in_flight -= usize::from(!batch.is_unsent());
            batch.fail(cause.clone());
        }
        self.pipelines = false;
    }

    /// Fails the batches that `picks` takes, of those that are not in flight.
    pub(super) fn fail_unsent(&mut self, cause: &FailureCause, picks: impl Fn(&Batch) -> bool) {
        for batch in self.batches.iter_mut().filter(|batch| batch.is_unsent() && picks(batch)) {
            batch.fail(cause.clone());
        }
    }

    /// The oldest batch, if it has finished.
    pub(super) fn pop_finished(&mut self, settings: &Settings) -> Option<Batch> {
        if let Some(cause) = self.must_renumber.take_if(|_| self.in_flight == 0) {
            self.drop_numbers(&cause, settings);
        }
        self.batches.iter().next().filter(|batch| batch.has_finished())?;
        let batch = self.batches.remove(0)?;
        if let State::Stored(position) = batch.state {
            self.last_error = None;
            self.last_offset =
                position.base_offset.and_then(|base| base.checked_add(i64::from(batch.receipts.len()) - 1));
        }
        let is_stored = matches!(batch.state, State::Stored(_));
        if let Some(stamp) = batch.stamp {
            self.sequence.on_finished(stamp, is_stored);
        }
        if !is_stored && settings.halt_on_failure && !batch.is_doomed {
            self.halt();
        }
        Some(batch)
    }

    fn halt(&mut self) {
        self.is_halted = true;
        for batch in self.batches.iter_mut() {
            batch.is_doomed = true;
        }
        self.fail_unsent(&FailureCause::Halted, |_| true);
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
