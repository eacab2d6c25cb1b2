use super::{Host, Outcome, broker, plugin, run, wasmill};
use std::path::PathBuf;
use std::process::Command;
use tempfile::TempDir;

/// A pipeline file in a folder of its own, with a name that no other test uses.
pub struct Job {
    pub name: String,
    folder: TempDir,
}

impl Job {
    /// In `body`, `@total` is that plugin's path, and `NAME` is the job's name.
    pub fn new(body: &str) -> Job {
        let job =
            Job { name: format!("job{:08x}", fastrand::u32(..)), folder: TempDir::new().unwrap() };
        job.edit(body);
        job
    }

    pub fn edit(&self, body: &str) {
        let mut text = format!("name = \"NAME\"\n{body}").replace("NAME", &self.name);
        while let Some(start) = text.find("\"@") {
            let end = start + 1 + text[start + 1..].find('"').unwrap();
            let path = plugin(&text[start + 2..end]);
            text.replace_range(start + 1..end, path.to_str().unwrap());
        }
        self.write("pipeline.toml", text);
    }

    pub fn path(&self, file: &str) -> PathBuf {
        self.folder.path().join(file)
    }

    pub fn write(&self, file: &str, content: impl AsRef<[u8]>) -> PathBuf {
        std::fs::write(self.path(file), content).unwrap();
        self.path(file)
    }

    pub fn topic(&self, suffix: &str) -> String {
        format!("{}-{suffix}", self.name)
    }

    /// `wasmill VERB pipeline.toml ARGUMENTS`, in the job's folder.
    pub fn command(&self, verb: &str, arguments: &[&str]) -> Command {
        let mut command = wasmill();
        command.current_dir(self.folder.path()).env("XDG_STATE_HOME", self.path("home"));
        command.args([verb, "pipeline.toml"]).args(arguments);
        command
    }

    pub fn call(&self, verb: &str, arguments: &[&str]) -> Outcome {
        run(&mut self.command(verb, arguments), "")
    }

    /// Runs on these records, given on standard input.
    pub fn run(&self, records: &str, arguments: &[&str]) -> Outcome {
        run(self.command("run", &["--records", "-"]).args(arguments), records)
    }

    /// Starts a host that reads records from standard input.
    pub fn start_on_stdin(&self, arguments: &[&str]) -> Host {
        Host::spawn(
            self.command("run", &["--records", "-", "--listen", "127.0.0.1:0"]).args(arguments),
        )
    }

    /// Starts a host on the broker, and does not wait for it.
    pub fn spawn(&self, state_dir: &str, arguments: &[&str]) -> Host {
        Host::spawn(self.on(&broker().address, state_dir).args(arguments))
    }

    pub fn on(&self, brokers: &str, state_dir: &str) -> Command {
        self.command(
            "run",
            &["--brokers", brokers, "--listen", "127.0.0.1:0", "--state-dir", state_dir],
        )
    }

    /// Starts a host on the broker, and waits until its tasks run.
    pub fn start(&self) -> Host {
        let mut host = self.spawn("state", &[]);
        host.await_ready();
        host
    }

    /// Runs on the broker, expecting the run to end by itself.
    pub fn fail_to_start(&self) -> Outcome {
        self.spawn("state", &[]).wait()
    }
}
