//! The examples that put the clients into a loop of the user's.

use kloop::record::Compression;

use crate::cluster::{now_ms, run, setting, waiting};
use crate::example::example;
use crate::{consumer, lines};

const ROUND_TRIP: &str = "wrote 1000 records and read 1000\n";

#[test]
#[ignore = "needs real Kafka: run scripts/test"]
fn both_clients_run_on_a_shared_poll_beside_a_socket() {
    assert_eq!(run(example("shared_poll").arg(setting("KAFKA_BOOTSTRAP")), ""), ROUND_TRIP);
}

#[test]
#[cfg(all(target_os = "linux", feature = "io-uring"))]
#[ignore = "needs real Kafka and strace: run scripts/test"]
fn both_clients_run_on_one_ring_with_no_epoll_and_no_socket_calls() {
    let traced = "/epoll|^connect$|^send|^recv|^writev$|^io_uring_enter$";
    let runner =
        format!("target.'cfg(unix)'.runner = ['strace', '-f', '-o', '/dev/stdout', '-e', 'trace={traced}']");
    let mut command = crate::example::example_with(&["--config", &runner], "uring");
    let printed = run(command.arg(setting("KAFKA_BOOTSTRAP")), "");
    assert!(printed.contains(ROUND_TRIP) && printed.contains("io_uring_enter("), "{printed}");
    // A waker rings the ring with a single byte.
    let is_other =
        |line: &&str| line.contains('(') && !line.contains("io_uring_enter") && !line.contains(r#""\0", 1,"#);
    assert_eq!(printed.lines().find(is_other), None);
}

#[test]
#[ignore = "runs an example: run scripts/test"]
fn a_simulated_service_tells_the_same_story_for_the_same_seed() {
    let [first, again, other] = ["1", "1", "2"].map(|seed| run(example("simulate").arg(seed), ""));
    assert_eq!(first, again);
    assert!(first.contains("300 shipped") && first.contains("\ndigest "), "{first}");
    assert_ne!(first.lines().last(), other.lines().last());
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
