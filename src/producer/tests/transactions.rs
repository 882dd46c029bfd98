//! Broker 2 coordinates, and the producer is 7.

use TransactionState::*;

use super::*;
use crate::client::tests::brokers::address;
use crate::common::{GroupMetadata, GroupOffsets, NodeId, TopicPartition};
use crate::protocol::{Message, Request as Api};

const MOMENT: Duration = Duration::from_micros(1);

fn uninitialized(level: i16, test: impl Fn(&mut Rig<'_>)) {
    cold(eager().transactional_id("id").delivery_timeout(40 * SECOND), |rig| {
        let mut brokers = rig.world.brokers();
        for (key, newest) in [(10, 6), (22, 5), (24, 5), (25, 4), (26, 5), (28, 6)] {
            brokers.versions.insert(ApiKey(key), (0, newest));
            brokers.held.insert(ApiKey(key));
        }
        brokers.transaction_version = level;
        drop(brokers);
        test(rig);
    });
}

/// At epoch 0.
fn open(level: i16, test: impl Fn(&mut Rig<'_>)) {
    uninitialized(level, |rig| {
        _ = rig.producer.init_transactions().unwrap();
        rig.serve_init(0, ErrorCode::NONE);
        assert_eq!(rig.results(), ["ok"]);
        rig.producer.begin_transaction().unwrap();
        test(rig);
    });
}

fn offsets(offset: i64, generation: i32) -> GroupOffsets {
    let group = GroupMetadata {
        group_id: "g".into(),
        member_id: "me".into(),
        generation,
        instance_id: Some("one".into()),
    };
    GroupOffsets {
        group,
        offsets: [(TopicPartition::new("in", 0), offset.into())].into(),
        marks: Default::default(),
    }
}

impl Rig<'_> {
    fn unanswered(&mut self, api: ApiKey) -> Option<Seen> {
        self.pass(MOMENT);
        self.world.brokers().unanswered(api)
    }

    /// Waits up to 3 s for a request, and serves each search for a coordinator meanwhile.
    #[track_caller]
    fn expect(&mut self, api: ApiKey) -> Seen {
        for _ in 0..3000 {
            if let Some(seen) = self.unanswered(api) {
                return seen;
            } else if let Some(search) = self.unanswered(ApiKey::FIND_COORDINATOR) {
                let found =
                    FindCoordinatorResponse::default().node_id(NodeId(2)).host(address(2).ip().to_string());
                self.world.brokers().answer(&search, &found.port(9092));
            }
            self.pass(MS);
        }
        panic!("no {api} came");
    }

    #[track_caller]
    fn serve<R: Api>(&mut self, response: &impl Message) -> (R, Seen) {
        let seen = self.expect(R::KEY);
        self.world.brokers().answer(&seen, response);
        self.pass(MOMENT);
        (seen.decode(), seen)
    }

    #[track_caller]
    fn serve_init(&mut self, epoch: i16, code: ErrorCode) -> InitProducerIdRequest {
        self.serve(&InitProducerIdResponse::default().producer_id(7).producer_epoch(epoch).error_code(code)).0
    }

    #[track_caller]
    fn serve_add(&mut self, code: ErrorCode) -> Seen {
        let result = AddPartitionsToTxnPartitionResult::default().partition_error_code(code);
        let topic = AddPartitionsToTxnTopicResult::default().results_by_partition(vec![result]);
        self.serve::<AddPartitionsToTxnRequest>(
            &AddPartitionsToTxnResponse::default().results_by_topic_v3_and_below(vec![topic]),
        )
        .1
    }

    #[track_caller]
    fn serve_offsets(&mut self, code: ErrorCode) -> (TxnOffsetCommitRequest, Seen) {
        let topic = TxnOffsetCommitTopicResponse::default()
            .partitions(vec![OffsetCommitPartitionResponse::default().error_code(code)]);
        self.serve(&TxnOffsetCommitResponse::default().topics(vec![topic]))
    }

    /// Gives whether it commits, and its version. Under KIP-890 the next epoch is 1.
    #[track_caller]
    fn serve_end(&mut self, code: ErrorCode) -> (bool, i16) {
        let (request, seen) = self.serve::<EndTxnRequest>(
            &EndTxnResponse::default().error_code(code).producer_id(7).producer_epoch(1),
        );
        (request.committed, seen.header.api_version)
    }

    /// Sends one record, adds its partition if that is asked for, and gives its request.
    #[track_caller]
    fn write(&mut self, number: u64) -> Request {
        self.send("one", 0, number);
        self.pass(SECOND);
        if self.unanswered(ApiKey::ADD_PARTITIONS_TO_TXN).is_some() {
            self.serve_add(ErrorCode::NONE);
        }
        self.request()
    }

    #[track_caller]
    fn store(&mut self, number: u64) -> (i16, i32, Vec<u64>) {
        let request = self.write(number);
        self.answer(&request, stored(0));
        request.numbering()
    }

    /// How each operation has ended, as what the caller must do.
    fn results(&mut self) -> Vec<&'static str> {
        let brief = |event| match event {
            Event::Transaction { result, .. } => Some(match result {
                Ok(()) => "ok",
                Err(TransactionError::Retry(_)) => "retry",
                Err(TransactionError::Abort(_)) => "abort",
                Err(TransactionError::Fatal { may_have_committed: true, .. }) => "unknown",
                Err(_) => "close",
            }),
            _ => None,
        };
        self.events().into_iter().filter_map(brief).collect()
    }
}

