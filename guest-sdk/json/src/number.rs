use crate::{Error, excerpt};
use serde::{Deserialize, Deserializer, Serialize, Serializer, de};
use serde_json::value::RawValue;
use std::{cmp::Ordering, fmt, str::FromStr};

/// A JSON number. Whole numbers stay exact to 128 bits; one with a fraction or an exponent is a
/// finite 64-bit float, and makes a float of any sum that it joins.
///
/// ```
/// # use wasmill_json::*;
/// let exact: Number = "9007199254740993".parse()?;
/// assert_eq!(exact.to_string(), "9007199254740993");
/// # Ok::<(), Error>(())
/// ```
#[derive(Debug, Clone, Copy)]
pub struct Number(Repr);

/// Binary formats store it under these variants' numbers.
#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
enum Repr {
    Whole(i128),
    Float(f64),
}

impl Number {
    /// The sum, or an error where it would overflow.
    ///
    /// ```
    /// # use wasmill_json::*;
    /// assert_eq!(Number::from(1).plus("0.5".parse()?)?.as_f64(), 1.5);
    /// # Ok::<(), Error>(())
    /// ```
    pub fn plus(self, other: Number) -> Result<Number, Error> {
        match (self.0, other.0) {
            (Repr::Whole(a), Repr::Whole(b)) => a.checked_add(b).map(|n| Number(Repr::Whole(n))),
            _ => Number::from_f64(self.as_f64() + other.as_f64()),
        }
        .ok_or_else(|| Error(format!("{self} + {other} is too large")))
    }

    /// The difference, or an error where it would overflow.
    ///
    /// ```
    /// # use wasmill_json::*;
    /// assert_eq!(Number::from(3).minus(1.into())?, 2.into());
    /// # Ok::<(), Error>(())
    /// ```
    pub fn minus(self, other: Number) -> Result<Number, Error> {
        match (self.0, other.0) {
            (Repr::Whole(a), Repr::Whole(b)) => a.checked_sub(b).map(|n| Number(Repr::Whole(n))),
            _ => Number::from_f64(self.as_f64() - other.as_f64()),
        }
        .ok_or_else(|| Error(format!("{self} - {other} is too large")))
    }

    /// The quotient, whole where it divides evenly; `None` for a count of zero.
    ///
    /// ```
    /// # use wasmill_json::*;
    /// assert_eq!(Number::from(6).divided_by(3), Some(2.into()));
    /// # Ok::<(), Error>(())
    /// ```
    pub fn divided_by(self, count: u64) -> Option<Number> {
        match self.0 {
            _ if count == 0 => None,
            Repr::Whole(n) if n % i128::from(count) == 0 => {
                Some(Number(Repr::Whole(n / i128::from(count))))
            }
            _ => Number::from_f64(self.as_f64() / count as f64),
        }
    }

    /// `None` for infinity and NaN, which JSON cannot hold.
    ///
    /// ```
    /// # use wasmill_json::*;
    /// assert_eq!(Number::from_f64(f64::NAN), None);
    /// # Ok::<(), Error>(())
    /// ```
    pub fn from_f64(float: f64) -> Option<Number> {
        float.is_finite().then_some(Number(Repr::Float(float)))
    }

    /// The nearest float.
    ///
    /// ```
    /// # use wasmill_json::*;
    /// assert_eq!(Number::from(2).as_f64(), 2.0);
    /// # Ok::<(), Error>(())
    /// ```
    pub fn as_f64(self) -> f64 {
        match self.0 {
            Repr::Whole(n) => n as f64,
            Repr::Float(float) => float,
        }
    }

    /// The value of a whole number.
    ///
    /// ```
    /// # use wasmill_json::*;
    /// assert_eq!("2.5".parse::<Number>()?.as_whole(), None);
    /// # Ok::<(), Error>(())
    /// ```
    pub fn as_whole(self) -> Option<i128> {
        match self.0 {
            Repr::Whole(n) => Some(n),
            Repr::Float(_) => None,
        }
    }
}

