//! The share consumer against scripted brokers. The embedded cluster has no share groups.

mod acknowledging;
mod membership;
mod pacing;
mod reading;
mod sessions;

use std::ops::RangeInclusive;

use super::*;

type Queue<'a> = Rig<'a, ShareConsumer>;
/// A partition, a range of offsets, and what is said of them.
type Said = (i32, RangeInclusive<i64>, i8);

const GAP: i8 = 0;
const ACCEPT: i8 = 1;
const RELEASE: i8 = 2;
const REJECT: i8 = 3;
const RENEW: i8 = 4;
const T: Uuid = Uuid([1; 16]);

/// Fetches wait for as long as a test likes.
fn at_first_run() -> ShareConsumerConfig {
    ShareConsumerConfig::from(crate::client::tests::config()).group_id("g").fetch_max_wait(HOUR / 2)
}

/// As for a handler that has shown itself to be quick.
fn settings() -> ShareConsumerConfig {
    let mut settings = at_first_run();
    settings.common.first_allowance = usize::MAX;
    settings
}

fn subscribed(config: ShareConsumerConfig, test: impl Fn(&mut Queue<'_>)) {
    let make = |world: &World| ShareConsumer::on_host(world.sim.host(), config.clone()).unwrap();
    rig_of(make, |queue| {
        queue.consumer.subscribe(["t"]).unwrap();
        test(queue);
    });
}

/// With partitions 0 and 1 of `t` assigned, and no heartbeat due.
fn joined(config: ShareConsumerConfig, test: impl Fn(&mut Queue<'_>)) {
    subscribed(config, |queue| {
        queue.beat(giving(1, &[0, 1]).heartbeat_interval_ms(1_000_000));
        test(queue);
    });
}

fn at(epoch: i32) -> ShareGroupHeartbeatResponse {
    ShareGroupHeartbeatResponse::default().member_epoch(epoch).heartbeat_interval_ms(2000)
}

fn giving(epoch: i32, partitions: &[i32]) -> ShareGroupHeartbeatResponse {
    let topic = TopicIdPartitions::default().topic_id(T).partitions(partitions.to_vec());
    at(epoch).assignment(ConsumerGroupAssignment::default().topic_partitions(vec![topic]))
}

fn nothing(index: i32) -> ShareFetchPartitionResponse {
    ShareFetchPartitionResponse::default().partition_index(index)
}

/// Each range comes with its delivery count.
fn locked(
    index: i32,
    records: Vec<u8>,
    ranges: &[(RangeInclusive<i64>, i16)],
) -> ShareFetchPartitionResponse {
    let ranges = ranges.iter().map(|(offsets, count)| {
        AcquiredRecords::default()
            .first_offset(*offsets.start())
            .last_offset(*offsets.end())
            .delivery_count(*count)
    });
    nothing(index).records(records).acquired_records(Vec::from_iter(ranges))
}

fn whole(index: i32, offsets: Offsets<i64>) -> ShareFetchPartitionResponse {
    locked(index, batch(offsets.clone()), &[(offsets.start..=offsets.end - 1, 1)])
}

fn fetched(results: Vec<ShareFetchPartitionResponse>) -> ShareFetchResponse {
    let topic = ShareFetchTopicResponse::default().topic_id(T).partitions(results);
    ShareFetchResponse::default().acquisition_lock_timeout_ms(30_000).responses(vec![topic])
}

fn said<'a>(partitions: impl Iterator<Item = (i32, &'a Vec<AcknowledgementBatch>)>) -> Vec<Said> {
    let each = partitions.flat_map(|(index, batches)| batches.iter().map(move |batch| (index, batch)));
    each.map(|(index, batch)| {
        assert_eq!(batch.acknowledge_types.len(), 1);
        (index, batch.first_offset..=batch.last_offset, batch.acknowledge_types[0])
    })
    .collect()
}

impl Asked<ShareFetchRequest> {
    fn partitions(&self) -> impl Iterator<Item = &ShareFetchPartition> {
        self.topics.iter().flat_map(|topic| &topic.partitions)
    }

    /// The epoch, the listed partitions and the forgotten ones.
    fn session(&self) -> (i32, Vec<i32>, Vec<i32>) {
        let forgotten = self.forgotten_topics_data.iter().flat_map(|topic| topic.partitions.clone());
        (
            self.share_session_epoch,
            self.partitions().map(|it| it.partition_index).collect(),
            forgotten.collect(),
        )
    }

    fn said(&self) -> Vec<Said> {
        said(self.partitions().map(|it| (it.partition_index, &it.acknowledgement_batches)))
    }
}

impl Asked<ShareAcknowledgeRequest> {
    fn said(&self) -> Vec<Said> {
        let partitions = self.topics.iter().flat_map(|topic| &topic.partitions);
        said(partitions.map(|it| (it.partition_index, &it.acknowledgement_batches)))
    }
}

impl Queue<'_> {
    #[track_caller]
    fn beat(&mut self, response: ShareGroupHeartbeatResponse) -> Asked<ShareGroupHeartbeatRequest> {
        let heartbeat = self.expect::<ShareGroupHeartbeatRequest>();
        self.answer(&heartbeat, &response);
        heartbeat
    }

    #[track_caller]
    fn serve(&mut self, results: Vec<ShareFetchPartitionResponse>) -> Asked<ShareFetchRequest> {
        let fetch = self.expect::<ShareFetchRequest>();
        self.answer(&fetch, &fetched(results));
        fetch
    }

    /// Gives every partition of the next ShareAcknowledge this code.
    #[track_caller]
    fn confirm(&mut self, code: ErrorCode) -> Asked<ShareAcknowledgeRequest> {
        let asked = self.expect::<ShareAcknowledgeRequest>();
        let results = asked.topics.iter().flat_map(|topic| &topic.partitions).map(|it| {
            ShareAcknowledgePartitionResponse::default().partition_index(it.partition_index).error_code(code)
        });
        let topic = ShareAcknowledgeTopicResponse::default().topic_id(T).partitions(Vec::from_iter(results));
        self.answer(&asked, &ShareAcknowledgeResponse::default().responses(vec![topic]));
        asked
    }

    /// It does not poll, so that all of a response is taken before anything is sent.
    #[track_caller]
    fn records(&mut self) -> ShareRecords {
        match self.consumer.next_event() {
            Some(ShareEvent::Records(records)) => records,
            other => panic!("{other:?}"),
        }
    }

    /// Records are accepted.
    #[track_caller]
    fn assert_events(&mut self, beginnings: &[&str]) {
        let outcome = |result: Result<(), OperationError>| {
            result.map_or_else(|error| error.to_string(), |()| "ok".into())
        };
        let events = std::iter::from_fn(|| self.consumer.next_event()).map(|event| match event {
            ShareEvent::Records(records) => {
                records.done();
                let offsets = Vec::from_iter(records.iter().map(|record| record.offset()));
                assert_eq!(offsets.len(), records.record_count());
                format!("{} {offsets:?} #{}", records.partition(), records.delivery_count())
            }
            ShareEvent::Acknowledged(it) => {
                format!("{} {:?}: {}", it.partition, it.offsets, outcome(it.result))
            }
            ShareEvent::Committed { result, .. } => format!("commit: {}", outcome(result)),
            ShareEvent::Notice(notice) => format!("notice: {notice}"),
            ShareEvent::Error(error) => format!("error: {error}"),
            ShareEvent::Closed => "closed".to_owned(),
        });
        assert_begin_with(&Vec::from_iter(events), beginnings);
    }
}
