//! A state over a store in memory, against a plain map.

#![allow(clippy::unwrap_used)]

use std::collections::BTreeMap;
use std::sync::Arc;
use wasmill_state::encoding::{end_of, with_number};
use wasmill_state::*;

const TOTALS: Descriptor = Descriptor::new(b'a', Shape::Values, Role::Results).of(Owner::BareKey);
const MEMBERS: Descriptor = Descriptor::new(b'm', Shape::Lists, Role::Members);
const WINDOWS: Descriptor = Descriptor::new(b'w', Shape::Timed, Role::Own).of(Owner::Keyed);
const ENTRY_BYTES_MAX: usize = 1000;

type Model = BTreeMap<Vec<u8>, Vec<u8>>;

fn open(store: &Arc<MemoryStore>) -> State {
    let schema = Schema::default().with([TOTALS, MEMBERS, WINDOWS]);
    let mut state = State::new(store.clone(), schema, ENTRY_BYTES_MAX);
    state.load_queues().unwrap();
    state
}

fn commit(state: &mut State, unstored: &mut WriteBatch) {
    state.queue_scheduled().unwrap();
    state.changes().for_each(|change| unstored.apply(&[], change));
    state.mark_committed();
}

fn commit_and_store(state: &mut State, store: &MemoryStore) {
    let mut batch = WriteBatch::default();
    commit(state, &mut batch);
    store.write(&batch).unwrap();
    state.mark_stored();
}

fn all_of(store: &MemoryStore) -> Model {
    store.scan(&[], &[u8::MAX], usize::MAX).unwrap().into_iter().collect()
}

/// What all keys of one range begin with, in any of the shapes.
fn any_range(random: &mut fastrand::Rng) -> Vec<u8> {
    let key = [&b""[..], b"a", b"a\0", b"a\0\0b", b"b"][random.usize(..5)];
    match random.u8(..4) {
        0 => vec![TOTALS.space],
        1 => [&[CELLS.space, key.len() as u8], key].concat(),
        2 => MEMBERS.key(0, key, None),
        _ => WINDOWS.key(0, key, None),
    }
}

#[test]
fn reads_and_scans_equal_a_map_through_undos_commits_and_evictions() {
    for seed in 0..100 {
        let (mut random, store) =
            (fastrand::Rng::with_seed(seed), Arc::new(MemoryStore::default()));
        let (mut state, mut model, mut unstored) =
            (open(&store), Model::new(), WriteBatch::default());
        let mut savepoint = None;
        state.assume_nothing_after(-1);
        for step in 0..600u32 {
            let range = any_range(&mut random);
            let key = with_number(&range, random.i64(0..12));
            match random.u8(..24) {
                0..8 => {
                    state.put(&key, &[&step.to_le_bytes()]).unwrap();
                    model.insert(key, step.to_le_bytes().into());
                }
                8..11 => {
                    state.delete(&key);
                    model.remove(&key);
                }
                11..14 => assert_eq!(
                    state.get(&key).unwrap(),
                    model.get(&key).map(Vec::as_slice),
                    "seed {seed}"
                ),
                14..18 => {
                    let (end, limit) = (end_of(&range), random.usize(1..8));
                    let expected = model.range(key.clone()..end.clone()).take(limit);
                    let expected: Entries =
                        expected.map(|(key, value)| (key.clone(), value.clone())).collect();
                    assert_eq!(state.scan(&key, &end, limit).unwrap(), expected, "seed {seed}");
                }
                18 => savepoint = Some((state.mark(), model.clone())),
                19 => {
                    let Some((mark, before)) = savepoint.take() else { continue };
                    state.roll_back(mark);
                    model = before;
                }
                turn => {
                    savepoint = None;
                    commit(&mut state, &mut unstored);
                    // The store lags behind some commits, and then an eviction must keep what it lacks.
                    if turn >= 22 {
                        store.write(&std::mem::take(&mut unstored)).unwrap();
                        state.mark_stored();
                        assert_eq!(all_of(&store), model, "seed {seed}");
                    }
                    state.evict();
                }
            }
        }
    }
}

