//! A state over a store in memory, against a plain map.

#![allow(clippy::unwrap_used)]

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use wasmill_state::encoding::{end_of, with_number};
use wasmill_state::*;

const TOTALS: Descriptor = Descriptor::new(b'a', Shape::Values, Role::Results).of(Owner::BareKey);
const MEMBERS: Descriptor = Descriptor::new(b'm', Shape::Lists, Role::Members);
const WINDOWS: Descriptor = Descriptor::new(b'w', Shape::Timed, Role::Own).of(Owner::Keyed);
const ENTRY_BYTES_MAX: usize = 1000;

type Model = BTreeMap<Vec<u8>, Vec<u8>>;

fn open(store: &Arc<MemoryStore>) -> State {
    let schema = Schema::default().with([TOTALS, MEMBERS, WINDOWS, PACKS]);
    let mut state = State::new(store.clone(), schema, ENTRY_BYTES_MAX);
    state.open().unwrap();
    state
}

fn commit(state: &mut State, unstored: &mut WriteBatch) {
    state.prepare_commit().unwrap();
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
        for step in 0..1500u32 {
            let range = any_range(&mut random);
            let key = with_number(&range, random.i64(0..12));
            match random.u8(..24) {
                0..8 => {
                    // With a header and without, and now and then too large to be compacted.
                    let header = &encoding::header(step % 300)[..random.usize(..2) * 5];
                    let value =
                        [header, &step.to_le_bytes().repeat([0, 1, 1, 70][random.usize(..4)])]
                            .concat();
                    state.put(&key, &[&value]).unwrap();
                    model.insert(key, value);
                }
                8..11 => {
                    state.delete(&key);
                    model.remove(&key);
                }
                11 => state.prefetch(&[&key, &with_number(&range, 3), &key]).unwrap(),
                12..14 => assert_eq!(
                    state.get(&key).unwrap(),
                    model.get(&key).map(Vec::as_slice),
                    "seed {seed}"
                ),
                // A space that has been scanned is compacted less, so some seeds begin without.
                14..18 if step < seed as u32 * 5 => {}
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
                    match random.u8(..8) {
                        0..4 => state.preload().unwrap(),
                        4..7 => state.compact(),
                        _ if seed % 2 == 0 => state.evict(),
                        _ if unstored.is_empty() => state = open(&store),
                        _ => {}
                    }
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

/// Counts the lookups that reach it.
#[derive(Default)]
struct Counting(MemoryStore, AtomicUsize);

impl Committed for Counting {
    fn get(&self, key: &[u8]) -> Result<Option<Vec<u8>>, StoreError> {
        self.1.fetch_add(1, Relaxed);
        self.0.get(key)
    }

    fn scan(&self, start: &[u8], end: &[u8], limit: usize) -> Result<Entries, StoreError> {
        self.0.scan(start, end, limit)
    }

    fn snapshot(self: Arc<Self>) -> Result<Arc<dyn Committed>, StoreError> {
        Ok(self)
    }
}

#[test]
fn small_entries_take_little_more_than_their_bytes_and_need_no_lookup_once_all_are_in_memory() {
    const KEYS: usize = 20_000;
    let store = Arc::new(Counting::default());
    let open = || State::new(store.clone(), Schema::default().with([TOTALS]), ENTRY_BYTES_MAX);
    let key = |number: usize| format!("auser-{number:07}").into_bytes();
    let value = |number: usize| [&encoding::header(1)[..], b"123", &number.to_le_bytes()].concat();
    let mut state = open();
    (0..KEYS).for_each(|number| state.put(&key(number), &[&value(number)]).unwrap());
    commit_and_store(&mut state, &store.0);
    state.compact();
    assert!(state.bytes() < KEYS * 33, "{} bytes each", state.bytes() / KEYS);

    let mut state = open();
    let read = |state: &mut State, numbers: std::ops::Range<usize>| {
        for number in numbers {
            let expected = (number < KEYS).then(|| value(number));
            assert_eq!(state.get_owned(&key(number)).unwrap(), expected);
        }
        store.1.swap(0, Relaxed)
    };
    assert_eq!(read(&mut state, 0..400), 400);
    state.preload().unwrap();
    assert_eq!(read(&mut state, 0..KEYS * 2), 0);
    state.compact();
    state.evict();
    let evicted = read(&mut state, 0..KEYS);
    assert!((KEYS / 32..KEYS / 8).contains(&evicted), "{evicted}");
}

#[test]
fn timed_rows_equal_a_list_through_undos_spills_expiry_and_restarts() {
    let mut spaces = std::collections::BTreeSet::new();
    for seed in 0..60 {
        let (mut random, store) =
            (fastrand::Rng::with_seed(seed), Arc::new(MemoryStore::default()));
        let span = [1, 300, 5000][random.usize(..3)];
        let (mut state, mut scan) = (open(&store), RowScan::default());
        let (mut model, mut savepoint, mut clock) = (Vec::new(), None, 0);
        for serial in 0..1200 {
            let keyed =
                WINDOWS.key(random.usize(..2), [&b""[..], b"a\0", b"b"][random.usize(..3)], None);
            let (key, time) =
                (RowsKey { keyed: &keyed, span }, clock + random.i64(1..40) * (span / 8 + 1));
            match random.u8(..40) {
                0..22 => {
                    let value = vec![
                        serial as u8;
                        if seed % 3 == 0 && random.u8(..9) == 0 { 200 } else { 3 }
                    ];
                    state
                        .append(key, TimedRow { time, serial, value: &value }, Queue::Expiry, time)
                        .unwrap();
                    model.push((time, serial, value, keyed));
                }
                22..35 => {
                    let (times, mut found) = (time..=time + span - 1, Vec::new());
                    scan.begin(&state, key, times.clone());
                    while let Some(row) = scan.next(&mut state).unwrap() {
                        found.push((row.time, row.serial, row.value.to_vec(), keyed.clone()));
                    }
                    let mut expected = model.clone();
                    expected.retain(|row| row.3 == keyed && times.contains(&row.0));
                    expected.sort();
                    assert_eq!(found, expected, "seed {seed}");
                }
                35 => savepoint = Some((state.mark(), model.len())),
                36 => {
                    let Some((mark, rows)) = savepoint.take() else { continue };
                    state.roll_back(mark);
                    model.truncate(rows);
                }
                _ => {
                    (savepoint, clock) = (None, clock + random.i64(0..=span / 4 + 1));
                    state.prepare_commit().unwrap();
                    state.expire(Queue::Expiry, clock, None, usize::MAX).unwrap();
                    commit_and_store(&mut state, &store);
                    match random.u8(..8) {
                        0 => state = open(&store),
                        1..3 => (0..3).for_each(|_| state.evict()),
                        _ => {}
                    }
                }
            }
        }
        commit_and_store(&mut state, &store);
        spaces.extend(all_of(&store).keys().map(|key| key[0]).filter(|_| seed % 3 > 0));
        state.expire(Queue::Expiry, DUE_MAX, None, usize::MAX).unwrap();
        commit_and_store(&mut state, &store);
        assert_eq!(all_of(&store), Model::new(), "seed {seed}");
    }
    assert!(spaces.contains(&PACKS.space) && spaces.contains(&WINDOWS.space), "none has spilled");
}

#[test]
fn rows_beyond_memory_are_spilled_faster_than_they_come_and_while_they_are_loaded() {
    const BYTES_MAX: usize = 2 << 20;
    let store = Arc::new(MemoryStore::default());
    let open = || {
        let mut state =
            State::new(store.clone(), Schema::default().with([WINDOWS, PACKS]), 1 << 20);
        state.open().unwrap();
        state
    };
    let keyed = |serial: i64| WINDOWS.key(0, &serial.to_be_bytes(), None);
    let add = |state: &mut State, serials: std::ops::Range<i64>| {
        for serial in serials {
            let row = TimedRow { time: 0, serial, value: &[0; 2000] };
            state
                .append(RowsKey { keyed: &keyed(serial), span: 1 }, row, Queue::Expiry, 1)
                .unwrap();
        }
    };
    let make_room = |state: &mut State| {
        assert!(state.bytes() < BYTES_MAX * 5, "{}", state.bytes());
        commit_and_store(state, &store);
        while state.evictable_bytes() > BYTES_MAX {
            state.evict();
        }
    };
    let mut state = open();
    add(&mut state, 0..10_000);
    commit_and_store(&mut state, &store);
    let mut state = open();
    while state.is_loading() {
        make_room(&mut state);
        state.load_more().unwrap();
    }
    for first in (10_000..20_000).step_by(500) {
        add(&mut state, first..first + 500);
        make_room(&mut state);
    }
    let mut scan = RowScan::default();
    for serial in (0..20_000).step_by(37) {
        scan.begin(&state, RowsKey { keyed: &keyed(serial), span: 1 }, 0..=0);
        assert_eq!(scan.next(&mut state).unwrap().map(|row| row.serial), Some(serial));
        assert_eq!(scan.next(&mut state).unwrap(), None);
    }
}

/// What a cleaner may do to the start of a changelog: keep each key's last record, and drop tombstones.
fn compact(log: &mut Vec<(Vec<u8>, Option<Vec<u8>>)>, length: usize) {
    let rest = log.split_off(length);
    let last: BTreeMap<_, _> = log.iter().chain(&rest).map(|it| it.0.clone()).zip(0..).collect();
    let mut index = 0..;
    log.retain(|(key, value)| index.next() == Some(last[key]) && value.is_some());
    log.extend(rest);
}

fn replay(log: &[(Vec<u8>, Option<Vec<u8>>)], store: &MemoryStore, records_per_write: usize) {
    let mut unpacker = Unpacker::default();
    for records in log.chunks(records_per_write) {
        let mut batch = WriteBatch::default();
        for (key, value) in records {
            let entry = (&key[..], value.as_deref());
            unpacker.apply(entry, store, |key, value| batch.set(&[key], value)).unwrap();
        }
        store.write(&batch).unwrap();
        unpacker.mark_stored();
    }
}

#[test]
fn packed_windows_come_back_from_any_compaction_of_their_changelog_and_expire_from_it() {
    let mut sorts = std::collections::BTreeSet::new();
    for seed in 0..60 {
        let mut random = fastrand::Rng::with_seed(seed);
        let (store, standby) = (Arc::new(MemoryStore::default()), MemoryStore::default());
        let segmenting = Segmenting { span: random.i64(1..6), lasts: random.i64(0..8) };
        let open = || {
            let mut state = open(&store);
            state.set_segmenting(Some(segmenting));
            state
        };
        let (mut state, mut model, mut log, mut clock) = (open(), Model::new(), Vec::new(), 0);
        let mut unstored = WriteBatch::default();
        for round in 0..=150 {
            for _ in 0..random.usize(..12) {
                let end = clock + random.i64(2..9);
                let window = Window { start: end - random.i64(0..2), end };
                let key = WINDOWS.key(0, [&b"a"[..], b"a\0b"][random.usize(..2)], Some(window));
                let id = state.load(&key).unwrap();
                assert_eq!(state.value(id).map(|it| &it[5..]), model.get(&key).map(Vec::as_slice));
                if random.u8(..6) == 0 {
                    state.unset(id);
                    model.remove(&key);
                    continue;
                }
                let value = vec![random.u8(..3); if random.u8(..20) == 0 { 300 } else { 2 }];
                state.put_own(&key, &value).unwrap();
                state.schedule_expiry(id, Queue::Expiry, end + segmenting.lasts).unwrap();
                model.insert(key, value);
            }
            clock += if round == 150 { 100 } else { random.i64(0..9) / 7 };
            state.prepare_commit().unwrap();
            state.expire(Queue::Expiry, clock, None, usize::MAX).unwrap();
            let changes =
                state.logged_changes().filter(|it| it.value.is_some() && !it.is_new).count();
            state.pack_windows().unwrap();
            assert!(state.changes_made() >= changes, "expiry would fall behind");
            // As in a rebalance, when a commit is prepared and then put off.
            if round < 150 && random.u8(..8) == 0 {
                continue;
            }
            let before = log.len();
            log.extend(
                state.logged_changes().map(|it| (it.key.to_vec(), it.value.map(<[u8]>::to_vec))),
            );
            sorts
                .extend(log[before..].iter().map(|(key, value)| (key[0], key[1], value.is_some())));
            replay(&log[before..], &standby, 3);
            commit(&mut state, &mut unstored);
            if round < 150 && random.bool() {
                continue;
            }
            store.write(&std::mem::take(&mut unstored)).unwrap();
            state.mark_stored();
            // An expiry may be queued a moment late.
            let is_needed = |key: &Vec<u8>| {
                let end = || encoding::window_of(key).unwrap().end as u64;
                key[0] != WINDOWS.space
                    || end().next_multiple_of(segmenting.span as u64) as i64 + segmenting.lasts
                        > clock
            };
            let needed = |store: &MemoryStore| -> Model {
                all_of(store).into_iter().filter(|it| is_needed(&it.0)).collect()
            };
            model.retain(|key, _| is_needed(key));
            let windows = needed(&store).into_iter().filter(|(key, _)| key[0] == WINDOWS.space);
            let windows: Model = windows.map(|(key, value)| (key, value[5..].to_vec())).collect();
            assert_eq!(windows, model, "seed {seed}");
            let (restored, length) = (MemoryStore::default(), random.usize(..=log.len()));
            compact(&mut log, length);
            replay(&log, &restored, random.usize(1..200));
            assert_eq!(
                [needed(&restored), all_of(&standby)],
                [needed(&store), all_of(&store)],
                "seed {seed}"
            );
            match random.u8(..6) {
                0 => state = open(),
                1 => state.compact(),
                2 => (0..3).for_each(|_| state.evict()),
                _ => {}
            }
        }
        let length = log.len();
        compact(&mut log, length);
        assert_eq!((log, all_of(&store)), Default::default(), "seed {seed}");
    }
    for has_value in [true, false] {
        assert!(sorts.contains(&(WINDOWS.space, 0, has_value)), "none has a record of its own");
        assert!(
            sorts.contains(&(b'q', Queue::WindowPacks as u8, has_value)),
            "none has been packed"
        );
    }
}
