#[path = "../support/tunnels.rs"]
mod tunnels;

use super::*;

#[test]
fn every_command_goes_by_the_mappings_and_through_the_proxy() {
    let rig = Rig::new();
    let advertised = rig.0.bootstrap_servers();
    let port = advertised.rsplit_once(':').unwrap().1;
    let (proxy, asked) = tunnels::socks5(None, 0);
    let options = format!(
        "--connect-to kafka.invalid:1=first.invalid:{port} --connect-to {advertised}=second.invalid:{port} --socks5 {proxy}"
    );
    let run = |arguments: String, input: &str| {
        Outcome::of(&mut kloop("kafka.invalid:1", &arguments), input.as_bytes()).success()
    };
    run(format!("{options} produce t"), "hello\n");
    assert_eq!(run(format!("consume t -e {options}"), ""), "hello\n");
    assert_eq!(run(format!("{options} topics list"), ""), "t\n");
    let asked = std::collections::BTreeSet::from_iter(asked.lock().unwrap().clone());
    assert!(asked.iter().eq(["first.invalid", "second.invalid"]));
}

#[test]
fn a_bad_address_names_its_option_and_no_password() {
    let rig = Rig::new();
    for (arguments, says) in [
        ("--connect-to a:1 metadata", "--connect-to takes HOST:PORT=HOST:PORT"),
        ("--connect-to a=b:1 metadata", "--connect-to: an address must be HOST:PORT"),
        ("--connect-to a:1 metadata --connect-to c:1=d:1", "--connect-to takes HOST:PORT=HOST:PORT"),
        ("--socks5 me:hunter2@a:1 metadata", "--socks5: credentials do not belong"),
    ] {
        let (status, told) = rig.spawn(arguments).end();
        assert!(status == Some(1) && told.contains(says) && !told.contains("hunter2"), "{told}");
    }
}
