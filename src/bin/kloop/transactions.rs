//! `kloop transactions`.

use kloop::admin::{ActiveProducer, Admin, ItemError, TopicPartition, TransactionStatus};
use serde_json::json;

use crate::arguments::Transactions;
use crate::console::{escape, tell};
use crate::offsets;
use crate::result::Result;
use crate::settings::PATIENCE;
use crate::table::Table;

/// A transaction that a partition's leader holds open.
struct Open {
    partition: TopicPartition,
    producer: ActiveProducer,
    /// The transactional id whose coordinator will end it. With none, it hangs.
    id: Option<String>,
}

pub(crate) fn run(admin: &mut Admin, command: Transactions) -> Result<()> {
    match command {
        Transactions::List(form) => {
            let listing = admin.list_transactions().wait(PATIENCE)?;
            let rows = listing
                .found
                .iter()
                .map(|(id, listed)| [json!(id), json!(listed.producer_id), json!(listed.status.to_string())]);
            Table::new(&["ID", "PRODUCER", "STATE"], rows).print(form)?;
            Ok(listing.all().map(drop).map_err(missing)?)
        }
        Transactions::Open { topic, form } => {
            let rows = find_open(admin, topic, None)?.into_iter().map(|Open { partition, producer, id }| {
                let start = json!(producer.transaction_start_offset);
                [
                    json!(partition.partition()),
                    start,
                    json!(producer.producer_id),
                    json!(id),
                    json!(id.is_none()),
                ]
            });
            Table::new(&["PARTITION", "START-OFFSET", "PRODUCER", "ID", "HANGS"], rows).print(form)
        }
        Transactions::Abort { id } => abort(admin, &id),
        Transactions::AbortHanging { topic, partition, start_offset } => {
            abort_hanging(admin, topic, partition, start_offset)
        }
    }
}

fn missing(error: ItemError<kloop::admin::NodeId>) -> String {
    format!("the transactions of broker {} are missing: {}", error.item, error.error)
}

fn abort(admin: &mut Admin, id: &str) -> Result<()> {
    let for_id = |error| format!("transactional id {error}");
    let described = admin.describe_transactions([id]).wait(PATIENCE).all().map_err(for_id)?;
    let name = escape(id.as_bytes());
    if described[id].status != TransactionStatus::Ongoing {
        return Err(format!("{name} has no open transaction, so its producer was left alone").into());
    }
    admin.fence_producers([id]).wait(PATIENCE).all().map_err(for_id)?;
    tell(format_args!("fenced the producer of {name}, which aborts what it had open"));
    Ok(())
}

fn abort_hanging(admin: &mut Admin, topic: String, partition: i32, start_offset: i64) -> Result<()> {
    let mut open = find_open(admin, topic, Some(partition))?.into_iter();
    let found = open.find(|open| open.producer.transaction_start_offset == Some(start_offset));
    let Open { partition, producer, id } =
        found.ok_or(format!("no open transaction starts at offset {start_offset} there"))?;
    // Its producer could still commit the rest of it.
    if let Some(id) = id {
        return Err(
            format!("it does not hang; end it with: transactions abort {}", escape(id.as_bytes())).into()
        );
    }
    admin.abort_transactions([(partition, producer)]).wait(PATIENCE).all().map_err(|failed| failed.error)?;
    tell("aborted the transaction");
    Ok(())
}

fn open_in(admin: &mut Admin, partitions: &[TopicPartition]) -> Result<Vec<Open>> {
    let described = admin.describe_producers(partitions.to_vec()).wait(PATIENCE).all()?;
    let all = described.into_iter().flat_map(|(partition, producers)| {
        producers.into_iter().map(move |producer| Open { partition: partition.clone(), producer, id: None })
    });
    Ok(all.filter(|open| open.producer.transaction_start_offset.is_some()).collect())
}

fn find_open(admin: &mut Admin, topic: String, only: Option<i32>) -> Result<Vec<Open>> {
    let partitions = offsets::partitions_of(admin, &[topic], only)?;
    let mut found = open_in(admin, &partitions)?;
    let listed = admin.list_transactions().wait(PATIENCE)?.all().map_err(missing)?;
    let ids = listed
        .iter()
        .filter(|(_, listed)| found.iter().any(|open| open.producer.producer_id == listed.producer_id));
    let described = admin.describe_transactions(ids.map(|(id, _)| id)).wait(PATIENCE).all()?;
    for open in &mut found {
        let mut owners =
            described.iter().filter(|(_, transaction)| transaction.producer_id == open.producer.producer_id);
        open.id = owners
            .find(|(_, transaction)| transaction.partitions.contains(&open.partition))
            .map(|(id, _)| id.clone());
    }
    // One that has ended meanwhile would seem to hang.
    let still_open = open_in(admin, &partitions)?;
    let start_of = |open: &Open| (open.partition.clone(), open.producer.transaction_start_offset);
    found.retain(|open| still_open.iter().any(|other| start_of(other) == start_of(open)));
    Ok(found)
}
