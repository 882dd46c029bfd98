//! One partition's batches, and where each leader epoch began.

use std::collections::{BTreeMap, VecDeque};

use bytes::Bytes;

use crate::record::{Batch, Batches};

/// What a stored batch is charged beyond its bytes, so that tiny batches cannot outgrow the retention.
const OVERHEAD: usize = 64;

#[derive(Default)]
pub(in crate::testkit::cluster) struct Log {
    /// Each batch with the offset that follows it.
    batches: VecDeque<(i64, Bytes)>,
    /// Each epoch with its first offset.
    epochs: Vec<(i32, i64)>,
    pub(in crate::testkit::cluster) start: i64,
    pub(in crate::testkit::cluster) end: i64,
    pub(super) size: usize,
}

impl Log {
    /// Copies the batch, so that the request's buffer can return to the pool. Gives its base offset.
    pub(super) fn append(&mut self, batch: &Batch<'_>, epoch: i32) -> i64 {
        let base_offset = self.end;
        let mut stored = batch.as_bytes().to_vec();
        // Neither field is under the checksum.
        stored[..8].copy_from_slice(&base_offset.to_be_bytes());
        stored[12..16].copy_from_slice(&epoch.to_be_bytes());
        self.end += batch.next_offset() - batch.base_offset();
        self.size += stored.len() + OVERHEAD;
        self.batches.push_back((self.end, stored.into()));
        base_offset
    }

    /// The stored batches from the one that holds `offset` on, each with the offset that follows it.
    pub(in crate::testkit::cluster) fn from(&self, offset: i64) -> impl Iterator<Item = &(i64, Bytes)> {
        self.batches.range(self.batches.partition_point(|&(next_offset, _)| next_offset <= offset)..)
    }

    pub(in crate::testkit::cluster) fn batches(&self) -> impl Iterator<Item = Batch<'_>> {
        self.from(self.start).flat_map(|(_, bytes)| Batches::new(bytes).flatten())
    }

    pub(super) fn drop_oldest(&mut self) {
        if let Some((next_offset, bytes)) = self.batches.pop_front() {
            self.start = next_offset;
            self.size = self.size - bytes.len() - OVERHEAD;
        }
    }

    /// The log may then start inside a batch.
    pub(super) fn drop_before(&mut self, offset: i64) {
        while self.batches.front().is_some_and(|&(next_offset, _)| next_offset <= offset) {
            self.drop_oldest();
        }
        self.start = self.start.max(offset);
    }

    /// Replaces batches, each named by the offset that follows it. Those with no record left go, except for the last,
    /// which brings a reader to the end.
    pub(super) fn replace(&mut self, mut rewritten: BTreeMap<i64, Vec<u8>>) {
        self.batches.retain_mut(|(next_offset, bytes)| {
            let Some(new) = rewritten.remove(next_offset) else { return true };
            *bytes = new.into();
            *next_offset == self.end
                || Batches::new(bytes).flatten().any(|batch| batch.record_count() != Some(0))
        });
        self.size = self.batches.iter().map(|(_, bytes)| bytes.len() + OVERHEAD).sum();
    }

    /// Gives the batches that were dropped.
    pub(super) fn truncate(&mut self, offset: i64) -> Vec<Bytes> {
        let kept = self.batches.partition_point(|&(next_offset, _)| next_offset <= offset);
        let lost = Vec::from_iter(self.batches.drain(kept..).map(|(_, bytes)| bytes));
        self.size -= lost.iter().map(|bytes| bytes.len() + OVERHEAD).sum::<usize>();
        self.end = self.batches.back().map_or(self.start, |&(next_offset, _)| next_offset);
        lost
    }

    pub(super) fn begin_epoch(&mut self, epoch: i32) {
        self.epochs.retain(|&(_, first_offset)| first_offset < self.end);
        self.epochs.push((epoch, self.end));
    }

    pub(super) fn epoch_at(&self, offset: i64) -> i32 {
        self.epochs.iter().rfind(|&&(_, first_offset)| first_offset <= offset).map_or(-1, |&(epoch, _)| epoch)
    }

    /// The latest epoch that is not after `wanted`, and the offset after its last record.
    pub(super) fn end_of_epoch(&self, wanted: i32) -> Option<(i32, i64)> {
        let (known, later) = self.epochs.split_at(self.epochs.partition_point(|&(epoch, _)| epoch <= wanted));
        let found = known.last().map_or(wanted, |&(epoch, _)| epoch);
        match later.first() {
            _ if wanted < 0 => None,
            Some(&(_, first_offset)) => Some((found, first_offset.max(self.start))),
            None => (found == wanted).then_some((found, self.end)),
        }
    }
}
