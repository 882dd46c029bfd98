//! Turns a channel's bytes into frames.
//!
//! Between frames, one read goes into a shared buffer and becomes the staged receives: every whole frame in it
//! is later sliced out. A frame that this read cuts moves to a buffer of its own, and the rest of it is read
//! straight there. Nothing more is read while a frame is staged, which caps the stage at one buffer.

use std::io;

use bytes::{Buf, Bytes};

use super::link::Link;
use super::memory_pool::{Buffer, Claim};
use super::{DisconnectCause, MemoryPool};
use crate::common::Waker;

/// The staged receives' cap in bytes. It caps them at 4,096 frames too.
const SHARED_READ: usize = 16 * 1024;
/// How far ahead of the bytes that arrived a server's buffer may grow. Growing then recopies a third of a frame.
const GROWTH: usize = 4;
const PREFIX: usize = 4;

/// What a step may use.
pub(super) struct ReadLimits<'a> {
    pub(super) pool: &'a MemoryPool,
    pub(super) claim: Claim,
    pub(super) waker: &'a Waker,
    pub(super) is_paused: bool,
    pub(super) max_frame: usize,
    pub(super) max_read: usize,
}

/// The selector's buffer for the next shared read. It is charged to the pool only once bytes are in it,
/// because every other read finds none.
#[derive(Default)]
pub(super) struct SpareBuffer(Option<Box<[u8]>>);

pub(super) enum ReadStep {
    Frame(Bytes),
    /// This many bytes were read, perhaps none. Step again.
    Progress(usize),
    WouldBlock,
    NoMemory,
}

#[derive(Default)]
pub(super) struct FrameReader(State);

enum State {
    /// Between frames, or inside a length. No buffer is held.
    Prefix {
        bytes: [u8; PREFIX],
        filled: usize,
    },
    /// Bytes that start with a whole length.
    Staged(Bytes),
    Body {
        buffer: Buffer,
        filled: usize,
        length: usize,
    },
}

impl Default for State {
    fn default() -> Self {
        Self::Prefix { bytes: [0; PREFIX], filled: 0 }
    }
}

impl State {
    fn starting_with(rest: Bytes) -> Self {
        if rest.len() >= PREFIX {
            return Self::Staged(rest);
        }
        let mut bytes = [0; PREFIX];
        bytes[..rest.len()].copy_from_slice(&rest);
        Self::Prefix { bytes, filled: rest.len() }
    }
}

impl FrameReader {
    pub(super) fn holds_memory(&self) -> bool {
        !matches!(self.0, State::Prefix { .. })
    }

    /// Does at most one read.
    #[inline(always)]
    pub(super) fn step(
        &mut self,
        limits: &ReadLimits<'_>,
        spare: &mut SpareBuffer,
        link: &mut Link,
    ) -> Result<ReadStep, DisconnectCause> {
        match &mut self.0 {
            State::Prefix { bytes, filled } => {
                // The overdraft is for finishing a frame, not for starting one.
                if limits.is_paused
                    || limits.claim != Claim::Always && !limits.pool.has_room_or_wake(limits.waker)
                {
                    return Ok(ReadStep::NoMemory);
                }
                let room = spare.0.get_or_insert_with(|| vec![0; SHARED_READ].into());
                room[..PREFIX].copy_from_slice(bytes);
                let Some(count) = outcome(link.read(&mut room[*filled..]), *filled)? else {
                    return Ok(ReadStep::WouldBlock);
                };
                self.0 = State::starting_with(limits.pool.exchange(room).freeze(*filled + count));
                Ok(ReadStep::Progress(count))
            }
            State::Staged(staged) => {
                let length = checked_length((&staged[..]).get_i32(), limits.max_frame)?;
                if length <= staged.len() - PREFIX {
                    staged.advance(PREFIX);
                    let frame = staged.split_to(length);
                    self.0 = State::starting_with(std::mem::take(staged));
                    return Ok(ReadStep::Frame(frame));
                }
                let arrived = &staged[PREFIX..];
                let Some(buffer) = own_buffer(arrived, length, None, limits) else {
                    return Ok(ReadStep::NoMemory);
                };
                self.0 = State::Body { buffer, filled: arrived.len(), length };
                Ok(ReadStep::Progress(0))
            }
            State::Body { filled, length, .. } if filled == length => match std::mem::take(&mut self.0) {
                State::Body { buffer, length, .. } => Ok(ReadStep::Frame(buffer.freeze(length))),
                _ => unreachable!("the state was just matched"),
            },
            State::Body { buffer, filled, length } => {
                if *filled == buffer.bytes.len() {
                    let Some(larger) = own_buffer(&buffer.bytes, *length, Some(buffer), limits) else {
                        return Ok(ReadStep::NoMemory);
                    };
                    *buffer = larger;
                }
                let end = (*length).min(buffer.bytes.len()).min(*filled + limits.max_read);
                let Some(count) = outcome(link.read(&mut buffer.bytes[*filled..end]), PREFIX + *filled)?
                else {
                    return Ok(ReadStep::WouldBlock);
                };
                *filled += count;
                Ok(ReadStep::Progress(count))
            }
        }
    }
}

fn checked_length(claimed: i32, limit: usize) -> Result<usize, DisconnectCause> {
    let length = usize::try_from(claimed).ok().filter(|&length| length <= limit);
    length.ok_or(DisconnectCause::InvalidLength { claimed, limit })
}

/// A buffer for a frame of `length` bytes, which starts with those that have `arrived`.
#[inline(never)]
fn own_buffer(
    arrived: &[u8],
    length: usize,
    outgrown: Option<&Buffer>,
    limits: &ReadLimits<'_>,
) -> Option<Buffer> {
    let step =
        if limits.claim == Claim::Always { length } else { length.min(arrived.len().saturating_mul(GROWTH)) };
    let mut buffer = limits.pool.acquire(step, length, limits.claim, outgrown, limits.waker)?;
    buffer.bytes[..arrived.len()].copy_from_slice(arrived);
    Some(buffer)
}

/// How many bytes a read gave, or `None` if it would block. `received` is how much of a frame came before it.
fn outcome(read: io::Result<usize>, received: usize) -> Result<Option<usize>, DisconnectCause> {
    match read {
        Ok(0) if received == 0 => Err(DisconnectCause::PeerClosed),
        Ok(0) => Err(DisconnectCause::CutFrame { received }),
        Ok(count) => Ok(Some(count)),
        Err(error) if error.kind() == io::ErrorKind::WouldBlock => Ok(None),
        Err(error) if error.kind() == io::ErrorKind::Interrupted => Ok(Some(0)),
        Err(error) => Err(error.into()),
    }
}