/// TXN-1, TXN-2
#[test]
fn init_finds_the_coordinator_and_waits_for_the_last_transaction_and_nothing_may_come_before_it() {
    uninitialized(1, |rig| {
        assert_eq!(rig.send_sized("one", 0, 0, 8), Err(SendError::NotInTransaction(Uninitialized)));
        assert_says(&rig.producer.begin_transaction().unwrap_err(), &["needs init_transactions"]);
        _ = rig.producer.init_transactions().unwrap();
        let request = rig.serve_init(-1, ErrorCode::CONCURRENT_TRANSACTIONS);
        assert_eq!(
            (request.transactional_id.as_deref(), request.transaction_timeout_ms, request.producer_id),
            (Some("id"), 60_000, -1)
        );
        assert_eq!(
            rig.world.brokers().last(ApiKey::FIND_COORDINATOR).decode::<FindCoordinatorRequest>().key_type,
            1
        );
        rig.serve_init(-1, ErrorCode::TRANSACTIONAL_ID_AUTHORIZATION_FAILED);
        assert_eq!(rig.results(), ["retry"]);
        _ = rig.producer.init_transactions().unwrap();
        rig.serve_init(0, ErrorCode::NONE);
        assert_eq!(
            (rig.results(), rig.send_sized("one", 0, 0, 8)),
            (vec!["ok"], Err(SendError::NotInTransaction(Ready)))
        );
        assert!(matches!(rig.producer.commit_transaction(), Err(TransactionError::WrongState(Ready))));
        assert_eq!((rig.pass(SECOND) < 3, rig.pass(100 * SECOND)), (true, 1));
    });
    assert_says(
        &Producer::new(config().transactional_id("id").acks(Acks::Leader)).unwrap_err(),
        &["transactional_id and idempotence"],
    );
}

/// TXN-3, TXN-4, TXN-6, TXN-10, TXN-11
#[test]
fn the_first_protocol_adds_then_writes_then_ends_and_its_sequences_run_on() {
    open(1, |rig| {
        rig.send("one", 0, 0);
        _ = rig.producer.commit_transaction().unwrap();
        let [busy, moved] =
            [ErrorCode::CONCURRENT_TRANSACTIONS, ErrorCode::NOT_COORDINATOR].map(|code| rig.serve_add(code));
        assert!(moved.at - busy.at < 22 * MS && rig.requests().is_empty());
        assert_eq!(
            (
                rig.serve_add(ErrorCode::NONE).header.api_version,
                rig.world.brokers().seen(ApiKey::FIND_COORDINATOR).len()
            ),
            (3, 2)
        );
        let request = rig.request();
        let produce = request.seen.decode::<ProduceRequest>();
        assert!(produce.transactional_id.unwrap() == "id" && request.batches[0].stamp.unwrap().transactional);
        assert_eq!((request.seen.header.api_version, rig.unanswered(ApiKey::END_TXN).is_some()), (11, false));
        rig.answer(&request, stored(0));
        assert_eq!((rig.serve_end(ErrorCode::NONE), rig.results()), ((true, 4), vec!["ok"]));
    });
    open(1, |rig| {
        for number in 0..2 {
            assert_eq!(rig.store(number), (0, number as i32, vec![number]));
            _ = rig.producer.abort_transaction().unwrap();
            rig.serve_end(ErrorCode::NONE);
            rig.producer.begin_transaction().unwrap();
        }
        assert_eq!(rig.world.brokers().seen(ApiKey::ADD_PARTITIONS_TO_TXN).len(), 2);
    });
}

