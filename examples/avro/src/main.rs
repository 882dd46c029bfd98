//! Writes an order in Avro through a Schema Registry, and reads the orders of its partition back.
//!
//! `cargo run --manifest-path examples/avro/Cargo.toml -- BOOTSTRAP REGISTRY_URL TOPIC`

mod registry;
#[cfg(test)]
mod tests;

use std::process::ExitCode;
use std::time::Duration;

use apache_avro::Schema;
use kloop::Pollable;
use kloop::common::BoxError;
use kloop::consumer::{Consumer, ConsumerConfig, Deserializers, Event, Notice, OffsetReset, TopicPartition};
use kloop::producer::{Producer, ProducerConfig, TypedTopic};
use kloop::serialization::Standard;
use registry::{AvroReader, AvroWriter};
use schema_registry_converter::blocking::schema_registry::SrSettings;
use serde::{Deserialize, Serialize};

const TIMEOUT: Duration = Duration::from_secs(10);
const SCHEMA: &str = r#"{"type": "record", "name": "Order", "fields": [
    {"name": "item", "type": "string"}, {"name": "cents", "type": "long"}]}"#;

#[derive(Debug, PartialEq, Serialize, Deserialize)]
struct Order {
    item: String,
    cents: i64,
}

fn write(
    bootstrap: &str,
    registry: SrSettings,
    topic: &str,
    order: &Order,
) -> Result<TopicPartition, BoxError> {
    let mut producer = Producer::new(ProducerConfig::new(bootstrap))?;
    let values = AvroWriter::new(registry, &Schema::parse_str(SCHEMA)?);
    let mut orders = TypedTopic::<str, Order>::new(producer.topic(topic)?, Standard, values);
    let stored = producer.send_and_wait(orders.record(Some(&order.item), Some(order))?, TIMEOUT)?;
    Ok(TopicPartition::new(topic, stored.partition))
}

fn read(bootstrap: &str, registry: SrSettings, partition: TopicPartition) -> Result<Vec<Order>, BoxError> {
    let config = ConsumerConfig::new(bootstrap).offset_reset(OffsetReset::Earliest);
    let mut consumer = Consumer::new(config.partition_end_events(true))?;
    consumer.assign([partition])?;
    let mut deserializers = Deserializers::<String, Order>::new(Standard, AvroReader::new(registry));
    let mut orders = Vec::new();
    loop {
        consumer.poll(None)?;
        while let Some(event) = consumer.next_event() {
            match event {
                Event::Records(records) => {
                    for order in deserializers.read(&records) {
                        // The error may only mean that the registry is down, so the record must not be stepped over.
                        orders.extend(order?.value);
                    }
                    records.done();
                }
                Event::PartitionEnd { .. } => return Ok(orders),
                Event::Notice(Notice::Stalled { cause, .. }) => return Err(cause.into()),
                Event::Error(error) => return Err(error.into()),
                _ => {}
            }
        }
    }
}

fn run(arguments: &[String]) -> Result<Vec<Order>, BoxError> {
    let [bootstrap, url, topic] = arguments else {
        return Err("usage: kloop-avro BOOTSTRAP REGISTRY_URL TOPIC".into());
    };
    let registry = SrSettings::new_builder(url.clone()).set_timeout(TIMEOUT).build()?;
    let partition = write(bootstrap, registry.clone(), topic, &Order { item: "tea".to_owned(), cents: 250 })?;
    read(bootstrap, registry, partition)
}

fn main() -> ExitCode {
    match run(&Vec::from_iter(std::env::args().skip(1))) {
        Ok(orders) => {
            println!("{orders:#?}");
            ExitCode::SUCCESS
        }
        Err(error) => {
            eprintln!("error: {error}");
            ExitCode::FAILURE
        }
    }
}
