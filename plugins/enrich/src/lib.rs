//! Adds the right value, or null, to the left object.

use serde::{Deserialize, Serialize};
use wasmill_sdk::{Event, Join, Json, JsonObject, Result};

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Enrich {
    #[serde(rename = "as")]
    name: String,
}

impl Join for Enrich {
    fn join(&self, left: Option<Event>, right: Option<Event>) -> Result<Option<impl Serialize>> {
        let mut object = left.map_or(Ok(JsonObject::new()), |left| left.value())?;
        object.insert(self.name.clone(), right.map_or(Ok(Json::Null), |right| right.value())?);
        Ok(Some(object))
    }
}

wasmill_sdk::export_join!(Enrich);
