//! One partition's part of a response: picks the acquired records out of its batches.

use std::collections::VecDeque;
use std::ops::Range;
use std::sync::Arc;
use std::time::{Duration, Instant};

use bytes::Bytes;

use super::ledger::{Ledger, Origin, Verdict, len};
use super::{Acknowledgement, ShareRecords};
use crate::fetch::{Aborted, Buffer, FetchPosition, Opener, Span, Step};
use crate::group::ConsumerError;
use crate::protocol::messages::AcquiredRecords;
use crate::record::{Batch, Batches, RecordError, RecordErrorKind};

const RELEASE: Verdict = Verdict::Own(Acknowledgement::Release);

pub(super) struct Acquired {
    pub(super) origin: Origin,
    pub(super) lock: Lock,
    buffer: Buffer,
    /// What is neither returned to the application nor acknowledged, in order, with its delivery count.
    ranges: VecDeque<(Range<i64>, u16)>,
    position: FetchPosition,
    /// What to say of offsets that turn out to have no record. They are gaps, unless damage may have hidden theirs.
    missing: Verdict,
    /// Found before any record was read.
    damage: Option<RecordError>,
}

#[derive(Clone, Copy)]
pub(super) struct Lock {
    pub(super) timeout: Duration,
    /// By then it has run out, unless the broker was slow to answer.
    pub(super) ends_by: Option<Instant>,
}

pub(super) enum Next {
    Records(ShareRecords),
    Error(ConsumerError),
    NoRoom,
    Finished,
}

impl Acquired {
    /// `None` if no range makes sense.
    pub(super) fn new(
        origin: Origin,
        lock: Lock,
        batches: Bytes,
        mut given: Vec<AcquiredRecords>,
    ) -> Option<Self> {
        given.sort_by_key(|range| range.first_offset);
        let mut ranges = VecDeque::<(Range<i64>, u16)>::new();
        for range in given {
            let start = range.first_offset.max(ranges.back().map_or(0, |(last, _)| last.end));
            let offsets = start..range.last_offset.saturating_add(1);
            let count = range.delivery_count.try_into().unwrap_or(0);
            match ranges.back_mut() {
                _ if offsets.is_empty() => {}
                Some((last, same)) if last.end == start && *same == count => last.end = offsets.end,
                _ => ranges.push_back((offsets, count)),
            }
        }
        let all = ranges.front()?.0.start..ranges.back()?.0.end;
        let (missing, damage) = check_placement(&batches, &all);
        let position = FetchPosition { offset: all.start, epoch: None };
        let mut buffer = Buffer::default();
        if !batches.is_empty() {
            // The broker has left aborted records out of the ranges, if the group wants that.
            buffer.push(batches, position.offset, Aborted::default());
        }
        Some(Self { origin, lock, buffer, ranges, position, missing, damage })
    }

    pub(super) fn overlaps(&self, offsets: &Range<i64>) -> bool {
        let place = self.ranges.partition_point(|(own, _)| own.end <= offsets.start);
        self.ranges.get(place).is_some_and(|(own, _)| own.start < offsets.end)
    }

    /// How many offsets are left.
    pub(super) fn len(&self) -> usize {
        self.ranges.iter().map(|(offsets, _)| len(offsets)).sum()
    }

    pub(super) fn is_finished(&self) -> bool {
        self.ranges.is_empty()
    }

    pub(super) fn next(&mut self, opener: &mut Opener, ledger: &Arc<Ledger>) -> Next {
        if let Some(error) = self.damage.take() {
            return self.skip(error, i64::MAX, ledger);
        }
        while let Some((offsets, delivery_count)) = self.ranges.front().cloned() {
            self.position.offset = self.position.offset.max(offsets.start);
            match self.buffer.next(&mut self.position, offsets.end, opener) {
                Step::Records(span) => return Next::Records(self.hand_over(span, delivery_count, ledger)),
                Step::Beyond => self.pass_to(offsets.end, Some(self.missing), ledger),
                Step::NoRoom => return Next::NoRoom,
                Step::Empty => {
                    self.pass_to(self.position.offset, Some(self.missing), ledger);
                    // Their batches never came, which does not show that they have no records.
                    self.release(ledger);
                }
                Step::Unreadable { error, resume_at } => return self.skip(error, resume_at, ledger),
            }
        }
        Next::Finished
    }

    fn skip(&mut self, error: RecordError, end: i64, ledger: &Ledger) -> Next {
        let is_rejected = matches!(error.kind(), RecordErrorKind::Checksum { .. });
        self.pass_to(error.offset().min(end), Some(self.missing), ledger);
        self.pass_to(
            end,
            Some(if is_rejected { Verdict::Own(Acknowledgement::Reject) } else { RELEASE }),
            ledger,
        );
        self.missing = RELEASE;
        Next::Error(ConsumerError::Skipped { partition: self.origin.partition.clone(), error, is_rejected })
    }

    fn hand_over(&mut self, span: Span, delivery_count: u16, ledger: &Arc<Ledger>) -> ShareRecords {
        self.pass_to(span.first_offset, Some(self.missing), ledger);
        self.pass_to(span.last_offset + 1, None, ledger);
        self.position = span.next;

        let mut open = VecDeque::new();
        let mut run = span.first_offset..span.last_offset + 1;
        if run.end - run.start != span.count as i64 {
            run.end = run.start;
            for offset in span.iter().map(|record| record.offset()) {
                if offset != run.end {
                    ledger.note(&self.origin, run.end..offset, self.missing);
                    open.push_back(std::mem::replace(&mut run, offset..offset));
                }
                run.end += 1;
            }
        }
        open.push_back(run);
        ShareRecords {
            partition: self.origin.partition.clone(),
            span,
            delivery_count,
            lock_timeout: self.lock.timeout,
            ledger: Arc::clone(ledger),
            hold: ledger.begin(self.origin.clone(), open),
        }
    }

    /// Gives up all that has not been returned to the application.
    pub(super) fn release(&mut self, ledger: &Ledger) {
        self.pass_to(i64::MAX, Some(RELEASE), ledger);
    }

    /// Takes the offsets before `end` off the ranges, and says this of them.
    fn pass_to(&mut self, end: i64, verdict: Option<Verdict>, ledger: &Ledger) {
        while let Some((offsets, _)) = self.ranges.front_mut().filter(|(offsets, _)| offsets.start < end) {
            let passed = offsets.start..offsets.end.min(end);
            offsets.start = passed.end;
            if offsets.is_empty() {
                self.ranges.pop_front();
            }
            if let Some(verdict) = verdict {
                ledger.note(&self.origin, passed, verdict);
            }
        }
    }
}

/// No checksum covers a batch's base offset, and a wrong one would have good records taken for gaps or for others.
/// Gives what to say of offsets with no record, and an error if none can be trusted.
fn check_placement(batches: &[u8], acquired: &Range<i64>) -> (Verdict, Option<RecordError>) {
    let mut missing = Verdict::Gap;
    let mut previous = None::<Batch<'_>>;
    for batch in Batches::new(batches).flatten() {
        let start = batch.base_offset();
        if previous
            .is_some_and(|previous| start < previous.next_offset() && previous.verify_checksum().is_ok())
        {
            return (RELEASE, Some(RecordErrorKind::Malformed("its offsets go backwards").at(start)));
        } else if start >= acquired.end || batch.next_offset() <= acquired.start {
            missing = RELEASE;
        }
        previous = Some(batch);
    }
    (missing, None)
}
