//! The shape of the source, as `docs/architecture.md` describes it.

#[path = "support/imports.rs"]
mod imports;

use std::fs;
use std::path::{Path, PathBuf};

const LAYERS: [&str; 21] = [
    "common",
    "protocol",
    "record",
    "serialization",
    "io",
    "network",
    "security",
    "client",
    "producer",
    "fetch",
    "group",
    "share",
    "consumer",
    "exactly_once",
    "admin",
    "server",
    "proxy",
    "properties",
    "metrics",
    "runtime",
    "testkit",
];

/// Each file of a layer, without its tests and comments.
fn product_code(folder: &Path) -> Vec<(PathBuf, String)> {
    let paths = fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path());
    let read = |path: PathBuf| {
        if path.is_dir() {
            return product_code(&path);
        }
        let text = fs::read_to_string(&path).unwrap();
        let lines = text.split("#[cfg(test)]\nmod tests {").next().unwrap().lines();
        let is_comment =
            |line: &str| ["//", "#[doc ="].iter().any(|start| line.trim_start().starts_with(start));
        vec![(path, lines.filter(|line| !is_comment(line)).collect())]
    };
    paths.filter(|path| !path.ends_with("tests")).flat_map(read).collect()
}

fn files_of(layer: &str) -> Vec<(PathBuf, String)> {
    let files = product_code(&Path::new("src").join(layer));
    assert!(!files.is_empty());
    files
}

#[test]
fn a_layer_imports_only_from_those_before_it() {
    for (index, layer) in LAYERS.into_iter().enumerate() {
        for (path, code) in files_of(layer) {
            let later = LAYERS[index + 1..].iter().find(|later| code.contains(&format!("crate::{later}")));
            assert_eq!(later, None, "in {}", path.display());
        }
    }
}

#[test]
fn a_layer_keeps_away_from_what_is_beside_it() {
    let clients = ["crate::producer", "crate::consumer", "crate::exactly_once", "crate::admin"];
    for layer in LAYERS {
        let banned: &[&str] = match layer {
            "protocol" | "record" => &["std::net", "std::fs", "mio::"],
            "io" | "network" => &["crate::protocol", "crate::record"],
            "fetch" | "group" | "share" | "consumer" => &clients[..1],
            "admin" => &clients[..3],
            "server" | "proxy" => &clients,
            _ => &[],
        };
        for (path, code) in files_of(layer) {
            // A grouped import would hide its layers from these tests.
            let found = banned.iter().chain(&["crate::{"]).find(|text| code.contains(**text));
            assert_eq!(found, None, "in {}", path.display());
        }
    }
}

#[test]
fn no_files_import_each_other_in_a_cycle() {
    for root in ["src/lib.rs", "src/bin/kloop/main.rs"] {
        let graph = imports::graph(Path::new(root));
        for file in graph.keys() {
            assert_eq!(imports::cycle_through(&graph, file), None);
        }
    }
}

#[test]
fn a_cycle_is_found_through_re_exports() {
    let folder = Path::new(env!("CARGO_TARGET_TMPDIR")).join("cycle");
    fs::create_dir_all(&folder).unwrap();
    fs::write(folder.join("lib.rs"), "mod a; mod b; pub use a::A; pub use b::B;").unwrap();
    fs::write(folder.join("a.rs"), "use super::B; pub struct A(Option<Box<B>>);").unwrap();
    fs::write(folder.join("b.rs"), "pub struct B(crate::A);").unwrap();
    let graph = imports::graph(&folder.join("lib.rs"));
    let [a, b] = ["a.rs", "b.rs"].map(|name| folder.join(name));
    assert_eq!(imports::cycle_through(&graph, &a), Some(vec![&a, &b]));
}

#[test]
fn every_folder_is_a_layer() {
    for name in fs::read_dir("src").unwrap().map(|entry| entry.unwrap().file_name()) {
        assert!(
            LAYERS.iter().chain(&["bin", "lib.rs", "manual.rs"]).any(|known| name == **known),
            "{name:?}"
        );
    }
}

#[test]
fn nothing_above_the_host_has_a_clock_or_randomness_of_its_own() {
    let beside_the_host = [
        "io/clock.rs",
        "io/host.rs",
        "common/poll_set.rs",
        "testkit/sim/wires.rs",
        "runtime/driver/thread.rs",
        "runtime/driver/tokio.rs",
        "properties/unsigned_token.rs",
        // These talk to real services, on threads of their own.
        "security/fetching/aws/mod.rs",
        "security/fetching/oidc/assertion.rs",
        "security/fetching/oidc/endpoint.rs",
        "security/fetching/refresher.rs",
        "security/sasl/kerberos/tickets.rs",
    ];
    let forbidden =
        ["Instant::now", "SystemTime::now", ".elapsed()", "Rng::new", "RandomState", "HashMap", "HashSet"];
    for (path, code) in LAYERS.into_iter().flat_map(files_of) {
        let found = forbidden.iter().find(|call| code.contains(**call));
        assert!(
            found.is_none() || beside_the_host.iter().any(|file| path.ends_with(file)),
            "{found:?} in {}",
            path.display()
        );
    }
}
