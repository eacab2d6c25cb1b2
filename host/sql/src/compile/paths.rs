//! Names of fields, such as `l.items[0].price`.

use super::context::{Compiled, Compiler};
use crate::expr::{Expr, Part};
use crate::parse::Mistake;
use sqlparser::ast::{self, AccessExpr, Expr as Sql, Ident, Subscript};
use sqlparser::tokenizer::Span;
use wasmill_formats::Pointer;

const SIDES: [&str; 2] = ["l", "r"];

fn pointer_to(names: &[Ident]) -> Pointer {
    let tokens = names.iter().map(|name| name.value.replace('~', "~0").replace('/', "~1"));
    tokens.map(|token| format!("/{token}")).collect::<String>().parse().unwrap_or_default()
}

pub(super) fn side_named(name: &Ident) -> Option<usize> {
    SIDES.iter().position(|side| name.value.eq_ignore_ascii_case(side))
}

impl Compiler<'_> {
    /// Its names, and the expression that they lead into if that is not the record.
    fn names<'e>(&self, expr: &'e Sql) -> Result<(Option<&'e Sql>, Vec<Ident>), Mistake> {
        let (root, chain) = match expr {
            Sql::Identifier(name) => return Ok((None, vec![name.clone()])),
            Sql::CompoundIdentifier(names) => return Ok((None, names.clone())),
            Sql::CompoundFieldAccess { root, access_chain } => (root, access_chain),
            _ => return Ok((Some(expr), Vec::new())),
        };
        let (root, mut names) = self.names(root)?;
        for access in chain {
            match access {
                AccessExpr::Dot(Sql::Identifier(name)) => names.push(name.clone()),
                AccessExpr::Dot(Sql::CompoundIdentifier(more)) => names.extend_from_slice(more),
                AccessExpr::Subscript(Subscript::Index {
                    index:
                        Sql::Value(ast::ValueWithSpan {
                            value:
                                ast::Value::Number(name, _) | ast::Value::SingleQuotedString(name),
                            span,
                        }),
                }) => names.push(Ident::with_span(*span, name)),
                _ => {
                    let span = names.last().map_or(self.recent, |name| name.span);
                    return self.refuse(
                        span,
                        "after this must come a field's name, or a number from 0 in brackets",
                    );
                }
            }
        }
        Ok((root, names))
    }

    pub(super) fn path(&mut self, expr: &Sql) -> Compiled {
        match self.names(expr)? {
            (Some(root), names) => Ok(Expr::Within(Box::new(self.expr(root)?), pointer_to(&names))),
            (None, names) => self.field(&names),
        }
    }

    /// With no names, it is the whole value.
    pub fn field(&mut self, mut names: &[Ident]) -> Compiled {
        if !names.is_empty() {
            self.recent = Span::union_iter(names.iter().map(|name| name.span));
        }
        let written = names.iter().map(ToString::to_string).collect::<Vec<_>>().join(".");
        if !self.has_record() {
            return self.refuse(self.recent, format!(
                "a group has many records, so a field must be inside a function such as last({written}); \
                 group_key() gives what they are grouped by"
            ));
        }
        let mut side = 0;
        if self.input.is_join {
            let Some(named) = names.first().and_then(side_named) else {
                let reason = format!("a join has two sides: write l.{written} or r.{written}");
                return self.refuse(self.recent, reason);
            };
            (side, names) = (named, &names[1..]);
        }
        if names.is_empty() {
            return Ok(Expr::Part(Part::Value, side));
        }
        let (pointer, known) = (pointer_to(names), &mut self.fields[side]);
        let number = known.iter().position(|it| *it == pointer).unwrap_or(known.len());
        if number == known.len() {
            known.push(pointer.clone());
        }
        Ok(Expr::Field { side, number, pointer })
    }
}
