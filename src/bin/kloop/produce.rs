//! `kloop produce`.

use std::io;
use std::os::fd::{AsFd, BorrowedFd};
use std::time::{Duration, Instant};

use indicatif::ProgressBar;
use kloop::io::Dialer;
use kloop::producer::{Event, Producer, Record, SendError, Topic};
use kloop::properties::Properties;
use kloop::record::{Header, OwnedHeaders};
use memchr::memmem::Finder;
use rustix::event::PollFlags;

use crate::arguments::Produce;
use crate::input::{Input, Line};
use crate::outage::Outage;
use crate::result::Result;
use crate::settings::{PATIENCE, set_unless_set};
use crate::waiting::Waiter;
use crate::{console, json};

/// How many failures get a line of their own. The rest are counted.
const MAX_TOLD: u64 = 20;

pub(crate) fn run(mut properties: Properties, dialer: Dialer, options: &Produce) -> Result<()> {
    if properties.contains("transactional.id") {
        return Err("produce writes no transactions; turn that off with -X transactional.id=".into());
    }
    if properties.get("acks") == Some("0") {
        return Err("with acks=0 no record is acknowledged; set -X acks=1 or -X acks=all".into());
    }
    set_unless_set(&mut properties, "max.block.ms", &PATIENCE.as_millis().to_string())?;
    let config = properties.producer()?.client(|client| client.dialer(dialer));
    let mut writer = Writer::connect(Producer::new(config)?, options)?;
    let mut waiter = Waiter::new()?;
    let mut input = Input::default();
    let stdin = io::stdin();
    let mut input_result = Ok(());
    loop {
        let is_hungry = input.each_line(|line| writer.take(&line));
        let wants_no_more = input.has_ended() || waiter.is_interrupted() || input_result.is_err();
        if is_hungry && wants_no_more || waiter.is_past_cutoff() {
            break;
        }
        if !writer.turn(&mut waiter, is_hungry.then(|| (stdin.as_fd(), PollFlags::IN)))?.is_empty() {
            input_result = input.read().map_err(|error| format!("cannot read standard input: {error}"));
        }
    }
    if input_result.is_ok() && input.has_more()? {
        input_result = Err(format!("interrupted: the input after line {} was not sent", input.lines_taken()));
    }
    match (writer.finish(&mut waiter), input_result) {
        (Err(unacknowledged), Err(unread)) => Err(format!("{unread}, and {unacknowledged}").into()),
        (finished, input_result) => finished.and(input_result.map_err(Into::into)),
    }
}

struct Writer<'a> {
    producer: Producer,
    topic: Topic,
    options: &'a Produce,
    separator: Option<Finder<'a>>,
    headers: OwnedHeaders,
    tally: Tally,
    outage: Outage,
}

struct Tally {
    progress: ProgressBar,
    delivered: u64,
    failed: u64,
    told: u64,
    first_cause: Option<String>,
}

impl<'a> Writer<'a> {
    /// Fails before any input is read, if no record could be written.
    fn connect(mut producer: Producer, options: &'a Produce) -> Result<Self> {
        let topic = producer.topic(&options.topic)?;
        // A little longer than the lookup's own limit, whose error says more.
        let count = producer.partitions_for_and_wait(&topic, PATIENCE + Duration::from_secs(1))?.len();
        if let Some(partition) = options.partition.filter(|&partition| partition as usize >= count) {
            return Err(format!(
                "topic {topic} has {count} partitions, so there is no partition {partition}"
            )
            .into());
        }
        let headers = options.headers.iter().map(|header| match header.split_once('=') {
            Some((name, value)) => Header::new(name, Some(value.as_bytes())),
            None => Header::new(header, None),
        });
        let progress = console::progress(&io::stdin(), "written");
        let tally = Tally { progress, delivered: 0, failed: 0, told: 0, first_cause: None };
        let separator = options.separator.as_ref().map(Finder::new);
        Ok(Self {
            producer,
            topic,
            options,
            separator,
            headers: headers.collect(),
            tally,
            outage: Outage::default(),
        })
    }

