//! `kloop consume`.

mod ends;
mod last_records;
mod printer;
mod start;

use std::io;
use std::time::{Duration, Instant};

use kloop::Pollable;
use kloop::consumer::{Consumer, Event, Notice};
use kloop::io::Dialer;
use kloop::properties::Properties;
use rustix::event::PollFlags;

use self::ends::Ends;
use self::printer::Printer;
use self::start::Starts;
use crate::arguments::Consume;
use crate::outage::Outage;
use crate::result::Result;
use crate::settings::{PATIENCE, set_unless_set};
use crate::waiting::Waiter;

/// How long events wait for a slow reader. Then the partitions are paused, so that the group can still be served.
const GRACE: Duration = Duration::from_millis(500);

const LOST: &str = "the group has dropped this member, so it will read some records again";

pub(crate) fn run(mut properties: Properties, dialer: Dialer, options: &Consume) -> Result<()> {
    set_unless_set(&mut properties, "auto.offset.reset", "earliest")?;
    set_unless_set(&mut properties, "allow.auto.create.topics", "false")?;
    set_unless_set(&mut properties, "isolation.level", "read_committed")?;
    if options.since.zip(options.until).is_some_and(|(since, until)| since > until) {
        return Err("--since is after --until".into());
    }
    // A look at a topic must not move the offsets of the group in an application's file, nor fence its member.
    if options.group.is_none() {
        properties.set("group.instance.id", "")?;
    }
    // An application that commits by hand turns this off in its file.
    properties.set("enable.auto.commit", "")?;
    properties.set("group.id", options.group.as_deref().unwrap_or_default())?;
    let config = properties.consumer()?.client(|client| client.dialer(dialer.clone()));
    let mut consumer =
        Consumer::new(config.partition_end_events(options.exits_at_end || options.until.is_some()))?;
    let mut starts = Starts::look_up(&properties, dialer, options)?;
    if options.group.is_some() {
        consumer.subscribe(&options.topics)?;
    } else {
        consumer.assign(starts.partitions.clone())?;
        starts.apply(&mut consumer)?;
    }
    let mut ends = Ends::default();
    ends.on_assigned(consumer.assignment());
    let printer = Printer::new(options)?;
    let waiter = Waiter::new()?;
    let mut reader =
        Reader { consumer, printer, waiter, starts, ends, stall: Stall::None, outage: Outage::default() };
    let read = reader.read();
    let flushed = reader.flush();
    let closed = reader.close();
    let is_closed_pipe = |error: &io::Error| error.kind() == io::ErrorKind::BrokenPipe;
    match read.and(flushed) {
        Err(error) if !error.downcast_ref().is_some_and(is_closed_pipe) => Err(error),
        _ => closed,
    }
}

struct Reader<'a> {
    consumer: Consumer,
    printer: Printer<'a>,
    waiter: Waiter,
    starts: Starts,
    ends: Ends,
    stall: Stall,
    outage: Outage,
}

#[derive(Clone, Copy, PartialEq)]
enum Stall {
    None,
    Until(Instant),
    Paused,
}

