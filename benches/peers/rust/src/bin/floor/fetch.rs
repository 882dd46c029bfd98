use bytes::{Buf, BufMut};
use peer_drivers::{Job, Schedule, Tally, knob};

use crate::codec::Codec;
use crate::socket::{Socket, put_topic, request};

/// The log's batches are just under this, so little of the next one comes along.
const MAX_BYTES: i32 = 1_000_000;

/// Sends a Fetch request, version 10, for one partition.
fn ask(socket: &mut Socket, job: &Job, partition: i32, offset: i64, max_bytes: i32) {
    let mut frame = request(1, 10);
    [-1, job.fetch_wait_ms as i32, 1, max_bytes].into_iter().for_each(|number| frame.put_i32(number)); // replica, wait, least and most
    frame.put_bytes(0, 5); // uncommitted reads, and no session
    frame.put_i32(-1);
    put_topic(&mut frame, &job.topic);
    frame.put_i32(partition);
    frame.put_i32(-1);
    frame.put_i64(offset);
    frame.put_i64(-1);
    frame.put_i32(max_bytes);
    frame.put_i32(0);
    socket.send(&mut frame);
}

/// What one response held.
struct Fetched {
    partition: i32,
    records: u64,
    /// The offset after its last whole batch, if it had one.
    next: Option<i64>,
    high_watermark: i64,
}

fn receive(socket: &mut Socket, codec: &mut Codec, job: &Job) -> Fetched {
    let mut response = &socket.receive()[20 + job.topic.len()..];
    let partition = response.get_i32();
    assert_eq!(response.get_i16(), 0);
    let mut fetched = Fetched { partition, records: 0, next: None, high_watermark: response.get_i64() };
    let mut batches = &response[24..];
    while let Some(batch) = take_batch(&mut batches) {
        assert_eq!(crate::checksum(&batch[21..]), (&batch[17..]).get_u32());
        codec.unpack(batch[22] & 7, &batch[61..]);
        let count = (&batch[57..]).get_u32();
        fetched.next = Some((&batch[..]).get_i64() + i64::from(count));
        fetched.records += u64::from(count);
    }
    fetched
}

/// Keeps a request in flight for each partition that has more.
pub fn throughput(job: &Job) {
    let mut socket = Socket::connect(job);
    let mut codec = Codec::new();
    let max_bytes = knob("PARTITION_BYTES", MAX_BYTES);
    // It has no values to tally, and only the schedule's clocks are used.
    let clocks = Schedule::start(job);
    for partition in 0..knob("PARTITIONS", 1) {
        ask(&mut socket, job, partition, 0, max_bytes);
    }
    let mut seen = 0;
    while seen < job.records {
        let fetched = receive(&mut socket, &mut codec, job);
        seen += fetched.records;
        if let Some(next) = fetched.next.filter(|&next| next < fetched.high_watermark) {
            ask(&mut socket, job, fetched.partition, next, max_bytes);
        }
    }
    clocks.finish(seen);
}

/// Reads partition 0, where the floor's paced producer writes.
pub fn follow(job: &Job) {
    let mut socket = Socket::connect(job);
    let mut codec = Codec::new();
    let mut tally = Tally::start(job);
    let mut offset = 0;
    while tally.wants_more() {
        ask(&mut socket, job, 0, offset, MAX_BYTES);
        let fetched = receive(&mut socket, &mut codec, job);
        offset = fetched.next.unwrap_or(offset);
        for _ in 0..fetched.records {
            tally.touch(&[]);
        }
    }
    tally.finish();
}

fn take_batch<'a>(batches: &mut &'a [u8]) -> Option<&'a [u8]> {
    let length = batches.get(8..12)?.get_u32() as usize;
    batches.split_off(..12 + length)
}
