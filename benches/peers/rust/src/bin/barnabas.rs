use std::time::Duration;

use barnabas_client::{Consumer, EARLIEST, Producer, ProducerRecord, Transport};
use barnabas_core::{IsolationLevel, RangeAssignor};
use barnabas_tokio::Tokio;
use barnabas_tokio::tls::TokioTls;
use bytes::Bytes;
use peer_drivers::{BATCH_BYTES, Job, Mode, RoundTrips, Tally, TaskSchedule, knob, not_supported, roots};

fn main() {
    let job = peer_drivers::job();
    // Its futures are not `Send`, so they cannot be spawned as the other peers' are.
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
    match &job.roots {
        None => runtime.block_on(run(Tokio, &job)),
        Some(path) => runtime.block_on(run(TokioTls::with_roots(roots(path)), &job)),
    }
}

async fn run(transport: impl Transport, job: &Job) {
    match job.mode {
        Mode::Share => not_supported("barnabas has no share consumer"),
        Mode::Consume | Mode::Follow => consume(transport, job).await,
        _ if !job.headers.is_empty() => not_supported("barnabas cannot send headers"),
        _ => produce(transport, job).await,
    }
}

async fn produce(transport: impl Transport, job: &Job) {
    let bootstrap = [job.bootstrap.clone()];
    let mut producer = Producer::idempotent(transport, &bootstrap, "peer").await.unwrap();
    producer.set_linger(Duration::from_millis(job.linger_ms));
    producer.set_batch_size(BATCH_BYTES);
    let record = |number| {
        ProducerRecord::new(
            job.key(number).map(Bytes::from_static),
            Some(Bytes::from_static(job.value(number))),
        )
    };
    if job.mode == Mode::Latency {
        let mut trips = RoundTrips::new(job);
        while trips.another() {
            producer.send(&job.topic, 0, &[record(0)]).await.unwrap();
        }
        return;
    }
    producer.send(&job.topic, 0, &[record(0)]).await.unwrap();
    // Each call returns only once the broker has stored what it sent.
    let mut delivered = 1;
    let mut schedule = TaskSchedule::start(job);
    let mut records = Vec::new();
    let per_call = job.records_in(knob("BUFFER", 3_000_000));
    while let Some(mut numbers) = schedule.next().await {
        delivered += numbers.end - numbers.start;
        if job.mode == Mode::Paced {
            for number in numbers {
                producer.produce(&job.topic, record(number)).await.unwrap();
            }
            continue;
        }
        while !numbers.is_empty() {
            records.clear();
            records.extend(numbers.by_ref().take(per_call).map(record));
            producer.send_keyed(&job.topic, &records).await.unwrap();
        }
    }
    producer.flush().await.unwrap();
    schedule.finish(delivered);
}

async fn consume(transport: impl Transport, job: &Job) {
    let bootstrap = [job.bootstrap.clone()];
    let mut consumer =
        Consumer::new(transport, &bootstrap, "peer", IsolationLevel::ReadUncommitted).await.unwrap();
    if job.is_tuned {
        consumer.set_max_wait(Duration::from_millis(job.fetch_wait_ms));
    }
    if let Some(group) = &job.group {
        consumer.subscribe(group, vec![job.topic.clone()], Box::new(RangeAssignor), EARLIEST).await.unwrap();
        consumer.set_auto_commit(Some(Duration::from_secs(5)));
    } else {
        for partition in 0..consumer.partition_count(&job.topic).await.unwrap() {
            consumer.assign(&job.topic, partition, 0).await.unwrap();
        }
    }
    let mut tally = Tally::start(job);
    while tally.wants_more() {
        for batch in consumer.poll().await.unwrap() {
            for record in batch.iter() {
                tally.touch(&record.value().unwrap());
            }
        }
    }
    tally.finish();
}
