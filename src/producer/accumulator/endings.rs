//! How a batch ends: by an answer, a timeout or a failure that is not its own.

use std::sync::Arc;
use std::time::{Duration, Instant};

use super::{RecordAccumulator, partition_in};
use crate::client::{Delivery, NetworkClient, TopicMetadata};
use crate::common::{after, earliest};
use crate::producer::answer::{Answer, Objection, Setback};
use crate::producer::batch::{Batch, BatchId, State};
use crate::producer::event::Claimed;
use crate::producer::outbox::Ending;
use crate::producer::partition::PartitionId;
use crate::producer::{Delivered, Event, Failed, FailureCause};
use crate::protocol::ErrorCode;

impl RecordAccumulator {
    /// Does nothing if the partition has no batch in that request any more. `answer` is given its record count.
    pub(in crate::producer) fn on_answer(
        &mut self,
        id: PartitionId,
        request: u64,
        answer: impl FnOnce(u32) -> Answer,
    ) {
        let Some(partition) = partition_in(&mut self.topics, id) else { return };
        let Some((place, is_same_leader)) = partition.on_answered(request) else { return };
        match answer(partition.batches[place].receipts.len()) {
            Ok(position) => {
                partition.on_stored(place, position);
                partition.pipelines |= is_same_leader && self.settings.max_in_flight > 1;
                if let Some(route) = partition.route.and_then(|key| self.routes.by_key.get_mut(&key)) {
                    route.backlog.on_acknowledged(self.now);
                }
            }
            Err(setback) => self.on_setback(id, place, is_same_leader, setback),
        }
        self.settle(id);
    }

    fn on_setback(&mut self, id: PartitionId, place: usize, is_same_leader: bool, setback: Setback) {
        let topic = &mut self.topics[id.topic];
        let partition = &mut topic.partitions[id.index];
        let (batch, code) = (&mut partition.batches[place], setback.cause.code());
        log::debug!("a batch for topic {}, partition {}: {}", topic.handle, id.index, setback.cause);
        partition.pipelines = false;
        if setback.delivery == Delivery::PerhapsWritten {
            batch.delivery = setback.delivery;
        }
        // Only its coordinator can give a transactional producer another identity.
        let may_be_cured =
            |objection: &Objection| *objection != Objection::Identity || !self.settings.is_transactional;
        let objection = batch.stamp.and(setback.objection).filter(may_be_cured);
        let is_repeat = partition.last_error.as_ref().is_some_and(|last| last.code() == code);
        // Behind another batch, an objection only shows that the other has not landed yet.
        let is_stuck = place == 0 && objection.is_some_and(|it| it != Objection::Unclear || is_repeat);
        if let Some(stamp) = batch.stamp.filter(|_| is_stuck && !self.settings.is_transactional) {
            partition.must_renumber = Some(Arc::new(setback.cause.clone()));
            // A new epoch is better where it will do, since it fences copies that are stuck on old connections. But a
            // broker that refuses the start of a sequence, and has nothing of it, would refuse the next epoch's too.
            let refuses_start = stamp.base_sequence == 0 && batch.delivery == Delivery::NotWritten;
            if objection == Some(Objection::Identity) || refuses_start {
                self.ids.give_up(stamp.id);
            }
        }
        let is_loss = is_stuck
            && code == Some(ErrorCode::OUT_OF_ORDER_SEQUENCE_NUMBER)
            && partition.sequence.follows_stored_batch()
            && !batch.is_doubtful_piece;

        let is_too_large =
            matches!(code, Some(ErrorCode::MESSAGE_TOO_LARGE | ErrorCode::RECORD_LIST_TOO_LARGE));
        let may_split = is_too_large && batch.receipts.len() > 1;
        let may_retry = (setback.is_retriable || objection.is_some())
            && batch.attempts <= self.settings.retries
            && !(is_loss && self.settings.halt_on_failure)
            && !(is_stuck && self.settings.is_transactional);
        if batch.is_doomed && (may_split || may_retry) {
            batch.fail(FailureCause::Halted);
        } else if may_split {
            return self.split(id, place);
        } else if may_retry {
            if is_same_leader {
                let delay = self.settings.retry_backoff.delay(batch.attempts - 1, &mut self.rng);
                partition.backoff_until.get_or_insert(after(self.now, delay));
            }
            if place == 0 || partition.last_error.is_none() {
                partition.last_error = Some(Arc::new(setback.cause));
            }
        } else {
            let shared = code
                .filter(|_| !setback.blamed.records.is_empty())
                .map_or(setback.cause, FailureCause::SharedBatch);
            batch.fail_with(shared, setback.blamed);
        }
        if is_loss {
            let (topic, last_offset) = (topic.handle.clone(), partition.last_offset);
            log::warn!(
                "the leader of topic {topic}, partition {}, lacks records that were acknowledged",
                id.index
            );
            self.announce(Event::PossibleLoss { topic, partition: id.index as i32, last_offset }, 0);
        }
    }

