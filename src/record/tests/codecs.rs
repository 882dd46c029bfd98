use std::io::{Read, Write};

use lz4_flex::frame::{BlockMode, BlockSize, FrameDecoder, FrameEncoder, FrameInfo};
use proptest::prelude::*;
use proptest::sample::Index;

use super::Compression::{Gzip, Lz4, Snappy, Zstd};
use super::*;

const CODECS: [Compression; 4] = [Gzip, Snappy, Lz4, Zstd];

fn packed(records: &[Owned], codec: Compression) -> Vec<u8> {
    build(records, &mut Compressor::new(codec).unwrap())
}

/// The batch of `records`, compressed by someone else.
fn foreign(records: &[Owned], codec: Compression, pack: impl FnOnce(&[u8]) -> Vec<u8>) -> Vec<u8> {
    edited(packed(records, Compression::None), |batch| {
        let plain = batch.split_off(61);
        batch.extend(pack(&plain));
        batch[22] = codec as u8;
    })
}

pub(super) fn lz4_frame(info: FrameInfo, plain: &[u8]) -> Vec<u8> {
    let mut encoder = FrameEncoder::with_frame_info(info, Vec::new());
    encoder.write_all(plain).unwrap();
    encoder.finish().unwrap()
}

#[test]
fn wire_21_every_codec_round_trips_with_reused_state() {
    let mut reader = BatchReader::new();
    for (codec, id) in CODECS.into_iter().zip(1..) {
        let mut compressor = Compressor::new(codec).unwrap();
        for count in [3000, 1, 200] {
            let records = varied(count, count as u64);
            let batch = build(&records, &mut compressor);
            assert_eq!((batch[22], first(&batch).compression()), (id, Ok(codec)));
            assert_eq!(read_with(&mut reader, &batch).unwrap(), records, "{codec}");
            assert!(count == 1 || batch.len() < packed(&records, Compression::None).len());
        }
    }
}

#[test]
fn data_that_does_not_compress_round_trips() {
    let mut rng = fastrand::Rng::with_seed(1);
    let records = [Owned { value: Some((0..200_000).map(|_| rng.u8(..)).collect()), ..Owned::default() }];
    for codec in CODECS {
        assert!(read(&packed(&records, codec)).unwrap() == records, "{codec}");
    }
}

#[test]
fn wire_21_zstd_agrees_with_the_c_library_both_ways() {
    for (seed, level) in [-131_072, -5, 0, 1, 3, 6, 12, 19].into_iter().enumerate() {
        let records = varied(1 + 500 * seed as i64, seed as u64);
        let ours = build(&records, &mut Compressor::with_level(Zstd, level).unwrap());
        assert!(zstd::decode_all(&ours[61..]).unwrap() == packed(&records, Compression::None)[61..]);

        // A stream, like Java's, does not say its size. Two frames may follow each other.
        let streams = |plain: &[u8]| {
            let (front, back) = plain.split_at(plain.len() / 10);
            [zstd::encode_all(front, level).unwrap(), zstd::encode_all(back, level).unwrap()].concat()
        };
        assert!(read(&foreign(&records, Zstd, streams)).unwrap() == records);
        let sized = |plain: &[u8]| zstd::bulk::compress(plain, level).unwrap();
        assert!(read(&foreign(&records, Zstd, sized)).unwrap() == records);
    }
}

#[test]
fn zstd_reads_a_stream_with_the_largest_window_that_java_writes() {
    let records = varied(50, 1);
    assert_eq!(
        read(&foreign(&records, Zstd, |plain| zstd::encode_all(plain, 22).unwrap())).unwrap(),
        records
    );
}

#[test]
fn wire_22_snappy_is_written_in_xerial_framing_and_read_with_or_without() {
    let records = varied(2000, 1);
    assert_eq!(packed(&records, Snappy)[61..77], *b"\x82SNAPPY\0\0\0\0\x01\0\0\0\x01");
    let raw = foreign(&records, Snappy, |plain| snap::raw::Encoder::new().compress_vec(plain).unwrap());
    assert!(read(&raw).unwrap() == records);
}

#[test]
fn wire_23_lz4_frames_have_independent_blocks() {
    let records = varied(2000, 1);
    let ours = packed(&records, Lz4);
    assert_eq!(ours[61..68], [0x04, 0x22, 0x4d, 0x18, 0x60, 0x40, 0x82]);
    let mut plain = Vec::new();
    FrameDecoder::new(&ours[61..]).read_to_end(&mut plain).unwrap();
    assert!(plain == packed(&records, Compression::None)[61..]);

    let with = |info: FrameInfo| read(&foreign(&records, Lz4, |plain| lz4_frame(info, plain)));
    let everything =
        FrameInfo::new().block_size(BlockSize::Max4MB).block_checksums(true).content_checksum(true);
    assert!(with(everything.content_size(Some(plain.len() as u64))).unwrap() == records);
    assert_eq!(with(FrameInfo::new().block_mode(BlockMode::Linked)), Err(RecordErrorKind::Damaged(Lz4)));
    assert_eq!(read(&edited(ours, |batch| batch[67] ^= 1)), Err(RecordErrorKind::Damaged(Lz4)));
}

