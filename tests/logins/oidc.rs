//! Tokens from an endpoint, for a broker that notes what it is shown.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, mpsc};
use std::time::Duration;

use base64::Engine;
use base64::engine::general_purpose::{STANDARD, URL_SAFE_NO_PAD};
use kloop::Pollable;
use kloop::admin::Admin;
use kloop::client::ClientConfig;
use kloop::properties::Properties;
use kloop::security::*;
use kloop::testkit::ClusterThread;
use openssl::{bn::BigNum, ecdsa::EcdsaSig, hash::MessageDigest, pkey::PKey, sign::Verifier};
use serde_json::{Value, json};

use crate::folder::{Folder, NAMES, P_256};
use crate::http::{Request, Service, acceptor};
use crate::tool::{Outcome, kloop};
use crate::{assert_refused, cluster, connect, eventually};

const LOGIN: &str = "security.protocol=SASL_PLAINTEXT\nsasl.mechanism=OAUTHBEARER";
const MODULE: &str =
    "sasl.jaas.config=org.apache.kafka.common.security.oauthbearer.OAuthBearerLoginModule required";

struct Broker {
    cluster: ClusterThread,
    shown: Arc<Mutex<Option<Token>>>,
}

impl Broker {
    fn new() -> Self {
        let shown = Arc::new(Mutex::new(None));
        let noted = Arc::clone(&shown);
        let verifier = move |token: Token, reply: Reply<Identity>| {
            *noted.lock().unwrap() = Some(token);
            reply.finish(Ok(Identity::new("alice")));
        };
        Self { cluster: cluster(ServerSecurity::new().sasl(OAuthBearerServer::new(verifier))), shown }
    }

    fn config(&self, lines: &str) -> ClientConfig {
        let file = format!("bootstrap.servers={}\n{LOGIN}\n{lines}", self.cluster.bootstrap_servers());
        Properties::parse(&file).unwrap().client().expect(lines)
    }

    /// The token with which a new client logs in.
    fn token_of(&self, config: &ClientConfig) -> Token {
        connect(config.clone()).unwrap();
        self.shown.lock().unwrap().take().unwrap()
    }
}

fn with_secret(endpoint: &Service) -> String {
    format!(
        "sasl.oauthbearer.token.endpoint.url={}/token?key=hunter2\n{MODULE} clientId=app clientSecret=hunter2;",
        endpoint.url
    )
}

fn granted(token: &str, seconds: u32) -> (u16, String) {
    (200, json!({"access_token": token, "expires_in": seconds}).to_string())
}

#[test]
fn javas_librdkafkas_and_strimzis_settings_make_the_same_request_and_login() {
    let folder = Folder::with_authority("endpoint");
    folder.issue("idp", P_256, NAMES, "");
    let endpoint = Service::with_tls(Some(acceptor(&folder, "idp").build()), |_| granted("t", 3600));
    let (url, roots, broker) = (&endpoint.url, folder.path("ca.pem"), Broker::new());
    let forms = [
        format!(
            "sasl.oauthbearer.token.endpoint.url={url}
            sasl.login.callback.handler.class=org.apache.kafka.common.security.oauthbearer.secured.OAuthBearerLoginCallbackHandler
            {MODULE} clientId='app' clientSecret='a+b' scope='x y' extension_logicalCluster='lkc-1' ssl.truststore.location='{roots}';"
        ),
        format!(
            "sasl.oauthbearer.token.endpoint.url={url}\nsasl.oauthbearer.client.credentials.client.id=app\nsasl.oauthbearer.scope=x y
            sasl.oauthbearer.client.credentials.client.secret=a+b\n{MODULE} extension_logicalCluster=lkc-1 ssl.truststore.location='{roots}';"
        ),
        format!(
            "sasl.oauthbearer.method=OIDC\nsasl.oauthbearer.token.endpoint.url={url}\nsasl.oauthbearer.client.id=app\nhttps.ca.location={roots}
            sasl.oauthbearer.client.secret=a+b\nsasl.oauthbearer.scope=x y\nsasl.oauthbearer.extensions=logicalCluster = lkc-1,"
        ),
        format!(
            "sasl.login.callback.handler.class=io.strimzi.kafka.oauth.client.JaasClientOauthLoginCallbackHandler
            {MODULE} oauth.token.endpoint.uri='{url}' oauth.client.id=app oauth.client.secret='a+b' oauth.scope='x y' \\
            oauth.sasl.extension.logicalCluster=lkc-1 oauth.ssl.truststore.location='{roots}';"
        ),
    ];
    for form in &forms {
        assert_eq!(
            broker.token_of(&broker.config(form)),
            Token::new("t").extension("logicalCluster", "lkc-1")
        );
        let request = endpoint.requests().pop().unwrap();
        assert_eq!(request.headers["authorization"], format!("Basic {}", STANDARD.encode("app:a+b")));
        assert_eq!(json!(request.fields), json!({"grant_type": "client_credentials", "scope": "x y"}));
    }
    assert_eq!(endpoint.requests().len(), forms.len(), "one fetch serves all of a client's connections");

    broker.token_of(&broker.config(&format!("{}\nsasl.oauthbearer.header.urlencode=true", forms[0])));
    assert_eq!(
        endpoint.requests().pop().unwrap().headers["authorization"],
        format!("Basic {}", STANDARD.encode("app:a%2Bb"))
    );

    let stranger = Folder::with_authority("other-endpoint");
    let distrustful = broker.config(&forms[2].replace(&roots, &stranger.path("ca.pem")));
    let mut admin = Admin::new(distrustful.into()).unwrap();
    assert_refused(
        admin.list_topics().wait(Duration::from_secs(10)),
        &["cannot ask the token endpoint", url, "certificate"],
    );
}

