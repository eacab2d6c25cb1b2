//! The API of a job with built-in logic on the embedded log, served on loopback.

#![allow(clippy::unwrap_used)]

use serde_json::{Value, json};
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;
use wasmill_embedded::{EmbeddedLog, Options};
use wasmill_engine::{LoadError, Loader, Program, Record, Setup};
use wasmill_pipeline::{InputOrder, Pipeline, Topic, TopicRole};
use wasmill_runtime::*;
use wasmill_server::{Listener, Server, Serving, Subject};

const PIPELINE: &str = "name = 'job'\n[source.in]\n\
    [step.s]\nop = 'aggregate'\ninput = 'in'\nbuiltin = 'count'\n[sink.out]\ninput = 's'";
const READER: &str = "a-token-that-may-read";
const DEPLOYER: &str = "a-token-that-may-deploy";

struct NoPlugins;

impl Loader for NoPlugins {
    fn load(&self, _: &[u8], _: &Setup) -> Result<Arc<dyn Program>, LoadError> {
        unreachable!("the job has only built-ins")
    }
}

struct StoppedClock;

impl Clock for StoppedClock {
    fn wall(&self) -> i64 {
        1 << 40
    }

    fn elapsed(&self) -> Duration {
        Duration::ZERO
    }
}

fn bind(read_tokens: &str, deploy_tokens: &str) -> anyhow::Result<Listener> {
    let folder = tempfile::tempdir()?;
    let file = |name, tokens| {
        std::fs::write(folder.path().join(name), tokens).unwrap();
        Some(folder.path().join(name))
    };
    Listener::bind(&Serving {
        listen: Some("127.0.0.1:0".into()),
        read_token_file: file("read", read_tokens),
        deploy_token_file: file("deploy", deploy_tokens),
        ..Serving::default()
    })
}

struct Rig {
    url: String,
    _server: Server,
    log: EmbeddedLog,
    driver: Driver,
}

impl Rig {
    fn start() -> Rig {
        let mut pipeline = Pipeline::parse(PIPELINE, Path::new(""), &|_| None).unwrap();
        pipeline.input_order = InputOrder::ByLine;
        let options =
            Options { keeps_changelogs: true, keeps_input: false, is_lasting: false, is_fed: true };
        let log = EmbeddedLog::open(Arc::new(MemoryStore::default()), options).unwrap();
        for (name, role) in [("in", TopicRole::Source), ("out", TopicRole::Sink)] {
            log.create(&Topic { name: name.into(), role, partitions: 1 }).unwrap();
        }
        let parts = Parts {
            log: Arc::new(log.clone()),
            store: Arc::new(MemoryStore::default()),
            clock: Arc::new(StoppedClock),
            loader: Arc::new(NoPlugins),
            host: "host".into(),
            threads_max: 1,
            skips_removed_input: false,
            accepts_loss: false,
            cluster: None,
        };
        let step = &pipeline.steps[0];
        let count =
            Candidate::load(Code::Builtin("count".into()), step.config.clone(), step, &NoPlugins);
        let topics = TopicValidation::run(pipeline, &parts.log, &parts.clock, true).unwrap();
        let job = Job::open(topics, parts).unwrap();
        job.deploys().adopt(0, count.unwrap(), false).unwrap();
        let mut driver = Driver::start(job.clone()).unwrap();
        while !job.is_ready() {
            driver.step().unwrap();
        }
        let listener = bind(READER, DEPLOYER).unwrap();
        let url = listener.url();
        Rig { url, _server: listener.serve(Subject::Job(job), 2 << 20).unwrap(), log, driver }
    }

    /// Processes a record for each key, and commits none.
    fn process(&mut self, keys: &[&str]) {
        for key in keys {
            let record =
                Record { key: Some(key.as_bytes()), value: Some(b"0"), ..Record::default() };
            self.log.feed("in", &record).unwrap();
        }
        while self.driver.work().unwrap() {}
    }

