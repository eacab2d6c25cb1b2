//! One run of the release binary on the embedded log, watched through Linux's /proc.

use crate::support::Job;
use std::fs::{File, read_dir, read_to_string};
use std::io::{BufWriter, Write};
use std::path::Path;
use std::process::Stdio;
use std::time::Duration;

const MIB: f64 = (1 << 20) as f64;

pub struct Load {
    pub step: String,
    pub memory: &'static str,
    pub keys: usize,
    pub records: usize,
    pub millis_apart: usize,
}

#[derive(Clone, Copy, Default)]
pub struct Cost {
    pub nanos_per_record: f64,
    pub memory_mib: f64,
    pub disk_mib: f64,
}

impl Load {
    pub fn measure(&self) -> Cost {
        let Load { step, memory, records, .. } = self;
        let job = Job::new(&format!(
            "memory = '{memory}'\n[source.in]\nkey = '/k'\ntimestamp = '/t'\n[step.s]\n{step}\n[sink.out]\ninput = 's'"
        ));
        let mut input = BufWriter::new(File::create(job.path("in.jsonl")).unwrap());
        for n in 0..*records {
            // A prime stride visits every key before any comes again, in no order that helps a cache.
            let key = n * 1_000_003 % self.keys;
            writeln!(input, r#"{{"k":"key-{key}","t":{}}}"#, n * self.millis_apart).unwrap();
        }
        drop(input);
        let state = job.path("tmp");
        std::fs::create_dir(&state).unwrap();
        let mut command = job.command("run", &["--input", "in.jsonl"]);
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
