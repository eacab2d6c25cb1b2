//! A broker with TLS, SASL and ACLs, that creates no topics by itself.

use super::*;
use crate::support::{
    Broker, Host, Outcome, RELEASE, Realm, certificates, free_port, run, serve, shop_client,
};
use base64::Engine;
use base64::prelude::BASE64_URL_SAFE_NO_PAD;
use serde_json::{Value, json};
use std::sync::LazyLock;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

const PASSWORD: &str = "correct-horse";

/// The broker's own address is an administrator's.
struct Shop {
    broker: Broker,
    sasl: String,
    mutual: String,
    realm: Realm,
}

static SHOP: LazyLock<Shop> = LazyLock::new(|| {
    let ([sasl, mutual], keys) = (
        [free_port(), free_port()].map(|port| format!("127.0.0.1:{port}")),
        certificates().display(),
    );
    let realm = Realm::start();
    let keytab = realm.folder.path().join("broker.keytab");
    let broker = Broker::start_release(RELEASE, |port, folder| {
        std::fs::copy(realm.folder.path().join("krb5.conf"), folder.join("krb5.conf")).unwrap();
        let listeners = format!("PLAINTEXT://127.0.0.1:{port},SASL_SSL://{sasl},SSL://{mutual}");
        let jaas = |name: &str, module: &str| {
            format!(
                "listener.name.sasl_ssl.{name}.sasl.jaas.config=org.apache.kafka.common.security.{module};"
            )
        };
        [
            format!("listeners={listeners},CONTROLLER://127.0.0.1:CONTROLLER_PORT\nadvertised.listeners={listeners}"),
            "listener.security.protocol.map=PLAINTEXT:PLAINTEXT,CONTROLLER:PLAINTEXT,SSL:SSL,SASL_SSL:SASL_SSL".into(),
            format!("ssl.keystore.type=PEM\nssl.keystore.location={keys}/server.both\nssl.truststore.type=PEM\nssl.truststore.location={keys}/ca.pem"),
            "listener.name.ssl.ssl.client.auth=required\nsasl.enabled.mechanisms=SCRAM-SHA-512,PLAIN,OAUTHBEARER,GSSAPI".into(),
            "sasl.kerberos.service.name=kafka\nsasl.kerberos.principal.to.local.rules=RULE:[1:$1]".into(),
            format!("listener.name.sasl_ssl.gssapi.sasl.jaas.config=com.sun.security.auth.module.Krb5LoginModule required \
                useKeyTab=true storeKey=true isInitiator=false keyTab={keytab:?} principal=\"kafka/127.0.0.1@SHOP\";"),
            jaas("scram-sha-512", "scram.ScramLoginModule required"),
            jaas("plain", &format!("plain.PlainLoginModule required user_root=\"{PASSWORD}\"")),
            jaas("oauthbearer", "oauthbearer.OAuthBearerLoginModule required unsecuredLoginStringClaim_sub=\"root\""),
            "listener.name.sasl_ssl.oauthbearer.connections.max.reauth.ms=60000".into(),
            "authorizer.class.name=org.apache.kafka.metadata.authorizer.StandardAuthorizer".into(),
            "super.users=User:ANONYMOUS;User:root;User:CN=client\nauto.create.topics.enable=false\n".into(),
        ]
        .join("\n")
    });
    Shop { broker, sasl, mutual, realm }
});

fn body(top: &str, kafka: &str) -> String {
    let kafka = format!("[kafka]\n'ssl.ca.location' = 'ca.pem'\n{kafka}\n");
    pipeline(top, "key = '/user'", TOTAL).replace("[kafka]\n", &kafka)
}

fn scram(password: &str) -> String {
    format!(
        "security.protocol = 'SASL_SSL'\nsasl.mechanism = 'SCRAM-SHA-512'\nsasl.username = 'NAME'\nsasl.password = '{password}'"
    )
}

fn job(top: &str, kafka: &str) -> Job {
    let job = Job::new(&body(top, kafka));
    std::fs::copy(certificates().join("ca.pem"), job.path("ca.pem")).unwrap();
    ["in", "out"].iter().for_each(|suffix| SHOP.broker.create(&job.topic(suffix), 2, &[]));
    administer(&["user", &job.name, PASSWORD], &Value::Null);
    job
}

