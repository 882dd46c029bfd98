use bytes::{Buf, BufMut};
use peer_drivers::{Job, Schedule, knob};

use crate::codec::Codec;
use crate::socket::{Socket, put_topic, request};

/// The log's batches are just under this, so little of the next one comes along.
const MAX_BYTES: i32 = 1_000_000;

/// Sends a Fetch request, version 10, for one partition.
fn ask(socket: &mut Socket, topic: &str, partition: i32, offset: i64, max_bytes: i32) {
    let mut frame = request(1, 10);
    [-1, 10, 1, max_bytes].into_iter().for_each(|number| frame.put_i32(number)); // replica, wait, least and most
    frame.put_bytes(0, 5); // uncommitted reads, and no session
    frame.put_i32(-1);
    put_topic(&mut frame, topic);
    frame.put_i32(partition);
    frame.put_i32(-1);
    frame.put_i64(offset);
    frame.put_i64(-1);
    frame.put_i32(max_bytes);
    frame.put_i32(0);
    socket.send(&mut frame);
}

/// Keeps a request in flight for each partition that has more.
pub fn throughput(job: &Job) {
    let (mut socket, mut codec, max_bytes) =
        (Socket::connect(job), Codec::new(), knob("PARTITION_BYTES", MAX_BYTES));
    // It has no values to tally, and only the schedule's clocks are used.
    let (clocks, mut seen) = (Schedule::start(job), 0);
    (0..knob("PARTITIONS", 1)).for_each(|partition| ask(&mut socket, &job.topic, partition, 0, max_bytes));
    while seen < job.records {
        let mut response = &socket.receive()[20 + job.topic.len()..];
        let (partition, error, end) = (response.get_i32(), response.get_i16(), response.get_i64());
        assert_eq!(error, 0);
        let (mut batches, mut next) = (&response[24..], end);
        while let Some(batch) = take_batch(&mut batches) {
            assert_eq!(crate::checksum(&batch[21..]), (&batch[17..]).get_u32());
            codec.unpack(batch[22] & 7, &batch[61..]);
            let count = (&batch[57..]).get_u32();
            (next, seen) = ((&batch[..]).get_i64() + i64::from(count), seen + u64::from(count));
        }
        if next < end {
            ask(&mut socket, &job.topic, partition, next, max_bytes);
        }
    }
    clocks.finish(seen);
}

fn take_batch<'a>(batches: &mut &'a [u8]) -> Option<&'a [u8]> {
    let length = batches.get(8..12)?.get_u32() as usize;
    batches.split_off(..12 + length)
}
