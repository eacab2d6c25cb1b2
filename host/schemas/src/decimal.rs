//! Decimals as both formats hold them: a big-endian integer in two's complement, and a scale.

use apache_avro::BigDecimal;

/// Past this, arithmetic on one number could stall a task.
const DIGITS_MAX: usize = 1000;

/// With every digit, as a JSON number.
pub(crate) fn to_json(unscaled: &[u8], scale: i64) -> Result<String, String> {
    let too_long = || format!("a decimal has more than {DIGITS_MAX} digits");
    let whole = match unscaled.len() {
        0 => BigDecimal::default(),
        1..=DIGITS_MAX => BigDecimal::new(
            apache_avro::Decimal::new(unscaled).map_err(|_| too_long())?.into(),
            scale,
        ),
        _ => return Err(too_long()),
    };
    print(&whole)
}

pub(crate) fn print(number: &BigDecimal) -> Result<String, String> {
    let (unscaled, scale) = number.as_bigint_and_scale();
    if unscaled.bits() > 4 * DIGITS_MAX as u64 || scale.unsigned_abs() > DIGITS_MAX as u64 {
        return Err(format!("a decimal has more than {DIGITS_MAX} digits"));
    }
    Ok(if unscaled.bits() == 0 && scale < 0 { "0".into() } else { number.to_plain_string() })
}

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
