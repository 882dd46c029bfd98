//! Files in each vendor's form, against brokers that ask for that login.

use std::time::Duration;

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;

use super::{Saved, assert_fails, with};
use crate::admin::Admin;

use crate::properties::{Defaults, Properties};
use crate::security::tests::certificates::{Authority, Issued};
use crate::security::*;
use crate::testkit::{ClusterConfig, EmbeddedCluster};

/// It has all that a login module's options might be split on.
const PASSWORD: &str = "hunter2 +/=;#";

fn users() -> [Credentials; 1] {
    [Credentials::new("alice", PASSWORD)]
}

/// Each of `files` logs in, with any `PASSWORD` in it filled in.
#[track_caller]
fn assert_log_in(security: ServerSecurity, files: &[String]) {
    let cluster = EmbeddedCluster::new(ClusterConfig::new().security(security)).unwrap().spawn().unwrap();
    for file in files {
        let mut properties = Properties::parse(&file.replace("PASSWORD", PASSWORD)).expect(file);
        properties.set("bootstrap.servers", cluster.bootstrap_servers()).unwrap();
        let mut admin = Admin::new(properties.admin().expect(file)).unwrap();
        admin.list_topics().wait(Duration::from_secs(60)).expect(file);
        assert!(
            properties.producer().is_ok()
                && properties.consumer().is_ok()
                && properties.share_consumer().is_ok()
        );
    }
}

#[test]
fn plain_and_scram_log_in_as_java_librdkafka_confluent_cloud_and_msk_write_them() {
    let authority = Authority::new("root");
    let roots = Saved::new("roots.pem", authority.root());
    let (javas_roots, path) = ("ssl.truststore.type=PEM\nssl.truststore.location", roots.0.display());
    let (plain, scram) = (
        "org.apache.kafka.common.security.plain.PlainLoginModule",
        "org.apache.kafka.common.security.scram.ScramLoginModule",
    );
    let files = [
        format!(
            "security.protocol=SASL_SSL\nsasl.mechanism=PLAIN\n{javas_roots}={path}
            sasl.jaas.config={plain} required \\\n    username=\"alice\" \\\n    password=\"PASSWORD\";"
        ),
        format!(
            "security.protocol=sasl_ssl\nsasl.mechanisms=SCRAM-SHA-512\nsasl.username=alice\nsasl.password=PASSWORD
            ssl.ca.location={path}\napi.version.request=true\nsocket.keepalive.enable=true"
        ),
        format!(
            "# The cluster\nsecurity.protocol=SASL_SSL\nsasl.jaas.config={plain} required username='alice' password='PASSWORD';
            sasl.mechanism=PLAIN\nclient.dns.lookup=use_all_dns_ips\nsession.timeout.ms=45000\nacks=all
            ssl.endpoint.identification.algorithm=https\n\n# The registry\nschema.registry.url=https://registry.example
            basic.auth.credentials.source=USER_INFO\nbasic.auth.user.info=key:secret\nclient.id=ccloud\n{javas_roots}={path}"
        ),
        format!(
            "security.protocol: SASL_SSL\r\nsasl.mechanism: scram-sha-512 \r\nssl.truststore.location: {path}\r
            sasl.jaas.config: {scram}   REQUIRED username = alice password=\"PASSWORD\""
        ),
    ];
    let security =
        ServerSecurity::new().tls(authority.server().build().unwrap()).sasl(PlainServer::with_users(users()));
    assert_log_in(security.sasl(ScramServer::with_users(ScramHash::Sha512, users()).unwrap()), &files);
}

#[test]
fn of_two_passwords_in_a_file_the_one_that_its_client_reads_logs_in() {
    let security = ServerSecurity::new().sasl(PlainServer::with_users([Credentials::new("alice", r"a\tb")]));
    let cluster = EmbeddedCluster::new(ClusterConfig::new().security(security)).unwrap().spawn().unwrap();
    let module = |password: &str| {
        format!("sasl.jaas.config=a.PlainLoginModule required username=\"alice\" password=\"{password}\";")
    };
    for (defaults, first, second) in [
        (Defaults::Java, module(r"a\\\\tb"), "sasl.password=wrong".to_owned()),
        (Defaults::Librdkafka, module("wrong"), r"sasl.password=a\tb".to_owned()),
        (Defaults::Librdkafka, "sasl.password=wrong".to_owned(), module(r"a\tb")),
    ] {
        let file = format!("security.protocol=SASL_PLAINTEXT\nsasl.mechanism=PLAIN\n{first}\n{second}");
        let mut properties = Properties::parse(&file).unwrap().defaults(defaults);
        properties.set("bootstrap.servers", cluster.bootstrap_servers()).unwrap();
        let mut admin = Admin::new(properties.admin().unwrap()).unwrap();
        admin.list_topics().wait(Duration::from_secs(60)).expect(&file);
    }
}

#[test]
fn a_client_certificate_loads_from_files_and_from_the_settings_themselves() {
    let authority = Authority::new("root");
    let (Issued(chain, key), root) = (authority.issue("alice", &[], 3000), authority.root());
    let files =
        [("ca.pem", &root), ("chain.pem", &chain), ("key.pem", &key), ("both.pem", &format!("{key}{chain}"))];
    let files = files.map(|(name, text)| Saved::new(name, text));
    let [root_path, chain_path, key_path, both_path] = files.each_ref().map(|file| file.0.display());
    let inline = |keys: [&str; 3], line_end: &str| {
        let [root, chain, key] = [&root, &chain, &key].map(|pem| Vec::from_iter(pem.lines()).join(line_end));
        format!("{}={root}\n{}={chain}\n{}={key}", keys[0], keys[1], keys[2])
    };
    let forms = [
        format!(
            "ssl.ca.location={root_path}\nssl.certificate.location={chain_path}\nssl.key.location={key_path}"
        ),
        format!(
            "ssl.truststore.location={root_path}\nssl.keystore.type=pem\nssl.keystore.location={both_path}"
        ),
        inline(
            ["ssl.truststore.certificates", "ssl.keystore.certificate.chain", "ssl.keystore.key"],
            " \\\n  ",
        ),
        inline(["ssl.ca.pem", "ssl.certificate.pem", "ssl.key.pem"], "\\n"),
    ];
    let tls = authority.server().require_client_certificate(Pem::text(root.clone())).build().unwrap();
    assert_log_in(ServerSecurity::new().tls(tls), &forms.map(|form| form + "\nsecurity.protocol=SSL"));
}

