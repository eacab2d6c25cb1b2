//! How a lookup makes its request of a record. The record's text stays text: it fills one place
//! in the path, the query or a header, and cannot reach beyond that.

use crate::{Request, described};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_encode};
use std::collections::BTreeMap;
use wasmill_formats::{Datum, Format, Pointer, excerpt, json_at, text_at};

/// Of the path with its query, and of each header. Few servers take more.
const LINE_BYTES_MAX: usize = 8 << 10;
const RESERVED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_').remove(b'~');

#[derive(Debug, Clone)]
pub struct RequestForm {
    pub path: Template,
    /// With its question mark.
    pub query: Template,
    pub headers: Vec<(String, Template)>,
    pub body: Option<Body>,
}

#[derive(Debug, Clone, serde::Deserialize, schemars::JsonSchema)]
#[serde(
    untagged,
    expecting = "write \"\" for the whole value, a JSON pointer, or a table such as { card = \"/card\" }"
)]
pub enum Body {
    Field(#[schemars(with = "described::Pointer")] Pointer),
    Fields(#[schemars(with = "BTreeMap<String, described::Pointer>")] BTreeMap<String, Pointer>),
}

#[derive(Debug, Clone, Default)]
pub struct Template(Vec<Piece>);

#[derive(Debug, Clone)]
enum Piece {
    Text(String),
    Key,
    Field(Pointer),
}

impl Template {
    pub(crate) fn parse(mut text: &str) -> Result<Template, String> {
        let mut pieces = Vec::new();
        while let Some((before, after)) = text.split_once('{') {
            let (name, rest) = after.split_once('}').ok_or("a `{` has no closing `}`")?;
            let piece = match name.trim() {
                "key" => Piece::Key,
                name => Piece::Field(name.parse().map_err(|_| {
                    format!("`{{{name}}}` is no place in a record; write {{/{name}}} for a field, or {{key}}")
                })?),
            };
            pieces.extend([Piece::Text(before.into()), piece]);
            text = rest;
        }
        pieces.push(Piece::Text(text.into()));
        Ok(Template(pieces))
    }

    /// All that the record has no part in.
    pub(crate) fn texts(&self) -> impl Iterator<Item = &str> {
        self.0.iter().filter_map(|it| if let Piece::Text(text) = it { Some(&**text) } else { None })
    }

    /// Takes away and returns all from the first question mark on.
    pub(crate) fn split_off_query(&mut self) -> Template {
        for (index, piece) in self.0.iter_mut().enumerate() {
            if let Piece::Text(text) = piece
                && let Some(mark) = text.find('?')
            {
                let first = Piece::Text(text.split_off(mark));
                return Template([first].into_iter().chain(self.0.split_off(index + 1)).collect());
            }
        }
        Template::default()
    }

    /// `place` gives the text for a part of the record, which is empty for a null.
    fn fill(
        &self,
        (key, value): (Option<Datum>, Datum),
        mut place: impl FnMut(&[u8]) -> Result<String, String>,
    ) -> Result<String, String> {
        let filled = self.0.iter().map(|piece| match (piece, key) {
            (Piece::Text(text), _) => Ok(text.clone()),
            (Piece::Key, None) => place(&[]),
            (Piece::Key, Some(key)) => place(&Format::Text.encode(key).unwrap_or(key.bytes.into())),
            (Piece::Field(pointer), _) => {
                place(text_at(value, pointer)?.unwrap_or_default().as_bytes())
            }
        });
        filled.collect()
    }
}

impl RequestForm {
    /// Nothing if a part of the path is null or empty, since that would name something else.
    pub fn request(&self, key: Option<Datum>, value: Datum) -> Result<Option<Request>, String> {
        let (record, mut has_gap) = ((key, value), false);
        let path = self.path.fill(record, |text| {
            has_gap |= text.is_empty();
            // A proxy may decode a slash before it resolves these.
            match text.split(|it| b"/\\".contains(it)).any(|it| matches!(it, b"." | b"..")) {
                true => Err(unfit(text, "a path, where it would lead to another")),
                false => Ok(percent_encode(text, RESERVED).to_string()),
            }
        })?;
        let query =
            self.query.fill(record, |text| Ok(percent_encode(text, RESERVED).to_string()))?;
        let header = |(name, template): &(String, Template)| {
            let text = template.fill(record, |text| match str::from_utf8(text) {
                Ok(text) if !text.contains(char::is_control) => Ok(text.into()),
                _ => Err(unfit(text, "a header; send it in the `body` or the query")),
            })?;
            Ok((name.clone(), within_a_line(text, name)?))
        };
        let request = Request {
            path: within_a_line(path + &query, "path")?,
            headers: self.headers.iter().map(header).collect::<Result<_, String>>()?,
            body: self.body.as_ref().map(|body| body.of(value)).transpose()?,
        };
        Ok((!has_gap).then_some(request))
    }
}

impl Body {
    fn of(&self, value: Datum) -> Result<String, String> {
        let member = |(name, pointer): (&String, _)| {
            Ok(format!("{}:{}", serde_json::json!(name), json_at(value, pointer)?))
        };
        match self {
            Body::Field(pointer) => json_at(value, pointer),
            Body::Fields(fields) => {
                let members = fields.iter().map(member).collect::<Result<Vec<_>, String>>()?;
                Ok(format!("{{{}}}", members.join(",")))
            }
        }
    }
}

fn unfit(text: &[u8], place: &str) -> String {
    format!("`{}` cannot go into {place}", excerpt(&String::from_utf8_lossy(text)))
}

fn within_a_line(text: String, name: &str) -> Result<String, String> {
    Some(text).filter(|it| it.len() <= LINE_BYTES_MAX).ok_or_else(|| {
        format!("its `{name}` would be over {} KiB; send that in the `body`", LINE_BYTES_MAX >> 10)
    })
}