    /// Declines the line if there is no room for it now.
    fn take(&mut self, line: &Line<'_>) -> bool {
        match line.bytes.map_err(str::to_owned).and_then(|bytes| self.send(bytes, line.number)) {
            Ok(is_taken) => is_taken,
            Err(cause) => {
                self.tally.fail(line.number, 1, &cause);
                true
            }
        }
    }

    fn send(&mut self, line: &[u8], number: u64) -> std::result::Result<bool, String> {
        if matches!(line, [] | [b'\r']) {
            return Ok(true);
        }
        let mut record = Record::new(&self.topic).headers(&self.headers).value(line).tag(number);
        let mut parsed;
        if self.options.json {
            if line.trim_ascii().is_empty() {
                return Ok(true);
            }
            parsed = json::parse(line)?;
            parsed.headers.extend(&self.headers);
            record = record
                .nullable_key(parsed.key.as_deref())
                .nullable_value(parsed.value.as_deref())
                .headers(&parsed.headers);
            record.timestamp = parsed.timestamp;
        } else if let Some(separator) = &self.separator
            && let Some(at) = separator.find(line)
        {
            record = record.key(&line[..at]).value(&line[at + separator.needle().len()..]);
        }
        record.partition = self.options.partition;
        match self.producer.send(record) {
            Ok(()) => Ok(true),
            Err(SendError::Full | SendError::UnreadEvents) => Ok(false),
            Err(error) => Err(error.to_string()),
        }
    }

    /// Gives the stream's state. It fails if the brokers that the cluster names cannot be reached.
    fn turn(
        &mut self,
        waiter: &mut Waiter,
        stream: Option<(BorrowedFd<'_>, PollFlags)>,
    ) -> Result<PollFlags> {
        let cutoff = waiter.cutoff().filter(|&at| at > Instant::now());
        let state = waiter.turn(&mut self.producer, stream, [cutoff, self.outage.deadline()])?;
        self.read_events();
        if let Some(problem) = self.outage.review(self.producer.network_client()) {
            let pending = self.producer.pending_records();
            if self.tally.delivered == 0 && pending > 0 {
                return Err(format!("none of {pending} records was acknowledged: {problem}").into());
            }
            self.tally.progress.suspend(|| console::tell(format_args!("warning: {problem}")));
        }
        Ok(state)
    }

    fn read_events(&mut self) {
        let tally = &mut self.tally;
        while let Some(event) = self.producer.next_event() {
            match event {
                Event::Delivered(batch) => tally.delivered += batch.record_count() as u64,
                Event::Failed(batch) => {
                    let first = batch.records().next().map_or(0, |failed| failed.record.tag);
                    tally.fail(first, batch.record_count() as u64, &batch.error().to_string());
                }
                Event::AuthenticationFailed(error) => {
                    tally.progress.suspend(|| console::tell(format_args!("warning: {error}")))
                }
                Event::PossibleLoss { partition, .. } => tally.progress.suspend(|| {
                    console::tell(format_args!(
                        "warning: partition {partition} may have lost acknowledged records"
                    ));
                }),
                _ => {}
            }
        }
        tally.progress.set_position(tally.delivered);
    }

    /// Records have their whole `delivery.timeout.ms`, unless an interrupt cuts that short.
    fn finish(mut self, waiter: &mut Waiter) -> Result<()> {
        _ = self.producer.flush();
        while self.producer.pending_records() > 0 {
            if waiter.is_interrupted() {
                self.producer.close(PATIENCE);
            }
            self.turn(waiter, None)?;
        }
        let Tally { delivered, failed, first_cause: Some(cause), .. } = self.tally else { return Ok(()) };
        Err(format!("{failed} of {} records were not acknowledged; the first is {cause}", delivered + failed)
            .into())
    }
}

impl Tally {
    fn fail(&mut self, line: u64, count: u64, cause: &str) {
        self.failed += count;
        self.told += 1;
        if self.told <= MAX_TOLD {
            let others = if count > 1 { format!(", with {} more", count - 1) } else { String::new() };
            let message = format!("line {line}{others}: {cause}");
            self.progress.suspend(|| console::tell(&message));
            self.first_cause.get_or_insert(message);
        }
    }
}
