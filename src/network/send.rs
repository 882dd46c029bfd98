use std::fmt;
use std::io::{self, IoSlice};

use bytes::{Buf, Bytes};
use thiserror::Error;

use super::link::Link;

/// How many parts go into one system call.
const PARTS_PER_WRITE: usize = 64;
/// Up to this size, copying a frame into one piece costs less than the kernel's vectored path.
const SMALL_FRAME: usize = 256;

/// One frame to write, as a list of parts that are never joined. The length is put in front for you.
pub struct NetworkSend {
    prefix: [u8; 4],
    current: Bytes,
    later: std::vec::IntoIter<Bytes>,
    size: usize,
    remaining: usize,
}

impl NetworkSend {
    /// A frame made of `parts`, in order.
    pub fn new(parts: Vec<Bytes>) -> Self {
        Self::of(Bytes::new(), parts)
    }

    /// Several frames as one send. `parts` already hold each frame's length.
    pub(crate) fn of_framed(parts: Vec<Bytes>) -> Self {
        let send = Self::new(parts);
        Self { remaining: send.size, ..send }
    }

    fn of(first: Bytes, later: Vec<Bytes>) -> Self {
        let size = first.len() + later.iter().map(Bytes::len).sum::<usize>();
        Self {
            prefix: (size as u32).to_be_bytes(),
            current: first,
            later: later.into_iter(),
            size,
            remaining: 4 + size,
        }
    }

    /// The frame's size, without its length.
    pub fn size(&self) -> usize {
        self.size
    }

    pub(super) fn is_taken(&self) -> bool {
        self.remaining == 0
    }

    /// Offers the link up to `limit` of the remaining bytes, and moves past as many as it takes.
    #[inline(always)]
    pub(super) fn write_to(&mut self, limit: usize, link: &mut Link) -> io::Result<usize> {
        let prefix = &self.prefix[4 - self.remaining.saturating_sub(self.size)..];
        let pieces =
            || [prefix, &self.current].into_iter().chain(self.later.as_slice().iter().map(|part| &part[..]));
        let written = if self.remaining <= SMALL_FRAME {
            let mut joined = [0; SMALL_FRAME];
            let mut room = &mut joined[..];
            for piece in pieces() {
                bytes::BufMut::put_slice(&mut room, piece);
            }
            link.write(&[IoSlice::new(&joined[..self.remaining])])?
        } else if let Some(socket) = link.keeper() {
            socket.write_owned(self.share(prefix, limit))?
        } else {
            let mut slices = [IoSlice::new(&[]); PARTS_PER_WRITE];
            let mut count = 0;
            let mut room = limit;
            for piece in pieces().filter(|piece| !piece.is_empty()) {
                let piece = &piece[..piece.len().min(room)];
                slices[count] = IoSlice::new(piece);
                count += 1;
                room -= piece.len();
                if count == PARTS_PER_WRITE || room == 0 {
                    break;
                }
            }
            link.write(&slices[..count])?
        };
        if written == 0 {
            return Err(io::ErrorKind::WriteZero.into());
        }
        self.advance(written);
        Ok(written)
    }

    /// Up to `limit` of the remaining bytes, as parts that a host may keep.
    fn share(&self, prefix: &[u8], limit: usize) -> Vec<Bytes> {
        let prefix = Bytes::copy_from_slice(prefix);
        let pieces = [&prefix, &self.current].into_iter().chain(self.later.as_slice());
        let mut parts = Vec::new();
        let mut room = limit;
        for piece in pieces.filter(|piece| !piece.is_empty()) {
            let part = piece.slice(..piece.len().min(room));
            room -= part.len();
            parts.push(part);
            if parts.len() == PARTS_PER_WRITE || room == 0 {
                break;
            }
        }
        parts
    }

    fn advance(&mut self, written: usize) {
        let mut of_parts = written.saturating_sub(self.remaining.saturating_sub(self.size));
        self.remaining -= written;
        // Each part is let go as soon as it is out, so that its owner can reuse it.
        while of_parts >= self.current.len()
            && let Some(next) = self.later.next()
        {
            of_parts -= std::mem::replace(&mut self.current, next).len();
        }
        self.current.advance(of_parts);
    }
}

impl From<Bytes> for NetworkSend {
    fn from(payload: Bytes) -> Self {
        Self::of(payload, Vec::new())
    }
}

impl From<Vec<Bytes>> for NetworkSend {
    fn from(parts: Vec<Bytes>) -> Self {
        Self::new(parts)
    }
}

impl fmt::Debug for NetworkSend {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        // A frame may hold credentials.
        f.debug_struct("NetworkSend").field("size", &self.size).field("remaining", &self.remaining).finish()
    }
}

/// A send that the selector refused. It is handed back, and the connection is unharmed.
#[derive(Debug, Error)]
#[non_exhaustive]
pub enum SendError {
    /// The connection is gone.
    #[error("the connection is closed")]
    Closed(NetworkSend),
    /// The connection holds one send at a time. Wait until the last one has completed.
    #[error("the connection's last send has not completed")]
    Busy(NetworkSend),
    /// A frame's length cannot say so much.
    #[error("a frame cannot hold more than 2 GiB")]
    TooLarge(NetworkSend),
}
