//! The ends of partitions' logs.

use super::{partitions_in, topics_of};
use crate::admin::engine::{Batch, Route, Task};
use crate::admin::{Admin, Call, FoundOffset, IsolationLevel, OffsetQuery, Results};
use crate::common::TopicPartition;
use crate::protocol::messages::{
    DeleteRecordsPartition, DeleteRecordsRequest, DeleteRecordsTopic, ListOffsetsPartition,
    ListOffsetsRequest, ListOffsetsTopic,
};

impl Admin {
    /// Looks offsets up at either end of partitions, or at a time. `None` means that no record is that recent.
    pub fn list_offsets(
        &mut self,
        queries: impl IntoIterator<Item = (TopicPartition, OffsetQuery)>,
        isolation_level: IsolationLevel,
    ) -> Call<'_, Results<TopicPartition, Option<FoundOffset>>> {
        self.call(list_offsets(queries, isolation_level))
    }

    /// Deletes each partition's records before an offset, and gives the offset at which its log then starts.
    pub fn delete_records(
        &mut self,
        before: impl IntoIterator<Item = (TopicPartition, i64)>,
    ) -> Call<'_, Results<TopicPartition, i64>> {
        // To a broker, -1 means every record.
        let batch =
            Batch::altering(before, to_leader).refuse(|_, &offset| offset < 0, "its offset is negative");
        self.call(batch.run(
            |items, timeout_ms| {
                let topics = topics_of(
                    items,
                    |index, &offset| DeleteRecordsPartition::default().partition_index(index).offset(offset),
                    |name, partitions| DeleteRecordsTopic::default().name(name).partitions(partitions),
                );
                DeleteRecordsRequest::default().topics(topics).timeout_ms(timeout_ms)
            },
            |response, answers| {
                for topic in response.topics {
                    for (partition, result) in
                        partitions_in(topic.name, topic.partitions, |it| it.partition_index)
                    {
                        answers.give(&partition, result.error_code, None, result.low_watermark);
                    }
                }
                Ok(())
            },
        ))
    }
}

pub(super) fn to_leader(partition: &TopicPartition) -> Route {
    Route::Leader(partition.clone())
}

pub(super) fn list_offsets(
    queries: impl IntoIterator<Item = (TopicPartition, OffsetQuery)>,
    isolation_level: IsolationLevel,
) -> Task<Results<TopicPartition, Option<FoundOffset>>> {
    let is_negative = |_: &TopicPartition, query: &OffsetQuery| matches!(query, OffsetQuery::Time(..0));
    Batch::reading(queries, to_leader).refuse(is_negative, "its time is negative").run(
        move |items, timeout_ms| {
            let topics = topics_of(
                items,
                |index, query| {
                    ListOffsetsPartition::default().partition_index(index).timestamp(query.timestamp())
                },
                |name, partitions| ListOffsetsTopic::default().name(name).partitions(partitions),
            );
            ListOffsetsRequest::default()
                .isolation_level(isolation_level as i8)
                .topics(topics)
                .timeout_ms(timeout_ms)
        },
        |response, answers| {
            for topic in response.topics {
                for (partition, result) in
                    partitions_in(topic.name, topic.partitions, |it| it.partition_index)
                {
                    answers.give(&partition, result.error_code, None, FoundOffset::of(&result));
                }
            }
            Ok(())
        },
    )
}
