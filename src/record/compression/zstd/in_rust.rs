//! Zstd by `structured-zstd`.

use std::cell::RefCell;
use std::io;
use std::sync::{Arc, Weak};

use structured_zstd::decoding::errors::FrameDecoderError;
use structured_zstd::decoding::{ContentChecksum, FrameDecoder};
use structured_zstd::encoding::{CompressionContext, CompressionLevel};

use crate::record::compression::output::{CodecError, Output, Pack};

/// The codec works a block at a time.
const SLICE: usize = 128 * 1024;

thread_local! {
    /// The codec's context is not `Send`, so it stays with the thread. There is one for each frame that is under way at once.
    static CONTEXTS: RefCell<Vec<Context>> = const { RefCell::new(Vec::new()) };
}

struct Context {
    codec: CompressionContext,
    /// The frame that it is in the middle of. Once that has gone, it is free.
    frame: Weak<()>,
}

pub(in crate::record::compression) struct Packer {
    level: CompressionLevel,
    frame: Option<Arc<()>>,
    blocks: Vec<u8>,
}

impl Packer {
    pub(in crate::record::compression) fn new(level: i32) -> Result<Self, CodecError> {
        Ok(Self { level: CompressionLevel::from_level(level), frame: None, blocks: Vec::new() })
    }

    /// Returns the place of the context that it has taken.
    fn begin_frame(&mut self, size: usize, contexts: &mut Vec<Context>) -> io::Result<usize> {
        let frame = Arc::downgrade(self.frame.insert(Arc::default()));
        let place =
            contexts.iter().position(|context| context.frame.strong_count() == 0).unwrap_or(contexts.len());
        if place == contexts.len() {
            contexts.push(Context { codec: CompressionContext::new(self.level), frame: Weak::new() });
        }
        let context = &mut contexts[place];
        context.frame = frame;
        context.codec.abandon_frame();
        context.codec.set_compression_level(self.level)?;
        context.codec.set_pledged_content_size(size as u64)?;
        Ok(place)
    }

    fn find_frame(&self, contexts: &[Context]) -> Option<usize> {
        let frame = Arc::as_ptr(self.frame.as_ref()?);
        contexts.iter().position(|context| context.frame.as_ptr() == frame)
    }

    fn compress(
        &mut self,
        mut slice: &[u8],
        is_last: bool,
        codec: &mut CompressionContext,
    ) -> io::Result<()> {
        self.blocks.clear();
        while !slice.is_empty() {
            match codec.write(&mut self.blocks, slice)? {
                0 => return Err(io::ErrorKind::WriteZero.into()),
                count => slice = &slice[count..],
            }
        }
        if is_last {
            self.frame = None;
            codec.finish_frame(&mut self.blocks)?;
        }
        Ok(())
    }
}

impl Pack for Packer {
    fn pack_slice(&mut self, plain: &[u8], start: usize, out: &mut Output) -> Result<usize, CodecError> {
        let mut slice = start..plain.len().min(start + SLICE);
        let compressed = CONTEXTS.with_borrow_mut(|contexts| {
            let place = match self.find_frame(contexts) {
                _ if start == 0 => self.begin_frame(plain.len(), contexts)?,
                Some(place) => place,
                // The producer has moved to another thread. It may do so before each poll, so the frame is made in one go.
                None => {
                    slice = 0..plain.len();
                    out.clear();
                    self.begin_frame(plain.len(), contexts)?
                }
            };
            self.compress(&plain[slice.clone()], slice.end == plain.len(), &mut contexts[place].codec)
        });
        compressed.map_err(|_| CodecError::Damaged)?;
        out.put(&self.blocks)?;
        Ok(slice.end)
    }
}

pub(in crate::record::compression) struct Unpacker(FrameDecoder);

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
