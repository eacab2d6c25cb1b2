//! What SQL does with exact decimals, beyond what [`Number`] does.

use crate::Outcome;
use bigdecimal::{BigDecimal, RoundingMode};
use std::num::NonZeroU64;
use wasmill_formats::Number;

/// As in [`Number::divided_by`].
const QUOTIENT_DIGITS: NonZeroU64 = NonZeroU64::new(34).expect("it is not zero");
/// No number has a digit this far from its point.
const PLACES_MAX: i64 = 500;

pub(crate) fn big(number: Number) -> BigDecimal {
    number.as_whole().map_or_else(|| number.to_string().parse().unwrap_or_default(), Into::into)
}

fn exact(number: &BigDecimal) -> Outcome<Number> {
    Ok(number.normalized().to_scientific_notation().parse()?)
}

/// Nothing for a divisor of zero.
pub(crate) fn quotient(dividend: Number, divisor: Number) -> Outcome<Option<Number>> {
    if let Some(count) = divisor.as_whole().and_then(|whole| u64::try_from(whole).ok()) {
        return Ok(dividend.divided_by(count));
    }
    let long = big(dividend) / big(divisor);
    exact(&long.with_precision_round(QUOTIENT_DIGITS, RoundingMode::HalfEven)).map(Some)
}

/// It has the dividend's sign. Nothing for a divisor of zero.
pub(crate) fn remainder(dividend: Number, divisor: Number) -> Outcome<Option<Number>> {
    let small = |number: Number| i64::try_from(number.as_whole()?).ok();
    match small(dividend).zip(small(divisor)).and_then(|(a, b)| a.checked_rem(b)) {
        Some(rest) => Ok(Some(rest.into())),
        None if divisor == Number::default() => Ok(None),
        None => exact(&(big(dividend) % big(divisor))).map(Some),
    }
}

pub(crate) fn rounded(number: Number, places: i64, mode: RoundingMode) -> Outcome<Number> {
    if number.as_whole().is_some() && places >= 0 {
        return Ok(number);
    }
    exact(&big(number).with_scale_round(places.clamp(-PLACES_MAX, PLACES_MAX), mode))
}

pub(crate) fn millis(number: Number) -> Outcome<i64> {
    let whole = rounded(number, 0, RoundingMode::Floor)?.as_whole();
    whole
        .and_then(|it| it.try_into().ok())
        .ok_or_else(|| format!("{number} is too large for a time"))
}
