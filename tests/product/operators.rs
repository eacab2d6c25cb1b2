//! Every window and join on seeded input with disorder, ties, nulls and tombstones: beside real
//! Kafka Streams, at every batch size, and across restarts.

use crate::rig::{Emission, Input, Rig};
use crate::support::{root, run};
use fastrand::Rng;
use serde_json::{Value, json};
use std::collections::BTreeMap;
use std::process::Command;
use std::sync::Arc;

const SIDES: [&str; 2] = ["left", "right"];

struct Scenario {
    op: Value,
    seed: u64,
    input: Vec<Input>,
}

/// Each operator, with settings from `random`.
fn operators(random: &mut Rng) -> Vec<Value> {
    let (size, gap, before, after) =
        (random.i64(2..12), random.i64(1..6), random.i64(1..8), random.i64(1..8));
    let (advance, grace) = (random.i64(1..=size), random.i64(0..3) * random.i64(0..6));
    let history = grace + random.i64(0..10);
    let mut ops = vec![
        json!({"kind": "aggregate", "type": "none"}),
        json!({"kind": "table-aggregate"}),
        json!({"kind": "table-aggregate", "history": history}),
    ];
    for emit in ["update", "close"] {
        ops.extend([
            json!({"kind": "aggregate", "emit": emit, "grace": grace, "type": "tumbling", "size": size}),
            json!({"kind": "aggregate", "emit": emit, "grace": grace, "type": "hopping", "size": size, "advance": advance}),
            json!({"kind": "aggregate", "emit": emit, "grace": grace, "type": "sliding", "size": size}),
            json!({"kind": "aggregate", "emit": emit, "grace": grace, "type": "session", "gap": gap}),
        ]);
    }
    for keeps in ["inner", "left", "outer"] {
        ops.extend([
            json!({"kind": "streams", "type": keeps, "before": before, "after": after, "grace": grace}),
            json!({"kind": "tables", "type": keeps}),
            json!({"kind": "tables", "type": keeps, "history": history}),
        ]);
    }
    for keeps in ["inner", "left"] {
        ops.extend([
            json!({"kind": "stream-table", "type": keeps}),
            json!({"kind": "stream-table", "type": keeps, "history": history}),
            json!({"kind": "stream-table", "type": keeps, "history": history, "grace": grace}),
            json!({"kind": "stream-global", "type": keeps}),
            json!({"kind": "foreign-key", "type": keeps}),
        ]);
    }
    ops
}

fn scenarios(seeds: std::ops::Range<u64>, records: usize) -> Vec<Scenario> {
    let of_seed = |seed| {
        let mut random = Rng::with_seed(seed);
        operators(&mut random).into_iter().map(move |op| Scenario {
            input: input(&op, records, &mut random),
            op,
            seed,
        })
    };
    seeds.flat_map(of_seed).collect()
}

fn input(op: &Value, records: usize, random: &mut Rng) -> Vec<Input> {
    let sides = if op["kind"].as_str().unwrap().ends_with("aggregate") { 1 } else { 2 };
    // Kafka Streams cannot buffer a null key. Nor can it emit sessions on close without keeping
    // closed ones, which it would then merge with a record from beyond the grace.
    let has_null_keys = !(op["kind"] == "stream-table" && op.get("grace").is_some());
    let disorder = if op["type"] == "session" && op["emit"] == "close" {
        op["grace"].as_i64().unwrap()
    } else {
        20
    };
    let mut newest = 0;
    let record = |number| {
        newest += [0, 0, 1, 1, 2, 3, 5, 15][random.usize(..8)];
        let time = (newest - if random.u8(..3) == 0 { random.i64(0..=disorder) } else { 0 }).max(0);
        let mut key = |may_be_null: bool| {
            Some(["a", "aa", "b"][random.usize(..3)].to_owned())
                .filter(|_| !may_be_null || random.u8(..15) > 0)
        };
        let (key, reference) = (key(has_null_keys), key(true));
        let value = (random.u8(..7) > 0).then(|| json!([reference, number]).to_string());
        (random.usize(..sides), key, value, time)
    };
    (0..records).map(record).collect()
}

impl Scenario {
    fn kind(&self) -> &str {
        self.op["kind"].as_str().unwrap()
    }

    fn rig(&self) -> Rig {
        let op = &self.op;
        let spans = |names: &[&str]| -> Vec<_> {
            names
                .iter()
                .filter_map(|name| Some(format!("{name} = '{}ms'", op.get(name)?)))
                .collect()
        };
        let table = format!("kind = 'table'\n{}", spans(&["history"]).concat());
        let window = spans(&["size", "advance", "gap", "before", "after", "grace"]).join(", ");
        let aggregate = "op = 'aggregate'\ninput = 'left'\nplugin = \"@collect\"";
        let join = format!(
            "op = 'join'\nleft = 'left'\nright = 'right'\nbuiltin = 'pair'\ntype = {}",
            op["type"]
        );
        let (left, right, step) = match self.kind() {
            "aggregate" if op["type"] == "none" => ("", None, aggregate.into()),
            "aggregate" => (
                "",
                None,
                format!(
                    "{aggregate}\nemit = {}\nwindow = {{ type = {}, {window} }}",
                    op["emit"], op["type"]
                ),
            ),
            "table-aggregate" => (&*table, None, format!("{aggregate}\ngroup_by = '/0'")),
            "streams" => ("", Some(""), format!("{join}\nwindow = {{ {window} }}")),
            "stream-table" => ("", Some(&*table), format!("{join}\n{window}")),
            "stream-global" => ("", Some("kind = 'global'"), format!("{join}\non = '/0'")),
            "tables" => (&*table, Some(&*table), join),
            _ => (&*table, Some(&*table), format!("{join}\non = '/0'")),
        };
        let right = right.map(|settings| format!("[source.right]\n{settings}")).unwrap_or_default();
        let form = if op.get("emit").is_some() { "window = 'headers'" } else { "" };
        Rig::new(&format!(
            "[source.left]\n{left}\n{right}\n[step.s]\n{step}\n[sink.out]\ninput = 's'\n{form}"
        ))
    }

