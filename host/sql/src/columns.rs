//! A `select`: the members of the JSON object that a step gives.

use crate::compile::Compiler;
use crate::expr::{Expr, Part};
use crate::parse::{Item, Mistake};
use crate::value::check_length;
use crate::{Outcome, Scope, Value};
use serde::de::{Deserialize, Deserializer, MapAccess, Visitor};
use serde_json::value::RawValue;
use sqlparser::ast::Expr as Sql;
use std::collections::BTreeMap;
use wasmill_formats::{excerpt, is_same_json};

#[derive(Clone, Default)]
pub(crate) struct Columns(Vec<Column>);

#[derive(Clone)]
struct Column {
    /// It has none if it stands for all the members of an object.
    name: Option<String>,
    /// The name as JSON, with its colon.
    opening: String,
    expr: Expr,
}

fn opening(name: &str) -> String {
    format!("{}:", serde_json::Value::from(name))
}

impl Columns {
    /// What the built-in `pair` gives.
    pub fn pair() -> Columns {
        let side = |(side, name): (usize, &str)| Column {
            name: Some(name.into()),
            opening: opening(name),
            expr: Expr::Part(Part::Value, side),
        };
        Columns(["left", "right"].into_iter().enumerate().map(side).collect())
    }

    fn has(&self, name: &str) -> bool {
        self.0.iter().any(|column| column.name.as_deref() == Some(name))
    }

    /// Returns the column's name.
    pub fn add(&mut self, compiler: &mut Compiler, item: &Item) -> Result<Option<&str>, Mistake> {
        let Item { expr, alias, span } = item;
        let clause = compiler.clause;
        let names: Vec<_> = match expr {
            Sql::Wildcard(_) | Sql::QualifiedWildcard(..)
                if alias.is_some() || !compiler.has_record() =>
            {
                return Err(
                    clause.mistake(*span, "a * takes no name, and is for transforms and joins")
                );
            }
            Sql::Wildcard(_) if compiler.input.is_join => {
                return Err(clause.mistake(*span, "a join has two sides: write l.* or r.*"));
            }
            Sql::Wildcard(_) => Vec::new(),
            Sql::QualifiedWildcard(path, _) => {
                path.0.iter().filter_map(|it| it.as_ident().cloned()).collect()
            }
            _ => return self.add_named(compiler.whole(expr, *span)?, compiler, item),
        };
        self.0.push(Column { name: None, opening: String::new(), expr: compiler.field(&names)? });
        Ok(None)
    }

    fn add_named(
        &mut self,
        expr: Expr,
        compiler: &Compiler,
        item: &Item,
    ) -> Result<Option<&str>, Mistake> {
        let span = item.alias.as_ref().map_or(item.span, |alias| alias.span);
        let name = match (&item.alias, &expr) {
            (Some(alias), _) => Some(&alias.value),
            (None, Expr::Field { pointer, .. } | Expr::Within(_, pointer)) => {
                pointer.tokens().last()
            }
            (None, _) => None,
        };
        let name =
            name.ok_or_else(|| compiler.clause.mistake(span, "give this column a name, with AS"))?;
        if self.has(name) {
            let reason = format!("two columns are called `{name}`; give one another name, with AS");
            return Err(compiler.clause.mistake(span, reason));
        }
        self.0.push(Column { name: Some(name.clone()), opening: opening(name), expr });
        Ok(self.0.last().and_then(|column| column.name.as_deref()))
    }

    /// `out` must be empty.
    pub fn write(&self, scope: &Scope, out: &mut Vec<u8>) -> Outcome<()> {
        let mut spread = BTreeMap::new();
        for Column { name, opening, expr } in &self.0 {
            match (name, expr) {
                (None, _) => self.spread(&expr.evaluate(scope)?, &mut spread, out)?,
                // As it is written, with all its digits.
                (_, Expr::Field { side, number, pointer }) => {
                    let json = scope.records[*side].field(*number, pointer)?;
                    begin_member(opening, out).extend_from_slice(json.unwrap_or("null").as_bytes());
                }
                (Some(name), _) => (expr.evaluate(scope))
                    .and_then(|value| value.write_json(begin_member(opening, out)))
                    .map_err(|reason| format!("column `{name}`: {reason}"))?,
            }
            check_length(out.len())?;
        }
        out.extend_from_slice(if out.is_empty() { b"{}" } else { b"}" });
        Ok(())
    }

    /// A named column takes the place of a member. `written` has the members so far.
    fn spread(
        &self,
        object: &Value,
        written: &mut BTreeMap<String, String>,
        out: &mut Vec<u8>,
    ) -> Outcome<()> {
        let members = match object {
            Value::Null => return Ok(()),
            Value::Json(json) | Value::Text(json) => serde_json::from_str(json).ok(),
            _ => None,
        };
        let Members(members) =
            members.ok_or_else(|| format!("a * needs an object, not {}", object.shown()))?;
        let is_only = self.0.iter().filter(|column| column.name.is_none()).count() == 1;
        for (name, json) in members.into_iter().filter(|(name, _)| !self.has(name)) {
            match written.get(&name) {
                Some(first) if is_same_json(first, json.get()) => continue,
                Some(_) => {
                    let name = excerpt(&name);
                    return Err(format!(
                        "two objects have different values for `{name}`; add a column that chooses, as in l.{name}"
                    ));
                }
                None => begin_member(&opening(&name), out).extend_from_slice(json.get().as_bytes()),
            }
            if !is_only {
                written.insert(name, json.get().into());
            }
        }
        Ok(())
    }
}

#[inline]
fn begin_member<'a>(opening: &str, out: &'a mut Vec<u8>) -> &'a mut Vec<u8> {
    out.push(if out.is_empty() { b'{' } else { b',' });
    out.extend_from_slice(opening.as_bytes());
    out
}

/// An object's, in their order and as they are written.
struct Members<'a>(Vec<(String, &'a RawValue)>);

impl<'de> Deserialize<'de> for Members<'de> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_map(Members(Vec::new()))
    }
}

impl<'de> Visitor<'de> for Members<'de> {
    type Value = Self;

    fn expecting(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("an object")
    }

    fn visit_map<A: MapAccess<'de>>(mut self, mut map: A) -> Result<Self, A::Error> {
        while let Some(member) = map.next_entry()? {
            self.0.push(member);
        }
        Ok(self)
    }
}
