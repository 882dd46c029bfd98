//! Share groups on real Kafka. On one that has none, each test checks that the consumer says so.

use std::collections::{BTreeMap, BTreeSet};
use std::io::{BufRead, BufReader};
use std::process::{Command, Stdio};
use std::sync::mpsc;
use std::time::{Duration, Instant};

use kloop::Pollable;
use kloop::admin::{Admin, ConfigChange, ConfigResource};
use kloop::consumer::*;
use kloop::producer::{Producer, Record};
use kloop::protocol::messages::{DescribeConfigsRequest, DescribeConfigsResource};
use rustix::process::{Pid, Signal, kill_process};

use crate::admin::{admin_at, eventually, has_feature};
use crate::cluster::{Process, java_command, one_record, setting, unique, waiting};
use crate::example::example;
use crate::support::{Driver, PATIENCE, assert_says, both_ways};

const LOCK: &str = "share.record.lock.duration.ms";

fn settings(group: &str) -> ShareConsumerConfig {
    settings_at(&setting("KAFKA_BOOTSTRAP"), group)
}

fn settings_at(servers: &str, group: &str) -> ShareConsumerConfig {
    ShareConsumerConfig::new(servers).group_id(group).fetch_max_wait(Duration::from_millis(100))
}

/// Makes a group start at the beginning, with these other settings, and waits until every broker knows.
pub(crate) fn configure(group: &str, others: &[(&str, &str)]) -> ShareConsumerConfig {
    configure_at(&setting("KAFKA_BOOTSTRAP"), group, others)
}

pub(crate) fn configure_at(servers: &str, group: &str, others: &[(&str, &str)]) -> ShareConsumerConfig {
    let (mut admin, reset) = (admin_at(servers), ("share.auto.offset.reset", "earliest"));
    let changes = others.iter().chain([&reset]).map(|&(name, value)| ConfigChange::set(name, value));
    admin
        .alter_configs(changes.map(|it| (ConfigResource::Group(group.into()), it)))
        .wait(PATIENCE)
        .all()
        .unwrap();
    let resource = DescribeConfigsResource::default().resource_type(32).resource_name(group);
    let request = DescribeConfigsRequest::default()
        .resources(vec![resource.configuration_keys(vec![reset.0.to_owned()])]);
    for node in (0..3).map(kloop::admin::NodeId) {
        eventually(&mut admin, |admin| {
            let found = admin.send(node, request.clone()).wait(PATIENCE).unwrap().results.remove(0);
            (found.configs[0].value.as_deref() == Some(reset.1)).then_some(())
        });
    }
    settings_at(servers, group)
}

pub(crate) fn member(config: &ShareConsumerConfig, topic: &str) -> ShareConsumer {
    let mut consumer = ShareConsumer::new(config.clone()).unwrap();
    consumer.subscribe([topic]).unwrap();
    consumer
}

fn records_in(consumer: &mut ShareConsumer) -> Option<ShareRecords> {
    std::iter::from_fn(|| consumer.next_event()).find_map(|event| match event {
        ShareEvent::Records(records) => Some(records),
        ShareEvent::Error(error) => panic!("{error}"),
        _ => None,
    })
}

pub(crate) fn next_records(consumer: &mut ShareConsumer) -> ShareRecords {
    Driver::Waiting.until(consumer, records_in)
}

/// By the lag, since the start offset that the coordinator has stored can stay behind.
fn is_drained(admin: &mut Admin, group: &str) -> Option<()> {
    let lags = admin.group_lag(group).wait(PATIENCE).unwrap().all().unwrap();
    (!lags.is_empty() && lags.values().all(|lag| lag.lag == Some(0))).then_some(())
}

pub(crate) fn is_too_old() -> bool {
    let is_too_old = !has_feature(&mut admin_at(&setting("KAFKA_BOOTSTRAP")), "share.version");
    if is_too_old {
        let error = Driver::Waiting.until(&mut member(&settings("old"), "any"), |consumer| {
            match consumer.next_event()? {
                ShareEvent::Error(error @ ConsumerError::Group { is_fatal: true, .. }) => Some(error),
                _ => None,
            }
        });
        assert_says(&error, &["ShareGroupHeartbeat"]);
    }
    is_too_old
}

