use super::*;

#[test]
fn a_bad_setting_is_refused_by_name() {
    for (config, setting) in [
        (ClientConfig::new(" , "), "bootstrap_servers"),
        (config().client_id("x".repeat(40_000)), "client_id"),
        (config().request_timeout(Duration::ZERO), "request_timeout"),
        (config().max_in_flight(0), "max_in_flight"),
        (config().max_unsent(0), "max_unsent"),
        (config().reconnect_backoff(Duration::ZERO, SECOND), "reconnect_backoff"),
        (config().retry_backoff(SECOND, Duration::ZERO), "retry_backoff"),
    ] {
        assert_says(&NetworkClient::new(config).unwrap_err(), &[setting]);
    }
}

#[test]
fn wire_10_the_software_name_and_version_must_be_ones_that_brokers_accept() {
    let accepts = |label: &str| {
        config().software(label, "1").check().is_ok() && config().software("a", label).check().is_ok()
    };
    assert!(["a", "my-app", "1.2.3-rc.1"].into_iter().all(accepts));
    assert!(!["", "-a", "a.", "my_app", "1+2", "é"].into_iter().any(accepts));
}

#[test]
fn the_largest_durations_do_not_overflow() {
    both_ways(|world| {
        let max = Duration::MAX;
        let config = config().request_timeout(max).metadata_max_age(max).rebootstrap_trigger(max);
        let config =
            config.connection_setup_timeout(max, max).reconnect_backoff(max, max).retry_backoff(max, max);
        let mut client = ConsumerNetworkClient::wrap(world.client(config.connections_max_idle(Some(max))));
        client.ensure_fresh_metadata(max).unwrap();
        let mut future = client.send(node(1), ask("far"));
        assert_eq!(client.poll_until(&mut future, max).unwrap().unwrap().host, "far");
        world.brokers().kill(1);
        assert!(world.pass(&mut client, HOUR) < 5);
    });
}
