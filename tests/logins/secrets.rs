//! Settings from outside the file, and files that hold more than settings.

use kloop::properties::Properties;
use kloop::security::{Credentials, PlainServer, Secret, ServerSecurity};

use crate::cluster;
use crate::folder::Folder;
use crate::tool::{Outcome, kloop};

const PROVIDERS: &str = "config.providers = env, file,dir
config.providers.env.class=org.apache.kafka.common.config.provider.EnvVarConfigProvider
config.providers.file.class=org.apache.kafka.common.config.provider.FileConfigProvider
config.providers.dir.class=org.apache.kafka.common.config.provider.DirectoryConfigProvider";
const LOGIN: &str = "security.protocol=SASL_PLAINTEXT\nsasl.mechanism=PLAIN";
/// A value that was filled in is not searched again.
const PASSWORD: &str = "hunter2${env:USER_NAME}";

fn log_in(folder: &Folder, file: &str, options: &str, variables: &[(&str, &str)]) -> Outcome {
    let cluster =
        cluster(ServerSecurity::new().sasl(PlainServer::with_users([Credentials::new("alice", PASSWORD)])));
    let mut command = kloop(
        cluster.bootstrap_servers(),
        &format!("-F {} {options}topics list", folder.write("file", file)),
    );
    let outcome = Outcome::of(command.env("USER_NAME", "alice").envs(variables.iter().copied()), b"");
    assert!(!outcome.told.contains("hunter2"), "{outcome:?}");
    outcome
}

#[test]
fn javas_three_providers_fill_in_values_or_say_what_is_missing() {
    let folder = Folder::new("providers");
    let secrets =
        folder.write("secrets", format!("\u{feff}# Ours\r\n\r\n  pass = {PASSWORD} \r\nother=C:\\Users"));
    folder.write("password", format!("{PASSWORD}\n"));
    let at = folder.0.display();
    let with = |password: &str, more: &str| {
        let module = format!(
            "sasl.jaas.config=PlainLoginModule required username=\"${{env:USER_NAME}}\" password=\"{password}\";"
        );
        log_in(&folder, &format!("{LOGIN}\n{PROVIDERS}\n{module}\n{more}"), "", &[])
    };
    let in_folder = format!("${{dir:{at}:password}}");
    with(&format!("${{file:{secrets}:pass}}"), "").success();
    with(&in_folder, &format!("config.providers.dir.param.allowed.paths=/none, {at}")).success();
    for (password, more, phrase) in [
        ("${env:NOT_SET}", "", "the variable \"NOT_SET\" is not set"),
        (&format!("${{file:{secrets}:absent}}"), "", "has no key \"absent\""),
        (&format!("${{dir:{at}:absent}}"), "", "cannot read"),
        (&in_folder, "config.providers=env", "does not list the provider dir"),
        (&in_folder, "config.providers.env.param.allowlist.pattern=USER", "does not allow the variable"),
        (
            &format!("${{dir:{at}/a/..:password}}"),
            &format!("config.providers.dir.param.allowed.paths={at}/a"),
            "does not allow",
        ),
    ] {
        with(password, more)
            .assert_fails_in_one_line(&["sasl.jaas.config (line 7) cannot be filled in", phrase]);
    }
    with(&in_folder, "config.providers.dir.class=a.Vault").assert_fails_in_one_line(&["kloop has only"]);
}

#[test]
fn variables_outrank_the_file_and_a_slip_in_one_is_refused() {
    let folder = Folder::new("variables");
    let file = format!("{LOGIN}\n{PROVIDERS}\nsasl.username=bob\nsasl.password=${{env:SECRET}}");
    let variables = [
        ("APP_SASL_USERNAME", "alice\n"),
        ("SECRET", PASSWORD),
        ("APP_HOME", "/"),
        ("APP_SECURITY_PROTOCOL", ""),
    ];
    log_in(&folder, &file, "--env-prefix app ", &variables).success();
    let slip = log_in(&folder, &file, "--env-prefix APP_ ", &[("APP_SASL_PASWORD", "hunter2")]);
    slip.assert_fails_in_one_line(&["APP_SASL_PASWORD", "did you mean sasl.password"]);
}

#[test]
fn an_applications_own_keys_are_left_to_it() {
    let folder = Folder::new("application");
    let ours =
        format!("{LOGIN}\n{PROVIDERS}\nsasl.username=alice\nsasl.password=${{env:SECRET}}\ntopic=orders");
    let prefixed = String::from_iter(ours.lines().map(|line| format!("kafka.{line}\n")));
    log_in(
        &folder,
        &format!("{ours}\ndb.password=x\nfolder=C:\\Users\nlist=a,\\\n  sasl.username=b"),
        "--key-prefix= ",
        &[("SECRET", PASSWORD)],
    )
    .success();
    log_in(
        &folder,
        &format!("{prefixed}sasl.username=other"),
        "--key-prefix kafka ",
        &[("SECRET", PASSWORD)],
    )
    .success();
    let properties = Properties::from_application_file(folder.path("file"), "kafka.").unwrap();
    assert_eq!(properties.application_value("kafka.topic").unwrap(), Some(Secret::from("orders")));
    crate::assert_refused(
        Properties::from_application_file(folder.path("file"), "kafak"),
        &["check the prefix"],
    );
    assert_eq!(properties.get("sasl.username"), Some("alice"));
}
