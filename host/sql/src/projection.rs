//! The `select` and `where` of a transform or a join.

use crate::columns::Columns;
use crate::compile::{Compiler, Fields, Mode};
use crate::expr::Expr;
use crate::parse::Clause;
use crate::{Input, Mistake, Outcome, Query, Scope};
use wasmill_formats::Pointer;

const NOT_HERE: &str = "this needs a step with op = \"aggregate\"";

pub struct Projection {
    columns: Option<Columns>,
    condition: Option<Expr>,
    fields: Fields,
}

/// `not_here` is why it can have no aggregate function.
pub(crate) fn compile_condition(
    query: &Query,
    input: Input,
    not_here: &'static str,
    fields: &mut Fields,
) -> Result<Option<Expr>, Mistake> {
    let Some(text) = &query.condition else { return Ok(None) };
    let clause = Clause { key: "where", text };
    Compiler::new(clause, input, Mode::Record(not_here), fields)
        .condition(&clause.condition()?)
        .map(Some)
}

impl Projection {
    pub fn compile(query: &Query, input: Input) -> Result<Projection, Mistake> {
        let mut fields = Fields::default();
        let condition = compile_condition(query, input, NOT_HERE, &mut fields)?;
        let mut columns = input.is_join.then(Columns::pair);
        if let Some(text) = &query.select {
            let (clause, columns) =
                (Clause { key: "select", text }, columns.insert(Columns::default()));
            let mut compiler = Compiler::new(clause, input, Mode::Record(NOT_HERE), &mut fields);
            clause
                .items()?
                .iter()
                .try_for_each(|item| columns.add(&mut compiler, item).map(drop))?;
        }
        Ok(Projection { columns, condition, fields })
    }

    /// Those that it reads of a side, in the order of [`Record::places`](crate::Record::places).
    pub fn fields(&self, side: usize) -> &[Pointer] {
        &self.fields[side]
    }

    pub fn has_condition(&self) -> bool {
        self.condition.is_some()
    }

    #[inline]
    pub fn keeps(&self, scope: &Scope) -> Outcome<bool> {
        self.condition.as_ref().map_or(Ok(true), |condition| condition.holds(scope))
    }

    /// The new value, in a reused buffer. Nothing if the record keeps its own.
    #[inline]
    pub fn value<'b>(&self, scope: &Scope, buffer: &'b mut Vec<u8>) -> Outcome<Option<&'b [u8]>> {
        let Some(columns) = &self.columns else { return Ok(None) };
        buffer.clear();
        columns.write(scope, buffer)?;
        Ok(Some(buffer))
    }
}