/// The header and the claims of a JWT that OpenSSL finds to be signed by this key.
fn verified(jwt: &str, key: &[u8]) -> [Value; 2] {
    let key = PKey::private_key_from_pem(key).unwrap();
    let (message, signature) = jwt.rsplit_once('.').unwrap();
    let mut signature = URL_SAFE_NO_PAD.decode(signature).unwrap();
    if key.ec_key().is_ok() {
        let [r, s] = [&signature[..32], &signature[32..]].map(|half| BigNum::from_slice(half).unwrap());
        signature = EcdsaSig::from_private_components(r, s).unwrap().to_der().unwrap();
    }
    assert!(
        Verifier::new(MessageDigest::sha256(), &key)
            .unwrap()
            .verify_oneshot(&signature, message.as_bytes())
            .unwrap()
    );
    let (header, claims) = message.split_once('.').unwrap();
    [header, claims].map(|part| serde_json::from_slice(&URL_SAFE_NO_PAD.decode(part).unwrap()).unwrap())
}

#[test]
fn an_assertion_is_signed_with_either_algorithm_or_read_from_its_file() {
    let folder = Folder::with_authority("assertions");
    folder.run("openssl genrsa -out rsa.key 2048");
    let endpoint = Service::new(|_| granted("t", 3600));
    let broker = Broker::new();
    let template = folder.write(
        "template",
        "\u{feff}{\"header\": {\"kid\": \"k\"}, \"payload\": {\"iss\": \"old\", \"tier\": 2}}",
    );
    let request = |lines: &str| -> Request {
        broker.token_of(
            &broker.config(&format!("sasl.oauthbearer.token.endpoint.url={}\n{lines}", endpoint.url)),
        );
        endpoint.requests().pop().unwrap()
    };
    for (grant, key, algorithm) in [
        (
            "jwt.retriever.class=org.apache.kafka.common.security.oauthbearer.JwtBearerJwtRetriever",
            "rsa.key",
            "RS256",
        ),
        ("grant.type=urn:ietf:params:oauth:grant-type:jwt-bearer", "ca.key", "ES256"),
    ] {
        let settings = [
            format!("private.key.file={}", folder.path(key)),
            format!("algorithm={algorithm}"),
            format!("template.file={template}"),
            "claim.iss=me".to_owned(),
            "claim.exp.seconds=100".to_owned(),
        ];
        let settings = settings.map(|line| format!("\nsasl.oauthbearer.assertion.{line}")).concat();
        let fields = request(&format!("sasl.oauthbearer.{grant}{settings}")).fields;
        assert_eq!(fields["grant_type"], "urn:ietf:params:oauth:grant-type:jwt-bearer");
        let [header, claims] = verified(&fields["assertion"], &folder.read(key));
        assert_eq!(header, json!({"alg": algorithm, "typ": "JWT", "kid": "k"}));
        let now = claims["iat"].as_u64().unwrap();
        assert_eq!(claims, json!({"iss": "me", "tier": 2, "iat": now, "nbf": now - 60, "exp": now + 100}));
    }
    let file = folder.write("assertion", "\u{feff}a.b.c \r\n");
    let fields =
        request(&format!("sasl.oauthbearer.assertion.file={file}\nsasl.oauthbearer.client.id=app")).fields;
    assert_eq!(
        ["grant_type", "client_assertion", "client_id"].map(|name| &*fields[name]),
        ["client_credentials", "a.b.c", "app"]
    );
}

