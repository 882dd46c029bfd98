use std::sync::OnceLock;

use bytes::Bytes;

use crate::record::{BatchReader, Batches, Forwardable, RecordBatchBuilder};

/// The records of a batch that has failed or is to be split.
pub(crate) enum KeptRecords {
    Plain(RecordBatchBuilder),
    /// It is unpacked only on demand, since the budget has been charged for its compressed size.
    Forwarded(Bytes, OnceLock<Option<RecordBatchBuilder>>),
}

impl KeptRecords {
    /// `None` for a forwarded batch that cannot be read. Only its checksum was verified when it was accepted.
    pub(crate) fn get(&self) -> Option<&RecordBatchBuilder> {
        match self {
            Self::Plain(records) => Some(records),
            Self::Forwarded(bytes, records) => records.get_or_init(|| unpack(bytes)).as_ref(),
        }
    }
}

pub(crate) fn unpack(bytes: &[u8]) -> Option<RecordBatchBuilder> {
    let batch = Batches::new(bytes).next()?.ok()?;
    let records = Forwardable::from(batch).unpack(&mut BatchReader::new());
    records.inspect_err(|error| log::warn!("a forwarded batch cannot be unpacked: {error}")).ok()
}
