//! The built-in `sql`, which runs the expressions of [`wasmill_sql`] on batches.

use super::plans::{self, Accumulate, Results, check_size};
use super::{Builtin, configured, top};
use crate::*;
use serde_json::Value;
use std::sync::Arc;
use wasmill_formats::{Datum, Kind, Pointer};
use wasmill_pipeline::{EdgeKind, Step};
use wasmill_sql::{
    Accumulator, Aggregation, Generations, Input, Projection, Query, Rank, Record, Scope,
};

/// Any further ones are looked for one by one.
fn declared(fields: &[Pointer]) -> Arc<[Pointer]> {
    fields[..fields.len().min(FIELDS_MAX)].into()
}

fn json(bytes: &[u8]) -> Datum<'_> {
    Datum { kind: Kind::Json, bytes }
}

#[inline(always)]
fn record<'a>(row: &Row<'a>, places: &'a [[u32; 2]]) -> Record<'a> {
    let window = row.window.map(|window| [window.start, window.end]);
    Record {
        key: row.key,
        value: row.value,
        headers: row.headers,
        time: Some(row.time),
        window,
        places,
    }
}

fn projection(step: &Step, config: &Value, is_join: bool) -> Result<Arc<Projection>, LoadError> {
    let query: Query = configured(config)?;
    if query.select.is_none() && query.condition.is_none() {
        return Err(LoadError::Config("give `select`, `where` or both".into()));
    }
    let has_windows = step.takes[..=usize::from(is_join)].iter().any(|edge| edge.window.is_some());
    // A stream that is only looked up keeps its headers.
    let is_stored = step.join().is_some() && step.global_table().is_none() && !step.is_table_join();
    Ok(Projection::compile(&query, Input { is_join, has_windows, is_stored })?.into())
}

pub(super) fn transform(step: &Step, config: &Value) -> Result<Arc<dyn Program>, LoadError> {
    let projection = projection(step, config, false)?;
    let fields = declared(projection.fields(0));
    Ok(Arc::new(Builtin {
        manifest: Manifest::PLAIN,
        declared: Declared { fields: fields.clone(), is_unordered: false },
        needs: Needs::default(),
        instantiate: move || {
            Logic::Transform(Box::new(Transforming(projection.clone(), fields.clone())))
        },
    }))
}

struct Transforming(Arc<Projection>, Arc<[Pointer]>);

impl Transform for Transforming {
    fn run(&mut self, rows: &Batch, _: &Tables) -> Result<Emitted, Failure> {
        let (projection, fields) = (&*self.0, rows.fields(&self.1));
        let (mut out, mut buffer) = (Emitted::default(), Vec::new());
        for (origin, row) in rows.rows().enumerate() {
            let records = [record(&row, fields.places_in(origin))];
            let (scope, at_row) =
                (Scope::new(&records, None), |message| Failure::at(origin, message));
            let value = match row.value {
                None if projection.has_condition() => continue,
                None => None,
                Some(_) if !projection.keeps(&scope).map_err(at_row)? => continue,
                Some(_) => projection.value(&scope, &mut buffer).map_err(at_row)?,
            };
            match value {
                Some(value) => out.values.push(Some(json(value))),
                None => out.values.push_same(),
            }
            check_size(&out.values)?;
            out.keys.push_same();
            out.headers.push_same();
            out.times.push(row.time);
            out.origins.push(origin as u32);
            out.branches.push(0);
        }
        Ok(out)
    }
}

pub(super) fn join(step: &Step, config: &Value) -> Result<Arc<dyn Program>, LoadError> {
    let projection = projection(step, config, true)?;
    let fields = [0, 1].map(|side| declared(projection.fields(side)));
    Ok(Arc::new(Builtin {
        manifest: Manifest::PLAIN,
        declared: Declared::default(),
        needs: Needs::default(),
        instantiate: move || Logic::Join(Box::new(Joining(projection.clone(), fields.clone()))),
    }))
}

struct Joining(Arc<Projection>, [Arc<[Pointer]>; 2]);

impl Join for Joining {
    fn run(&mut self, Pairing { sides, pairs }: &Pairing, _: Cells) -> Result<Column, Failure> {
        let (projection, fields) = (&*self.0, [0, 1].map(|side| sides[side].fields(&self.1[side])));
        let (mut results, mut buffer) = (Column::default(), Vec::new());
        for (index, pair) in pairs.iter().enumerate() {
            let records = [0, 1].map(|side| match pair[side] {
                Pairing::ABSENT => Record::default(),
                row => record(&sides[side].row(row as usize), fields[side].places_in(row as usize)),
            });
            let (scope, at_pair) =
                (Scope::new(&records, None), |message| Failure::at(index, message));
            let value = match projection.keeps(&scope).map_err(at_pair)? {
                true => projection.value(&scope, &mut buffer).map_err(at_pair)?,
                false => None,
            };
            results.push(value.map(json));
            check_size(&results)?;
        }
        Ok(results)
    }
}

