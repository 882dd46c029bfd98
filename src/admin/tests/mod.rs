//! The admin client in the simulator: its routing, retries and deadlines. `tests/live/admin` has each call's meaning.

mod scripted;

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use super::*;
use crate::client::Delivery;
use crate::client::tests::{SECOND, assert_says};
use crate::common::lock;
use crate::protocol::messages::{CreateTopicsRequest, MetadataRequest};
use crate::protocol::{ApiKey, ErrorCode};
use crate::testkit::sim::{Conditions, Drive, Sim};
use crate::testkit::tests::{client_config, start_cluster};
use crate::testkit::{ClusterConfig, Effect, EmbeddedCluster, Fault};

const WAIT: Duration = Duration::from_secs(20);

fn start(seed: u64) -> (Sim, Arc<Mutex<EmbeddedCluster>>, Admin) {
    let sim = Sim::new(seed, Conditions { max_chunk: Some(200), ..Conditions::PERFECT });
    let cluster = start_cluster(&sim, ClusterConfig::new());
    let admin = Admin::on_host(sim.host(), client_config().into()).unwrap();
    (sim, cluster, admin)
}

fn t(index: i32) -> TopicPartition {
    TopicPartition::new("t", index)
}

fn codes<K, V>(results: &Results<K, V>) -> Vec<ErrorCode> {
    results
        .values()
        .map(|result| result.as_ref().map_or_else(|it| it.code().unwrap(), |_| ErrorCode::NONE))
        .collect()
}

/// For a call with one item.
fn outcome_of<K: Send + 'static, V: Send + 'static>(
    call: Call<'_, Results<K, V>>,
) -> Call<'_, Result<(), AdminError>> {
    Call { admin: call.admin, task: call.task.map(|results| results.into_only().map(drop)) }
}

#[test]
fn a_passing_error_is_retried_at_the_controller_a_coordinator_and_a_leader() {
    let (_sim, cluster, mut admin) = start(1);
    for (api, code) in [
        (ApiKey::CREATE_TOPICS, ErrorCode::NOT_CONTROLLER),
        (ApiKey::FIND_COORDINATOR, ErrorCode::COORDINATOR_NOT_AVAILABLE),
        (ApiKey::OFFSET_COMMIT, ErrorCode::NOT_COORDINATOR),
        (ApiKey::LIST_OFFSETS, ErrorCode::NOT_LEADER_OR_FOLLOWER),
    ] {
        lock(&cluster).inject(Fault::new(api, Effect::Error(code)).times(4));
    }
    admin.create_topics([NewTopic::new("new")]).wait(WAIT).all().unwrap();
    admin.alter_group_offsets("g", [(t(0), 0), (t(2), 0)]).wait(WAIT).all().unwrap();
    let lags = admin.group_lag("g").wait(WAIT).unwrap().all().unwrap();
    assert!(lags.keys().eq(&[t(0), t(2)]) && lags.values().all(|lag| lag.lag == Some(0)));
    assert!(lock(&cluster).leader("new", 0).is_some());
}

#[test]
fn offsets_are_altered_once_a_rebalance_has_ended() {
    let (_sim, cluster, mut admin) = start(1);
    let rebalancing = Effect::Error(ErrorCode::REBALANCE_IN_PROGRESS);
    lock(&cluster).inject(Fault::new(ApiKey::OFFSET_COMMIT, rebalancing).times(3));
    admin.alter_group_offsets("g", [(t(0), 7)]).wait(WAIT).all().unwrap();
    assert_eq!(lock(&cluster).committed_offset("g", "t", 0), Some(7));
}

#[test]
fn a_named_broker_is_waited_for_while_it_restarts() {
    let (sim, cluster, mut admin) = start(1);
    lock(&cluster).stop_node(NodeId(1)).unwrap();
    let ticket = admin.send(NodeId(1), MetadataRequest::default()).start().unwrap();
    let back_at = sim.now() + 10 * SECOND;
    while sim.now() < back_at + 5 * SECOND {
        if sim.now() >= back_at {
            lock(&cluster).start_node(NodeId(1)).unwrap();
        }
        sim.drive(Drive::Waiting, &mut admin, SECOND);
    }
    assert_eq!(admin.take_result(&ticket).unwrap().unwrap().controller_id, NodeId(1));
}

