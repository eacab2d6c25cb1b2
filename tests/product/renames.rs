//! Edits of a pipeline under stored state, on files: what is carried along, and what is refused.

use crate::stamped;
use crate::support::{Job, Outcome};

/// A step that counts `in`, with a sink that is the same for all.
fn counter(name: &str, settings: &str) -> String {
    format!(
        "[step.{name}]\nop = 'aggregate'\ninput = 'in'\nbuiltin = 'count'\n{settings}\n\
         [sink.{name}]\ntopic = 'out'\ninput = '{name}'\n"
    )
}

fn run(job: &Job, body: &str, lines: &[&str]) -> Outcome {
    job.edit(body);
    job.run(&stamped(lines), &["--state-dir", "state", "--keep-open"])
}

/// Gives one record to these counters, each a name and its settings.
fn count(job: &Job, steps: &[(&str, &str)]) -> Outcome {
    let steps: String = steps.iter().map(|(name, settings)| counter(name, settings)).collect();
    run(job, &format!("[source.in]\n{steps}"), &["1 k 1"])
}

#[track_caller]
fn counts(job: &Job, steps: &[(&str, &str)]) -> String {
    count(job, steps).succeeds().pairs().join(" ")
}

#[test]
fn a_rename_may_stay_in_the_file_or_go_and_be_followed_by_another() {
    let job = Job::new("");
    // As after a reset: there is nothing to carry along.
    assert_eq!(counts(&job, &[("a", "renamed_from = 'older'")]), "k=1");
    let refusal = ["drops step `a` and adds step `b`", "renamed_from = \"a\"", "fresh = true"];
    count(&job, &[("b", "")]).exits(1).says(&refusal);
    count(&job, &[("b", "renamed_from = 'typo'")]).exits(1).says(&["never had that name", "`a`"]);
    let edits = [
        ("b", "renamed_from = 'a'"),
        ("b", "renamed_from = 'a'"),
        ("b", ""),
        ("c", "renamed_from = 'b'"),
        ("d", "renamed_from = 'a'"),
        ("c", ""),
    ];
    for (edit, total) in edits.into_iter().zip(2..) {
        assert_eq!(counts(&job, &[edit]), format!("k={total}"), "{edit:?}");
    }
    std::fs::remove_dir_all(job.path("state/state")).unwrap();
    assert_eq!(counts(&job, &[("c", "")]), "k=8");
    for total in ["k=1", "k=2"] {
        assert_eq!(counts(&job, &[("e", "fresh = true")]), total);
    }
}

#[test]
fn a_name_can_be_used_again_or_swapped_and_no_state_is_shared() {
    let job = Job::new("");
    assert_eq!(counts(&job, &[("a", "")]), "k=1");
    let b = ("b", "renamed_from = 'a'");
    count(&job, &[("a", ""), b]).exits(1).says(&["still in the file", "fresh = true"]);
    assert_eq!(counts(&job, &[("a", "fresh = true"), b]), "k=1 k=2");
    assert_eq!(counts(&job, &[("a", ""), b]), "k=2 k=3");
    count(&job, &[("a", "renamed_from = 'b'")]).exits(1).says(&["has run under that name"]);
    let swapped = [("a", "renamed_from = 'b'"), b];
    // Here the rename to `b` is the one that has been made already.
    count(&job, &swapped).exits(1).says(&["step `a` has", "goes on under another"]);

    let job = Job::new("");
    assert_eq!(counts(&job, &[("a", "")]), "k=1");
    assert_eq!(counts(&job, &[("a", ""), ("b", "")]), "k=2 k=1");
    assert_eq!(counts(&job, &swapped), "k=2 k=3");
    assert_eq!(counts(&job, &swapped), "k=3 k=4");
}

#[test]
fn a_removed_step_returns_only_if_it_has_missed_nothing() {
    let (job, both) = (Job::new(""), [("a", ""), ("b", "")]);
    assert_eq!(counts(&job, &both), "k=1 k=1");
    run(&job, &format!("[source.in]\n{}", counter("a", "")), &[]).succeeds();
    assert_eq!(counts(&job, &both), "k=2 k=2");
    assert_eq!(counts(&job, &both[..1]), "k=3");
    for back in [("b", ""), ("c", "renamed_from = 'b'")] {
        count(&job, &[("a", ""), back]).exits(1).says(&["has missed input", "fresh = true"]);
    }
    assert_eq!(counts(&job, &[("a", ""), ("b", "fresh = true")]), "k=4 k=1");
    assert_eq!(counts(&job, &both), "k=5 k=2");

    // What it missed is not forgotten when its source has gone too.
    assert_eq!(counts(&job, &both[..1]), "k=6");
    run(&job, "[source.other]", &[]).succeeds();
    count(&job, &both).exits(1).says(&["step `b`", "has missed input"]);
    assert_eq!(counts(&job, &both[..1]), "k=7");
}