    /// The request is a method and a path. A POST has the body `{}`.
    fn send(&self, request: &str, token: Option<&str>) -> (u16, Value) {
        let (method, path) = request.split_once(' ').unwrap();
        let mut request =
            ureq::http::Request::builder().method(method).uri(format!("{}{path}", self.url));
        if let Some(token) = token {
            request = request.header("authorization", format!("Bearer {token}"));
        }
        let agent = ureq::Agent::config_builder()
            .http_status_as_error(false)
            .proxy(None)
            .build()
            .new_agent();
        let response = match method {
            "POST" => {
                agent.run(request.header("content-type", "application/json").body("{}").unwrap())
            }
            _ => agent.run(request.body(()).unwrap()),
        };
        let (head, mut body) = response.unwrap().into_parts();
        (
            head.status.as_u16(),
            serde_json::from_slice(&body.read_to_vec().unwrap()).unwrap_or_default(),
        )
    }

    fn rows(&self, query: &str) -> Value {
        let (status, page) = self.send(&format!("GET /v1/steps/s/rows?{query}"), Some(READER));
        assert_eq!(status, 200, "{page}");
        page
    }
}

#[test]
fn a_route_takes_a_token_with_its_right() {
    let rig = Rig::start();
    let tokens = [None, Some("a-token-that-may-reap"), Some(READER), Some(DEPLOYER)];
    for (request, statuses) in [
        ("GET /v1/live", [200; 4]),
        ("GET /metrics", [401, 401, 200, 200]),
        ("GET /v1/status", [401, 401, 200, 200]),
        ("GET /v1/steps/s/rows", [401, 401, 200, 200]),
        ("POST /v1/steps/s/deploy", [401, 401, 403, 200]),
        ("POST /v1/peer", [401, 401, 403, 403]),
    ] {
        assert_eq!(tokens.map(|token| rig.send(request, token).0), statuses, "{request}");
    }
}

#[test]
fn a_token_that_is_short_or_has_both_rights_is_refused_and_not_quoted() {
    for (token, cause) in [("hunter2", "16 to 1024"), (DEPLOYER, "give each right its own")] {
        let refusal = bind(token, DEPLOYER).err().unwrap().to_string();
        assert!(refusal.contains(cause) && !refusal.contains(token), "{refusal}");
    }
}

#[test]
fn rows_are_committed_results_in_key_order_and_in_pages() {
    let mut rig = Rig::start();
    rig.process(&["c", "ab", "a", "c"]);
    rig.driver.commit().unwrap();
    rig.process(&["a", "d"]);
    let [a, ab, c] =
        [("a", 1), ("ab", 1), ("c", 2)].map(|(key, count)| json!({"key": key, "value": count}));
    for (query, rows) in [
        ("", json!([a, ab, c])),
        ("key=a", json!([a])),
        ("key=d", json!([])),
        ("prefix=a", json!([a, ab])),
        ("from_key=ab&to_key=c", json!([ab, c])),
    ] {
        assert_eq!(rig.rows(query)["rows"], rows, "{query}");
    }
    let first = rig.rows("limit=2");
    assert_eq!(first["rows"], json!([a, ab]));
    let after = first["next"].as_str().unwrap().replace('+', "%2B");
    assert_eq!(rig.rows(&format!("limit=2&after={after}")), json!({"rows": [c], "next": null}));
}

#[test]
fn a_bad_request_is_told_its_cause_in_json() {
    let rig = Rig::start();
    for (request, expected, cause) in [
        ("GET /v1/steps/t/rows", 404, "no step `t`"),
        ("GET /v1/steps/s/rows?kye=a", 400, "kye"),
        ("GET /v1/steps/s/rows?key=a&prefix=b", 400, "give only one"),
        ("GET /v1/steps/s/rows?from=5", 422, "has no windows"),
        ("POST /v1/steps/s/rollback", 422, "no earlier version"),
    ] {
        let (status, body) = rig.send(request, Some(DEPLOYER));
        assert_eq!(status, expected, "{request}: {body}");
        assert!(body["error"].as_str().unwrap().contains(cause), "{request}: {body}");
    }
}