#[test]
fn a_queue_gives_what_is_due_in_order_and_outlasts_a_restart() {
    let store = Arc::new(MemoryStore::default());
    let mut state = open(&store);
    for (due, order) in [(30, "a"), (10, "b"), (20, "c"), (10, "a"), (20, "gone")] {
        state.enqueue(Queue::DueLeft, due, order.as_bytes(), &[]).unwrap();
    }
    state.dequeue(Queue::DueLeft, 20, b"gone").unwrap();
    commit_and_store(&mut state, &store);
    let mut state = open(&store);
    let mut take = |now, limit| -> Vec<_> {
        let items = state.take_due(Queue::DueLeft, now, limit).unwrap().into_iter();
        items.map(|it| format!("{}{}", it.due, it.order.escape_ascii())).collect()
    };
    assert!(take(9, 10).is_empty());
    assert_eq!(take(25, 2), ["10a", "10b"]);
    assert_eq!(take(25, 2), ["20c"]);
    assert_eq!((state.next_due(Queue::DueLeft), state.next_due(Queue::DueRight)), (30, i64::MAX));
}

#[test]
fn entries_expire_when_they_are_due_and_a_lease_runs_from_the_last_touch() {
    let store = Arc::new(MemoryStore::default());
    let mut state = open(&store);
    for end in 1..=300 {
        let id = state.load(&with_number(&WINDOWS.key(0, b"k", None), end)).unwrap();
        state.set(id, &[b"window"]).unwrap();
        state.schedule_expiry(id, Queue::Expiry, end).unwrap();
    }
    state.put_own(b"atotal", b"1").unwrap();
    [0, 200].into_iter().for_each(|time| state.renew(Queue::Expiry, b"atotal", time, 100).unwrap());
    commit_and_store(&mut state, &store);
    let mut left_at = |now| {
        state.expire(Queue::Expiry, now, Some(100), usize::MAX).unwrap();
        commit_and_store(&mut state, &store);
        [WINDOWS, TOTALS].map(|it| all_of(&store).keys().filter(|key| key[0] == it.space).count())
    };
    assert_eq!([left_at(150), left_at(299), left_at(300)], [[150, 1], [1, 1], [0, 0]]);
    assert_eq!(all_of(&store), Model::new());
}

#[test]
fn an_entry_that_the_changelog_would_refuse_is_not_written() {
    let mut state = open(&Arc::default());
    let outcome = state.put(b"a", &[&[0; ENTRY_BYTES_MAX]]);
    assert!(matches!(outcome, Err(WriteError::TooLarge { bytes: 1001, limit: 1000 })));
    assert!(!state.is_dirty());
}

#[test]
fn the_phases_of_a_commit_follow_from_the_descriptors() {
    use WritePhase::*;
    let state = open(&Arc::default());
    let phase =
        |key: &[u8], value| WritePhase::of(state.schema(), Change { key, value, is_new: false });
    let keys = [b"a".into(), b"m".into(), Queue::DueLeft.key(1, &[]), Queue::Expiry.key(1, &[])];
    assert_eq!(
        keys.each_ref().map(|key| phase(key, Some(b""))),
        [Put, PutMember, Enqueue, Enqueue]
    );
    assert_eq!(
        keys.each_ref().map(|key| phase(key, None)),
        [Delete, Delete, DequeueDue, DequeueExpiry]
    );
}

#[test]
fn a_descriptor_finds_the_record_key_in_its_entries() {
    let (key, window) = (&b"a\0\0\xffb"[..], Window { start: 1, end: 256 });
    let stored = WINDOWS.key(1, key, Some(window));
    assert_eq!(WINDOWS.split_key(&stored).unwrap(), (key.into(), Some(window)));
    assert_eq!(WINDOWS.record_key(&stored).unwrap(), key);
    assert_eq!(TOTALS.record_key(b"akey").unwrap(), b"key");
    assert_eq!(MEMBERS.record_key(&MEMBERS.key(0, key, None)), None);
}

#[test]
#[should_panic(expected = "share a space")]
fn two_sorts_of_entry_cannot_share_a_space() {
    Schema::default().with([TOTALS, Descriptor::values(TOTALS.space)]);
}
