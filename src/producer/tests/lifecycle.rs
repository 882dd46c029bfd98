use super::*;
use crate::client::WaitError;

#[test]
fn pro_28_a_flush_waits_for_earlier_records_and_their_pieces_but_not_for_later_ones() {
    cold(config().linger(HOUR / 2), |rig| {
        (0..2).for_each(|number| rig.send("one", 0, number));
        let flush = rig.producer.flush();
        rig.send("missing", 0, 9);
        for result in [refused(ErrorCode::MESSAGE_TOO_LARGE), stored(0), refused(ErrorCode::INVALID_RECORD)] {
            let request = rig.request();
            rig.answer(&request, result);
        }
        assert!(
            matches!(rig.events()[..], [Event::Delivered(_), Event::Failed(_), Event::Flushed { id }] if id == flush)
        );
        rig.send("three", 0, 2);
        rig.pass(SECOND);
        assert!(rig.requests().is_empty(), "the flush is over, so it should linger");
    });
}

#[test]
fn a_flush_of_nothing_ends_at_once_and_a_wait_that_runs_out_says_why() {
    warm(config(), |rig| {
        let flush = rig.producer.flush();
        assert!(matches!(rig.events()[..], [Event::Flushed { id }] if id == flush));
        rig.world.brokers().kill(0);
        rig.send("one", 0, 0);
        assert_says(
            &rig.producer.flush_and_wait(SECOND).unwrap_err(),
            &["timed out after 1s", "broker 0 at"],
        );
    });
}

#[test]
fn pro_29_close_refuses_records_sends_the_rest_and_waits_for_their_answers() {
    warm(config().linger(HOUR / 2), |rig| {
        rig.send("one", 0, 0);
        rig.producer.close(HOUR);
        assert_eq!(rig.send_sized("one", 0, 1, 8), Err(SendError::Closed));
        let request = rig.request();
        assert!(rig.events().is_empty());
        rig.answer(&request, stored(0));
        assert!(matches!(rig.events()[..], [Event::Delivered(_), Event::Closed]));
        assert_eq!((rig.pass(HOUR), rig.world.brokers().connections_to(0)), (1, vec![]));
    });
}

#[test]
fn pro_29_at_the_timeout_every_record_and_operation_ends() {
    warm(eager(), |rig| {
        rig.pipeline([0]);
        rig.send("one", 0, 1);
        rig.send("missing", 0, 2);
        _ = rig.producer.partitions_for("missing").unwrap();
        _ = rig.producer.flush();
        let started = rig.world.sim.now();
        assert_says(&rig.producer.close_and_wait(3 * SECOND).unwrap_err(), &["closed first", "2 more"]);
        assert_eq!(rig.world.sim.now() - started, 3 * SECOND);
        let events = rig.events();
        let expected = [(0, PerhapsWritten), (1, NotWritten), (2, NotWritten)]
            .map(|(tag, delivery)| (tag, End::Failed(delivery, None)));
        assert!(events[..3].iter().flat_map(endings_in).eq(expected));
        assert!(matches!(
            events[3..],
            [
                Event::Partitions { result: Err(FailureCause::Closed), .. },
                Event::Flushed { .. },
                Event::Closed
            ]
        ));
    });
}

#[test]
fn partitions_for_answers_in_an_event_or_times_out() {
    cold(config().metadata_timeout(5 * SECOND), |rig| {
        let asked = ["spread", "missing"].map(|name| rig.producer.partitions_for(name).unwrap());
        rig.pass(5 * SECOND + MS);
        let events = rig.events();
        let [
            Event::Partitions { id, result: Ok(partitions), .. },
            Event::Partitions { result: Err(cause), .. },
        ] = &events[..]
        else {
            panic!()
        };
        assert!(*id == asked[0] && partitions.iter().map(|partition| partition.leader().unwrap().0).eq(0..3));
        assert_says(cause, &["metadata_timeout", "UNKNOWN_TOPIC"]);
    });
}

#[test]
fn a_send_and_wait_that_runs_out_of_time_ends_in_an_event() {
    warm(config().linger(HOUR / 2), |rig| {
        let error = rig.producer.send_and_wait(Record::new("one").value(&[0; 8]).tag(4), SECOND).unwrap_err();
        assert!(
            matches!(error, ProduceError::Wait(WaitError::TimedOut { .. }))
                && error.delivery() == PerhapsWritten
        );
        rig.store_all();
        assert_eq!(rig.endings(), [(4, at(0))]);
    });
}

#[test]
fn it_can_go_to_another_thread_and_so_can_its_events() {
    fn is_send<T: Send + 'static>(_: &T) {}
    warm(config(), |rig| {
        rig.prove();
        is_send(&rig.producer);
        is_send(&rig.events());
        let metrics = rig.producer.metrics();
        assert_eq!(
            (metrics.records_accepted, metrics.records_delivered, metrics.queue_time.max.as_millis()),
            (1, 1, 5)
        );
    });
}
