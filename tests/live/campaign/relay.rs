//! Stands between the clients and each broker's `RELAYED` listener, and delays, drops or cuts their traffic.

use std::io::{Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use crate::cluster::setting;

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Harm {
    /// Bytes are held until the end, and then delivered even if their sender has gone.
    Delay,
    DropRequests,
    DropResponses,
    Cut,
}

/// What is being done to each broker's traffic, and until when.
type Harms = Mutex<[Option<(Harm, Instant)>; 3]>;

pub(crate) struct Relay(Arc<Harms>);

fn port(node: usize, place: usize) -> u16 {
    setting("KAFKA_PORT").parse::<u16>().unwrap() + (10 * node + place) as u16
}

impl Relay {
    /// Its threads last as long as the process.
    pub(crate) fn shared() -> &'static Self {
        static RELAY: std::sync::LazyLock<Relay> = std::sync::LazyLock::new(|| {
            let harms = Arc::<Harms>::default();
            for node in 0..3 {
                let (listener, harms) =
                    (TcpListener::bind(("127.0.0.1", port(node, 6))).unwrap(), Arc::clone(&harms));
                std::thread::spawn(move || {
                    listener.incoming().flatten().for_each(|client| connect(client, node, &harms))
                });
            }
            Relay(harms)
        });
        &RELAY
    }

    pub(crate) fn bootstrap_servers(&self) -> String {
        [0, 1, 2].map(|node| format!("127.0.0.1:{}", port(node, 6))).join(",")
    }

    pub(crate) fn inflict(&self, harm: Harm, node: usize, duration: Duration) {
        self.0.lock().unwrap()[node] = Some((harm, Instant::now() + duration));
    }

    pub(crate) fn is_calm(&self) -> bool {
        self.0.lock().unwrap().iter().flatten().all(|&(_, until)| until <= Instant::now())
    }
}

fn connect(client: TcpStream, node: usize, harms: &Arc<Harms>) {
    let Ok(broker) = TcpStream::connect(("127.0.0.1", port(node, 5))) else { return };
    for (from, to, drop) in [(&client, &broker, Harm::DropRequests), (&broker, &client, Harm::DropResponses)]
    {
        let (from, to, harms) = (from.try_clone().unwrap(), to.try_clone().unwrap(), Arc::clone(harms));
        std::thread::spawn(move || {
            pump(from, to, drop, || harms.lock().unwrap()[node].filter(|harm| harm.1 > Instant::now()))
        });
    }
}

fn pump(mut from: TcpStream, mut to: TcpStream, drop: Harm, harm: impl Fn() -> Option<(Harm, Instant)>) {
    let (mut buffer, mut has_hole) = (vec![0; 64 << 10], false);
    let _ = to.set_nodelay(true);
    while let Ok(count @ 1..) = from.read(&mut buffer) {
        match harm() {
            Some((Harm::Cut, _)) => break,
            Some((Harm::Delay, until)) => std::thread::sleep(until.saturating_duration_since(Instant::now())),
            Some((other, _)) => has_hole |= other == drop,
            None => {}
        }
        // TCP delivers nothing past a hole.
        if !has_hole && to.write_all(&buffer[..count]).is_err() {
            break;
        }
    }
    let _ = to.shutdown(Shutdown::Write);
}
