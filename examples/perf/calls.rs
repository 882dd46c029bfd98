//! How long single calls hold the caller's loop under full load, in the thread's CPU time.

use std::time::{Duration, Instant};

use hdrhistogram::Histogram;
use kloop::Pollable;
use kloop::client::NetworkClient;
use kloop::producer::SendError;
use rustix::time::{ClockId, clock_gettime};

use crate::contract::{Job, Tally};
use crate::produce::{PATIENCE, Source};
use crate::waiting::Loop;
use crate::{Result, consume, handshakes, produce};

/// Between polls that found nothing to do. It lets work pile up, as a busy loop would.
const NAP: Duration = Duration::from_micros(200);

struct Times(Histogram<u64>);

impl Times {
    fn new() -> Result<Self> {
        Ok(Self(Histogram::new_with_max(PATIENCE.as_nanos() as u64, 3)?))
    }

    /// Makes a call, and keeps its time if `did_work` says so of its result.
    fn time<T>(&mut self, call: impl FnOnce() -> T, did_work: impl FnOnce(&T) -> bool) -> T {
        let (result, nanos) = timed(call);
        if did_work(&result) {
            self.0.saturating_record(nanos);
        }
        result
    }

    /// A poll did work if it moved bytes, or left work that is due at once, as compression does. A handshake does not count.
    fn poll<P: Pollable>(&mut self, client: &mut P, network: fn(&P) -> &NetworkClient) -> Result<()> {
        let traffic = |client: &P| {
            let total = network(client).metrics().total;
            total.bytes_sent + total.bytes_received
        };
        let before = traffic(client);
        let (polled, nanos) = timed(|| client.poll(Some(Duration::ZERO)));
        let had_handshake = handshakes::took_place();
        if traffic(client) == before && client.next_deadline().is_none_or(|due| due > Instant::now()) {
            std::thread::sleep(NAP)
        } else if !had_handshake {
            self.0.saturating_record(nanos)
        }
        Ok(polled?)
    }

    fn json(&self) -> String {
        let (p999, max) = (self.0.value_at_quantile(0.999) as f64 / 1e3, self.0.max() as f64 / 1e3);
        format!(r#"{{"calls":{},"p999_us":{p999:.1},"max_us":{max:.1}}}"#, self.0.len())
    }
}

fn timed<T>(call: impl FnOnce() -> T) -> (T, u64) {
    let nanos = || {
        let time = clock_gettime(ClockId::ThreadCPUTime);
        time.tv_sec as u64 * 1_000_000_000 + time.tv_nsec as u64
    };
    let started = nanos();
    (call(), nanos() - started)
}

pub(crate) fn produce(job: &Job) -> Result<()> {
    let mut producer = produce::producer(job, &Loop::Own)?;
    let source = Source::new(job, producer.topic(&job.topic)?);
    let (mut sends, mut polls, mut events) = (Times::new()?, Times::new()?, Times::new()?);
    let (mut sent, mut delivered) = (0, 0);
    while delivered < job.records {
        while sent < job.records {
            match sends.time(|| producer.send(source.record(sent)), |result| result.is_ok()) {
                Ok(()) => sent += 1,
                Err(SendError::Full) => break,
                Err(error) => return Err(error.into()),
            }
        }
        polls.poll(&mut producer, |producer| producer.network_client())?;
        while let Some(event) = events.time(|| producer.next_event(), Option::is_some) {
            delivered += produce::delivered_in(event)?;
        }
    }
    println!(r#"{{"send":{},"poll":{},"next_event":{}}}"#, sends.json(), polls.json(), events.json());
    Ok(())
}

pub(crate) fn consume(job: &Job) -> Result<()> {
    let (mut consumer, mut tally) = (consume::consumer(job, &Loop::Own)?, Tally::start(job));
    let (mut polls, mut events) = (Times::new()?, Times::new()?);
    while tally.wants_more() {
        polls.poll(&mut consumer, |consumer| consumer.network_client())?;
        while let Some(event) = events.time(|| consumer.next_event(), Option::is_some) {
            consume::take(event, &mut tally)?;
        }
    }
    println!(r#"{{"poll":{},"next_event":{}}}"#, polls.json(), events.json());
    Ok(())
}
