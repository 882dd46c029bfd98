//! Where each partition's last few records start. Markers, aborted records and compaction take offsets too, so it must be read.

use std::collections::BTreeMap;
use std::ops::Range;
use std::time::Duration;

use kloop::Pollable;
use kloop::consumer::{Consumer, Event, TopicPartition};
use kloop::io::Dialer;
use kloop::properties::Properties;

use crate::offsets::Offsets;
use crate::result::Result;
use crate::settings::PATIENCE;

/// Reads one partition backwards, a stretch at a time.
struct Search {
    log_start: i64,
    stretch: Range<i64>,
    /// How many records are wanted from before the stretch's end.
    wanted: i64,
    /// How many the stretch has had so far.
    found: i64,
    /// Once a stretch is known to have too many, it is read again, and this many are passed over.
    surplus: Option<i64>,
}

pub(super) fn find(
    properties: &Properties,
    dialer: Dialer,
    bounds: BTreeMap<TopicPartition, (i64, i64)>,
    count: i64,
) -> Result<Offsets> {
    let mut properties = properties.clone();
    properties.set("group.id", "")?;
    properties.set("group.instance.id", "")?;
    properties.set("auto.offset.reset", "earliest")?;
    let config = properties.consumer()?.client(|client| client.dialer(dialer));
    let mut consumer = Consumer::new(config.fetch_min_bytes(1).fetch_max_wait(Duration::from_millis(10)))?;

    let mut starts = Offsets::new();
    let mut searches = BTreeMap::new();
    for (partition, (log_start, end)) in bounds {
        if end - log_start <= count {
            starts.insert(partition, log_start);
        } else {
            searches.insert(
                partition,
                Search { log_start, stretch: end - count..end, wanted: count, found: 0, surplus: None },
            );
        }
    }
    consumer.assign(searches.keys().cloned())?;
    searches.iter().try_for_each(|(partition, search)| consumer.seek(partition, search.stretch.start))?;
    while !searches.is_empty() {
        consumer.poll(Some(Duration::from_secs(1)))?;
        read(&mut consumer, &mut searches, &mut starts)?;
        let health = consumer.health();
        if health.longest_problem() > PATIENCE {
            return Err(format!("cannot find the last records: {health}").into());
        }
    }
    consumer.close_and_wait(PATIENCE)?;
    Ok(starts)
}

fn read(
    consumer: &mut Consumer,
    searches: &mut BTreeMap<TopicPartition, Search>,
    starts: &mut Offsets,
) -> Result<()> {
    while let Some(event) = consumer.next_event() {
        match event {
            Event::Records(records) => {
                let Some(search) = searches.get_mut(records.partition()) else { continue };
                for record in records.iter().take_while(|record| record.offset() < search.stretch.end) {
                    if search.surplus == Some(search.found) {
                        starts.insert(records.partition().clone(), record.offset());
                    }
                    search.found += 1;
                }
                records.done();
            }
            Event::Error(error) if !error.is_retriable() => return Err(error.into()),
            _ => {}
        }
    }
    for (partition, mut search) in std::mem::take(searches) {
        if consumer.position(&partition).is_some_and(|position| position.offset >= search.stretch.end) {
            if !search.advance() {
                starts.entry(partition.clone()).or_insert(search.stretch.start);
                consumer.pause(&partition)?;
                continue;
            }
            consumer.seek(&partition, search.stretch.start)?;
        }
        searches.insert(partition, search);
    }
    Ok(())
}

impl Search {
    /// After a stretch has been read, gives whether there is one more to read.
    fn advance(&mut self) -> bool {
        let found = std::mem::take(&mut self.found);
        if self.surplus.is_some() || found == self.wanted {
            false
        } else if found > self.wanted {
            self.surplus = Some(found - self.wanted);
            true
        } else if self.stretch.start == self.log_start {
            false
        } else {
            // Each stretch is longer than the last, so a long run of aborted records takes few steps.
            let length = (self.stretch.end - self.stretch.start).saturating_mul(2);
            self.wanted -= found;
            self.stretch = self.stretch.start.saturating_sub(length).max(self.log_start)..self.stretch.start;
            true
        }
    }
}
