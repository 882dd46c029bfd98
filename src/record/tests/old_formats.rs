use std::io::Write;

use lz4_flex::frame::FrameInfo;
use proptest::prelude::*;
use proptest::sample::Index;

use super::RecordErrorKind::*;
use super::codecs::lz4_frame;
use super::*;

fn message(magic: u8, attributes: u8, offset: i64, timestamp: i64, value: &[u8]) -> Vec<u8> {
    let timestamp = &timestamp.to_be_bytes()[..usize::from(magic) * 8];
    let body =
        [&[magic, attributes], timestamp, &[0xff; 4], &(value.len() as i32).to_be_bytes(), value].concat();
    let (size, crc) = (body.len() as i32 + 4, crc32fast::hash(&body));
    [&offset.to_be_bytes()[..], &size.to_be_bytes(), &crc.to_be_bytes(), &body].concat()
}

fn gzip(plain: &[u8]) -> Vec<u8> {
    let mut encoder = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    encoder.write_all(plain).unwrap();
    encoder.finish().unwrap()
}

fn set(magic: u8, offsets: &[i64]) -> Vec<u8> {
    offsets.iter().flat_map(|&offset| message(magic, 0, offset, 1000 + offset, b"v")).collect()
}

fn places(bytes: &[u8]) -> Result<Vec<(i64, i64)>, RecordErrorKind> {
    Ok(read(bytes)?.iter().map(|record| (record.offset, record.timestamp)).collect())
}

#[test]
fn wire_24_old_messages_mix_with_batches() {
    let batch = edited(build(&[Owned::default()], &mut Compressor::none()), |batch| batch[7] = 7);
    let mut log = [message(0, 0, 5, 0, b"old"), message(1, 0, 6, 1234, b"newer"), batch].concat();
    assert_eq!(places(&log), Ok(vec![(5, -1), (6, 1234), (7, 0)]));
    assert_eq!(read(&log).unwrap()[1].value.as_deref(), Some(&b"newer"[..]));
    assert_eq!(
        (first(&log).next_offset(), first(&log).producer(), first(&log).leader_epoch()),
        (6, None, None)
    );
    log[27] ^= 1;
    assert!(matches!(read(&log), Err(Checksum { .. })));
}

#[test]
fn wire_25_inner_offsets_and_timestamps() {
    let wrapped = |magic, attributes: u8, offset, inner: &[i64]| {
        places(&message(magic, attributes | 1, offset, 9999, &gzip(&set(magic, inner))))
    };
    assert_eq!(wrapped(0, 0, 12, &[10, 12]), Ok(vec![(10, -1), (12, -1)]));
    assert_eq!(wrapped(1, 0, 52, &[0, 2]), Ok(vec![(50, 1000), (52, 1002)]));
    assert_eq!(wrapped(1, 0, 0, &[0, 2]), Ok(vec![(0, 1000), (2, 1002)]));
    assert_eq!(wrapped(1, 8, 52, &[0, 2]), Ok(vec![(50, 9999), (52, 9999)]));
}

#[test]
fn wire_25_what_a_wrapper_may_not_hold() {
    let inner = set(1, &[0, 1]);
    let nested = gzip(&message(1, 1, 1, 0, &gzip(&inner)));
    assert_eq!(
        read(&message(1, 1, 1, 0, &nested)),
        Err(Malformed("it wraps a message that is compressed again"))
    );
    let zstd = zstd::encode_all(&inner[..], 1).unwrap();
    assert_eq!(read(&message(1, 4, 1, 0, &zstd)), Err(Malformed("zstd is not allowed in the old formats")));
    let cut = gzip(&inner[..inner.len() - 1]);
    assert_eq!(read(&message(1, 1, 1, 0, &cut)), Err(Malformed("the messages that it wraps are cut short")));
}

#[test]
fn wire_23_only_magic_0_may_have_a_wrong_lz4_header_checksum() {
    let wrapped = |magic| {
        let mut frame = lz4_frame(FrameInfo::new(), &set(magic, &[3]));
        frame[6] ^= 0xff;
        places(&message(magic, 3, 3, 0, &frame))
    };
    assert_eq!(wrapped(0), Ok(vec![(3, -1)]));
    assert_eq!(wrapped(1), Err(Damaged(Compression::Lz4)));
}

proptest! {
    #![proptest_config(seeded(2000))]

    #[test]
    fn wire_8_cut_and_mutated_message_sets_are_safe(magic in 0..2u8, position: Index, byte: u8, cut: Index, is_cut: bool) {
        let mut inner = set(magic, &[0, 1, 2]);
        *position.get_mut(&mut inner) = byte;
        inner.truncate(if is_cut { cut.index(inner.len()) } else { usize::MAX });
        let raw_snappy = snap::raw::Encoder::new().compress_vec(&inner).unwrap();
        for log in [message(magic, 2, 2, 0, &raw_snappy), inner] {
            let records = read_with(&mut BatchReader::new().check_crcs(false), &log);
            prop_assert!(records.map_or(0, |records| records.len()) <= 3);
        }
    }
}
