use std::sync::mpsc;

use super::*;
use crate::network::MemoryPool;
use crate::protocol::messages::{FetchResponse, MetadataResponse};

fn pipelined() -> ServerConfig {
    ServerConfig::new().max_in_progress(3)
}

#[test]
fn srv_4_a_connections_events_come_in_order_and_a_response_from_elsewhere_ends_the_wait() {
    both_ways(ServerConfig::new, |rig| {
        let mut client = rig.client();
        client.ask([1]);
        let Ok([ServerEvent::Connected(info), ServerEvent::Request(request, responder)]) =
            <[_; 2]>::try_from(rig.events_for(MS))
        else {
            panic!("the events are not the two expected")
        };
        assert_eq!(
            (request.connection.id, &*info.listener, info.listener_address),
            (info.id, "clients", ADDRESS)
        );

        let (sim, at, (report, reports)) = (rig.sim.clone(), rig.sim.now() + SECOND, mpsc::channel());
        let clock = sim.clone();
        let mut responder =
            Some(responder.when_written(move |is_written| report.send((is_written, clock.now())).unwrap()));
        rig.sim.spawn(move || {
            responder.take_if(|_| sim.now() >= at).into_iter().for_each(answer);
            responder.as_ref().map(|_| at)
        });
        rig.pass(60 * SECOND);
        assert_eq!((reports.try_recv(), client.answered()), (Ok((true, at)), vec![1]));

        rig.server.disconnect(info.id);
        assert_eq!(rig.pass(SECOND), 2);
        assert!(
            matches!(&rig.events_for(MS)[..], [ServerEvent::Disconnected { connection: gone, cause: None }] if gone.id == info.id)
        );
    });
}

#[test]
fn srv_5_a_late_response_does_not_reach_the_slots_next_user() {
    both_ways(ServerConfig::new, |rig| {
        rig.client().ask([1]);
        let mut events = rig.events_for(MS);
        let Some(ServerEvent::Request(request, late)) = events.pop() else { panic!("{events:?}") };
        rig.server.disconnect(request.connection.id);

        let mut next = rig.client();
        next.ask([2]);
        let (current, (report, reports)) = (rig.the_request(2), mpsc::channel());
        answer(late.when_written(move |is_written| report.send(is_written).unwrap()));
        rig.server.disconnect(request.connection.id);
        rig.pass(MS);
        assert_eq!((next.answered(), reports.try_recv()), (vec![], Ok(false)));
        answer(current);
        rig.pass(MS);
        assert_eq!(next.answered(), [2]);
    });
}

#[test]
fn srv_6_the_next_request_waits_until_the_response_is_fully_written() {
    both_ways(ServerConfig::new, |rig| {
        let (mut deaf, mut other) = (rig.client(), rig.client());
        deaf.ask([1, 2]);
        rig.the_request(1).send_raw(&vec![0; 150_000].into());
        assert!(rig.pass(SECOND) < 10);
        other.ask([3]);
        let _other = rig.the_request(3);
        deaf.0.read(&mut vec![0; 100_000]).unwrap();
        let _next = rig.the_request(2);
    });
}

#[test]
fn several_requests_in_progress_are_answered_in_order_with_one_write() {
    both_ways(pipelined, |rig| {
        let mut client = rig.client();
        client.ask(1..=5);
        let (ids, mut responders) = rig.requests();
        assert_eq!(ids, [1, 2, 3]);
        responders.pop().unwrap().send_raw(&vec![3; 1000].into());
        responders.pop().unwrap().no_response();
        assert_eq!((rig.requests().0, client.answered()), (vec![], vec![]));

        answer(responders.pop().unwrap());
        let calls = rig.sim.socket_calls();
        let (ids, responders) = rig.requests();
        // The write, and the read that finds nothing behind the staged requests.
        assert_eq!((ids, rig.sim.socket_calls() - calls), (vec![4, 5], 2));
        assert_eq!(client.responses(), [(1, Bytes::new()), (3, vec![3; 1000].into())]);

        let [fourth, fifth] = responders.try_into().unwrap();
        fifth.close();
        answer(fourth);
        rig.pass(MS);
        assert_eq!((client.answered(), client.is_closed()), (vec![4], true));
    });
}

#[test]
fn srv_7_no_response_unmutes_and_each_kind_of_failure_closes_that_connection_alone() {
    both_ways(ServerConfig::new, |rig| {
        let mut clients = [(); 6].map(|()| rig.client());
        clients.iter_mut().zip(0..).for_each(|(client, number)| client.ask([number, 9]));
        rig.serve(|request, responder| match request.header.correlation_id {
            0 => responder.close(),
            1 => drop(responder),
            2 => panic!("a handler's own bug"),
            3 => responder.send(&FetchResponse::default()),
            4 => responder.send(&MetadataResponse::default().cluster_authorized_operations(1)),
            5 => responder.no_response(),
            _ => answer(responder.when_written(|_| panic!("a callback's own bug"))),
        });
        assert_eq!(clients[5].answered(), [9]);
        assert_eq!(
            clients.each_mut().map(|client| client.answered().is_empty() && client.is_closed()),
            [true, true, true, true, true, false]
        );
    });
}

