//! One partition's fetched bytes, on their way to becoming checked records.

use std::collections::VecDeque;
use std::ops::Range;

use bytes::Bytes;

use super::aborted::Aborted;
use super::reserve::Reserve;
use super::span::{FetchPosition, Span};
use crate::common::Waker;
use crate::record::{
    Batch, BatchReader, Batches, Compression, Frame, Marker, RecordError, RecordErrorKind, Records,
    TimestampType,
};

/// What opens batches. All partitions share it.
pub(crate) struct Opener {
    pub(super) reader: BatchReader,
    pub(super) reserve: Reserve,
    pub(super) waker: Waker,
    pub(super) max_records: usize,
    /// Batches are handed over unopened.
    pub(super) leaves_whole: bool,
    pub(super) check_crcs: bool,
}

#[derive(Default)]
pub(crate) struct Buffer {
    chunks: VecDeque<Chunk>,
    /// The batch of the first chunk that is partly returned to the application.
    open: Option<OpenBatch>,
    /// What follows these chunks cannot be told until they have been read.
    must_drain: bool,
}

/// The batches of one response.
struct Chunk {
    bytes: Bytes,
    /// Where the next batch starts.
    next: usize,
    end_offset: Option<i64>,
    aborted: Aborted,
}

struct OpenBatch {
    /// Where the batch starts in its chunk.
    start: usize,
    /// `None` if the records lie in the chunk.
    unpacked: Option<Bytes>,
    rest: Range<usize>,
    frame: Frame,
    /// The position after it.
    end: FetchPosition,
    timestamp_type: TimestampType,
}

pub(crate) enum Step {
    /// With `leaves_whole`, the span's bytes are one batch as it came, and its count is what the header claims.
    Records(Span),
    Empty,
    /// The next record lies at or after the bound.
    Beyond,
    /// The next batch is compressed, and the reserve is full.
    NoRoom,
    /// The rest of that batch has been passed over.
    Unreadable {
        error: RecordError,
        resume_at: i64,
    },
}

/// What a pass over some records found.
struct Checked {
    count: usize,
    offsets: (i64, i64),
    /// How many bytes follow the last good record.
    left: usize,
    error: Option<RecordError>,
}

impl Buffer {
    /// How many responses it holds records of.
    pub(crate) fn len(&self) -> usize {
        self.chunks.len()
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.chunks.is_empty()
    }

    /// Whether the next fetch must wait until all that is here has been read.
    pub(crate) fn must_drain(&self) -> bool {
        self.must_drain
    }

    pub(crate) fn drain_before_fetching(&mut self) {
        self.must_drain = !self.is_empty();
    }

    pub(crate) fn has_open_batch(&self) -> bool {
        self.open.is_some()
    }

    /// The size of the batches that it has yet to open.
    pub(crate) fn unopened_bytes(&self) -> usize {
        self.chunks.iter().map(|chunk| chunk.bytes.len() - chunk.next).sum()
    }

    /// Lets go of the open batch's decompressed records. The batch is opened again when its turn comes.
    pub(crate) fn close_batch(&mut self) {
        if let (Some(open), Some(chunk)) = (self.open.take(), self.chunks.front_mut()) {
            chunk.next = open.start;
        }
    }

    pub(crate) fn end_offset(&self) -> Option<i64> {
        self.chunks.iter().filter_map(|chunk| chunk.end_offset).max()
    }

    /// Takes the bytes that were fetched from `offset`, and gives the size of the largest batch, if any was new.
    pub(crate) fn push(&mut self, mut bytes: Bytes, offset: i64, aborted: Aborted) -> Option<usize> {
        let mut whole = 0;
        let mut largest = 0;
        let mut end_offset = None;
        let mut is_damaged = false;
        for batch in Batches::new(&bytes) {
            match batch {
                Ok(batch) => {
                    whole += batch.as_bytes().len();
                    largest = largest.max(batch.as_bytes().len());
                    end_offset = end_offset.max(Some(batch.next_offset()));
                }
                Err(_) => is_damaged = true,
            }
        }
        // Damage stays, to be reported in its turn. A batch that is merely cut short comes again.
        if !is_damaged && whole > 0 {
            bytes.truncate(whole);
        }
        let is_new = end_offset > Some(offset);
        self.must_drain |= is_damaged || !is_new;
        self.chunks.push_back(Chunk { bytes, next: 0, end_offset, aborted });
        is_new.then_some(largest)
    }

