//! What a query for one window costs, among many others.

use crate::support::{Api, Job};
use std::fmt::Write;

const KEYS: usize = 100;
const QUERIES: usize = 300;

/// Each key has this many windows. The query is for the middle one of every key.
pub fn cpu_micros(windows: usize) -> f64 {
    let job = Job::new(
        "[source.in]\n[step.s]\nop = 'aggregate'\ninput = 'in'\nbuiltin = 'count'\n\
         window = { type = 'tumbling', size = '1s', retain = '1d' }\n[sink.out]\ninput = 's'",
    );
    let mut records = String::new();
    for n in 0..windows * KEYS {
        let (key, time) = (n % KEYS, n / KEYS * 1000);
        writeln!(records, r#"{{"key":"k{key}","value":1,"timestamp":{time}}}"#).unwrap();
    }
    job.run(&records, &["--state-dir", "state", "--keep-open"]).succeeds();
    let mut host = job.start_on_stdin(&["--state-dir", "state"]);
    host.await_tasks(1);
    let (api, start) = (Api::of(&mut host), windows / 2 * 1000);
    let (path, mut answered) = (format!("/v1/steps/s/rows?from={start}&to={start}&limit=1000"), 0);
    let before = host.cpu_seconds();
    while answered < QUERIES {
        match api.get(&path) {
            reply if reply.status == 429 => {
                std::thread::sleep(std::time::Duration::from_millis(100))
            }
            reply => {
                assert_eq!(reply.json()["rows"].as_array().unwrap().len(), KEYS);
                answered += 1;
            }
        }
    }
    (host.cpu_seconds() - before) * 1e6 / QUERIES as f64
}
