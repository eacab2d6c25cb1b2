//! A step's config. The values of its `${NAME}`s may be secrets, so it is stored and shown with the
//! names, and each host puts in its own values when it loads the logic.

use crate::Secret;
use crate::environment::{Lookup, expand};
use serde::{Deserialize, Serialize};
use serde_json::Value;
use std::borrow::Cow;
use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

/// A shorter value is masked only where it stands as a word, since it is part of too many others.
const MASKED_ANYWHERE_BYTES_MIN: usize = 6;
/// Of a value's start, in a text that has been cut short.
const CUT_BYTES_MIN: usize = 3;

/// The control topic holds it under these names. A host that knows no templates cannot read one,
/// and so never takes it literally.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub enum Config {
    /// In its strings, `${` is plain text.
    #[serde(rename = "config")]
    Literal(Value),
    /// Its strings are as in a pipeline file, and name at least one variable.
    #[serde(rename = "config_template")]
    Template(Value),
}

fn map_strings<E>(
    json: &Value,
    change: &mut impl FnMut(&str) -> Result<String, E>,
) -> Result<Value, E> {
    match json {
        Value::String(text) => change(text).map(Value::String),
        Value::Array(items) => items.iter().map(|item| map_strings(item, change)).collect(),
        Value::Object(fields) => (fields.iter())
            .map(|(name, field)| Ok((name.clone(), map_strings(field, change)?)))
            .collect(),
        other => Ok(other.clone()),
    }
}

fn edit_strings(json: &Value, mut edit: impl FnMut(&str) -> String) -> Value {
    let Ok(edited) = map_strings::<std::convert::Infallible>(json, &mut |text| Ok(edit(text)));
    edited
}

fn names_in(template: &Value) -> BTreeSet<String> {
    let names = RefCell::new(BTreeSet::new());
    let note = |name: &str| {
        names.borrow_mut().insert(name.to_owned());
        Some(String::new())
    };
    edit_strings(template, |text| expand(text, &note).unwrap_or_default());
    names.into_inner()
}

impl Config {
    /// From JSON whose strings are as in a pipeline file.
    pub fn written(json: Value) -> Config {
        match map_strings(&json, &mut |text| expand(text, &|_| None)) {
            Ok(literal) => Config::Literal(literal),
            Err(_) => Config::Template(json),
        }
    }

    /// JSON that takes this one's place. It is a template only if it names one of this one's variables.
    pub fn replaced_by(&self, json: Value) -> Config {
        match names_in(&json).is_disjoint(&self.names()) {
            true => Config::Literal(json),
            false => Config::Template(json),
        }
    }

    /// With no variable's value put in.
    pub fn json(&self) -> &Value {
        let (Config::Literal(json) | Config::Template(json)) = self;
        json
    }

    pub fn is_template(&self) -> bool {
        matches!(self, Config::Template(_))
    }

    /// The variables that it names.
    pub fn names(&self) -> BTreeSet<String> {
        if self.is_template() { names_in(self.json()) } else { BTreeSet::new() }
    }

    /// What the logic is given.
    pub fn expand(&self, variable: Lookup) -> Result<Value, String> {
        match self {
            Config::Literal(json) => Ok(json.clone()),
            Config::Template(json) => map_strings(json, &mut |text| expand(text, variable)),
        }
    }
}

/// The values that the configs and the lookups of a pipeline take from the environment.
#[derive(Debug, Clone, Default)]
pub struct Variables(Arc<Known>);

#[derive(Debug, Default)]
struct Known {
    values: BTreeMap<String, Secret>,
    /// Each way in which a message may quote a value, with the reference. The longest is first.
    spellings: Vec<(Secret, String)>,
}

impl Variables {
    pub fn has_names_of(&self, other: &Variables) -> bool {
        other.0.values.keys().all(|name| self.0.values.contains_key(name))
    }

    /// Leaves out those that are not set.
    pub fn read(names: impl IntoIterator<Item = String>, variable: Lookup) -> Variables {
        let mut known = Known::default();
        for name in names {
            let Some(value) = variable(&name) else { continue };
            let quoted = [Value::from(&*value).to_string(), format!("{value:?}")];
            let escaped = quoted.iter().map(|quoted| &quoted[1..quoted.len() - 1]);
            let spellings: BTreeSet<_> = escaped.chain([&*value, value.trim()]).collect();
            for spelling in spellings.into_iter().filter(|it| !it.trim().is_empty()) {
                known.spellings.push((Secret(spelling.into()), format!("${{{name}}}")));
            }
            known.values.insert(name, Secret(value));
        }
        known.spellings.sort_by_key(|(spelling, _)| std::cmp::Reverse(spelling.0.len()));
        Variables(known.into())
    }

    pub(crate) fn get(&self, name: &str) -> Option<String> {
        self.0.values.get(name).map(|value| value.0.clone())
    }

    /// The text with `${NAME}` in place of each value.
    pub fn mask<'a>(&self, text: &'a str) -> Cow<'a, str> {
        if self.0.spellings.is_empty() {
            return text.into();
        }
        let (mut masked, mut at) = (String::new(), 0);
        while let Some(next) = text[at..].chars().next() {
            let found = self.0.spellings.iter().find_map(|(Secret(spelling), reference)| {
                Some((quoted_bytes(spelling, text, at)?, reference))
            });
            match found {
                Some((_, reference)) => masked.push_str(reference),
                None => masked.push(next),
            }
            at += found.map_or(next.len_utf8(), |(bytes, _)| bytes);
        }
        masked.into()
    }

    /// A config as it may be shown. A literal one can hold values too: version 0.1 stored them.
    pub fn conceal(&self, config: &Config) -> Config {
        let Config::Literal(json) = config else { return config.clone() };
        if edit_strings(json, |text| self.mask(text).into_owned()) == *json {
            return config.clone();
        }
        Config::Template(edit_strings(json, |text| self.mask(&text.replace("${", "$${")).into()))
    }
}

/// How many bytes of `text` from `at` on give the value away, if any do.
fn quoted_bytes(value: &str, text: &str, at: usize) -> Option<usize> {
    let (before, rest) = text.split_at(at);
    let shared = value.bytes().zip(rest.bytes()).take_while(|(own, other)| own == other).count();
    let after = rest.get(shared..).filter(|_| shared > 0)?;
    let is_word =
        !before.ends_with(char::is_alphanumeric) && !after.starts_with(char::is_alphanumeric);
    let is_whole = shared == value.len() && (shared >= MASKED_ANYWHERE_BYTES_MIN || is_word);
    (is_whole || (shared >= CUT_BYTES_MIN && after.starts_with('…'))).then_some(shared)
}
