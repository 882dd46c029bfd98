//! Raw snappy blocks, alone or in xerial's framing. Neither is snappy's official frame format.

use snap::raw::{Decoder, Encoder, decompress_len, max_compress_len};

use super::Pack;
use super::output::{CodecError, Output, take};

const XERIAL_MAGIC: &[u8; 8] = b"\x82SNAPPY\0";
const XERIAL_VERSIONS: [u8; 8] = [0, 0, 0, 1, 0, 0, 0, 1];
/// Snappy looks no further back than this, so larger chunks would gain nothing.
const CHUNK: usize = 64 * 1024;
/// The densest element copies 64 bytes and takes 3.
const MAX_RATIO: usize = 22;

impl Pack for Encoder {
    fn pack_slice(&mut self, plain: &[u8], start: usize, out: &mut Output) -> Result<usize, CodecError> {
        if start == 0 {
            out.put(XERIAL_MAGIC)?;
            out.put(&XERIAL_VERSIONS)?;
        }
        let end = plain.len().min(start + CHUNK);
        let (prefix, block) = out.exactly(4 + max_compress_len(end - start))?.split_at_mut(4);
        let length = self.compress(&plain[start..end], block).map_err(|_| CodecError::Damaged)?;
        prefix.copy_from_slice(&(length as u32).to_be_bytes());
        out.advance(4 + length);
        Ok(end)
    }
}

pub(super) fn unpack(mut stored: &[u8], out: &mut Output) -> Result<(), CodecError> {
    if !stored.starts_with(XERIAL_MAGIC) {
        return unpack_block(stored, out);
    }
    while !stored.is_empty() {
        // The header comes again where streams were joined.
        if stored.starts_with(XERIAL_MAGIC) {
            take::<16>(&mut stored)?;
        } else {
            let length = u32::from_be_bytes(take(&mut stored)?) as usize;
            unpack_block(stored.split_off(..length).ok_or(CodecError::Damaged)?, out)?;
        }
    }
    Ok(())
}

fn unpack_block(block: &[u8], out: &mut Output) -> Result<(), CodecError> {
    let claimed = decompress_len(block).ok().filter(|&length| length / MAX_RATIO <= block.len());
    let spare = out.exactly(claimed.ok_or(CodecError::Damaged)?)?;
    let length = Decoder::new().decompress(block, spare).map_err(|_| CodecError::Damaged)?;
    out.advance(length);
    Ok(())
}
