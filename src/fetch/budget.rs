//! The byte budget: how large a fetch may be, and whether only the application can make room for one.

use std::time::{Duration, Instant};

use bytes::Bytes;

use super::buffer::Opener;
use super::config::CommonConfig;
use super::reserve::Reserve;
use crate::client::{Checkup, Network, ProblemKind};
use crate::common::{Waker, after};
use crate::network::MemoryPool;
use crate::record::BatchReader;

/// An application that passes records to other threads fills the budget briefly as a matter of course.
const STARVED_AFTER: Duration = Duration::from_secs(1);
/// A small response is read into a buffer of twice this size.
const MAX_COPIED: usize = 8 << 10;

pub(crate) struct Budget {
    /// Holds every response, until its last record is dropped.
    pool: MemoryPool,
    /// The most that the settings let one fetch ask for.
    max_fetch: usize,
    opener: Opener,
    /// A compressed batch is next, and the reserve has no room for its records.
    awaits_reserve: bool,
    starvation: Starvation,
}

#[derive(PartialEq)]
enum Starvation {
    None,
    Since(Instant),
    Reported(Instant),
}

impl Budget {
    pub(crate) fn new(pool: MemoryPool, config: &CommonConfig, waker: Waker) -> Self {
        let reader = BatchReader::new().check_crcs(config.check_crcs);
        let opener = Opener {
            reader: reader.max_decompressed_size(config.max_decompressed_size),
            reserve: Reserve::new(config.reserve()),
            waker,
            max_records: config.max_poll_records,
            leaves_whole: false,
            check_crcs: config.check_crcs,
        };
        // A broker counts only the records, and the response also lists partitions and aborted transactions.
        let fits_frame = config.client.selector.max_receive_size / 4 * 3;
        let max_fetch = fits_frame.min(config.fetch_max_bytes).min(1 << 30);
        Self { pool, max_fetch, opener, awaits_reserve: false, starvation: Starvation::None }
    }

    /// What opens the batches for an event of up to this many records.
    pub(crate) fn opener(&mut self, max_records: usize) -> &mut Opener {
        debug_assert!(max_records > 0, "an empty event would pass for the end of the batch");
        self.opener.max_records = max_records;
        self.opener.leaves_whole = false;
        &mut self.opener
    }

    /// What finds the next batch, and leaves it unopened.
    pub(crate) fn opener_of_whole_batches(&mut self) -> &mut Opener {
        self.opener.leaves_whole = true;
        &mut self.opener
    }

    /// Takes in one partition's part of a response. A small one is copied, so that holding its records does not tie up
    /// a far larger buffer.
    pub(crate) fn keep(&self, batches: Bytes) -> Bytes {
        if (1..=MAX_COPIED).contains(&batches.len()) { self.pool.copy(&batches) } else { batches }
    }

    pub(crate) fn check(&self, checkup: &mut Checkup<'_>) {
        if let Starvation::Reported(since) = self.starvation {
            checkup.add(
                ProblemKind::AwaitsApplication,
                since,
                "the records that it holds fill buffer_memory",
            );
        }
    }

    pub(crate) fn used(&self) -> usize {
        self.pool.used() + self.opener.reserve.used()
    }

    /// The most to ask of one broker. Half of the pool is for responses on their way, and half for those being read.
    pub(crate) fn share(&self, brokers: usize) -> usize {
        (self.pool.capacity() / 5 * 2 / brokers.max(1)).min(self.max_fetch)
    }

    /// How much a fetch may ask for, if that is at least `least`, when those in flight have asked for `asked`.
    /// Otherwise the loop is woken when memory returns.
    pub(crate) fn room_or_wake(&self, least: usize, asked: usize) -> Option<usize> {
        let room = || {
            // The pool rounds a buffer up by a quarter at most.
            let free = self.pool.capacity().saturating_sub(self.pool.used() + asked / 4 * 5);
            Some(free / 5 * 4).filter(|&room| room >= least)
        };
        room().or_else(|| {
            self.pool.wake_on_return(&self.opener.waker);
            // Another thread may have dropped records just before that.
            room()
        })
    }

    pub(crate) fn on_reserve_full(&mut self) {
        self.awaits_reserve = true;
    }

    pub(crate) fn awaits_reserve(&self) -> bool {
        self.awaits_reserve
    }

    /// Records have gone to the application, or a fetch has gone out.
    pub(crate) fn on_progress(&mut self) {
        self.starvation = Starvation::None;
    }

    /// Whether `review` would begin to time a starvation.
    pub(crate) fn needs_review(&self, cannot_fetch: bool) -> bool {
        (self.awaits_reserve || cannot_fetch) && self.starvation == Starvation::None
    }

    /// Returns true, once, when nothing has been able to move for a while because the application holds the budget.
    pub(crate) fn review(&mut self, cannot_fetch: bool, network: &mut Network) -> bool {
        self.awaits_reserve =
            self.awaits_reserve && !self.opener.reserve.has_room_or_wake(&self.opener.waker);
        if !self.awaits_reserve && !cannot_fetch {
            self.starvation = Starvation::None;
        } else if self.starvation == Starvation::None {
            self.starvation = Starvation::Since(network.now());
        }
        let Starvation::Since(since) = self.starvation else { return false };
        // A response whose length was damaged can hold the pool until its request times out, through no fault of the application.
        let has_lasted =
            network.has_passed(after(since, STARVED_AFTER)) && !network.client().awaits_response();
        if has_lasted {
            self.starvation = Starvation::Reported(since);
        }
        has_lasted
    }
}
