use crate::Error;
use crate::digits::Digits;
use std::cmp::Ordering;

/// A JSON number, as an exact decimal. It holds any 76 significant digits, from 400 places after
/// the point up to the largest float, about 1.8e308. Arithmetic that would lose a digit is an error.
///
/// Equal numbers are written alike, so `12.50` becomes `12.5`. It is also read from a JSON string
/// that holds a number.
///
/// ```
/// # use wasmill_json::*;
/// let price: Number = "19.99".parse()?;
/// assert_eq!(price.plus("4.99".parse()?)?.to_string(), "24.98");
/// # Ok::<(), Error>(())
/// ```
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Number(pub(crate) Repr);

/// A value has the first form that fits it, and no other.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Repr {
    Whole(i128),
    /// A coefficient that does not end in zero, and how many of its digits follow the point.
    Decimal(i128, u16),
    /// The sum of two coefficients, each with its power of ten. They may lie far apart, so a total
    /// that holds a float such as 1e300 or 1e-30 can still take cents, and the type stays `Copy`.
    Wide([i128; 2], [i16; 2]),
}

/// Enough for the smallest float.
const PLACES_MAX: u16 = 400;
/// The largest float has so many digits before its point.
const WHOLE_DIGITS_MAX: i32 = 309;
/// As in IEEE 754's decimal128.
const QUOTIENT_DIGITS: u32 = 34;

const TOO_LARGE: &str = "is too large";
pub(crate) const TOO_LONG: &str = "has too many digits to be exact";

impl Number {
    /// The exact sum, or an error where it would overflow.
    ///
    /// ```
    /// # use wasmill_json::*;
    /// assert_eq!(Number::from(1).plus("0.5".parse()?)?.as_f64(), 1.5);
    /// # Ok::<(), Error>(())
    /// ```
    #[inline]
    pub fn plus(self, other: Number) -> Result<Number, Error> {
        let whole = self.as_whole().zip(other.as_whole()).and_then(|(a, b)| a.checked_add(b));
        whole.map_or_else(|| self.add_decimals(other, false), |n| Ok(Number(Repr::Whole(n))))
    }

    /// The exact difference, or an error where it would overflow.
    ///
    /// ```
    /// # use wasmill_json::*;
    /// assert_eq!(Number::from(3).minus(1.into())?, 2.into());
    /// # Ok::<(), Error>(())
    /// ```
    #[inline]
    pub fn minus(self, other: Number) -> Result<Number, Error> {
        let whole = self.as_whole().zip(other.as_whole()).and_then(|(a, b)| a.checked_sub(b));
        whole.map_or_else(|| self.add_decimals(other, true), |n| Ok(Number(Repr::Whole(n))))
    }

    #[inline(never)]
    fn add_decimals(self, other: Number, subtracts: bool) -> Result<Number, Error> {
        if let Some((a, b, places)) = self.aligned_with(other)
            && let Some(sum) = if subtracts { a.checked_sub(b) } else { a.checked_add(b) }
        {
            return Ok(Number::from_scaled(sum, places));
        }
        let (sign, term) =
            if subtracts { ('-', other.digits().negated()) } else { ('+', other.digits()) };
        Number::from_digits(&self.digits().plus(&term))
            .map_err(|reason| self.unfit(sign, other, reason))
    }

    /// The exact product, or an error where it would overflow.
    ///
    /// ```
    /// # use wasmill_json::*;
    /// assert_eq!("19.99".parse::<Number>()?.times(100.into())?, 1999.into());
    /// # Ok::<(), Error>(())
    /// ```
    pub fn times(self, other: Number) -> Result<Number, Error> {
        if let Some(((a, a_places), (b, b_places))) = self.scaled().zip(other.scaled())
            && let Some(product) = a.checked_mul(b).filter(|_| a_places + b_places <= PLACES_MAX)
        {
            return Ok(Number::from_scaled(product, a_places + b_places));
        }
        Number::from_digits(&self.digits().times(&other.digits()))
            .map_err(|reason| self.unfit('*', other, reason))
    }

