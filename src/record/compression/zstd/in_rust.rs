//! Zstd by `zstd-rs`, which has no `unsafe`.

use zstd_rs::par::{Job, frame_header};
use zstd_rs::{CompressionConfig, Compressor, Decompressor, Error, FrameHeader, MIN_LEVEL};

use super::{MAX_RATIO, SLICE};
use crate::record::compression::output::{CodecError, Output, Pack};

/// How far a slice may refer back into the one before it. The codec reads that much again for each slice.
const OVERLAP: usize = 32 * 1024;
/// The decoder writes a little past a frame's end. Without room for that, it would double its buffer.
const SPILL: usize = 64;

pub(in crate::record::compression) struct Packer {
    config: CompressionConfig,
    codec: Compressor,
}

impl Packer {
    pub(in crate::record::compression) fn new(level: i32) -> Result<Self, CodecError> {
        // To the C library, and so to Java, 0 means the default.
        let level = if level == 0 { CompressionConfig::DEFAULT.level } else { level.max(MIN_LEVEL) };
        let config = CompressionConfig { level, ..CompressionConfig::DEFAULT };
        let codec = Compressor::new(config).map_err(|_| CodecError::Damaged)?;
        Ok(Self { config, codec })
    }
}

impl Pack for Packer {
    fn pack_slice(&mut self, plain: &[u8], start: usize, out: &mut Output) -> Result<usize, CodecError> {
        let end = plain.len().min(start + SLICE);
        let prefix_start = start.saturating_sub(OVERLAP);
        let job = Job { start, end, prefix_start, first: start == 0, last: end == plain.len() };
        let packed = out.append(0, |bytes| {
            if job.first {
                frame_header(&self.config, plain.len(), None, bytes)?;
            }
            self.codec.compress_job(plain, &job, None, bytes)
        });
        packed.map(|()| end).map_err(|_| CodecError::Damaged)
    }
}

#[derive(Default)]
pub(in crate::record::compression) struct Unpacker(Decompressor);

impl Unpacker {
    pub(in crate::record::compression) fn unpack(
        &mut self,
        mut stored: &[u8],
        out: &mut Output,
    ) -> Result<(), CodecError> {
        let limit = out.limit();
        while !stored.is_empty() {
            // The decoder allocates whatever size a header claims, up to the limit.
            let claimed = FrameHeader::parse(stored).ok().and_then(|header| header.content_size).unwrap_or(0);
            let claimed = usize::try_from(claimed).unwrap_or(usize::MAX);
            if claimed > stored.len().saturating_mul(MAX_RATIO) {
                return Err(CodecError::Damaged);
            }
            let expected = claimed.saturating_add(SPILL);
            match out.append(expected, |bytes| self.0.decompress_frame(stored, None, limit, bytes)) {
                Ok(frame_size) => stored = &stored[frame_size..],
                Err(Error::OutputLimit) => return Err(CodecError::TooLarge),
                Err(_) => return Err(CodecError::Damaged),
            }
        }
        Ok(())
    }
}
