//! `kloop topics` and `kloop metadata`.

use std::collections::BTreeMap;
use std::io::{self, IsTerminal};

use kloop::admin::{Admin, IsolationLevel, ItemError, NewTopic, NodeId, OffsetQuery, TopicPartition};
use kloop::client::{Cluster, PartitionMetadata, TopicMetadata};
use serde_json::{Value, json};

use crate::arguments::Topics;
use crate::console::{escape, list, or_dash, print, table, tell};
use crate::result::Result;
use crate::settings::PATIENCE;

pub(crate) fn run(admin: &mut Admin, command: Topics) -> Result<()> {
    match command {
        Topics::List => {
            let names = admin.list_topics().wait(PATIENCE)?.into_keys();
            print(&String::from_iter(names.map(|name| escape(name.as_bytes()) + "\n")))
        }
        Topics::Describe { topic } => print(&partition_table(describe(admin, &[topic])?.values())),
        Topics::Create { topic, partitions, replicas } => {
            let new = partitions.into_iter().fold(NewTopic::new(&topic), NewTopic::partitions);
            let new = replicas.into_iter().fold(new, NewTopic::replication_factor);
            admin.create_topics([new]).wait(PATIENCE).all().map_err(for_topic)?;
            tell(format_args!("created topic {topic}"));
            Ok(())
        }
        Topics::Delete { topic } => {
            admin.delete_topics([&topic]).wait(PATIENCE).all().map_err(for_topic)?;
            tell(format_args!("deleted topic {topic}"));
            Ok(())
        }
    }
}

fn for_topic(error: ItemError<String>) -> String {
    format!("topic {error}")
}

pub(crate) fn describe(admin: &mut Admin, topics: &[String]) -> Result<BTreeMap<String, TopicMetadata>> {
    Ok(admin.describe_topics(topics).wait(PATIENCE).all().map_err(for_topic)?)
}

/// Each partition's first offset, and the one after its last.
pub(crate) fn bounds(
    admin: &mut Admin,
    partitions: &[TopicPartition],
) -> Result<BTreeMap<TopicPartition, (i64, i64)>> {
    let mut ask = |query: OffsetQuery| {
        let queries = partitions.iter().map(|partition| (partition.clone(), query));
        admin.list_offsets(queries, IsolationLevel::ReadUncommitted).wait(PATIENCE).all()
    };
    let firsts = ask(OffsetQuery::Beginning)?;
    let ends = ask(OffsetQuery::End)?;
    let both = firsts.into_iter().zip(ends.into_values());
    both.map(|((partition, first), end)| match first.zip(end) {
        Some((first, end)) => Ok((partition, (first.offset, end.offset))),
        None => Err(format!("the leader of partition {partition} gave no offset").into()),
    })
    .collect()
}

fn partition_table<'a>(topics: impl Iterator<Item = &'a TopicMetadata>) -> String {
    let rows = topics.flat_map(|topic| {
        topic.partitions().iter().map(|partition| {
            let replicas = list(partition.replicas());
            let in_sync = list(partition.in_sync_replicas());
            [
                topic.name().to_owned(),
                partition.index().to_string(),
                or_dash(partition.leader()),
                replicas,
                in_sync,
            ]
        })
    });
    table(["TOPIC", "PARTITION", "LEADER", "REPLICAS", "IN-SYNC"], rows)
}

pub(crate) fn metadata(admin: &mut Admin, as_json: bool) -> Result<()> {
    let cluster = admin.describe_cluster().wait(PATIENCE)?;
    let topics = admin.list_topics().wait(PATIENCE)?;
    if as_json {
        let line = to_json(&cluster, &topics).to_string();
        return print(
            &(if io::stdout().is_terminal() { crate::json::for_terminal(&line) } else { line } + "\n"),
        );
    }
    let brokers = cluster.nodes().iter().map(|node| {
        [node.id().to_string(), node.host().to_owned(), node.port().to_string(), or_dash(node.rack())]
    });
    let id = escape(or_dash(cluster.id()).as_bytes());
    let brokers = table(["BROKER", "HOST", "PORT", "RACK"], brokers);
    print(&format!("cluster {id}\n\n{brokers}\n{}", partition_table(topics.values())))
}

fn to_json(cluster: &Cluster, topics: &BTreeMap<String, TopicMetadata>) -> Value {
    let ids = |nodes: &[NodeId]| Vec::from_iter(nodes.iter().map(|node| node.0));
    let partition = |it: &PartitionMetadata| {
        let leader = it.leader().map(|node| node.0);
        let replicas = ids(it.replicas());
        let in_sync = ids(it.in_sync_replicas());
        json!({"partition": it.index(), "leader": leader, "replicas": replicas, "in_sync_replicas": in_sync})
    };
    let topics = topics.values().map(|topic| {
        json!({"topic": topic.name(), "partitions": Vec::from_iter(topic.partitions().iter().map(partition))})
    });
    let brokers = cluster
        .nodes()
        .iter()
        .map(|it| json!({"id": it.id().0, "host": it.host(), "port": it.port(), "rack": it.rack()}));
    json!({"cluster_id": cluster.id(), "brokers": Vec::from_iter(brokers), "topics": Vec::from_iter(topics)})
}
