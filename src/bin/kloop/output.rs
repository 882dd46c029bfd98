//! Standard output that never waits, and that knows how much has been written.

use std::fs::File;
use std::io::{self, IsTerminal, Write};
use std::os::fd::{AsFd, BorrowedFd};
use std::os::unix::fs::FileTypeExt;

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::fs::{Mode, OFlags};

/// What any stream that polls as writable takes without waiting.
const SAFE_WRITE: usize = if cfg!(target_os = "linux") { 4096 } else { 512 };

pub(crate) struct Output {
    file: File,
    may_wait: bool,
    pub(crate) is_terminal: bool,
    /// Append to it.
    pub(crate) buffer: Vec<u8>,
    /// How much of the buffer has been written.
    head: usize,
    written: u64,
}

impl Output {
    pub(crate) fn new() -> io::Result<Self> {
        let file = File::from(io::stdout().as_fd().try_clone_to_owned()?);
        let kind = file.metadata()?.file_type();
        let is_terminal = file.is_terminal();
        let may_wait = kind.is_fifo() || kind.is_socket() || is_terminal;
        // Its flags are shared with the shell and the rest of the pipeline, so only a new opening may be non-blocking.
        let flags = OFlags::WRONLY | OFlags::NONBLOCK | OFlags::NOCTTY | OFlags::CLOEXEC;
        let own = may_wait.then(|| rustix::fs::open("/proc/self/fd/1", flags, Mode::empty()).ok()).flatten();
        let may_wait = may_wait && own.is_none();
        Ok(Self {
            file: own.map_or(file, File::from),
            may_wait,
            is_terminal,
            buffer: Vec::new(),
            head: 0,
            written: 0,
        })
    }

    pub(crate) fn backlog(&self) -> usize {
        self.buffer.len() - self.head
    }

    pub(crate) fn written(&self) -> u64 {
        self.written
    }

    /// What `written` will be once the backlog has gone.
    pub(crate) fn mark(&self) -> u64 {
        self.written + self.backlog() as u64
    }

    /// With no backlog it is still watched, for its reader's going.
    pub(crate) fn interest(&self) -> (BorrowedFd<'_>, PollFlags) {
        (self.file.as_fd(), if self.backlog() > 0 { PollFlags::OUT } else { PollFlags::empty() })
    }

    /// Writes as much as the stream takes now.
    pub(crate) fn write(&mut self) -> io::Result<()> {
        while self.backlog() > 0 && (!self.may_wait || self.is_ready()) {
            let len = if self.may_wait { self.backlog().min(SAFE_WRITE) } else { self.backlog() };
            match self.file.write(&self.buffer[self.head..][..len]) {
                Ok(0) => return Err(io::ErrorKind::WriteZero.into()),
                Ok(count) => (self.head, self.written) = (self.head + count, self.written + count as u64),
                Err(error)
                    if matches!(error.kind(), io::ErrorKind::WouldBlock | io::ErrorKind::Interrupted) =>
                {
                    break;
                }
                Err(error) => return Err(error),
            }
        }
        if self.head >= self.backlog() {
            self.buffer.drain(..std::mem::take(&mut self.head));
        }
        Ok(())
    }

    fn is_ready(&self) -> bool {
        poll(&mut [PollFd::new(&self.file, PollFlags::OUT)], Some(&Timespec::default())) == Ok(1)
    }
}
