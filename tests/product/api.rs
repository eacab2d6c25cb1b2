//! The HTTP API: who is let in, its limits, and its description.

use crate::console::lab;
use crate::support::*;
use crate::{one_step, payments, records, stamped, totals};
use serde_json::Value;
use std::io::{Read, Write};
use std::net::TcpStream;
use std::process::Command;

fn start_with_tokens(job: &Job, arguments: &[&str]) -> Host {
    let mut command = job.command("run", &["--records", "-", "--listen", "127.0.0.1:0"]);
    Host::spawn(with_tokens(command.args(arguments)))
}

/// Each described route's method and path, and whether it needs a token. The lab has them all.
fn routes(api: &Api) -> Vec<(String, String, bool)> {
    let description = api.get("/v1/openapi.json").json();
    let route = |(path, item): (&String, &Value)| {
        let (method, operation) = item.as_object().unwrap().iter().next().unwrap();
        (
            method.to_uppercase(),
            path.replace("{step}", "totals").replace("{id}", "ID"),
            operation["security"] != serde_json::json!([]),
        )
    };
    description["paths"].as_object().unwrap().iter().map(route).collect()
}

#[test]
fn every_route_is_tried_with_no_token_the_wrong_right_and_another_origin() {
    let mut lab = Host::spawn(with_tokens(&mut lab()));
    let (api, manual) =
        (Api::of(&mut lab), std::fs::read_to_string(root().join("docs/api.md")).unwrap());
    let mut all = routes(&api);
    for (_, path, _) in all.iter().filter(|(_, path, _)| !path.starts_with("/v1/lab")) {
        assert!(manual.contains(&path.replace("totals", "STEP")), "the manual lacks {path}");
    }
    all.extend(
        [("GET", "/", false), ("GET", "/console/main.js", false), ("POST", "/v1/peer", true)]
            .map(|(method, path, is_guarded)| (method.into(), path.into(), is_guarded)),
    );
    let open: Vec<_> = all.iter().filter(|route| !route.2).map(|route| &route.1).collect();
    assert_eq!(open, ["/v1/live", "/v1/ready", "/v1/openapi.json", "/", "/console/main.js"]);
    assert_eq!(all.len(), 27);
    let (reader, deployer) = (api.showing(READ_TOKEN), api.showing(DEPLOY_TOKEN));
    for (method, path, is_guarded) in all {
        let is_change = method == "POST";
        let refusal = |api: &Api| {
            let reply = api.send(&method, &path, if is_change { "{}" } else { "" });
            assert!(!reply.headers.contains_key("access-control-allow-origin"));
            let refusal = Some(reply.status).filter(|status| [401, 403].contains(status));
            assert!(!is_change || refusal.is_none() || reply.headers["connection"] == "close");
            refusal
        };
        for stranger in
            [&api, &api.showing(&READ_TOKEN[1..]), &api.showing(&READ_TOKEN.to_uppercase())]
        {
            assert_eq!(refusal(stranger), is_guarded.then_some(401), "{path}");
        }
        assert_eq!(refusal(&reader), is_change.then_some(403), "{path}");
        for own in [deployer.clone(), deployer.with("origin", &api.url)] {
            assert_eq!(refusal(&own), (path == "/v1/peer").then_some(403), "{path}");
        }
        for origin in ["http://page.example", "http://127.0.0.1:1", "null"] {
            assert_eq!(
                refusal(&deployer.with("origin", origin)),
                Some(403),
                "{path} from {origin}"
            );
        }
        for site in ["cross-site", "same-site"] {
            assert_eq!(
                refusal(&deployer.with("sec-fetch-site", site)),
                is_guarded.then_some(403),
                "{path}"
            );
        }
    }
}

