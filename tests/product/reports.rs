//! Windows by the calendar, top lists, and extremes over tables.

use crate::rig::{Input, Rig};
use crate::sql::on_table;
use crate::support::Job;
use crate::{one_step, records, stamped};
use serde_json::{Value, json};
use std::cmp::Reverse;
use std::collections::BTreeMap;
use wasmill_formats::{parse_time, time_text};

fn counting(window: &str) -> Job {
    Job::new(&one_step("aggregate", &format!("builtin = 'count'\nwindow = {{ {window} }}")))
}

#[test]
fn windows_go_by_the_clocks_of_their_zone() {
    let berlin = "type = 'tumbling', timezone = 'Europe/Berlin'";
    for (window, time, expected) in [
        (
            &*format!("{berlin}, size = '1d'"),
            "2024-10-27T12:00Z",
            "2024-10-26T22:00:00Z 2024-10-27T23:00:00Z",
        ),
        (
            &format!("{berlin}, size = '1d', offset = '150m'"),
            "2024-03-31T01:00Z",
            "2024-03-31T01:00:00Z 2024-04-01T00:30:00Z",
        ),
        (
            &format!("{berlin}, size = '1h'"),
            "2024-10-27T01:30Z",
            "2024-10-27T01:00:00Z 2024-10-27T02:00:00Z",
        ),
        (
            &format!("{berlin}, size = '1w'"),
            "2024-03-31T21:59Z",
            "2024-03-24T23:00:00Z 2024-03-31T22:00:00Z",
        ),
        (
            &format!("{berlin}, size = '1w', offset = '-1d'"),
            "2024-03-31T12:00Z",
            "2024-03-30T23:00:00Z 2024-04-06T22:00:00Z",
        ),
        (
            &format!("{berlin}, size = '3mo'"),
            "2024-02-29T12:00Z",
            "2023-12-31T23:00:00Z 2024-03-31T22:00:00Z",
        ),
        (
            &format!("{berlin}, size = '1d'"),
            "1970-01-01T00:00:01Z",
            "1970-01-01T00:00:00Z 1970-01-01T23:00:00Z",
        ),
        (
            "type = 'tumbling', size = '1h', timezone = 'Asia/Kolkata'",
            "2024-01-01T00:00Z",
            "2023-12-31T23:30:00Z 2024-01-01T00:30:00Z",
        ),
        (
            "type = 'hopping', size = '2mo', advance = '1mo'",
            "2024-02-01T00:00Z",
            "2024-01-01T00:00:00Z 2024-03-01T00:00:00Z 2024-02-01T00:00:00Z 2024-04-01T00:00:00Z",
        ),
    ] {
        let input = stamped(&[&format!("{} a 0", parse_time(time).unwrap())]);
        let pairs = counting(window).run(&input, &[]).succeeds().pairs();
        let bounds =
            pairs.iter().flat_map(|pair| pair["a@".len()..pair.len() - "=1".len()].split('-'));
        let bounds: Vec<_> = bounds.map(|millis| time_text(millis.parse().unwrap())).collect();
        assert_eq!(bounds.join(" "), expected, "{window}");
    }
}

#[test]
fn a_window_that_no_calendar_fits_is_refused() {
    for (window, cause) in [
        ("type = 'tumbling', size = '1d', timezone = 'Berlin'", "knows no time zone `Berlin`"),
        ("type = 'session', gap = '1d', timezone = 'UTC'", "only tumbling and hopping"),
        ("type = 'sliding', size = '1mo'", "only tumbling and hopping"),
        ("type = 'hopping', size = '1mo', advance = '1d'", "both be in months"),
        ("type = 'tumbling', size = '1month'", "write 1mo"),
        ("type = 'tumbling', size = '0mo'", "must be above 0"),
    ] {
        counting(window).call("check", &[]).exits(2).says(&[cause]);
    }
}

#[test]
fn stored_windows_keep_their_zone() {
    let job = counting("type = 'tumbling', size = '1d', timezone = 'Asia/Tokyo'");
    let run = || job.run(&stamped(&["100000000 a 0"]), &["--state-dir", "state", "--keep-open"]);
    run().succeeds();
    assert_eq!(run().succeeds().pairs(), ["a@54000000-140400000=2"]);
    let text = std::fs::read_to_string(job.path("pipeline.toml")).unwrap();
    job.write("pipeline.toml", text.replace("Tokyo", "Kolkata"));
    run().exits(1).says(&["Asia/Tokyo", "Asia/Kolkata"]);
}