#[test]
fn the_group_whose_id_is_empty_is_looked_up_like_any_other() {
    let (_sim, cluster, mut admin) = start(1);
    admin.alter_group_offsets("", [(t(0), 7)]).wait(WAIT).all().unwrap();
    assert_eq!(lock(&cluster).committed_offset("", "t", 0), Some(7));
}

#[test]
fn a_change_whose_answer_was_lost_says_that_it_may_have_been_made() {
    let (_sim, cluster, mut admin) = start(1);
    lock(&cluster).inject(Fault::new(ApiKey::CREATE_TOPICS, Effect::DropResponse));
    let lost = admin.create_topics([NewTopic::new("new")]).wait(WAIT).all().unwrap_err();
    assert_says(&lost, &["\"new\"", "TOPIC_ALREADY_EXISTS", "may have taken effect"]);
    let plain = admin.create_topics([NewTopic::new("new")]).wait(WAIT).all().unwrap_err().error;
    assert_eq!((lost.error.delivery(), plain.delivery()), (Delivery::PerhapsWritten, Delivery::NotWritten));
}

#[test]
fn a_raw_request_goes_to_its_broker_once() {
    let (_sim, cluster, mut admin) = start(1);
    assert_eq!(
        admin.send(NodeId(2), MetadataRequest::default()).wait(WAIT).unwrap().controller_id,
        NodeId(2)
    );
    lock(&cluster).inject(Fault::new(ApiKey::CREATE_TOPICS, Effect::DropResponse));
    let error = admin.send(NodeId(1), CreateTopicsRequest::default()).wait(WAIT).unwrap_err();
    assert!(
        matches!(error.kind(), AdminErrorKind::Request(_)) && error.delivery() == Delivery::PerhapsWritten
    );
    let error = admin.send(NodeId(9), MetadataRequest::default()).wait(WAIT).unwrap_err();
    assert_eq!(error.code(), Some(ErrorCode::BROKER_NOT_AVAILABLE));
}

#[test]
fn an_item_that_cannot_be_sent_or_has_no_leader_fails_alone() {
    let (sim, cluster, mut admin) = start(1);
    let twice = [NewTopic::new("twice").partitions(1), NewTopic::new("twice").partitions(2)];
    lock(&cluster).cap_version(ApiKey::CREATE_TOPICS, 4);
    let topics = twice
        .into_iter()
        .chain([NewTopic::new("x".repeat(40_000)), NewTopic::new("lone").replicas([[NodeId(1)]])]);
    let results = admin.create_topics(topics).wait(WAIT);
    assert!(results["lone"].is_ok() && results.failures().count() == 2);
    assert_says(results["twice"].as_ref().unwrap_err(), &["names it twice"]);

    lock(&cluster).stop_node(NodeId(1)).unwrap();
    let (lone, started) = (TopicPartition::new("lone", 0), sim.now());
    let results = admin.delete_records([(lone.clone(), 0), (t(1), 0), (t(2), -1), (t(9), 0)]).wait(WAIT);
    assert!(results[&t(1)].is_ok() && sim.now() - started == WAIT);
    assert_says(results[&lone].as_ref().unwrap_err(), &["timed out after 20s", "LEADER_NOT_AVAILABLE"]);
    assert_says(results[&t(2)].as_ref().unwrap_err(), &["negative"]);
    assert_says(results[&t(9)].as_ref().unwrap_err(), &["UNKNOWN_TOPIC_OR_PARTITION"]);
}

#[test]
fn a_broker_that_is_too_old_is_said_to_be() {
    let (sim, cluster, mut admin) = start(1);
    lock(&cluster).cap_version(ApiKey::ELECT_LEADERS, 0);
    lock(&cluster).cap_version(ApiKey::FIND_COORDINATOR, 2);
    lock(&cluster).cap_version(ApiKey::LIST_TRANSACTIONS, -1);
    let unclean =
        admin.elect_leaders(ElectionType::Unclean, [t(0), t(1)]).wait(WAIT).all().unwrap_err().error;
    let (started, absent) = (sim.now(), admin.list_transactions().wait(WAIT).unwrap_err());
    assert!(unclean.is_unsupported() && absent.is_unsupported() && sim.now() - started < SECOND);
    assert_says(&absent, &["too old", "ListTransactions"]);
    // Such a broker finds one coordinator at a time.
    assert_eq!(codes(&admin.delete_groups(["a", "b", "c"]).wait(WAIT)), [ErrorCode::GROUP_ID_NOT_FOUND; 3]);
}

