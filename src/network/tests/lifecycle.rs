use bytes::Bytes;

use super::*;

#[test]
fn sel_1_a_failed_connect_leaves_nothing_and_a_stale_id_reaches_nobody() {
    both_ways(SelectorConfig::new, |rig| {
        assert!(rig.selector.connect(SocketAddr::from((Ipv4Addr::BROADCAST, 1)), &Plaintext).is_err());
        assert_eq!((rig.selector.connection_count(), rig.selector.next_deadline()), (0, None));

        let (stale, _) = rig.outbound();
        rig.selector.close(stale);
        let (fresh, mut peer) = rig.outbound();
        assert_eq!(fresh.slot(), stale.slot());
        assert!(matches!(rig.selector.send(stale, Bytes::new()), Err(SendError::Closed(_))));
        rig.selector.mute(stale);
        rig.selector.close(stale);
        put(&mut peer, &frame(b"a"));
        assert_eq!(rig.settle().receives[0].source, fresh);
    });
}

#[test]
fn sel_2_a_connect_is_reported_without_a_wait_or_not_at_all_if_it_fails_in_that_poll() {
    both_ways(SelectorConfig::new, |rig| {
        let (started, id) = (rig.sim.now(), rig.selector.connect(ADDRESS, &Plaintext).unwrap());
        assert_eq!((rig.poll_once().connected, rig.sim.now()), (vec![id], started));
        let _kept = rig.sim.accept(ADDRESS);

        let id = rig.selector.connect(ADDRESS, &Plaintext).unwrap();
        rig.sim.sleep(SECOND);
        drop(rig.sim.accept(ADDRESS));
        rig.sim.sleep(SECOND);
        let seen = rig.poll_once();
        assert_eq!((seen.endings(), seen.connected), (vec![(id, ChannelState::Ready)], vec![]));
    });
}

#[test]
fn sel_3_the_lists_hold_one_polls_findings_and_an_error_costs_one_channel() {
    both_ways(SelectorConfig::new, |rig| {
        let ((bad, mut bad_peer), (good, mut good_peer)) = (rig.outbound(), rig.outbound());
        put(&mut bad_peer, &[&[0, 0, 0, 9][..], b"cut"].concat());
        drop(bad_peer);
        put(&mut good_peer, &frame(b"fine"));
        rig.selector.send(good, Bytes::from("out")).unwrap();
        rig.sim.sleep(SECOND);

        let selector = &mut rig.selector;
        selector.poll(None).unwrap();
        assert_eq!(
            (selector.completed_sends(), selector.completed_receives()[0].source),
            (&[good][..], good)
        );
        let [Disconnect { id, cause: DisconnectCause::CutFrame { received: 7 }, .. }] =
            selector.disconnected()
        else {
            panic!("{:?}", selector.disconnected())
        };
        assert_eq!(*id, bad);
        selector.poll(Some(SECOND)).unwrap();
        assert_eq!(
            selector.completed_sends().len()
                + selector.completed_receives().len()
                + selector.disconnected().len(),
            0
        );
        assert!(selector.is_open(good));
    });
}

#[test]
fn sel_11_whole_frames_come_before_the_disconnect_which_waits_for_unmute() {
    both_ways(SelectorConfig::new, |rig| {
        let (id, mut peer) = rig.inbound();
        put(&mut peer, &[frame(b"a"), frame(b"b")].concat());
        drop(peer);
        rig.sim.sleep(SECOND);
        for expected in [b"a", b"b"] {
            let seen = rig.poll_once();
            assert_eq!((seen.payloads(), seen.endings()), (vec![&expected[..]], vec![]));
            rig.selector.mute(id);
            assert_eq!(rig.run_for(SECOND).endings(), []);
            rig.selector.unmute(id);
        }
        assert_eq!(rig.settle().endings(), [(id, ChannelState::Ready)]);
    });
}

#[test]
fn sel_11_a_failed_write_ends_the_wait_and_drops_the_rest() {
    both_ways(SelectorConfig::new, |rig| {
        let (id, mut peer) = rig.inbound();
        put(&mut peer, &[frame(b"a"), frame(b"dropped")].concat());
        drop(peer);
        rig.poll_once();
        rig.selector.mute(id);
        // As in TCP, the first write only draws the reset.
        rig.selector.send(id, Bytes::from("one")).unwrap();
        rig.settle();
        rig.selector.send(id, Bytes::from("two")).unwrap();
        let seen = rig.settle();
        assert_eq!((seen.receives.len(), seen.endings()), (0, vec![(id, ChannelState::FailedSend)]));
        // What TLS has taken is not known to be lost.
        assert_eq!(seen.disconnected[0].send_abandoned, rig.transport == Transport::Plain);
    });
}

