//! The same work through the handles, on a Tokio runtime with one thread.

use std::collections::VecDeque;
use std::hint::black_box;

use kloop::runtime::{Driver, ProducerHandle};

use crate::contract::{Job, Tally, TaskSchedule};
use crate::produce::Source;
use crate::waiting::Loop;
use crate::{Result, consume, produce};

fn block_on(work: impl AsyncFnOnce(Driver) -> Result<()>) -> Result<()> {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    runtime.block_on(work(Driver::tokio(runtime.handle().clone())))
}

/// How many records go in one `send_all`.
const RUN: usize = 256;

/// Sends a few hundred records in each call, and looks at each one's receipt.
pub(crate) fn produce(job: &Job) -> Result<()> {
    block_on(async |driver| {
        let (producer, source) = connect(job, &driver).await?;
        let per_call = RUN.min(job.records_in(256 << 10));
        let mut results = Window::new(job.records_in(produce::budget()) / per_call);
        let mut schedule = TaskSchedule::start(job);
        let mut records = Vec::new();
        let mut delivered = 1;
        while let Some(mut numbers) = schedule.next().await {
            while !numbers.is_empty() {
                records.clear();
                records.extend(numbers.by_ref().take(per_call).map(|number| source.record(number)));
                if let Some(oldest) = results.push(producer.send_all(&records).await?) {
                    delivered += black_box(oldest.await?).len() as u64;
                }
            }
        }
        producer.flush().await?;
        for pending in results.pending {
            delivered += black_box(pending.await?).len() as u64;
        }
        schedule.finish(delivered);
        Ok(())
    })
}

/// Awaits every record's own future.
pub(crate) fn produce_each(job: &Job) -> Result<()> {
    block_on(async |driver| {
        let (producer, source) = connect(job, &driver).await?;
        let mut results = Window::new(job.records_in(produce::budget()));
        let mut schedule = TaskSchedule::start(job);
        let mut delivered = 1;
        while let Some(numbers) = schedule.next().await {
            for number in numbers {
                if let Some(oldest) = results.push(producer.send(source.record(number)).await?) {
                    black_box(oldest.await?);
                    delivered += 1;
                }
            }
        }
        producer.flush().await?;
        for pending in results.pending {
            black_box(pending.await?);
            delivered += 1;
        }
        schedule.finish(delivered);
        Ok(())
    })
}

/// Also sends record 0, and waits for it.
async fn connect<'a>(job: &'a Job, driver: &Driver) -> Result<(ProducerHandle, Source<'a>)> {
    let producer = driver.producer(produce::producer(job, &Loop::Own)?)?;
    let source = Source::new(job, producer.topic(&job.topic)?);
    producer.send(source.record(0)).await?.await?;
    Ok((producer, source))
}

/// The results that have not been awaited yet. It holds about as many as the budget does.
struct Window<T> {
    pending: VecDeque<T>,
    limit: usize,
}

impl<T> Window<T> {
    fn new(limit: usize) -> Self {
        Self { pending: VecDeque::new(), limit }
    }

    /// Returns the oldest, if the window is now too full.
    fn push(&mut self, result: T) -> Option<T> {
        self.pending.push_back(result);
        if self.pending.len() > self.limit { self.pending.pop_front() } else { None }
    }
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
