//! A producer, an exactly-once pipeline and a group consumer, each in a process of its own, through a long run of faults.

use std::io::{BufRead, BufReader, Write};
use std::os::linux::net::SocketAddrExt;
use std::os::unix::net::{SocketAddr, UnixStream};
use std::process::{Command, Stdio};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::{Duration, Instant};

use fastrand::Rng;
use kloop::common::PollSet;

use super::shared::{PARTITIONS, World};
use super::{Real, Relay, number};
use crate::cluster::{Process, now_ms, run, waiting};
use crate::example::example;
use crate::tool_runner::kloop;

const PACE: Duration = Duration::from_millis(200);
const EACH_ROUND: usize = 200;
/// Each reading follows 15 s of traffic without faults, which outlasts the buffers of the last backlog.
const CALM_ROUNDS: usize = 75;
/// Which brokers a client has cause to be connected to changes as leaders move.
const SPARE_DESCRIPTORS: usize = 4;
/// A reading may catch a buffer in use, or a queue that has kept the room of an earlier backlog.
const SPARE_KIB: usize = 2048;

#[derive(Debug)]
struct Holdings {
    /// Allocated and not freed. Resident memory would also count what glibc keeps of the blocks that were freed.
    heap_kib: usize,
    descriptors: usize,
}

impl Holdings {
    fn of(Process(child): &Process) -> Self {
        let address = SocketAddr::from_abstract_name(format!("kloop-heap-{}", child.id())).unwrap();
        let probe = UnixStream::connect_addr(&address).expect("it has ended");
        let heap_bytes: usize = std::io::read_to_string(probe).unwrap().parse().unwrap();
        Self {
            heap_kib: heap_bytes / 1024,
            descriptors: std::fs::read_dir(format!("/proc/{}/fd", child.id())).unwrap().count(),
        }
    }
}

/// Compiles the library that reports a program's heap once it is preloaded, and gives its path.
fn build_heap_probe() -> &'static str {
    let library = concat!(env!("CARGO_TARGET_TMPDIR"), "/heap_in_use.so");
    let source = "tests/live/campaign/heap_in_use.c";
    run(Command::new("cc").args(["-shared", "-fPIC", "-pthread", "-o", library, source]), "");
    library
}

#[test]
#[ignore = "kills brokers: run scripts/campaign soak"]
fn memory_and_descriptors_stay_as_they_were_after_the_first_minute() {
    let (seconds, seed) =
        (number("KLOOP_CAMPAIGN_SECONDS").unwrap_or(120), number("KLOOP_SEED").unwrap_or(now_ms() as u64));
    println!("seed {seed}");
    let mut topics = Vec::new();
    waiting(|kafka| topics.extend(["soak", "copy"].map(|name| kafka.create_topic(name, PARTITIONS))));
    let (servers, input, output) =
        (Relay::shared().bootstrap_servers(), topics[0].name.clone(), topics[1].name.clone());
    let mut copier = example("exactly_once");
    copier.args([&servers, &input, &output, &input, &input]);
    let reader = format!("-X isolation.level=read_committed consume {output} -g {output} -o beginning");
    let probe = build_heap_probe();
    let mut processes = [kloop(&servers, &format!("produce {input}")), copier, kloop(&servers, &reader)].map(
        |mut command| Process(command.env("LD_PRELOAD", probe).stderr(Stdio::inherit()).spawn().unwrap()),
    );

    // A member that loses its partitions reads some records again, so this counts the distinct ones.
    let (lines, read) =
        (BufReader::new(processes[2].0.stdout.take().unwrap()).lines(), Arc::new(AtomicUsize::new(0)));
    let (mut seen, counter) = (std::collections::HashSet::new(), Arc::clone(&read));
    std::thread::spawn(move || {
        for line in lines.map_while(Result::ok) {
            counter.fetch_add(seen.insert(line.trim().parse::<usize>().unwrap()).into(), Ordering::Relaxed);
        }
    });

    let mut world =
        Real { set: PollSet::new().unwrap(), topic: topics.remove(0), fault: None, broker_faults: 0 };
    let (mut rng, mut written, launched) = (Rng::with_seed(seed), 0, Instant::now());
    let [early, late] = [60, seconds.saturating_sub(60)].map(|until| {
        let (started, mut faults) = (Instant::now(), 0);
        let mut round = |world: &mut Real| {
            let text =
                String::from_iter((written..written + EACH_ROUND).map(|number| format!("{number:100}\n")));
            processes[0].0.stdin.as_ref().unwrap().write_all(text.as_bytes()).unwrap();
            written += EACH_ROUND;
            world.poll(&mut [], PACE);
            written
        };
        let catch_up = |world: &mut Real, written: usize| {
            while !world.heal() || read.load(Ordering::Relaxed) < written {
                assert!(started.elapsed().as_secs() < until + 180, "{read:?} of {written} records were read");
                world.poll(&mut [], PACE);
            }
        };
        while started.elapsed().as_secs() < until || faults == 0 {
            assert!(started.elapsed().as_secs() < until + 180, "no record was read");
            round(&mut world);
            // The tool gives up on a cluster that it has never reached.
            if read.load(Ordering::Relaxed) > 0 && rng.u32(..25) == 0 {
                world.harm(&mut rng);
                faults += 1;
            }
        }
        for rounds in [1, CALM_ROUNDS] {
            let written = (0..rounds).fold(0, |_, _| round(&mut world));
            catch_up(&mut world, written);
        }
        let holdings = processes.each_ref().map(Holdings::of);
        println!(
            "after {:.0?}, {written} records and {} faults of brokers: {holdings:?}",
            launched.elapsed(),
            world.broker_faults
        );
        holdings
    });
    for (index, name) in ["producer", "copier", "consumer"].into_iter().enumerate() {
        let growth = format!("the {name} grew from {:?} to {:?}", early[index], late[index]);
        assert!(late[index].heap_kib <= early[index].heap_kib + SPARE_KIB, "{growth}");
        assert!(late[index].descriptors <= early[index].descriptors + SPARE_DESCRIPTORS, "{growth}");
    }
}
