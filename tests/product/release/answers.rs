//! What each step of the fixtures' pipeline gives over the whole input, worked out as a batch.

use serde::Deserialize;
use serde_json::{Value, json};
use std::collections::{BTreeMap, BTreeSet};

/// From here on, the input only closes what is open. Its keys begin with `z`.
const CLOSING_TIME: i64 = 1_700_000_500_000;

#[derive(Clone, Deserialize)]
pub struct Record {
    pub topic: String,
    pub key: Value,
    pub value: Value,
    pub timestamp: i64,
    pub window: Option<Window>,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Deserialize)]
pub struct Window {
    pub start: i64,
    pub end: i64,
}

impl Record {
    /// The topic without the pipeline's name.
    fn part(&self) -> &str {
        &self.topic[super::PINNED.len() + 1..]
    }

    fn number(&self, field: &str) -> f64 {
        self.value[field].as_f64().unwrap()
    }
}

type Row = (Value, Option<Window>, Value);
type Records<'a> = [&'a Record];

/// By step: whether only the last value of each key counts, and its rows.
#[derive(Default)]
pub struct Answers(BTreeMap<String, (bool, Vec<Row>)>);

impl Answers {
    /// `tipped` has only the tips from `tips_from` on, since the others became dead letters.
    pub fn new(input: &[Record], tips_from: i64) -> Answers {
        let of = |part| input.iter().filter(|it| it.part() == part).collect::<Vec<_>>();
        let mut answers = Answers::default();
        answers.add_totals(&of, tips_from);
        answers.add_windows(&of("orders"), &of("clicks"));
        answers.add_lookups(&of);
        answers.add_pairs(&of("orders"), &of("payments"));
        answers.add_processes(&of("orders"), &of("alarms"));
        answers
    }

    /// A line for each row that is missing from the output, or should not be in it.
    pub fn differences(&self, output: &[Record]) -> String {
        let mut report = String::new();
        let is_known = |part| part == "dead-letters" || self.0.contains_key(part);
        assert!(output.iter().map(Record::part).all(is_known));
        for (step, (is_table, rows)) in &self.0 {
            let own = output.iter().filter(|record| record.part() == step);
            let found = own.map(|it| (it.key.clone(), it.window, it.value.clone()));
            let mut counts = BTreeMap::<_, i32>::new();
            for (lines, sign) in
                [(lines(rows.iter().cloned(), *is_table), -1), (lines(found, *is_table), 1)]
            {
                lines.into_iter().for_each(|line| *counts.entry(line).or_default() += sign);
            }
            for (line, count) in counts.into_iter().filter(|(_, count)| *count != 0) {
                report += &format!("{step}: {count:+} {line}\n");
            }
        }
        report
    }

