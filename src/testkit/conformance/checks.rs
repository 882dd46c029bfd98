//! Each promise of a host, as a check.

use std::io::IoSlice;
use std::pin::pin;
use std::task::{Context, Poll, Waker};
use std::time::Duration;

use bytes::Bytes;
use fastrand::Rng;

use super::rig::{Checked, End, HostFault, PATIENCE, Rig, Side, require, unless_blocked};

use crate::io::{Event, Host};

/// More than a host and two sockets should hold for a reader that does not read.
const MAX_BUFFERED: usize = 64 << 20;
/// The bytes of a transfer repeat after this many. It is prime, so that no buffer's size can hide a gap.
const PERIOD: usize = 100_003;
/// How many short turns a connection gets to fall silent.
const QUIET_TURNS: usize = 20;

/// Checks that hosts keep the contract of [`Host`]: connects, refusals, order, back-pressure, flushes, closes, events and waking.
///
/// `new_host` is called twice, and the two hosts talk over loopback. If they cannot listen, the default host is the peer.
/// For hosts that cannot wait, `turn` is one turn of your loop: it waits up to that long, and passes what has happened on to them.
///
/// ```
/// use kloop::io::MioHost;
///
/// kloop::testkit::check_host(|| MioHost::new().unwrap(), |_| {})?;
/// # Ok::<(), kloop::testkit::HostFault>(())
/// ```
///
/// # Errors
/// The first promise that is broken. An event that never comes takes 10 s to tell.
pub fn check_host<H: Host + 'static>(
    new_host: impl FnMut() -> H,
    mut turn: impl FnMut(Duration),
) -> Result<(), HostFault> {
    let mut checks = pin!(check_host_async(new_host, async |limit| turn(limit)));
    match checks.as_mut().poll(&mut Context::from_waker(Waker::noop())) {
        Poll::Ready(outcome) => outcome,
        Poll::Pending => unreachable!("only a turn is awaited, and this one does not suspend"),
    }
}

/// [`check_host`] for a host on an asynchronous runtime. `turn` must let the runtime's other tasks run, even with a limit of zero.
///
/// # Errors
/// The first promise that the host breaks.
pub async fn check_host_async<H: Host + 'static>(
    mut new_host: impl FnMut() -> H,
    turn: impl AsyncFnMut(Duration),
) -> Result<(), HostFault> {
    let of = |check| move |problem| HostFault { check, problem };
    let rig = &mut Rig::new(new_host().into(), new_host().into(), turn).map_err(of("it listens"))?;
    waking(rig).await.map_err(of("its waker ends a wait with an event"))?;
    refusal(rig).await.map_err(of("a refused connection fails"))?;
    transfer(rig).await.map_err(of("bytes arrive in order, and a reader holds its writer back"))?;
    silence(rig).await.map_err(of("an idle connection causes no events"))?;
    last_words(rig).await.map_err(of("flushed bytes outlive their stream, and the end follows them"))?;
    lost_peer(rig).await.map_err(of("writing to a peer that has gone fails"))
}

async fn waking(rig: &mut Rig<impl AsyncFnMut(Duration)>) -> Checked {
    let woken = (Side::Client, Event::Woken);
    for _ in 0..2 {
        rig.take_turn(Duration::ZERO).await?;
        rig.forget(woken);
        let started = rig.now();
        let waker = rig.host(Side::Client).waker();
        std::thread::spawn(move || waker.wake())
            .join()
            .map_err(|_| "the waker panicked on another thread")?;
        rig.take_turn(PATIENCE).await?;
        require(rig.now() >= started, "the clock went back")?;
        require(rig.now() < started + PATIENCE, "the wait went on to its timeout")?;
        rig.expect(&[woken]).await?;
    }
    Ok(())
}

async fn refusal(rig: &mut Rig<impl AsyncFnMut(Duration)>) -> Checked {
    let address = rig.closed_port()?;
    rig.take_turn(Duration::from_millis(1)).await?;
    require(rig.dial(0, address).await?.is_err(), "it connected to a listener that had been dropped")
}

/// Bytes on their way in one direction.
struct Transfer {
    /// Two periods, so that any run of one is in one piece.
    pattern: Bytes,
    written: usize,
    read: usize,
    rng: Rng,
}

impl Transfer {
    fn new() -> Self {
        let mut rng = Rng::with_seed(1);
        let mut period = vec![0; PERIOD];
        rng.fill(&mut period);
        Self { pattern: period.repeat(2).into(), written: 0, read: 0, rng }
    }

    /// Makes one write, of either kind. Returns `false` if it blocks.
    fn write(&mut self, end: &mut End) -> Checked<bool> {
        let mut run = self.pattern.slice(self.written % PERIOD..).split_to(self.rng.usize(2..PERIOD));
        let offered = run.len();
        let parts = vec![run.split_to(self.rng.usize(1..offered)), run];
        let outcome = match self.rng.bool() {
            true => end.stream.write_owned(parts),
            false => end.stream.write(&[IoSlice::new(&parts[0]), IoSlice::new(&parts[1])]),
        };
        let Some(count) = unless_blocked("a write", outcome)? else { return Ok(false) };
        require((1..=offered).contains(&count), "a write took no bytes, or more than it was given")?;
        self.written += count;
        Ok(true)
    }

