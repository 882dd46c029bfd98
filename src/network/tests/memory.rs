use std::collections::BTreeSet;

use super::*;

const KIB: usize = 1024;

fn with_pool(capacity: usize, test: impl Fn(&mut Rig, &MemoryPool)) {
    for &transport in Transport::ALL {
        for drive in [Drive::Waiting, Drive::Nested] {
            let pool = MemoryPool::new(capacity);
            let config = SelectorConfig::new().memory_pool(pool.clone());
            test(&mut Rig { transport, ..Rig::new(1, Conditions::PERFECT, drive, config) }, &pool);
        }
    }
}

#[test]
fn sel_14_a_starved_channel_sleeps_until_memory_returns_and_keeps_the_callers_mute() {
    with_pool(16 * KIB, |rig, pool| {
        let [(_, mut holder), (muted, mut muted_peer), (_, mut waiter)] = [(); 3].map(|()| rig.inbound());
        put(&mut holder, &frame(b"held"));
        let held = rig.settle();
        put(&mut muted_peer, &frame(b"muted"));
        put(&mut waiter, &frame(b"waited"));
        assert_eq!((rig.run_for(SECOND).receives.len(), pool.used()), (0, 16 * KIB));

        rig.selector.mute(muted);
        std::thread::spawn(move || drop(held)).join().unwrap();
        assert_eq!(rig.settle().payloads(), [b"waited"]);
        assert_eq!(rig.settle().receives.len(), 0);
        rig.selector.unmute(muted);
        assert_eq!(rig.settle().payloads(), [b"muted"]);
    });
}

#[test]
fn sel_14_when_memory_is_short_every_channel_gets_its_turn() {
    with_pool(16 * KIB, |rig, _| {
        let mut peers = Vec::from_iter((0..4).map(|_| rig.inbound().1));
        let (mut served, mut held) = (BTreeSet::new(), Seen::default());
        for _ in 0..30 {
            peers.iter_mut().for_each(|peer| put(peer, &frame(&[0; 16 * KIB - 4])));
            rig.settle();
            drop(held);
            held = rig.settle();
            served.extend(held.receives.iter().map(|receive| receive.source));
        }
        assert_eq!(served.len(), 4);
    });
}

#[test]
fn a_buffer_is_charged_until_its_last_slice_goes_and_is_then_reused() {
    with_pool(usize::MAX, |rig, pool| {
        let (_, mut peer) = rig.outbound();
        assert_eq!(pool.used(), 0);
        put(&mut peer, &frame(&[1; 100 * KIB]));
        let slice = rig.settle().receives[0].payload.slice(..1);
        assert_eq!(pool.used(), 112 * KIB);
        let address = slice.as_ptr();
        drop(slice);
        assert_eq!(pool.used(), 0);

        put(&mut peer, &frame(&[2; 90 * KIB]));
        let again = rig.settle();
        assert_eq!((again.payloads()[0].as_ptr(), again.payloads()[0]), (address, &[2; 90 * KIB][..]));
    });
}

#[test]
fn a_client_reads_responses_even_when_the_pool_is_full() {
    with_pool(1, |rig, _| {
        let (_, mut peer) = rig.outbound();
        put(&mut peer, &frame(&[1; 100 * KIB]).repeat(3));
        assert_eq!(rig.settle().receives.len(), 3);
    });
}

#[test]
fn a_servers_memory_follows_the_bytes_that_arrived() {
    with_pool(usize::MAX, |rig, pool| {
        let (_, mut peer) = rig.inbound();
        put(&mut peer, &[0x05, 0xf5, 0xe1, 0x00, 1]);
        rig.settle();
        assert_eq!(pool.used(), KIB);
        put(&mut peer, &[1; 500 * KIB]);
        rig.settle();
        assert_eq!(pool.used(), 1024 * KIB);
    });
}

#[test]
fn partial_frames_that_fill_the_pool_finish_oldest_first_and_one_at_a_time() {
    with_pool(96 * KIB, |rig, pool| {
        let whole = frame(&[1; 400 * KIB]);
        let mut channels = [(); 4].map(|()| rig.inbound());
        for (_, peer) in &mut channels {
            put(peer, &whole[..8 * KIB]);
            rig.settle();
        }
        channels.iter_mut().for_each(|(_, peer)| put(peer, &whole[8 * KIB..]));
        let mut order = Vec::new();
        for _ in 0..4 {
            let seen = rig.settle();
            assert!(pool.used() <= (96 + 3 * 448) * KIB, "{pool:?}");
            order.extend(seen.receives.iter().map(|receive| receive.source));
        }
        assert_eq!((order.len(), order[0], pool.used()), (4, channels[0].0, 0));
    });
}