#[test]
fn the_pages_of_a_listed_origin_may_read_and_do_nothing_else() {
    const OWN: &str = "https://dash.example";
    let job = totals();
    let arguments = ["--input", "in=-", "--listen", "127.0.0.1:0", "--allow-origin"];
    let mut command = job.command("run", &arguments);
    let mut host =
        Host::spawn(with_tokens(command.arg("http://other.example:81, HTTPS://Dash.example:443/")));
    let api = Api::of(&mut host);
    let sharing = |reply: Reply| {
        (reply.status, reply.headers.get("access-control-allow-origin").is_some_and(|it| it == OWN))
    };
    let (page, rows) =
        (api.with("origin", OWN).with("sec-fetch-site", "cross-site"), "/v1/steps/s/rows");
    let preflight = page.with("access-control-request-method", "GET").send("OPTIONS", rows, "");
    assert_eq!(preflight.headers["access-control-allow-headers"], "authorization");
    assert_eq!(sharing(preflight), (200, true));
    assert_eq!(sharing(page.get(rows)), (401, true));
    host.until("the job", |_| {
        (sharing(page.showing(READ_TOKEN).get(rows)) == (200, true)).then_some(())
    });
    assert_eq!(page.showing(DEPLOY_TOKEN).send("POST", "/v1/steps/s/discard", "{}").status, 403);
    for stranger in ["http://dash.example", "https://dash.example.evil", "null"] {
        assert_eq!(
            sharing(api.showing(READ_TOKEN).with("origin", stranger).get(rows)),
            (403, false)
        );
    }
    for slip in ["*", "dash.example", "https://*.example", "https://dash.example/app", "null"] {
        run(job.command("run", &arguments).arg(slip), "").exits(2).says(&["no path and no `*`"]);
    }
}

#[test]
fn a_loopback_host_with_no_token_answers_no_web_page_but_its_own() {
    let job = totals();
    let mut host = job.start_on_stdin(&[]);
    let api = Api::of(&mut host);
    for (method, path, _) in routes(&api).into_iter().filter(|route| route.2) {
        let status = |api: Api| {
            api.send(
                &method,
                &path.replace("totals", "s"),
                if method == "POST" { "{}" } else { "" },
            )
            .status
        };
        assert_ne!(status(api.with("origin", &api.url)), 403, "{path}");
        assert_eq!(status(api.with("origin", "http://page.example")), 403, "{path}");
        assert_eq!(status(api.with("sec-fetch-site", "cross-site")), 403, "{path}");
        // A name of the page's own that has come to mean loopback.
        assert_eq!(
            status(api.with("host", "page.example").with("origin", "http://page.example")),
            403,
            "{path}"
        );
    }
    let policy = api.get("/").headers["content-security-policy"].to_str().unwrap().to_owned();
    assert!(policy.contains("default-src 'self'") && policy.contains("frame-ancestors 'none'"));
}

#[test]
fn commands_show_a_token_over_tls_and_say_what_is_missing() {
    let (job, file) = (totals(), |name| certificates().join(name).display().to_string());
    let tokens = job
        .write("tokens", format!("\u{feff}{READ_TOKEN}\r\nthe-next-token-to-read-with\r\n"))
        .display()
        .to_string();
    let mut host = start_with_tokens(
        &job,
        &[
            "--tls-cert",
            &file("server.pem"),
            "--tls-key",
            &file("server.key"),
            "--read-token-file",
            &tokens,
        ],
    );
    host.feed(&payments(&[5]), 1);
    let url = host.url();
    assert!(url.starts_with("https://"));
    let call = |token: &str, arguments: &[&str]| {
        let mut command = wasmill();
        command.args(arguments).args(["--host", &url]).env("WASMILL_CA", file("ca.pem"));
        run(command.envs(Some(("WASMILL_TOKEN", token)).filter(|_| !token.is_empty())), "")
    };
    call("", &["status"]).exits(1).says(&["needs a token", "WASMILL_TOKEN"]);
    call("a-token-of-another-job", &["status"]).exits(1).says(&["does not know this token"]);
    call(READ_TOKEN, &["status", "--ca", &file("other.pem")])
        .exits(1)
        .says(&["is not trusted", "--ca"]);
    assert_eq!(call("the-next-token-to-read-with", &["query", "s"]).succeeds().pairs(), ["a=5"]);
    assert_eq!(call("", &["query", "s", "--token-file", &tokens]).succeeds().pairs(), ["a=5"]);
    let next = plugin("total-v2").display().to_string();
    call(READ_TOKEN, &["deploy", "s", &next]).exits(1).says(&["takes a deploy token"]);
    call(DEPLOY_TOKEN, &["deploy", "s", &next]).succeeds();
    let log = host.wait().succeeds().says(&["asked for /v1/steps/s/deploy: 200"]).stderr;
    assert!(!log.contains("token-that"));
}

