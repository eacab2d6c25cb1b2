//! Steps with op = "lookup", on files.

use crate::support::{Job, Outcome, WebService, certificates, run, sorted};
use crate::{one_step, records, stamped};
use serde_json::json;
use std::sync::Mutex;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::{Duration, Instant};

fn lookup(url: &str, service: &str, step: &str) -> String {
    let step = one_step("lookup", &format!("service = 'web'\n{step}"));
    format!("[service.web]\nurl = '{url}'\n{service}\n{step}")
}

fn pairing(web: &WebService, service: &str, step: &str) -> Job {
    let step = format!("builtin = 'sql'\nconfig.select = 'l AS l, r AS r'\n{step}");
    Job::new(&lookup(&format!("{}/v1/", web.url), service, &step))
}

/// It answers with the path that it was asked for.
fn mirror(delay: Duration) -> WebService {
    WebService::start(move |request| {
        std::thread::sleep(delay);
        ("200", json!(request.path).to_string())
    })
}

fn numbered(count: usize, keys: usize) -> String {
    (0..count).map(|n| records(&[&format!("k{} {n}", n % keys)])).collect()
}

fn answers(outcome: &Outcome) -> Vec<serde_json::Value> {
    outcome.json().into_iter().map(|row| row["value"]["r"].clone()).collect()
}

