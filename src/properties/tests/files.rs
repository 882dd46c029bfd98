//! Files as people save them.

use super::{Saved, assert_fails};
use crate::properties::Properties;

const PLAIN: &str = "bootstrap.servers=a:9092,b:9092\nclient.id=café\nsasl.password=p#ss=w:rd\n";

fn pairs(properties: &Properties) -> Vec<(String, String)> {
    properties.entries.iter().map(|(key, entry)| (key.clone(), entry.text().to_owned())).collect()
}

#[test]
fn every_everyday_form_gives_the_same_pairs() {
    let expected =
        [("bootstrap.servers", "a:9092,b:9092"), ("client.id", "café"), ("sasl.password", "p#ss=w:rd")];
    let expected = pairs(&Properties::from_pairs(expected).unwrap());
    let texts = [
        PLAIN.to_owned(),
        PLAIN.trim_end().to_owned(),
        PLAIN.replace('\n', "\r\n"),
        PLAIN.replace('\n', "\r"),
        PLAIN.replace('\n', " \t\n\n  "),
        PLAIN.replace('\n', "\n# C:\\Users\\\n! linger=\n"),
        PLAIN.replacen('=', ": ", 2),
        PLAIN.replacen('=', " = ", 2),
        PLAIN.replacen('=', "\t", 2),
        PLAIN.replace(',', ",\\\n    "),
        PLAIN.replace(',', ",\\  \r\n\t"),
        PLAIN.replace('é', "\\u00e9").replace(':', "\\:").replace('#', "\\#"),
        format!("\u{feff}{PLAIN}"),
        format!("metadata.broker.list=old:9092\n{PLAIN}"),
    ];
    let utf_16 = format!("\u{feff}{PLAIN}").encode_utf16().flat_map(u16::to_le_bytes).collect();
    for bytes in texts.map(String::into_bytes).into_iter().chain([utf_16]) {
        let read = Properties::from_file(&Saved::new("everyday", &bytes).0);
        assert_eq!(pairs(&read.unwrap()), expected, "{}", bytes.escape_ascii());
    }
}

#[test]
fn what_could_be_misread_is_refused_by_its_line() {
    let cases: [(&[u8], &str); 5] = [
        (b"sasl.password=hunter2\xe9", "save the file as UTF-8"),
        (br"ssl.ca.location=C:\Users\hunter2.pem", "use / in a path"),
        (br"sasl.password=\uhunter2", "four hex digits"),
        (b"password=\"hunter2\";", "end the line before it with \\"),
        (b"hunter2", "no known key"),
    ];
    for (line, remedy) in cases {
        let file = Saved::new("misread", [b"# A comment\r\n\r\nacks=all\r\n", line].concat());
        assert_fails(Properties::from_file(&file.0), &["line 4", remedy]);
    }
}

#[test]
fn a_file_that_is_missing_or_endless_is_named() {
    assert_fails(Properties::from_file("missing.properties"), &["cannot read missing.properties"]);
    assert_fails(Properties::from_file(&Saved::new("long", "#\n".repeat(1 << 20)).0), &["over 1 MiB"]);
}

#[test]
fn no_mutation_of_a_file_panics() {
    let sample = "bootstrap.servers=a:1\nsecurity.protocol=SASL_PLAINTEXT\nsasl.mechanism=PLAIN\nlinger.ms=0.5\n\
        sasl.jaas.config=a.B required \\\n username=\"é\" password='\\u0041';\nauto.offset.reset=by_duration:P1DT2.5S";
    let (mut rng, mut loaded) = (fastrand::Rng::with_seed(1), 0);
    for _ in 0..2000 {
        let mut chars = Vec::from_iter(sample.chars());
        for _ in 0..rng.u8(1..4) {
            let at = rng.usize(..chars.len());
            chars[at] = rng.choice(Vec::from_iter("\\\n\r=: \"';#ué\u{feff}9e-.".chars())).unwrap();
        }
        let read = Properties::parse(&String::from_iter(chars));
        loaded += usize::from(read.is_ok_and(|it| it.producer().is_ok() & it.consumer().is_ok()));
    }
    assert!((1..2000).contains(&loaded), "{loaded}");
}