#[test]
fn a_key_cannot_change_under_state_that_is_kept_by_it() {
    let job = Job::new("");
    let keyed = |key: &str, name: &str, settings: &str| {
        let steps = counter(name, settings) + &counter("regrouped", "group_by = '/user'");
        run(&job, &format!("[source.in]\n{key}\n{steps}"), &[r#"1 1 {"user":"ada","shop":"s"}"#])
    };
    keyed("key = '/typo'", "a", "").exits(1).says(&["there is no /typo"]);
    assert_eq!(keyed("key = '/user'", "a", "").succeeds().pairs(), ["ada=1", "ada=1"]);
    for other in ["key = '/shop'", "", "key_format = 'json'"] {
        keyed(other, "a", "").exits(1).says(&["`key` has changed", "step `a`", "\"/user\""]);
    }
    keyed("key = '/shop'", "b", "renamed_from = 'a'").exits(1).says(&["`key` has changed"]);
    assert_eq!(keyed("key = '/shop'", "b", "fresh = true").succeeds().pairs(), ["s=1", "ada=2"]);
}

#[test]
fn a_joins_sides_go_by_their_stored_names() {
    let join = |sources: &str, step: &str, left: &str, right: &str| {
        format!(
            "{sources}\n[step.{step}]\nop = 'join'\nleft = '{left}'\nright = '{right}'\nbuiltin = 'pair'\n\
             window = {{ within = '1s', grace = '0s' }}\n{}\n[sink.out]\ninput = '{step}'",
            if step == "j" { "" } else { "renamed_from = 'j'" }
        )
    };
    let job = Job::new("");
    run(&job, &join("[source.l]\n[source.r]", "j", "l", "r"), &["1 l:k 1"]).succeeds();
    let renamed = "[source.x]\nrenamed_from = 'l'\n[source.y]\ntopic = 'r'\nrenamed_from = 'r'";
    run(&job, &join(renamed, "j", "x", "y"), &[]).exits(1).says(&["topic = \"l\""]);
    let renamed = renamed.replace("x]", "x]\ntopic = 'l'");
    run(&job, &join(&renamed, "j", "y", "x"), &[]).exits(1).says(&["`sides` was l r"]);
    let outcome = run(&job, &join(&renamed, "pairs", "x", "y"), &["2 r:k 2"]).succeeds();
    assert_eq!(outcome.pairs(), [r#"k={"left":1,"right":2}"#]);
}

#[test]
fn a_step_whose_shape_or_logic_no_longer_fits_starts_afresh_as_the_refusal_says() {
    let job = Job::new("");
    assert_eq!(counts(&job, &[("a", "")]), "k=1");
    count(&job, &[("a", "group_by = []")]).exits(1).says(&["a new name and fresh = true"]);
    assert_eq!(counts(&job, &[("b", "group_by = []\nfresh = true")]).rsplit('=').next(), Some("1"));
    let max = |name, settings| {
        let step = counter(name, &format!("group_by = []\n{settings}")).replace("count", "max");
        run(&job, &format!("[source.in]\n{step}"), &["1 k 7"])
    };
    max("c", "renamed_from = 'b'")
        .exits(1)
        .says(&["step `c` holds", "a new name and fresh = true"]);
    assert_eq!(max("c", "fresh = true").succeeds().json()[0]["value"], 7);
    max("d", "fresh = true\nrenamed_from = 'c'").exits(2).says(&["cannot be both"]);
    max("d", "renamed_from = 'd'").exits(2).says(&["its own name"]);
}

#[test]
fn a_table_under_a_pointer_keeps_its_rows_and_their_writers_through_a_rename() {
    for kind in ["table", "global"] {
        let body = |name: &str, more: &str| {
            format!(
                "[source.l]\n[source.{name}]\ntopic = 'r'\nkind = '{kind}'\nkey = '/id'\n{more}\n\
                 [step.s]\nop = 'join'\nleft = 'l'\nright = '{name}'\nbuiltin = 'pair'\n[sink.out]\ninput = 's'"
            )
        };
        let job = Job::new("");
        run(&job, &body("old", ""), &[r#"1 r:a {"id":1}"#, r#"1 r:b {"id":2}"#]).succeeds();
        if kind == "table" {
            run(&job, &body("new", ""), &[]).exits(1).says(&["renamed_from = \"old\""]);
        }
        let lines = ["2 r:a null", "3 l:1 0", "3 l:2 0"];
        let pairs = run(&job, &body("new", "renamed_from = 'old'"), &lines).succeeds().pairs();
        assert_eq!(pairs, [r#"2={"left":0,"right":{"id":2}}"#], "{kind}");
    }
}