#[test]
fn a_record_meets_its_answer_and_is_kept_if_there_is_none() {
    let web = WebService::start(|request| match &*request.path {
        "/cards/1" => ("200", "{\"risk\":0.10000000000000000001}\n".into()),
        "/cards/2" => ("404", "<h1>Not found</h1>".into()),
        _ => ("204", String::new()),
    });
    let cards = ["1", "2", "3", "null", "\"\""].map(|card| format!("a {{\"card\":{card}}}"));
    let input = records(&[&cards.each_ref().map(String::as_str)[..], &["b null"]].concat());
    let step = "path = '/cards/{/card}'\nbuiltin = 'sql'\nconfig.select = 'l.*, r.risk'";
    let outcome = Job::new(&lookup(&web.url, "", step)).run(&input, &[]).succeeds();
    let found = r#"a={"card":1,"risk":0.10000000000000000001}"#;
    let missed = ["2", "3", "null", "\"\""].map(|it| format!("a={{\"card\":{it},\"risk\":null}}"));
    assert_eq!(outcome.pairs(), [&[found.into()], &missed[..], &["b=null".into()]].concat());
    assert_eq!(web.paths(), ["/cards/1", "/cards/2", "/cards/3"]);

    let inner = Job::new(&lookup(&web.url, "", &format!("{step}\ntype = 'inner'")));
    assert_eq!(inner.run(&input, &[]).succeeds().pairs(), [found, "b=null"]);
    let plugin = "path = '/cards/{/card}'\nplugin = \"@enrich\"\nconfig.as = 'score'";
    let outcome = Job::new(&lookup(&web.url, "", plugin)).run(&input, &[]).succeeds();
    assert_eq!(outcome.pairs()[1], r#"a={"card":2,"score":null}"#);
    Job::new(&lookup(&web.url, "", step))
        .run(&records(&["a {}"]), &[])
        .exits(1)
        .says(&["/card", "input:1"]);
}

#[test]
fn a_table_loses_the_row_that_has_no_answer_any_more() {
    let web = WebService::start(|it| (if it.path == "/v1/1" { "200" } else { "404" }, "7".into()));
    let job = pairing(&web, "", "path = '/{}'\ntype = 'inner'\nkind = 'table'");
    assert_eq!(
        job.run(&records(&["a 1", "a 2"]), &[]).succeeds().pairs(),
        [r#"a={"l":1,"r":7}"#, "a=null"]
    );
}

#[test]
fn a_records_text_stays_text() {
    let web = mirror(Duration::ZERO);
    let step = "path = '/users/{/path}/score?q={/query}&k={key}'\nheaders.X-User = 'user {/header}'\n\
                body = { said = '/query', all = '' }\non_error = 'dead-letter'";
    let line = |path: &str, query: &str, header: &str| {
        let value = json!({ "path": path, "query": query, "header": header });
        json!({ "key": "k #1", "value": value }).to_string() + "\n"
    };
    let input = [
        line("@other.example/a?b#c%2e\\é", "1&admin=\"true\"", "Zoë"),
        line("..", "", ""),
        line("../../admin", "", ""),
        line("a", "", "x\r\nHost: other.example"),
        line("a", &"é".repeat(2000), ""),
    ];
    let outcome = pairing(&web, "", step).run(&input.concat(), &[]).succeeds();
    let [request] = &web.requests()[..] else { panic!("{:?}", web.requests()) };
    assert_eq!(
        request.path,
        "/v1/users/%40other.example%2Fa%3Fb%23c%252e%5C%C3%A9/score?q=1%26admin%3D%22true%22&k=k%20%231"
    );
    assert_eq!((&*request.method, request.header("x-user")), ("POST", Some("user Zoë")));
    let body: serde_json::Value = serde_json::from_str(&request.body).unwrap();
    assert_eq!([&body["said"], &body["all"]["header"]], ["1&admin=\"true\"", "Zoë"]);
    let causes = outcome
        .json()
        .into_iter()
        .filter_map(|it| Some(it["headers"]["wasmill.cause"].as_str()?.to_owned()));
    let causes: Vec<_> = causes.collect();
    assert_eq!(causes.len(), 4);
    for (cause, phrase) in
        causes.iter().zip(["into a path", "into a path", "into a header", "over 8 KiB"])
    {
        assert!(cause.contains(phrase), "{cause}");
    }
    pairing(&web, "", "path = '/%2e%2e/admin'")
        .run(&numbered(1, 1), &[])
        .exits(1)
        .says(&["leads out of service `web`"]);
    assert_eq!(web.requests().len(), 1);
}

#[test]
fn many_calls_are_open_at_once_and_a_keys_follow_each_other() {
    let web = WebService::start({
        let last = Mutex::new([None; 8]);
        move |request| {
            let n: usize = request.path[4..].parse().unwrap();
            let is_in_turn = last.lock().unwrap()[n % 8] == n.checked_sub(8);
            std::thread::sleep(Duration::from_millis(20 + 30 * (n as u64 % 3)));
            last.lock().unwrap()[n % 8] = Some(n);
            ("200", json!([n, is_in_turn]).to_string())
        }
    });
    let outcome = pairing(&web, "", "path = '/{}'").run(&numbered(48, 8), &[]).succeeds();
    assert_eq!(answers(&outcome), (0..48).map(|n| json!([n, true])).collect::<Vec<_>>());
    assert!((2..=8).contains(&web.most_open()), "{}", web.most_open());

    let web = mirror(Duration::from_millis(100));
    let job = pairing(&web, "concurrency = 5", "path = '/{}'\nordered = false");
    let outcome = job.run(&numbered(20, 1), &[]).succeeds();
    assert_eq!(answers(&outcome), (0..20).map(|n| format!("/v1/{n}")).collect::<Vec<_>>());
    assert!((2..=5).contains(&web.most_open()), "{}", web.most_open());
}

#[test]
fn a_cache_spares_calls_until_its_answers_are_too_old() {
    let web = mirror(Duration::from_millis(20));
    let input: String = (0..300).map(|n| records(&[&format!("k{n} {}", n % 3)])).collect();
    let outcome = pairing(&web, "", "path = '/{}'\ncache = '1h'").run(&input, &[]).succeeds();
    assert_eq!(answers(&outcome), (0..300).map(|n| format!("/v1/{}", n % 3)).collect::<Vec<_>>());
    assert_eq!(sorted(web.paths()), ["/v1/0", "/v1/1", "/v1/2"]);

    let job = pairing(&web, "", "path = '/{}'\ncache = '10ms'");
    let mut host = job.start_on_stdin(&[]);
    (1..=2).for_each(|printed| host.feed(records(&["a 9"]).trim(), printed));
    assert_eq!(web.paths()[3..], ["/v1/9", "/v1/9"]);
}

#[test]
fn calls_keep_to_the_rate() {
    let (web, began) = (mirror(Duration::ZERO), Instant::now());
    pairing(&web, "rate = 20", "path = '/{}'").run(&numbered(31, 31), &[]).succeeds();
    assert!(began.elapsed() >= Duration::from_millis(1490) && web.paths().len() == 31);
}

#[test]
fn an_outage_of_any_kind_waits_and_makes_no_bad_record() {
    let elsewhere = mirror(Duration::ZERO);
    let redirect = format!("302\r\nlocation: {}/", elsewhere.url).leak();
    let failures =
        ["500", "503", "429\r\nretry-after: 1", "401", "403", "", &*redirect, "200", "slow"];
    let tries = [const { AtomicUsize::new(0) }; 9];
    let web = WebService::start(move |request| {
        let n: usize = request.path[4..].parse().unwrap();
        match (tries[n].fetch_add(1, Ordering::SeqCst), failures[n]) {
            (0, "slow") => std::thread::sleep(Duration::from_secs(30)),
            (0, failure) => return (failure, "<html>Back soon</html>".into()),
            _ => {}
        }
        ("200", n.to_string())
    });
    let job = pairing(&web, "timeout = '1s'", "path = '/{}'\non_error = 'skip'");
    let outcome =
        job.run(&numbered(9, 9), &[]).succeeds().says(&["lookups wait for service `web`"]);
    assert_eq!(answers(&outcome), (0..9).collect::<Vec<_>>());
    assert!(web.paths().len() >= 18 && elsewhere.paths().is_empty());
}

#[test]
fn a_run_that_is_stopped_in_an_outage_keeps_its_records_for_the_next() {
    let down = WebService::start(|_| ("503", String::new()));
    let job = pairing(&down, "", "path = '/{}'");
    let mut host = job.start_on_stdin(&["--state-dir", "state"]);
    host.feed(numbered(3, 2).trim(), 0);
    host.await_log("it answers with status 503");
    host.signal("TERM");
    host.wait()
        .exits(1)
        .says(&["stopped while records wait for answers; the state directory holds them"]);
    let step = "builtin = 'sql'\nconfig.select = 'l AS l, r AS r'\npath = '/{}'";
    job.edit(&lookup(&mirror(Duration::ZERO).url, "", step));
    let outcome = job.run(&records(&["k0 3"]), &["--state-dir", "state"]).succeeds();
    assert_eq!(answers(&outcome), ["/0", "/1", "/2", "/3"]);
}

#[test]
fn a_record_that_the_service_rejects_is_bad_and_its_cause_has_no_secret() {
    let web = WebService::start(|request| match &*request.path {
        "/v1/1" => ("422", format!("no such card for {:?}", request.header("authorization"))),
        "/v1/2" => ("200", format!("\"{}\"", "x".repeat(1 << 20))),
        "/v1/3" => ("500", "it broke".into()),
        _ => (
            "200",
            json!(request.header("authorization") == Some("Bearer s3cret-token")).to_string(),
        ),
    });
    let call = |service: &str, step: &str, count| {
        let job = pairing(
            &web,
            &format!("token = '${{TOKEN}}'\n{service}"),
            &format!("path = '/{{}}'\n{step}"),
        );
        run(
            job.command("run", &["--records", "-"]).env("TOKEN", "s3cret-token\n"),
            numbered(count, 1),
        )
    };
    let paused = call("", "", 3).exits(1).says(&["status 422: no such card", "${TOKEN}"]);
    assert_eq!(answers(&paused), [true]);
    let outcome = call("bad_statuses = [422, 500]", "on_error = 'dead-letter'", 5).succeeds();
    assert_eq!(json!(answers(&outcome)), json!([true, null, null, null, true]));
    assert!(
        outcome.stdout.contains("is over 1 MiB") && outcome.stdout.contains("status 500: it broke")
    );
    assert!(!format!("{paused:?}{outcome:?}").contains("s3cret"));
}

#[test]
fn a_token_that_is_refused_is_fetched_again() {
    let issued = AtomicUsize::new(0);
    let issuer = WebService::start(move |_| {
        (
            "200",
            json!({ "access_token": format!("t{}", issued.fetch_add(1, Ordering::SeqCst)) })
                .to_string(),
        )
    });
    let web = WebService::start(|it| {
        (if it.header("authorization") == Some("Bearer t0") { "401" } else { "200" }, "1".into())
    });
    let oauth =
        format!("oauth = {{ url = '{}', client_id = 'job', client_secret = 'x' }}", issuer.url);
    assert_eq!(answers(&pairing(&web, &oauth, "").run(&numbered(3, 3), &[]).succeeds()), [1, 1, 1]);
    assert_eq!(issuer.paths().len(), 2);
}

#[test]
fn a_service_with_tls_is_trusted_only_by_its_authority() {
    let (other, folder) = (crate::totals(), certificates());
    let [certificate, key, ca] =
        ["server.pem", "server.key", "ca.pem"].map(|it| folder.join(it).display().to_string());
    let mut server = other.start_on_stdin(&["--tls-cert", &certificate, "--tls-key", &key]);
    let step = "path = '/v1/topology'\nbuiltin = 'sql'\nconfig.select = 'r.name'";
    let trusting = Job::new(&lookup(&server.url(), &format!("ca = '{ca}'"), step));
    assert_eq!(
        trusting.run(&numbered(1, 1), &[]).succeeds().json()[0]["value"]["name"],
        *other.name
    );
    let mut wary = Job::new(&lookup(&server.url(), "", step));
    let mut host = wary.start_on_stdin(&[]);
    host.feed(numbered(1, 1).trim(), 0);
    host.await_log("certificate");
    wary = Job::new(&lookup(&server.url(), "ca = 'none.pem'", step));
    wary.call("check", &[]).exits(2).says(&["cannot read", "none.pem"]);
}

#[test]
fn records_that_have_waited_are_not_late_beside_those_that_have_not() {
    let web = mirror(Duration::from_millis(10));
    let count = "[step.count]\nop = 'aggregate'\ninput = ['s', 'in']\nbuiltin = 'count'\nemit = 'close'\n\
                 window = { type = 'tumbling', size = '10ms', grace = '0s' }\n[sink.out]\ninput = 'count'";
    let body = lookup(&web.url, "", "builtin = 'pair'").replace("[sink.out]\ninput = \"s\"", count);
    let input = stamped(&["1 a 0", "5 a 0", "12 a 0", "31 a 0"]);
    let pairs = Job::new(&body).run(&input, &[]).succeeds().pairs();
    assert_eq!(pairs, ["a@0-10=4", "a@10-20=2", "a@30-40=2"]);
}

#[test]
fn a_tables_line_does_not_overtake_a_record_that_waits() {
    let web = mirror(Duration::from_millis(30));
    for kind in ["table", "global"] {
        let join = format!(
            "[source.t]\nkind = '{kind}'\n[step.j]\nop = 'join'\nleft = 's'\nright = 't'\nbuiltin = 'sql'\n\
             config.select = 'r AS r'\n[sink.out]\ninput = 'j'"
        );
        let body =
            lookup(&web.url, "", "builtin = 'pair'").replace("[sink.out]\ninput = \"s\"", &join);
        let input = stamped(&["1 t:a 1", "2 a 0", "3 t:a 2", "4 a 0", "5 t:a 3"]);
        assert_eq!(answers(&Job::new(&body).run(&input, &[]).succeeds()), [1, 2], "{kind}");
    }
}

#[test]
fn a_streams_line_does_not_overtake_a_tables_row_that_waits() {
    let web = mirror(Duration::from_millis(30));
    let join = "[source.orders]\n[step.j]\nop = 'join'\nleft = 'orders'\nright = 's'\nbuiltin = 'sql'\n\
                config.select = 'r.n AS r'\n[sink.out]\ninput = 'j'";
    let body = lookup(&web.url, "", "builtin = 'sql'\nconfig.select = 'l AS n'\nkind = 'table'")
        .replace("[sink.out]\ninput = \"s\"", join)
        .replace("[source.in]", "[source.in]\nkind = 'table'");
    let input = stamped(&["1 a 1", "2 orders:a 0", "3 a 2", "4 orders:a 0"]);
    assert_eq!(answers(&Job::new(&body).run(&input, &[]).succeeds()), [1, 2]);
}

#[test]
fn a_mistake_in_a_service_or_a_lookup_is_refused() {
    let url = "http://127.0.0.1:1";
    for (url, service, step, phrase) in [
        ("127.0.0.1", "", "", "begins with http://"),
        ("http://user:pass@127.0.0.1", "", "", "holds a login"),
        ("http://127.0.0.1/{/card}", "", "", "to the `path` of the step"),
        (url, "rate = 0", "", "out of range"),
        (url, "bad_statuses = [200]", "", "from 400 to 599"),
        (url, "", "path = '{/host}/a'", "begins with / or ?"),
        (url, "", "path = '/{card}'", "write {/card} for a field"),
        (url, "", "path = '/a b'", "write %20 for it"),
        (url, "", "headers.Host = '{/host}'", "`Host` is for the service to say"),
        (url, "token = 'x'", "headers.authorization = '{/user}'", "is for the service to say"),
        (url, "", "type = 'outer'", "\"left\" or \"inner\""),
        (url, "", "type = 'inner'\nbypass = true", "would leave out every record"),
        (url, "", "body = 'card'", "JSON pointer"),
        (url, "", "partitions = 2", "does not apply"),
    ] {
        let job = Job::new(&lookup(url, service, &format!("builtin = 'pair'\n{step}")));
        job.call("check", &[]).exits(2).says(&[phrase]);
    }
    let job = Job::new(
        &lookup(url, "", "builtin = 'pair'").replace("service = 'web'", "service = 'wep'"),
    );
    job.call("check", &[]).exits(2).says(&["no [service.wep]", "`web`"]);
    Job::new(&lookup(url, "", "plugin = \"@total\""))
        .call("check", &[])
        .exits(2)
        .says(&["a plugin for a join"]);
}
