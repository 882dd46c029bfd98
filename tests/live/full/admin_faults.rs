//! Admin calls that are under way while the controller, or their coordinator, is killed.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use kloop::Pollable;
use kloop::admin::*;
use kloop::client::Delivery;
use kloop::protocol::ErrorCode;
use kloop::protocol::messages::FindCoordinatorRequest;

use crate::admin::{Scene, eventually};
use crate::cluster::{kafka_cluster, unique, waiting};
use crate::support::PATIENCE;

/// A broker that loses its controller repeats a call, and gives only the second answer.
fn was_repeated(error: &AdminError) -> bool {
    error.code() == Some(ErrorCode::TOPIC_ALREADY_EXISTS)
}

/// Keeps two calls open from before `victim` is killed until some have succeeded since. One has a deadline that the
/// failover outlasts. Gives each call's number and outcome.
fn under_a_kill<K: Send + 'static, V: Send + 'static>(
    admin: &mut Admin,
    victim: &str,
    call: impl Fn(&mut Admin, usize) -> Call<'_, Results<K, V>>,
) -> BTreeMap<usize, Result<(), AdminError>> {
    let (mut open, mut outcomes, mut since_kill, mut started) = (BTreeMap::new(), BTreeMap::new(), 0, 0);
    std::thread::scope(|scope| {
        let mut kill = None;
        while since_kill < 6 || !open.is_empty() {
            while since_kill < 6 && open.len() < 2 {
                let has_long = open.values().any(|&(_, _, timeout, _)| timeout == PATIENCE);
                let timeout = if has_long { Duration::from_millis(700) } else { PATIENCE };
                let ticket = call(admin, started).start_within(timeout).unwrap();
                open.insert(ticket.id(), (ticket, started, timeout, Instant::now() + timeout));
                started += 1;
            }
            if outcomes.len() >= 4 {
                kill.get_or_insert_with(|| scope.spawn(|| kafka_cluster(&["kill", victim])));
            }
            // Calls end only inside a poll, so none may be open after one that began past its deadline.
            let (before, is_dead) = (Instant::now(), kill.as_ref().is_some_and(|kill| kill.is_finished()));
            admin.poll(None).unwrap();
            while let Some(Event::Ended(ending)) = admin.next_event() {
                let (ticket, number, timeout, _) = open.remove(&ending.id()).expect("it ended twice");
                let outcome = ticket.redeem(ending).into_iter().next().unwrap().1.map(drop);
                let is_explained =
                    |it: &AdminError| it.delivery() == Delivery::PerhapsWritten || was_repeated(it);
                assert!(timeout < PATIENCE || outcome.as_ref().err().is_none_or(is_explained), "{outcome:?}");
                since_kill += usize::from(is_dead && outcome.is_ok());
                outcomes.insert(number, outcome);
            }
            assert!(open.values().all(|&(.., deadline)| deadline > before));
        }
    });
    kafka_cluster(&["up", victim]);
    waiting(|kafka| {
        let topic = kafka.create_topic("recovered", 3);
        kafka.await_in_sync(&topic);
    });
    println!(
        "{} calls, of which {} failed",
        outcomes.len(),
        outcomes.values().filter(|it| it.is_err()).count()
    );
    outcomes
}

#[test]
#[ignore = "kills brokers: run scripts/test --full"]
fn a_call_ends_once_and_in_time_while_the_controller_is_killed() {
    let (mut scene, prefix) = (Scene::real(), unique("doomed"));
    let controller = scene.ask_java("controller");
    let topic = |number: usize| NewTopic::new(format!("{prefix}-{number}")).replication_factor(2);
    for (number, outcome) in
        under_a_kill(&mut scene.admin, &controller, |admin, number| admin.create_topics([topic(number)]))
    {
        let question = format!("partitions {prefix}-{number}");
        match outcome {
            Ok(()) => scene.java_sees(&question, "1"),
            Err(error) if was_repeated(&error) => scene.java_sees(&question, "1"),
            Err(error) if error.delivery() == Delivery::NotWritten => {
                scene.java_sees(&question, "UnknownTopicOrPartitionException")
            }
            Err(_) => {}
        }
    }
}

#[test]
#[ignore = "kills brokers: run scripts/test --full"]
fn a_call_ends_once_and_in_time_while_its_coordinator_is_killed() {
    let (mut scene, group) = (Scene::real(), unique("doomed"));
    let partition = TopicPartition::new(scene.create(|topic| topic.partitions(1)), 0);
    let coordinator = eventually(&mut scene.admin, |admin| {
        let found =
            admin.send(NodeId(0), FindCoordinatorRequest::default().key(&*group)).wait(PATIENCE).unwrap();
        found.error_code.into_result().ok().map(|()| found.node_id.to_string())
    });
    let outcomes = under_a_kill(&mut scene.admin, &coordinator, |admin, number| {
        admin.alter_group_offsets(&group, [(partition.clone(), number as i64)])
    });
    let stored = scene.ask_java(&format!("offsets {group}"));
    let stored = stored.trim_start_matches("[0=").trim_end_matches(']').parse::<usize>().unwrap();
    assert!(
        outcomes[&stored].as_ref().err().is_none_or(|error| error.delivery() == Delivery::PerhapsWritten)
    );
}
