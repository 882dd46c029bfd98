//! Holds the manual's table to the code.

use std::collections::{BTreeMap, BTreeSet};

use super::with;
use crate::properties::keys::{self, ALIASES, Fate, GROUPS};
use crate::properties::reader::Reader;
use crate::properties::{client, consumer, producer};

/// Each key, with whether only librdkafka has it and who reads it.
fn documented() -> BTreeMap<&'static str, (bool, &'static str)> {
    let (_, table) = include_str!("../../../docs/settings.md").split_once("|---|---|---|---|\n").unwrap();
    let mut keys = BTreeMap::new();
    for cells in table.lines().map(|row| Vec::from_iter(row.split('|').map(str::trim))) {
        for (cell, is_librdkafkas) in [(cells[1], false), (cells[2], true)] {
            for key in cell.split_whitespace().map(|key| key.trim_matches(['`', '*'])) {
                assert_eq!(keys.insert(key, (is_librdkafkas, cells[3])), None, "{key}");
            }
        }
    }
    keys
}

#[test]
fn it_lists_every_key_once_in_its_column() {
    let known = GROUPS.iter().flat_map(keys::Group::names).chain(ALIASES.map(|(alias, _)| alias));
    let known = BTreeMap::from_iter(known.map(|key| (key, keys::is_librdkafkas(key))));
    assert_eq!(BTreeMap::from_iter(documented().into_iter().map(|(key, (column, _))| (key, column))), known);
}

/// The keys that a client asks for under any of some settings, which between them take every branch.
fn asked_by(read: fn(&Reader<'_>) -> bool) -> BTreeSet<&'static str> {
    let login = "security.protocol=SASL_PLAINTEXT\nsasl.username=u\nsasl.password=p\nsasl.mechanism";
    let branches = [
        format!("{login}=PLAIN\ncompression.type=gzip\ngroup.protocol=consumer"),
        format!("{login}=OAUTHBEARER\nenable.sasl.oauthbearer.unsecure.jwt=true\ncompression.type=lz4"),
        "compression.type=zstd\nmessage.max.bytes=1000".to_owned(),
    ];
    let asked = |text: &str| {
        let properties = with(text);
        let reader = properties.reader("").unwrap();
        (read(&reader), reader.asked.into_inner())
    };
    // Whether TLS then builds depends on the system's roots.
    let (_, for_tls) = asked("security.protocol=SSL");
    let others = branches.iter().map(|text| asked(text)).inspect(|(is_read, _)| assert!(is_read));
    let oidc = "security.protocol=SASL_PLAINTEXT\nsasl.mechanism=OAUTHBEARER\nsasl.oauthbearer.token.endpoint.url=http://idp";
    let (_, for_oidc) = asked(&format!("{oidc}\nsasl.oauthbearer.assertion.private.key.file=key"));
    let (_, for_kerberos) = asked("security.protocol=SASL_PLAINTEXT");
    others.flat_map(|(_, keys)| keys).chain(for_tls).chain(for_oidc).chain(for_kerberos).collect()
}

#[test]
fn it_says_which_clients_read_each_key() {
    let clients = [
        ("producer", asked_by(|keys| producer::read(keys).is_ok())),
        ("consumer", asked_by(|keys| consumer::read(keys).is_ok())),
        ("share", asked_by(|keys| consumer::read_share(keys).is_ok())),
        ("admin", asked_by(|keys| client::read_admin(keys).is_ok())),
    ];
    let is_in_this_build = |key: &str| {
        cfg!(all(feature = "oidc", feature = "kerberos"))
            || !["ssl.", "sasl.", "https."].iter().any(|family| key.starts_with(family))
    };
    for (key, (_, readers)) in documented().into_iter().filter(|(key, _)| is_in_this_build(key)) {
        let name = keys::canonical(key).unwrap();
        let actual = Vec::from_iter(
            clients.iter().filter(|(_, asked)| asked.contains(name)).map(|(client, _)| *client),
        );
        let actual = match (keys::fate(name).unwrap(), actual.len()) {
            (Fate::Ignored(_), 0) => "ignored".to_owned(),
            (Fate::Refused(_), 0) => "refused".to_owned(),
            (Fate::Read, 4) | (Fate::Provider, 0) => "all".to_owned(),
            _ => actual.join(", "),
        };
        assert_eq!(readers, actual, "{key}");
    }
}
