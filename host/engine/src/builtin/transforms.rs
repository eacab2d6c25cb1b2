use super::{Builtin, Nothing, configured, number_in, sql, text_of};
use crate::{Batch, Emitted, Failure, LoadError, Logic, Manifest, Program, Transform};
use serde::Deserialize;
use serde_json::Value;
use serde_json::value::RawValue;
use std::sync::Arc;
use wasmill_formats::{
    Datum, Format, Key, KeyPath, Keying, Kind, Number, Pointer, excerpt, is_same_json,
};
use wasmill_pipeline::Step;

pub(super) const NAMES: &[&str] =
    &["pass", "filter", "extract", "pick", "flatten", "rekey", "route", "sql"];

pub(super) fn load(
    name: &str,
    step: &Step,
    config: &Value,
) -> Result<Option<Arc<dyn Program>>, LoadError> {
    let field = || configured(config).map(|Field { field }| field);
    let native = match name {
        "pass" => configured(config).map(|Nothing {}| Native::Pass)?,
        "filter" => Native::Filter(configured::<Filter>(config)?.checked()?),
        "extract" => Native::Extract(field()?),
        "pick" => Native::Pick(configured::<Pick>(config)?.members()?),
        "rekey" if !step.rekeys() => {
            return Err(LoadError::Logic("`rekey` needs rekeys = true in its step".into()));
        }
        "rekey" => Native::Rekey(configured(config).map(|Rekey { field }| field)?, step.keying),
        "flatten" => Native::Flatten(field()?),
        "route" => Native::Route(field()?, step.outputs.clone()),
        "sql" => return sql::transform(step, config).map(Some),
        _ => return Ok(None),
    };
    Ok(Some(Arc::new(Builtin {
        manifest: Manifest::PLAIN,
        declared: Default::default(),
        needs: Default::default(),
        instantiate: move || Logic::Transform(Box::new(native.clone())),
    })))
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Field {
    #[serde(default)]
    field: Pointer,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Rekey {
    field: KeyPath,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Pick {
    fields: Value,
}

impl Pick {
    /// Each name as JSON, with its colon.
    fn members(self) -> Result<Vec<(String, Pointer)>, LoadError> {
        let last_part = |pointer: &Value| {
            let token = pointer.as_str().unwrap_or_default().rsplit('/').next().unwrap_or_default();
            token.replace("~1", "/").replace("~0", "~")
        };
        let named: Vec<_> = match self.fields {
            Value::Array(pointers) => pointers.into_iter().map(|it| (last_part(&it), it)).collect(),
            Value::Object(named) => named.into_iter().collect(),
            _ => {
                return Err(LoadError::Config(
                    "`fields` is a list of JSON pointers, or a table of them by name".into(),
                ));
            }
        };
        let mut members: Vec<(String, Pointer)> = Vec::new();
        for (name, pointer) in named {
            let (opening, pointer) = (format!("{}:", Value::from(&*name)), configured(&pointer)?);
            if members.iter().any(|(known, _)| *known == opening) {
                return Err(LoadError::Config(format!(
                    "two fields are called `{name}`; name them, as in fields = {{ id = \"/user/id\" }}"
                )));
            }
            members.push((opening, pointer));
        }
        Ok(members)
    }
}

fn pick(json: &str, members: &[(String, Pointer)]) -> Result<String, String> {
    let mut picked = String::with_capacity(json.len());
    picked.push('{');
    for (opening, pointer) in members {
        if let Some(found) = pointer.find(json)? {
            picked.extend([if picked.len() > 1 { "," } else { "" }, opening, found]);
        }
    }
    Ok(picked + "}")
}

#[derive(Clone, Deserialize)]
#[serde(deny_unknown_fields)]
struct Filter {
    #[serde(default)]
    field: Pointer,
    equals: Option<Box<RawValue>>,
    at_least: Option<Number>,
    at_most: Option<Number>,
}

impl Filter {
    fn checked(self) -> Result<Filter, LoadError> {
        if self.equals.is_none() && self.at_least.is_none() && self.at_most.is_none() {
            return Err(LoadError::Config("give `equals`, `at_least` or `at_most`".into()));
        }
        Ok(self)
    }

    fn keeps(&self, value: Datum) -> Result<bool, String> {
        if let Some(wanted) = &self.equals {
            let json = Format::Json.encode(part_of(value, &self.field)?)?;
            let equal = equals(Datum::raw(&json).as_str()?.trim_ascii(), wanted.get());
            if !equal || (self.at_least.is_none() && self.at_most.is_none()) {
                return Ok(equal);
            }
        }
        let Some(number) = number_in(Some(value), &self.field)? else { return Ok(false) };
        Ok(self.at_least.is_none_or(|least| number >= least)
            && self.at_most.is_none_or(|most| number <= most))
    }
}

/// A number equals a string that holds it. Two strings are text, so that `"007"` is not `"7"`.
fn equals(json: &str, wanted: &str) -> bool {
    if json.starts_with('"') == wanted.starts_with('"') {
        return is_same_json(json, wanted);
    }
    let number = |json| serde_json::from_str::<Number>(json).ok();
    number(wanted).is_some_and(|wanted| number(json) == Some(wanted))
}

fn part_of<'a>(value: Datum<'a>, field: &Pointer) -> Result<Datum<'a>, String> {
    if field.is_whole_value() && value.kind != Kind::Json {
        return Ok(value);
    }
    Ok(Datum::json(field.require(value.as_str()?)?))
}

#[derive(Clone)]
enum Native {
    Pass,
    Filter(Filter),
    Extract(Pointer),
    Pick(Vec<(String, Pointer)>),
    Rekey(KeyPath, Keying),
    Flatten(Pointer),
    Route(Pointer, Vec<String>),
}

impl Native {
    /// `emit` takes a new value, or `None` for the same one, and a branch.
    fn apply(
        &self,
        value: Option<Datum>,
        mut emit: impl FnMut(Option<Datum>, u8),
    ) -> Result<(), String> {
        match (self, value) {
            (Native::Filter(_) | Native::Flatten(_) | Native::Rekey(..), None) => {}
            (Native::Pass | Native::Rekey(..), _) | (_, None) => emit(None, 0),
            (Native::Filter(filter), Some(value)) => {
                if filter.keeps(value)? {
                    emit(None, 0);
                }
            }
            (Native::Extract(field), Some(value)) => emit(Some(part_of(value, field)?), 0),
            (Native::Pick(members), value) => {
                emit(Some(Datum::json(&pick(text_of(value)?, members)?)), 0)
            }
            (Native::Flatten(field), value) => {
                let list = field.require(text_of(value)?)?;
                let items: Vec<&RawValue> = serde_json::from_str(list)
                    .map_err(|_| format!("{} is not an array", excerpt(list)))?;
                (items.iter()).for_each(|item| emit(Some(Datum::json(item.get())), 0));
            }
            (Native::Route(field, branches), Some(value)) => {
                let name = Format::Text.encode(part_of(value, field)?)?;
                let branch = branches.iter().position(|branch| *branch.as_bytes() == *name);
                emit(None, branch.map_or(0, |index| index as u8 + 1));
            }
        }
        Ok(())
    }
}

impl Transform for Native {
    fn run(&mut self, rows: &Batch, _: &crate::Tables) -> Result<Emitted, Failure> {
        let mut out = Emitted::default();
        for origin in 0..rows.len() {
            let key = match (&*self, rows.values.get(origin)) {
                (Native::Rekey(path, keying), Some(value)) => {
                    let key = value.as_str().and_then(|json| path.extract(json.into(), *keying));
                    Some(key.map_err(|message| Failure::at(origin, message))?)
                }
                _ => None,
            };
            let emit = |value: Option<Datum>, branch| {
                match &key {
                    Some(key) => out.keys.push(key.as_ref().map(Key::datum)),
                    None => out.keys.push_same(),
                }
                out.headers.push_same();
                match value {
                    Some(_) => out.values.push(value),
                    None => out.values.push_same(),
                }
                out.times.push(rows.times[origin]);
                out.origins.push(origin as u32);
                out.branches.push(branch);
            };
            (self.apply(rows.values.get(origin), emit))
                .map_err(|message| Failure::at(origin, message))?;
        }
        Ok(out)
    }
}
