//! Calls through the same traits that a task uses, so each includes checking the reply.

use crate::support::{Job, plugin};
use crate::{Figures, payment};
use serde::Deserialize;
use serde_json::{Value, json};
use std::fmt::Write;
use std::hint::black_box;
use std::sync::Arc;
use wasmill_engine::*;
use wasmill_formats::{Datum, Kind, Pointer};
use wasmill_pipeline::Pipeline;
use wasmill_runtime::MemoryStore;
use wasmill_sandbox::Sandbox;

/// The same allocator as the binary.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

#[derive(Deserialize)]
#[allow(dead_code)]
struct Payment<'a> {
    id: u64,
    user: &'a str,
    card: &'a str,
    amount: i64,
    currency: &'a str,
    at: i64,
}

fn load(op: &str, name: &str, config: Value) -> Logic {
    let job = Job::new(&format!("[source.in]\n[step.s]\nop = '{op}'\ninput = 'in'\nplugin = ''"));
    let path = job.path("pipeline.toml");
    let pipeline =
        Pipeline::parse(&std::fs::read_to_string(&path).unwrap(), &path, &|_| None).unwrap();
    let component = std::fs::read(plugin(name)).unwrap();
    Sandbox::new()
        .unwrap()
        .load(&component, &Setup::new(&pipeline.steps[0], &config))
        .unwrap()
        .instantiate(true)
}

fn transform(mode: &str) -> Box<dyn Transform> {
    let config = json!({ "mode": mode, "fields": ["/id", "/user", "/amount"] });
    match load("transform", "echo", config) {
        Logic::Transform(logic) => logic,
        _ => unreachable!(),
    }
}

fn aggregate(use_state: bool) -> Box<dyn Aggregate> {
    match load("aggregate", "idle", json!({ "use_state": use_state })) {
        Logic::Aggregate(logic) => logic,
        _ => unreachable!(),
    }
}

fn batch(rows: usize) -> Batch {
    let mut batch = Batch::default();
    for (key, value) in (0..rows).map(payment) {
        let key = Datum { kind: Kind::Text, bytes: key.as_bytes() };
        batch.push(Row { key: Some(key), value: Some(Datum::json(&value)), ..Row::default() });
    }
    batch
}

/// What the `echo` plugin does, natively.
fn echo(rows: &Batch) -> Emitted {
    let mut out = Emitted::default();
    for row in 0..rows.len() {
        out.keys.push_same();
        out.values.push(rows.values.get(row));
        out.headers.push_same();
        out.times.push(rows.times[row]);
        out.origins.push(row as u32);
        out.branches.push(0);
    }
    out
}

pub fn measure(figures: &mut Figures) -> String {
    let mut table = format!("{:<44}{:>10}{:>10}\n", "nanoseconds", "Wasm", "native");
    let mut row = |figures: &mut Figures, label: &str, name: &str, [wasm, native]: [f64; 2]| {
        figures.save(&format!("{name}_wasm_ns"), wasm);
        figures.save(&format!("{name}_native_ns"), native);
        writeln!(table, "{label:<44}{wasm:>10.1}{native:>10.1}").unwrap();
    };
    let (mut copy, mut per_record_at_512) = (transform("copy"), 0.0);
    for size in [0, 1, 8, 64, 512, 4096] {
        let rows = batch(size);
        let wasm = figures
            .time(&format!("echo_wasm_{size}"), || copy.run(&rows, &Default::default()).unwrap());
        let native = figures.time(&format!("echo_native_{size}"), || echo(black_box(&rows)));
        let per_record = [wasm, native].map(|time| time / size.max(1) as f64);
        match size {
            0 => row(figures, "empty call", "empty_call", per_record),
            _ => row(
                figures,
                &format!("a record in and out, batches of {size}"),
                &format!("record_batch_{size}"),
                per_record,
            ),
        }
        if size == 512 {
            per_record_at_512 = per_record[0];
        }
    }

    let rows = batch(512);
    let per_record = |time: f64| time / 512.0;
    row_of_state(figures, &rows, |figures, times| {
        row(figures, "state get and put", "state_get_put", times.map(per_record))
    });
    let mut parse = transform("parse");
    let wasm = figures.time("parse_wasm", || parse.run(&rows, &Default::default()).unwrap());
    let native = figures.time("parse_native", || {
        for row in rows.rows() {
            black_box(
                serde_json::from_str::<Payment>(row.value.unwrap().as_str().unwrap()).unwrap(),
            );
        }
    });
    row(
        figures,
        &format!("serde_json parse of {} bytes", payment(0).1.len()),
        "parse",
        [wasm, native].map(per_record),
    );
    let mut declared = transform("fields");
    let wasm = figures.time("fields_wasm", || declared.run(&rows, &Default::default()).unwrap());
    let pointers = ["/id", "/user", "/amount"].map(|it| it.parse().unwrap()).into();
    let finding = figures.time("fields_native", || rows.fields(&pointers));
    row(
        figures,
        "finding and reading three declared fields",
        "fields",
        [wasm, finding].map(per_record),
    );
    // An expression language would need the tree first.
    let pointer: Pointer = "/amount".parse().unwrap();
    let texts = || rows.rows().map(|row| row.value.unwrap().as_str().unwrap());
    let tree = figures.time("tree", || {
        texts().for_each(|json| drop(black_box(serde_json::from_str::<Value>(json))))
    });
    let found =
        figures.time("pointer", || texts().for_each(|json| drop(black_box(pointer.find(json)))));
    let times = figures.save("tree_over_pointer", tree / found);
    writeln!(table, "\nParsing into a tree costs {times:.1} times as much as following a pointer.")
        .unwrap();
    let share = figures.save("boundary_over_native_parse", per_record_at_512 / per_record(native));
    table
        + &format!(
            "\nAt 512 the boundary costs {share:.3} of a native parse; the goal is at most 0.1.\n"
        )
}

/// In Wasm, the difference that using `state` makes to a fold.
fn row_of_state(figures: &mut Figures, rows: &Batch, report: impl FnOnce(&mut Figures, [f64; 2])) {
    let mut state = State::new(Arc::new(MemoryStore::default()), Default::default(), usize::MAX);
    let (mut plan, mut access) = (Plan::default(), Access::new(1));
    plan.keys.push(None);
    plan.accumulators.push(None);
    (0..rows.len()).for_each(|row| plan.push(Plan::FOLD, 0, row));
    let [without, with] = [false, true].map(|use_state| {
        let mut logic = aggregate(use_state);
        figures.time(&format!("fold_wasm_state_{use_state}"), || {
            state.forget_undo();
            logic.run(rows, &plan, Cells { state: &mut state, access: &mut access }).unwrap()
        })
    });
    let native = figures.time("state_native", || {
        state.forget_undo();
        let mut cells = Cells { state: &mut state, access: &mut access };
        for key in rows.rows().map(|row| row.key.unwrap().bytes) {
            let count: u64 = cells
                .get("counts", key)
                .unwrap()
                .map_or(0, |json| serde_json::from_slice(&json).unwrap());
            cells.put("counts", key, &serde_json::to_vec(&(count + 1)).unwrap()).unwrap();
        }
    });
    report(figures, [with - without, native]);
}
