use super::*;

const OTHER: SocketAddr = SocketAddr::new(ADDRESS.ip(), 9093);

fn limits() -> ConnectionLimits {
    ConnectionLimits::new()
}

fn with_quotas(test: impl Fn(&mut Rig, &ConnectionQuotas)) {
    let quotas = std::cell::RefCell::new(ConnectionQuotas::new());
    let config = || {
        quotas.replace(ConnectionQuotas::new());
        ServerConfig::new().quotas(quotas.borrow().clone())
    };
    both_ways(config, |rig| test(rig, &quotas.borrow()));
}

fn clients(rig: &mut Rig, count: usize) -> Vec<Client> {
    (0..count).map(|_| rig.client()).collect()
}

fn from(rig: &mut Rig, host: u8) -> Client {
    Client(rig.sim.connect_from(Ipv4Addr::new(127, 0, 0, host), ADDRESS))
}

#[test]
fn srv_2_a_failed_accept_stops_nothing_and_a_lack_of_descriptors_pauses_without_a_spin() {
    both_ways(ServerConfig::new, |rig| {
        rig.sim.fail_accept(ADDRESS, ErrorKind::ConnectionAborted);
        let _first = rig.client();
        assert_eq!(rig.open_after(MS), 1);

        (0..10).for_each(|_| rig.sim.fail_accept(ADDRESS, std::io::Error::other("too many open files")));
        let _second = rig.client();
        assert!(rig.pass(950 * MS) < 15);
        assert_eq!((rig.server.metrics().connections, rig.open_after(100 * MS)), (1, 2));
    });
}

/// SRV-1, SRV-4
#[test]
fn srv_3_connections_go_round_in_turn_skip_a_full_processor_and_wait_when_all_are() {
    for drive in [Drive::Waiting, Drive::Nested] {
        let (sim, config) = (Sim::new(1, Conditions::PERFECT), ServerConfig::new());
        let mut acceptor = Acceptor::on_host(sim.host(), &config);
        let [mut quick, mut slow] = [(); 2].map(|()| processor(&sim, &config));
        [&quick, &slow].into_iter().for_each(|processor| acceptor.add_processor(processor));
        let listener = acceptor.bind("clients", ADDRESS).unwrap();
        acceptor.add_listener(listener).unwrap();
        let _clients = Vec::from_iter((0..70).map(|_| sim.connect(ADDRESS)));
        assert!(pass(&sim, drive, &mut acceptor, SECOND, |_| {}) < 6);
        assert_eq!(config.quotas.open_connections(), 40);

        let mut ports = Vec::new();
        for expected in [20, 40, 50] {
            quick.poll(Some(Duration::ZERO)).unwrap();
            assert_eq!(quick.metrics().connections, expected);
            while let Some(ServerEvent::Connected(info)) = quick.next_event() {
                ports.push(info.peer.port());
            }
            pass(&sim, drive, &mut acceptor, SECOND, |_| {});
        }
        assert_eq!(ports, Vec::from_iter((0..40).step_by(2).chain(40..70)));
        pass(&sim, drive, &mut slow, SECOND, |_| {});
        assert_eq!(slow.metrics().connections, 20);
    }
}

#[test]
fn srv_12_over_its_addresss_limit_a_connection_is_accepted_and_closed() {
    with_quotas(|rig, quotas| {
        quotas.limit_each_address(limits().open(1));
        quotas
            .limit_address([127, 0, 0, 2].into(), limits().open(2))
            .limit_address([127, 0, 0, 3].into(), limits().open(0));
        let mut clients = [1, 1, 2, 2, 2, 3].map(|host| from(rig, host));
        rig.pass(MS);
        assert_eq!(clients.each_mut().map(Client::is_closed), [false, true, false, false, true, true]);
        drop(clients);
        assert_eq!(rig.open_after(MS), 0);
        let _again = from(rig, 1);
        assert_eq!(rig.open_after(MS), 1);
    });
}

#[test]
fn srv_12_at_a_limit_accepting_waits_and_every_way_of_closing_frees_one_slot() {
    for is_total in [false, true] {
        with_quotas(|rig, quotas| {
            if is_total {
                quotas.limit_total(limits().open(1))
            } else {
                quotas.limit_listener("clients", limits().open(1))
            };
            let mut clients = clients(rig, 6).into_iter();
            for ending in ["by the client", "garbage", "by the handler", "idle"] {
                assert!(rig.pass(SECOND) < 12);
                assert_eq!((rig.open_after(MS), quotas.open_connections()), (1, 1));
                let mut client = clients.next();
                match (ending, client.as_mut().unwrap()) {
                    ("garbage", client) => client.put(b"HTTP"),
                    ("by the handler", client) => client.ask([1]),
                    ("idle", _) => _ = rig.pass(600 * SECOND),
                    _ => drop(client.take()),
                }
                rig.serve(|_, responder| responder.close());
                assert!(client.as_mut().is_none_or(Client::is_closed), "{ending}");
            }
            quotas.limit_total(limits()).limit_listener("clients", limits());
            assert_eq!(rig.open_after(MS), 2);
        });
    }
}

