//! Adds the right value, or null, to the left object.

use indexmap::IndexMap;
use serde::{Deserialize, Serialize};
use wasmill_sdk::{Event, Join, Result, Verbatim};

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Enrich {
    #[serde(rename = "as")]
    name: String,
}

impl Join for Enrich {
    fn join(&self, left: Option<Event>, right: Option<Event>) -> Result<Option<impl Serialize>> {
        let mut object: IndexMap<String, Verbatim> =
            left.map_or(Ok(IndexMap::new()), |left| left.value())?;
        object.insert(
            self.name.clone(),
            right.map_or(Ok(Verbatim::default()), |right| right.verbatim())?,
        );
        Ok(Some(object))
    }
}

wasmill_sdk::export_join!(Enrich);