#[test]
fn a_token_is_refreshed_before_it_expires_and_kept_while_the_endpoint_is_down() {
    let is_down = Arc::new(AtomicBool::new(true));
    let mut is_first = true;
    let switch = Arc::clone(&is_down);
    let endpoint = Service::new(move |_| match std::mem::take(&mut is_first) {
        true => granted("first", 16),
        false if switch.load(Ordering::Relaxed) => (503, String::new()),
        false => granted("second", 3600),
    });
    let broker = Broker::new();
    let config = broker.config(&with_secret(&endpoint));
    assert_eq!(broker.token_of(&config), Token::new("first"));
    // No login asks for this refresh.
    eventually(|| endpoint.requests().len() > 1);
    assert_eq!(broker.token_of(&config), Token::new("first"));
    is_down.store(false, Ordering::Relaxed);
    eventually(|| broker.token_of(&config) == Token::new("second"));
}

#[test]
fn a_slow_endpoint_holds_up_no_poll_and_is_asked_once_for_many_clients() {
    let (release, released) = mpsc::channel();
    let endpoint = Service::new(move |_| released.recv().map(|()| granted("t", 3600)).unwrap());
    let broker = Broker::new();
    let config = broker.config(&format!("{}\nsasl.login.read.timeout.ms=60000", with_secret(&endpoint)));
    let mut clients = [(); 5].map(|()| kloop::client::NetworkClient::new(config.clone()).unwrap());
    let mut poll_all = || {
        for client in &mut clients {
            client.metadata_mut().request_update();
            client.poll(Some(Duration::ZERO)).unwrap();
        }
        clients.iter().all(|client| client.metadata().version() > 1)
    };
    eventually(|| !poll_all() && !endpoint.requests().is_empty());
    assert!(!poll_all());
    release.send(()).unwrap();
    eventually(poll_all);
    assert_eq!(endpoint.requests().len(), 1);
}

#[test]
fn a_refusal_names_the_endpoint_and_no_log_shows_a_secret() {
    let broker = Broker::new();
    let refusing = Service::new(|_| {
        (401, json!({"error": "invalid_client", "error_description": "not hunter2\n"}).to_string())
    });
    let phrases =
        [&format!("{}/token answered 401", refusing.url), "invalid_client", "check the client's id"];
    assert_refused(connect(broker.config(&with_secret(&refusing))), &phrases);
    let polite = Service::new(|_| (200, "\u{feff}{\"error\": \"invalid_scope\"}".to_owned()));
    assert_refused(connect(broker.config(&with_secret(&polite))), &["invalid_scope"]);
    let moved = Service::new(|_| (302, String::new()));
    assert_refused(connect(broker.config(&with_secret(&moved))), &["302", "the URL for tokens"]);

    let folder = Folder::new("log");
    let granting = Service::new(|_| granted("hunter2-token", 3600));
    let file = folder.write("file", format!("{LOGIN}\n{}", with_secret(&granting)));
    let mut command = kloop(broker.cluster.bootstrap_servers(), &format!("-F {file} topics list"));
    let outcome = Outcome::of(command.env("RUST_LOG", "trace"), b"");
    assert!(outcome.told.contains("fetched a credential"), "{outcome:?}");
    assert!(
        !outcome.told.contains("hunter2") && !outcome.told.contains(&STANDARD.encode("app:hunter2")),
        "{outcome:?}"
    );
}

#[test]
fn a_token_file_that_changes_serves_the_next_connection() {
    let folder = Folder::new("token file");
    let broker = Broker::new();
    let config = broker
        .config(&format!("sasl.oauthbearer.token.endpoint.url=file://{}", folder.write("token", "one\n")));
    assert_eq!(broker.token_of(&config), Token::new("one"));
    folder.write("token", b"\xff\xfet\0w\0o\0\r\0\n\0");
    assert_eq!(broker.token_of(&config), Token::new("two"));
}
