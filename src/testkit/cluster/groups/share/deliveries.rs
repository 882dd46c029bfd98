//! Which records of one partition a share group has locked, given back or finished.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Instant;

use crate::common::{after, earliest};
use crate::protocol::ErrorCode;
use crate::protocol::messages::{AcknowledgementBatch, AcquiredRecords};
use crate::record::Batches;
use crate::testkit::cluster::groups::{OVERHEAD, Surroundings, require};
use crate::testkit::cluster::store::Partition;

const RELEASE: i8 = 2;
const RENEW: i8 = 4;

pub(super) struct Deliveries {
    /// Every earlier record is finished.
    start: i64,
    /// One for each offset from `start` on, as far as any has been given out. It outgrows `max_locks` by one batch at most.
    window: VecDeque<Delivery>,
    /// No lock ends before this.
    next_expiry: Option<Instant>,
}

#[derive(Clone)]
struct Delivery {
    state: State,
    count: i16,
}

#[derive(Clone, PartialEq)]
enum State {
    Available,
    Locked { member: Arc<str>, until: Instant },
    Finished,
}

/// What is left of a fetch's limits, and what it has acquired in the present partition.
pub(super) struct Haul {
    pub(super) records_left: usize,
    pub(super) bytes_left: usize,
    /// The limit on records holds even inside a batch.
    pub(super) is_strict: bool,
    pub(super) is_empty: bool,
    pub(super) batches: Vec<u8>,
    pub(super) acquired: Vec<AcquiredRecords>,
}

impl Deliveries {
    pub(super) fn starting_at(start: i64) -> Self {
        Self { start, window: VecDeque::new(), next_expiry: None }
    }

    pub(super) fn start(&self) -> i64 {
        self.start
    }

    pub(super) fn size(&self) -> usize {
        OVERHEAD + self.window.len() * size_of::<Delivery>()
    }

    pub(super) fn next_expiry(&self) -> Option<Instant> {
        self.next_expiry
    }

    pub(super) fn lag(&self, log_end: i64) -> i64 {
        let finished = self.window.iter().filter(|delivery| delivery.state == State::Finished).count();
        (log_end - self.start - finished as i64).max(0)
    }

    fn end(&self) -> i64 {
        self.start + self.window.len() as i64
    }

    /// Locks available records for a member, and adds their batches to the haul.
    pub(super) fn acquire(
        &mut self,
        member: &Arc<str>,
        partition: &Partition,
        haul: &mut Haul,
        around: &Surroundings<'_>,
    ) {
        self.expire(around);
        self.skip_to(partition.log.start);
        let log_end =
            if around.rules.reads_committed { partition.last_stable_offset() } else { partition.log.end };
        let first_available = self.window.iter().position(|delivery| delivery.state == State::Available);
        let from = first_available.map_or(self.end(), |index| self.start + index as i64);
        let lock = State::Locked {
            member: Arc::clone(member),
            until: after(around.now, around.rules.lock_duration),
        };
        for (next_offset, bytes) in
            partition.log.from(from).take_while(|&&(next_offset, _)| next_offset <= log_end)
        {
            let Some(Ok(batch)) = Batches::new(bytes).next() else { break };
            let is_new = *next_offset > self.end();
            if haul.records_left == 0 || !haul.is_empty && bytes.len() > haul.bytes_left {
                break;
            } else if is_new {
                self.drop_finished();
                if self.window.is_empty() {
                    self.skip_to(batch.base_offset());
                }
                if (batch.base_offset() - self.start).max(self.window.len() as i64)
                    >= around.rules.max_locks as i64
                {
                    break;
                }
                let is_hidden =
                    batch.is_control() || around.rules.reads_committed && partition.is_aborted(&batch);
                self.extend_to(batch.base_offset(), State::Finished);
                self.extend_to(*next_offset, if is_hidden { State::Finished } else { State::Available });
            }
            if self.lock(batch.base_offset()..*next_offset, &lock, haul) {
                haul.batches.extend_from_slice(bytes);
                haul.bytes_left = haul.bytes_left.saturating_sub(bytes.len());
                haul.is_empty = false;
            }
        }
        self.drop_finished();
    }