fn administer(arguments: &[&str], input: &Value) {
    shop_client("admin.py", &[&[&*SHOP.broker.address], arguments].concat(), &input.to_string());
}

fn report(job: &Job, flags: &[&str]) -> Value {
    job.call("check", &[&["--json"], flags].concat()).succeeds().json().remove(0)
}

fn refusal(job: &Job, address: &str) -> Outcome {
    let outcome = Host::spawn(&mut job.on(address, "state")).wait().exits(1);
    assert!(!outcome.stderr.contains(PASSWORD));
    outcome
}

#[test]
fn the_main_job_runs_over_sasl_ssl_with_just_the_acls_that_check_lists() {
    let job = job("topics = { replication_factor = 1, 'segment.ms' = 600000 }", &scram(PASSWORD));
    administer(&["grant", &job.name], &report(&job, &[])["acls"]);
    let mut host = Host::spawn(job.on(&SHOP.sasl, "state").arg("--verbose"));
    pay_and_await(&SHOP.broker, &job, &mut host, 1);
    host.deploy("net-total", &[]).succeeds();
    pay_and_await(&SHOP.broker, &job, &mut host, 2);
    assert_eq!(SHOP.broker.settings(&job.topic("s-changelog"))["segment.ms"], "600000");
    let control = SHOP
        .broker
        .consume(&job.topic("control"))
        .into_iter()
        .flat_map(|it| it.value.unwrap_or_default());
    let told = [
        host.call(&["status", "--json"]).stdout,
        host.stop().stderr,
        String::from_utf8_lossy(&control.collect::<Vec<_>>()).into(),
    ];
    assert!(told.iter().all(|text| !text.is_empty() && !text.contains(PASSWORD)));
    job.call("reset", &["--brokers", &SHOP.sasl, "--state-dir", "state", "--yes"]).succeeds();
}

#[test]
fn a_wrong_password_and_an_untrusted_certificate_are_named() {
    let job = job("", &scram("wrong"));
    refusal(&job, &SHOP.sasl).says(&["invalid credentials", "check the credentials under [kafka]"]);
    job.edit(&body("", &scram(PASSWORD)));
    std::fs::copy(certificates().join("other.pem"), job.path("ca.pem")).unwrap();
    refusal(&job, &SHOP.sasl).says(&["certificate verify failed", "ssl.ca.location"]);
    job.edit(&body("", ""));
    refusal(&job, &SHOP.sasl).says(&["security.protocol"]);
}

#[test]
fn each_missing_acl_is_named() {
    let job = job("", &scram(PASSWORD));
    let grant = |resource: &str, name: &str, pattern: &str, operations: &[&str]| {
        administer(
            &["grant", &job.name],
            &json!([{ "resource": resource, "name": name, "pattern": pattern, "operations": operations }]),
        );
    };
    let lacks = |phrases: &[&str]| refusal(&job, &SHOP.sasl).says(phrases).says(&["ACL"]);
    lacks(&[&format!("topic `{}`", job.topic("control"))]);
    grant("topic", &job.topic(""), "prefixed", &["Describe", "DescribeConfigs"]);
    lacks(&[&format!("group `{}`", job.name)]);
    grant("group", &job.name, "literal", &["Describe"]);
    lacks(&[&format!("Read on topic `{}`", job.topic("in"))]);
    grant("topic", &job.topic(""), "prefixed", &["Read"]);
    lacks(&[&format!("Write on topic `{}`", job.topic("out"))]);
    grant("topic", &job.topic(""), "prefixed", &["Write"]);
    lacks(&["cannot create topic", "create = false"]);
    grant("topic", &job.topic(""), "prefixed", &["Create"]);
    lacks(&["Authorization"]);
    grant("group", &job.name, "literal", &["Read"]);
    lacks(&["start transactions with the id"]);
}