/// TXN-5, TXN-11, TXN-12
#[test]
fn offsets_go_with_the_commit_and_a_stale_member_must_abort() {
    for (level, version) in [(1, 4), (2, 5)] {
        open(level, |rig| {
            (3..5).for_each(|offset| rig.producer.send_offsets(offsets(offset, offset as i32)).unwrap());
            _ = rig.producer.commit_transaction().unwrap();
            if level == 1 {
                assert_eq!(
                    rig.serve::<AddOffsetsToTxnRequest>(&AddOffsetsToTxnResponse::default()).0.group_id,
                    "g"
                );
            }
            let (request, seen) = rig.serve_offsets(ErrorCode::ILLEGAL_GENERATION);
            assert_eq!(
                (
                    request.generation_id_or_member_epoch,
                    &*request.member_id,
                    request.group_instance_id.as_deref()
                ),
                (3, "me", Some("one"))
            );
            assert_eq!(
                (request.topics[0].partitions[0].committed_offset, seen.header.api_version),
                (4, version)
            );
            assert_eq!(
                rig.world.brokers().last(ApiKey::FIND_COORDINATOR).decode::<FindCoordinatorRequest>().key,
                "g"
            );
            assert!(
                rig.results() == ["abort"]
                    && matches!(rig.producer.commit_transaction(), Err(TransactionError::Abort(_)))
            );
            _ = rig.producer.abort_transaction().unwrap();
            assert_eq!((rig.serve_end(ErrorCode::NONE), rig.results()), ((false, version), vec!["ok"]));
        });
    }
}

/// TXN-6, TXN-7
#[test]
fn a_record_that_is_refused_at_once_fails_the_commit_and_an_empty_transaction_ends_locally() {
    open(1, |rig| {
        assert!(matches!(rig.send_sized("one", 0, 0, 2 << 20), Err(SendError::TooLarge { .. })));
        assert_says(&rig.producer.commit_transaction().unwrap_err(), &["abort it", "too large"]);
        assert_eq!(rig.send_sized("one", 0, 0, 8), Err(SendError::NotInTransaction(AbortableError)));
        rig.producer.abort_transaction_and_wait(MS).unwrap();
        rig.producer.begin_transaction().unwrap();
        rig.producer.commit_transaction_and_wait(MS).unwrap();
        assert!(rig.world.brokers().seen(ApiKey::END_TXN).is_empty());
    });
}

/// TXN-7, PRO-29
#[test]
fn an_abort_or_a_close_fails_what_was_never_sent_and_waits_for_the_rest() {
    for closes in [false, true] {
        open(1, |rig| {
            let sent = rig.write(0);
            rig.send("one", 0, 1);
            if closes {
                rig.producer.close(HOUR)
            } else {
                _ = rig.producer.abort_transaction().unwrap()
            }
            rig.answer(&sent, refused(ErrorCode::NOT_ENOUGH_REPLICAS));
            let retry = rig.request();
            assert!(retry.numbers() == [0] && rig.unanswered(ApiKey::END_TXN).is_none());
            rig.answer(&retry, stored(0));
            assert_eq!(rig.endings(), [(0, at(0)), (1, End::Failed(NotWritten, None))]);
            assert_eq!((rig.serve_end(ErrorCode::NONE).0, rig.events().len()), (false, 1));
        });
    }
}

#[test]
fn txn_8_a_commit_that_times_out_goes_on_and_only_the_same_call_may_follow() {
    open(2, |rig| {
        rig.store(0);
        assert!(matches!(rig.producer.commit_transaction_and_wait(SECOND), Err(TransactionError::Retry(_))));
        rig.serve_end(ErrorCode::NONE);
        assert!(matches!(rig.producer.abort_transaction(), Err(TransactionError::WrongState(Committing))));
        assert!(rig.producer.begin_transaction().is_err() && rig.results().is_empty());
        rig.producer.commit_transaction_and_wait(Duration::ZERO).unwrap();
        rig.producer.begin_transaction().unwrap();
    });
}

