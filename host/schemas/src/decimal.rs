//! Decimals on their way into a record.

use apache_avro::BigDecimal;
use wasmill_formats::decimal::DIGITS_MAX;
pub(crate) use wasmill_formats::decimal::{print, to_json};

/// From a JSON number, or a string that holds one.
pub(crate) fn parse(json: &str) -> Option<BigDecimal> {
    let text = Some(json.trim_matches('"')).filter(|text| text.len() <= DIGITS_MAX)?;
    text.parse()
        .ok()
        .filter(|it: &BigDecimal| it.fractional_digit_count().unsigned_abs() <= DIGITS_MAX as u64)
}

pub(crate) fn unscaled_bytes(number: &BigDecimal) -> Vec<u8> {
    number.as_bigint_and_scale().0.to_signed_bytes_be()
}
