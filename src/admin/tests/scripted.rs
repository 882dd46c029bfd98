//! Against answers that no broker here would give.

use super::*;
use crate::client::tests::{World, both_ways, config};
use crate::protocol::Message;
use crate::protocol::messages::*;
use crate::security::ScramHash;

fn admin_of(world: &World, held: &[ApiKey]) -> Admin {
    let mut brokers = world.brokers();
    brokers.metadata.controller_id = NodeId(1);
    for &api in held {
        brokers.versions.insert(api, (0, 9));
        brokers.held.insert(api);
    }
    Admin::on_host(world.sim.host(), config().into()).unwrap()
}

/// Gives the broker that was asked.
fn answer<M: Message>(world: &World, admin: &mut Admin, api: ApiKey, response: &M) -> u8 {
    world.pass(admin, SECOND);
    let seen = world.brokers().last(api);
    world.brokers().answer(&seen, response);
    seen.broker
}

fn result<T: 'static>(world: &World, admin: &mut Admin, ticket: &Ticket<T>) -> T {
    world.pass(admin, SECOND);
    admin.take_result(ticket).unwrap()
}

#[test]
fn a_call_that_changes_things_sends_nothing_for_an_empty_list() {
    both_ways(|world| {
        let mut admin = admin_of(world, &[]);
        let (names, partitions) = (Vec::<String>::new, Vec::<TopicPartition>::new);
        let sizes = [
            admin.create_topics([]).wait(WAIT).len(),
            admin.delete_topics(names()).wait(WAIT).len(),
            admin.add_partitions([]).wait(WAIT).len(),
            admin.delete_records([]).wait(WAIT).len(),
            admin.elect_leaders(ElectionType::Unclean, partitions()).wait(WAIT).len(),
            admin.alter_reassignments(Vec::<(_, Vec<NodeId>)>::new()).wait(WAIT).len(),
            admin.cancel_reassignments(partitions()).wait(WAIT).len(),
            admin.alter_configs([]).wait(WAIT).len(),
            admin.delete_groups(names()).wait(WAIT).len(),
            admin.remove_members("g", []).wait(WAIT).len(),
            admin.alter_group_offsets("g", Vec::<(_, i64)>::new()).wait(WAIT).len(),
            admin.delete_group_offsets("g", partitions()).wait(WAIT).len(),
            admin.delete_share_group_offsets("g", names()).wait(WAIT).len(),
            admin.create_acls([]).wait(WAIT).len(),
            admin.delete_acls(Vec::<AclFilter>::new()).wait(WAIT).len(),
            admin.alter_quotas([]).wait(WAIT).len(),
            admin.set_scram_credentials([]).wait(WAIT).len(),
            admin.delete_scram_credentials(Vec::<(String, ScramHash)>::new()).wait(WAIT).len(),
        ];
        world.pass(&mut admin, SECOND);
        assert_eq!(sizes, [0; 18]);
        assert!(
            world
                .brokers()
                .apis_seen()
                .iter()
                .all(|api| [ApiKey::API_VERSIONS, ApiKey::METADATA].contains(api))
        );
    });
}

#[test]
fn an_item_that_the_response_leaves_out_fails_and_the_brokers_words_are_escaped() {
    both_ways(|world| {
        let mut admin = admin_of(world, &[ApiKey::CREATE_TOPICS]);
        let ticket = admin.create_topics(["a", "b", "c"].map(NewTopic::new)).start().unwrap();
        let named = |name: &str| CreatedTopic::default().name(name);
        let refused = named("b").error_code(ErrorCode::POLICY_VIOLATION).error_message("no\n\u{1b}way");
        let response = CreateTopicsResponse::default().topics(vec![named("z"), refused, named("a")]);
        assert_eq!(answer(world, &mut admin, ApiKey::CREATE_TOPICS, &response), 1);
        let results = result(world, &mut admin, &ticket);
        assert!(results["a"].is_ok() && results.len() == 3);
        assert_says(results["b"].as_ref().unwrap_err(), &["POLICY_VIOLATION", r"no\n\u{1b}way"]);
        assert_says(results["c"].as_ref().unwrap_err(), &["leaves it out", "may have taken effect"]);
    });
}
