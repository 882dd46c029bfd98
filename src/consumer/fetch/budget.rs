//! The byte budget: how large a fetch may be, and whether only the caller can make room for one.

use std::time::{Duration, Instant};

use super::buffer::Opener;
use super::reserve::Reserve;
use crate::common::{Pollable, after};
use crate::consumer::Notice;
use crate::consumer::context::Context;
use crate::network::MemoryPool;
use crate::record::BatchReader;

/// A caller that hands records to other threads fills the budget briefly as a matter of course.
const STARVED_AFTER: Duration = Duration::from_secs(1);

pub(in crate::consumer) struct Budget {
    /// Holds every response, until its last record is dropped.
    pool: MemoryPool,
    pub(in crate::consumer) opener: Opener,
    starved_since: Option<Instant>,
    is_reported: bool,
}

impl Budget {
    pub(in crate::consumer) fn new(pool: MemoryPool, cx: &Context) -> Self {
        let config = &cx.config;
        let opener = Opener {
            reader: BatchReader::new()
                .check_crcs(config.check_crcs)
                .max_decompressed_size(config.max_decompressed_size),
            reserve: Reserve::new(config.reserve()),
            waker: cx.client.waker(),
            max_records: config.max_poll_records,
            check_crcs: config.check_crcs,
        };
        Self { pool, opener, starved_since: None, is_reported: false }
    }

    /// Sets the most records for the next event, which must be at least one.
    pub(in crate::consumer) fn limit_events(&mut self, records: usize) {
        debug_assert!(records > 0, "an empty event would pass for the end of the batch");
        self.opener.max_records = records;
    }

    pub(in crate::consumer) fn used(&self) -> usize {
        self.pool.used() + self.opener.reserve.used()
    }

    /// The most to ask of one broker. Half of the pool is for responses on their way, and half for those being read.
    pub(in crate::consumer) fn share(&self, brokers: usize, cx: &Context) -> usize {
        let of_pool = self.pool.capacity() / 5 * 2 / brokers.max(1);
        // A broker counts only the records, and the response also lists partitions and aborted transactions.
        let of_frame = cx.config.client.selector.max_receive_size / 4 * 3;
        of_pool.min(of_frame).min(cx.config.fetch_max_bytes).min(1 << 30)
    }

    /// How much a fetch may ask for, if that is at least `least`, when those in flight have asked for `asked`.
    /// The pool rounds a buffer up by a quarter at most.
    pub(in crate::consumer) fn room_or_wake(&self, least: usize, asked: usize) -> Option<usize> {
        let room = || {
            Some(self.pool.capacity().saturating_sub(self.pool.used() + asked / 4 * 5) / 5 * 4)
                .filter(|&room| room >= least)
        };
        room().or_else(|| {
            self.pool.wake_on_return(&self.opener.waker);
            room()
        })
    }

    /// Whether another batch may be decompressed. If not, the loop is woken when one may.
    pub(in crate::consumer) fn can_unpack_or_wake(&self) -> bool {
        self.opener.reserve.has_room_or_wake(&self.opener.waker)
    }

    /// Notes that nothing can move until the caller drops records, and says so once that has lasted.
    pub(in crate::consumer) fn starve(&mut self, cx: &mut Context) {
        let since = *self.starved_since.get_or_insert(cx.now);
        // A response whose length was damaged can hold the pool until its request times out. That is not the caller's doing.
        if cx.has_passed(after(since, STARVED_AFTER))
            && !cx.client.network_client().awaits_response()
            && !std::mem::replace(&mut self.is_reported, true)
        {
            cx.notice(Notice::Starved);
        }
    }

    pub(in crate::consumer) fn end_starvation(&mut self) {
        (self.starved_since, self.is_reported) = (None, false);
    }
}
