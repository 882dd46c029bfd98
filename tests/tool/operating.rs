//! The broker's options, and the commands that need a second cluster or none.

use std::io::{BufRead, BufReader};

use super::*;

/// Gives the bootstrap list that it prints.
fn start_broker(options: &str) -> (Running, String) {
    let mut broker = Running(kloop("unused", &format!("broker --port 0 {options}")).spawn().unwrap());
    let mut servers = String::new();
    BufReader::new(broker.0.stdout.take().unwrap()).read_line(&mut servers).unwrap();
    (broker, servers.trim().to_owned())
}

#[test]
fn one_file_secures_the_broker_and_lets_its_clients_in() {
    let folder = std::path::Path::new(env!("CARGO_TARGET_TMPDIR")).join("one-file");
    std::fs::create_dir_all(&folder).unwrap();
    let identity = rcgen::generate_simple_self_signed(["localhost".to_owned()]).unwrap();
    std::fs::write(folder.join("cert.pem"), identity.cert.pem()).unwrap();
    std::fs::write(folder.join("key.pem"), identity.signing_key.serialize_pem()).unwrap();
    let folder = folder.display();
    let settings = format!(
        "security.protocol=SASL_SSL\r\nsasl.mechanism=SCRAM-SHA-512\r\nssl.ca.location={folder}/cert.pem\r\n\
         ssl.certificate.location={folder}/cert.pem\r\nssl.key.location={folder}/key.pem\r\n\
         sasl.jaas.config=ScramLoginModule required username=\"ann\" password=\"a\" user_bob=\"b\";\r\n"
    );
    let file = format!("{folder}/kafka.properties");
    std::fs::write(&file, settings).unwrap();

    let (_broker, servers) =
        start_broker(&format!("-F {file} --listen 127.0.0.1 --advertise localhost --topic a:3 --topic b"));
    assert!(servers.starts_with("localhost:"));
    let list = |options: &str| {
        Outcome::of(&mut kloop(&servers, &format!("-F {file} topics list --json{options}")), b"")
    };
    let topics = "[{\"partitions\":3,\"topic\":\"a\"},{\"partitions\":1,\"topic\":\"b\"}]\n";
    assert_eq!(list("").success(), topics);
    assert_eq!(list(" -X sasl.username=bob -X sasl.password=b").success(), topics);
    list(" -X sasl.password=wrong").assert_fails_in_one_line(&["SCRAM-SHA-512"]);
}

#[test]
fn the_broker_says_what_is_wrong_with_its_options() {
    for (options, says) in [
        ("--listen 0.0.0.0", "give a host to advertise"),
        ("--listen localhost", "an IP address"),
        ("--topic a --topic a", "TOPIC_ALREADY_EXISTS"),
        ("-X security.protocol=SSL", "needs a certificate"),
        ("-X log.retention.ms=1", "only TLS and SASL"),
        ("-X sasl.username=ann", "security.protocol is not set"),
    ] {
        Outcome::of(&mut kloop("unused", &format!("broker --port 0 {options}")), b"")
            .assert_fails_in_one_line(&[says]);
    }
}

#[test]
fn the_broker_compacts_when_it_is_told_how_often() {
    let (_broker, servers) = start_broker("--topic t --clean-every 0.05");
    let run = |arguments: &str, input: &str| {
        Outcome::of(&mut kloop(&servers, arguments), input.as_bytes()).success()
    };
    run("configs set topic t cleanup.policy=compact", "");
    run("produce t -K :", "a:1\nb:1\nb:2\nb:3\nb:4\n");
    eventually(|| (run("consume t -e", "") == "1\n4\n").then_some(()));
    assert_eq!(run("consume t -e -o -2 -f %o,", ""), "0,4,");
}

#[test]
fn a_copy_to_another_cluster_outgrows_every_buffer_and_refuses_a_target_that_cannot_hold_it() {
    let (source, target) = (Rig::new(), Rig::new());
    let lines = numbered(500_000);
    source.run("produce t", &lines).success();
    let copy = |name: &str| source.run(&format!("copy t {name} --to {}", target.0.bootstrap_servers()), "");
    copy("t").success();
    assert!(target.output("consume t -e") == lines);

    target.output("configs set topic t message.timestamp.type=LogAppendTime");
    copy("t").assert_fails_in_one_line(&["timestamps"]);
    source.output("topics add-partitions t --total 2");
    copy("t").assert_fails_in_one_line(&["has 1 partitions and the source has 2"]);
}

#[test]
fn a_setting_counts_before_the_command_and_after_it_and_the_later_wins() {
    let rig = Rig::new();
    rig.run("-X acks=0 produce t -X linger.ms=1", "a").assert_fails_in_one_line(&["acks=0"]);
    rig.run("-X acks=0 produce t -X acks=all", "a").success();
    rig.run("topics -X no.such=1 list", "").assert_fails_in_one_line(&["no.such"]);
}

#[test]
fn bash_takes_the_completions() {
    let script = Rig::new().output("completions bash")
        + "\nCOMP_WORDS=(kloop groups res) COMP_CWORD=2; _kloop kloop res groups; echo $COMPREPLY";
    let mut bash = Command::new("bash");
    bash.stdin(std::process::Stdio::piped()).stdout(std::process::Stdio::piped());
    assert_eq!(Outcome::of(&mut bash, script.as_bytes()).success(), "reset\n");
}

#[test]
fn a_copy_goes_to_no_topic_that_would_drop_it() {
    let (source, target) = (Rig::new(), Rig::new());
    source.output("configs set topic t retention.ms=-1");
    source
        .run(
            "produce t --json",
            "{\"key\":\"a\",\"value\":\"1\",\"timestamp\":5}\n{\"key\":\"a\",\"value\":\"2\"}\n",
        )
        .success();
    let copy = |name: &str| source.run(&format!("copy t {name} --to {}", target.0.bootstrap_servers()), "");
    copy("t").assert_fails_in_one_line(&["would delete the oldest records"]);

    target.output("configs set broker default log.cleanup.policy=compact");
    copy("new").success();
    target.0.with(EmbeddedCluster::clean_logs);
    assert_eq!(target.output("consume new -e"), "1\n2\n");
    source.run("copy t t --to-file /dev/null", "").assert_fails_in_one_line(&["with --to"]);
}
