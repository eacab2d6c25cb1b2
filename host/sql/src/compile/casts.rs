//! Casts, typed literals and intervals.

use super::context::{Compiled, Compiler};
use crate::Value;
use crate::expr::{Expr, Form};
use crate::parse::Mistake;
use sqlparser::ast::{self, CastKind, DataType};
use wasmill_formats::DAY_MILLIS;

/// Months, days and milliseconds. Only the last have one length.
type Interval = [i64; 3];

fn whole(number: i64) -> Expr {
    Expr::Constant(number.into())
}

impl Compiler<'_> {
    pub(super) fn cast(&mut self, expr: &ast::Expr, to: &DataType, kind: &CastKind) -> Compiled {
        let value = self.expr(expr)?;
        let is_constant = matches!(value, Expr::Constant(_));
        let may_fail = matches!(kind, CastKind::TryCast | CastKind::SafeCast);
        match self.convert(value, to) {
            Ok(cast) if may_fail => self.form(Form::Try, vec![cast]),
            Err(_) if may_fail && is_constant => self.convert(Expr::Constant(Value::Null), to),
            cast => cast,
        }
    }

    pub(super) fn typed_text(&mut self, typed: &ast::TypedString) -> Compiled {
        let text = self.literal(&typed.value)?;
        self.convert(text, &typed.data_type)
    }

    fn convert(&mut self, value: Expr, to: &DataType) -> Compiled {
        // Arrays nest without a limit in the parser.
        let written = if matches!(to, DataType::Array(_)) {
            "ARRAY".into()
        } else {
            to.to_string().to_uppercase()
        };
        let mut words = written.split(['(', ')', ',', ' ']);
        let name = words.next().unwrap_or_default();
        let sizes: Vec<i64> = words.filter_map(|word| word.parse().ok()).collect();
        let (first, then): (_, Option<(_, &[i64])>) = match (name, &sizes[..]) {
            ("BOOL" | "BOOLEAN", _) => ("as boolean", None),
            ("TEXT" | "STRING" | "VARCHAR" | "CHAR" | "CHARACTER", []) => ("as text", None),
            ("STRING" | "VARCHAR" | "CHAR" | "CHARACTER", length) => {
                ("as text", Some(("left", length)))
            }
            ("TINYINT" | "SMALLINT" | "INT" | "INTEGER" | "BIGINT", _) => {
                ("as number", Some(("trunc", &[])))
            }
            ("DECIMAL" | "NUMERIC", []) | ("DOUBLE" | "FLOAT" | "REAL", _) => ("as number", None),
            ("DECIMAL" | "NUMERIC", &[digits]) => ("as number", Some(("as decimal", &[digits, 0]))),
            ("DECIMAL" | "NUMERIC", sizes) => ("as number", Some(("as decimal", sizes))),
            ("TIMESTAMP" | "TIMESTAMPTZ" | "DATETIME", _) => ("as time", None),
            ("DATE", _) => ("as date", None),
            _ => {
                let reason = format!(
                    "there is no type {written}; use BOOLEAN, BIGINT, DECIMAL, TEXT, TIMESTAMP or DATE"
                );
                return self.refuse(self.recent, reason);
            }
        };
        let converted = self.apply(first, vec![value])?;
        let Some((name, sizes)) = then else { return Ok(converted) };
        self.apply(name, [converted].into_iter().chain(sizes.iter().copied().map(whole)).collect())
    }

    fn interval(&mut self, interval: &ast::Interval) -> Result<Interval, Mistake> {
        let written = match self.expr(&interval.value)? {
            Expr::Constant(value) if interval.last_field.is_none() => value.text().ok().flatten(),
            _ => None,
        };
        let unit = interval.leading_field.as_ref().map(ToString::to_string);
        let written = format!("{} {}", written.unwrap_or_default(), unit.unwrap_or_default());
        let parsed = written.trim().split_once(' ').and_then(|(count, unit)| {
            let each = match unit.trim().to_lowercase().trim_end_matches('s') {
                "year" => [12, 0, 0],
                "month" => [1, 0, 0],
                "week" => [0, 7, 0],
                "day" => [0, 1, 0],
                "hour" => [0, 0, 3_600_000],
                "minute" => [0, 0, 60_000],
                "second" => [0, 0, 1000],
                "millisecond" => [0, 0, 1],
                _ => return None,
            };
            let count = i64::from(count.parse::<i32>().ok()?);
            Some(each.map(|part: i64| part * count))
        });
        parsed.map_or_else(
            || {
                self.refuse(
                    self.recent,
                    "write a whole number and one unit, as in INTERVAL '90' MINUTE",
                )
            },
            Ok,
        )
    }

    /// An interval that is not added to a time is its milliseconds.
    pub(super) fn duration(&mut self, interval: &ast::Interval) -> Compiled {
        match self.interval(interval)? {
            [0, days, millis] => Ok(whole(days * DAY_MILLIS + millis)),
            _ => self.refuse(self.recent, "months have no fixed length; add them to a time"),
        }
    }

    pub(super) fn shifted(
        &mut self,
        time: &ast::Expr,
        interval: &ast::Interval,
        sign: i64,
    ) -> Compiled {
        let time = self.expr(time)?;
        let parts = self.interval(interval)?.map(|part| whole(part * sign));
        self.apply("plus interval", [time].into_iter().chain(parts).collect())
    }
}
