//! `kloop topics` and `kloop metadata`.

use kloop::admin::{Admin, IsolationLevel, NewPartitions, NewTopic, NodeId};
use kloop::client::{PartitionMetadata, TopicMetadata};
use serde_json::{Value, json};

use crate::arguments::{Form, Move, Place, Topics};
use crate::console::{escape, print, tell};
use crate::offsets::{self, describe, for_topic};
use crate::result::Result;
use crate::settings::PATIENCE;
use crate::table::{Table, print_json};

pub(crate) fn run(admin: &mut Admin, command: Topics) -> Result<()> {
    match command {
        Topics::List(form) => {
            let topics = admin.list_topics().wait(PATIENCE)?;
            if form.json {
                let rows = topics.iter().map(|(name, topic)| [json!(name), json!(topic.partitions().len())]);
                return Table::new(&["TOPIC", "PARTITIONS"], rows).print(form);
            }
            print(&String::from_iter(topics.keys().map(|name| escape(name.as_bytes()) + "\n")))
        }
        Topics::Describe { topic, form } => partition_table(describe(admin, &[topic])?.values()).print(form),
        Topics::Create { topic, partitions, replicas } => {
            let new = partitions.into_iter().fold(NewTopic::new(&topic), NewTopic::partitions);
            let new = replicas.into_iter().fold(new, NewTopic::replication_factor);
            admin.create_topics([new]).wait(PATIENCE).all().map_err(for_topic)?;
            tell(format_args!("created topic {topic}"));
            Ok(())
        }
        Topics::AddPartitions { topic, total } => {
            admin
                .add_partitions([NewPartitions::increase_to(&topic, total)])
                .wait(PATIENCE)
                .all()
                .map_err(for_topic)?;
            tell(format_args!("topic {topic} now has {total} partitions"));
            Ok(())
        }
        Topics::DeleteRecords { topic, before, options } => delete_records(admin, topic, before, &options),
        Topics::Delete { topic } => {
            admin.delete_topics([&topic]).wait(PATIENCE).all().map_err(for_topic)?;
            tell(format_args!("deleted topic {topic}"));
            Ok(())
        }
    }
}

fn delete_records(admin: &mut Admin, topic: String, before: Place, options: &Move) -> Result<()> {
    let partitions = offsets::partitions_of(admin, &[topic], options.partition)?;
    let bounds = offsets::bounds(admin, &partitions, IsolationLevel::ReadUncommitted)?;
    // A slip such as a timestamp with no @ must not pass for "everything".
    if let Place::Offset(offset) = before
        && let Some((partition, (_, end))) = bounds.iter().find(|(_, (_, end))| offset > *end)
    {
        return Err(format!(
            "partition {partition} ends at {end}, before {offset}; pick partitions with -p, or say latest"
        )
        .into());
    }
    let starts = offsets::resolve(admin, &partitions, before, IsolationLevel::ReadUncommitted)?;
    let rows = starts.iter().map(|(partition, new_start)| {
        let (start, end) = bounds[partition];
        [json!(partition.topic()), json!(partition.partition()), json!(start), json!(new_start), json!(end)]
    });
    Table::new(&["TOPIC", "PARTITION", "START", "NEW-START", "END"], rows).print(options.form)?;
    if options.execute {
        admin.delete_records(starts).wait(PATIENCE).all().map_err(|error| format!("partition {error}"))?;
    }
    tell(if options.execute { "deleted the records" } else { "nothing was deleted; add --execute to do so" });
    Ok(())
}

fn ids(nodes: &[NodeId]) -> Value {
    nodes.iter().map(|node| node.0).collect()
}

fn partition_table<'a>(topics: impl Iterator<Item = &'a TopicMetadata>) -> Table {
    let rows = topics.flat_map(|topic| {
        topic.partitions().iter().map(|partition| {
            let leader = json!(partition.leader().map(|node| node.0));
            [
                json!(topic.name()),
                json!(partition.index()),
                leader,
                ids(partition.replicas()),
                ids(partition.in_sync_replicas()),
            ]
        })
    });
    Table::new(&["TOPIC", "PARTITION", "LEADER", "REPLICAS", "IN-SYNC"], rows)
}

pub(crate) fn metadata(admin: &mut Admin, form: Form) -> Result<()> {
    let cluster = admin.describe_cluster().wait(PATIENCE)?;
    let topics = admin.list_topics().wait(PATIENCE)?;
    let brokers = cluster
        .nodes()
        .iter()
        .map(|node| [json!(node.id().0), json!(node.host()), json!(node.port()), json!(node.rack())]);
    if form.json {
        let brokers = Table::new(&["ID", "HOST", "PORT", "RACK"], brokers).to_json();
        let topics = Value::from_iter(topics.values().map(topic_to_json));
        return print_json(&json!({"cluster_id": cluster.id(), "brokers": brokers, "topics": topics}));
    }
    let id = escape(cluster.id().unwrap_or("-").as_bytes());
    let brokers = Table::new(&["BROKER", "HOST", "PORT", "RACK"], brokers).to_text();
    print(&format!("cluster {id}\n\n{brokers}\n{}", partition_table(topics.values()).to_text()))
}

fn topic_to_json(topic: &TopicMetadata) -> Value {
    let partition = |it: &PartitionMetadata| {
        let leader = it.leader().map(|node| node.0);
        let replicas = ids(it.replicas());
        let in_sync = ids(it.in_sync_replicas());
        json!({"partition": it.index(), "leader": leader, "replicas": replicas, "in_sync_replicas": in_sync})
    };
    json!({"topic": topic.name(), "partitions": Value::from_iter(topic.partitions().iter().map(partition))})
}
