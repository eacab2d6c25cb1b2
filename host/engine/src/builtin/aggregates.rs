//! The aggregates of one number.

use super::plans::{self, Accumulate, Results};
use super::{Builtin, configured, number_in, sql, top};
use crate::{
    Aggregate, Batch, Cells, Column, Declared, Failure, Fields, Layout, LoadError, Logic, Manifest,
    Needs, Plan, Program, Reply, Row,
};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use std::borrow::Cow;
use std::cmp::Ordering;
use std::sync::Arc;
use wasmill_formats::{Number, Pointer, excerpt};
use wasmill_pipeline::{EdgeKind, Step};
use wasmill_sql::{Rank, Value, sort_key, state_id};

pub(super) const NAMES: &[&str] = &["count", "sum", "min", "max", "mean", "top", "sql"];

pub(super) fn load(
    name: &str,
    step: &Step,
    config: &serde_json::Value,
) -> Result<Option<Arc<dyn Program>>, LoadError> {
    let field = || configured(config).map(|Field { field }| Some(field));
    let takes_table = step.takes[0].kind == EdgeKind::Table;
    Ok(Some(match name {
        "count" => program::<Count>(configured(config)?, None, None),
        "sum" => program(Sum, field()?, None),
        "mean" => program(Mean, field()?, None),
        "min" | "max" => {
            let best = if name == "min" { Ordering::Less } else { Ordering::Greater };
            let field = field()?;
            let layout = field.as_ref().filter(|_| takes_table).map(|field| {
                top::check_ranking(step)?;
                Ok::<_, LoadError>(Layout::fixed(name, state_id(&format!("{name};{field}"))))
            });
            program(Extreme(best), field, layout.transpose()?)
        }
        "top" => top::load(step, config)?,
        "sql" => sql::aggregate(step, config)?,
        _ => return Ok(None),
    }))
}

/// It has a `layout` if its step ranks the rows for it.
fn program<F: Fold>(fold: F, field: Option<Pointer>, layout: Option<Layout>) -> Arc<dyn Program> {
    let (fields, is_ranked): (Arc<[_]>, _) = (field.into_iter().collect(), layout.is_some());
    Arc::new(Builtin {
        manifest: Manifest {
            merges: true,
            subtracts: F::SUBTRACTS || is_ranked,
            layout,
            ..Manifest::PLAIN
        },
        declared: Declared { fields: fields.clone(), is_unordered: true },
        needs: Needs { best_rows: is_ranked.into(), ..Needs::default() },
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

    fn rank(&self, _: Number) -> Option<Rank> {
        None
    }
}

/// With the field that it reads, if any.
struct Native<F>(F, Arc<[Pointer]>);

impl<F: Fold> Aggregate for Native<F> {
    fn run(&mut self, rows: &Batch, plan: &Plan, _: Cells) -> Result<Reply, Failure> {
        let fields = (!self.1.is_empty()).then(|| rows.fields(&self.1));
        plans::run(&mut Call { fold: &self.0, rows, fields }, plan)
    }

    fn ranks(&self, row: &Row) -> Result<Vec<Rank>, String> {
        let number = self.1.first().map_or(Ok(None), |field| number_in(row.value, field))?;
        Ok(number.and_then(|number| self.0.rank(number)).into_iter().collect())
    }
}

struct Call<'a, F> {
    fold: &'a F,
    rows: &'a Batch,
    fields: Option<Cow<'a, Fields>>,
}

impl<F: Fold> Call<'_, F> {
    #[inline]
    fn single(&self, row: usize) -> Result<F::Acc, String> {
        let number =
            self.fields.as_ref().map_or(Ok(None), |it| it.number(&self.rows.values, row, 0));
        number.map(|number| self.fold.single(number))
    }
}

impl<F: Fold> Accumulate for Call<'_, F> {
    type Acc = F::Acc;

    fn empty(&self) -> F::Acc {
        F::Acc::default()
    }

    fn read(&self, stored: &[u8]) -> Result<F::Acc, String> {
        serde_json::from_slice(stored).map_err(|error| {
            let stored = excerpt(&String::from_utf8_lossy(stored));
            format!("cannot read the stored accumulator {stored}: {error}")
        })
    }

    #[inline]
    fn fold(&self, acc: &mut F::Acc, row: usize) -> Result<(), String> {
        self.merge(acc, &self.single(row)?)
    }

    fn subtract(&self, acc: &mut F::Acc, row: usize) -> Result<(), String> {
        self.fold.minus(*acc, self.single(row)?).map(|rest| *acc = rest)
    }

    #[inline]
    fn merge(&self, acc: &mut F::Acc, later: &F::Acc) -> Result<(), String> {
        self.fold.plus(*acc, *later).map(|sum| *acc = sum)
    }

    fn result(&mut self, acc: &F::Acc, results: Results) -> Result<(), String> {
        results.column.push_json(&self.fold.result(*acc))
    }

    fn keep(&self, acc: &F::Acc, kept: &mut Column) -> Result<(), String> {
        kept.push_json(acc)
    }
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

/// With how the better of two numbers compares to the other.
#[derive(Clone)]
struct Extreme(Ordering);

impl Fold for Extreme {
    type Acc = Option<Number>;
    const SUBTRACTS: bool = false;

    fn single(&self, number: Option<Number>) -> Self::Acc {
        number
    }

    fn plus(&self, a: Self::Acc, b: Self::Acc) -> Result<Self::Acc, String> {
        Ok(a.into_iter().chain(b).reduce(|a, b| if b.cmp(&a) == self.0 { b } else { a }))
    }

    /// The step then merges the next best.
    fn minus(&self, a: Self::Acc, b: Self::Acc) -> Result<Self::Acc, String> {
        Ok(a.filter(|_| a != b))
    }

    fn rank(&self, number: Number) -> Option<Rank> {
        let order = sort_key(&Value::Number(number), self.0 == Ordering::Greater);
        Some(Rank { function: Default::default(), order, accumulator: number.to_string().into() })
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
