use std::collections::BTreeMap;
use std::ops::Range;
use std::time::SystemTime;

use bytes::BufMut;
use peer_drivers::{Job, RoundTrips, Schedule, knob};

use crate::codec::{self, Codec};
use crate::socket::{Socket, put_topic, request};

/// So many that a pause of the broker does not hold the schedule up.
const PACED_IN_FLIGHT: u64 = 32;
/// Where the checksum, what it covers, and the records begin in a batch.
const CRC: usize = 17;
const ATTRIBUTES: usize = 21;
const RECORDS: usize = 61;

/// A Produce request, version 7, for one batch.
struct Request {
    frame: Vec<u8>,
    batch_at: usize,
    /// The records before compression, if there is a codec.
    plain: Option<Vec<u8>>,
    count: u64,
}

impl Request {
    fn new(job: &Job, numbers: Range<u64>) -> Self {
        let count = numbers.end - numbers.start;
        let now = SystemTime::UNIX_EPOCH.elapsed().unwrap().as_millis() as i64;
        let mut frame = request(0, 7);
        frame.put_bytes(0xff, 4); // no transactional id, and acks=all
        frame.put_i32(30_000);
        put_topic(&mut frame, &job.topic);
        frame.put_bytes(0, 8); // the partition, and the batch's size
        let batch_at = frame.len();
        frame.put_bytes(0, 16); // the base offset, the length and the leader's epoch
        frame.put_slice(&[2, 0, 0, 0, 0, 0, codec::id(&job.codec)]);
        frame.put_i32(count as i32 - 1);
        frame.put_i64(now);
        frame.put_i64(now);
        frame.put_bytes(0xff, 14); // no producer id, epoch or sequence
        frame.put_i32(count as i32);
        numbers.enumerate().for_each(|(index, number)| put_record(&mut frame, job, index, number));
        let plain = (job.codec != "none").then(|| frame.split_off(batch_at + RECORDS));
        Self { frame, batch_at, plain, count }
    }

    fn send(&mut self, partition: i32, codec: &mut Codec, socket: &mut Socket) {
        if let Some(plain) = &self.plain {
            let packed = codec.pack(self.frame[self.batch_at + ATTRIBUTES + 1], plain);
            self.frame.truncate(self.batch_at + RECORDS);
            self.frame.put_slice(packed);
        }
        let (head, batch) = self.frame.split_at_mut(self.batch_at);
        let (size, crc) = (batch.len() as i32, crate::checksum(&batch[ATTRIBUTES..]));
        head[self.batch_at - 8..]
            .copy_from_slice([partition.to_be_bytes(), size.to_be_bytes()].as_flattened());
        batch[8..12].copy_from_slice(&(size - 12).to_be_bytes());
        batch[CRC..ATTRIBUTES].copy_from_slice(&crc.to_be_bytes());
        socket.send(&mut self.frame);
    }
}

fn put_record(out: &mut Vec<u8>, job: &Job, index: usize, number: u64) {
    let mut body = vec![0, 0];
    put_varint(&mut body, index);
    match job.key(number) {
        Some(key) => put_sized(&mut body, key),
        None => body.push(1),
    }
    put_sized(&mut body, job.value(number));
    put_varint(&mut body, job.headers.len());
    for (name, value) in job.headers {
        put_sized(&mut body, name.as_bytes());
        put_sized(&mut body, value);
    }
    put_sized(out, &body);
}

fn put_sized(out: &mut Vec<u8>, bytes: &[u8]) {
    put_varint(out, bytes.len());
    out.put_slice(bytes);
}

fn put_varint(out: &mut Vec<u8>, number: usize) {
    let mut rest = number << 1;
    while rest >= 0x80 {
        out.push(rest as u8 | 0x80);
        rest >>= 7;
    }
    out.push(rest as u8);
}

fn acknowledge(job: &Job, socket: &mut Socket) {
    let error_at = 14 + job.topic.len();
    assert_eq!(socket.receive()[error_at..error_at + 2], [0, 0]);
}

pub fn latency(job: &Job) {
    let (mut socket, mut codec, mut request) = (Socket::connect(job), Codec::new(), Request::new(job, 0..1));
    let mut trips = RoundTrips::new(job);
    while trips.another() {
        request.send(0, &mut codec, &mut socket);
        acknowledge(job, &mut socket);
    }
}

/// Sends what has come due in each linger as one batch, all on partition 0.
pub fn paced(job: &Job) {
    let mut socket = Socket::connect(job);
    let mut codec = Codec::new();
    Request::new(job, 0..1).send(0, &mut codec, &mut socket);
    acknowledge(job, &mut socket);
    let mut requests = BTreeMap::new();
    let mut schedule = Schedule::start(job);
    let mut batches = 0;
    let mut sent = 1;
    // A client that looks at each tick may find the linger not quite over at one, and then send after the next.
    let ticks = if job.linger_ms == 0 { 1 } else { job.linger_ms as usize + 2 };
    while let Some(last) = schedule.by_ref().take(ticks).last() {
        let count = last.end - sent;
        let request = requests.entry(count).or_insert_with(|| Request::new(job, 0..count));
        request.send(0, &mut codec, &mut socket);
        sent += count;
        batches += 1;
        // The oldest response has come by now, so this does not wait.
        if batches > PACED_IN_FLIGHT {
            acknowledge(job, &mut socket);
        }
    }
    for _ in 0..batches.min(PACED_IN_FLIGHT) {
        acknowledge(job, &mut socket);
    }
    schedule.finish(sent);
}

/// Sends one batch again and again, and then a shorter one. A broker reads one request at a time from a connection, so
/// they take turns on several.
pub fn throughput(job: &Job) {
    let partitions = knob::<usize>("PARTITIONS", 1);
    let mut sockets = Vec::from_iter((0..knob("CONNECTIONS", partitions)).map(|_| Socket::connect(job)));
    let connections = sockets.len();
    let mut codec = Codec::new();
    Request::new(job, 0..1).send(0, &mut codec, &mut sockets[0]);
    acknowledge(job, &mut sockets[0]);
    let per_batch = job.records_in(knob("BATCH", 450_000)) as u64;
    let full = ((job.records - 1) / per_batch) as usize;
    let rest = (job.records - 1) % per_batch;
    let mut requests = [Request::new(job, 0..per_batch), Request::new(job, 0..rest)];

    let schedule = Schedule::start(job);
    let batches = full + usize::from(rest > 0);
    let mut sent = 1;
    for number in 0..batches {
        let socket = &mut sockets[number % connections];
        if number >= connections {
            acknowledge(job, socket);
        }
        let request = &mut requests[usize::from(number == full)];
        request.send((number % partitions) as i32, &mut codec, socket);
        sent += request.count;
    }
    for socket in sockets.iter_mut().take(batches) {
        acknowledge(job, socket);
    }
    schedule.finish(sent);
}
