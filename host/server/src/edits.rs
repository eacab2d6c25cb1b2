//! The routes that change a job's sources, steps and sinks.

use crate::Upload;
use crate::answers::{Answer, Live, blocking, from_base64};
use crate::changes::on_probation;
use crate::rejection::Rejection;
use axum::Json;
use axum::extract::Path;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use std::collections::{BTreeMap, BTreeSet};
use wasmill_engine::printable;
use wasmill_runtime::{Applied, Code, EditOutline, EditProgress, Proposal};

#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct EditRequest {
    pub definition: Applied,
    /// By step: the SHA-256 of its plugin, in hexadecimal. A step that has none here keeps its live one.
    #[serde(default)]
    pub digests: BTreeMap<String, String>,
    /// By step: the plugins of those that the plan lists under `new_logic`.
    #[serde(default)]
    pub components: BTreeMap<String, Upload>,
    /// The sources and steps whose state may be deleted.
    #[serde(default)]
    pub drop: BTreeSet<String>,
    pub probation_ms: Option<u64>,
}

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct Proposed {
    /// None if the job has these sources, steps and sinks already.
    pub edit: Option<u32>,
}

impl EditRequest {
    fn into_proposal(self) -> Result<Proposal, Rejection> {
        let EditRequest { definition, digests, components, drop, probation_ms } = self;
        let decode = |(step, Upload { name, base64 })| {
            let bytes = from_base64("a component", Some(base64))?.unwrap_or_default();
            Ok((step, Code::Component { name: printable(&name), bytes }))
        };
        let components = components.into_iter().map(decode).collect::<Result<_, Rejection>>()?;
        let manner = on_probation(probation_ms);
        Ok(Proposal { applied: definition, digests, components, drops: drop, manner })
    }
}

pub async fn plan(Live(job): Live, Json(request): Json<EditRequest>) -> Answer<EditOutline> {
    blocking(move || Ok(job.edits().outline(&request.into_proposal()?)?)).await
}

pub async fn propose(Live(job): Live, Json(request): Json<EditRequest>) -> Answer<Proposed> {
    blocking(move || Ok(Proposed { edit: job.edits().propose(request.into_proposal()?)? })).await
}

pub async fn progress(Live(job): Live, Path(id): Path<u32>) -> Answer<EditProgress> {
    blocking(move || Ok(job.edits().progress(id)?)).await
}