#[test]
fn srv_8_a_throttled_connection_is_answered_at_once_and_read_when_both_are_done() {
    both_ways(ServerConfig::new, |rig| {
        let mut client = rig.client();
        client.ask(1..=3);
        answer(rig.the_request(1).throttle(5 * SECOND));
        assert_eq!((rig.requests().0, client.answered()), (vec![], vec![1]));
        assert_eq!((rig.pass(4990 * MS), rig.requests().0), (1, vec![]));
        rig.pass(10 * MS);

        rig.the_request(2).throttle(SECOND).send_raw(&vec![0; 150_000].into());
        rig.pass(10 * SECOND);
        assert_eq!(rig.requests().0, NONE);
        client.0.read(&mut vec![0; 100_000]).unwrap();
        let _third = rig.the_request(3);
    });
}

#[test]
fn srv_10_uncollected_events_stop_reading_and_accepting_and_nothing_is_dropped() {
    both_ways(
        || ServerConfig::new().max_queued_requests(2),
        |rig| {
            let mut clients = Vec::from_iter((0..5).map(|_| rig.client()));
            rig.events_for(MS);
            for (client, number) in clients.iter_mut().zip(0..) {
                client.ask([number]);
                assert!(rig.pass(SECOND) < 5);
            }
            let mut late = rig.client();
            late.ask([5]);
            assert!(rig.pass(SECOND) < 5);
            let ServerMetrics { requests, request_queue_size, connections, .. } = rig.server.metrics();
            assert_eq!((requests, request_queue_size, connections), (2, 2, 5));
            assert_eq!(rig.requests().0, [0, 1, 2, 3, 4, 5]);
        },
    );
}

#[test]
fn srv_11_requests_wait_for_the_pool_and_a_large_one_is_granted_while_a_byte_is_free() {
    let pool = MemoryPool::new(20_000);
    both_ways(
        || ServerConfig::new().memory_pool(pool.clone()),
        |rig| {
            let (mut large, mut small) = (rig.client(), rig.client());
            large.request(ApiKey::METADATA, 0, 1, &vec![0; 60_000].into());
            let held = rig.events_for(MS);
            small.ask([2]);
            assert!(rig.requests().0.is_empty() && (60_000..80_000).contains(&pool.used()));
            drop(held);
            let _small = rig.the_request(2);
            assert_eq!(pool.used(), 0);
        },
    );
}

#[test]
fn srv_15_requests_that_arrived_before_a_close_are_all_handled() {
    for config in [ServerConfig::new, pipelined] {
        both_ways(config, |rig| {
            rig.client().ask(0..2000);
            let mut handled = Vec::new();
            rig.serve(|request, responder| {
                handled.push(request.header.correlation_id);
                responder.no_response();
            });
            assert!(handled.into_iter().eq(0..2000) && rig.server.metrics().connections == 0);
        });
    }
}

#[test]
fn a_thousand_claims_of_100_mb_take_a_megabyte_and_are_closed_at_their_deadline() {
    let pool = MemoryPool::new(64 << 20);
    both_ways(
        || ServerConfig::new().memory_pool(pool.clone()),
        |rig| {
            let mut liars = Vec::from_iter((0..1000).map(|_| rig.client()));
            liars.iter_mut().for_each(|liar| liar.put(&[0x05, 0xf5, 0xe1, 0x00, 1]));
            let mut honest = rig.client();
            honest.ask([1]);
            answer(rig.the_request(1));
            assert_eq!((pool.used(), rig.open_after(60 * SECOND), pool.used()), (1000 * 1024, 1, 0));
            assert_eq!(honest.answered(), [1]);
        },
    );
}

#[test]
fn metrics_split_a_requests_time_into_queue_handler_and_send() {
    both_ways(ServerConfig::new, |rig| {
        let mut client = rig.client();
        client.ask([1]);
        rig.pass(SECOND);
        let responder = rig.the_request(1);
        rig.pass(2 * SECOND);
        responder.send_raw(&vec![0; 150_000].into());
        assert_eq!(rig.server.metrics().response_queue_size, 1);
        rig.pass(4 * SECOND);
        client.0.read(&mut vec![0; 100_000]).unwrap();
        rig.pass(MS);
        let metrics = rig.server.metrics();
        assert_eq!(
            [metrics.queue_time, metrics.handler_time, metrics.send_time].map(|time| time.max.as_secs()),
            [1, 2, 4]
        );
        assert_eq!(metrics.processors.idle_share(), if let Drive::Waiting = rig.drive { 1.0 } else { 0.0 });
    });
}

#[test]
fn stalled_frames_that_fill_the_pool_many_times_over_are_closed_and_service_resumes() {
    let pool = MemoryPool::new(1 << 20);
    both_ways(
        || ServerConfig::new().memory_pool(pool.clone()),
        |rig| {
            let mut stallers = Vec::from_iter((0..64).map(|_| rig.client()));
            stallers.iter_mut().for_each(|staller| staller.put(&[0x05, 0xf5, 0xe1, 0x00, 1]));
            rig.events_for(MS);
            stallers.iter_mut().for_each(|staller| staller.put(&[1; 60_000]));
            rig.events_for(MS);
            let mut honest = rig.client();
            honest.ask([1]);
            assert!(rig.requests().0.is_empty() && (1 << 20..2 << 20).contains(&pool.used()));
            assert_eq!(rig.open_after(59 * SECOND), 65);

            pass(&rig.sim, rig.drive, &mut rig.server, 25 * SECOND, |server| {
                server.serve(|_, responder| answer(responder))
            });
            assert_eq!((honest.answered(), rig.open_after(MS), pool.used()), (vec![1], 1, 0));
        },
    );
}
