use super::{Outcome, eventually, plugin, run, wasmill};
use serde_json::Value;
use std::io::Write;
use std::process::{Child, Command, Stdio};
use tempfile::NamedTempFile;

/// A running `wasmill run`. Dropping it is `kill -9`.
pub struct Host {
    child: Child,
    stdout: NamedTempFile,
    stderr: NamedTempFile,
}

fn text_of(file: &NamedTempFile) -> String {
    String::from_utf8_lossy(&std::fs::read(file).unwrap()).into_owned()
}

impl Host {
    pub fn spawn(command: &mut Command) -> Host {
        let (stdout, stderr) = (NamedTempFile::new().unwrap(), NamedTempFile::new().unwrap());
        command
            .stdin(Stdio::piped())
            .stdout(stdout.reopen().unwrap())
            .stderr(stderr.reopen().unwrap());
        Host { child: command.spawn().unwrap(), stdout, stderr }
    }

    pub fn id(&self) -> u32 {
        self.child.id()
    }

    pub fn log(&self) -> String {
        text_of(&self.stderr)
    }

    /// Polls while the process lives.
    #[track_caller]
    pub fn until<T>(&mut self, what: &str, mut poll: impl FnMut(&Host) -> Option<T>) -> T {
        let log = self.stderr.path().to_owned();
        let what =
            || format!("{what}; the host's log:\n{}", std::fs::read_to_string(&log).unwrap());
        eventually(what, || {
            let has_ended = self.child.try_wait().unwrap().is_some();
            poll(self).or_else(|| has_ended.then(|| panic!("the host ended before {}", what())))
        })
    }

    #[track_caller]
    pub fn await_log(&mut self, phrase: &str) {
        self.until(phrase, |host| host.log().contains(phrase).then_some(()));
    }

    fn known_url(&self) -> Option<String> {
        Some(self.log().split_once("listening on ")?.1.split_once('\n')?.0.to_owned())
    }

    pub fn url(&mut self) -> String {
        self.until("its address", Host::known_url)
    }

    /// A command that talks to this host.
    pub fn call(&mut self, arguments: &[&str]) -> Outcome {
        run(wasmill().args(arguments).args(["--host", &self.url()]), "")
    }

    /// Deploys a shipped or test plugin to the step `s`.
    pub fn deploy(&mut self, name: &str, flags: &[&str]) -> Outcome {
        self.call(&[&["deploy", "s", plugin(name).to_str().unwrap()], flags].concat())
    }

    /// The first step, as `status` shows it now.
    pub fn step(&mut self) -> Value {
        self.await_status("its status", |_| true)["steps"][0].take()
    }

    #[track_caller]
    pub fn await_sweep(&mut self) {
        self.await_status("the sweep's end", |status| status["steps"][0]["sweep"].is_null());
    }

    /// The versions of the step `s`.
    pub fn history(&mut self) -> Vec<Value> {
        let history = self.call(&["history", "s", "--json"]).succeeds().json().remove(0);
        history["versions"].as_array().unwrap().clone()
    }

    pub fn peak_memory_mib(&self) -> u64 {
        self.memory_mib("VmHWM:")
    }

    /// It needs Linux, and a host that runs.
    fn memory_mib(&self, field: &str) -> u64 {
        let status = std::fs::read_to_string(format!("/proc/{}/status", self.child.id())).unwrap();
        let (_, rest) = status.split_once(field).unwrap_or_else(|| panic!("{}", self.log()));
        rest.split_whitespace().next().unwrap().parse::<u64>().unwrap() >> 10
    }

    #[track_caller]
    pub fn await_status(&mut self, what: &str, holds: impl Fn(&Value) -> bool) -> Value {
        let url = format!("{}/v1/status?local=true", self.url());
        let agent: ureq::Agent = ureq::Agent::config_builder().proxy(None).build().into();
        self.until(what, |_| {
            let body = agent.get(&url).call().ok()?.body_mut().read_to_string().ok()?;
            Some(serde_json::from_str(&body).unwrap()).filter(&holds)
        })
    }

    #[track_caller]
    pub fn await_ready(&mut self) -> Value {
        self.await_log("task(s) on");
        self.await_status("its status", |_| true)
    }

    /// Waits until every task has committed all of its input.
    #[track_caller]
    pub fn await_caught_up(&mut self) -> Value {
        let is_caught_up = |status: &Value| {
            let tasks = status["tasks"].as_array().unwrap();
            let mut inputs = tasks.iter().flat_map(|task| task["inputs"].as_array().unwrap());
            status["ready"] == true && inputs.all(|input| input["lag"] == 0)
        };
        self.await_status("no lag", is_caught_up)
    }

    pub fn write(&self, records: &str) {
        writeln!(self.child.stdin.as_ref().unwrap(), "{records}").unwrap();
    }

    /// Once it listens.
    pub fn status_now(&self) -> Value {
        run(wasmill().args(["status", "--json", "--host", &self.known_url().unwrap()]), "")
            .json()
            .remove(0)
    }

    /// Writes to its standard input, and waits until it has printed this many lines in all.
    #[track_caller]
    pub fn feed(&mut self, records: &str, printed: usize) {
        self.write(records);
        self.until("its output", |host| {
            (text_of(&host.stdout).lines().count() >= printed).then_some(())
        });
    }

    pub fn has_ended(&mut self) -> bool {
        self.child.try_wait().unwrap().is_some()
    }

    /// Of this host, once it runs this many.
    #[track_caller]
    pub fn await_tasks(&mut self, count: usize) -> Value {
        self.await_status(&format!("{count} tasks"), |status| {
            status["ready"] == true && status["tasks"].as_array().unwrap().len() == count
        })
    }

    pub fn cpu_seconds(&self) -> f64 {
        let stat = std::fs::read_to_string(format!("/proc/{}/stat", self.id())).unwrap();
        let fields = stat.rsplit_once(") ").unwrap().1.split(' ');
        fields.skip(11).take(2).map(|hundredths| hundredths.parse::<f64>().unwrap() / 100.0).sum()
    }

    pub fn heap_mib(&self) -> u64 {
        self.memory_mib("RssAnon:")
    }

    pub fn signal(&self, name: &str) {
        let kill = format!("kill -{name} {}", self.child.id());
        assert!(Command::new("sh").args(["-c", &kill]).status().unwrap().success());
    }

    /// Closes its standard input, and waits for its end.
    pub fn wait(mut self) -> Outcome {
        self.child.stdin = None;
        let log = self.stderr.path().to_owned();
        let what =
            || format!("the host to end; its log:\n{}", std::fs::read_to_string(&log).unwrap());
        let status = eventually(what, || self.child.try_wait().unwrap());
        Outcome { code: status.code(), stdout: text_of(&self.stdout), stderr: self.log() }
    }

    #[track_caller]
    pub fn stop(self) -> Outcome {
        self.signal("TERM");
        self.wait().succeeds()
    }
}

impl Drop for Host {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}
