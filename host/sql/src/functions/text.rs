//! Places and lengths count characters, from 1.

use super::signature::{Arguments, Function};
use crate::value::Type::{self, Text, Whole};
use crate::value::check_length;
use crate::{Outcome, Value};

const ONE: &[Type] = &[Text];
const TWO: &[Type] = &[Text, Text];
const THREE: &[Type] = &[Text, Text, Text];
/// A match takes as many steps for each character of the text, at worst. So does a trim.
const PATTERN_BYTES_MAX: usize = 1000;

pub(super) static ALL: &[Function] = &[
    Function::new(&["||"], TWO, concat),
    Function::new(&["concat"], ONE, concat).variadic().taking_null(),
    Function::new(&["as text"], ONE, |it| text(it.text(0))),
    Function::new(&["upper", "ucase"], ONE, |it| Ok(it.text(0).to_uppercase().into())),
    Function::new(&["lower", "lcase"], ONE, |it| Ok(it.text(0).to_lowercase().into())),
    Function::new(&["length", "char_length", "character_length"], ONE, |it| {
        Ok(length(it.text(0)).into())
    }),
    Function::new(&["trim", "btrim"], TWO, |it| text(it.text(0).trim_matches(trimmed(it)?)))
        .with_optional_last(),
    Function::new(&["ltrim"], TWO, |it| text(it.text(0).trim_start_matches(trimmed(it)?)))
        .with_optional_last(),
    Function::new(&["rtrim"], TWO, |it| text(it.text(0).trim_end_matches(trimmed(it)?)))
        .with_optional_last(),
    Function::new(&["substring", "substr"], &[Text, Whole, Whole], substring).with_optional_last(),
    Function::new(&["left"], &[Text, Whole], |it| text(part(it.text(0), 0, it.whole(1)))),
    Function::new(&["right"], &[Text, Whole], |it| {
        text(part(it.text(0), length(it.text(0)) - it.whole(1), i64::MAX))
    }),
    Function::new(&["strpos", "instr"], TWO, |it| {
        Ok(it.text(0).find(it.text(1)).map_or(0, |at| length(&it.text(0)[..at]) + 1).into())
    }),
    Function::new(&["replace"], THREE, replace),
    Function::new(&["split_part"], &[Text, Text, Whole], split_part),
    Function::new(&["starts_with"], TWO, |it| Ok(Value::Bool(it.text(0).starts_with(it.text(1))))),
    Function::new(&["ends_with"], TWO, |it| Ok(Value::Bool(it.text(0).ends_with(it.text(1))))),
    Function::new(&["lpad"], &[Text, Whole, Text], |it| pad(it, true)).with_optional_last(),
    Function::new(&["rpad"], &[Text, Whole, Text], |it| pad(it, false)).with_optional_last(),
    Function::new(&["is like"], THREE, like).with_optional_last(),
];

fn text(text: &str) -> Outcome<Value<'static>> {
    Ok(text.to_owned().into())
}

fn length(text: &str) -> i64 {
    text.chars().count() as i64
}

/// From and up to these characters, counted from 0.
fn part(text: &str, from: i64, upto: i64) -> &str {
    let byte = |at: i64| text.char_indices().nth(at.max(0) as usize).map_or(text.len(), |it| it.0);
    &text[byte(from.min(upto))..byte(upto)]
}

fn concat(it: Arguments) -> Outcome<Value<'static>> {
    let parts = (0..it.0.len()).map(|index| it.text(index));
    check_length(parts.clone().map(str::len).sum())?;
    Ok(parts.collect::<String>().into())
}

fn pattern(it: Arguments<'_>) -> Outcome<&str> {
    Some(it.text(1))
        .filter(|pattern| pattern.len() <= PATTERN_BYTES_MAX)
        .ok_or_else(|| format!("a pattern may have at most {PATTERN_BYTES_MAX} bytes"))
}

fn trimmed(it: Arguments<'_>) -> Outcome<impl Fn(char) -> bool> {
    let set = pattern(it)?;
    Ok(move |letter: char| if it.has(1) { set.contains(letter) } else { letter.is_whitespace() })
}

/// A negative start counts from the end.
fn substring(it: Arguments) -> Outcome<Value<'static>> {
    let start = it.whole(1);
    let from = if start < 0 { length(it.text(0)) + start } else { start - 1 };
    text(part(it.text(0), from, if it.has(2) { from + it.whole(2) } else { i64::MAX }))
}

fn replace(it: Arguments) -> Outcome<Value<'static>> {
    let (whole, old, new) = (it.text(0), it.text(1), it.text(2));
    if old.is_empty() {
        return text(whole);
    }
    let count = whole.matches(old).count();
    check_length(whole.len() - count * old.len() + count * new.len())?;
    Ok(whole.replace(old, new).into())
}

/// A negative number counts from the end.
fn split_part(it: Arguments) -> Outcome<Value<'static>> {
    let (whole, mark, number) = (it.text(0), it.text(1), it.whole(2));
    let skipped =
        (number.unsigned_abs() as usize).checked_sub(1).ok_or("parts are counted from 1")?;
    let found = match number {
        _ if mark.is_empty() => (skipped == 0).then_some(whole),
        ..0 => whole.rsplit(mark).nth(skipped),
        _ => whole.split(mark).nth(skipped),
    };
    text(found.unwrap_or_default())
}

fn pad(it: Arguments, is_left: bool) -> Outcome<Value<'static>> {
    let (kept, filler) =
        (part(it.text(0), 0, it.whole(1)), if it.has(2) { it.text(2) } else { " " });
    let missing = (it.whole(1) - length(kept)).max(0) as usize;
    check_length(missing)?;
    let padding: String = filler.chars().cycle().take(missing).collect();
    Ok(if is_left { [&padding, kept] } else { [kept, &padding] }.concat().into())
}

fn like(it: Arguments) -> Outcome<Value<'static>> {
    if length(it.text(2)) > 1 {
        return Err("ESCAPE takes one character".into());
    }
    Ok(Value::Bool(is_like(it.text(0), pattern(it)?, it.text(2).chars().next())))
}

/// On a mismatch it goes back to the last `%` alone, which then takes one more character.
fn is_like(text: &str, pattern: &str, escape: Option<char>) -> bool {
    let (mut text, mut pattern, mut retry) = (text.chars(), pattern.chars(), None);
    loop {
        let fits = match pattern.next() {
            Some(mark) if Some(mark) == escape => {
                pattern.next().is_some_and(|it| text.next() == Some(it))
            }
            Some('%') => {
                retry = Some((text.clone(), pattern.clone()));
                true
            }
            Some('_') => text.next().is_some(),
            Some(letter) => text.next() == Some(letter),
            None if text.as_str().is_empty() => return true,
            None => false,
        };
        if !fits {
            let Some((from, rest)) = &mut retry else { return false };
            if from.next().is_none() {
                return false;
            }
            (text, pattern) = (from.clone(), rest.clone());
        }
    }
}
