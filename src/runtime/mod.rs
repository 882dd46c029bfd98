//! Handles with futures, for programs that do not want to own the loop.
//!
//! It needs the feature `runtime`.
//!
//! A [`Driver`] polls the clients that it is given, on a thread of its own or as tasks of Tokio's. For each it gives a
//! handle that is `Clone`, `Send` and `Sync`. The handles' futures need no particular executor, and each is safe to drop.
//! [The manual](crate::manual::runtime) says what a drop means for each.
//!
//! ```no_run
//! use kloop::producer::{Producer, ProducerConfig, Record};
//! use kloop::runtime::Driver;
//!
//! # async fn example() -> Result<(), Box<dyn std::error::Error>> {
//! let producer = Driver::thread()?.producer(Producer::new(ProducerConfig::new("localhost:9092"))?)?;
//! let pending = producer.send(Record::new("orders").value("paid")).await?;
//! println!("stored at {:?}", pending.await?.offset);
//! # Ok(())
//! # }
//! ```

mod admin;
mod completions;
mod consumer;
mod deliveries;
mod driver;
mod handlers;
mod outcome;
mod pending_record;
mod pending_records;
mod producer;
mod reader;
mod record_stream;
mod room_queue;
mod run;
mod share;
mod shared;
mod source;
mod waiters;
mod writer;

pub use admin::AdminHandle;
pub use consumer::ConsumerHandle;
pub use driver::Driver;
pub use handlers::{Concurrency, HandlingError};
pub use outcome::Receipt;
pub use pending_record::PendingRecord;
pub use pending_records::{PartlyAccepted, PartlyDelivered, PendingRecords};
pub use producer::ProducerHandle;
pub use record_stream::RecordStream;
pub use share::ShareConsumerHandle;
