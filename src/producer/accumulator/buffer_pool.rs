use std::time::Instant;

use crate::common::{Shelf, after};

/// The smallest buffer that a batch starts with.
const SMALLEST: usize = 256;
/// How far idle buffers may pass the budget. With no slack, a producer at its limit would free and allocate a
/// large buffer for each small charge.
const IDLE_SLACK: usize = 1 << 20;

/// The producer's byte budget, and the buffers that wait within it to be used again.
///
/// It only counts. The caller asks [`has_room`](Self::has_room) first, unless it must not fail.
pub(crate) struct BufferPool {
    limit: usize,
    used: usize,
    batch_size: usize,
    /// In class n, buffers of 2^n bytes; in 0, those of `batch_size`.
    idle: Shelf,
    next_sweep: Option<Instant>,
}

impl BufferPool {
    pub(crate) fn new(limit: usize, batch_size: usize) -> Self {
        Self { limit, batch_size, used: 0, idle: Shelf::default(), next_sweep: None }
    }

    pub(crate) fn used(&self) -> usize {
        self.used
    }

    pub(crate) fn has_room(&self, bytes: usize) -> bool {
        self.used.saturating_add(bytes) <= self.limit
    }

    pub(crate) fn charge(&mut self, bytes: usize) {
        self.used += bytes;
        // Every full batch needs a buffer of class 0, and grows through the small sizes, so those are kept.
        self.idle.shrink_to(self.limit.saturating_add(IDLE_SLACK).saturating_sub(self.used));
    }

    pub(crate) fn release(&mut self, bytes: usize) {
        self.used -= bytes;
    }

    /// The capacity to take for `size` bytes: a power of two or the batch size, so that buffers can be reused.
    pub(crate) fn capacity_for(&self, size: usize) -> usize {
        let rounded = size.next_power_of_two().max(SMALLEST);
        if size <= self.batch_size {
            rounded.min(self.batch_size)
        } else if rounded <= self.limit / 4 {
            rounded
        } else {
            size
        }
    }

    /// Charges for an empty buffer.
    pub(crate) fn take(&mut self, capacity: usize) -> Vec<u8> {
        let reused = self.class(capacity).and_then(|class| self.idle.take(class..class + 1));
        self.charge(capacity);
        reused.unwrap_or_else(|| Vec::with_capacity(capacity))
    }

    /// Keeps a buffer whose charge has been released, if there is room for it.
    pub(crate) fn recycle(&mut self, mut buffer: Vec<u8>) {
        let capacity = buffer.capacity();
        if self.used + self.idle.bytes() + capacity <= self.limit.saturating_add(IDLE_SLACK)
            && let Some(class) = self.class(capacity)
        {
            buffer.clear();
            self.idle.put(class, buffer);
        }
    }

    pub(crate) fn sweep(&mut self, now: Instant) {
        if Some(now) >= self.next_sweep {
            self.next_sweep = Some(after(now, Shelf::SWEEP_INTERVAL));
            self.idle.sweep(now);
        }
    }

    fn class(&self, capacity: usize) -> Option<usize> {
        if capacity == self.batch_size {
            Some(0)
        } else {
            capacity.is_power_of_two().then(|| capacity.ilog2() as usize)
        }
    }
}