#[test]
fn wire_8_a_batch_may_inflate_to_the_limit_and_no_further() {
    let records = [Owned { value: Some(vec![0; 1 << 20]), ..Owned::default() }];
    let size = packed(&records, Compression::None).len() - 61;
    let unsized_zstd = foreign(&records, Zstd, |plain| zstd::encode_all(plain, 3).unwrap());
    for batch in CODECS.map(|codec| packed(&records, codec)).into_iter().chain([unsized_zstd]) {
        let within = |limit| read_with(&mut BatchReader::new().max_decompressed_size(limit), &batch);
        assert!(within(size).unwrap() == records);
        for limit in [size - 1, 1000, 0] {
            assert_eq!(within(limit).unwrap_err().kind(), RecordErrorKind::TooLarge { limit });
        }
    }
}

#[test]
fn levels_outside_javas_ranges_are_refused() {
    for (codec, level) in [(Gzip, 0), (Gzip, 10), (Lz4, 18), (Zstd, 23), (Snappy, 1)] {
        assert_eq!(
            Compressor::with_level(codec, level).unwrap_err(),
            BuildError::InvalidLevel { codec, level }
        );
    }
    let size = |level| build(&varied(2000, 1), &mut Compressor::with_level(Gzip, level).unwrap()).len();
    assert!(size(9) < size(1));
}

proptest! {
    #![proptest_config(seeded(4000))]

    #[test]
    fn wire_8_cut_and_mutated_compressed_data_is_safe(
        which: Index,
        cut: Index,
        edits in prop::collection::vec(any::<(Index, u8)>(), 1..4),
    ) {
        static BATCHES: std::sync::LazyLock<Vec<Vec<u8>>> = std::sync::LazyLock::new(|| {
            let records = varied(30, 1);
            let stream = foreign(&records, Zstd, |plain| zstd::encode_all(plain, 3).unwrap());
            CODECS.map(|codec| packed(&records, codec)).into_iter().chain([stream]).collect()
        });
        let whole = which.get(&BATCHES);
        let mut reader = BatchReader::new().max_decompressed_size(1 << 20);
        let short = edited(whole.clone(), |batch| batch.truncate(61 + cut.index(whole.len() - 61)));
        prop_assert!(read_with(&mut reader, &short).is_err());

        let mutated = edited(whole.clone(), |batch| edits.iter().for_each(|(at, byte)| *at.get_mut(&mut batch[61..]) = *byte));
        prop_assert!(read_with(&mut reader, &mutated).map_or(30, |records| records.len()) == 30);
        prop_assert_eq!(read_with(&mut reader, whole).map(|records| records.len()), Ok(30));
    }
}

#[test]
fn a_batch_compressed_in_slices_reads_the_same_whatever_came_between() {
    let builder_of = |fill: u8| {
        let mut builder = RecordBatchBuilder::new(usize::MAX);
        for number in 0..3000_u32 {
            builder.append(0, Some(&number.to_be_bytes()), Some(&[fill; 100])).unwrap();
        }
        builder
    };
    let expected = read(&builder_of(1).finish(&mut Compressor::none(), None).unwrap()).unwrap();
    for codec in CODECS {
        let compressor = &mut Compressor::new(codec).unwrap();
        let mut ours = builder_of(1);
        assert_eq!(ours.finish_in_slices(1, compressor, None).unwrap(), None);
        assert_eq!(builder_of(2).finish_in_slices(2, compressor, None).unwrap(), None);
        assert_eq!(ours.finish_in_slices(1, compressor, None).unwrap(), None);
        builder_of(3).finish(compressor, None).unwrap();

        let other = &mut Compressor::new(codec).unwrap();
        let batch = (4..100).find_map(|key| {
            assert_eq!(builder_of(4).finish_in_slices(key, other, None).unwrap(), None);
            ours.finish_in_slices(1, compressor, None).unwrap()
        });
        assert!(read(&batch.unwrap()).unwrap() == expected, "{codec}");

        let mut moving = builder_of(1);
        let on_a_new_thread = |_| {
            std::thread::scope(|scope| {
                scope.spawn(|| moving.finish_in_slices(2, compressor, None).unwrap()).join().unwrap()
            })
        };
        assert!(read(&(0..100).find_map(on_a_new_thread).unwrap()).unwrap() == expected, "{codec}");
    }
}
