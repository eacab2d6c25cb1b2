//! Checks JSON against a JSON Schema. The text itself is passed on, so every digit stays.

use crate::decimal;
use crate::sources::Sources;
use boon::{Compiler, Draft, ErrorKind, SchemaIndex, Schemas, UrlLoader, ValidationError};
use serde_json::Value;

const ROOT: &str = "wasmill://schemas/root";

pub(crate) struct JsonSchema {
    schemas: Schemas,
    root: SchemaIndex,
}

/// The schemas that the registry has named as references. No file or address is ever opened.
struct References(Vec<(String, String)>);

impl UrlLoader for References {
    fn load(&self, url: &str) -> Result<Value, Box<dyn std::error::Error>> {
        let is_named = |name: &str| {
            url == name || url.ends_with(&format!("/{}", name.trim_start_matches(['.', '/'])))
        };
        let (_, text) =
            (self.0.iter().filter(|(name, _)| is_named(name)).max_by_key(|(name, _)| name.len()))
                .ok_or("it is not among the schema's references in the registry")?;
        Ok(serde_json::from_str(text)?)
    }
}

impl JsonSchema {
    pub fn compile(Sources { imported, root, .. }: &Sources) -> Result<JsonSchema, String> {
        let unfit = |error: &dyn std::fmt::Display| {
            format!("it is not a JSON Schema: {:.500}", format!("{error:#}"))
        };
        let (mut compiler, mut schemas) = (Compiler::new(), Schemas::new());
        // As Confluent's serializers assume.
        compiler.set_default_draft(Draft::V7);
        let texts = imported.iter().map(|it| (it.name.clone(), it.text.clone()));
        compiler.use_loader(Box::new(References(texts.collect())));
        let document = serde_json::from_str(&root.text).map_err(|error| unfit(&error))?;
        compiler.add_resource(ROOT, document).map_err(|error| unfit(&error))?;
        let root = compiler.compile(ROOT, &mut schemas).map_err(|error| unfit(&error))?;
        Ok(JsonSchema { schemas, root })
    }

    pub fn check(&self, json: &str) -> Result<(), String> {
        let value: Value =
            serde_json::from_str(json).map_err(|error| format!("it is not JSON: {error}"))?;
        match self.schemas.validate(&value, self.root).as_ref().err().and_then(first_fault) {
            None => Ok(()),
            Some(ValidationError { instance_location, kind, .. }) => {
                let (place, reason) = (instance_location.to_string(), kind.to_string());
                let place = if place.is_empty() { place } else { format!(" at {place:.200}") };
                Err(format!("it does not fit its JSON Schema{place}: {reason:.300}"))
            }
        }
    }
}

/// The crate divides floats, by which 19.99 is no multiple of 0.01. That is no fault.
fn first_fault<'e, 's, 'v>(
    error: &'e ValidationError<'s, 'v>,
) -> Option<&'e ValidationError<'s, 'v>> {
    let mut causes = error.causes.iter().map(first_fault);
    match &error.kind {
        ErrorKind::MultipleOf { got, want } => {
            let [got, want] = [&**got, *want].map(|number| decimal::parse(&number.to_string()));
            let is_multiple = got.zip(want).is_some_and(|(got, want)| want != 0 && got % want == 0);
            (!is_multiple).then_some(error)
        }
        _ if error.causes.is_empty() => Some(error),
        ErrorKind::AnyOf | ErrorKind::OneOf(None) => {
            let faults = causes.collect::<Option<Vec<_>>>()?;
            faults.into_iter().max_by_key(|fault| fault.instance_location.tokens.len())
        }
        _ => causes.find_map(|fault| fault),
    }
}
