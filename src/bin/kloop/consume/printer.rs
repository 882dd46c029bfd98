//! Records as lines. A record is marked done only once its line has been written.

use std::collections::VecDeque;
use std::fmt::Display;
use std::io;

use indicatif::ProgressBar;
use kloop::consumer::{Records, Revoked, TopicPartition};
use kloop::record::Record;

use crate::arguments::Consume;
use crate::format::put;
use crate::output::Output;
use crate::{console, json};

/// With this much unwritten, no more records are taken.
const MAX_BACKLOG: usize = 256 << 10;

pub(super) struct Printer<'a> {
    pub(super) output: Output,
    options: &'a Consume,
    /// Each with the mark that the output must reach first.
    after_writes: VecDeque<(u64, AfterWrite)>,
    printed: u64,
    progress: ProgressBar,
}

enum AfterWrite {
    Mark { records: Records, through: i64 },
    Release(Revoked),
}

impl<'a> Printer<'a> {
    pub(super) fn new(options: &'a Consume) -> io::Result<Self> {
        let progress = console::progress(&io::stdout(), "read");
        Ok(Self { output: Output::new()?, options, after_writes: VecDeque::new(), printed: 0, progress })
    }

    fn room(&self) -> u64 {
        self.options.count.unwrap_or(u64::MAX) - self.printed
    }

    pub(super) fn has_all(&self) -> bool {
        self.room() == 0
    }

    pub(super) fn is_backed_up(&self) -> bool {
        self.output.backlog() >= MAX_BACKLOG
    }

    /// Gives whether it has come to a record from `--until` on.
    pub(super) fn print(&mut self, records: Records) -> bool {
        let mut through = -1;
        let mut is_past_time = false;
        for record in records.iter().take(self.room().try_into().unwrap_or(usize::MAX)) {
            is_past_time = self.options.until.is_some_and(|until| record.timestamp() >= until);
            if is_past_time {
                break;
            }
            self.print_one(records.partition(), &record);
            through = record.offset();
            self.printed += 1;
        }
        self.after_writes.push_back((self.output.mark(), AfterWrite::Mark { records, through }));
        is_past_time
    }

    #[inline]
    fn print_one(&mut self, partition: &TopicPartition, record: &Record<'_>) {
        let out = &mut self.output.buffer;
        let is_terminal = self.output.is_terminal;
        if let Some(format) = &self.options.format {
            return format.write(out, partition, record, is_terminal);
        } else if self.options.json {
            let start = out.len();
            json::write(out, partition, record);
            if is_terminal {
                let line = json::for_terminal(&String::from_utf8_lossy(&out.split_off(start)));
                out.extend(line.as_bytes());
            }
        } else {
            if let Some(separator) = &self.options.separator {
                put(out, record.key(), is_terminal);
                out.extend(separator.as_bytes());
            }
            put(out, record.value(), is_terminal);
        }
        out.push(b'\n');
    }

    pub(super) fn release_once_written(&mut self, revoked: Revoked) {
        self.after_writes.push_back((self.output.mark(), AfterWrite::Release(revoked)));
    }

    pub(super) fn write(&mut self) -> io::Result<()> {
        let result = self.output.write();
        let due = self.after_writes.partition_point(|&(mark, _)| mark <= self.output.written());
        for (_, action) in self.after_writes.drain(..due) {
            match action {
                AfterWrite::Mark { records, through } => records.done_through(through),
                AfterWrite::Release(revoked) => drop(revoked),
            }
        }
        self.progress.set_position(self.printed);
        result.map_err(|error| {
            io::Error::new(error.kind(), format!("cannot write to standard output: {error}"))
        })
    }

    pub(super) fn warn(&self, message: impl Display) {
        self.progress.suspend(|| console::tell(format_args!("warning: {message}")));
    }
}
