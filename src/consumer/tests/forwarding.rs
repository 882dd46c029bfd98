//! Whole batches, from a consumer to a producer.

use super::back_pressure::{Reader, alone};
use super::*;
use crate::producer::{self, Producer, ProducerConfig, SendError};
use crate::record::{Batches, Forwardable};

/// A batch whose records are numbered from `first` in their values, and do not compress.
fn source(first: u8, count: u8, size: usize, codec: Compression) -> Vec<u8> {
    let mut builder = RecordBatchBuilder::new(usize::MAX);
    for number in first..first + count {
        let mut value = vec![number; size];
        fastrand::Rng::with_seed(number.into()).fill(&mut value[1..]);
        builder.append(1000 + i64::from(number), Some(b"key"), Some(&value)).unwrap();
    }
    let stamp = ProducerStamp::new(99, 3, 70).in_transaction();
    placed(builder.finish(&mut Compressor::new(codec).unwrap(), Some(stamp)).unwrap(), first.into())
}

fn codec() -> Compression {
    if cfg!(feature = "lz4") { Compression::Lz4 } else { Compression::None }
}

/// Changes a batch, and gives it a checksum that agrees.
fn altered(mut batch: Vec<u8>, change: impl FnOnce(&mut Vec<u8>)) -> Vec<u8> {
    change(&mut batch);
    ProducerStamp::new(-1, -1, -1).apply_to(&mut batch).unwrap();
    batch
}

fn view(bytes: &[u8]) -> Forwardable<'_> {
    Batches::new(bytes).next().unwrap().unwrap().into()
}

struct Target {
    reader: Reader,
    producer: Producer,
}

impl Target {
    fn new(change: impl FnOnce(ProducerConfig) -> ProducerConfig) -> Self {
        let mut reader = Reader::new(alone().offset_reset(OffsetReset::Earliest).whole_batches(true));
        reader.consumer.assign([t(0)]).unwrap();
        let config = change(ProducerConfig::new("127.0.0.1:9000"));
        Self { producer: Producer::on_host(reader.stage.sim.host(), config).unwrap(), reader }
    }

    fn settle(&mut self) -> Vec<producer::Event> {
        let mut events = Vec::new();
        while self.producer.pending_records() > 0 {
            self.reader.stage.sim.drive_each(&mut [&mut self.producer], SECOND).unwrap();
            events.extend(std::iter::from_fn(|| self.producer.next_event()));
        }
        assert_eq!(self.producer.buffer_used(), 0);
        events
    }

    /// The batches of the copy.
    fn log(&mut self) -> Vec<Vec<u8>> {
        assert!(self.settle().iter().all(|event| matches!(event, producer::Event::Delivered(_))));
        std::iter::from_fn(|| match self.reader.next_within(2 * SECOND)? {
            Event::Batch(batch) => Some(Forwardable::from(&batch).batch().as_bytes().to_vec()),
            other => panic!("{other:?}"),
        })
        .collect()
    }
}

/// The number and the timestamp of each record.
fn contents(log: &[Vec<u8>]) -> Vec<(u8, i64)> {
    let (mut reader, mut contents) = (crate::record::BatchReader::new(), Vec::new());
    for bytes in log {
        let records = reader.records(&view(bytes).batch()).unwrap().map(Result::unwrap);
        contents.extend(records.map(|record| (record.value().unwrap()[0], record.timestamp())));
    }
    contents
}

fn numbered(numbers: Offsets<u8>) -> Vec<(u8, i64)> {
    numbers.map(|number| (number, 1000 + i64::from(number))).collect()
}