/// SHR-4, SHR-5, SHR-8, SHR-9
#[test]
#[ignore = "needs real Kafka: run scripts/test"]
fn a_renewed_lock_holds_and_one_that_runs_out_brings_the_record_back() {
    if is_too_old() {
        return;
    }
    let (group, mut topics) = (unique("locks"), Vec::new());
    let config = configure(&group, &[(LOCK, "4000")]);
    waiting(|kafka| topics.extend([(); 2].map(|()| kafka.create_topic("locks", 1))));
    let topics = std::cell::RefCell::new(topics);
    both_ways(
        || ShareConsumer::new(config.clone()).unwrap(),
        |driver, consumer| {
            let topic = topics.borrow_mut().pop().unwrap();
            let mut producer = Producer::new(crate::producer::settings()).unwrap();
            producer.send_and_wait(Record::new(&topic.name), PATIENCE).unwrap();
            consumer.subscribe([&topic.name]).unwrap();
            let (held, since) = (driver.until(consumer, records_in), Instant::now());
            assert_eq!((held.lock_timeout(), held.delivery_count()), (Duration::from_secs(4), 1));
            held.renew();
            driver.until(consumer, |consumer| match consumer.next_event()? {
                ShareEvent::Acknowledged(renewal) if renewal.result.is_ok() => {
                    (since.elapsed() > Duration::from_secs(5)).then_some(()).or_else(|| {
                        held.renew();
                        None
                    })
                }
                other => panic!("{other:?}"),
            });

            let again = driver.until(consumer, records_in);
            assert_eq!((again.first_offset(), again.delivery_count()), (0, 2));
            again.done();
            consumer.commit_and_wait(PATIENCE).unwrap();
            held.done();
            let late = consumer.commit_and_wait(PATIENCE).unwrap_err();
            assert!(matches!(late, OperationError::LockEnded), "{late}");
            consumer.close_and_wait(PATIENCE).unwrap();
        },
    );
}

/// SHR-4, SHR-9
#[test]
#[ignore = "needs real Kafka: run scripts/test"]
fn markers_and_aborted_records_are_passed_and_a_close_gives_back_what_is_held() {
    if is_too_old() {
        return;
    }
    waiting(|kafka| {
        let (topic, group) = (kafka.create_topic("gaps", 1), unique("gaps"));
        let mut producer = Producer::new(crate::producer::settings().transactional_id(&group)).unwrap();
        producer.init_transactions_and_wait(PATIENCE).unwrap();
        for commits in [true, false, true] {
            producer.begin_transaction().unwrap();
            (0..3).for_each(|_| producer.send(Record::new(&topic.name)).unwrap());
            producer.flush_and_wait(PATIENCE).unwrap();
            if commits {
                producer.commit_transaction_and_wait(PATIENCE)
            } else {
                producer.abort_transaction_and_wait(PATIENCE)
            }
            .unwrap();
        }
        let config = configure(&group, &[("share.isolation.level", "read_committed"), (LOCK, "60000")]);
        let mut first = member(&config.clone().max_poll_records(2).strict_record_limit(true), &topic.name);
        next_records(&mut first).acknowledge(0, Acknowledgement::Accept).unwrap();
        let held = next_records(&mut first);
        assert_eq!((held.first_offset(), held.last_offset()), (1, 2));
        first.close_and_wait(PATIENCE).unwrap();

        let (mut second, mut seen, mut admin) =
            (member(&config, &topic.name), BTreeMap::new(), admin_at(&setting("KAFKA_BOOTSTRAP")));
        eventually(&mut admin, |admin| {
            second.poll(Some(Duration::ZERO)).unwrap();
            while let Some(records) = records_in(&mut second) {
                seen.extend(records.iter().map(|record| (record.offset(), records.delivery_count())));
                records.done();
            }
            is_drained(admin, &group)
        });
        assert_eq!(seen, [(1, 2), (2, 2), (8, 1), (9, 1), (10, 1)].into());
    });
}