    #[cold]
    fn unfit(self, sign: char, other: Number, reason: &str) -> Error {
        let [a, b] = [self, other].map(|number| crate::excerpt(&number.to_string()));
        Error(format!("{a} {sign} {b} {reason}"))
    }

    /// The quotient; `None` for a count of zero. Unless it divides evenly, it is rounded to 34
    /// significant digits, and a half goes to the even neighbour.
    ///
    /// ```
    /// # use wasmill_json::*;
    /// assert_eq!(Number::from(6).divided_by(3), Some(2.into()));
    /// assert_eq!(Number::from(2).divided_by(3), "0.6666666666666666666666666666666667".parse().ok());
    /// # Ok::<(), Error>(())
    /// ```
    pub fn divided_by(self, count: u64) -> Option<Number> {
        if count == 0 {
            return None;
        }
        self.short_quotient(count).or_else(|| {
            let dividend = self.digits();
            let unit = dividend.exponent().min(0);
            // A count has at most 20 digits, so this leaves more than are kept.
            let quotient = dividend.divided_by(count, unit - 60);
            let is_even = quotient.exponent() >= unit;
            is_even.then(|| Number::from_digits(&quotient).ok()).flatten().or_else(|| {
                let lowest = (quotient.top() - QUOTIENT_DIGITS as i32).max(-i32::from(PLACES_MAX));
                Number::from_digits(&quotient.rounded(lowest)).ok()
            })
        })
    }

    /// Long division in 128 bits, up to 19 digits at a time.
    fn short_quotient(self, count: u64) -> Option<Number> {
        let ((dividend, mut places), count) = (self.scaled()?, u128::from(count));
        let size = dividend.unsigned_abs();
        let (mut quotient, mut rest) = (size / count, size % count);
        while rest != 0 {
            let length = quotient.checked_ilog10().map_or(0, |log| log + 1);
            let step = QUOTIENT_DIGITS.checked_sub(length)?.min(19);
            if step == 0 {
                quotient += u128::from(rest * 2 + quotient % 2 > count);
                break;
            }
            let shift = 10_u128.pow(step);
            (quotient, rest) = (quotient * shift + rest * shift / count, rest * shift % count);
            places += step as u16;
        }
        let quotient = i128::try_from(quotient).ok().filter(|_| places <= PLACES_MAX)?;
        Some(Number::from_scaled(quotient * dividend.signum(), places))
    }

    /// With at most so many digits after the point. A half goes to the even neighbour.
    ///
    /// ```
    /// # use wasmill_json::*;
    /// assert_eq!("2.675".parse::<Number>()?.rounded(2)?.to_string(), "2.68");
    /// # Ok::<(), Error>(())
    /// ```
    pub fn rounded(self, places: u16) -> Result<Number, Error> {
        if self.scaled().is_some_and(|(_, own)| own <= places) {
            return Ok(self);
        }
        Number::from_digits(&self.digits().rounded(-i32::from(places)))
            .map_err(|reason| Error(format!("{self}, once rounded, {reason}")))
    }

