//! One file for each kind of login, given unchanged to Java's console producer and to `kloop -F`.
//!
//! The broker is one of its own, since it needs a KDC and the keys of a token endpoint before it starts.

use std::io::Write;
use std::process::{Child, Command, Stdio};
use std::time::SystemTime;

use base64::Engine;
use base64::engine::general_purpose::{STANDARD, URL_SAFE_NO_PAD};
use openssl::{hash::MessageDigest, pkey::PKey, rsa::Rsa, sign::Signer};
use serde_json::json;

use crate::eventually;
use crate::folder::{Folder, P_256};
use crate::http::Service;
use crate::tool::{Outcome, kloop};

const OAUTH: &str = "org.apache.kafka.common.security.oauthbearer";
const KRB5: &str = "com.sun.security.auth.module.Krb5LoginModule required";

/// It is killed when this is dropped.
struct Running(Child);

impl Drop for Running {
    fn drop(&mut self) {
        self.0.kill().and_then(|()| self.0.wait()).unwrap();
    }
}

/// The folder gets `broker.keytab`, and `app.keytab` for both `app` and `brief`, whose tickets last 8 seconds.
fn start_kdc(folder: &Folder, port: u16) -> Running {
    let at = folder.0.display();
    folder.write(
        "krb5.conf",
        format!(
            "[libdefaults]\ndefault_realm = TEST\nudp_preference_limit = 1\ndns_lookup_kdc = false\ndns_lookup_realm = false
dns_canonicalize_hostname = false\nrdns = false\nqualify_shortname = \"\"
[realms]\nTEST = {{\nkdc = 127.0.0.1:{port}\nkdc_listen = 127.0.0.1:{port}\nkdc_tcp_listen = 127.0.0.1:{port}
database_name = {at}/database\nkey_stash_file = {at}/stash\nmax_renewable_life = 1h\n}}\n[logging]\nkdc = FILE:{at}/kdc.log\n"
        ),
    );
    folder.run("kdb5_util create -s -P secret");
    for (principal, options, keytab) in
        [("kafka/localhost", "", "broker"), ("app", "", "app"), ("brief", "-maxlife 8s", "app")]
    {
        folder.run(&format!("kadmin.local addprinc -randkey {options} {principal}"));
        folder.run(&format!("kadmin.local ktadd -k {keytab}.keytab {principal}"));
    }
    let kdc = Running(folder.command("krb5kdc -n").stderr(Stdio::null()).spawn().unwrap());
    eventually(|| folder.command("kinit -k -t app.keytab app").output().unwrap().status.success());
    kdc
}

/// The folder gets `jwks.json`, with the key that signs the tokens.
fn start_token_endpoint(folder: &Folder) -> Service {
    let rsa = Rsa::generate(2048).unwrap();
    let [n, e] = [rsa.n(), rsa.e()].map(|number| URL_SAFE_NO_PAD.encode(number.to_vec()));
    folder.write(
        "jwks.json",
        json!({"keys": [{"kty": "RSA", "kid": "k", "alg": "RS256", "n": n, "e": e}]}).to_string(),
    );
    let key = PKey::from_rsa(rsa).unwrap();
    Service::new(move |request| {
        if request.headers["authorization"] != format!("Basic {}", STANDARD.encode("app:secret")) {
            return (401, json!({"error": "invalid_client"}).to_string());
        }
        let now = SystemTime::UNIX_EPOCH.elapsed().unwrap().as_secs();
        let claims = json!({"sub": "app", "iss": "idp", "aud": "kafka", "scope": request.fields["scope"], "iat": now, "exp": now + 600});
        let message = [json!({"alg": "RS256", "kid": "k"}), claims]
            .map(|part| URL_SAFE_NO_PAD.encode(part.to_string()))
            .join(".");
        let signature = Signer::new(MessageDigest::sha256(), &key)
            .unwrap()
            .sign_oneshot_to_vec(message.as_bytes())
            .unwrap();
        (200, json!({"access_token": format!("{message}.{}", URL_SAFE_NO_PAD.encode(signature))}).to_string())
    })
}

struct Kafka<'a> {
    folder: &'a Folder,
    port: u16,
    java_options: String,
}