#[test]
fn slow_frames_cost_the_others_only_the_memory_that_they_hold() {
    // One of any size, or as many as leave a little room.
    for (slow_peers, slow_size) in [(1, 5000 * KIB), (3, 200 * KIB)] {
        with_pool(1024 * KIB, |rig, _| {
            let mut slow = Vec::from_iter((0..slow_peers).map(|_| rig.inbound().1));
            for peer in &mut slow {
                put(peer, &frame(&vec![0; slow_size])[..70 * KIB]);
            }
            rig.settle();
            let mut busy = Vec::from_iter((0..30).map(|_| rig.inbound().1));
            for peer in &mut busy {
                put(peer, &frame(&[1; 300 * KIB]));
            }
            let served: usize = (0..30).map(|_| rig.settle().receives.len()).sum();
            assert_eq!(served, 30);
        });
    }
}

#[test]
fn stalled_frames_that_fill_the_pool_are_closed_at_their_deadline_and_service_resumes() {
    with_pool(32 * KIB, |rig, pool| {
        let [(stalled, mut staller), (other, mut other_staller), (_, mut honest)] =
            [(); 3].map(|()| rig.inbound());
        for peer in [&mut staller, &mut other_staller] {
            put(peer, &frame(&[1; 400 * KIB])[..8 * KIB]);
        }
        rig.settle();
        put(&mut honest, &frame(b"at last"));
        assert_eq!(rig.run_for(30 * SECOND).receives.len(), 0);
        // A trickle does not buy more time.
        put(&mut staller, &[1]);
        assert_eq!(rig.run_for(29 * SECOND).receives.len(), 0);

        let seen = rig.run_for(SECOND);
        assert_eq!(
            (seen.payloads(), seen.endings()),
            (vec![&b"at last"[..]], vec![(stalled, ChannelState::Expired), (other, ChannelState::Expired)])
        );
        drop(seen);
        assert_eq!(pool.used(), 0);
    });
}

#[test]
fn the_next_oldest_frame_may_finish_when_the_oldest_goes() {
    with_pool(64 * KIB, |rig, _| {
        let whole = frame(&[1; 400 * KIB]);
        let [(oldest, mut staller), (next, mut eager)] = [(); 2].map(|()| rig.inbound());
        for peer in [&mut staller, &mut eager] {
            put(peer, &whole[..10]);
            rig.settle();
        }
        let (_, mut hog) = rig.outbound();
        put(&mut hog, &frame(&[0; 100 * KIB]));
        let _held = rig.settle();
        put(&mut eager, &whole[10..]);
        assert_eq!(rig.settle().receives.len(), 0);
        rig.selector.close(oldest);
        assert_eq!(rig.settle().receives[0].source, next);
    });
}

#[test]
fn a_frame_that_waited_for_the_pool_past_its_deadline_may_still_finish() {
    with_pool(64 * KIB, |rig, _| {
        let whole = frame(&[1; 400 * KIB]);
        let mut channels = [(); 4].map(|()| rig.inbound());
        channels.iter_mut().for_each(|(_, peer)| put(peer, &whole[..10]));
        rig.settle();
        channels[1..].iter_mut().for_each(|(_, peer)| put(peer, &whole[10..]));
        let seen = [(); 4].map(|()| {
            let seen = rig.run_for(70 * SECOND);
            (seen.receives.len(), seen.endings())
        });
        assert_eq!(seen[0].1, [(channels[0].0, ChannelState::Expired)]);
        assert_eq!(seen.iter().map(|(frames, _)| frames).sum::<usize>(), 3);
    });
}

#[test]
fn sel_14_with_little_memory_free_channels_are_served_in_random_order() {
    with_pool(1100 * KIB, |rig, _| {
        let mut channels = [(); 4].map(|()| rig.inbound());
        let mut first_served = |rig: &mut Rig| {
            channels.iter_mut().for_each(|(_, peer)| put(peer, &frame(b"a")));
            rig.settle().receives[0].source
        };
        assert_eq!(BTreeSet::from_iter((0..40).map(|_| first_served(rig))).len(), 1);
        let (_, mut hog) = rig.outbound();
        put(&mut hog, &frame(&[0; 1000 * KIB]));
        let _held = rig.settle();
        assert_eq!(BTreeSet::from_iter((0..40).map(|_| first_served(rig))).len(), 4);
    });
}

#[test]
fn returned_memory_costs_no_turn_for_those_it_cannot_feed() {
    with_pool(16 * KIB, |rig, _| {
        let mut channels = Vec::from_iter((0..200).map(|_| rig.inbound()));
        rig.settle();
        channels.iter_mut().for_each(|(_, peer)| put(peer, &frame(b"a")));
        let (mut frames, mut turns) = (0, 0);
        while frames < 200 {
            frames += rig.poll_once().receives.len();
            turns += rig.selector.turns().count();
            assert!(turns < 4 * 200);
        }
    });
}
