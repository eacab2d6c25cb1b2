//! What hosts let each other do.

use super::{COUNT, TOTAL, aggregating, pay, pipeline, with_topics};
use crate::support::*;
use serde_json::Value;

#[test]
fn a_question_between_hosts_takes_the_secret_and_a_token_with_the_right() {
    let job = aggregating(COUNT, 1);
    let mut host = Host::spawn(with_tokens(&mut job.on(&broker().address, "state")));
    host.await_log("task(s) on");
    let control = broker().consume(&job.topic("control"));
    assert!(!control.iter().any(|it| {
        String::from_utf8_lossy(it.value.as_deref().unwrap_or_default()).contains("token-that")
    }));
    let hello = control.iter().rfind(|record| record.key_text().starts_with("hello/"));
    let hello: Value = serde_json::from_str(hello.unwrap().value_text()).unwrap();
    let (api, secret) = (Api::of(&mut host), hello["contact"]["secret"].as_str().unwrap());
    let ask = |token: &str, secret: &str, question: &str| {
        api.showing(token).with("wasmill-secret", secret).send("POST", "/v1/peer", question).status
    };
    let (read, skip) =
        (r#"{"type":"status"}"#, r#"{"type":"skip","name":"s","partition":0,"policy":"skip"}"#);
    assert_eq!(
        [secret, "", &secret[1..], &"0".repeat(32)].map(|secret| ask(READ_TOKEN, secret, read)),
        [200, 403, 403, 403]
    );
    assert_eq!(ask(secret, secret, read), 401);
    // With the right, it is refused only because no task is paused.
    assert_eq!([READ_TOKEN, DEPLOY_TOKEN].map(|token| ask(token, secret, skip)), [403, 422]);
    assert!(!api.showing(READ_TOKEN).get("/v1/status").text.contains(secret));
    job.spawn("other", &["--advertise", "nowhere"]).wait().exits(2).says(&["a host and a port"]);
}

#[test]
fn hosts_that_listen_beyond_loopback_answer_for_each_other_over_tls() {
    let job = with_topics(&pipeline("threads = 1", "", TOTAL), 2);
    let start = |state: &str, deploy_token: &str| {
        let (port, file) = (free_port(), |name| certificates().join(name));
        let mut command =
            job.command("run", &["--brokers", &broker().address, "--state-dir", state]);
        command.args([
            "--listen",
            &format!("0.0.0.0:{port}"),
            "--advertise",
            &format!("127.0.0.1:{port}"),
        ]);
        command
            .arg("--tls-cert")
            .arg(file("server.pem"))
            .arg("--tls-key")
            .arg(file("server.key"))
            .arg("--tls-ca")
            .arg(file("ca.pem"));
        Host::spawn(with_tokens(&mut command).env("WASMILL_DEPLOY_TOKEN", deploy_token))
    };
    let next = "the-next-token-to-deploy-with";
    let mut hosts = [start("a", &format!("{DEPLOY_TOKEN} {next}")), start("b", next)];
    let apis = hosts.each_mut().map(Api::of);
    let status = |api: &Api| api.showing(READ_TOKEN).get("/v1/status").json();
    hosts[0].until("a task on each host", |_| {
        let status = status(&apis[0]);
        (status["ready"] == true && status["tasks"][0]["host"] != status["tasks"][1]["host"])
            .then_some(())
    });
    pay(&job, 0..20, 20);
    broker().produce(&job.topic("in"), (0..20).map(|user| (format!("u{user}"), "{}".to_owned())));
    let paused = hosts[0].until("both to pause", |_| {
        Some(status(&apis[1])).filter(|it| {
            it["tasks"].as_array().unwrap().iter().all(|task| task["phase"] == "paused")
        })
    });
    assert_eq!(
        apis[1].showing(READ_TOKEN).get("/v1/steps/s/rows").json()["rows"]
            .as_array()
            .unwrap()
            .len(),
        20
    );
    assert_eq!(paused["parts"][0]["records"], 20);

    let of_b = paused["tasks"]
        .as_array()
        .unwrap()
        .iter()
        .position(|task| task["host"] == paused["host"])
        .unwrap();
    let skip = |through: &Api, partition: usize| {
        through.showing(next).send(
            "POST",
            "/v1/steps/s/skip",
            &format!(r#"{{"partition":{partition}}}"#),
        )
    };
    let elsewhere = apis[1].showing(next).send(
        "POST",
        "/v1/steps/s/skip",
        &format!(r#"{{"partition":{},"offset":0}}"#, 1 - of_b),
    );
    assert!(elsewhere.status == 422 && elsewhere.text.contains("paused on another record"));
    assert_eq!(skip(&apis[1], 1 - of_b).status, 200);
    // The first host shows its first token, which the second does not know.
    let refused = skip(&apis[0], of_b);
    assert!(
        refused.status == 503 && refused.text.contains("give all hosts the same tokens"),
        "{}",
        refused.text
    );
}