#[test]
fn sel_12_each_disconnect_is_reported_once_and_a_close_never() {
    both_ways(SelectorConfig::new, |rig| {
        let refused = rig.selector.connect(SocketAddr::from((Ipv4Addr::LOCALHOST, 1)), &Plaintext).unwrap();
        assert_eq!(rig.run_for(SECOND).endings(), [(refused, ChannelState::NotConnected)]);

        let (closed, mut peer) = rig.outbound();
        rig.selector.send(closed, Bytes::from("never written")).unwrap();
        assert!(rig.selector.close(closed));
        assert_eq!(rig.run_for(SECOND).endings(), []);
        assert_eq!(peer.read(&mut [0; 9]).unwrap(), 0);
        let metrics = rig.selector.metrics();
        assert_eq!((metrics.connections_opened, metrics.connections_closed), (1, 1));
    });
}

#[test]
fn sel_13_idle_channels_expire_least_recently_used_first() {
    both_ways(
        || SelectorConfig::new().connections_max_idle(Some(10 * SECOND)),
        |rig| {
            let [(first, mut first_peer), (second, _kept), (third, mut third_peer)] =
                [(); 3].map(|()| rig.outbound());
            put(&mut first_peer, b"\0");
            assert_eq!(rig.run_for(9 * SECOND).endings(), []);

            // All three are overdue by the next poll, but the third has had data meanwhile.
            put(&mut third_peer, b"\0");
            rig.sim.sleep(5 * SECOND);
            assert_eq!(
                rig.poll_once().endings(),
                [(second, ChannelState::Expired), (first, ChannelState::Expired)]
            );
            assert_eq!(rig.selector.next_deadline(), Some(rig.sim.now() + 10 * SECOND));
            assert_eq!(rig.run_for(10 * SECOND).endings(), [(third, ChannelState::Expired)]);
            assert_eq!(rig.selector.next_deadline(), None);
        },
    );
}

#[test]
fn the_largest_timeouts_do_not_overflow() {
    both_ways(
        || SelectorConfig::new().connections_max_idle(Some(Duration::MAX)).frame_timeout(Duration::MAX),
        |rig| {
            let (_, mut peer) = rig.inbound();
            put(&mut peer, b"\0\0\0\x09a");
            assert_eq!(rig.run_for(86_400 * SECOND).endings(), []);
        },
    );
}

#[test]
fn sel_11_a_response_to_a_peer_that_has_finished_sending_goes_out_whole() {
    for drive in [Drive::Waiting, Drive::Nested] {
        let mut rig =
            Rig::new(1, Conditions { window: 100, ..Conditions::PERFECT }, drive, SelectorConfig::new());
        let (id, mut peer) = rig.inbound();
        put(&mut peer, &frame(b"request"));
        rig.sim.shut_down_writing(peer.socket.stream());
        assert_eq!(rig.poll_once().payloads(), [b"request"]);
        rig.selector.send(id, Bytes::from(vec![7; 196])).unwrap();
        assert_eq!((rig.run_for(SECOND).endings(), arrived(&mut peer).len()), (vec![], 100));
        let seen = rig.settle();
        assert_eq!(
            (seen.endings(), seen.sent, arrived(&mut peer).len()),
            (vec![(id, ChannelState::Ready)], vec![id], 100)
        );
    }
}

#[test]
fn sel_13_delivering_staged_frames_is_activity() {
    both_ways(
        || SelectorConfig::new().connections_max_idle(Some(10 * SECOND)),
        |rig| {
            let (id, mut peer) = rig.inbound();
            put(&mut peer, &frame(b"a").repeat(30));
            for _ in 0..30 {
                assert_eq!(rig.poll_once().payloads(), [b"a"]);
                rig.selector.mute(id);
                assert_eq!(rig.run_for(SECOND).endings(), []);
                rig.selector.unmute(id);
            }
        },
    );
}

#[test]
fn sel_13_data_saves_a_channel_even_if_its_event_did_not_fit_in_the_list() {
    both_ways(
        || SelectorConfig::new().connections_max_idle(Some(10 * SECOND)),
        |rig| {
            let mut peers = Vec::from_iter((0..20).map(|_| rig.outbound().1));
            peers.iter_mut().for_each(|peer| put(peer, &frame(b"a")));
            rig.sim.sleep(20 * SECOND);
            let seen = rig.settle();
            assert_eq!((seen.receives.len(), seen.endings()), (20, vec![]));
        },
    );
}
