//! What is kept of each record to report its result, once the batch's own buffer has gone back to the pool.

use crate::protocol::varint::{each_byte, take_i64, zigzag};

/// Two varints of the greatest length.
const LONGEST: usize = 20;
const TAIL: usize = 59;

#[derive(Clone, Copy, Default)]
pub(crate) struct Receipt {
    pub(crate) tag: u64,
    pub(crate) timestamp: i64,
}

/// Each receipt as its difference from the last, which is mostly two bytes.
#[repr(C)]
pub(crate) struct Receipts {
    last: Receipt,
    count: u32,
    tail_len: u8,
    /// The newest ones. So a small batch allocates nothing, and most records touch no memory beside their batch.
    tail: [u8; TAIL],
    earlier: Vec<u8>,
}

impl Receipts {
    /// The same receipt for each of `count` records; at least one.
    pub(crate) fn alike(receipt: Receipt, count: u32) -> Self {
        let mut receipts = Self::with_capacity(Self::size_of_alike(count));
        receipts.push(receipt);
        receipts.earlier.extend_from_slice(&receipts.tail[..std::mem::take(&mut receipts.tail_len).into()]);
        // Each later one is two differences of zero.
        receipts.earlier.resize(receipts.earlier.len() + 2 * (count as usize - 1), 0);
        receipts.count = count;
        receipts
    }

    pub(crate) fn size_of_alike(count: u32) -> usize {
        (count as usize).saturating_mul(2).saturating_add(LONGEST)
    }

    pub(crate) fn with_capacity(bytes: usize) -> Self {
        Self {
            last: Receipt::default(),
            count: 0,
            tail_len: 0,
            tail: [0; TAIL],
            earlier: Vec::with_capacity(bytes),
        }
    }

    pub(crate) fn len(&self) -> u32 {
        self.count
    }

    pub(crate) fn capacity(&self) -> usize {
        self.earlier.capacity()
    }

    #[inline(always)]
    pub(crate) fn has_room(&self) -> bool {
        self.tail_has_room() || self.earlier.capacity() - self.earlier.len() >= TAIL
    }

    #[inline(always)]
    fn tail_has_room(&self) -> bool {
        usize::from(self.tail_len) <= TAIL - LONGEST
    }

    /// How many more bytes it should take before the next receipt.
    pub(crate) fn growth(&self) -> usize {
        if self.has_room() { 0 } else { self.capacity().max(2 * TAIL) }
    }

    pub(crate) fn grow(&mut self) {
        self.earlier.reserve_exact(self.capacity() + self.growth() - self.earlier.len());
    }

    #[inline(always)]
    pub(crate) fn push(&mut self, receipt: Receipt) {
        if !self.tail_has_room() {
            self.earlier.extend_from_slice(&self.tail[..std::mem::take(&mut self.tail_len).into()]);
        }
        let mut end = usize::from(self.tail_len);
        let tag = zigzag(receipt.tag.wrapping_sub(self.last.tag) as i64);
        let timestamp = zigzag(receipt.timestamp.wrapping_sub(self.last.timestamp));
        if tag | timestamp < 0x80 {
            self.tail[end..end + 2].copy_from_slice(&[tag as u8, timestamp as u8]);
            end += 2;
        } else {
            for difference in [tag, timestamp] {
                each_byte(difference, |byte| {
                    self.tail[end] = byte;
                    end += 1;
                });
            }
        }
        self.last = receipt;
        self.count += 1;
        self.tail_len = end as u8;
    }

    #[inline]
    pub(crate) fn iter(&self) -> impl Iterator<Item = Receipt> {
        let mut rest = &self.earlier[..];
        let mut tail = &self.tail[..self.tail_len.into()];
        let mut last = Receipt::default();
        std::iter::from_fn(move || {
            if rest.is_empty() {
                rest = std::mem::take(&mut tail);
            }
            last.tag = last.tag.wrapping_add(take_i64(&mut rest).ok()? as u64);
            last.timestamp = last.timestamp.wrapping_add(take_i64(&mut rest).ok()?);
            Some(last)
        })
    }
}