impl<'a> Kafka<'a> {
    fn start(folder: &'a Folder, port: u16, endpoint: &Service) -> Self {
        let at = folder.0.display();
        let java_options = format!(
            "-XX:TieredStopAtLevel=1 -Djava.security.krb5.conf={at}/krb5.conf -Dorg.apache.kafka.sasl.oauthbearer.allowed.urls={},file://{at}/jwks.json",
            endpoint.url
        );
        let kafka = Self { folder, port, java_options };
        let listener = "listener.name.sasl_ssl";
        let mut start = kafka.script(&["start", "1"]);
        start.args([
            format!("advertised.listeners=PLAINTEXT://127.0.0.1:{port},SASL_SSL://localhost:{},MTLS://localhost:{}", port + 3, port + 4),
            format!("{listener}.sasl.enabled.mechanisms=GSSAPI,OAUTHBEARER"),
            format!("{listener}.gssapi.sasl.jaas.config={KRB5} useKeyTab=true storeKey=true keyTab=\"{at}/broker.keytab\" principal=\"kafka/localhost@TEST\";"),
            format!("{listener}.oauthbearer.sasl.server.callback.handler.class={OAUTH}.OAuthBearerValidatorCallbackHandler"),
            format!("sasl.oauthbearer.jwks.endpoint.url=file://{at}/jwks.json"),
        ]);
        start.args([
            "sasl.kerberos.service.name=kafka",
            "sasl.oauthbearer.expected.audience=kafka",
            "sasl.oauthbearer.expected.issuer=idp",
        ]);
        Outcome::of(start.arg("connections.max.reauth.ms=3000"), b"").success();
        kafka
    }

    fn script(&self, arguments: &[&str]) -> Command {
        let mut command = Command::new("scripts/kafka-cluster");
        command
            .args(arguments)
            .env("KAFKA_VERSION", "4.4.0")
            .env("KAFKA_HEAP", "400m")
            .env("KAFKA_PORT", self.port.to_string());
        command
            .env("KAFKA_DIR", self.folder.path("kafka"))
            .env("JAVA_TOOL_OPTIONS", &self.java_options)
            .envs(self.folder.variables());
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        command
    }

    fn address(&self, listener: u16) -> String {
        format!("localhost:{}", self.port + listener)
    }

    fn kloop(&self, listener: u16, settings: impl AsRef<[u8]>, arguments: &str) -> Command {
        let mut command = kloop(
            &self.address(listener),
            &format!("-F {} {arguments}", self.folder.write("client.properties", settings)),
        );
        command.envs(self.folder.variables());
        command
    }

    #[track_caller]
    fn assert_both_clients_log_in(&self, topic: &str, listener: u16, settings: &str) {
        Outcome::of(&mut self.kloop(listener, settings, &format!("topics create {topic}")), b"").success();
        let mut java = self.script(&[
            "tool",
            "ConsoleProducer",
            "--sync",
            "--topic",
            topic,
            "--bootstrap-server",
            &self.address(listener),
        ]);
        Outcome::of(java.args(["--producer.config", &self.folder.path("client.properties")]), b"Java\n")
            .success();
        let untidy =
            format!("\u{feff}\r\n  {} \r\n", settings.replace("\\\n", "").replace('\n', " \t\r\n\r\n"));
        let in_utf_16 = Vec::from_iter(untidy.encode_utf16().flat_map(u16::to_le_bytes));
        for saved in
            [settings.as_bytes(), untidy.as_bytes(), &in_utf_16, settings.replace('\n', "\r").as_bytes()]
        {
            Outcome::of(&mut self.kloop(listener, saved, &format!("produce {topic}")), b"kloop\n").success();
        }
        let read = Outcome::of(
            &mut self.kloop(listener, settings, &format!("consume {topic} -o beginning -e")),
            b"",
        )
        .success();
        assert_eq!(read, format!("Java\n{}", "kloop\n".repeat(4)), "{topic}");
    }
}

impl Drop for Kafka<'_> {
    fn drop(&mut self) {
        Outcome::of(&mut self.script(&["stop"]), b"").success();
    }
}

