//! Literals, operators, and the functions that SQL gives a syntax of their own.

use super::context::{Compiled, Compiler};
use crate::Value;
use crate::expr::{Expr, Form};
use crate::parse::Mistake;
use sqlparser::ast::{
    self, BinaryOperator as Binary, Expr as Sql, TrimWhereField, UnaryOperator as Unary,
};
use std::cmp::Ordering;

fn text(text: impl Into<String>) -> Expr {
    Expr::Constant(text.into().into())
}

impl Compiler<'_> {
    /// Its arms are calls, to keep its frame small.
    pub(super) fn node(&mut self, expr: &Sql) -> Compiled {
        match expr {
            Sql::Nested(inner) => self.expr(inner),
            Sql::Value(literal) => self.literal(literal),
            Sql::Identifier(_) | Sql::CompoundIdentifier(_) | Sql::CompoundFieldAccess { .. } => {
                self.path(expr)
            }
            Sql::Function(function) => self.function(function),
            Sql::BinaryOp { op: op @ (Binary::And | Binary::Or), .. } => self.chain(expr, op),
            Sql::BinaryOp { left, op, right } => self.binary(left, op, right),
            Sql::UnaryOp { op, expr } => self.unary(*op, expr),
            Sql::Case { operand, conditions, else_result, .. } => {
                self.case(operand.as_deref(), conditions, else_result.as_deref())
            }
            Sql::Cast { kind, expr, data_type, format: None } => self.cast(expr, data_type, kind),
            Sql::TypedString(typed) => self.typed_text(typed),
            Sql::Interval(interval) => self.duration(interval),
            _ => self.predicate(expr),
        }
    }

    pub(super) fn literal(&mut self, literal: &ast::ValueWithSpan) -> Compiled {
        self.recent = literal.span;
        Ok(Expr::Constant(match &literal.value {
            ast::Value::Null => Value::Null,
            ast::Value::Boolean(truth) => Value::Bool(*truth),
            ast::Value::SingleQuotedString(text) => text.clone().into(),
            ast::Value::Number(digits, _) => match digits.parse() {
                Ok(number) => Value::Number(number),
                Err(error) => return self.refuse(literal.span, error),
            },
            _ => return self.refuse(literal.span, "write a number, or text in single quotes"),
        }))
    }

    fn chain(&mut self, mut expr: &Sql, wanted: &Binary) -> Compiled {
        let mut parts = Vec::new();
        while let Sql::BinaryOp { left, op, right } = expr
            && op == wanted
        {
            parts.push(&**right);
            expr = left;
        }
        let operands =
            [expr].into_iter().chain(parts.into_iter().rev()).map(|it| self.condition(it));
        let operands = operands.collect::<Result<_, _>>()?;
        self.form(if *wanted == Binary::And { Form::And } else { Form::Or }, operands)
    }

    /// What a value is compared with. Two slips would make that null, and so drop every record without a word.
    fn comparand(&mut self, expr: &Sql) -> Compiled {
        match expr {
            Sql::Identifier(name) if name.quote_style == Some('"') => self.refuse(
                name.span,
                "text goes in single quotes; to name a field here, use backticks",
            ),
            Sql::Value(literal) if literal.value == ast::Value::Null => self.refuse(
                literal.span,
                "a comparison with NULL is never true; write IS NULL or IS NOT NULL",
            ),
            _ => self.expr(expr),
        }
    }

    fn binary(&mut self, left: &Sql, op: &Binary, right: &Sql) -> Compiled {
        let form = match (op, right) {
            (Binary::Plus | Binary::Minus, Sql::Interval(interval)) => {
                return self.shifted(left, interval, if *op == Binary::Plus { 1 } else { -1 });
            }
            (Binary::Eq | Binary::NotEq, _) => Form::Equals,
            (Binary::Lt | Binary::GtEq, _) => Form::Ordered(Ordering::Less, *op == Binary::Lt),
            (Binary::Gt | Binary::LtEq, _) => Form::Ordered(Ordering::Greater, *op == Binary::Gt),
            _ => {
                let operands = self.all([left, right])?;
                return self.apply(&op.to_string(), operands);
            }
        };
        let operands = vec![self.expr(left)?, self.comparand(right)?];
        let compared = self.form(form, operands)?;
        self.negated(*op == Binary::NotEq, compared)
    }

    fn negated(&mut self, is_negated: bool, expr: Expr) -> Compiled {
        if is_negated { self.apply("!", vec![expr]) } else { Ok(expr) }
    }

    fn unary(&mut self, op: Unary, operand: &Sql) -> Compiled {
        let factor = match op {
            Unary::Not => return self.condition(operand).and_then(|it| self.negated(true, it)),
            Unary::Plus => 1,
            Unary::Minus => -1,
            _ => return self.refuse(self.recent, format!("`{op}` is not supported")),
        };
        let operands = vec![self.expr(operand)?, Expr::Constant(factor.into())];
        self.apply("*", operands)
    }

    fn case(
        &mut self,
        operand: Option<&Sql>,
        branches: &[ast::CaseWhen],
        otherwise: Option<&Sql>,
    ) -> Compiled {
        let mut operands = self.all(operand)?;
        for ast::CaseWhen { condition, result } in branches {
            let test = if operand.is_some() {
                self.comparand(condition)
            } else {
                self.condition(condition)
            };
            operands.extend([test?, self.expr(result)?]);
        }
        operands.extend(self.all(otherwise)?);
        self.form(if operand.is_some() { Form::Match } else { Form::Case }, operands)
    }

    fn is(&mut self, expr: &Sql, value: Option<bool>) -> Compiled {
        let operands = vec![self.expr(expr)?, Expr::Constant(value.into())];
        self.apply("is same", operands)
    }

    fn like(
        &mut self,
        [text, pattern]: [&Sql; 2],
        escape: Option<&Sql>,
        ignores_case: bool,
    ) -> Compiled {
        let mut operands = vec![self.expr(text)?, self.comparand(pattern)?];
        operands.extend(self.all(escape)?);
        if ignores_case {
            let lowered = operands.into_iter().map(|it| self.apply("lower", vec![it]));
            operands = lowered.collect::<Result<_, Mistake>>()?;
        }
        self.apply("is like", operands)
    }

    fn within(&mut self, expr: &Sql, list: &[Sql]) -> Compiled {
        let mut operands = vec![self.expr(expr)?];
        for item in list {
            operands.push(self.comparand(item)?);
        }
        self.form(Form::In, operands)
    }

    fn apply_to<'e>(&mut self, name: &str, exprs: impl IntoIterator<Item = &'e Sql>) -> Compiled {
        let arguments = self.all(exprs)?;
        self.apply(name, arguments)
    }

    fn predicate(&mut self, whole: &Sql) -> Compiled {
        let (compiled, is_negated) = match whole {
            Sql::IsNull(it) | Sql::IsUnknown(it) => (self.is(it, None), false),
            Sql::IsNotNull(it) | Sql::IsNotUnknown(it) => (self.is(it, None), true),
            Sql::IsTrue(it) => (self.is(it, Some(true)), false),
            Sql::IsNotTrue(it) => (self.is(it, Some(true)), true),
            Sql::IsFalse(it) => (self.is(it, Some(false)), false),
            Sql::IsNotFalse(it) => (self.is(it, Some(false)), true),
            Sql::IsDistinctFrom(a, b) => (self.apply_to("is same", [&**a, b]), true),
            Sql::IsNotDistinctFrom(a, b) => (self.apply_to("is same", [&**a, b]), false),
            Sql::Between { expr, negated, low, high } => {
                (self.apply_to("is between", [&**expr, low, high]), *negated)
            }
            Sql::In { expr, target: ast::InTarget::List(list), negated, global: false } => {
                (self.within(expr, list), *negated)
            }
            Sql::Like { negated, any: false, expr, pattern, escape_char }
            | Sql::ILike { negated, any: false, expr, pattern, escape_char } => {
                let ignores_case = matches!(whole, Sql::ILike { .. });
                (self.like([expr, pattern], escape_char.as_deref(), ignores_case), *negated)
            }
            _ => (self.special_function(whole), false),
        };
        self.negated(is_negated, compiled?)
    }

    fn special_function(&mut self, expr: &Sql) -> Compiled {
        use ast::CeilFloorKind::DateTimeField as To;
        use ast::DateTimeField::NoDateTime;
        match expr {
            Sql::Ceil { expr, field: To(NoDateTime) } => self.apply_to("ceil", [&**expr]),
            Sql::Floor { expr, field: To(NoDateTime) } => self.apply_to("floor", [&**expr]),
            Sql::Position { expr, r#in } => self.apply_to("strpos", [&**r#in, expr]),
            Sql::AtTimeZone { timestamp, time_zone } => {
                self.apply_to("in zone", [&**timestamp, time_zone])
            }
            Sql::Substring { expr, substring_from: Some(from), substring_for, .. } => self
                .apply_to("substring", [&**expr, from].into_iter().chain(substring_for.as_deref())),
            Sql::Trim { trim_where, trim_what, expr, trim_characters } => {
                let name = match trim_where {
                    Some(TrimWhereField::Leading) => "ltrim",
                    Some(TrimWhereField::Trailing) => "rtrim",
                    Some(TrimWhereField::Both) | None => "trim",
                };
                let letters =
                    trim_what.as_deref().into_iter().chain(trim_characters.iter().flatten());
                self.apply_to(name, [&**expr].into_iter().chain(letters))
            }
            Sql::Extract { field, expr, .. } => {
                let arguments = vec![text(field.to_string().to_lowercase()), self.expr(expr)?];
                self.apply("date_part", arguments)
            }
            Sql::Subquery(_) | Sql::Exists { .. } | Sql::In { .. } => {
                self.refuse(self.recent, "there are no subqueries; join the other table in a step")
            }
            _ => self
                .refuse(self.recent, "the syntax here is not supported; docs/sql.md lists what is"),
        }
    }
}
