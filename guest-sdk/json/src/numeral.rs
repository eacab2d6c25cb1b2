//! How a [`Number`] is read, written and stored.

use crate::digits::Digits;
use crate::number::{Repr, TOO_LONG};
use crate::{Error, Number, excerpt};
use serde::{Deserialize, Deserializer, Serialize, Serializer, de, ser};
use serde_json::value::RawValue;
use std::borrow::Cow;
use std::{fmt, str::FromStr};

/// Longer than any number in range, written out in full.
const TEXT_BYTES_MAX: usize = 2000;
/// More zeros than this are written as an exponent, in all SDKs.
const ZEROS_MAX: usize = 38;

/// Binary formats store a number under these variants' numbers.
#[derive(Serialize, Deserialize)]
enum Stored {
    Whole(i128),
    /// Only read.
    Float(f64),
    Decimal(i64, u8),
    Text(String),
}

impl Number {
    /// From the JSON of a number, or of a string that holds one.
    #[inline]
    pub(crate) fn from_json(json: &str) -> Result<Number, Error> {
        if json.starts_with('"') { Number::from_string(json) } else { json.parse() }
    }

    fn from_string(json: &str) -> Result<Number, Error> {
        let text = match json.strip_prefix('"').and_then(|rest| rest.strip_suffix('"')) {
            Some(plain) if !plain.contains('\\') => Cow::Borrowed(plain),
            _ => Cow::Owned(serde_json::from_str(json).unwrap_or_default()),
        };
        parse(text.trim_ascii()).map_err(|reason| Error(format!("{} {reason}", excerpt(json))))
    }

    /// As [`from_json`](Self::from_json), but null and an empty string are no number.
    #[inline]
    pub(crate) fn from_json_or_null(json: &str) -> Result<Option<Number>, Error> {
        if matches!(json, "null" | "\"\"") { Ok(None) } else { Number::from_json(json).map(Some) }
    }

    /// Reads a field that must be there, but may be null or an empty string.
    ///
    /// ```
    /// # use wasmill_json::*;
    /// #[derive(serde::Deserialize)]
    /// struct Payment {
    ///     #[serde(deserialize_with = "Number::optional")]
    ///     amount: Option<Number>,
    /// }
    /// ```
    pub fn optional<'de, D: Deserializer<'de>>(field: D) -> Result<Option<Number>, D::Error> {
        if !field.is_human_readable() {
            return Option::deserialize(field);
        }
        let raw = Box::<RawValue>::deserialize(field)?;
        Number::from_json_or_null(raw.get()).map_err(de::Error::custom)
    }
}

impl FromStr for Number {
    type Err = Error;

    #[inline]
    fn from_str(text: &str) -> Result<Number, Error> {
        if let Ok(n) = text.parse::<i64>() {
            return Ok(n.into());
        }
        parse(text).map_err(|reason| Error(format!("{} {reason}", excerpt(text))))
    }
}

/// JSON's grammar, and also `+1`, `01`, `.5` and `5.`, which turn up in strings.
fn parse(text: &str) -> Result<Number, &'static str> {
    fn take_sign(text: &str) -> (bool, &str) {
        (text.starts_with('-'), text.strip_prefix(['-', '+']).unwrap_or(text))
    }
    fn take_digits(text: &str) -> (&str, &str) {
        text.split_at(text.bytes().take_while(u8::is_ascii_digit).count())
    }
    const NO_NUMBER: &str = "is not a number";

    let (is_negative, rest) = take_sign(text);
    let (whole, rest) = take_digits(rest);
    let (fraction, rest) = rest.strip_prefix('.').map_or(("", rest), take_digits);
    let (shrinks, power) = rest.strip_prefix(['e', 'E']).map_or((false, rest), take_sign);
    let has_exponent =
        rest.starts_with(['e', 'E']) && matches!(take_digits(power), (it, "") if !it.is_empty());
    let length = whole.len() + fraction.len();
    if length == 0 || !(rest.is_empty() || has_exponent) {
        return Err(NO_NUMBER);
    }
    if length <= 18 && !has_exponent {
        let digits = whole.bytes().chain(fraction.bytes());
        let size = digits.fold(0, |sum, digit| sum * 10 + i64::from(digit - b'0'));
        let coefficient = if is_negative { -size } else { size };
        return Ok(Number::from_scaled(coefficient.into(), fraction.len() as u16));
    }
    if length > TEXT_BYTES_MAX {
        return Err(TOO_LONG);
    }
    // One that does not fit is as far out of range as the largest that does.
    let power = i32::from(if has_exponent { power.parse().unwrap_or(u16::MAX) } else { 0 });
    let exponent = if shrinks { -power } else { power };
    Number::from_digits(&Digits::from_text(is_negative, whole, fraction, exponent))
}

impl fmt::Display for Number {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (numeral, exponent) = match self.0 {
            Repr::Whole(n) => return write!(f, "{n}"),
            Repr::Decimal(n, places) => {
                let numeral = i64::try_from(n).map_or_else(|_| n.to_string(), |n| n.to_string());
                (numeral, -i32::from(places))
            }
            Repr::Wide(..) => {
                let digits = self.digits();
                (digits.numeral(), digits.exponent())
            }
        };
        let (sign, digits) = numeral.split_at(usize::from(numeral.starts_with('-')));
        let shift = exponent.unsigned_abs() as usize;
        let zeros = if exponent < 0 { shift.saturating_sub(digits.len()) } else { shift };
        if zeros > ZEROS_MAX {
            write!(f, "{numeral}e{exponent}")
        } else if exponent >= 0 {
            write!(f, "{numeral}{:0<zeros$}", "")
        } else if digits.len() > shift {
            let (whole, fraction) = numeral.split_at(numeral.len() - shift);
            write!(f, "{whole}.{fraction}")
        } else {
            write!(f, "{sign}0.{digits:0>shift$}")
        }
    }
}

impl fmt::Debug for Number {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

impl Number {
    fn to_stored(self) -> Stored {
        let short = match self.0 {
            Repr::Whole(n) => return Stored::Whole(n),
            Repr::Decimal(n, places) => n.try_into().ok().zip(places.try_into().ok()),
            Repr::Wide(..) => None,
        };
        short.map_or_else(|| Stored::Text(self.to_string()), |(n, at)| Stored::Decimal(n, at))
    }
}

impl Serialize for Number {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match self.0 {
            _ if !serializer.is_human_readable() => self.to_stored().serialize(serializer),
            Repr::Whole(n) => match i64::try_from(n) {
                Ok(small) => serializer.serialize_i64(small),
                Err(_) => serializer.serialize_i128(n),
            },
            // As text, because serde has no decimals.
            _ => (RawValue::from_string(self.to_string()).map_err(ser::Error::custom)?)
                .serialize(serializer),
        }
    }
}

impl<'de> Deserialize<'de> for Number {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Number, D::Error> {
        if deserializer.is_human_readable() {
            // From the text, because serde_json would round it to a float.
            let raw = Box::<RawValue>::deserialize(deserializer)?;
            return Number::from_json(raw.get()).map_err(de::Error::custom);
        }
        match Stored::deserialize(deserializer)? {
            Stored::Whole(n) => Ok(Number(Repr::Whole(n))),
            Stored::Float(float) => {
                Number::from_f64(float).ok_or_else(|| de::Error::custom("it is not finite"))
            }
            Stored::Decimal(n, places) => Ok(Number::from_scaled(n.into(), places.into())),
            Stored::Text(text) => text.parse().map_err(de::Error::custom),
        }
    }
}
