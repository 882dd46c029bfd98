//! [`Brokers`]: routes each request to the part that serves it, and carries what one part has for another.

use std::sync::Arc;
use std::time::Instant;

use super::ClusterConfig;
use super::faults::Faults;
use super::groups::{GroupCoordinator, ShareFetches};
use super::request::{Context, Requester, Responses};
use super::store::{Broker, LogStore, Topics};
use super::transactions::{Participant, TransactionCoordinator};
use crate::common::{NodeId, earliest};
use crate::io::Clock;
use crate::network::KSelector;
use crate::protocol::messages::TxnOffsetCommitRequest;
use crate::protocol::{ErrorCode, Request, VersionRange};
use crate::server::{Call, Router};

pub(super) struct Brokers {
    pub(super) store: LogStore,
    pub(super) groups: GroupCoordinator,
    pub(super) transactions: TransactionCoordinator,
    pub(super) faults: Faults,
    share_fetches: ShareFetches,
    responses: Responses,
    clock: Arc<dyn Clock>,
}

impl Brokers {
    pub(super) fn new(config: &ClusterConfig, nodes: Vec<Broker>, selector: &mut KSelector) -> Self {
        let clock = Arc::clone(selector.clock());
        let topics = Topics::new(nodes, selector.fork_rng());
        Self {
            groups: GroupCoordinator::new(config, Arc::clone(&clock), selector.fork_rng()),
            store: LogStore::new(config, topics, Arc::clone(&clock), selector.fork_rng()),
            transactions: TransactionCoordinator::new(config, Arc::clone(&clock)),
            faults: Faults::default(),
            share_fetches: ShareFetches::default(),
            responses: Responses::default(),
            clock,
        }
    }

    pub(super) fn router() -> Router<Self> {
        Router::new()
            .route(|brokers: &mut Self, call| {
                let context = brokers.context(&call);
                brokers.store.produce(call, context, &mut brokers.transactions, &mut brokers.responses);
            })
            .route(|brokers: &mut Self, call| {
                let context = brokers.context(&call);
                brokers.store.fetch(call, context, &mut brokers.responses);
            })
            .route(by_store(LogStore::metadata))
            .route(by_store(LogStore::list_offsets))
            .route(by_store(LogStore::offset_for_leader_epoch))
            .route(by_store(LogStore::create_topics))
            .route(by_store(LogStore::delete_topics))
            .route(by_store(LogStore::create_partitions))
            .route(by_store(LogStore::delete_records))
            .route(by_store(LogStore::elect_leaders))
            .route(by_store(LogStore::alter_reassignments))
            .route(by_store(LogStore::list_reassignments))
            .route(by_store(LogStore::describe_configs))
            .route(by_store(LogStore::alter_configs))
            .route(by_store(LogStore::replace_configs))
            .route(by_store(LogStore::describe_cluster))
            .route(by_store(LogStore::describe_topic_partitions))
            .route(by_store(LogStore::describe_log_dirs))
            .route(by_store(LogStore::create_acls))
            .route(by_store(LogStore::describe_acls))
            .route(by_store(LogStore::delete_acls))
            .route(by_store(LogStore::describe_producers))
            .route(by_store(LogStore::write_txn_markers))
            .route(at_once(|brokers, request, context| {
                brokers.store.list_config_resources(request, context, brokers.groups.ids())
            }))
            .route(by_store(LogStore::find_coordinator))
            .route(by_groups(GroupCoordinator::list_groups))
            .route(by_groups(GroupCoordinator::describe_groups))
            .route(by_groups(GroupCoordinator::consumer_group_describe))
            .route(by_groups(GroupCoordinator::delete_groups))
            .route(by_groups(GroupCoordinator::offset_delete))
            .route(by_groups(GroupCoordinator::heartbeat))
            .route(by_groups(GroupCoordinator::leave_group))
            .route(by_groups(GroupCoordinator::offset_commit))
            .route(by_groups(GroupCoordinator::offset_fetch))
            .route(by_groups_later(GroupCoordinator::join_group))
            .route(by_groups_later(GroupCoordinator::sync_group))
            .route(by_groups_later(GroupCoordinator::consumer_group_heartbeat))
            .route(by_groups(GroupCoordinator::share_group_describe))
            .route(by_groups(GroupCoordinator::share_acknowledge))
            .route(by_groups(GroupCoordinator::describe_share_offsets))
            .route(by_groups(GroupCoordinator::alter_share_offsets))
            .route(by_groups(GroupCoordinator::delete_share_offsets))
            .route(|brokers: &mut Self, call| {
                let context = brokers.context(&call);
                let response = brokers.groups.share_group_heartbeat(&call, context, brokers.store.topics());
                brokers.responses.send(response, context, call.responder, brokers.clock.now());
            })
            .route(|brokers: &mut Self, call| {
                let context = brokers.context(&call);
                let state = (&mut brokers.groups, brokers.store.topics());
                brokers.share_fetches.fetch(
                    call,
                    context,
                    state,
                    &mut brokers.responses,
                    brokers.clock.now(),
                );
            })
            .route(at_once(|brokers, request: &TxnOffsetCommitRequest, context| {
                brokers.groups.txn_offset_commit(
                    request,
                    context,
                    brokers.store.topics(),
                    &mut brokers.transactions,
                )
            }))
            .route(by_transactions(TransactionCoordinator::init_producer_id))
            // Later versions are for brokers.
            .route_versions(
                VersionRange::of(..=3),
                by_transactions(TransactionCoordinator::add_partitions_to_txn),
            )
            .route(by_transactions(TransactionCoordinator::add_offsets_to_txn))
            .route(by_transactions(TransactionCoordinator::end_txn))
            .route(by_transactions(TransactionCoordinator::list_transactions))
            .route(by_transactions(TransactionCoordinator::describe_transactions))
    }