/// TXN-8, TXN-15, TXN-16
#[test]
fn a_commit_whose_answer_was_lost_is_never_reported_as_aborted() {
    use ErrorCode as Code;
    for (code, at_first, after_a_loss) in [
        (Code::NONE, "ok", "ok"),
        (Code::TRANSACTION_ABORTABLE, "abort", "unknown"),
        (Code::INVALID_TXN_STATE, "abort", "unknown"),
        (Code::PRODUCER_FENCED, "close", "unknown"),
        (Code::INVALID_PRODUCER_ID_MAPPING, "close", "unknown"),
        (Code::UNKNOWN_SERVER_ERROR, "unknown", "unknown"),
    ] {
        for (is_lost, result) in [(false, at_first), (true, after_a_loss)] {
            open(2, |rig| {
                rig.store(0);
                _ = rig.producer.commit_transaction().unwrap();
                if is_lost {
                    rig.expect(ApiKey::END_TXN);
                    rig.world.brokers().drop_connections(2);
                }
                assert_eq!((rig.serve_end(code).0, rig.results()), (true, vec![result]), "{code}");
            });
        }
    }
    open(2, |rig| {
        rig.store(0);
        _ = rig.producer.commit_transaction().unwrap();
        rig.producer.close(SECOND);
        rig.pass(2 * SECOND);
        assert_eq!(rig.results(), ["unknown"]);
    });
}

#[test]
fn a_second_init_and_a_begin_after_a_close_say_what_is_wrong() {
    open(2, |rig| {
        _ = rig.producer.abort_transaction().unwrap();
        rig.pass(SECOND);
        assert_says(&rig.producer.init_transactions().unwrap_err(), &["is initialized"]);
        rig.producer.close(SECOND);
        for _ in ["closing", "closed"] {
            let error = rig.producer.begin_transaction().unwrap_err();
            assert_eq!(error.to_string(), "this call cannot succeed: the producer was closed first");
            rig.pass(2 * SECOND);
        }
    });
}

#[test]
fn under_the_first_protocol_a_new_epoch_keeps_an_unanswered_end_out_of_the_next_transaction() {
    open(1, |rig| {
        rig.store(0);
        _ = rig.producer.commit_transaction().unwrap();
        rig.expect(ApiKey::END_TXN);
        rig.world.brokers().drop_connections(2);
        assert_eq!((rig.serve_end(ErrorCode::NONE).0, rig.results()), (true, vec!["ok"]));
        rig.producer.begin_transaction().unwrap();
        assert!(!rig.serve_end(ErrorCode::INVALID_TXN_STATE).0);
        assert_eq!(rig.serve_init(1, ErrorCode::NONE).producer_id, 7);
        assert_eq!(rig.store(1), (1, 0, vec![1]));
    });
}

