use super::{Builtin, configured, number_in};
use crate::{Aggregate, Batch, Cells, Failure, LoadError, Logic, Manifest, Plan, Program, Reply};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use std::sync::Arc;
use wasmill_formats::{Datum, Number, Pointer, excerpt};

pub(super) const NAMES: &[&str] = &["count", "sum", "min", "max", "mean"];

pub(super) fn load(
    name: &str,
    config: &serde_json::Value,
) -> Result<Option<Arc<dyn Program>>, LoadError> {
    Ok(Some(match name {
        "count" => program::<Count>(configured(config)?),
        "sum" => program(Sum(configured(config)?)),
        "min" => program(Extreme(configured(config)?, Ord::min)),
        "max" => program(Extreme(configured(config)?, Ord::max)),
        "mean" => program(Mean(configured(config)?)),
        _ => return Ok(None),
    }))
}

fn program<F: Fold>(fold: F) -> Arc<dyn Program> {
    Arc::new(Builtin {
        manifest: Manifest { merges: true, subtracts: F::SUBTRACTS, ..Manifest::PLAIN },
        instantiate: move || Logic::Aggregate(Box::new(Native(fold.clone()))),
    })
}

/// Each record is an accumulator of its own, so folding is merging.
trait Fold: Clone + Send + Sync + 'static {
    /// Stored as JSON, so that a plugin can take over.
    type Acc: Copy + Default + Serialize + DeserializeOwned;
    const SUBTRACTS: bool = true;

    fn single(&self, value: Option<Datum>) -> Result<Self::Acc, String>;
    fn plus(&self, a: Self::Acc, b: Self::Acc) -> Result<Self::Acc, String>;
    fn minus(&self, a: Self::Acc, b: Self::Acc) -> Result<Self::Acc, String>;

    fn result(&self, acc: Self::Acc) -> impl Serialize {
        acc
    }
}

type Combine<F, Acc> = fn(&F, Acc, Acc) -> Result<Acc, String>;

struct Native<F>(F);

impl<F: Fold> Aggregate for Native<F> {
    fn run(&mut self, rows: &Batch, plan: &Plan, _: Cells) -> Result<Reply, Failure> {
        let Native(fold) = self;
        let mut accs = (0..plan.accumulators.len())
            .map(|slot| plan.accumulators.get(slot).map_or(Ok(F::Acc::default()), decode))
            .collect::<Result<Vec<_>, _>>()?;
        let mut reply = Reply::default();
        for &[operation, slot, argument] in &plan.steps {
            let (slot, argument) = (slot as usize, argument as usize);
            let acc = accs[slot];
            let with_row = |combine: Combine<F, F::Acc>| {
                (fold.single(rows.values.get(argument)))
                    .and_then(|single| combine(fold, acc, single))
                    .map_err(|message| Failure::at(argument, message))
            };
            match operation {
                Plan::FOLD => accs[slot] = with_row(F::plus)?,
                Plan::SUBTRACT => accs[slot] = with_row(F::minus)?,
                Plan::MERGE => accs[slot] = fold.plus(acc, accs[argument])?,
                Plan::COPY | Plan::MOVE => accs[slot] = accs[argument],
                Plan::RESULT => reply.results.push_json(&fold.result(acc))?,
                Plan::KEEP => reply.kept.push_json(&acc)?,
                _ => accs[slot] = F::Acc::default(),
            }
        }
        Ok(reply)
    }
}

fn decode<A: DeserializeOwned>(stored: Datum) -> Result<A, String> {
    serde_json::from_slice(stored.bytes).map_err(|error| {
        let stored = excerpt(&String::from_utf8_lossy(stored.bytes));
        format!("cannot read the stored accumulator {stored}: {error}")
    })
}

#[derive(Clone, Deserialize)]
#[serde(deny_unknown_fields)]
struct Field {
    #[serde(default)]
    field: Pointer,
}

#[derive(Clone, Deserialize)]
#[serde(deny_unknown_fields)]
struct Count {}

impl Fold for Count {
    type Acc = u64;

    fn single(&self, _: Option<Datum>) -> Result<u64, String> {
        Ok(1)
    }

    fn plus(&self, a: u64, b: u64) -> Result<u64, String> {
        Ok(a.saturating_add(b))
    }

    fn minus(&self, a: u64, b: u64) -> Result<u64, String> {
        Ok(a.saturating_sub(b))
    }
}

#[derive(Clone)]
struct Sum(Field);

impl Fold for Sum {
    type Acc = Number;

    fn single(&self, value: Option<Datum>) -> Result<Number, String> {
        number_in(value, &self.0.field).map(Option::unwrap_or_default)
    }

    fn plus(&self, a: Number, b: Number) -> Result<Number, String> {
        Ok(a.plus(b)?)
    }

    fn minus(&self, a: Number, b: Number) -> Result<Number, String> {
        Ok(a.minus(b)?)
    }
}

#[derive(Clone)]
struct Extreme(Field, fn(Number, Number) -> Number);

impl Fold for Extreme {
    type Acc = Option<Number>;
    const SUBTRACTS: bool = false;

    fn single(&self, value: Option<Datum>) -> Result<Self::Acc, String> {
        number_in(value, &self.0.field)
    }

    fn plus(&self, a: Self::Acc, b: Self::Acc) -> Result<Self::Acc, String> {
        Ok(a.into_iter().chain(b).reduce(self.1))
    }

    fn minus(&self, _: Self::Acc, _: Self::Acc) -> Result<Self::Acc, String> {
        Err("min and max cannot subtract".into())
    }
}

#[derive(Clone)]
struct Mean(Field);

#[derive(Clone, Copy, Default, Serialize, Deserialize)]
struct SumAndCount {
    sum: Number,
    count: u64,
}

impl Fold for Mean {
    type Acc = SumAndCount;

    fn single(&self, value: Option<Datum>) -> Result<SumAndCount, String> {
        let number = number_in(value, &self.0.field)?;
        Ok(number.map_or_else(SumAndCount::default, |sum| SumAndCount { sum, count: 1 }))
    }

    fn plus(&self, a: SumAndCount, b: SumAndCount) -> Result<SumAndCount, String> {
        let (sum, count) = (a.sum.plus(b.sum)?, a.count.saturating_add(b.count));
        Ok(SumAndCount { sum, count })
    }

    fn minus(&self, a: SumAndCount, b: SumAndCount) -> Result<SumAndCount, String> {
        let (sum, count) = (a.sum.minus(b.sum)?, a.count.saturating_sub(b.count));
        Ok(SumAndCount { sum, count })
    }

    fn result(&self, acc: SumAndCount) -> impl Serialize {
        acc.sum.divided_by(acc.count)
    }
}
