//! The work budget, and hosts whose events come otherwise than epoll's.

use super::*;

#[test]
fn a_poll_that_is_out_of_time_serves_one_channel_and_is_due_again() {
    both_ways(
        || SelectorConfig::new().work_budget(Duration::ZERO),
        |rig| {
            let mut peers = [(); 3].map(|()| rig.inbound().1);
            rig.settle();
            for peer in &mut peers {
                put(peer, &frame(b"hello"));
            }
            rig.sim.sleep(Duration::ZERO);
            let started = rig.sim.now();
            assert_eq!([(); 3].map(|()| rig.poll_once().receives.len()), [1; 3]);
            assert_eq!(rig.sim.now(), started);
        },
    );
}

#[test]
fn a_small_budget_makes_turns_short() {
    for (budget, turn) in [(Duration::from_micros(100), 25_000), (SECOND, 256 << 10)] {
        in_the_clear(
            || SelectorConfig::new().work_budget(budget),
            |rig| {
                let (id, _peer) = rig.outbound();
                rig.selector.send(id, Bytes::from(vec![0; 500_000])).unwrap();
                rig.poll_once();
                assert_eq!(rig.selector.metrics().bytes_sent, turn);
            },
        );
    }
}

#[test]
#[cfg(feature = "tls")]
fn a_handshake_sleeps_though_each_blocked_read_brings_a_writable_event() {
    over(&[Transport::Tls], SelectorConfig::new, |rig| {
        rig.sim.rearm_both_directions();
        let id = rig.selector.connect(ADDRESS, &*rig.transport.builder(Role::Client)).unwrap();
        rig.run_for(SECOND);
        assert!(rig.sim.socket_calls() < 20, "{}", rig.sim.socket_calls());

        let mut peer = rig.accept();
        put(&mut peer, &frame(b"hello"));
        assert_eq!(rig.run_for(SECOND).payloads(), [b"hello"]);
        assert!(rig.selector.is_ready(id));
    });
}
