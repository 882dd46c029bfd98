//! Reads messages with magic 0 and 1, which logs from before Kafka 0.11 can still hold.

use super::RecordErrorKind::{self, Malformed};
use super::compression::Decompressor;
use super::layout::{self, get};
use super::legacy_layout::{KEY_V0, KEY_V1, attributes, timestamp};
use super::nullable::take_sized;
use super::records::{Frame, NewRecord};
use super::{Batch, Batches, Compression, Fields, Headers, RecordError, Records, TimestampType};

/// Rewrites a message, or the set that it wraps, into `out` as records of today's format.
pub(super) fn convert<'a>(
    outer: &Batch<'_>,
    check_crcs: bool,
    decompressor: &mut Decompressor,
    out: &'a mut Vec<u8>,
) -> Result<Records<'a>, RecordError> {
    let records = match outer.compression()? {
        Compression::None => convert_set(outer, outer.as_bytes(), false, out),
        Compression::Zstd => Err(Malformed("zstd is not allowed in the old formats")),
        codec => key_and_value(outer)
            .and_then(|[_, value]| value.ok_or(Malformed("it is compressed, but its value is null")))
            .and_then(|value| decompressor.decompress(codec, outer.magic(), value))
            .and_then(|set| convert_set(outer, set, check_crcs, out)),
    };
    records.map_err(|kind| kind.at(outer.base_offset()))
}

fn convert_set<'a>(
    outer: &Batch<'_>,
    set: &[u8],
    check_crcs: bool,
    out: &'a mut Vec<u8>,
) -> Result<Records<'a>, RecordErrorKind> {
    out.clear();
    let mut messages = Batches::new(set);
    let mut count = 0;
    let mut first_offset = None;
    let mut last_offset = 0;
    for message in &mut messages {
        let message = message.map_err(|error| error.kind())?;
        if message.magic() != outer.magic() {
            return Err(Malformed("it wraps a message of another format"));
        } else if attributes(message.as_bytes()) & layout::CODEC_BITS != 0 {
            return Err(Malformed("it wraps a message that is compressed again"));
        } else if check_crcs {
            message.verify_checksum().map_err(|error| error.kind())?;
        }
        last_offset = message.base_offset();
        let offset_delta = last_offset.checked_sub(*first_offset.get_or_insert(last_offset));
        let offset_delta = offset_delta.and_then(|delta| delta.try_into().ok());
        let offset_delta = offset_delta.ok_or(Malformed("the offsets that it wraps are too far apart"))?;
        let [key, value] = key_and_value(&message)?;
        let fields =
            Fields { timestamp: timestamp(message.as_bytes()), key, value, headers: Headers::default() };
        NewRecord::new(&fields, 0, offset_delta).put(out);
        count += 1;
    }
    let Some(first_offset) = first_offset.filter(|_| messages.remainder().is_empty()) else {
        return Err(Malformed("the messages that it wraps are cut short"));
    };

    // Inner offsets are relative in magic 1, where the wrapper has the last one's real offset.
    let is_relative = outer.magic() == 1 && outer.base_offset() != 0;
    let shift = if is_relative { outer.base_offset().wrapping_sub(last_offset) } else { 0 };
    if shift < 0 {
        return Err(Malformed("its offset is below that of a message that it wraps"));
    }
    let same_timestamp = outer.timestamp_type() == TimestampType::LogAppendTime;
    let base_timestamp = if same_timestamp { timestamp(outer.as_bytes()) } else { 0 };
    let base_offset = first_offset.wrapping_add(shift);
    let last_offset_delta = u32::try_from(last_offset - first_offset)
        .map_err(|_| Malformed("the offsets that it wraps go backwards"))?;
    Ok(Records {
        rest: out,
        frame: Frame { remaining: count, base_offset, last_offset_delta, base_timestamp, same_timestamp },
    })
}

fn key_and_value<'a>(message: &Batch<'a>) -> Result<[Option<&'a [u8]>; 2], RecordErrorKind> {
    const UNFILLED: RecordErrorKind = Malformed("a message's fields do not fill it");
    let mut fields = &message.as_bytes()[if message.magic() == 0 { KEY_V0 } else { KEY_V1 }..];
    let mut take = || {
        let length = fields.split_off(..4).ok_or(UNFILLED)?;
        take_sized(&mut fields, i32::from_be_bytes(get(length, 0)))
    };
    let both = [take()?, take()?];
    if fields.is_empty() { Ok(both) } else { Err(UNFILLED) }
}
