//! Inputs that gain partitions.

use super::*;
use crate::support::{eventually, sorted};

const MOVED: &str = "state has moved";

pub(super) fn grow(topic: &str, count: usize) {
    let growth = [rdkafka::admin::NewPartitions::new(topic, count)];
    // No answer comes once the client is dropped.
    let admin = broker().admin();
    let done = admin.create_partitions(&growth, &Default::default());
    futures_executor::block_on(done).unwrap().remove(0).unwrap();
    eventually(
        || format!("{topic} does not have {count} partitions"),
        || (broker().bounds(topic).len() == count).then_some(()),
    );
}

/// As a Java producer does that takes the topic to have so many partitions.
fn placed(key: usize, count: u32, value: String, time: i64) -> (i32, String, String, i64) {
    let key = format!("u{key}");
    (wasmill_formats::partition_of(key.as_bytes(), count) as i32, key, value, time)
}

fn by_key(messages: &[Message]) -> BTreeMap<&str, Vec<&str>> {
    let mut all = BTreeMap::<_, Vec<_>>::new();
    messages.iter().for_each(|it| all.entry(it.key_text()).or_default().push(it.value_text()));
    all
}

const EVERYTHING: &str = "[kafka]\n'session.timeout.ms' = 6000
[source.in]\ntopic = 'NAME-in'\n[source.right]\ntopic = 'NAME-right'
[step.latest]\nop = 'aggregate'\ninput = 'in'\nbuiltin = 'sum'\nconfig.field = '/n'
[step.windows]\nop = 'aggregate'\ninput = 'in'\nbuiltin = 'count'\nemit = 'close'
window = { type = 'tumbling', size = '10s', grace = '0s' }
[step.pairs]\nop = 'join'\nleft = 'in'\nright = 'right'\nbuiltin = 'pair'\nwindow = { before = '0s', after = '0s', grace = '0s' }
[step.alarms]\nop = 'process'\ninput = 'right'\nplugin = \"@alarm\"\noutputs = ['wall']
[sink.NAME-out]\ninput = 'latest'\n[sink.NAME-windows]\ninput = 'windows'
[sink.NAME-pairs]\ninput = 'pairs'\n[sink.NAME-rung]\ninput = 'alarms'";

