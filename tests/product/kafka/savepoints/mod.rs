//! Taking savepoints, and where they are kept.

mod rescaling;
mod rewinds;
mod starts;

use super::*;
use crate::support::{Outcome, S3, eventually, run, wasmill};
use serde_json::Value;
use std::path::{Path, PathBuf};

/// Into the job's folder `saved`.
fn save(job: &Job, host: &mut Host) -> Value {
    let folder = job.path("saved");
    host.call(&["savepoint", folder.to_str().unwrap(), "--json"]).succeeds().json().remove(0)
}

/// Another job with this pipeline, which reads the same topic.
fn successor_of(job: &Job, body: &str) -> Job {
    let next = Job::new(&body.replace("NAME-in", &job.topic("in")));
    broker().create(&next.topic("out"), 1, &[]);
    next
}

fn spawn_from(job: &Job, savepoint: &Path, flags: &[&str]) -> Host {
    job.spawn("state", &[&["--from-savepoint", savepoint.to_str().unwrap()], flags].concat())
}

/// Waits until the last results of the sink are these.
#[track_caller]
fn await_last(job: &Job, host: &mut Host, keys: usize, each: &str) {
    let expected: BTreeMap<_, _> = (0..keys).map(|n| (format!("u{n}"), each.to_owned())).collect();
    host.until(&format!("{each} for each key"), |_| {
        let all = broker().consume(&job.topic("out"));
        let last = all.iter().map(|it| (it.key_text().to_owned(), it.value_text().to_owned()));
        (last.collect::<BTreeMap<_, _>>() == expected).then_some(())
    });
}

fn files_in(folder: &Path) -> Vec<PathBuf> {
    let entries = std::fs::read_dir(folder).into_iter().flatten().flatten();
    let files = entries.map(|entry| entry.path()).filter(|path| path.is_file());
    crate::support::sorted(files.filter(|path| !path.to_str().unwrap().contains('#')))
}

fn internal_topics(job: &Job) -> Vec<String> {
    use rdkafka::producer::Producer;
    let metadata =
        broker().producer().client().fetch_metadata(None, crate::support::TIMEOUT).unwrap();
    let names = metadata.topics().iter().filter_map(|it| it.name().strip_prefix(&job.topic("")));
    crate::support::sorted(names.filter(|it| !["in", "out"].contains(it)).map(str::to_owned))
}

#[test]
fn a_savepoint_of_two_busy_hosts_goes_to_s3_and_starts_a_job_that_loses_and_repeats_nothing() {
    const KEYS: usize = 50;
    let body = pipeline("threads = 2\ncommit_interval = '500ms'", "key = '/user'", TOTAL);
    let (job, s3) = (with_topics(&body, 4), S3::start());
    let (mut first, mut second) = (job.start(), job.spawn("other", &[]));
    second.await_tasks(4);
    let call = |host: &mut Host, url: &str, secret: &str| {
        let mut command = wasmill();
        s3.log_in(command.args(["savepoint", url, "--json", "--host", &host.url()]));
        run(command.env("AWS_SECRET_ACCESS_KEY", secret), "")
    };
    let mut paid = 0;
    let saved = std::thread::scope(|scope| {
        pay(&job, 0..KEYS, KEYS);
        broker().await_messages(&job.topic("out"), KEYS);
        let saving = scope.spawn(|| call(&mut second, "s3://backups/a job/", "sesame"));
        while paid == 0 || !saving.is_finished() {
            pay(&job, 0..KEYS * 4, KEYS);
            paid += 4;
        }
        saving.join().unwrap().succeeds().json().remove(0)
    });
    assert!(saved["savepoint"].as_str().unwrap().starts_with("s3://backups/a job/job"));
    let refused = call(&mut first, "s3://backups/x", "guessed").exits(1);
    assert!(!refused.says(&["s3://backups/x", "AWS_SECRET_ACCESS_KEY"]).stderr.contains("guessed"));

    let next = successor_of(&job, &body);
    let mut command = next.on(&broker().address, "state");
    let mut host = Host::spawn(s3.log_in(command.args(["--from-savepoint", "s3://backups/a job"])));
    pay(&job, 0..KEYS, KEYS);
    await_last(&next, &mut host, KEYS, &(paid + 2).to_string());
    let results = broker().consume(&next.topic("out"));
    assert!(results.len() < KEYS * (paid + 2), "it has started from nothing");
    await_last(&job, &mut first, KEYS, &(paid + 2).to_string());
    assert_counts(&broker().consume(&job.topic("out")), KEYS, paid as u64 + 2);
}