#[test]
fn topics_may_be_created_beforehand_as_check_lists_them() {
    let job = job("topics.create = false", &scram(PASSWORD));
    administer(&["grant", &job.name], &report(&job, &[])["acls"]);
    refusal(&job, &SHOP.sasl).says(&[
        "these must exist",
        &job.topic("s-repartition"),
        &job.topic("control"),
    ]);
    let topics = report(&job, &["--brokers", &SHOP.sasl])["topics"].take();
    administer(&["create"], &topics);
    let changelog = job.topic("s-changelog");
    SHOP.broker.delete(&changelog);
    SHOP.broker.create(&changelog, 2, &[]);
    refusal(&job, &SHOP.sasl).says(&[&changelog, "must have cleanup.policy=compact"]);
    SHOP.broker.configure(&changelog, &[("cleanup.policy", "compact")]);
    crate::support::eventually(
        || "the change".into(),
        || (SHOP.broker.settings(&changelog)["cleanup.policy"] == "compact").then_some(()),
    );
    let mut host = Host::spawn(&mut job.on(&SHOP.sasl, "state"));
    pay_and_await(&SHOP.broker, &job, &mut host, 1);
    host.stop();
    job.call("reset", &["--brokers", &SHOP.sasl, "--yes"])
        .exits(1)
        .says(&["deletes no topics", &changelog]);
}

#[test]
fn plain_and_mutual_tls_log_in_too() {
    let keys = certificates().display();
    let identity = format!(
        "security.protocol = 'SSL'\nssl.certificate.location = '{keys}/client.pem'\nssl.key.location = '{keys}/client.key'"
    );
    let plain = scram(PASSWORD).replace("SCRAM-SHA-512", "PLAIN").replace("NAME", "root");
    for (kafka, address) in [(identity, &SHOP.mutual), (plain, &SHOP.sasl)] {
        let job = job("", &kafka);
        pay_and_await(&SHOP.broker, &job, &mut Host::spawn(&mut job.on(address, "state")), 1);
    }
    refusal(&job("", "security.protocol = 'SSL'"), &SHOP.mutual).says(&["certificate"]);
}

#[test]
fn kerberos_logs_in_from_a_keytab_with_a_release_archive_too() {
    let realm = SHOP.realm.folder.path();
    let kafka = |principal| {
        format!(
            "security.protocol = 'SASL_SSL'\nsasl.mechanism = 'GSSAPI'\n\
             sasl.kerberos = {{ keytab = 'root.keytab', principal = '{principal}' }}"
        )
    };
    let job = job("", &kafka("nobody"));
    std::fs::copy(realm.join("root.keytab"), job.path("root.keytab")).unwrap();
    let environment =
        [("KRB5_CONFIG", realm.join("krb5.conf")), ("KRB5CCNAME", job.path("tickets"))];
    let start = || Host::spawn(job.on(&SHOP.sasl, "state").envs(environment.clone()));
    start().wait().exits(1).says(&[
        "cannot get a Kerberos ticket",
        "nobody@SHOP",
        "sasl.kerberos.principal",
    ]);
    job.edit(&body("", &kafka("root")));
    pay_and_await(&SHOP.broker, &job, &mut start(), 1);

    let script = r#"root=$PWD; source scripts/toolchain.sh; source scripts/dist.sh
        tar --extract --strip-components 1 --directory "$2" --file "$(GZIP=-1 make_archive "$1" "$2")""#;
    let mut packing = std::process::Command::new("bash");
    packing.args(["-ec", script, "bash", env!("CARGO_BIN_EXE_wasmill")]).arg(job.path("archive"));
    std::fs::create_dir(job.path("archive")).unwrap();
    run(packing.current_dir(crate::support::root()), "").succeeds();
    std::fs::remove_file(job.path("tickets")).unwrap();
    let mut packed = std::process::Command::new(job.path("archive/bin/wasmill"));
    packed.args(job.on(&SHOP.sasl, "state").get_args()).current_dir(job.path("")).env_clear();
    let mut host = Host::spawn(packed.env("PATH", "/nowhere").envs(environment));
    pay_and_await(&SHOP.broker, &job, &mut host, 2);
    let maps = std::fs::read_to_string(format!("/proc/{}/maps", host.id())).unwrap();
    let mut libraries =
        maps.lines().filter(|line| ["sasl", "krb5", "rocksdb"].iter().any(|it| line.contains(it)));
    assert!(
        maps.contains("libgssapiv2") && libraries.all(|it| it.contains("/archive/lib/")),
        "{maps}"
    );
}

fn token_for(seconds: u64) -> String {
    let now = SystemTime::now().duration_since(UNIX_EPOCH).unwrap().as_secs();
    let [header, claims] =
        [json!({"alg": "none"}), json!({"sub": "root", "iat": now, "exp": now + seconds})]
            .map(|it| BASE64_URL_SAFE_NO_PAD.encode(it.to_string()));
    format!("{header}.{claims}.")
}