#[test]
fn unfit_tokens_and_certificates_are_refused_at_the_start() {
    let (job, file) = (totals(), |name| certificates().join(name).display().to_string());
    let start = |arguments: &[&str]| start_with_tokens(&job, arguments).wait().exits(2);
    job.write("short", "secret");
    job.write("same", DEPLOY_TOKEN);
    start(&["--read-token-file", "short"]).says(&["a token in short must have 16"]);
    start(&["--read-token-file", "absent"]).says(&["cannot read the token in absent"]);
    start(&["--read-token-file", "same"]).says(&["give each right its own"]);
    start(&["--tls-cert", "short", "--tls-key", &file("server.key")])
        .says(&["--tls-cert short is not a certificate"]);
    start(&["--tls-cert", &file("server.pem"), "--tls-key", &file("client.key")])
        .says(&["is not that certificate's key"]);
}

#[test]
fn a_request_past_its_size_is_refused_before_it_has_been_sent() {
    let job = totals();
    let mut host = job.start_on_stdin(&[]);
    let address = host.url().replace("http://", "");
    let status_of = |request: String| {
        let (mut stream, mut answer) = (TcpStream::connect(&address).unwrap(), [0; 12]);
        let _cut_short = stream.write_all(request.as_bytes());
        stream.read_exact(&mut answer).unwrap();
        String::from_utf8_lossy(&answer[9..]).into_owned()
    };
    let head = |action: &str, line: String| {
        format!("POST /v1/steps/s/{action} HTTP/1.1\r\nHost: localhost\r\n{line}\r\n\r\n")
    };
    assert_eq!(status_of(head("skip", format!("Content-Length: {}", (1 << 20) + 1))), "413");
    assert_eq!(status_of(head("deploy", format!("Content-Length: {}", 90 << 20))), "413");
    let chunk = format!("100001\r\n{}", " ".repeat(0x100001));
    assert_eq!(status_of(head("skip", "Transfer-Encoding: chunked".into()) + &chunk), "413");
    assert_eq!(status_of(head("skip", format!("X-Long: {}", "x".repeat(200 << 10)))), "431");
    let api = Api::of(&mut host);
    for (reply, status) in [
        (api.get("/v1/nothing"), 404),
        (api.get("/v1/steps/s/deploy"), 405),
        (api.get("/v1/status?local=3"), 400),
    ] {
        assert_eq!((reply.status, reply.json()["error"].is_string()), (status, true));
    }
}

#[test]
fn idle_connections_do_not_shut_out_a_probe() {
    let job = totals();
    let mut host = job.start_on_stdin(&[]);
    let address = host.url().replace("http://", "");
    let mut idle: Vec<_> = (0..390).map(|_| TcpStream::connect(&address).unwrap()).collect();
    assert_eq!(Api::of(&mut host).get("/v1/live").status, 200);
    assert_eq!(idle[0].read(&mut [0]).unwrap(), 0);
}

