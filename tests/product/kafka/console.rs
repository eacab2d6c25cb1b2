use super::{TOTAL, pipeline, with_old_records, with_topics};
use crate::console::browse;
use crate::support::*;
use rdkafka::producer::{BaseRecord, Producer};

const MARKUP: &str = "<img src=x onerror=window.ran=1>";

#[test]
fn the_console_shows_and_mends_a_job_on_two_hosts() {
    let job = with_topics(
        "threads = 1\nstandbys = 1\n[source.payments]\ntopic = 'NAME-in'\ntimestamp = '/at'\nquiet = '1h'\n\
         [step.totals]\nop = 'aggregate'\ninput = 'payments'\nplugin = \"@total\"\n\
         [step.minutes]\nop = 'aggregate'\ninput = 'payments'\nbuiltin = 'sum'\nconfig.field = '/amount'\ngroup_by = '/user'\n\
         window = { type = 'tumbling', size = '1m', grace = '1h' }\non_error = 'dead-letter'\n\
         [sink.out]\ntopic = 'NAME-out'\ninput = 'totals'",
        2,
    );
    let start = |state| Host::spawn(with_tokens(&mut job.on(&broker().address, state)));
    let mut hosts = [start("a"), start("b")];
    let api = Api::of(&mut hosts[0]).showing(READ_TOKEN);
    let began = jiff::Timestamp::now().as_millisecond() / 60_000 * 60_000 - 1_200_000;
    let payment = |user: &str, amount: serde_json::Value, minute: i64| {
        (
            user.to_owned(),
            serde_json::json!({ "user": user, "amount": amount, "at": began + minute * 60_000 })
                .to_string(),
        )
    };
    let mut payments: Vec<_> =
        (0..60).map(|user| payment(&format!("user-{user:02}"), 5.into(), 0)).collect();
    payments.push(payment("whale", 9_007_199_254_740_993_u64.into(), 0));
    payments
        .extend((0..12).map(|minute| payment(MARKUP, (10 + minute * minute % 17).into(), minute)));
    payments.push(payment(MARKUP, MARKUP.into(), 12));
    // These wait behind the failure, so the shadow gets them.
    payments.extend((12..15).map(|minute| payment(MARKUP, 1.into(), minute)));
    hosts[0].until("both hosts", |_| {
        let status = api.get("/v1/status").json();
        let has_standbys = |host: &serde_json::Value| {
            host["standbys"].as_array().unwrap().iter().filter(|it| it["warming"] == false).count()
                == 2
        };
        (status["ready"] == true && status["hosts"].as_array()?.iter().all(has_standbys))
            .then_some(())
    });
    broker().produce(&job.topic("in"), payments);
    // Another origin, for a page that tries its luck.
    let elsewhere = serve(|_, _| (200, "<!doctype html><title>elsewhere</title>".into()));
    let plain = crate::totals();
    let mut plain = plain.start_on_stdin(&[]);
    browse(
        "console.cjs",
        &[
            &api.url,
            READ_TOKEN,
            DEPLOY_TOKEN,
            plugin("total-v2").to_str().unwrap(),
            &elsewhere,
            &plain.url(),
        ],
    );
    assert_eq!(plain.history().len(), 1);
    assert!(!plain.log().contains("asked for"));
}

#[test]
fn the_verdict_covers_what_misses_the_results_a_fallback_a_backlog_and_a_frozen_kafka() {
    let job = with_old_records(
        "threads = 1\n[kafka]\n'session.timeout.ms' = 6000\n[savepoints]\nurl = 'saved'\nevery = '1h'\n\
         [service.web]\nurl = 'WEB'\nrate = 5\n\
         [source.in]\ntopic = 'NAME-in'\ntimestamp = '/at'\n[source.rows]\ntopic = 'NAME-rows'\nkind = 'table'\n\
         [source.past]\ntopic = 'NAME-past'\n\
         [step.sums]\nop = 'aggregate'\ninput = 'in'\nbuiltin = 'count'\non_error = 'skip'\n\
         window = { type = 'hopping', size = '2m', advance = '1m', grace = '0s' }\n\
         [step.met]\nop = 'join'\nleft = 'in'\nright = 'rows'\ntype = 'left'\nbuiltin = 'pair'\non_error = 'skip'\n\
         [step.shaped]\nop = 'transform'\ninput = 'in'\nbuiltin = 'sql'\nconfig.select = 'n'\n\
         [step.slow]\nop = 'lookup'\ninput = 'past'\nservice = 'web'\nbuiltin = 'pair'\n\
         [sink.out]\ntopic = 'NAME-out'\ninput = ['met', 'shaped', 'slow']"
            .replace("WEB", &serve(|_, _| (200, "1".into())))
            .as_str(),
        1,
    );
    ["rows", "past"].iter().for_each(|name| broker().create(&job.topic(name), 1, &[]));
    let proxy = std::sync::Arc::new(Proxy::to(&broker().address));
    let mut host = Host::spawn(&mut job.on(&proxy.address, "state"));
    host.await_ready();
    let (input, past, link) = (job.topic("in"), job.topic("past"), proxy.clone());
    let began = jiff::Timestamp::now().as_millisecond() / 60_000 * 60_000 - 1_200_000;
    let at = move |key, minute: i64, n| {
        (key, format!(r#"{{"at":{},"n":{n}}}"#, began + minute * 60_000))
    };
    let director = WebService::start(move |request| {
        match &*request.path {
            "/misses" => {
                broker().produce(&input, [at("a", 10, "1"), at("a", 9, "1"), at("a", 1, "1")]);
                let (producer, (_, value)) = (broker().producer(), at("", 10, "1"));
                producer.send(BaseRecord::<(), _>::to(&input).payload(&value)).unwrap();
                producer.flush(std::time::Duration::from_secs(30)).unwrap();
            }
            "/unfit" => broker().produce(&input, [at("a", 10, "[]")]),
            "/backlog" => broker().produce(&past, (0..20_000).map(|n| (n.to_string(), "1"))),
            _ => link.set(Link::Silent),
        }
        ("200", String::new())
    });
    browse("verdicts.cjs", &[&host.url(), &director.url]);
    proxy.set(Link::Sound);
    let said = host.call(&["status"]).succeeds().stdout;
    for phrase in ["LAG (OFFSETS)", "step `shaped` fell back to the logic of version 1"] {
        assert!(said.contains(phrase), "{said}");
    }
}

#[test]
fn the_console_warns_of_too_few_hosts_for_the_standbys() {
    let job = with_topics(&pipeline("standbys = 1", "", TOTAL), 1);
    browse("lone-host.cjs", &[&job.spawn("state", &[]).url()]);
}
