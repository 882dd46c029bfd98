//! [`BatchStore`]: opens, grows, splits and retires batches, within the budget.

use std::time::Instant;

use super::batch::{Batch, Entry, Origin, State};
use super::buffer_pool::BufferPool;
use super::ledger::Ledger;
use crate::client::Delivery;
use crate::producer::idempotence::advanced;
use crate::producer::settings::Settings;
use crate::record::RecordBatchBuilder;

/// Records that wait for metadata are placed a batch at a time, whatever the budget says, so these are small.
const WAITING_BATCH_SIZE: usize = 16 << 10;

pub(super) struct BatchStore {
    pub(super) pool: BufferPool,
    pub(super) ledger: Ledger,
    /// A quarter of the budget. Waiting batches may hold that much, and so may guesses.
    share: usize,
    /// The charge of the batches that wait for metadata.
    waiting_bytes: usize,
    /// What open batches have taken on a guess that they will grow.
    guessed_bytes: usize,
}

/// How large a new batch may become, and how large its buffer starts.
#[derive(Clone, Copy)]
pub(super) struct Sizing {
    limit: usize,
    capacity: usize,
}

/// When a record was sent.
#[derive(Clone, Copy)]
pub(super) enum Age {
    /// It is being accepted, and may be refused for want of room.
    New(Instant),
    /// It was accepted earlier, so it is always given room.
    Accepted(Origin),
}

impl BatchStore {
    pub(super) fn new(settings: &Settings) -> Self {
        Self {
            pool: BufferPool::new(settings.buffer_memory, settings.batch_size),
            ledger: Ledger::default(),
            share: settings.buffer_memory / 4,
            waiting_bytes: 0,
            guessed_bytes: 0,
        }
    }

    /// A topic that is missing must leave room for the others.
    pub(super) fn has_room_to_wait(&self) -> bool {
        self.waiting_bytes < self.share
    }

    pub(super) fn on_waiting_grown(&mut self, bytes: usize) {
        self.waiting_bytes += bytes;
    }

    pub(super) fn on_waiting_taken(&mut self, batch: &Batch) {
        self.ledger.waiting.remove(&batch.id);
        self.waiting_bytes -= batch.charge();
    }

    pub(super) fn size_to_wait(batch_size: usize) -> Sizing {
        Sizing { limit: WAITING_BATCH_SIZE.min(batch_size), capacity: 0 }
    }

    /// Starting at the size of the partition's last batch saves copying the next as it grows. Once such guesses hold a
    /// share of the budget, each partition is held to its part of two more.
    pub(super) fn size_like(&self, last_size: usize, batch_size: usize, partition_count: usize) -> Sizing {
        let guess = self.pool.capacity_for(last_size.min(batch_size));
        let fair = 1 << (2 * self.share / partition_count).max(1).ilog2();
        Sizing {
            limit: batch_size,
            capacity: if self.guessed_bytes + guess <= self.share { guess } else { guess.min(fair) },
        }
    }

    /// A new batch that holds this record, if there is room. It is full already if the record reaches the limit.
    pub(super) fn open(
        &mut self,
        partition: Option<i32>,
        entry: &Entry<'_>,
        sizing: Sizing,
        age: Age,
    ) -> Option<(Batch, bool)> {
        let size = RecordBatchBuilder::size_alone(&entry.fields);
        let needed = self.pool.capacity_for(size);
        let (id, capacity) = match age {
            Age::New(_) if !self.pool.has_room(Batch::cost(needed.max(sizing.capacity))) => return None,
            Age::New(now) => (self.ledger.new_id(now), needed.max(sizing.capacity)),
            Age::Accepted(origin) => (self.ledger.inherited_id(origin), needed),
        };
        let mut batch = Batch::open(id, partition, sizing.limit.max(size), capacity, &mut self.pool);
        batch.append_in_place(entry).expect("the batch was sized for it");
        batch.guessed = capacity - needed;
        self.guessed_bytes += batch.guessed;
        Some((batch, size >= sizing.limit))
    }

    /// Adds a record to an open batch, which will then have `size` bytes. Returns the record's size, if there was room.
    pub(super) fn join(
        &mut self,
        batch: &mut Batch,
        size: usize,
        entry: &Entry<'_>,
        must_fit: bool,
    ) -> Option<usize> {
        let growth = batch.growth(size, &self.pool);
        if growth > 0 && !must_fit && !self.pool.has_room(growth) {
            return None;
        }
        batch.grow(size, &mut self.pool);
        batch.append_in_place(entry)
    }

    /// The batch takes no more records, so its size is no longer a guess.
    pub(super) fn on_closed(&mut self, batch: &mut Batch) {
        self.guessed_bytes -= std::mem::take(&mut batch.guessed);
    }

    /// Makes pieces of at most `limit` bytes out of a batch that a broker found too large. This may pass the budget.
    pub(super) fn split(&mut self, whole: Batch, limit: usize) -> Vec<Batch> {
        let Batch { id, partition, mut stamp, attempts, delivery, .. } = whole;
        let mut pieces = Vec::<Batch>::new();
        let charge = whole.dissolve(|entry, listener| {
            let last = pieces.last_mut().and_then(|last| Some((last.size_with(&entry)?, last)));
            if last.and_then(|(size, last)| self.join(last, size, &entry, true)).is_none() {
                let opened =
                    self.open(partition, &entry, Sizing { limit, capacity: 0 }, Age::Accepted(id.origin));
                pieces.extend(opened.map(|(piece, _)| piece));
            }
            if let (Some(listener), Some(piece)) = (listener, pieces.last_mut()) {
                piece.listen(listener);
            }
        });
        self.pool.release(charge);
        for piece in &mut pieces {
            piece.state = State::Queued;
            piece.stamp = stamp;
            // The refusal of the whole is not held against its pieces.
            piece.attempts = attempts - 1;
            piece.delivery = delivery;
            piece.is_doubtful_piece = delivery == Delivery::PerhapsWritten;
            stamp = stamp.map(|stamp| advanced(stamp, piece.receipts.len()));
        }
        pieces
    }
}
