//! The `kloop` tool, as a process beside the embedded cluster.
#![cfg(all(target_os = "linux", feature = "cli"))]

mod commands;
mod dialing;
mod failures;
mod operating;
mod streams;
#[path = "../support/tool.rs"]
mod tool;

use std::process::{Child, Command};
use std::time::{Duration, Instant};

use kloop::testkit::{ClusterConfig, ClusterThread, EmbeddedCluster};
use rustix::process::{Pid, Signal, kill_process};

use self::tool::{Outcome, kloop};

/// It has the topic `t`, with one partition.
struct Rig(ClusterThread);

impl Rig {
    fn new() -> Self {
        Self::with(ClusterConfig::new())
    }

    fn with(config: ClusterConfig) -> Self {
        let mut cluster = EmbeddedCluster::new(config).unwrap();
        cluster.create_topic("t", 1).unwrap();
        Self(cluster.spawn().unwrap())
    }

    fn command(&self, arguments: &str) -> Command {
        kloop(self.0.bootstrap_servers(), arguments)
    }

    fn run(&self, arguments: &str, input: impl AsRef<[u8]>) -> Outcome {
        Outcome::of(&mut self.command(arguments), input.as_ref())
    }

    #[track_caller]
    fn output(&self, arguments: &str) -> String {
        self.run(arguments, "").success()
    }

    fn spawn(&self, arguments: &str) -> Running {
        Running(self.command(arguments).spawn().unwrap())
    }

    /// That of the group `g`.
    fn committed(&self) -> Option<i64> {
        self.0.with(|cluster| cluster.committed_offset("g", "t", 0))
    }
}

/// It is killed when this is dropped.
struct Running(Child);

impl Running {
    fn interrupt(&self) {
        kill_process(Pid::from_child(&self.0), Signal::INT).unwrap();
    }

    /// Its exit status, and what it told.
    #[track_caller]
    fn end(&mut self) -> (Option<i32>, String) {
        let status = eventually(|| self.0.try_wait().unwrap());
        let told = self.0.stderr.take().map(|stderr| std::io::read_to_string(stderr).unwrap());
        (status.code(), told.unwrap_or_default())
    }

    #[track_caller]
    fn assert_ends_quietly(&mut self) {
        assert_eq!(self.end(), (Some(0), String::new()));
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        self.0.kill().and_then(|()| self.0.wait()).unwrap();
    }
}

#[track_caller]
fn eventually<T>(mut look: impl FnMut() -> Option<T>) -> T {
    let started = Instant::now();
    loop {
        if let Some(found) = look() {
            return found;
        }
        assert!(started.elapsed() < Duration::from_secs(60), "it never got there");
        std::thread::sleep(Duration::from_millis(10));
    }
}

/// Lines of 100 bytes, each with its number.
fn numbered(count: usize) -> String {
    (0..count).map(|number| format!("{number:099}\n")).collect()
}