    pub(super) fn now(&self) -> Instant {
        self.clock.now()
    }

    fn context<R: Request>(&mut self, call: &Call<R>) -> Context {
        let node = NodeId(call.connection.listener.parse().expect("a listener is named after its broker"));
        let effect = self.faults.take(R::KEY, node);
        Context { node, version: call.header.api_version, effect, requester: Requester::of(&call.connection) }
    }

    pub(super) fn set_running(&mut self, node: NodeId, is_running: bool) -> Result<(), ErrorCode> {
        self.store.set_running(node, is_running)?;
        if !is_running {
            self.share_fetches.drop_all_of(node);
        }
        self.groups.move_groups(self.store.topics());
        self.pass_on();
        Ok(())
    }

    /// Gives each part what another has left for it. It follows every request, so the next one sees the effects.
    pub(super) fn pass_on(&mut self) {
        for (participant, marker, writer) in self.transactions.take_markers() {
            match participant {
                Participant::Partition(topic, index) => {
                    self.store.write_marker(&topic, index, marker, writer)
                }
                Participant::Group(group) => {
                    self.groups.settle_offsets(&group, writer.id, marker, self.store.topics())
                }
            }
        }
        if self.store.take_deletions() {
            self.groups.drop_offsets_of_deleted_topics(self.store.topics());
        }
        for reply in self.groups.take_replies() {
            reply.send(&mut self.responses, self.clock.now());
        }
    }

    pub(super) fn run_timers(&mut self) {
        let now = self.clock.now();
        self.transactions.expire(now);
        self.groups.expire_members(now, self.store.topics());
        self.pass_on();
        self.store.advance(now, &mut self.responses);
        self.share_fetches.advance(&mut self.groups, self.store.topics(), &mut self.responses, now);
        self.responses.send_due(now);
    }

    pub(super) fn next_deadline(&self) -> Option<Instant> {
        earliest([
            self.store.next_deadline(),
            self.groups.next_deadline(),
            self.share_fetches.next_deadline(),
            self.transactions.next_deadline(),
            self.responses.next_deadline(),
        ])
    }
}

/// A route for a request whose response never waits for anything.
fn at_once<R: Request>(
    serve: impl Fn(&mut Brokers, &R, Context) -> R::Response,
) -> impl Fn(&mut Brokers, Call<R>) {
    move |brokers, call| {
        let context = brokers.context(&call);
        let response = serve(brokers, &call.request, context);
        brokers.responses.send(response, context, call.responder, brokers.clock.now());
    }
}

fn by_store<R: Request>(
    serve: fn(&mut LogStore, &R, Context) -> R::Response,
) -> impl Fn(&mut Brokers, Call<R>) {
    at_once(move |brokers, request, context| serve(&mut brokers.store, request, context))
}

fn by_groups<R: Request>(
    serve: fn(&mut GroupCoordinator, &R, Context, &Topics) -> R::Response,
) -> impl Fn(&mut Brokers, Call<R>) {
    at_once(move |brokers, request, context| {
        serve(&mut brokers.groups, request, context, brokers.store.topics())
    })
}

/// A route for a request whose response comes through `GroupCoordinator::take_replies`.
fn by_groups_later<R: Request>(
    serve: fn(&mut GroupCoordinator, Call<R>, Context, &Topics),
) -> impl Fn(&mut Brokers, Call<R>) {
    move |brokers, call| {
        let context = brokers.context(&call);
        serve(&mut brokers.groups, call, context, brokers.store.topics());
    }
}

fn by_transactions<R: Request>(
    serve: fn(&mut TransactionCoordinator, &R, Context, &Topics) -> R::Response,
) -> impl Fn(&mut Brokers, Call<R>) {
    at_once(move |brokers, request, context| {
        serve(&mut brokers.transactions, request, context, brokers.store.topics())
    })
}
