//! An allocator that keeps count for each thread.
// An allocator cannot be written without it.
#![allow(unsafe_code)]

use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::Cell;

struct Counting;

thread_local! {
    /// How many allocations this thread has made, and the largest.
    pub(crate) static SEEN: Cell<(usize, usize)> = const { Cell::new((0, 0)) };
    /// How many bytes it has allocated and not freed.
    pub(crate) static HELD: Cell<isize> = const { Cell::new(0) };
    /// The most that has been.
    pub(crate) static PEAK: Cell<isize> = const { Cell::new(0) };
}

// SAFETY: every call goes to the system's allocator unchanged.
unsafe impl GlobalAlloc for Counting {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        SEEN.set((SEEN.get().0 + 1, SEEN.get().1.max(layout.size())));
        HELD.set(HELD.get() + layout.size() as isize);
        PEAK.set(PEAK.get().max(HELD.get()));
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, pointer: *mut u8, layout: Layout) {
        HELD.set(HELD.get() - layout.size() as isize);
        unsafe { System.dealloc(pointer, layout) }
    }
}

#[global_allocator]
static ALLOCATOR: Counting = Counting;
