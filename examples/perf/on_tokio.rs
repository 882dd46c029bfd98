//! The same work through the handles, on a Tokio runtime with one thread.

use std::collections::VecDeque;
use std::hint::black_box;

use kloop::runtime::{Driver, PendingRecord};

use crate::contract::{Job, Schedule, Tally};
use crate::produce::Source;
use crate::waiting::Loop;
use crate::{Result, consume, produce};

fn block_on(work: impl AsyncFnOnce(Driver) -> Result<()>) -> Result<()> {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    runtime.block_on(work(Driver::tokio(runtime.handle().clone())))
}

/// Awaits every record's own future.
pub(crate) fn produce(job: &Job) -> Result<()> {
    block_on(async |driver| {
        let producer = driver.producer(produce::producer(job, &Loop::Own)?)?;
        let source = Source::new(job, producer.topic(&job.topic)?);
        producer.send(source.record(0)).await?.await?;

        // A little more than the budget holds, so that it is the budget that makes the sends wait.
        let (window, mut pending) = (job.records_in(produce::budget()), VecDeque::<PendingRecord>::new());
        let (mut schedule, mut delivered) = (Schedule::start(job), 1);
        for number in schedule.by_ref().flatten() {
            pending.push_back(producer.send(source.record(number)).await?);
            let keep = if number + 1 < job.records { window } else { producer.flush().await.map(|()| 0)? };
            while pending.len() > keep
                && let Some(oldest) = pending.pop_front()
            {
                black_box(oldest.await?.offset);
                delivered += 1;
            }
        }
        schedule.finish(delivered);
        Ok(())
    })
}

pub(crate) fn consume(job: &Job) -> Result<()> {
    block_on(async |driver| {
        let (consumer, mut tally) =
            (driver.consumer(consume::consumer(job, &Loop::Own)?)?, Tally::start(job));
        while tally.wants_more() {
            consume::take(consumer.next_event().await.ok_or("the consumer has closed")?, &mut tally)?;
        }
        tally.finish();
        Ok(())
    })
}
