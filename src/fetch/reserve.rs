use std::sync::{Arc, Mutex};

use bytes::Bytes;

use crate::common::{Waiters, Waker, lock};
use crate::record::BatchReader;

/// After this many batches in a row that left most of the buffer empty, the large ones are over.
const SMALL_RUN: usize = 256;

/// The part of the budget that holds decompressed batches. Each is charged until its last record is dropped.
#[derive(Clone)]
pub(super) struct Reserve(Arc<Shared>);

struct Shared {
    limit: usize,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    used: usize,
    /// The buffer that last came back, for the next batch.
    spare: Vec<u8>,
    copies_in_a_row: usize,
    waiters: Waiters,
}

struct Unpacked {
    bytes: Vec<u8>,
    reserve: Reserve,
}

impl Reserve {
    pub(super) fn new(limit: usize) -> Self {
        Self(Arc::new(Shared { limit, state: Mutex::default() }))
    }

    pub(super) fn used(&self) -> usize {
        lock(&self.0.state).used
    }

    /// Whether another batch, of any size, may be decompressed. If not, `waker` is woken when one may.
    pub(super) fn has_room_or_wake(&self, waker: &Waker) -> bool {
        let mut state = lock(&self.0.state);
        if state.used >= self.0.limit {
            state.waiters.add(waker);
        }
        state.used < self.0.limit
    }

    /// Takes over the buffer that `reader` has just filled with `len` bytes.
    pub(super) fn take_from(&self, reader: &mut BatchReader, len: usize) -> Bytes {
        let mut state = lock(&self.0.state);
        state.copies_in_a_row = 0;
        let filled = reader.exchange_unpacked(std::mem::take(&mut state.spare));
        drop(state);
        self.hold(filled).slice(..len)
    }

    /// Copies a batch, and leaves the reader its buffer.
    pub(super) fn copy(&self, records: &[u8]) -> Bytes {
        lock(&self.0.state).copies_in_a_row += 1;
        self.hold(records.to_vec())
    }

    /// Keeps `reader` from sitting on a buffer that one huge batch, or a past burst, has left it with.
    pub(super) fn trim(&self, reader: &mut BatchReader) {
        let mut state = lock(&self.0.state);
        if state.copies_in_a_row >= SMALL_RUN {
            state.copies_in_a_row = 0;
            state.spare = Vec::new();
            reader.exchange_unpacked(Vec::new());
        } else if reader.unpacked_capacity() > self.0.limit {
            reader.exchange_unpacked(Vec::new());
        }
    }

    fn hold(&self, bytes: Vec<u8>) -> Bytes {
        lock(&self.0.state).used += bytes.capacity();
        Bytes::from_owner(Unpacked { bytes, reserve: self.clone() })
    }
}

impl AsRef<[u8]> for Unpacked {
    fn as_ref(&self) -> &[u8] {
        &self.bytes
    }
}

impl Drop for Unpacked {
    fn drop(&mut self) {
        let mut state = lock(&self.reserve.0.state);
        let limit = self.reserve.0.limit;
        let capacity = self.bytes.capacity();
        state.used -= capacity;
        if capacity > state.spare.capacity() && state.used + capacity <= limit {
            std::mem::swap(&mut state.spare, &mut self.bytes);
        }
        if state.used < limit {
            state.waiters.wake_all();
        }
    }
}