    /// Reports the batches at the front of a partition that have ended, and lines up the next.
    pub(super) fn settle(&mut self, id: PartitionId) {
        while let Some(batch) = partition_in(&mut self.topics, id).and_then(|it| it.pop_ended(&self.settings))
        {
            self.ledger.placed.remove(&batch.id);
            self.report(id.topic, batch);
            // Any record that waits for metadata may be this partition's.
            if self.topics[id.topic].partitions[id.index].is_halted {
                self.fail_waiting(id.topic, &FailureCause::Halted, |_| true);
            }
        }
        self.schedule(id);
    }

    fn report(&mut self, slot: usize, mut batch: Batch) {
        let (topic, count) = (self.topics[slot].handle.clone(), u64::from(batch.receipts.len()));
        self.guessed_bytes -= batch.guessed;
        let (event, charge) = match std::mem::replace(&mut batch.state, State::Queued) {
            State::Stored(position) => {
                self.recorder.records_delivered += count;
                self.recorder.delivery_time.record(self.now - batch.id.origin.created);
                batch.release_body(&mut self.pool);
                let charge = size_of::<Ending>() + batch.receipts.capacity();
                self.pool.release(batch.charge() - charge);
                let (partition, claimed) = (batch.partition.unwrap_or(-1), Claimed::default());
                (
                    Event::Delivered(Delivered {
                        topic,
                        partition,
                        position,
                        receipts: batch.receipts,
                        claimed,
                    }),
                    charge,
                )
            }
            State::Failed(errors) => {
                self.recorder.records_failed += count;
                if self.settings.is_transactional {
                    let blamed = errors.blamed.errors.first();
                    self.enlistment.on_failure(&blamed.unwrap_or(&errors.shared).cause);
                    self.enlistment.has_gap |= batch.stamp.is_some();
                }
                self.pool.charge(errors.blamed.size());
                let (charge, records) = (batch.charge() + errors.blamed.size(), batch.take_records());
                let (partition, receipts, claimed) = (batch.partition, batch.receipts, Claimed::default());
                (Event::Failed(Failed { topic, partition, errors, records, receipts, claimed }), charge)
            }
            _ => unreachable!("only a batch that has ended is reported"),
        };
        self.endings.push_back(Ending { event, listeners: batch.listeners, charge });
    }

    /// Queues an event that is no batch's. It holds `bytes` beside itself.
    pub(in crate::producer) fn announce(&mut self, event: Event, bytes: usize) {
        let charge = size_of::<Ending>() + bytes;
        self.pool.charge(charge);
        self.endings.push_back(Ending { event, listeners: Vec::new(), charge });
    }

    /// Fails those of a topic's waiting batches that `picks` takes.
    pub(super) fn fail_waiting(&mut self, slot: usize, cause: &FailureCause, picks: impl Fn(&Batch) -> bool) {
        let mut kept = 0;
        while let topic = &mut self.topics[slot]
            && let Some(found) = topic.waiting.find_from(kept, |batch| topic.is_halted || picks(batch))
            && let Some(mut batch) = topic.waiting.remove(found)
        {
            kept = found;
            batch.fail(if picks(&batch) { cause.clone() } else { FailureCause::Halted });
            topic.is_halted = self.settings.halt_on_failure;
            self.ledger.waiting.remove(&batch.id);
            self.waiting_bytes -= batch.charge();
            self.report(slot, batch);
        }
        self.review_waiting(slot);
    }

