use std::collections::BTreeMap;
use std::fmt;
use std::sync::{Arc, Mutex};
use std::time::Instant;

use bytes::Bytes;

use crate::common::{Shelf, Waiters, Waker, lock};

/// Enough to reuse the buffers of a few large fetches.
const CACHE_LIMIT: usize = 32 << 20;
const SMALLEST_BUFFER: usize = 1024;
/// Rounding up to these wastes under a quarter, and lets a buffer fit later frames.
const SIZES_PER_DOUBLING: usize = 4;
/// Buffers that their frames will outgrow may take the pool's capacity divided by this. Beyond that, a frame gets its
/// whole length at once. If they could fill the pool, every frame would wait for memory that only another's end can free.
const INTERIM_FRACTION: usize = 4;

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
/// reading until memory returns. The largest frame that is still arriving does not count towards that, so that one
/// slow peer stops no other. So that partial frames cannot block each other for good, one of them may
/// finish even in a full pool. The pool can thus be over its capacity by three frames. Responses on connections
/// that we made are charged too, but never wait.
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
    /// How many buffers of each size hold a request that is still arriving.
    unfinished: BTreeMap<usize, usize>,
    /// The bytes in those of them that are smaller than their frames.
    interim: usize,
    /// Returned buffers, by their size's [`class`].
    cache: Shelf,
    /// One for each selector that has a starved channel.
    waiters: Waiters,
}

/// What a buffer holds.
#[derive(Clone, Copy, PartialEq)]
enum Contents {
    /// The start of a request that will need a larger buffer.
    Interim,
    /// The start of a request that fits.
    Unfinished,
    /// A response, or bytes that have all arrived.
    Other,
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

    /// A copy that is charged for its own size, whether or not there is room.
    pub(crate) fn copy(&self, bytes: &[u8]) -> Bytes {
        let copy = Copied { bytes: bytes.into(), pool: self.clone() };
        lock(&self.0.state).used += copy.charge();
        Bytes::from_owner(copy)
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

    /// A buffer for a frame of `length` bytes, to take over from `outgrown`. It has room for at least `step` of them.
    /// Failing that, `waker` is woken when it is worth asking again.
    pub(super) fn acquire(
        &self,
        step: usize,
        length: usize,
        claim: Claim,
        outgrown: Option<&Buffer>,
        waker: &Waker,
    ) -> Option<Buffer> {
        let mut state = lock(&self.0.state);
        let overdraft = claim != Claim::Always && state.is_full(self.capacity());
        let may_overdraw = outgrown.is_some_and(|buffer| buffer.overdraft)
            || claim == Claim::Overdraft && state.overdrafts == 0;
        if overdraft && !may_overdraw {
            state.waiters.add(waker);
            return None;
        }
        state.overdrafts += usize::from(overdraft);
        // A mere claim never gets a buffer larger than the pool.
        let may_be_interim =
            state.interim + step <= self.capacity() / INTERIM_FRACTION || length > self.capacity();
        let size = if may_be_interim { step } else { length }.max(SMALLEST_BUFFER);
        let size = size.next_multiple_of(size.next_power_of_two() / (2 * SIZES_PER_DOUBLING));
        let reused = state.lend(size, SIZES_PER_DOUBLING, self.capacity());
        let size = reused.as_ref().map_or(size, |bytes| bytes.len());
        let contents = match claim {
            Claim::Always => Contents::Other,
            _ if size < length => Contents::Interim,
            _ => Contents::Unfinished,
        };
        state.on_filling(size, contents);
        drop(state);
        let bytes = reused.unwrap_or_else(|| vec![0; size].into());
        Some(Buffer { bytes, contents, overdraft, pool: self.clone() })
    }

    /// Whether a byte is free. If not, `waker` is woken when it is worth asking again.
    pub(super) fn has_room_or_wake(&self, waker: &Waker) -> bool {
        if self.capacity() == usize::MAX {
            return true;
        }
        let mut state = lock(&self.0.state);
        let is_full = state.is_full(self.capacity());
        if is_full {
            state.waiters.add(waker);
        }
        !is_full
    }

    /// Charges `filled` to the pool, and leaves a buffer of the same size in its place.
    pub(super) fn exchange(&self, filled: &mut Box<[u8]>) -> Buffer {
        let reused = lock(&self.0.state).lend(filled.len(), 1, self.capacity());
        let fresh = reused.unwrap_or_else(|| vec![0; filled.len()].into());
        let bytes = std::mem::replace(filled, fresh);
        Buffer { bytes, contents: Contents::Other, overdraft: false, pool: self.clone() }
    }

    fn release(&self, bytes: Box<[u8]>, contents: Contents, overdraft: bool) {
        let mut state = lock(&self.0.state);
        state.used -= bytes.len();
        state.overdrafts -= usize::from(overdraft);
        state.on_filled(bytes.len(), contents);
        if state.trim_cache(self.capacity(), bytes.len()) {
            state.cache.put(class(bytes.len()), bytes.into());
        }
        if overdraft || !state.is_full(self.capacity()) {
            state.waiters.wake_all();
        }
    }
}

impl State {
    fn is_full(&self, capacity: usize) -> bool {
        let largest_unfinished = self.unfinished.keys().next_back().unwrap_or(&0);
        self.used - largest_unfinished >= capacity
    }

    /// Charges a cached buffer from one of the `classes` that start at `size`. If there is none it charges `size`, which
    /// the caller allocates outside the lock.
    fn lend(&mut self, size: usize, classes: usize, capacity: usize) -> Option<Box<[u8]>> {
        if let Some(reused) = self.cache.take(class(size)..class(size) + classes) {
            self.used += reused.len();
            return Some(reused.into());
        }
        self.used += size;
        self.trim_cache(capacity, 0);
        None
    }

    fn on_filling(&mut self, size: usize, contents: Contents) {
        if contents != Contents::Other {
            *self.unfinished.entry(size).or_default() += 1;
        }
        if contents == Contents::Interim {
            self.interim += size;
        }
    }

    fn on_filled(&mut self, size: usize, contents: Contents) {
        if contents != Contents::Other
            && let Some(count) = self.unfinished.get_mut(&size)
        {
            *count -= 1;
            if *count == 0 {
                self.unfinished.remove(&size);
            }
        }
        if contents == Contents::Interim {
            self.interim -= size;
        }
    }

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
    contents: Contents,
    overdraft: bool,
    pool: MemoryPool,
}

impl Buffer {
    /// The first `filled` bytes. The buffer goes back when the last slice of them is dropped.
    pub(super) fn freeze(mut self, filled: usize) -> Bytes {
        if self.contents != Contents::Other {
            lock(&self.pool.0.state).on_filled(self.bytes.len(), self.contents);
            self.contents = Contents::Other;
        }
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
        self.pool.release(std::mem::take(&mut self.bytes), self.contents, self.overdraft);
    }
}

/// Bytes that count against the pool, and are too few to be worth reusing.
struct Copied {
    bytes: Box<[u8]>,
    pool: MemoryPool,
}

impl Copied {
    fn charge(&self) -> usize {
        size_of::<Self>() + self.bytes.len()
    }
}

impl AsRef<[u8]> for Copied {
    fn as_ref(&self) -> &[u8] {
        &self.bytes
    }
}

impl Drop for Copied {
    fn drop(&mut self) {
        let mut state = lock(&self.pool.0.state);
        state.used -= self.charge();
        if !state.is_full(self.pool.capacity()) {
            state.waiters.wake_all();
        }
    }
}