    fn stream<'a>(&mut self, step: &str, rows: impl IntoIterator<Item = (&'a Record, Value)>) {
        let rows = rows.into_iter().map(|(record, value)| (record.key.clone(), None, value));
        self.0.insert(step.into(), (false, rows.collect()));
    }

    /// A row for each group of records that agree in `field`, or if that is empty in their key.
    fn table(&mut self, step: &str, all: &Records, field: &str, fold: impl Fn(&Records) -> Value) {
        let rows = groups(all, field).into_iter().map(|(key, own)| (key, None, fold(&own)));
        self.0.insert(step.into(), (true, rows.collect()));
    }

    fn add_totals<'a>(&mut self, of: &impl Fn(&'static str) -> Vec<&'a Record>, tips_from: i64) {
        let sum = |own: &Records, field| own.iter().map(|it| it.number(field)).sum::<f64>();
        let max = |own: &Records, field| own.iter().map(|it| it.number(field)).fold(0., f64::max);
        let (orders, mut tips) = (of("orders"), of("tips"));
        tips.retain(|tip| tip.value["amount"].is_number());
        let large = orders.iter().filter(|order| order.number("amount") >= 50.);
        self.stream("large", large.map(|&order| (order, order.value.clone())));
        // The version that knows the largest amount took over with part 2.
        let swap = super::records(&super::text_of("input-2.jsonl"))[0].timestamp;
        self.table("totals", &orders, "", |own| {
            let later = &own[own.partition_point(|order| order.timestamp < swap)..];
            json!({ "total": sum(own, "amount"), "largest": max(later, "amount") })
        });
        self.table("spent", &orders, "", |own| sum(own, "price").into());
        self.table("average", &orders, "", |own| (sum(own, "price") / own.len() as f64).into());
        self.table("dearest", &orders, "", |own| max(own, "price").into());
        self.table("per-device", &of("readings"), "", |own| own.len().into());
        let merged = [&orders[..], &tips].concat();
        self.table("regional", &merged, "region", |own| sum(own, "amount").into());
        tips.retain(|tip| tip.timestamp >= tips_from);
        self.table("tipped", &tips, "", |own| sum(own, "amount").into());
        self.table("credit", &rows(&of("customers")), "tier", |own| sum(own, "credit").into());
        let mut streaks = Vec::new();
        for (_, own) in groups(&orders, "") {
            let runs = own.chunk_by(|a, b| b.timestamp - a.timestamp < 6500);
            streaks.extend(runs.flat_map(|run| run.iter().copied().zip((1..).map(Value::from))));
        }
        self.stream("streak", streaks);
    }

    fn add_windows(&mut self, orders: &Records, clicks: &Records) {
        let hopping = |advance: i64| {
            move |times: &[i64]| {
                let starts = |time: &i64| {
                    let last = time - time % advance;
                    (0..20_000 / advance).map(move |back| last - back * advance)
                };
                times.iter().flat_map(starts).map(|start| (start, start + 20_000)).collect()
            }
        };
        let sliding = |times: &[i64]| {
            let around = |time: &i64| [(time - 10_000, *time), (time + 1, time + 10_001)];
            times.iter().flat_map(around).collect()
        };
        let sessions = |times: &[i64]| {
            times.chunk_by(|a, b| b - a <= 7000).map(|run| (run[0], run[run.len() - 1])).collect()
        };
        let tumbling = counts(orders, "", false, hopping(20_000));
        let mut rollup = BTreeMap::<_, u64>::new();
        for (_, window, count) in &tumbling {
            *rollup.entry(*window).or_default() += count.as_u64().unwrap();
        }
        let rollup = rollup.into_iter().map(|(window, sum)| (json!("[]"), window, sum.into()));
        self.0.insert("graced".into(), (true, counts(clicks, "user", false, hopping(20_000))));
        for (step, rows) in [
            ("tumbling", tumbling),
            ("hopping", counts(clicks, "user", false, hopping(10_000))),
            ("sliding", counts(orders, "", true, sliding)),
            ("session", counts(clicks, "user", true, sessions)),
            ("rollup", rollup.collect()),
        ] {
            self.0.insert(format!("{step}-closed"), (false, rows.clone()));
            self.0.insert(step.into(), (true, rows));
        }
    }

    fn add_lookups<'a>(&mut self, of: &impl Fn(&'static str) -> Vec<&'a Record>) {
        let as_of = |table, key: &Value, time| {
            let row = of(table).into_iter().rfind(|row| row.key == *key && row.timestamp <= time);
            row.map_or(Value::Null, |row| row.value.clone())
        };
        let pair = |left: &Record, table, field: &str, time| json!({ "left": left.value, "right": as_of(table, key_of(left, field), time) });
        for (step, stream, table, field) in [
            ("priced", "orders", "prices", "item"),
            ("placed", "orders", "regions", "region"),
            ("located", "readings", "devices", ""),
        ] {
            let join = |left| (left, pair(left, table, field, left.timestamp));
            self.stream(step, of(stream).into_iter().map(join));
        }
        let enrich = |order: &'a Record| {
            let mut value = order.value.clone();
            value["customer"] = as_of("customers", &order.key, order.timestamp);
            (order, value)
        };
        self.stream("known", of("orders").into_iter().map(enrich));
        let customers = rows(&of("customers"));
        self.table("tiered", &customers, "", |own| pair(own[0], "tiers", "tier", i64::MAX));
        self.table("both", &[customers, rows(&of("profiles"))].concat(), "", |own| {
            let [left, right] =
                ["customers", "profiles"].map(|it| as_of(it, &own[0].key, i64::MAX));
            json!({ "left": left, "right": right })
        });
    }

    fn add_pairs(&mut self, orders: &Records, payments: &Records) {
        let meet =
            |a: &Record, b: &Record| a.key == b.key && (a.timestamp - b.timestamp).abs() <= 4000;
        let mut pairs = Vec::new();
        for &order in orders {
            let mut own: Vec<_> =
                payments.iter().filter(|it| meet(order, it)).map(|it| &it.value).collect();
            own.extend(own.is_empty().then_some(&Value::Null));
            pairs.extend(own.iter().map(|it| (order, json!({ "left": order.value, "right": it }))));
        }
        let alone = payments.iter().filter(|it| !orders.iter().any(|order| meet(order, it)));
        pairs.extend(alone.map(|&it| (it, json!({ "left": null, "right": it.value }))));
        self.stream("paid", pairs);
    }

    fn add_processes(&mut self, orders: &Records, alarms: &Records) {
        let mut firsts: Vec<&Record> = Vec::new();
        for order in orders {
            let last = firsts.iter().rfind(|first| first.key == order.key);
            if last.is_none_or(|last| order.timestamp >= last.timestamp + 15_000) {
                firsts.push(order);
            }
        }
        self.stream("firsts", firsts.into_iter().map(|order| (order, order.value.clone())));
        self.stream("rung", alarms.iter().map(|&alarm| (alarm, alarm.value["set"].clone())));
    }
}