#[test]
fn srv_13_the_inter_broker_listener_gets_in_and_the_least_recently_used_clients_make_room() {
    with_quotas(|rig, quotas| {
        let listener = rig.server.bind("brokers", OTHER).unwrap();
        rig.server.add_listener(listener.inter_broker()).unwrap();
        quotas.limit_total(limits().open(3));
        let mut clients = clients(rig, 3);
        rig.pass(MS);
        clients[0].put(&[0]);
        rig.pass(MS);
        let mut brokers = Vec::from_iter((0..2).map(|_| Client(rig.sim.connect(OTHER))));
        assert_eq!(rig.open_after(MS), 3);
        assert_eq!(Vec::from_iter(clients.iter_mut().map(Client::is_closed)), [false, true, true]);

        brokers.extend((0..3).map(|_| Client(rig.sim.connect(OTHER))));
        assert!(rig.pass(SECOND) < 12);
        assert!(quotas.open_connections() == 5 && !brokers.iter_mut().any(Client::is_closed));
    });
}

#[test]
fn srv_14_over_a_listeners_or_the_total_rate_accepting_is_delayed() {
    for is_total in [false, true] {
        with_quotas(|rig, quotas| {
            let rate = limits().per_second(10);
            if is_total {
                quotas.limit_total(rate)
            } else {
                quotas.limit_listener("clients", rate)
            };
            let _clients = clients(rig, 30);
            assert_eq!([MS, 500 * MS, 1500 * MS].map(|wait| rig.open_after(wait)), [10, 15, 30]);
        });
    }
}

#[test]
fn srv_14_over_an_addresss_rate_the_socket_is_held_unread_and_then_closed() {
    with_quotas(|rig, quotas| {
        quotas.limit_each_address(limits().per_second(2));
        let [_first, _second, mut eager, _neighbour] = [1, 1, 1, 2].map(|host| from(rig, host));
        eager.ask([1]);
        assert_eq!(rig.requests().0, NONE);
        assert_eq!((rig.open_after(490 * MS), eager.is_closed()), (3, false));
        assert_eq!((rig.open_after(20 * MS), eager.is_closed()), (3, true));
    });
}

#[test]
fn an_idle_server_sleeps_and_dropping_it_closes_everything() {
    both_ways(ServerConfig::new, |rig| {
        let mut clients = clients(rig, 50);
        rig.events_for(MS);
        let calls = rig.sim.socket_calls();
        assert_eq!((rig.pass(500 * SECOND), rig.sim.socket_calls()), (1, calls));

        rig.server = Server::on_host(rig.sim.host(), &ServerConfig::new());
        clients.push(rig.client());
        rig.sim.sleep(MS);
        assert!(clients.iter_mut().all(Client::is_closed));
    });
}

#[test]
fn srv_4_one_turn_registers_then_responds_then_receives_then_reports_disconnects() {
    let sim = Sim::new(1, Conditions::PERFECT);
    let config = ServerConfig::new();
    let mut acceptor = Acceptor::on_host(sim.host(), &config);
    let mut processor = processor(&sim, &config);
    acceptor.add_processor(&processor);
    let listener = acceptor.bind("clients", ADDRESS).unwrap();
    acceptor.add_listener(listener).unwrap();
    let [leaving, mut asking, mut waiting] = [(); 3].map(|()| Client(sim.connect(ADDRESS)));
    waiting.ask([1]);
    pass(&sim, Drive::Waiting, &mut acceptor, MS, |_| {});
    pass(&sim, Drive::Waiting, &mut processor, MS, |_| {});
    let last = std::iter::from_fn(|| processor.next_event()).last();
    let Some(ServerEvent::Request(_, responder)) = last else { panic!("{last:?}") };

    // Everything happens in the opposite order, and then the Processor has one turn.
    drop(leaving);
    asking.ask([2]);
    answer(responder);
    let _new = sim.connect(ADDRESS);
    pass(&sim, Drive::Waiting, &mut acceptor, MS, |_| {});
    processor.poll(Some(Duration::ZERO)).unwrap();

    sim.sleep(MS);
    assert_eq!(waiting.answered(), [1]);
    let events = Vec::from_iter(std::iter::from_fn(|| processor.next_event()));
    let is_in_order = matches!(
        events[..],
        [ServerEvent::Connected(_), ServerEvent::Request(..), ServerEvent::Disconnected { .. }]
    );
    assert!(is_in_order, "{events:?}");
}
