use crate::value::{Type, timestamp};
use crate::{Outcome, Value};
use jiff::Zoned;
use std::ops::RangeInclusive;
use wasmill_formats::{Number, Zone};

type Run = fn(Arguments) -> Outcome<Value<'static>>;

pub(crate) struct Function {
    /// The first is in the names of stored columns.
    pub names: &'static [&'static str],
    /// The last stands for any further ones.
    types: &'static [Type],
    pub arity: RangeInclusive<usize>,
    /// Otherwise a null argument makes it null.
    pub takes_null: bool,
    pub run: Run,
}

impl Function {
    pub const fn new(names: &'static [&'static str], types: &'static [Type], run: Run) -> Function {
        Function { names, types, arity: types.len()..=types.len(), takes_null: false, run }
    }

    pub const fn with_optional_last(self) -> Function {
        Function { arity: self.types.len() - 1..=self.types.len(), ..self }
    }

    pub const fn variadic(self) -> Function {
        Function { arity: 1..=usize::MAX, ..self }
    }

    pub const fn taking_null(self) -> Function {
        Function { takes_null: true, ..self }
    }

    #[inline]
    pub fn takes(&self, index: usize) -> Type {
        self.types[index.min(self.types.len() - 1)]
    }
}

/// They have the types that their function takes. One that is null or left out reads as zero or as empty.
#[derive(Clone, Copy)]
pub(crate) struct Arguments<'a>(pub &'a [Value<'a>]);

impl<'a> Arguments<'a> {
    pub fn has(self, index: usize) -> bool {
        index < self.0.len()
    }

    #[inline]
    pub fn number(self, index: usize) -> Number {
        if let Some(Value::Number(number)) = self.0.get(index) {
            *number
        } else {
            Number::default()
        }
    }

    pub fn whole(self, index: usize) -> i64 {
        self.number(index).as_whole().unwrap_or(0) as i64
    }

    pub fn text(self, index: usize) -> &'a str {
        if let Some(Value::Text(text)) = self.0.get(index) { text } else { "" }
    }

    pub fn time(self, index: usize) -> (i64, Zone) {
        if let Some(&Value::Time(time, zone)) = self.0.get(index) {
            (time, zone)
        } else {
            (0, Zone::UTC)
        }
    }

    pub fn zoned(self, index: usize) -> Outcome<Zoned> {
        let (time, zone) = self.time(index);
        Ok(timestamp(time)?.to_zoned(zone.rules().clone()))
    }
}
