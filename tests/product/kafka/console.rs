use super::{TOTAL, pipeline, with_topics};
use crate::console::browse;
use crate::support::*;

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
fn the_console_warns_of_too_few_hosts_for_the_standbys() {
    let job = with_topics(&pipeline("standbys = 1", "", TOTAL), 1);
    browse("lone-host.cjs", &[&job.spawn("state", &[]).url()]);
}
