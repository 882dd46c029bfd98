//! Slow pipes, closed pipes, interrupts and terminals.

use std::fs::File;
use std::io::{BufRead, BufReader, Read, Write};
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use kloop::protocol::{ApiKey, ErrorCode};
use kloop::testkit::{Effect, Fault};
use rustix::fs::{Mode, OFlags};
use rustix::pty::{self, OpenptFlags};

use crate::{Rig, Running, eventually, numbered};

fn is_stable(rig: &Rig) -> bool {
    rig.output("groups list").contains("Stable")
}

#[test]
fn a_line_is_sent_while_standard_input_stays_open() {
    let rig = Rig::new();
    let mut producer = rig.spawn("produce t");
    producer.0.stdin.as_mut().unwrap().write_all(b"whole\nhal").unwrap();
    assert_eq!(rig.output("consume t -c 1"), "whole\n");
    producer.0.stdin.take().unwrap().write_all(b"f").unwrap();
    producer.assert_ends_quietly();
    assert_eq!(rig.output("consume t -e"), "whole\nhalf\n");
}

#[test]
fn an_interrupt_flushes_what_lingers() {
    let rig = Rig::new();
    let mut producer = rig.spawn("-X linger.ms=100000 produce t");
    let mut stdin = producer.0.stdin.take().unwrap();
    stdin.write_all(b"lingering\n").unwrap();
    eventually(|| (rustix::io::ioctl_fionread(&stdin).unwrap() == 0).then_some(()));
    producer.interrupt();
    producer.assert_ends_quietly();
    assert_eq!(rig.output("consume t -e"), "lingering\n");
}

#[test]
fn an_interrupt_that_leaves_input_unsent_is_a_failure() {
    let rig = Rig::new();
    let mut producer = rig.spawn("produce t");
    let mut stdin = producer.0.stdin.take().unwrap();
    stdin.write_all(b"whole\nhal").unwrap();
    assert_eq!(rig.output("consume t -c 1"), "whole\n");
    producer.interrupt();
    assert_eq!(producer.end(), (Some(1), "error: interrupted: the input after line 1 was not sent\n".into()));
}

#[test]
fn an_interrupt_ends_a_wait_for_room() {
    let rig = Rig::new();
    let refusal =
        Fault::new(ApiKey::PRODUCE, Effect::Error(ErrorCode::NOT_ENOUGH_REPLICAS)).times(usize::MAX);
    rig.0.with(move |cluster| cluster.inject(refusal));
    let mut producer = rig.spawn("-X buffer.memory=32768 produce t");
    let mut stdin = producer.0.stdin.take().unwrap();
    stdin.write_all(numbered(600).as_bytes()).unwrap();
    eventually(|| (rustix::io::ioctl_fionread(&stdin).unwrap() == 0).then_some(()));
    producer.interrupt();
    let (code, told) = producer.end();
    assert!(
        code == Some(1) && told.contains("was not sent, and ") && told.contains("not acknowledged"),
        "{told}"
    );
}

#[test]
fn an_interrupt_commits_and_leaves_the_group() {
    let rig = Rig::new();
    rig.run("produce t", "a\nb\n").success();
    let mut consumer =
        rig.spawn("-X auto.commit.interval.ms=3600000 -X enable.auto.commit=false consume t -g g");
    let mut lines = BufReader::new(consumer.0.stdout.take().unwrap()).lines();
    assert_eq!(lines.nth(1).unwrap().unwrap(), "b");
    consumer.interrupt();
    consumer.assert_ends_quietly();
    assert_eq!((rig.committed(), is_stable(&rig)), (Some(2), false));
}

#[test]
fn a_closed_pipe_ends_it_quietly_and_commits_nothing_that_was_not_written() {
    let rig = Rig::new();
    rig.run("produce t", numbered(20_000)).success();
    let mut consumer = rig.spawn("-X auto.commit.interval.ms=1 -X max.poll.records=10 consume t -g g");
    let mut stdout = consumer.0.stdout.take().unwrap();
    stdout.read_exact(&mut [0; 100_000]).unwrap();
    let most_written = 100_000 + rustix::pipe::fcntl_getpipe_size(&stdout).unwrap() as i64;
    drop(stdout);
    consumer.assert_ends_quietly();
    let committed = rig.committed().unwrap();
    assert!((1000..=most_written / 100).contains(&committed) && !is_stable(&rig), "{committed}");

    let mut idle = rig.spawn("consume t -o end");
    idle.0.stdout = None;
    idle.assert_ends_quietly();
}

#[test]
fn a_reader_that_stalls_costs_neither_the_membership_nor_a_record() {
    stall_with(20_000);
}

#[test]
fn nor_does_one_that_stalls_once_the_end_of_the_log_is_reached() {
    stall_with(2000);
}

fn stall_with(count: usize) {
    let (rig, input) = (Rig::new(), numbered(count));
    rig.run("produce t", &input).success();
    let timers = "-X session.timeout.ms=2000 -X heartbeat.interval.ms=100 -X max.poll.interval.ms=2000";
    let mut consumer = rig.spawn(&format!("{timers} consume t -g g -e"));
    eventually(|| is_stable(&rig).then_some(()));
    let started = Instant::now();
    eventually(|| {
        assert!(is_stable(&rig));
        (started.elapsed() > Duration::from_secs(4)).then_some(())
    });
    assert!(std::io::read_to_string(consumer.0.stdout.take().unwrap()).unwrap() == input);
    consumer.assert_ends_quietly();
    assert_eq!(rig.committed(), Some(count as i64));
}

/// Runs a command to its end with one stream on a terminal, and gives what that showed.
fn shown(mut command: Command, attach: fn(&mut Command, File) -> &mut Command) -> String {
    let screen = pty::openpt(OpenptFlags::RDWR | OpenptFlags::NOCTTY | OpenptFlags::CLOEXEC).unwrap();
    pty::unlockpt(&screen).unwrap();
    let (path, flags) = (pty::ptsname(&screen, []).unwrap(), OFlags::RDWR | OFlags::NOCTTY | OFlags::CLOEXEC);
    let terminal = rustix::fs::open(path, flags, Mode::empty()).unwrap();
    let mut running = Running(attach(command.env("TERM", "xterm"), terminal.into()).spawn().unwrap());
    drop(command);
    let mut bytes = Vec::new();
    // Linux ends a terminal's output with this error.
    assert_eq!(File::from(screen).read_to_end(&mut bytes).unwrap_err().raw_os_error(), Some(libc::EIO));
    running.assert_ends_quietly();
    String::from_utf8(bytes).unwrap()
}

#[test]
fn a_terminal_gets_a_brokers_text_escaped() {
    let rig = Rig::new();
    rig.run("produce t", b"\x1b[2J\xc2\x9b\xff\xc3\xa9\n\xc2\x9b\n").success();
    rig.output("consume t -e -o end -g \x1b[2J");
    let on_terminal = |arguments| shown(rig.command(arguments), Command::stdout);
    assert_eq!(on_terminal("consume t -c 1"), "\\u{1b}[2J\\u{9b}\\xffé\r\n");
    assert!(on_terminal("consume t -o 1 -e --json").contains(r#""value":"\u009b""#));
    assert!(on_terminal("groups list").contains("\n\\u{1b}[2J "));
}

#[test]
fn a_terminal_shows_progress_while_data_is_redirected() {
    let rig = Rig::new();
    rig.run("produce t", numbered(3)).success();
    let mut command = rig.command("consume t -e");
    command.stdout(Stdio::null());
    let screen = shown(command, Command::stderr);
    assert!(screen.contains(" records read in "), "{screen:?}");
}
