//! The batch builder and reader beside a hand-written floor, and each compression codec beside none.

mod floor;
#[path = "../support/mod.rs"]
mod support;

use std::hint::black_box;

use criterion::{Criterion, criterion_group, criterion_main};
use kloop::record::{BatchReader, Batches, Compression, Compressor, RecordBatchBuilder};
use support::compare;

const RECORDS: usize = 1000;
const VALUE: [u8; 100] = [7; 100];

fn build<'a>(buffer: &mut Vec<u8>, compressor: &mut Compressor, values: impl Iterator<Item = &'a [u8]>) {
    let mut builder = RecordBatchBuilder::with_buffer(std::mem::take(buffer), black_box(1 << 20));
    let timestamp = black_box(1_700_000_000_000);
    for value in values {
        builder.append(timestamp, None, Some(value)).unwrap();
    }
    *buffer = black_box(builder.finish(compressor, None).unwrap());
}

fn read(reader: &mut BatchReader, bytes: &[u8]) {
    for batch in Batches::new(black_box(bytes)) {
        for record in reader.records(&batch.unwrap()).unwrap() {
            let record = record.unwrap();
            black_box((record.timestamp(), record.offset(), record.key(), record.value()));
        }
    }
}

fn batches(criterion: &mut Criterion) {
    let (mut batch, mut bare, mut crc) = (Vec::new(), Vec::new(), 0);
    let mut ours =
        || build(&mut batch, &mut Compressor::none(), std::iter::repeat_n(black_box(&VALUE[..]), RECORDS));
    let mut floor = || crc = black_box(floor::build(&mut bare, black_box(&VALUE)));
    ours();
    floor();
    compare(criterion, "batch/build", RECORDS, ours, floor);
    assert_eq!(batch[61..], bare, "the floor writes the same records");

    let mut reader = BatchReader::new();
    compare(
        criterion,
        "batch/read",
        RECORDS,
        || read(&mut reader, &batch),
        || floor::read(black_box(&bare), crc),
    );
}

/// The floor here is a bare copy and CRC of the same records.
fn codecs(criterion: &mut Criterion) {
    let mut rng = fastrand::Rng::with_seed(1);
    let json = |_| {
        let action = ["view", "click", "basket", "order"][rng.usize(..4)];
        let (user, item, cents) = (rng.u32(..1 << 20), rng.u32(..5000), rng.u32(..9999));
        format!(r#"{{"user":{user},"action":"{action}","path":"/items/{item}","cents":{cents}}}"#)
    };
    let values = Vec::from_iter((0..RECORDS).map(json));
    let values = || values.iter().map(String::as_bytes);
    let (mut plain, mut copy) = (Vec::new(), Vec::new());
    build(&mut plain, &mut Compressor::none(), values());
    let mut floor = || {
        black_box(&plain).clone_into(&mut copy);
        black_box(crc_fast::crc32_iscsi(&copy));
    };

    for codec in [Compression::Gzip, Compression::Snappy, Compression::Lz4, Compression::Zstd] {
        let (mut compressor, mut reader, mut batch) =
            (Compressor::new(codec).unwrap(), BatchReader::new(), Vec::new());
        build(&mut batch, &mut compressor, values());
        println!("size {codec}: {:.0}%", 100.0 * batch.len() as f64 / plain.len() as f64);
        compare(
            criterion,
            &format!("{codec}/build"),
            RECORDS,
            || build(&mut batch, &mut compressor, values()),
            &mut floor,
        );
        compare(criterion, &format!("{codec}/read"), RECORDS, || read(&mut reader, &batch), &mut floor);
    }
}

criterion_group!(benches, batches, codecs);
criterion_main!(benches);
