use super::signature::{Arguments, Function};
use crate::arithmetic::{big, millis, quotient, remainder, rounded};
use crate::value::Type::{self, Any, Number as Numeric, Whole};
use crate::value::{moment, timestamp};
use crate::{Outcome, Value};
use bigdecimal::RoundingMode;
use wasmill_formats::Number;

const ONE: &[Type] = &[Numeric];
const TWO: &[Type] = &[Numeric, Numeric];
const ROUNDED: &[Type] = &[Numeric, Whole];
/// Up to this, a whole power is exact.
const EXACT_POWER_MAX: i128 = 64;

pub(super) static ALL: &[Function] = &[
    Function::new(&["+"], &[Any, Any], plus),
    Function::new(&["-"], &[Any, Any], minus),
    Function::new(&["*"], TWO, |it| Ok(Value::Number(it.number(0).times(it.number(1))?))),
    Function::new(&["/"], TWO, |it| Ok(quotient(it.number(0), it.number(1))?.into())),
    Function::new(&["%", "mod"], TWO, |it| Ok(remainder(it.number(0), it.number(1))?.into())),
    Function::new(&["abs"], ONE, |it| {
        Ok(Value::Number(it.number(0).max(Number::default().minus(it.number(0))?)))
    }),
    Function::new(&["sign"], ONE, |it| Ok((it.number(0).cmp(&0.into()) as i64).into())),
    Function::new(&["round"], ROUNDED, |it| round(it, RoundingMode::HalfUp)).with_optional_last(),
    Function::new(&["trunc", "truncate"], ROUNDED, |it| round(it, RoundingMode::Down))
        .with_optional_last(),
    Function::new(&["floor"], ONE, |it| round(it, RoundingMode::Floor)),
    Function::new(&["ceil", "ceiling"], ONE, |it| round(it, RoundingMode::Ceiling)),
    Function::new(&["power", "pow"], TWO, power),
    Function::new(&["sqrt"], ONE, |it| by_float(it, f64::sqrt)),
    Function::new(&["exp"], ONE, |it| by_float(it, f64::exp)),
    Function::new(&["ln"], ONE, |it| by_float(it, f64::ln)),
    Function::new(&["log10"], ONE, |it| by_float(it, f64::log10)),
    Function::new(&["as number"], &[Any], |it| match it.0[0] {
        Value::Bool(truth) => Ok(i64::from(truth).into()),
        Value::Time(time, _) => Ok(time.into()),
        ref other => Ok(other.number()?.into()),
    }),
    Function::new(&["as decimal"], &[Numeric, Whole, Whole], decimal),
];

fn numbers(it: Arguments) -> Outcome<Option<(Number, Number)>> {
    Ok(it.0[0].number()?.zip(it.0[1].number()?))
}

/// A number that meets a time is in milliseconds.
fn plus(it: Arguments) -> Outcome<Value<'static>> {
    match it.0 {
        [Value::Time(time, zone), other] | [other, Value::Time(time, zone)] => {
            let Some(shift) = other.number()? else { return Ok(Value::Null) };
            let later = timestamp(time.saturating_add(millis(shift)?))?;
            Ok(Value::Time(later.as_millisecond(), *zone))
        }
        _ => Ok(numbers(it)?.map(|(a, b)| a.plus(b)).transpose()?.into()),
    }
}

/// Where either is a time, both are, and it gives the milliseconds between them.
fn minus(it: Arguments) -> Outcome<Value<'static>> {
    let is_time = |value: &Value| match value {
        Value::Text(text) => moment(text).is_some(),
        other => matches!(other, Value::Time(..)),
    };
    if it.0.iter().any(is_time) {
        let times = it.0[0].time()?.zip(it.0[1].time()?);
        return Ok(times.map_or(Value::Null, |(a, b)| (a.0 - b.0).into()));
    }
    Ok(numbers(it)?.map(|(a, b)| a.minus(b)).transpose()?.into())
}

fn round(it: Arguments, mode: RoundingMode) -> Outcome<Value<'static>> {
    rounded(it.number(0), it.whole(1), mode).map(Value::Number)
}

fn decimal(it: Arguments) -> Outcome<Value<'static>> {
    let (digits, places) = (it.whole(1), it.whole(2));
    let number = rounded(it.number(0), places, RoundingMode::HalfUp)?;
    if number != 0.into() && big(number).order_of_magnitude() >= digits - places {
        return Err(format!("{number} does not fit DECIMAL({digits}, {places})"));
    }
    Ok(Value::Number(number))
}

/// Null where there is no finite result.
fn by_float(it: Arguments, function: fn(f64) -> f64) -> Outcome<Value<'static>> {
    Ok(Number::from_f64(function(it.number(0).as_f64())).into())
}

fn power(it: Arguments) -> Outcome<Value<'static>> {
    let (base, exponent) = (it.number(0), it.number(1));
    let count = exponent.as_whole().filter(|count| (0..=EXACT_POWER_MAX).contains(count));
    let exact = count
        .and_then(|count| (0..count).try_fold(1.into(), |product, _| base.times(product).ok()));
    Ok(exact.or_else(|| Number::from_f64(base.as_f64().powf(exponent.as_f64()))).into())
}
