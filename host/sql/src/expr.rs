//! A compiled expression, and its evaluation.

use crate::functions::{Arguments, Function};
use crate::order::{compare, equals};
use crate::{Outcome, Scope, Value};
use smallvec::SmallVec;
use std::cmp::Ordering;
use wasmill_formats::{Datum, Pointer, Zone, headers};

#[derive(Clone)]
pub(crate) enum Expr {
    Constant(Value<'static>),
    /// `number` is its place among its side's declared fields.
    Field {
        side: usize,
        number: usize,
        pointer: Pointer,
    },
    /// A field of what another expression gives.
    Within(Box<Expr>, Pointer),
    Part(Part, usize),
    /// Of [`Scope::results`].
    Result(usize),
    Form(Form, Vec<Expr>),
    Call(&'static Function, Vec<Expr>),
}

/// What a record has beside its fields.
#[derive(Clone)]
pub(crate) enum Part {
    Key,
    Value,
    Time,
    Header(String),
    WindowStart,
    WindowEnd,
    Group,
}

/// What is no function, since it need not evaluate all of its operands, or is too common to pay for a call.
#[derive(Clone, Copy)]
pub(crate) enum Form {
    And,
    Or,
    /// Conditions and their results in turn, and the result for none.
    Case,
    /// A value, and then as `Case` with what it may equal.
    Match,
    Coalesce,
    /// A value, and the list.
    In,
    Equals,
    /// Whether the two are in this order, or with `false` whether they are not.
    Ordered(Ordering, bool),
    /// Null in place of a failure.
    Try,
}

impl Expr {
    #[inline]
    pub fn evaluate<'a>(&'a self, scope: &Scope<'a>) -> Outcome<Value<'a>> {
        match self {
            Expr::Constant(value) => Ok(value.borrowed()),
            Expr::Field { side, number, pointer } => scope.records[*side]
                .field(*number, pointer)?
                .map_or(Ok(Value::Null), Value::of_json),
            Expr::Result(index) => Ok(scope.results[*index].borrowed()),
            Expr::Within(outer, pointer) => within(&outer.evaluate(scope)?, pointer),
            Expr::Part(part, side) => part.read(scope, *side),
            Expr::Form(form, operands) => form.evaluate(operands, scope),
            Expr::Call(function, arguments) => call(function, arguments, scope),
        }
    }

    /// As a condition.
    #[inline]
    pub fn holds(&self, scope: &Scope) -> Outcome<bool> {
        Ok(self.truth(scope)? == Some(true))
    }

    #[inline]
    fn truth(&self, scope: &Scope) -> Outcome<Option<bool>> {
        self.evaluate(scope)?.truth().map_err(|reason| self.placed(reason))
    }

    /// Names the field that a message about its value is for.
    #[cold]
    pub fn placed(&self, reason: String) -> String {
        match self {
            Expr::Field { pointer, .. } => format!("in `{}`, {reason}", pointer.tokens().join(".")),
            _ => reason,
        }
    }

    /// What it computes, whatever its spelling. Stored columns are named by this, so it must never change.
    pub fn meaning(&self) -> String {
        let applied = |name: &str, operands: &[Expr]| {
            format!("{name}({})", operands.iter().map(Expr::meaning).collect::<Vec<_>>().join(","))
        };
        let quoted = |text: &str| serde_json::Value::from(text).to_string();
        match self {
            Expr::Constant(Value::Text(text)) => quoted(text),
            Expr::Constant(Value::Time(time, zone)) => format!("{time}@{zone}"),
            Expr::Constant(value) => {
                value.borrowed().text().ok().flatten().unwrap_or("null".into()).into()
            }
            Expr::Field { side, pointer, .. } => format!("{side}:{}", quoted(&pointer.to_string())),
            Expr::Within(outer, pointer) => {
                format!("{}:{}", outer.meaning(), quoted(&pointer.to_string()))
            }
            Expr::Part(Part::Header(name), side) => format!("{side}:header({})", quoted(name)),
            Expr::Part(part, side) => format!("{side}:{}", part.name()),
            Expr::Result(index) => format!("#{index}"),
            Expr::Form(form, operands) => applied(form.name(), operands),
            Expr::Call(function, arguments) => applied(function.names[0], arguments),
        }
    }
}

fn within(outer: &Value, pointer: &Pointer) -> Outcome<Value<'static>> {
    match outer {
        Value::Json(json) | Value::Text(json) if !json.is_empty() => {
            Ok(Value::of_json(pointer.find(json)?.unwrap_or_default())?.into_owned())
        }
        _ => Ok(Value::Null),
    }
}

fn call<'a>(function: &Function, arguments: &'a [Expr], scope: &Scope<'a>) -> Outcome<Value<'a>> {
    let mut values = SmallVec::<[Value; 3]>::new();
    for (index, argument) in arguments.iter().enumerate() {
        let value = argument.evaluate(scope)?.into_type(function.takes(index));
        let value = value.map_err(|reason| argument.placed(reason))?;
        if value.is_null() && !function.takes_null {
            return Ok(Value::Null);
        }
        values.push(value);
    }
    (function.run)(Arguments(&values))
}

impl Part {
    fn name(&self) -> &'static str {
        match self {
            Part::Key => "key",
            Part::Value => "value",
            Part::Time => "time",
            Part::Header(_) => "header",
            Part::WindowStart => "start",
            Part::WindowEnd => "end",
            Part::Group => "group",
        }
    }