    /// The next records from `position` on and before `bound`. The position moves past batches with nothing to show,
    /// but not past the records.
    pub(crate) fn next(&mut self, position: &mut FetchPosition, bound: i64, opener: &mut Opener) -> Step {
        if opener.leaves_whole {
            self.close_batch();
        }
        loop {
            let Some(chunk) = self.chunks.front_mut() else { return Step::Empty };
            let step = match self.open.take() {
                Some(open) => chunk.read(open, &mut self.open, position, bound, opener),
                None => chunk.open_next(position, opener).map_or_else(Some, |open| {
                    self.open = open;
                    None
                }),
            };
            if self.open.is_none() && chunk.next == chunk.bytes.len() {
                self.chunks.pop_front();
                self.must_drain &= !self.chunks.is_empty();
            }
            if let Some(step) = step {
                return step;
            }
        }
    }
}

impl Chunk {
    /// Opens the next batch, or passes over one that has nothing to show. Any other outcome is the `Step` to return.
    fn open_next(
        &mut self,
        position: &mut FetchPosition,
        opener: &mut Opener,
    ) -> Result<Option<OpenBatch>, Step> {
        // Nothing can be found after a batch whose length is damaged.
        let start = std::mem::replace(&mut self.next, self.bytes.len());
        let mut batches = Batches::new(&self.bytes[start..]);
        let cut_short = || Err(RecordErrorKind::Malformed("it is cut short").at(position.offset));
        let batch = batches.next().unwrap_or_else(cut_short);
        let batch = batch
            .map_err(|error| Step::Unreadable { error, resume_at: position.offset.saturating_add(1) })?;
        let unreadable = |error: RecordError| Step::Unreadable {
            error,
            resume_at: offset_after(&batch, batches.clone(), error, position.offset),
        };
        let end = FetchPosition { offset: batch.next_offset(), epoch: batch.leader_epoch() };
        let batch_end = start + batch.as_bytes().len();
        let is_aborted = self.aborted.covers(&batch);
        self.next = batch_end;

        let is_empty = opener.leaves_whole && batch.record_count() == Some(0);
        if batch.is_control() || is_aborted || is_empty || end.offset <= position.offset {
            // Only the checksum vouches for the header that says to pass over it.
            if opener.check_crcs {
                batch.verify_checksum().map_err(unreadable)?;
            }
            if is_aborted && opener.reader.marker(&batch).map_err(unreadable)? == Some(Marker::Abort) {
                self.aborted.on_abort_marker(&batch);
            }
            if end.offset > position.offset {
                *position = end;
            }
            return Ok(None);
        }

        if opener.leaves_whole {
            // Whatever `check_crcs` says: the copy gets a new checksum, which would vouch for any damage.
            batch.verify_checksum().map_err(unreadable)?;
            let bytes = self.bytes.slice(start..batch_end);
            return Err(Step::Records(Span::of_whole_batch(bytes, &batch, position.offset, end)));
        }

        let is_in_place = is_plain(&batch);
        if !is_in_place && !opener.reserve.has_room_or_wake(&opener.waker) {
            self.next = start;
            return Err(Step::NoRoom);
        }
        let opened = if is_in_place { opener.open_in_place(&batch) } else { opener.unpack(&batch) };
        let (frame, len, unpacked) = opened.map_err(unreadable)?;
        let rest = if is_in_place { batch_end - len..batch_end } else { 0..len };
        Ok(Some(OpenBatch { start, unpacked, rest, frame, end, timestamp_type: batch.timestamp_type() }))
    }

    /// Checks the open batch's next records, and puts it `back` unless that finishes it.
    fn read(
        &mut self,
        mut open: OpenBatch,
        back: &mut Option<OpenBatch>,
        position: &mut FetchPosition,
        bound: i64,
        opener: &mut Opener,
    ) -> Option<Step> {
        let source = open.unpacked.as_ref().unwrap_or(&self.bytes);
        let mut records = Records { rest: &source[open.rest.clone()], frame: open.frame };
        while records
            .clone()
            .next()
            .is_some_and(|record| record.is_ok_and(|record| record.offset() < position.offset))
        {
            records.next();
        }
        let start = open.rest.end - records.rest.len();
        let mut frame = records.frame;
        let Checked { count, offsets: (first_offset, last_offset), left, error } =
            check(records, position.offset..bound, opener.max_records);
        if count == 0 && error.is_none() && frame.remaining > 0 {
            *back = Some(OpenBatch { frame, rest: start..open.rest.end, ..open });
            return Some(Step::Beyond);
        } else if count == 0 {
            let Some(error) = error else {
                *position = open.end.max(*position);
                return None;
            };
            return Some(Step::Unreadable {
                error,
                resume_at: open.end.offset.max(position.offset.saturating_add(1)),
            });
        }

        let end = open.rest.end - left;
        open.frame = frame;
        open.rest.start = end;
        open.frame.remaining = frame.remaining - count as u32;
        frame.remaining = count as u32;
        let is_finished = open.frame.remaining == 0 && left == 0;
        let next = if is_finished { open.end } else { FetchPosition { offset: last_offset + 1, ..open.end } };
        let bytes = Bytes::new();
        let first_len = end - start;
        let timestamp_type = open.timestamp_type;
        let mut span =
            Span { bytes, first_len, frame, count, first_offset, last_offset, next, timestamp_type };
        span.bytes = match &open.unpacked {
            Some(unpacked) => unpacked.slice(start..end),
            None if is_finished => {
                while self.extend(&mut span, bound, opener).is_some() {}
                self.bytes.slice(start..self.next)
            }
            None => self.bytes.slice(start..end),
        };
        *back = (!is_finished).then_some(open);
        Some(Step::Records(span))
    }

