//! The LZ4 frame format, around `lz4_flex`'s blocks. That crate's own frame reader takes a cut frame for a
//! whole one, copies every byte again, and cannot forgive the header checksum of magic 0.

use lz4_flex::block::{self, CompressTable, DecompressError};
use twox_hash::XxHash32;

use super::Pack;
use super::output::{CodecError, Output, take};

const MAGIC: [u8; 4] = [0x04, 0x22, 0x4d, 0x18];
/// Independent blocks of 64 KiB with no checksums, as Java writes, and the checksum of those two bytes.
const DESCRIPTOR: [u8; 3] = [0x60, 0x40, 0x82];
const BLOCK: usize = 64 * 1024;
/// Set in a block's length when it is stored as it is.
const STORED: u32 = 1 << 31;
/// Each further byte of a match's length adds at most this much.
const MAX_RATIO: usize = 255;

const VERSION_1_INDEPENDENT: u8 = 0b0110_0000;
const BLOCK_CHECKSUMS: u8 = 1 << 4;
const CONTENT_SIZE: u8 = 1 << 3;
const CONTENT_CHECKSUM: u8 = 1 << 2;

impl Pack for CompressTable {
    fn pack_slice(&mut self, plain: &[u8], start: usize, out: &mut Output) -> Result<usize, CodecError> {
        if start == 0 {
            out.put(&MAGIC)?;
            out.put(&DESCRIPTOR)?;
        }
        let end = plain.len().min(start + BLOCK);
        let chunk = &plain[start..end];
        let (prefix, room) = out.exactly(4 + block::get_maximum_output_size(chunk.len()))?.split_at_mut(4);
        let length = block::compress_into_with_table(chunk, room, self).map_err(|_| CodecError::Damaged)?;
        if length < chunk.len() {
            prefix.copy_from_slice(&(length as u32).to_le_bytes());
            out.advance(4 + length);
        } else {
            out.put(&(chunk.len() as u32 | STORED).to_le_bytes())?;
            out.put(chunk)?;
        }
        if end == plain.len() {
            out.put(&[0; 4])?;
        }
        Ok(end)
    }
}

pub(super) fn unpack(mut stored: &[u8], batch_magic: u8, out: &mut Output) -> Result<(), CodecError> {
    let input = &mut stored;
    require(take(input)? == MAGIC)?;
    let descriptor = *input;
    let [flags, sizes] = take(input)?;
    require(flags & !(BLOCK_CHECKSUMS | CONTENT_SIZE | CONTENT_CHECKSUM) == VERSION_1_INDEPENDENT)?;
    require(matches!(sizes, 0x40 | 0x50 | 0x60 | 0x70))?;
    let max_block = 1 << (8 + 2 * (sizes >> 4));
    let content_size =
        (flags & CONTENT_SIZE != 0).then(|| take(input).map(u64::from_le_bytes)).transpose()?;
    let expected = XxHash32::oneshot(0, &descriptor[..descriptor.len() - input.len()]).to_le_bytes()[1];
    // Writers of magic 0 computed this checksum over the wrong bytes.
    require(take(input)? == [expected] || batch_magic == 0)?;

    while let header @ 1.. = u32::from_le_bytes(take(input)?) {
        let data = input.split_off(..(header & !STORED) as usize).ok_or(CodecError::Damaged)?;
        if flags & BLOCK_CHECKSUMS != 0 {
            verify(data, input)?;
        }
        if header & STORED == 0 { unpack_block(data, max_block, out)? } else { out.put(data)? }
    }
    if flags & CONTENT_CHECKSUM != 0 {
        verify(out.filled(), input)?;
    }
    require(content_size.is_none_or(|size| size == out.filled().len() as u64))
}

fn unpack_block(data: &[u8], max_block: usize, out: &mut Output) -> Result<(), CodecError> {
    let wanted = max_block.min(data.len().saturating_mul(MAX_RATIO));
    let spare = out.spare(wanted);
    match block::decompress_into(data, spare) {
        Ok(length) => {
            out.advance(length);
            Ok(())
        }
        Err(DecompressError::OutputTooSmall { .. }) if spare.len() < wanted => Err(CodecError::TooLarge),
        Err(_) => Err(CodecError::Damaged),
    }
}

fn verify(data: &[u8], input: &mut &[u8]) -> Result<(), CodecError> {
    require(u32::from_le_bytes(take(input)?) == XxHash32::oneshot(0, data))
}

fn require(holds: bool) -> Result<(), CodecError> {
    if holds { Ok(()) } else { Err(CodecError::Damaged) }
}