    fn read<'a>(&self, scope: &Scope<'a>, side: usize) -> Outcome<Value<'a>> {
        let record = &scope.records[side];
        let time =
            |time: Option<i64>| Ok(time.map_or(Value::Null, |it| Value::Time(it, Zone::UTC)));
        match self {
            Part::Key => Value::of(record.key),
            Part::Value => Value::of(record.value),
            Part::Group => Value::of(scope.group),
            Part::Time => time(record.time),
            Part::WindowStart => time(record.window.map(|[start, _]| start)),
            Part::WindowEnd => time(record.window.map(|[_, end]| end)),
            Part::Header(wanted) => {
                let named = headers::iter(record.headers).filter(|(name, _)| name == wanted);
                let text = named.last().and_then(|(_, value)| Some(Datum::raw(value?).as_str()));
                Ok(text.transpose()?.map_or(Value::Null, |text| Value::Text(text.into())))
            }
        }
    }
}

impl Form {
    fn name(self) -> &'static str {
        match self {
            Form::And => "and",
            Form::Or => "or",
            Form::Case => "case",
            Form::Match => "match",
            Form::Coalesce => "coalesce",
            Form::In => "in",
            Form::Equals => "=",
            Form::Ordered(Ordering::Less, true) => "<",
            Form::Ordered(Ordering::Less, false) => ">=",
            Form::Ordered(_, true) => ">",
            Form::Ordered(_, false) => "<=",
            Form::Try => "try",
        }
    }

    fn evaluate<'a>(self, operands: &'a [Expr], scope: &Scope<'a>) -> Outcome<Value<'a>> {
        let (first, rest) = (&operands[0], &operands[1..]);
        match self {
            Form::And => decide(false, operands.iter().map(|it| it.truth(scope))),
            Form::Or => decide(true, operands.iter().map(|it| it.truth(scope))),
            Form::Case => choose(operands, scope, |condition| condition.holds(scope)),
            Form::Match => {
                let value = first.evaluate(scope)?;
                choose(rest, scope, |it| Ok(equals(&value, &it.evaluate(scope)?)? == Some(true)))
            }
            Form::Coalesce => (operands.iter().map(|it| it.evaluate(scope)))
                .find(|value| !matches!(value, Ok(Value::Null)))
                .unwrap_or(Ok(Value::Null)),
            Form::In | Form::Equals => {
                let value = first.evaluate(scope)?;
                decide(true, rest.iter().map(|it| equals(&value, &it.evaluate(scope)?)))
            }
            Form::Ordered(order, is_wanted) => {
                let found = compare(&first.evaluate(scope)?, &rest[0].evaluate(scope)?);
                let found = found.map_err(|reason| match rest[0] {
                    Expr::Constant(_) => first.placed(reason),
                    _ => reason,
                })?;
                Ok(found.map(|found| (found == order) == is_wanted).into())
            }
            Form::Try => Ok(first.evaluate(scope).unwrap_or_default()),
        }
    }
}

/// Three-valued `OR` if `true` decides, and `AND` if `false` does. It stops at the first that does.
#[inline]
fn decide<'a>(
    decisive: bool,
    truths: impl Iterator<Item = Outcome<Option<bool>>>,
) -> Outcome<Value<'a>> {
    let mut otherwise = Some(!decisive);
    for truth in truths {
        match truth? {
            Some(truth) if truth == decisive => return Ok(Value::Bool(decisive)),
            Some(_) => {}
            None => otherwise = None,
        }
    }
    Ok(otherwise.into())
}

fn choose<'a>(
    branches: &'a [Expr],
    scope: &Scope<'a>,
    is_chosen: impl Fn(&'a Expr) -> Outcome<bool>,
) -> Outcome<Value<'a>> {
    let (pairs, otherwise) = branches.as_chunks();
    for [condition, result] in pairs {
        if is_chosen(condition)? {
            return result.evaluate(scope);
        }
    }
    otherwise.first().map_or(Ok(Value::Null), |result| result.evaluate(scope))
}
