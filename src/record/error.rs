use thiserror::Error;

use super::Compression;
use crate::protocol::varint::VarintError;

/// A batch that cannot be read.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Error)]
#[error("cannot read the batch at offset {offset}: {kind}")]
pub struct RecordError {
    offset: i64,
    kind: RecordErrorKind,
}

impl RecordError {
    /// The offset that the batch starts with.
    pub fn offset(&self) -> i64 {
        self.offset
    }

    /// What is wrong with it.
    pub fn kind(&self) -> RecordErrorKind {
        self.kind
    }
}

/// What is wrong with a batch.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Error)]
#[non_exhaustive]
pub enum RecordErrorKind {
    /// Its length is too small for its format.
    #[error("its length of {0} is too small")]
    InvalidLength(i32),
    /// Its magic byte names no format.
    #[error("its magic byte is {0}, not 0, 1 or 2")]
    UnknownMagic(u8),
    /// Its bytes have changed since it was written.
    #[error("its checksum is {stored:#010x}, but its bytes give {computed:#010x}")]
    #[non_exhaustive]
    Checksum {
        /// What the header says.
        stored: u32,
        /// What the bytes give.
        computed: u32,
    },
    /// Its fields contradict each other, in the way described.
    #[error("{0}")]
    Malformed(&'static str),
    /// Its attributes name no codec.
    #[error("compression codec {0} is unknown")]
    UnknownCodec(u8),
    /// Its codec was left out of this build.
    #[error("it is compressed with {0}; enable kloop's `{0}` feature")]
    CodecDisabled(Compression),
    /// The codec refused its bytes.
    #[error("its {0} data is damaged")]
    Damaged(Compression),
    /// The response that holds it is larger than the client takes.
    #[error(
        "it comes in a response of {size} bytes; raise max_receive_size from {limit}, or seek past each of its records"
    )]
    #[non_exhaustive]
    NotReceivable {
        /// The response's size.
        size: usize,
        /// The setting `max_receive_size`.
        limit: usize,
    },
    /// It decompresses to more than the reader's limit.
    #[error("it decompresses to more than the limit of {limit} bytes")]
    #[non_exhaustive]
    TooLarge {
        /// The limit, in bytes.
        limit: usize,
    },
}

impl RecordErrorKind {
    #[cold]
    pub(crate) fn at(self, offset: i64) -> RecordError {
        RecordError { offset, kind: self }
    }
}

impl From<VarintError> for RecordErrorKind {
    fn from(error: VarintError) -> Self {
        Self::Malformed(match error {
            VarintError::Truncated => "a record ends inside a number",
            VarintError::TooLong => "a record holds a varint that is too long",
        })
    }
}

/// Why a batch cannot be built. A builder that refuses a record is unchanged.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Error)]
#[non_exhaustive]
pub enum BuildError {
    /// The record would take the batch past its limit. Finish this batch and start another.
    #[error("the batch is full")]
    Full,
    /// The record, or the batch once compressed, is beyond the format's limit of 2 GiB.
    #[error("a batch cannot hold more than 2 GiB")]
    TooLarge,
    /// A batch needs at least one record.
    #[error("the batch has no records")]
    Empty,
    /// The bytes are not exactly one batch with magic 2.
    #[error("the bytes are not one batch of the current format")]
    NotABatch,
    /// The codec was left out of this build.
    #[error("compressing with {0} needs kloop's `{0}` feature")]
    CodecDisabled(Compression),
    /// The codec has no such level.
    #[error("{codec} has no level {level}")]
    #[non_exhaustive]
    InvalidLevel {
        /// The codec.
        codec: Compression,
        /// The level asked for.
        level: i32,
    },
    /// The codec failed, as it may when memory runs out.
    #[error("the {0} codec failed")]
    CodecFailed(Compression),
}