    /// Makes one read, and returns its size unless it blocks.
    fn read(&mut self, end: &mut End) -> Checked<Option<usize>> {
        let largest = if self.rng.bool() { 100 } else { PERIOD };
        let mut buffer = vec![0; self.rng.usize(1..largest)];
        let Some(count) = unless_blocked("a read", end.stream.read(&mut buffer))? else { return Ok(None) };
        let expected = self.pattern[self.read % PERIOD..].get(..count);
        require(buffer.get(..count) == expected, "the bytes that were read are not those that were written")?;
        self.read += count;
        require(self.read <= self.written, "more bytes were read than were written")?;
        Ok(Some(count))
    }

    /// Writes, with nobody reading, until no event follows a blocked write.
    async fn fill(&mut self, writer: &mut End, rig: &mut Rig<impl AsyncFnMut(Duration)>) -> Checked {
        let give_up = rig.now() + PATIENCE;
        while rig.has(writer.writable()) {
            if !self.write(writer)? {
                rig.forget(writer.writable());
                rig.take_turn(Duration::from_millis(1)).await?;
            }
            require(self.written < MAX_BUFFERED, "writes are buffered without limit")?;
            require(rig.now() < give_up, "writable events keep coming for a stream that has no room")?;
        }
        Ok(())
    }

    /// Reads all that was written, while the writer makes one more write and flushes. It closes the writer as soon as that has.
    async fn drain(
        &mut self,
        writer: End,
        reader: &mut End,
        rig: &mut Rig<impl AsyncFnMut(Duration)>,
    ) -> Checked {
        let mut writer = Some(writer);
        let filled = self.written;
        loop {
            rig.expect(&Vec::from_iter(writer.iter().map(End::writable).chain([reader.readable()]))).await?;
            if let Some(end) = writer.as_mut().filter(|end| rig.has(end.writable())) {
                let has_written = self.written > filled || self.write(end)?;
                if !has_written || unless_blocked("flush", end.stream.flush())?.is_none() {
                    rig.forget(end.writable());
                } else if let Some(flushed) = writer.take() {
                    rig.close(flushed);
                }
            }
            if rig.has(reader.readable()) {
                match self.read(reader)? {
                    None => rig.forget(reader.readable()),
                    Some(0) => {
                        return require(
                            self.read == self.written,
                            "the stream ended before all its bytes had come",
                        );
                    }
                    Some(_) => {}
                }
            }
        }
    }
}

async fn transfer(rig: &mut Rig<impl AsyncFnMut(Duration)>) -> Checked {
    for writing_side in [Side::Client, Side::Server] {
        let (client, server) = rig.connect(0).await?;
        let (mut writer, mut reader) =
            if writing_side == Side::Client { (client, server) } else { (server, client) };
        let mut transfer = Transfer::new();
        require(
            transfer.read(&mut reader)?.is_none(),
            "a read did not block, though nothing had been written",
        )?;
        rig.forget(reader.readable());
        transfer.fill(&mut writer, rig).await?;
        transfer.drain(writer, &mut reader, rig).await?;
        rig.close(reader);
    }
    Ok(())
}

async fn silence(rig: &mut Rig<impl AsyncFnMut(Duration)>) -> Checked {
    let (mut client, server) = rig.connect(7).await?;
    unless_blocked("a read", client.stream.read(&mut [0]))?;
    let mut noisy_turns = 0;
    for _ in 0..QUIET_TURNS {
        noisy_turns += usize::from(rig.take_turn(Duration::from_millis(1)).await? > 0);
    }
    let has_events = rig.host(Side::Client).has_events();
    rig.close(client);
    rig.close(server);
    require(noisy_turns < QUIET_TURNS / 2 && !has_events, "events keep coming, so a loop would spin")
}

/// With a read pending on the stream that is dropped, as a client always has.
async fn last_words(rig: &mut Rig<impl AsyncFnMut(Duration)>) -> Checked {
    let (mut client, mut server) = rig.connect(0).await?;
    unless_blocked("a read", client.stream.read(&mut [0]))?;
    Transfer::new().drain(client, &mut server, rig).await?;
    rig.close(server);
    Ok(())
}

async fn lost_peer(rig: &mut Rig<impl AsyncFnMut(Duration)>) -> Checked {
    let (mut client, server) = rig.connect(1).await?;
    rig.close(server);
    let give_up = rig.now() + PATIENCE;
    while rig.retry(client.writable(), || client.stream.write(&[IoSlice::new(b"anyone?")])).await?.is_ok() {
        require(rig.now() < give_up, "the writes go on succeeding")?;
        rig.take_turn(Duration::from_millis(1)).await?;
    }
    rig.close(client);
    Ok(())
}