#[test]
fn over_a_stream_each_record_is_a_candidate_under_its_own_key() {
    let job = Job::new(&one_step(
        "aggregate",
        "builtin = 'top'\nconfig.n = 3\ngroup_by = []\nemit = 'commit'",
    ));
    let input = records(&["b 5", "a 1", "b 5", "c null", "a 5", "d \"7.0\"", "e 2"]);
    let expected = json!([{ "key": "d", "value": "7.0" }, { "key": "a", "value": 5 }, { "key": "b", "value": 5 }]);
    for partitions in ["1", "3"] {
        let mut results = job.run(&input, &["--partitions", partitions]).succeeds().json();
        assert_eq!(results.pop().unwrap()["value"], expected);
    }
}

#[test]
fn what_could_not_stay_right_is_refused() {
    let job = on_table(&one_step("aggregate", "builtin = 'top'\nconfig.n = 1\ngroup_by = []"));
    let mut host = job.start_on_stdin(&[]);
    host.feed(&records(&["a 1"]), 1);
    host.call(&["deploy", "s", "--config", r#"{"n":2}"#]).exits(1).says(&["stores something else"]);

    let minutes =
        one_step("aggregate", "builtin = 'count'\nwindow = { type = 'tumbling', size = '1m' }");
    let job =
        Job::new(&format!("{minutes}[step.most]\nop = 'aggregate'\ninput = 's'\nbuiltin = 'max'"));
    job.call("check", &[]).exits(2).says(&["rows of different windows"]);
}

/// Every result is compared, with commits, evictions and restarts in between.
#[test]
fn when_a_tables_row_falls_or_goes_the_next_one_comes_in() {
    let logics = [
        ("top", "builtin = 'top'\nconfig.n = 3"),
        ("min", "builtin = 'min'"),
        (
            "sql",
            "builtin = 'sql'\nconfig.select = 'max(record_value()) AS n, min(record_key()) AS key'",
        ),
    ];
    let step = |(name, logic): (&str, &str)| {
        format!(
            "[step.{name}]\nop = 'aggregate'\ninput = 'in'\ngroup_by = []\n{logic}\n[sink.{name}]\ninput = '{name}'\n"
        )
    };
    let rig = Rig::new(&format!("[source.in]\nkind = 'table'\n{}", logics.map(step).concat()));
    let mut random = fastrand::Rng::with_seed(18);
    let (mut rows, mut input, mut expected) = (BTreeMap::new(), Vec::<Input>::new(), Vec::new());
    for time in 0..300 {
        let (key, value) =
            (format!("k{}", random.u8(..8)), (random.u8(..3) > 0).then(|| random.i64(-6..6)));
        input.push((0, Some(key.clone()), value.map(|n| n.to_string()), time));
        match value {
            Some(n) => drop(rows.insert(key, n)),
            None if rows.remove(&key).is_none() => continue,
            None => {}
        }
        let mut ranked: Vec<_> = rows.iter().collect();
        ranked.sort_by_key(|(key, n)| (Reverse(**n), *key));
        let top = ranked.iter().take(3).map(|(key, n)| json!({ "key": key, "value": n }));
        let both = ranked.first().map(|(_, n)| json!({ "n": n, "key": rows.keys().next() }));
        expected.push([top.collect(), json!(rows.values().min()), json!(both)]);
    }
    for (batch_rows, commit_every) in [(1, 1), (7, 2), (512, 1)] {
        let output = rig.run(&input, batch_rows, commit_every).output;
        for (index, (name, _)) in logics.iter().enumerate() {
            let own = output.iter().filter(|it| it.topic == *name);
            let found =
                own.map(|it| serde_json::from_str(it.value.as_deref().unwrap_or("null")).unwrap());
            let wanted: Vec<Value> = expected.iter().map(|it| it[index].clone()).collect();
            assert_eq!(found.collect::<Vec<Value>>(), wanted, "{name}");
        }
    }
}
