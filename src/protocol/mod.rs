//! Kafka's wire protocol: headers, messages and error codes. No I/O and no clock.
//!
//! Every message both encodes and decodes, in every version that its API lists. Build one from its
//! default with the method named after each field, and read one through its public fields.
//!
//! ```
//! use kloop::protocol::messages::{MetadataRequest, MetadataRequestTopic};
//! use kloop::protocol::Message;
//!
//! let request = MetadataRequest::default().topics(vec![MetadataRequestTopic::default().name("orders")]);
//! let body = request.to_bytes(12)?;
//! assert_eq!(MetadataRequest::decode(&body, 12)?, request);
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```
//!
//! To speak an API that [`messages`] lacks, declare it with [`wire_structs!`](crate::wire_structs).

mod api_key;
mod declare;
mod error;
mod error_code;
mod field;
mod header;
mod length;
mod message;
pub mod messages;
mod reader;
mod software;
mod tagged;
pub(crate) mod varint;
mod version;
mod wire;
mod writer;

pub use api_key::ApiKey;
pub use error::{DecodeError, DecodeErrorKind, EncodeError, EncodeErrorKind};
pub use error_code::ErrorCode;
pub use field::{Field, IntoField};
pub use header::{RequestHeader, ResponseHeader};
pub use message::{Message, Request, Response};
pub use reader::Reader;
pub(crate) use software::is_software_label;
pub use tagged::TaggedFields;
pub use version::VersionRange;
pub use wire::Wire;
pub use writer::Writer;

#[cfg(test)]
mod tests;
