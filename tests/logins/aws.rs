//! AWS's chain, in a tool whose whole environment is the test's. No instance's metadata is looked up.

use std::sync::{Arc, Mutex};

use kloop::common::BoxError;
use kloop::security::*;
use serde_json::{Value, json};

use crate::cluster;
use crate::folder::Folder;
use crate::http::Service;
use crate::tool::{Outcome, kloop};

const ROLE: &str = "arn:aws:iam::123456789012:role/billing";
const ROLES_KEY: &str = "ASIAROLEROLEROLEROLE";
const EXPIRY: &str = "2200-01-01T00:00:00Z";

/// Admits everyone, and notes the key and the region that the last one signed for.
#[derive(Clone, Default)]
struct Iam(Arc<Mutex<String>>);

impl ServerMechanism for Iam {
    fn name(&self) -> &str {
        "AWS_MSK_IAM"
    }

    fn start(&self) -> Box<dyn ServerExchange> {
        Box::new(self.clone())
    }
}

impl ServerExchange for Iam {
    fn step(&mut self, token: &[u8], _: &AuthenticationContext<'_>) -> Result<ServerStep, BoxError> {
        let payload: Value = serde_json::from_slice(token)?;
        let scope = Vec::from_iter(payload["x-amz-credential"].as_str().unwrap().split('/'));
        *self.0.lock().unwrap() = format!("{} in {}", scope[0], scope[2]);
        Ok(ServerStep::Done(Identity::new("alice"), "{}".into()))
    }
}

struct Rig {
    home: Folder,
    sts: Service,
}

impl Rig {
    fn new(name: &str) -> Self {
        let sts = Service::new(|request| {
            let Some(action) = request.fields.get("Action") else { return (502, String::new()) };
            if request.fields["RoleArn"] != ROLE {
                return (403, "<ErrorResponse><Error><Code>AccessDenied</Code><Message>no</Message></Error></ErrorResponse>".to_owned());
            }
            let keys = format!(
                "<AccessKeyId>{ROLES_KEY}</AccessKeyId><SecretAccessKey>hunter2</SecretAccessKey><SessionToken>hunter2</SessionToken><Expiration>{EXPIRY}</Expiration>"
            );
            (
                200,
                format!(
                    "<{action}Response><{action}Result><Credentials>{keys}</Credentials></{action}Result></{action}Response>"
                ),
            )
        });
        let home = Folder::new(name);
        std::fs::create_dir(home.path(".aws")).unwrap();
        Self { home, sts }
    }

    /// The key and the region of the login, or else what the tool told.
    fn log_in(&self, options: &str, variables: &[(&str, &str)]) -> String {
        let iam = Iam::default();
        let cluster = cluster(ServerSecurity::new().sasl(iam.clone()));
        let file = format!(
            "security.protocol=SASL_PLAINTEXT\nsasl.mechanism=AWS_MSK_IAM\nsasl.jaas.config=IAMLoginModule required {options};"
        );
        let mut command =
            kloop(cluster.bootstrap_servers(), &format!("-F {} topics list", self.home.write("file", file)));
        command
            .env_clear()
            .env("AWS_EC2_METADATA_DISABLED", "true")
            .env("AWS_ENDPOINT_URL_STS", &self.sts.url);
        // Should a request be meant for AWS itself, it stops at the stand-in.
        command.env("HTTPS_PROXY", &self.sts.url);
        command.env("HOME", &self.home.0).env("AWS_REGION", " eu-west-1\n").env("RUST_LOG", "trace");
        let outcome = Outcome::of(command.envs(variables.iter().copied()), b"");
        assert!(!outcome.told.contains("hunter2"), "{outcome:?}");
        if outcome.code == Some(0) {
            iam.0.lock().unwrap().clone()
        } else {
            outcome.told.lines().last().unwrap().to_owned()
        }
    }
}

const KEYS: [(&str, &str); 2] =
    [("AWS_ACCESS_KEY_ID", " VARIABLE\n"), ("AWS_SECRET_ACCESS_KEY", "hunter2\n")];

