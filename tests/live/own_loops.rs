//! The examples that put the clients into a loop of the user's.

use std::io::{BufRead, BufReader};
use std::net::UdpSocket;
use std::process::Stdio;

use kloop::record::Compression;

use crate::cluster::{Process, now_ms, run, setting, unique, waiting};
use crate::example::example;
use crate::support::PATIENCE;
use crate::{consumer, lines};

fn assert_echoes_through_kafka(kind: &str) {
    waiting(|kafka| {
        let (topic, mut address) = (kafka.create_topic(kind, 1), String::new());
        let arguments = [kind, &setting("KAFKA_BOOTSTRAP"), &topic.name, &unique(kind)];
        let mut service =
            Process(example("own_loop").args(arguments).stdout(Stdio::piped()).spawn().unwrap());
        BufReader::new(service.0.stdout.take().unwrap()).read_line(&mut address).unwrap();
        let (socket, mut answer) = (UdpSocket::bind("127.0.0.1:0").unwrap(), [0; 8]);
        socket.connect(address.trim()).and_then(|()| socket.set_read_timeout(Some(PATIENCE))).unwrap();
        for round in 0..10 {
            (0..20).for_each(|number| _ = socket.send(&[round, number]).unwrap());
            for number in 0..20 {
                let len = socket.recv(&mut answer).unwrap();
                assert_eq!(answer[..len], [round, number]);
            }
        }
        assert_eq!(kafka.end_offset(&topic, 0), 200);
    });
}

#[test]
#[ignore = "needs real Kafka: run scripts/test"]
fn both_clients_run_in_a_mio_loop_beside_a_socket() {
    assert_echoes_through_kafka("mio");
}

#[test]
#[cfg(target_os = "linux")]
#[ignore = "needs real Kafka: run scripts/test"]
fn both_clients_run_in_an_io_uring_loop() {
    assert_echoes_through_kafka("io_uring");
}

#[test]
#[ignore = "needs real Kafka: run scripts/test"]
fn each_core_copies_its_own_partitions() {
    waiting(|kafka| {
        let [input, output] = ["input", "output"].map(|name| kafka.create_topic(name, 5));
        let values = |partition| (0..1000).map(move |number| format!("record {partition} {number}"));
        for partition in 0..5 {
            let line = |value: String| format!("{} - {}", now_ms(), lines::show(Some(value.as_bytes())));
            kafka.append(
                &input,
                partition,
                lines::to_batch(&Vec::from_iter(values(partition).map(line)), Compression::None),
            );
        }
        let printed =
            run(example("per_core").args([&setting("KAFKA_BOOTSTRAP"), &input.name, &output.name]), "");
        assert_eq!(printed.lines().count(), std::thread::available_parallelism().unwrap().get());
        for partition in 0..5 {
            let copied = consumer::read_lines(&output, partition);
            let copied = copied.iter().map(|line| lines::parse(line.split(' ').nth(2).unwrap()).unwrap());
            assert!(copied.eq(values(partition).map(|value| value.to_uppercase().into_bytes())));
        }
    });
}
