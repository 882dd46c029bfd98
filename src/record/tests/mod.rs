mod batches;
#[cfg(all(feature = "gzip", feature = "snappy", feature = "lz4", feature = "zstd"))]
mod codecs;
#[cfg(all(feature = "gzip", feature = "snappy", feature = "lz4", feature = "zstd"))]
mod old_formats;

use super::*;

type Bytes = Option<Vec<u8>>;

/// An owned record, to compare with.
#[derive(Clone, Debug, Default, PartialEq)]
struct Owned {
    offset: i64,
    timestamp: i64,
    key: Bytes,
    value: Bytes,
    headers: Vec<(Vec<u8>, Bytes)>,
}

fn read_with(reader: &mut BatchReader, bytes: &[u8]) -> Result<Vec<Owned>, RecordError> {
    let mut all = Vec::new();
    for batch in Batches::new(bytes) {
        for record in reader.records(&batch?)? {
            let record = record?;
            all.push(Owned {
                offset: record.offset(),
                timestamp: record.timestamp(),
                key: record.key().map(Vec::from),
                value: record.value().map(Vec::from),
                headers: record.headers().map(|h| (h.key().to_vec(), h.value().map(Vec::from))).collect(),
            });
        }
    }
    Ok(all)
}

fn read(bytes: &[u8]) -> Result<Vec<Owned>, RecordErrorKind> {
    read_with(&mut BatchReader::new(), bytes).map_err(|error| error.kind())
}

fn build(records: &[Owned], compressor: &mut Compressor) -> Vec<u8> {
    let mut builder = RecordBatchBuilder::new(usize::MAX);
    for record in records {
        let headers =
            record.headers.iter().map(|(k, v)| Header::new(str::from_utf8(k).unwrap(), v.as_deref()));
        let (key, value) = (record.key.as_deref(), record.value.as_deref());
        builder.append_with_headers(record.timestamp, key, value, &Vec::from_iter(headers)).unwrap();
    }
    builder.finish(compressor, None).unwrap()
}

/// Records with nulls, empty fields, repeated header keys and timestamps that go backwards.
fn varied(count: i64, seed: u64) -> Vec<Owned> {
    let mut rng = fastrand::Rng::with_seed(seed);
    let mut field = move || match rng.u8(..6) {
        0 => None,
        1 => Some(Vec::new()),
        2 => Some((0..rng.usize(..200)).map(|_| rng.u8(..)).collect()),
        _ => Some(format!(r#"{{"user":{},"action":"view"}}"#, rng.u16(..)).into_bytes()),
    };
    let record = |offset: i64| Owned {
        offset,
        timestamp: 1_700_000_000_000 + (offset * 7919 + 500_000) % 1_000_003,
        key: field(),
        value: field(),
        headers: (0..offset % 3).map(|_| ("clé".into(), field())).collect(),
    };
    (0..count).map(record).collect()
}

/// Changes a batch, then mends its length and checksum so that only the change is at fault.
fn edited(mut batch: Vec<u8>, edit: impl FnOnce(&mut Vec<u8>)) -> Vec<u8> {
    edit(&mut batch);
    let length = (batch.len() - 12) as i32;
    batch[8..12].copy_from_slice(&length.to_be_bytes());
    let crc = layout::checksum(&batch);
    batch[17..21].copy_from_slice(&crc.to_be_bytes());
    batch
}

fn first(bytes: &[u8]) -> Batch<'_> {
    Batches::new(bytes).next().unwrap().unwrap()
}

fn seeded(cases: u32) -> proptest::test_runner::Config {
    let rng_seed = proptest::test_runner::RngSeed::Fixed(1);
    proptest::test_runner::Config { cases, rng_seed, failure_persistence: None, ..Default::default() }
}