    pub(in crate::producer) fn fail_all_waiting(&mut self, cause: &FailureCause) {
        while let Some((_, &slot)) = self.ledger.waiting.first_key_value() {
            self.fail_waiting(slot, cause, |_| true);
        }
    }

    pub(in crate::producer) fn fail_all(&mut self, cause: &FailureCause) {
        while let Some((_, &id)) = self.ledger.placed.first_key_value() {
            self.topics[id.topic].partitions[id.index].fail_first(usize::MAX, cause);
            self.settle(id);
        }
        self.fail_all_waiting(cause);
        self.timers.clear();
        self.wanted.clear();
    }

    /// The timeout of a record that waits for metadata, and the name of its setting.
    fn waiting_timeout(&self) -> (Duration, &'static str) {
        (self.settings.metadata_timeout, "metadata_timeout")
            .min((self.settings.delivery_timeout, "delivery_timeout"))
    }

    pub(in crate::producer) fn next_expiry(&self) -> Option<Instant> {
        let placed = self
            .ledger
            .placed
            .keys()
            .next()
            .map(|id| after(id.origin.created, self.settings.delivery_timeout));
        let waiting =
            self.ledger.waiting.keys().next().map(|id| after(id.origin.created, self.waiting_timeout().0));
        earliest([placed, waiting])
    }

    pub(super) fn expire(&mut self, client: &NetworkClient) {
        let now = self.now;
        let is_over = |id: &BatchId, timeout: Duration| after(id.origin.created, timeout) <= now;
        let timeout = self.settings.delivery_timeout;
        while let Some((&oldest, &id)) = self.ledger.placed.first_key_value()
            && is_over(&oldest, timeout)
        {
            let cause = FailureCause::TimedOut {
                setting: "delivery_timeout",
                timeout,
                last: self.obstacle(id, client),
            };
            let partition = &mut self.topics[id.topic].partitions[id.index];
            let place =
                partition.batches.iter().position(|batch| batch.id == oldest).expect("the ledger is true");
            partition.fail_first(place + 1, &cause);
            self.settle(id);
        }

        let (timeout, setting) = self.waiting_timeout();
        while let Some((&oldest, &slot)) = self.ledger.waiting.first_key_value()
            && is_over(&oldest, timeout)
        {
            let topic = &self.topics[slot];
            let named =
                topic.waiting.iter().find(|batch| batch.id == oldest).and_then(|batch| batch.partition);
            let last = match named.filter(|&partition| topic.count > 0 && !topic.lists(partition)) {
                Some(partition) => Some(FailureCause::NoSuchPartition { partition, count: topic.count }),
                None => why_unknown(topic.handle.name(), client),
            };
            let (cause, has_partitions) =
                (FailureCause::TimedOut { setting, timeout, last: last.map(Arc::new) }, topic.count > 0);
            let shares_cause = |batch: &Batch| !has_partitions || batch.partition == named;
            self.fail_waiting(slot, &cause, |batch| is_over(&batch.id, timeout) && shares_cause(batch));
        }
    }

    /// The best explanation for why a partition's batches are not getting through.
    fn obstacle(&self, id: PartitionId, client: &NetworkClient) -> Option<Arc<FailureCause>> {
        let topic = &self.topics[id.topic];
        let partition = &topic.partitions[id.index];
        let present = match partition.route {
            None => why_unknown(topic.handle.name(), client).or(Some(ErrorCode::LEADER_NOT_AVAILABLE.into())),
            Some(key) => client.problem(key).map(FailureCause::Connection).filter(|_| {
                // A request that is merely in flight explains less than the answer to the last one.
                partition.last_error.is_none() || client.api_versions(&self.routes.by_key[&key].to).is_none()
            }),
        };
        let no_id = || self.ids.last_error.clone().map(Arc::new);
        present.map(Arc::new).or_else(|| partition.last_error.clone()).or_else(no_id)
    }
}

/// Why a topic's metadata is lacking, if that is known.
pub(in crate::producer) fn why_unknown(topic: &str, client: &NetworkClient) -> Option<FailureCause> {
    let refusal = client.metadata().cluster().topic(topic).and_then(TopicMetadata::error);
    refusal
        .map(FailureCause::from)
        .or_else(|| client.connection_problems().into_iter().next().map(FailureCause::Connection))
}
