//! Decimals as Avro, Protobuf and Kafka Connect hold them: a big-endian integer in two's complement,
//! and a scale.

use bigdecimal::BigDecimal;
use bigdecimal::num_bigint::BigInt;

/// Past this, arithmetic on one number could stall a task.
pub const DIGITS_MAX: usize = 1000;

/// With every digit, as a JSON number.
pub fn to_json(unscaled: &[u8], scale: i64) -> Result<String, String> {
    if unscaled.len() > DIGITS_MAX {
        return Err(too_long());
    }
    let scale = if unscaled.is_empty() { 0 } else { scale };
    print(&BigDecimal::new(BigInt::from_signed_bytes_be(unscaled), scale))
}

pub fn print(number: &BigDecimal) -> Result<String, String> {
    let (unscaled, scale) = number.as_bigint_and_scale();
    if unscaled.bits() > 4 * DIGITS_MAX as u64 || scale.unsigned_abs() > DIGITS_MAX as u64 {
        return Err(too_long());
    }
    Ok(if unscaled.bits() == 0 && scale < 0 { "0".into() } else { number.to_plain_string() })
}

fn too_long() -> String {
    format!("a decimal has more than {DIGITS_MAX} digits")
}
