//! One run of the release binary on the embedded log, watched through Linux's /proc.

use crate::support::Job;
use std::fs::{File, read_dir, read_to_string};
use std::io::{BufWriter, Write};
use std::path::Path;
use std::process::Stdio;
use std::time::Duration;

/// What docs/production.md allows on top of `memory`.
const OVERHEAD_MIB: usize = 160;
const MIB: f64 = (1 << 20) as f64;

pub struct Load {
    pub step: String,
    pub memory_mib: usize,
    pub keys: usize,
    pub records: usize,
    pub millis_apart: usize,
    /// That of a table, if the step has one. It has the same records as the stream.
    pub order: Order,
    /// Bytes to add to each value.
    pub padding: usize,
}

#[derive(Clone, Copy)]
pub enum Order {
    Rising,
    Falling,
}

#[derive(Clone, Copy, Default)]
pub struct Cost {
    pub nanos_per_record: f64,
    pub memory_mib: f64,
    pub disk_mib: f64,
}

impl Load {
    fn write(&self, file: &Path, order: Order) {
        let (mut input, padding) =
            (BufWriter::new(File::create(file).unwrap()), "x".repeat(self.padding));
        for line in 0..self.records {
            let n = match order {
                Order::Rising => line,
                Order::Falling => self.records - 1 - line,
            };
            // A prime stride visits every key before any comes again, in no order that helps a cache.
            let (key, time) = (n * 1_000_003 % self.keys, n * self.millis_apart);
            writeln!(input, r#"{{"k":"key-{key}","t":{time},"n":1,"p":"{padding}"}}"#).unwrap();
        }
    }

    pub fn measure(&self) -> Cost {
        let Load { step, memory_mib, records, .. } = self;
        let (has_table, last) =
            (step.contains("'table'"), if step.contains("[step.all]") { "all" } else { "s" });
        let fields = "key = '/k'\ntimestamp = '/t'";
        let table = format!("[source.table]\n{fields}\nkind = 'table'\nhistory = '7d'\n");
        let job = Job::new(&format!(
            "memory = '{memory_mib}MiB'\n[source.in]\n{fields}\n{}[step.s]\n{step}\n[sink.out]\ninput = '{last}'",
            if has_table { &table } else { "" }
        ));
        self.write(&job.path("in.jsonl"), Order::Rising);
        let mut command = job.command("run", &["--input", "in=in.jsonl"]);
        if has_table {
            self.write(&job.path("table.jsonl"), self.order);
            command.args(["--input", "table=table.jsonl"]);
        }
        let records = &(records * (1 + usize::from(has_table)));
        let state = job.path("tmp");
        std::fs::create_dir(&state).unwrap();
        command
            .env("TMPDIR", &state)
            .stdout(Stdio::null())
            .stderr(File::create(job.path("log")).unwrap());
        let (mut cost, before) = (Cost::default(), children_cpu_nanos());
        let mut child = command.spawn().unwrap();
        while child.try_wait().unwrap().is_none() {
            cost.memory_mib = cost.memory_mib.max(anonymous_bytes(child.id()).unwrap_or(0.0) / MIB);
            cost.disk_mib = cost.disk_mib.max(bytes_in(&state) as f64 / MIB);
            std::thread::sleep(Duration::from_millis(20));
        }
        let log = read_to_string(job.path("log")).unwrap();
        assert!(log.starts_with(&format!("{records} read")) && log.contains(" 0 late"), "{log}");
        assert!(cost.memory_mib < (memory_mib + OVERHEAD_MIB) as f64, "{} MiB", cost.memory_mib);
        Cost { nanos_per_record: (children_cpu_nanos() - before) / *records as f64, ..cost }
    }
}

/// User and system time of all threads, RocksDB's compactions among them.
fn children_cpu_nanos() -> f64 {
    let stat = read_to_string("/proc/self/stat").unwrap();
    let fields = stat.rsplit_once(") ").unwrap().1.split(' ');
    fields.skip(13).take(2).map(|hundredths| hundredths.parse::<f64>().unwrap() * 1e7).sum()
}

fn anonymous_bytes(process: u32) -> Option<f64> {
    let status = read_to_string(format!("/proc/{process}/status")).ok()?;
    let kib: f64 = status.split_once("RssAnon:")?.1.split_whitespace().next()?.parse().ok()?;
    Some(kib * 1024.0)
}

fn bytes_in(path: &Path) -> u64 {
    match read_dir(path) {
        Ok(entries) => entries.flatten().map(|entry| bytes_in(&entry.path())).sum(),
        Err(_) => path.metadata().map_or(0, |file| file.len()),
    }
}
