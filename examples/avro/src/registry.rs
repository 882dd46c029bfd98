//! `schema_registry_converter` as a kloop serializer and deserializer. It does the registry's protocol and the caching.
//!
//! The first record of each schema waits for the registry. On Tokio, call that crate's async forms in your handler instead.

use apache_avro::Schema;
use kloop::common::BoxError;
use kloop::record::{Headers, OwnedHeaders};
use kloop::serialization::{Deserializer, Serializer};
use schema_registry_converter::avro_common::get_supplied_schema;
use schema_registry_converter::blocking::avro::{AvroDecoder, AvroEncoder};
use schema_registry_converter::blocking::schema_registry::SrSettings;
use schema_registry_converter::schema_registry_common::{SubjectNameStrategy, SuppliedSchema};
use serde::Serialize;
use serde::de::DeserializeOwned;

/// Writes values under the subject `TOPIC-value`, and registers their schema there.
pub struct AvroWriter {
    encoder: AvroEncoder,
    schema: SuppliedSchema,
}

impl AvroWriter {
    pub fn new(registry: SrSettings, schema: &Schema) -> Self {
        Self { encoder: AvroEncoder::new(registry), schema: get_supplied_schema(schema) }
    }
}

impl<T: Serialize> Serializer<T> for AvroWriter {
    fn serialize(
        &mut self,
        topic: &str,
        _: &mut OwnedHeaders,
        data: &T,
        out: &mut Vec<u8>,
    ) -> Result<(), BoxError> {
        let subject =
            SubjectNameStrategy::TopicNameStrategyWithSchema(topic.to_owned(), false, self.schema.clone());
        *out = self.encoder.encode_struct(data, &subject)?;
        Ok(())
    }
}

/// Reads each value with the schema that its id names.
pub struct AvroReader(AvroDecoder);

impl AvroReader {
    pub fn new(registry: SrSettings) -> Self {
        Self(AvroDecoder::new(registry))
    }
}

impl<T: DeserializeOwned> Deserializer<T> for AvroReader {
    fn deserialize(&mut self, _: &str, _: Headers<'_>, bytes: &[u8]) -> Result<T, BoxError> {
        Ok(apache_avro::from_value(&self.0.decode(Some(bytes))?.value)?)
    }
}
