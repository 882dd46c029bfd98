//! Certificates and keys as common recipes make them, through both libraries.

use std::io::{self, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::time::Duration;

use kloop::Pollable;
use kloop::client::{ClientConfig, ConsumerNetworkClient, Node, RequestError};
use kloop::common::NodeId;
use kloop::protocol::messages::MetadataRequest;
use kloop::security::{Pem, ServerSecurity, TlsClientConfig, TlsIdentity, TlsLibrary};
use openssl::ssl::{SslAcceptorBuilder, SslVerifyMode, SslVersion};

use crate::folder::{Folder, NAMES, P_256};
use crate::http::acceptor;
use crate::{assert_refused, cluster};

const BOTH: [TlsLibrary; 2] = [TlsLibrary::Rustls, TlsLibrary::OpenSsl];

fn pass_frame(from: &mut impl Read, to: &mut impl Write) -> io::Result<()> {
    let mut size = [0; 4];
    from.read_exact(&mut size)?;
    let mut frame = vec![0; u32::from_be_bytes(size) as usize];
    from.read_exact(&mut frame)?;
    to.write_all(&[&size[..], &frame].concat())
}

/// Asks a broker at `localhost`, whose TLS is OpenSSL's.
fn ask(server: SslAcceptorBuilder, tls: TlsClientConfig) -> Result<(), String> {
    let tls = tls.build().map_err(|error| error.to_string())?;
    let cluster = cluster(ServerSecurity::new());
    let upstream = cluster.bootstrap_servers().split(',').next().unwrap().to_owned();
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let port = listener.local_addr().unwrap().port();
    let server = server.build();
    std::thread::spawn(move || {
        for client in listener.incoming().flatten() {
            let (server, upstream) = (server.clone(), upstream.clone());
            std::thread::spawn(move || -> io::Result<()> {
                let mut client = server.accept(client).map_err(io::Error::other)?;
                let mut broker = TcpStream::connect(upstream)?;
                loop {
                    pass_frame(&mut client, &mut broker)?;
                    pass_frame(&mut broker, &mut client)?;
                }
            });
        }
    });
    let mut client =
        ConsumerNetworkClient::new(ClientConfig::new(format!("localhost:{port}")).tls(tls)).unwrap();
    let node = Node::new(NodeId(1000), "localhost", port);
    let mut outcome = Ok(());
    // A connection may fail first for the sake of IPv6, and then for the handover to OpenSSL.
    for _ in 0..6 {
        let mut future = client.send(&node, MetadataRequest::default());
        let mut answer = None;
        crate::eventually(|| {
            client.poll(Some(Duration::from_millis(10))).unwrap();
            answer = future.take();
            answer.is_some()
        });
        let answer = answer.unwrap();
        let is_final = matches!(answer, Ok(_) | Err(RequestError::Authentication { .. }));
        outcome = answer.map(drop).map_err(|error| error.to_string());
        if is_final {
            break;
        }
    }
    outcome
}

fn trusting(folder: &Folder, roots: &str) -> TlsClientConfig {
    TlsClientConfig::new().roots(Pem::file(folder.path(roots)))
}

fn wanting_a_client(folder: &Folder) -> SslAcceptorBuilder {
    let mut server = acceptor(folder, "good");
    server.set_verify(SslVerifyMode::PEER | SslVerifyMode::FAIL_IF_NO_PEER_CERT);
    server.set_ca_file(folder.path("ca.pem")).unwrap();
    server
}

fn identity(folder: &Folder, chain: &str, key: &str) -> TlsIdentity {
    TlsIdentity::new(Pem::file(folder.path(chain)), Pem::file(folder.path(key)))
}

#[test]
fn what_rustls_cannot_verify_goes_through_openssl_and_else_names_that_feature() {
    let folder = Folder::with_authority("forms");
    folder.issue("v1", P_256, "", "");
    folder.issue("only-cn", P_256, "basicConstraints=CA:FALSE", "");
    folder.issue("p521", "ec -pkeyopt ec_paramgen_curve:P-521", NAMES, "");
    folder.issue("pinned", P_256, NAMES, "");
    folder.run(&format!("openssl req -x509 -newkey {P_256} -nodes -subj /CN=localhost -addext {NAMES} -keyout own.key -out own.pem"));
    for (name, roots) in [
        ("v1", "ca.pem"),
        ("only-cn", "ca.pem"),
        ("p521", "ca.pem"),
        ("own", "own.pem"),
        ("pinned", "pinned.pem"),
    ] {
        assert_eq!(ask(acceptor(&folder, name), trusting(&folder, roots)), Ok(()), "{name}");
        let only_rustls = trusting(&folder, roots).library(TlsLibrary::Rustls);
        assert_refused(ask(acceptor(&folder, name), only_rustls), &["feature openssl"]);
    }
}

#[test]
fn a_bad_certificate_is_refused_by_each_library_and_by_both_in_turn() {
    let folder = Folder::with_authority("bad");
    let stranger = Folder::with_authority("stranger");
    stranger.issue("good", P_256, NAMES, "");
    folder.issue("expired", P_256, NAMES, "-days -1");
    // Its common name is right, which counts only where there is no alternative name.
    folder.issue("misnamed", P_256, "subjectAltName=DNS:other.example", "");
    folder.issue("for-clients", P_256, &format!("{NAMES}\nextendedKeyUsage=clientAuth"), "");
    folder.issue("sha1", P_256, NAMES, "-sha1");
    folder.issue("short", "rsa:1024", NAMES, "");
    for library in [TlsLibrary::Rustls, TlsLibrary::OpenSsl, TlsLibrary::Either] {
        let tls = || trusting(&folder, "ca.pem").library(library);
        assert_refused(ask(acceptor(&folder, "expired"), tls()), &["renew the peer's certificate"]);
        assert_refused(ask(acceptor(&folder, "misnamed"), tls()), &["subject alternative name"]);
        assert_refused(ask(acceptor(&stranger, "good"), tls()), &["unknown authority"]);
        assert_refused(
            ask(acceptor(&stranger, "good"), tls().check_host_name(false)),
            &["unknown authority"],
        );
        for name in ["for-clients", "sha1", "short"] {
            assert_refused(ask(acceptor(&folder, name), tls()), &["in TLS"]);
        }
        assert_eq!(ask(acceptor(&folder, "misnamed"), tls().check_host_name(false)), Ok(()));
    }
}

#[test]
fn keys_in_old_encryptions_open_with_their_password_and_with_no_other() {
    let folder = Folder::with_authority("keys");
    folder.issue("good", "rsa:2048", NAMES, "");
    for line in [
        "pkcs8 -topk8 -v1 PBE-SHA1-3DES",
        "rsa -des3",
        "rsa -traditional -aes256",
        "pkcs8 -topk8 -v2 aes256 -v2prf hmacWithSHA1",
    ] {
        folder.run(&format!("openssl {line} -in good.key -passout pass:secret -out locked.key"));
        for library in BOTH {
            let tls = |password| {
                trusting(&folder, "ca.pem")
                    .library(library)
                    .identity(identity(&folder, "good.pem", "locked.key").key_password(password))
            };
            assert_eq!(ask(wanting_a_client(&folder), tls("secret")), Ok(()), "{line}");
            assert_refused(tls("hunter2").build(), &["locked.key", "key_password is wrong"]);
        }
    }
}

#[test]
fn an_identity_that_rustls_cannot_use_goes_through_openssl() {
    let folder = Folder::with_authority("identities");
    folder.issue("good", P_256, NAMES, "");
    folder.issue("v1", P_256, "", "");
    folder.issue("p521", "ec -pkeyopt ec_paramgen_curve:P-521", NAMES, "");
    let tls = |chain, key| trusting(&folder, "ca.pem").identity(identity(&folder, chain, key));
    assert_eq!(ask(wanting_a_client(&folder), tls("v1.pem", "v1.key")), Ok(()));
    assert_eq!(ask(wanting_a_client(&folder), tls("p521.pem", "p521.key")), Ok(()));
    assert_refused(
        tls("p521.pem", "p521.key").library(TlsLibrary::Rustls).build(),
        &["p521.key", "feature openssl"],
    );
    assert_refused(tls("v1.pem", "good.key").build(), &["does not match"]);
}

#[test]
fn a_trusted_certificate_section_counts_only_for_the_purposes_that_it_allows() {
    let folder = Folder::with_authority("trust");
    folder.issue("good", P_256, NAMES, "");
    for (settings, is_trusted) in [
        ("-trustout", true),
        ("-addtrust serverAuth -setalias root", true),
        ("-addreject emailProtection", true),
        ("-addtrust emailProtection", false),
        ("-addtrust anyExtendedKeyUsage -addreject serverAuth", false),
    ] {
        folder.run(&format!("openssl x509 -in ca.pem {settings} -out trusted.pem"));
        let outcome =
            ask(acceptor(&folder, "good"), trusting(&folder, "trusted.pem").library(TlsLibrary::Rustls));
        assert_eq!(outcome.is_ok(), is_trusted, "{settings}: {outcome:?}");
    }
}

#[test]
fn tls_1_3_alone_refuses_a_broker_that_has_only_1_2() {
    let folder = Folder::with_authority("versions");
    folder.issue("good", P_256, NAMES, "");
    let old = || {
        let mut server = acceptor(&folder, "good");
        server.set_max_proto_version(Some(SslVersion::TLS1_2)).unwrap();
        server
    };
    for library in BOTH {
        let tls = || trusting(&folder, "ca.pem").library(library);
        assert_eq!(ask(old(), tls()), Ok(()));
        assert_eq!(ask(acceptor(&folder, "good"), tls().require_tls_1_3(true)), Ok(()));
        assert_refused(ask(old(), tls().require_tls_1_3(true)), &["in TLS"]);
    }
}