#[test]
fn a_token_that_expires_is_an_outage_until_there_is_another() {
    let job = job(
        "",
        "security.protocol = 'SASL_SSL'\nsasl.mechanism = 'OAUTHBEARER'\nsasl.oauthbearer.token.endpoint.url = 'file://token'",
    );
    job.write("token", token_for(600));
    let mut host = Host::spawn(&mut job.on(&SHOP.sasl, "state"));
    host.await_ready();
    host.stop();
    job.write("token", token_for(8));
    let mut host = Host::spawn(&mut job.on(&SHOP.sasl, "state"));
    host.await_log("it has expired");
    host.await_log("SASL authentication error");
    job.write("token", token_for(600));
    pay_and_await(&SHOP.broker, &job, &mut host, 1);
}

#[test]
fn oauth_tokens_are_renewed_while_the_job_runs() {
    let url = serve(|head, body| {
        if !head.contains("Basic bWU6aHVudGVyMg==")
            || body != "grant_type=client_credentials&scope=kafka"
        {
            return (401, r#"{"error":"invalid_client"}"#.into());
        }
        (200, json!({ "access_token": token_for(10) }).to_string())
    });
    let kafka = |secret| {
        format!(
            "security.protocol = 'SASL_SSL'\nsasl.mechanism = 'OAUTHBEARER'\n\
             sasl.oauthbearer = {{ method = 'oidc', token.endpoint.url = '{url}', client.id = 'me', client.secret = '{secret}', scope = 'kafka' }}"
        )
    };
    let job = job("", &kafka("wrong"));
    refusal(&job, &SHOP.sasl).says(&["cannot get a token", "invalid_client"]);
    job.edit(&body("", &kafka("hunter2")));
    let mut host = Host::spawn(job.on(&SHOP.sasl, "state").arg("--verbose"));
    pay_and_await(&SHOP.broker, &job, &mut host, 1);
    std::thread::sleep(Duration::from_secs(22));
    pay_and_await(&SHOP.broker, &job, &mut host, 2);
    host.deploy("net-total", &[]).succeeds();
    pay_and_await(&SHOP.broker, &job, &mut host, 3);
    // A client that was idle has not tried a stale token either.
    let log = host.stop().stderr;
    assert!(!log.contains("SASL authentication error"), "{log}");
}

#[test]
fn a_diagnostic_hides_the_secret_on_its_line() {
    for line in [
        "[kafka]\n'sasl.pasword' = 1\n'sasl.password' = hunter2",
        "[kafka]\n'sasl.jaas.config' = 'Module required password=\"hunter2\";'",
        "[kafka]\n'sasl.password' 'hunter2'",
        "kafka = { 'sasl.username' = 'passport', 'sasl.password' = 'hunter2', acks = 1 }",
        "[registry]\nurl = 'http://me:hunter2@registry'\n",
        "[registry]\nurl = 'ftp://registry'\nusername = 'me'\npassword = 'hunter2'",
        "registry = { url = 'http://registry', token = 'hunter2', extra = 1 }",
    ] {
        let job = Job::new(&format!("{line}\n[source.in]"));
        let outcome = run(&mut job.command("check", &[]), "").exits(2);
        assert!(!outcome.stderr.contains("hunter2"), "{}", outcome.stderr);
    }
}

#[test]
fn all_four_codecs_are_read_and_written() {
    let codecs = ["gzip", "snappy", "lz4", "zstd"];
    let job = with_topics("", 1);
    let value = format!("\"{}\"", "a".repeat(1000));
    for (number, codec) in codecs.into_iter().enumerate() {
        job.edit(&format!("kafka.'compression.type' = '{codec}'\n[source.NAME-in]\n[sink.NAME-out]\ninput = 'NAME-in'"));
        // The broker then keeps what comes in that codec.
        broker().configure(&job.topic("in"), &[("compression.type", codec)]);
        broker().produce(&job.topic("in"), [(codec, &value)]);
        let host = job.start();
        assert_eq!(
            broker().await_messages(&job.topic("out"), number + 1)[number].value_text(),
            value
        );
        host.stop();
    }
}