#[test]
fn a_promotion_that_names_its_shadow_promotes_no_other() {
    let job = totals();
    let mut host = job.start_on_stdin(&[]);
    let ids = ["total-v2", "net-total"].map(|name| {
        host.deploy(name, &["--shadow"]).succeeds();
        host.step()["shadow"]["id"].take()
    });
    let api = Api::of(&mut host);
    assert_eq!(
        ids.map(|id| api
            .send("POST", "/v1/steps/s/promote", &format!(r#"{{"shadow":{id}}}"#))
            .status),
        [422, 200]
    );
    assert_eq!(host.step()["logic"], "net-total");
}

#[test]
fn queries_past_the_rate_are_refused_while_all_else_is_answered_and_a_command_waits_its_turn() {
    let job = Job::new(&one_step("aggregate", "builtin = 'count'"));
    let mut host = job.start_on_stdin(&["--query-rate", "5"]);
    let lines: Vec<_> = (0..2500).map(|key| format!("k{key} 1")).collect();
    host.feed(&records(&lines.iter().map(String::as_str).collect::<Vec<_>>()), 2500);
    let api = Api::of(&mut host);
    // A full page counts as 21 queries.
    assert_eq!(api.get("/v1/steps/s/rows").status, 200);
    let refused =
        (0..50).map(|_| api.get("/v1/steps/s/rows")).find(|reply| reply.status != 200).unwrap();
    assert_eq!((refused.status, refused.headers["retry-after"].as_bytes()), (429, &b"1"[..]));
    assert!(refused.text.contains("5 queries (--query-rate) a second"));
    assert_eq!(["/metrics", "/v1/status", "/v1/ready"].map(|path| api.get(path).status), [200; 3]);
    assert_eq!(host.call(&["query", "s"]).succeeds().pairs().len(), 2500);
}

#[test]
fn the_api_agrees_with_its_description_under_schemathesis() {
    let job = Job::new(&one_step(
        "aggregate",
        "plugin = \"@total\"\non_error = 'skip'\nwindow = { type = 'tumbling', size = '1s', grace = '0s' }",
    ));
    let (mut host, mut lab) =
        (start_with_tokens(&job, &["--query-rate", "10000"]), Host::spawn(with_tokens(&mut lab())));
    host.feed(
        &stamped(&[
            "5000 a {}",
            "5000 a {\"amount\":1}",
            "1 late {\"amount\":1}",
            "9000 b {\"amount\":2}",
        ]),
        2,
    );
    for (host, paths) in [(&mut host, "."), (&mut lab, "^/v1/lab")] {
        let mut command = Command::new("schemathesis");
        command.arg("--config-file").arg(root().join("tests/console/schemathesis.toml"));
        command.args([
            "run",
            &format!("{}/v1/openapi.json", host.url()),
            "--include-path-regex",
            paths,
        ]);
        command.args(["--header", &format!("Authorization: Bearer {DEPLOY_TOKEN}")]);
        let outcome = run(command.current_dir(job.path("")).env("NO_PROXY", "*"), "");
        assert_eq!(outcome.code, Some(0), "{}{}", outcome.stdout, outcome.stderr);
        assert!(!host.has_ended() && !host.log().contains("panicked"));
    }
}

#[test]
fn logs_and_the_last_error_can_be_json() {
    let job = Job::new(&one_step("aggregate", "plugin = \"@total\""));
    let log = job
        .run(&records(&["a {\"amount\":1}", "a \"x\\ny\""]), &["--log-format", "json"])
        .exits(1)
        .stderr;
    let lines: Vec<Value> = log.lines().map(|line| serde_json::from_str(line).unwrap()).collect();
    assert_eq!(
        lines.iter().map(|line| line["level"].as_str().unwrap()).collect::<Vec<_>>(),
        ["INFO", "ERROR"]
    );
    assert!(lines[1]["message"].as_str().unwrap().contains("step `s` (version 1) failed"));
    assert!(lines[1]["timestamp"].as_str().unwrap().parse::<jiff::Timestamp>().is_ok());
}