#[test]
fn inputs_grow_from_4_to_6_to_12_under_load_and_every_key_keeps_its_state_and_its_order() {
    const KEYS: usize = 60;
    let job = with_old_records(EVERYTHING, 4);
    let [input, right] = ["in", "right"].map(|it| job.topic(it));
    for topic in ["right", "windows", "pairs", "rung"] {
        broker().create(&job.topic(topic), 4, FOR_EVER);
    }
    let mut hosts = vec![job.start(), job.spawn("other", &[])];
    // One producer has the even keys, and another the odd ones.
    let mut round = 0;
    let mut write = |rounds: i64, counts: [u32; 2]| {
        let all = || (round..round + rounds).flat_map(|n| (0..KEYS).map(move |key| (n, key)));
        let record =
            |(n, key): (i64, usize), value| placed(key, counts[key % 2], value, 10_000 + n * 1000);
        broker().place(&input, all().map(|it| record(it, format!(r#"{{"n":{}}}"#, it.0))));
        let set = |n| format!(r#"{{"set":{}}}"#, 15_500 + n * 1000);
        broker().place(&right, all().map(|it| record(it, set(it.0))));
        round += rounds;
        round
    };
    write(15, [4, 4]);
    broker().await_messages(&job.topic("out"), 15 * KEYS);
    for (old, new) in [(4, 6), (6, 12)] {
        write(7, [old, old]);
        [&input, &right].into_iter().for_each(|topic| grow(topic, new as usize));
        write(9, [old, old]);
        write(9, [new, old]);
        if new == 12 {
            hosts.pop();
            hosts.push(job.spawn("other", &[]));
        }
        let rounds = write(5, [new, old]) as usize;
        broker().await_messages(&job.topic("out"), rounds * KEYS);
        write(5, [new, old]);
        write(5, [new, new]);
    }
    let rounds = write(25, [12, 12]);
    let consume =
        |topic: &str, each: i64| broker().await_messages(&job.topic(topic), KEYS * each as usize);
    let expect = |messages: Vec<Message>, each: Vec<String>| {
        let all = by_key(&messages);
        assert_eq!(all.len(), KEYS);
        all.iter().for_each(|(key, values)| assert_eq!(*values, each, "for {key}"));
    };
    expect(consume("out", rounds), (0..rounds).map(|n| (n * (n + 1) / 2).to_string()).collect());
    let window = |n| format!(r#"{{"start":{n}0000,"end":{}0000,"value":10}}"#, n + 1);
    expect(consume("windows", rounds / 10 - 1), (1..rounds / 10).map(window).collect());
    expect(
        consume("rung", rounds - 6),
        (0..rounds - 6).map(|n| (15_500 + n * 1000).to_string()).collect(),
    );
    let pairs = consume("pairs", rounds);
    let pairs = sorted(pairs.iter().map(|it| (it.key_text(), it.timestamp)));
    assert!(pairs.windows(2).all(|it| it[0] != it[1]) && pairs.len() == KEYS * rounds as usize);
    assert_eq!(broker().consume(&job.topic("dead-letters")).len(), 0);
    assert!(hosts.iter_mut().all(|host| !host.has_ended() && !host.log().contains("as they come")));
}

#[test]
fn producers_that_take_turns_at_a_key_with_different_counts_stop_nothing() {
    let job = with_old_records(&pipeline("", "", COUNT), 4);
    job.start().stop();
    grow(&job.topic("in"), 6);
    let all =
        (0..20).flat_map(|n| (0..50).map(move |key| placed(key, [6, 4][n % 2], "1".into(), 1000)));
    broker().place(&job.topic("in"), all);
    let mut host = job.start();
    assert_counts(&broker().await_messages(&job.topic("out"), 1000), 50, 20);
    host.await_log("as they come");
}

#[test]
fn a_step_whose_cells_cannot_move_keeps_its_partitions_and_gets_the_new_ones_records() {
    let step = "plugin = \"@probe\"\nconfig.greeting = 'hi'";
    let job = with_topics(&pipeline("", "", step).replace("'aggregate'", "'process'"), 1);
    let visit = |count, page: &str| {
        let place = |n| {
            let key = format!("user{n}");
            let partition = wasmill_formats::partition_of(key.as_bytes(), count) as i32;
            (partition, key, format!("\"{page}\""), defaults::now())
        };
        broker().place(&job.topic("in"), (1..=5).map(place));
    };
    let mut host = job.start();
    visit(1, "home");
    broker().await_messages(&job.topic("out"), 5);
    grow(&job.topic("in"), 3);
    visit(3, "cart");
    host.await_log(MOVED);
    let all = broker().await_messages(&job.topic("out"), 10);
    assert!(
        by_key(&all).values().all(|it| it[1] == r#"[2,["cart","home"]]"#),
        "{:?}",
        by_key(&all)
    );
    host.await_log("write the new number as the step's `partitions`");
}

#[test]
fn a_global_table_is_loaded_afresh() {
    let job = with_topics(
        "[source.in]\ntopic = 'NAME-in'\n[source.all]\ntopic = 'NAME-all'\nkind = 'global'\n\
         [step.s]\nop = 'join'\nleft = 'in'\nright = 'all'\nbuiltin = 'pair'\n[sink.NAME-out]\ninput = 's'",
        1,
    );
    broker().create(&job.topic("all"), 1, &[]);
    let mut host = job.start();
    grow(&job.topic("all"), 2);
    broker().place(&job.topic("all"), [(1, "a".into(), "7".into(), defaults::now())]);
    host.until("the new partition's row", |_| {
        broker().produce(&job.topic("in"), [("a", "1")]);
        broker().consume(&job.topic("out")).pop()
    });
}

#[test]
fn a_lookup_misses_no_row_in_a_new_partition_of_a_table_that_another_task_reads() {
    let job = with_topics(
        "threads = 4\n[source.in]\ntopic = 'NAME-in'\n[source.all]\ntopic = 'NAME-all'\nkind = 'table'\nrepartition = true\n\
         [step.s]\nop = 'join'\nleft = 'in'\nright = 'all'\nbuiltin = 'pair'\ntype = 'left'\n[sink.NAME-out]\ninput = 's'",
        1,
    );
    broker().create(&job.topic("all"), 1, &[]);
    let _host = job.start();
    grow(&job.topic("all"), 2);
    broker().place(&job.topic("all"), [(1, "a".into(), "7".into(), defaults::now())]);
    broker().produce(&job.topic("in"), [("a", "1")]);
    assert_eq!(broker().await_pairs(&job.topic("out"), 1), [r#"a={"left":1,"right":7}"#]);
}

#[test]
fn topics_that_the_user_has_to_create_keep_their_names_until_they_are_there() {
    let job = aggregating(COUNT, 1);
    pay(&job, 0..4, 4);
    let mut host = job.start();
    host.await_caught_up();
    host.stop();
    job.edit(&pipeline("[topics]\ncreate = false", "", COUNT));
    grow(&job.topic("in"), 2);
    let mut host = job.spawn("state", &[]);
    host.await_log("s.e1-changelog with 2 partition(s)");
    host.until("a second attempt", |it| {
        (it.log().matches("the job pauses").count() > 1).then_some(())
    });
    for store in ["in", "s"] {
        let settings = [("cleanup.policy", "compact"), ("unclean.leader.election.enable", "false")];
        broker().create(&job.topic(&format!("{store}.e1-changelog")), 2, &settings);
    }
    host.await_log(MOVED);
    pay(&job, 0..4, 4);
    assert_counts(&broker().await_messages(&job.topic("out"), 8), 4, 2);
}

const SUM: &str = "builtin = 'sum'\nconfig.field = '/n'";

/// Each key has had the records 0, 1, 2… up to `each`.
#[track_caller]
fn assert_in_order(job: &Job, keys: std::ops::Range<usize>, all_keys: usize, each: usize) {
    let sums: Vec<_> = (0..each).map(|n| (n * (n + 1) / 2).to_string()).collect();
    let messages = broker().await_messages(&job.topic("out"), each * all_keys);
    let all = by_key(&messages);
    keys.for_each(|key| assert_eq!(all[&*format!("u{key}")], sums, "for u{key}"));
}

fn numbered(key: usize, count: u32, n: usize) -> (i32, String, String, i64) {
    placed(key, count, format!(r#"{{"n":{n}}}"#), 1000 + n as i64)
}

/// From 4 to 6 to 8 takes some keys back to their first partition.
#[test]
fn a_job_that_has_missed_two_growths_keeps_each_keys_order() {
    const KEYS: usize = 200;
    let job = with_old_records(&pipeline("", "", SUM), 4);
    job.start().stop();
    for (era, count) in [4, 6, 8].into_iter().enumerate() {
        if count > 4 {
            grow(&job.topic("in"), count as usize);
        }
        let all = (era * 10..era * 10 + 10).flat_map(|n| (0..KEYS).map(move |key| (n, key)));
        broker().place(&job.topic("in"), all.map(|(n, key)| numbered(key, count, n)));
    }
    let _host = job.start();
    assert_in_order(&job, 0..KEYS, KEYS, 30);
}

/// One producer has the even keys, and changes over before the other has begun. The first few are written in turns.
#[test]
fn more_moved_keys_than_fit_in_memory_keep_their_order_beside_keys_that_have_none() {
    const KEYS: usize = 40_000;
    const IN_TURNS: usize = 50;
    let job = with_old_records(&pipeline("memory = '16MiB'", "", SUM), 4);
    job.start().stop();
    grow(&job.topic("in"), 6);
    let in_turns =
        [6, 4].into_iter().zip(0..).flat_map(|it| (0..IN_TURNS).map(move |key| (key, it)));
    broker().place(&job.topic("in"), in_turns.map(|(key, (count, n))| numbered(key, count, n)));
    for producer in 0..2 {
        for (count, n) in [(4, 0), (6, 1)] {
            let own = (IN_TURNS..KEYS).filter(|key| key % 2 == producer);
            broker().place(&job.topic("in"), own.map(|key| numbered(key, count, n)));
        }
    }
    let mut host = job.start();
    assert_in_order(&job, IN_TURNS..KEYS, KEYS, 2);
    host.await_log("as they come");
}