impl Reader<'_> {
    fn is_finished(&self) -> bool {
        self.ends.are_all_reached() || self.printer.has_all() || self.waiter.is_interrupted()
    }

    fn read(&mut self) -> Result<()> {
        while !self.is_finished() {
            self.turn(if let Stall::Until(at) = self.stall { Some(at) } else { None })?;
            while !self.is_finished() && self.may_take_event()? {
                let Some(event) = self.consumer.next_event() else { break };
                self.handle(event)?;
            }
            self.printer.write()?;
            // That write may have ended a stall, and nothing else would wake the wait for the events that are left.
            if self.stall != Stall::None && !self.printer.is_backed_up() {
                self.resume()?;
                self.consumer.waker().wake();
            }
        }
        Ok(())
    }

    fn turn(&mut self, deadline: Option<Instant>) -> Result<()> {
        let state = self.waiter.turn(
            &mut self.consumer,
            Some(self.printer.output.interest()),
            [deadline, self.outage.deadline()],
        )?;
        if let Some(problem) = self.outage.review(self.consumer.network_client()) {
            self.printer.warn(problem);
        }
        if state.intersects(PollFlags::ERR | PollFlags::HUP) {
            return Err(io::Error::from(io::ErrorKind::BrokenPipe).into());
        }
        Ok(self.printer.write()?)
    }

    fn may_take_event(&mut self) -> Result<bool> {
        if self.printer.is_backed_up() {
            self.printer.write()?;
        }
        match self.stall {
            _ if !self.printer.is_backed_up() => self.resume()?,
            Stall::None => self.stall = Stall::Until(Instant::now() + GRACE),
            Stall::Until(at) if Instant::now() < at => {}
            Stall::Until(_) => self.pause()?,
            Stall::Paused => {}
        }
        Ok(!matches!(self.stall, Stall::Until(_)))
    }

    fn pause(&mut self) -> Result<()> {
        self.stall = Stall::Paused;
        for partition in Vec::from_iter(self.consumer.assignment().cloned()) {
            self.consumer.pause(&partition)?;
        }
        Ok(())
    }

    fn resume(&mut self) -> Result<()> {
        if std::mem::replace(&mut self.stall, Stall::None) == Stall::Paused {
            let unfinished = self.consumer.paused().filter(|partition| !self.ends.is_past_time(partition));
            for partition in Vec::from_iter(unfinished.cloned()) {
                self.consumer.resume(&partition)?;
            }
        }
        Ok(())
    }

    fn handle(&mut self, event: Event) -> Result<()> {
        match event {
            Event::Records(records) => {
                let partition = records.partition().clone();
                if self.printer.print(records) {
                    self.consumer.pause(&partition)?;
                    self.ends.on_past_time(partition);
                }
            }
            Event::Assigned(_) => {
                self.starts.apply(&mut self.consumer)?;
                self.ends.on_assigned(self.consumer.assignment());
                if self.stall == Stall::Paused {
                    self.pause()?;
                }
            }
            Event::PartitionEnd { partition, .. } => self.ends.on_end(partition),
            Event::Revoked(revoked) => {
                self.ends.on_revoked(revoked.partitions());
                self.printer.release_once_written(revoked);
            }
            Event::Lost(partitions) => {
                self.ends.on_revoked(&partitions);
                self.printer.warn(LOST);
            }
            // `-c` leaves the rest of a batch.
            Event::Notice(Notice::Unfinished { .. }) => {}
            Event::Notice(notice) => self.printer.warn(notice),
            Event::Error(error) => return Err(error.into()),
            _ => {}
        }
        Ok(())
    }

    /// Writes out what has been taken, however slowly, unless an interrupt sets a limit.
    fn flush(&mut self) -> Result<()> {
        while self.printer.output.backlog() > 0 {
            if self.waiter.is_past_cutoff() {
                return Err("standard output took no more; what it has not taken is not committed".into());
            }
            // A member that reads no events loses its place, and with it the last commit.
            if self.stall != Stall::Paused {
                self.pause()?;
            }
            while let Some(event) = self.consumer.next_event() {
                self.handle(event).unwrap_or_else(|error| self.printer.warn(error));
            }
            let cutoff = self.waiter.cutoff();
            self.turn(cutoff)?;
        }
        Ok(())
    }

    fn close(mut self) -> Result<()> {
        let closed = self.consumer.close_and_wait(PATIENCE);
        while let Some(event) = self.consumer.next_event() {
            match event {
                Event::Notice(Notice::AutoCommitFailed(error)) => {
                    return Err(format!(
                        "the last commit failed, so the group will read some records again: {error}"
                    )
                    .into());
                }
                Event::Lost(_) => return Err(LOST.into()),
                _ => {}
            }
        }
        Ok(closed?)
    }
}
