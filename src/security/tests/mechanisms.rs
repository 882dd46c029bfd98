//! Each mechanism's tokens, with the other side played by hand.

use std::time::{Instant, SystemTime};

use super::*;
use crate::common::Waker;

fn with_context<T>(step: impl FnOnce(&AuthenticationContext<'_>) -> T) -> T {
    let waker = &Waker::from(std::task::Waker::noop().clone());
    let (now, wall_time) = (Instant::now(), SystemTime::UNIX_EPOCH);
    step(&AuthenticationContext {
        now,
        wall_time,
        waker,
        peer_certificate: None,
        helper: &crate::io::Job::run,
        random_fraction: 0.0,
    })
}

fn client_says(exchange: &mut Box<dyn Exchange>, challenge: Option<&str>) -> String {
    match with_context(|context| exchange.step(challenge.map(str::as_bytes), context)) {
        Ok(ClientStep::Send(token)) => String::from_utf8(token.into()).unwrap(),
        Ok(other) => format!("{other:?}"),
        Err(error) => error.to_string(),
    }
}

fn server_says(exchange: &mut Box<dyn ServerExchange>, token: impl AsRef<[u8]>) -> String {
    match with_context(|context| exchange.step(token.as_ref(), context)) {
        Ok(ServerStep::Challenge(token)) => String::from_utf8(token.into()).unwrap(),
        Ok(ServerStep::Done(identity, token)) => format!("{} is in {}", identity.name, token.escape_ascii()),
        Ok(ServerStep::Wait) => panic!("it waits"),
        Err(error) => error.to_string(),
    }
}

fn server(name: &str) -> Box<dyn ServerExchange> {
    with_every_mechanism().mechanisms.iter().find(|mechanism| mechanism.name() == name).unwrap().start()
}

#[test]
fn sec_6_plain_is_one_token_with_an_empty_or_equal_authorization_id() {
    assert_eq!(client_says(&mut Plain::new(alice()).start(""), None), "\0alice\0alice-secret");
    assert_says(&client_says(&mut Plain::new(Credentials::new("a\0b", "c")).start(""), None), &["no NUL"]);
    for (token, answer) in [
        ("\0alice\0alice-secret", "alice is in"),
        ("alice\0alice\0alice-secret", "alice is in"),
        ("bob\0alice\0alice-secret", "authorization id"),
        ("\0\0alice-secret", "is empty"),
        ("\0alice\0", "is empty"),
        ("\0alice\0bob-secret", "wrong user name or password"),
        ("\0alice\0alice-secret\0", "malformed"),
    ] {
        assert_says(&server_says(&mut server("PLAIN"), token), &[answer]);
    }
}

#[test]
fn sec_7_scram_escapes_the_name_and_takes_the_password_as_it_is() {
    let (mut client, mut server) =
        (Scram::sha_512(Credentials::new("a=b,c", "ünïcode")).start(""), server("SCRAM-SHA-512"));
    let first = client_says(&mut client, None);
    let last = client_says(&mut client, Some(&server_says(&mut server, &first)));
    assert!(
        first.starts_with("n,,n=a=3Db=2Cc,r=") && last.starts_with(&format!("c=biws,r={}", &first[17..]))
    );
    let answer = server_says(&mut server, &last);
    assert_eq!(client_says(&mut client, answer.strip_prefix("a=b,c is in ")), "Done");

    let mut other = self::server("SCRAM-SHA-512");
    server_says(&mut other, &first);
    assert_says(&server_says(&mut other, &last), &["another exchange"]);
}

/// franz-go does so.
#[test]
fn a_scram_client_may_leave_its_authorization_id_out_of_the_final_message() {
    let mut client = Scram::sha_256(alice()).start("");
    let mut server = server("SCRAM-SHA-256");
    let first = client_says(&mut client, None).replacen("n,,", "n,a=alice,", 1);
    let last = client_says(&mut client, Some(&server_says(&mut server, first)));
    assert!(last.starts_with("c=biws,"));
    assert_says(&server_says(&mut server, last), &["alice is in"]);
}

#[test]
fn sec_8_a_scram_client_checks_the_nonce_the_iterations_and_the_signature() {
    for (challenge, last, problem) in [
        ("r=other,s=YQ==,i=4096", "", "nonce"),
        ("r=NONCE,s=YQ==,i=4096", "", "nonce"),
        ("r=NONCEx,s=YQ==,i=4095", "", "4095 iterations"),
        ("r=NONCEx,s=YQ==,i=16385", "", "16385 iterations"),
        ("m=new,r=NONCEx,s=YQ==,i=4096", "", "malformed"),
        ("r=NONCEx,s=YQ==,i=4096", "e=invalid-proof", "the broker says: invalid-proof"),
        ("r=NONCEx,s=YQ==,i=4096", "v=YQ==", "may not be the broker"),
    ] {
        let mut client = Scram::sha_256(alice()).start("");
        let first = client_says(&mut client, None);
        let said =
            client_says(&mut client, Some(&challenge.replace("NONCE", first.split_once(",r=").unwrap().1)));
        assert_says(&if last.is_empty() { said } else { client_says(&mut client, Some(last)) }, &[problem]);
    }
}

#[test]
fn a_scram_server_does_not_show_whether_a_user_exists() {
    let salt = |user: &str| {
        server_says(&mut server("SCRAM-SHA-256"), format!("n,,n={user},r=x"))
            .split_once(",s=")
            .unwrap()
            .1
            .to_owned()
    };
    assert!(
        salt("nobody") == salt("nobody")
            && salt("nobody") != salt("other")
            && salt("nobody").len() == salt("alice").len()
    );
}

#[test]
fn sec_9_a_bearer_token_goes_with_its_extensions_and_an_error_is_acknowledged() {
    let mechanism = OAuthBearer::new(Token::new("good").extension("logicalCluster", "lkc-1"));
    let (mut admitted, mut refused) = (mechanism.start(""), mechanism.start(""));
    let message = client_says(&mut admitted, None);
    assert_eq!(message, "n,,\x01auth=Bearer good\x01logicalCluster=lkc-1\x01\x01");
    assert_eq!(
        (client_says(&mut admitted, Some("")), server_says(&mut server("OAUTHBEARER"), &message)),
        ("Done".into(), "alice is in ".into())
    );

    let mut server = server("OAUTHBEARER");
    let error = server_says(&mut server, client_says(&mut refused, None).replace("good", "bad"));
    assert_eq!(
        (&*error, &*client_says(&mut refused, Some(&error))),
        (r#"{"status":"invalid_token"}"#, "\x01")
    );
    assert_says(&server_says(&mut server, "\x01"), &["no such token"]);
    assert_says(&client_says(&mut refused, Some("")), &["refused"]);
    for token in [
        Token::new("good\n"),
        Token::new("good").extension("auth", "x"),
        Token::new("good").extension("a", "\x01"),
    ] {
        assert_says(
            &client_says(&mut OAuthBearer::new(token).start(""), None),
            &["authentication failed", "ASCII"],
        );
    }
}

#[test]
fn no_mutation_of_a_token_causes_a_panic_or_admits_a_stranger() {
    let tokens = [
        ("PLAIN", "\0alice\0guess"),
        ("OAUTHBEARER", "n,a=alice,\x01auth=Bearer bad\x01a=b\x01\x01"),
        ("SCRAM-SHA-256", "n,a=a=3D,n=a=3D,r=x,e=1"),
    ];
    let mut rng = fastrand::Rng::with_seed(1);
    for (name, token) in tokens.repeat(500) {
        let (mut server, mut token) = (server(name), token.as_bytes().to_vec());
        for _ in 0..2 {
            let at = rng.usize(..token.len());
            token[at] = [0, 1, b',', b'=', 0xc3, rng.u8(..)][rng.usize(..6)];
            let said = server_says(&mut server, &token[..token.len() - rng.usize(..2) * at]);
            assert!(!said.contains(" is in "));
            if said.starts_with("authentication failed") {
                break;
            }
        }
    }
}

#[cfg(feature = "msk-iam")]
#[test]
fn msk_iam_finds_the_region_in_the_host_name_or_asks_for_it() {
    let mechanism = MskIam::new(AwsCredentials::new("AKID", "secret"));
    for host in [
        "b-1.my-c-1.abc.c2.kafka.eu-west-1.amazonaws.com",
        "boot-x.c1.kafka-serverless.eu-west-1.amazonaws.com",
    ] {
        let mut exchange = mechanism.start(host);
        assert_says(
            &client_says(&mut exchange, None),
            &["AKID/19700101/eu-west-1/kafka-cluster/aws4_request"],
        );
        assert_eq!(client_says(&mut exchange, Some("{}")), "Done");
    }
    assert_says(&client_says(&mut mechanism.start("kafka.internal"), None), &["set the region"]);
    assert_says(
        &client_says(&mut mechanism.region("us-east-2").start("kafka.internal"), None),
        &["/us-east-2/"],
    );
}
