//! Output and state do not depend on where batches and commits fall, nor on whether the logic is a
//! plugin or its built-in twin.

use crate::rig::{Input, Rig};
use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed, TestRunner};
use std::collections::BTreeMap;

fn check(cases: u32, value: impl Strategy<Value = String>, holds: impl Fn(&[Input], usize)) {
    let key = prop::option::weighted(
        0.95,
        prop::sample::select(&["", "a", "aa", "b"]).prop_map(str::to_owned),
    );
    let input = prop::collection::vec(
        (0..2usize, key, prop::option::weighted(0.95, value), 0..50i64),
        0..60,
    );
    let config = Config {
        cases,
        rng_seed: RngSeed::Fixed(2),
        failure_persistence: None,
        ..Config::default()
    };
    let outcome = TestRunner::new(config).run(&(input, 1..6usize), |(input, commit_every)| {
        holds(&input, commit_every);
        Ok(())
    });
    outcome.unwrap();
}

fn twin(filter: &str, sum: &str) -> Rig {
    Rig::new(&format!(
        "[source.left]\non_error = 'skip'\n[source.right]\non_error = 'dead-letter'\n\
         [step.large]\nop = 'transform'\ninput = 'left'\n{filter}\nconfig = {{ field = '/amount', at_least = 0 }}\non_error = 'skip'\n\
         [step.totals]\nop = 'aggregate'\ninput = ['right', 'large']\n{sum}\nconfig.field = '/amount'\non_error = 'dead-letter'\n\
         [sink.totals]\ninput = 'totals'\n[sink.large]\ninput = 'large'"
    ))
}

fn payment() -> impl Strategy<Value = String> {
    let amount = prop_oneof![
        4 => (-50..1000i64).prop_map(|n| n.to_string()),
        1 => any::<i64>().prop_map(|n| n.to_string()),
        4 => (-1_000_000_000..1_000_000_000_000i64).prop_map(|n| decimal(n.into())),
        1 => Just("null".to_owned()),
    ];
    prop_oneof![20 => amount.prop_map(|amount| format!("{{\"amount\":{amount}}}")), 1 => Just("{oops".to_owned())]
}

fn decimal(millionths: i128) -> String {
    let (sign, size) = (if millionths < 0 { "-" } else { "" }, millionths.abs());
    format!("{sign}{}.{:06}", size / 1_000_000, size % 1_000_000)
}

fn millionths(decimal: &str) -> Option<i128> {
    let (whole, fraction) = decimal.split_once('.').unwrap_or((decimal, ""));
    format!("{whole}{fraction:0<6}").parse().ok()
}

/// The totals that the pipeline of [`twin`] should emit, in millionths, worked out the plain way.
fn model(input: &[Input]) -> Vec<(String, i128)> {
    let mut totals: BTreeMap<String, i128> = BTreeMap::new();
    let total_after = |(source, key, value, _): &Input| {
        let amount = value.as_ref()?.strip_prefix("{\"amount\":")?.strip_suffix('}')?;
        let (key, amount) = (key.clone()?, millionths(amount));
        let total =
            (*source == 1 || amount >= Some(0)).then(|| totals.entry(key.clone()).or_default())?;
        *total += amount.unwrap_or(0);
        Some((key, *total))
    };
    input.iter().filter_map(total_after).collect()
}

#[test]
fn a_plugin_and_its_built_in_twin_agree_at_every_batch_size() {
    let rigs = [
        twin("builtin = 'filter'", "builtin = 'sum'"),
        twin("plugin = \"@threshold\"", "plugin = \"@total\""),
    ];
    check(24, payment(), |input, commit_every| {
        let expected = rigs[0].run(input, 1, 1);
        let totals = expected.output.iter().filter(|result| result.topic == "totals");
        let totals: Vec<_> = totals
            .map(|result| {
                (result.key.clone().unwrap(), millionths(result.value.as_ref().unwrap()).unwrap())
            })
            .collect();
        assert_eq!(totals, model(input));
        for batch_rows in 1..=input.len() {
            for rig in &rigs {
                assert_eq!(
                    rig.run(input, batch_rows, commit_every),
                    expected,
                    "in batches of {batch_rows}"
                );
            }
        }
    });
}

#[test]
fn state_and_failures_are_the_same_at_every_batch_size() {
    for (on_error, failure_weight) in [("dead-letter", 4), ("pause", 1)] {
        let rig = Rig::new(&format!(
            "[source.left]\n[source.right]\n\
             [step.counts]\nop = 'aggregate'\ninput = 'left'\nbuiltin = 'count'\n\
             [step.tally]\nop = 'aggregate'\ninput = ['left', 'right']\nplugin = \"@tally\"\non_error = '{on_error}'\n\
             [sink.out]\ninput = ['tally', 'counts']"
        ));
        let order = prop_oneof![
            12 => "(put|delete) [xyz]",
            12 => "ok|list",
            failure_weight => "panic|fail|stuff 2000",
        ];
        check(12, order.prop_map(|order| format!("\"{order}\"")), |input, commit_every| {
            let expected = rig.run(input, 1, 1);
            for batch_rows in 2..=input.len() {
                assert_eq!(
                    rig.run(input, batch_rows, commit_every),
                    expected,
                    "in batches of {batch_rows}"
                );
            }
        });
    }
}

#[test]
fn hopping_windows_give_the_same_by_slices_as_record_by_record() {
    for (size, advance) in [(12, 4), (10, 3)] {
        let hopping = |logic: &str| {
            Rig::new(&format!(
                "[source.left]\non_error = 'skip'\n[source.right]\non_error = 'skip'\n\
                 [step.s]\nop = 'aggregate'\ninput = ['left', 'right']\n{logic}\nemit = 'close'\non_error = 'dead-letter'\n\
                 window = {{ type = 'hopping', size = '{size}ms', advance = '{advance}ms', grace = '20ms' }}\n\
                 [sink.out]\ninput = 's'\nwindow = 'headers'"
            ))
        };
        let [ordered, sliced] = ["plugin = \"@net-total\"", "plugin = \"@total\""].map(hopping);
        check(40, payment(), |input, commit_every| {
            let expected = ordered.run(input, 1, 1);
            assert_eq!(sliced.run(input, 60, commit_every), expected);
        });
    }
}