    /// Says whether any of the offsets was available.
    fn lock(&mut self, offsets: std::ops::Range<i64>, lock: &State, haul: &mut Haul) -> bool {
        let mut has_locked = false;
        for offset in offsets.start.max(self.start)..offsets.end {
            let delivery = &mut self.window[(offset - self.start) as usize];
            if delivery.state != State::Available || haul.is_strict && haul.records_left == 0 {
                continue;
            }
            *delivery = Delivery { state: lock.clone(), count: delivery.count + 1 };
            haul.records_left = haul.records_left.saturating_sub(1);
            has_locked = true;
            match haul.acquired.last_mut() {
                Some(last) if last.last_offset + 1 == offset && last.delivery_count == delivery.count => {
                    last.last_offset = offset
                }
                _ => haul.acquired.push(
                    AcquiredRecords::default()
                        .first_offset(offset)
                        .last_offset(offset)
                        .delivery_count(delivery.count),
                ),
            }
        }
        if has_locked {
            self.next_expiry = earliest([self.next_expiry, lock.ends_at()]);
        }
        has_locked
    }

    /// All of the batches apply, or none does.
    pub(super) fn acknowledge(
        &mut self,
        member: &str,
        batches: &[AcknowledgementBatch],
        around: &Surroundings<'_>,
    ) -> Result<(), ErrorCode> {
        self.expire(around);
        let mut changes = Vec::new();
        let mut previous = -1;
        for batch in batches {
            let types = &batch.acknowledge_types;
            let is_in_order = previous < batch.first_offset && batch.first_offset <= batch.last_offset;
            require(
                is_in_order && types.iter().all(|kind| (0..=RENEW).contains(kind)),
                ErrorCode::INVALID_REQUEST,
            )?;
            let has_one_for_each = types.len() as i64 - 1 == batch.last_offset - batch.first_offset;
            require(types.len() == 1 || has_one_for_each, ErrorCode::INVALID_REQUEST)?;
            previous = batch.last_offset;
            // Kafka passes over what lies before the start.
            for offset in batch.first_offset.max(self.start)..=batch.last_offset {
                let index = (offset - self.start) as usize;
                let is_own =
                    self.window.get(index).is_some_and(|delivery| delivery.state.is_locked_by(member));
                require(is_own, ErrorCode::INVALID_RECORD_STATE)?;
                changes.push((
                    index,
                    types[if has_one_for_each { (offset - batch.first_offset) as usize } else { 0 }],
                ));
            }
        }
        for (index, kind) in changes {
            let delivery = &mut self.window[index];
            match (kind, &mut delivery.state) {
                (RENEW, State::Locked { until, .. }) => {
                    *until = after(around.now, around.rules.lock_duration)
                }
                (RELEASE, _) => delivery.release(around),
                _ => delivery.state = State::Finished,
            }
        }
        self.drop_finished();
        Ok(())
    }

    /// Gives back what a member holds, as when its session closes.
    pub(super) fn release_all(&mut self, member: &str, around: &Surroundings<'_>) {
        for delivery in self.window.iter_mut().filter(|delivery| delivery.state.is_locked_by(member)) {
            delivery.release(around);
        }
        self.drop_finished();
    }

    pub(super) fn expire(&mut self, around: &Surroundings<'_>) {
        if self.next_expiry.is_none_or(|at| at > around.now) {
            return;
        }
        for delivery in self
            .window
            .iter_mut()
            .filter(|delivery| delivery.state.ends_at().is_some_and(|at| at <= around.now))
        {
            delivery.release(around);
        }
        self.next_expiry = earliest(self.window.iter().map(|delivery| delivery.state.ends_at()));
        self.drop_finished();
    }

    fn extend_to(&mut self, offset: i64, state: State) {
        if offset > self.end() {
            self.window.resize((offset - self.start) as usize, Delivery { state, count: 0 });
        }
    }

    /// Forgets the records before `offset`, which the log no longer has.
    fn skip_to(&mut self, offset: i64) {
        if offset > self.start {
            self.window.drain(..self.window.len().min((offset - self.start) as usize));
            self.start = offset;
        }
    }

    fn drop_finished(&mut self) {
        let finished = self.window.iter().take_while(|delivery| delivery.state == State::Finished).count();
        self.skip_to(self.start + finished as i64);
    }
}

impl Delivery {
    fn release(&mut self, around: &Surroundings<'_>) {
        self.state =
            if self.count < around.rules.max_deliveries { State::Available } else { State::Finished };
    }
}

impl State {
    fn ends_at(&self) -> Option<Instant> {
        if let Self::Locked { until, .. } = self { Some(*until) } else { None }
    }

    fn is_locked_by(&self, holder: &str) -> bool {
        matches!(self, Self::Locked { member, .. } if **member == *holder)
    }
}
