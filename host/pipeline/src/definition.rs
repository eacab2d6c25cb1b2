//! A pipeline's **definition** is its sources, steps and sinks, as they are written. `apply` gives a running job
//! another. All other settings stay those of each host's own file.

use crate::words::words;
use crate::{Config, Diagnostic, digests};
use serde_json::json;
use std::collections::BTreeSet;
use toml::de::{DeTable, Deserializer};
use toml::{Table, Value};

pub(crate) const SECTIONS: [&str; 3] = ["source", "step", "sink"];
/// A deploy changes the first three, and the others say only how a part came to be.
const INCIDENTAL: [&str; 5] = ["plugin", "builtin", "config", "renamed_from", "fresh"];

words!(PartKind { Source = "source", Step = "step", Sink = "sink" });

/// It has each `${NAME}`, and none of their values.
#[derive(Debug, Clone)]
pub struct Definition {
    tables: Table,
    /// Of all but the steps' logic.
    pub digest: String,
}

impl Definition {
    pub(crate) fn of(file: &DeTable) -> Result<Definition, Diagnostic> {
        let sections = file.iter().filter(|(key, _)| SECTIONS.contains(&key.get_ref().as_ref()));
        let sections: DeTable = sections.map(|(key, it)| (key.clone(), it.clone())).collect();
        let tables: Table = serde::Deserialize::deserialize(Deserializer::from(
            toml::Spanned::new(0..0, sections),
        ))?;
        // The order of the parts decides that of the stages, so it counts.
        let listed = |section: &str| -> Value {
            let parts = tables.get(section).and_then(Value::as_table).into_iter().flatten();
            let part =
                |(name, it): (&String, _)| vec![name.clone().into(), Value::from(essence(it))];
            parts.map(part).collect::<Vec<_>>().into()
        };
        let digest = digests::digest(&SECTIONS.iter().map(|&it| (it.into(), listed(it))).collect());
        Ok(Definition { tables, digest })
    }

    /// TOML, for [`crate::Pipeline::parse_applied`].
    pub fn text(&self) -> String {
        self.tables.to_string()
    }

    /// The settings in which a part differs from one of the `earlier` definition, apart from its logic.
    pub fn changed_keys(
        &self,
        (kind, name): (PartKind, &str),
        (earlier, earlier_name): (&Definition, &str),
    ) -> BTreeSet<String> {
        let [new, old] = [(self, name), (earlier, earlier_name)].map(|(definition, name)| {
            let part = definition.tables.get(&kind.to_string()).and_then(|it| it.get(name));
            part.map(essence).unwrap_or_default()
        });
        new.keys().chain(old.keys()).filter(|&it| new.get(it) != old.get(it)).cloned().collect()
    }

    /// Those that it names: in the steps' configs, and elsewhere.
    pub(crate) fn variables(&self) -> [BTreeSet<String>; 2] {
        let mut rest = self.tables.clone();
        let steps = rest.get_mut("step").and_then(Value::as_table_mut).into_iter().flatten();
        let configs: Vec<_> =
            steps.filter_map(|it| it.1.as_table_mut()?.remove("config")).collect();
        [json!(configs), json!(rest)].map(|json| Config::written(json).names())
    }
}

fn essence(part: &Value) -> Table {
    let mut table = part.as_table().cloned().unwrap_or_default();
    table.retain(|key, _| !INCIDENTAL.contains(&key));
    table
}