#[test]
fn keys_come_from_the_environment_or_a_profile_and_the_region_from_a_setting_or_the_environment() {
    let rig = Rig::new("keys-of-aws");
    assert!(rig.log_in("", &[]).contains("no AWS key is in the environment"));
    rig.home.write(
        ".aws/credentials",
        "\u{feff}[default] # me\r\n  AWS_ACCESS_KEY_ID = DEFAULT ; old\r\n  aws_secret_access_key=hunter2\r\n\r\nstray\n[billing]\naws_access_key_id=BILLING\naws_secret_access_key=hunter2",
    );
    assert_eq!(rig.log_in("", &KEYS), "VARIABLE in eu-west-1");
    assert_eq!(
        rig.log_in("", &[("AWS_ACCESS_KEY_ID", ""), ("AWS_SECRET_ACCESS_KEY", "")]),
        "DEFAULT in eu-west-1"
    );
    assert_eq!(rig.log_in("awsRegion=us-east-2", &[("AWS_PROFILE", "billing")]), "BILLING in us-east-2");
    assert_eq!(rig.log_in("awsProfileName=billing", &KEYS), "BILLING in eu-west-1");
    assert_eq!(rig.log_in("awsStsRegion=us-west-2", &[("AWS_REGION", "")]), "DEFAULT in us-west-2");
    assert!(rig.log_in("awsProfileName=other", &KEYS).contains("no AWS key is in the profile"));
    assert!(rig.log_in("", &[("AWS_REGION", "")]).contains("set AWS_REGION"));
}

#[test]
fn a_role_is_assumed_by_a_setting_a_profile_or_a_web_identity() {
    let rig = Rig::new("roles");
    let assumed = format!("{ROLES_KEY} in eu-west-1");
    assert_eq!(rig.log_in(&format!("awsRoleArn=\"{ROLE}\" awsRoleExternalId=outside"), &KEYS), assumed);
    let [request] = &rig.sts.requests()[..] else { panic!("one fetch serves all connections") };
    assert_eq!([&request.fields["RoleSessionName"], &request.fields["ExternalId"]], ["kloop", "outside"]);
    assert!(request.headers["authorization"].contains("Credential=VARIABLE/"));

    let refused = rig.log_in(&format!("awsRoleArn=\"{ROLE}-other\""), &KEYS);
    assert!(refused.contains("cannot assume the AWS role") && refused.contains("AccessDenied"), "{refused}");

    let token = rig.home.write("token", "hunter2-identity\n");
    assert_eq!(rig.log_in("", &[("AWS_ROLE_ARN", ROLE), ("AWS_WEB_IDENTITY_TOKEN_FILE", &token)]), assumed);
    assert_eq!(rig.sts.requests().pop().unwrap().fields["WebIdentityToken"], "hunter2-identity");
    let missing =
        rig.log_in("", &[("AWS_ROLE_ARN", ROLE), ("AWS_WEB_IDENTITY_TOKEN_FILE", &rig.home.path("gone"))]);
    assert!(missing.contains("cannot read") && missing.contains("gone"), "{missing}");

    let pod = [("AWS_ROLE_ARN", ROLE), ("AWS_WEB_IDENTITY_TOKEN_FILE", &token)];
    assert!(rig.log_in("awsProfileName=absent", &pod).contains("no AWS key is in the profile"));
    assert!(rig.log_in("", &[("AWS_ROLE_ARN", &format!("{ROLE}-other")), pod[1]]).contains("AccessDenied"));
    rig.home.write(".aws/config", format!("[profile web]\nrole_arn={ROLE}\nweb_identity_token_file={token}"));
    assert_eq!(rig.log_in("awsProfileName=web", &[]), assumed);

    rig.home.write(".aws/credentials", "[base]\naws_access_key_id=BASE\naws_secret_access_key=hunter2");
    rig.home.write(".aws/config", format!("[profile billing]\nrole_arn={ROLE}\nsource_profile=base"));
    assert_eq!(rig.log_in("awsProfileName=billing awsRegion=eu-west-1", &[("AWS_REGION", "")]), assumed);
}

#[test]
fn a_containers_role_and_a_profiles_program_give_keys() {
    let rig = Rig::new("container");
    let keys = json!({"Version": 1, "AccessKeyId": "OTHER", "SecretAccessKey": "hunter2", "Token": "hunter2", "Expiration": EXPIRY});
    let printed = rig.home.write("keys.json", keys.to_string());
    let agent = Service::new(move |_| (200, keys.to_string()));
    let variables = [
        ("AWS_CONTAINER_CREDENTIALS_FULL_URI", &*agent.url),
        ("AWS_CONTAINER_AUTHORIZATION_TOKEN", "hunter2"),
    ];
    assert_eq!(rig.log_in("", &variables), "OTHER in eu-west-1");
    assert_eq!(agent.requests()[0].headers["authorization"], "hunter2");

    rig.home.write(".aws/config", format!("[default]\ncredential_process=/bin/cat {printed}"));
    assert_eq!(rig.log_in("", &[]), "OTHER in eu-west-1");
}
