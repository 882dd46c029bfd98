//! The floor: blocking sockets to one broker, with no client logic. What it pays for is the kernel, the checksum, the
//! codec and the cipher. It encodes its records before the clocks start, and it does not look inside those it fetches.

mod codec;
mod fetch;
mod produce;
mod socket;

use peer_drivers::Mode;

fn main() {
    let job = peer_drivers::job();
    match job.mode {
        Mode::Produce => produce::throughput(&job),
        Mode::Latency => produce::latency(&job),
        Mode::Consume => fetch::throughput(&job),
        Mode::Paced => produce::paced(&job),
        Mode::Follow => fetch::follow(&job),
        Mode::Share => peer_drivers::not_supported("the floor has no share consumer"),
    }
}

fn checksum(bytes: &[u8]) -> u32 {
    crc_fast::crc32_iscsi(bytes)
}
