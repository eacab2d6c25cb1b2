//! A broker such as users rent: Kafka 3.9, with a policy on topics and with logins by token.

use super::*;
use crate::support::{Broker, Host, Link, Proxy, Request, free_port, root, run, shop_client};
use serde_json::json;
use std::process::Command;
use std::sync::LazyLock;
use std::time::Duration;

struct Rented {
    broker: Broker,
    sasl: String,
}

static RENTED: LazyLock<Rented> = LazyLock::new(|| {
    let sasl = format!("127.0.0.1:{}", free_port());
    let broker = Broker::start_release("3.9", |port, folder| {
        let jars = std::env::var("WASMILL_ORACLE_JARS").unwrap() + "/*";
        let mut javac = Command::new("javac");
        javac.args(["-cp", &jars, "-d"]).arg(folder.join("classes"));
        run(javac.arg(root().join("tests/shop/Managed.java")), "").succeeds();
        let listeners = format!("PLAINTEXT://127.0.0.1:{port},SASL_PLAINTEXT://{sasl}");
        let oauth = "listener.name.sasl_plaintext.oauthbearer";
        format!(
            "listeners={listeners},CONTROLLER://127.0.0.1:CONTROLLER_PORT\nadvertised.listeners={listeners}\n\
             listener.security.protocol.map=PLAINTEXT:PLAINTEXT,CONTROLLER:PLAINTEXT,SASL_PLAINTEXT:SASL_PLAINTEXT\n\
             create.topic.policy.class.name=Managed\nsasl.enabled.mechanisms=OAUTHBEARER\n\
             {oauth}.sasl.server.callback.handler.class=Managed\n{oauth}.connections.max.reauth.ms=3000\n\
             {oauth}.sasl.jaas.config=org.apache.kafka.common.security.oauthbearer.OAuthBearerLoginModule required \
             unsecuredLoginStringClaim_sub=\"broker\" tokens=\"{}/tokens\";\n",
            folder.display()
        )
    });
    Rented { broker, sasl }
});

fn job(top: &str, kafka: &str) -> Job {
    let job = Job::new(
        &pipeline(top, "key = '/user'", TOTAL).replace("[kafka]\n", &format!("[kafka]\n{kafka}\n")),
    );
    ["in", "out"].iter().for_each(|suffix| RENTED.broker.create(&job.topic(suffix), 2, &[]));
    job
}

fn tokens_shown() -> String {
    std::fs::read_to_string(RENTED.broker.path("tokens")).unwrap_or_default()
}

#[test]
fn the_main_job_and_a_deploy_run_on_kafka_3_9_under_a_policy() {
    let job = job("", "");
    let mut host = Host::spawn(&mut job.on(&RENTED.broker.address, "state"));
    pay_and_await(&RENTED.broker, &job, &mut host, 1);
    host.deploy("net-total", &[]).succeeds();
    pay_and_await(&RENTED.broker, &job, &mut host, 2);
    drop(host);
    pay_and_await(
        &RENTED.broker,
        &job,
        &mut Host::spawn(&mut job.on(&RENTED.broker.address, "other")),
        3,
    );
    let settings = RENTED.broker.settings(&job.topic("s-changelog"));
    assert_eq!(
        [&settings["cleanup.policy"], &settings["max.message.bytes"]],
        ["compact", "8388608"]
    );
}

#[test]
fn a_setting_of_the_users_that_is_forbidden_is_refused_with_the_brokers_reason() {
    let job = job("topics.'flush.ms' = 1", "");
    Host::spawn(&mut job.on(&RENTED.broker.address, "state"))
        .wait()
        .exits(1)
        .says(&["Ask the platform team", "[topics]"]);
}

#[test]
fn the_older_bound_on_timestamps_makes_a_bad_record() {
    let job = Job::new(
        "[source.NAME-in]\ntimestamp = ''\non_error = 'dead-letter'\n[sink.NAME-out]\ninput = 'NAME-in'",
    );
    RENTED.broker.create(&job.topic("in"), 1, &[]);
    RENTED.broker.create(
        &job.topic("out"),
        1,
        &[("message.timestamp.difference.max.ms", "3600000")],
    );
    let now = jiff::Timestamp::now().as_millisecond();
    RENTED.broker.produce(
        &job.topic("in"),
        [("old", now - 7_200_000), ("new", now)].map(|(key, at)| (key, at.to_string())),
    );
    let _host = Host::spawn(&mut job.on(&RENTED.broker.address, "state"));
    assert_eq!(RENTED.broker.await_messages(&job.topic("out"), 1)[0].key_text(), "new");
    assert_eq!(RENTED.broker.await_messages(&job.topic("dead-letters"), 1)[0].key_text(), "old");
}

#[test]
fn iam_tokens_are_signed_as_botocore_signs_them_and_follow_the_credentials() {
    let job = job("", "security.protocol = 'SASL_PLAINTEXT'\nsasl.mechanism = 'AWS_MSK_IAM'");
    let (region, secret, session) = ("eu-north-1", "se/cr+et", "ses sion/+=");
    // As a role's do, these last only a while.
    let script = format!(
        "printf '{}' \"$(cat key)\" \"$(date -u -d '6 seconds' +%FT%TZ)\"",
        json!({"Version": 1, "AccessKeyId": "%s", "SecretAccessKey": secret, "SessionToken": session, "Expiration": "%s"})
    );
    job.write("credentials.sh", script);
    job.write("key", "FIRST");
    let mut command = job.on(&RENTED.sasl, "state");
    std::env::vars()
        .filter(|(name, _)| name.starts_with("AWS_"))
        .for_each(|(name, _)| _ = command.env_remove(name));
    command
        .env("AWS_EC2_METADATA_DISABLED", "true")
        .env("AWS_SHARED_CREDENTIALS_FILE", job.path("none"));
    command.env("AWS_CONFIG_FILE", job.write("config", ""));
    Host::spawn(&mut command).wait().exits(1).says(&["set AWS_REGION"]);
    Host::spawn(command.env("AWS_REGION", region)).wait().exits(1).says(&["no AWS credentials"]);
    job.write("config", "[default]\ncredential_process = sh credentials.sh\n");
    let mut host = Host::spawn(&mut command);
    pay_and_await(&RENTED.broker, &job, &mut host, 1);
    job.write("key", "SECOND");
    host.until("a token from the new key", |_| {
        let signed: Vec<_> =
            tokens_shown().lines().filter(|it| it.len() > 100).map(str::to_owned).collect();
        let keys =
            shop_client("iam_tokens.py", &[region, secret, session], &signed.join("\n")).stdout;
        (keys.contains("FIRST") && keys.contains("SECOND")).then_some(())
    });
    pay_and_await(&RENTED.broker, &job, &mut host, 2);
}

#[test]
fn a_token_file_is_read_again_and_a_broken_handshake_is_an_outage() {
    let job = job(
        "",
        "security.protocol = 'SASL_PLAINTEXT'\nsasl.mechanism = 'OAUTHBEARER'\nsasl.oauthbearer.token.endpoint.url = 'file://token'",
    );
    job.write("token", "first-opaque");
    let proxy = Proxy::to(&RENTED.sasl);
    let mut host = Host::spawn(&mut job.on(&proxy.address, "state"));
    pay_and_await(&RENTED.broker, &job, &mut host, 1);
    job.write("token", "second-opaque\n");
    proxy.set(Link::CutAt(Request::SaslHandshake));
    std::thread::sleep(Duration::from_secs(5));
    proxy.set(Link::Sound);
    pay_and_await(&RENTED.broker, &job, &mut host, 2);
    assert!(tokens_shown().contains("second-opaque"));
}
