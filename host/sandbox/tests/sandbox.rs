//! Components written by hand, so that no guest toolchain is needed.

#![allow(clippy::unwrap_used)]

use std::time::Duration;
use wasmill_engine::{Batch, Failure, LoadError, Loader, Logic, Setup};
use wasmill_pipeline::{Limits, Op};
use wasmill_sandbox::Sandbox;

/// A transform at state version 7 that gives back its batch's columns. An instance runs `second`
/// at the start of its second call.
fn echo(second: &str) -> Vec<u8> {
    let text = r#"(component
      (core module $code
        (memory (export "memory") 1)
        (global $free (mut i32) (i32.const 1024))
        (global $calls (mut i32) (i32.const 0))
        (func $recurse (call $recurse))
        (func (export "realloc") (param i32 i32 i32 i32) (result i32)
          (global.set $free (i32.add (global.get $free) (i32.const 256)))
          (global.get $free))
        (func (export "init") (param i32 i32 i32 i32 i32 i32) (result i32)
          (i32.store (i32.const 4) (i32.const 7))
          (i32.const 0))
        (func (export "run") (param $rows i32) (result i32)
          (global.set $calls (i32.add (global.get $calls) (i32.const 1)))
          (if (i32.eq (global.get $calls) (i32.const 2)) (then SECOND))
          ;; Keys, values, headers and times lie alike in both records.
          (memory.copy (i32.const 132) (local.get $rows) (i32.const 80))
          (i32.const 128)))
      (core instance $code (instantiate $code))
      (alias core export $code "memory" (core memory $memory))
      (alias core export $code "realloc" (core func $realloc))
      (type $bytes (list u8))
      (type $setup (record (field "config" string) (field "inputs" (list string))
        (field "outputs" (list string))))
      (type $manifest (record (field "state-version" u32) (field "abilities" (list string))
        (field "migrates-from" (list u32)) (field "migrates-to" (list u32))))
      (type $column (record (field "data" $bytes) (field "ends" $bytes) (field "kinds" $bytes)))
      (type $batch (record (field "keys" $column) (field "values" $column) (field "headers" $column)
        (field "times" $bytes) (field "windows" $bytes) (field "inputs" $bytes)))
      (type $emitted (record (field "keys" $column) (field "values" $column) (field "headers" $column)
        (field "times" $bytes) (field "origins" $bytes) (field "branches" $bytes)))
      (type $failure (record (field "row" (option u32)) (field "message" string)))
      (func $init (param "setup" $setup) (result (result $manifest (error string)))
        (canon lift (core func $code "init") (memory $memory) (realloc $realloc)))
      (func $run (param "rows" $batch) (result (result $emitted (error $failure)))
        (canon lift (core func $code "run") (memory $memory) (realloc $realloc)))
      (instance $lifecycle (export "setup" (type $setup)) (export "manifest" (type $manifest))
        (export "init" (func $init)))
      (instance $transform (export "column" (type $column)) (export "batch" (type $batch))
        (export "emitted" (type $emitted)) (export "failure" (type $failure))
        (export "run" (func $run)))
      (export "wasmill:plugin/lifecycle@0.1.0" (instance $lifecycle))
      (export "wasmill:plugin/transform@0.1.0" (instance $transform)))"#;
    wat::parse_str(text.replace("SECOND", second)).unwrap()
}

fn setup(op: Op) -> Setup {
    Setup {
        step: "s".into(),
        op,
        inputs: vec!["in".into()],
        outputs: Vec::new(),
        rekeys: false,
        tables: Vec::new(),
        regroups: false,
        config: serde_json::json!({}),
        limits: Limits { memory: 1 << 20, time: Duration::from_secs(1) },
        variables: Default::default(),
    }
}

/// The outcome of an instance's second call. The calls before and after it must echo a row.
fn second_call(second: &str) -> Result<(), Failure> {
    let program = Sandbox::new().unwrap().load(&echo(second), &setup(Op::Transform)).unwrap();
    let Logic::Transform(mut logic) = program.instantiate(false) else { panic!("not a transform") };
    let mut rows = Batch::default();
    rows.keys.push(None);
    rows.values.push_json(&[1, 2]).unwrap();
    rows.times.push(1 << 40);
    let mut call = || {
        logic.run(&rows, &Default::default()).map(|emitted| {
            assert_eq!(emitted.keys.parts(), rows.keys.parts());
            assert_eq!(emitted.values.parts(), rows.values.parts());
            assert_eq!(emitted.times, rows.times);
        })
    };
    call().unwrap();
    let outcome = call();
    call().unwrap();
    outcome
}

#[test]
fn a_component_shows_its_op_and_its_manifest() {
    let (sandbox, component) = (Sandbox::new().unwrap(), echo(""));
    let outline = sandbox.outline(&component).unwrap();
    assert_eq!((outline.op, &*outline.wit_version), (Op::Transform, "0.1.0"));
    let program = sandbox.load(&component, &setup(Op::Transform)).unwrap();
    assert_eq!(program.manifest().state_version, 7);
}

#[test]
fn what_is_no_plugin_for_the_step_is_refused() {
    let (sandbox, wat) = (Sandbox::new().unwrap(), |text| wat::parse_str(text).unwrap());
    for (component, cause) in [
        (b"hello".into(), "not a WebAssembly component"),
        (wat("(module)"), "core WebAssembly module, not a component"),
        (echo("")[..100].into(), "not a valid WebAssembly component"),
        (wat("(component)"), "does not export `wasmill:plugin/lifecycle@0.1.0`"),
        (wat(r#"(component (import "launch" (func)))"#), "imports what a plugin cannot have"),
        (echo(""), r#"is for op = "transform", but step `s` has op = "join""#),
    ] {
        let refusal = sandbox.load(&component, &setup(Op::Join)).err().unwrap();
        assert!(matches!(&refusal, LoadError::Logic(why) if why.contains(cause)), "{refusal}");
    }
}

#[test]
fn memory_may_grow_up_to_its_limit_and_not_a_page_more() {
    second_call("(drop (memory.grow (i32.const 15)))").unwrap();
    let failure = second_call("(drop (memory.grow (i32.const 16)))").unwrap_err();
    assert!(failure.to_string().contains("memory limit of 1 MiB"), "{failure}");
}

#[test]
fn a_crash_or_a_bad_answer_fails_its_call_and_no_later_one() {
    for (second, cause) in [
        ("unreachable", "the plugin crashed"),
        ("(call $recurse)", "overflowed its stack"),
        // The keys lose their kinds.
        ("(i32.store offset=20 (local.get $rows) (i32.const 0))", "1 ends but 0 kinds"),
    ] {
        let failure = second_call(second).unwrap_err();
        assert!(matches!(failure, Failure::Record { .. }), "{failure:?}");
        assert!(failure.to_string().contains(cause), "{failure}");
    }
}

#[test]
fn an_endless_loop_is_stopped() {
    let outcome = second_call("(loop (br 0))");
    assert!(matches!(outcome, Err(Failure::TimedOut(_))), "{outcome:?}");
}
