//! Zstd frames, by a Rust codec or, with the feature `zstd-c`, by the C library.

pub(super) use backend::{Packer, Unpacker};
use structured_zstd::decoding::{find_frame_compressed_size, frame_decompressed_bound};

use super::output::{CodecError, Output};

/// The densest block gives 128 KiB and takes 4 bytes.
const MAX_RATIO: usize = 32 * 1024;

impl Unpacker {
    /// Decodes each frame in one step. A stream would allocate whatever window the frame's header claims.
    pub(super) fn unpack(&mut self, mut stored: &[u8], out: &mut Output) -> Result<(), CodecError> {
        while !stored.is_empty() {
            let size = find_frame_compressed_size(stored).ok().filter(|&size| size > 0);
            let frame = size.and_then(|size| stored.split_off(..size)).ok_or(CodecError::Damaged)?;
            let bound = frame_decompressed_bound(frame).map_err(|_| CodecError::Damaged)?;
            let wanted =
                usize::try_from(bound).unwrap_or(usize::MAX).min(frame.len().saturating_mul(MAX_RATIO));
            let spare = out.spare(wanted);
            match self.unpack_frame(frame, spare) {
                Ok(length) => out.advance(length),
                Err(CodecError::TooLarge) if spare.len() < wanted => return Err(CodecError::TooLarge),
                Err(_) => return Err(CodecError::Damaged),
            }
        }
        Ok(())
    }
}

#[cfg(not(feature = "zstd-c"))]
mod backend {
    use std::cell::RefCell;

    use structured_zstd::decoding::errors::FrameDecoderError;
    use structured_zstd::decoding::{ContentChecksum, FrameDecoder};
    use structured_zstd::encoding::{CompressionLevel, FrameCompressor};

    use super::super::Pack;
    use super::{CodecError, Output};

    thread_local! {
        // The codec's context is not `Send`, so it stays with the thread and not with the `Packer`.
        static CONTEXT: RefCell<FrameCompressor> = RefCell::new(FrameCompressor::new(CompressionLevel::Default));
    }

    pub(in super::super) struct Packer {
        level: CompressionLevel,
        frame: Vec<u8>,
    }

    impl Packer {
        pub(in super::super) fn new(level: i32) -> Result<Self, CodecError> {
            Ok(Self { level: CompressionLevel::from_level(level), frame: Vec::new() })
        }
    }

    impl Pack for Packer {
        fn pack(&mut self, plain: &[u8], out: &mut Output) -> Result<(), CodecError> {
            self.frame.clear();
            CONTEXT.with_borrow_mut(|context| {
                context.set_compression_level(self.level);
                // The batch has a checksum of its own.
                context.set_content_checksum(false);
                context.compress_independent_frame_into(plain, &mut self.frame);
            });
            out.put(&self.frame)
        }
    }

    pub(in super::super) struct Unpacker(FrameDecoder);

    impl Default for Unpacker {
        fn default() -> Self {
            let mut decoder = FrameDecoder::new();
            decoder.set_content_checksum(ContentChecksum::Verify);
            Self(decoder)
        }
    }

    impl Unpacker {
        pub(super) fn unpack_frame(&mut self, frame: &[u8], out: &mut [u8]) -> Result<usize, CodecError> {
            self.0.decode_all(frame, out).map_err(|error| match error {
                FrameDecoderError::TargetTooSmall => CodecError::TooLarge,
                _ => CodecError::Damaged,
            })
        }
    }
}

#[cfg(feature = "zstd-c")]
mod backend {
    use zstd::bulk::Compressor;
    use zstd::zstd_safe::zstd_sys::ZSTD_ErrorCode::ZSTD_error_dstSize_tooSmall;
    use zstd::zstd_safe::{DCtx, compress_bound};

    use super::super::Pack;
    use super::{CodecError, Output};

    pub(in super::super) struct Packer(Compressor<'static>);

    impl Packer {
        pub(in super::super) fn new(level: i32) -> Result<Self, CodecError> {
            Compressor::new(level).map(Self).map_err(|_| CodecError::Damaged)
        }
    }

    impl Pack for Packer {
        fn pack(&mut self, plain: &[u8], out: &mut Output) -> Result<(), CodecError> {
            let room = out.exactly(compress_bound(plain.len()))?;
            let length = self.0.compress_to_buffer(plain, room).map_err(|_| CodecError::Damaged)?;
            out.advance(length);
            Ok(())
        }
    }

    #[derive(Default)]
    pub(in super::super) struct Unpacker(DCtx<'static>);

    impl Unpacker {
        pub(super) fn unpack_frame(&mut self, frame: &[u8], out: &mut [u8]) -> Result<usize, CodecError> {
            // The library returns its error codes negated.
            self.0.decompress(out, frame).map_err(|code| match code.wrapping_neg() {
                code if code == ZSTD_error_dstSize_tooSmall as usize => CodecError::TooLarge,
                _ => CodecError::Damaged,
            })
        }
    }
}