#[test]
#[ignore = "needs Java and a KDC: run scripts/test"]
fn the_files_that_java_takes_work_unchanged() {
    let port = std::env::var("KAFKA_PORT").expect("scripts/test sets it").parse::<u16>().unwrap() + 30;
    let folder = Folder::new("real-kafka");
    let _kdc = start_kdc(&folder, port + 7);
    let endpoint = start_token_endpoint(&folder);
    let kafka = Kafka::start(&folder, port, &endpoint);
    let at = folder.0.display();
    folder.run("cp kafka/ca.pem kafka/ca.key .");
    folder.run("openssl pkcs12 -export -in kafka/client.pem -inkey kafka/client.key -name me -passout pass:secret -out client.p12");
    folder.keytool("-importcert -file ca.pem -keystore roots.p12 -storepass secret");
    folder.keytool("-importcert -file ca.pem -keystore roots.jks -storetype JKS -storepass secret");
    folder.keytool(
        "-importkeystore -srckeystore client.p12 -srcstorepass secret -srcalias me -destkeystore client.jks -deststoretype JKS -deststorepass secret -destkeypass own-secret",
    );

    let stores = |kind: &str, extension: &str| {
        let lines = |store: &str, name: &str| {
            format!(
                "ssl.{store}.type={kind}\nssl.{store}.location={at}/{name}.{extension}\nssl.{store}.password=secret"
            )
        };
        format!("security.protocol=SSL\n{}\n{}", lines("truststore", "roots"), lines("keystore", "client"))
    };
    kafka.assert_both_clients_log_in(
        "pkcs12",
        4,
        &format!("{}\nssl.enabled.protocols=TLSv1.3", stores("PKCS12", "p12")),
    );
    kafka.assert_both_clients_log_in(
        "jks",
        4,
        &format!("{}\nssl.key.password=own-secret", stores("JKS", "jks")),
    );

    let sasl = format!("security.protocol=SASL_SSL\nssl.truststore.location={at}/roots.jks");
    let oidc = format!(
        "{sasl}\nsasl.mechanism=OAUTHBEARER\nsasl.oauthbearer.token.endpoint.url={}
sasl.login.callback.handler.class={OAUTH}.OAuthBearerLoginCallbackHandler
config.providers=dir\nconfig.providers.dir.class=org.apache.kafka.common.config.provider.DirectoryConfigProvider
sasl.jaas.config={OAUTH}.OAuthBearerLoginModule required \\\n  clientId=\"app\" clientSecret=\"${{dir:{at}:secret}}\" scope=\"kafka\";",
        endpoint.url
    );
    folder.write("secret", "secret");
    kafka.assert_both_clients_log_in("oidc", 3, &oidc);

    let kerberos = |options: &str| {
        format!("{sasl}\nsasl.kerberos.service.name=kafka\nsasl.jaas.config={KRB5} {options};")
    };
    let by_keytab = |name: &str| {
        kerberos(&format!(
            "useKeyTab=true storeKey=true \\\n  keyTab=\"{at}/app.keytab\" principal=\"{name}@TEST\""
        ))
    };
    kafka.assert_both_clients_log_in("kerberos", 3, &by_keytab("app"));
    let list = |settings: &str| Outcome::of(&mut kafka.kloop(3, settings, "topics list"), b"");
    list(&format!(
        "{sasl}\nsasl.mechanisms=GSSAPI\nsasl.kerberos.keytab={at}/app.keytab\nsasl.kerberos.principal=app"
    ))
    .success();
    list(&kerberos("useTicketCache=true")).success();
    list(&by_keytab("nobody")).assert_fails_in_one_line(&[
        "nobody@TEST",
        "app.keytab",
        "no key for that principal",
    ]);
    list(&by_keytab("app").replace("app.keytab", "gone"))
        .assert_fails_in_one_line(&["cannot read the keytab", "gone"]);
    list(&by_keytab("app").replace("name=kafka", "name=other"))
        .assert_fails_in_one_line(&["other@localhost", "not found"]);
    list(&kerberos(&format!("useTicketCache=true ticketCache=\"{at}/gone\"")))
        .assert_fails_in_one_line(&["gone", "kinit"]);

    // Each logs in again every 3 seconds, until the KDC has given it a third ticket.
    folder.run("kinit -r 1h -k -t app.keytab -c renewable brief");
    let renewing = [
        ("by-keytab", by_keytab("brief")),
        ("by-cache", kerberos(&format!("useTicketCache=true ticketCache=\"{at}/renewable\""))),
    ];
    let mut producers = renewing.map(|(name, settings)| {
        let mut command =
            kloop(&kafka.address(3), &format!("-F {} produce kerberos", folder.write(name, settings)));
        command.envs(folder.variables()).spawn().unwrap()
    });
    eventually(|| {
        for producer in &mut producers {
            producer.stdin.as_mut().unwrap().write_all(b"more\n").unwrap();
        }
        let log = String::from_utf8(folder.read("kdc.log")).unwrap();
        let issued = |kind: &str| {
            log.lines()
                .filter(|line| {
                    line.contains(kind) && line.contains("ISSUE") && line.contains("brief@TEST for krbtgt")
                })
                .count()
        };
        issued("AS_REQ") > 3 && issued("TGS_REQ") >= 2
    });
    for producer in producers {
        let output = producer.wait_with_output().unwrap();
        assert!(output.status.success() && output.stderr.is_empty(), "{output:?}");
    }

    // rustls cannot present an X.509 v1 certificate, so all of this goes through OpenSSL.
    folder.issue("v1", P_256, "", "");
    let v1 = format!(
        "security.protocol=SSL\nssl.ca.location={at}/ca.pem\nssl.certificate.location={at}/v1.pem\nssl.key.location={at}/v1.key"
    );
    let lines = String::from_iter((0..20_000).map(|number| format!("{number:0499}\n")));
    Outcome::of(&mut kafka.kloop(4, &v1, "topics create large"), b"").success();
    Outcome::of(&mut kafka.kloop(4, &v1, "produce large"), lines.as_bytes()).success();
    assert!(Outcome::of(&mut kafka.kloop(4, &v1, "consume large -o beginning -e"), b"").success() == lines);
}