#[test]
fn a_second_savepoint_uploads_only_what_has_changed() {
    let job = aggregating("plugin = \"@collect\"\nemit = 'commit'", 1);
    let mut random = fastrand::Rng::with_seed(1);
    let mut noise =
        || format!("\"{}\"", String::from_iter((0..4000).map(|_| random.alphanumeric())));
    broker().produce(&job.topic("in"), (0..1500).map(|n| (format!("u{n}"), noise())));
    let mut host = job.start();
    host.await_caught_up();
    let first = save(&job, &mut host);
    broker().produce(&job.topic("in"), [("u700a", noise())]);
    broker().await_messages(&job.topic("out"), 1501);
    let second = save(&job, &mut host);
    let bytes = |saved: &Value, field| saved[field].as_u64().unwrap();
    assert!(bytes(&first, "uploaded_bytes") > 5_000_000, "{first}");
    assert!((4000..2_200_000).contains(&bytes(&second, "uploaded_bytes")), "{second}");
    assert!(bytes(&second, "bytes") > bytes(&first, "bytes"));
}

#[test]
fn a_schedule_keeps_the_newest_and_all_that_were_taken_by_hand() {
    let schedule = "[savepoints]\nurl = 'saved'\nevery = '1s'\nkeep = 2";
    let job = with_topics(&pipeline(schedule, "", COUNT), 2);
    job.write("saved", "a file in the folder's place");
    let mut host = job.start();
    host.await_status("its trouble", |status| {
        status["hosts"][0]["troubles"].to_string().contains("savepoints: cannot")
    });
    std::fs::remove_file(job.path("saved")).unwrap();
    let by_hand = PathBuf::from(save(&job, &mut host)["savepoint"].as_str().unwrap());
    for round in 1..=4 {
        pay(&job, 0..4, 4);
        broker().await_messages(&job.topic("out"), 4 * round);
        let before = host.log().matches("saved ").count();
        host.until("a savepoint", |it| {
            (it.log().matches("saved ").count() > before + 1).then_some(())
        });
    }
    let is_pruned = || {
        let manifests = files_in(&job.path("saved"));
        let text: String =
            manifests.iter().filter_map(|it| std::fs::read_to_string(it).ok()).collect();
        let is_named = |it: &PathBuf| text.contains(it.file_name().unwrap().to_str().unwrap());
        let is_tidy = files_in(&job.path("saved/chunks")).iter().all(is_named);
        (manifests.len() == 3 && manifests.contains(&by_hand) && is_tidy).then_some(())
    };
    eventually(|| format!("a pruning of {:?}", files_in(&job.path("saved"))), is_pruned);
    host.stop();
    for savepoint in [job.path("saved"), by_hand] {
        let next = successor_of(&job, &pipeline("", "", COUNT));
        let mut host = spawn_from(&next, &savepoint, &[]);
        host.await_ready();
        host.await_caught_up();
        assert_eq!(host.call(&["query", "s", "u3"]).succeeds().pairs(), ["u3=4"]);
    }
}

#[test]
fn a_damaged_cut_or_unfinished_savepoint_is_refused_with_nothing_changed() {
    let body = pipeline("", "", TOTAL);
    let job = with_topics(&body, 2);
    pay(&job, 0..8, 4);
    let mut host = job.start();
    host.await_caught_up();
    let manifest = PathBuf::from(save(&job, &mut host)["savepoint"].as_str().unwrap());
    let next = successor_of(&job, &body);
    let refusal = |file: &Path, damage: fn(&mut Vec<u8>)| -> Outcome {
        let whole = std::fs::read(file).unwrap();
        let mut damaged = whole.clone();
        damage(&mut damaged);
        match damaged.is_empty() {
            true => std::fs::remove_file(file).unwrap(),
            false => std::fs::write(file, damaged).unwrap(),
        }
        let outcome = spawn_from(&next, &job.path("saved"), &[]).wait().exits(1);
        std::fs::write(file, whole).unwrap();
        outcome
    };
    refusal(&manifest, |it| it.truncate(it.len() - 9)).says(&["is damaged or cut short"]);
    refusal(&manifest, |it| it[18] = b'2').says(&["from a newer Wasmill"]);
    refusal(&manifest, Vec::clear).says(&["is unfinished"]);
    let mut chunks = files_in(&job.path("saved/chunks"));
    chunks.sort_by_key(|file| file.metadata().unwrap().len());
    let [entries, .., component] = &chunks[..] else { panic!("{chunks:?}") };
    refusal(entries, |it| it[7] ^= 1).says(&["does not match its checksum"]);
    refusal(component, Vec::clear).says(&["is missing", "Nothing has been changed"]);
    assert_eq!(internal_topics(&next), [""; 0]);
}

#[test]
fn a_savepoint_takes_the_deploy_right_and_a_job_on_kafka() {
    use crate::support::{Api, READ_TOKEN, with_tokens};
    let job = aggregating(COUNT, 1);
    let mut host = Host::spawn(with_tokens(&mut job.on(&broker().address, "state")));
    host.await_log("task(s) on");
    let reader = Api::of(&mut host).showing(READ_TOKEN);
    assert_eq!(reader.send("POST", "/v1/savepoints", "").status, 403);
    let mut on_files = job.start_on_stdin(&[]);
    on_files
        .call(&["savepoint", job.path("saved").to_str().unwrap()])
        .exits(1)
        .says(&["--state-dir"]);
    on_files.call(&["savepoint", "gs://bucket"]).exits(2).says(&["s3://BUCKET/PATH"]);
}
