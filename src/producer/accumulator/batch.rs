use std::sync::OnceLock;
use std::time::Instant;

use bytes::Bytes;

use super::buffer_pool::BufferPool;
use crate::client::Delivery;
use crate::producer::delivery::{Listener, Receipt, Receipts};
use crate::producer::event::{Blamed, Errors, Position};
use crate::producer::kept_records::{KeptRecords, unpack};
use crate::producer::{DeliveryError, FailureCause};
use crate::record::{Compressor, Fields, Forwardable, ProducerStamp, RecordBatchBuilder};

/// What a batch costs beside its buffers: itself, its places in queues, and its part of a request and a response.
pub(crate) const OVERHEAD: usize = 768;

/// When a batch's first record was sent. A batch that takes records over from another inherits this.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Origin {
    pub(crate) ordinal: u64,
    pub(crate) created: Instant,
}

/// Batches sort by the age of their first records.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct BatchId {
    pub(crate) origin: Origin,
    pub(crate) serial: u64,
}

/// A record on its way into a batch.
pub(crate) struct Entry<'a> {
    pub(crate) fields: Fields<'a>,
    pub(crate) tag: u64,
}

impl Entry<'_> {
    #[inline(always)]
    fn receipt(&self) -> Receipt {
        Receipt { tag: self.tag, timestamp: self.fields.timestamp }
    }
}

pub(crate) enum State {
    /// It takes more records.
    Open,
    Queued,
    InFlight {
        request: u64,
        /// The partition's count of leader changes when it was sent.
        leadership: u32,
    },
    /// Like `Failed`, this is reported once every earlier batch has been.
    Stored(Position),
    Failed(Box<Errors>),
}

enum Body {
    Plain(RecordBatchBuilder),
    Sealed(Bytes),
}

/// What each record touches comes first, so that it shares cache lines.
#[repr(C)]
pub(crate) struct Batch {
    pub(crate) state: State,
    body: Body,
    /// Before compression.
    pub(crate) size: usize,
    pub(crate) receipts: Receipts,
    pub(crate) id: BatchId,
    /// `None` while its records wait for the partitioner.
    pub(crate) partition: Option<i32>,
    /// What the body is charged for.
    capacity: usize,
    /// How much of that was taken on a guess that the batch would grow.
    pub(crate) guessed: usize,
    pub(crate) listeners: Vec<Listener>,
    pub(crate) stamp: Option<ProducerStamp>,
    pub(crate) attempts: u32,
    /// The worst that any attempt may have done.
    pub(crate) delivery: Delivery,
    /// It comes from a batch that may be stored whole, so a broker would not know it for a duplicate.
    pub(crate) is_doubtful_piece: bool,
    /// An earlier batch halted the partition.
    pub(crate) is_doomed: bool,
    /// Another producer has packed it, so its contents are not to be trusted.
    is_forwarded: bool,
}

impl Batch {
    /// What [`open`](Self::open) charges for a buffer of this capacity.
    pub(crate) fn cost(capacity: usize) -> usize {
        OVERHEAD + capacity + Self::receipts_for(capacity)
    }

    fn receipts_for(capacity: usize) -> usize {
        if capacity < 4096 { 0 } else { (capacity / 32).min(8 << 10) }
    }

    pub(crate) fn open(
        id: BatchId,
        partition: Option<i32>,
        limit: usize,
        capacity: usize,
        pool: &mut BufferPool,
    ) -> Self {
        let receipts = Receipts::with_capacity(Self::receipts_for(capacity));
        pool.charge(OVERHEAD + receipts.capacity());
        let builder = RecordBatchBuilder::with_buffer(pool.take(capacity), limit);
        let size = builder.size();
        Self::new(id, partition, Body::Plain(builder), size, capacity, receipts)
    }

    fn new(
        id: BatchId,
        partition: Option<i32>,
        body: Body,
        size: usize,
        capacity: usize,
        receipts: Receipts,
    ) -> Self {
        Self {
            id,
            partition,
            state: State::Open,
            size,
            body,
            capacity,
            guessed: 0,
            receipts,
            listeners: Vec::new(),
            stamp: None,
            attempts: 0,
            delivery: Delivery::NotWritten,
            is_doubtful_piece: false,
            is_doomed: false,
            is_forwarded: false,
        }
    }

