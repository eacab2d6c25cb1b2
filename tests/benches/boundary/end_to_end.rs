//! The main job in the release binary: one result for each payment, exactly once, on one thread.

use crate::support::{Job, broker};
use crate::{Figures, payment};
use std::fmt::Write;
use std::process::Stdio;
use std::time::Instant;

const RECORDS: usize = 2_000_000;
const RUNS: usize = 3;
const LOGICS: [(&str, &str); 2] =
    [("wasm", "plugin = \"@total\""), ("native", "builtin = 'sum'\nconfig.field = '/amount'")];

fn job(source: &str, logic: &str) -> Job {
    Job::new(&format!(
        "threads = 1\n[source.in]\n{source}\n[step.s]\nop = 'aggregate'\ninput = 'in'\n{logic}\n[sink.NAME-out]\ninput = 's'"
    ))
}

pub fn measure(figures: &mut Figures) -> String {
    let mut table =
        format!("{:<44}{:>10}{:>10}\n", "records per second, end to end", "Wasm", "native");
    let mut row = |label: &str, name: &str, seconds: &dyn Fn(&str) -> f64| {
        let runs: Vec<_> =
            (0..RUNS).map(|_| LOGICS.map(|(_, logic)| RECORDS as f64 / seconds(logic))).collect();
        let [wasm, native] = [0, 1].map(|side| {
            let mut rates: Vec<_> = runs.iter().map(|run| run[side]).collect();
            rates.sort_by(f64::total_cmp);
            figures.save(&format!("{name}_{}_records_per_second", LOGICS[side].0), rates[RUNS / 2])
        });
        writeln!(table, "{label:<44}{wasm:>10.0}{native:>10.0}").unwrap();
    };
    let data = Job::new("");
    let file =
        data.write("payments.jsonl", (0..RECORDS).map(|n| payment(n).1 + "\n").collect::<String>());
    row("embedded log, from start to exit", "embedded", &|logic| {
        let job = job("key = '/user'", logic);
        let began = Instant::now();
        let mut command = job.command("run", &["--input", &format!("in={}", file.display())]);
        let output = command.stdout(Stdio::null()).output().unwrap();
        assert!(String::from_utf8_lossy(&output.stderr).contains(&format!("{RECORDS} written")));
        began.elapsed().as_secs_f64()
    });

    broker().create(&data.name, 4, &[]);
    broker().produce(&data.name, (0..RECORDS).map(payment));
    row("Kafka, 4 partitions, to the last commit", "kafka", &|logic| {
        let job = job(&format!("topic = '{}'", data.name), logic);
        broker().create(&job.topic("out"), 4, &[]);
        let mut host = job.spawn("state", &[]);
        host.await_log("task(s) on");
        let began = Instant::now();
        host.await_status("the last commit", |status| status["records"]["written"] == RECORDS);
        let seconds = began.elapsed().as_secs_f64();
        host.stop();
        seconds
    });
    table
}
