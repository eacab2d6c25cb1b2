use super::*;
use std::time::Duration;

/// Processes `records` under ten kills, each at a random moment while input is arriving. Returns
/// how many changelog records each restart replayed.
fn run_with_kills(job: &Job, records: usize, keys: usize) -> Vec<u64> {
    const KILLS: usize = 10;
    let seed = std::env::var("WASMILL_TEST_SEED").map_or(7, |seed| seed.parse().unwrap());
    let mut random = fastrand::Rng::with_seed(seed);
    let mut replays = Vec::new();
    let mut host = job.start();
    for round in 0..KILLS {
        let share = records / KILLS;
        let slices: Vec<_> = (0..4).map(|slice| round * share + slice * share / 4).collect();
        std::thread::scope(|scope| {
            scope.spawn(|| {
                slices.iter().for_each(|&start| pay(job, start..start + share / 4, keys))
            });
            host.await_status("a commit", |status| status["records"]["read"] != 0);
            std::thread::sleep(Duration::from_millis(random.u64(0..250)));
            host.signal("KILL");
        });
        host.wait();
        host = job.spawn("state", &[]);
        replays.push(replayed(&host.await_ready()));
    }
    host.await_caught_up();
    host.stop();
    replays
}

#[test]
fn counts_have_no_gap_or_repeat_under_kill_9() {
    let (records, keys) = (200_000, 500);
    let job = aggregating(TOTAL, 4);
    let replays = run_with_kills(&job, records, keys);
    assert_counts(&broker().await_messages(&job.topic("out"), records), keys, 400);

    // At most the commits of two seconds and the one under way, each with every key and four offsets.
    let commit = keys as u64 + 4;
    assert!(replays.iter().all(|&replayed| replayed <= 22 * commit), "{replays:?}");
    std::fs::remove_dir_all(job.path("state")).unwrap();
    let mut host = job.start();
    assert!(replayed(&host.await_caught_up()) > replays.iter().max().unwrap() + commit);
    let totals = host.call(&["query", "s"]).succeeds().json();
    assert_eq!(
        totals.iter().map(|row| row["value"].as_u64().unwrap()).collect::<Vec<_>>(),
        vec![400; keys]
    );
    host.stop().says(&["0 read, 0 written"]);
}

#[test]
fn so_do_counts_behind_a_repartition() {
    let job = with_topics(&pipeline("", "key = '/user'", COUNT), 4);
    run_with_kills(&job, 40_000, 100);
    assert_counts(&broker().await_messages(&job.topic("out"), 40_000), 100, 400);
}

#[test]
fn at_least_once_loses_nothing_under_kill_9() {
    let job = with_topics(
        &pipeline("guarantee = 'at-least-once'", "", "builtin = 'count'\nemit = 'commit'"),
        4,
    );
    run_with_kills(&job, 40_000, 100);
    let messages = broker().consume(&job.topic("out"));
    let last: BTreeMap<_, u64> = messages
        .iter()
        .map(|message| (message.key_text(), message.value_text().parse().unwrap()))
        .collect();
    assert_eq!(last.len(), 100);
    assert!(last.values().all(|&count| count >= 400), "{last:?}");
    assert!(messages.len() < 20_000, "emit = \"commit\" sends one result per key and commit");
}

#[test]
fn a_host_that_wakes_after_its_session_is_fenced() {
    let job = aggregating(COUNT, 4);
    let mut first = job.start();
    let mut second = job.spawn("second", &[]);
    let has_tasks = |count| {
        move |status: &serde_json::Value| status["tasks"].as_array().unwrap().len() == count
    };
    second.await_status("half of the tasks", has_tasks(2));
    std::thread::scope(|scope| {
        scope.spawn(|| (0..10).for_each(|slice| pay(&job, slice * 2000..(slice + 1) * 2000, 100)));
        first.await_status("a commit", |status| status["records"]["read"] != 0);
        first.signal("STOP");
    });
    second.await_status("all tasks", has_tasks(4));
    second.await_caught_up();
    // The sleeper still holds records that the other has processed since.
    first.signal("CONT");
    pay(&job, 20_000..30_000, 100);
    second.await_status("half of the tasks again", has_tasks(2));
    first.await_caught_up();
    second.stop();
    first.await_status("all tasks", has_tasks(4));
    first.await_caught_up();
    first.stop();
    assert_counts(&broker().await_messages(&job.topic("out"), 30_000), 100, 300);
}
