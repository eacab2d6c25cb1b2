//! What one aggregate function holds.

use super::distinct::{Distinct, identity};
use super::sketches::{Cardinality, Percentiles};
use crate::folds::Fold;
use crate::order::rank;
use crate::{Outcome, Value};
use serde::{Deserialize, Serialize};
use std::cmp::Ordering;
use wasmill_formats::Number;

/// It is stored by the order of its variants.
#[derive(Clone, Serialize, Deserialize)]
pub(super) enum State {
    Empty,
    Count(u64),
    /// With how many numbers are in it.
    Sum(Number, u64),
    Extreme(Value<'static>),
    /// With its record's time.
    Timed(i64, Box<Value<'static>>),
    Distinct(Distinct),
    Cardinality(Cardinality),
    Percentiles(Percentiles),
    /// Over a table, until the rows from before the function began have been folded.
    Unknown,
}

fn is_better(fold: Fold, order: Ordering) -> bool {
    match fold {
        Fold::Min | Fold::First => order.is_lt(),
        // Of records with one time, the last is the one that came last.
        Fold::Last => order.is_ge(),
        _ => order.is_gt(),
    }
}

impl State {
    fn zero(fold: Fold) -> State {
        match fold {
            Fold::Count => State::Count(0),
            Fold::Sum | Fold::Mean => State::Sum(Number::default(), 0),
            Fold::Distinct => State::Distinct(Distinct::default()),
            Fold::Cardinality => State::Cardinality(Cardinality::new()),
            Fold::Percentile => State::Percentiles(Percentiles::new()),
            Fold::Min | Fold::Max => State::Extreme(Value::Null),
            Fold::First | Fold::Last => State::Timed(0, Box::default()),
        }
    }

    /// The value is not null.
    #[inline]
    pub fn add(&mut self, fold: Fold, value: Value, time: i64) -> Outcome<()> {
        if matches!(self, State::Empty) {
            *self = State::zero(fold);
        }
        match self {
            State::Empty | State::Unknown => {}
            State::Count(count) => *count = count.saturating_add(1),
            State::Sum(sum, count) => {
                if let Some(number) = value.number()? {
                    (*sum, *count) = (sum.plus(number)?, count.saturating_add(1));
                }
            }
            State::Extreme(best) => {
                if !value.is_blank() && (best.is_null() || is_better(fold, rank(&value, best))) {
                    *best = value.into_owned();
                }
            }
            State::Timed(at, best) => {
                if best.is_null() || is_better(fold, time.cmp(at)) {
                    (*at, **best) = (time, value.into_owned());
                }
            }
            State::Distinct(distinct) => distinct.add(&identity(&value)?)?,
            State::Cardinality(sketch) => sketch.add(&identity(&value)?),
            State::Percentiles(sketch) => value.number()?.into_iter().for_each(|it| sketch.add(it)),
        }
        Ok(())
    }

    pub fn remove(&mut self, value: &Value) -> Outcome<()> {
        match self {
            State::Empty | State::Unknown => {}
            State::Count(count) => *count = count.saturating_sub(1),
            State::Sum(sum, count) => {
                if let Some(number) = value.number()? {
                    (*sum, *count) = (sum.minus(number)?, count.saturating_sub(1));
                }
            }
            State::Extreme(best) if rank(value, best).is_eq() => *best = Value::Null,
            State::Extreme(_) => {}
            State::Distinct(distinct) => distinct.remove(&identity(value)?),
            _ => return Err("this function cannot subtract".into()),
        }
        Ok(())
    }

    pub fn merge(&mut self, fold: Fold, later: &State) -> Outcome<()> {
        match (&mut *self, later) {
            (_, State::Empty) | (State::Unknown, _) => {}
            (State::Empty, _) => *self = later.clone(),
            (State::Count(count), State::Count(more)) => *count = count.saturating_add(*more),
            (State::Sum(sum, count), State::Sum(term, more)) => {
                (*sum, *count) = (sum.plus(*term)?, count.saturating_add(*more));
            }
            (State::Extreme(_), State::Extreme(value)) => self.add(fold, value.borrowed(), 0)?,
            (State::Timed(..), State::Timed(time, value)) => {
                self.add(fold, value.borrowed(), *time)?
            }
            (State::Distinct(own), State::Distinct(other)) => own.merge(other)?,
            (State::Cardinality(own), State::Cardinality(other)) => own.merge(other),
            (State::Percentiles(own), State::Percentiles(other)) => own.merge(other)?,
            _ => return Err("two stored accumulators do not fit each other".into()),
        }
        Ok(())
    }

    #[inline]
    pub fn result(&self, fold: Fold, share: f64) -> Value<'_> {
        match self {
            State::Empty if matches!(fold, Fold::Count | Fold::Distinct | Fold::Cardinality) => {
                0.into()
            }
            State::Empty | State::Unknown | State::Sum(_, 0) => Value::Null,
            State::Count(count) => (*count as i64).into(),
            State::Sum(sum, count) if fold == Fold::Mean => sum.divided_by(*count).into(),
            State::Sum(sum, _) => Value::Number(*sum),
            State::Extreme(value) => value.borrowed(),
            State::Timed(_, value) => value.borrowed(),
            State::Distinct(distinct) => (distinct.len() as i64).into(),
            State::Cardinality(sketch) => sketch.estimate().into(),
            State::Percentiles(sketch) => sketch.estimate(share).into(),
        }
    }
}