#[test]
fn a_batch_arrives_unopened_once_and_in_its_place_among_records_though_a_response_is_lost() {
    let mut target = Target::new(|config| config);
    target.reader.stage.cluster().inject(Fault::new(ApiKey::PRODUCE, Effect::DropResponse).times(2));
    let mut batches = Vec::new();
    // The first round waits for metadata, and the second does not.
    for first in [0, 11] {
        batches.push(source(first, 10, 300, codec()));
        assert_eq!(target.producer.send_batch("t", 0, view(batches.last().unwrap()), 7), Ok(10));
        let single = [first + 10];
        let record =
            producer::Record::new("t").partition(0).value(&single).timestamp(1010 + i64::from(first));
        target.producer.send(record).unwrap();
        let events = target.settle();
        let producer::Event::Delivered(delivered) = &events[0] else { panic!("{events:?}") };
        let expected = (0..10).map(|index| (7, Some(i64::from(first) + index)));
        assert!(delivered.records().map(|record| (record.tag, record.offset)).eq(expected));
    }
    let log = target.log();
    assert_eq!(contents(&log), numbered(0..22));
    for (copy, original) in [&log[0], &log[2]].into_iter().zip(&batches) {
        assert_eq!(copy[61..], original[61..]);
        assert!(view(copy).batch().producer().is_some_and(|stamp| stamp.id != 99 && !stamp.transactional));
    }
}

#[test]
fn a_batch_that_a_broker_would_not_take_as_it_is_is_rebuilt() {
    let whole = source(0, 10, 300, codec());
    let thinned = altered(whole.clone(), |batch| batch[26] = 20);
    let stamped_by_broker = altered(whole.clone(), |batch| batch[22] |= 8);
    let control = altered(whole.clone(), |batch| batch[22] |= 32);
    for (batch, expected) in [
        (view(&whole).starting_at(4), numbered(4..10)),
        (view(&whole).starting_at(10), vec![]),
        (view(&thinned), numbered(0..10)),
        (view(&stamped_by_broker), (0..10).map(|number| (number, 1009)).collect()),
        (view(&control), vec![]),
    ] {
        let mut target = Target::new(|config| config);
        assert_eq!(target.producer.send_batch("t", 0, batch, 0), Ok(expected.len()));
        let log = target.log();
        assert_eq!(contents(&log), expected);
        assert!(log.iter().all(|batch| view(batch).count_if_intact().is_some()));
    }
}

#[test]
fn tiny_batches_join_and_one_that_is_too_large_is_split() {
    let mut target = Target::new(|config| config);
    for first in 0..50 {
        target.producer.send_batch("t", 0, view(&source(first, 1, 20, codec())), 0).unwrap();
    }
    let log = target.log();
    assert_eq!((log.len(), contents(&log)), (1, numbered(0..50)));

    let large = source(0, 100, 1000, codec());
    for is_known_beforehand in [true, false] {
        let limit = if is_known_beforehand { 30_000 } else { 1 << 20 };
        let mut target = Target::new(|config| config.max_request_size(limit).batch_size(20_000));
        let refusal = Fault::new(ApiKey::PRODUCE, Effect::Error(ErrorCode::MESSAGE_TOO_LARGE));
        target.reader.stage.cluster().inject(refusal.times(usize::from(!is_known_beforehand)));
        assert_eq!(target.producer.send_batch("t", 0, view(&large), 0), Ok(100));
        let log = target.log();
        assert!(log.len() > 1 && contents(&log) == numbered(0..100));
    }
}

#[test]
fn a_failed_batch_gives_its_records_back_and_one_full_of_garbage_gives_its_tags() {
    let sound = source(0, 10, 300, codec());
    let garbage = altered(sound.clone(), |batch| batch[61..200].fill(0xff));
    for (batch, code, readable) in [
        (&sound, ErrorCode::TOPIC_AUTHORIZATION_FAILED, 10),
        (&garbage, ErrorCode::TOPIC_AUTHORIZATION_FAILED, 0),
        (&garbage, ErrorCode::MESSAGE_TOO_LARGE, 0),
    ] {
        let mut target = Target::new(|config| config);
        target.reader.stage.cluster().inject(Fault::new(ApiKey::PRODUCE, Effect::Error(code)));
        target.producer.send_batch("t", 0, view(batch), 7).unwrap();
        let [producer::Event::Failed(failed)] = &target.settle()[..] else { panic!() };
        assert!(failed.tags().eq([7; 10]) && failed.error().code() == Some(code));
        assert!(failed.records().map(|failed| failed.record.timestamp.unwrap()).eq(1000..1000 + readable));
    }
}

