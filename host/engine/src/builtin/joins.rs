use super::{Builtin, Nothing, configured, sql};
use crate::{Cells, Column, Failure, Join, LoadError, Logic, Manifest, Pairing, Program};
use std::sync::Arc;
use wasmill_formats::{Datum, Format, Kind};
use wasmill_pipeline::Step;

pub(super) const NAMES: &[&str] = &["pair", "sql"];

pub(super) fn load(
    name: &str,
    step: &Step,
    config: &serde_json::Value,
) -> Result<Option<Arc<dyn Program>>, LoadError> {
    if name == "sql" {
        return sql::join(step, config).map(Some);
    }
    if name != "pair" {
        return Ok(None);
    }
    let Nothing {} = configured(config)?;
    Ok(Some(Arc::new(Builtin {
        manifest: Manifest::PLAIN,
        declared: Default::default(),
        needs: Default::default(),
        instantiate: || Logic::Join(Box::new(Pair)),
    })))
}

struct Pair;

impl Join for Pair {
    fn run(&mut self, pairing: &Pairing, _: Cells) -> Result<Column, Failure> {
        let (mut results, mut json) = (Column::default(), Vec::new());
        for (index, pair) in pairing.pairs.iter().enumerate() {
            json.clear();
            for (side, opening) in ["{\"left\":", ",\"right\":"].into_iter().enumerate() {
                let value = (pair[side] != Pairing::ABSENT)
                    .then(|| pairing.sides[side].values.get(pair[side] as usize));
                let value = Format::Json.encode(value.flatten().unwrap_or(Datum::json("null")));
                json.extend_from_slice(opening.as_bytes());
                json.extend_from_slice(&value.map_err(|reason| Failure::at(index, reason))?);
            }
            json.push(b'}');
            results.push(Some(Datum { kind: Kind::Json, bytes: &json }));
        }
        Ok(results)
    }
}
