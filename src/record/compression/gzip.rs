use std::io::Read;

use flate2::bufread::MultiGzDecoder;
use flate2::{Compress, FlushCompress, Status};

use super::Pack;
use super::output::{CodecError, Output};

/// Deflate, no flags, no time, unknown system.
const HEADER: [u8; 10] = [0x1f, 0x8b, 8, 0, 0, 0, 0, 0, 0, 0xff];
const STEP: usize = 64 * 1024;
/// Deflate is slow, so its slices are small.
const SLICE: usize = 8 * 1024;

/// Wraps raw deflate by hand, since that state can be reset where a gzip stream's would be allocated anew.
pub(super) struct Packer(Compress);

impl Packer {
    pub(super) fn new(level: Option<i32>) -> Self {
        let level = level.and_then(|level| level.try_into().ok());
        Self(Compress::new(level.map_or_else(flate2::Compression::default, flate2::Compression::new), false))
    }
}

impl Pack for Packer {
    fn pack_slice(&mut self, plain: &[u8], start: usize, out: &mut Output) -> Result<usize, CodecError> {
        let deflate = &mut self.0;
        if start == 0 {
            deflate.reset();
            out.put(&HEADER)?;
        }
        let end = plain.len().min(start + SLICE);
        let is_last = end == plain.len();
        let flush = if is_last { FlushCompress::Finish } else { FlushCompress::None };
        while is_last || (deflate.total_in() as usize) < end {
            let read = deflate.total_in();
            let written = deflate.total_out();
            let status = deflate.compress(&plain[read as usize..end], out.spare(STEP), flush);
            out.advance((deflate.total_out() - written) as usize);
            match status {
                Ok(Status::StreamEnd) => break,
                Ok(_) if deflate.total_in() > read || deflate.total_out() > written => {}
                _ => return Err(CodecError::Damaged),
            }
        }
        if is_last {
            out.put(&crc32fast::hash(plain).to_le_bytes())?;
            out.put(&(plain.len() as u32).to_le_bytes())?;
        }
        Ok(end)
    }
}

pub(super) fn unpack(stored: &[u8], out: &mut Output) -> Result<(), CodecError> {
    let mut decoder = MultiGzDecoder::new(stored);
    loop {
        let spare = out.spare(STEP);
        // At the limit, one more byte tells an exact fit from an overflow.
        let at_limit = spare.is_empty();
        match if at_limit { decoder.read(&mut [0]) } else { decoder.read(spare) } {
            Ok(0) => return Ok(()),
            Ok(_) if at_limit => return Err(CodecError::TooLarge),
            Ok(length) => out.advance(length),
            Err(_) => return Err(CodecError::Damaged),
        }
    }
}
