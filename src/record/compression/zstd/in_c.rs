//! Zstd by the C library.

use zstd::bulk::Compressor;
use zstd::zstd_safe::zstd_sys::ZSTD_EndDirective::{ZSTD_e_continue, ZSTD_e_end};
use zstd::zstd_safe::zstd_sys::ZSTD_ErrorCode::ZSTD_error_dstSize_tooSmall;
use zstd::zstd_safe::{
    DCtx, InBuffer, OutBuffer, ResetDirective, compress_bound, decompress_bound, find_frame_compressed_size,
};

use super::{MAX_RATIO, SLICE};
use crate::record::compression::output::{CodecError, Output, Pack};

pub(in crate::record::compression) struct Packer(Compressor<'static>);

impl Packer {
    pub(in crate::record::compression) fn new(level: i32) -> Result<Self, CodecError> {
        Compressor::new(level).map(Self).map_err(|_| CodecError::Damaged)
    }
}

impl Pack for Packer {
    fn pack_slice(&mut self, plain: &[u8], start: usize, out: &mut Output) -> Result<usize, CodecError> {
        let context = self.0.context_mut();
        if start == 0 {
            context.reset(ResetDirective::SessionOnly).map_err(|_| CodecError::Damaged)?;
            context.set_pledged_src_size(Some(plain.len() as u64)).map_err(|_| CodecError::Damaged)?;
        }
        let end = plain.len().min(start + SLICE);
        let is_last = end == plain.len();
        let directive = if is_last { ZSTD_e_end } else { ZSTD_e_continue };
        let mut input = InBuffer::around(&plain[start..end]);
        loop {
            // The library may still hold the block before this one.
            let mut output = OutBuffer::around(out.exactly(compress_bound(end.min(2 * SLICE)))?);
            let unwritten = context
                .compress_stream2(&mut output, &mut input, directive)
                .map_err(|_| CodecError::Damaged)?;
            let written = output.pos();
            out.advance(written);
            if input.pos() == end - start && (!is_last || unwritten == 0) {
                return Ok(end);
            }
        }
    }
}

#[derive(Default)]
pub(in crate::record::compression) struct Unpacker(DCtx<'static>);

impl Unpacker {
    /// Decodes each frame in one step. A stream would allocate whatever window the frame's header claims.
    pub(in crate::record::compression) fn unpack(
        &mut self,
        mut stored: &[u8],
        out: &mut Output,
    ) -> Result<(), CodecError> {
        while !stored.is_empty() {
            let size = find_frame_compressed_size(stored).ok().filter(|&size| size > 0);
            let frame = size.and_then(|size| stored.split_off(..size)).ok_or(CodecError::Damaged)?;
            let bound = decompress_bound(frame).map_err(|_| CodecError::Damaged)?;
            let wanted =
                usize::try_from(bound).unwrap_or(usize::MAX).min(frame.len().saturating_mul(MAX_RATIO));
            let spare = out.spare(wanted);
            let is_limited = spare.len() < wanted;
            // The library returns its error codes negated.
            match self.0.decompress(spare, frame).map_err(usize::wrapping_neg) {
                Ok(length) => out.advance(length),
                Err(code) if is_limited && code == ZSTD_error_dstSize_tooSmall as usize => {
                    return Err(CodecError::TooLarge);
                }
                Err(_) => return Err(CodecError::Damaged),
            }
        }
        Ok(())
    }
}
