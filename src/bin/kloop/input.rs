//! Standard input as numbered lines, read only when it is ready.

use std::io;
use std::ops::Range;

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::io::Errno;

const READ_SIZE: usize = 256 << 10;
/// A longer line is passed over, and not held.
const MAX_LINE: usize = 64 << 20;

#[derive(Default)]
pub(crate) struct Input {
    buffer: Vec<u8>,
    /// What has been read and not taken.
    held: Range<usize>,
    /// How much of that is known to have no line break.
    searched: usize,
    lines_taken: u64,
    is_overlong: bool,
    has_ended: bool,
}

pub(crate) struct Line<'a> {
    pub(crate) number: u64,
    pub(crate) bytes: Result<&'a [u8], &'static str>,
}

impl Input {
    pub(crate) fn has_ended(&self) -> bool {
        self.has_ended
    }

    pub(crate) fn lines_taken(&self) -> u64 {
        self.lines_taken
    }

    /// Whether any byte that was not taken is held, or could be read now.
    pub(crate) fn has_more(&mut self) -> io::Result<bool> {
        let stdin = io::stdin();
        if self.held.is_empty()
            && !self.has_ended
            && poll(&mut [PollFd::new(&stdin, PollFlags::IN)], Some(&Timespec::default()))? > 0
        {
            self.read()?;
        }
        Ok(!self.held.is_empty() || self.is_overlong)
    }

    /// One read, which does not wait if the stream is ready. Call it only when no line is left.
    pub(crate) fn read(&mut self) -> io::Result<()> {
        if self.held.len() > MAX_LINE {
            self.held = 0..0;
            self.searched = 0;
            self.is_overlong = true;
        } else if self.held.start > 0 {
            self.buffer.copy_within(self.held.clone(), 0);
            self.held = 0..self.held.len();
        }
        self.buffer.resize(self.buffer.len().max(self.held.end + READ_SIZE), 0);
        match rustix::io::read(io::stdin(), &mut self.buffer[self.held.end..][..READ_SIZE]) {
            Ok(count) => (self.held.end, self.has_ended) = (self.held.end + count, count == 0),
            Err(Errno::INTR | Errno::AGAIN) => {}
            Err(error) => return Err(error.into()),
        }
        Ok(())
    }

    /// Offers each whole line until `take` declines one, which is kept. Gives whether all were taken.
    pub(crate) fn each_line(&mut self, mut take: impl FnMut(Line<'_>) -> bool) -> bool {
        loop {
            let held = &self.buffer[self.held.clone()];
            let is_last = self.has_ended && (!held.is_empty() || self.is_overlong);
            let found = memchr::memchr(b'\n', &held[self.searched..]).map(|at| self.searched + at);
            let Some(len) = found.or(is_last.then_some(held.len())) else {
                self.searched = held.len();
                return true;
            };
            let bytes = if self.is_overlong { Err("it is over 64 MiB") } else { Ok(&held[..len]) };
            if !take(Line { number: self.lines_taken + 1, bytes }) {
                return false;
            }
            self.held.start += held.len().min(len + 1);
            self.lines_taken += 1;
            self.searched = 0;
            self.is_overlong = false;
        }
    }
}
