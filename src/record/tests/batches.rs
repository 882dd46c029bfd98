use kafka_protocol::records::RecordBatchDecoder;
use proptest::prelude::*;
use proptest::sample::Index;

use super::RecordErrorKind::*;
use super::*;

fn plain(records: &[Owned]) -> Vec<u8> {
    build(records, &mut Compressor::none())
}

fn k_v() -> Vec<u8> {
    plain(&[Owned { timestamp: 1000, key: Some("k".into()), value: Some("v".into()), ..Owned::default() }])
}

fn with_record(bytes: &[u8]) -> Vec<u8> {
    edited(k_v(), |batch| drop(batch.splice(61.., bytes.iter().copied())))
}

/// WIRE-13, WIRE-17
#[test]
fn a_batch_has_the_bytes_that_java_writes() {
    let expected = "0000000000000000 0000003a ffffffff 02 716a6189 0000 00000000 00000000000003e8 \
                    00000000000003e8 ffffffffffffffff ffff ffffffff 00000001 10000000026b027600";
    assert_eq!(String::from_iter(k_v().iter().map(|byte| format!("{byte:02x}"))), expected.replace(' ', ""));
}

/// WIRE-15
#[test]
fn varied_records_read_the_same_here_and_in_another_codec() {
    let records = varied(300, 1);
    let batch = plain(&records);
    assert_eq!(read(&batch).unwrap(), records);
    assert_eq!(first(&batch).max_timestamp(), records.iter().map(|record| record.timestamp).max().unwrap());

    let theirs = RecordBatchDecoder::decode(&mut bytes::Bytes::from(batch)).unwrap().records;
    assert_eq!(theirs.len(), records.len());
    for (theirs, ours) in theirs.iter().zip(&records) {
        assert_eq!((theirs.offset, theirs.timestamp), (ours.offset, ours.timestamp));
        assert_eq!(
            (theirs.key.as_deref(), theirs.value.as_deref()),
            (ours.key.as_deref(), ours.value.as_deref())
        );
        // That codec keeps only the last header with a given key.
        let last_header = theirs.headers.values().last().map(Option::as_deref);
        assert_eq!(last_header, ours.headers.last().map(|(_, value)| value.as_deref()));
    }
}

#[test]
fn plain_records_are_views_of_the_batch() {
    let (batch, mut reader) = (k_v(), BatchReader::new());
    let record = reader.records(&first(&batch)).unwrap().next().unwrap().unwrap();
    assert_eq!(record.value().unwrap().as_ptr(), batch[68..].as_ptr());
}

#[test]
fn a_builder_takes_its_first_record_and_then_keeps_to_its_limit() {
    let mut builder = RecordBatchBuilder::new(10);
    assert_eq!(builder.append(0, None, Some(&[1; 100])), Ok(()));
    assert_eq!(builder.append(0, None, None), Err(BuildError::Full));

    let mut builder = RecordBatchBuilder::new(61 + 3 * 7);
    while builder.append(5, None, None).is_ok() {}
    assert_eq!(builder.append(9, None, None), Err(BuildError::Full));
    let batch = builder.finish(&mut Compressor::none(), None).unwrap();
    assert_eq!((batch.len(), batch.capacity(), first(&batch).max_timestamp()), (82, 82, 5));
    assert_eq!(RecordBatchBuilder::new(99).finish(&mut Compressor::none(), None), Err(BuildError::Empty));
}

#[test]
fn wire_14_the_checksum_covers_the_stamp_but_not_the_offset_or_leader_epoch() {
    let mut batch = k_v();
    (batch[7], batch[12..16][0]) = (9, 0);
    assert_eq!(read(&batch).unwrap()[0].offset, 9);
    for position in 21..batch.len() {
        let mut changed = batch.clone();
        changed[position] ^= 1;
        assert!(matches!(read(&changed), Err(Checksum { .. })), "byte {position}");
    }

    let stamp = ProducerStamp::new(7, 1, 40).in_transaction();
    stamp.apply_to(&mut batch).unwrap();
    assert_eq!((first(&batch).producer(), first(&batch).verify_checksum()), (Some(stamp), Ok(())));
    assert_eq!(stamp.apply_to(&mut batch[..60]), Err(BuildError::NotABatch));
}

#[test]
fn wire_16_log_append_time_replaces_every_timestamp() {
    let batch = edited(plain(&varied(5, 1)), |batch| batch[22] |= 8);
    let appended = first(&batch).max_timestamp();
    assert_eq!(first(&batch).timestamp_type(), TimestampType::LogAppendTime);
    assert_eq!(Vec::from_iter(read(&batch).unwrap().iter().map(|record| record.timestamp)), [appended; 5]);
}

