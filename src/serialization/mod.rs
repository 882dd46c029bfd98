//! Turning keys and values into bytes, and back.

#[cfg(feature = "serde")]
mod json;
mod standard;

#[cfg(feature = "serde")]
pub use self::json::Json;
pub use self::standard::Standard;
use crate::common::BoxError;
use crate::record::{Headers, OwnedHeaders};

/// Writes a key or a value of type `T`. A null one never reaches it.
pub trait Serializer<T: ?Sized>: Send {
    /// Appends the bytes to `out`, which starts empty. It may add to the record's `headers`, as a schema
    /// registry's format might.
    ///
    /// # Errors
    /// If the value cannot be written. No record is then made.
    fn serialize(
        &mut self,
        topic: &str,
        headers: &mut OwnedHeaders,
        data: &T,
        out: &mut Vec<u8>,
    ) -> Result<(), BoxError>;
}

/// Reads a key or a value of type `T`. A null one never reaches it.
pub trait Deserializer<T>: Send {
    /// The value that `bytes` stand for.
    ///
    /// # Errors
    /// If the bytes stand for no value. The error takes that record's place.
    fn deserialize(&mut self, topic: &str, headers: Headers<'_>, bytes: &[u8]) -> Result<T, BoxError>;
}
