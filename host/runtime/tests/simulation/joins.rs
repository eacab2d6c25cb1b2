//! Joins over several partitions and repartitions, while hosts fail, against the answer over the whole input.

use crate::placement::read;
use crate::world::World;
use serde_json::{Value, json};
use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use wasmill_engine::Record;
use wasmill_formats::partition_of;
use wasmill_runtime::Clock;

const MACHINES: usize = 3;
const PARTITIONS: u32 = 3;
const ITEMS: usize = 5;
const PAID_WITHIN: i64 = 4;

/// Orders meet prices as of their time, and then their payments. Prices are joined to their makers.
/// Orders also meet their item's depot, by a join of tables, and how often the item has been ordered.
fn pipeline(seed: u64) -> String {
    let prices = ["", "key = '/item'"][seed as usize % 2];
    format!(
        "name = 'sim'\ncommit_interval = '20ms'\n\
         [source.orders]\nkey = '/id'\nquiet = '1d'\n[source.payments]\nkey = '/id'\nquiet = '1d'\n\
         [source.prices]\nkind = 'table'\n{prices}\n[source.makers]\nkind = 'table'\n\
         [step.priced]\nop = 'join'\ntype = 'left'\nleft = 'orders'\nright = 'prices'\non = '/item'\nbuiltin = 'pair'\n\
         [step.paid]\nop = 'join'\ntype = 'left'\nleft = 'priced'\nright = 'payments'\nbuiltin = 'pair'\n\
         window = {{ after = '{PAID_WITHIN}ms', grace = '0s' }}\n\
         [step.made]\nop = 'join'\nleft = 'prices'\nright = 'makers'\non = '/maker'\nbuiltin = 'pair'\n\
         [source.stock]\nkind = 'table'\n[source.depots]\nkind = 'table'\n\
         [step.stocked]\nop = 'join'\nleft = 'stock'\nright = 'depots'\non = ''\nbuiltin = 'pair'\n\
         [step.placed]\nop = 'join'\ntype = 'left'\nleft = 'orders'\nright = 'stocked'\non = '/item'\nbuiltin = 'pair'\n\
         [step.ordered]\nop = 'aggregate'\ninput = 'orders'\ngroup_by = '/item'\nbuiltin = 'count'\n\
         [step.ranked]\nop = 'join'\nleft = 'placed'\nright = 'ordered'\non = '/left/item'\nbuiltin = 'pair'\n\
         [sink.ranked]\ninput = 'ranked'\n[sink.paid]\ninput = 'paid'\n[sink.made]\ninput = 'made'"
    )
}

struct Shop {
    world: Arc<World>,
    /// Rows lie in any partition, and are found by a pointer.
    is_scattered: bool,
    time: i64,
    /// By item and time. They are fed ahead of the orders.
    prices: [BTreeMap<i64, Value>; ITEMS],
    makers: BTreeMap<String, Value>,
    /// By id: the order, and its payment if that came in time.
    orders: BTreeMap<i64, (Value, Value)>,
    /// Each item's depot and each depot's row, under their keys.
    stock: BTreeMap<String, Value>,
    /// By order: the item's depot with its row, and how many orders the item has had.
    ranks: BTreeMap<i64, (Value, usize)>,
}

impl Shop {
    fn feed(&self, topic: &str, key: &str, partition: Option<u32>, value: &Value, time: i64) {
        let partition = partition.or(Some(partition_of(key.as_bytes(), PARTITIONS)));
        let value = value.to_string();
        let (key, value) = (Some(key.as_bytes()), Some(value.as_bytes()));
        let record = Record { partition, time, key, value, ..Record::default() };
        self.world.log.feed(topic, &record).unwrap();
    }