#[test]
fn wire_16_a_record_must_fill_its_length_exactly() {
    for (record, complaint) in [
        (&[14, 0, 0, 0, 1, 1, 0, 0][..], "a record's fields do not fill it"),
        (&[10, 0, 0, 0, 1, 1, 0], "a record ends inside a number"),
        (&[12, 0, 0, 0, 1, 1, 1], "a record's header count is negative"),
        (&[16, 0, 0, 0, 1, 1, 2, 1, 1], "a header's key is null"),
        (&[12, 0, 0, 0, 3, 1, 0], "a length in a record is out of bounds"),
        (&[12, 0, 0, 2, 1, 1, 0], "a record's offset is outside the batch"),
        (&[12, 0, 0, 1, 1, 1, 0], "a record's offset is outside the batch"),
        (&[12, 0, 0, 0, 1, 1, 0, 0], "it has bytes after its last record"),
    ] {
        assert_eq!(read(&with_record(record)), Err(Malformed(complaint)));
    }
    assert_eq!(
        read(&edited(k_v(), |batch| batch[57] = 0x80)),
        Err(Malformed("its record count is negative"))
    );
    assert_eq!(
        read(&edited(k_v(), |batch| batch[60] = 2)),
        Err(Malformed("it has fewer records than it claims"))
    );
}

#[test]
fn wire_18_a_marker_takes_an_offset_and_shows_no_record() {
    let mut reader = BatchReader::new();
    for (marker, type_byte) in [(Marker::Abort, 0), (Marker::Commit, 1)] {
        let batch = marker.to_batch(7, 1, 3, 1000).unwrap();
        let theirs = RecordBatchDecoder::decode(&mut bytes::Bytes::from(batch.clone())).unwrap().records;
        assert!(theirs[0].control && theirs[0].transactional);
        assert_eq!(theirs[0].key.as_deref(), Some(&[0, 0, 0, type_byte][..]));
        assert_eq!(reader.marker(&first(&batch)), Ok(Some(marker)));
        assert_eq!((read(&batch), first(&batch).next_offset()), (Ok(vec![]), 1));
    }
    let other_type = edited(Marker::Commit.to_batch(7, 1, 3, 1000).unwrap(), |batch| batch[69] = 2);
    assert_eq!(reader.marker(&first(&other_type)), Ok(None));
    assert_eq!(reader.marker(&first(&k_v())), Ok(None));
}

#[test]
fn wire_19_compaction_leaves_gaps_and_empty_batches() {
    let sparse = edited(with_record(&[12, 0, 0, 8, 1, 1, 0]), |batch| (batch[7], batch[26]) = (100, 9));
    assert_eq!((read(&sparse).unwrap()[0].offset, first(&sparse).next_offset()), (104, 110));

    let hollow = edited(sparse, |batch| batch.truncate(61));
    assert_eq!(read(&hollow), Err(Malformed("it claims records but has no bytes for them")));
    let empty = edited(hollow, |batch| (batch[22], batch[60]) = (3, 0));
    assert_eq!((read(&empty), first(&empty).next_offset()), (Ok(vec![]), 110));
    let backwards = edited(empty, |batch| batch[23..27].fill(0xff));
    assert_eq!(read(&backwards), Err(Malformed("its last offset is before its first")));
}

#[test]
fn wire_20_a_cut_tail_is_dropped_but_a_bad_header_is_an_error() {
    let two = [k_v(), k_v()].concat();
    for end in 70..140 {
        assert_eq!(read(&two[..end]).unwrap().len(), 1);
    }
    let changed = |position: usize, byte: u8| {
        let mut batch = k_v();
        batch[position] = byte;
        batch
    };
    assert_eq!(read(&changed(11, 13)[..12]), Err(InvalidLength(13)));
    assert_eq!(read(&changed(11, 48)), Err(InvalidLength(48)));
    assert_eq!(read(&changed(16, 3)[..17]), Err(UnknownMagic(3)));
    assert_eq!(read(&edited(k_v(), |batch| batch[22] = 5)), Err(UnknownCodec(5)));
    let last = edited(k_v(), |batch| batch[..8].copy_from_slice(&i64::MAX.to_be_bytes()));
    assert_eq!(read(&last), Err(Malformed("its offsets overflow")));
}

proptest! {
    #![proptest_config(seeded(3000))]

    #[test]
    fn wire_8_mutated_batches_fail_their_checksum_and_are_safe_without_it(seed: u64, position: Index, flip in 1..=255u8) {
        let mut batch = plain(&varied(4, seed));
        let position = position.index(batch.len());
        batch[position] ^= flip;
        prop_assert!(position < 17 || read(&batch).is_err());
        let unchecked = read_with(&mut BatchReader::new().check_crcs(false), &batch);
        prop_assert!(unchecked.map_or(0, |records| records.len()) <= 4);
    }
}
