//! Whether two JSON texts mean the same.

use serde::Deserialize;
use serde_json::value::RawValue;
use std::collections::BTreeMap;
use wasmill_json::Number;

/// Below this, parts are compared as text.
const DEPTH_MAX: usize = 128;

/// Spacing, escapes and the order of fields do not count. Numbers go by their exact value.
pub fn is_same_json(a: &str, b: &str) -> bool {
    are_same(a.trim_ascii(), b.trim_ascii(), 0)
}

fn both<'a, T: Deserialize<'a>>(a: &'a str, b: &'a str) -> Option<(T, T)> {
    Some((serde_json::from_str(a).ok()?, serde_json::from_str(b).ok()?))
}

fn are_same(a: &str, b: &str, depth: usize) -> bool {
    let inner = |a: &RawValue, b: &RawValue| are_same(a.get(), b.get(), depth + 1);
    match a.as_bytes().first() {
        _ if a == b => true,
        _ if depth == DEPTH_MAX => false,
        Some(b'"') => {
            (a.contains('\\') || b.contains('\\'))
                && both::<String>(a, b).is_some_and(|(a, b)| a == b)
        }
        Some(b'[') => both::<Vec<&RawValue>>(a, b)
            .is_some_and(|(a, b)| a.len() == b.len() && a.iter().zip(&b).all(|(a, b)| inner(a, b))),
        Some(b'{') => both::<BTreeMap<String, &RawValue>>(a, b).is_some_and(|(a, b)| {
            a.len() == b.len() && a.iter().zip(&b).all(|(a, b)| a.0 == b.0 && inner(a.1, b.1))
        }),
        _ => a.parse::<Number>().is_ok_and(|a| b.parse() == Ok(a)),
    }
}
