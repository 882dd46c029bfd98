//! The four codecs, in the framing that Kafka's clients use. Each is a Cargo feature.

// A build without some codecs leaves parts of their shared plumbing unused.
#![cfg_attr(not(all(feature = "gzip", feature = "snappy", feature = "lz4", feature = "zstd")), allow(unused))]

mod codec;
#[cfg(feature = "gzip")]
mod gzip;
#[cfg(feature = "lz4")]
mod lz4;
mod output;
#[cfg(feature = "snappy")]
mod snappy;
#[cfg(feature = "zstd")]
mod zstd;

use std::fmt;

pub use self::codec::Compression;
use self::output::{CodecError, Output, Pack};
use super::{BuildError, RecordErrorKind};

/// A codec's working memory, to be reused from batch to batch.
pub struct Compressor {
    codec: Compression,
    packer: Option<Box<dyn Pack>>,
    output: Output,
    /// The key of the records that are half compressed, and how many of their bytes are.
    unfinished: Option<(u64, usize)>,
}

impl Compressor {
    /// Leaves records as they are. It allocates nothing.
    pub fn none() -> Self {
        Self { codec: Compression::None, packer: None, output: Output::new(usize::MAX), unfinished: None }
    }

    /// Compresses at Java's default level.
    ///
    /// # Errors
    /// If the codec's feature is off in this build.
    pub fn new(codec: Compression) -> Result<Self, BuildError> {
        Self::create(codec, None)
    }

    /// Compresses at a level: 1 to 9 or -1 for gzip, and -131072 to 22 for zstd.
    /// Without the feature `zstd-c`, zstd's levels below -7 run as -7.
    /// Lz4 accepts Java's 1 to 17, but always runs its one fast mode. Snappy has no levels.
    ///
    /// # Errors
    /// If the codec has no such level, or its feature is off in this build.
    pub fn with_level(codec: Compression, level: i32) -> Result<Self, BuildError> {
        match (codec, level) {
            (Compression::Gzip, -1 | 1..=9)
            | (Compression::Lz4, 1..=17)
            | (Compression::Zstd, -131_072..=22) => Self::create(codec, Some(level)),
            _ => Err(BuildError::InvalidLevel { codec, level }),
        }
    }

    fn create(codec: Compression, level: Option<i32>) -> Result<Self, BuildError> {
        let packer: Box<dyn Pack> = match codec {
            Compression::None => return Ok(Self::none()),
            #[cfg(feature = "gzip")]
            Compression::Gzip => Box::new(gzip::Packer::new(level)),
            #[cfg(feature = "snappy")]
            Compression::Snappy => Box::new(snap::raw::Encoder::new()),
            #[cfg(feature = "lz4")]
            Compression::Lz4 => Box::new(lz4_flex::block::CompressTable::large()),
            #[cfg(feature = "zstd")]
            Compression::Zstd => {
                Box::new(zstd::Packer::new(level.unwrap_or(3)).map_err(|_| BuildError::CodecFailed(codec))?)
            }
            #[allow(unreachable_patterns)]
            _ => return Err(BuildError::CodecDisabled(codec)),
        };
        Ok(Self { codec, packer: Some(packer), ..Self::none() })
    }

    /// The codec that it applies.
    pub fn codec(&self) -> Compression {
        self.codec
    }

    /// Compresses all of `plain`, which is not empty.
    pub(super) fn compress(&mut self, plain: &[u8]) -> Result<(), BuildError> {
        self.unfinished = None;
        let mut start = 0;
        while start < plain.len() {
            start = self.pack_slice(plain, start)?;
        }
        Ok(())
    }

    /// Compresses one more slice of `plain`, and returns whether that was the last.
    /// Calls with the same `key` must have the same bytes. One with another key starts afresh.
    pub(super) fn compress_slice(&mut self, key: u64, plain: &[u8]) -> Result<bool, BuildError> {
        let start = self.unfinished.take().filter(|&(other, _)| other == key).map_or(0, |(_, done)| done);
        let end = self.pack_slice(plain, start)?;
        self.unfinished = (end < plain.len()).then_some((key, end));
        Ok(self.unfinished.is_none())
    }

    fn pack_slice(&mut self, plain: &[u8], start: usize) -> Result<usize, BuildError> {
        let Some(packer) = &mut self.packer else { return Ok(plain.len()) };
        if start == 0 {
            self.output.clear();
        }
        packer.pack_slice(plain, start, &mut self.output).map_err(|_| BuildError::CodecFailed(self.codec))
    }

    /// What has just been compressed to its end, or `None` if there is no codec.
    pub(super) fn compressed(&self) -> Option<&[u8]> {
        self.packer.as_ref().map(|_| self.output.filled())
    }
}

impl fmt::Debug for Compressor {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Compressor").field("codec", &self.codec).finish_non_exhaustive()
    }
}

/// Unpacks any codec into one reused buffer, up to a limit.
pub(super) struct Decompressor {
    pub(super) output: Output,
    #[cfg(feature = "zstd")]
    zstd: Option<Box<zstd::Unpacker>>,
}

impl Decompressor {
    pub(super) fn new(limit: usize) -> Self {
        Self {
            output: Output::new(limit),
            #[cfg(feature = "zstd")]
            zstd: None,
        }
    }

    pub(super) fn decompress<'a>(
        &'a mut self,
        codec: Compression,
        magic: u8,
        stored: &'a [u8],
    ) -> Result<&'a [u8], RecordErrorKind> {
        let out = &mut self.output;
        out.clear();
        let outcome: Result<(), CodecError> = match codec {
            Compression::None => return Ok(stored),
            #[cfg(feature = "gzip")]
            Compression::Gzip => gzip::unpack(stored, out),
            #[cfg(feature = "snappy")]
            Compression::Snappy => snappy::unpack(stored, out),
            #[cfg(feature = "lz4")]
            Compression::Lz4 => lz4::unpack(stored, magic, out),
            #[cfg(feature = "zstd")]
            Compression::Zstd => self.zstd.get_or_insert_default().unpack(stored, out),
            #[allow(unreachable_patterns)]
            _ => return Err(RecordErrorKind::CodecDisabled(codec)),
        };
        match outcome {
            Ok(()) => Ok(out.filled()),
            Err(CodecError::Damaged) => Err(RecordErrorKind::Damaged(codec)),
            Err(CodecError::TooLarge) => Err(RecordErrorKind::TooLarge { limit: out.limit() }),
        }
    }
}