    /// The shortest decimal that reads back as this float. `None` for infinity and NaN, which JSON
    /// cannot hold.
    ///
    /// ```
    /// # use wasmill_json::*;
    /// assert_eq!(Number::from_f64(0.1), "0.1".parse().ok());
    /// assert_eq!(Number::from_f64(f64::NAN), None);
    /// # Ok::<(), Error>(())
    /// ```
    pub fn from_f64(float: f64) -> Option<Number> {
        // By serde_json's printer, which every plugin has already.
        serde_json::Number::from_f64(float)?.to_string().parse().ok()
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
            _ => self.to_string().parse().unwrap_or(f64::NAN),
        }
    }

    /// The value of a whole number, if 128 bits hold it.
    ///
    /// ```
    /// # use wasmill_json::*;
    /// assert_eq!("2.0".parse::<Number>()?.as_whole(), Some(2));
    /// assert_eq!("2.5".parse::<Number>()?.as_whole(), None);
    /// # Ok::<(), Error>(())
    /// ```
    #[inline]
    pub fn as_whole(self) -> Option<i128> {
        match self.0 {
            Repr::Whole(n) => Some(n),
            _ => None,
        }
    }

    /// The coefficient and its places, unless it is wide.
    fn scaled(self) -> Option<(i128, u16)> {
        match self.0 {
            Repr::Whole(n) => Some((n, 0)),
            Repr::Decimal(coefficient, places) => Some((coefficient, places)),
            Repr::Wide(..) => None,
        }
    }

    /// Both coefficients with the same places, if they fit.
    fn aligned_with(self, other: Number) -> Option<(i128, i128, u16)> {
        let ((a, a_places), (b, b_places)) = self.scaled().zip(other.scaled())?;
        let shifted = |n: i128, by: u16| n.checked_mul(10_i128.checked_pow(by.into())?);
        Some(match a_places.cmp(&b_places) {
            Ordering::Equal => (a, b, a_places),
            Ordering::Less => (shifted(a, b_places - a_places)?, b, b_places),
            Ordering::Greater => (a, shifted(b, a_places - b_places)?, a_places),
        })
    }

    /// `places` must be within [`PLACES_MAX`].
    pub(crate) fn from_scaled(mut coefficient: i128, mut places: u16) -> Number {
        // Division in 128 bits is a slow call.
        let tenth = |n: i128| match i64::try_from(n) {
            Ok(small) => (small % 10 == 0).then(|| i128::from(small / 10)),
            Err(_) => (n % 10 == 0).then_some(n / 10),
        };
        while places > 0 {
            let Some(shorter) = tenth(coefficient) else {
                return Number(Repr::Decimal(coefficient, places));
            };
            (coefficient, places) = (shorter, places - 1);
        }
        Number(Repr::Whole(coefficient))
    }

    pub(crate) fn digits(self) -> Digits {
        match self.0 {
            Repr::Whole(n) => Digits::from_term(n, 0),
            Repr::Decimal(n, places) => Digits::from_term(n, -i32::from(places)),
            Repr::Wide([high, low], [above, below]) => {
                Digits::from_term(high, above.into()).plus(&Digits::from_term(low, below.into()))
            }
        }
    }

    pub(crate) fn from_digits(digits: &Digits) -> Result<Number, &'static str> {
        let is_past_floats = || {
            let largest = Digits::from_term(17_976_931_348_623_158, WHOLE_DIGITS_MAX - 17);
            digits.compare_sizes(&largest).is_gt()
        };
        if digits.top() > WHOLE_DIGITS_MAX || (digits.top() == WHOLE_DIGITS_MAX && is_past_floats())
        {
            return Err(TOO_LARGE);
        }
        let lowest = digits.exponent().min(0);
        let places = u16::try_from(-lowest).ok().filter(|&it| it <= PLACES_MAX).ok_or(TOO_LONG)?;
        if let Some(coefficient) = digits.coefficient(lowest) {
            return Ok(Number::from_scaled(coefficient, places));
        }
        let [(high, above), (low, below)] = digits.to_terms().ok_or(TOO_LONG)?;
        Ok(Number(Repr::Wide([high, low], [above as i16, below as i16])))
    }

    #[inline(never)]
    fn compare_decimals(self, other: Number) -> Ordering {
        match self.aligned_with(other) {
            Some((a, b, _)) => a.cmp(&b),
            None => self.digits().compare(&other.digits()),
        }
    }
}

impl Default for Number {
    #[inline]
    fn default() -> Number {
        Number(Repr::Whole(0))
    }
}

impl From<i64> for Number {
    #[inline]
    fn from(n: i64) -> Number {
        Number(Repr::Whole(n.into()))
    }
}

