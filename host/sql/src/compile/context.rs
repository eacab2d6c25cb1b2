//! What an expression is compiled in, and how its nodes are put together.

use crate::expr::{Expr, Form};
use crate::folds::Calls;
use crate::functions::{self, Function};
use crate::parse::{Clause, Mistake};
use crate::value::Type;
use crate::{Scope, Value};
use sqlparser::ast;
use sqlparser::tokenizer::Span;
use wasmill_formats::{Pointer, Zone};

/// Each operator in a chain is a level, except for `AND` and `OR`.
const DEPTH_MAX: usize = 48;

pub(super) type Compiled = Result<Expr, Mistake>;

/// What a step's records are.
#[derive(Debug, Clone, Copy, Default)]
pub struct Input {
    pub is_join: bool,
    pub has_windows: bool,
    /// The step keeps rows, which lose their headers. For an aggregate, that means that it takes a table.
    pub is_stored: bool,
}

/// Those that are named, by side.
pub(crate) type Fields = [Vec<Pointer>; 2];

pub(crate) enum Mode<'a> {
    /// On a record. It has the reason why no aggregate function can be here.
    Record(&'static str),
    /// On an aggregate's key, its window if it has any, and its functions.
    Result { calls: &'a mut Calls, has_windows: bool },
}

pub(crate) struct Compiler<'a> {
    pub clause: Clause<'a>,
    pub input: Input,
    pub mode: Mode<'a>,
    pub fields: &'a mut Fields,
    pub(super) depth: usize,
    /// Of the last word or value that was compiled, for a mistake that has no better place.
    pub(super) recent: Span,
}

impl<'a> Compiler<'a> {
    pub fn new(
        clause: Clause<'a>,
        input: Input,
        mode: Mode<'a>,
        fields: &'a mut Fields,
    ) -> Compiler<'a> {
        Compiler { clause, input, mode, fields, depth: 0, recent: Span::empty() }
    }

    pub fn has_record(&self) -> bool {
        matches!(self.mode, Mode::Record(_))
    }

    pub(super) fn refuse<T>(&self, span: Span, reason: impl Into<String>) -> Result<T, Mistake> {
        Err(match span == Span::empty() {
            true => self.clause.mistake_in_all(reason),
            false => self.clause.mistake(span, reason),
        })
    }

    /// `span` is that of all of it, if that is known.
    pub fn whole(&mut self, expr: &ast::Expr, span: Span) -> Compiled {
        self.recent = span;
        self.expr(expr)
    }

    pub(super) fn expr(&mut self, expr: &ast::Expr) -> Compiled {
        if self.depth == DEPTH_MAX {
            let reason = format!(
                "it has over {DEPTH_MAX} levels of operators; use parentheses, or two steps"
            );
            return self.refuse(self.recent, reason);
        }
        self.depth += 1;
        let compiled = self.node(expr);
        self.depth -= 1;
        compiled
    }

    pub fn condition(&mut self, expr: &ast::Expr) -> Compiled {
        let compiled = self.expr(expr)?;
        let is_arithmetic = matches!(&compiled, Expr::Call(it, _) if ["+", "-", "*", "/", "%", "||"].contains(&it.names[0]));
        if is_arithmetic {
            return self.refuse(self.recent, "this is no condition; compare it with something");
        }
        self.check_type(&compiled, Type::Bool).map(|()| compiled)
    }

    pub(super) fn check_type(&self, expr: &Expr, wanted: Type) -> Result<(), Mistake> {
        let Expr::Constant(value) = expr else { return Ok(()) };
        value
            .borrowed()
            .into_type(wanted)
            .map(drop)
            .or_else(|reason| self.refuse(self.recent, reason))
    }

    pub(super) fn all<'e>(
        &mut self,
        exprs: impl IntoIterator<Item = &'e ast::Expr>,
    ) -> Result<Vec<Expr>, Mistake> {
        exprs.into_iter().map(|expr| self.expr(expr)).collect()
    }

    /// An operator, or a function that has a syntax of its own.
    pub(super) fn apply(&mut self, name: &str, arguments: Vec<Expr>) -> Compiled {
        match functions::named(name) {
            Some(function) => self.call(function, arguments, self.recent),
            None => self.refuse(self.recent, format!("`{name}` is not supported")),
        }
    }

    pub(super) fn call(
        &mut self,
        function: &'static Function,
        arguments: Vec<Expr>,
        span: Span,
    ) -> Compiled {
        let (least, most) = (*function.arity.start(), *function.arity.end());
        if !function.arity.contains(&arguments.len()) {
            return self.refuse(
                span,
                match most - least {
                    0 if least == 1 => "this takes one argument".to_owned(),
                    0 => format!("this takes {least} arguments"),
                    1 => format!("this takes {least} or {most} arguments"),
                    _ => "this takes at least one argument".to_owned(),
                },
            );
        }
        // Its constants are tried with harmless values for the rest, to find a wrong unit, zone or type now.
        let sample = |(index, argument): (usize, &Expr)| match (argument, function.takes(index)) {
            (Expr::Constant(_), _) => argument.clone(),
            (_, Type::Time) => Expr::Constant(Value::Time(0, Zone::UTC)),
            (_, Type::Any) if function.names[0] == "+" => Expr::Constant(0.into()),
            _ => Expr::Constant(Value::Null),
        };
        let trial = Expr::Call(function, arguments.iter().enumerate().map(sample).collect());
        for (index, argument) in arguments.iter().enumerate() {
            self.check_type(argument, function.takes(index))?;
        }
        self.fold(trial, span)?;
        self.fold(Expr::Call(function, arguments), span)
    }

    pub(super) fn form(&mut self, form: Form, operands: Vec<Expr>) -> Compiled {
        self.fold(Expr::Form(form, operands), self.recent)
    }

    /// Works out now what depends on no record.
    fn fold(&self, expr: Expr, span: Span) -> Compiled {
        /// Larger ones are worked out for each record, so that a config cannot fill memory with them.
        const CONSTANT_BYTES_MAX: usize = 4096;
        let (Expr::Form(_, operands) | Expr::Call(_, operands)) = &expr else { return Ok(expr) };
        if !operands.iter().all(|operand| matches!(operand, Expr::Constant(_))) {
            return Ok(expr);
        }
        match expr.evaluate(&Scope::default()).map(Value::into_owned) {
            Ok(Value::Text(text)) if text.len() > CONSTANT_BYTES_MAX => Ok(expr),
            Ok(value) => Ok(Expr::Constant(value)),
            Err(reason) => self.refuse(span, reason),
        }
    }
}