    /// What [`forwarded`](Self::forwarded) charges at most.
    pub(crate) fn cost_of_forwarded(capacity: usize, count: u32) -> usize {
        Self::cost(capacity).saturating_add(Receipts::size_of_alike(count))
    }

    /// A closed batch with a copy of an intact one, which has `count` records.
    pub(crate) fn forwarded(
        id: BatchId,
        partition: Option<i32>,
        source: Forwardable<'_>,
        count: u32,
        tag: u64,
        pool: &mut BufferPool,
    ) -> Self {
        let size = source.batch().as_bytes().len();
        let capacity = pool.capacity_for(size);
        let mut buffer = pool.take(capacity);
        source.copy_to(&mut buffer);
        let receipts = Receipts::alike(Receipt { tag, timestamp: source.batch().max_timestamp() }, count);
        pool.charge(OVERHEAD + receipts.capacity());
        Self {
            state: State::Queued,
            is_forwarded: true,
            ..Self::new(id, partition, Body::Sealed(buffer.into()), size, capacity, receipts)
        }
    }

    pub(crate) fn is_forwarded(&self) -> bool {
        self.is_forwarded
    }

    /// Unpacks a forwarded batch so that it can be split, and returns whether its records are now readable.
    pub(crate) fn prepare_split(&mut self) -> bool {
        if let (Body::Sealed(bytes), true) = (&self.body, self.is_forwarded)
            && let Some(records) = unpack(bytes)
        {
            self.body = Body::Plain(records);
            self.is_forwarded = false;
        }
        !self.is_forwarded
    }

    /// What it counts for in the budget, apart from its listeners.
    pub(crate) fn charge(&self) -> usize {
        OVERHEAD + self.capacity + self.receipts.capacity()
    }

    pub(crate) fn is_open(&self) -> bool {
        matches!(self.state, State::Open)
    }

    pub(crate) fn is_sealed(&self) -> bool {
        matches!(self.body, Body::Sealed(_))
    }

    /// Its size in a request, once any compression is done.
    pub(crate) fn wire_size(&self) -> usize {
        if let Body::Sealed(bytes) = &self.body { bytes.len() } else { self.size }
    }

    pub(crate) fn is_unsent(&self) -> bool {
        matches!(self.state, State::Open | State::Queued)
    }

    pub(crate) fn has_finished(&self) -> bool {
        matches!(self.state, State::Stored(_) | State::Failed(_))
    }

    /// Why it has failed. If a broker blamed single records, this is what it had against the first.
    pub(crate) fn failure(&self) -> Option<&FailureCause> {
        let State::Failed(errors) = &self.state else { return None };
        Some(&errors.blamed.errors.first().unwrap_or(&errors.shared).cause)
    }

    /// Starts loading the part of its buffer that a record of `size` bytes would go to.
    pub(crate) fn prefetch_buffer(&self, size: usize) {
        if let Body::Plain(builder) = &self.body {
            builder.prefetch(size);
        }
    }

    /// Adds a record if that needs no more memory, and gives its size.
    #[inline(always)]
    pub(crate) fn append_in_place(&mut self, entry: &Entry<'_>) -> Option<usize> {
        let (State::Open, Body::Plain(builder), true) =
            (&self.state, &mut self.body, self.receipts.has_room())
        else {
            return None;
        };
        let size = builder.append_in_place(&entry.fields)?;
        self.receipts.push(entry.receipt());
        self.size += size;
        Some(size)
    }

    /// The size that it would have with this record, if it is open and the record fits its limit.
    pub(crate) fn size_with(&self, entry: &Entry<'_>) -> Option<usize> {
        let (State::Open, Body::Plain(builder)) = (&self.state, &self.body) else { return None };
        builder.size_with(&entry.fields)
    }

    /// How much more it must be charged to hold `size` bytes and one more receipt.
    pub(crate) fn growth(&self, size: usize, pool: &BufferPool) -> usize {
        self.capacity_for(size, pool) - self.capacity + self.receipts.growth()
    }

    fn capacity_for(&self, size: usize, pool: &BufferPool) -> usize {
        if size <= self.capacity { self.capacity } else { pool.capacity_for(size) }
    }

    pub(crate) fn grow(&mut self, size: usize, pool: &mut BufferPool) {
        let before = self.receipts.capacity();
        let capacity = self.capacity_for(size, pool);
        self.receipts.grow();
        pool.charge(self.receipts.capacity() - before);
        if let (Body::Plain(builder), true) = (&mut self.body, capacity > self.capacity) {
            pool.release(std::mem::replace(&mut self.capacity, capacity));
            let outgrown = builder.move_to(pool.take(capacity));
            pool.recycle(outgrown);
        }
    }

