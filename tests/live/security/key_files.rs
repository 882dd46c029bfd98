//! Keys as OpenSSL writes them.

use std::process::Command;

use kloop::security::{Pem, TlsIdentity, TlsServerConfig};

use crate::cluster::{run, unique};
use crate::support::assert_says;

#[test]
#[ignore = "needs openssl: run scripts/test"]
fn the_usual_encodings_load() {
    let folder = format!("{}/{}", env!("CARGO_TARGET_TMPDIR"), unique("keys"));
    std::fs::create_dir(&folder).unwrap();
    for line in [
        "openssl req -x509 -newkey rsa:2048 -nodes -subj /CN=x -keyout rsa.key -out rsa.pem",
        "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-384 -nodes -subj /CN=x -keyout ec.key -out ec.pem",
        "openssl rsa -in rsa.key -traditional -out pkcs1.key",
        "openssl ec -in ec.key -out sec1.key",
        "openssl pkcs8 -topk8 -in rsa.key -passout pass:changeit -out encrypted.key",
        "openssl rsa -in rsa.key -traditional -aes256 -passout pass:changeit -out old.key",
        "openssl pkcs12 -export -in rsa.pem -inkey rsa.key -passout pass:changeit -out store.p12",
        "openssl pkcs12 -nodes -in store.p12 -passin pass:changeit -out converted.pem",
    ] {
        let (program, arguments) = line.split_once(' ').unwrap();
        run(Command::new(program).args(arguments.split(' ')).current_dir(&folder), "");
    }
    let problem = |chain: &str, key: &str, password: &str| {
        let [chain, key] = [chain, key].map(|name| Pem::file(format!("{folder}/{name}")));
        let built = TlsServerConfig::new(TlsIdentity::new(chain, key).key_password(password)).build();
        built.err().map(|error| error.to_string()).unwrap_or_default()
    };
    for key in ["rsa.key", "pkcs1.key", "encrypted.key", "converted.pem"] {
        assert_eq!(problem("rsa.pem", key, "changeit"), "", "{key}");
    }
    assert_eq!([problem("ec.pem", "sec1.key", ""), problem("converted.pem", "converted.pem", "")], ["", ""]);
    for (key, advice) in [
        ("encrypted.key", "key_password is wrong"),
        ("old.key", if cfg!(feature = "openssl") { "key_password is wrong" } else { "feature openssl" }),
        ("sec1.key", "does not match"),
    ] {
        assert_says(&problem("rsa.pem", key, "guess"), &[key, advice]);
    }
    std::fs::remove_dir_all(&folder).unwrap();
}