impl Default for Number {
    fn default() -> Number {
        Number(Repr::Whole(0))
    }
}

impl From<i64> for Number {
    fn from(n: i64) -> Number {
        Number(Repr::Whole(n.into()))
    }
}

impl FromStr for Number {
    type Err = Error;

    fn from_str(json: &str) -> Result<Number, Error> {
        if let Ok(n) = json.parse::<i64>() {
            return Ok(n.into());
        }
        if !json.starts_with(|c: char| c == '-' || c.is_ascii_digit()) {
            return Err(Error(format!("{} is not a number", excerpt(json))));
        }
        if json.contains(['.', 'e', 'E']) {
            json.parse().ok().and_then(Number::from_f64)
        } else {
            json.parse().ok().map(|n| Number(Repr::Whole(n)))
        }
        .ok_or_else(|| Error(format!("{} is too large a number", excerpt(json))))
    }
}

impl Ord for Number {
    fn cmp(&self, other: &Number) -> Ordering {
        let rounded = || self.as_f64().partial_cmp(&other.as_f64());
        match (self.0, other.0) {
            (Repr::Whole(a), Repr::Whole(b)) => a.cmp(&b),
            (Repr::Float(_), Repr::Whole(_)) => other.cmp(self).reverse(),
            // Equal after rounding means that the float is whole, so it converts exactly.
            (Repr::Whole(a), Repr::Float(b)) if rounded() == Some(Ordering::Equal) => {
                a.cmp(&(b as i128))
            }
            _ => rounded().unwrap_or(Ordering::Equal),
        }
    }
}

impl PartialOrd for Number {
    fn partial_cmp(&self, other: &Number) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl PartialEq for Number {
    fn eq(&self, other: &Number) -> bool {
        self.cmp(other).is_eq()
    }
}

impl Eq for Number {}

impl fmt::Display for Number {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.0 {
            Repr::Whole(n) => write!(f, "{n}"),
            Repr::Float(float) => write!(f, "{float:?}"),
        }
    }
}

impl Serialize for Number {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match self.0 {
            repr if !serializer.is_human_readable() => repr.serialize(serializer),
            Repr::Float(float) => serializer.serialize_f64(float),
            Repr::Whole(n) => match i64::try_from(n) {
                Ok(small) => serializer.serialize_i64(small),
                Err(_) => serializer.serialize_i128(n),
            },
        }
    }
}

impl<'de> Deserialize<'de> for Number {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Number, D::Error> {
        if !deserializer.is_human_readable() {
            return Repr::deserialize(deserializer).map(Number);
        }
        // From the text, because serde_json rounds whole numbers beyond 64 bits.
        let raw = Box::<RawValue>::deserialize(deserializer)?;
        raw.get().parse().map_err(de::Error::custom)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn number(json: &str) -> Number {
        serde_json::from_str(json).unwrap()
    }

    fn sum(a: &str, b: &str) -> Result<String, Error> {
        Ok(serde_json::to_string(&number(a).plus(number(b))?).unwrap())
    }

    #[test]
    fn whole_numbers_stay_exact() {
        assert_eq!(sum("9007199254740993", "2").unwrap(), "9007199254740995");
        let beyond_64_bits = sum("18446744073709551617", "1").unwrap();
        assert_eq!(beyond_64_bits, "18446744073709551618");
        assert_eq!(sum("1", "0.5").unwrap(), "1.5");
    }

    #[test]
    fn overflow_is_an_error() {
        assert!(sum(&i128::MAX.to_string(), "1").is_err());
        assert!(sum("1e308", "1e308").is_err());
        for json in ["1e999", &"9".repeat(40), "null", "\"1\"", "NaN"] {
            assert!(json.parse::<Number>().is_err(), "{json}");
        }
    }

    #[test]
    fn comparison_is_exact_across_kinds() {
        assert!(number("9007199254740993") > number("9007199254740992.0"));
        assert!(number("2.5") < number("3"));
        assert_eq!(number("3.0"), number("3"));
    }
}
