//! Each command and flag, when all goes well.

use std::io::{BufRead, BufReader};

use serde_json::{Value, json};

use crate::tool::{Outcome, kloop};
use crate::{Rig, Running, eventually};

fn parsed(lines: &str) -> Vec<Value> {
    lines.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
}

/// Without the spaces that align its columns.
fn squeezed(table: &str) -> String {
    table.lines().map(|line| Vec::from_iter(line.split_whitespace()).join(" ") + "\n").collect()
}

#[test]
fn lines_come_back_byte_for_byte_and_blank_ones_are_skipped() {
    let (rig, input) = (Rig::new(), b"one\n \n\xff\x1b[2J\r\nno line feed");
    assert_eq!(rig.run("produce t", [b"\n\r\n", &input[..]].concat()).success(), "");
    let read = rig.run("consume t -e", "");
    assert_eq!((read.code, read.data, read.told), (Some(0), [&input[..], b"\n"].concat(), String::new()));
}

#[test]
fn keys_headers_and_a_partition_are_taken_from_the_flags() {
    let rig = Rig::new();
    rig.output("topics create wide --partitions 3");
    rig.run("produce wide -p 2 -K :: -H a=1=2 -H b", "k::v::w\nno key\n::\n").success();
    let fields = |line: &Value| json!([line["partition"], line["key"], line["value"], line["headers"]]);
    let headers = json!([["a", "1=2"], ["b", null]]);
    assert_eq!(
        Vec::from_iter(parsed(&rig.output("consume wide t -e --json")).iter().map(fields)),
        [json!([2, "k", "v::w", headers]), json!([2, null, "no key", headers]), json!([2, "", "", headers])]
    );
    assert_eq!(rig.output(r"consume wide -p 2 -e -K \t"), "k\tv::w\n\tno key\n\t\n");
    assert_eq!(rig.output("consume wide -p 1 -e"), "");
}

#[test]
fn a_json_line_keeps_all_but_its_place() {
    let rig = Rig::new();
    let rest = r#""timestamp":17,"key":{"base64":"/wA="},"value":null,"headers":[["h",""],["h",null],[{"base64":"/w=="},"é\n"]]}"#;
    rig.run("produce t --json", format!("{{\"topic\":\"other\",\"partition\":9,\"offset\":9,{rest}\r\n\n"))
        .success();
    assert_eq!(
        rig.output("consume t -e --json"),
        format!("{{\"topic\":\"t\",\"partition\":0,\"offset\":0,{rest}\n")
    );
}

#[test]
fn an_offset_and_a_count_pick_the_records() {
    let rig = Rig::new();
    rig.run("produce t", "0\n1\n2\n3\n4\n").success();
    for (flags, expected) in [
        ("-c 2", "01"),
        ("-c 0", ""),
        ("-o beginning -e", "01234"),
        ("-o end -e", ""),
        ("-o 3 -e", "34"),
        ("-o -2 -c 1", "3"),
        ("-o -99 -e", "01234"),
        ("-o 99 -e", ""),
    ] {
        assert_eq!(rig.output(&format!("consume t {flags}")).replace('\n', ""), expected, "{flags}");
    }
}

#[test]
fn a_group_goes_on_where_it_stopped_and_only_the_flag_names_one() {
    let rig = Rig::new();
    rig.run("produce t", "0\n1\n2\n3\n4\n").success();
    assert_eq!(rig.output("consume t -g g -c 2"), "0\n1\n");
    assert_eq!((rig.output("-X group.id=g consume t -e").len(), rig.committed()), (10, Some(2)));
    assert!(
        squeezed(&rig.output("groups describe g"))
            .ends_with("TOPIC PARTITION COMMITTED END LAG\nt 0 2 5 3\n")
    );
    assert_eq!(rig.output("consume t -g g -e"), "2\n3\n4\n");
    assert_eq!(rig.output("consume t -g g -o 4 -e"), "4\n");

    let member = rig.spawn("-X client.id=reader consume t -g g");
    eventually(|| {
        squeezed(&rig.output("groups describe g")).contains(" reader /127.0.0.1 t-0\n").then_some(())
    });
    assert_eq!(squeezed(&rig.output("groups list")), "GROUP TYPE STATE\ng classic Stable\n");
    rig.run("groups delete g", "").assert_fails_in_one_line(&["group \"g\"", "NON_EMPTY_GROUP"]);
    member.interrupt();
    eventually(|| (rig.run("groups delete g", "").code == Some(0)).then_some(()));
    assert_eq!(rig.committed(), None);
}

#[test]
fn the_broker_serves_the_other_commands_until_it_is_interrupted() {
    let (mut broker, mut servers) =
        (Running(kloop("unused", "broker --port 0 --nodes 2").spawn().unwrap()), String::new());
    BufReader::new(broker.0.stdout.take().unwrap()).read_line(&mut servers).unwrap();
    let run = |arguments: &str, input: &str| {
        Outcome::of(&mut kloop(servers.trim(), arguments), input.as_bytes()).success()
    };
    run("topics create made --partitions 2 --replicas 1", "");
    run("produce used", "a\n");
    assert_eq!(run("topics list", ""), "made\nused\n");
    assert_eq!(run("topics describe made", "").lines().count(), 3);
    run("topics delete used", "");

    let [metadata] = parsed(&run("metadata --json", "")).try_into().unwrap();
    let topic = &metadata["topics"][0];
    assert_eq!((&metadata["brokers"][1]["id"], &metadata["topics"][1]), (&json!(1), &Value::Null));
    assert_eq!((&topic["topic"], &topic["partitions"][1]["replicas"][1]), (&json!("made"), &Value::Null));
    assert!(squeezed(&run("metadata", "")).contains("BROKER HOST PORT RACK\n0 127.0.0.1 "));
    broker.interrupt();
    broker.assert_ends_quietly();
}

#[test]
fn a_flag_outranks_the_file_and_librdkafkas_names_get_their_warning() {
    let (rig, path) = (Rig::new(), format!("{}/tool.properties", env!("CARGO_TARGET_TMPDIR")));
    std::fs::write(&path, "\u{feff}bootstrap.servers = nowhere.invalid\r\nmessage.max.bytes: 1000\r\n")
        .unwrap();
    let run = |flags: &[&str]| {
        let mut command = rig.command("-X linger.ms=0");
        Outcome::of(command.args(["-F", &path]).args(flags).args(["produce", "t"]), &[b'a'; 2000])
    };
    let outcome = run(&[]);
    assert!(outcome.code == Some(1) && outcome.told.contains("set partitioner"), "{outcome:?}");
    let outcome = run(&["-X", "max.request.size=9000", "--defaults", "librdkafka"]);
    assert_eq!((outcome.code, outcome.told.as_str()), (Some(0), ""));
}

#[test]
fn kcats_file_keeps_its_backslashes_under_librdkafkas_defaults() {
    let rig = Rig::new();
    let path = format!("{}/kcat.conf", env!("CARGO_TARGET_TMPDIR"));
    std::fs::write(&path, "client.id=CORP\\alice\n").unwrap();
    let run = |defaults: &str| {
        Outcome::of(rig.command("topics list").args(["-F", &path, "--defaults", defaults]), b"")
    };
    assert_eq!(run("librdkafka").success(), "t\n");
    run("java").assert_fails_in_one_line(&["line 1", "pick librdkafka's defaults"]);
}
