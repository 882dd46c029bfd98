//! Files as people save them.

use super::{Saved, assert_fails, assert_warns, librdkafkas, notes, with};
use crate::properties::jaas::Jaas;
use crate::properties::{Defaults, Properties, client};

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
        let read = Properties::from_file(&Saved::new("everyday", &bytes).0).unwrap();
        assert_eq!(pairs(&read), expected, "{}", bytes.escape_ascii());
        if !bytes.windows(2).any(|pair| pair == br"\u") {
            assert_eq!(pairs(&read.defaults(Defaults::Librdkafka)), expected, "{}", bytes.escape_ascii());
        }
    }
}

#[test]
fn a_backslash_in_kcats_file_is_kept() {
    for password in [r"a\tb", r"a\\b", r"a\qb", r"a\u0041", r"\users", r"a\ b", r"a\", r"a\\", r"=a\#"] {
        for rest in ["", "\n", "\n\nacks=1", "\n# A comment", "\r\nsasl.username=alice"] {
            let properties = librdkafkas(&format!("sasl.password={password}{rest}"));
            assert_eq!(properties.get("sasl.password"), Some(password));
            assert_eq!(properties.contains("sasl.username"), rest.contains("alice"));
            assert!(properties.client().is_err_and(|error| error.to_string().contains("security.protocol")));
        }
    }
    assert_eq!(librdkafkas(r"client.id=a\:b\=c").get("client.id"), Some("a:b=c"));
    assert_fails(librdkafkas("client.id=a\\\nlinger.mz=1").client(), &["line 3", "mean linger.ms?"]);
}

#[test]
fn a_login_module_is_read_as_kcat_reads_it_only_in_the_form_that_kcat_knows() {
    for (options, password) in [
        (r#"username="u" password="a\tb\";"#, r"a\tb\"),
        (r#"username\="u" password\="p";"#, "p"),
        (r#"username=\"u\" password=\"p\";"#, "p"),
        (r#"username="u" password="a\\"b";"#, "a\"b"),
        ("username=\"u\" password=\"p\" \\\n  debug=true;", "p"),
    ] {
        let properties = librdkafkas(&format!("sasl.jaas.config=a.PlainLoginModule required {options}"));
        let jaas = Jaas::parse(properties.get("sasl.jaas.config").unwrap()).expect(options);
        assert_eq!(jaas.option("password"), Some(password));
    }
}

#[test]
fn picking_defaults_reads_the_file_again_and_keeps_what_was_set_since() {
    let mut properties = with("client.id=a\\tb\ngroup.id=old");
    properties.set("group.id", r"new\t").unwrap();
    let properties = properties.defaults(Defaults::Librdkafka);
    assert_eq!(properties.get("client.id"), Some(r"a\tb"));
    assert_eq!(properties.get("group.id"), Some(r"new\t"));
    assert_eq!(properties.defaults(Defaults::Java).get("client.id"), Some("a\tb"));
}

#[test]
fn an_escape_in_librdkafkas_password_under_javas_defaults_gets_a_warning() {
    let login =
        "security.protocol=SASL_PLAINTEXT\nsasl.mechanism=PLAIN\nsasl.username=u\nsasl.password=hunter2\\t1";
    assert_warns(&notes(&with(login), client::read), "sasl.password (line 5) has a backslash");
    assert_eq!(notes(&librdkafkas(login), client::read), []);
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
        assert_fails(Properties::from_file(&file.0).and_then(|it| it.client()), &["line 4", remedy]);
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
        let defaults = if rng.bool() { Defaults::Java } else { Defaults::Librdkafka };
        let read = Properties::parse(&String::from_iter(chars)).map(|it| it.defaults(defaults));
        loaded += usize::from(read.is_ok_and(|it| it.producer().is_ok() & it.consumer().is_ok()));
    }
    assert!((1..2000).contains(&loaded), "{loaded}");
}
