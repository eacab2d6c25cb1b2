use super::{Builtin, configured};
use crate::{
    Aggregate, Batch, Cells, Declared, Failure, LoadError, Logic, Manifest, Plan, Program, Reply,
};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use std::sync::Arc;
use wasmill_formats::{Datum, Number, Pointer, excerpt};

pub(super) const NAMES: &[&str] = &["count", "sum", "min", "max", "mean"];

pub(super) fn load(
    name: &str,
    config: &serde_json::Value,
) -> Result<Option<Arc<dyn Program>>, LoadError> {
    let field = || configured(config).map(|Field { field }| Some(field));
    Ok(Some(match name {
        "count" => program::<Count>(configured(config)?, None),
        "sum" => program(Sum, field()?),
        "min" => program(Extreme(Ord::min), field()?),
        "max" => program(Extreme(Ord::max), field()?),
        "mean" => program(Mean, field()?),
        _ => return Ok(None),
    }))
}

fn program<F: Fold>(fold: F, field: Option<Pointer>) -> Arc<dyn Program> {
    let fields: Arc<[_]> = field.into_iter().collect();
    Arc::new(Builtin {
        manifest: Manifest { merges: true, subtracts: F::SUBTRACTS, ..Manifest::PLAIN },
        declared: Declared { fields: fields.clone(), is_unordered: true },
        instantiate: move || Logic::Aggregate(Box::new(Native(fold.clone(), fields.clone()))),
    })
}

/// Each record is an accumulator of its own, so folding is merging.
trait Fold: Clone + Send + Sync + 'static {
    /// Stored as JSON, so that a plugin can take over.
    type Acc: Copy + Default + Serialize + DeserializeOwned;
    const SUBTRACTS: bool = true;

    /// `number` is that of the record's field.
    fn single(&self, number: Option<Number>) -> Self::Acc;
    fn plus(&self, a: Self::Acc, b: Self::Acc) -> Result<Self::Acc, String>;
    fn minus(&self, a: Self::Acc, b: Self::Acc) -> Result<Self::Acc, String>;

    fn result(&self, acc: Self::Acc) -> impl Serialize {
        acc
    }
}

type Combine<F, Acc> = fn(&F, Acc, Acc) -> Result<Acc, String>;

/// With the field that it reads, if any.
struct Native<F>(F, Arc<[Pointer]>);

impl<F: Fold> Aggregate for Native<F> {
    fn run(&mut self, rows: &Batch, plan: &Plan, _: Cells) -> Result<Reply, Failure> {
        let Native(fold, pointers) = self;
        let fields = (!pointers.is_empty()).then(|| rows.fields(pointers));
        let mut accs = (0..plan.accumulators.len())
            .map(|slot| plan.accumulators.get(slot).map_or(Ok(F::Acc::default()), decode))
            .collect::<Result<Vec<_>, _>>()?;
        let mut reply = Reply::default();
        for &[operation, slot, argument] in &plan.steps {
            let (slot, argument) = (slot as usize, argument as usize);
            let acc = accs[slot];
            let with_row = |combine: Combine<F, F::Acc>| {
                (fields.as_ref().map_or(Ok(None), |it| it.number(&rows.values, argument, 0)))
                    .and_then(|number| combine(fold, acc, fold.single(number)))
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

    fn single(&self, _: Option<Number>) -> u64 {
        1
    }

    fn plus(&self, a: u64, b: u64) -> Result<u64, String> {
        Ok(a.saturating_add(b))
    }

    fn minus(&self, a: u64, b: u64) -> Result<u64, String> {
        Ok(a.saturating_sub(b))
    }
}

#[derive(Clone)]
struct Sum;

impl Fold for Sum {
    type Acc = Number;

    fn single(&self, number: Option<Number>) -> Number {
        number.unwrap_or_default()
    }

    fn plus(&self, a: Number, b: Number) -> Result<Number, String> {
        Ok(a.plus(b)?)
    }

    fn minus(&self, a: Number, b: Number) -> Result<Number, String> {
        Ok(a.minus(b)?)
    }
}

#[derive(Clone)]
struct Extreme(fn(Number, Number) -> Number);

impl Fold for Extreme {
    type Acc = Option<Number>;
    const SUBTRACTS: bool = false;

    fn single(&self, number: Option<Number>) -> Self::Acc {
        number
    }

    fn plus(&self, a: Self::Acc, b: Self::Acc) -> Result<Self::Acc, String> {
        Ok(a.into_iter().chain(b).reduce(self.0))
    }

    fn minus(&self, _: Self::Acc, _: Self::Acc) -> Result<Self::Acc, String> {
        Err("min and max cannot subtract".into())
    }
}

#[derive(Clone)]
struct Mean;

#[derive(Clone, Copy, Default, Serialize, Deserialize)]
struct SumAndCount {
    sum: Number,
    count: u64,
}

impl Fold for Mean {
    type Acc = SumAndCount;

    fn single(&self, number: Option<Number>) -> SumAndCount {
        number.map_or_else(SumAndCount::default, |sum| SumAndCount { sum, count: 1 })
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
