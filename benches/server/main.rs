//! Requests for each second of a server's CPU, and the cost of idle connections. Linux only.
//!
//! Each server is a process of its own. Set `KAFKA_BOOTSTRAP` and `KAFKA_PID` to add a real broker on loopback.

mod servers;

use std::io::{BufRead, BufReader, Read, Write};
use std::net::{SocketAddr, TcpStream};
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};

const SERVE: &str = "KLOOP_BENCH_SERVE";
const CONNECTIONS: usize = 64;
const PIPELINED: usize = 16;
const IDLE_CONNECTIONS: usize = 10_000;
/// ApiVersions v3, from software `a`, version `1`.
const REQUEST: [u8; 20] = [0, 0, 0, 16, 0, 18, 0, 3, 0, 0, 0, 0, 0xff, 0xff, 0, 2, b'a', 2, b'1', 0];

struct Target {
    name: &'static str,
    pid: u32,
    address: SocketAddr,
    /// Dropping it closes the server's input, which ends it.
    _child: Option<Child>,
}

impl Target {
    fn spawn(name: &'static str) -> Self {
        let mut command = Command::new(std::env::current_exe().unwrap());
        let (mut child, mut line) = (
            command.env(SERVE, name).stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap(),
            String::new(),
        );
        BufReader::new(child.stdout.take().unwrap()).read_line(&mut line).unwrap();
        Self { name, pid: child.id(), address: line.trim().parse().unwrap(), _child: Some(child) }
    }

    fn kafka() -> Option<Self> {
        let (address, pid): (SocketAddr, _) =
            (std::env::var("KAFKA_BOOTSTRAP").ok()?.parse().unwrap(), std::env::var("KAFKA_PID").ok()?);
        assert!(address.ip().is_loopback());
        Some(Self { name: "kafka", pid: pid.parse().unwrap(), address, _child: None })
    }

    fn cpu_seconds(&self) -> f64 {
        let threads = std::fs::read_dir(format!("/proc/{}/task", self.pid)).unwrap().flatten();
        let stats =
            threads.filter_map(|thread| std::fs::read_to_string(thread.path().join("schedstat")).ok());
        stats.map(|stat| stat.split(' ').next().unwrap().parse::<f64>().unwrap() / 1e9).sum()
    }

    fn resident_bytes(&self) -> f64 {
        let status = std::fs::read_to_string(format!("/proc/{}/status", self.pid)).unwrap();
        1024.0
            * status
                .split("VmRSS:")
                .nth(1)
                .unwrap()
                .split_whitespace()
                .next()
                .unwrap()
                .parse::<f64>()
                .unwrap()
    }

    /// Connections that have each had one request answered, and the size of an answer.
    fn connect(&self, count: usize) -> (Vec<TcpStream>, usize) {
        let mut size = [0; 4];
        let connect = |_| {
            let mut stream = TcpStream::connect(self.address).unwrap();
            stream.set_nodelay(true).and_then(|()| stream.write_all(&REQUEST)).unwrap();
            stream.read_exact(&mut size).unwrap();
            stream.read_exact(&mut vec![0; u32::from_be_bytes(size) as usize]).unwrap();
            stream
        };
        ((0..count).map(connect).collect(), 4 + u32::from_be_bytes(size) as usize)
    }

    fn requests_per_cpu_second(
        &self,
        (streams, size): &mut (Vec<TcpStream>, usize),
        depth: usize,
        time: Duration,
    ) -> f64 {
        let (requests, mut responses) = (REQUEST.repeat(depth), vec![0; *size * depth]);
        let (started, cpu_before, mut count) = (Instant::now(), self.cpu_seconds(), 0);
        while started.elapsed() < time {
            streams.iter_mut().for_each(|stream| stream.write_all(&requests).unwrap());
            streams.iter_mut().for_each(|stream| stream.read_exact(&mut responses).unwrap());
            count += streams.len() * depth;
        }
        count as f64 / (self.cpu_seconds() - cpu_before)
    }
}

fn median(mut values: Vec<f64>) -> f64 {
    values.sort_by(f64::total_cmp);
    values[values.len() / 2]
}

/// Interleaves the targets, and prints each one's median rate and the median of the first's over its own.
fn compare(targets: &[Target], connections: usize, depth: usize) {
    let mut streams = Vec::from_iter(targets.iter().map(|target| target.connect(connections)));
    let mut round = |time: &dyn Fn(&Target) -> u64| {
        Vec::from_iter(targets.iter().zip(&mut streams).map(|(target, streams)| {
            target.requests_per_cpu_second(streams, depth, Duration::from_millis(time(target)))
        }))
    };
    round(&|target| if target.name == "kafka" { 15_000 } else { 100 });
    let rounds = Vec::from_iter((0..21).map(|_| round(&|_| 200)));
    for (index, target) in targets.iter().enumerate() {
        let rate = median(rounds.iter().map(|round| round[index]).collect());
        let ratio = median(rounds.iter().map(|round| round[0] / round[index]).collect());
        println!("{:28}{rate:9.0} requests per CPU second; the first has {ratio:.2} times that", target.name);
    }
}

fn main() {
    let files = getrlimit(Resource::Nofile);
    setrlimit(Resource::Nofile, Rlimit { current: files.maximum, ..files }).unwrap();
    if let Ok(kind) = std::env::var(SERVE) {
        return servers::serve(&kind);
    }
    compare(
        &Vec::from_iter(servers::KINDS.map(Target::spawn).into_iter().chain(Target::kafka())),
        CONNECTIONS,
        PIPELINED,
    );

    let pair = ["no idle connection", "10,000 idle connections"].map(Target::spawn);
    let (crowded, _warm) = (&pair[1], pair[1].connect(1));
    let (before, _idle) = (crowded.resident_bytes(), crowded.connect(IDLE_CONNECTIONS));
    std::thread::sleep(Duration::from_millis(100));
    let (each, cpu_before) =
        ((crowded.resident_bytes() - before) / IDLE_CONNECTIONS as f64, crowded.cpu_seconds());
    std::thread::sleep(Duration::from_secs(2));
    println!(
        "\nidle: {each:.0} resident bytes each, and {:.6} s of CPU in 2 s",
        crowded.cpu_seconds() - cpu_before
    );
    compare(&pair, 1, 1);

    let mut streams = pair.each_ref().map(|target| target.connect(1));
    let mut seconds = |index: usize| {
        let ((streams, size), started) = (&mut streams[index], Instant::now());
        let mut response = vec![0; *size];
        (0..2000).for_each(|_| {
            streams[0].write_all(&REQUEST).and_then(|()| streams[0].read_exact(&mut response)).unwrap()
        });
        started.elapsed().as_secs_f64()
    };
    println!(
        "a round trip takes {:.2} times as long",
        median((0..41).map(|_| seconds(1) / seconds(0)).collect())
    );
}
