//! A record as a line of JSON, both ways.

use std::io::Write;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use kloop::consumer::TopicPartition;
use kloop::record::{Header, OwnedHeaders, Record};
use serde_json::Value;

use crate::console::steers;

const IN_MEMORY: &str = "a vector takes every write";

pub(crate) fn write(out: &mut Vec<u8>, partition: &TopicPartition, record: &Record<'_>) {
    out.extend(b"{\"topic\":");
    write_bytes(out, Some(partition.topic().as_bytes()));
    let partition = partition.partition();
    let offset = record.offset();
    let timestamp = record.timestamp();
    write!(out, ",\"partition\":{partition},\"offset\":{offset},\"timestamp\":{timestamp},\"key\":")
        .expect(IN_MEMORY);
    write_bytes(out, record.key());
    out.extend(b",\"value\":");
    write_bytes(out, record.value());
    out.extend(b",\"headers\":[");
    for (index, header) in record.headers().enumerate() {
        out.extend(if index == 0 { "[" } else { ",[" }.as_bytes());
        write_bytes(out, Some(header.key()));
        out.push(b',');
        write_bytes(out, header.value());
        out.push(b']');
    }
    out.extend(b"]}");
}

fn write_bytes(out: &mut Vec<u8>, bytes: Option<&[u8]>) {
    let Some(bytes) = bytes else { return out.extend(b"null") };
    match str::from_utf8(bytes) {
        Ok(text) => serde_json::to_writer(out, text).expect(IN_MEMORY),
        Err(_) => write!(out, "{{\"base64\":\"{}\"}}", STANDARD.encode(bytes)).expect(IN_MEMORY),
    }
}

/// The same JSON, with escapes for what JSON allows and a terminal should not get.
pub(crate) fn for_terminal(line: &str) -> String {
    line.chars()
        .map(|char| if steers(char) { format!("\\u{:04x}", u32::from(char)) } else { char.into() })
        .collect()
}

#[derive(Default)]
pub(crate) struct Parsed {
    pub(crate) timestamp: Option<i64>,
    pub(crate) key: Option<Vec<u8>>,
    pub(crate) value: Option<Vec<u8>>,
    pub(crate) headers: OwnedHeaders,
}

pub(crate) fn parse(line: &[u8]) -> Result<Parsed, String> {
    let line = line.strip_prefix("\u{feff}".as_bytes()).unwrap_or(line);
    let parsed = serde_json::from_slice(line)
        .map_err(|error| format!("it is not JSON, from column {}", error.column()))?;
    let Value::Object(fields) = parsed else { return Err("it is not a JSON object".to_owned()) };
    // A slip must not pass for a null value, which deletes a key in a compacted topic.
    if !fields.contains_key("value") {
        return Err("it has no \"value\"; write null for a tombstone".to_owned());
    }
    let mut parsed = Parsed::default();
    for (name, field) in fields {
        match (name.as_str(), field) {
            ("topic" | "partition" | "offset", _) | ("timestamp" | "headers", Value::Null) => {}
            ("key", field) => parsed.key = parse_bytes(field, "its key")?,
            ("value", field) => parsed.value = parse_bytes(field, "its value")?,
            ("headers", field) => parsed.headers = parse_headers(field)?,
            ("timestamp", field) => {
                let timestamp =
                    field.as_i64().ok_or("its timestamp is not a whole number of milliseconds")?;
                // The timestamp of a record from before Kafka had timestamps.
                parsed.timestamp = Some(timestamp).filter(|&time| time != -1);
            }
            _ => {
                return Err(format!(
                    "it has the unknown field {:?}",
                    String::from_iter(name.chars().take(40))
                ));
            }
        }
    }
    Ok(parsed)
}

fn parse_headers(field: Value) -> Result<OwnedHeaders, String> {
    let pairs: Vec<(Value, Value)> =
        serde_json::from_value(field).map_err(|_| "its headers are not a list of [name, value]")?;
    let mut headers = OwnedHeaders::new();
    for (name, value) in pairs {
        let name = parse_bytes(name, "a header's name")?.ok_or("a header's name is null")?;
        headers.push(Header::from_bytes(&name, parse_bytes(value, "a header's value")?.as_deref()));
    }
    Ok(headers)
}

fn parse_bytes(field: Value, what: &str) -> Result<Option<Vec<u8>>, String> {
    match field {
        Value::Null => Ok(None),
        Value::String(text) => Ok(Some(text.into_bytes())),
        Value::Object(fields) if fields.len() == 1 && fields.contains_key("base64") => {
            let decoded = fields["base64"].as_str().and_then(|text| STANDARD.decode(text).ok());
            decoded.map(Some).ok_or_else(|| format!("{what} is not valid base64"))
        }
        _ => Err(format!("{what} is not a string, null or {{\"base64\": \"...\"}}")),
    }
}