#[test]
fn a_list_names_the_broker_whose_part_is_missing() {
    let (_sim, cluster, mut admin) = start(1);
    let groups = Vec::from_iter((0..9).map(|number| format!("g{number}")));
    groups
        .iter()
        .for_each(|group| _ = admin.alter_group_offsets(group, [(t(0), 0)]).wait(WAIT).all().unwrap());
    assert!(admin.list_groups().wait(WAIT).unwrap().all().unwrap().keys().eq(&groups));
    let refusal = Effect::Error(ErrorCode::UNKNOWN_SERVER_ERROR);
    lock(&cluster).inject(Fault::new(ApiKey::LIST_GROUPS, refusal).on_node(NodeId(1)));
    let listing = admin.list_groups().wait(WAIT).unwrap();
    assert!(
        listing
            .found
            .keys()
            .eq(groups.iter().filter(|group| lock(&cluster).coordinator(group) != Some(NodeId(1))))
    );
    assert_eq!(listing.all().unwrap_err().item, NodeId(1));
}

#[test]
fn calls_are_limited_and_a_close_ends_those_that_are_open() {
    let (_sim, cluster, mut admin) = start(1);
    (0..3).for_each(|node| lock(&cluster).stop_node(NodeId(node)).unwrap());
    assert_says(&admin.describe_cluster().wait(SECOND).unwrap_err(), &["timed out", "127.0.0.1:900"]);
    let tickets = Vec::from_iter(std::iter::from_fn(|| admin.describe_cluster().start().ok()));
    assert_says(&admin.describe_cluster().wait(WAIT).unwrap_err(), &["1024 calls are open"]);
    admin.close_and_wait(SECOND).unwrap();
    for ticket in &tickets {
        assert!(matches!(admin.take_result(ticket).unwrap().unwrap_err().kind(), AdminErrorKind::Closed));
    }
    assert!(matches!(admin.next_event(), Some(Event::Closed)) && admin.describe_cluster().start().is_err());
}

#[test]
fn whichever_brokers_stop_each_call_ends_once_in_time_and_tells_the_truth() {
    for seed in 0..200 {
        let ((sim, cluster, mut admin), mut rng) = (start(seed), fastrand::Rng::with_seed(seed));
        let (mut open, mut started, mut made) = (BTreeMap::new(), 0, 0);
        while started < 20 || !open.is_empty() {
            if started < 20 && rng.u8(..4) == 0 {
                started += 1;
                let (name, timeout) = (format!("n{started}"), SECOND / 10 * rng.u32(1..40));
                let call = match started % 2 {
                    0 => outcome_of(admin.create_topics([NewTopic::new(&name)])),
                    _ => outcome_of(admin.alter_group_offsets(&name, [(t(0), 7)])),
                };
                let ticket = call.start_within(timeout).unwrap();
                open.insert(ticket.id(), (ticket, name, sim.now() + timeout));
            }
            let (node, api) =
                (NodeId(rng.i32(0..3)), [ApiKey::CREATE_TOPICS, ApiKey::OFFSET_COMMIT][rng.usize(..2)]);
            match rng.u8(..40) {
                0 => _ = lock(&cluster).stop_node(node),
                1..4 => _ = lock(&cluster).start_node(node),
                4 => lock(&cluster).inject(Fault::new(api, Effect::DropResponse)),
                5 => lock(&cluster).inject(Fault::new(api, Effect::Delay(2 * SECOND))),
                _ => {}
            }
            sim.drive([Drive::Waiting, Drive::Nested][seed as usize % 2], &mut admin, SECOND / 5);
            while let Some(Event::Ended(ending)) = admin.next_event() {
                let (ticket, name, deadline) = open.remove(&ending.id()).expect("it ended twice");
                let mut cluster = lock(&cluster);
                let has_topic = cluster.truncate_log(&name, 0, 0).is_ok();
                let is_made = has_topic || cluster.committed_offset(&name, "t", 0).is_some();
                match ticket.redeem(ending) {
                    Ok(()) => assert!(is_made, "seed {seed}"),
                    Err(error) => assert!(
                        !is_made || error.delivery() == Delivery::PerhapsWritten,
                        "seed {seed}: {error}"
                    ),
                }
                assert!(sim.now() <= deadline, "seed {seed}");
                made += usize::from(is_made);
            }
        }
        assert!(made > 0 && admin.next_event().is_none(), "seed {seed}");
    }
}