#[test]
fn a_batch_is_refused_whole_or_accepted_whole() {
    struct Redacting;
    impl producer::Interceptor for Redacting {}

    let batch = source(0, 100, 1000, Compression::None);
    let mut target = Target::new(|config| config.buffer_memory(200_000).batch_size(20_000));
    let claims_too_many = altered(batch.clone(), |batch| {
        batch[23..27].copy_from_slice(&(i32::MAX - 1).to_be_bytes());
        batch[57..61].copy_from_slice(&i32::MAX.to_be_bytes());
    });
    let mut send = |partition, batch| target.producer.send_batch("t", partition, batch, 0);
    assert!(matches!(send(0, view(&claims_too_many)), Err(SendError::UnreadableBatch(_))));
    assert_eq!(send(-1, view(&batch)), Err(SendError::InvalidPartition(-1)));
    assert_eq!(send(0, view(&batch)), Ok(100));
    assert_eq!(send(0, view(&batch)), Err(SendError::Full));
    assert_eq!(send(0, view(&batch).starting_at(1)), Err(SendError::Full));
    assert_eq!(contents(&target.log()), numbered(0..100));
    target.producer.add_interceptor(Redacting);
    assert_eq!(target.producer.send_batch("t", 0, view(&batch), 0), Err(SendError::Intercepted));
}

#[test]
fn aborted_control_and_damaged_batches_stay_behind_whatever_the_settings_say() {
    reading(with_group().whole_batches(true).check_crcs(false), 1, |rig| {
        rig.consumer.seek(&t(0), 1).unwrap();
        let aborted =
            batch_with(3..5, 4, Compression::None, Some(ProducerStamp::new(8, 0, 0).in_transaction()));
        let control = altered(batch(5..6), |batch| batch[22] |= 32);
        let mut damaged = batch(8..9);
        *damaged.last_mut().unwrap() ^= 1;
        let result = data(0, [batch(0..3), aborted, control, batch(6..8), damaged].concat());
        let result =
            result.aborted_transactions(vec![AbortedTransaction::default().producer_id(8).first_offset(3)]);
        assert_eq!(rig.serve(vec![result]).isolation_level, 1);

        let [Some(Event::Batch(first)), Some(Event::Batch(second))] = [(); 2].map(|()| rig.next_event())
        else {
            panic!()
        };
        assert_eq!(
            [&first, &second].map(|it| (it.start_offset(), it.next_offset().offset)),
            [(1, 3), (6, 8)]
        );
        assert_eq!(Forwardable::from(&first).count_if_intact(), None);
        assert!(matches!(rig.next_event(), Some(Event::Error(ConsumerError::Unreadable { offset: 8, .. }))));
        second.done();
        assert_eq!(rig.consumer.done_offsets()[0].1.offset, 1);
        first.done();
        assert_eq!(rig.consumer.done_offsets()[0].1.offset, 8);
    });
}

#[cfg(feature = "zstd")]
#[test]
fn a_tiny_batch_with_a_record_that_is_too_large_unpacked_goes_whole() {
    let mut builder = RecordBatchBuilder::new(usize::MAX);
    builder.append(1000, None, Some(&vec![0; 2 << 20])).unwrap();
    let batch = builder.finish(&mut Compressor::new(Compression::Zstd).unwrap(), None).unwrap();
    assert!(batch.len() < 1024);
    let mut target = Target::new(|config| config);
    assert_eq!(target.producer.send_batch("t", 0, view(&batch), 0).unwrap(), 1);
    assert!(matches!(target.settle()[..], [producer::Event::Delivered(_)]));
}
