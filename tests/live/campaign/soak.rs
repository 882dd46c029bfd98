//! A producer, an exactly-once pipeline and a group consumer, each in a process of its own, through a long run of faults.

use std::io::{BufRead, BufReader, Write};
use std::process::Stdio;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::{Duration, Instant};

use fastrand::Rng;
use kloop::common::PollSet;

use super::shared::{PARTITIONS, World};
use super::{Real, Relay, number};
use crate::cluster::{Process, now_ms, waiting};
use crate::example::example;
use crate::tool_runner::kloop;

const PACE: Duration = Duration::from_millis(200);
const EACH_ROUND: usize = 200;
/// Each reading follows 15 s of traffic without faults, which outlasts the buffers of the last backlog.
const CALM_ROUNDS: usize = 75;
/// Which brokers a client has cause to be connected to changes as leaders move.
const SPARE_DESCRIPTORS: usize = 4;
/// The allocator keeps some of what is freed.
const SPARE_KIB: usize = 2048;

#[derive(Debug)]
struct Holdings {
    heap_kib: usize,
    descriptors: usize,
}

impl Holdings {
    fn of(Process(child): &Process) -> Self {
        let status = std::fs::read_to_string(format!("/proc/{}/status", child.id())).unwrap();
        let line = status.lines().find_map(|line| line.strip_prefix("RssAnon:")).expect("it has ended");
        Self {
            heap_kib: line.split_whitespace().next().unwrap().parse().unwrap(),
            descriptors: std::fs::read_dir(format!("/proc/{}/fd", child.id())).unwrap().count(),
        }
    }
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
    let mut processes = [kloop(&servers, &format!("produce {input}")), copier, kloop(&servers, &reader)]
        .map(|mut command| Process(command.stderr(Stdio::inherit()).spawn().unwrap()));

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
    for (early, late) in early.iter().zip(&late) {
        assert!(
            late.heap_kib <= early.heap_kib + SPARE_KIB
                && late.descriptors <= early.descriptors + SPARE_DESCRIPTORS
        );
    }
}