    fn trade(&mut self) {
        let below = |end| self.world.below(end);
        let (item, anywhere) = (below(ITEMS), Some(below(PARTITIONS as usize) as u32));
        let (name, maker, choice, lead) =
            (format!("i{item}"), format!("m{}", below(2)), below(10), below(30));
        self.time += 1;
        let time = self.time;
        match choice {
            0 | 1 => {
                let last = self.prices[item].last_key_value().map_or(0, |(at, _)| *at);
                let from = (time + lead as i64).max(last + 1);
                let price = json!({"item": name, "maker": maker, "from": from});
                let key = if self.is_scattered { format!("{name}@{from}") } else { name };
                self.feed("prices", &key, None, &price, from);
                self.prices[item].insert(from, price);
            }
            2 => {
                self.feed("makers", &maker, None, &json!(time), time);
                self.makers.insert(maker, json!(time));
            }
            3 | 4 => {
                let unpaid = self.orders.iter().rev().take(3).filter(|(_, it)| it.1.is_null());
                let Some(id) = unpaid.map(|(id, _)| *id).min() else { return };
                let payment = json!({"id": id, "at": time});
                self.feed("payments", "any", anywhere, &payment, time);
                if time <= id + PAID_WITHIN {
                    self.orders.entry(id).and_modify(|order| order.1 = payment);
                }
            }
            5 | 6 => {
                let depot = format!("d{}", lead % 3);
                let (topic, key, row) = if choice == 5 {
                    ("stock", name, json!(depot))
                } else {
                    ("depots", depot, json!(time))
                };
                self.feed(topic, &key, None, &row, time);
                self.stock.insert(key, row);
            }
            _ => {
                let depot = self.stock.get(&name).and_then(|depot| {
                    Some(json!({"left": depot, "right": self.stock.get(depot.as_str()?)?}))
                });
                let earlier =
                    self.orders.values().filter(|it| it.0["left"]["item"] == name).count();
                self.ranks.insert(time, (json!(depot), earlier + 1));
                let order = json!({"id": time, "item": name});
                self.feed("orders", "any", anywhere, &order, time);
                let price = self.prices[item].range(..=time).next_back().map(|(_, price)| price);
                self.orders.insert(time, (json!({"left": order, "right": price}), Value::Null));
            }
        }
    }

    /// Records that meet nothing, and move every partition's clock past the orders.
    fn close(&self) {
        for partition in (0..PARTITIONS).map(Some) {
            let time = self.time + 2 * PAID_WITHIN;
            self.feed("orders", "any", partition, &json!({"id": "end", "item": "none"}), time);
            self.feed("payments", "any", partition, &json!({"id": "other"}), time);
        }
    }

    fn results(&self, topic: &str) -> Vec<(String, Option<Value>)> {
        let mut all = Vec::new();
        for index in 0..PARTITIONS {
            read(&self.world, topic, index, |record| {
                let value = record.value.map(|value| serde_json::from_slice(value).unwrap());
                all.push((String::from_utf8_lossy(record.key.unwrap()).into_owned(), value));
            });
        }
        all
    }

    /// Whether all has come out. What has come out of the streams' joins must be right at any time.
    fn is_complete(&self) -> bool {
        let mut due = self.orders.clone();
        for (id, pair) in self.results("paid") {
            let (order, payment) = due.remove(&id.parse().unwrap()).expect("each order once");
            assert_eq!(pair.unwrap(), json!({"left": order, "right": payment}));
        }
        let mut unranked = self.ranks.clone();
        for (id, pair) in self.results("ranked").into_iter().filter(|(id, _)| id != "end") {
            let (depot, rank) = unranked.remove(&id.parse().unwrap()).expect("each order once");
            let pair = pair.unwrap();
            assert_eq!(
                (&pair["left"]["right"], &pair["right"]),
                (&depot, &json!(rank)),
                "order {id}"
            );
        }
        let row = |(item, versions): (usize, &BTreeMap<i64, Value>)| {
            let (_, price) = versions.last_key_value()?;
            let maker = self.makers.get(price["maker"].as_str()?)?;
            Some((format!("i{item}"), Some(json!({"left": price, "right": maker}))))
        };
        let mut made: BTreeMap<_, _> = self.results("made").into_iter().collect();
        made.retain(|_, row| row.is_some());
        due.is_empty()
            && unranked.is_empty()
            && made == self.prices.iter().enumerate().filter_map(row).collect()
    }
}

pub fn run(seed: u64) {
    let world = World::new(seed, MACHINES, PARTITIONS, &[pipeline(seed)]);
    let mut shop = Shop {
        world: world.clone(),
        is_scattered: seed % 2 == 1,
        time: 0,
        prices: Default::default(),
        makers: BTreeMap::new(),
        orders: BTreeMap::new(),
        stock: BTreeMap::new(),
        ranks: BTreeMap::new(),
    };
    let start_all = || {
        (0..MACHINES).filter(|&it| world.is_off(it)).for_each(|it| world.start(it, 0, 2));
    };
    // So that no record is from the future.
    world.clock.millis.store(1000, Relaxed);
    world.calls_per_misfortune.store([600, 2500][world.below(2)], Relaxed);
    for _ in 0..2000 {
        match world.below(400) {
            0 => world.kill(world.below(MACHINES)),
            1..8 => start_all(),
            8..40 => shop.trade(),
            _ => world.step_one_thread(None),
        }
    }
    world.calls_per_misfortune.store(0, Relaxed);
    shop.close();
    let began = world.clock.elapsed();
    while !shop.is_complete() {
        start_all();
        (0..200).for_each(|_| world.step_one_thread(None));
        assert!((world.clock.elapsed() - began).as_secs() < 120, "the joins have stalled");
    }
}