pub(super) fn aggregate(step: &Step, config: &Value) -> Result<Arc<dyn Program>, LoadError> {
    let query: Query = configured(config)?;
    if query.select.is_none() {
        return Err(LoadError::Config("give `select`, such as \"count(*) AS orders\"".into()));
    }
    let takes_table = step.takes[0].kind == EdgeKind::Table;
    let input = Input {
        is_join: false,
        has_windows: step.takes[0].window.is_some(),
        is_stored: takes_table,
    };
    let aggregation = Aggregation::compile(&query, input, step.window().is_some())?;
    let is_ranked = takes_table && aggregation.has_ranks();
    if is_ranked {
        top::check_ranking(step)?;
    }
    let growth = match (takes_table, input.has_windows && step.window().is_none()) {
        (false, _) => Growth::FromNow,
        (true, false) => Growth::FromRows,
        // It forgets the rows of closed windows, which still count.
        (true, true) => Growth::Never,
    };
    let (columns, admission) = (aggregation.stored().clone(), aggregation.admission());
    let layout = Layout { columns, admission, growth, generations: Generations::default() };
    let logic = Aggregating {
        fields: declared(aggregation.fields()),
        is_grouped: step.group_by().is_some(),
        aggregation: aggregation.into(),
        generations: Generations::default(),
    };
    Ok(Arc::new(Builtin {
        manifest: Manifest {
            merges: true,
            subtracts: takes_table,
            layout: Some(layout),
            ..Manifest::PLAIN
        },
        declared: Declared {
            fields: logic.fields.clone(),
            is_unordered: logic.aggregation.is_unordered(),
        },
        needs: Needs { admission: true, best_rows: is_ranked.into() },
        instantiate: move || Logic::Aggregate(Box::new(logic.clone())),
    }))
}

#[derive(Clone)]
struct Aggregating {
    aggregation: Arc<Aggregation>,
    fields: Arc<[Pointer]>,
    is_grouped: bool,
    generations: Generations,
}

impl Aggregating {
    #[inline(always)]
    fn record<'a>(&self, row: &Row<'a>, places: &'a [[u32; 2]]) -> Record<'a> {
        Record { key: if self.is_grouped { row.member } else { row.key }, ..record(row, places) }
    }
}

impl Aggregate for Aggregating {
    fn run(&mut self, rows: &Batch, plan: &Plan, _: Cells) -> Result<Reply, Failure> {
        let fields = &rows.fields(&self.fields);
        plans::run(&mut Call { logic: self, rows, fields, buffer: Vec::new() }, plan)
    }

    fn enter(&mut self, generations: &Generations) {
        self.generations = generations.clone();
    }

    fn admits(&self, row: &Row) -> Result<bool, String> {
        self.aggregation.admits(self.record(row, &[]))
    }

    fn ranks(&self, row: &Row) -> Result<Vec<Rank>, String> {
        self.aggregation.ranks(&self.record(row, &[]))
    }
}

struct Call<'a> {
    logic: &'a Aggregating,
    rows: &'a Batch,
    fields: &'a Fields,
    buffer: Vec<u8>,
}

impl Call<'_> {
    #[inline(always)]
    fn record(&self, row: usize) -> Record<'_> {
        self.logic.record(&self.rows.row(row), self.fields.places_in(row))
    }
}

impl Accumulate for Call<'_> {
    type Acc = Accumulator;

    fn empty(&self) -> Accumulator {
        self.logic.aggregation.empty()
    }

    fn read(&self, stored: &[u8]) -> Result<Accumulator, String> {
        self.logic.aggregation.read(stored, &self.logic.generations)
    }

    fn fold(&self, acc: &mut Accumulator, row: usize) -> Result<(), String> {
        self.logic.aggregation.fold(acc, &self.record(row))
    }

    fn subtract(&self, acc: &mut Accumulator, row: usize) -> Result<(), String> {
        self.logic.aggregation.subtract(acc, &self.record(row))
    }

    fn merge(&self, acc: &mut Accumulator, later: &Accumulator) -> Result<(), String> {
        self.logic.aggregation.merge(acc, later)
    }

    fn result(
        &mut self,
        acc: &Accumulator,
        Results { column, plan, slot }: Results,
    ) -> Result<(), String> {
        let group = (plan.keys.get(slot), plan.windows.get(slot).copied());
        column.push(self.logic.aggregation.result(acc, group, &mut self.buffer)?.map(json));
        Ok(())
    }

    fn keep(&self, acc: &Accumulator, kept: &mut Column) -> Result<(), String> {
        kept.push_written(Kind::Bytes, |out| {
            self.logic.aggregation.write(acc, self.logic.generations.latest, out)
        })
    }
}
