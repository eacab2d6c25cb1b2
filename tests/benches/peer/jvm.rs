//! Compiles and starts the peers.

use crate::input::Input;
use crate::support::{Job, broker, root, run};
use crate::workloads::{State, Workload};
use std::process::Command;
use std::sync::OnceLock;
use std::time::Duration;

/// Longer than a turn, so that a stopped process loses no session and no connection.
pub const PATIENCE_MILLIS: u32 = 300_000;

pub struct Peer {
    main: &'static str,
    folder: &'static str,
    /// The variable that names the folder of its jars.
    jars: &'static str,
    class_path: OnceLock<String>,
}

pub static KAFKA_STREAMS: Peer =
    Peer { main: "Peer", folder: "", jars: "WASMILL_ORACLE_JARS", class_path: OnceLock::new() };
pub static FLINK: Peer = Peer {
    main: "FlinkPeer",
    folder: "flink",
    jars: "WASMILL_FLINK_JARS",
    class_path: OnceLock::new(),
};

impl Peer {
    fn compile(&self) -> String {
        let jars = std::env::var(self.jars).expect("./x bench sets this");
        let classes = format!("{}/{}", env!("CARGO_TARGET_TMPDIR"), self.main);
        let files = std::fs::read_dir(root().join("tests/benches/peer").join(self.folder)).unwrap();
        let sources = files.map(|file| file.unwrap().path());
        let mut javac = Command::new("javac");
        javac.args(["-cp", &format!("{jars}/*"), "-d", &classes]);
        javac.args(sources.filter(|file| file.extension().is_some_and(|it| it == "java")));
        run(&mut javac, "").succeeds();
        format!("{jars}/*:{classes}")
    }

    pub fn command(
        &self,
        job: &Job,
        workload: &Workload,
        input: &Input,
        interval: Duration,
    ) -> Command {
        let mut java = Command::new("java");
        // Its peak memory follows its heap's limit, so with little state that is our own budget.
        let heap = if workload.state == State::Large { "-Xmx2g" } else { "-Xmx512m" };
        java.args(["-XX:+UseParallelGC", heap, "-XX:-UseDynamicNumberOfCompilerThreads"]);
        java.args(["-cp", self.class_path.get_or_init(|| self.compile()), self.main]);
        java.args([workload.name, &job.name, &broker().address]).arg(job.path("state"));
        // As much for its caches as our state and RocksDB have together.
        let numbers =
            [PATIENCE_MILLIS as usize, workload.memory_mib / 4 * 3, interval.as_millis() as usize];
        java.args(numbers.map(|number| number.to_string())).args(&input.topics);
        java
    }
}
