//! A record in a form that the user gives, with kcat's codes.

use std::io::Write;

use kloop::consumer::TopicPartition;
use kloop::record::Record;

use crate::console::escape;

#[derive(Clone)]
pub(crate) struct Format(Vec<Piece>);

#[derive(Clone, Copy)]
enum Piece {
    Byte(u8),
    Topic,
    Partition,
    Offset,
    Timestamp,
    Key,
    Value,
    Headers,
    KeyLength,
    ValueLength,
    BinaryValueLength,
}

impl Format {
    pub(crate) fn parse(text: &str) -> Result<Self, &'static str> {
        let mut pieces = Vec::new();
        let mut rest = text.as_bytes();
        while let Some(&first) = rest.first() {
            let (piece, length) = match rest {
                [b'%', code, ..] => (field(*code).ok_or(FIELDS)?, 2),
                [b'\\', b'x', digits @ ..] => {
                    (Piece::Byte(hex_byte(digits).ok_or("\\x takes two hexadecimal digits")?), 4)
                }
                [b'\\', code, ..] => {
                    (Piece::Byte(escaped(*code).ok_or("the escapes are \\n, \\r, \\t, \\\\ and \\xNN")?), 2)
                }
                [b'%'] => return Err(FIELDS),
                _ => (Piece::Byte(first), 1),
            };
            pieces.push(piece);
            rest = &rest[length..];
        }
        Ok(Self(pieces))
    }

    pub(crate) fn write(
        &self,
        out: &mut Vec<u8>,
        partition: &TopicPartition,
        record: &Record<'_>,
        is_terminal: bool,
    ) {
        let length_of = |bytes: Option<&[u8]>| bytes.map_or(-1, |bytes| bytes.len() as i64);
        for piece in &self.0 {
            match piece {
                Piece::Byte(byte) => out.push(*byte),
                Piece::Topic => put(out, Some(partition.topic().as_bytes()), is_terminal),
                Piece::Partition => put_number(out, partition.partition().into()),
                Piece::Offset => put_number(out, record.offset()),
                Piece::Timestamp => put_number(out, record.timestamp()),
                Piece::Key => put(out, record.key(), is_terminal),
                Piece::Value => put(out, record.value(), is_terminal),
                Piece::KeyLength => put_number(out, length_of(record.key())),
                Piece::ValueLength => put_number(out, length_of(record.value())),
                Piece::BinaryValueLength => {
                    put(out, Some(&(length_of(record.value()) as i32).to_be_bytes()), is_terminal)
                }
                Piece::Headers => {
                    for (index, header) in record.headers().enumerate() {
                        out.extend((index > 0).then_some(b','));
                        put(out, Some(header.key()), is_terminal);
                        out.push(b'=');
                        put(out, header.value().or(Some(b"NULL")), is_terminal);
                    }
                }
            }
        }
    }
}

const FIELDS: &str = "the fields are %t, %p, %o, %T, %k, %s, %h, %K, %S and %R, and %% is a percent sign";

fn field(code: u8) -> Option<Piece> {
    Some(match code {
        b'%' => Piece::Byte(b'%'),
        b't' => Piece::Topic,
        b'p' => Piece::Partition,
        b'o' => Piece::Offset,
        b'T' => Piece::Timestamp,
        b'k' => Piece::Key,
        b's' => Piece::Value,
        b'h' => Piece::Headers,
        b'K' => Piece::KeyLength,
        b'S' => Piece::ValueLength,
        b'R' => Piece::BinaryValueLength,
        _ => return None,
    })
}

fn escaped(code: u8) -> Option<u8> {
    Some(match code {
        b'n' => b'\n',
        b'r' => b'\r',
        b't' => b'\t',
        b'\\' => b'\\',
        _ => return None,
    })
}

fn hex_byte(digits: &[u8]) -> Option<u8> {
    u8::from_str_radix(str::from_utf8(digits.get(..2)?).ok()?, 16).ok()
}

/// Null is written as nothing.
#[inline]
pub(crate) fn put(out: &mut Vec<u8>, bytes: Option<&[u8]>, is_terminal: bool) {
    let bytes = bytes.unwrap_or_default();
    if is_terminal { out.extend(escape(bytes).as_bytes()) } else { out.extend(bytes) }
}

fn put_number(out: &mut Vec<u8>, number: i64) {
    write!(out, "{number}").expect("a vector takes every write");
}
