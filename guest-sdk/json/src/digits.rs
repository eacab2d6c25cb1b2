//! Arithmetic digit by digit, for the few numbers that 128 bits cannot hold.

use std::cmp::Ordering;

/// A decimal of any length. It has no zero at either end, so each value has one form.
#[derive(Default)]
pub(crate) struct Digits {
    is_negative: bool,
    /// The least significant first.
    digits: Vec<u8>,
    /// The power of ten of the first.
    exponent: i32,
}

/// So many digits always fit an `i128`.
const TERM_DIGITS: i32 = 38;

impl Digits {
    fn new(is_negative: bool, mut digits: Vec<u8>, exponent: i32) -> Digits {
        let Some(last) = digits.iter().rposition(|&digit| digit != 0) else {
            return Digits::default();
        };
        digits.truncate(last + 1);
        let zeros = digits.iter().take_while(|&&digit| digit == 0).count();
        digits.drain(..zeros);
        Digits { is_negative, digits, exponent: exponent + zeros as i32 }
    }

    /// The value `coefficient` × 10^`exponent`.
    pub fn from_term(coefficient: i128, exponent: i32) -> Digits {
        let digits = coefficient.unsigned_abs().to_string().bytes().rev().map(value).collect();
        Digits::new(coefficient < 0, digits, exponent)
    }

    /// From ASCII digits before and after the point.
    pub fn from_text(is_negative: bool, whole: &str, fraction: &str, exponent: i32) -> Digits {
        let digits = whole.bytes().chain(fraction.bytes()).rev().map(value).collect();
        Digits::new(is_negative, digits, exponent - fraction.len() as i32)
    }

    pub fn exponent(&self) -> i32 {
        self.exponent
    }

    /// The power of ten just above the most significant digit.
    pub fn top(&self) -> i32 {
        self.exponent + self.digits.len() as i32
    }

    fn at(&self, power: i32) -> u8 {
        let index = usize::try_from(power - self.exponent).ok();
        index.and_then(|index| self.digits.get(index)).copied().unwrap_or(0)
    }

    /// The digits from this power of ten up, as a whole number, if that fits.
    pub fn coefficient(&self, lowest: i32) -> Option<i128> {
        let sign = if self.is_negative { -1 } else { 1 };
        (lowest..self.top()).rev().try_fold(0, |sum: i128, power| {
            sum.checked_mul(10)?.checked_add(sign * i128::from(self.at(power)))
        })
    }

    /// As the sum of two coefficients with their exponents, if it is one.
    pub fn to_terms(&self) -> Option<[(i128, i32); 2]> {
        let lowest = self.exponent.max(self.top() - TERM_DIGITS);
        let cut = self.coefficient(lowest)?;
        // One further from zero turns a long run of nines into a short rest.
        [cut, cut + cut.signum()].into_iter().find_map(|high| {
            let rest = self.plus(&Digits::from_term(-high, lowest));
            Some([(high, lowest), (rest.coefficient(rest.exponent)?, rest.exponent)])
        })
    }

    pub fn negated(self) -> Digits {
        Digits::new(!self.is_negative, self.digits, self.exponent)
    }

    pub fn compare_sizes(&self, other: &Digits) -> Ordering {
        let powers = self.exponent.min(other.exponent)..self.top().max(other.top());
        let mut orders = powers.rev().map(|power| self.at(power).cmp(&other.at(power)));
        orders.find(|order| order.is_ne()).unwrap_or(Ordering::Equal)
    }

    pub fn compare(&self, other: &Digits) -> Ordering {
        match (self.is_negative, other.is_negative) {
            (false, false) => self.compare_sizes(other),
            (true, true) => other.compare_sizes(self),
            (own, others) => others.cmp(&own),
        }
    }

    pub fn plus(&self, other: &Digits) -> Digits {
        let (large, small) =
            if self.compare_sizes(other).is_lt() { (other, self) } else { (self, other) };
        let sign = if large.is_negative == small.is_negative { 1 } else { -1 };
        let lowest = large.exponent.min(small.exponent);
        let column = |power| i32::from(large.at(power)) + sign * i32::from(small.at(power));
        let columns: Vec<_> = (lowest..=large.top()).map(column).collect();
        Digits::new(large.is_negative, carried(&columns), lowest)
    }

    pub fn times(&self, other: &Digits) -> Digits {
        let mut columns = vec![0; self.digits.len() + other.digits.len()];
        for (shift, &factor) in self.digits.iter().enumerate() {
            for (column, &digit) in columns[shift..].iter_mut().zip(&other.digits) {
                *column += i32::from(factor * digit);
            }
        }
        let is_negative = self.is_negative != other.is_negative;
        Digits::new(is_negative, carried(&columns), self.exponent + other.exponent)
    }

    /// The quotient down to the power `lowest`, which must be below the dividend's digits. A 1
    /// after that stands for any remainder, so that it still rounds the right way.
    pub fn divided_by(&self, count: u64, lowest: i32) -> Digits {
        let (count, mut rest, mut digits) = (u128::from(count), 0, Vec::new());
        for power in (lowest..self.top()).rev() {
            rest = rest * 10 + u128::from(self.at(power));
            digits.push((rest / count) as u8);
            rest %= count;
        }
        digits.push(u8::from(rest != 0));
        digits.reverse();
        Digits::new(self.is_negative, digits, lowest - 1)
    }

    /// To a multiple of 10^`lowest`. A half goes to the even neighbour.
    pub fn rounded(self, lowest: i32) -> Digits {
        if self.exponent >= lowest {
            return self;
        }
        let is_up = match self.at(lowest - 1) {
            5 => self.exponent < lowest - 1 || self.at(lowest) % 2 == 1,
            next => next > 5,
        };
        let column = |power| i32::from(self.at(power)) + i32::from(is_up && power == lowest);
        let columns: Vec<_> = (lowest..=self.top().max(lowest)).map(column).collect();
        Digits::new(self.is_negative, carried(&columns), lowest)
    }

    /// The sign and the digits, with no point.
    pub fn numeral(&self) -> String {
        let digits = self.digits.iter().rev().map(|digit| char::from(b'0' + digit));
        self.is_negative.then_some('-').into_iter().chain(digits).collect()
    }
}

fn value(ascii: u8) -> u8 {
    ascii - b'0'
}

/// The last column must have room for what reaches it.
fn carried(columns: &[i32]) -> Vec<u8> {
    let mut carry = 0;
    let digit = |column: &i32| {
        let sum = column + carry;
        carry = sum.div_euclid(10);
        sum.rem_euclid(10) as u8
    };
    columns.iter().map(digit).collect()
}