impl Ord for Number {
    #[inline]
    fn cmp(&self, other: &Number) -> Ordering {
        match (self.0, other.0) {
            (Repr::Whole(a), Repr::Whole(b)) => a.cmp(&b),
            _ => self.compare_decimals(*other),
        }
    }
}

impl PartialOrd for Number {
    #[inline]
    fn partial_cmp(&self, other: &Number) -> Option<Ordering> {
        Some(self.cmp(other))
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
    fn sums_are_exact_and_come_apart_again() {
        let (zeros, nines) = ("0".repeat(298), "9".repeat(300));
        for (a, b, expected) in [
            ("9007199254740993", "2", "9007199254740995"),
            ("18446744073709551617", "1", "18446744073709551618"),
            (&i128::MAX.to_string(), "1", "170141183460469231731687303715884105728"),
            (&i128::MIN.to_string(), "0.5", "-170141183460469231731687303715884105727.5"),
            ("19.99", "4.99", "24.98"),
            ("\"12.50\"", "-125e-1", "0"),
            ("-0.001", "1E-4", "-0.0009"),
            ("24.979999999999997", "0.02", "24.999999999999997"),
            ("2.7755575615628914e-17", "1e9", "1000000000.000000000000000027755575615628914"),
            ("1e-50", "1e-50", "2e-50"),
            ("1e300", "1e300", "2e300"),
            ("1e300", "19.99", &format!("1{zeros}19.99")),
            ("1e300", "-0.25", &format!("{nines}.75")),
            ("-1e-300", "1", &format!("0.{nines}")),
        ] {
            assert_eq!(sum(a, b).unwrap(), expected);
            assert_eq!(number(expected).minus(number(b)), Ok(number(a)));
        }
    }

    #[test]
    fn every_float_has_a_number() {
        for float in [f64::MAX, f64::MIN, f64::MIN_POSITIVE, 5e-324, 0.1 + 0.2, 1e39] {
            assert_eq!(Number::from_f64(float).unwrap().as_f64(), float);
        }
    }

    #[test]
    fn what_would_lose_a_digit_is_an_error() {
        assert!(sum("1e308", "1e308").is_err());
        assert!(sum(&"7".repeat(76), "1").is_ok());
        assert!(sum(&"7".repeat(76), "0.7").is_err());
        assert!(number("1e-300").times(number("1e-300")).is_err());
        let long = "7".repeat(77);
        for text in ["1e999", "1e-999", "1e99999999999", &long, "null", "NaN", "", ".", "-", "1e"] {
            assert!(text.parse::<Number>().is_err(), "{text}");
        }
    }

    #[test]
    fn quotients_have_34_digits_and_a_half_goes_to_even() {
        for (dividend, count, expected) in [
            ("-7", 3, "-2.333333333333333333333333333333333"),
            ("24.98", 2, "12.49"),
            ("1000000000000000000000000000000001", 4, "250000000000000000000000000000000.2"),
            ("1000000000000000000000000000000003", 4, "250000000000000000000000000000000.8"),
            (&i128::MIN.to_string(), 1, &i128::MIN.to_string()),
            (&i128::MAX.to_string(), 2, "85070591730234615865843651857942050000"),
            ("1e300", 3, "3333333333333333333333333333333333e266"),
            ("1", u64::MAX, "0.00000000000000000005421010862427522170331137592055280"),
        ] {
            assert_eq!(number(dividend).divided_by(count), Some(number(expected)));
        }
    }

    #[test]
    fn comparison_is_exact_across_kinds() {
        let rising = ["-1e300", "-1e-300", "0", "1e-300", "2.5", "3", "9007199254740992.0"];
        let rising = rising.into_iter().chain(["9007199254740993", "1e39", "1e300"]).map(number);
        assert!(rising.is_sorted_by(|a, b| a < b));
        assert_eq!(number("3.0"), number("3"));
    }
}
