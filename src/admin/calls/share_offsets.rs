//! The offsets of share groups, which have requests of their own.

use std::collections::BTreeMap;

use super::{Stored, coordinator_of, named, partitions_in, topics_of};
use crate::admin::engine::{Batch, Task};
use crate::admin::{Admin, AdminError, AdminErrorKind, Call, Results};
use crate::common::{Offset, TopicPartition};
use crate::protocol::messages::{
    AlterShareGroupOffsetsRequest, AlterShareOffsetsPartition, AlterShareOffsetsTopic,
    DeleteShareGroupOffsetsRequest, DeleteShareOffsetsTopic, DescribeShareGroupOffsetsRequest,
    DescribeShareGroupOffsetsResponse, ShareOffsetsGroup,
};

impl Admin {
    /// Makes a share group with no members forget these topics. Kafka cannot do that for single partitions.
    pub fn delete_share_group_offsets(
        &mut self,
        group: &str,
        topics: impl IntoIterator<Item = impl AsRef<str>>,
    ) -> Call<'_, Results<String>> {
        let batch = Batch::altering(named(topics), |_| coordinator_of(group));
        let group = group.to_owned();
        self.call(batch.run(
            move |items, _| {
                let topics =
                    items.iter().map(|(name, ())| DeleteShareOffsetsTopic::default().topic_name(&**name));
                DeleteShareGroupOffsetsRequest::default().group_id(&*group).topics(Vec::from_iter(topics))
            },
            |response, answers| {
                AdminErrorKind::check(response.error_code, response.error_message.as_deref())?;
                for topic in response.responses {
                    answers.give(&topic.topic_name, topic.error_code, topic.error_message.as_deref(), ());
                }
                Ok(())
            },
        ))
    }
}

pub(super) fn list(group: String) -> Task<Result<Stored, AdminError>> {
    let route = coordinator_of(&group);
    let ask = move |_| {
        DescribeShareGroupOffsetsRequest::default()
            .groups(vec![ShareOffsetsGroup::default().group_id(&*group)])
    };
    Batch::question(route, ask, |response, _| offsets_in(response))
}

fn offsets_in(mut response: DescribeShareGroupOffsetsResponse) -> Result<Stored, AdminErrorKind> {
    let group = response.groups.pop().ok_or(AdminErrorKind::Protocol("leaves the group out".into()))?;
    AdminErrorKind::check(group.error_code, group.error_message.as_deref())?;
    let mut stored = BTreeMap::new();
    for topic in group.topics {
        for (partition, found) in partitions_in(topic.topic_name, topic.partitions, |it| it.partition_index) {
            let value = (Offset::new(found.start_offset), Some(found.lag).filter(|&lag| lag >= 0));
            match AdminErrorKind::check(found.error_code, found.error_message.as_deref()) {
                Ok(()) if found.start_offset < 0 => {}
                checked => _ = stored.insert(partition, checked.map(|()| value).map_err(AdminError::from)),
            }
        }
    }
    Ok(Results(stored))
}

pub(super) fn alter(group: String, batch: Batch<TopicPartition, Offset>) -> Task<Results<TopicPartition>> {
    batch.run(
        move |items, _| {
            let topics = topics_of(
                items,
                |index, to| {
                    AlterShareOffsetsPartition::default().partition_index(index).start_offset(to.offset)
                },
                |name, partitions| AlterShareOffsetsTopic::default().topic_name(name).partitions(partitions),
            );
            AlterShareGroupOffsetsRequest::default().group_id(&*group).topics(topics)
        },
        |response, answers| {
            AdminErrorKind::check(response.error_code, response.error_message.as_deref())?;
            for topic in response.responses {
                for (partition, result) in
                    partitions_in(topic.topic_name, topic.partitions, |it| it.partition_index)
                {
                    answers.give(&partition, result.error_code, result.error_message.as_deref(), ());
                }
            }
            Ok(())
        },
    )
}
