//! The same work through the handles, on a Tokio runtime with one thread.

use std::collections::VecDeque;
use std::hint::black_box;

use kloop::consumer::Event;
use kloop::producer::{Producer, Record};
use kloop::runtime::{Driver, PendingRecord};

use crate::meter::Meter;
use crate::{Result, consume, produce};

fn block_on(work: impl AsyncFnOnce(Driver) -> Result<()>) -> Result<()> {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    runtime.block_on(work(Driver::tokio(runtime.handle().clone())))
}

/// Awaits every record's own future.
pub(crate) fn produce(servers: &str, topic: &str, records: u64, value: &[u8]) -> Result<()> {
    block_on(async |driver| {
        let producer = driver.producer(Producer::new(produce::config(servers)?)?)?;
        let topic = producer.topic(topic)?;
        producer.send(Record::new(&topic).value(value)).await?.await?;

        // A little more than the budget holds, so that it is the budget that makes the sends wait.
        let (window, mut pending) =
            (produce::budget()? / value.len().max(1), VecDeque::<PendingRecord>::new());
        let (meter, mut delivered) = (Meter::start(), 1);
        for sent in 1..records {
            pending.push_back(producer.send(Record::new(&topic).value(value)).await?);
            let keep = if sent + 1 < records { window } else { producer.flush().await.map(|()| 0)? };
            while pending.len() > keep
                && let Some(oldest) = pending.pop_front()
            {
                black_box(oldest.await?.offset);
                delivered += 1;
            }
        }
        meter.print(delivered, "")
    })
}

pub(crate) fn consume(servers: &str, topic: &str, records: u64) -> Result<()> {
    block_on(async |driver| {
        let meter = Meter::start();
        let consumer = driver.consumer(consume::assigned(servers, topic)?)?;
        let (mut seen, mut checksum) = (0, 0);
        while seen < records {
            match consumer.next_event().await.ok_or("the consumer has closed")? {
                Event::Records(batch) => {
                    seen += batch.record_count() as u64;
                    checksum += consume::touch(batch.iter());
                    batch.done();
                }
                Event::Error(error) => return Err(error.into()),
                _ => {}
            }
        }
        meter.print(seen, &format!(r#","checksum":{checksum}"#))
    })
}
