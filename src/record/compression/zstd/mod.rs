//! Zstd frames, by a Rust codec or, with the feature `zstd-c`, by the C library.

#[cfg(feature = "zstd-c")]
mod in_c;
#[cfg(not(feature = "zstd-c"))]
mod in_rust;

use structured_zstd::decoding::{find_frame_compressed_size, frame_decompressed_bound};

#[cfg(feature = "zstd-c")]
pub(super) use self::in_c::{Packer, Unpacker};
#[cfg(not(feature = "zstd-c"))]
pub(super) use self::in_rust::{Packer, Unpacker};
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
