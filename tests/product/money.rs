//! Amounts add up as they are written, in the built-ins and in every SDK.

use crate::support::Job;
use crate::{one_step, records};

const SUM: &str = "builtin = 'sum'\nconfig.field = '/amount'";
const TOTALS: [&str; 5] = [
    SUM,
    "plugin = \"@total\"",
    "plugin = \"@total-go\"",
    "plugin = \"@total-python\"",
    "plugin = \"@total-js\"",
];

fn amounts(amounts: &[&str]) -> String {
    amounts.iter().map(|amount| records(&[&format!("a {{\"amount\":{amount}}}")])).collect()
}

fn values(job: &Job, input: &str, arguments: &[&str]) -> Vec<String> {
    let pairs = job.run(input, arguments).succeeds().pairs();
    pairs.iter().map(|pair| pair.split_once('=').unwrap().1.to_owned()).collect()
}

#[test]
fn totals_are_exact_across_a_restart() {
    let (long, far) = ("1234567890123456789012345678901234.56", format!("1{}1.5", "0".repeat(299)));
    for logic in TOTALS {
        let job = Job::new(&one_step("aggregate", logic));
        let run = |each: &[&str]| values(&job, &amounts(each), &["--state-dir", "state"]);
        assert_eq!(
            run(&["19.99", "4.99", "null", "\"\"", "\"12.50\"", "\"-3748e-2\"", long]),
            ["19.99", "24.98", "24.98", "24.98", "37.48", "0", long],
            "{logic}"
        );
        assert_eq!(
            run(&["0.01", &format!("-{long}"), "1.49", "1e300", "-1.5"]),
            [&long.replace(".56", ".57"), "0.01", "1.5", &far, "1e300"],
            "{logic}"
        );
        job.run(&amounts(&["1e308", "1e308"]), &[]).exits(1).says(&["too large"]);
    }
}

#[test]
fn a_row_that_is_deleted_or_nulled_is_taken_off_with_no_residue() {
    let input = records(&[
        r#"1 {"amount":0.1,"shop":"x"}"#,
        r#"2 {"amount":0.2,"shop":"x"}"#,
        r#"1 {"amount":null,"shop":"x"}"#,
        "2 null",
        "1 null",
    ]);
    let mean = "builtin = 'mean'\nconfig.field = '/amount'";
    let sums = TOTALS.map(|logic| (logic, ["0.1", "0.3", "0.2", "0", "0"]));
    for (logic, expected) in
        sums.into_iter().chain([(mean, ["0.1", "0.15", "0.2", "null", "null"])])
    {
        let step = one_step("aggregate", &format!("{logic}\ngroup_by = '/shop'"));
        let job = Job::new(&step.replace("[source.in]", "[source.in]\nkind = 'table'"));
        assert_eq!(values(&job, &input, &[]), expected, "{logic}");
    }
}

#[test]
fn nulls_empty_cells_and_tombstones_add_nothing() {
    // A window, since only there does a stream's tombstone reach the logic.
    let window = "window = { type = 'tumbling', size = '1h', grace = '0s' }";
    let input = amounts(&["null", "0.1"]) + &records(&["a null"]) + &amounts(&["\"0.2\""]);
    let builtin = |name| format!("builtin = '{name}'\nconfig.field = '/amount'");
    for (logic, first, last) in [
        (builtin("sum"), "0", "0.3"),
        (builtin("min"), "null", "0.1"),
        (builtin("max"), "null", "0.2"),
        (builtin("mean"), "null", "0.15"),
        ("plugin = \"@total\"".into(), "0", "0.3"),
        ("plugin = \"@net-total\"".into(), "0", "0.3"),
        (
            "plugin = \"@total-v2\"".into(),
            r#"{"total":0,"largest":null}"#,
            r#"{"total":0.3,"largest":0.2}"#,
        ),
    ] {
        let job = Job::new(&one_step("aggregate", &format!("{logic}\n{window}")));
        let found = values(&job, &input, &[]);
        assert_eq!([&found[0], found.last().unwrap()], [first, last], "{logic}");
    }
    let step = one_step("aggregate", &builtin("mean"));
    let job = Job::new(&step.replace("[source.in]", "[source.in]\nkey = '/user'"));
    job.write("in.csv", "user,amount\na,19.99\na,\na,4.99\n");
    let printed = job.call("run", &["--input", "in.csv"]).succeeds().pairs();
    assert_eq!(printed, ["a=19.99", "a=19.99", "a=12.49"]);
}

#[test]
fn what_is_no_amount_or_cannot_be_added_exactly_is_a_bad_record() {
    let job = Job::new(&one_step("aggregate", SUM));
    let long = "7".repeat(76);
    for (each, cause) in [
        (&["\"12 EUR\""][..], "at /amount, \"12 EUR\" is not a number"),
        (&["true"], "at /amount, true is not a number"),
        (&[&long, "0.7"], "has too many digits to be exact"),
    ] {
        job.run(&amounts(each), &[]).exits(1).says(&[cause]);
    }
}

#[test]
fn comparisons_see_every_digit() {
    let [low, high] = ["0.10000000000000000001", "0.10000000000000000002"];
    let (quoted, nested) = (format!("\"{high}\""), format!("[{low}]"));
    let kept = |logic: &str, each: &[&str]| {
        let job = Job::new(&one_step("transform", &format!("{logic}\nconfig.field = '/amount'")));
        values(&job, &amounts(each), &[]).join(" ").replace("{\"amount\":", "").replace('}', "")
    };
    let filter = |setting: &str| format!("builtin = 'filter'\nconfig.{setting}");
    for logic in [
        filter(&format!("at_least = {high}")),
        format!("plugin = \"@threshold\"\nconfig.at_least = '{high}'"),
    ] {
        assert_eq!(kept(&logic, &[low, high, "null", &quoted]), format!("{high} {quoted}"));
    }
    assert_eq!(kept(&filter("equals = 0.1"), &[low, "0.10", "\"0.1\""]), "0.10 \"0.1\"");
    assert_eq!(kept(&filter("equals = [0.1]"), &[&nested, "[1e-1]"]), "[1e-1]");
    assert_eq!(kept(&filter("equals = '7'"), &["\"007\"", "\"7\""]), "\"7\"");
}

#[test]
fn a_query_gives_every_digit() {
    let job = Job::new(&one_step("aggregate", "builtin = 'mean'"));
    let mut host = job.start_on_stdin(&[]);
    host.feed(&records(&["a 1", "a 1", "a 0"]), 3);
    let rows = host.call(&["query", "s", "a"]).succeeds().pairs();
    assert_eq!(rows, ["a=0.6666666666666666666666666666666667"]);
    host.wait().succeeds();
}
