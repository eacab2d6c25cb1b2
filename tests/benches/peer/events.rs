//! The input. Each event follows from its number alone, and times never go back.

use nexmark::EventGenerator;
use nexmark::config::NexmarkConfig;
use nexmark::event::{Event as Nexmark, EventType};
use std::ops::Range;

const BEGINNING: u64 = 1_700_000_000_000;
pub const USERS: u64 = 10_000;

pub struct Event {
    /// Which of the workload's sources it is for.
    pub source: usize,
    pub key: String,
    pub value: String,
    pub time: i64,
}

type Events = Box<dyn Iterator<Item = Event>>;

fn random(n: u64) -> fastrand::Rng {
    fastrand::Rng::with_seed(n.wrapping_mul(0x9e37_79b9_7f4a_7c15))
}

fn user(number: u64) -> String {
    format!("user-{number:07}")
}

/// About 115 bytes.
fn payment(n: u64, user: String, millis: u64) -> Event {
    let (mut random, at) = (random(!n), BEGINNING + millis);
    let (id, card, amount) =
        (1_000_000 + n, 4_000_000_000_000_000 + random.u64(..1 << 40), random.u32(100..10_000));
    let value = format!(
        r#"{{"id":{id},"user":"{user}","card":"{card}","amount":{amount},"currency":"EUR","at":{at}}}"#
    );
    Event { source: 0, key: user, value, time: at as i64 }
}

fn address(n: u64, key: String, millis: u64) -> Event {
    let country = ["DE", "FR", "IT", "NL", "SE"][random(n).usize(..5)];
    let value = format!(
        r#"{{"name":"Customer {n}","street":"{} Station Road","country":"{country}","tier":{}}}"#,
        n % 200,
        n % 3
    );
    Event { source: 1, key, value, time: (BEGINNING + millis) as i64 }
}

/// Each user once in no order, and then any of them.
pub fn payments<const KEYS: u64, const PER_MILLI: u64>(numbers: Range<u64>) -> Events {
    Box::new(numbers.map(|n| {
        let number = if n < KEYS { n * 1_000_003 % KEYS } else { random(n).u64(..KEYS) };
        payment(n, user(number), n / PER_MILLI)
    }))
}

/// With keys of 100 bytes, their counts take 332 MiB.
pub const DEVICES: u64 = 3_000_000;

pub fn payments_by_device(numbers: Range<u64>) -> Events {
    Box::new(payments::<DEVICES, 10>(numbers).map(|event| {
        let mut random = random(event.key["user-".len()..].parse().unwrap());
        let device: String = (0..87).map(|_| random.alphanumeric()).collect();
        Event { key: format!("{}/{device}", event.key), ..event }
    }))
}

pub fn payments_and_profiles(numbers: Range<u64>) -> Events {
    Box::new(numbers.map(|n| match n {
        ..USERS => address(n, user(n), 0),
        _ => payment(n, user(random(n).u64(..USERS)), n / 10),
    }))
}

/// Each is keyed by its order, which is shipped two seconds after it was paid.
pub fn payments_and_shipments(numbers: Range<u64>) -> Events {
    let order = |n: u64| format!("order-{:016x}", random(n).u64(..));
    Box::new(numbers.map(move |n| match n % 2 {
        0 => Event { key: order(n), ..payment(n, user(random(n).u64(..USERS)), n / 10) },
        _ => address(n, order(n.wrapping_sub(20_001)), n / 10),
    }))
}

/// Ten words each, from 10,000 that follow Zipf's law.
pub fn lines(numbers: Range<u64>) -> Events {
    Box::new(numbers.map(|n| {
        let mut random = random(n);
        let word = |_| format!("w{:x}", 10_000f64.powf(random.f64()) as u64 * 7919);
        let value = format!(r#"{{"text":"{}"}}"#, (0..10).map(word).collect::<Vec<_>>().join(" "));
        Event { source: 0, key: n.to_string(), value, time: (BEGINNING + n / 10) as i64 }
    }))
}

fn generator(kind: EventType, first: u64) -> EventGenerator {
    let config = NexmarkConfig { base_time: BEGINNING, ..NexmarkConfig::default() };
    EventGenerator::new(config).with_type_filter(kind).with_offset(first)
}

fn from_nexmark(event: Nexmark) -> Event {
    let (source, key, value) = match &event {
        Nexmark::Person(person) => (0, person.id, serde_json::to_string(person)),
        Nexmark::Auction(auction) => (1, auction.id, serde_json::to_string(auction)),
        Nexmark::Bid(bid) => (0, bid.auction, serde_json::to_string(bid)),
    };
    Event { source, key: key.to_string(), value: value.unwrap(), time: event.timestamp() as i64 }
}

pub fn bids(numbers: Range<u64>) -> Events {
    Box::new(generator(EventType::Bid, numbers.start).take(numbers.count()).map(from_nexmark))
}

/// Nexmark has three auctions after each person.
pub fn people_and_auctions(numbers: Range<u64>) -> Events {
    let people_before = numbers.start.div_ceil(4);
    let mut people = generator(EventType::Person, people_before);
    let mut auctions = generator(EventType::Auction, numbers.start - people_before);
    let next = move |n| if n % 4 == 0 { people.next() } else { auctions.next() };
    Box::new(numbers.filter_map(next).map(from_nexmark))
}
