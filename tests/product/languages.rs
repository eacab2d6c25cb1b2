//! Plugins in Rust, Go, Python and JavaScript do the same.

use crate::support::{Job, root, run};
use crate::tutorial::shell;
use crate::{one_step, records, stamped, totals};
use serde_json::json;

/// The tutorial has the aggregate. All languages' projects expect the same output.
fn new_projects_pass(language: &str, own_tests: &str) {
    let empty = tempfile::tempdir().unwrap();
    for op in ["transform", "join", "process"] {
        let script = format!(
            "wasmill new my-{op} --op {op} --lang {language}; cd my-{op}; wasmill test; {own_tests}"
        );
        assert!(
            run(&mut shell(empty.path(), &script), "").succeeds().stdout.contains("ok      output")
        );
    }
}

fn probing(probe: &str, settings: &str) -> Job {
    let step = format!("plugin = \"@{probe}\"\nrekeys = true\noutputs = ['side']\n{settings}");
    Job::new(&(one_step("process", &step) + "[sink.side]\ninput = 's.side'"))
}

fn scenarios_pass(probe: &str, source: &str) {
    let job = probing(probe, "config.greeting = 'grüß 👋'\non_error = 'skip'");
    let value =
        r#"{"big":-123456789012345678901234,"text":"1234567890123456 \" é 👋","list":[1.5,null]}"#;
    let input =
        records(&[&format!("echo {value}"), "wake 0", "fail 0", "hog 0", "loop 0", "log 0"])
            + r#"{"key":"shapes","value":7,"timestamp":20,"headers":{"trace":"t1"}}"#;
    let outcome = job.run(&input, &[]).succeeds();
    let shapes = [r#"né="grüß 👋""#, r#"shapes="dDE=""#, "shapes=null", "shapes=7", "woken=12"];
    assert_eq!(outcome.pairs(), [&[&format!("echo={value}")[..]], &shapes[..]].concat());
    let printed = outcome.json();
    assert_eq!(
        [&printed[0]["headers"], &printed[1]["timestamp"], &printed[2]["topic"]],
        [&json!({ "from": "in", "seed": "8718130316009645998" }), &json!(25), &json!("side")]
    );
    let text = std::fs::read_to_string(root().join(source)).unwrap();
    let line = text.lines().position(|line| line.contains("told to fail")).unwrap() + 1;
    let place = format!("{}:{line}", source.rsplit('/').next().unwrap());
    outcome.says(&[
        "told to fail",
        &place,
        "memory limit",
        "time limit",
        "step `s`: grüß 👋",
        "3 skipped",
    ]);
    let parts = records(&[r#"parts [-7,"né",{"a":"\"x\""},900719925474099301,[1.5],19.99]"#]);
    assert_eq!(
        job.run(&parts, &[]).succeeds().pairs(),
        [r#"parts=[-7,"né","\"x\"",900719925474099301,[1.5]]"#]
    );
    probing(probe, "").call("check", &[]).exits(2).says(&["the config was refused", "greeting"]);

    // More rows than one page of a scan.
    let reading = Job::new(&format!(
        "[source.rules]\nkind = 'global'\n{}",
        one_step(
            "process",
            &format!("plugin = \"@{probe}\"\nconfig.greeting = 'hi'\ntables = ['rules']")
        )
    ));
    let rules: String = (100..300)
        .map(|n| stamped(&[&format!("1 rules:r{n} [{n},0.10000000000000000001]")]))
        .collect();
    let input = rules
        + &stamped(&["2 rules:s 0", r#"3 rules "r""#, "4 rules:r299 null", r#"5 rules "r2""#]);
    let exact = "0.10000000000000000001";
    assert_eq!(
        reading.run(&input, &[]).succeeds().pairs(),
        [format!(r#"rules=[200,"r299",[299,{exact}]]"#), r#"rules=[99,"r298",null]"#.into()]
    );
    crate::tables::an_aggregate_reads_tables_and_input_keys(&probe.replace("probe", "members"));

    // The host reads the keys of state that is scoped, so each SDK must write them alike.
    let mut host = job.start_on_stdin(&[]);
    let visit =
        |key: &str, page: &str| json!({ "key": key, "value": page, "timestamp": 7 }).to_string();
    let visits = [("user", "b"), ("user\0", "c"), ("user", "exit"), ("user", "a")];
    host.feed(&visits.map(|(key, page)| visit(key, page)).join("\n"), 4);
    let row = |entry| json!({ "key": "user", "value": 7, "cell": "pages", "entry": entry });
    assert_eq!(host.call(&["query", "s", "user", "--cell", "pages"]).json(), [row("a"), row("b")]);
    assert_eq!(host.call(&["query", "s", "--cell", "visits"]).pairs(), ["user=3", "dXNlcgA==1"]);
    assert_eq!(host.wait().succeeds().pairs()[3], r#"user=[3,["a","b"]]"#);

    // More keys than one page of a scan, migrated up and down.
    let job = probing("dedupe", "config.within = '1h'");
    let mut host = job.start_on_stdin(&[]);
    host.feed(
        &(100..300).map(|key| stamped(&[&format!("{key} k{key} 0")])).collect::<String>(),
        200,
    );
    host.deploy(probe, &["--config", r#"{"greeting":"hi"}"#]).succeeds();
    host.feed(&stamped(&["300 list 0"]), 201);
    host.await_sweep();
    host.call(&["rollback", "s"]).succeeds();
    host.feed(&stamped(&["301 k299 1", "302 new 2"]), 202);
    assert_eq!(host.wait().succeeds().pairs()[200..], ["list=[200,[3600299],1]", "new=2"]);
}

#[test]
fn new_projects_pass_in_rust() {
    new_projects_pass("rust", "cargo test --quiet | grep '1 passed'");
}

#[test]
fn new_projects_pass_in_go() {
    new_projects_pass("go", "go vet; go test | grep '^PASS'");
}

#[test]
fn scenarios_pass_in_go() {
    scenarios_pass("probe-go", "tests/guests/probe-go/plugin.go");
}

#[test]
fn the_go_sdk_passes_its_own_tests() {
    let outcome = run(&mut shell(&root().join("guest-sdk/go"), "go test -count=1"), "").succeeds();
    assert!(outcome.stdout.starts_with("PASS"), "{}", outcome.stdout);
}

#[test]
fn a_go_project_that_is_set_up_wrongly_is_told_what_to_change() {
    let empty = tempfile::tempdir().unwrap();
    let after =
        |script: &str| run(&mut shell(empty.path(), &format!("{script}; wasmill test")), "");
    after("wasmill new . --lang go; sed -i 's/op aggregate/op sum/' go.mod")
        .exits(2)
        .says(&["go.mod", "`sum`"]);
    after("sed -i '/wasmill:op/d' go.mod")
        .exits(2)
        .says(&["add a line such as `//wasmill:op aggregate`"]);
    // As an editor on Windows leaves it.
    after(r"printf '//wasmill:op aggregate \r\n' >>go.mod").succeeds();
    after("sed -i 's/wasmill.ExportAggregate(&Total{})//' plugin.go")
        .exits(2)
        .says(&["must call wasmill.ExportAggregate"]);
    after("echo 'var (' >>plugin.go").exits(1).says(&["does not build", "plugin.go:"]);
}

#[test]
fn new_projects_pass_in_python() {
    new_projects_pass("python", "mypy --strict plugin.py");
}

#[test]
fn new_projects_pass_in_typescript() {
    new_projects_pass("js", "tsc");
}

#[test]
fn scenarios_pass_in_rust() {
    scenarios_pass("probe", "tests/plugins/probe/src/lib.rs");
}

#[test]
fn scenarios_pass_in_python() {
    scenarios_pass("probe-python", "tests/guests/probe-python/plugin.py");
}

#[test]
fn scenarios_pass_in_javascript() {
    scenarios_pass("probe-js", "tests/guests/probe-js/plugin.js");
}

#[test]
fn totals_stay_exact_from_rust_to_python_to_javascript_and_back() {
    // Odd, and beyond what a float holds.
    const LARGE: u128 = (1 << 64) + 1;
    let job = totals();
    let mut host = job.start_on_stdin(&[]);
    let mut expected = Vec::new();
    for (name, round) in
        ["total", "total-python", "total-js", "total-python", "total"].into_iter().zip(1..)
    {
        host.deploy(name, &[]).succeeds();
        expected.extend([format!("a={}", LARGE * round), format!("b={round}")]);
        host.feed(
            &records(&[&format!(r#"a {{"amount":{LARGE}}}"#), r#"b {"amount":1}"#]),
            expected.len(),
        );
    }
    assert_eq!(host.history().len(), 5);
    assert_eq!(host.wait().succeeds().pairs(), expected);
}

#[test]
fn a_missing_toolchain_is_named_with_the_line_that_installs_it() {
    let empty = tempfile::tempdir().unwrap();
    for (language, remedy) in [
        ("rust", "rustup"),
        ("python", "pip install componentize-py=="),
        ("js", "npm install"),
        ("go", "go.dev"),
    ] {
        let script = format!(
            "wasmill new {language} --lang {language}; own=$(command -v wasmill); PATH=/none $own build {language}"
        );
        run(&mut shell(empty.path(), &script), "").exits(1).says(&[remedy]);
    }
}

#[test]
fn a_script_is_rebuilt_only_when_its_source_changes() {
    let empty = tempfile::tempdir().unwrap();
    let built_at = |script: &str| {
        run(&mut shell(empty.path(), &format!("{script}; wasmill build")), "").succeeds();
        empty.path().join(".wasmill/plugin.wasm").metadata().unwrap().modified().unwrap()
    };
    let first = built_at("wasmill new . --lang js");
    assert_eq!(built_at("touch plugin.ts; echo >>input.jsonl"), first);
    assert_ne!(built_at("echo '// edited' >>plugin.ts"), first);
    run(&mut shell(empty.path(), "echo 'let (' >>plugin.ts; wasmill build"), "")
        .exits(1)
        .says(&["does not build", "plugin.ts:"]);
    run(&mut shell(empty.path(), "wasmill new ."), "").exits(1).says(&["is not empty"]);
}

#[test]
fn what_javascript_would_lose_silently_is_kept_or_refused() {
    let job = Job::new(&one_step("transform", "plugin = '.'"));
    job.write("package.json", r#"{"main":"plugin.js","wasmill":{"op":"transform"}}"#);
    let cases = "float: () => out.emit([2 ** 60]), bytes: () => out.emit([event.keyBytes]), \
        later: async () => out.keep(), lazy: function* () { yield out.keep(); }";
    job.write("plugin.js", format!(
        "import {{ transform }} from 'wasmill';\n\
         export default transform(() => ({{ apply: (event, out) => ({{ {cases} }})[event.key]() }}));"
    ));
    assert_eq!(
        job.run(&records(&["float 0"]), &[]).succeeds().pairs(),
        ["float=[1.152921504606847e+18]"]
    );
    for (key, cause) in [("bytes", "Uint8Array cannot be"), ("later", "async"), ("lazy", "yield")] {
        job.run(&records(&[&format!("{key} 0")]), &[]).exits(1).says(&[cause]);
    }
}

#[test]
fn a_python_method_that_would_never_run_does_not_build() {
    let script = "wasmill new . --op transform --lang python; sed -i 's/def apply/async def apply/' plugin.py; wasmill build";
    run(&mut shell(tempfile::tempdir().unwrap().path(), script), "")
        .exits(1)
        .says(&["cannot be async"]);
}

/// The plugin counts in a list, and its `merge` changes and returns its second argument. With `last`, it keeps the last value.
fn an_unordered_merge_may_keep_its_argument(files: [(&str, &str); 2]) {
    let window = "window = { type = 'hopping', size = '30ms', advance = '10ms', grace = '0s' }";
    let step = format!("plugin = '.'\nemit = 'close'\n{window}");
    let job = Job::new(&one_step("aggregate", &step));
    files.iter().for_each(|(name, text)| drop(job.write(name, text)));
    let input: String = (100..109).map(|time| stamped(&[&format!("{time} a {time}")])).collect();
    job.write("input.jsonl", &input);
    assert_eq!(
        job.call("run", &["--records", "input.jsonl"]).succeeds().pairs(),
        ["a@80-110=[9]", "a@90-120=[9]", "a@100-130=[9]"]
    );
    let outcome = job.call("test", &["--update", "--config", r#"{"last":true}"#]).exits(1);
    assert!(outcome.stdout.contains("it is declared unordered, but"), "{}", outcome.stdout);
}

#[test]
fn an_unordered_merge_may_keep_its_argument_in_javascript() {
    let plugin = "import { aggregate } from 'wasmill';\n\
        export default aggregate(({ last }) => ({ unordered: true, empty: () => [0],\n\
          fold: (acc, event) => [last ? event.value : acc[0] + 1],\n\
          merge: (acc, later) => { later[0] += last ? 0 : acc[0]; return later; } }));";
    let package = r#"{"main":"plugin.js","wasmill":{"op":"aggregate"}}"#;
    an_unordered_merge_may_keep_its_argument([("package.json", package), ("plugin.js", plugin)]);
}

#[test]
fn an_unordered_merge_may_keep_its_argument_in_python() {
    let plugin = r"
from wasmill import Aggregate, export
@export
class Count(Aggregate):
    unordered = True
    def __init__(self, last=False): self.last = last
    def empty(self): return [0]
    def fold(self, acc, event): return [event.value if self.last else acc[0] + 1]
    def merge(self, acc, later):
        later[0] += 0 if self.last else acc[0]
        return later
";
    let project = "[tool.wasmill]\nop = 'aggregate'";
    an_unordered_merge_may_keep_its_argument([("pyproject.toml", project), ("plugin.py", plugin)]);
}
