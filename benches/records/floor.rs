//! The least that a batch can cost: a bare loop of varints, one copy and the CRC, with no limits and no errors.

use std::hint::black_box;

use crate::RECORDS;

fn put_varint(out: &mut Vec<u8>, value: i32) {
    let mut rest = ((value << 1) ^ (value >> 31)) as u32;
    while rest >= 0x80 {
        out.push(rest as u8 | 0x80);
        rest >>= 7;
    }
    out.push(rest as u8);
}

fn varint_len(value: i32) -> usize {
    let zigzag = ((value << 1) ^ (value >> 31)) as u32;
    (zigzag | 1).ilog2() as usize / 7 + 1
}

fn take_varint(input: &mut &[u8]) -> i32 {
    let (mut zigzag, mut shift) = (0u32, 0);
    loop {
        let byte = input[0];
        *input = &input[1..];
        zigzag |= u32::from(byte & 0x7f) << shift;
        if byte < 0x80 {
            return (zigzag >> 1) as i32 ^ -((zigzag & 1) as i32);
        }
        shift += 7;
    }
}

/// Records with no key and no headers, into a reused buffer; returns their CRC-32C.
pub(crate) fn build(out: &mut Vec<u8>, value: &[u8]) -> u32 {
    out.clear();
    let size = value.len() as i32;
    for offset in 0..RECORDS as i32 {
        put_varint(out, (4 + varint_len(offset) + varint_len(size)) as i32 + size);
        out.extend_from_slice(&[0, 0]); // Attributes, timestamp delta.
        put_varint(out, offset);
        put_varint(out, -1);
        put_varint(out, size);
        out.extend_from_slice(value);
        out.push(0);
    }
    crc_fast::crc32_iscsi(out)
}

/// Checks the CRC and lends each record's fields.
pub(crate) fn read(mut input: &[u8], crc: u32) {
    assert_eq!(crc_fast::crc32_iscsi(input), crc);
    while !input.is_empty() {
        let length = take_varint(&mut input) as usize;
        let mut record = &input[1..length];
        input = &input[length..];
        let [timestamp, offset, key, size] = [(); 4].map(|()| take_varint(&mut record));
        black_box((timestamp, offset, key, &record[..size as usize]));
    }
}
