//! The built-in `top`. Its accumulator is [`FORMAT`] and its list of [`Entry`]s, in postcard's format.

use super::plans::{self, Accumulate, Results};
use super::{Builtin, configured, number_in};
use crate::{
    Aggregate, Batch, Cells, Column, Declared, Failure, Fields, Layout, LoadError, Logic, Manifest,
    Needs, Plan, Program, Reply, Row,
};
use serde::{Deserialize, Serialize};
use std::cmp::Reverse;
use std::rc::Rc;
use std::sync::Arc;
use wasmill_formats::{Datum, Format, Kind, Number, Pointer};
use wasmill_pipeline::{EdgeKind, Step};
use wasmill_sql::{Rank, Value, sort_key, state_id};

/// No JSON begins with it.
const FORMAT: u8 = 0x82;
const ROWS_MAX: usize = 1000;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Config {
    #[serde(default)]
    field: Pointer,
    n: usize,
}

/// A window's rows are dropped once it has closed. They could then no longer move up in a total of all windows.
pub(super) fn check_ranking(step: &Step) -> Result<(), LoadError> {
    if step.takes[0].kind == EdgeKind::Table
        && step.takes[0].window.is_some()
        && step.window().is_none()
    {
        return Err(LoadError::Logic(
            "this would rank rows of different windows that can still change; write window = { type = \"input\" } \
             to rank each window's, or give the step before emit = \"close\""
                .into(),
        ));
    }
    Ok(())
}

pub(super) fn load(step: &Step, config: &serde_json::Value) -> Result<Arc<dyn Program>, LoadError> {
    let Config { field, n } = configured(config)?;
    if !(1..=ROWS_MAX).contains(&n) {
        return Err(LoadError::Config(format!("`n` must be from 1 to {ROWS_MAX}")));
    }
    check_ranking(step)?;
    let layout = Layout::fixed("top", state_id(&format!("top;{n};{field}")));
    let takes_table = step.takes[0].kind == EdgeKind::Table;
    let top = Top { field: [field].into(), n, takes_table, is_grouped: step.group_by().is_some() };
    Ok(Arc::new(Builtin {
        manifest: Manifest {
            merges: true,
            subtracts: true,
            layout: Some(layout),
            ..Manifest::PLAIN
        },
        declared: Declared { fields: top.field.clone(), is_unordered: true },
        needs: Needs { admission: false, best_rows: if takes_table { n } else { 0 } },
        instantiate: move || Logic::Aggregate(Box::new(top.clone())),
    }))
}

#[derive(Clone)]
struct Top {
    field: Arc<[Pointer]>,
    n: usize,
    takes_table: bool,
    is_grouped: bool,
}

/// It sorts best first. Ties go by the key and then the value, so that the order of the records does not count.
#[derive(PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
struct Entry {
    number: Reverse<Number>,
    key: Vec<u8>,
    /// As it is in the result.
    json: String,
}

impl Top {
    fn key_of<'a>(&self, row: &Row<'a>) -> Option<Datum<'a>> {
        if self.is_grouped { row.member } else { row.key }
    }

    fn entry(&self, number: Number, row: &Row) -> Result<Entry, String> {
        let json = |datum: Option<Datum>| {
            let json = Format::Json.encode(datum.unwrap_or(Datum::json("null")))?;
            Ok::<_, String>(Datum::raw(&json).as_str()?.trim_ascii().to_owned())
        };
        let key = self.key_of(row);
        Ok(Entry {
            number: Reverse(number),
            key: key.map_or(Vec::new(), |key| key.bytes.to_vec()),
            json: format!("{{\"key\":{},\"value\":{}}}", json(key)?, json(row.value)?),
        })
    }

    fn insert(&self, list: &mut Vec<Rc<Entry>>, entry: Rc<Entry>) {
        match list.binary_search(&entry) {
            // The step offers a table's row again without knowing whether it is here.
            Ok(_) if self.takes_table => {}
            Ok(at) | Err(at) => list.insert(at, entry),
        }
        list.truncate(self.n);
    }
}

fn write(entries: &[&Entry], out: &mut Vec<u8>) -> Result<(), String> {
    postcard::to_io(&(FORMAT, entries), out).map(drop).map_err(|error| error.to_string())
}

impl Aggregate for Top {
    fn run(&mut self, rows: &Batch, plan: &Plan, _: Cells) -> Result<Reply, Failure> {
        plans::run(&mut Call { top: self, rows, fields: &rows.fields(&self.field) }, plan)
    }

    fn ranks(&self, row: &Row) -> Result<Vec<Rank>, String> {
        let Some(number) = number_in(row.value, &self.field[0])? else { return Ok(Vec::new()) };
        let (order, mut accumulator) = (sort_key(&Value::Number(number), true), Vec::new());
        write(&[&self.entry(number, row)?], &mut accumulator)?;
        Ok(vec![Rank { function: Default::default(), order, accumulator }])
    }
}

struct Call<'a> {
    top: &'a Top,
    rows: &'a Batch,
    fields: &'a Fields,
}

impl Accumulate for Call<'_> {
    type Acc = Vec<Rc<Entry>>;

    fn empty(&self) -> Self::Acc {
        Vec::new()
    }

    fn read(&self, stored: &[u8]) -> Result<Self::Acc, String> {
        match postcard::from_bytes::<Vec<Entry>>(stored.strip_prefix(&[FORMAT]).unwrap_or_default())
        {
            Ok(entries) => Ok(entries.into_iter().map(Rc::new).collect()),
            Err(_) => Err("the stored accumulator is not one of the built-in `top`".into()),
        }
    }

    fn fold(&self, list: &mut Self::Acc, row: usize) -> Result<(), String> {
        let lowest = list.get(self.top.n - 1).map(|last| last.number.0);
        let number = self.fields.number(&self.rows.values, row, 0)?;
        if let Some(number) = number.filter(|_| number >= lowest) {
            self.top.insert(list, self.top.entry(number, &self.rows.row(row))?.into());
        }
        Ok(())
    }

    fn subtract(&self, list: &mut Self::Acc, row: usize) -> Result<(), String> {
        let key = self.top.key_of(&self.rows.row(row)).map_or(&[][..], |key| key.bytes);
        list.retain(|entry| entry.key != key);
        Ok(())
    }

    fn merge(&self, list: &mut Self::Acc, later: &Self::Acc) -> Result<(), String> {
        later.iter().for_each(|entry| self.top.insert(list, entry.clone()));
        Ok(())
    }

    fn result(&mut self, list: &Self::Acc, results: Results) -> Result<(), String> {
        let items: Vec<_> = list.iter().map(|entry| &*entry.json).collect();
        results.column.push(Some(Datum::json(&format!("[{}]", items.join(",")))));
        Ok(())
    }

    fn keep(&self, list: &Self::Acc, kept: &mut Column) -> Result<(), String> {
        let entries: Vec<_> = list.iter().map(Rc::as_ref).collect();
        kept.push_written(Kind::Bytes, |out| write(&entries, out))
    }
}