#[test]
fn both_clients_unsigned_tokens_log_in() {
    let verifier = |token: Token, reply: Reply<Identity>| {
        let claims = URL_SAFE_NO_PAD.decode(token.value.expose().split('.').nth(1).unwrap()).unwrap();
        let claims: serde_json::Value = serde_json::from_slice(&claims).unwrap();
        assert_eq!((&claims["sub"], &claims["scope"]), (&"alice".into(), &vec!["a", "b"].into()));
        reply.finish(Ok(Identity::new("alice")));
    };
    let forms = [
        "sasl.jaas.config=OAuthBearerLoginModule required unsecuredLoginStringClaim_sub=\"alice\" unsecuredLoginListClaim_scope=\",a,b\";",
        "enable.sasl.oauthbearer.unsecure.jwt=true\nsasl.oauthbearer.config=principal=alice scope=a,b",
    ];
    let files =
        forms.map(|form| format!("security.protocol=SASL_PLAINTEXT\nsasl.mechanism=OAUTHBEARER\n{form}"));
    assert_log_in(ServerSecurity::new().sasl(OAuthBearerServer::new(verifier)), &files);
}

#[test]
fn msks_two_forms_for_iam_load() {
    let roots = Saved::new("amazon.pem", Authority::new("root").root());
    let package = "software.amazon.msk.auth.iam";
    for form in [
        format!(
            "sasl.mechanism = AWS_MSK_IAM\nsasl.jaas.config = {package}.IAMLoginModule required awsProfileName=\"billing\";
            sasl.client.callback.handler.class = {package}.IAMClientCallbackHandler"
        ),
        format!(
            "sasl.mechanism=OAUTHBEARER\nsasl.jaas.config=org.apache.kafka.common.security.oauthbearer.OAuthBearerLoginModule required;
            sasl.login.callback.handler.class={package}.IAMOAuthBearerLoginCallbackHandler"
        ),
    ] {
        let file = format!("security.protocol=SASL_SSL\nssl.truststore.location={}\n{form}", roots.0.display());
        let config = with(&file).client().unwrap();
        assert!(format!("{config:?}").contains("SaslSsl"));
        assert_eq!(config.sasl.unwrap().name(), "AWS_MSK_IAM");
    }
}

#[test]
fn settings_that_cannot_log_in_are_refused_with_the_remedy() {
    let disguised = Saved::new("cacerts", [0xfe, 0xed, 0xfe, 0xed, 0, 0, 0, 2]);
    for (lines, remedy) in [
        ("ssl.keystore.location=absent.p12\nssl.keystore.password=hunter2", "absent.p12"),
        ("ssl.keystore.type=PKCS11\nssl.keystore.location=NONE", "one of JKS, PKCS12, PEM"),
        (&format!("ssl.truststore.location={}", disguised.0.display()), "Java keystore"),
        ("ssl.enabled.protocols=TLSv1.1", "TLSv1.2 or TLSv1.3"),
        ("ssl.certificate.location=chain.pem", "ssl.key.location"),
    ] {
        assert_fails(with(&format!("security.protocol=SSL\n{lines}")).admin(), &[remedy]);
    }
    let bearer = "sasl.mechanism=OAUTHBEARER";
    let oidc_says = |remedy| if cfg!(feature = "oidc") { remedy } else { "feature oidc" };
    for (lines, remedy) in [
        ("sasl.username=alice\nsasl.password=hunter2", "the default is Kerberos"),
        (
            "sasl.jaas.config=a.PlainLoginModule required username=a password=hunter2;",
            "the default is Kerberos",
        ),
        (
            "sasl.jaas.config=a.Krb5LoginModule required useKeyTab=true;",
            if cfg!(feature = "kerberos") { "keyTab" } else { "feature kerberos" },
        ),
        (
            &format!("{bearer}\nsasl.oauthbearer.token.endpoint.url=https://idp.example/token"),
            oidc_says("needs both"),
        ),
        (
            &format!("{bearer}\nsasl.oauthbearer.method=OIDC\nsasl.oauthbearer.client.secret=hunter2"),
            oidc_says("endpoint.url must be set"),
        ),
        (
            &format!(
                "{bearer}\nsasl.oauthbearer.token.endpoint.url=idp/hunter2\nsasl.jaas.config=a.B required clientId=a clientSecret=hunter2;"
            ),
            oidc_says("begins with https://"),
        ),
        ("sasl.mechanism=PLAIN\nsasl.password=hunter2", "needs both"),
        (
            "sasl.mechanism=PLAIN\nsasl.jaas.config=a.B required username=“a” password=“hunter2”;",
            "one login module",
        ),
        (
            "sasl.mechanism=PLAIN\nsasl.jaas.config=a.B required username=\"a\" password=\"hunter2;",
            "one login module",
        ),
    ] {
        assert_fails(with(&format!("security.protocol=SASL_PLAINTEXT\n{lines}")).admin(), &[remedy]);
    }
}
