//! Stores as `keytool`, `openssl` and Java programs write them.

use kloop::client::ClientConfig;

use kloop::security::*;
use kloop::testkit::ClusterThread;

use crate::folder::{Folder, NAMES, P_256};
use crate::{assert_refused, cluster, connect};

/// The folder also gets `client.pem`, `client.key` and `new.p12`, whose password is `secret`.
fn cluster_that_wants_a_client(folder: &Folder) -> ClusterThread {
    folder.issue("broker", P_256, NAMES, "");
    folder.issue("client", P_256, NAMES, "");
    folder.run("openssl pkcs12 -export -in client.pem -inkey client.key -certfile ca.pem -name me -passout pass:secret -out new.p12");
    let identity =
        TlsIdentity::new(Pem::file(folder.path("broker.pem")), Pem::file(folder.path("broker.key")));
    let tls = TlsServerConfig::new(identity).require_client_certificate(Pem::file(folder.path("ca.pem")));
    cluster(ServerSecurity::new().tls(tls.build().unwrap()))
}

#[test]
fn stores_of_every_age_log_in_and_a_wrong_password_is_named() {
    let folder = Folder::with_authority("stores");
    let cluster = cluster_that_wants_a_client(&folder);
    folder.run(
        "openssl pkcs12 -export -legacy -in client.pem -inkey client.key -passout pass:secret -out old.p12",
    );
    folder.run("openssl pkcs12 -export -nokeys -in ca.pem -passout pass:secret -out openssls-roots.p12");
    folder.keytool("-importcert -file ca.pem -keystore roots.p12 -storepass secret");
    folder.keytool("-importcert -file ca.pem -keystore roots.jks -storetype JKS -storepass sécret€");
    folder.keytool(
        "-importkeystore -srckeystore new.p12 -srcstorepass secret -srcalias me -destkeystore client.jks -deststoretype JKS -deststorepass secret -destkeypass own-secret",
    );
    // Java writes this key without its public half.
    folder.keytool("-genkeypair -keyalg EC -groupname secp256r1 -alias me -dname CN=me -keystore javas.p12 -storepass secret");
    folder.keytool("-certreq -alias me -file request -keystore javas.p12 -storepass secret");
    folder.run("openssl x509 -req -in request -CA ca.pem -CAkey ca.key -extfile extensions -out signed.pem");
    folder.write("reply.pem", [folder.read("signed.pem"), folder.read("ca.pem")].concat());
    folder.keytool("-importcert -alias me -file reply.pem -keystore javas.p12 -storepass secret");
    folder.run(&format!(
        "java {}/tests/java/KeyPassword.java new.p12 secret own-secret two.p12",
        env!("CARGO_MANIFEST_DIR")
    ));

    let store = |name: &str, password: &str| Keystore::file(folder.path(name)).password(password);
    let plain = |name: &str| TlsIdentity::from_keystore(store(name, "secret"));
    for library in [TlsLibrary::Rustls, TlsLibrary::OpenSsl] {
        let tls = |roots, identity| {
            TlsClientConfig::new().library(library).truststore(roots).identity(identity).build()
        };
        for (roots, identity) in [
            (store("roots.p12", "secret"), plain("new.p12")),
            (store("openssls-roots.p12", "secret"), plain("old.p12")),
            (store("roots.jks", "sécret€"), plain("client.jks").key_password("own-secret")),
            (Keystore::file(folder.path("roots.jks")), plain("javas.p12")),
            (Keystore::bytes(folder.read("ca.pem")), plain("two.p12").key_password("own-secret")),
        ] {
            let shown = format!("{roots:?} {identity:?}");
            let config =
                ClientConfig::new(cluster.bootstrap_servers()).tls(tls(roots, identity).expect(&shown));
            assert_eq!(connect(config), Ok(()), "{shown}");
        }
        let roots = || store("roots.p12", "secret");
        for name in ["roots.jks", "roots.p12"] {
            assert_refused(
                tls(store(name, "hunter2"), plain("new.p12")),
                &[name, "store's password is wrong"],
            );
            assert_refused(
                tls(roots(), TlsIdentity::from_keystore(Keystore::file(folder.path(name)))),
                &[name],
            );
        }
        for name in ["client.jks", "two.p12"] {
            assert_refused(
                tls(roots(), plain(name).key_password("hunter2")),
                &[name, "key's password is wrong"],
            );
        }
        let right_key_only =
            TlsIdentity::from_keystore(store("two.p12", "hunter2")).key_password("own-secret");
        assert_refused(tls(roots(), right_key_only), &["store's password is wrong"]);
        assert_refused(tls(roots(), plain("roots.p12")), &["may be a truststore"]);
    }

    let whole = folder.read("client.jks");
    let is_taken = |content: Vec<u8>| {
        TlsClientConfig::new().truststore(Keystore::bytes(content).password("secret")).build().is_ok()
    };
    assert!(is_taken(whole.clone()));
    for place in 0..whole.len() {
        assert!(!is_taken(whole[..place].to_vec()), "cut at {place}");
        let mut damaged = whole.clone();
        damaged[place] ^= 0xff;
        assert!(!is_taken(damaged), "damaged at {place}");
    }
}

#[test]
fn a_store_and_a_folder_of_roots_that_change_on_disk_serve_the_next_connection() {
    let folders = ["before", "after"].map(Folder::with_authority);
    let [before, after] = folders.each_ref().map(cluster_that_wants_a_client);
    let mounted = Folder::new("mounted");
    let mount = |from: &Folder| ["ca.pem", "new.p12"].map(|name| mounted.write(name, from.read(name)));
    let [_, store] = mount(&folders[0]);
    let identity = TlsIdentity::from_keystore(Keystore::file(store).password("secret"));
    let tls = TlsClientConfig::new().roots(Pem::folder(&mounted.0)).identity(identity).build().unwrap();
    let reach =
        |cluster: &ClusterThread| connect(ClientConfig::new(cluster.bootstrap_servers()).tls(tls.clone()));
    assert_eq!(reach(&before), Ok(()));
    assert_refused(reach(&after), &["unknown authority"]);
    mounted.write("new.p12", &folders[1].read("new.p12")[..100]);
    assert_eq!(reach(&before), Ok(()), "a store that is half written leaves the old one in use");
    mount(&folders[1]);
    assert_eq!(reach(&after), Ok(()));
}