    #[track_caller]
    fn assert_same(&self, ours: &[Emission], expected: &[Emission], how: &str) {
        let first = (0..=ours.len()).find(|&index| ours.get(index) != expected.get(index));
        if let Some(index) = first {
            let (ours, expected, Scenario { op, seed, input }) =
                (ours.get(index), expected.get(index), self);
            panic!(
                "{op} with seed {seed}, {how}: result {index} is\n{ours:?}, not\n{expected:?}\nfor {input:?}"
            );
        }
    }
}

fn final_table(output: Vec<Emission>) -> Vec<Emission> {
    let rows: BTreeMap<_, _> = output
        .into_iter()
        .map(|row| ((row.key.clone(), row.window), Emission { time: 0, ..row }))
        .collect();
    rows.into_values().filter(|row| row.value.is_some()).collect()
}

/// `WASMILL_ORACLE_SEEDS=200` makes this the full comparison.
#[test]
fn kafka_streams_agrees() {
    let seeds = std::env::var("WASMILL_ORACLE_SEEDS").map(|seeds| seeds.parse().unwrap());
    let seeds = seeds.unwrap_or(crate::support::short_or_long(10, 20));
    let jars =
        std::env::var("WASMILL_ORACLE_JARS").expect("./x test fetches the jars and sets this");
    let scenarios = scenarios(0..seeds, 40);
    let question = |Scenario { op, input, .. }: &Scenario| {
        let records: Vec<_> = input
            .iter()
            .map(|(side, key, value, time)| json!([SIDES[*side], key, value, time]))
            .collect();
        format!("{}\n", json!({ "op": op, "records": records }))
    };
    let state = tempfile::tempdir().unwrap();
    let mut java = Command::new("java");
    java.args(["-XX:+UseSerialGC", "-XX:TieredStopAtLevel=1", "-cp", &format!("{jars}/*")])
        .arg(root().join("tests/oracle/Oracle.java"))
        .arg(state.path());
    let answers =
        run(&mut java, scenarios.iter().map(question).collect::<String>()).succeeds().json();
    assert_eq!(answers.len(), scenarios.len());
    let mut results = 0;
    for (scenario, answer) in scenarios.iter().zip(answers) {
        let mut theirs: Vec<Emission> = serde_json::from_value(answer).unwrap();
        theirs.iter_mut().for_each(|result| result.topic = "out".into());
        results += theirs.len();
        let mut ours = scenario.rig().run_job(&scenario.input, None);
        if scenario.kind() == "foreign-key" {
            (ours, theirs) = (final_table(ours), final_table(theirs));
        }
        scenario.assert_same(&ours, &theirs, "beside Kafka Streams");
    }
    assert!(results > 10 * scenarios.len());
}

#[test]
fn output_and_state_are_the_same_at_every_batch_size() {
    // A global table is loaded beside the task, not through its batches.
    for scenario in
        scenarios(1000..1003, 30).iter().filter(|scenario| scenario.kind() != "stream-global")
    {
        let rig = scenario.rig();
        let expected = rig.run(&scenario.input, 1, 1);
        for batch_rows in 1..=scenario.input.len() {
            let outcome = rig.run(&scenario.input, batch_rows, 1 + batch_rows % 4 * 3);
            scenario.assert_same(
                &outcome.output,
                &expected.output,
                &format!("in batches of {batch_rows}"),
            );
            assert_eq!(outcome.state, expected.state, "{} in batches of {batch_rows}", scenario.op);
        }
    }
}

#[test]
fn output_is_the_same_when_stopped_after_every_record() {
    for scenario in scenarios(2000..crate::support::short_or_long(2001, 2002), 30) {
        let rig = scenario.rig();
        let expected = rig.run_job(&scenario.input, None);
        scenario.assert_same(
            &rig.run_job(&scenario.input, Some(|kept| kept)),
            &expected,
            "with state kept",
        );
        // On files, a global table's copy is the only one.
        if scenario.kind() != "stream-global" {
            scenario.assert_same(
                &rig.run_job(&scenario.input, Some(|_| Arc::default())),
                &expected,
                "with state lost",
            );
        }
    }
}

#[test]
fn emit_commit_ends_in_the_same_table_as_emit_update() {
    for mut scenario in
        scenarios(3000..3010, 40).into_iter().filter(|scenario| scenario.op["emit"] == "update")
    {
        let expected = final_table(scenario.rig().run(&scenario.input, 1, 1).output);
        scenario.op["emit"] = "commit".into();
        let rig = scenario.rig();
        for (batch_rows, commit_every) in [(1, 1), (3, 2), (40, 1)] {
            let output = rig.run(&scenario.input, batch_rows, commit_every).output;
            scenario.assert_same(
                &final_table(output),
                &expected,
                &format!("in batches of {batch_rows}"),
            );
        }
    }
}