fn key_of<'a>(record: &'a Record, field: &str) -> &'a Value {
    if field.is_empty() { &record.key } else { &record.value[field] }
}

fn groups<'a>(records: &Records<'a>, field: &str) -> Vec<(Value, Vec<&'a Record>)> {
    let mut groups = BTreeMap::<_, (_, Vec<_>)>::new();
    for &record in records {
        let key = key_of(record, field);
        groups.entry(text(key)).or_insert((key.clone(), Vec::new())).1.push(record);
    }
    groups.into_values().collect()
}

/// What is left of a table's updates.
fn rows<'a>(updates: &Records<'a>) -> Vec<&'a Record> {
    let last = groups(updates, "").into_iter().map(|(_, own)| own[own.len() - 1]);
    last.filter(|row| !row.value.is_null()).collect()
}

/// For each window that is not empty, of those that `windows` makes of a key's timestamps.
fn counts(
    records: &Records,
    field: &str,
    has_end: bool,
    windows: impl Fn(&[i64]) -> BTreeSet<(i64, i64)>,
) -> Vec<Row> {
    let mut rows = Vec::new();
    for (key, own) in groups(records, field) {
        let times: Vec<_> = own.iter().map(|record| record.timestamp).collect();
        for (start, end) in windows(&times) {
            let count = times.iter().filter(|it| (start..end + i64::from(has_end)).contains(it));
            let count = Some(count.count()).filter(|&count| count > 0);
            rows.extend(count.map(|it| (key.clone(), Some(Window { start, end }), it.into())));
        }
    }
    rows
}

fn lines(rows: impl Iterator<Item = Row>, is_table: bool) -> Vec<String> {
    let rows = rows.filter(|(key, window, _)| {
        !key.as_str().is_some_and(|key| key.starts_with('z'))
            && window.is_none_or(|window| window.start < CLOSING_TIME)
    });
    let rows = rows.map(|(key, window, value)| {
        let key = key.as_str().map_or_else(|| text(&key), str::to_owned);
        let window = window.map(|Window { start, end }| format!("@{start}-{end}"));
        (key + &window.unwrap_or_default(), text(&value))
    });
    let line = |(key, value)| format!("{key}={value}");
    if !is_table {
        return rows.map(line).collect();
    }
    let mut last = BTreeMap::new();
    last.extend(rows);
    // A group that has lost all of its rows may be 0 or gone.
    last.into_iter().filter(|(_, it)| !["null", "0.000000"].contains(&&**it)).map(line).collect()
}

/// With fields in order, and numbers rounded, since the release added floats.
fn text(value: &Value) -> String {
    match value {
        Value::Number(number) => format!("{:.6}", number.as_f64().unwrap()),
        Value::Object(fields) => {
            let fields: BTreeSet<_> =
                fields.iter().map(|(name, value)| format!("{name}:{}", text(value))).collect();
            format!("{{{}}}", Vec::from_iter(fields).join(","))
        }
        other => other.to_string(),
    }
}
