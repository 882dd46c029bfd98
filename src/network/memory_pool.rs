use std::fmt;
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::Instant;

use bytes::Bytes;

use crate::common::{Shelf, Waiters, Waker, lock};

/// Enough to reuse the buffers of a few large fetches.
const CACHE_LIMIT: usize = 32 << 20;
const SMALLEST_BUFFER: usize = 1024;
/// Rounding up to these wastes under a quarter, and lets a buffer fit later frames.
const SIZES_PER_DOUBLING: usize = 4;

/// Numbers the sizes that buffers come in, from 0 up.
fn class(size: usize) -> usize {
    let doublings = (size / SMALLEST_BUFFER).ilog2();
    let step = (SMALLEST_BUFFER << doublings) / SIZES_PER_DOUBLING;
    SIZES_PER_DOUBLING * doublings as usize + (size >> step.ilog2()) - SIZES_PER_DOUBLING
}

/// Lends receive buffers, counts them, and keeps up to 32 MiB of returned ones for reuse. A poll frees
/// those that have gone unused for 10 seconds.
///
/// Clones share one pool, across selectors and threads. A buffer is charged whole until the last slice of it
/// is dropped. An accepted connection gets a buffer of any size while a byte is free, and otherwise stops
/// reading until memory returns. So that partial frames cannot block each other for good, one of them may
/// finish even then. The pool can thus be over its capacity by two frames. Responses on connections that we
/// made are charged too, but never wait.
#[derive(Clone)]
pub struct MemoryPool(Arc<Shared>);

struct Shared {
    capacity: usize,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    used: usize,
    /// Buffers lent while the pool was full, so that a frame could finish.
    overdrafts: usize,
    /// Returned buffers, by their size's [`class`].
    cache: Shelf,
    /// One for each selector that has a starved channel.
    waiters: Waiters,
}

/// How hard to insist when the pool is full.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Claim {
    Always,
    IfRoom,
    /// For a selector's oldest partial frame. Granted unless another frame has the overdraft.
    Overdraft,
}

impl MemoryPool {
    /// A pool of `capacity` bytes; at least 1.
    pub fn new(capacity: usize) -> Self {
        Self(Arc::new(Shared { capacity: capacity.max(1), state: Mutex::default() }))
    }

    /// A pool that never makes a channel wait.
    pub fn unbounded() -> Self {
        Self::new(usize::MAX)
    }

    /// The size that it was given.
    pub fn capacity(&self) -> usize {
        self.0.capacity
    }

    /// The bytes now lent out.
    pub fn used(&self) -> usize {
        lock(&self.0.state).used
    }

    /// Wakes `waker` when memory next returns.
    pub(crate) fn wake_on_return(&self, waker: &Waker) {
        lock(&self.0.state).waiters.add(waker);
    }

    pub(super) fn sweep(&self, now: Instant) {
        lock(&self.0.state).cache.sweep(now);
    }

    /// Whether less than a tenth is free.
    pub(super) fn is_low(&self) -> bool {
        self.capacity() != usize::MAX && self.used() > self.capacity() - self.capacity().div_ceil(10)
    }

    /// A buffer of at least `size` bytes, to take over from `outgrown`. Failing that, `waker` is woken when
    /// it is worth asking again.
    pub(super) fn acquire(
        &self,
        size: usize,
        claim: Claim,
        outgrown: Option<&Buffer>,
        waker: &Waker,
    ) -> Option<Buffer> {
        let mut state = lock(&self.0.state);
        let overdraft = claim != Claim::Always && state.used >= self.capacity();
        let may_overdraw = outgrown.is_some_and(|buffer| buffer.overdraft)
            || claim == Claim::Overdraft && state.overdrafts == 0;
        if overdraft && !may_overdraw {
            state.waiters.add(waker);
            return None;
        }

        let size = size.max(SMALLEST_BUFFER);
        let size = size.next_multiple_of(size.next_power_of_two() / (2 * SIZES_PER_DOUBLING));
        state.overdrafts += usize::from(overdraft);
        Some(Buffer { bytes: self.take(state, size, SIZES_PER_DOUBLING), overdraft, pool: self.clone() })
    }

    /// Whether a byte is free. If not, `waker` is woken when it is worth asking again.
    pub(super) fn has_room_or_wake(&self, waker: &Waker) -> bool {
        if self.capacity() == usize::MAX {
            return true;
        }
        let mut state = lock(&self.0.state);
        if state.used >= self.capacity() {
            state.waiters.add(waker);
        }
        state.used < self.capacity()
    }

    /// Charges `filled` to the pool, and leaves a buffer of the same size in its place.
    pub(super) fn exchange(&self, filled: &mut Box<[u8]>) -> Buffer {
        let fresh = self.take(lock(&self.0.state), filled.len(), 1);
        Buffer { bytes: std::mem::replace(filled, fresh), overdraft: false, pool: self.clone() }
    }

    /// Charges a cached buffer from one of the `classes` that start at `size`, or else a new one of that size.
    fn take(&self, mut state: MutexGuard<'_, State>, size: usize, classes: usize) -> Box<[u8]> {
        if let Some(reused) = state.cache.take(class(size)..class(size) + classes) {
            state.used += reused.len();
            return reused.into();
        }
        state.used += size;
        state.trim_cache(self.capacity(), 0);
        drop(state);
        vec![0; size].into()
    }

    fn release(&self, bytes: Box<[u8]>, overdraft: bool) {
        let mut state = lock(&self.0.state);
        state.used -= bytes.len();
        state.overdrafts -= usize::from(overdraft);
        if state.trim_cache(self.capacity(), bytes.len()) {
            state.cache.put(class(bytes.len()), bytes.into());
        }
        if overdraft || state.used < self.capacity() {
            state.waiters.wake_all();
        }
    }
}

impl State {
    /// Frees cached buffers, largest first, until `incoming` more bytes fit. False if they never would.
    fn trim_cache(&mut self, capacity: usize, incoming: usize) -> bool {
        let Some(room) = capacity.saturating_sub(self.used).min(CACHE_LIMIT).checked_sub(incoming) else {
            return false;
        };
        self.cache.shrink_to(room);
        true
    }
}

impl fmt::Debug for MemoryPool {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("MemoryPool").field("capacity", &self.capacity()).field("used", &self.used()).finish()
    }
}

/// Memory on loan. It still holds its last user's bytes, so only what has been filled may be shown.
pub(super) struct Buffer {
    pub(super) bytes: Box<[u8]>,
    overdraft: bool,
    pool: MemoryPool,
}

impl Buffer {
    /// The first `filled` bytes. The buffer goes back when the last slice of them is dropped.
    pub(super) fn freeze(self, filled: usize) -> Bytes {
        let mut bytes = Bytes::from_owner(self);
        bytes.truncate(filled);
        bytes
    }
}

impl AsRef<[u8]> for Buffer {
    fn as_ref(&self) -> &[u8] {
        &self.bytes
    }
}

impl Drop for Buffer {
    fn drop(&mut self) {
        self.pool.release(std::mem::take(&mut self.bytes), self.overdraft);
    }
}