/// The worker, the job, its delivery count and the verdict.
type Line = (usize, String, u16, String);

fn start_worker(mut command: Command, worker: usize, lines: &mpsc::Sender<Line>) -> Process {
    let mut child = command.stdout(Stdio::piped()).spawn().unwrap();
    let (output, lines) = (BufReader::new(child.stdout.take().unwrap()), lines.clone());
    std::thread::spawn(move || {
        output.lines().map(Result::unwrap).try_for_each(|line| {
            let words = Vec::from_iter(line.split(' '));
            lines.send((worker, words[0].to_owned(), words[1].parse().unwrap(), words[2].to_lowercase()))
        })
    });
    Process(child)
}

/// SHR-1, SHR-5, SHR-7
#[test]
#[ignore = "needs real Kafka: run scripts/test"]
fn two_of_ours_and_one_of_javas_share_a_queue_while_one_is_killed() {
    if is_too_old() {
        return;
    }
    waiting(|kafka| {
        let (topic, group, servers) =
            (kafka.create_topic("queue", 3), unique("queue"), setting("KAFKA_BOOTSTRAP"));
        drop(configure(&group, &[(LOCK, "15000")]));
        let ((sender, lines), mut admin) = (mpsc::channel(), admin_at(&servers));
        let ours = || {
            let mut command = example("work_queue");
            command.args([&servers, &topic.name, &group]);
            command
        };
        let commands = [ours(), ours(), java_command(&["worker", &topic.name, &group])];
        let mut workers =
            Vec::from_iter(commands.into_iter().zip(0..).map(|(it, n)| start_worker(it, n, &sender)));
        let (mut jobs, mut history) = (Vec::new(), Vec::<Line>::new());
        let mut post = |kafka: &mut crate::cluster::Kafka<'_>, partition: i32, kind: &str| {
            jobs.push(format!("{kind}{}", jobs.len()));
            assert!(
                !kafka
                    .write(&topic, partition, one_record(jobs.last().unwrap().as_bytes()))
                    .error_code
                    .is_error()
            );
        };
        let kinds = || (0..9).map(|index| (index % 3, ["good", "flaky", "bad"][index as usize / 3]));
        eventually(&mut admin, |_| {
            kinds().for_each(|(partition, kind)| post(kafka, partition, kind));
            history.extend(lines.try_iter());
            let verdicts = BTreeSet::from_iter(history.iter().map(|line| (line.0, &line.3)));
            (verdicts.len() == 9).then_some(())
        });
        eventually(&mut admin, |admin| is_drained(admin, &group));

        // Stopped with a fetch waiting, it takes on jobs that it never sees.
        kill_process(Pid::from_child(&workers[0].0), Signal::STOP).unwrap();
        (0..5).flat_map(|_| kinds()).for_each(|(partition, kind)| post(kafka, partition, kind));
        drop(workers.remove(0));
        (0..5).flat_map(|_| kinds()).for_each(|(partition, kind)| post(kafka, partition, kind));
        eventually(&mut admin, |admin| is_drained(admin, &group));
        kill_process(Pid::from_child(&workers[0].0), Signal::INT).unwrap();
        assert!(workers[0].0.wait().unwrap().success());
        drop((workers, sender));
        history.extend(lines);

        for job in &jobs {
            let mut seen =
                Vec::from_iter(history.iter().filter(|line| line.1 == *job).map(|line| (line.2, &*line.3)));
            seen.sort_unstable();
            let is_right = matches!(
                (&job[..3], &seen[..]),
                ("bad", [(_, "reject")])
                    | ("goo", [(_, "accept")])
                    | ("fla", [(1, "release"), (2.., "accept")] | [(2.., "accept")])
            );
            assert!(is_right, "{job}: {seen:?}");
        }
        let inherited = history.iter().filter(|line| line.1.starts_with("good") && line.2 > 1).count();
        println!(
            "{} jobs in {} deliveries; {inherited} good ones came back from the killed worker",
            jobs.len(),
            history.len()
        );
    });
}
