//! How values compare. A text that holds a number or a moment is ordered as that, since decimals and times come as text.

use crate::value::{moment, numeral, truth};
use crate::{Outcome, Value, arithmetic};
use bigdecimal::num_bigint::Sign;
use std::cmp::Ordering;
use wasmill_formats::{Number, is_same_json};

/// Nothing if either is null.
#[inline]
pub(crate) fn compare(a: &Value, b: &Value) -> Outcome<Option<Ordering>> {
    fn both<T: Ord>(a: Option<T>, b: Option<T>) -> Option<Ordering> {
        Some(a?.cmp(&b?))
    }
    Ok(match (a, b) {
        (Value::Number(a), Value::Number(b)) => Some(a.cmp(b)),
        (Value::Null, _) | (_, Value::Null) => None,
        (Value::Text(a), Value::Text(b)) => both(numeral(a), numeral(b))
            .or_else(|| both(moment(a), moment(b)))
            .or_else(|| Some(a.cmp(b))),
        (Value::Time(..), _) | (_, Value::Time(..)) => {
            both(a.time()?.map(|it| it.0), b.time()?.map(|it| it.0))
        }
        (Value::Number(_), _) | (_, Value::Number(_)) => both(a.number()?, b.number()?),
        (Value::Bool(_), _) | (_, Value::Bool(_)) => both(a.truth()?, b.truth()?),
        _ => return Err(format!("{} and {} have no order", a.shown(), b.shown())),
    })
}

/// Nothing if either is null. Two texts are equal only letter for letter, so that `'007'` is not `'7'`.
#[inline]
pub(crate) fn equals(a: &Value, b: &Value) -> Outcome<Option<bool>> {
    Ok(Some(match (a, b) {
        (Value::Text(a), Value::Text(b)) => a == b,
        (Value::Number(a), Value::Number(b)) => a == b,
        _ if a.is_blank() || b.is_blank() => return Ok(None),
        (Value::Time(..), _) | (_, Value::Time(..)) => compare(a, b)? == Some(Ordering::Equal),
        (Value::Number(number), Value::Text(text)) | (Value::Text(text), Value::Number(number)) => {
            numeral(text) == Some(*number)
        }
        (Value::Bool(own), Value::Text(text)) | (Value::Text(text), Value::Bool(own)) => {
            truth(text) == Some(*own)
        }
        (Value::Json(a), Value::Json(b)) => is_same_json(a, b),
        _ => a == b,
    }))
}

/// The order of `min` and `max`. It is total, so that they do not depend on the order of the records.
#[inline]
pub(crate) fn rank(a: &Value, b: &Value) -> Ordering {
    match (a, b) {
        (Value::Number(a), Value::Number(b)) => a.cmp(b),
        (Value::Time(a, _), Value::Time(b, _)) => a.cmp(b),
        _ => sort_key(a, false).cmp(&sort_key(b, false)),
    }
}

/// Bytes that sort as the value does. None is the start of another. They are stored, in the index of a table's rows.
pub fn sort_key(value: &Value, is_descending: bool) -> Vec<u8> {
    let mut key = Vec::new();
    match value {
        Value::Null => key.push(0),
        Value::Bool(truth) => key.extend([1, u8::from(*truth)]),
        Value::Number(number) => push_number(&mut key, *number, 0),
        Value::Text(text) => {
            match (numeral(text), moment(text)) {
                (Some(number), _) => push_number(&mut key, number, 1),
                (_, Some(time)) => push_time(&mut key, time.as_nanosecond(), 1),
                _ => key.push(3),
            }
            push_text(&mut key, text);
        }
        Value::Time(time, _) => push_time(&mut key, i128::from(*time) * 1_000_000, 0),
        Value::Json(json) => {
            key.push(5);
            push_text(&mut key, json);
        }
    }
    if is_descending {
        invert(&mut key);
    }
    key
}

fn invert(bytes: &mut [u8]) {
    bytes.iter_mut().for_each(|byte| *byte = !*byte);
}

/// Its sign, the power of ten of its first digit, and its digits.
fn push_number(key: &mut Vec<u8>, number: Number, tie: u8) {
    let (coefficient, scale) = arithmetic::big(number).normalized().into_bigint_and_exponent();
    let digits = coefficient.magnitude().to_string();
    let power = (digits.len() as i64 - scale) as i16 ^ i16::MIN;
    let mut size = [&power.to_be_bytes(), digits.as_bytes(), &[0]].concat();
    let sign = match coefficient.sign() {
        Sign::Minus => {
            invert(&mut size);
            0
        }
        Sign::NoSign => 1,
        Sign::Plus => 2,
    };
    key.extend([2, sign].into_iter().chain(size).chain([tie]));
}

fn push_time(key: &mut Vec<u8>, nanos: i128, tie: u8) {
    key.extend([4].into_iter().chain((nanos ^ i128::MIN).to_be_bytes()).chain([tie]));
}

/// UTF-8 has no byte of 255, so each can move up by one and leave 0 for the end.
fn push_text(key: &mut Vec<u8>, text: &str) {
    key.extend(text.bytes().map(|byte| byte + 1).chain([0]));
}
