//! Calls by name: functions on values, parts of the record, and aggregate functions.

use super::context::{Compiled, Compiler, Mode};
use super::paths::side_named;
use crate::expr::{Expr, Form, Part};
use crate::folds::{Call, FOLDS, Fold};
use crate::parse::Mistake;
use crate::value::Type;
use crate::{Value, functions};
use sqlparser::ast::{
    self, DuplicateTreatment, Expr as Sql, FunctionArg, FunctionArgExpr, FunctionArguments,
};
use sqlparser::tokenizer::Span;
use wasmill_pipeline::nearest;

const PARTS: [&str; 7] = [
    "record_key",
    "record_value",
    "record_time",
    "header",
    "window_start",
    "window_end",
    "group_key",
];
const FORMS: [&str; 3] = ["coalesce", "ifnull", "if"];
const CLOCKS: [&str; 6] =
    ["now", "current_timestamp", "current_date", "current_time", "localtime", "localtimestamp"];

/// A call as it is written.
struct Written<'e> {
    name: String,
    span: Span,
    /// `count(*)` has none.
    arguments: Vec<&'e Sql>,
    is_distinct: bool,
    filter: Option<&'e Sql>,
}

impl Compiler<'_> {
    fn written<'e>(&mut self, function: &'e ast::Function) -> Result<Written<'e>, Mistake> {
        let parts = function.name.0.iter().filter_map(|part| part.as_ident());
        let span = Span::union_iter(parts.clone().map(|part| part.span));
        let name = parts.map(|part| part.value.to_lowercase()).collect::<Vec<_>>().join(".");
        self.recent = span;
        if CLOCKS.contains(&&*name) {
            return self.refuse(
                span,
                "a result must be the same whenever its record is processed; use record_time()",
            );
        }
        if function.over.is_some() {
            return self.refuse(span, "there is no OVER; give an aggregate step a `window`");
        }
        let list = match &function.args {
            FunctionArguments::List(list)
                if list.clauses.is_empty()
                    && function.within_group.is_empty()
                    && function.null_treatment.is_none()
                    && matches!(function.parameters, FunctionArguments::None) =>
            {
                list
            }
            _ => {
                return self
                    .refuse(span, "a function takes only arguments, with commas between them");
            }
        };
        let mut arguments = Vec::new();
        for argument in &list.args {
            match argument {
                FunctionArg::Unnamed(FunctionArgExpr::Expr(expr)) => arguments.push(expr),
                FunctionArg::Unnamed(FunctionArgExpr::Wildcard)
                    if name == "count" && list.args.len() == 1 => {}
                _ => return self.refuse(span, "arguments have no names, and only count takes a *"),
            }
        }
        let is_distinct = list.duplicate_treatment == Some(DuplicateTreatment::Distinct);
        Ok(Written { name, span, arguments, is_distinct, filter: function.filter.as_deref() })
    }

    pub(super) fn function(&mut self, function: &ast::Function) -> Compiled {
        let written = self.written(function)?;
        let (name, span) = (&*written.name, written.span);
        if let Some(&(_, fold)) = FOLDS.iter().find(|(known, _)| *known == name) {
            return self.aggregate(fold, &written);
        }
        let found = functions::named(name).filter(|_| is_callable(name));
        if found.is_none() && !PARTS.contains(&name) && !FORMS.contains(&name) {
            return self.refuse(span, unknown(name));
        }
        if written.is_distinct || written.filter.is_some() {
            return self.refuse(span, "DISTINCT and FILTER are for aggregate functions");
        }
        if PARTS.contains(&name) {
            return self.part(&written);
        }
        let arguments = self.all(written.arguments)?;
        match (found, name, arguments.len()) {
            (Some(function), ..) => self.call(function, arguments, span),
            (_, "if", 3) => self.form(Form::Case, arguments),
            (_, "if", _) => self.refuse(span, "this takes a condition and two results"),
            (_, _, 0) => self.refuse(span, "this takes at least one argument"),
            _ => self.form(Form::Coalesce, arguments),
        }
    }

    fn part(&mut self, Written { name, span, arguments, .. }: &Written) -> Compiled {
        let (is_result, has_windows) = match self.mode {
            Mode::Result { has_windows, .. } => (true, has_windows),
            Mode::Record(_) => (false, self.input.has_windows),
        };
        let part = match (&**name, &arguments[..]) {
            ("group_key", _) if is_result => Ok(Part::Group),
            ("group_key", _) => Err(
                "only an aggregate's columns have this, outside its functions; use record_key()",
            ),
            ("window_start" | "window_end", _) if !has_windows => Err(match is_result {
                true => "this step has no `window`",
                false => "these records come with no windows",
            }),
            ("window_start", _) => Ok(Part::WindowStart),
            ("window_end", _) => Ok(Part::WindowEnd),
            _ if is_result => {
                Err("a group has many records, so this must be inside a function such as last(…); \
                 group_key() gives what they are grouped by")
            }
            ("header", _) if self.input.is_stored => Err(
                "this step stores rows without their headers; select the header in a transform before it",
            ),
            (
                "header",
                [
                    Sql::Value(ast::ValueWithSpan {
                        value: ast::Value::SingleQuotedString(name),
                        ..
                    }),
                ],
            ) => {
                return Ok(Expr::Part(Part::Header(name.clone()), 0));
            }
            ("header", _) => Err("this takes a name in single quotes"),
            ("record_key", _) => Ok(Part::Key),
            ("record_value", _) => Ok(Part::Value),
            _ => Ok(Part::Time),
        };
        let part = part.or_else(|reason| self.refuse(*span, reason))?;
        let side = match (self.input.is_join, &arguments[..]) {
            (false, []) => Some(0),
            (false, _) => return self.refuse(*span, "this takes no arguments"),
            (true, [Sql::Identifier(side)]) => side_named(side),
            (true, _) => None,
        };
        let lacks_side =
            || self.refuse(*span, format!("a join has two sides: write {name}(l) or {name}(r)"));
        side.map_or_else(lacks_side, |side| Ok(Expr::Part(part, side)))
    }

    fn aggregate(&mut self, fold: Fold, written: &Written) -> Compiled {
        if let Mode::Record(reason) = self.mode {
            return self.refuse(written.span, reason);
        }
        let fold = match (fold, written.is_distinct, written.arguments.len()) {
            (Fold::Count, true, 1) => Ok(Fold::Distinct),
            (_, true, _) => Err("only count takes DISTINCT, with one argument"),
            (Fold::Percentile, _, 2) | (Fold::Count, _, 0) => Ok(fold),
            (Fold::Percentile, ..) => {
                Err("this takes a value and a share, as in approx_percentile(amount, 0.99)")
            }
            (_, _, 1) => Ok(fold),
            _ => Err("this takes one argument; greatest and least compare several"),
        };
        let fold = fold.or_else(|reason| self.refuse(written.span, reason))?;
        if let Some(remedy) = fold.remedy_for_tables().filter(|_| self.input.is_stored) {
            return self.refuse(
                written.span,
                format!("a table's rows are replaced, and this cannot take one back; {remedy}"),
            );
        }
        let outer =
            std::mem::replace(&mut self.mode, Mode::Record("aggregate functions do not nest"));
        let call = self.aggregate_call(fold, written);
        self.mode = outer;
        let (call, share) = call?;
        let Mode::Result { calls, .. } = &mut self.mode else {
            return Ok(Expr::Constant(Value::Null));
        };
        calls.add(call, share).map(Expr::Result).or_else(|reason| self.refuse(written.span, reason))
    }

    /// Also returns a percentile's share.
    fn aggregate_call(&mut self, fold: Fold, written: &Written) -> Result<(Call, f64), Mistake> {
        let mut arguments = self.all(written.arguments.iter().copied())?.into_iter();
        let argument = arguments.next();
        if matches!(fold, Fold::Sum | Fold::Mean | Fold::Percentile) {
            argument.iter().try_for_each(|it| self.check_type(it, Type::Number))?;
        }
        let share = match arguments.next() {
            None => 0.0,
            Some(Expr::Constant(Value::Number(share))) if (0.0..=1.0).contains(&share.as_f64()) => {
                share.as_f64()
            }
            Some(_) => {
                return self.refuse(self.recent, "a share is a number from 0 to 1, such as 0.99");
            }
        };
        let filter = written.filter.map(|filter| self.condition(filter)).transpose()?;
        Ok((Call { fold, argument, filter }, share))
    }
}

fn is_callable(name: &str) -> bool {
    name.chars().all(|letter| letter.is_alphanumeric() || letter == '_')
}

fn unknown(name: &str) -> String {
    let scalars = functions::all().flat_map(|function| function.names).copied();
    let known = scalars.chain(PARTS).chain(FORMS).chain(FOLDS.iter().map(|(name, _)| *name));
    match nearest(name, &known.filter(|name| is_callable(name)).collect::<Vec<_>>()) {
        Some(near) => format!("there is no function `{name}`; did you mean `{near}`?"),
        None => format!("there is no function `{name}`; docs/sql.md lists them"),
    }
}