    /// Adds the next batch to `span`, if it is as plain as can be. Small batches then share an event.
    fn extend(&mut self, span: &mut Span, bound: i64, opener: &mut Opener) -> Option<()> {
        let batch = Batches::new(&self.bytes[self.next..]).next()?.ok()?;
        let count = usize::try_from(batch.record_count()?)
            .ok()
            .filter(|&count| count > 0 && count <= opener.max_records - span.count)?;
        let is_alike =
            (batch.leader_epoch(), batch.timestamp_type()) == (span.next.epoch, span.timestamp_type);
        if !is_alike || !is_plain(&batch) || batch.is_control() || self.aborted.covers(&batch) {
            return None;
        }
        let checked = check(opener.reader.records(&batch).ok()?, span.next.offset..bound, count);
        (checked.count == count && checked.left == 0).then(|| {
            span.count += count;
            span.last_offset = checked.offsets.1;
            span.next.offset = batch.next_offset();
            self.next += batch.as_bytes().len();
        })
    }
}

/// A batch's frame, the size of its records, and those records if they do not lie in it.
type Opened = (Frame, usize, Option<Bytes>);

impl Opener {
    fn open_in_place(&mut self, batch: &Batch<'_>) -> Result<Opened, RecordError> {
        self.reader.records(batch).map(|records| (records.frame, records.rest.len(), None))
    }

    fn unpack(&mut self, batch: &Batch<'_>) -> Result<Opened, RecordError> {
        let capacity = self.reader.unpacked_capacity();
        let opened = self.reader.records(batch).map(|records| {
            // A small batch is copied, so that holding it does not tie up a large buffer.
            let is_copied = batch.magic() < 2 || records.rest.len() <= capacity / 4;
            (records.frame, records.rest.len(), is_copied.then(|| self.reserve.copy(records.rest)))
        });
        let opened = opened.map(|(frame, len, copy)| {
            (frame, len, copy.or_else(|| Some(self.reserve.take_from(&mut self.reader, len))))
        });
        self.reserve.trim(&mut self.reader);
        opened
    }
}

fn is_plain(batch: &Batch<'_>) -> bool {
    batch.magic() == 2 && batch.compression() == Ok(Compression::None)
}

/// Reads up to `limit` records, whose offsets must rise from the start of `offsets` on, and stops at its end.
#[inline(never)]
fn check(mut records: Records<'_>, offsets: Range<i64>, limit: usize) -> Checked {
    let Range { start: mut lowest, end: bound } = offsets;
    let mut count = 0;
    let mut first = 0;
    let mut left = records.rest.len();
    let mut error = None;
    while count < limit {
        match records.next() {
            Some(Ok(record)) if (lowest..bound).contains(&record.offset()) => {
                first = if count == 0 { record.offset() } else { first };
                count += 1;
                lowest = record.offset() + 1;
                left = records.rest.len();
                continue;
            }
            Some(Ok(record)) if (lowest..i64::MAX).contains(&record.offset()) => {}
            Some(Ok(record)) => {
                error = Some(RecordErrorKind::Malformed("its offsets go backwards").at(record.offset()))
            }
            Some(Err(other)) => error = Some(other),
            None => {}
        }
        break;
    }
    Checked { count, offsets: (first, lowest - 1), left, error }
}

/// Where to go on after a batch that cannot be opened. If its checksum is wrong, so may its last offset be.
fn offset_after(batch: &Batch<'_>, mut later: Batches<'_>, error: RecordError, position: i64) -> i64 {
    let is_trusted = !matches!(error.kind(), RecordErrorKind::Checksum { .. })
        || batch
            .record_count()
            .is_none_or(|count| batch.next_offset() - batch.base_offset() == i64::from(count));
    let following =
        later.next().and_then(Result::ok).filter(|next| next.magic() == 2).map(|next| next.base_offset());
    is_trusted.then(|| batch.next_offset()).or(following).unwrap_or(0).max(position.saturating_add(1))
}