    /// Compresses the next slice of a closed batch, and seals it after the last.
    pub(crate) fn compress_slice(&mut self, compressor: &mut Compressor) {
        debug_assert!(!self.is_open());
        let Body::Plain(builder) = &mut self.body else { return };
        match builder.finish_in_slices(self.id.serial, compressor, self.stamp) {
            Ok(None) => {}
            Ok(Some(batch)) => self.body = Body::Sealed(batch.into()),
            // Sealing falls back to no compression.
            Err(_) => _ = self.seal(compressor, None),
        }
    }

    /// The batch as it goes on the wire. `stamp` is given when it is numbered, for the first time or again.
    pub(crate) fn seal(&mut self, compressor: &mut Compressor, stamp: Option<ProducerStamp>) -> Bytes {
        self.stamp = stamp.or(self.stamp);
        let sealed = match (&mut self.body, stamp) {
            (Body::Sealed(bytes), None) => return bytes.clone(),
            (Body::Sealed(bytes), Some(stamp)) => {
                // This copies if an earlier request is still being written.
                let mut batch = Vec::from(std::mem::take(bytes));
                stamp.apply_to(&mut batch).map(|()| batch)
            }
            (Body::Plain(builder), _) => builder.take_finished(0, compressor, self.stamp).or_else(|error| {
                log::warn!("sending a batch uncompressed, since {error}");
                builder.take_finished(0, &mut Compressor::none(), self.stamp)
            }),
        };
        let bytes = Bytes::from(sealed.expect("a batch has a record, and fits a request"));
        self.body = Body::Sealed(bytes.clone());
        bytes
    }

    pub(crate) fn fail(&mut self, cause: FailureCause) {
        self.fail_with(cause, Blamed::default());
    }

    pub(crate) fn fail_with(&mut self, cause: FailureCause, blamed: Blamed<FailureCause>) {
        if let State::InFlight { .. } = self.state {
            self.delivery = Delivery::PerhapsWritten;
        }
        let error = |cause: FailureCause| DeliveryError { cause, delivery: self.delivery };
        let blamed =
            Blamed { records: blamed.records, errors: blamed.errors.into_iter().map(error).collect() };
        self.state = State::Failed(Box::new(Errors { shared: error(cause), blamed }));
    }

    /// Takes the records out. Their charge stays.
    pub(crate) fn take_kept_records(&mut self) -> KeptRecords {
        match std::mem::replace(&mut self.body, Body::Sealed(Bytes::new())) {
            Body::Plain(builder) => KeptRecords::Plain(builder),
            Body::Sealed(bytes) if self.is_forwarded => KeptRecords::Forwarded(bytes, OnceLock::new()),
            Body::Sealed(bytes) => KeptRecords::Plain(RecordBatchBuilder::reopen(bytes.into())),
        }
    }

    /// Gives the body back to the pool, unless a write may still read it.
    pub(crate) fn release_body(&mut self, pool: &mut BufferPool) {
        pool.release(std::mem::take(&mut self.capacity));
        if let Body::Sealed(bytes) = std::mem::replace(&mut self.body, Body::Sealed(Bytes::new()))
            && bytes.is_unique()
        {
            pool.recycle(bytes.into());
        }
    }

    /// Hands each record on, with its listener, and gives the charge to release.
    #[must_use]
    pub(crate) fn dissolve(mut self, mut take: impl FnMut(Entry<'_>, Option<Listener>)) -> usize {
        let kept = self.take_kept_records();
        let records = kept.get().expect("a forwarded batch is placed whole, and unpacked before a split");
        let mut listeners = std::mem::take(&mut self.listeners).into_iter().peekable();
        for ((record, receipt), index) in records.records().zip(self.receipts.iter()).zip(0..) {
            let listener = listeners.next_if(|listener| listener.index == index);
            take(Entry { fields: record.fields(), tag: receipt.tag }, listener);
        }
        self.charge()
    }

    /// Gives the last record's result to `listener`.
    pub(crate) fn listen(&mut self, listener: Listener) {
        self.listeners.push(Listener { index: self.receipts.len() - 1, ..listener });
    }
}