/// The transaction has committed, and an unanswered AddPartitionsToTxn of it may yet begin another.
fn after_a_straggler(test: impl Fn(&mut Rig<'_>)) {
    open(1, |rig| {
        rig.send("one", 0, 0);
        rig.expect(ApiKey::ADD_PARTITIONS_TO_TXN);
        rig.world.brokers().drop_connections(2);
        rig.serve_add(ErrorCode::NONE);
        rig.store_all();
        rig.events();
        _ = rig.producer.commit_transaction().unwrap();
        assert_eq!((rig.serve_end(ErrorCode::NONE).0, rig.results()), (true, vec!["ok"]));
        test(rig);
    });
}

#[test]
fn a_transaction_that_a_delayed_request_has_begun_is_aborted_before_the_epoch_is_bumped() {
    after_a_straggler(|rig| {
        assert!(!rig.serve_end(ErrorCode::NONE).0);
        rig.serve_init(0, ErrorCode::CONCURRENT_TRANSACTIONS);
        rig.serve_init(1, ErrorCode::NONE);
        rig.producer.begin_transaction().unwrap();
        assert_eq!(rig.store(1), (1, 0, vec![1]));
    });
}

#[test]
fn a_bump_that_meets_an_open_transaction_all_the_same_names_that_as_the_cause() {
    after_a_straggler(|rig| {
        rig.serve_end(ErrorCode::INVALID_TXN_STATE);
        rig.serve_init(0, ErrorCode::CONCURRENT_TRANSACTIONS);
        rig.serve_init(0, ErrorCode::PRODUCER_FENCED);
        let error = rig.producer.begin_transaction().unwrap_err();
        assert_says(&error, &["PRODUCER_FENCED", "met an open transaction", "a new producer can go on"]);
    });
}

#[test]
fn a_producer_that_is_fenced_before_its_bump_leaves_the_newer_ones_transaction_alone() {
    after_a_straggler(|rig| {
        rig.serve_end(ErrorCode::PRODUCER_FENCED);
        rig.pass(SECOND);
        assert!(rig.unanswered(ApiKey::INIT_PRODUCER_ID).is_none());
        assert_says(&rig.producer.begin_transaction().unwrap_err(), &["a newer producer"]);
    });
}

/// TXN-9, TXN-10, TXN-12, TXN-13, TXN-15
#[test]
fn a_failed_batch_is_fatal_or_takes_an_abort_and_a_new_epoch() {
    use ErrorCode as Code;
    for code in [
        Code::PRODUCER_FENCED,
        Code::INVALID_PRODUCER_ID_MAPPING,
        Code::TRANSACTIONAL_ID_AUTHORIZATION_FAILED,
    ] {
        open(2, |rig| {
            let request = rig.write(0);
            rig.answer(&request, refused(code));
            assert!(matches!(
                rig.producer.abort_transaction(),
                Err(TransactionError::Fatal { may_have_committed: false, .. })
            ));
        });
    }
    let codes = [
        Code::INVALID_PRODUCER_EPOCH,
        Code::INVALID_TXN_STATE,
        Code::OUT_OF_ORDER_SEQUENCE_NUMBER,
        Code::TRANSACTION_ABORTABLE,
    ];
    for (code, level) in codes.into_iter().flat_map(|code| [(code, 1), (code, 2)]) {
        open(level, |rig| {
            let request = rig.write(0);
            assert_eq!(request.seen.header.api_version, if level == 2 { 13 } else { 11 });
            rig.answer(&request, refused(Code::CONCURRENT_TRANSACTIONS));
            let retry = rig.request();
            rig.answer(&retry, refused(code));
            assert_eq!(rig.producer.transaction_state(), Some(AbortableError));
            _ = rig.producer.abort_transaction().unwrap();
            assert!(!rig.serve_end(Code::NONE).0);
            if level == 1 {
                let bump = rig.serve_init(1, Code::NONE);
                assert_eq!((bump.producer_id, bump.producer_epoch), (7, 0));
            }
            rig.producer.begin_transaction().unwrap();
            assert_eq!(rig.store(1), (1, 0, vec![1]));
            assert_eq!(rig.world.brokers().seen(ApiKey::ADD_PARTITIONS_TO_TXN).is_empty(), level == 2);
        });
    }
}

/// TXN-9, TXN-15
#[test]
fn from_the_coordinator_a_bad_epoch_is_fatal_and_so_is_an_abort_that_is_called_abortable() {
    for (code, state) in [
        (ErrorCode::INVALID_PRODUCER_EPOCH, FatalError),
        (ErrorCode::TOPIC_AUTHORIZATION_FAILED, AbortableError),
    ] {
        open(1, |rig| {
            rig.send("one", 0, 0);
            rig.serve_add(code);
            assert_says(&rig.failure(), &["not written", &code.to_string()]);
            assert_eq!(rig.producer.transaction_state(), Some(state));
        });
    }
    open(2, |rig| {
        rig.store(0);
        _ = rig.producer.abort_transaction().unwrap();
        rig.serve_end(ErrorCode::TRANSACTION_ABORTABLE);
        assert_eq!(rig.results(), ["close"]);
    });
}

#[test]
fn txn_14_the_protocol_changes_only_between_transactions_and_under_a_new_epoch() {
    open(1, |rig| {
        rig.store(0);
        rig.world.brokers().transaction_version = 2;
        rig.world.brokers().drop_connections(0);
        rig.pass(SECOND);
        let request = rig.write(1);
        rig.answer(&request, stored(1));
        _ = rig.producer.commit_transaction().unwrap();
        assert_eq!((request.seen.header.api_version, rig.serve_end(ErrorCode::NONE)), (11, (true, 4)));
        rig.serve_init(1, ErrorCode::NONE);
        rig.producer.begin_transaction().unwrap();
        let request = rig.write(2);
        assert_eq!((request.seen.header.api_version, request.numbering()), (13, (1, 0, vec![2])));
    });
}
