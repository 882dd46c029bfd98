use std::iter::FusedIterator;

use bytes::Bytes;

use crate::common::Offset;
use crate::record::{self, Batch, Batches, Frame, Record, TimestampType};

/// The offset of the next record to read, and the leader epoch of the record before it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct FetchPosition {
    pub(crate) offset: i64,
    pub(crate) epoch: Option<i32>,
}

impl From<FetchPosition> for Offset {
    fn from(position: FetchPosition) -> Self {
        Self::new(position.offset).leader_epoch(position.epoch)
    }
}

impl From<&Offset> for FetchPosition {
    fn from(offset: &Offset) -> Self {
        Self { offset: offset.offset, epoch: offset.leader_epoch.filter(|&epoch| epoch >= 0) }
    }
}

/// Checked records of one partition: part of one batch, and then perhaps whole batches that have no codec.
pub(crate) struct Span {
    pub(crate) bytes: Bytes,
    /// How many of the bytes are the first batch's.
    pub(crate) first_len: usize,
    pub(crate) frame: Frame,
    pub(crate) count: usize,
    pub(crate) first_offset: i64,
    pub(crate) last_offset: i64,
    /// The position after it.
    pub(crate) next: FetchPosition,
    pub(crate) timestamp_type: TimestampType,
}

impl Span {
    /// For a batch that stays unopened, of which the offsets from `position` up to `next` are wanted.
    pub(super) fn of_whole_batch(
        bytes: Bytes,
        batch: &Batch<'_>,
        position: i64,
        next: FetchPosition,
    ) -> Self {
        let claimed = batch.record_count().map_or(1, i64::from);
        Self {
            bytes,
            first_len: 0,
            frame: Frame::default(),
            count: claimed.clamp(1, next.offset - position) as usize,
            first_offset: position,
            last_offset: next.offset - 1,
            next,
            timestamp_type: batch.timestamp_type(),
        }
    }

    #[inline]
    pub(crate) fn iter(&self) -> Iter<'_> {
        let (first, later) = self.bytes.split_at(self.first_len);
        Iter { current: record::Records { rest: first, frame: self.frame }, later: Batches::new(later) }
    }
}

/// The records in a [`Records`](crate::consumer::Records) or a [`ShareRecords`](crate::consumer::ShareRecords).
#[derive(Clone, Debug)]
pub struct Iter<'a> {
    current: record::Records<'a>,
    later: Batches<'a>,
}

impl<'a> Iterator for Iter<'a> {
    type Item = Record<'a>;

    #[inline(always)]
    fn next(&mut self) -> Option<Record<'a>> {
        if self.current.frame.remaining == 0 {
            self.current = record::Records::stored_in(&self.later.next()?.ok()?).ok()?;
        }
        self.current.next_again()
    }
}

impl FusedIterator for Iter<'_> {}
