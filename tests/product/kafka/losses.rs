//! A broker that loses or damages what it has stored.

use super::*;
use crate::support::{Broker, Host, TIMEOUT};
use rdkafka::producer::{BaseProducer, BaseRecord, Producer};
use std::os::unix::fs::FileExt;
use std::sync::{LazyLock, Mutex, MutexGuard};

/// One test has it at a time, since each may restart it.
fn own_broker() -> MutexGuard<'static, Broker> {
    static BROKER: LazyLock<Mutex<Broker>> = LazyLock::new(|| Mutex::new(Broker::start()));
    BROKER.lock().unwrap_or_else(|poisoned| poisoned.into_inner())
}

fn summing(broker: &Broker) -> Job {
    let job = Job::new(&pipeline("", "", "builtin = 'sum'"));
    ["in", "out"].iter().for_each(|suffix| {
        broker.create(&job.topic(suffix), 1, &[("compression.type", "uncompressed")])
    });
    job
}

fn start(job: &Job, broker: &Broker, state_dir: &str, flags: &[&str]) -> Host {
    Host::spawn(job.on(&broker.address, state_dir).args(flags))
}

#[track_caller]
fn await_trouble(host: &mut Host, phrases: &[&str]) {
    let status = host.await_status("a stopped task", |it| it["tasks"][0]["phase"] == "stopped");
    let trouble = status["tasks"][0]["trouble"].as_str().unwrap();
    assert!(phrases.iter().all(|phrase| trouble.contains(phrase)), "{trouble}");
}

fn send_batch(broker: &Broker, topic: &str, amounts: impl IntoIterator<Item = String>) {
    let producer: BaseProducer = broker.client(&[("linger.ms", "300")]);
    producer.client().fetch_metadata(Some(topic), TIMEOUT).unwrap();
    amounts
        .into_iter()
        .for_each(|it| producer.send(BaseRecord::to(topic).key("k").payload(&it)).unwrap());
    producer.flush(TIMEOUT).unwrap();
}

/// Writes over the first place where the topic's file has these bytes.
fn overwrite(broker: &Broker, topic: &str, old: &str, new: &str) {
    let file = broker.segment(topic);
    let place = memchr::memmem::find(&std::fs::read(&file).unwrap(), old.as_bytes()).unwrap();
    std::fs::File::options()
        .write(true)
        .open(file)
        .unwrap()
        .write_all_at(new.as_bytes(), place as u64)
        .unwrap();
}

#[test]
fn a_damaged_byte_stops_its_task_until_it_is_mended_or_its_loss_is_accepted() {
    let broker = own_broker();
    let job = summing(&broker);
    let (input, output) = (job.topic("in"), job.topic("out"));
    ["1", "100000", "2"]
        .into_iter()
        .for_each(|amount| send_batch(&broker, &input, [amount.into()]));
    overwrite(&broker, &input, "100000", "900000");
    let mut host = start(&job, &broker, "state", &[]);
    await_trouble(&mut host, &["offset 1", &input, "CRC", "--accept-loss"]);
    assert_eq!(broker.await_pairs(&output, 1), ["k=1"]);
    // As when a replica that is whole takes over.
    overwrite(&broker, &input, "900000", "100000");
    assert_eq!(broker.await_pairs(&output, 3), ["k=1", "k=100001", "k=100003"]);
    host.await_status("a running task", |it| it["tasks"][0]["phase"] == "running");
    host.stop();

    // A large batch, and one that has none after it.
    send_batch(&broker, &input, (200_000..201_000).map(|amount| amount.to_string()));
    send_batch(&broker, &input, ["4".into()]);
    send_batch(&broker, &input, ["300000", "1", "1"].map(String::from));
    overwrite(&broker, &input, "200000", "900000");
    overwrite(&broker, &input, "300000", "900000");
    let mut host = start(&job, &broker, "state", &["--accept-loss"]);
    host.await_caught_up();
    host.stop().says(&["offset 3", "going on without them"]);
    let _host = start(&job, &broker, "state", &[]);
    broker.produce(&input, [("k", "8")]);
    assert_eq!(broker.await_pairs(&output, 5)[3..], ["k=100007", "k=100015"]);
}

#[test]
fn lookups_wait_at_a_damaged_row_of_a_global_table() {
    let broker = own_broker();
    let job = Job::new(
        "[source.NAME-in]\n[source.NAME-rates]\nkind = 'global'\n[sink.NAME-out]\ninput = 's'\n\
         [step.s]\nop = 'join'\nleft = 'NAME-in'\nright = 'NAME-rates'\nbuiltin = 'pair'",
    );
    ["in", "rates", "out"].iter().for_each(|suffix| broker.create(&job.topic(suffix), 1, &[]));
    let rates = job.topic("rates");
    send_batch(&broker, &rates, ["1".into()]);
    let mut host = start(&job, &broker, "state", &[]);
    host.await_ready();
    host.signal("STOP");
    // Its fetch that is under way must end empty.
    std::thread::sleep(std::time::Duration::from_millis(500));
    send_batch(&broker, &rates, ["100000".into()]);
    overwrite(&broker, &rates, "100000", "900000");
    send_batch(&broker, &job.topic("in"), ["7".into()]);
    host.signal("CONT");
    host.await_status("the damage", |status| status.to_string().contains("is damaged"));
    overwrite(&broker, &rates, "900000", "100000");
    assert_eq!(broker.await_pairs(&job.topic("out"), 1), [r#"k={"left":7,"right":100000}"#]);
}

#[test]
fn a_changelog_that_is_truncated_and_grows_again_stops_its_task_on_any_host() {
    let broker = own_broker();
    let job = summing(&broker);
    let (input, output, changelog) = (job.topic("in"), job.topic("out"), job.topic("s-changelog"));
    let run_on = |count: usize, flags: &[&str]| {
        let mut host = start(&job, &broker, "state", flags);
        broker.produce(&input, [("k", "1")]);
        let total = broker.await_pairs(&output, count).pop().unwrap();
        host.await_caught_up();
        host.stop();
        total
    };
    run_on(1, &[]);
    let length = std::fs::metadata(broker.segment(&changelog)).unwrap().len();
    run_on(2, &[]);
    broker.kill();
    std::fs::File::options()
        .write(true)
        .open(broker.segment(&changelog))
        .unwrap()
        .set_len(length)
        .unwrap();
    broker.restart();
    // Offsets alone would now show nothing.
    let producer = broker.producer();
    (0..10).for_each(|_| producer.send(BaseRecord::<_, str>::to(&changelog).key("a")).unwrap());
    producer.flush(TIMEOUT).unwrap();
    for state_dir in ["state", "empty"] {
        let mut host = start(&job, &broker, state_dir, &[]);
        await_trouble(&mut host, &[&changelog, "truncated", "wasmill reset", "--accept-loss"]);
        host.stop();
    }
    assert_eq!(run_on(3, &["--accept-loss"]), "k=2");
    assert_eq!(run_on(4, &[]), "k=3");
    job.call("reset", &["--brokers", &broker.address, "--state-dir", "state", "--yes"]).succeeds();
    assert_eq!(run_on(9, &[]), "k=5");
}
