//! Record batches: building, reading, checksums and compression. No I/O and no clock.
//!
//! ```
//! use kloop::record::{BatchReader, Batches, Compressor, RecordBatchBuilder};
//!
//! let mut builder = RecordBatchBuilder::new(16 * 1024);
//! builder.append(1_700_000_000_000, Some(b"key"), Some(b"value"))?;
//! let bytes = builder.finish(&mut Compressor::none(), None)?;
//!
//! let mut reader = BatchReader::new();
//! for batch in Batches::new(&bytes) {
//!     for record in reader.records(&batch?)? {
//!         assert_eq!(record?.value(), Some(&b"value"[..]));
//!     }
//! }
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod batch;
mod builder;
mod compression;
mod control;
mod error;
mod forwardable;
mod headers;
mod layout;
mod legacy;
mod legacy_layout;
mod nullable;
mod reader;
mod records;
#[cfg(any(test, feature = "testkit"))]
mod rewriting;
mod short;
mod stamp;

pub use batch::{Batch, Batches, TimestampType};
pub use builder::RecordBatchBuilder;
pub use compression::{Compression, Compressor};
pub use control::Marker;
pub use error::{BuildError, RecordError, RecordErrorKind};
pub use forwardable::Forwardable;
pub use headers::{Header, Headers, OwnedHeaders};
pub use reader::BatchReader;
pub(crate) use records::{Fields, Frame};
pub use records::{Record, Records};
pub use stamp::ProducerStamp;

#[cfg(test)]
mod tests;
